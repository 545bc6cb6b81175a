//! Reasons to leave a whole cluster alone.

use jiff::Timestamp;

use super::Policy;
use crate::cloud::Survey;
use crate::hold::Held;
use crate::ledger::Record;
use crate::model::{ClusterName, names};
use crate::protection::Exposure;
use crate::view::View;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "it is protected by {}=true; remove that label or annotation to delete it",
        names::PROTECT
    )]
    Protected,
    #[error(
        "{0}: {advice}, pass --override-hold; {keep}",
        advice = .0.note.kind.advice(),
        keep = .0.way_to_keep()
    )]
    Held(Held),
    #[error(
        "its cloud resources belong to another copy, as the ledger records; --keep-cloud-resources removes what is left of this one"
    )]
    HandedOver,
    #[error("it is not being deleted; `downshift destroy cluster` starts a deletion")]
    NotDeleting,
    #[error("its control-plane namespace is also that of {0}; sort the two out by hand")]
    SharedNamespace(ClusterName),
    #[error(
        "its controllers would delete {0}; if that may go, remove the tag, and if not, copy it or take it out of the cluster first"
    )]
    ControllersWouldTake(String),
    #[error(
        "it has opted in to the guest's clean-up, which would delete {0}; remove the tag or, to keep that, the annotation {key}",
        key = names::CLEANUP_CLOUD_RESOURCES
    )]
    GuestWouldTake(String),
    #[error(
        "HyperShift may delete something protected, and the credentials may not read the tags ({0}); grant them the documented permissions, or pass --override-hold, which also goes past any hold"
    )]
    TagsDenied(String),
    #[error("cannot read its {kind} objects: {why}")]
    Unreadable { kind: String, why: String },
}

/// Whether the cluster is held or protected, which stops the work under way. Unlike in [`refusal`], a kind that
/// cannot be read neither counts nor hides one.
pub fn is_held_or_protected(view: &View, policy: &Policy, now: Timestamp) -> bool {
    view.is_protected() || !(policy.override_hold || view.holds(now).is_empty())
}

/// The reasons that no flag goes past.
pub(super) fn regardless_of_holds(view: &View, record: Option<&Record>) -> Option<Refusal> {
    let went_protected =
        view.hosted_cluster.is_none() && record.is_some_and(|record| record.protected);
    if view.is_protected() || went_protected {
        return Some(Refusal::Protected);
    }
    if let Some(rival) = &view.rival {
        return Some(Refusal::SharedNamespace(rival.clone()));
    }
    view.gaps().next().map(|(kind, why)| Refusal::Unreadable {
        kind: kind.to_string(),
        why: why.to_owned(),
    })
}

/// `record` is the ledger's, which remembers a hold after its evidence has gone with the namespace.
pub fn refusal(
    view: &View,
    policy: &Policy,
    record: Option<&Record>,
    now: Timestamp,
) -> Option<Refusal> {
    if let Some(refusal) = regardless_of_holds(view, record) {
        return Some(refusal);
    }
    if record.is_some_and(|it| it.handed_over) {
        return Some(Refusal::HandedOver);
    }
    if view.is_live()
        && policy.destroy.is_none()
        && !view.node_pools.iter().any(|pool| pool.is_deleting())
    {
        return Some(Refusal::NotDeleting);
    }
    if policy.override_hold {
        return None;
    }
    let mut holds = view.holds(now);
    holds.extend(view.displaced_holds(record, now));
    let held = view.held_by(&holds).or_else(|| record?.standing_hold(view));
    held.map(Refusal::Held)
}

/// The reasons that only the cloud shows.
pub fn refusal_in_cloud(view: &View, survey: &Survey) -> Option<Refusal> {
    if let Some(hold) = survey.hold() {
        return Some(Refusal::Held(hold.in_view(view)));
    }
    let at_start = |has_opted_in| survey.collateral.at_start(has_opted_in);
    match (at_start(false), at_start(view.opted_in_to_guest_cleanup())) {
        _ if !view.is_live() => None,
        (Exposure::Of(what), _) => Some(Refusal::ControllersWouldTake(what.clone())),
        (_, Exposure::Of(what)) => Some(Refusal::GuestWouldTake(what.clone())),
        (_, Exposure::Denied(why)) => Some(Refusal::TagsDenied(why.clone())),
        _ => None,
    }
}
