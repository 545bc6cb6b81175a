use clap::Subcommand;
use downshift_core::azure::Teardown;
use downshift_core::ledger::{DestroyIntent, Record};
use downshift_core::model::{Identity, Inventory, Layer, Platform};
use downshift_core::view::View;
use jiff::{SignedDuration, Timestamp, Zoned};

use super::destroy::{azure_job, group_name};
use crate::args::{CloudArgs, ConsentArgs, KubeArgs, LadderArgs, OutputArgs, ScopeArgs};
use crate::batch::{self, Batch, Chosen};
use crate::engine::TeardownJob;
use crate::exit::{Exit, Failure, Result};
use crate::{time, ui};

/// Delete everything that has outlived its time to live
#[derive(Debug, Subcommand)]
pub enum Command {
    Azure(Args),
}

/// Destroy every stale Azure cluster, all at once
///
/// The namespace defaults to `clusters`. DRY_RUN=true in the environment is --dry-run.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// How old a cluster must be, as `4h` or `4 hours ago`
    #[arg(
        long,
        value_name = "AGE",
        env = "CLUSTER_TTL",
        allow_hyphen_values = true
    )]
    ttl: Option<String>,
    /// How long each phase may take; a bare number is seconds
    #[arg(long, value_name = "DURATION", env = "PHASE1_TIMEOUT", default_value = "4h", value_parser = time::budget)]
    budget: SignedDuration,
    /// The resource group of the public DNS zone, on which each cluster has a role
    #[arg(long, value_name = "GROUP", value_parser = group_name)]
    dns_zone_rg_name: Option<String>,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    consent: ConsentArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    ladder: LadderArgs,
    #[command(flatten)]
    cloud: CloudArgs,
    #[command(flatten)]
    kube: KubeArgs,
}

impl Args {
    fn cutoff(&self) -> Result<Timestamp> {
        let ttl = self.ttl.as_deref().ok_or_else(|| {
            Failure::bad_input("no time to live was given; pass --ttl 4h, or set CLUSTER_TTL")
        })?;
        time::cutoff(ttl, &Zoned::now()).map_err(|why| {
            Failure::bad_input(format_args!("cannot use the time to live {ttl:?}: {why}"))
        })
    }

    fn is_dry_run(&self) -> Result<bool> {
        let set = std::env::var_os("DRY_RUN").unwrap_or_default();
        let set = set.to_string_lossy();
        let asked = time::switch(&set)
            .map_err(|why| Failure::bad_input(format_args!("cannot use DRY_RUN={set:?}: {why}")))?;
        Ok(asked || self.consent.dry_run)
    }
}

/// The stale HostedClusters, and the destroys that were cut short after theirs had gone.
fn stale(inventory: &Inventory, records: &[Record], cutoff: Timestamp) -> Vec<Identity> {
    let clusters = inventory
        .all_of(Layer::HostedCluster)
        .filter_map(|object| object.identity());
    let old = clusters.filter(|cluster| cluster.created.is_some_and(|created| created < cutoff));
    let unfinished = records.iter().filter(|record| {
        record.destroy.is_some() && View::new(inventory, &record.cluster).is_gone()
    });
    old.chain(unfinished.map(|record| &record.cluster))
        .cloned()
        .collect()
}

pub async fn run(Command::Azure(args): Command) -> Result {
    let (cutoff, dry_run) = (args.cutoff()?, args.is_dry_run()?);
    let clouds = args.cloud.load_for_azure()?;
    let kube = args.kube.connect().await?;
    let scope = args.scope.resolve(&kube, Some("clusters")).await?;
    let (engine, records) = batch::start(kube, &args.kube.ledger, clouds, &args.ladder).await?;

    let mut clusters = stale(&engine.fleet.inventory(), &records, cutoff);
    clusters.retain(|cluster| scope.includes(&cluster.name));
    let (on_azure, elsewhere): (Vec<_>, Vec<_>) = clusters
        .into_iter()
        .partition(|cluster| cluster.platform == Platform::Azure);
    let teardown = TeardownJob {
        choices: Teardown {
            dns_zone_group: args.dns_zone_rg_name.clone(),
            ..Teardown::default()
        },
        intent: DestroyIntent::default(),
        yields_to_earlier: true,
    };
    let jobs = on_azure
        .into_iter()
        .map(|cluster| azure_job(cluster, &args.ladder, true, teardown.clone()));
    let mut batch = Batch::check(engine, jobs.collect(), &records, Chosen::InBulk).await?;
    for cluster in elsewhere {
        let why = format!("it is on platform {}, not Azure", cluster.platform);
        batch.skip(cluster, why);
    }

    if dry_run {
        ui::print_plans(&batch.preview().await?, args.output.output)?;
        return Ok(Exit::Done);
    }
    batch.require_permissions().await?;
    if !batch.is_idle() && ui::must_ask(&args.consent) {
        ui::confirm(&ui::plans_text(&batch.preview().await?))?;
    }
    let stop = batch::stop_on_signal()?.child_token();
    let budget = tokio::spawn({
        let stop = stop.clone();
        async move {
            tokio::time::sleep(args.budget.unsigned_abs()).await;
            ui::note(format_args!(
                "the budget of {:#} is spent; stopping",
                args.budget
            ));
            stop.cancel();
        }
    });
    let outcomes = batch.run(&stop).await;
    budget.abort();
    let exit = batch::exit_of(&outcomes);
    ui::print_summary(&outcomes, exit, args.output.output)?;
    Ok(exit)
}
