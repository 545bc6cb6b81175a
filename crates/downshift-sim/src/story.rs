//! One seed, from the first command to the last.

use std::sync::Arc;
use std::time::Duration;

use downshift_engine::{Ending, Outcome};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use crate::auditor::{self, Promise};
use crate::process::{self, Exit};
use crate::scenario::{Command, Verb};
use crate::world::{World, controllers, meddling};
use crate::{Options, Report};

/// A run without `--force` gives up after a time, and says to run it again.
const CALM_TRIES: u32 = 4;
const TIME_LIMIT: Duration = Duration::from_mins(30);

pub async fn play(seed: u64, options: Options) -> Report {
    let world = Arc::new(World::new(seed, options));
    if timeout(TIME_LIMIT, tell(&world)).await.is_err() {
        world.broke(
            &mut world.lock(),
            Promise::Ends,
            "a command never exits".to_owned(),
        );
    }
    std::mem::take(&mut world.lock().report)
}

fn spawn<F>(tasks: &mut JoinSet<()>, world: &Arc<World>, task: impl FnOnce(Arc<World>) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    tasks.spawn(task(world.clone()));
}

async fn tell(world: &Arc<World>) {
    let scenario = &world.scenario;
    let (mut endless, mut others) = (JoinSet::new(), JoinSet::new());
    for (index, spec) in scenario.clusters.iter().enumerate() {
        if index == 0 || spec.deleted.is_some() {
            spawn(&mut endless, world, |world| async move {
                controllers::run(&world, index).await
            });
        }
    }
    for &(after, what) in &scenario.meddling {
        spawn(&mut endless, world, |world| async move {
            meddling::meddle(&world, after, what).await
        });
    }
    if let Some(spec) = scenario.successor.clone() {
        spawn(&mut others, world, |world| async move {
            meddling::succeed(&world, &spec).await
        });
    }
    if let Some((after, command)) = scenario.rival {
        spawn(&mut others, world, |world| rival(world, after, command));
    }

    let run = |command| process::run(world, command, CancellationToken::new());
    let mut exit = None;
    while !world.is_calm() && !is_over(world, &exit) {
        exit = run(scenario.command).await;
        sleep(world.pause(2_000)).await;
    }
    world.lock().calm_at = Instant::now();
    others.join_all().await;

    // Once more even if all is done: that must do no harm.
    for _ in 0..CALM_TRIES {
        let exit = run(scenario.command).await;
        // A deletion that began among the faults may be rolled back after them.
        let is_swept = !(world.lock().ledger.values()).any(|(it, _)| it.is_of_a_sweep());
        if is_swept && (!must_finish(world) || is_over(world, &exit)) {
            break;
        }
    }
    auditor::finally(world);
}

fn must_finish(world: &World) -> bool {
    let state = world.lock();
    (0..world.scenario.clusters.len()).any(|index| auditor::can_finish(world, &state, index))
}

/// Whether a user would stop running the command.
fn is_over(world: &World, exit: &Exit) -> bool {
    let is_final = |outcome: &Outcome| match outcome.result {
        Ending::Leaked => {
            let mut clusters = world.scenario.clusters.iter();
            let index = clusters.position(|it| it.name == outcome.cluster.name);
            !auditor::can_settle_all(world, &world.lock(), index.unwrap_or_default())
        }
        Ending::Blocked => !must_finish(world),
        ending => matches!(ending, Ending::Gone | Ending::Skipped),
    };
    // Without a ledger, it is the runs after the first that can mislead.
    let exit = exit
        .as_ref()
        .filter(|_| !world.scenario.has(|it| it.by_flags));
    exit.is_some_and(|outcomes| outcomes.iter().all(is_final))
}

async fn rival(world: Arc<World>, after: Duration, command: Command) {
    sleep(after).await;
    world.happened(&mut world.lock(), "fault: a second downshift starts");
    let (stop, calm_at) = (CancellationToken::new(), world.lock().calm_at);
    let stop_controller = async {
        sleep_until(calm_at).await;
        if command.verb == Verb::Control {
            stop.cancel();
        }
        std::future::pending().await
    };
    tokio::select! {
        biased;
        _ = process::run(&world, command, stop.clone()) => {}
        () = stop_controller => {}
    }
}
