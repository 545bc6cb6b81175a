//! The engine, wired to the clouds that this build knows.

use std::ops::Deref;
use std::sync::Arc;

pub use downshift_engine::{
    Company, Ending, Event, Fate, Job, Known, Leak, Look, Looking, Outcome, Planned, Preview,
    Prospect, Reporter, Settled, Settling, TeardownJob, find, known_clusters,
};
use downshift_kube::{Fleet, Kube, Ledger};
use downshift_kubevirt::KubeVirt;
use jiff::Timestamp;

use crate::args::LedgerArgs;
pub use crate::clouds::Clouds;
use crate::{invocation, ui};

pub struct Engine {
    engine: downshift_engine::Engine,
    pub clouds: Arc<Clouds>,
}

/// The ledger of a command that writes to it.
pub fn open_ledger(kube: &Kube, args: &LedgerArgs) -> Ledger {
    let ledger = args.on(kube);
    ledger.warn_through(|line| ui::note(format_args!("warning: {line}")));
    ledger
}

impl Engine {
    /// With every control plane watched.
    pub async fn start(kube: Kube, ledger: &LedgerArgs, clouds: Clouds, slots: usize) -> Self {
        let fleet = Fleet::watch(&kube).await;
        Self::over(kube, fleet, ledger, clouds, slots).await
    }

    pub async fn over(
        kube: Kube,
        fleet: Fleet,
        ledger: &LedgerArgs,
        mut clouds: Clouds,
        slots: usize,
    ) -> Self {
        let ledger = open_ledger(&kube, ledger);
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
