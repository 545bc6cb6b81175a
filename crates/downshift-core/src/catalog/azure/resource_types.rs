//! Azure's resource types.

use super::types;
use crate::catalog::After::{Any, Own};
use crate::catalog::{After, Class, Due, Pins, ResourceType as Type, Role};

impl Role {
    pub const VM: Self = Self("Vm");
    /// A disk named after its machine object.
    pub const DISK: Self = Self("Disk");
    /// A disk named only by a field that could have been edited.
    pub const CLAIMED_DISK: Self = Self("ClaimedDisk");
    /// A disk seen as the OS disk of a VM that was proved to be the cluster's.
    pub const VM_DISK: Self = Self("VmDisk");
    pub const NIC: Self = Self("Nic");
    pub const PUBLIC_IP: Self = Self("PublicIp");
    pub const AVAILABILITY_SET: Self = Self("AvailabilitySet");
    /// A load balancer, address, volume, snapshot or storage account of the guest's.
    pub const GUEST: Self = Self("Guest");
    /// The same, but found with no cluster's tag in a group that others used too. It may be theirs
    /// even once they have gone.
    pub const POSSIBLY_GUEST: Self = Self("PossiblyGuest");
    /// A volume of the guest's that was seen attached to one of the cluster's VMs.
    pub const ATTACHED_VOLUME: Self = Self("AttachedVolume");
    /// Stands for the volumes in other groups, of which only a guest that was not asked could have told.
    pub const STRAY_SEARCH: Self = Self("StraySearch");
    /// The ingress's `*.apps` record. It is found through the address that it should point at.
    pub const WILDCARD: Self = Self("Wildcard");
    /// Something that `create cluster` names after the cluster.
    pub const NAMED: Self = Self("Named");
    pub const PRIVATE_ENDPOINT: Self = Self("PrivateEndpoint");
    pub const PRIVATE_ZONE_LINK: Self = Self("PrivateZoneLink");
    pub const PRIVATE_ZONE: Self = Self("PrivateZone");
    pub const PRIVATE_LINK_SERVICE: Self = Self("PrivateLinkService");
    pub const ROLE_ASSIGNMENT: Self = Self("RoleAssignment");
    /// A group with one of the names that `create cluster` derives.
    pub const DERIVED_GROUP: Self = Self("DerivedGroup");
    /// A group that the user named for deletion.
    pub const NAMED_GROUP: Self = Self("NamedGroup");
}

const fn row(label: &'static str, roles: &'static [Role], after: &'static [After]) -> Type {
    Type {
        after,
        ..Type::new(label, roles)
    }
}

const fn guests(
    label: &'static str,
    cloud_type: Option<&'static str>,
    after: &'static [After],
) -> Type {
    Type {
        cloud_type,
        is_guests: true,
        ..row(label, &[Role::GUEST, Role::POSSIBLY_GUEST], after)
    }
}

const fn named(label: &'static str, cloud_type: &'static str, after: &'static [After]) -> Type {
    Type {
        cloud_type: Some(cloud_type),
        ..row(label, &[Role::NAMED], after)
    }
}

/// One that stays pins those after it, which would be left half empty.
const fn group(roles: &'static [Role], after: &'static [After]) -> Type {
    Type {
        class: Class::Group,
        pins: Pins::IfPresentOrUnknown,
        is_shareable: true,
        ..row("group {}", roles, after)
    }
}

const TAGGED_AT_HOME: &str =
    "it has the cluster's ownership tag, and is in the HostedCluster's group";
const GUESTS_TAGS: &str = "the guest's tags are on it, and name the cluster or are in a group that is the cluster's alone";
const DERIVED: &str = "its name is derived from the cluster's, and no other HostedCluster uses it";

resource_types! {
    MACHINES = Type { class: Class::Search, cloud_type: Some(types::MACHINE_SEARCH), due: Due::MachinesGone, ..row("any other machine with the cluster's tag", &[Role::MACHINE_SEARCH], &[]) };
    VM = row("VM {}", &[Role::VM], &[Own(&MACHINES)])
        .on(TAGGED_AT_HOME);
    DISK = row("disk {}", &[Role::DISK, Role::CLAIMED_DISK], &[Own(&VM)])
        .on("it is unattached, in the HostedCluster's group, and has its machine's name or the cluster's ownership tag");
    OS_DISK = Type { supersedes: &[Role::CLAIMED_DISK], ..row("disk {}", &[Role::VM_DISK], &[Own(&VM)]) }
        .on("it was seen as the OS disk of a VM with the cluster's ownership tag, and is unattached");
    NIC = row("NIC {}", &[Role::NIC], &[Own(&VM)])
        .on(TAGGED_AT_HOME);
    MACHINE_IP = row("public IP {}", &[Role::PUBLIC_IP], &[Own(&NIC)])
        .on(TAGGED_AT_HOME);
    SET = row("availability set {}", &[Role::AVAILABILITY_SET], &[Any(&VM)])
        .on("it has the cluster's ownership tag, is in the HostedCluster's group, and has no VM left");

    WILDCARD = Type { due: Due::GuestGone, is_shareable: true, supersedes: &[Role::WILDCARD], ..row("DNS record {}", &[Role::WILDCARD], &[]) }
        .on("it is the cluster's *.apps record, and points at the cluster's address or, in a --dns-zone, was written by its ingress");
    GUEST = Type { class: Class::Search, is_guests: true, ..row("what the guest made", &[Role::GUEST_SEARCH], &[Any(&VM)]) };
    STRAYS = Type { class: Class::Search, is_guests: true, is_shareable: true, due: Due::GuestGone, ..row("any volume of the guest's in another group", &[Role::STRAY_SEARCH], &[Any(&VM)]) };
    GUEST_BALANCER = guests("load balancer {}", Some(types::LOAD_BALANCER), &[Any(&GUEST), Any(&NIC), Any(&WILDCARD)])
        .on("it is in the HostedCluster's group, and has the guest's tags or the name of the guest's balancer");
    GUEST_IP = guests("public IP {}", Some(types::PUBLIC_IP), &[Any(&GUEST_BALANCER), Any(&BALANCER)])
        .on(GUESTS_TAGS);
    SNAPSHOT = guests("snapshot {}", Some(types::SNAPSHOT), &[Any(&GUEST)])
        .on(GUESTS_TAGS);
    ACCOUNT = guests("storage account {}", Some(types::STORAGE_ACCOUNT), &[Any(&GUEST)])
        .on(GUESTS_TAGS);
    VOLUME = guests("volume {}", None, &[Any(&GUEST)])
        .on(GUESTS_TAGS);
    ATTACHED_VOLUME = Type { roles: &[Role::ATTACHED_VOLUME], due: Due::GuestGone, supersedes: &[Role::GUEST, Role::POSSIBLY_GUEST], ..guests("volume {}", None, &[Any(&GUEST)]) }
        .on("the guest's tags are on it, and it was seen attached to one of the cluster's VMs");

    ENDPOINT = row("private endpoint {}", &[Role::PRIVATE_ENDPOINT], &[])
        .on("it is in the HostedCluster's group, and leads to the cluster's private link service or that group is the cluster's alone");
    SERVICE = row("private link service {}", &[Role::PRIVATE_LINK_SERVICE], &[Own(&ENDPOINT)])
        .on("it has the cluster's ownership tag, and a name derived from a clusterID that no other HostedCluster has");
    ZONE_LINK = row("VNet link {}", &[Role::PRIVATE_ZONE_LINK], &[])
        .on("its name is derived from the cluster's, and no other HostedCluster shares its zone");
    ZONE = row("private zone {}", &[Role::PRIVATE_ZONE], &[Any(&ZONE_LINK)])
        .on("it has the name of the cluster's zone, and no other HostedCluster or network uses it");

    ROLE = Type { is_shareable: true, retried_with: Some("roles"), ..row("role assignment {}", &[Role::ROLE_ASSIGNMENT], &[]) }
        .on("its name is derived from the cluster's infraID, and no other HostedCluster needs it");
    BALANCER = named("load balancer {}", types::LOAD_BALANCER, &[Any(&GUEST), Any(&NIC), Any(&WILDCARD)])
        .on(DERIVED);
    IP = named("public IP {}", types::PUBLIC_IP, &[Any(&GUEST_BALANCER), Any(&BALANCER)])
        .on(DERIVED);
    VNET = named("VNet {}", types::VNET, &[Any(&GUEST_BALANCER), Any(&BALANCER), Any(&ENDPOINT), Any(&ZONE_LINK)])
        .on(DERIVED);
    NSG = named("security group {}", types::SECURITY_GROUP, &[Any(&VNET)])
        .on(DERIVED);
    GROUP = group(&[Role::DERIVED_GROUP, Role::NAMED_GROUP, Role::SWEPT_GROUP], &[
        Any(&DISK), Any(&OS_DISK), Any(&MACHINE_IP), Any(&SET), Any(&GUEST_IP), Any(&SNAPSHOT), Any(&ACCOUNT),
        Any(&VOLUME), Any(&ATTACHED_VOLUME), Any(&ZONE), Any(&IP), Any(&NSG),
    ])
        .on("its name is derived from the cluster's, no other HostedCluster uses it, and it holds nothing protected");
    // Only the cluster's name tells these two from its main group.
    VNET_GROUP = group(&[], &[Any(&GROUP)]);
    NSG_GROUP = group(&[], &[Any(&VNET_GROUP)]);
}
