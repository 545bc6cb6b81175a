//! One pass over the phases, for real or as a plan. Each phase runs even if an earlier one failed.

use downshift_azure::sweep::Ending;
use downshift_core::azure::ArmId;
use downshift_core::azure::sweep::Owner;
use downshift_core::ledger::Record;
use downshift_core::model::{Identity, Platform};
use downshift_core::plan::Action;
use jiff::Timestamp;

use crate::args::Scope;
use crate::batch::Batch;
use crate::commands::deprovision::pass;
use crate::engine::Preview;
use crate::exit::Result;
use crate::report::{Phase, PhaseName, Report, Status};
use crate::sweeping::{Estate, Limits, Sweeper, ledger};

pub struct Pass<'a> {
    pub estate: &'a Estate,
    pub scope: &'a Scope,
    pub batch: &'a Batch,
    /// The clusters of the batch's jobs.
    pub stale: &'a [Identity],
    /// `None` if no sweep was asked for.
    pub sweeper: Option<Sweeper<'a>>,
}

impl Pass<'_> {
    /// Fails only before anything is changed.
    pub async fn run(&mut self, dry_run: bool, limits: &Limits) -> Result<Report> {
        if let Some(sweeper) = &mut self.sweeper {
            sweeper.settings.dry_run = dry_run;
            sweeper.settings.approval.clone_from(&limits.approval);
        }
        let mut sweeps = match &self.sweeper {
            Some(sweeper) => Some((sweeper, sweeper.prepare().await?)),
            None => None,
        };
        let skipped = |name, why: &str| {
            let ending = Ending::Skipped { why: why.into() };
            Phase::since(Timestamp::now(), name, limits.budget, ending)
        };

        let (clusters, first) = self.batch.phase(dry_run, limits).await?;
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
                || (cluster.platform == Platform::Azure
                    && (cluster.location.azure.is_none() || engine.clouds.map.is_some()));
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

        let dns = match &mut sweeps {
            Some((sweeper, sweep)) => {
                let gone = settled.with(Status::WouldDelete);
                let gone: Vec<ArmId> = gone.filter_map(|it| it.resource.parse().ok()).collect();
                sweep.assume_destroyed(&[], &gone);
                sweeper.dns(sweep, limits).await
            }
            None => skipped(PhaseName::Dns, "no --dns-zone was given"),
        };

        Ok(pass::report(
            dry_run,
            clusters,
            vec![first, groups, settled, dns],
        ))
    }

    /// The clusters that a real run would see to their end, each with the groups that would go.
    fn would_destroy(&self, previews: &[Preview]) -> Vec<(&Identity, Vec<ArmId>)> {
        let with_groups = |(cluster, preview): (_, &Preview)| {
            let deleted = preview.steps.iter().flat_map(|step| match &step.action {
                Some(Action::Settle(resources)) => resources.as_slice(),
                _ => &[],
            });
            let groups = deleted.filter_map(|it| it.id.azure().filter(|id| id.is_group()));
            (cluster, groups.cloned().collect())
        };
        pass::would_destroy(self.stale, previews)
            .map(with_groups)
            .collect()
    }
}
