//! Plays a handover through on a copy of the inventory, for a dry run.

use std::collections::BTreeSet;

use super::{force_at, objection, plan, stop};
use crate::diagnosis::Clock;
use crate::ledger::{Receipt, Record};
use crate::model::Layer;
use crate::plan::forecast::{MOST_ROUNDS, World};
use crate::plan::{Action, Forecast, Plan, Rung, Situation, Step};
use crate::platform::Hazard;
use crate::view::View;

/// `unwritten` stands in for the record that a run would write first.
pub fn forecast(start: &Situation, unwritten: Record, hazards: &[Hazard]) -> Forecast {
    let mut world = World::new(start, Some(Receipt::assumed(unwritten)));
    let (mut steps, mut tasks_done) = (Vec::new(), BTreeSet::new());
    if start.record().is_none_or(|it| !it.handed_over) {
        let summary = "record in the ledger that its cloud resources belong to another copy";
        let (cluster, action) = (start.cluster_ref(), Action::Record(Vec::new()));
        steps.push(Step::new(
            Rung::Finish,
            cluster,
            summary.into(),
            Some(action),
        ));
    }
    let mut stops_at = Some("the plan does not come to an end".to_owned());
    for _ in 0..MOST_ROUNDS {
        let before = world.clone();
        let mut view = View::new(&before.inventory, start.view.cluster);
        view.keeps_namespace = start.view.keeps_namespace;
        let situation = Situation {
            view: &view,
            policy: start.policy,
            clock: Clock {
                now: before.now,
                watch: None,
                ..start.clock
            },
            receipt: before.receipt.as_ref(),
            findings: start.findings,
            no_cloud: start.no_cloud,
            tasks_done: &tasks_done,
        };
        let halt = objection(&situation, hazards).map(Plan::Halt);
        let round = match halt.unwrap_or_else(|| plan(&situation)) {
            Plan::Steps(round) => round,
            Plan::Done => {
                stops_at = None;
                break;
            }
            Plan::Halt(why) => {
                stops_at = Some(why);
                break;
            }
        };
        let force_at = force_at(&situation).filter(|at| *at > before.now);
        let (blocked, moving): (Vec<_>, Vec<_>) = round.into_iter().partition(|step| step.blocked);
        if moving.is_empty() {
            stops_at = blocked.first().map(Step::explained);
            steps.extend(blocked);
            match force_at {
                Some(at) => world.now = at,
                None => break,
            }
        }
        for step in &moving {
            match &step.action {
                Some(Action::CleanupTask(task)) => drop(tasks_done.insert(*task)),
                Some(action) => world.act(&view, action),
                None => let_it_go(&mut world, &view, step),
            }
        }
        steps.extend(moving);
    }
    Forecast {
        steps,
        stops_at,
        left_by_force: Vec::new(),
        findings: start.findings.clone(),
    }
}

/// Assumes that what is waited for happens.
fn let_it_go(world: &mut World, view: &View, step: &Step) {
    let Some(object) = view.objects().find(|it| it.reference() == step.object) else {
        return;
    };
    match object.layer() {
        Layer::Namespace => world.empty_namespace(view),
        Layer::Pod if stop::is_running(view) => world.inventory.remove(object),
        _ => world.edit(object, |it| it.finalizers.clear()),
    }
}
