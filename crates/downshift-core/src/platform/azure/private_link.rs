//! The resources behind an AzurePrivateLinkService.

use super::{ArmId, PrivateLinkSpec, in_home, site_of, types};
use crate::model::{Identity, Kind, Layer, ProviderSpec, names};
use crate::resource::Role;
use crate::view::View;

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
///
/// `None` if nothing says where that is, since the absence of a wrong id would pass for proof. The
/// group in the object's own spec is the guest's, and never holds it.
pub(crate) fn private_link_service(
    view: &View,
    object: &str,
    spec: &PrivateLinkSpec,
) -> Option<ArmId> {
    if let Some(id) = &spec.service_id {
        return id.parse().ok();
    }
    if view.cluster.cluster_id.is_empty() {
        return None;
    }
    let balancer = spec.load_balancer_id.as_ref();
    let balancers_group = balancer.and_then(|id| Some(id.parse::<ArmId>().ok()?.group_id()));
    let operators_group = || {
        let (namespace, name) = (names::OPERATOR_NAMESPACE, names::OPERATOR.name);
        let operator = view.inventory.get(&Kind::DEPLOYMENT, namespace, name)?;
        let group = operator.deployment_spec()?.cloud_group.as_ref()?;
        group.azure().cloned()
    };
    let name = service_name(view.cluster, object);
    let group = balancers_group.or_else(operators_group)?;
    group.resource(types::PRIVATE_LINK_SERVICE, &name).ok()
}

/// The name of the zone that holds the cluster's `api-` and `oauth-` records.
pub fn link_domain(cluster: &Identity) -> &str {
    let stated = site_of(cluster).and_then(|site| site.link_domain.as_ref());
    stated.unwrap_or(&cluster.base_domain)
}

/// A private zone in the cluster's group, and both objects' links: the zones are common to them.
fn zone_with_links(cluster: &Identity, name: &str, link: &str) -> Vec<(ArmId, Role)> {
    let Some(zone) = in_home(cluster, types::PRIVATE_ZONE, name) else {
        return Vec::new();
    };
    let link = |object| zone.child(types::ZONE_LINKS, &format!("{object}-{link}"));
    let links = OBJECT_NAMES.into_iter().flat_map(link);
    let mut parts: Vec<_> = links.map(|id| (id, Role::PRIVATE_ZONE_LINK)).collect();
    parts.push((zone, Role::PRIVATE_ZONE));
    parts
}

/// The zone of this name for the `api-` and `oauth-` records, and its links.
pub fn base_domain_dns(cluster: &Identity, domain: &str) -> Vec<(ArmId, Role)> {
    // Such a zone is some cluster's own, and never a base domain's.
    match domain.to_lowercase().ends_with(".hypershift.local") {
        true => Vec::new(),
        false => zone_with_links(cluster, domain, "basedomain-vnet-link"),
    }
}

/// The private zones and links that the HostedCluster's spec leads to.
pub fn private_dns(cluster: &Identity) -> Vec<(ArmId, Role)> {
    let local = format!("{}.hypershift.local", cluster.name.name);
    let mut parts = zone_with_links(cluster, &local, "vnet-link");
    parts.extend(base_domain_dns(cluster, link_domain(cluster)));
    parts
}

/// What the control-plane operator made in the cluster's group.
pub(crate) fn private_endpoints(view: &View) -> Option<Vec<(ArmId, Role)>> {
    let cluster = view.cluster;
    let mut parts = private_dns(cluster);
    for object in view.layer(Layer::PrivateLink) {
        if let Some(ProviderSpec::AzurePrivateLink(spec)) = object.provider_spec()
            && let Some(domain) = &spec.base_domain
        {
            let mut stated = base_domain_dns(cluster, domain);
            stated.retain(|part| !parts.contains(part));
            parts.extend(stated);
        }
    }
    for object in OBJECT_NAMES {
        let endpoint = in_home(cluster, types::PRIVATE_ENDPOINT, &format!("{object}-pe"))?;
        parts.push((endpoint, Role::PRIVATE_ENDPOINT));
    }
    Some(parts)
}
