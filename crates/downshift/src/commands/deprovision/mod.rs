mod clusters;
mod phases;

use std::path::PathBuf;
use std::sync::Arc;

use clap::Subcommand;
use downshift_azure::sweep::{self, Ending, Settings};
use downshift_core::azure::ArmId;
use jiff::{SignedDuration, Timestamp};
use tokio_util::sync::CancellationToken;

use self::phases::Pass;
use crate::args::values::{self, group_name};
use crate::args::{
    AzureOnlyArgs, ConsentArgs, Contexts, LadderArgs, OutputArgs, ScopeArgs, SweepArgs, reword,
};
use crate::engine::Engine;
use crate::exit::{Exit, Failure, Result};
use crate::report::{Clusters, Directory, Phase, PhaseName, Report};
use crate::signal::stop_on_signal;
use crate::sweeping::{Estate, Limits, Sweeper};
use crate::{batch, preflight, ui};

/// Delete everything that has outlived its time to live
#[derive(Debug, Subcommand)]
pub enum Command {
    Azure(Args),
}

/// Destroy every stale Azure cluster, sweep orphaned groups and DNS records, and settle the ledger
///
/// Groups are swept only with --group-pattern or --preset, and DNS records only with --dns-zone.
/// DRY_RUN=true in the environment is --dry-run.
#[derive(Debug, clap::Args)]
#[command(mut_args = reword("namespace", "Only the HostedClusters in this namespace; the sweeps read them all [default: clusters]"))]
pub struct Args {
    /// How long each phase may take; a bare number is seconds
    #[arg(long, value_name = "DURATION", env = "PHASE1_TIMEOUT", default_value = "4h", value_parser = values::budget)]
    budget: SignedDuration,
    /// The resource group of the public DNS zone, on which each cluster has a role
    #[arg(long, value_name = "GROUP", value_parser = group_name)]
    dns_zone_rg_name: Option<String>,
    /// A public zone in which to delete dead clusters' records; may be repeated
    #[arg(long, value_name = "GROUP/ZONE")]
    dns_zone: Vec<String>,
    /// Where to write the report as JSON, JUnit XML and HTML [default: $ARTIFACT_DIR, if set]
    #[arg(long, value_name = "DIR")]
    report: Option<PathBuf>,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    consent: ConsentArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    sweep: SweepArgs,
    #[command(flatten)]
    ladder: LadderArgs,
    #[command(flatten)]
    cloud: AzureOnlyArgs,
    #[command(flatten)]
    contexts: Contexts,
}

impl Args {
    fn is_dry_run(&self) -> Result<bool> {
        let Some(set) = std::env::var_os("DRY_RUN").filter(|set| !set.is_empty()) else {
            return Ok(self.consent.dry_run);
        };
        let set = set.to_string_lossy();
        let asked = values::switch(&set)
            .map_err(|why| Failure::bad_input(format_args!("cannot use DRY_RUN={set:?}: {why}")))?;
        Ok(asked || self.consent.dry_run)
    }

    fn report_directory(&self) -> Result<Option<Directory>> {
        let artifacts = std::env::var_os("ARTIFACT_DIR").filter(|path| !path.is_empty());
        let path = self.report.clone().or(artifacts.map(PathBuf::from));
        path.map(Directory::prepare).transpose()
    }

    async fn sweeper<'a>(
        &self,
        estate: &'a Estate,
        engine: &Arc<Engine>,
        cutoff: Timestamp,
    ) -> Result<Sweeper<'a>> {
        let mut sweeper = Sweeper::new(estate, engine, &self.sweep, cutoff).await?;
        let settings = &mut sweeper.settings;
        for zone in &self.dns_zone {
            settings
                .zones
                .push(sweep::zone_id(&settings.subscription, zone)?);
        }
        let group = self.dns_zone_rg_name.as_ref();
        settings.dns_zone_group =
            group.and_then(|it| ArmId::group(&settings.subscription, it).ok());
        Ok(sweeper)
    }

    fn report_unstarted(
        &self,
        started: Timestamp,
        cutoff: Timestamp,
        why: String,
    ) -> Result<Report> {
        let ending = Ending::FailedClosed { why };
        Ok(Report {
            dry_run: self.is_dry_run()?,
            exit_code: Exit::Failed.code(),
            started,
            ended: Timestamp::now(),
            cutoff,
            clusters: Clusters::Ran(Vec::new()),
            phases: vec![Phase::since(
                started,
                PhaseName::Clusters,
                self.budget,
                ending,
            )],
        })
    }

    fn publish(&self, report: &Report, directory: Option<&Directory>) -> Result<()> {
        // The files come first, since stdout may block; failing to write them loses no result.
        let written = directory.map(|it| it.write(report)).transpose();
        ui::print(self.output.output, report, || report.text())?;
        if let Some(page) = written? {
            ui::note(format_args!("the report is in {}", page.display()));
        }
        Ok(())
    }
}

pub async fn run(Command::Azure(args): Command) -> Result {
    let started = Timestamp::now();
    let (cutoff, patterns) = (args.sweep.cutoff()?, args.sweep.patterns()?);
    let dry_run = args.is_dry_run()?;
    let clouds = args.cloud.load()?;
    let estate = Estate::connect(&args.contexts).await?;
    let directory = args.report_directory()?;

    // Every phase rests on these lists. To a sweep a failed one is missing evidence, not bad input.
    let sweeps = patterns.sweeps_groups() || !args.dns_zone.is_empty();
    let listed = async {
        if sweeps {
            let first = estate.kube().hosted_clusters(None).await;
            first.map_err(|error| error.to_string())?;
        }
        estate.elsewhere().await
    };
    let elsewhere = match listed.await {
        Ok(elsewhere) => elsewhere,
        Err(why) => {
            let why = format!("cannot list the HostedClusters: {why}");
            let report = args.report_unstarted(started, cutoff, why.clone())?;
            directory.map(|it| it.write(&report)).transpose()?;
            return Err(Failure::failed(format_args!("{why}; nothing was changed")));
        }
    };
    let scope = args.scope.resolve(estate.kube(), Some("clusters")).await?;
    let (kube, ledger) = (estate.kube().clone(), &args.contexts.ledger);
    let (engine, records) = batch::start(kube, ledger, clouds, &args.ladder).await?;
    estate.configure(&engine, &args.sweep);
    estate.reserve(&records);
    let sweeper = match sweeps {
        true => Some(args.sweeper(&estate, &engine, cutoff).await?),
        false => None,
    };

    let stale = clusters::stale(&engine.fleet.inventory(), &records, &scope, cutoff);
    let settings = sweeper.as_ref().map(|sweeper| &sweeper.settings);
    engine.configure(|options| {
        options.dns_zones = settings.map(Settings::zone_ids).unwrap_or_default();
    });
    if let Some(name) = &args.dns_zone_rg_name {
        let swept = sweeper.iter().map(Sweeper::identity);
        preflight::check_dns_group(&engine, name, stale.iter().chain(swept)).await?;
    }
    let batch = clusters::batch(&args, engine, &stale, &records, &elsewhere, settings).await?;

    let mut pass = Pass {
        estate: &estate,
        scope: &scope,
        batch: &batch,
        stale: &stale,
        sweeper,
        cutoff,
    };
    let limits = |signal| Limits {
        budget: args.budget,
        signal,
    };
    if !dry_run {
        batch.require_permissions().await?;
        if patterns.sweeps_groups() || !records.is_empty() {
            preflight::require_ledger_access(&batch.engine).await?;
        }
        let may_delete = !batch.is_idle() || pass.sweeper.is_some() || !records.is_empty();
        if may_delete && ui::must_ask(args.consent.yes) {
            let (plan, _) = pass.run(true, &limits(CancellationToken::new())).await?;
            ui::confirm(&plan.body())?;
        }
    }
    let (report, exit) = pass.run(dry_run, &limits(stop_on_signal()?)).await?;
    batch::back_up(&batch.engine.ledger).await;
    args.publish(&report, directory.as_ref())?;
    Ok(exit)
}
