//! Gives each deleting cluster and each ledger record a task, and starts it again until it is done.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use downshift_core::diagnosis::Clock;
use downshift_core::ledger::{Record, record_key};
use downshift_core::model::{Identity, Object};
use downshift_core::view::View;
use jiff::Timestamp;
use tokio::sync::{Notify, watch};
use tokio::task::{AbortHandle, Id, JoinError, JoinSet};
use tokio::time::{sleep, timeout};

use super::attempt::{Attempt, Retry};
use super::backoff::Backoff;
use super::duty::{Duty, duty};
use super::journal::Journal;
use super::outage::Outage;
use super::{SETTLE_DOWN, TICK, Term, records};

const RETRY: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_mins(10));

struct Case {
    cluster: Identity,
    duty: Duty,
    may_orphan: bool,
    /// What the last attempt at this duty asked for.
    retry: Retry,
    backoff: Backoff,
    running: Option<AbortHandle>,
    outage: Outage,
    journal: Arc<Journal>,
}

struct Supervisor {
    term: Term,
    /// By the key of the cluster's record, which tells it from a later one of the same name.
    cases: HashMap<u128, Case>,
    attempts: JoinSet<Retry>,
}

fn key(cluster: &Identity) -> u128 {
    record_key(cluster).as_u128()
}

pub async fn run(term: Term) {
    let listener = term.controller.engine.fleet.listen(None);
    let (sender, records) = watch::channel(Vec::new());
    let ledger_changed = Arc::new(Notify::new());
    let mut reader = JoinSet::new();
    let reading = records::follow(term.controller.clone(), sender, ledger_changed.clone());
    reader.spawn(reading);

    let stop = term.stop.clone();
    let mut supervisor = Supervisor {
        term,
        cases: HashMap::new(),
        attempts: JoinSet::new(),
    };
    while !stop.is_cancelled() {
        supervisor.review(&records.borrow());
        tokio::select! {
            () = stop.cancelled() => {}
            changed = timeout(TICK, listener.changed()) => {
                supervisor.hurry(&changed.unwrap_or_default());
                sleep(SETTLE_DOWN).await;
            }
            Some(ended) = supervisor.attempts.join_next_with_id() => {
                supervisor.ended(ended);
                ledger_changed.notify_one();
            }
        }
    }
    // Each run writes down what it has learnt.
    while supervisor.attempts.join_next().await.is_some() {}
}

impl Supervisor {
    fn hurry(&mut self, changed: &HashSet<String>) {
        for case in self.cases.values_mut() {
            let namespace = || case.cluster.name.control_plane_namespace();
            if case.retry == Retry::OnChange && changed.contains(&namespace()) {
                case.backoff.shorten();
            }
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

    fn review(&mut self, records: &[Record]) {
        let controller = self.term.controller.clone();
        if !controller.sees_hosted_clusters() {
            return;
        }
        let shard = &controller.settings.shard;
        let deleting = shard.members(&controller.engine.fleet.inventory(), Object::is_deleting);
        let deleting = deleting.iter().filter_map(|object| object.identity());
        let records: HashMap<_, _> = records.iter().map(|it| (key(&it.cluster), it)).collect();
        for cluster in deleting.chain(records.values().map(|record| &record.cluster)) {
            let case = self.cases.entry(key(cluster));
            case.or_insert_with(|| Case::new(&self.term, cluster));
        }
        self.cases.retain(|key, case| {
            let is_open = case.review(&self.term, records.get(key).copied());
            if case.is_due() && is_open {
                let attempt = case.attempt(&self.term).make();
                case.running = Some(self.attempts.spawn(self.term.tenure.guard(attempt)));
            }
            is_open
        });
    }
}

impl Case {
    fn new(term: &Term, cluster: &Identity) -> Self {
        Self {
            cluster: cluster.clone(),
            duty: Duty::HandsOff,
            may_orphan: false,
            retry: Retry::Never,
            backoff: RETRY,
            running: None,
            outage: Outage::default(),
            journal: Arc::new(Journal::new(term.clone())),
        }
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

    /// Brings its duty up to date, and returns whether there is still a case.
    fn review(&mut self, term: &Term, record: Option<&Record>) -> bool {
        // A hold that was seen gets written, whatever has become of its signs.
        if matches!(self.duty, Duty::RememberHold(_) | Duty::Shield) && self.retry != Retry::Never {
            return true;
        }
        let (settings, now) = (&term.controller.settings, Timestamp::now());
        let inventory = term.controller.engine.fleet.inventory();
        let view = View::new(&inventory, &self.cluster);
        if view.hosted_cluster.is_none() && record.is_none() {
            // The last reading of the ledger may be older than the record that the run has written.
            return self.running.is_some();
        }
        let duty = match view.hosted_cluster {
            Some(object) if !settings.shard.includes(object) => Duty::HandsOff,
            None if record.is_some_and(|it| !settings.shard.inherits(it)) => Duty::HandsOff,
            _ => duty(&view, record, now),
        };
        let clock = Clock {
            now,
            stall_after: settings.stall_after,
            watch: None,
        };
        let limit = settings.policy.orphan_after.filter(|_| duty == Duty::Climb);
        let may_orphan = limit.is_some_and(|it| self.outage.may_have_lasted(it, &view, clock));
        if (&duty, may_orphan) != (&self.duty, self.may_orphan) {
            // A run that is deep in the cloud's work would not notice a hold until that was done.
            self.running.take().inspect(|running| running.abort());
            self.retry = match duty {
                Duty::HandsOff => Retry::Never,
                _ => Retry::Later,
            };
            (self.duty, self.may_orphan) = (duty, may_orphan);
            self.backoff.reset();
        }
        true
    }
}
