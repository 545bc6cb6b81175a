//! Dates a provider's failure for `--orphan-after`.
//!
//! The planner can count only from when a machine began deleting: a Deployment that goes missing
//! leaves no date. For a provider that was seen working long after that, the count starts here.

use downshift_core::diagnosis::{self, CauseCode, Clock};
use downshift_core::model::Layer;
use downshift_core::view::View;
use jiff::{SignedDuration, Timestamp};

/// A failing provider looks well for a moment at first, and again with each retry.
const DOUBT: SignedDuration = SignedDuration::from_secs(60);

#[derive(Debug, Default)]
pub struct Outage {
    last_well: Option<Timestamp>,
    last_failing: Option<Timestamp>,
    is_too_young: bool,
}

impl Outage {
    /// Whether the provider was not seen working within `limit`.
    pub fn may_have_lasted(&mut self, limit: SignedDuration, view: &View, clock: Clock) -> bool {
        use CauseCode::*;
        let machines = view.layer(Layer::ProviderMachine).iter();
        if let Some(asked) = machines.filter_map(|it| it.deleting_since).min() {
            let has_passed = |span, since| clock.now.duration_since(since) >= span;
            let failures = [
                CloudDeleteFailing,
                ProviderGated,
                ProviderCannotAuthenticate,
                ControllerDown,
            ];
            let causes = diagnosis::diagnose(view, clock).causes;
            if causes.iter().any(|cause| failures.contains(&cause.code)) {
                self.last_failing = Some(clock.now);
            } else if has_passed(DOUBT, self.last_failing.unwrap_or(asked)) {
                self.last_well = Some(clock.now);
            }
            self.is_too_young = self.last_well.is_some_and(|at| !has_passed(limit, at));
        }
        !self.is_too_young
    }
}
