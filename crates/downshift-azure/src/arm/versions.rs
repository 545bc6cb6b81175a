//! The `api-version` for each type of resource.

use downshift_core::azure::ArmId;
use serde::Deserialize;

use super::quota::Verb;
use super::transport::Request;
use super::{Arm, ArmError, ErrorKind};

pub(super) const VM: &str = "microsoft.compute/virtualmachines";

pub(super) const RESOURCES: &str = "2021-04-01";
pub(super) const SUBSCRIPTIONS: &str = "2022-12-01";
pub(super) const DNS: &str = "2018-05-01";
pub(super) const LOCKS: &str = "2020-05-01";
pub(super) const ROLES: &str = "2022-04-01";

/// The types whose fields we read are pinned, so that their shape cannot change under us. So
/// is every other type of a cluster's, since looking a version up takes a role on the subscription.
pub(super) fn pinned(resource_type: &str) -> Option<&'static str> {
    let mut parts = resource_type.split('/');
    Some(match (parts.next()?, parts.next().unwrap_or_default()) {
        ("", _) => RESOURCES,
        ("microsoft.compute", "virtualmachines" | "availabilitysets" | "locations") => "2024-03-01",
        ("microsoft.compute", "disks" | "snapshots") => "2023-10-02",
        ("microsoft.network", "dnszones") => DNS,
        ("microsoft.network", "privatednszones") => "2024-06-01",
        (
            "microsoft.network",
            "networkinterfaces"
            | "publicipaddresses"
            | "privateendpoints"
            | "privatelinkservices"
            | "loadbalancers"
            | "virtualnetworks"
            | "networksecuritygroups",
        ) => "2023-11-01",
        ("microsoft.managedidentity", "userassignedidentities") => "2023-01-31",
        ("microsoft.storage", "storageaccounts") => "2023-05-01",
        ("microsoft.authorization", "roleassignments") => ROLES,
        ("microsoft.authorization", "locks") => LOCKS,
        _ => return None,
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Provider {
    resource_types: Vec<ProviderType>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ProviderType {
    resource_type: String,
    #[serde(default)]
    api_versions: Vec<String>,
}

impl Arm {
    pub(super) async fn version(&self, id: &ArmId) -> Result<String, ArmError> {
        let resource_type = id.resource_type();
        if let Some(version) = pinned(&resource_type) {
            return Ok(version.into());
        }
        let (namespace, name) = resource_type.split_once('/').unwrap_or_default();
        let mut known = self.versions.lock().await;
        if !known.contains_key(namespace) {
            let path = ["subscriptions", id.subscription(), "providers", namespace];
            let url = self.transport.url(path, RESOURCES);
            let request = Request::in_subscription(id.subscription(), Verb::Get, url);
            // Only the text is passed on: a 404 here says nothing about the resource.
            let provider: Provider = (self.transport.send(&request).await)
                .map_err(|error| ArmError::new(error.kind(), error.code(), &error.message))?
                .json()?;
            let versions = provider.resource_types.into_iter().filter_map(|entry| {
                let newest = newest_stable(entry.api_versions)?;
                Some((entry.resource_type.to_lowercase(), newest))
            });
            known.insert(namespace.to_owned(), versions.collect());
        }
        // Providers leave many nested types out; those share their parent's versions.
        let parent = name.split('/').next().unwrap_or_default();
        known
            .get(namespace)
            .and_then(|types| types.get(name).or_else(|| types.get(parent)))
            .cloned()
            .ok_or_else(|| {
                let message = format!("Azure lists no api-version for {resource_type}");
                ArmError::new(ErrorKind::Other, "UnknownResourceType", message)
            })
    }
}

fn newest_stable(versions: Vec<String>) -> Option<String> {
    let is_stable = |version: &str| !version.contains(char::is_alphabetic);
    versions
        .into_iter()
        .max_by_key(|version| (is_stable(version), version.clone()))
}
