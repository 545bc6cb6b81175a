//! Waits that nothing will end, so that a run need not sit out its grace period.

use jiff::SignedDuration;

use super::finish::guarded;
use super::{Rung, Situation, Step};
use crate::diagnosis::{Analyzer, Blocker, CauseCode, Health, Obstacle, Standing};
use crate::finalizer::Controller;
use crate::resource::Resource;

pub(super) const THIRD_PARTY: &str = "unless its owner is revived, only --force can remove it";
const UNVERIFIABLE: &str =
    "unless its controller is restored, only --force can go past it, which leaves it in the ledger";
const NO_CREDENTIALS: &str =
    "without credentials only --force can go past it, which leaves it in the ledger";

/// Two of the operator's polls. It drops some finalizers of a controller that cannot.
const OPERATORS_CHANCE: SignedDuration = SignedDuration::from_secs(10);

/// What to tell the user about a blocker for which no rung had a step, if waiting cannot help.
pub(super) fn of(
    situation: &Situation,
    analyzer: &Analyzer,
    blocker: &Blocker,
    standing: &Standing,
) -> Option<&'static str> {
    use CauseCode::*;
    let (view, clock, code) = (situation.view, situation.clock, standing.cause()?.code);
    if view.is_live() || situation.policy.ceiling != Rung::Finish {
        return None;
    }
    let health = blocker.controller().map(|by| analyzer.fitness(by).health);
    let cannot_return = code == OwnerGone || health == Some(Health::DiedWithNamespace);
    // Any other may be restarting, or have only just been repaired.
    let patience = match cannot_return {
        true => clock.stall_after.min(OPERATORS_CHANCE),
        false => clock.stall_after,
    };
    let moved = (analyzer.chance_since(blocker)).max(clock.watch.and_then(|it| it.last_change()));
    if moved.is_some_and(|at| clock.now.duration_since(at) < patience) {
        return None;
    }
    // One that tries and fails, or that times out by itself, may yet get through.
    let is_down = matches!(
        code,
        ProviderGated | ProviderCannotAuthenticate | ControllerDown
    );
    let provider_runs = || {
        matches!(
            analyzer.fitness(Controller::Provider).health,
            Health::Running | Health::Starting
        )
    };
    match blocker.obstacle {
        // A host takes minutes to return to its inventory.
        hook if hook.is_providers_hook() && provider_runs() => None,
        // Nothing shows whether a third party is dead or only slow, so it gets the whole period once.
        Obstacle::Foreign(_) | Obstacle::Hook(_) => {
            let waited = view.deleting_since().map(|at| clock.now.duration_since(at));
            (waited >= Some(situation.policy.grace)).then_some(THIRD_PARTY)
        }
        Obstacle::Finalizer(row) if is_down || cannot_return => {
            let guarded = guarded(situation, blocker.object, row);
            match guarded.iter().all(Resource::is_verifiable) {
                false => Some(UNVERIFIABLE),
                true if guarded.is_empty() => None,
                true => situation.no_cloud.map(|_| NO_CREDENTIALS),
            }
        }
        _ => None,
    }
}

/// What to tell the user, if none of a round's steps can come to anything.
pub fn dead_end(steps: &[Step]) -> Option<&'static str> {
    let is_hopeless = steps.iter().all(|step| step.dead_end.is_some());
    steps.first()?.dead_end.filter(|_| is_hopeless)
}
