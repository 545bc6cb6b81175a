//! Evidence, as types: what it takes to delete a resource, and to call one absent.

mod findings;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;
use std::pin::Pin;

use jiff::{SignedDuration, Timestamp};

pub use self::findings::{Findings, Verdict};
use crate::azure::{ArmId, DerivedGroups};
use crate::hold::Held;
use crate::model::{AzureSite, Identity};
use crate::plan::Refusal;
use crate::resource::{CloudId, Resource};

/// A cluster, with the other HostedClusters that could claim the same resources.
#[derive(Debug, Clone)]
pub struct Owner {
    cluster: Identity,
    neighbours: Vec<Identity>,
    consent: Consent,
    now: Option<Timestamp>,
}

/// What the user and the cluster have allowed beyond the defaults.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Consent {
    pub guest_cleanup: GuestCleanup,
    /// The resource is a record in a zone that `--dns-zone` names.
    pub named_zone: bool,
    /// `--delete-guest-data`.
    pub guest_data: bool,
    /// `--override-hold`: machines that another copy of the cluster made are this one's now.
    pub inherited_machines: bool,
}

/// How the removal of what the guest made in the cloud stands.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum GuestCleanup {
    #[default]
    NotAsked,
    /// Asked for, and not seen to succeed.
    Unfinished,
    /// What remains was meant to.
    Succeeded,
}

impl Owner {
    /// `everyone` must be every HostedCluster that exists.
    pub fn new<'a>(cluster: &Identity, everyone: impl IntoIterator<Item = &'a Identity>) -> Self {
        let groups = LazyCell::new(|| groups_of(cluster));
        let near = |other: &&Identity| could_contest(cluster, &groups, other);
        Self::among_all(cluster, everyone.into_iter().filter(near))
    }

    /// For a role or a group, which a cluster that has nothing else in common with this one may use.
    pub fn among_all<'a>(
        cluster: &Identity,
        everyone: impl IntoIterator<Item = &'a Identity>,
    ) -> Self {
        let neighbours = everyone.into_iter().filter(|other| !other.is(cluster));
        Self {
            cluster: cluster.clone(),
            neighbours: neighbours.cloned().collect(),
            consent: Consent::default(),
            now: None,
        }
    }

    pub fn at(self, now: Timestamp) -> Self {
        let now = Some(now);
        Self { now, ..self }
    }

    /// Whether the cluster has been gone long enough for a successor to have made anything.
    pub fn may_have_successor(&self) -> bool {
        self.cluster.was_gone_by(self.now)
    }

    /// Whether no cluster has come, or changed, since `earlier`. Both list them in the same order.
    pub fn has_no_news_since(&self, earlier: &Self) -> bool {
        let mut known = earlier.neighbours.iter();
        self.neighbours.iter().all(|it| known.any(|old| old == it))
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

    /// Whether the cluster's group was made for it, and no other uses it.
    pub fn has_own_group(&self) -> bool {
        let (site, derived) = (
            self.cluster.azure.as_ref(),
            DerivedGroups::of(&self.cluster),
        );
        site.zip(derived).is_some_and(|(site, derived)| {
            site.group == derived.main && self.neighbour_using(&site.group).is_none()
        })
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
            data: Vec::new(),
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
    data: Vec<CloudId>,
}

impl Ownership {
    /// For a group, with the volumes, snapshots and storage accounts that go with it.
    pub fn holding(self, data: Vec<CloudId>) -> Self {
        Self { data, ..self }
    }

    pub fn data(&self) -> &[CloudId] {
        &self.data
    }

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
    /// It stays open in the ledger for the user to decide on, and holds no finalizer: data, or
    /// something that is only possibly the cluster's.
    Retained(String),
    /// It is the cluster's, and another still uses it. It goes with its last user.
    InUse(String),
    /// It exists, and may be the cluster's, but may not be deleted.
    Refused(String),
    Unknown(String),
}

impl Sighting {
    /// Why the cluster is held, if this shows that it is.
    pub fn into_hold(self) -> Option<String> {
        match self {
            Self::Inherited(why) => Some(why),
            _ => None,
        }
    }
}

/// What came of asking the cloud to delete a resource.
#[derive(Debug)]
pub enum Removal {
    /// The operation ended. That is not yet proof.
    Requested,
    Done(Absence),
    /// It is no longer as it was read.
    Changed,
    /// It could not be deleted, and that need not hold the cluster up. See [`Sighting::Retained`].
    Retained(String),
    Failed(String),
}

/// What one list of a cluster's machines shows before anything is done to them.
#[derive(Debug, Default)]
pub struct Survey {
    /// Why the cluster is held. See [`Sighting::Inherited`].
    pub inherited: Option<String>,
    /// Why it did not show that the machines are this copy's alone.
    pub doubt: Option<String>,
    /// Only the attachment shows whose a volume is, and it goes with the VM.
    pub attached_volumes: Vec<Resource>,
    /// What is surely the guest's.
    pub made_by_guest: Vec<CloudId>,
}

impl Survey {
    pub fn doubting(why: String) -> Self {
        Self {
            doubt: Some(why),
            ..Self::default()
        }
    }

    /// By what was seen of the machines, or of a search for them.
    pub fn of(sightings: Vec<Sighting>) -> Self {
        let mut survey = Self::default();
        for sighting in sightings {
            match sighting {
                Sighting::Inherited(why) => survey.inherited = Some(why),
                Sighting::Refused(why) | Sighting::Unknown(why) => survey.doubt = Some(why),
                _ => {}
            }
        }
        survey
    }

    pub fn hold(&self) -> Option<Refusal> {
        let signs = self.inherited.clone()?;
        Some(Refusal::Held(Held::inherited(signs)))
    }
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
