//! What one run has heard from the cloud about each resource.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

use super::{Absence, Collateral, Contents};
use crate::backoff::Backoff;
use crate::resource::{CloudId, Resource};

/// What came of looking at a resource, or of trying to delete it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Absent(Absence),
    /// A search whose results are all in the ledger.
    Searched,
    Kept(String),
    /// Kept for a protection tag.
    Protected(String),
    /// Kept for as long as another cluster uses it.
    InUse(String),
    /// Open in the ledger, and holding no finalizer.
    Retained(String),
    /// The last machine to use it removes it.
    Shared,
    /// Proved to be the cluster's, and only looked at.
    Deletable,
    Present(String),
    Unknown(String),
}

impl Verdict {
    fn about(self, id: &CloudId) -> Self {
        match self {
            Self::Absent(proof) if !proof.is_of(id) => {
                Self::Unknown("the proof of absence is another resource's".to_owned())
            }
            verdict => verdict,
        }
    }

    /// Whether nothing is left to do about the resource.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Absent(_) | Self::Searched | Self::Retained(_))
            || self.why_kept().is_some()
    }

    /// Why it rightly stays.
    pub fn why_kept(&self) -> Option<&str> {
        match self {
            Self::Kept(reason) | Self::Protected(reason) | Self::InUse(reason) => Some(reason),
            _ => None,
        }
    }

    pub fn problem(&self) -> Option<&str> {
        match self {
            Self::Present(reason) | Self::Unknown(reason) => Some(reason),
            _ => None,
        }
    }
}

#[derive(Debug, Clone)]
struct Finding {
    verdict: Verdict,
    attempts: u32,
    retry_at: Timestamp,
}

/// What this run has learnt from the cloud. The ledger is never taken in its place: anyone with
/// access to its namespace can edit it.
#[derive(Debug, Clone, Default)]
pub struct Findings {
    each: HashMap<CloudId, Finding>,
    /// Those whose deletion the cloud has accepted, until that attempt ends.
    accepted: HashSet<CloudId>,
    /// The groups among them, whose absence answers for what they held.
    groups: Vec<CloudId>,
    /// Of each group that was proved to be the cluster's.
    contents: BTreeMap<CloudId, Contents>,
    /// For a plan: by each resource that is deleted just before another, that other.
    goes_before: HashMap<CloudId, CloudId>,
    /// See [`Survey::doubt`](crate::cloud::Survey::doubt).
    pub doubt: Option<String>,
    pub collateral: Collateral,
}

impl Findings {
    const RETRY: Backoff = Backoff::new(Duration::from_secs(5), Duration::from_mins(5));

    pub fn inspected(&mut self, id: CloudId, verdict: Verdict) {
        self.note_if_group(&id);
        let verdict = verdict.about(&id);
        let blank = Finding {
            verdict: verdict.clone(),
            attempts: 0,
            retry_at: Timestamp::MIN,
        };
        self.each.entry(id).or_insert(blank).verdict = verdict;
    }

    /// The verdict that stands if the attempt is cut off before a read has confirmed it.
    pub fn accepted(&mut self, id: &CloudId) {
        let why = "its deletion was accepted, and no read has confirmed that yet";
        self.inspected(id.clone(), Verdict::Unknown(why.to_owned()));
        self.accepted.insert(id.clone());
    }

    /// Records an attempt to delete, and backs off before the next.
    pub fn tried(&mut self, id: CloudId, verdict: Verdict, now: Timestamp) {
        self.accepted.remove(&id);
        self.note_if_group(&id);
        let attempts = self.each.get(&id).map_or(0, |finding| finding.attempts);
        let wait = Self::RETRY.after(attempts);
        let finding = Finding {
            verdict: verdict.about(&id),
            attempts: attempts.saturating_add(1),
            retry_at: now.saturating_add(wait).unwrap_or(now),
        };
        self.each.insert(id, finding);
    }

    pub fn note_contents(&mut self, group: &CloudId, contents: Contents) {
        self.contents.insert(group.clone(), contents);
    }

    pub fn note_dependents(&mut self, id: &CloudId, dependents: &[Resource]) {
        let pairs = dependents.iter().map(|it| (it.id.clone(), id.clone()));
        self.goes_before.extend(pairs);
    }

    /// The resource whose deletion begins with that of `dependent`.
    pub fn goes_before(&self, dependent: &CloudId) -> Option<&CloudId> {
        self.goes_before.get(dependent)
    }

    /// All that goes with a group.
    pub fn contents_of(&self, group: &CloudId) -> &[CloudId] {
        self.contents.get(group).map_or(&[], |it| &it.all)
    }

    /// The data among that.
    pub fn data_in(&self, group: &CloudId) -> &[CloudId] {
        self.contents.get(group).map_or(&[], |it| &it.data)
    }

    fn note_if_group(&mut self, id: &CloudId) {
        if id.is_group() && !self.each.contains_key(id) {
            self.groups.push(id.clone());
        }
    }

    /// A resource's verdict; if its group is absent, that.
    pub fn verdict(&self, id: &CloudId) -> Option<&Verdict> {
        let of = |id: &CloudId| self.each.get(id).map(|finding| &finding.verdict);
        let group = self.groups.iter().find(|group| id.is_within(group));
        match group.and_then(of) {
            absent @ Some(Verdict::Absent(_)) => absent,
            _ => of(id),
        }
    }

    pub fn is_final(&self, id: &CloudId) -> bool {
        self.verdict(id).is_some_and(Verdict::is_final)
    }

    pub fn is_accepted(&self, id: &CloudId) -> bool {
        self.accepted.contains(id)
    }

    /// Whether those after it need not wait for it.
    pub fn is_out_of_the_way(&self, id: &CloudId) -> bool {
        self.is_final(id) || self.is_accepted(id)
    }

    pub fn is_deletable(&self, id: &CloudId) -> bool {
        self.verdict(id) == Some(&Verdict::Deletable)
    }

    pub fn was_tried(&self, id: &CloudId) -> bool {
        self.each
            .get(id)
            .is_some_and(|finding| finding.attempts > 0)
    }

    /// Whether it is unresolved and not backing off.
    pub fn is_due(&self, id: &CloudId, now: Timestamp) -> bool {
        !self.is_final(id)
            && self
                .each
                .get(id)
                .is_none_or(|finding| finding.retry_at <= now)
    }

    /// How many are known to have gone.
    pub fn absences(&self) -> usize {
        let all = self.each.values();
        all.filter(|it| matches!(it.verdict, Verdict::Absent(_)))
            .count()
    }

    /// Forgets what was kept for a reason that no longer holds.
    pub fn reconsider(&mut self, reason: &str) {
        (self.each).retain(|_, it| !matches!(&it.verdict, Verdict::Kept(why) if why == reason));
    }

    /// Gives everything unresolved one more try, at once.
    pub fn forgive(&mut self) {
        for finding in self.each.values_mut() {
            (finding.attempts, finding.retry_at) = (0, Timestamp::MIN);
        }
    }
}
