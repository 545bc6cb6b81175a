//! What `create cluster azure` made around a cluster, and so what `destroy` removes.

use super::roles::{
    MAIN_ONLY_COMPONENTS, NSG_COMPONENTS, VNET_COMPONENTS, ingress_assignments, role_assignment,
};
use super::{ArmId, search, types};
use crate::model::{AzureSite, Identity};
use crate::proof::Owner;
use crate::resource::{CloudId, INFRASTRUCTURE, Resource, Role};

/// The choices that the user makes for `destroy`.
#[derive(Debug, Clone, Default)]
pub struct Teardown {
    /// The group that `--resource-group-name` names.
    pub named_group: Option<String>,
    pub preserve_group: bool,
    pub keeps_guest_resources: bool,
    pub dns_zone_group: Option<String>,
    /// Private zones that may be those of a cluster whose base domain is unknown.
    pub unlinked_zones: Vec<ArmId>,
}

pub struct DerivedGroups {
    pub main: ArmId,
    pub vnet: ArmId,
    pub nsg: ArmId,
}

impl DerivedGroups {
    pub fn new(subscription: &str, name: &str, infra_id: &str) -> Option<Self> {
        if infra_id.is_empty() {
            return None;
        }
        let group = |infix| ArmId::group(subscription, &format!("{name}{infix}-{infra_id}")).ok();
        Some(Self {
            main: group("")?,
            vnet: group("-vnet")?,
            nsg: group("-nsg")?,
        })
    }

    pub fn of(cluster: &Identity) -> Option<Self> {
        let subscription = cluster.azure.as_ref()?.group.subscription();
        Self::new(subscription, &cluster.name.name, &cluster.infra_id)
    }

    pub fn contains(&self, group: &ArmId) -> bool {
        [&self.main, &self.vnet, &self.nsg].contains(&group)
    }
}

/// What `create cluster` puts in the cluster's group. None of it is tagged, so the exact name is
/// all there is to go by.
pub fn named_resources(cluster: &Identity) -> Vec<(ArmId, Role)> {
    let (Some(site), false) = (&cluster.azure, cluster.infra_id.is_empty()) else {
        return Vec::new();
    };
    let (name, infra, domain) = (&cluster.name.name, &cluster.infra_id, &cluster.base_domain);
    let named = [
        (types::LOAD_BALANCER, infra.clone()),
        (types::PUBLIC_IP, infra.clone()),
        (types::VNET, format!("{name}-{infra}")),
        (types::SECURITY_GROUP, format!("{name}-{infra}-nsg")),
    ];
    let id =
        |(kind, name): (_, String)| Some((site.group.resource(kind, &name).ok()?, Role::Named));
    let mut parts: Vec<_> = named.into_iter().filter_map(id).collect();
    for zone in [
        format!("{name}.{domain}"),
        format!("{name}-azurecluster.{domain}"),
    ] {
        if let Ok(zone) = site.group.resource(types::PRIVATE_ZONE, &zone) {
            let link = zone.child(types::ZONE_LINKS, &format!("{name}-{infra}"));
            parts.extend(link.map(|link| (link, Role::PrivateZoneLink)));
            parts.push((zone, Role::PrivateZone));
        }
    }
    parts
}

pub(super) fn part(cluster: &Identity, id: ArmId, role: Role) -> Resource {
    Resource {
        id: id.into(),
        role,
        holder: INFRASTRUCTURE.to_owned(),
        since: cluster.created,
        found_through: None,
    }
}

fn group_of(site: &AzureSite, kind: &str) -> Option<ArmId> {
    site.network
        .iter()
        .find(|id| id.is_a(kind))
        .map(ArmId::group_id)
}

/// Everything that destroying the cluster sets out to delete, besides what finalizers guard.
pub fn infrastructure(owner: &Owner, teardown: &Teardown) -> Vec<Resource> {
    let cluster = owner.cluster();
    let (Some(site), Some(derived)) = (&cluster.azure, DerivedGroups::of(cluster)) else {
        return Vec::new();
    };
    let is_named = |name: &String| name.to_lowercase() == site.group.group_name().to_lowercase();
    let main_role = match site.group == derived.main {
        _ if teardown.preserve_group => None,
        true => Some(Role::DerivedGroup),
        false => teardown
            .named_group
            .iter()
            .any(is_named)
            .then_some(Role::NamedGroup),
    };
    let vnet = group_of(site, types::VNET).unwrap_or_else(|| derived.vnet.clone());
    let nsg = group_of(site, types::SECURITY_GROUP).unwrap_or_else(|| derived.nsg.clone());

    let mut parts = Vec::from_iter(main_role.map(|role| (site.group.clone(), role)));
    for group in [&vnet, &nsg] {
        if *group != site.group && [&derived.vnet, &derived.nsg].contains(&group) {
            parts.push((group.clone(), Role::DerivedGroup));
        }
    }
    // A shared group stays on the list: its proof keeps it and says why, or finds it free by then.
    let groups = parts.iter().map(|(group, _)| group.clone());
    let doomed: Vec<_> = groups
        .filter(|group| owner.neighbour_using(group).is_none())
        .collect();

    if !doomed.contains(&site.group) {
        parts.extend(named_resources(cluster));
        // Otherwise the HostedCluster says whether they are to go.
        let guest = search(cluster, Role::GuestSearch)
            .filter(|_| cluster.uid.is_none() && !teardown.keeps_guest_resources);
        parts.extend(guest.map(|id| (id, Role::GuestSearch)));
        parts.extend(search(cluster, Role::MachineSearch).map(|id| (id, Role::MachineSearch)));
    }

    let scopes = [
        (&site.group, VNET_COMPONENTS),
        (&site.group, MAIN_ONLY_COMPONENTS),
        (&vnet, VNET_COMPONENTS),
        (&nsg, NSG_COMPONENTS),
    ];
    let roles = scopes.into_iter().flat_map(|(scope, components)| {
        (components.iter()).map(move |it| (role_assignment(&cluster.infra_id, it, scope), None))
    });
    let named = teardown.dns_zone_group.as_ref();
    let named = named.and_then(|name| ArmId::group(site.group.subscription(), name).ok());
    // The spec tells where the zone is, even if no flag does.
    let zones = site.zones.iter().filter(|it| it.is_a(types::PUBLIC_ZONE));
    let dns_groups = (named.map(|group| (group, None)).into_iter())
        .chain(zones.map(|zone| (zone.group_id(), Some(zone))));
    let dns_roles = dns_groups.flat_map(|(group, zone)| {
        (ingress_assignments(&cluster.infra_id, &group).into_iter()).map(move |id| (id, zone))
    });

    let unproved = (teardown.unlinked_zones.iter()).map(|id| (id.clone(), Role::PrivateZone));
    let parts = parts.into_iter().chain(unproved);
    let mut resources: Vec<_> = parts.map(|(id, role)| part(cluster, id, role)).collect();
    for (id, zone) in roles.chain(dns_roles) {
        // An assignment on a doomed group goes with it.
        if !doomed.contains(&id.group_id()) && resources.iter().all(|it| it.id.azure() != Some(&id))
        {
            resources.push(Resource {
                found_through: zone.cloned().map(Into::into),
                ..part(cluster, id, Role::RoleAssignment)
            });
        }
    }
    resources
}

/// What a destroy leaves to go with `group`, if that is the cluster's main group.
pub fn contents_of_home(cluster: &Identity, group: &CloudId) -> Vec<Resource> {
    let home = cluster.azure.as_ref().map(|site| &site.group);
    if home.is_none() || home != group.azure() {
        return Vec::new();
    }
    let preserving = Teardown {
        preserve_group: true,
        keeps_guest_resources: true,
        ..Teardown::default()
    };
    let mut parts = infrastructure(&Owner::new(cluster, []), &preserving);
    parts.retain(|it| it.id.container().as_ref() == Some(group));
    parts
}

/// A resource goes after those of a lower order, which may pin it.
pub fn teardown_order(cluster: &Identity, resource: &Resource) -> u8 {
    let Some(id) = resource.id.azure().filter(|_| !resource.role.is_search()) else {
        return 0;
    };
    let is = |kinds: &[&str]| kinds.iter().any(|kind| id.is_a(kind));
    match id.is_group().then(|| DerivedGroups::of(cluster)).flatten() {
        Some(derived) if *id == derived.nsg => 10,
        Some(derived) if *id == derived.vnet => 9,
        _ if id.is_group() => 8,
        _ if is(&[types::SECURITY_GROUP]) => 7,
        _ if is(&[types::VNET, types::PUBLIC_IP]) => 6,
        _ if is(&[types::PRIVATE_LINK_SERVICE]) => 5,
        _ if is(&[types::LOAD_BALANCER]) => 4,
        _ if is(&[types::VM]) || resource.role == Role::PrivateZoneLink => 2,
        _ => 3,
    }
}
