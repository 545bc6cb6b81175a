mod leaves;
mod next_command;
mod outlook;
mod render;
mod tree;

use std::time::Duration;

use downshift_core::cloud::Findings;
use downshift_core::diagnosis::{self, Clock, Link};
use downshift_core::model::{Identity, Inventory, Layer};
use downshift_core::plan::Policy;
use downshift_core::view::{self, View};
use downshift_kube::Kube;
use futures::{StreamExt, stream};
use outlook::Outlook;
use serde::Serialize;

use super::reading::{Choice, ReadArgs, Reading, Report};
use crate::args::CloudArgs;
use crate::engine::{Engine, Job};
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

struct Source {
    reading: Reading,
    /// `None` for a dump.
    kube: Option<Kube>,
    /// Only with cloud credentials.
    engine: Option<Engine>,
}

impl Source {
    async fn open(args: &Args) -> Result<Self> {
        let (mut kube, mut engine) = (None, None);
        let reading = if let Some(path) = &args.read.from {
            Reading::dumped(path)?
        } else {
            let (clouds, ledger) = (args.cloud.load()?, &args.read.kube.ledger);
            let kube = kube.insert(args.read.kube.connect().await?);
            if clouds.has_azure() || args.cloud.aws.is_given() {
                let started = Engine::start(kube.clone(), ledger, clouds, CLUSTERS_AT_ONCE).await;
                Reading::live(engine.insert(started).fleet.inventory().clone())
            } else {
                Reading::live(kube.snapshot().await)
            }
        };
        Ok(Self {
            reading,
            kube,
            engine,
        })
    }

    /// One cluster's objects, with whatever else holds its namespace once that is terminating.
    async fn excerpt(&self, cluster: &Identity) -> Inventory {
        let mut inventory = view::excerpt(&self.reading.inventory, &cluster.name);
        let namespace = View::new(&inventory, cluster).namespace().cloned();
        if let Some(kube) = &self.kube
            && let Some(namespace) = namespace.filter(|object| object.is_deleting())
        {
            kube.scan(&mut inventory, &namespace.name).await;
        }
        inventory
    }

    async fn explain(&self, cluster: &Identity, clock: Clock) -> Explanation {
        let inventory = self.excerpt(cluster).await;
        let view = View::new(&inventory, cluster);
        let mut report = Report::new(&view, clock, &self.reading.gaps);
        let not_asked = |why| Err(format!("the cloud was not asked, {why}"));
        let answer = match &self.engine {
            _ if self.reading.is_dump => not_asked("as it never is with --from"),
            _ if view.is_live() => not_asked("as it never is about a live cluster"),
            None => not_asked("for want of credentials"),
            Some(engine) => ask_cloud(engine, cluster, clock)
                .await
                .map_err(|why| format!("the cloud's view is missing: {why}"))
                .inspect_err(|gap| report.diagnosis.gaps.push(gap.clone())),
        };
        let unasked = answer.as_ref().err().cloned();
        let findings = answer.unwrap_or_default();
        let is_blocked = !report.diagnosis.causes.is_empty();
        Explanation {
            chain: diagnosis::chain(&view, clock, &findings),
            outlook: is_blocked.then(|| Outlook::new(&view, clock, &findings, unasked)),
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
    let preview = tokio::time::timeout(CLOUD_PATIENCE, engine.preview(&job)).await;
    let preview = preview.map_err(|_| "it did not answer in time".to_owned())?;
    let preview = preview.map_err(|error| error.to_string())?;
    preview.skipped.map_or(Ok(preview.findings), Err)
}

pub async fn run(args: Args) -> Result {
    let choice = Choice::new(&args.read)?;
    let source = Source::open(&args).await?;
    let reading = &source.reading;
    let clock = reading.clock(&args.read.stall);
    let clusters = choice.resolve(reading)?;
    let explanations: Vec<_> = stream::iter(&clusters)
        .map(|cluster| source.explain(cluster, clock))
        .buffered(CLUSTERS_AT_ONCE)
        .collect()
        .await;
    let page = || render::page(&explanations, reading, &args);
    ui::print(
        args.read.output.output,
        &reading.result(&explanations),
        page,
    )?;
    Ok(Exit::Done)
}
