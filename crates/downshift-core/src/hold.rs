//! The kinds of hold, how each is told, and when one that the ledger remembers is over.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ledger::Record;
use crate::model::Layer;
use crate::view::View;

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
            Self::Unmanaged => "someone else may need them; if nobody does",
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
    /// A controller was at zero. That sign goes with the namespace, whatever anyone meant.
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
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Held {
    pub note: HoldNote,
    pub evidence: String,
}

impl HoldNote {
    fn of(kind: HoldKind) -> Self {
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
        Self { note, evidence }
    }
}

impl fmt::Display for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.note.kind.meaning(), self.evidence)
    }
}

impl Record {
    /// For a record that is held. One that does not say why is taken for a migration.
    pub fn hold_kind(&self) -> HoldKind {
        self.hold.as_ref().map_or(HoldKind::Migration, |it| it.kind)
    }

    pub fn was_stopped(&self) -> bool {
        self.hold.as_ref().is_none_or(|note| note.stopped)
    }

    /// Adds to what it knows of the hold, and drops nothing.
    pub fn note_hold(&mut self, seen: &HoldNote) {
        match &mut self.hold {
            _ if !self.held => self.hold = Some(seen.clone()),
            Some(note) => {
                let kind = note.kind.max(seen.kind);
                if seen.stopped && !note.stopped {
                    note.clone_from(seen);
                }
                note.kind = kind;
            }
            None => {}
        }
        self.held = true;
    }

    /// The hold that it remembers of a cluster which shows no sign now, unless someone lifted it.
    pub fn standing_hold(&self, view: &View) -> Option<Held> {
        (self.held && !self.hold_was_lifted(view)).then(|| Held {
            note: self
                .hold
                .clone()
                .unwrap_or(HoldNote::of(HoldKind::Migration)),
            evidence: "as the ledger recorded".to_owned(),
        })
    }

    fn hold_was_lifted(&self, view: &View) -> bool {
        let (Some(cluster), Some(note)) = (view.hosted_cluster, &self.hold) else {
            return view.is_intact();
        };
        if note.kind == HoldKind::Inherited {
            return false;
        }
        if note.stopped {
            // An operator that is not paused rebuilds what a hand has stripped.
            let control_plane = view.control_plane();
            let standing = control_plane.filter(|it| cluster.is_deleting() || !it.is_deleting());
            let machines = view.layer(Layer::ProviderMachine);
            let has_gone = |uid: &String| machines.iter().all(|it| it.uid != *uid);
            let was_stripped = cluster.is_deleting() && note.machine.as_ref().is_some_and(has_gone);
            return !was_stripped
                && view.is_intact()
                && standing.map(|it| &it.uid) == note.control_plane.as_ref();
        }
        // The other signs are on the HostedCluster, so only an edit removes them. But a deleting
        // cluster's pause may be a migration's, whose other signs went unseen. A backup ends
        // its own with "false".
        let pause = (cluster.cluster_spec()).and_then(|spec| spec.paused_until.as_deref());
        !matches!(note.kind, HoldKind::Pause | HoldKind::Backup)
            || !cluster.is_deleting()
            || view.is_intact()
            || pause.is_some_and(|until| until.eq_ignore_ascii_case("false"))
    }

    /// Drops the note of a hold that is over. It may have been made long before the deletion began.
    pub fn drop_lifted_hold(&mut self, view: &View, now: Timestamp) {
        if !self.held && self.hold.take().is_some() && view.hosted_cluster.is_some() {
            self.deleting_since = view.deleting_since().unwrap_or(now);
        }
    }
}
