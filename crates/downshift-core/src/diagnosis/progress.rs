//! When a deletion last moved.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::{SignedDuration, Timestamp};

use crate::model::{Condition, Layer, Object};
use crate::view::View;

#[derive(Debug, Clone, Copy)]
pub struct Clock {
    pub now: Timestamp,
    pub stall_after: SignedDuration,
    /// For an observer that has been watching. An object that goes leaves no timestamp behind, so
    /// one reading alone cannot tell when that was.
    pub watch: Option<Watch>,
}

#[derive(Debug, Clone, Copy)]
pub struct Watch {
    started: Timestamp,
    last_change: Option<Timestamp>,
    fingerprint: u64,
}

impl Watch {
    pub fn start(view: &View, now: Timestamp) -> Self {
        Self {
            started: now,
            last_change: None,
            fingerprint: fingerprint(view),
        }
    }

    pub fn observe(&mut self, view: &View, now: Timestamp) {
        let fingerprint = fingerprint(view);
        if std::mem::replace(&mut self.fingerprint, fingerprint) != fingerprint {
            self.last_change = Some(now);
        }
    }

    pub fn started(&self) -> Timestamp {
        self.started
    }

    pub fn last_change(&self) -> Option<Timestamp> {
        self.last_change
    }
}

/// A failing provider rewrites its conditions on every retry, so only these count as steps.
fn milestones(object: &Object) -> impl Iterator<Item = &Condition> {
    let is_milestone = |condition: &&Condition| match object.layer() {
        Layer::ProviderMachine => condition.reason == "Deleted" && condition.kind != "VMRunning",
        Layer::Namespace => true,
        _ => matches!(
            condition.kind.as_str(),
            "CVOScaledDown" | "CloudResourcesDestroyed"
        ),
    };
    object.conditions.iter().filter(is_milestone)
}

/// Pods come and go without bringing a deletion any closer.
fn steps<'v>(view: &'v View) -> impl Iterator<Item = &'v Object> {
    view.objects()
        .map(AsRef::as_ref)
        .filter(|object| !matches!(object.layer(), Layer::Pod | Layer::Other))
}

fn fingerprint(view: &View) -> u64 {
    let mut hasher = DefaultHasher::new();
    for object in steps(view) {
        let counts = (object.finalizers.len(), milestones(object).count());
        (&object.uid, object.is_deleting(), counts).hash(&mut hasher);
    }
    hasher.finish()
}

/// How long it is since anything in the cluster took a step.
pub(super) fn quiet_for(view: &View, clock: &Clock) -> SignedDuration {
    let times = steps(view).flat_map(|object| {
        let reached = milestones(object).map(|condition| condition.since);
        reached.chain([object.deleting_since])
    });
    let watched = clock.watch.and_then(|watch| watch.last_change);
    let last = times.flatten().chain(watched).max();
    last.map_or(SignedDuration::MAX, |last| clock.now.duration_since(last))
}
