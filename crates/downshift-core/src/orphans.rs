//! What HyperShift's controllers drop without asking the cloud, on platforms other than Azure.
//! No finalizer will hold any of it, so it has to be in the ledger before they do.

pub(crate) mod guest;

use std::sync::Arc;

use crate::aws::{self, AwsId, AwsKind};
use crate::finalizer::{self, Guard};
use crate::guarded::guarded_by;
use crate::model::{Layer, Object, Platform, PodState, Spec, names};
use crate::resource::{CloudId, Resource, Role};
use crate::view::View;

/// Whether the cluster is really being deleted, so that what has its tag is no longer wanted. A
/// migrated cluster's new copy runs on instances with the same tag.
///
/// The caller has found no hold. One sign of a hold, a controller at zero, goes with the namespace.
/// But the operator undoes that on a cluster which is not paused, so it then suffices that the
/// HostedCluster has no trace of a pause, and that the operator and not a hand took it this far.
pub(crate) fn is_really_deleting(view: &View) -> bool {
    let Some(cluster) = view.hosted_cluster.filter(|it| it.is_deleting()) else {
        return false;
    };
    if view.find(Layer::Deployment, names::PROVIDER.name).is_some() {
        return true;
    }
    let pause = cluster
        .cluster_spec()
        .and_then(|spec| spec.paused_until.as_deref());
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
fn guest_is_down(view: &View) -> bool {
    let guest = view.find(Layer::Deployment, names::GUEST_API.name);
    let spec = guest.and_then(|deployment| deployment.deployment_spec());
    view.control_plane().is_some() && spec.is_some_and(|spec| spec.available == 0)
}

/// Whether the operator will let AWSMachines go unasked. The HostedCluster's copy of the identity
/// check turns Unknown at the end of every deletion, so the control plane's own comes first.
fn operator_distrusts_aws(view: &View) -> bool {
    let (Some(cluster), Some(control_plane)) = (view.hosted_cluster, view.control_plane()) else {
        return false;
    };
    let identity = [control_plane, cluster]
        .into_iter()
        .find_map(|it| it.condition("ValidAWSIdentityProvider"));
    view.cluster.platform == Platform::Aws
        && (identity.is_none_or(|it| it.status != Some(true))
            || cluster
                .condition_is("ValidOIDCConfiguration", true)
                .is_none())
}

/// What cannot be verified, and is not going to be deleted either. In a healthy deletion, nothing.
pub(crate) fn abandoned(view: &View) -> Vec<Resource> {
    let is_cut_off = guest_is_down(view) || operator_distrusts_aws(view);
    let mut resources = Vec::new();
    for object in view.objects().filter(|_| is_cut_off) {
        let rows = object
            .finalizers
            .iter()
            .filter_map(|held| finalizer::row(&object.kind, &held.name));
        let dropped = rows.filter(|row| {
            matches!(
                row.guard,
                Guard::AwsInstance | Guard::AwsEndpoint | Guard::GcpEndpoint
            )
        });
        resources.extend(dropped.flat_map(|row| guarded_by(view, object, row)));
    }
    resources
}

/// Whether no pod of the provider's can be at work. One that is starting may already be.
fn provider_cannot_run(view: &View) -> bool {
    let provider = view.find(Layer::Deployment, names::PROVIDER.name);
    let Some(spec) = provider.and_then(|it| it.deployment_spec()) else {
        return false;
    };
    let is_stuck = |pod: &Arc<Object>| match &pod.spec {
        Spec::Pod {
            state: PodState::Failing(_),
            ..
        } => true,
        Spec::Pod {
            state: PodState::Probing,
            ..
        } => spec.gated,
        _ => false,
    };
    let pods = view.layer(Layer::Pod).iter();
    let mut pods = pods
        .filter(|pod| pod.label("app") == Some(names::PROVIDER.app))
        .peekable();
    spec.available == 0 && pods.peek().is_some() && pods.all(is_stuck)
}

/// What a machine guarded and nobody can verify, if it has gone while its provider could not run:
/// someone took its finalizer off.
pub(crate) fn stripped(view: &View, machine: &Object) -> Vec<Resource> {
    if machine.layer() != Layer::ProviderMachine
        || view.cluster.platform == Platform::Azure
        || view.find(Layer::ProviderMachine, &machine.name).is_some()
        || !provider_cannot_run(view)
    {
        return Vec::new();
    }
    let guarded = finalizer::rows_of(&machine.kind).flat_map(|row| guarded_by(view, machine, row));
    guarded.filter(|it| it.role == Role::Unverifiable).collect()
}

/// The searches of AWS that this deletion calls for. `was_watched` is whether its control plane was
/// ever seen, and with it every AWSMachine that the operator could have dropped.
pub(crate) fn searches(view: &View, can_ask_cloud: bool, was_watched: bool) -> Vec<Resource> {
    let cluster = view.cluster;
    let may_have_orphans =
        !was_watched || view.is_gone() || guest_is_down(view) || operator_distrusts_aws(view);
    let only_leftovers = view.is_gone() && cluster.uid.is_none() && view.objects().next().is_some();
    let is_deleting = only_leftovers || view.hosted_cluster.is_some_and(|it| it.is_deleting());
    // With no infraID the operator has made nothing.
    if cluster.platform != Platform::Aws || !is_deleting || cluster.infra_id.is_empty() {
        return Vec::new();
    }
    let resource = |id, role| Resource {
        id,
        role,
        holder: format!("HostedCluster {}", cluster.name.name),
        since: cluster.created,
        found_through: None,
    };
    let of_id = |id: AwsId| resource(id.clone().into(), id.kind().role());
    let search = |kind| aws::search(cluster, kind).map(of_id);
    // An AWSEndpointService outlasts the control plane, so with that one its ids were seen too.
    let unseen_endpoints = aws::shared_vpc_search(cluster).filter(|_| !was_watched);
    match search(AwsKind::TaggedResources).filter(|_| is_really_deleting(view)) {
        // Only the default group can be left, as it is by every deletion without the opt-in.
        Some(_) if !can_ask_cloud && !may_have_orphans => {
            Vec::from_iter(search(AwsKind::TaggedInstances))
        }
        Some(last) => [last]
            .into_iter()
            .chain(search(AwsKind::TaggedInstances).filter(|_| can_ask_cloud))
            .chain(unseen_endpoints.map(of_id))
            .collect(),
        None if may_have_orphans => {
            let doubt = match cluster.aws {
                Some(_) => "unless the cluster was migrated",
                None => "in an account that its roles do not name",
            };
            let what = format!("instances tagged {}, {doubt}", aws::cluster_tag(cluster));
            vec![resource(CloudId::Opaque(what), Role::Unverifiable)]
        }
        None if cluster.aws.is_none() && !view.opted_in_to_guest_cleanup() => {
            let what = format!("security group {}-default-sg", cluster.infra_id);
            vec![resource(CloudId::Opaque(what), Role::Unverifiable)]
        }
        None => Vec::new(),
    }
}

/// Whether no controller is left to work on what a search of AWS would find.
pub(crate) fn search_is_due(view: &View, role: Role) -> bool {
    let control_plane = view.control_plane();
    !view.has_workers()
        && match role {
            Role::InstanceSearch => control_plane
                .is_none_or(|it| it.is_deleting() && !it.has_finalizer(finalizer::KARPENTER)),
            _ => control_plane.is_none() && view.layer(Layer::PlatformService).is_empty(),
        }
}
