//! What can be known of a cluster's Azure resources without asking Azure.

mod id;
mod infrastructure;
mod machine;
mod private_link;
mod spec;

pub use id::{ArmId, BadArmId};
pub use infrastructure::{
    DerivedGroups, Teardown, infrastructure, is_own_role_assignment, named_resources,
    role_assignment, teardown_order,
};
pub(crate) use machine::{machine_resources, reported_deleted};
pub use private_link::{base_domain_dns, is_own_service_name, link_domain, private_dns};
pub(crate) use private_link::{private_endpoints, private_link_service};
pub(crate) use spec::{operators_group, site};

use crate::model::Identity;
use crate::resource::{Resource, Role};

pub const PROTECTION_TAG: &str = "DO-NOT-DELETE";

/// The reason for which a group with that tag is kept.
pub fn protected(group: &ArmId) -> String {
    format!("group {} is tagged {PROTECTION_TAG}", group.name())
}

/// Resource types.
pub mod types {
    pub const VM: &str = "Microsoft.Compute/virtualMachines";
    pub const DISK: &str = "Microsoft.Compute/disks";
    pub const SNAPSHOT: &str = "Microsoft.Compute/snapshots";
    pub const AVAILABILITY_SET: &str = "Microsoft.Compute/availabilitySets";
    pub const NIC: &str = "Microsoft.Network/networkInterfaces";
    pub const PUBLIC_IP: &str = "Microsoft.Network/publicIPAddresses";
    pub const LOAD_BALANCER: &str = "Microsoft.Network/loadBalancers";
    pub const VNET: &str = "Microsoft.Network/virtualNetworks";
    pub const SECURITY_GROUP: &str = "Microsoft.Network/networkSecurityGroups";
    pub const PRIVATE_ENDPOINT: &str = "Microsoft.Network/privateEndpoints";
    pub const PRIVATE_LINK_SERVICE: &str = "Microsoft.Network/privateLinkServices";
    pub const PRIVATE_ZONE: &str = "Microsoft.Network/privateDnsZones";
    pub const ZONE_LINKS: &str = "virtualNetworkLinks";
    pub const STORAGE_ACCOUNT: &str = "Microsoft.Storage/storageAccounts";
    pub const ROLE_ASSIGNMENT: &str = "Microsoft.Authorization/roleAssignments";
}

/// The id of a search of the cluster's group. It lies inside the group, so the group's absence
/// answers it.
pub(crate) fn search(cluster: &Identity, role: Role) -> Option<ArmId> {
    let kind = match role {
        Role::GuestSearch => "downshift/guestResources",
        _ => "downshift/taggedMachines",
    };
    cluster
        .azure
        .as_ref()?
        .group
        .resource(kind, &cluster.infra_id)
        .ok()
}

/// The cluster's own group, to be looked at.
pub fn home(cluster: &Identity) -> Option<Resource> {
    let group = cluster.azure.as_ref()?.group.clone();
    Some(infrastructure::part(cluster, group, Role::DerivedGroup))
}
