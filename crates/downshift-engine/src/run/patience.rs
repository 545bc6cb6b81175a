//! When a run stops waiting.

use downshift_core::diagnosis::Watch;
use jiff::{SignedDuration, Timestamp};

use crate::Job;

/// How long an API server may be away once only the cloud's clean-up is left.
const OUTAGE: SignedDuration = SignedDuration::from_mins(2);

pub struct Patience {
    /// When a run without `--force` stops waiting for the Kubernetes objects.
    pub deadline: Timestamp,
    pub torn_down: bool,
    pub force_at: Option<Timestamp>,
    pub last_action: Timestamp,
    pub watch: Option<Watch>,
    /// Set while groups are being deleted. That time does not count.
    pub paused_since: Option<Timestamp>,
    /// How many attempts at the groups in a row have seen nothing go.
    tries_in_vain: u32,
    /// The deadline ended a step in the cloud. What can be done without the cloud still is, or a
    /// short grace period would stop every run at the same step.
    pub has_cut_cloud_off: bool,
    /// Whether this run has set a controller to work again, which takes a while to show.
    pub has_repaired: bool,
    /// Set while a webhook that does not answer fails the run's writes.
    pub refused_since: Option<Timestamp>,
    /// The run then takes no more steps that only save time.
    pub shortcut_failed: bool,
}

impl Patience {
    pub fn new(job: &Job, now: Timestamp) -> Self {
        Self {
            deadline: now + job.policy.grace,
            torn_down: false,
            force_at: None,
            last_action: now,
            watch: None,
            paused_since: None,
            tries_in_vain: 0,
            has_cut_cloud_off: false,
            has_repaired: false,
            refused_since: None,
            shortcut_failed: false,
        }
    }

    /// A retry in which nothing went counts after all, or retries would put the end off for ever.
    pub fn resume(&mut self, now: Timestamp, saw_any_go: bool) {
        self.tries_in_vain = if saw_any_go {
            0
        } else {
            self.tries_in_vain + 1
        };
        let paused_since = self.paused_since.take().filter(|_| self.tries_in_vain <= 1);
        self.deadline += now.duration_since(paused_since.unwrap_or(now));
        self.last_action = now;
    }

    /// Whether another attempt at the groups would only delay the end.
    pub fn is_out_of_retries(&self, job: &Job, now: Timestamp) -> bool {
        self.tries_in_vain > 1
            && !self.torn_down
            && self.force_at.is_none()
            && self.is_spent(job, now)
    }

    pub fn is_spent(&self, job: &Job, now: Timestamp) -> bool {
        let changed = self.watch.and_then(|watch| watch.last_change());
        let moved = changed.unwrap_or(Timestamp::MIN).max(self.last_action);
        let deadline = match self.force_at {
            // Force gives a controller up to `stall_after`, and the namespace a moment to settle.
            Some(at) => at.max(moved) + job.stall_after + SignedDuration::from_secs(30),
            None if self.torn_down => moved + OUTAGE,
            None => self.deadline,
        };
        // That is time enough for its pod to restart.
        let refused = self.refused_since.map(|since| since + job.stall_after);
        let deadline = refused.map_or(deadline, |it| it.min(deadline));
        job.gives_up && self.paused_since.is_none() && now >= deadline
    }
}
