//! Evidence, as types: what it takes to delete a resource, and to call one absent.

#[cfg(test)]
mod tests;

use std::cell::LazyCell;
use std::collections::HashMap;
use std::pin::Pin;

use jiff::{SignedDuration, Timestamp};

use crate::azure::{ArmId, DerivedGroups};
use crate::model::{AzureSite, Identity};
use crate::resource::{CloudId, Resource};

/// A cluster, with the other HostedClusters that could claim the same resources.
#[derive(Debug, Clone)]
pub struct Owner {
    cluster: Identity,
    neighbours: Vec<Identity>,
    consent: Consent,
}

/// What the user has allowed beyond the defaults.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Consent {
    /// `--delete-guest-data`.
    pub guest_data: bool,
    /// `--override-hold`: machines that another copy of the cluster made are this one's now.
    pub inherited_machines: bool,
}

impl Owner {
    /// `everyone` must be every HostedCluster that exists.
    pub fn new<'a>(cluster: &Identity, everyone: impl IntoIterator<Item = &'a Identity>) -> Self {
        let groups = LazyCell::new(|| groups_of(cluster));
        let neighbours = everyone.into_iter().filter(|other| !other.is(cluster));
        Self {
            cluster: cluster.clone(),
            neighbours: neighbours
                .filter(|other| could_contest(cluster, &groups, other))
                .cloned()
                .collect(),
            consent: Consent::default(),
        }
    }

    pub fn with(self, consent: Consent) -> Self {
        Self { consent, ..self }
    }

    pub fn consent(&self) -> Consent {
        self.consent
    }

    /// [`Sighting::Inherited`], if the machine of this name is so much older than the HostedCluster
    /// that another copy once had it, and the user has not overridden that hold.
    pub fn inherited(&self, machine: &str, made: Option<Timestamp>) -> Option<Sighting> {
        let holds = !self.consent.inherited_machines && self.cluster.is_predated_by(made);
        holds.then(|| {
            Sighting::Inherited(format!("machine {machine} is older than the HostedCluster"))
        })
    }

    pub fn cluster(&self) -> &Identity {
        &self.cluster
    }

    pub fn neighbours(&self) -> &[Identity] {
        &self.neighbours
    }

    /// Another HostedCluster with the same infraID, whose resources would carry the same tags.
    pub fn twin(&self) -> Option<&Identity> {
        let infra_id = &self.cluster.infra_id;
        self.neighbours
            .iter()
            .find(|other| other.infra_id.eq_ignore_ascii_case(infra_id))
    }

    pub fn neighbour_using(&self, id: &ArmId) -> Option<&Identity> {
        let uses = |other: &&Identity| other.azure.as_ref().is_some_and(|site| site.depends_on(id));
        self.neighbours.iter().find(uses)
    }

    /// The last step of every proof, after an adapter has checked what is particular to the
    /// resource.
    pub fn vouch(&self, resource: &Resource, etag: Option<String>) -> Result<Ownership, String> {
        if self.cluster.infra_id.is_empty() {
            return Err("the cluster has no infraID to prove ownership by".to_owned());
        }
        if let Some(twin) = self.twin() {
            return Err(format!("HostedCluster {} has the same infraID", twin.name));
        }
        Ok(Ownership {
            resource: resource.clone(),
            etag,
        })
    }
}

/// The groups that a cluster uses, and those named after it.
fn groups_of(cluster: &Identity) -> Vec<ArmId> {
    let sites = cluster.azure.iter();
    let used = sites.flat_map(|site| site.network.iter().chain([&site.group]));
    let derived = DerivedGroups::of(cluster).map(|it| [it.main, it.vnet, it.nsg]);
    used.map(ArmId::group_id)
        .chain(derived.into_iter().flatten())
        .collect()
}

/// A cheap filter, so that an owner in a large fleet carries few neighbours.
fn could_contest(cluster: &Identity, groups: &[ArmId], other: &Identity) -> bool {
    let shares_group = |theirs: &AzureSite| groups.iter().any(|group| theirs.depends_on(group));
    other.infra_id.eq_ignore_ascii_case(&cluster.infra_id)
        || other.name.name == cluster.name.name
        || (!other.cluster_id.is_empty()
            && other.cluster_id.eq_ignore_ascii_case(&cluster.cluster_id))
        || other.azure.as_ref().is_some_and(shares_group)
}

/// Leave to delete one resource, as it was when it was read. Adapters delete nothing without it.
#[derive(Debug)]
pub struct Ownership {
    resource: Resource,
    etag: Option<String>,
}

impl Ownership {
    pub fn resource(&self) -> &Resource {
        &self.resource
    }

    pub fn etag(&self) -> Option<&str> {
        self.etag.as_deref()
    }
}

/// Asks whether an [`Ownership`] still holds, and answers at once while it is fresh. An adapter awaits
/// it just before each irreversible request, after any wait for a quota or a retry. On `false` it
/// sends nothing, and reports [`Removal::Changed`].
pub type Recheck<'a> = &'a (dyn Fn() -> Pin<Box<dyn Future<Output = bool> + Send + 'a>> + Sync);

/// What one look at the cloud showed.
#[derive(Debug)]
pub enum Sighting {
    /// The cloud's own word that there is no such resource.
    NotFound,
    /// With the parts of it whose names could not be derived.
    Ours(Ownership, Vec<Resource>),
    /// The answer to a search.
    Listed(Vec<Resource>),
    /// Someone is deleting it already.
    Going,
    /// It is the cluster's, and cannot go before the machine that it is attached to.
    Attached(CloudId),
    /// Other machines of the cluster still use it.
    Shared,
    /// It is rightly not this cluster's to delete.
    Kept(String),
    /// As `Kept`, because of a protection tag on it or on its group.
    Protected(String),
    /// Another copy of the cluster made this machine, or one that this search found, and may still
    /// run on it. The whole cluster is then held. See [`Owner::inherited`].
    Inherited(String),
    /// It exists, and may be the cluster's, but may not be deleted.
    Refused(String),
    Unknown(String),
}

/// What came of asking the cloud to delete a resource.
#[derive(Debug)]
pub enum Removal {
    /// The operation ended. That is not yet proof.
    Requested,
    Done(Absence),
    /// It is no longer as it was read.
    Changed,
    Failed(String),
}

/// Proof that a resource does not exist.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Absence(());

impl Absence {
    /// The cloud replicates lazily, so for this long one not-found is not enough.
    pub const YOUNG_FOR: SignedDuration = SignedDuration::from_mins(10);
    pub const SECOND_LOOK_AFTER: SignedDuration = SignedDuration::from_secs(1);

    /// Judges an unbroken run of not-founds by the times of its first and its last.
    pub fn from_not_founds(resource: &Resource, first: Timestamp, last: Timestamp) -> Option<Self> {
        let is_old = resource
            .since
            .is_some_and(|since| last.duration_since(since) >= Self::YOUNG_FOR);
        (is_old || last.duration_since(first) >= Self::SECOND_LOOK_AFTER).then_some(Self(()))
    }

    /// For a delete that the cloud carries out before it answers.
    pub fn from_completed_delete(_deleted: Ownership) -> Self {
        Self(())
    }

    /// For a forecast, which acts on nothing.
    pub(crate) fn assumed() -> Self {
        Self(())
    }
}

/// What came of looking at a resource, or of trying to delete it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Absent(Absence),
    /// A search whose results are all in the ledger.
    Searched,
    Kept(String),
    /// Kept for a protection tag.
    Protected(String),
    /// The last machine to use it removes it.
    Shared,
    /// Proved to be the cluster's, and only looked at.
    Deletable,
    Present(String),
    Unknown(String),
}

impl Verdict {
    /// Whether nothing is left to do about the resource.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Absent(_) | Self::Searched) || self.why_kept().is_some()
    }

    /// Why it rightly stays.
    pub fn why_kept(&self) -> Option<&str> {
        match self {
            Self::Kept(reason) | Self::Protected(reason) => Some(reason),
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
    /// The groups among them, whose absence answers for what they held.
    groups: Vec<CloudId>,
}

impl Findings {
    const FIRST_RETRY: SignedDuration = SignedDuration::from_secs(5);
    const LONGEST_RETRY: SignedDuration = SignedDuration::from_mins(5);

    pub fn looked(&mut self, id: CloudId, verdict: Verdict) {
        self.note_if_group(&id);
        let blank = Finding {
            verdict: verdict.clone(),
            attempts: 0,
            retry_at: Timestamp::MIN,
        };
        self.each.entry(id).or_insert(blank).verdict = verdict;
    }

    /// Records an attempt to delete, and backs off before the next.
    pub fn tried(&mut self, id: CloudId, verdict: Verdict, now: Timestamp) {
        self.note_if_group(&id);
        let attempts = self.each.get(&id).map_or(0, |finding| finding.attempts);
        let wait = (Self::FIRST_RETRY * (1 << attempts.min(10))).min(Self::LONGEST_RETRY);
        let finding = Finding {
            verdict,
            attempts: attempts.saturating_add(1),
            retry_at: now.saturating_add(wait).unwrap_or(now),
        };
        self.each.insert(id, finding);
    }

    fn note_if_group(&mut self, id: &CloudId) {
        if id.azure().is_some_and(ArmId::is_group) && !self.each.contains_key(id) {
            self.groups.push(id.clone());
        }
    }

    /// A resource's verdict; if its group is absent, that.
    pub fn verdict(&self, id: &CloudId) -> Option<&Verdict> {
        let of = |id: &CloudId| self.each.get(id).map(|finding| &finding.verdict);
        let holds = |group: &&CloudId| {
            id.azure()
                .zip(group.azure())
                .is_some_and(|(id, group)| id.is_within(group))
        };
        let group = self.groups.iter().find(holds).and_then(of);
        group
            .filter(|verdict| matches!(verdict, Verdict::Absent(_)))
            .or_else(|| of(id))
    }

    pub fn is_final(&self, id: &CloudId) -> bool {
        self.verdict(id).is_some_and(Verdict::is_final)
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

    /// Gives everything unresolved one more try, at once.
    pub fn forgive(&mut self) {
        for finding in self.each.values_mut() {
            (finding.attempts, finding.retry_at) = (0, Timestamp::MIN);
        }
    }
}
