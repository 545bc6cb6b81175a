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

use super::reading::{Choice, ReadArgs, Reading, Report, Reports};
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

enum Source {
    Dump,
    Cluster(Kube),
    ClusterAndCloud(Box<Engine>),
}

impl Source {
    async fn open(args: &Args) -> Result<(Self, Reading)> {
        if let Some(path) = &args.read.from {
            return Ok((Self::Dump, Reading::dumped(path)?));
        }
        let clouds = args.cloud.load()?;
        let kube = args.read.kube.connect().await?;
        if !clouds.has_azure() && !args.cloud.aws.is_given() {
            let reading = Reading::live(kube.snapshot().await);
            return Ok((Self::Cluster(kube), reading));
        }
        let ledger = &args.read.kube.ledger.ledger_namespace;
        let engine = Engine::start(kube, ledger, clouds, CLUSTERS_AT_ONCE).await;
        let reading = Reading::live(engine.fleet.inventory().clone());
        Ok((Self::ClusterAndCloud(Box::new(engine)), reading))
    }

    /// One cluster's objects, with whatever else holds its namespace once that is terminating.
    async fn excerpt(&self, reading: &Reading, cluster: &Identity) -> Inventory {
        let mut inventory = view::excerpt(&reading.inventory, &cluster.name);
        let kube = match self {
            Self::Dump => return inventory,
            Self::Cluster(kube) => kube,
            Self::ClusterAndCloud(engine) => &engine.kube,
        };
        let namespace = View::new(&inventory, cluster).namespace().cloned();
        if let Some(namespace) = namespace.filter(|object| object.is_deleting()) {
            kube.scan(&mut inventory, &namespace.name).await;
        }
        inventory
    }

    /// Why the cloud is not to be asked about this cluster.
    fn unasked(&self, view: &View) -> Option<&'static str> {
        match self {
            Self::Dump => Some("the cloud was not asked, as it never is with --from"),
            _ if view.is_live() => {
                Some("the cloud was not asked, as it never is about a live cluster")
            }
            Self::Cluster(_) => Some("the cloud was not asked, for want of credentials"),
            Self::ClusterAndCloud(_) => None,
        }
    }

    /// `Err` with the reason if credentials were given and were of no use.
    async fn ask_cloud(
        &self,
        view: &View<'_>,
        clock: Clock,
    ) -> std::result::Result<Findings, String> {
        let Self::ClusterAndCloud(engine) = self else {
            return Ok(Findings::default());
        };
        if view.is_live() {
            return Ok(Findings::default());
        }
        engine
            .clouds
            .of(view.cluster)
            .map_err(|why| why.to_string())?;
        let job = Job {
            cluster: view.cluster.clone(),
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

    async fn explain(&self, reading: &Reading, cluster: &Identity, clock: Clock) -> Explanation {
        let inventory = self.excerpt(reading, cluster).await;
        let view = View::new(&inventory, cluster);
        let mut report = Report::new(&view, clock, &reading.gaps);
        let mut unasked = self.unasked(&view).map(str::to_owned);
        let findings = self.ask_cloud(&view, clock).await.unwrap_or_else(|why| {
            let gap = format!("the cloud's view is missing: {why}");
            report.diagnosis.gaps.push(gap.clone());
            unasked = Some(gap);
            Findings::default()
        });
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

pub async fn run(args: Args) -> Result {
    let choice = Choice::new(&args.read)?;
    let (source, reading) = Source::open(&args).await?;
    let clock = reading.clock(&args.read.stall);
    let clusters = choice.resolve(&reading)?;
    let explanations: Vec<_> = stream::iter(&clusters)
        .map(|cluster| source.explain(&reading, cluster, clock))
        .buffered(CLUSTERS_AT_ONCE)
        .collect()
        .await;
    let result = Reports {
        clusters: &explanations,
        as_of: reading.now,
        gaps: &reading.gaps,
    };
    let page = || render::page(&explanations, &reading, &args).into_text();
    ui::print(args.read.output.output, &result, page)?;
    Ok(Exit::Done)
}
