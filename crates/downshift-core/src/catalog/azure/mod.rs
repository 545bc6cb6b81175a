mod id;
mod resource_types;
mod site;
mod spec;

pub use id::{ArmId, BadArmId};
pub use resource_types::{NSG_GROUP, TYPES, VNET_GROUP};
pub use site::{AzureSite, DerivedGroups};
pub(super) use site::{operators_group, site};
pub use spec::{AzureMachineSpec, PrivateLinkSpec};

/// Resource types.
pub mod types {
    /// No type of Azure's: it names the search for a cluster's tagged machines.
    pub const MACHINE_SEARCH: &str = "downshift/taggedMachines";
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
