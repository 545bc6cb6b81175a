//! What downshift asks of a cloud. An adapter reports what it saw; only [`inspect`], [`survey`] and
//! [`delete`] turn that into proofs.

mod collateral;
mod findings;
mod owner;
mod proof;
#[cfg(test)]
mod tests;

use std::pin::Pin;

use async_trait::async_trait;

pub use self::collateral::Collateral;
pub use self::findings::{Findings, Verdict};
pub use self::owner::{Consent, GuestCleanup, Owner};
pub use self::proof::{
    Absence, Accepted, Deletion, Inspection, NotFound, Ownership, delete, inspect, survey,
};
use crate::approval::Reach;
use crate::foresight::Foresight;
use crate::hold::Held;
use crate::model::Identity;
use crate::platform::Teardown;
use crate::protection::{Deleter, Exposure};
use crate::resource::{CloudId, Resource};

type Answer<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Asks whether an [`Ownership`] still holds, and answers at once while it is fresh. An adapter awaits
/// it just before each irreversible request, after any wait for a quota or a retry. On `false` it
/// sends nothing, and reports [`Removal::Changed`].
pub type Recheck<'a> = &'a (dyn Fn() -> Answer<'a, bool> + Sync);

/// Lists every HostedCluster afresh, with the others that the ledger holds.
pub type ListClusters<'a> = &'a (dyn Fn() -> Answer<'a, Result<Vec<Identity>, String>> + Sync);

#[async_trait]
pub trait Cloud: Send + Sync {
    /// Reads one resource, or runs one search. Nothing is changed.
    async fn inspect(&self, owner: &Owner, resource: &Resource) -> Sighting;

    async fn delete(&self, proof: Ownership, recheck: Recheck<'_>) -> Removal;

    /// Whether a read that is made from now on misses a resource whose deletion was
    /// [`Removal::Accepted`]. It may wait for one that serves many. On `false` it is inspected.
    async fn is_gone(&self, _resource: &Resource) -> bool {
        false
    }

    /// Reads the cluster's machines before anything is done to them. `guarded` is what its
    /// finalizers guard.
    async fn survey(&self, owner: &Owner, guarded: &[Resource]) -> Survey;

    /// What `deleter` would take although a tag protects it. Nothing is changed.
    async fn exposure(&self, owner: &Owner, deleter: Deleter, guarded: &[Resource]) -> Exposure;

    /// Fails only on credentials that can never work. A 403 or an outage is the cloud's "unknown".
    async fn check_credentials(&self, _cluster: &Identity) -> Result<(), String> {
        Ok(())
    }

    /// What would make the cloud refuse to delete any of `doomed`. Nothing is changed.
    async fn foresee(&self, _doomed: &[CloudId]) -> Foresight {
        Foresight::default()
    }

    /// Whom the cloud takes downshift for, when it works on this cluster.
    async fn user(&self, _cluster: &Identity) -> Option<String> {
        None
    }

    /// Whether finding credentials takes so long that the ledger must be written first.
    fn signs_in_slowly(&self) -> bool {
        false
    }

    /// How many clusters may begin searches and proofs at once, for a cloud where a cluster spends
    /// several quotas one after the other. Otherwise only the number of proofs is bounded.
    fn clusters_at_once(&self) -> Option<usize> {
        None
    }

    /// Spends idle quota on reads that a destroy will need later. No proof rests on them, and the
    /// caller may drop it at any time.
    async fn read_ahead(&self, _cluster: &Identity, _choices: &Teardown) {}

    async fn access(&self, _cluster: &Identity) -> Access {
        Access::Full
    }

    /// What lies elsewhere and must go before `resource`, though the cloud would not insist.
    async fn dependents(
        &self,
        _owner: &Owner,
        _resource: &Resource,
    ) -> Result<Vec<Resource>, String> {
        Ok(Vec::new())
    }

    /// How many resources are left in a group. While they get fewer, its deletion is worth waiting for.
    async fn parts_left(&self, _group: &CloudId) -> Option<usize> {
        None
    }

    /// The guest's volumes that deleting the control-plane namespace would take with it.
    async fn volumes_in(&self, _namespace: &str) -> Result<Vec<String>, String> {
        Ok(Vec::new())
    }

    /// Deletes a destroyed cluster's records in `zones`, but for those that have `entries` in the
    /// ledger. `Err` says why some record is not known to be gone.
    async fn remove_dns_records(
        &self,
        _cluster: &Identity,
        _zones: &[CloudId],
        _entries: &[Resource],
        _others: ListClusters<'_>,
        _reach: Reach<'_>,
    ) -> Result<Vec<DnsRecord>, String> {
        Ok(Vec::new())
    }
}

/// How much of a cluster the credentials reach.
#[derive(Debug)]
pub enum Access {
    Full,
    /// Some of its resources, but not its machines.
    Partial,
    None(String),
}

#[derive(Debug)]
pub struct DnsRecord {
    pub id: CloudId,
    pub name: String,
    /// Why it stays, if it does.
    pub kept: Option<String>,
}

/// What an adapter read of a resource that passed its own checks.
#[derive(Debug, Default)]
pub struct Evidence {
    /// The precondition of its deletion.
    pub etag: Option<String>,
    /// Its parts whose names could not be derived.
    pub parts: Vec<Resource>,
    pub contents: Contents,
    /// What the cloud is set to delete along with it, each with how to undo that.
    pub taken_along: Vec<(CloudId, &'static str)>,
}

/// What goes with a group.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Contents {
    pub all: Vec<CloudId>,
    /// The volumes, snapshots and storage accounts among them.
    pub data: Vec<CloudId>,
}

/// What one read of the cloud showed.
#[derive(Debug)]
pub enum Sighting {
    /// The cloud's own word that there is no such resource.
    NotFound,
    Ours(Evidence),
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
    /// It is the cluster's, and a machine that is not runs with it. As `InUse` if a NodePool
    /// accounts for that, and else as `Retained`.
    Occupied(String),
    /// It exists, and may be the cluster's, but may not be deleted.
    Refused(String),
    Unknown(String),
}

impl Sighting {
    pub fn ours(etag: Option<String>, parts: Vec<Resource>) -> Self {
        Self::Ours(Evidence {
            etag,
            parts,
            ..Evidence::default()
        })
    }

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
    /// The same, and a read has since not found it.
    NotFound,
    /// The cloud says that it is done. What comes after it may begin, and [`Cloud::is_gone`] confirms it.
    Accepted,
    /// The cloud carried it out before it answered.
    Done,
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
    /// The guest's volumes that no later search finds. Only the attachment shows whose one is, and it goes with the VM.
    pub volumes: Vec<Resource>,
    /// What is surely the guest's.
    pub made_by_guest: Vec<CloudId>,
    /// The cloud answered that the cluster's own group does not exist.
    pub home_not_found: bool,
    /// That group, if [`survey`] found the answer to be proof.
    pub absent_home: Option<(CloudId, Absence)>,
    /// No adapter sets this: it takes the run's policy and the other clusters.
    pub collateral: Collateral,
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

    pub fn hold(&self) -> Option<Held> {
        self.inherited.clone().map(Held::inherited)
    }
}
