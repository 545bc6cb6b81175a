//! Everything outside downshift: the management cluster, its controllers, the clouds, and the truth.

mod assets;
pub mod aws;
mod build;
pub mod controllers;
pub mod meddling;
mod store;

use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::time::Duration;

use downshift_emulator::{Client, Subscription};
use downshift_kube::Stored;
use fastrand::Rng;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::{Instant, timeout_at};

pub use self::assets::{Asset, Class, DNS_GROUP, KARPENTERS_NODE, ZONE, home_group};
pub use self::build::{HOME, THIRD_PARTY, blank, described};
pub use self::store::{Store, cluster_of};
use crate::auditor::{Promise, Violation};
use crate::scenario::{ClusterSpec, Dice, Scenario, Weather};
use crate::{Options, Report};

pub const SUBSCRIPTION: &str = "00000000-0000-4000-8000-000000000001";
const EPOCH: Timestamp = Timestamp::constant(1_900_000_000, 0);

pub struct World {
    pub scenario: Scenario,
    pub options: Options,
    pub azure: Subscription,
    pub aws: aws::Accounts,
    /// Downshift's way into Azure.
    pub client: Client,
    seed: u64,
    started: Instant,
    state: Mutex<State>,
}

pub struct State {
    pub rng: Rng,
    pub store: Store,
    pub ledger: BTreeMap<String, Stored>,
    pub clusters: Vec<Cluster>,
    pub assets: Vec<Asset>,
    pub calm_at: Instant,
    pub report: Report,
}

/// What is true of one incarnation of a cluster.
pub struct Cluster {
    pub spec: ClusterSpec,
    /// Its control-plane namespace.
    pub namespace: String,
    /// Whether it has asked for the guest's resources to go.
    pub opted_in: bool,
    /// Whether downshift began its deletion.
    pub was_started: bool,
    /// Whether the ledger has had a record of it; and one that sets out to destroy it.
    pub recorded: bool,
    pub recorded_destroy: bool,
    /// It has a private link, and was recorded when nothing told the clusterID that names it.
    pub link_is_nameless: bool,
    /// When the ledger first said that it is held.
    pub recorded_hold: Option<Instant>,
    /// When it was protected, if that came while downshift was at work.
    pub protected_at: Option<Instant>,
    /// Its name was taken while it still had objects, which are now beyond reach.
    pub displaced: bool,
    /// When its HostedCluster was created.
    pub admitted: Instant,
}

impl World {
    pub fn new(seed: u64, options: Options) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut scenario = Scenario::draw(&mut rng);
        options.focus.inspect(|focus| focus(&mut scenario));
        if options.plans {
            scenario.hush();
        }
        let azure = Subscription::detached(SUBSCRIPTION, EPOCH);
        azure.configure(|settings| {
            settings.latency.vm = rng.millis(4_000);
            settings.latency.disk = rng.millis(1_500);
            settings.latency.network = rng.millis(1_500);
            settings.latency.group = rng.millis(6_000);
            settings.group_retry_after = Some(rng.one_of(&[2, 15]));
            settings.page_size = rng.one_of(&[3, 1_000, 1_000]);
        });
        let started = Instant::now();
        let world = Self {
            client: azure.client(&azure.owner("downshift")),
            state: Mutex::new(State {
                rng,
                store: Store::default(),
                ledger: BTreeMap::new(),
                clusters: Vec::new(),
                assets: Vec::new(),
                calm_at: started + scenario.calm_after,
                report: Report {
                    seeds: 1,
                    ..Report::default()
                },
            }),
            scenario,
            options,
            azure,
            aws: aws::Accounts::default(),
            seed,
            started,
        };
        let mut state = world.lock();
        world.note(&mut state, format_args!("{:#?}", world.scenario));
        build::populate(&world, &mut state);
        drop(state);
        world
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn now(&self) -> Timestamp {
        EPOCH + self.started.elapsed()
    }

    pub fn exists(&self, id: &str) -> bool {
        match self.scenario.on_aws {
            true => self.aws.exists(id),
            false => self.azure.exists(id),
        }
    }

    pub fn machine_finalizer(&self) -> &'static str {
        match self.scenario.on_aws {
            true => controllers::finalizers::AWS_MACHINE,
            false => controllers::finalizers::AZURE_MACHINE,
        }
    }

    pub fn is_calm(&self) -> bool {
        self.lock().calm_at <= Instant::now()
    }

    pub fn weather(&self, state: &State) -> Weather {
        match state.calm_at <= Instant::now() {
            true => Weather::default(),
            false => self.scenario.weather,
        }
    }

    /// Waits for the next change to an object, or until `deadline`.
    pub async fn change_or(&self, deadline: Instant) {
        let changed = self.lock().store.changed.clone();
        drop(timeout_at(deadline, changed.notified()).await);
    }

    pub fn pause(&self, most_millis: u64) -> Duration {
        self.lock().rng.millis(most_millis)
    }

    pub fn note(&self, state: &mut State, what: Arguments) {
        if self.options.trace {
            let at = self.started.elapsed().as_secs_f64();
            state.report.trace.push(format!("{at:8.3} {what}"));
        }
    }

    /// Counts a fault or an action, and notes it.
    pub fn happened(&self, state: &mut State, what: &'static str) {
        state.count(what);
        self.note(state, format_args!("  ({what})"));
    }

    pub fn broke(&self, state: &mut State, promise: Promise, detail: String) {
        self.note(state, format_args!("VIOLATION of {promise:?}: {detail}"));
        let violations = &mut state.report.violations;
        if violations.iter().all(|known| known.promise != promise) {
            violations.push(Violation {
                seed: self.seed,
                promise,
                detail,
            });
        }
    }
}

impl State {
    pub fn count(&mut self, what: &'static str) {
        *self.report.tally.entry(what).or_default() += 1;
    }
}
