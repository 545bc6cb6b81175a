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

resource_types! {
    MACHINES = Type { class: Class::Search, cloud_type: Some(types::MACHINE_SEARCH), due: Due::MachinesGone, ..row("any other machine with the cluster's tag", &[Role::MACHINE_SEARCH], &[]) };
    VM = row("VM {}", &[Role::VM], &[Own(&MACHINES)]);
    DISK = row("disk {}", &[Role::DISK, Role::CLAIMED_DISK], &[Own(&VM)]);
    OS_DISK = Type { supersedes: &[Role::CLAIMED_DISK], ..row("disk {}", &[Role::VM_DISK], &[Own(&VM)]) };
    NIC = row("NIC {}", &[Role::NIC], &[Own(&VM)]);
    MACHINE_IP = row("public IP {}", &[Role::PUBLIC_IP], &[Own(&NIC)]);
    SET = row("availability set {}", &[Role::AVAILABILITY_SET], &[Any(&VM)]);

    WILDCARD = Type { due: Due::GuestGone, is_shareable: true, supersedes: &[Role::WILDCARD], ..row("DNS record {}", &[Role::WILDCARD], &[]) };
    GUEST = Type { class: Class::Search, is_guests: true, ..row("what the guest made", &[Role::GUEST_SEARCH], &[Any(&VM)]) };
    GUEST_BALANCER = guests("load balancer {}", Some(types::LOAD_BALANCER), &[Any(&GUEST), Any(&NIC), Any(&WILDCARD)]);
    GUEST_IP = guests("public IP {}", Some(types::PUBLIC_IP), &[Any(&GUEST_BALANCER), Any(&BALANCER)]);
    SNAPSHOT = guests("snapshot {}", Some(types::SNAPSHOT), &[Any(&GUEST)]);
    ACCOUNT = guests("storage account {}", Some(types::STORAGE_ACCOUNT), &[Any(&GUEST)]);
    VOLUME = guests("volume {}", None, &[Any(&GUEST)]);
    ATTACHED_VOLUME = Type { roles: &[Role::ATTACHED_VOLUME], due: Due::GuestGone, supersedes: &[Role::GUEST, Role::POSSIBLY_GUEST], ..guests("volume {}", None, &[Any(&GUEST)]) };

    ENDPOINT = row("private endpoint {}", &[Role::PRIVATE_ENDPOINT], &[]);
    SERVICE = row("private link service {}", &[Role::PRIVATE_LINK_SERVICE], &[Own(&ENDPOINT)]);
    ZONE_LINK = row("VNet link {}", &[Role::PRIVATE_ZONE_LINK], &[]);
    ZONE = row("private zone {}", &[Role::PRIVATE_ZONE], &[Any(&ZONE_LINK)]);

    ROLE = Type { is_shareable: true, retried_with: Some("roles"), ..row("role assignment {}", &[Role::ROLE_ASSIGNMENT], &[]) };
    BALANCER = named("load balancer {}", types::LOAD_BALANCER, &[Any(&GUEST), Any(&NIC), Any(&WILDCARD)]);
    IP = named("public IP {}", types::PUBLIC_IP, &[Any(&GUEST_BALANCER), Any(&BALANCER)]);
    VNET = named("VNet {}", types::VNET, &[Any(&GUEST_BALANCER), Any(&BALANCER), Any(&ENDPOINT), Any(&ZONE_LINK)]);
    NSG = named("security group {}", types::SECURITY_GROUP, &[Any(&VNET)]);
    GROUP = group(&[Role::DERIVED_GROUP, Role::NAMED_GROUP, Role::SWEPT_GROUP], &[
        Any(&DISK), Any(&OS_DISK), Any(&MACHINE_IP), Any(&SET), Any(&GUEST_IP), Any(&SNAPSHOT), Any(&ACCOUNT),
        Any(&VOLUME), Any(&ATTACHED_VOLUME), Any(&ZONE), Any(&IP), Any(&NSG),
    ]);
    // Only the cluster's name tells these two from its main group.
    VNET_GROUP = group(&[], &[Any(&GROUP)]);
    NSG_GROUP = group(&[], &[Any(&VNET_GROUP)]);
}
