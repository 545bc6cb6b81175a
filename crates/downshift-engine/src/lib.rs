//! The one loop: read, diagnose, plan, act, and go round until the cluster is gone.

mod above;
mod choose;
mod clouds;
mod fate;
mod history;
mod last_write;
mod leaks;
mod look;
mod outcome;
mod owners;
mod preview;
mod reading;
mod remember;
mod run;
mod settle;
mod shared;
mod standalone;
mod survey;
mod swept;
mod verify;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

pub use above::{Errand, Purpose, Reached};
pub use choose::{Known, find, known_clusters};
pub use clouds::{Clouds, NoCloud};
use downshift_core::approval::Approval;
use downshift_core::ledger::{DestroyIntent, Record};
use downshift_core::model::{ClusterName, Identity, Inventory, Object};
use downshift_core::plan::{self, Policy};
use downshift_core::platform::Teardown;
use downshift_core::resource::{CloudId, Resource};
use downshift_core::view::{self, View};
use downshift_kube::{ApiServer, FirstLists, Fleet, Kube, KubeError, Ledger};
pub use downshift_schedule::Grace;
use downshift_schedule::Line;
pub use fate::{Fate, Settled};
use jiff::{SignedDuration, Timestamp};
pub use leaks::Settling;
pub use look::{Look, Looking};
pub use outcome::{Ending, Event, Kept, Leak, Outcome, Reporter, Stripped};
use parking_lot::{Mutex, RwLock};
pub use preview::{Company, Planned, Preview, Prospect};
pub use reading::READ_FRESH_FOR;
use reading::Reading;
pub use standalone::Standalone;
pub use swept::SweptPage;
use tokio::time::sleep;

/// Tells the time of day. Waits are timed by Tokio.
pub type WallClock = Box<dyn Fn() -> Timestamp + Send + Sync>;

pub struct Engine<K = Kube> {
    pub kube: K,
    pub fleet: Arc<Fleet>,
    pub ledger: Ledger,
    clouds: Arc<dyn Clouds>,
    clock: WallClock,
    slots: Line,
    turns: settle::Turns,
    approval: OnceLock<Arc<Approval>>,
    options: RwLock<Options>,
    roster: owners::Roster,
    /// What was listed for runs that have not begun.
    expected: Mutex<HashMap<ClusterName, Reading>>,
    /// The names of all that were expected.
    company: RwLock<Vec<ClusterName>>,
}

/// What holds for every run and every settling of one engine.
#[derive(Default)]
pub struct Options {
    /// The subcommand, for receipts.
    pub command: String,
    pub delete_guest_data: bool,
    /// Whether a record that came back from the ledger's copy is grounds for a deletion.
    pub trusts_copy: bool,
    /// No group of one of these names is deleted.
    pub kept_groups: Vec<String>,
    /// The zones in which the user asked for dead clusters' records to go.
    pub dns_zones: Vec<CloudId>,
    /// The other management clusters that the user named.
    pub other_contexts: Arc<[(Kube, Ledger)]>,
    /// Their NodePools, watched.
    pub other_pools: Vec<Arc<Fleet>>,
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

impl Job {
    fn overrides_hold(&self, record: Option<&Record>) -> bool {
        self.policy.override_hold || record.is_some_and(|record| record.hold_overridden)
    }

    /// Whether the cluster's own word, or the user's, is later than that of a restored record.
    fn outdates_copy(&self, view: &View) -> bool {
        let is_named = (self.teardown.as_ref()).is_some_and(|it| !it.yields_to_earlier);
        is_named || view.hosted_cluster.is_some()
    }

    fn destroys_guest(&self) -> bool {
        self.teardown.is_some() && self.policy.destroy.is_some_and(|it| it.guest_cleanup)
    }
}

#[derive(Debug, Clone)]
pub struct TeardownJob {
    pub choices: Teardown,
    pub intent: DestroyIntent,
    /// Whether the choices of an unfinished destroy stand, such as its wish to keep the group.
    pub yields_to_earlier: bool,
    /// How long deleting the infrastructure may take.
    pub time_limit: Option<SignedDuration>,
}

impl<K: ApiServer> Engine<K> {
    pub fn new(
        kube: K,
        fleet: Fleet,
        ledger: Ledger,
        clouds: Arc<dyn Clouds>,
        clock: WallClock,
        concurrency: usize,
    ) -> Self {
        Self {
            kube,
            fleet: Arc::new(fleet),
            ledger,
            clouds,
            clock,
            slots: Line::new(concurrency),
            turns: settle::Turns::default(),
            approval: OnceLock::new(),
            options: RwLock::default(),
            roster: owners::Roster::default(),
            expected: Mutex::default(),
            company: RwLock::default(),
        }
    }

    fn now(&self) -> Timestamp {
        (self.clock)()
    }

    /// What the watches know of one cluster.
    pub fn excerpt(&self, cluster: &ClusterName) -> Inventory {
        view::excerpt(&self.fleet.inventory(), cluster)
    }

    /// Lets the runs of `jobs` start from the lists that the watches began with, and share other lists.
    pub fn expect(&self, jobs: &[Job], lists: &FirstLists) {
        let reading = |job: &Job| {
            (
                job.cluster.name.clone(),
                Reading::after(lists, &job.cluster),
            )
        };
        *self.expected.lock() = jobs.iter().map(reading).collect();
        *self.company.write() = jobs.iter().map(|it| it.cluster.name.clone()).collect();
    }

    /// The expected clusters whose HostedCluster is being deleted.
    fn deleting_company(&self) -> Vec<Arc<Object>> {
        let (company, inventory) = (self.company.read(), self.fleet.inventory());
        let present = company.iter().filter_map(|it| inventory.hosted_cluster(it));
        present.filter(|it| it.is_deleting()).cloned().collect()
    }

    /// The NodePools of every context.
    pub fn pools(&self) -> Vec<Arc<Fleet>> {
        let mut pools = self.options.read().other_pools.clone();
        pools.push(self.fleet.clone());
        pools
    }

    pub fn configure(&self, change: impl FnOnce(&mut Options)) {
        change(&mut self.options.write());
    }

    /// From now on it deletes nothing that `approval` lacks. Nothing widens that again.
    pub fn confine_to(&self, approval: Arc<Approval>) {
        self.approval.get_or_init(|| approval);
    }

    /// Whether it removes a third party's finalizer that the saved plan does not.
    fn is_unapproved(&self, step: &plan::Step) -> bool {
        let stripping = self.approval.get().zip(step.third_party.as_ref());
        stripping.is_some_and(|(it, finalizer)| !it.allows_stripping(finalizer, &step.object))
    }

    /// Whether the watches show the cluster protected or held.
    fn is_withheld(&self, cluster: &Identity, policy: &Policy) -> bool {
        let inventory = self.excerpt(&cluster.name);
        plan::is_held_or_protected(&View::new(&inventory, cluster), policy, self.now())
    }

    /// Does `work`, and drops it as soon as the watches show the cluster protected or held. Work in
    /// the cloud can take an hour, and a protection must not wait for its end.
    async fn unless_withheld<T>(
        &self,
        cluster: &Identity,
        policy: &Policy,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let listener = self.fleet.listen(Some(&cluster.name));
        let withheld = async {
            while !self.is_withheld(cluster, policy) {
                listener.changed().await;
                sleep(run::SETTLE_DOWN).await;
            }
        };
        tokio::select! {
            biased;
            () = withheld => None,
            done = work => Some(done),
        }
    }

    /// What a job sets out to delete besides what finalizers guard.
    async fn to_destroy(
        &self,
        job: &Job,
        cluster: &Identity,
        record: Option<&Record>,
    ) -> Result<Option<(Vec<Resource>, DestroyIntent)>, KubeError> {
        let Some(teardown) = &job.teardown else {
            return Ok(None);
        };
        if let Some(Record {
            destroy: Some(earlier),
            entries,
            ..
        }) = record.filter(|_| teardown.yields_to_earlier)
        {
            let resources = entries.iter().map(|entry| entry.resource.clone());
            return Ok(Some((
                resources.filter(Resource::is_infrastructure).collect(),
                earlier.clone(),
            )));
        }
        let infrastructure = cluster
            .rules()
            .infrastructure(&self.owner(cluster).await?, &teardown.choices);
        Ok(Some((infrastructure, teardown.intent.clone())))
    }
}
