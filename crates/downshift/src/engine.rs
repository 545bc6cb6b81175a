//! The engine, wired to the clouds that this build knows.

use std::ops::Deref;
use std::sync::Arc;

pub use downshift_engine::{
    Company, Ending, Event, Fate, Job, Known, Leak, Look, Looking, Outcome, Planned, Preview,
    Prospect, Reporter, Settled, Settling, TeardownJob, find, known_clusters,
};
use downshift_kube::{Fleet, Kube};
use downshift_kubevirt::KubeVirt;
use jiff::Timestamp;

use crate::args::LedgerArgs;
pub use crate::clouds::Clouds;
use crate::invocation;

pub struct Engine {
    engine: downshift_engine::Engine,
    pub clouds: Arc<Clouds>,
}

impl Engine {
    /// With every control plane watched.
    pub async fn start(kube: Kube, ledger: &LedgerArgs, clouds: Clouds, slots: usize) -> Self {
        let (fleet, _) = Fleet::watch(&kube).await;
        Self::over(kube, fleet, ledger, clouds, slots).await
    }

    pub async fn over(
        kube: Kube,
        fleet: Fleet,
        ledger: &LedgerArgs,
        mut clouds: Clouds,
        slots: usize,
    ) -> Self {
        let ledger = ledger.on(&kube);
        if let Some(map) = &clouds.map {
            map.read_identities(&kube).await;
        }
        clouds.kubevirt = Some(Arc::new(KubeVirt(kube.clone())));
        let (clouds, clock) = (Arc::new(clouds), Box::new(Timestamp::now));
        let engine =
            downshift_engine::Engine::new(kube, fleet, ledger, clouds.clone(), clock, slots);
        engine.configure(|options| options.command = invocation::subcommand());
        Self { engine, clouds }
    }
}

impl Deref for Engine {
    type Target = downshift_engine::Engine;

    fn deref(&self) -> &Self::Target {
        &self.engine
    }
}
