//! `deprovision azure`.

mod clusters;
mod phases;

use downshift_azure::sweep::{self, Settings};
use downshift_core::azure::ArmId;
use jiff::Timestamp;

use self::phases::Pass;
use super::{Common, Sweeps, pass};
use crate::args::values::group_name;
use crate::args::{AzureOnlyArgs, SweepArgs};
use crate::batch::{Batch, Chosen};
use crate::engine::Engine;
use crate::exit::Result;
use crate::preflight;
use crate::sweeping::{Estate, Limits, Sweeper};

/// Destroy every stale Azure cluster, sweep orphaned groups and DNS records, and settle the ledger
///
/// Groups are swept only with --group-pattern or --preset, and DNS records only with --dns-zone.
/// DRY_RUN=true in the environment is --dry-run.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The resource group of the public DNS zone, on which each cluster has a role
    #[arg(long, value_name = "GROUP", value_parser = group_name)]
    dns_zone_rg_name: Option<String>,
    /// A public zone in which to delete dead clusters' records; may be repeated
    #[arg(long, value_name = "GROUP/ZONE")]
    dns_zone: Vec<String>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    sweep: SweepArgs,
    #[command(flatten)]
    cloud: AzureOnlyArgs,
}

impl Args {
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

pub async fn run(mut args: Args) -> Result {
    let (cutoff, patterns) = (args.sweep.cutoff()?, args.sweep.patterns()?);
    let clouds = args.cloud.load()?;
    let (procedure, common) = (args.common.start(cutoff)?, &args.common);
    let estate = Estate::connect(&common.contexts).await?;
    // Every phase rests on these lists.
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
        Err(why) => return super::fail_closed(&procedure, &why),
    };
    let scope = common
        .scope
        .resolve(estate.kube(), Some("clusters"))
        .await?;
    let (kube, ledger) = (estate.kube().clone(), &common.contexts.ledger);
    let mut batch = Batch::start(kube, ledger, clouds, &common.ladder, Chosen::InBulk).await?;
    let engine = batch.engine.clone();
    estate.configure(&engine);
    estate.reserve(&batch.records);
    let sweeper = match sweeps {
        true => Some(args.sweeper(&estate, &engine, cutoff).await?),
        false => None,
    };

    let stale = pass::stale(&engine.fleet.inventory(), &batch.records, &scope, cutoff);
    let settings = sweeper.as_ref().map(|sweeper| &sweeper.settings);
    engine.configure(|options| {
        options.kept_groups.clone_from(&args.sweep.keep_group);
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
    };
    let sweeps = match sweeps {
        _ if patterns.sweeps_groups() => Sweeps::Recorded,
        true => Sweeps::DnsOnly,
        false => Sweeps::None,
    };
    let pass = async |dry_run, limits: &Limits| pass.run(dry_run, limits).await;
    procedure.follow(super::setting(&batch, sweeps), pass).await
}
