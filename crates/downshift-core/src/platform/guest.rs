//! What a guest made outside itself, on the platforms where downshift cannot look for it.
//!
//! Up to 4.22 a clean-up that times out changes no condition. So the entries are opened before it
//! starts, and only `CloudResourcesDestroyed=True` closes them.

use super::Facts;
use crate::finalizer;
use crate::finalizer::Claims;
use crate::ledger::{Entry, Record};
use crate::model::{Identity, Layer, Object};
use crate::resource::{CloudId, Resource, Role};
use crate::view::View;

/// Every entry's id begins with it.
const PREFIX: &str = "guest ";
const HOLDER: &str = "HostedControlPlane ";

/// `holder` is a HostedCluster or a control plane.
pub(crate) fn reports_clean(holder: &Object) -> bool {
    holder.is_true("CloudResourcesDestroyed")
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

/// Whether `object` is a control plane that still owes a clean-up, of things that hold no finalizer.
pub(crate) fn owes_unguarded(view: &View, object: &Object) -> bool {
    object.layer() == Layer::ControlPlane
        && !view.cluster.rules().guest_has_cloud(view.cluster)
        && view.opted_in_to_guest_cleanup()
        && !reports_clean(object)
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
    if cluster.infra_id.is_empty() {
        return Vec::new();
    }
    let holder = format!("{HOLDER}{}", cluster.name.name);
    let id = |what| CloudId::Opaque(format!("{PREFIX}{what}"));
    let resource = |what| Resource::new(id(what), Role::UNVERIFIABLE, &holder, cluster.created);
    let made = cluster.rules().guest_makes(cluster);
    made.into_iter().map(resource).collect()
}

/// Ledgers hold these as ids, so their words must not change.
pub(super) fn usually_made(
    facts: &Facts,
    cluster: &Identity,
    bucket: Option<String>,
) -> Vec<String> {
    let prefix = (cluster.base_domain_prefix.as_ref()).unwrap_or(&cluster.name.name);
    let domain = format!("{prefix}.{}", cluster.base_domain);
    let (infra_id, domain) = (&cluster.infra_id, domain.trim_matches('.'));
    let bucket = bucket.unwrap_or_else(|| format!("of {infra_id}"));
    let made = [
        Some(format!("load balancers and volumes of {infra_id}")),
        (facts.guest_has_dns)
            .then(|| format!("wildcard DNS record of {infra_id}, by default *.apps.{domain}")),
        (facts.guest_has_registry).then(|| format!("image registry bucket {bucket}")),
    ];
    made.into_iter().flatten().collect()
}

pub(super) fn claims(view: &View, control_plane: &Object) -> Claims {
    let is_open =
        view.cluster.rules().guest_has_cloud(view.cluster) && !reports_clean(control_plane);
    let made = resources(view).into_iter().filter(|_| is_open);
    made.map(|it| (it.id, it.role)).collect()
}

pub(super) fn observe(record: &mut Record, view: &View) {
    // An earlier version's record has fewer entries, and may have seen the success already.
    if !(record.entries.iter()).any(|entry| is_entry(&entry.resource) && !entry.is_open()) {
        record.add(resources(view));
    }
    for reporter in view.reporters() {
        take_word_of(record, reporter);
    }
}

/// Closes the entries once the guest's controllers say that they deleted it all.
pub(crate) fn take_word_of(record: &mut Record, object: &Object) {
    if reports_clean(object) {
        // In Azure the search is still made, to report what was left.
        let is_search = |it: &Resource| it.role == Role::GUEST_SEARCH && it.id.aws().is_some();
        let entries = record.entries.iter_mut();
        entries
            .filter(|it| is_entry(&it.resource) || is_search(&it.resource))
            .for_each(Entry::close_on_report);
    }
}
