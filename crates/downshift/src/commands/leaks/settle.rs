use std::collections::{BTreeSet, HashSet};

use downshift_core::ledger::{Record, record_key};
use downshift_core::resource::Role;
use jiff::SignedDuration;

use crate::args::values;
use crate::args::{
    self, CloudArgs, Contexts, DataArgs, ScopeArgs, SweepArgs, kubernetes_name, reword,
};
use crate::batch::Chosen;
use crate::engine::Engine;
use crate::exit::Result;
use crate::procedure::{Procedure, ProcedureArgs, Setting};
use crate::report::{Command, Phase, Report, Status};
use crate::sweeping::{Estate, Limits, Sweeper, ledger};
use crate::{preflight, ui};

/// The default of `--concurrency`, in the commands that have it.
const CONCURRENCY: usize = 16;

/// Delete the leaks that can be proved again to be their cluster's, and close those that are gone
///
/// A group that a sweep left in the ledger is deleted only if --ttl and a pattern or preset are
/// given, and the sweep's rules find it ownerless again.
#[derive(Debug, clap::Args)]
#[command(mut_args = reword("ttl", "How old a swept group must be, as `4h`, `1d` or `4 hours ago`; read only with a pattern or preset"))]
#[command(mut_args = reword("key_pattern", "The part of a name that ties a cluster to its groups; read only with a pattern or preset"))]
#[command(mut_args = reword("allow_no_clusters", "Delete a swept group although no HostedCluster uses the subscription; read only with a pattern or preset"))]
#[command(mut_args = reword("cloud", "The Azure cloud of the swept groups; read only with a pattern or preset [default: that of the subscription's HostedClusters, or AzurePublicCloud]"))]
pub struct Args {
    /// Only the leaks of these clusters [default: all]
    #[arg(value_name = "NAME", value_parser = kubernetes_name)]
    names: Vec<String>,
    /// How long it may take; a bare number is seconds
    #[arg(long, value_name = "DURATION", default_value = "4h", value_parser = values::budget)]
    budget: SignedDuration,
    /// Also delete the leaks of records that came back from the ledger's copy, which may lack a later hold or `leaks forget`
    #[arg(long)]
    trust_copy: bool,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    procedure: ProcedureArgs,
    #[command(flatten)]
    sweep: SweepArgs,
    #[command(flatten)]
    cloud: CloudArgs,
    #[command(flatten)]
    contexts: Contexts,
}

struct Pass<'a> {
    engine: &'a Engine,
    estate: &'a Estate,
    records: Vec<Record>,
    sweeper: Option<Sweeper<'a>>,
}

impl Pass<'_> {
    async fn run(&mut self, dry_run: bool, limits: &Limits) -> Result<Phase> {
        let mut swept = None;
        if let Some(sweeper) = &mut self.sweeper {
            sweeper.settings.dry_run = dry_run;
            sweeper.settings.approval.clone_from(&limits.approval);
            let mut phase = sweeper.groups(&mut sweeper.prepare().await?, limits).await;
            let asked = sweeper.settings.only_groups.iter().flatten();
            let asked: HashSet<_> = asked.map(|id| id.as_str().to_lowercase()).collect();
            (phase.items).retain(|item| asked.contains(&item.resource.to_lowercase()));
            swept = Some(phase);
        }
        let wanted = self.records.iter().map(|it| record_key(&it.cluster));
        let wanted: HashSet<_> = wanted.collect();
        let is_wanted = |record: &Record| wanted.contains(&record_key(&record.cluster));
        let mut phase = ledger::settle(self.engine, self.estate, is_wanted, dry_run, limits).await;
        if let Some(swept) = swept {
            let told = swept.ids(&Status::ALL);
            (phase.items).retain(|item| !told.contains(&item.resource.to_lowercase()));
            if swept.failure().is_some() {
                phase.ending = swept.ending;
            }
            phase.started = swept.started;
            phase.items.extend(swept.items);
        }
        Ok(phase)
    }
}

pub async fn run(args: Args) -> Result {
    let cutoff = match args.sweep.patterns()?.sweeps_groups() {
        true => Some(args.sweep.cutoff()?),
        false => None,
    };
    let mut procedure = Procedure::new(Command::LeaksSettle, &args.procedure)?;
    procedure.budget = args.budget;
    let clouds = args.cloud.load()?;
    let estate = Estate::connect(&args.contexts).await?;
    let scope = args.scope.resolve(estate.kube(), None).await?;
    let (kube, ledger) = (estate.kube().clone(), &args.contexts.ledger);
    let start = Engine::start(kube, ledger, clouds, CONCURRENCY);
    let engine = estate.kube().unless_silent(start).await?;
    args.data.apply(&engine);
    estate.configure(&engine);
    engine.configure(|options| {
        options.kept_groups.clone_from(&args.sweep.keep_group);
        options.trusts_copy = args.trust_copy;
    });

    let mut records = engine.ledger.list().await?.records;
    records.retain(|record| {
        scope.includes_record(record)
            && (args.names.is_empty() || args.names.contains(&record.cluster.name.name))
    });
    for name in &args.names {
        let all = records.iter().map(|record| &record.cluster.name);
        if args::one_cluster(name, all.filter(|it| it.name == *name))?.is_none() {
            ui::note(format_args!("the ledger has nothing of {name}"));
        }
    }
    for held in records.extract_if(.., |record| record.held) {
        let (name, why) = (&held.cluster.name, held.why_held());
        ui::note(format_args!("{name} is left alone: {why}"));
    }
    #[cfg(feature = "aws")]
    if records.iter().any(|it| it.cluster.location.aws.is_some()) {
        match estate.other_pools().await {
            Ok(pools) => engine.configure(|it| it.other_pools = pools),
            Err(why) => ui::note(format_args!("warning: {why}; what one may use stays")),
        }
    }
    // A record whose cloud cannot be asked just stays open.
    let chosen = match args.names.is_empty() {
        true => Chosen::InBulk,
        false => Chosen::ByName,
    };
    let clusters = Vec::from_iter(records.iter().map(|it| &it.cluster));
    preflight::refusals(&engine, &clusters, chosen).await?;

    let trusted = records.iter().filter(|it| !it.restored || args.trust_copy);
    let swept: BTreeSet<_> = (trusted.flat_map(Record::open_entries))
        .filter(|entry| entry.resource.role == Role::SWEPT_GROUP)
        .filter_map(|entry| entry.resource.id.azure().cloned())
        .collect();
    let mut sweeper = None;
    if let Some(cutoff) = cutoff.filter(|_| !swept.is_empty()) {
        let made = sweeper.insert(Sweeper::new(&estate, &engine, &args.sweep, cutoff).await?);
        made.settings.only_groups = Some(swept);
    }
    let mut pass = Pass {
        engine: &engine,
        estate: &estate,
        records,
        sweeper,
    };
    let has_work = !pass.records.is_empty();
    let needed = preflight::for_the_ledger(&engine).into_iter();
    let setting = Setting {
        clouds: &engine.clouds,
        engine: Some(&engine),
        permissions: needed.filter(|_| has_work).collect(),
        asks: has_work,
    };
    let pass = async |dry_run, limits: &Limits| {
        let phase = pass.run(dry_run, limits).await?;
        Ok(Report::of_phase(
            Command::LeaksSettle,
            dry_run,
            phase.exit(),
            phase,
        ))
    };
    procedure.follow(setting, pass).await
}
