//! Notices records that are deleted while they still have something to tell.
//!
//! downshift closes a record before it removes it, and a watch shows an object's last state. So a
//! record that goes unspent was deleted by someone else.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use downshift_core::ledger::Record;
use downshift_core::model::Identity;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ListParams, WatchParams};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::config_maps::{ConfigMaps, LABEL, decode};
use super::merge::{absorb, makes_up_for, put_back};
use super::name_of;
use crate::client::timed;
use crate::watch::{WATCH_SECONDS, read_events};
use crate::{Kube, KubeError};

const RETRY: Duration = Duration::from_secs(2);

pub struct Losses {
    shelf: Arc<ConfigMaps>,
    /// By the name of the ConfigMap.
    lost: Mutex<HashMap<String, Record>>,
    bell: Notify,
}

impl Losses {
    pub fn new(kube: &Kube, namespace: &str) -> Self {
        Self {
            shelf: Arc::new(ConfigMaps::new(kube, namespace)),
            lost: Mutex::default(),
            bell: Notify::new(),
        }
    }

    /// Waits until the ledger may have changed since the last call.
    pub async fn changed(&self) {
        self.bell.notified().await;
    }

    /// Never returns. A broken watch resumes where it was, so it misses no deletion unless the API
    /// server has forgotten that far back.
    pub async fn watch(&self) {
        let (mut version, mut complaint) = (String::new(), None);
        loop {
            let error = self.follow(&mut version).await.err();
            if let Some(error) = error.as_ref().filter(|_| error != complaint) {
                tracing::warn!(%error, "cannot watch the ledger for deleted records; will try again");
            }
            complaint = error;
            sleep(RETRY).await;
        }
    }

    async fn follow(&self, version: &mut String) -> Result<(), KubeError> {
        let api = &self.shelf.api;
        if version.is_empty() {
            let listed = timed(api.list(&ListParams::default().labels(LABEL).limit(1))).await?;
            *version = listed.metadata.resource_version.unwrap_or_default();
            self.bell.notify_one();
        }
        let params = WatchParams::default().labels(LABEL).timeout(WATCH_SECONDS);
        let events = timed(api.watch(&params, version)).await?;
        let take_in = |map: ConfigMap, is_gone| {
            let version = map.metadata.resource_version.clone();
            if let Ok((record, _)) = decode(map) {
                self.take_in(&record, is_gone);
            }
            self.bell.notify_one();
            version
        };
        read_events(events, version, take_in).await
    }

    fn take_in(&self, record: &Record, is_gone: bool) {
        let (name, mut lost) = (name_of(&record.cluster), self.lost.lock());
        if is_gone && !record.is_spent() {
            let mut record = record.clone();
            lost.get(&name).inspect(|it| absorb(&mut record, it));
            lost.insert(name, record);
        } else if lost.get(&name).is_some_and(|it| makes_up_for(record, it)) {
            // Another replica has put it back, and must be the only one to.
            lost.remove(&name);
        }
    }

    /// Writes the lost records again: one cluster's, or all.
    pub async fn make_good(&self, cluster: Option<&Identity>) -> Result<(), KubeError> {
        let mut due = self.lost.lock().clone();
        due.retain(|_, record| cluster.is_none_or(|it| record.is_of(it)));
        let mut result = Ok(());
        for (name, record) in due {
            match put_back(self.shelf.clone(), &record).await {
                Ok(()) => {
                    let cluster = &record.cluster.name;
                    tracing::warn!(%cluster, "its ledger record was deleted, and has been written again; `downshift leaks forget` drops one for good");
                    (self.lost.lock()).retain(|key, now| *key != name || *now != record);
                }
                Err(error) => result = Err(error),
            }
        }
        result
    }
}
