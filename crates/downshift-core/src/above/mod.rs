//! The layers above a HostedCluster: Open Cluster Management's objects, and Argo CD's.
//!
//! ```text
//! ManagedCluster ─> add-ons ─> hook pods
//!                └> ManifestWork ─> AppliedManifestWork ─> Klusterlet
//!                   ManifestWork ─> AppliedManifestWork ─> HostedCluster <─ Application
//! ```
//!
//! They start a deletion and outlive it, and may be on another API server. So they wrap a
//! cluster's diagnosis and its ladder, and are no part of either.

mod causes;
mod chain;
mod hooks;
mod layers;
mod lingering;
mod names;
mod part;
pub(crate) mod recreation;
mod remedy;
mod stack;
mod target;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use jiff::Timestamp;

pub use self::layers::Layers;
pub use self::part::{Part, Tier};
pub use self::remedy::{Consent, Edit, Remedies, Remedy, Sightings};
pub use self::stack::{Stack, Stacks};
pub use self::target::Target;
use crate::diagnosis::{
    Cause, Clock, Diagnosis, Phase, State, Warning, WarningCode, diagnose_with,
};
use crate::evidence::{Evidence, Trail};
use crate::model::ObjectRef;
use crate::view::View;

/// One cluster, with what is above it.
#[derive(Clone, Copy)]
pub struct Above<'a> {
    pub view: &'a View<'a>,
    pub stack: &'a Stack,
    pub layers: &'a Layers,
    /// It has the hook pods, if they were read.
    pub evidence: &'a Evidence,
    pub clock: Clock,
}

/// What has become of the HostedCluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Guest {
    Live,
    Deleting,
    Gone,
    /// It is not in the input, and may exist.
    Unseen,
}

impl<'a> Above<'a> {
    pub fn guest(&self) -> Guest {
        match self.view.hosted_cluster {
            Some(it) if it.is_deleting() => Guest::Deleting,
            Some(_) => Guest::Live,
            None if self.view.is_gone() => Guest::Gone,
            None => Guest::Unseen,
        }
    }

    /// Whether only the layers above tell of the cluster.
    pub fn is_all_that_is_left(&self) -> bool {
        self.view.objects().next().is_none() && !self.stack.is_empty()
    }

    /// Whether deleting this part deletes the HostedCluster.
    fn takes_the_cluster(&self, part: &Part) -> bool {
        let target = part.target(&self.view.cluster.name);
        self.stack.owners.contains(&part.id)
            && target.is_none_or(|it| !it.is_read_only && !it.is_orphaned)
    }

    /// The parts whose deletion is the cluster's. Switching off one add-on, or removing one pool, is not.
    fn signs(&self) -> impl Iterator<Item = &'a Arc<Part>> {
        let above = *self;
        let is_attached = (self.stack.managed_cluster()).is_some_and(|it| !it.is_deleting());
        let is_a_sign = move |it: &&Arc<Part>| match it.tier {
            _ if above.takes_the_cluster(it) => true,
            Tier::ManagedCluster | Tier::Klusterlet | Tier::AddOn => !is_attached,
            _ if it.serves_the_hub() => !is_attached,
            _ => it.is_for_namespaces(),
        };
        let deleting = self.stack.parts().filter(|it| it.is_deleting());
        deleting.filter(is_a_sign)
    }

    /// Whether a deletion or a detach has begun, here or in the cluster itself.
    pub fn is_under_way(&self) -> bool {
        !self.view.is_live() || self.signs().next().is_some() || self.stray_hooks().next().is_some()
    }

    pub fn deleting_since(&self) -> Option<Timestamp> {
        let above = || self.signs().filter_map(|it| it.deleting_since).min();
        self.view.deleting_since().or_else(above)
    }

    /// Whether something above is on its way out.
    pub fn is_busy(&self) -> bool {
        self.is_under_way() && self.stack.parts().any(|it| it.is_deleting())
    }

    fn trail(&self, start: &ObjectRef, since: Option<Timestamp>) -> Trail<'a> {
        let moment = self.evidence.stale_before(self.clock.now);
        self.evidence.trail(start, since).stale_before(moment)
    }

    /// Whether `multiple` times `--stall-after` has passed.
    fn has_waited(&self, since: Option<Timestamp>, multiple: i32) -> bool {
        self.due(since, multiple) <= self.clock.now
    }

    fn due(&self, since: Option<Timestamp>, multiple: i32) -> Timestamp {
        let patience = self.clock.stall_after.saturating_mul(multiple);
        let due = since.map(|it| it.saturating_add(patience).unwrap_or(Timestamp::MAX));
        due.unwrap_or(Timestamp::MIN)
    }

    /// The cluster's own diagnosis, with what the layers above add to it.
    pub fn diagnose(&self) -> Diagnosis {
        let mut diagnosis = match self.is_all_that_is_left() {
            true => self.without_a_cluster(),
            false => diagnose_with(self.view, self.clock, self.evidence),
        };
        let own = &mut diagnosis.warnings;
        own.retain(|it| it.code != WarningCode::WillBeRecreated);
        own.splice(..0, self.warnings());

        let causes = self.causes();
        if diagnosis.state == State::Live && self.is_under_way() {
            diagnosis.state = State::Deleting;
            diagnosis.message = self.before_the_cluster();
        }
        if !causes.is_empty() {
            diagnosis.state = State::Stuck;
        }
        // A cluster that is stuck itself keeps machines running, so that comes first.
        let at = match self.view.is_live() {
            true => 0,
            false => diagnosis.causes.len(),
        };
        diagnosis.causes.splice(at..at, causes);
        diagnosis.gaps.extend(self.gap());
        diagnosis
    }

    /// Of owners that will bring the HostedCluster back, or delete it unasked.
    pub fn warnings(&self) -> Vec<Warning> {
        recreation::warnings(self.view, self.stack, self.layers)
    }

    /// Whether the cause is one of [`causes`](Self::causes).
    pub fn has(&self, cause: &Cause) -> bool {
        let is_a_hook = || self.stray_hooks().any(|it| it.id == cause.object);
        self.stack.get(&cause.object).is_some() || is_a_hook()
    }

    fn without_a_cluster(&self) -> Diagnosis {
        let mut diagnosis = Diagnosis {
            state: State::Deleting,
            phase: Phase::DeletionCompleted,
            message: "The HostedCluster is gone, and objects above it remain".to_owned(),
            causes: Vec::new(),
            warnings: Vec::new(),
            gaps: Vec::new(),
        };
        if self.guest() == Guest::Unseen {
            let name = &self.view.cluster.name;
            (diagnosis.state, diagnosis.phase) = (State::Live, Phase::AsExpected);
            diagnosis.message = "The HostedCluster is not in view".to_owned();
            (diagnosis.gaps).push(format!("no HostedCluster of {name} is in view"));
        }
        diagnosis
    }

    fn before_the_cluster(&self) -> String {
        let owner = self.signs().find(|it| self.takes_the_cluster(it));
        let highest = self.signs().min_by_key(|it| it.tier);
        let top = owner.or(highest).or(self.stray_hooks().next());
        let top = top.map_or_else(String::new, |it| match it.tier {
            Tier::Hook => "An add-on".to_owned(),
            _ => it.id.to_string(),
        });
        match (self.guest(), owner) {
            (Guest::Live, Some(_)) => {
                format!("{top} is being deleted, and has not yet deleted the HostedCluster")
            }
            (Guest::Live, None) => format!(
                "{top} is being deleted and the HostedCluster is not: its deletion may be waiting above it, or this may be a plain detach"
            ),
            _ => format!("{top} is being deleted, and the HostedCluster is not in view"),
        }
    }

    /// On a management cluster with a separate hub, only the lower half of the chain shows.
    fn gap(&self) -> Option<String> {
        let is_cut_off = |it: &&Arc<Part>| {
            it.tier == Tier::AppliedWork && !it.delivers_works() && self.stack.work_of(it).is_none()
        };
        let applied = self.stack.parts().find(is_cut_off)?;
        let lacks_a_hub = self.layers.sees_all(Tier::Work) && self.layers.hub.is_none();
        (lacks_a_hub && self.is_under_way()).then(|| {
            let work = &applied.work;
            format!("ManifestWork {work} is not on this cluster; name its hub with --hub-context")
        })
    }
}
