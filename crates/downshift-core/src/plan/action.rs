//! What the executor can be asked to do.

use std::sync::Arc;

use jiff::Timestamp;

use crate::cloud::{Findings, Verdict};
use crate::finalizer::{Guard, Row};
use crate::ledger::Receipt;
use crate::model::{Layer, Object, Scan};
use crate::resource::Resource;
use crate::view::View;

#[derive(Debug, Clone)]
pub enum Action {
    /// A change to one object, on condition that it is still as it was read.
    Write(Arc<Object>, Change),
    /// Brings back a namespace that was finalized over its content, so that the content can go.
    RecreateNamespace(String),
    /// Read every kind in the control-plane namespace, and plan again.
    Scan,
    /// Ask the cloud, and change nothing.
    Inspect(Vec<Resource>),
    /// Prove, delete and confirm these, in dependency order.
    Settle(Vec<Resource>),
    /// Write these in the ledger.
    Record(Vec<Resource>),
    CleanupTask(CleanupTask),
}

#[derive(Debug, Clone)]
pub enum Change {
    Delete,
    /// Delete without waiting for a kubelet.
    DeleteNow,
    /// Remove these finalizers, and delete it only if nothing has changed it since.
    DeleteUnguarded(Vec<Release>),
    /// Empty its status, and delete it only if nothing has changed it since.
    DeleteBlank,
    Release(Release),
    /// Clears a namespace's `spec.finalizers`, but for those named.
    FinalizeNamespace(Emptiness, Vec<String>),
    Annotate(Vec<(&'static str, &'static str)>),
    RemoveAnnotation(String),
    AddFinalizer(&'static str),
    UnpauseCluster,
    LiftGate(Timestamp),
    ScaleUp,
    ScaleDown,
    /// Sets `spec.pausedUntil`, with no end.
    Pause,
    /// Lets Cluster API give up on deleting a Machine's Node.
    LimitNodeDeletion,
}

/// Clean-up that no finalizer of the tree tracks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CleanupTask {
    /// The roles and bindings that the operator keeps for the cluster outside its namespace.
    OperatorLeftovers,
    CliSecrets,
    DnsRecords,
}

impl CleanupTask {
    pub(super) fn summary(self) -> &'static str {
        match self {
            Self::OperatorLeftovers => "delete the operator's roles and bindings for the cluster",
            Self::CliSecrets => "delete the Secrets that `create cluster` made",
            Self::DnsRecords => "delete the cluster's DNS records",
        }
    }
}

/// Leave to remove one finalizer. It cannot be built for a finalizer that guards a cloud resource
/// without either the cloud's proof or the ledger's receipt.
#[derive(Debug, Clone)]
pub struct Release {
    finalizer: String,
    grounds: &'static str,
}

impl Release {
    /// `guarded` is all that the finalizer guards, which may be nothing but the order of deletion.
    pub(super) fn proved(row: &Row, guarded: &[Resource], findings: &Findings) -> Option<Self> {
        let cleared = guarded
            .iter()
            .all(|resource| is_cleared(resource, findings));
        (cleared && !matches!(row.guard, Guard::Theirs)).then(|| Self {
            finalizer: row.name.to_owned(),
            grounds: match guarded {
                [] => "it guards no cloud resource, and nothing that it waits for is left",
                _ => "the cloud showed that each resource that it guards is gone, or is to stay",
            },
        })
    }

    /// For the user's opt-in.
    pub(super) fn ledgered(
        finalizer: &str,
        guarded: &[Resource],
        receipt: &Receipt,
    ) -> Option<Self> {
        receipt.covers(guarded).then(|| Self {
            finalizer: finalizer.to_owned(),
            grounds: match guarded {
                [] => "forced: downshift knows of no cloud resource that remains behind it",
                _ => "forced: the cloud resources that it guards may remain, and are in the ledger",
            },
        })
    }

    /// What it guards is to stay for another cluster.
    pub(super) fn lent(row: &Row, guarded: &[Resource], receipt: &Receipt) -> Option<Self> {
        receipt.covers(guarded).then(|| Self {
            finalizer: row.name.to_owned(),
            grounds: "another cluster may need what it guards, which is in the ledger",
        })
    }

    /// What it guards is another copy's, and is to stay.
    pub(super) fn handed_over(finalizer: &str, receipt: &Receipt) -> Option<Self> {
        receipt.record().handed_over.then(|| Self {
            finalizer: finalizer.to_owned(),
            grounds: "--keep-cloud-resources: what it guards is to stay, as the ledger records",
        })
    }

    pub fn finalizer(&self) -> &str {
        &self.finalizer
    }

    /// In words, why it may be removed.
    pub fn grounds(&self) -> &'static str {
        self.grounds
    }
}

/// Whether the resource need hold its finalizer no longer.
pub(super) fn is_cleared(resource: &Resource, findings: &Findings) -> bool {
    findings
        .verdict(&resource.id)
        .is_some_and(|verdict| verdict.is_final() || *verdict == Verdict::Shared)
}

/// Proof that every kind was listed in a namespace, and nothing was found.
#[derive(Debug, Clone)]
pub struct Emptiness(());

impl Emptiness {
    pub(super) fn of(view: &View) -> Option<Self> {
        let counted = view.inventory.scan(&view.namespace_name) == Some(&Scan::Complete);
        let empty = view
            .contents
            .iter()
            .all(|object| object.layer() == Layer::Namespace);
        (counted && empty).then_some(Self(()))
    }
}
