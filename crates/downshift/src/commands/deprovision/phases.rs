//! One pass over the phases, for real or as a plan. Each phase runs even if an earlier one failed.

use std::collections::HashSet;

use downshift_azure::sweep::Ending;
use downshift_core::azure::ArmId;
use downshift_core::azure::sweep::Owner;
use downshift_core::ledger::Record;
use downshift_core::model::{Identity, Platform};
use downshift_core::plan::Action;
use downshift_core::text::count;
use jiff::Timestamp;

use crate::args::Scope;
use crate::batch::Batch;
use crate::engine::{self, Outcome, Preview};
use crate::exit::{Exit, Result};
use crate::report::{Clusters, Phase, PhaseName, Report, Status};
use crate::sweeping::{Estate, Limits, Sweeper, ledger};

pub struct Pass<'a> {
    pub estate: &'a Estate,
    pub scope: &'a Scope,
    pub batch: &'a Batch,
    /// The clusters of the batch's jobs.
    pub stale: &'a [Identity],
    /// `None` if no sweep was asked for.
    pub sweeper: Option<Sweeper<'a>>,
    pub cutoff: Timestamp,
}

impl Pass<'_> {
    /// Fails only before anything is changed.
    pub async fn run(&mut self, dry_run: bool, limits: &Limits) -> Result<Report> {
        if let Some(sweeper) = &mut self.sweeper {
            sweeper.settings.dry_run = dry_run;
        }
        let mut sweeps = match &self.sweeper {
            Some(sweeper) => Some((sweeper, sweeper.prepare().await?)),
            None => None,
        };
        let skipped = |name, why: &str| {
            let ending = Ending::Skipped { why: why.into() };
            Phase::since(Timestamp::now(), name, limits.budget, ending)
        };

        let started = Timestamp::now();
        let (mut clusters, ending) = if dry_run {
            let preview = self.batch.preview();
            let (previews, ending) = limits
                .run(async |stop| stop.run_until_cancelled(preview).await)
                .await;
            let previews = previews.transpose()?.unwrap_or_default();
            (Clusters::Planned(previews), ending)
        } else {
            let (outcomes, ending) = limits.run(async |stop| self.batch.run(stop).await).await;
            (Clusters::Ran(outcomes), ending)
        };
        let first = Phase::since(started, PhaseName::Clusters, limits.budget, ending);
        let planned = self.would_destroy(clusters.previews());

        let groups = match &mut sweeps {
            Some((sweeper, sweep)) => {
                for (cluster, groups) in &planned {
                    sweep.assume_destroyed(&[Owner::of(cluster)], groups);
                }
                sweeper.groups(sweep, limits).await
            }
            None => skipped(
                PhaseName::Groups,
                "no --group-pattern or --preset was given",
            ),
        };

        let engine = &self.batch.engine;
        let is_wanted = |record: &Record| {
            let cluster = &record.cluster;
            // Another subscription's or cloud's leaks are for a run with its credentials.
            let is_ours = engine.clouds.of(cluster).is_ok()
                || (cluster.platform == Platform::Azure && cluster.location.azure.is_none());
            is_ours
                && (record.has_no_cluster() || self.scope.includes_record(record))
                && !planned.iter().any(|(planned, _)| record.is_of(planned))
        };
        let mut settled = ledger::settle(engine, self.estate, is_wanted, dry_run, limits).await;
        let doomed = groups.ids(&[Status::WouldDelete]);
        let kept = groups.ids(&[Status::Kept]);
        // What the sweep keeps, an unfinished destroy may still mean to delete.
        let is_told = |id: String, outcome| {
            doomed.contains(&id) || (kept.contains(&id) && outcome != Status::WouldDelete)
        };
        settled
            .items
            .retain(|it| !(dry_run && is_told(it.resource.to_lowercase(), it.outcome)));
        if let Clusters::Ran(outcomes) = &mut clusters {
            credit(outcomes, &settled);
        }

        let dns = match &mut sweeps {
            Some((sweeper, sweep)) => {
                let gone = settled.with(Status::WouldDelete);
                let gone: Vec<ArmId> = gone.filter_map(|it| it.resource.parse().ok()).collect();
                sweep.assume_destroyed(&[], &gone);
                sweeper.dns(sweep, limits).await
            }
            None => skipped(PhaseName::Dns, "no --dns-zone was given"),
        };

        let in_ledger = settled.ids(&[Status::Left, Status::Deleted, Status::Absent]);
        let phases = vec![first, groups, settled, dns];
        Ok(Report {
            dry_run,
            exit_code: exit_of(&clusters, &phases, &in_ledger),
            started,
            ended: Timestamp::now(),
            cutoff: self.cutoff,
            clusters,
            phases,
        })
    }

    /// The clusters that a real run would see to their end, each with the groups that would go.
    fn would_destroy(&self, previews: &[Preview]) -> Vec<(&Identity, Vec<ArmId>)> {
        let finished = (previews.iter()).filter(|it| it.skipped.is_none() && it.stops_at.is_none());
        let with_groups = |preview: &Preview| {
            let is_it =
                |it: &&Identity| it.name == preview.cluster && it.infra_id == preview.infra_id;
            let deleted = preview.steps.iter().flat_map(|step| match &step.action {
                Some(Action::Settle(resources)) => resources.as_slice(),
                _ => &[],
            });
            let groups = deleted.filter_map(|it| it.id.azure().filter(|id| id.is_group()));
            Some((self.stale.iter().find(is_it)?, groups.cloned().collect()))
        };
        finished.filter_map(with_groups).collect()
    }
}

/// What a cluster leaked, or left for another, in the first phase may have been settled since.
fn credit(outcomes: &mut [Outcome], settled: &Phase) {
    let deleted = settled.ids(&[Status::Deleted]);
    let closed = settled.ids(&[Status::Deleted, Status::Absent, Status::Kept]);
    for outcome in outcomes {
        for kept in outcome.kept.clone() {
            if deleted.contains(&kept.resource.to_string().to_lowercase()) {
                outcome.credit(&kept.resource);
            }
        }
        if outcome.result != engine::Ending::Leaked {
            continue;
        }
        (outcome.left).retain(|leak| !closed.contains(&leak.resource.to_string().to_lowercase()));
        // Settling can bring more to light.
        let name = Some(outcome.cluster.to_string());
        let open = settled.with(Status::Left).filter(|it| it.cluster == name);
        match open.count().max(outcome.left.len()) {
            0 => (outcome.result, outcome.detail) = (engine::Ending::Gone, String::new()),
            left => outcome.detail = format!("{} in the ledger", count(left, "cloud resource")),
        }
    }
}

/// What is left counts as a leak only if the ledger has it, and otherwise as a failure.
fn exit_of(clusters: &Clusters, phases: &[Phase], in_ledger: &HashSet<String>) -> Exit {
    let of_phase = |phase: &Phase| match phase.exit() {
        Exit::Leaked if matches!(clusters, Clusters::Planned(_)) => Exit::Done,
        Exit::Leaked if phase.name == PhaseName::Ledger => Exit::Leaked,
        // The ledger's phase has the last word on these.
        Exit::Leaked if phase.ids(&[Status::Left]).is_subset(in_ledger) => Exit::Done,
        Exit::Leaked => Exit::Failed,
        exit => exit,
    };
    let of_clusters = Exit::of(clusters.outcomes());
    phases.iter().map(of_phase).fold(of_clusters, Exit::max)
}
