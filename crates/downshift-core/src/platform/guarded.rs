//! The cloud resources behind each finalizer.

use std::sync::Arc;

use crate::finalizer::{self, Claims, Guard, Row};
use crate::model::{Identity, Kind, Layer, Object, PodState, Spec, names};
use crate::protection::Exposure;
use crate::resource::{CloudId, Resource, Role};
use crate::view::View;

/// `None` for a third party's finalizer.
pub fn finalizer_row(kind: &Kind, name: &str) -> Option<&'static Row> {
    rows().find(|row| row.name == name && (row.kind.is_empty() || row.kind == kind.name))
}

/// The rows of those of the object's finalizers that downshift knows.
pub(crate) fn rows_of(object: &Object) -> impl Iterator<Item = &'static Row> {
    (object.finalizers.iter()).filter_map(|it| finalizer_row(&object.kind, &it.name))
}

fn rows() -> impl Iterator<Item = &'static Row> {
    let own = super::ALL.iter().flat_map(|(_, it)| it.facts().finalizers);
    finalizer::COMMON.iter().chain(own)
}

/// What releasing this finalizer could leak. Where that cannot be worked out, the answer is one
/// unverifiable resource, never an empty list.
pub fn guarded_by(view: &View, object: &Object, row: &Row) -> Vec<Resource> {
    let claims = match row.guard {
        Guard::Ordering | Guard::Theirs | Guard::Infrastructure => Vec::new(),
        Guard::Unverifiable(what) => unverifiable(object, what),
        Guard::Resources(claims) => claims(view, object),
        Guard::GuestResources if !view.opted_in_to_guest_cleanup() => Vec::new(),
        Guard::GuestResources => view.cluster.rules().guest_claims(view, object),
    };
    let resource = |(id, role): (CloudId, _)| Resource::new(id, role, object, object.created);
    claims.into_iter().map(resource).collect()
}

/// The ids that `object` records, or else a description.
pub(super) fn unverifiable(object: &Object, what: &str) -> Claims {
    match object.cloud_ids() {
        [] => described(object, what),
        ids => ids.iter().map(|id| opaque(id)).collect(),
    }
}

pub(super) fn described(object: &Object, what: &str) -> Claims {
    let (kind, namespace, name) = (&object.kind, &object.namespace, &object.name);
    vec![opaque(&format!("{what} of {kind} {namespace}/{name}"))]
}

pub(super) fn opaque(text: &str) -> (CloudId, Role) {
    (CloudId::opaque(text), Role::UNVERIFIABLE)
}

/// A resource that the HostedCluster alone leads to.
pub(super) fn of_cluster(cluster: &Identity, id: impl Into<CloudId>, role: Role) -> Resource {
    let holder = format!("HostedCluster {}", cluster.name.name);
    Resource::new(id, role, holder, cluster.created)
}

/// What all the finalizers that are still in place guard.
pub fn all_guarded(view: &View) -> Vec<Resource> {
    guarded_by_some(view, |_| true)
}

pub(super) fn guarded_by_some(view: &View, is_meant: impl Fn(&Row) -> bool) -> Vec<Resource> {
    let mut resources = Vec::new();
    for object in view.objects() {
        let rows = rows_of(object).filter(|row| is_meant(row));
        resources.extend(rows.flat_map(|row| guarded_by(view, object, row)));
    }
    resources
}

/// What the deleting objects' finalizers guard, also those that have been taken off.
pub(super) fn once_guarded_by_some(view: &View, is_meant: impl Fn(&Row) -> bool) -> Vec<Resource> {
    let mut resources = Vec::new();
    for object in view.objects().filter(|it| it.is_deleting()) {
        let rows = rows().filter(|row| row.kind == object.kind.name && is_meant(row));
        resources.extend(rows.flat_map(|row| guarded_by(view, object, row)));
    }
    resources
}

/// A finalizer of the HostedCluster behind which the operator deletes what must stay.
#[derive(Debug, Clone)]
pub struct Loan {
    pub row: &'static Row,
    /// Such as `what HostedCluster clusters/b uses`.
    pub what: String,
}

impl Loan {
    /// The finalizer behind which the operator has yet to delete what it published. On a live
    /// cluster it need not be in place, since the operator puts it back.
    pub fn guard(view: &View) -> Option<&'static Row> {
        let object = view.hosted_cluster?;
        let mut own = view.cluster.rules().facts().finalizers.iter();
        own.find(|row| {
            row.kind == object.kind.name && (view.is_live() || object.has_finalizer(row.name))
        })
    }

    /// `in_cloud` is the cloud's answer for [`Deleter::Publisher`](crate::protection::Deleter).
    pub fn find<'a>(
        view: &View,
        mut everyone: impl Iterator<Item = &'a Identity>,
        in_cloud: &Exposure,
    ) -> Option<Self> {
        let (row, cluster) = (Self::guard(view)?, view.cluster);
        let user = everyone.find(|it| !it.is(cluster) && cluster.rules().subscribes(it, cluster));
        let what = match (user, in_cloud) {
            (Some(user), _) => format!("what HostedCluster {} uses", user.name),
            (None, Exposure::Of(what)) => what.clone(),
            (None, _) => return None,
        };
        Some(Self { row, what })
    }
}

/// Whether no pod of the provider's can be at work. One that is starting may already be.
fn provider_cannot_run(view: &View) -> bool {
    let provider = view.deployment(names::PROVIDER);
    let Some(spec) = provider.and_then(|it| it.deployment_spec()) else {
        return false;
    };
    let is_stuck = |pod: &Arc<Object>| match &pod.spec {
        Spec::Pod { state, .. } if *state == PodState::Probing => spec.gated,
        Spec::Pod { state, .. } => matches!(state, PodState::Failing(_)),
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
        || view.find(Layer::ProviderMachine, &machine.name).is_some()
        || !provider_cannot_run(view)
    {
        return Vec::new();
    }
    let guarded = rows()
        .filter(|row| row.kind == machine.kind.name)
        .flat_map(|row| guarded_by(view, machine, row));
    guarded.filter(|it| it.role == Role::UNVERIFIABLE).collect()
}
