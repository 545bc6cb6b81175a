//! The resources behind an AzurePrivateLinkService.

use super::{ArmId, types};
use crate::model::{Identity, PrivateLinkSpec};
use crate::resource::Role;

/// The only names that the control-plane operator gives these objects.
const OBJECT_NAMES: [&str; 2] = ["private-router", "oauth-openshift"];

fn service_name(cluster: &Identity, object: &str) -> String {
    match object {
        "private-router" => format!("pls-{}", cluster.cluster_id),
        _ => format!("pls-{object}-{}", cluster.cluster_id),
    }
}

pub fn is_own_service_name(cluster: &Identity, name: &str) -> bool {
    let is_named = |object: &&str| service_name(cluster, object).eq_ignore_ascii_case(name);
    !cluster.cluster_id.is_empty() && OBJECT_NAMES.iter().any(is_named)
}

/// The service on the management side: the one in the status, or the one that would be there.
pub(crate) fn private_link_service(
    cluster: &Identity,
    object: &str,
    spec: &PrivateLinkSpec,
) -> Option<ArmId> {
    if let Some(id) = &spec.service_id {
        return id.parse().ok();
    }
    // Leftovers may not say it, and the absence of a wrong name would pass for proof.
    if cluster.cluster_id.is_empty() {
        return None;
    }
    let group = ArmId::group(&spec.subscription, &spec.group).ok()?;
    group
        .resource(types::PRIVATE_LINK_SERVICE, &service_name(cluster, object))
        .ok()
}

/// The private zones and their links, for both objects: the zones are common to them.
pub fn private_dns(cluster: &Identity) -> Vec<(ArmId, Role)> {
    let Some(site) = &cluster.azure else {
        return Vec::new();
    };
    let zones = [
        (
            format!("{}.hypershift.local", cluster.name.name),
            "vnet-link",
        ),
        (cluster.base_domain.clone(), "basedomain-vnet-link"),
    ];
    let mut parts = Vec::new();
    for (zone, link) in zones {
        let Ok(zone) = site.group.resource(types::PRIVATE_ZONE, &zone) else {
            continue;
        };
        let link = |object| {
            zone.child(types::ZONE_LINKS, &format!("{object}-{link}"))
                .ok()
        };
        parts.extend(
            OBJECT_NAMES
                .into_iter()
                .filter_map(link)
                .map(|id| (id, Role::PrivateZoneLink)),
        );
        parts.push((zone, Role::PrivateZone));
    }
    parts
}

/// What the control-plane operator made in the cluster's group.
pub(crate) fn private_endpoints(cluster: &Identity) -> Option<Vec<(ArmId, Role)>> {
    let group = &cluster.azure.as_ref()?.group;
    let mut parts = private_dns(cluster);
    for object in OBJECT_NAMES {
        let endpoint = group.resource(types::PRIVATE_ENDPOINT, &format!("{object}-pe"));
        parts.push((endpoint.ok()?, Role::PrivateEndpoint));
    }
    Some(parts)
}
