//! When a hold that the ledger remembers is over.

use jiff::Timestamp;

use super::View;
use crate::hold::{Held, HoldKind, HoldNote};
use crate::ledger::Record;
use crate::model::Layer;

impl Record {
    /// For a record that is held. One that does not say why is taken for a migration.
    pub fn hold_kind(&self) -> HoldKind {
        self.hold.as_ref().map_or(HoldKind::Migration, |it| it.kind)
    }

    /// For a record that is held.
    pub fn why_held(&self) -> &'static str {
        match self.handed_over {
            true => "its cloud resources belong to another copy",
            false => self.hold_kind().meaning(),
        }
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

    /// The hold that it remembers of a cluster which no longer shows it, unless someone lifted it.
    pub fn standing_hold(&self, view: &View) -> Option<Held> {
        (self.held && !self.hold_was_lifted(view)).then(|| Held {
            note: self
                .hold
                .clone()
                .unwrap_or(HoldNote::of(HoldKind::Migration)),
            evidence: match self.handed_over {
                true => "--keep-cloud-resources left them to that copy".to_owned(),
                false => "as the ledger recorded".to_owned(),
            },
            is_inseparable: view.inseparable_machines().is_some(),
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
        // The other evidence is on the HostedCluster, so only an edit removes it. But a deleting
        // cluster's pause may be a migration's, whose other evidence went unseen. A backup ends
        // its own with "false".
        let pause = cluster.paused_until();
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
