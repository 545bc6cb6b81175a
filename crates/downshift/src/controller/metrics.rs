//! Prometheus metrics. Only `hosted_cluster` is not one of a fixed set, and only deleting clusters have it.

use std::fmt;

use downshift_core::diagnosis::Phase;
use downshift_core::ledger::EntryState;
use downshift_core::model::Platform;
use downshift_core::plan::Rung;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use prometheus_client::encoding::text::{encode_eof, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

use super::Controller;
use crate::engine::Ending;

const PREFIX: &str = "downshift";
/// From five seconds to a day.
const BUCKETS: [f64; 12] = [
    5., 15., 30., 60., 120., 300., 600., 1200., 1800., 3600., 14_400., 86_400.,
];

type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter>;
type Gauges = Family<Labels, Gauge>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}

fn register<M: Metric + Clone>(registry: &mut Registry, metric: M, name: &str, help: &str) -> M {
    registry.register(name, help, metric.clone());
    metric
}

pub struct Metrics {
    registry: Registry,
    pub lease_errors: Gauge,
    deletions: Counters,
    deletion_seconds: Histograms,
    phase_seconds: Histograms,
    actions: Counters,
    cloud_deletions: Counters,
    runs: Counters,
    writes: Counters,
    /// `None` on a standby, so that a sum over replicas counts each cluster once.
    standing: Mutex<Option<Standing>>,
}

#[derive(Default)]
struct Standing {
    live: usize,
    deletions: Vec<Deletion>,
    leaks: Vec<EntryState>,
    unreadable_records: usize,
}

pub struct Deletion {
    pub cluster: String,
    pub phase: String,
    pub cause: Option<String>,
    pub began: Timestamp,
    pub phase_began: Timestamp,
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix(PREFIX);
        let mut counters = |name, help| register(&mut registry, Counters::default(), name, help);
        let deletions = counters("deletions", "Deletions that reached DeletionCompleted");
        let actions = counters("actions", "Steps taken on the ladder");
        let cloud_deletions = counters(
            "cloud_deletions",
            "Cloud resources deleted and confirmed gone",
        );
        let runs = counters("runs", "Runs of the loop that have ended");
        let writes = counters("publications", "Writes of conditions and Events");
        let mut histograms = |name, help| {
            let family = Histograms::new_with_constructor(|| Histogram::new(BUCKETS));
            register(&mut registry, family, name, help)
        };
        let deletion_seconds = histograms(
            "deletion_duration_seconds",
            "From deletionTimestamp to DeletionCompleted",
        );
        let phase_seconds = histograms(
            "phase_duration_seconds",
            "Time spent in phases that have ended",
        );
        let help = "Failed attempts in a row to claim the Lease";
        let lease_errors = register(&mut registry, Gauge::default(), "lease_errors", help);
        // An alert cannot see the first step of a counter that did not exist before it.
        let forced = labels([("rung", "Force"), ("action", "release_finalizer")]);
        drop(actions.get_or_create(&forced));
        drop(runs.get_or_create(&labels([("result", "Failed")])));
        Self {
            registry,
            lease_errors,
            deletions,
            deletion_seconds,
            phase_seconds,
            actions,
            cloud_deletions,
            runs,
            writes,
            standing: Mutex::default(),
        }
    }

    pub fn begin_term(&self) {
        *self.standing.lock() = Some(Standing::default());
    }

    pub fn end_term(&self) {
        *self.standing.lock() = None;
    }

    pub fn set_fleet(&self, live: usize, deletions: Vec<Deletion>) {
        if let Some(standing) = self.standing.lock().as_mut() {
            (standing.live, standing.deletions) = (live, deletions);
        }
    }

    pub fn set_ledger(&self, leaks: Vec<EntryState>, unreadable: usize) {
        if let Some(standing) = self.standing.lock().as_mut() {
            (standing.leaks, standing.unreadable_records) = (leaks, unreadable);
        }
    }

    pub fn count_deletion(&self, platform: Platform, took: SignedDuration) {
        let labels = labels([("platform", platform.as_str())]);
        self.deletions.get_or_create(&labels).inc();
        let histogram = self.deletion_seconds.get_or_create(&labels);
        histogram.observe(took.as_secs_f64().max(0.));
    }

    pub fn time_phase(&self, phase: String, took: SignedDuration) {
        let histogram = self.phase_seconds.get_or_create(&vec![("phase", phase)]);
        histogram.observe(took.as_secs_f64().max(0.));
    }

    pub fn count_action(&self, rung: Rung, action: &'static str) {
        let labels = labels([("rung", &rung.to_string()), ("action", action)]);
        self.actions.get_or_create(&labels).inc();
    }

    pub fn count_cloud_deletion(&self, platform: Platform) {
        let labels = labels([("platform", platform.as_str())]);
        self.cloud_deletions.get_or_create(&labels).inc();
    }

    pub fn count_run(&self, ending: Ending) {
        let labels = vec![("result", format!("{ending:?}"))];
        self.runs.get_or_create(&labels).inc();
    }

    pub fn count_write(&self, of: &'static str, outcome: &'static str) {
        let labels = labels([("of", of), ("outcome", outcome)]);
        self.writes.get_or_create(&labels).inc();
    }
}

impl Standing {
    fn register(&self, registry: &mut Registry) {
        let mut gauges = |name, help| register(registry, Gauges::default(), name, help);
        let clusters = gauges("clusters", "HostedClusters by phase and root cause");
        let deleting = gauges("cluster_deleting_seconds", "Time since its deletion began");
        let in_phase = gauges("cluster_phase_seconds", "Time in its present phase");
        let leaks = gauges(
            "open_leaks",
            "Cloud resources in the ledger that no object guards",
        );

        let live = labels([("phase", Phase::AsExpected.as_str()), ("cause", "None")]);
        clusters.get_or_create(&live).set(self.live as i64);
        let age = |since| Timestamp::now().duration_since(since).as_secs().max(0);
        for deletion in &self.deletions {
            let cluster = ("hosted_cluster", deletion.cluster.as_str());
            let phase = ("phase", deletion.phase.as_str());
            let cause = ("cause", deletion.cause.as_deref().unwrap_or("None"));
            clusters.get_or_create(&labels([phase, cause])).inc();
            (deleting.get_or_create(&labels([cluster, cause]))).set(age(deletion.began));
            (in_phase.get_or_create(&labels([cluster, phase]))).set(age(deletion.phase_began));
        }
        for state in [EntryState::Present, EntryState::Unverified] {
            let count = self.leaks.iter().filter(|leak| **leak == state).count();
            (leaks.get_or_create(&vec![("state", format!("{state:?}"))])).set(count as i64);
        }
        let help = "ConfigMaps in the ledger that cannot be read";
        let unreadable: Gauge = register(registry, Gauge::default(), "unreadable_records", help);
        unreadable.set(self.unreadable_records as i64);
    }
}

/// One scrape, in the OpenMetrics text format.
pub fn render(controller: &Controller) -> Result<String, fmt::Error> {
    let mut now = Registry::with_prefix(PREFIX);
    let help = "Requests to a cloud, retries included";
    let calls = register(&mut now, Counters::default(), "cloud_calls", help);
    for (cloud, method, outcome, count) in controller.engine.clouds.calls() {
        let labels = labels([("cloud", cloud), ("method", method), ("outcome", outcome)]);
        calls.get_or_create(&labels).inc_by(count);
    }
    let help = "How much longer requests on a quota are held back after a 429";
    let throttled = register(&mut now, Gauges::default(), "cloud_throttled_seconds", help);
    for (cloud, quota, left) in controller.engine.clouds.throttled() {
        let longest = throttled.get_or_create(&labels([("cloud", cloud), ("quota", quota)]));
        longest.set(longest.get().max(left.as_secs_f64().ceil() as i64));
    }
    let mut gauge = |name, help| -> Gauge { register(&mut now, Gauge::default(), name, help) };
    gauge("unreadable_kinds", "Kinds that cannot be listed").set(controller.gaps().len() as i64);
    let leader = gauge("leader", "Whether this replica holds the Lease");
    if let Some(standing) = controller.metrics.standing.lock().as_ref() {
        leader.set(1);
        standing.register(&mut now);
    }
    let mut text = String::new();
    encode_registry(&mut text, &controller.metrics.registry)?;
    encode_registry(&mut text, &now)?;
    encode_eof(&mut text)?;
    Ok(text)
}
