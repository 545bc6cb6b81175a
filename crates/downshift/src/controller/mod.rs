//! The controller. Every replica watches the fleet; the one that holds the Lease does the rest.
//!
//! ```text
//!          ┌─> publisher ──> conditions ─┐
//! watches ─┤                             ├─> Events, metrics
//!          └─> supervisor ─> the loop ───┘
//! ledger ─┬────────^
//!         └─> keeper ─> deleted records, the ledger's copy, old receipts
//! ```

mod attempt;
mod backlog;
mod conditions;
mod duty;
mod election;
mod events;
mod journal;
mod keeper;
mod logs;
mod metrics;
mod outage;
mod progress;
mod publisher;
mod queue;
mod records;
mod retry;
mod server;
mod shard;
mod supervisor;

use std::sync::Arc;
use std::time::Duration;

use downshift_core::diagnosis::Clock;
use downshift_core::model::{KINDS, Kind};
use downshift_core::plan::Policy;
use downshift_kube::{Lease, Register};
use jiff::{SignedDuration, Timestamp};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::election::{Election, Tenure};
use self::events::Events;
pub use self::logs::LogArgs;
use self::metrics::Metrics;
pub use self::server::{Endpoints, serve};
pub use self::shard::Shard;
use crate::engine::Engine;
use crate::exit::{Failure, Result};

/// Diagnoses depend on the time as well as on objects, so they are made at least this often.
const TICK: Duration = Duration::from_secs(1);
/// Lets a burst of changes land before looking at it.
const SETTLE_DOWN: Duration = Duration::from_millis(25);
/// With the Lease's release, well inside a pod's 30 s of grace.
const WIND_DOWN: Duration = Duration::from_secs(10);

pub struct Controller {
    engine: Engine,
    settings: Settings,
    metrics: Metrics,
    register: Register,
}

pub struct Settings {
    pub shard: Shard,
    pub policy: Policy,
    pub stall_after: SignedDuration,
}

impl Settings {
    fn clock(&self, now: Timestamp) -> Clock {
        Clock {
            now,
            stall_after: self.stall_after,
            watch: None,
        }
    }
}

/// What the tasks of one spell as leader share.
#[derive(Clone)]
struct Term {
    controller: Arc<Controller>,
    tenure: Tenure,
    events: Events,
    /// Asks for an orderly end. Losing the Lease does not ask.
    stop: CancellationToken,
}

impl Controller {
    pub fn new(engine: Engine, settings: Settings) -> Arc<Self> {
        engine.ledger.warn_through(|line| tracing::warn!("{line}"));
        Arc::new(Self {
            register: Register::new(&engine.kube, engine.ledger.namespace()),
            engine,
            settings,
            metrics: Metrics::new(),
        })
    }

    /// Leads whenever it holds the Lease, until `stop`.
    pub async fn run(self: Arc<Self>, lease: Lease, stop: &CancellationToken) -> Result<()> {
        let mut election = Election::new(lease, self.metrics.lease_errors.clone());
        // Outside any term: the Lease goes with the ledger's namespace, just when the records do.
        let (mut watching, controller) = (JoinSet::new(), self.clone());
        watching.spawn(async move { controller.register.watch().await });
        let mut ended = Ok(());
        while ended.is_ok()
            && let Some(tenure) = stop.run_until_cancelled(election.win()).await
        {
            tracing::info!("leading");
            self.metrics.begin_term();
            tokio::select! {
                biased;
                why = election.hold(&tenure) => tracing::warn!(why, "lost the Lease; standing by"),
                led = self.lead(&tenure, stop) => ended = led,
            }
            tenure.end();
            self.metrics.end_term();
        }
        election.resign().await;
        ended
    }

    async fn lead(self: &Arc<Self>, tenure: &Tenure, stop: &CancellationToken) -> Result<()> {
        let (events, delivery) = Events::new(self.clone());
        let term = Term {
            controller: self.clone(),
            tenure: tenure.clone(),
            events,
            stop: stop.clone(),
        };
        let mut tasks = JoinSet::new();
        tasks.spawn(tenure.guard(delivery));
        tasks.spawn(tenure.guard(publisher::run(term.clone())));
        tasks.spawn(tenure.guard(keeper::run(term.clone())));
        tasks.spawn(tenure.guard(keeper::prune(term.clone())));
        tasks.spawn(tenure.guard(supervisor::run(term)));
        let all_end = async {
            while let Some(ended) = tasks.join_next().await {
                ended.map_err(|error| Failure::failed(format_args!("a task died: {error}")))?;
            }
            Ok(())
        };
        let out_of_time = async {
            stop.cancelled().await;
            sleep(WIND_DOWN).await;
        };
        tokio::select! {
            ended = all_end => ended,
            () = out_of_time => Ok(()),
        }
    }

    /// The kinds whose watches are not current, each with the reason.
    fn gaps(&self) -> Vec<(&'static Kind, String)> {
        let inventory = self.engine.fleet.inventory();
        let gap = |kind| Some((kind, inventory.gap(kind, "")?.to_owned()));
        KINDS.iter().filter_map(gap).collect()
    }

    /// Without the CRD, or with a broken watch, every HostedCluster would look deleted or unchanged.
    fn sees_hosted_clusters(&self) -> bool {
        let inventory = self.engine.fleet.inventory();
        inventory.gap(&Kind::HOSTED_CLUSTER, "").is_none()
            && self.engine.kube.require_hypershift().is_ok()
    }
}
