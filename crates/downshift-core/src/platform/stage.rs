//! What a cluster's objects show of how far its deletion has come.

use std::sync::Arc;

use crate::finalizer;
use crate::model::{Object, names};
use crate::view::View;

/// Whether the cluster is really being deleted, so that what has its tag is no longer wanted. A
/// migrated cluster's new copy runs on instances with the same tag.
///
/// The caller has found no hold. But a controller at zero, which shows one, goes with the namespace.
/// But the operator undoes that on a cluster which is not paused, so it then suffices that the
/// HostedCluster has no trace of a pause, and that the operator and not a hand took it this far.
pub(super) fn is_really_deleting(view: &View) -> bool {
    let Some(cluster) = view.hosted_cluster.filter(|it| it.is_deleting()) else {
        return false;
    };
    if view.deployment(names::PROVIDER).is_some() {
        return true;
    }
    let pause = cluster.paused_until();
    let was_stopped = pause.is_some_and(|until| !until.eq_ignore_ascii_case("false"))
        || [names::DEBUG_DEPLOYMENTS, names::DISABLE_MACHINE_MANAGEMENT]
            .iter()
            .any(|key| cluster.annotation(key).is_some());
    // Deleting an object advances its generation.
    let operator_took_part = cluster
        .condition("ReconciliationSucceeded")
        .is_some_and(|it| it.observed_generation >= Some(cluster.generation));
    !was_stopped && (view.operator_in_charge() || operator_took_part)
}

/// Not for a guest API server that has been removed, as it is in every deletion.
pub(super) fn guest_is_down(view: &View) -> bool {
    let is_there = view.deployment(names::GUEST_API).is_some();
    view.control_plane().is_some() && is_there && view.guest_api_is_dead()
}

/// Whether the guest's clean-up is over. The control plane may stay on for another finalizer.
pub(crate) fn guest_is_gone(view: &View) -> bool {
    let is_done = |it: &Arc<Object>| it.is_deleting() && !it.has_finalizer(finalizer::HYPERSHIFT);
    view.control_plane().is_none_or(is_done) && !view.has_workers()
}
