//! The kinds of hold, and how each is told.

use derive_more::Display;
use serde::{Deserialize, Serialize};

/// Where several show at once, the last says the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum HoldKind {
    /// Machine management is turned off.
    Unmanaged,
    /// A pause that does not say who set it. Migrations and older backup plugins both leave one.
    Pause,
    Backup,
    Migration,
    Restore,
    /// The cloud shows machines that are older than the HostedCluster.
    Inherited,
}

impl HoldKind {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Unmanaged => "its machines are managed elsewhere",
            Self::Pause => "it is paused, as a backed-up or migrated cluster is",
            Self::Backup => "a backup has paused it",
            Self::Migration => "it looks like the old copy of a migrated cluster",
            Self::Restore => "it is a restored copy that has not come up",
            Self::Inherited => {
                "it is a restored or migrated copy, whose machines another copy made"
            }
        }
    }

    /// Ends with the case in which `--override-hold` is right.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Unmanaged => "someone else may need its machines; if nobody does",
            Self::Pause => "it goes on once the pause is lifted; if no other copy has its machines",
            Self::Backup => "it goes on once the backup lifts the pause; if the backup has failed",
            Self::Migration => "the new copy runs on its machines; if there is no such copy",
            Self::Restore => "the original runs on its machines; if that is gone for good",
            Self::Inherited => "that copy may still run on them; if it is gone for good",
        }
    }
}

/// What the ledger keeps of a hold.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HoldNote {
    pub kind: HoldKind,
    /// A controller was at zero. That evidence goes with the namespace, whatever anyone meant.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stopped: bool,
    /// The UID of the HostedControlPlane that was stopped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control_plane: Option<String>,
    /// The UID of one of its machines, if it was stopped while the cluster was live.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
}

/// Why a cluster is held.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
#[display("{} ({evidence})", note.kind.meaning())]
pub struct Held {
    pub note: HoldNote,
    pub evidence: String,
    /// Its machines are in its namespace, so `--keep-cloud-resources` would refuse.
    pub is_inseparable: bool,
}

impl HoldNote {
    pub(crate) fn of(kind: HoldKind) -> Self {
        Self {
            kind,
            stopped: kind == HoldKind::Migration,
            control_plane: None,
            machine: None,
        }
    }
}

impl Held {
    pub fn inherited(evidence: String) -> Self {
        let note = HoldNote::of(HoldKind::Inherited);
        Self {
            note,
            evidence,
            is_inseparable: false,
        }
    }

    /// Whether and how this copy alone can be removed.
    pub(crate) fn way_to_keep(&self) -> &'static str {
        match self.is_inseparable {
            true => "its machines are in its control-plane namespace, and go with it",
            false => "to remove only this copy, --keep-cloud-resources",
        }
    }
}
