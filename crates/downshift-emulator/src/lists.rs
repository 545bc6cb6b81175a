//! Lists: who is in them, and their pages.
//!
//! The filters, `$top` and the size of a page of records are in the `options.go` of each client in
//! openshift/hypershift `vendor/github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/`. The form
//! of `$skiptoken` is made up.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use serde_json::{Value, json};
use url::form_urlencoded;

use crate::id::{self, key};
use crate::message::Request;
use crate::render::vm_sizes;
use crate::route::Call;
use crate::world::{Stored, World};
use crate::{ArmError, Fault, Kind, Reply};

const RECORDS_PER_PAGE: usize = 100;

impl World {
    pub(crate) fn list(&self, call: &Call) -> Result<Reply, Reply> {
        let request = call.request;
        let (kind, collection) = (Kind::of(&request.key), id::name(&request.key));
        let full_type = id::type_of(&request.key);
        if full_type == "microsoft.compute/locations/vmsizes" {
            call.require(call.grants.may_read(&self.scope))?;
            return Ok(Reply::json(200, &vm_sizes()));
        }
        // A provider's own collection follows `providers/{namespace}`; any other follows its parent.
        let is_providers_own = id::name(id::above(&request.key, 2)) == "providers"
            && full_type.matches('/').count() == 1;
        let parent = id::above(&request.key, if is_providers_own { 3 } else { 1 });
        let is_permissions = full_type == "microsoft.authorization/permissions";
        if kind.is_extension() || is_permissions {
            call.require(call.grants.may_read(parent))?;
        } else if parent != self.scope {
            call.require(call.grants.may_read_part_of(parent))?;
        }
        self.check_group_exists(request)?;
        if parent != self.scope && !self.resources.contains_key(parent) {
            return Err(ArmError::ParentResourceNotFound.reply(&request.path));
        }
        if is_permissions {
            return Ok(Reply::json(
                200,
                &json!({"value": call.grants.permissions(parent)}),
            ));
        }

        let full = |stored: &Stored| self.render(stored);
        let brief = |stored: &Stored| self.render_brief(stored, request);
        let filter = request.parameter("$filter").map(|filter| key(&filter));
        let page = match kind {
            _ if kind.is_extension() => {
                let only_above = filter.is_some_and(|filter| filter.contains("atscope()"));
                let related = if only_above { id::within } else { id::overlaps };
                self.page(
                    call,
                    &self.scope,
                    |key, stored| stored.spec.kind == kind && related(parent, id::scope(key)),
                    full,
                )
            }
            _ if collection == "resources" && !is_providers_own => {
                let filter = Filter::parse(filter)?;
                let listed = |key: &str, stored: &Stored| {
                    id::top_level(key) == Some(key)
                        && !stored.spec.kind.is_extension()
                        && filter.admits(stored)
                };
                self.page(call, parent, listed, |stored| filter.trim(brief(stored)))
            }
            Kind::Vm
                if request
                    .parameter("statusOnly")
                    .is_some_and(|it| it == "true") =>
            {
                self.page(
                    call,
                    parent,
                    |_, stored| stored.spec.kind == kind,
                    |stored| self.render_status(stored),
                )
            }
            Kind::Group => {
                let filter = Filter::parse(filter)?;
                self.page(
                    call,
                    parent,
                    |_, stored| stored.spec.kind == kind && filter.admits(stored),
                    brief,
                )
            }
            Kind::Record | Kind::PrivateRecord => {
                let suffix = request
                    .parameter("$recordsetnamesuffix")
                    .map(|suffix| key(&suffix));
                let has_suffix = |key: &str| {
                    suffix.as_ref().is_none_or(|suffix| {
                        id::name(key) == suffix || key.ends_with(&format!(".{suffix}"))
                    })
                };
                let below = if matches!(collection, "recordsets" | "all") {
                    parent
                } else {
                    &request.key
                };
                self.page(
                    call,
                    below,
                    |key, stored| stored.spec.kind == kind && has_suffix(key),
                    full,
                )
            }
            _ => self.page(
                call,
                parent,
                |key, stored| stored.spec.kind == kind && id::type_of(key) == full_type,
                full,
            ),
        };
        Ok(Reply::json(200, &page))
    }

    /// Pages go on from the last key shown, so deleting while listing skips nothing.
    fn page(
        &self,
        call: &Call,
        below: &str,
        is_member: impl Fn(&str, &Stored) -> bool,
        render: impl Fn(&Stored) -> Value,
    ) -> Value {
        let request = call.request;
        let kind = Kind::of(&request.key);
        let usual = if matches!(kind, Kind::Record | Kind::PrivateRecord) {
            RECORDS_PER_PAGE
        } else {
            usize::MAX
        };
        let top = request.parameter("$top").and_then(|top| top.parse().ok());
        let size = top.unwrap_or(usual).min(self.settings.page_size).max(1);
        let (number, after) = request.cursor();
        if call
            .faults
            .iter()
            .any(|fault| matches!(fault, Fault::EmptyPage))
        {
            return json!({"value": [], "nextLink": next_link(call, number, &after)});
        }

        let is_hidden = |key: &str| {
            let names_it = |entry: &String| {
                entry.eq_ignore_ascii_case(key) || entry.eq_ignore_ascii_case(id::name(key))
            };
            call.faults
                .iter()
                .any(|fault| matches!(fault, Fault::Hide(hidden) if hidden.iter().any(names_it)))
        };
        let stale = call
            .faults
            .iter()
            .any(|fault| matches!(fault, Fault::KeepDeleted))
            .then_some(&self.deleted);
        let prefix = format!("{below}/");
        let start = after.max(prefix.clone());
        let mut entries = BTreeMap::new();
        for source in [&self.resources].into_iter().chain(stale) {
            let members = source
                .range::<str, _>((Excluded(start.as_str()), Unbounded))
                .take_while(|(key, _)| key.starts_with(&prefix))
                .filter(|(key, stored)| {
                    is_member(key, stored)
                        && !is_hidden(key)
                        && (kind.is_extension() || call.grants.may_read(key))
                });
            entries.extend(members.take(size.saturating_add(1)));
        }
        let mut page = json!({"value": entries.values().take(size).map(|stored| render(stored)).collect::<Value>()});
        if let Some(last) = entries
            .keys()
            .nth(size - 1)
            .filter(|_| entries.len() > size)
        {
            page["nextLink"] = next_link(call, number, last).into();
        }
        page
    }
}

fn next_link(call: &Call, current_page: usize, after: &str) -> String {
    let Request {
        raw_path, query, ..
    } = call.request;
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(
            form_urlencoded::parse(query.as_bytes()).filter(|(name, _)| name != "$skiptoken"),
        )
        .append_pair(
            "$skiptoken",
            &format!("{}~{after}", current_page.saturating_add(1)),
        )
        .finish();
    format!("{}{raw_path}?{query}", call.link_origin())
}

/// The `$filter` of group and resource lists, in lower case.
enum Filter {
    All,
    Type(String),
    Tag(String, Option<String>),
}

impl Filter {
    fn parse(text: Option<String>) -> Result<Filter, Reply> {
        let Some(text) = text else {
            return Ok(Filter::All);
        };
        match text.split('\'').map(str::trim).collect::<Vec<_>>()[..] {
            ["resourcetype eq", full_type, ""] => Ok(Filter::Type(full_type.into())),
            ["tagname eq", name, ""] => Ok(Filter::Tag(name.into(), None)),
            ["tagname eq", name, "and tagvalue eq", value, ""] => {
                Ok(Filter::Tag(name.into(), Some(value.into())))
            }
            // Reported, with its status, in Azure/azure-sdk-for-net#18748.
            _ => Err(Reply::gateway_error(
                400,
                "InvalidFilterInQueryString",
                &format!("The emulator does not know the filter '{text}'."),
            )),
        }
    }

    fn admits(&self, stored: &Stored) -> bool {
        match self {
            Filter::All => true,
            Filter::Type(full_type) => id::type_of(&stored.spec.id).eq_ignore_ascii_case(full_type),
            Filter::Tag(name, value) => stored.spec.tags.iter().any(|tag| {
                key(tag.0) == *name && value.as_ref().is_none_or(|value| key(tag.1) == *value)
            }),
        }
    }

    /// Filtering by tag omits the tags.
    fn trim(&self, mut entry: Value) -> Value {
        if let (Filter::Tag(..), Some(fields)) = (self, entry.as_object_mut()) {
            fields.remove("tags");
        }
        entry
    }
}
