mod clusters;
mod phases;

use std::path::PathBuf;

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
use crate::batch::{self, Batch, Chosen};
use crate::engine::Engine;
use crate::exit::{Exit, Failure, Result};
use crate::report::{Clusters, Directory, Phase, PhaseName, Report};
use crate::signal::stop_on_signal;
use crate::sweeping::{Estate, Limits, Sweeper};
use crate::{preflight, ui};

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
        engine: &'a Engine,
        cutoff: Timestamp,
    ) -> Result<Sweeper<'a>> {
        let mut sweeper = Sweeper::new(estate, engine, &self.sweep, cutoff).await?;
        let settings = &mut sweeper.settings;
        for zone in &self.dns_zone {
            let id = sweep::zone_id(&settings.subscription, zone)?;
            settings.zones.push(id);
        }
        let group = self.dns_zone_rg_name.as_ref();
        settings.dns_zone_group =
            group.and_then(|it| ArmId::group(&settings.subscription, it).ok());
        Ok(sweeper)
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
            let ending = Ending::FailedClosed { why: why.clone() };
            let phase = Phase::since(started, PhaseName::Clusters, args.budget, ending);
            let report = Report {
                dry_run,
                exit_code: Exit::Failed,
                started,
                ended: Timestamp::now(),
                cutoff,
                clusters: Clusters::Ran(Vec::new()),
                phases: vec![phase],
            };
            directory.map(|it| it.write(&report)).transpose()?;
            return Err(Failure::failed(format_args!("{why}; nothing was changed")));
        }
    };
    let scope = args.scope.resolve(estate.kube(), Some("clusters")).await?;
    let (kube, ledger) = (estate.kube().clone(), &args.contexts.ledger);
    let mut batch = Batch::start(kube, ledger, clouds, &args.ladder, Chosen::InBulk).await?;
    let engine = batch.engine.clone();
    estate.configure(&engine, &args.sweep);
    estate.reserve(&batch.records);
    let sweeper = match sweeps {
        true => Some(args.sweeper(&estate, &engine, cutoff).await?),
        false => None,
    };

    let stale = clusters::stale(&engine.fleet.inventory(), &batch.records, &scope, cutoff);
    let settings = sweeper.as_ref().map(|sweeper| &sweeper.settings);
    engine.configure(|options| {
        options.dns_zones = settings.map(Settings::zone_ids).unwrap_or_default();
    });
    if let Some(name) = &args.dns_zone_rg_name {
        let swept = sweeper.iter().map(Sweeper::identity);
        preflight::check_dns_group(&engine, name, stale.iter().chain(swept)).await?;
    }
    clusters::admit(&mut batch, &args, &stale, &elsewhere, settings).await?;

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
        preflight::require_permissions(&engine, &batch.jobs).await?;
        let has_records = !batch.records.is_empty();
        if patterns.sweeps_groups() || has_records {
            preflight::require_ledger_access(&engine).await?;
        }
        let may_delete = !batch.jobs.is_empty() || pass.sweeper.is_some() || has_records;
        if may_delete && ui::must_ask(args.consent.yes) {
            let plan = pass.run(true, &limits(CancellationToken::new())).await?;
            ui::confirm(plan.body())?;
        }
    }
    let report = pass.run(dry_run, &limits(stop_on_signal()?)).await?;
    batch::back_up(&engine.ledger).await;
    // The files come first, since stdout may block; failing to write them loses no result.
    let written = directory.map(|it| it.write(&report)).transpose();
    ui::print(args.output.output, &report, || report.text())?;
    if let Some(page) = written? {
        ui::note(format_args!("the report is in {}", page.display()));
    }
    Ok(report.exit_code)
}
