//! Lists. Each is whole or an error, and still proves no absence: Azure leaves out what the caller
//! may not read, and what is too new.

use std::collections::{BTreeMap, HashSet};

use downshift_core::azure::ArmId;
use downshift_core::azure::sweep::{self, Record};
use downshift_core::protection;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::error::Absent;
use super::quota::Verb;
use super::transport::Request;
use super::{Arm, ArmError, ArmResource, checked_subscription, versions};

const LOCKS: &str = "providers/Microsoft.Authorization/locks";
const ROLES: &str = "providers/Microsoft.Authorization/roleAssignments";
/// At the default of 100 a page, a full zone would use up more than a minute's quota.
const FULL_PAGES: &str = "$top=1000";
const WITH_AGES: &str = "$expand=createdTime";

/// A management lock. Either level forbids deletion.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Lock {
    /// Text, because the locked scope may be the whole subscription.
    pub id: String,
    pub name: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RoleAssignment {
    pub id: ArmId,
    pub principal_id: String,
    pub role_definition_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    value: Vec<T>,
    next_link: Option<String>,
}

#[derive(Deserialize)]
struct WireAssignment {
    id: String,
    properties: AssignmentProperties,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AssignmentProperties {
    scope: String,
    #[serde(default)]
    principal_id: String,
    #[serde(default)]
    role_definition_id: String,
}

#[derive(Deserialize)]
struct WireRecordSet {
    name: String,
    r#type: String,
    etag: Option<String>,
    properties: RecordProperties,
}

#[derive(Deserialize)]
struct RecordProperties {
    #[serde(rename = "TXTRecords", alias = "txtRecords")]
    txt_records: Option<Vec<TxtRecord>>,
    metadata: Option<BTreeMap<String, Option<String>>>,
    #[serde(rename = "ARecords")]
    a_records: Option<Vec<AddressRecord>>,
    #[serde(rename = "AAAARecords")]
    aaaa_records: Option<Vec<AddressRecord>>,
    #[serde(rename = "CNAMERecord", default)]
    cname_record: Value,
    #[serde(rename = "targetResource", default)]
    target_resource: Value,
}

impl RecordProperties {
    fn targets(&self) -> Vec<String> {
        let addresses = [&self.a_records, &self.aaaa_records].into_iter().flatten();
        let named = [&self.cname_record["cname"], &self.target_resource["id"]];
        (addresses.flatten().map(|it| it.address.as_str()))
            .chain(named.into_iter().filter_map(Value::as_str))
            .map(str::to_owned)
            .collect()
    }
}

#[derive(Deserialize)]
struct AddressRecord {
    #[serde(rename = "ipv4Address", alias = "ipv6Address", default)]
    address: String,
}

#[derive(Deserialize)]
struct TxtRecord {
    /// One value, cut into pieces of 255 bytes.
    value: Vec<String>,
}

impl From<WireRecordSet> for Record {
    fn from(wire: WireRecordSet) -> Self {
        let values = wire.properties.txt_records.into_iter().flatten();
        let metadata = wire.properties.metadata.unwrap_or_default();
        let addresses = [wire.properties.a_records, wire.properties.aaaa_records];
        let addresses = addresses.into_iter().flatten().flatten();
        let addresses = addresses.filter(|_| wire.name.starts_with('*'));
        let record_type = wire.r#type.rsplit('/').next().unwrap_or_default();
        Self {
            addresses: addresses.filter_map(|it| it.address.parse().ok()).collect(),
            writer: sweep::writer_in(metadata.keys()),
            is_protected: protection::tag_on(|key| metadata.get(key)?.as_deref()).is_some(),
            name: wire.name,
            record_type: record_type.to_uppercase(),
            etag: wire.etag,
            text: values.map(|record| record.value.concat()).collect(),
        }
    }
}

impl Arm {
    /// The subscription's groups, with their creation times where Azure gives them.
    pub async fn list_groups(&self, subscription: &str) -> Result<Vec<ArmResource>, ArmError> {
        let request = self.list_across(subscription, "resourcegroups", versions::RESOURCES)?;
        let listed = self.collect(request.with(WITH_AGES), Some).await?;
        listed.ok_or_else(|| no_list_of("groups"))
    }

    /// Those of the subscription's top-level resources that are `wanted`, without properties. Only
    /// one page is held in full at a time.
    pub async fn list_subscription(
        &self,
        subscription: &str,
        wanted: impl Fn(&ArmResource) -> bool,
    ) -> Result<Vec<ArmResource>, ArmError> {
        let request = self.list_across(subscription, "resources", versions::RESOURCES)?;
        let slim = |found: ArmResource| wanted(&found).then_some(found);
        let listed = self.collect(request.with(WITH_AGES), slim).await?;
        listed.ok_or_else(|| no_list_of("resources"))
    }

    /// The subscription's resources of one of [`types`](downshift_core::azure::types), with properties.
    pub async fn list_of_type(
        &self,
        subscription: &str,
        kind: &str,
    ) -> Result<Vec<ArmResource>, ArmError> {
        self.list_in_subscription(subscription, kind, Some).await
    }

    /// What `slim` keeps of the same.
    pub(crate) async fn list_in_subscription<T>(
        &self,
        subscription: &str,
        kind: &str,
        slim: impl Fn(ArmResource) -> Option<T>,
    ) -> Result<Vec<T>, ArmError> {
        let version = versions::pinned(&kind.to_lowercase()).unwrap_or(versions::RESOURCES);
        let request = self.list_across(subscription, &format!("providers/{kind}"), version)?;
        let listed = self.collect(request, slim).await?;
        listed.ok_or_else(|| no_list_of(kind))
    }

    /// A group's top-level resources, without properties. `None`: the group is proved gone.
    pub async fn list_resources(
        &self,
        group: &ArmId,
    ) -> Result<Option<Vec<ArmResource>>, ArmError> {
        let request = self.list_below(group, "resources", versions::RESOURCES);
        self.collect(request.with(WITH_AGES), Some).await
    }

    /// What `slim` keeps of a group's resources of one type, which have properties. Nothing if the
    /// group has gone.
    pub(crate) async fn list_in_group<T>(
        &self,
        group: &ArmId,
        kind: &str,
        slim: impl Fn(ArmResource) -> Option<T>,
    ) -> Result<Vec<T>, ArmError> {
        let version = versions::pinned(&kind.to_lowercase()).unwrap_or(versions::RESOURCES);
        let request = self.list_below(group, &format!("providers/{kind}"), version);
        Ok(self.collect(request, slim).await?.unwrap_or_default())
    }

    /// How many top-level resources a group is listed with, if that can be read.
    pub(crate) async fn count_resources(&self, group: &ArmId) -> Option<usize> {
        let request = self.list_below(group, "resources", versions::RESOURCES);
        let listed = self.collect(request, |_: IgnoredAny| Some(())).await;
        Some(listed.ok()??.len())
    }

    /// Nested resources, such as a zone's `virtualNetworkLinks`. `None`: the parent is proved gone.
    pub async fn list_children(
        &self,
        parent: &ArmId,
        collection: &str,
    ) -> Result<Option<Vec<ArmResource>>, ArmError> {
        let request = self.list_below(parent, collection, &self.version(parent).await?);
        self.collect(request, Some).await
    }

    /// The locks that Azure reports for a group. `None`: the group is proved gone.
    pub async fn list_locks(&self, group: &ArmId) -> Result<Option<Vec<Lock>>, ArmError> {
        let request = self.list_below(group, LOCKS, versions::LOCKS);
        self.collect(request, Some).await
    }

    /// The assignments made at exactly `scope`, not inherited ones. `None`: it is proved gone.
    pub async fn list_role_assignments(
        &self,
        scope: &ArmId,
    ) -> Result<Option<Vec<RoleAssignment>>, ArmError> {
        let request = self.list_below(scope, ROLES, versions::ROLES);
        let slim = |WireAssignment { id, properties }| {
            let is_here = properties.scope.parse().is_ok_and(|at: ArmId| at == *scope);
            let id = ArmId::try_from(id).map_err(|why| ArmError::malformed(why.to_string()));
            is_here.then_some(id.map(|id| RoleAssignment {
                id,
                principal_id: properties.principal_id,
                role_definition_id: properties.role_definition_id,
            }))
        };
        let listed = self.collect(request.with("$filter=atScope()"), slim);
        listed.await?.map(Result::from_iter).transpose()
    }

    /// A public zone's record sets. Only one page is held in full at a time. `None`: no such zone.
    pub async fn list_record_sets(&self, zone: &ArmId) -> Result<Option<Vec<Record>>, ArmError> {
        let request = self.list_below(zone, "recordsets", versions::DNS);
        let slim = |wire: WireRecordSet| Some(wire.into());
        self.collect(request.with(FULL_PAGES), slim).await
    }

    /// What `slim` keeps of a list of the whole subscription, such as `resources` or
    /// `providers/TYPE`. Fields that `W` lacks are never held.
    pub(crate) async fn list_slim<W: DeserializeOwned, T>(
        &self,
        subscription: &str,
        path: &str,
        parameter: Option<&str>,
        slim: impl Fn(W) -> Option<T>,
    ) -> Result<Vec<T>, ArmError> {
        let kind = path.strip_prefix("providers/").unwrap_or_default();
        let version = versions::pinned(&kind.to_lowercase()).unwrap_or(versions::RESOURCES);
        let mut request = self.list_across(subscription, path, version)?;
        if let Some(parameter) = parameter {
            request = request.with(parameter);
        }
        let listed = self.collect(request, slim).await?;
        listed.ok_or_else(|| no_list_of(path))
    }

    /// What `slim` keeps of a public zone's record sets, each with all that it points at. Nothing
    /// if the zone has gone.
    pub(crate) async fn list_pointers<T>(
        &self,
        zone: &ArmId,
        slim: impl Fn(&Record, Vec<String>) -> Option<T>,
    ) -> Result<Vec<T>, ArmError> {
        let request = self.list_below(zone, "recordsets", versions::DNS);
        let slim = |wire: WireRecordSet| {
            let targets = wire.properties.targets();
            slim(&wire.into(), targets)
        };
        let listed = self.collect(request.with(FULL_PAGES), slim).await?;
        Ok(listed.unwrap_or_default())
    }

    pub(super) fn list_across<'a>(
        &self,
        subscription: &'a str,
        path: &str,
        version: &str,
    ) -> Result<Request<'a>, ArmError> {
        let root = ["subscriptions", checked_subscription(subscription)?];
        let segments = root.into_iter().chain(path.split('/'));
        let url = self.transport.url(segments, version);
        Ok(Request::in_subscription(subscription, Verb::List, url))
    }

    fn list_below<'a>(&self, scope: &'a ArmId, path: &str, version: &str) -> Request<'a> {
        let segments = scope.segments().chain(path.split('/'));
        Request::about(scope, Verb::List, self.transport.url(segments, version))
    }

    /// What `slim` keeps of every page. `None`: the request's subject is proved gone.
    pub(super) async fn collect<W: DeserializeOwned, T>(
        &self,
        mut request: Request<'_>,
        slim: impl Fn(W) -> Option<T>,
    ) -> Result<Option<Vec<T>>, ArmError> {
        let is_nested = request.subject.is_some_and(|id| !id.is_group());
        let mut items = Vec::new();
        let mut followed = HashSet::new();
        let mut pages = self.transport.pages(request.subscription);
        loop {
            let page: Page<W> = match self.transport.send(&request).await {
                Ok(answer) => answer.json()?,
                Err(error) => {
                    return match error.absent().filter(|_| followed.is_empty()) {
                        Some(Absent::Group) => Ok(None),
                        Some(Absent::Resource) if is_nested => Ok(None),
                        _ => Err(error),
                    };
                }
            };
            items.extend(page.value.into_iter().filter_map(&slim));
            let Some(link) = page.next_link.filter(|link| !link.is_empty()) else {
                return Ok(Some(items));
            };
            request.url = link
                .parse()
                .map_err(|_| ArmError::malformed("nextLink is not a URL"))?;
            if !followed.insert(link) || !pages.may_go_on() {
                return Err(ArmError::malformed("the list's pages never end"));
            }
        }
    }
}

fn no_list_of(what: &str) -> ArmError {
    ArmError::malformed(format!("the list of {what} was not found"))
}
