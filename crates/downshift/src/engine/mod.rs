//! The one loop: read, diagnose, plan, act, and go round until the cluster is gone.

mod clouds;
mod dns;
mod execute;
mod kubevirt;
mod leaks;
mod outcome;
mod preview;
mod run;
mod settle;
mod swept;
mod verify;

use std::sync::Arc;
use std::time::Duration;

use downshift_core::azure::Teardown;
use downshift_core::ledger::DestroyIntent;
use downshift_core::model::{ClusterName, Identity, Inventory};
use downshift_core::plan::Policy;
use downshift_core::proof::Owner;
use downshift_core::view;
use downshift_kube::{Fleet, Kube, KubeError, Ledger};
use jiff::SignedDuration;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::Instant;

pub use clouds::Clouds;
pub use leaks::{Fate, Settled, Settling};
pub use outcome::{Ending, Event, Leak, Outcome, Reporter};
pub use preview::Preview;
pub use swept::SweptPage;

/// The other HostedClusters are listed afresh for every proof of ownership; proofs made within this
/// time share one list.
const ROSTER_FRESH_FOR: Duration = Duration::from_secs(2);

pub struct Engine {
    pub kube: Kube,
    pub fleet: Fleet,
    pub ledger: Ledger,
    pub clouds: Clouds,
    slots: Semaphore,
    roster: Mutex<Option<(Instant, Arc<[Identity]>)>>,
}

/// One cluster to see to its end.
#[derive(Debug, Clone)]
pub struct Job {
    pub cluster: Identity,
    pub policy: Policy,
    pub stall_after: SignedDuration,
    /// Whether the run ends once the grace period has, or waits for ever.
    pub gives_up: bool,
    pub teardown: Option<TeardownJob>,
}

#[derive(Debug, Clone)]
pub struct TeardownJob {
    pub choices: Teardown,
    pub intent: DestroyIntent,
    /// Whether the choices of an unfinished destroy stand, such as its wish to keep the group.
    pub yields_to_earlier: bool,
}

impl Engine {
    pub async fn start(
        kube: Kube,
        ledger_namespace: &str,
        clouds: Clouds,
        concurrency: usize,
    ) -> Self {
        Self {
            fleet: Fleet::watch(&kube).await,
            ledger: Ledger::new(&kube, ledger_namespace),
            kube,
            clouds,
            slots: Semaphore::new(concurrency),
            roster: Mutex::default(),
        }
    }

    /// What the watches know of one cluster.
    pub fn excerpt(&self, cluster: &ClusterName) -> Inventory {
        view::excerpt(&self.fleet.inventory(), cluster)
    }

    async fn owner(&self, cluster: &Identity) -> Result<Owner, KubeError> {
        let asked = Instant::now();
        let mut roster = self.roster.lock().await;
        let everyone = match roster
            .as_ref()
            .filter(|(listed, _)| *listed + ROSTER_FRESH_FOR > asked)
        {
            Some((_, everyone)) => everyone.clone(),
            None => {
                let listed = Instant::now();
                let objects = self.kube.hosted_clusters(None).await?;
                let everyone: Arc<[_]> = objects
                    .iter()
                    .filter_map(|object| object.identity().cloned())
                    .collect();
                roster.insert((listed, everyone)).1.clone()
            }
        };
        Ok(Owner::new(cluster, everyone.iter()))
    }
}
