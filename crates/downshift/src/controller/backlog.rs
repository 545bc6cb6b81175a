//! The records of clusters that have gone. They can be very many, and stay for months, so none has
//! a task or a timer. A few at a time are shown to the cloud, and only news there earns one a run.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use downshift_core::model::Identity;
use downshift_core::plan::Rung;
use downshift_kube::Filed;
use tokio::task::{Id, JoinSet};
use tokio::time::Instant;

use super::journal::Journal;
use super::queue::{Account, Queue};
use super::records::Sorted;
use super::retry::Retries;
use super::supervisor::{RETRY, key};
use super::{Controller, TICK};
use crate::credentials::Stamp;
use crate::engine::{Look, Looking};

/// For each record here, how long one that the cloud has confirmed is left. So however many there
/// are, they take about one look in this time from the cloud's quota.
const CONFIRMED_FOR: Duration = Duration::from_secs(1);

struct Resting {
    filed: Arc<Filed>,
    backoff: Retries,
    /// When the cloud's word that nothing has changed runs out.
    confirmed_until: Option<Instant>,
    was_looked_at: bool,
    /// In a queue, or being looked at.
    is_in_hand: bool,
    credentials: Stamp,
    /// Once it has had a run, so that the next does not repeat an Event.
    journal: Option<Arc<Journal>>,
}

pub struct Backlog {
    controller: Arc<Controller>,
    resting: HashMap<u128, Resting>,
    held: Arc<[Arc<Identity>]>,
    /// For a look, and for a run. Each has its own allowance, so that slow runs stop no look.
    due: Queue,
    called: Queue,
    searched: Option<Instant>,
    looks: JoinSet<Look>,
    looking_at: HashMap<Id, (u128, Account)>,
}

/// Whether the Kubernetes side or the receipt may be unfinished, whatever the cloud says.
fn needs_a_run(filed: &Filed) -> bool {
    filed.is_spent || !filed.is_explained
}

impl Resting {
    fn new(filed: Arc<Filed>) -> Self {
        Self {
            filed,
            backoff: RETRY,
            confirmed_until: None,
            was_looked_at: false,
            is_in_hand: false,
            credentials: Stamp::default(),
            journal: None,
        }
    }

    fn update(&mut self, filed: &Arc<Filed>) {
        if !Arc::ptr_eq(&self.filed, filed) {
            (self.filed, self.confirmed_until) = (filed.clone(), None);
        }
    }

    fn is_due(&self, controller: &Controller, now: Instant) -> bool {
        !self.is_in_hand
            && self.confirmed_until.is_none_or(|until| until <= now)
            && self.backoff.is_over()
            && (needs_a_run(&self.filed) || controller.engine.may_ask_about(&self.filed.cluster))
    }
}

impl Backlog {
    pub fn new(controller: Arc<Controller>) -> Self {
        Self {
            controller,
            resting: HashMap::new(),
            held: Arc::default(),
            due: Queue::default(),
            called: Queue::default(),
            searched: None,
            looks: JoinSet::new(),
            looking_at: HashMap::new(),
        }
    }

    pub fn take_in(&mut self, sorted: &Sorted) {
        // A cluster may have gone, and have been put here, since the records were sorted.
        let mut known = HashSet::<_>::from_iter(sorted.present.iter().map(|it| key(&it.cluster)));
        for filed in &sorted.gone {
            let key = key(&filed.cluster);
            known.insert(key);
            let resting = self.resting.entry(key);
            (resting.or_insert_with(|| Resting::new(filed.clone()))).update(filed);
        }
        self.resting.retain(|key, _| known.contains(key));
        self.held = sorted.held.clone();
    }

    pub fn journal(&self, key: u128) -> Option<Arc<Journal>> {
        self.resting.get(&key)?.journal.clone()
    }

    /// Takes over a cluster that has had its run, or was called for one.
    pub fn put_back(&mut self, filed: Arc<Filed>, journal: Arc<Journal>) {
        let resting = self.resting.entry(key(&filed.cluster));
        let resting = resting.or_insert_with(|| Resting::new(filed.clone()));
        resting.update(&filed);
        (resting.journal, resting.was_looked_at) = (Some(journal), true);
        resting.backoff.extend();
    }

    /// Starts looks at the records that are due and have no case.
    pub fn start_looks(&mut self, has_case: impl Fn(u128) -> bool) {
        let (controller, now) = (&self.controller, Instant::now());
        if self.searched.is_none_or(|at| now - at >= TICK) {
            for (key, resting) in &mut self.resting {
                let clouds = &controller.engine.clouds;
                if clouds.has_news_for(&resting.filed.cluster, &mut resting.credentials) {
                    (resting.confirmed_until, resting.was_looked_at) = (None, false);
                    resting.backoff.reset();
                }
                if resting.is_due(controller, now) && !has_case(*key) {
                    resting.is_in_hand = true;
                    self.due.push(Account::of(&resting.filed.cluster), *key);
                }
            }
            self.searched = Some(now);
        }
        while let Some(key) = self.due.pop(self.looking_at.values().map(|it| &it.1)) {
            let Some(resting) = self.resting.get_mut(&key) else {
                continue;
            };
            resting.is_in_hand = false;
            if has_case(key) || !resting.is_due(controller, now) {
                continue;
            }
            let Some(filed) = controller.register.get(&resting.filed.cluster) else {
                continue;
            };
            let how = Looking {
                held: self.held.clone(),
                may_delete: controller.settings.policy.ceiling >= Rung::Finish,
                minds_reasons: !resting.was_looked_at,
            };
            resting.update(&filed);
            (resting.is_in_hand, resting.was_looked_at) = (true, true);
            let account = Account::of(&filed.cluster);
            let task = self.looks.spawn(look(controller.clone(), filed, how));
            self.looking_at.insert(task.id(), (key, account));
        }
    }

    /// The clusters that a look has called for a run, as far as there is room beside these `runs`.
    pub fn call(&mut self, mut runs: Vec<Account>) -> Vec<Arc<Identity>> {
        let mut called = Vec::new();
        while let Some(key) = self.called.pop(&runs) {
            if let Some(resting) = self.resting.get_mut(&key) {
                resting.is_in_hand = false;
                runs.push(Account::of(&resting.filed.cluster));
                called.push(resting.filed.cluster.clone());
            }
        }
        called
    }

    /// Waits for a look to end.
    pub async fn next(&mut self) {
        let Some(ended) = self.looks.join_next_with_id().await else {
            return std::future::pending().await;
        };
        let (id, look) = ended.unwrap_or_else(|error| {
            tracing::error!(%error, "the work on one record died");
            (error.id(), Look::Unanswered)
        });
        let count = u32::try_from(self.resting.len()).unwrap_or(u32::MAX);
        let Some((key, account)) = self.looking_at.remove(&id) else {
            return;
        };
        let Some(resting) = self.resting.get_mut(&key) else {
            return;
        };
        match look {
            Look::News => return self.called.push(account, key),
            Look::Same => resting.confirmed_until = Some(Instant::now() + CONFIRMED_FOR * count),
            Look::Unanswered => {}
        }
        resting.is_in_hand = false;
        resting.backoff.extend();
    }
}

async fn look(controller: Arc<Controller>, filed: Arc<Filed>, how: Looking) -> Look {
    let record = filed.record().ok().filter(|it| !it.is_withheld());
    match record.filter(|it| controller.settings.shard.inherits(it)) {
        None => Look::Same,
        Some(_) if needs_a_run(&filed) => Look::News,
        Some(record) => controller.engine.look(&record, &how).await,
    }
}
