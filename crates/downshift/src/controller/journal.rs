//! Turns what the loop reports into logs, metrics and Events.

use std::collections::HashSet;

use downshift_core::model::Identity;
use downshift_core::plan::{Action, Change, Rung, Step};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::Term;
use crate::engine::{Event, Reporter};

/// Lasts over all of one cluster's runs, so that a retry does not repeat an Event.
pub struct Journal {
    term: Term,
    told: Mutex<HashSet<String>>,
}

/// A metric label, so one of a fixed set.
fn verb(step: &Step) -> &'static str {
    match &step.action {
        Some(Action::Write(_, Change::Release(_))) => "release_finalizer",
        Some(Action::Write(_, Change::Delete | Change::DeleteNow)) => "delete_object",
        Some(Action::Write(_, Change::LiftGate(_))) => "lift_gate",
        Some(Action::Write(_, Change::FinalizeNamespace(..))) => "finalize_namespace",
        Some(Action::Write(..)) => "edit_object",
        Some(Action::RecreateNamespace(_)) => "recreate_namespace",
        Some(Action::Settle(_)) => "settle_cloud",
        _ => "other",
    }
}

impl Journal {
    pub fn new(term: Term) -> Self {
        Self {
            term,
            told: Mutex::default(),
        }
    }

    fn is_news(&self, message: &str) -> bool {
        self.told.lock().insert(message.to_owned())
    }

    pub fn warn_once(&self, cluster: &Identity, reason: &str, message: &str) {
        if self.is_news(message) {
            self.term.events.warning(cluster, reason, message);
        }
    }

    pub fn completed(&self, cluster: &Identity, message: &str, began: Timestamp) {
        if self.is_news(message) {
            self.term.events.completed(cluster, message, began);
        }
    }

    fn acted(&self, cluster: &Identity, step: &Step) {
        // Every healthy deletion ends with the ledger's entries being checked. What that deletes is told.
        if matches!(step.action, Some(Action::Settle(_))) && step.passed_over.is_empty() {
            return tracing::debug!(cluster = %cluster.name, "if still there: {}", step.summary);
        }
        let metrics = &self.term.controller.metrics;
        metrics.count_action(step.rung, verb(step));
        match step.rung {
            // Only --orphan-after gets the controller this high.
            Rung::Force => self.warn_once(cluster, "MachineOrphaned", &step.explained()),
            rung if self.is_news(&step.summary) => {
                let reason = rung.to_string();
                self.term.events.normal(cluster, &reason, &step.summary);
            }
            _ => tracing::debug!(cluster = %cluster.name, "again: {}", step.summary),
        }
    }
}

impl Reporter for Journal {
    fn report(&self, cluster: &Identity, event: Event) {
        let (metrics, name) = (&self.term.controller.metrics, &cluster.name);
        match event {
            Event::Acted(step) => self.acted(cluster, step),
            Event::Deleted(resource) => {
                metrics.count_cloud_deletion(cluster.platform);
                let message = format!("deleted {}", resource.id);
                self.term
                    .events
                    .normal(cluster, "CloudResourceDeleted", &message);
            }
            Event::Waiting(line) => tracing::info!(cluster = %name, "{line}"),
            Event::Trouble(why) => tracing::warn!(cluster = %name, why, "will try again"),
            // The publisher tells of phases, and the supervisor of endings.
            _ => {}
        }
    }
}
