//! The phase of a deletion, in the words of the `HostedClusterDeleting` condition.

use crate::model::{Layer, Object, Spec};
use crate::phase::Phase;
use crate::view::View;
use crate::{platform, text};

const DETAILS_LIMIT: usize = 1024;

/// What a terminating namespace says still holds it.
pub(super) fn namespace_details(namespace: &Object) -> String {
    const BLOCKING: [&str; 3] = [
        "NamespaceContentRemaining",
        "NamespaceFinalizersRemaining",
        "NamespaceDeletionContentFailure",
    ];
    let conditions = namespace.conditions.iter();
    let blocking =
        conditions.filter(|c| c.status == Some(true) && BLOCKING.contains(&c.kind.as_str()));
    let details: Vec<_> = blocking
        .map(|c| format!("{}: {}", c.kind, c.message))
        .collect();
    text::cut(&details.join("; "), DETAILS_LIMIT).into_owned()
}

pub fn awaiting_capi_cluster(view: &View, name: &str) -> (Phase, String) {
    let message = format!(
        "Waiting for CAPI cluster {}/{name} to be deleted",
        view.namespace_name
    );
    (Phase::WaitingForCapiClusterDeletion, message)
}

pub fn phase(view: &View) -> (Phase, String) {
    let namespace = &view.namespace_name;
    if view.is_live() {
        return (
            Phase::AsExpected,
            "HostedCluster is not being deleted".to_owned(),
        );
    }
    if !view.node_pools.is_empty() {
        let names: Vec<_> = view
            .node_pools
            .iter()
            .map(|pool| pool.name.as_str())
            .collect();
        let message = format!(
            "Waiting for {} NodePool(s) to be deleted: {}",
            names.len(),
            names.join(", ")
        );
        return (Phase::WaitingForNodePoolDeletion, message);
    }
    if let Some(cluster) = view.capi_cluster() {
        return awaiting_capi_cluster(view, &cluster.name);
    }
    let services = view.layer(Layer::PlatformService).iter();
    if let Some((phase, what)) = services
        .filter_map(|it| platform::of(it.kind.platform?).facts().service_phase)
        .min()
    {
        return (
            phase,
            format!("Waiting for {what} in {namespace} to be deleted"),
        );
    }
    if let Some(control_plane) = view.control_plane() {
        let message = format!(
            "Waiting for HostedControlPlane {namespace}/{} to be deleted",
            control_plane.name
        );
        return (Phase::WaitingForControlPlaneDeletion, message);
    }
    if view.keeps_namespace {
        return (
            Phase::DeletionCompleted,
            "Deletion completed (namespace deletion skipped)".to_owned(),
        );
    }
    let mut message = format!("Waiting for namespace {namespace} to be deleted");
    match view.namespace() {
        Some(object) => {
            if let Spec::Namespace { phase, .. } = &object.spec {
                message += &format!(" (phase: {phase})");
            }
            let details = namespace_details(object);
            if !details.is_empty() {
                message += &format!(": {details}");
            }
        }
        None if !view.contents.is_empty() => {}
        // The operator drops its finalizer only after the namespace.
        None if view.sees_all(Layer::Namespace) || !view.operator_in_charge() => {
            return (Phase::DeletionCompleted, "Deletion completed".to_owned());
        }
        None => {}
    }
    (Phase::WaitingForNamespaceDeletion, message)
}
