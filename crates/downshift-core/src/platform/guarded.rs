//! The cloud resources behind each finalizer.

use std::sync::Arc;

use crate::finalizer::{self, Claims, Guard, Row};
use crate::model::{ClusterName, Identity, Kind, Layer, Object, PodState, Spec, names};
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

/// A finalizer of the HostedCluster behind which the operator deletes what another cluster uses.
#[derive(Debug, Clone)]
pub struct Loan {
    pub row: &'static Row,
    pub user: ClusterName,
}

impl Loan {
    /// The finalizer need not be in place: the operator puts it back on a live cluster.
    pub fn find<'a>(view: &View, everyone: impl Iterator<Item = &'a Identity>) -> Option<Self> {
        let (object, rules) = (view.hosted_cluster?, view.cluster.rules());
        let own = rules.facts().finalizers.iter();
        let own = own.filter(|row| row.kind == object.kind.name);
        let guarded = Vec::from_iter(own.map(|row| (row, guarded_by(view, object, row))));
        everyone
            .filter(|it| !it.is(view.cluster))
            .find_map(|other| {
                let is_used = |it| rules.may_use(other, view.cluster, it);
                let (row, _) = guarded.iter().find(|(_, all)| all.iter().any(is_used))?;
                let user = other.name.clone();
                Some(Self { row, user })
            })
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
