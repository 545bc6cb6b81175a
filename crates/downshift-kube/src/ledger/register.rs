//! The whole ledger, listed once and then watched, so that a record costs no request until it changes.
//! Like any watch it only says whether to act.
//!
//! It also notices records that are deleted while they still have something to tell. downshift closes
//! a record before it removes it, and a watch shows an object's last state. So a record that goes
//! unspent was deleted by someone else.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use downshift_core::ledger::Record;
use downshift_core::model::Identity;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::WatchParams;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::config_maps::{ConfigMaps, LABEL, decode};
use super::merge::{absorb, makes_up_for, put_back};
use super::{Filed, name_of};
use crate::watch::{TOO_OLD, WATCH_SECONDS, read_events};
use crate::{Kube, KubeError};

const RETRY: Duration = Duration::from_secs(2);
/// While no watch works, lists stand in for it: one after so many tries.
const TRIES_FOR_A_LIST: u32 = 15;

pub struct Register {
    shelf: Arc<ConfigMaps>,
    state: Mutex<State>,
    /// Whether it has been listed. Each change is sent, too.
    bell: watch::Sender<bool>,
}

/// Both maps are by the name of the ConfigMap.
#[derive(Default)]
struct State {
    stored: BTreeMap<String, Version>,
    lost: BTreeMap<String, Arc<Filed>>,
    is_watching: bool,
    /// A record was put back, which the watch may not have shown yet.
    is_behind: bool,
}

#[derive(Clone)]
struct Version {
    number: Option<String>,
    /// Or why it cannot be read.
    filed: Result<Arc<Filed>, String>,
}

impl Version {
    fn of(map: ConfigMap) -> (Self, Option<Record>) {
        let number = map.resource_version();
        let record = decode(map).map(|it| it.0);
        let filed = record.as_ref().map_err(Clone::clone).and_then(Filed::of);
        let filed = filed.map(Arc::new).map_err(|why| why.to_string());
        (Self { number, filed }, record.ok())
    }
}

impl Register {
    pub fn new(kube: &Kube, namespace: &str) -> Self {
        Self {
            shelf: Arc::new(ConfigMaps::new(kube, namespace)),
            state: Mutex::default(),
            bell: watch::Sender::new(false),
        }
    }

    /// Waits for the first list. The receiver is told of each later change.
    pub async fn listen(&self) -> watch::Receiver<bool> {
        let mut changes = self.bell.subscribe();
        let _ = changes.wait_for(|is_listed| *is_listed).await;
        changes
    }

    pub fn get(&self, cluster: &Identity) -> Option<Arc<Filed>> {
        let (name, state) = (name_of(cluster), self.state.lock());
        let stored = state.stored.get(&name);
        let stored = stored.and_then(|it| it.filed.as_ref().ok());
        // A hold whose record was deleted must not pass for one that was lifted.
        stored.or(state.lost.get(&name)).cloned()
    }

    pub fn records(&self) -> Vec<Arc<Filed>> {
        let state = self.state.lock();
        Vec::from_iter(state.stored.values().filter_map(|it| it.filed.clone().ok()))
    }

    /// One line for each ConfigMap that cannot be read.
    pub fn unreadable(&self) -> Vec<String> {
        let state = self.state.lock();
        Vec::from_iter((state.stored.values()).filter_map(|it| it.filed.clone().err()))
    }

    /// The records, unless there is reason to think that one is missing.
    pub fn all_for_the_copy(&self) -> Option<Vec<Arc<Filed>>> {
        let mut state = self.state.lock();
        let was_behind = std::mem::take(&mut state.is_behind);
        let is_whole = state.is_watching && state.lost.is_empty() && !was_behind;
        let all = state.stored.values().filter_map(|it| it.filed.clone().ok());
        is_whole.then(|| all.collect())
    }

    pub(super) fn may_leak(&self, name: &str) -> bool {
        let state = self.state.lock();
        let may_leak = |it: &Version| it.filed.iter().all(|it| it.has_open_entries());
        state.lost.contains_key(name) || state.stored.get(name).is_some_and(may_leak)
    }

    /// Removes the receipts that are too old or too many, but none of a cluster with an open entry.
    pub async fn prune_history(&self, now: Timestamp) -> Result<(), KubeError> {
        self.shelf.prune_receipts(now, Some(self)).await
    }

    /// Never returns. A broken watch resumes where it was, so it misses no deletion unless the API
    /// server has forgotten that far back.
    pub async fn watch(&self) {
        let (mut version, mut complaint, mut tries) = (String::new(), None, 0);
        loop {
            let error = self.follow(&mut version, &mut tries).await.err();
            if let Some(error) = error.as_ref().filter(|_| error != complaint) {
                tracing::warn!(%error, "cannot watch the ledger; will try again");
            }
            self.state.lock().is_watching &= error.is_none();
            complaint = error;
            sleep(RETRY).await;
        }
    }

    async fn follow(&self, version: &mut String, tries: &mut u32) -> Result<(), KubeError> {
        *tries += 1;
        if version.is_empty() {
            *version = self.relist().await?;
        } else if tries.is_multiple_of(TRIES_FOR_A_LIST) {
            self.relist().await?;
        }
        let params = WatchParams::default().labels(LABEL).timeout(WATCH_SECONDS);
        let opened = self.shelf.api.watch(&params, version).await;
        if matches!(&opened, Err(kube::Error::Api(status)) if status.code == TOO_OLD) {
            version.clear();
        }
        let (events, from, began) = (opened?, version.clone(), Instant::now());
        self.state.lock().is_watching = true;
        let ended = read_events(events, version, |map, is_gone| self.take_in(map, is_gone)).await;
        // A proxy can accept a watch and then cut it, so that it opened proves nothing.
        match *version != from || began.elapsed().as_secs() >= u64::from(WATCH_SECONDS) {
            true => *tries = 0,
            false => self.state.lock().is_watching = false,
        }
        ended
    }

    async fn relist(&self) -> Result<String, KubeError> {
        let mut stored = BTreeMap::new();
        let take = |map: ConfigMap| {
            let name = map.name_any();
            let known = self.state.lock().stored.get(&name).cloned();
            let known = known.filter(|it| it.number == map.metadata.resource_version);
            stored.insert(name, known.unwrap_or_else(|| Version::of(map).0));
            true
        };
        let version = self.shelf.each_while(LABEL, take).await?;
        let mut state = self.state.lock();
        (state.stored, state.is_watching) = (stored, true);
        self.bell.send_replace(true);
        Ok(version)
    }

    fn take_in(&self, map: ConfigMap, is_gone: bool) -> Option<String> {
        let (name, (version, record)) = (map.name_any(), Version::of(map));
        let (number, mut state) = (version.number.clone(), self.state.lock());
        match is_gone {
            true => state.stored.remove(&name),
            false => state.stored.insert(name, version),
        };
        if let Some(record) = record {
            state.note_loss(record, is_gone);
        }
        self.bell.send_replace(true);
        number
    }

    /// Writes the lost records again: one cluster's, or all.
    pub async fn make_good(&self, cluster: Option<&Identity>) -> Result<(), KubeError> {
        let due = match cluster.map(name_of) {
            Some(name) => Vec::from_iter(self.state.lock().lost.get(&name).cloned()),
            None => Vec::from_iter(self.state.lock().lost.values().cloned()),
        };
        let mut result = Ok(());
        for filed in due {
            if let Err(error) = put_back(self.shelf.clone(), &filed.record()?).await {
                result = Err(error);
                continue;
            }
            let cluster = &filed.cluster.name;
            tracing::warn!(%cluster, "its ledger record was deleted, and has been written again; `downshift leaks forget` drops one for good");
            let (name, mut state) = (name_of(&filed.cluster), self.state.lock());
            if (state.lost.get(&name)).is_some_and(|now| Arc::ptr_eq(now, &filed)) {
                state.lost.remove(&name);
                state.is_behind = true;
            }
        }
        result
    }
}

impl State {
    fn note_loss(&mut self, mut record: Record, is_gone: bool) {
        let name = name_of(&record.cluster);
        let lost = self.lost.get(&name).and_then(|it| it.record().ok());
        if is_gone && !record.is_spent() {
            lost.inspect(|it| absorb(&mut record, it));
            (self.lost).extend(Filed::of(&record).map(|it| (name, Arc::new(it))));
        } else if lost.is_some_and(|it| makes_up_for(&record, &it)) {
            // Another replica has put it back, and must be the only one to.
            self.lost.remove(&name);
        }
    }
}
