//! Says where a deletion stands, and why if it is stuck.

mod cause;
mod health;
mod judge;
mod phase;
mod progress;
mod tree;

use serde::Serialize;

pub use cause::{Cause, CauseCode};
pub use health::{Fitness, Health, guest_api_is_dead};
pub use judge::{Judge, Standing};
pub use phase::{Phase, phase};
pub use progress::{Clock, Watch};
pub use tree::{Blocker, Node, NodeStep, Obstacle, blockers, trees};

use crate::model::{Kind, Layer, ObjectRef};
use crate::view::View;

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
    pub gaps: Vec<String>,
}

pub fn diagnose(view: &View, clock: Clock) -> Diagnosis {
    let (phase, message) = phase(view);
    let causes = causes(view, clock);
    Diagnosis {
        state: match causes.as_slice() {
            _ if view.is_live() => State::Live,
            [] => State::Deleting,
            _ => State::Stuck,
        },
        phase,
        message,
        causes,
        gaps: view
            .gaps()
            .map(|(kind, why)| format!("{kind}: {why}"))
            .collect(),
    }
}

fn causes(view: &View, clock: Clock) -> Vec<Cause> {
    let judge = Judge::new(view, clock);
    let blockers = blockers(&trees(view));
    let standings: Vec<_> = blockers
        .iter()
        .map(|blocker| judge.standing(blocker))
        .collect();
    let of_cluster = |code, object, detail| Cause {
        code,
        object,
        detail,
        evidence: None,
        next_step: cause::next_step(view, code),
        since: view.deleting_since(),
        blocks: 1,
    };

    let mut causes: Vec<Cause> = Vec::new();
    if is_stranded(view) {
        let namespace = ObjectRef::new(&Kind::NAMESPACE, "", &view.namespace_name);
        let detail = format!("Objects remain in {namespace}, which no longer exists");
        causes.push(of_cluster(CauseCode::OwnerGone, namespace, detail));
    }
    let mut found: Vec<_> = standings.iter().filter_map(Standing::cause).collect();
    found.sort_by_key(|cause| cause.code);
    for cause in found {
        match causes
            .iter_mut()
            .find(|like| like.code == cause.code && like.object.kind == cause.object.kind)
        {
            Some(like) if like.object.kind != "Deployment" || like.object == cause.object => {
                like.blocks += 1
            }
            _ => causes.push(cause.clone()),
        }
    }

    let holds = view.holds(clock.now);
    if let Some(first) = holds
        .first()
        .filter(|_| !view.is_live() && !causes.is_empty())
    {
        let signs: Vec<_> = holds.iter().map(|hold| hold.sign.as_str()).collect();
        let detail = format!(
            "This looks like the old copy of a migrated cluster: {}",
            signs.join(", ")
        );
        let held = of_cluster(CauseCode::Held, first.object.reference(), detail);
        for cause in &mut causes {
            cause.next_step.clone_from(&held.next_step);
        }
        // A pause is asked for in so many words; the other signs are also plain faults.
        causes.insert(if first.is_pause { 0 } else { causes.len() }, held);
    }
    causes
}

/// Whether objects remain in a namespace that was finalized over them.
pub fn is_stranded(view: &View) -> bool {
    !view.contents.is_empty() && view.namespace().is_none() && view.sees_all(Layer::Namespace)
}
