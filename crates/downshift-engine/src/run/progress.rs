//! What a run tells of its cluster's phase, and of what it waits for.

use downshift_core::diagnosis::{self, Clock};
use downshift_core::plan::Step;
use downshift_core::text;
use downshift_core::view::View;
use downshift_kube::ApiServer;

use super::Run;
use crate::outcome::{Event, PhaseStart};

impl<K: ApiServer> Run<'_, K> {
    pub(super) fn note_progress(&self, view: &View, clock: Clock) {
        let diagnosis = diagnosis::diagnose(view, clock);
        let mut outcome = self.case.outcome.lock();
        for cause in diagnosis.causes {
            if outcome.causes.iter().all(|known| known.code != cause.code) {
                outcome.causes.push(cause);
            }
        }
        if !view.is_live()
            && outcome
                .phases
                .last()
                .is_none_or(|last| last.phase != diagnosis.phase)
        {
            outcome.phases.push(PhaseStart {
                phase: diagnosis.phase,
                at: clock.now,
            });
            if diagnosis.phase != diagnosis::Phase::DeletionCompleted {
                self.case.report(Event::Phase(&diagnosis.message));
            }
        }
    }

    pub(super) fn note_wait(&mut self, steps: &[Step]) {
        if let Some(line) = awaited(steps).filter(|it| *it != self.waiting_for) {
            self.case.report(Event::Waiting(&line));
            self.waiting_for = line;
        }
    }
}

/// One line for a round in which there is only waiting to do.
pub(super) fn awaited(steps: &[Step]) -> Option<String> {
    let first = steps.iter().find(|step| step.blocked).or(steps.first())?;
    let mut line = first.explained().replacen("wait for", "waiting for", 1);
    if steps.len() > 1 {
        line += &format!(", and {}", text::count(steps.len() - 1, "other"));
    }
    Some(line)
}
