//! One deletion as the publisher has seen it go, and the Events and metrics that report its steps.

use downshift_core::diagnosis::{Clock, Phase, Watch};
use downshift_core::model::Identity;
use downshift_core::view::View;
use jiff::Timestamp;

use super::Term;
use super::conditions::{BLOCKED, DELETING, Verdict};
use super::metrics::Deletion;

pub struct Progress {
    began: Timestamp,
    watch: Watch,
    pub keeps_namespace: bool,
    /// The reasons last announced, by this leader or, as the conditions show, by an earlier one.
    phase: Option<String>,
    cause: Option<String>,
    phase_began: Timestamp,
    /// Whether `phase_began` is when it began, and not only when this leader first saw it.
    saw_phase_begin: bool,
}

impl Progress {
    pub fn start(view: &View, now: Timestamp) -> Self {
        let published = |kind| {
            let condition = view.hosted_cluster?.condition_is(kind, true)?;
            Some(condition.reason.clone())
        };
        // The two are written together, so without ours the other is the operator's.
        let is_ours = view.hosted_cluster.is_some_and(|object| {
            let blocked = object.condition(BLOCKED);
            blocked.is_some_and(|it| it.observed_generation == Some(object.generation))
        });
        Self {
            began: view.deleting_since().unwrap_or(now),
            watch: Watch::start(view, now),
            keeps_namespace: view.keeps_namespace,
            phase: published(DELETING).filter(|_| is_ours),
            cause: published(BLOCKED),
            phase_began: now,
            saw_phase_begin: false,
        }
    }

    /// Diagnoses the cluster, and announces what has changed.
    pub fn advance(&mut self, term: &Term, view: &View, now: Timestamp) -> Verdict {
        self.watch.observe(view, now);
        self.keeps_namespace = view.keeps_namespace;
        let clock = Clock {
            watch: Some(self.watch),
            ..term.controller.settings.clock(now)
        };
        let verdict = Verdict::of(view, clock);
        if self.phase.as_deref() != Some(verdict.phase.as_str()) {
            self.enter_phase(term, view.cluster, &verdict, now);
        }
        let cause = verdict.blocked.as_ref().map(|(code, _)| code.to_string());
        if let Some((code, message)) = verdict.blocked.as_ref().filter(|_| cause != self.cause) {
            term.events
                .warning(view.cluster, &code.to_string(), message);
        }
        self.cause = cause;
        verdict
    }

    fn enter_phase(&mut self, term: &Term, cluster: &Identity, verdict: &Verdict, now: Timestamp) {
        let (metrics, phase) = (&term.controller.metrics, verdict.phase.as_str());
        let left = self.phase.replace(phase.to_owned());
        if let Some(left) = left.filter(|_| self.saw_phase_begin) {
            metrics.time_phase(left, now.duration_since(self.phase_began));
        }
        (self.phase_began, self.saw_phase_begin) = (now, true);
        match verdict.phase {
            Phase::DeletionCompleted => {
                term.events.completed(cluster, &verdict.message, self.began)
            }
            _ => term.events.normal(cluster, phase, &verdict.message),
        }
    }

    pub fn gauges(&self, cluster: &Identity) -> Option<Deletion> {
        Some(Deletion {
            cluster: cluster.name.to_string(),
            phase: self.phase.clone()?,
            cause: self.cause.clone(),
            began: self.began,
            phase_began: self.phase_began,
        })
    }
}
