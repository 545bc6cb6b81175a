//! The engine, wired to the clouds that this build knows.

use std::ops::Deref;
use std::sync::Arc;

pub use downshift_engine::{
    Ending, Event, Fate, Job, Known, Leak, Outcome, Preview, Reporter, Settled, Settling,
    TeardownJob, find, known_clusters,
};
use downshift_kube::{Fleet, Kube, Ledger};
use jiff::Timestamp;

pub use crate::clouds::Clouds;

pub struct Engine {
    engine: downshift_engine::Engine,
    pub clouds: Arc<Clouds>,
}

impl Engine {
    pub async fn start(
        kube: Kube,
        ledger_namespace: &str,
        clouds: Clouds,
        concurrency: usize,
    ) -> Self {
        let (fleet, ledger) = (
            Fleet::watch(&kube).await,
            Ledger::new(&kube, ledger_namespace),
        );
        let (clouds, clock) = (
            Arc::new(clouds.with_kubevirt(&kube)),
            Box::new(Timestamp::now),
        );
        Self {
            engine: downshift_engine::Engine::new(
                kube,
                fleet,
                ledger,
                clouds.clone(),
                clock,
                concurrency,
            ),
            clouds,
        }
    }
}

impl Deref for Engine {
    type Target = downshift_engine::Engine;

    fn deref(&self) -> &Self::Target {
        &self.engine
    }
}
