//! `--keep-cloud-resources`, for `unstick` and `destroy cluster`.

use downshift_azure::sweep::Ending;
use futures::future::{join_all, try_join_all};
use jiff::Timestamp;

use crate::args::LadderArgs;
use crate::batch::Batch;
use crate::engine::Job;
use crate::exit::{Failure, Result};
use crate::preflight;
use crate::procedure::{Procedure, Setting};
use crate::report::{Clusters, Phase, PhaseName, Report};
use crate::sweeping::Limits;
use crate::ui::Progress;

/// Refuses the flags that ask for the opposite. `others` are the command's own, with whether each was given.
pub fn check_flags(ladder: &LadderArgs, others: &[(&str, bool)]) -> Result<()> {
    let shared = [
        ("--override-hold", ladder.override_hold),
        ("--delete-guest-data", ladder.data.delete_guest_data),
        ("--skip-drain", ladder.skip_drain),
    ];
    match shared.iter().chain(others).find(|(_, is_given)| *is_given) {
        Some((flag, _)) => Err(Failure::bad_input(format_args!(
            "{flag} is for deleting cloud resources, and --keep-cloud-resources deletes none; drop one of them"
        ))),
        None => Ok(()),
    }
}

/// Leaves the last bearer of each name. An earlier one's leaks are not the other copy's.
fn latest(batch: &Batch, mut jobs: Vec<Job>) -> Vec<Job> {
    jobs.sort_by_cached_key(|Job { cluster, .. }| {
        let inventory = batch.engine.fleet.inventory();
        let present = inventory.hosted_cluster(&cluster.name);
        let is_present = present.is_some_and(|it| Some(&it.uid) == cluster.uid.as_ref());
        let since = batch.record_of(cluster).map(|it| it.deleting_since);
        (cluster.name.clone(), std::cmp::Reverse((is_present, since)))
    });
    jobs.dedup_by(|later, first| later.cluster.name == first.cluster.name);
    jobs
}

pub async fn run(batch: &Batch, jobs: Vec<Job>, procedure: &Procedure) -> Result {
    let (engine, jobs) = (&batch.engine, latest(batch, jobs));
    let previews = jobs
        .iter()
        .map(|job| engine.preview_handover(job, procedure.plans()));
    let previews = try_join_all(previews).await?;
    for preview in &previews {
        if let Some(why) = &preview.skipped {
            return Err(Failure::bad_input(format_args!(
                "{}: {why}",
                preview.cluster
            )));
        }
    }
    let needed = jobs
        .iter()
        .flat_map(|job| preflight::for_handover(engine, job));
    let setting = Setting {
        clouds: &engine.clouds,
        engine: Some(engine),
        permissions: needed.collect(),
        asks: false,
    };
    let pass = async |dry_run, limits: &Limits| {
        let started = Timestamp::now();
        let clusters = if dry_run {
            Clusters::Planned(previews.clone())
        } else {
            let progress = &Progress::new(jobs.len());
            let hand_over = async |job| match batch.barred(job, limits) {
                Some(outcome) => outcome,
                None => engine.hand_over(job, progress, &limits.signal).await,
            };
            Clusters::Ran(join_all(jobs.iter().map(&hand_over)).await)
        };
        let ending = match limits.signal.is_cancelled() {
            true => Ending::Cancelled,
            false => Ending::Finished,
        };
        let phase = Phase::since(started, PhaseName::Clusters, limits.budget, ending);
        Ok(Report::of_clusters(procedure.command(), (clusters, phase)))
    };
    procedure.follow(setting, pass).await
}
