//! What a guest made outside itself, on the platforms where downshift cannot look for it.
//!
//! Up to 4.22 a clean-up that times out changes no condition. So the entries are opened before it
//! starts, and only `CloudResourcesDestroyed=True` closes them.

use crate::finalizer;
use crate::model::{Identity, Object, Platform};
use crate::resource::{CloudId, Resource, Role};
use crate::view::View;

/// Every entry's id begins with it.
const PREFIX: &str = "guest ";
const HOLDER: &str = "HostedControlPlane ";

/// `holder` is a HostedCluster or a control plane.
pub(crate) fn reports_clean(holder: &Object) -> bool {
    holder
        .condition_is("CloudResourcesDestroyed", true)
        .is_some()
}

pub(crate) fn is_entry(resource: &Resource) -> bool {
    resource.holder.starts_with(HOLDER)
        && matches!(&resource.id, CloudId::Opaque(id) if id.starts_with(PREFIX))
}

/// Whether the clean-up may yet succeed.
pub(crate) fn is_pending(view: &View) -> bool {
    let holds = |control_plane: &Object| control_plane.has_finalizer(finalizer::HYPERSHIFT);
    view.is_live() || view.control_plane().is_some_and(|it| holds(it))
}

/// Whether the platform itself gives the guest load balancers and volumes that outlive the control
/// plane's namespace. Elsewhere only a driver that the user installed does.
pub(crate) fn has_a_cloud(cluster: &Identity) -> bool {
    match cluster.platform {
        Platform::None | Platform::Agent => false,
        Platform::KubeVirt => cluster.external_infrastructure,
        _ => true,
    }
}

fn wildcard_record(cluster: &Identity) -> Option<String> {
    let has_dns = matches!(
        cluster.platform,
        Platform::Aws | Platform::Gcp | Platform::PowerVs
    );
    let prefix = cluster
        .base_domain_prefix
        .as_ref()
        .unwrap_or(&cluster.name.name);
    let domain = format!("{prefix}.{}", cluster.base_domain);
    let (infra_id, domain) = (&cluster.infra_id, domain.trim_matches('.'));
    has_dns.then(|| format!("wildcard DNS record of {infra_id}, by default *.apps.{domain}"))
}

fn registry_storage(cluster: &Identity) -> Option<String> {
    let infra_id = &cluster.infra_id;
    match (cluster.platform, &cluster.aws) {
        // The registry's operator cuts a name to this length, and may pad a shorter one.
        (_, Some(site)) => {
            let name = format!("{infra_id}-image-registry-{}", site.region);
            Some(format!("image registry bucket {name:.62}*"))
        }
        (Platform::Aws | Platform::Gcp | Platform::OpenStack | Platform::PowerVs, _) => {
            Some(format!("image registry bucket of {infra_id}"))
        }
        _ => None,
    }
}

/// What the clean-up is to delete, if the cluster opted in to it.
pub(crate) fn resources(view: &View) -> Vec<Resource> {
    match view.opted_in_to_guest_cleanup() {
        true => made_by(view.cluster),
        false => Vec::new(),
    }
}

pub(crate) fn made_by(cluster: &Identity) -> Vec<Resource> {
    // With no infraID the operator has made nothing.
    if cluster.platform == Platform::Azure || cluster.infra_id.is_empty() {
        return Vec::new();
    }
    // Ledgers already hold this id, so its words must not change.
    let first = format!("load balancers and volumes of {}", cluster.infra_id);
    let resource = |what| Resource {
        id: CloudId::Opaque(format!("{PREFIX}{what}")),
        role: Role::Unverifiable,
        holder: format!("{HOLDER}{}", cluster.name.name),
        since: cluster.created,
        found_through: None,
    };
    let parts = [
        Some(first),
        wildcard_record(cluster),
        registry_storage(cluster),
    ];
    parts.into_iter().flatten().map(resource).collect()
}
