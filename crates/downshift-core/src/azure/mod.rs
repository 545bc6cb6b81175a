//! What can be known of a cluster's Azure resources without asking Azure.

mod dns;
mod id;
mod infrastructure;
mod machine;
mod private_link;
mod roles;
mod spec;

pub use dns::{domains, names_public_zone, serves, wildcards, with_zone};
pub use id::{ArmId, BadArmId};
pub use infrastructure::{
    DerivedGroups, Teardown, contents_of_home, infrastructure, named_resources, teardown_order,
};
pub(crate) use machine::{machine_resources, reported_deleted};
pub use private_link::{base_domain_dns, is_own_service_name, link_domain, private_dns};
pub(crate) use private_link::{private_endpoints, private_link_service};
pub use roles::{Grant, INGRESS, Use, ingress_assignments, role_assignment};
pub(crate) use spec::{operators_group, site};

use crate::model::Identity;
use crate::resource::{Resource, Role};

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
    pub const PUBLIC_ZONE: &str = "Microsoft.Network/dnsZones";
    pub const PRIVATE_ZONE: &str = "Microsoft.Network/privateDnsZones";
    pub const ZONE_LINKS: &str = "virtualNetworkLinks";
    pub const STORAGE_ACCOUNT: &str = "Microsoft.Storage/storageAccounts";
    pub const IDENTITY: &str = "Microsoft.ManagedIdentity/userAssignedIdentities";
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

/// A volume that was seen on one of the cluster's VMs. It is one of the guest search's results, so
/// it holds up no machine.
pub fn attached_volume(cluster: &Identity, disk: ArmId) -> Option<Resource> {
    Some(Resource {
        id: disk.into(),
        role: Role::AttachedVolume,
        holder: format!("HostedControlPlane {}", cluster.name.name),
        since: cluster.created,
        found_through: Some(search(cluster, Role::GuestSearch)?.into()),
    })
}
