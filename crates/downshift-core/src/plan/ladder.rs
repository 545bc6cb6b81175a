//! The ladder: each blocker gets the lowest rung that can work.

use super::finish::{self, doomed_home, guarded, inspect_home};
use super::{Change, Release, Rung, Situation, Step};
use crate::cloud::Verdict;
use crate::diagnosis::{
    Analyzer, Blocker, Cause, CauseCode, Health, NodeStep, Obstacle, Standing,
    has_unreadable_grace_period,
};
use crate::finalizer::Controller;
use crate::model::{Layer, Object, Spec, names};
use crate::platform::guest;
use crate::text;

/// A step, or the reason why this rung has none.
pub(super) type Attempt = Result<Step, String>;

const NOTHING_TO_UNDO: &str = "nothing that can be undone holds it";

pub(super) fn climb(situation: &Situation, analyzer: &Analyzer, blocker: &Blocker) -> Step {
    let standing = analyzer.standing(blocker);
    let forcing = situation.is_forcing();
    let wait = |why: &str| {
        let summary = format!("wait for {}{why}", blocker.awaited());
        Step::new(Rung::Wait, blocker.object.reference(), summary, None)
    };
    let why_not_wait = match &standing {
        Standing::Stuck(cause) => cause.detail.clone(),
        Standing::Slow => format!("no progress for {}", text::age(situation.clock.stall_after)),
        _ if forcing => "the grace period is over".to_owned(),
        Standing::Deliberate(why) => return wait(&format!(": {why}")),
        Standing::Moving => return wait(""),
    };

    let mut passed_over = vec![(Rung::Wait, why_not_wait)];
    // Once the grace period is over a repaired controller would not be waited for.
    let rungs = match forcing {
        true => [Rung::Finish, Rung::Repair, Rung::Force],
        false => [Rung::Repair, Rung::Finish, Rung::Force],
    };
    let is_cleaning_guest = standing == Standing::Moving
        && matches!(blocker.obstacle, Obstacle::Finalizer(_))
        && guest::owes_unguarded(situation.view, blocker.object);
    for rung in rungs {
        let attempt = match rung {
            _ if let Err(why) = situation.may_help_on(rung) => Err(why),
            Rung::Force => force(situation, analyzer, blocker, &standing),
            _ if rung > situation.policy.ceiling => Err("it is turned off".to_owned()),
            // A release would cut off a clean-up that downshift cannot do in its place.
            Rung::Finish if is_cleaning_guest => Err("the guest is cleaning up".to_owned()),
            Rung::Finish => finish::finish(situation, blocker),
            _ => match standing.cause() {
                Some(cause) => repair(situation, analyzer, blocker, cause),
                None => Err("no fault is known that could be undone".to_owned()),
            },
        };
        match attempt.and_then(|step| situation.sparing_loans(step)) {
            Ok(step) => {
                return Step {
                    passed_over,
                    ..step
                };
            }
            Err(why) => passed_over.push((rung, why)),
        }
    }
    let blocked = matches!(standing, Standing::Stuck(_) | Standing::Slow);
    Step {
        passed_over,
        blocked,
        dead_end: super::dead_end::of(situation, analyzer, blocker, &standing)
            .filter(|_| situation.may_help_on(Rung::Force).is_ok()),
        ..wait("")
    }
}

fn repair(situation: &Situation, analyzer: &Analyzer, blocker: &Blocker, cause: &Cause) -> Attempt {
    let view = situation.view;
    let step = |object, summary, change| Ok(Step::write(Rung::Repair, object, summary, change));
    match (cause.code, blocker.obstacle) {
        (_, Obstacle::NodeStep(_)) if !situation.policy.skip_drain => {
            Err("skipping a drain needs --skip-drain".to_owned())
        }
        (_, Obstacle::NodeStep(node_step)) => Ok(skip(Rung::Repair, blocker, node_step)),
        (CauseCode::Paused, _) => unpause(situation, cause),
        _ if view.is_live() => Err("the cluster is not being deleted".to_owned()),
        (CauseCode::ProviderGated, _) => lift_gate(situation, analyzer),
        (CauseCode::HookPending, hook) if hook.is_providers_hook() => {
            lift_gate(situation, analyzer)
        }
        (CauseCode::OperatorError, _) => {
            let key = names::DESTROY_GRACE_PERIOD;
            let cluster = (view.hosted_cluster).filter(|it| has_unreadable_grace_period(it));
            let cluster = cluster.ok_or(NOTHING_TO_UNDO)?;
            let summary = format!("remove the unreadable {key}");
            step(cluster, summary, Change::RemoveAnnotation(key.to_owned()))
        }
        // A run gets this far with a controller at zero only under --override-hold.
        (CauseCode::ControllerDown, _) => {
            let by = blocker
                .controller()
                .filter(|by| *by != Controller::Operator);
            let deployment = by
                .map(|by| analyzer.fitness(by))
                .filter(|fitness| fitness.health == Health::ScaledToZero)
                .and_then(|fitness| fitness.deployment)
                .ok_or(NOTHING_TO_UNDO)?;
            may_revive(situation, deployment)?;
            situation.has_no_protected_machine()?;
            let summary = format!("scale {deployment} back up");
            step(deployment, summary, Change::ScaleUp)
        }
        _ => Err(NOTHING_TO_UNDO.to_owned()),
    }
}

fn unpause(situation: &Situation, cause: &Cause) -> Attempt {
    let view = situation.view;
    let object = view.content(&cause.object).ok_or(NOTHING_TO_UNDO)?;
    let change = match object.spec {
        Spec::CapiCluster { paused: true } if view.is_live() => {
            return Err("the whole cluster is paused, and it is not being deleted".to_owned());
        }
        Spec::CapiCluster { paused: true } => Change::UnpauseCluster,
        _ => Change::RemoveAnnotation(names::PAUSED.to_owned()),
    };
    situation.may_wake_provider()?;
    let summary = format!("unpause {object}");
    Ok(Step::write(Rung::Repair, object, summary, change))
}

fn may_revive(situation: &Situation, deployment: &Object) -> Result<(), String> {
    match deployment.is_deleting() || situation.view.namespace_is_terminating() {
        true => Err(format!("{deployment} is being deleted")),
        false => Ok(()),
    }
}

fn lift_gate(situation: &Situation, analyzer: &Analyzer) -> Attempt {
    let view = situation.view;
    let provider = analyzer.fitness(Controller::Provider);
    let deployment = provider
        .deployment
        .filter(|_| provider.health == Health::Gated);
    let deployment = deployment.ok_or("the provider is not gated")?;
    if view.cluster.token_needs_guest() {
        return Err(
            "past the gate the provider would have no cloud token, which the guest API mints"
                .to_owned(),
        );
    }
    may_revive(situation, deployment)?;
    situation.may_wake_provider()?;
    if situation.no_cloud.is_none() {
        if doomed_home(situation).is_some() {
            return Err("the resource group is to be deleted anyway".to_owned());
        }
        if let Some(look) = inspect_home(situation) {
            return Ok(Step {
                rung: Rung::Repair,
                ..look
            });
        }
        let home = situation.home();
        match home.and_then(|home| situation.findings.verdict(&home.id)) {
            Some(Verdict::Absent(_)) => {
                return Err(
                    "the resource group is gone, and the provider's role with it".to_owned(),
                );
            }
            Some(Verdict::Protected(why)) => return Err(why.clone()),
            _ => {}
        }
    }
    let summary = format!("lift the availability-prober gate from {deployment}");
    let change = Change::LiftGate(situation.clock.now);
    Ok(Step::write(Rung::Repair, deployment, summary, change))
}

fn skip(rung: Rung, blocker: &Blocker, node_step: NodeStep) -> Step {
    let change = match node_step {
        NodeStep::DeleteNode => Change::LimitNodeDeletion,
        _ => Change::Annotate(vec![
            (names::SKIP_DRAIN, ""),
            (names::SKIP_VOLUME_DETACH, ""),
        ]),
    };
    let summary = format!("stop waiting for {}", blocker.awaited());
    Step::write(rung, blocker.object, summary, change)
}

fn may_force(
    situation: &Situation,
    analyzer: &Analyzer,
    blocker: &Blocker,
    standing: &Standing,
) -> Result<(), String> {
    let Situation { policy, clock, .. } = situation;
    let had_chance_for = |duration| {
        analyzer
            .chance_since(blocker)
            .is_none_or(|since| clock.now.duration_since(since) >= duration)
    };
    let provider_gave_out = blocker.object.layer() == Layer::ProviderMachine
        && blocker.controller() == Some(Controller::Provider)
        && standing.cause().is_some_and(|cause| {
            use CauseCode::*;
            matches!(
                cause.code,
                CloudDeleteFailing | ProviderGated | ProviderCannotAuthenticate | ControllerDown
            )
        });
    if provider_gave_out
        && !situation.view.is_live()
        && policy.orphan_after.is_some_and(had_chance_for)
    {
        return Ok(());
    }
    match situation.force_at() {
        None => Err("it needs --force".to_owned()),
        Some(at) if at > clock.now => Err(format!("the grace period ends at {at:.0}")),
        // A controller that has only just been asked, or only just been repaired, leaks nothing.
        Some(_)
            if *standing == Standing::Moving
                && !had_chance_for(clock.stall_after.min(policy.grace)) =>
        {
            Err("its controller has only just been asked".to_owned())
        }
        Some(_) => Ok(()),
    }
}

fn force(
    situation: &Situation,
    analyzer: &Analyzer,
    blocker: &Blocker,
    standing: &Standing,
) -> Attempt {
    may_force(situation, analyzer, blocker, standing)?;
    let receipt = situation
        .receipt
        .ok_or("nothing is forced without the ledger")?;
    let object = blocker.object;
    let step = |summary, change| Step::write(Rung::Force, object, summary, change);
    let strip =
        |finalizer: &str, guarded: Vec<_>| match Release::ledgered(finalizer, &guarded, receipt) {
            Some(release) => step(
                format!("strip {finalizer} from {object}"),
                Change::Release(release),
            ),
            None => Step::record(object, guarded),
        };
    let theirs = |name: &str, step| Step {
        third_party: Some(name.to_owned()),
        ..step
    };
    match blocker.obstacle {
        Obstacle::Finalizer(row) => {
            let is_operators_last =
                object.layer() == Layer::HostedCluster && row.name == crate::finalizer::HYPERSHIFT;
            let task = finish::operators_last_work(situation).filter(|_| is_operators_last);
            let at_stake = || finish::at_stake(situation, guarded(situation, object, row));
            Ok(task.unwrap_or_else(|| strip(row.name, at_stake())))
        }
        Obstacle::Foreign(finalizer) => {
            Ok(theirs(&finalizer.name, strip(&finalizer.name, Vec::new())))
        }
        Obstacle::Hook(hook) => {
            let change = Change::RemoveAnnotation(hook.to_owned());
            let summary = format!("remove hook {hook} from {object}");
            Ok(theirs(hook, step(summary, change)))
        }
        Obstacle::NodeStep(node_step) => Ok(skip(Rung::Force, blocker, node_step)),
        Obstacle::NotDeleted { .. } => {
            situation.may_reach_provider(Rung::Force)?;
            Ok(step(format!("delete {object}"), Change::Delete))
        }
        Obstacle::Lingering => Ok(step(
            format!("delete {object} without waiting for its kubelet"),
            Change::DeleteNow,
        )),
        Obstacle::Emptying => finish::finalize_namespace(situation, object, Rung::Force),
    }
}
