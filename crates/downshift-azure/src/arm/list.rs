//! Lists. Each is whole or an error, and still proves no absence: Azure leaves out what the caller
//! may not read, and what is too new.

use std::collections::{BTreeMap, HashSet};

use downshift_core::azure::ArmId;
use downshift_core::azure::sweep::{self, Record};
use downshift_core::protection;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::error::Absent;
use super::quota::Verb;
use super::transport::Request;
use super::{Arm, ArmError, ArmResource, checked_subscription, versions};

const MAX_PAGES: usize = 2_000;
const AUTHORIZATION: [&str; 2] = ["providers", "Microsoft.Authorization"];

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
        Self {
            addresses: addresses.filter_map(|it| it.address.parse().ok()).collect(),
            writer: sweep::writer_in(metadata.keys()),
            is_protected: protection::tag_on(|key| metadata.get(key)?.as_deref()).is_some(),
            name: wire.name,
            record_type: wire
                .r#type
                .rsplit('/')
                .next()
                .unwrap_or_default()
                .to_uppercase(),
            etag: wire.etag,
            text: values.map(|record| record.value.concat()).collect(),
        }
    }
}

impl Arm {
    /// The subscription's groups, with their creation times where Azure gives them.
    pub async fn list_groups(&self, subscription: &str) -> Result<Vec<ArmResource>, ArmError> {
        let path = [
            "subscriptions",
            checked_subscription(subscription)?,
            "resourcegroups",
        ];
        let url = self.0.transport.url(path, versions::RESOURCES);
        let url = with_query(url, "$expand=createdTime");
        self.collect(Request::in_subscription(subscription, Verb::List, url))
            .await?
            .ok_or_else(|| ArmError::malformed("the list of groups was not found"))
    }

    /// Those of the subscription's top-level resources that are `wanted`, without properties. Only
    /// one page is held in full at a time.
    pub async fn list_subscription(
        &self,
        subscription: &str,
        wanted: impl Fn(&ArmResource) -> bool,
    ) -> Result<Vec<ArmResource>, ArmError> {
        let path = [
            "subscriptions",
            checked_subscription(subscription)?,
            "resources",
        ];
        let url = with_query(
            self.0.transport.url(path, versions::RESOURCES),
            "$expand=createdTime",
        );
        let request = Request::in_subscription(subscription, Verb::List, url);
        self.collect_as(request, |found: ArmResource| {
            wanted(&found).then_some(found)
        })
        .await?
        .ok_or_else(|| ArmError::malformed("the list of resources was not found"))
    }

    /// The subscription's resources of one of [`types`](downshift_core::azure::types), with properties.
    pub async fn list_of_type(
        &self,
        subscription: &str,
        kind: &str,
    ) -> Result<Vec<ArmResource>, ArmError> {
        let path = [
            "subscriptions",
            checked_subscription(subscription)?,
            "providers",
        ];
        let version = versions::pinned(&kind.to_lowercase()).unwrap_or(versions::RESOURCES);
        let url = self
            .0
            .transport
            .url(path.into_iter().chain(kind.split('/')), version);
        self.collect(Request::in_subscription(subscription, Verb::List, url))
            .await?
            .ok_or_else(|| ArmError::malformed(format!("the list of {kind} was not found")))
    }

    /// A group's top-level resources, without properties. `None`: the group is proved gone.
    pub async fn list_resources(
        &self,
        group: &ArmId,
    ) -> Result<Option<Vec<ArmResource>>, ArmError> {
        let path = group.segments().chain(["resources"]);
        let url = with_query(
            self.0.transport.url(path, versions::RESOURCES),
            "$expand=createdTime",
        );
        self.collect(Request::about(group, Verb::List, url)).await
    }

    /// Nested resources, such as a zone's `virtualNetworkLinks`. `None`: the parent is proved gone.
    pub async fn list_children(
        &self,
        parent: &ArmId,
        collection: &str,
    ) -> Result<Option<Vec<ArmResource>>, ArmError> {
        let path = parent.segments().chain([collection]);
        let url = self.0.transport.url(path, &self.version(parent).await?);
        self.collect(Request::about(parent, Verb::List, url)).await
    }

    /// The locks that Azure reports for a group. `None`: the group is proved gone.
    pub async fn list_locks(&self, group: &ArmId) -> Result<Option<Vec<Lock>>, ArmError> {
        let path = group.segments().chain(AUTHORIZATION).chain(["locks"]);
        let url = self.0.transport.url(path, versions::LOCKS);
        self.collect(Request::about(group, Verb::List, url)).await
    }

    /// The assignments made at exactly `scope`, not inherited ones. `None`: it is proved gone.
    pub async fn list_role_assignments(
        &self,
        scope: &ArmId,
    ) -> Result<Option<Vec<RoleAssignment>>, ArmError> {
        let path = scope
            .segments()
            .chain(AUTHORIZATION)
            .chain(["roleAssignments"]);
        let url = with_query(
            self.0.transport.url(path, versions::ROLES),
            "$filter=atScope()",
        );
        let listed = self.collect::<WireAssignment>(Request::about(scope, Verb::List, url));
        let Some(listed) = listed.await? else {
            return Ok(None);
        };
        listed
            .into_iter()
            .filter(|wire| {
                wire.properties
                    .scope
                    .parse::<ArmId>()
                    .is_ok_and(|at| at == *scope)
            })
            .map(|wire| {
                Ok(RoleAssignment {
                    id: ArmId::try_from(wire.id).map_err(|e| ArmError::malformed(e.to_string()))?,
                    principal_id: wire.properties.principal_id,
                    role_definition_id: wire.properties.role_definition_id,
                })
            })
            .collect::<Result<_, _>>()
            .map(Some)
    }

    /// A public zone's record sets. Only one page is held in full at a time. `None`: no such zone.
    pub async fn list_record_sets(&self, zone: &ArmId) -> Result<Option<Vec<Record>>, ArmError> {
        let url = self
            .0
            .transport
            .url(zone.segments().chain(["recordsets"]), versions::DNS);
        // At the default of 100 a page, a full zone would use up more than a minute's quota.
        let request = Request::about(zone, Verb::List, with_query(url, "$top=1000"));
        self.collect_as(request, |wire: WireRecordSet| Some(wire.into()))
            .await
    }

    async fn collect<T: DeserializeOwned>(
        &self,
        request: Request<'_>,
    ) -> Result<Option<Vec<T>>, ArmError> {
        self.collect_as(request, Some).await
    }

    async fn collect_as<W: DeserializeOwned, T>(
        &self,
        mut request: Request<'_>,
        slim: impl Fn(W) -> Option<T>,
    ) -> Result<Option<Vec<T>>, ArmError> {
        let is_nested = request.subject.is_some_and(|id| !id.is_group());
        let mut items = Vec::new();
        let mut followed = HashSet::new();
        loop {
            let page: Page<W> = match self.0.transport.send(&request).await {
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
            if !followed.insert(link) || followed.len() >= MAX_PAGES {
                return Err(ArmError::malformed("the list's pages never end"));
            }
        }
    }
}

/// Appends a fixed parameter as Azure's documentation spells it, with its `$` unescaped.
fn with_query(mut url: Url, parameter: &str) -> Url {
    let query = format!("{}&{parameter}", url.query().unwrap_or_default());
    url.set_query(Some(&query));
    url
}
