//! Gives each cluster that is deleting, held or in the ledger a task, and repeats it until it is done.
//! Once its last object has gone it passes to the [`Backlog`], and comes back for one run at a time.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use downshift_core::ledger::{Record, record_key};
use downshift_core::model::{Identity, Object};
use downshift_core::view::View;
use downshift_kube::Filed;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::task::{AbortHandle, Id, JoinError, JoinSet};
use tokio::time::{Instant, sleep, timeout};

use super::attempt::{Attempt, Retry};
use super::backlog::Backlog;
use super::duty::{Duty, duty, outline};
use super::journal::Journal;
use super::outage::Outage;
use super::queue::Account;
use super::records::{Sorted, is_bare};
use super::retry::Retries;
use super::{Controller, SETTLE_DOWN, TICK, Term, records};
use crate::credentials::Stamp;

pub const RETRY: Retries = Retries::new(Duration::from_secs(2), Duration::from_mins(10));
/// In multiples of `stall_after`, how long a live cluster must be running again before its hold is
/// forgotten. An operator that is not paused scales the controllers up while they are being stripped.
const RUNNING_AGAIN: i32 = 5;

struct Case {
    cluster: Identity,
    duty: Duty,
    may_orphan: bool,
    /// What the last attempt at this duty asked for.
    retry: Retry,
    backoff: Retries,
    running: Option<AbortHandle>,
    outage: Outage,
    /// Since when a live cluster's hold has looked lifted.
    lifted: Option<Instant>,
    journal: Arc<Journal>,
    record: Option<(Arc<Filed>, Arc<Record>)>,
    is_bare: bool,
    /// The backlog has asked for a run, which has not begun.
    is_called: bool,
    has_run: bool,
    credentials: Stamp,
}

struct Supervisor {
    term: Term,
    /// By the key of the cluster's record, which tells it from a later one of the same name.
    cases: HashMap<u128, Case>,
    attempts: JoinSet<Retry>,
    backlog: Backlog,
    /// The control-plane namespaces in which a hold may have appeared; at first, all.
    unchecked: Option<HashSet<String>>,
}

pub fn key(cluster: &Identity) -> u128 {
    record_key(cluster).as_u128()
}

pub async fn run(term: Term) {
    let listener = term.controller.engine.fleet.listen(None);
    let (sender, mut records) = watch::channel(Sorted::default());
    let mut reader = JoinSet::new();
    reader.spawn(records::follow(term.controller.clone(), sender));

    let stop = term.stop.clone();
    let mut supervisor = Supervisor {
        backlog: Backlog::new(term.controller.clone()),
        term,
        cases: HashMap::new(),
        attempts: JoinSet::new(),
        unchecked: None,
    };
    while !stop.is_cancelled() {
        supervisor.review(&mut records);
        tokio::select! {
            () = stop.cancelled() => {}
            changed = timeout(TICK, listener.changed()) => {
                supervisor.notice(changed.unwrap_or_default());
                sleep(SETTLE_DOWN).await;
            }
            Some(ended) = supervisor.attempts.join_next_with_id() => supervisor.ended(ended),
            () = supervisor.backlog.next() => {}
        }
    }
    // Each run writes down what it has learnt.
    while supervisor.attempts.join_next().await.is_some() {}
}

impl Supervisor {
    fn notice(&mut self, changed: HashSet<String>) {
        for case in self.cases.values_mut() {
            let namespace = || case.cluster.name.control_plane_namespace();
            if case.retry == Retry::OnChange && changed.contains(&namespace()) {
                case.backoff.shorten();
            }
        }
        if let Some(unchecked) = &mut self.unchecked {
            unchecked.extend(changed);
        }
    }

    fn ended(&mut self, ended: Result<(Id, Retry), JoinError>) {
        let (id, retry) = ended.unwrap_or_else(|error| {
            if error.is_panic() {
                tracing::error!(%error, "the work on one cluster died");
            }
            (error.id(), Retry::Later)
        });
        let ran_it = |case: &&mut Case| case.running.as_ref().is_some_and(|it| it.id() == id);
        if let Some(case) = self.cases.values_mut().find(ran_it) {
            (case.running, case.retry) = (None, retry);
            case.backoff.extend();
        }
    }

    /// The HostedClusters that are deleting, and the live ones that have come to show a hold.
    fn due(&mut self, controller: &Controller) -> Vec<Arc<Object>> {
        let (inventory, now) = (controller.engine.fleet.inventory(), Timestamp::now());
        let unchecked = self.unchecked.replace(HashSet::new());
        let has_changed = |cluster: &Identity| {
            unchecked.as_ref().is_none_or(|all| {
                !all.is_empty() && all.contains(&cluster.name.control_plane_namespace())
            })
        };
        let is_newly_held = |cluster: &Identity| {
            has_changed(cluster) && !View::new(&inventory, cluster).holds(now).is_empty()
        };
        let is_due = |it: &Object| it.is_deleting() || it.identity().is_some_and(is_newly_held);
        controller.settings.shard.members(&inventory, is_due)
    }

    fn open(&mut self, cluster: &Identity) -> &mut Case {
        let key = key(cluster);
        self.cases.entry(key).or_insert_with(|| {
            let new = || Arc::new(Journal::new(self.term.clone()));
            Case::new(cluster, self.backlog.journal(key).unwrap_or_else(new))
        })
    }

    fn review(&mut self, records: &mut watch::Receiver<Sorted>) {
        let controller = self.term.controller.clone();
        if !controller.sees_hosted_clusters() {
            return;
        }
        let due = self.due(&controller);
        for cluster in due.iter().filter_map(|object| object.identity()) {
            self.open(cluster);
        }
        if records.has_changed().unwrap_or(false) {
            let sorted = records.borrow_and_update();
            self.backlog.take_in(&sorted);
            for filed in &sorted.present {
                self.open(&filed.cluster);
            }
        }
        self.review_cases();
        let runs = self.cases.values().filter(|case| case.is_bare);
        let runs = runs.map(|case| Account::of(&case.cluster)).collect();
        let called = self.backlog.call(runs);
        for cluster in &called {
            self.open(cluster).is_called = true;
        }
        if !called.is_empty() {
            self.review_cases();
        }
        (self.backlog).start_looks(|key| self.cases.contains_key(&key));
    }

    fn review_cases(&mut self) {
        self.cases.retain(|_, case| {
            let is_open = case.review(&self.term);
            if case.is_due() && is_open {
                let attempt = case.attempt(&self.term).make();
                case.running = Some(self.attempts.spawn(self.term.tenure.guard(attempt)));
                (case.is_called, case.has_run) = (false, true);
            } else if !is_open
                && (case.has_run || case.is_called)
                && let Some((filed, _)) = case.record.take()
            {
                self.backlog.put_back(filed, case.journal.clone());
            }
            is_open
        });
    }
}

impl Case {
    fn new(cluster: &Identity, journal: Arc<Journal>) -> Self {
        Self {
            cluster: cluster.clone(),
            duty: Duty::HandsOff,
            may_orphan: false,
            retry: Retry::Never,
            backoff: RETRY,
            running: None,
            outage: Outage::default(),
            lifted: None,
            journal,
            record: None,
            is_bare: false,
            is_called: false,
            has_run: false,
            credentials: Stamp::default(),
        }
    }

    /// As the watch shows it, in outline. It is unpacked once for each version.
    fn read_record(&mut self, controller: &Controller) -> Option<Arc<Record>> {
        let (known, filed) = (self.record.take(), controller.register.get(&self.cluster)?);
        let record = match known {
            Some((old, record)) if Arc::ptr_eq(&old, &filed) => record,
            _ => Arc::new(outline(filed.record().ok()?)),
        };
        self.record = Some((filed, record.clone()));
        Some(record)
    }

    fn is_due(&self) -> bool {
        self.running.is_none() && self.retry != Retry::Never && self.backoff.is_over()
    }

    fn attempt(&self, term: &Term) -> Attempt {
        Attempt {
            term: term.clone(),
            cluster: self.cluster.clone(),
            duty: self.duty.clone(),
            may_orphan: self.may_orphan,
            journal: self.journal.clone(),
        }
    }

    /// A hold that was seen gets written, whatever has become of its evidence, unless `next` says more.
    fn must_write_before(&self, next: &Duty) -> bool {
        self.retry != Retry::Never
            && match (&self.duty, next) {
                (Duty::RememberHold(seen), Duty::RememberHold(next)) => {
                    seen.note.stopped || !next.note.stopped
                }
                (duty, _) => matches!(duty, Duty::RememberHold(_) | Duty::Shield),
            }
    }

    /// Brings its duty up to date, and returns whether there is still a case.
    fn review(&mut self, term: &Term) -> bool {
        let record = self.read_record(&term.controller);
        let record = record.as_deref();
        let (settings, now) = (&term.controller.settings, Timestamp::now());
        let inventory = term.controller.engine.fleet.inventory();
        let view = View::new(&inventory, &self.cluster);
        self.is_bare = is_bare(&view);
        let mut duty = match view.hosted_cluster {
            Some(object) if !settings.shard.includes(object) => Duty::HandsOff,
            None if record.is_some_and(|it| !settings.shard.inherits(it)) => Duty::HandsOff,
            _ => duty(&view, record, now),
        };
        if self.must_write_before(&duty) {
            return true;
        }
        if record.is_none() && view.hosted_cluster.is_none() {
            // The last reading of the ledger may be older than the record that the run has written.
            return self.running.is_some();
        }
        if record.is_none() && view.is_live() && duty == Duty::HandsOff {
            return self.running.is_some();
        }
        self.lifted = (duty == Duty::ForgetHold).then(|| self.lifted.unwrap_or_else(Instant::now));
        let patience = settings.stall_after.saturating_mul(RUNNING_AGAIN);
        let is_recent = |lifted: Instant| lifted.elapsed() < patience.unsigned_abs();
        if record.is_some_and(Record::was_stopped) && self.lifted.is_some_and(is_recent) {
            duty = Duty::HandsOff;
        }
        let clock = settings.clock(now);
        let limit = settings.policy.orphan_after.filter(|_| duty == Duty::Climb);
        let may_orphan = limit.is_some_and(|it| self.outage.may_have_lasted(it, &view, clock));
        let clouds = &term.controller.engine.clouds;
        let has_other_credentials =
            clouds.has_news_for(&self.cluster, &mut self.credentials) && duty == Duty::Climb;
        if has_other_credentials || (&duty, may_orphan) != (&self.duty, self.may_orphan) {
            // A run that is deep in the cloud's work would not notice a hold until that was done.
            self.running.take().inspect(|running| running.abort());
            self.retry = match duty {
                Duty::HandsOff => Retry::Never,
                _ => Retry::Later,
            };
            (self.duty, self.may_orphan) = (duty, may_orphan);
            self.backoff.reset();
        }
        // An attempt to forget the last hold, though aborted, may have removed the record since.
        let is_unrecorded = record.is_none() && view.is_live() && self.backoff.is_over();
        if is_unrecorded && matches!(self.duty, Duty::RememberHold(_)) {
            self.retry = Retry::Later;
        }
        !self.is_bare || self.running.is_some() || (self.is_called && self.retry != Retry::Never)
    }
}
