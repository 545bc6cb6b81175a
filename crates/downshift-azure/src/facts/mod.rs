//! What a resource says of who made it and who uses it. Proofs and sweeps both read these.

pub mod guest;
mod principals;

use std::net::IpAddr;

use downshift_core::azure::{ArmId, AzureSite};
use downshift_core::model::Identity;
use serde_json::Value;

pub use self::principals::{Neighbour, Principals, principal};
use crate::{Arm, ArmError, ArmResource, Lookup};

pub const PROVIDER_TAG: &str = "sigs.k8s.io_cluster-api-provider-azure_cluster_";

pub fn id_in(reference: &Value) -> Option<ArmId> {
    reference["id"].as_str()?.parse().ok()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn nics_of(vm: &ArmResource) -> impl Iterator<Item = &Value> {
    items(&vm.properties["networkProfile"]["networkInterfaces"])
}

pub fn has_owner_tag(cluster: &Identity, found: &ArmResource) -> bool {
    found.tag(&format!("{PROVIDER_TAG}{}", cluster.infra_id)) == Some("owned")
}

pub fn has_any_provider_tag(found: &ArmResource) -> bool {
    found
        .tags
        .keys()
        .any(|key| key.to_lowercase().starts_with(PROVIDER_TAG))
}

/// Whether one of a cluster's components has this managed identity.
pub fn signs_in_as(site: &AzureSite, identity: &ArmResource) -> bool {
    let client_id = identity.properties["clientId"].as_str().unwrap_or_default();
    (site.client_ids.values()).any(|it| it.eq_ignore_ascii_case(client_id))
}

/// The addresses that a public IP, a load balancer or a record set holds.
pub fn addresses_of(found: &ArmResource) -> Vec<IpAddr> {
    let properties = &found.properties;
    let frontends = items(&properties["frontendIPConfigurations"]);
    // Public zones capitalise these names, and private ones do not.
    let records = ["ARecords", "aRecords", "AAAARecords", "aaaaRecords"];
    let records = records
        .into_iter()
        .flat_map(|list| items(&properties[list]));
    (frontends.map(|it| &it["properties"]["privateIPAddress"]))
        .chain(records.flat_map(|it| [&it["ipv4Address"], &it["ipv6Address"]]))
        .chain([&properties["ipAddress"]])
        .filter_map(|it| it.as_str()?.parse().ok())
        .collect()
}

/// None, if it has gone.
pub async fn read_addresses(arm: &Arm, id: &ArmId) -> Result<Vec<IpAddr>, ArmError> {
    Ok(match arm.get(id).await? {
        Lookup::Found(found) => addresses_of(&found),
        Lookup::NotFound | Lookup::GroupNotFound => Vec::new(),
    })
}
