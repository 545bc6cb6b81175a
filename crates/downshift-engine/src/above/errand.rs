//! One cluster's part in the loop above, and when that is over.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use downshift_core::above::{Above, Edit, Guest, Remedies, Remedy, Stack};
use downshift_core::diagnosis::Cause;
use downshift_core::model::ObjectRef;
use downshift_core::plan::{Rung, Step};
use jiff::{SignedDuration, Timestamp};

use crate::Job;

/// Controllers need a moment to answer a change, however short `--stall-after` is.
const SHORTEST_WAIT: SignedDuration = SignedDuration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The HostedCluster is live, and its deletion may be waiting above it.
    Release,
    /// The cluster has gone: see what is deleting above it go too.
    Follow,
    /// The same for one that the user named for what is above it, all of which must go.
    Clear,
    /// The cluster is still there: apply what is due, and do not wait.
    Pass,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reached {
    /// Nothing is left to wait for. With what remains all the same, if anything.
    Clear(Option<String>),
    /// The HostedCluster's own deletion has begun.
    Begun,
    /// Everything above has gone, and nothing has deleted the HostedCluster.
    Detached,
    /// Another HostedCluster has the name.
    Replaced,
    Blocked(String),
    Interrupted,
}

#[derive(Debug, Clone)]
pub struct Errand {
    pub job: Job,
    pub purpose: Purpose,
    /// Whether the user gave the cluster's name.
    pub is_named: bool,
    /// How the hub knows it, which its HostedCluster takes along when it goes.
    pub keys: BTreeSet<String>,
    /// What was done or, in a preview, would be.
    pub steps: Vec<Step>,
    /// Each cause that was met on the way, the latest last.
    pub causes: Vec<Cause>,
    pub reached: Option<Reached>,
    /// When something was last seen to change.
    pub(super) last_change: Option<Timestamp>,
    /// When this purpose was taken up, or a remedy last applied.
    since: Option<Timestamp>,
    applied: BTreeSet<(ObjectRef, Edit)>,
    fingerprint: Option<u64>,
    last_words: String,
}

impl Errand {
    pub fn new(job: Job, purpose: Purpose, is_named: bool, stack: &Stack) -> Self {
        Self {
            job,
            purpose,
            is_named,
            keys: stack.keys.clone(),
            steps: Vec::new(),
            causes: Vec::new(),
            reached: None,
            last_change: None,
            since: None,
            applied: BTreeSet::new(),
            fingerprint: None,
            last_words: String::new(),
        }
    }

    /// Starts again after the cluster's own run, which may have just changed things.
    pub fn resume(&mut self, purpose: Purpose, now: Timestamp) {
        (self.purpose, self.reached) = (purpose, None);
        (self.since, self.last_change) = (None, Some(now));
    }

    pub(super) fn observe(&mut self, stack: &Stack, now: Timestamp) {
        let mut hasher = DefaultHasher::new();
        for part in stack.parts() {
            (&part.uid, part.is_deleting(), &part.finalizers).hash(&mut hasher);
        }
        let current = hasher.finish();
        if (self.fingerprint.replace(current)).is_some_and(|it| it != current) {
            self.last_change = Some(now);
        }
        self.since.get_or_insert(now);
    }

    pub(super) fn has_applied(&self, remedy: &Remedy) -> bool {
        (self.applied).contains(&(remedy.part().id.clone(), remedy.edit()))
    }

    pub(super) fn note(&mut self, remedy: &Remedy, now: Timestamp) {
        (self.applied).insert((remedy.part().id.clone(), remedy.edit()));
        self.steps.push(remedy.step().clone());
        (self.since, self.last_change) = (Some(now), Some(now));
    }

    fn patience(&self) -> SignedDuration {
        self.job.stall_after.max(SHORTEST_WAIT)
    }

    /// What keeps changing and never goes must not keep the run for ever.
    pub(super) fn is_overdue(&self, now: Timestamp) -> bool {
        let limit = (self.job.policy.grace).max(self.patience().saturating_mul(5));
        self.since.is_some_and(|it| now.duration_since(it) >= limit)
    }

    /// Ends the errand if waiting is of no use. Otherwise says what it waits for, if that is news.
    pub(super) fn weigh(&mut self, above: &Above, remedies: &Remedies) -> Option<String> {
        let (now, causes) = (above.clock.now, above.causes());
        let is_same = |a: &Cause, b: &Cause| (a.code, &a.object) == (b.code, &b.object);
        (self.causes).retain(|old| !causes.iter().any(|it| is_same(it, old)));
        self.causes.extend(causes.iter().cloned());

        let unread = above.layers.gaps().pop();
        let barred = remedies.barred.first().map(Step::explained);
        let explained = causes.first().map(|it| it.next_step.clone());
        let going = above.stack.parts().filter(|it| it.is_deleting()).last();
        let going = going.filter(|_| above.is_busy());
        let awaited = going.map(|it| format!("{} has not gone", it.id));
        let left = above.stack.parts().last();
        let left = left.map(|it| format!("{} remains above it, and is not being deleted", it.id));
        let is_quiet =
            (self.last_change).is_none_or(|it| now.duration_since(it) >= self.patience());
        let is_overdue = self.is_overdue(now);
        let is_waiting = |it: &Step| it.rung == Rung::Force || !is_overdue;

        let blocked = |why: &String| Some(Reached::Blocked(why.clone()));
        let stuck = unread
            .or(barred)
            .or(explained.clone().filter(|_| going.is_some()));
        self.reached = match (&stuck, &awaited) {
            _ if self.purpose == Purpose::Pass => Some(Reached::Clear(None)),
            _ if !remedies.due.is_empty() && !is_overdue => None,
            _ if remedies.later.iter().any(is_waiting) => None,
            (Some(why), _) if is_quiet || is_overdue => blocked(why),
            (None, Some(why)) if is_overdue => blocked(why),
            (Some(_), _) | (_, Some(_)) => None,
            // Its owner looks only now and then whether the detach is over.
            _ if above.guest() == Guest::Live => {
                (is_quiet || is_overdue).then_some(Reached::Detached)
            }
            _ if self.purpose == Purpose::Clear && left.is_some() => {
                let why = explained
                    .or(left.clone())
                    .filter(|_| is_quiet || is_overdue);
                why.map(Reached::Blocked)
            }
            _ => Some(Reached::Clear(left.clone())),
        };
        let words = match (remedies.later.first(), going) {
            _ if self.reached.is_some() || !remedies.due.is_empty() => return None,
            (Some(step), _) => format!("unless its controller acts first, will {}", step.summary),
            (None, Some(part)) => format!("waiting for {} to go", part.id),
            (None, None) if above.guest() == Guest::Live => {
                "the detach is over; waiting to see whether its owner deletes the HostedCluster"
                    .to_owned()
            }
            (None, None) => "waiting to see whether its owner deletes the rest".to_owned(),
        };
        (std::mem::replace(&mut self.last_words, words.clone()) != words).then_some(words)
    }
}
