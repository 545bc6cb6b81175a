//! Says where a deletion stands, and why if it is stuck.

mod adviser;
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

use std::collections::HashMap;

use adviser::Adviser;
pub use adviser::failing_pod;
pub use analyzer::{Analyzer, Standing};
pub use cause::{Cause, CauseCode};
pub(crate) use chain::fold;
pub use chain::{CloudAnswer, CloudState, Debt, Link, LinkState, chain};
pub use gaps::{UNLISTED, unseen_guards};
pub use grace::has_unreadable_grace_period;
pub use health::{Fitness, Health, fitness_of};
pub use phase::{awaiting_capi_cluster, phase};
pub use progress::{Clock, Watch};
use serde::Serialize;
pub use tree::{Blocker, Node, NodeStep, Obstacle, blockers, trees};

use crate::advice::Advice;
use crate::evidence::Evidence;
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
    /// No cause is in view, and the input is too damaged for that to mean anything.
    Unknown,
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

/// By the cluster's own objects alone.
pub fn diagnose(view: &View, clock: Clock) -> Diagnosis {
    diagnose_with(view, clock, &Evidence::default())
}

pub fn diagnose_with(view: &View, clock: Clock, evidence: &Evidence) -> Diagnosis {
    let (phase, message) = phase(view);
    let adviser = Adviser::new(view, clock, evidence);
    let mut causes = faults(view, &adviser);
    let from_below = deleted_from_below(view, clock);
    let state = match causes.as_slice() {
        _ if from_below.is_some() => State::Stuck,
        _ if view.is_live() => State::Live,
        [] => State::Deleting,
        _ => State::Stuck,
    };
    causes.extend(from_below);
    if state != State::Live {
        add_hold(view, clock, &adviser, &mut causes);
    }
    Diagnosis {
        state,
        phase,
        message,
        warnings: warning::warnings(view, &causes),
        causes,
        gaps: gaps::describe(view, |kind| !view.can_do_without(kind)),
    }
}

/// Someone deleted the control plane's namespace and not the HostedCluster, as a migration's teardown does.
fn deleted_from_below(view: &View, clock: Clock) -> Option<Cause> {
    let namespace = view.namespace().filter(|_| view.is_live())?;
    let since = namespace.deleting_since?;
    let detail =
        format!("{namespace} is terminating, although the HostedCluster is not being deleted");
    let code = CauseCode::DeletedFromBelow;
    (clock.now.duration_since(since) >= clock.stall_after)
        .then(|| Cause::new(view, code, namespace.reference(), &detail, Some(since)))
}

fn faults(view: &View, adviser: &Adviser) -> Vec<Cause> {
    let cause_of = |blocker: Blocker| adviser.standing(&blocker).cause().cloned();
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

    let (mut causes, mut places) = (Vec::from_iter(stranding(view)), HashMap::new());
    for cause in found {
        let place = *places.entry(gist(&cause)).or_insert(causes.len());
        match causes.get_mut(place) {
            Some(like) => like.blocks += 1,
            None => causes.push(cause),
        }
    }
    withhold_force(&mut causes);
    causes
}

/// The same for two causes that differ in no more than the name of a blocked object.
fn gist(cause: &Cause) -> (CauseCode, String, String) {
    match cause.code {
        CauseCode::NodeDown => (cause.code, String::new(), cause.next_step.clone()),
        code => (
            code,
            cause.object.kind.clone(),
            cause.detail.replace(&cause.object.to_string(), ""),
        ),
    }
}

/// `--force` strips the whole cluster, so no cause may suggest it while another rules it out.
fn withhold_force(causes: &mut [Cause]) {
    let Some(first) = causes.iter().find(|it| it.rules_out_force) else {
        return;
    };
    let advice = Advice::new("", first.advice(), first.command.clone());
    for cause in causes.iter_mut().filter(|it| it.is_forced()) {
        cause.follow(cause.code, advice.clone());
    }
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
fn add_hold(view: &View, clock: Clock, adviser: &Adviser, causes: &mut Vec<Cause>) {
    let holds = view.holds(clock.now);
    let Some((first, held)) = holds.first().zip(view.held_by(&holds)) else {
        return;
    };
    let held = adviser.held(first.object.reference(), &held);
    for cause in causes.iter_mut() {
        cause.next_step.clone_from(&held.next_step);
        cause.command.clone_from(&held.command);
    }
    // A pause or a restore is told in so many words; other evidence of a hold may be a plain fault.
    let is_a_fault_too =
        matches!(first.kind, HoldKind::Migration | HoldKind::Unmanaged) && !view.is_live();
    causes.insert(if is_a_fault_too { causes.len() } else { 0 }, held);
}

/// Whether objects remain in a namespace that was finalized over them.
pub fn is_stranded(view: &View) -> bool {
    !view.contents.is_empty() && view.lacks(Layer::Namespace)
}
