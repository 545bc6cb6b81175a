//! Plays a handover through on a copy of the inventory, for a dry run.

use super::{force_at, objection, plan, stop};
use crate::diagnosis::Clock;
use crate::ledger::{Receipt, Record};
use crate::model::Layer;
use crate::plan::forecast::{Script, World, play};
use crate::plan::{Action, Forecast, Plan, Rung, Situation, Step};
use crate::platform::Hazard;
use crate::view::View;

/// `unwritten` stands in for the record that a run would write first.
pub fn forecast(start: &Situation, unwritten: Record, hazards: &[Hazard]) -> Forecast {
    let round = |it: &Situation| {
        // With a watch the plan would wait for the operator to see the pause, which none does here.
        let clock = Clock {
            watch: None,
            ..it.clock
        };
        let situation = Situation { clock, ..*it };
        objection(&situation, hazards).map_or_else(|| plan(&situation), Plan::Halt)
    };
    let script = Script {
        plan: &round,
        force_at,
        end_wait: |world, view, _, step, _| let_it_go(world, view, step),
    };
    let mut world = World::new(start, Some(Receipt::assumed(unwritten)));
    let mut forecast = play(start, &mut world, &script);
    if start.record().is_none_or(|it| !it.handed_over) {
        let summary = "record in the ledger that its cloud resources belong to another copy";
        let (cluster, action) = (start.cluster_ref(), Action::Record(Vec::new()));
        let first = Step::new(Rung::Finish, cluster, summary.into(), Some(action));
        forecast.steps.insert(0, first);
    }
    forecast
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
