//! Resource ids: what they name and what contains them. A "key" is an id in lower case.

/// What an id names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Group,
    Vm,
    Disk,
    AvailabilitySet,
    Nic,
    PublicIp,
    LoadBalancer,
    Vnet,
    Subnet,
    Nsg,
    PrivateEndpoint,
    PrivateLinkService,
    EndpointConnection,
    PrivateDnsZone,
    VnetLink,
    PrivateRecord,
    DnsZone,
    Record,
    StorageAccount,
    RoleAssignment,
    DenyAssignment,
    Lock,
    Other,
}

pub(crate) const TYPES: &[(Kind, &str)] = &[
    (Kind::Group, "Microsoft.Resources/resourceGroups"),
    (Kind::Vm, "Microsoft.Compute/virtualMachines"),
    (Kind::Disk, "Microsoft.Compute/disks"),
    (Kind::AvailabilitySet, "Microsoft.Compute/availabilitySets"),
    (Kind::Nic, "Microsoft.Network/networkInterfaces"),
    (Kind::PublicIp, "Microsoft.Network/publicIPAddresses"),
    (Kind::LoadBalancer, "Microsoft.Network/loadBalancers"),
    (Kind::Vnet, "Microsoft.Network/virtualNetworks"),
    (Kind::Subnet, "Microsoft.Network/virtualNetworks/subnets"),
    (Kind::Nsg, "Microsoft.Network/networkSecurityGroups"),
    (Kind::PrivateEndpoint, "Microsoft.Network/privateEndpoints"),
    (
        Kind::PrivateLinkService,
        "Microsoft.Network/privateLinkServices",
    ),
    (
        Kind::EndpointConnection,
        "Microsoft.Network/privateLinkServices/privateEndpointConnections",
    ),
    (Kind::PrivateDnsZone, "Microsoft.Network/privateDnsZones"),
    (
        Kind::VnetLink,
        "Microsoft.Network/privateDnsZones/virtualNetworkLinks",
    ),
    (Kind::DnsZone, "Microsoft.Network/dnszones"),
    (Kind::StorageAccount, "Microsoft.Storage/storageAccounts"),
    (
        Kind::RoleAssignment,
        "Microsoft.Authorization/roleAssignments",
    ),
    (
        Kind::DenyAssignment,
        "Microsoft.Authorization/denyAssignments",
    ),
    (Kind::Lock, "Microsoft.Authorization/locks"),
];

impl Kind {
    /// The kind of a resource id, or of the members of a collection's path.
    pub fn of(id: &str) -> Kind {
        let full_type = type_of(id).to_ascii_lowercase();
        match TYPES
            .iter()
            .find(|(_, name)| name.eq_ignore_ascii_case(&full_type))
        {
            Some((kind, _)) => *kind,
            None if full_type.starts_with("microsoft.network/dnszones/") => Kind::Record,
            None if full_type.starts_with("microsoft.network/privatednszones/") => {
                Kind::PrivateRecord
            }
            None => Kind::Other,
        }
    }

    /// Whether it is attached to a scope rather than contained in it.
    pub(crate) fn is_extension(self) -> bool {
        matches!(
            self,
            Kind::RoleAssignment | Kind::DenyAssignment | Kind::Lock
        )
    }

    pub(crate) fn is_compute(self) -> bool {
        matches!(self, Kind::Vm | Kind::Disk | Kind::AvailabilitySet)
    }

    pub(crate) fn is_network(self) -> bool {
        use Kind::*;
        matches!(
            self,
            Nic | PublicIp
                | LoadBalancer
                | Vnet
                | Subnet
                | Nsg
                | PrivateEndpoint
                | PrivateLinkService
                | EndpointConnection
        )
    }
}

pub(crate) fn key(id: &str) -> String {
    id.to_ascii_lowercase()
}

/// Such as `Microsoft.Network/virtualNetworks/subnets`, spelt as in the id.
pub(crate) fn type_of(id: &str) -> String {
    let segments: Vec<&str> = id.split('/').skip(1).collect();
    let mut parts = Vec::new();
    for pair in segments.chunks(2) {
        match pair {
            [word, namespace] if word.eq_ignore_ascii_case("providers") => parts = vec![*namespace],
            [word, ..] if word.eq_ignore_ascii_case("resourcegroups") => {
                parts = vec!["Microsoft.Resources", "resourceGroups"]
            }
            _ => parts.push(pair[0]),
        }
    }
    parts.join("/")
}

pub(crate) fn name(id: &str) -> &str {
    id.rsplit('/').next().unwrap_or(id)
}

/// The id without its last `count` segments.
pub(crate) fn above(id: &str, count: usize) -> &str {
    id.rsplitn(count + 1, '/').last().unwrap_or(id)
}

/// The first `count` segments, if there are so many.
fn leading(id: &str, count: usize) -> Option<&str> {
    let ends = id.match_indices('/').map(|(at, _)| at);
    ends.chain([id.len()]).nth(count).map(|end| &id[..end])
}

/// The group that the id names or lies in.
pub(crate) fn group(id: &str) -> Option<&str> {
    leading(id, 4).filter(|group| name(above(group, 1)).eq_ignore_ascii_case("resourcegroups"))
}

/// The resource directly in a group that the id names or lies in.
pub(crate) fn top_level(id: &str) -> Option<&str> {
    group(id).and(leading(id, 8))
}

/// The scope of a role assignment, a deny assignment or a lock.
pub(crate) fn scope(extension: &str) -> &str {
    above(extension, 4)
}

/// Whether `key` is `scope` or lies below it.
pub(crate) fn within(key: &str, scope: &str) -> bool {
    key.strip_prefix(scope)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether either contains the other.
pub(crate) fn overlaps(one: &str, other: &str) -> bool {
    within(one, other) || within(other, one)
}

/// The same id in one of the spellings that ARM mixes freely.
pub(crate) fn respell(id: &str, variant: usize) -> String {
    let Some(group) = group(id) else {
        return id.to_owned();
    };
    let (subscription, group_name, rest) = (above(group, 2), name(group), &id[group.len()..]);
    match variant % 3 {
        0 => format!(
            "{subscription}/resourceGroups/{}{rest}",
            group_name.to_ascii_uppercase()
        ),
        1 => format!("{subscription}/resourcegroups/{}{rest}", key(group_name)),
        _ => id.to_owned(),
    }
}

pub(crate) fn guid() -> String {
    uuid::Uuid::new_v4().to_string()
}
