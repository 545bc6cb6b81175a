//! Machines: their hooks, their Nodes and their cloud resources.

use jiff::SignedDuration;

use super::{Analyzer, Standing, UNDATED, in_flight};
use crate::diagnosis::{Blocker, CauseCode, Health, NodeStep};
use crate::finalizer::Controller;

/// One failed call may be throttling, and a provider retries within this time.
const RETRY_WINDOW: SignedDuration = SignedDuration::from_secs(15);
/// Providers differ in how they spell it.
const FAILURES: [&str; 2] = ["DeletionFailed", "DeletingFailed"];

impl Analyzer<'_, '_> {
    pub(super) fn hook(&self, blocker: &Blocker, hook: &str) -> Standing {
        let detail = format!("{} waits for the hook {hook}", blocker.object);
        let provider = self.fitness(Controller::Provider).health;
        if blocker.obstacle.is_providers_hook() && provider == Health::Gated {
            let detail = format!("{detail}, whose controller is {provider}");
            return self.stuck(blocker, CauseCode::HookPending, &detail);
        }
        self.timed(blocker, 1, CauseCode::HookPending, &detail)
    }

    pub(super) fn node_step(&self, blocker: &Blocker, step: NodeStep) -> Standing {
        let times_out = blocker
            .object
            .machine_spec()
            .is_some_and(|spec| match step {
                NodeStep::Drain => spec.drain_times_out,
                NodeStep::VolumeDetach => spec.detach_times_out,
                NodeStep::DeleteNode => false,
            });
        if times_out {
            return Standing::Deliberate("its timeout has not run out".to_owned());
        }
        let code = match step {
            NodeStep::VolumeDetach => CauseCode::VolumeDetachBlocked,
            NodeStep::Drain | NodeStep::DeleteNode => CauseCode::DrainBlocked,
        };
        let awaited = blocker.awaited();
        let detail = format!("cluster-api is waiting for {awaited}, with no timeout");
        let standing = match self.view.guest_api_is_dead() {
            true => self.stuck(blocker, code, &(detail + " and a dead guest API server")),
            false => self.timed(blocker, 1, code, &detail),
        };
        standing.with_evidence(blocker.object.condition("Deleting").map(|it| &it.message))
    }

    pub(super) fn provider_machine(&self, blocker: &Blocker) -> Standing {
        let machine = blocker.object;
        let chance = self.chance_since(blocker);
        let failure = (machine.conditions.iter()).find(|c| FAILURES.contains(&&*c.reason));
        let deleting = machine.conditions.iter().find(|c| c.reason == "Deleting");
        // Each retry first resets the reason to Deleting. That reading has no operation behind it,
        // and is dated later than the first attempt.
        let restarted = deleting
            .and_then(|c| c.since)
            .zip(chance)
            .is_some_and(|(at, chance)| {
                at.duration_since(chance) > RETRY_WINDOW / 3
                    && !machine.conditions.iter().any(|c| c.reason == "Deleted")
            });
        let retrying = machine
            .provider_spec()
            .is_some_and(|it| it.operation_in_flight().is_some())
            && deleting.is_some()
            && !self.provider_busy
            && (restarted || self.stalled(blocker, 1));
        let failing = (failure.is_some() || retrying)
            && self.elapsed(chance) >= RETRY_WINDOW.min(self.clock.stall_after);
        let working = in_flight(machine) && failure.is_none() && !self.stalled(blocker, UNDATED);

        if self.lacks_token() && !working {
            let detail =
                "capi-provider gets its cloud token from the guest API server, which is dead";
            let code = CauseCode::ProviderCannotAuthenticate;
            let provider = self.deployment_of(Controller::Provider);
            return self.stuck_on(blocker, provider, code, detail);
        }
        if failing {
            let detail =
                format!("capi-provider keeps failing to delete the cloud resources of {machine}");
            let standing = self.stuck(blocker, CauseCode::CloudDeleteFailing, &detail);
            return standing.with_evidence(failure.map(|it| &it.message));
        }
        let is_under_way = working || deleting.is_some() || self.provider_busy;
        self.unexplained(blocker, if is_under_way { UNDATED } else { 1 })
    }
}
