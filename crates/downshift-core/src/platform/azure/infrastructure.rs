//! What `create cluster azure` made around a cluster, and so what `destroy` removes.

use super::roles::{
    MAIN_ONLY_COMPONENTS, NSG_COMPONENTS, VNET_COMPONENTS, ingress_assignments, role_assignment,
};
use super::{ArmId, in_home, search, site_of, types};
use crate::azure::{AzureSite, DerivedGroups};
use crate::cloud::Owner;
use crate::model::Identity;
use crate::platform::Teardown;
use crate::resource::{CloudId, INFRASTRUCTURE, Resource, Role};

impl DerivedGroups {
    pub fn of(cluster: &Identity) -> Option<Self> {
        let subscription = site_of(cluster)?.group.subscription();
        Self::new(subscription, &cluster.name.name, &cluster.infra_id)
    }
}

/// What `create cluster` puts in the cluster's group. None of it is tagged, so the exact name is
/// all there is to go by.
pub fn named_resources(cluster: &Identity) -> Vec<(ArmId, Role)> {
    if cluster.infra_id.is_empty() {
        return Vec::new();
    }
    let (name, infra, domain) = (&cluster.name.name, &cluster.infra_id, &cluster.base_domain);
    let named = [
        (types::LOAD_BALANCER, infra.clone()),
        (types::PUBLIC_IP, infra.clone()),
        (types::VNET, format!("{name}-{infra}")),
        (types::SECURITY_GROUP, format!("{name}-{infra}-nsg")),
    ];
    let id = |(kind, name): (_, String)| Some((in_home(cluster, kind, &name)?, Role::NAMED));
    let mut parts: Vec<_> = named.into_iter().filter_map(id).collect();
    for zone in [
        format!("{name}.{domain}"),
        format!("{name}-azurecluster.{domain}"),
    ] {
        if let Some(zone) = in_home(cluster, types::PRIVATE_ZONE, &zone) {
            let link = zone.child(types::ZONE_LINKS, &format!("{name}-{infra}"));
            parts.extend(link.map(|link| (link, Role::PRIVATE_ZONE_LINK)));
            parts.push((zone, Role::PRIVATE_ZONE));
        }
    }
    parts
}

pub(super) fn part(cluster: &Identity, id: ArmId, role: Role) -> Resource {
    Resource::new(id, role, INFRASTRUCTURE, cluster.created)
}

fn group_of(site: &AzureSite, kind: &str) -> Option<ArmId> {
    Some(site.network.iter().find(|id| id.is_a(kind))?.group_id())
}

/// Everything that destroying the cluster sets out to delete, besides what finalizers guard.
pub fn infrastructure(owner: &Owner, teardown: &Teardown) -> Vec<Resource> {
    let cluster = owner.cluster();
    let (Some(site), Some(derived)) = (&cluster.location.azure, DerivedGroups::of(cluster)) else {
        return Vec::new();
    };
    let is_named = |name: &String| name.to_lowercase() == site.group.group_name().to_lowercase();
    let main_role = match site.group == derived.main {
        _ if teardown.preserve_group => None,
        true => Some(Role::DERIVED_GROUP),
        false if teardown.named_group.iter().any(is_named) => Some(Role::NAMED_GROUP),
        false => None,
    };
    let vnet = group_of(site, types::VNET).unwrap_or_else(|| derived.vnet.clone());
    let nsg = group_of(site, types::SECURITY_GROUP).unwrap_or_else(|| derived.nsg.clone());

    let mut parts = Vec::from_iter(main_role.map(|role| (site.group.clone(), role)));
    for group in [&vnet, &nsg] {
        if *group != site.group && [&derived.vnet, &derived.nsg].contains(&group) {
            parts.push((group.clone(), Role::DERIVED_GROUP));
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
        let guest = search(cluster, Role::GUEST_SEARCH)
            .filter(|_| cluster.uid.is_none() && !teardown.keeps_guest_resources);
        parts.extend(guest.map(|id| (id, Role::GUEST_SEARCH)));
        parts.extend(search(cluster, Role::MACHINE_SEARCH).map(|id| (id, Role::MACHINE_SEARCH)));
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

    let unproved = (teardown.unlinked_zones.iter())
        .filter_map(|id| Some((id.azure()?.clone(), Role::PRIVATE_ZONE)));
    let parts = parts.into_iter().chain(unproved);
    let mut resources: Vec<_> = parts.map(|(id, role)| part(cluster, id, role)).collect();
    for (id, zone) in roles.chain(dns_roles) {
        // An assignment on a doomed group goes with it.
        if !doomed.contains(&id.group_id()) && resources.iter().all(|it| it.id.azure() != Some(&id))
        {
            resources.push(Resource {
                found_through: zone.cloned().map(Into::into),
                ..part(cluster, id, Role::ROLE_ASSIGNMENT)
            });
        }
    }
    resources
}

/// What a destroy leaves to go with `group`, if that is the cluster's main group.
pub fn contents_of_home(cluster: &Identity, group: &CloudId) -> Vec<Resource> {
    if site_of(cluster).is_none_or(|site| group.azure() != Some(&site.group)) {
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

impl Owner {
    /// Whether the cluster's group was made for it, and no other uses it.
    pub fn has_own_group(&self) -> bool {
        let (site, derived) = (site_of(self.cluster()), DerivedGroups::of(self.cluster()));
        site.zip(derived).is_some_and(|(site, derived)| {
            site.group == derived.main && self.neighbour_using(&site.group).is_none()
        })
    }
}
