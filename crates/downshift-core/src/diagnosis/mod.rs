//! Says where a deletion stands, and why if it is stuck.

mod analyzer;
mod cause;
mod chain;
mod gaps;
mod grace;
mod health;
mod phase;
mod progress;
mod tree;
mod warning;

pub use analyzer::{Analyzer, Standing};
pub use cause::{Cause, CauseCode};
pub use chain::{CloudAnswer, CloudState, Debt, Link, LinkState, chain};
pub use gaps::{UNLISTED, unseen_guards};
pub use grace::has_unreadable_grace_period;
pub use health::{Fitness, Health};
pub use phase::{awaiting_capi_cluster, phase};
pub use progress::{Clock, Watch};
use serde::Serialize;
pub use tree::{Blocker, Node, NodeStep, Obstacle, blockers, trees};

use crate::hold::HoldKind;
use crate::model::{Kind, Layer, ObjectRef};
pub use crate::phase::Phase;
use crate::view::View;
pub use crate::warning::{Warning, WarningCode};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum State {
    Live,
    Deleting,
    Stuck,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Diagnosis {
    pub state: State,
    pub phase: Phase,
    pub message: String,
    /// Root causes first. A live cluster has those of its deleting NodePools.
    pub causes: Vec<Cause>,
    pub warnings: Vec<Warning>,
    pub gaps: Vec<String>,
}

pub fn diagnose(view: &View, clock: Clock) -> Diagnosis {
    let (phase, message) = phase(view);
    let mut causes = faults(view, clock);
    let state = match causes.as_slice() {
        _ if view.is_live() => State::Live,
        [] => State::Deleting,
        _ => State::Stuck,
    };

    if state != State::Live {
        add_hold(view, clock, &mut causes);
    }
    Diagnosis {
        state,
        phase,
        message,
        warnings: warning::warnings(view, &causes),
        causes,
        gaps: gaps::describe(view, |_| true),
    }
}

fn faults(view: &View, clock: Clock) -> Vec<Cause> {
    let analyzer = Analyzer::new(view, clock);
    let cause_of = |blocker: Blocker| analyzer.standing(&blocker).cause().cloned();
    let mut found = Vec::from_iter(blockers(&trees(view)).into_iter().filter_map(cause_of));
    // Whoever cannot list the namespace's content knows only this of the same fault.
    let is_inside = |cause: &Cause| {
        cause.code == CauseCode::ForeignFinalizer && cause.object.namespace == view.namespace_name
    };
    let terminating = view.namespace().filter(|object| object.is_deleting());
    if let Some(object) = terminating.filter(|_| found.iter().any(is_inside)) {
        let obstacle = Obstacle::Emptying;
        found.extend(cause_of(Blocker { object, obstacle }));
    }
    // With objects out of view, a stall that is explained elsewhere may be no more than its echo.
    let is_explained = |cause: &Cause| cause.code != CauseCode::Unexplained;
    if view.gaps().next().is_some() && found.iter().any(is_explained) {
        found.retain(is_explained);
    }
    found.sort_by_key(|cause| cause.code);

    let mut causes = Vec::from_iter(stranding(view));
    for cause in found {
        match causes.iter_mut().find(|like| are_alike(like, &cause)) {
            Some(like) => like.blocks += 1,
            None => causes.push(cause),
        }
    }
    causes
}

/// Whether two causes differ in no more than the name of a blocked object.
fn are_alike(one: &Cause, other: &Cause) -> bool {
    let gist = |cause: &Cause| cause.detail.replace(&cause.object.to_string(), "");
    one.code == other.code && one.object.kind == other.object.kind && gist(one) == gist(other)
}

fn stranding(view: &View) -> Option<Cause> {
    is_stranded(view).then(|| {
        let namespace = ObjectRef::new(&Kind::NAMESPACE, "", &view.namespace_name);
        let detail = format!("Objects remain in {namespace}, which no longer exists");
        let since = view.deleting_since();
        Cause::new(view, CauseCode::OwnerGone, namespace, &detail, since)
    })
}

/// A hold binds downshift and not the operator, so it is listed even while the deletion moves.
fn add_hold(view: &View, clock: Clock, causes: &mut Vec<Cause>) {
    let holds = view.holds(clock.now);
    let Some((first, held)) = holds.first().zip(view.held_by(&holds)) else {
        return;
    };
    let held = Cause::held(view, first.object.reference(), &held);
    for cause in causes.iter_mut() {
        cause.next_step.clone_from(&held.next_step);
        cause.command.clone_from(&held.command);
    }
    // A pause or a restore is told in so many words; other evidence of a hold may be a plain fault.
    let is_a_fault_too = matches!(first.kind, HoldKind::Migration | HoldKind::Unmanaged);
    causes.insert(if is_a_fault_too { causes.len() } else { 0 }, held);
}

/// Whether objects remain in a namespace that was finalized over them.
pub fn is_stranded(view: &View) -> bool {
    !view.contents.is_empty() && view.lacks(Layer::Namespace)
}
