//! What a run tells while it goes, and at its end.

use downshift_core::diagnosis::{Cause, Phase};
use downshift_core::ledger::{Entry, EntryState};
use downshift_core::model::{ClusterName, Identity, ObjectRef, Platform};
use downshift_core::plan::{Rung, Step};
use downshift_core::resource::{CloudId, Resource};
use downshift_core::text;
use jiff::Timestamp;
use serde::Serialize;

pub enum Event<'a> {
    Phase(&'a str),
    /// A cloud step that is starting, or a write that was applied.
    Acted(&'a Step),
    Waiting(&'a str),
    /// The cloud has confirmed that a resource which this run deleted is gone.
    Deleted(&'a Resource),
    /// A failure that will be tried again.
    Trouble(&'a str),
    Ended(&'a Outcome),
}

pub trait Reporter: Sync {
    fn report(&self, cluster: &Identity, event: Event);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Ending {
    /// Nothing is left of it, in Kubernetes or in the cloud.
    Gone,
    /// The cluster is live, and its deleting NodePools are gone.
    NodePoolsGone,
    /// The cluster is live, and has left its hub.
    Detached,
    /// Only its HostedCluster is left, which the operator keeps a while because it was asked to.
    Destroyed,
    /// Its objects are gone; the ledger has what it left in the cloud.
    Leaked,
    /// It was left alone on purpose.
    Skipped,
    Blocked,
    Interrupted,
    Failed,
}

impl Ending {
    pub fn words(self) -> &'static str {
        match self {
            Self::Gone => "gone",
            Self::NodePoolsGone => "rid of its deleting NodePools",
            Self::Detached => "detached from its hub",
            Self::Destroyed => "destroyed",
            Self::Leaked => "gone with leaks",
            Self::Skipped => "left alone",
            Self::Blocked => "still blocked",
            Self::Interrupted => "interrupted",
            Self::Failed => "failed",
        }
    }
}

/// An open entry of the ledger.
#[derive(Debug, Clone, Serialize)]
pub struct Leak {
    pub cluster: String,
    pub resource: CloudId,
    pub state: EntryState,
    pub reason: String,
    /// The object that guarded it.
    pub holder: String,
}

impl Leak {
    pub fn of(cluster: &ClusterName, entry: &Entry) -> Self {
        let reason = match entry.reason.as_str() {
            "" => "the cloud has not been asked",
            reason => reason,
        };
        Self {
            cluster: cluster.to_string(),
            resource: entry.resource.id.clone(),
            state: entry.state,
            reason: match entry.resource.is_search() {
                true => format!(
                    "stands for {}, not yet listed: {reason}",
                    entry.resource.label()
                ),
                false => reason.to_owned(),
            },
            holder: entry.resource.holder.clone(),
        }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Kept {
    pub resource: CloudId,
    pub reason: String,
}

/// A third party's finalizer or hook that was removed.
#[derive(Debug, Clone, Serialize)]
pub struct Stripped {
    pub object: ObjectRef,
    pub finalizer: String,
}

#[derive(Debug, Clone, Serialize)]
pub struct PhaseStart {
    pub phase: Phase,
    pub at: Timestamp,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    #[serde(flatten)]
    pub cluster: ClusterName,
    #[serde(rename = "infraID")]
    pub infra_id: String,
    pub platform: Platform,
    pub result: Ending,
    /// Why, for any result but `Gone`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// The highest rung that acted.
    pub rung: Rung,
    /// Each cause that was met on the way.
    pub causes: Vec<Cause>,
    pub deleted: Vec<CloudId>,
    /// All that was in the groups among those.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deleted_with_groups: Vec<CloudId>,
    /// The volumes, snapshots and storage accounts that went with a group.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub data_deleted_with_groups: Vec<CloudId>,
    pub kept: Vec<Kept>,
    /// The ledger's open entries.
    pub left: Vec<Leak>,
    pub third_party_finalizers: Vec<Stripped>,
    /// What was done to the objects above the HostedCluster.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub above: Vec<Step>,
    pub phases: Vec<PhaseStart>,
    pub started: Timestamp,
    pub ended: Timestamp,
}

impl Outcome {
    /// Counts a resource as deleted, even one that had to stay at first.
    pub fn credit(&mut self, id: &CloudId) {
        self.kept.retain(|kept| kept.resource != *id);
        if !self.deleted.contains(id) {
            self.deleted.push(id.clone());
        }
    }

    /// For a cluster whose objects have gone: it has leaked if the ledger holds anything open.
    pub(crate) fn admit_leaks(&mut self) {
        if !self.left.is_empty() {
            let count = text::count(self.left.len(), "cloud resource");
            (self.result, self.detail) = (Ending::Leaked, format!("{count} in the ledger"));
        }
    }

    pub fn new(cluster: &Identity, result: Ending, detail: String) -> Self {
        let now = Timestamp::now();
        Self {
            cluster: cluster.name.clone(),
            infra_id: cluster.infra_id.clone(),
            platform: cluster.platform,
            result,
            detail,
            rung: Rung::Wait,
            causes: Vec::new(),
            deleted: Vec::new(),
            deleted_with_groups: Vec::new(),
            data_deleted_with_groups: Vec::new(),
            kept: Vec::new(),
            left: Vec::new(),
            third_party_finalizers: Vec::new(),
            above: Vec::new(),
            phases: Vec::new(),
            started: now,
            ended: now,
        }
    }
}
