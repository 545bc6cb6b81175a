//! Notices records that are deleted while they still have something to tell.
//!
//! downshift closes a record before it removes it, and a watch shows an object's last state. So a
//! record that goes unspent was deleted by someone else.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use downshift_core::ledger::Record;
use downshift_core::model::Identity;
use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{ListParams, WatchEvent, WatchParams};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::config_maps::{ConfigMaps, LABEL, decode};
use super::merge::{absorb, makes_up_for, put_back};
use super::name_of;
use crate::client::timed;
use crate::fleet::{WATCH_DEADLINE, WATCH_SECONDS};
use crate::{Kube, KubeError};

const RETRY: Duration = Duration::from_secs(2);
const TOO_OLD: u16 = 410;

pub struct Losses {
    api: Api<ConfigMap>,
    shelf: Arc<ConfigMaps>,
    /// By the name of the ConfigMap.
    lost: Mutex<HashMap<String, Record>>,
    bell: Notify,
}

impl Losses {
    pub fn new(kube: &Kube, namespace: &str) -> Self {
        Self {
            api: Api::namespaced(kube.client.clone(), namespace),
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
        let (mut version, mut complaint) = (None, None);
        loop {
            let error = self.follow(&mut version).await.err();
            if let Some(error) = error.as_ref().filter(|_| error != complaint) {
                tracing::warn!(%error, "cannot watch the ledger for deleted records; will try again");
            }
            complaint = error;
            sleep(RETRY).await;
        }
    }

    async fn follow(&self, version: &mut Option<String>) -> Result<(), KubeError> {
        if version.is_none() {
            let listed =
                timed(self.api.list(&ListParams::default().labels(LABEL).limit(1))).await?;
            *version = listed.metadata.resource_version;
            self.bell.notify_one();
        }
        let params = WatchParams::default().labels(LABEL).timeout(WATCH_SECONDS);
        let from = version.clone().unwrap_or_default();
        let events = timed(self.api.watch(&params, &from)).await?;
        let mut events = std::pin::pin!(events.take_until(sleep(WATCH_DEADLINE)));
        while let Some(event) = events.next().await {
            let (map, is_gone) = match event? {
                WatchEvent::Added(map) | WatchEvent::Modified(map) => (map, false),
                WatchEvent::Deleted(map) => (map, true),
                WatchEvent::Bookmark(bookmark) => {
                    *version = Some(bookmark.metadata.resource_version);
                    continue;
                }
                WatchEvent::Error(status) => {
                    version.take_if(|_| status.code == TOO_OLD);
                    return Err(KubeError::from_status(status.code, status.message));
                }
            };
            version.clone_from(&map.metadata.resource_version);
            if let Ok(stored) = decode(map) {
                self.take_in(&stored.0, is_gone);
            }
            self.bell.notify_one();
        }
        Ok(())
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
