mod leaves;
mod next_command;
mod outlook;
mod render;
mod tree;

use std::cell::Cell;
use std::time::Duration;

use downshift_core::cloud::Findings;
use downshift_core::diagnosis::{self, Clock, Link};
use downshift_core::evidence::Evidence;
use downshift_core::model::{Identity, Inventory, Layer};
use downshift_core::plan::Policy;
use downshift_core::view::{self, View};
use downshift_kube::{Hub, Kube, Upkeep};
use futures::{StreamExt, stream};
use outlook::Outlook;
use serde::Serialize;

use super::reading::{Choice, Live, ReadArgs, Reading, Report, Reports};
use crate::args::CloudArgs;
use crate::engine::{Clouds, Engine, Job};
use crate::exit::{Exit, Result};
use crate::ui;

const CLUSTERS_AT_ONCE: usize = 8;
/// The diagnosis does not need the cloud, so an outage there must not hold it back for long.
const CLOUD_PATIENCE: Duration = Duration::from_secs(45);

/// Say why a deletion is stuck: the chain of blockers, the root cause and the next step
///
/// Without a NAME, every cluster that is deleting. With cloud credentials it also shows what the
/// cloud says of each resource, unless it reads --from a dump. This changes nothing.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    read: ReadArgs,
    #[command(flatten)]
    cloud: CloudArgs,
}

#[derive(Serialize)]
struct Explanation {
    #[serde(flatten)]
    report: Report,
    chain: Vec<Link>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outlook: Option<Outlook>,
    /// Whether a deletion of the HostedCluster or of a NodePool would show.
    #[serde(skip)]
    sees_deletions: bool,
}

/// A management cluster that can be asked for more.
#[derive(Default)]
struct Source {
    /// `None` for a dump.
    kube: Option<(Kube, Hub)>,
    /// Only with cloud credentials.
    engine: Option<Engine>,
}

impl Source {
    async fn open_all(
        args: &Args,
        choice: &Choice<'_>,
        clouds: Result<Clouds>,
    ) -> Result<Vec<(Reading, Self)>> {
        if !args.read.from.is_empty() {
            return Ok(vec![(Reading::dumped(&args.read.from)?, Self::default())]);
        }
        let clouds = clouds?;
        let has_credentials =
            clouds.has_azure() || clouds.map.is_some() || args.cloud.own.aws.is_given();
        let unused = Cell::new(Some(clouds));
        let open = async |kube: Kube, hub: Hub| {
            let layers = hub.read().await;
            let live = Live::open(&args.read, &kube, Upkeep::ListOnce).await;
            let reading = live.read(&args.read, choice, &layers).await;
            let (ledger, mut engine) = (&args.read.kube.ledger, None);
            if has_credentials {
                // An engine ties its clouds to one management cluster, so each further context needs its own.
                let clouds = unused.take().map_or_else(|| args.cloud.load(), Ok)?;
                let (kube, fleet) = (kube.clone(), live.fleet);
                engine = Some(Engine::over(kube, fleet, ledger, clouds, CLUSTERS_AT_ONCE).await);
            }
            let kube = Some((kube, hub));
            Ok((reading, Self { kube, engine }))
        };
        args.read.each_context(open).await
    }

    /// One cluster's objects, with whatever else holds its namespace once that is terminating.
    async fn excerpt(&self, reading: &Reading, cluster: &Identity) -> Inventory {
        let mut inventory = view::excerpt(&reading.inventory, &cluster.name);
        let namespace = View::new(&inventory, cluster).namespace().cloned();
        if let Some((kube, _)) = &self.kube
            && let Some(namespace) = namespace.filter(|object| object.is_deleting())
        {
            kube.scan(&mut inventory, &namespace.name).await;
        }
        inventory
    }

    /// `None` for a dump, which has its own.
    async fn evidence_on(
        &self,
        reading: &Reading,
        view: &View<'_>,
        clock: Clock,
    ) -> Option<Evidence> {
        let (kube, hub) = self.kube.as_ref()?;
        let above = reading.above(view, clock, &reading.evidence);
        let has_cause = || !diagnosis::diagnose(view, clock).causes.is_empty();
        let mut evidence = match !above.is_all_that_is_left() && has_cause() {
            true => kube.evidence_on(view).await,
            false => Evidence::default(),
        };
        if above.is_busy() {
            // Like any evidence, hooks that cannot be read are done without.
            let _ = hub
                .read_hooks(&mut evidence, &above.hook_namespaces())
                .await;
            let namespaces = above.namespaces_to_read();
            let namespaces = Vec::from_iter(namespaces.iter().map(String::as_str));
            kube.read_workloads(&mut evidence, &namespaces).await;
        }
        Some(evidence)
    }

    async fn explain(&self, reading: &Reading, cluster: &Identity, args: &Args) -> Explanation {
        let clock = reading.clock(&args.read.stall);
        let inventory = self.excerpt(reading, cluster).await;
        let view = View::new(&inventory, cluster);
        let read = self.evidence_on(reading, &view, clock).await;
        let evidence = read.as_ref().unwrap_or(&reading.evidence);
        let mut report = Report::new(&view, clock, reading, evidence);
        let above = reading.above(&view, clock, evidence);
        let not_asked = |why| Err(format!("the cloud was not asked, {why}"));
        let answer = match &self.engine {
            _ if reading.is_dump => not_asked("as it never is with --from"),
            _ if above.is_all_that_is_left() => not_asked("as nothing names a resource"),
            _ if view.is_live() => not_asked("as it never is about a live cluster"),
            None => not_asked("for want of credentials"),
            Some(engine) => ask_cloud(engine, cluster, clock)
                .await
                .map_err(|why| format!("the cloud's view is missing: {why}"))
                .inspect_err(|gap| report.diagnosis.gaps.push(gap.clone())),
        };
        let unasked = answer.as_ref().err().cloned();
        let findings = answer.unwrap_or_default();
        let root = report.diagnosis.causes.first();
        Explanation {
            chain: diagnosis::chain(&view, clock, evidence, &findings),
            outlook: root.map(|it| match above.has(it) {
                true => Outlook::above(&above, it),
                false => Outlook::new(&view, clock, it, &findings, unasked),
            }),
            sees_deletions: view.hosted_cluster.is_some()
                && (view.sees_all(Layer::NodePool) || !view.node_pools.is_empty()),
            report,
        }
    }
}

/// `Err` with the reason if the credentials were of no use.
async fn ask_cloud(engine: &Engine, cluster: &Identity, clock: Clock) -> Result<Findings, String> {
    engine.clouds.of(cluster).map_err(|why| why.to_string())?;
    let job = Job {
        cluster: cluster.clone(),
        // A preview only looks, and a hold is just when one wants to know what still runs.
        policy: Policy {
            override_hold: true,
            ..Policy::PLAIN
        },
        stall_after: clock.stall_after,
        gives_up: true,
        teardown: None,
    };
    let asked = tokio::time::timeout(CLOUD_PATIENCE, engine.findings(&job)).await;
    let asked = asked.map_err(|_| "it did not answer in time".to_owned())?;
    let answer = asked.map_err(|error| error.to_string())?;
    answer.map_err(|refusal| refusal.to_string())
}

pub async fn run(args: Args) -> Result {
    let choice = Choice::new(&args.read)?;
    // A dump needs no credentials, but its suggested command names them.
    let clouds = args.cloud.load();
    let has_azure = clouds.as_ref().is_ok_and(Clouds::has_azure);
    let opened = Source::open_all(&args, &choice, clouds).await?;
    let (readings, sources): (Vec<_>, Vec<_>) = opened.into_iter().unzip();
    let mut explanations = Vec::new();
    for ((reading, source), clusters) in
        readings.iter().zip(sources).zip(choice.resolve(&readings)?)
    {
        let explained = stream::iter(&clusters).map(|it| source.explain(reading, it, &args));
        explanations.extend(
            explained
                .buffered(CLUSTERS_AT_ONCE)
                .collect::<Vec<_>>()
                .await,
        );
    }
    let result = Reports::new(&explanations, &readings);
    let is_dated_dump = readings
        .iter()
        .any(|it| it.is_dump && !it.evidence.is_undated);
    ui::print(args.read.output.output, &result, || {
        render::page(&result, is_dated_dump, &|command, context| {
            next_command::fill_in(command, context, &args, has_azure)
        })
    })?;
    Ok(Exit::Done)
}
