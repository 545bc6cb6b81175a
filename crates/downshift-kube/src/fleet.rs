//! One set of watches for the whole fleet, kept as a slim inventory.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use downshift_core::model::{ClusterName, Coverage, Inventory, Layer, Object, Spec};
use futures::StreamExt;
use futures::future::join_all;
use kube::api::{WatchEvent, WatchParams};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde_json::Value;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::client::timed;
use crate::read::{Listed, Source};
use crate::{Kube, KubeError};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(8);
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(10);
const WATCH_SECONDS: u32 = 240;
/// A watch that outlives its own timeout is on a dead connection.
const WATCH_DEADLINE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 30);

/// Stops watching when dropped.
pub struct Fleet {
    shared: Arc<Shared>,
    _tasks: JoinSet<()>,
}

struct Shared {
    kube: Kube,
    inventory: RwLock<Inventory>,
    /// Why a source is not current, by its index.
    failures: Mutex<HashMap<usize, String>>,
    sources: Vec<Source>,
    /// By control-plane namespace; under `None`, those of the whole fleet.
    listeners: Mutex<HashMap<Option<String>, Vec<Weak<Listener>>>>,
    rediscovered: Notify,
}

/// Hears of changes. Nothing queues up: changes to one cluster fold into one.
#[derive(Default)]
pub struct Listener {
    changed: Mutex<HashSet<String>>,
    departed: Mutex<Vec<Object>>,
    bell: Notify,
}

impl Listener {
    /// Waits for a change, and returns the control-plane namespaces of the clusters concerned.
    pub async fn changed(&self) -> HashSet<String> {
        self.bell.notified().await;
        std::mem::take(&mut self.changed.lock())
    }

    /// The last state of the machines and control planes that have gone since the last call. Only
    /// that state says what their controllers did. Empty for a listener to the whole fleet.
    pub fn departed(&self) -> Vec<Object> {
        std::mem::take(&mut self.departed.lock())
    }
}

impl Fleet {
    /// Returns once every kind has been listed, or has failed to be and is a gap.
    pub async fn watch(kube: &Kube) -> Self {
        let shared = Arc::new(Shared {
            kube: kube.clone(),
            inventory: RwLock::default(),
            failures: Mutex::default(),
            sources: Source::all(),
            listeners: Mutex::default(),
            rediscovered: Notify::new(),
        });
        let first_lists =
            join_all((0..shared.sources.len()).map(|index| shared.relist(index))).await;
        let mut tasks = JoinSet::new();
        for (index, resume) in first_lists.into_iter().enumerate() {
            tasks.spawn(shared.clone().follow(index, resume));
        }
        tasks.spawn(shared.clone().rediscover());
        Self {
            shared,
            _tasks: tasks,
        }
    }

    /// Hold this briefly, and never across an await.
    pub fn inventory(&self) -> RwLockReadGuard<'_, Inventory> {
        self.shared.inventory.read()
    }

    /// Listens to one cluster, or to all.
    pub fn listen(&self, cluster: Option<&ClusterName>) -> Arc<Listener> {
        let listener = Arc::default();
        let mut listeners = self.shared.listeners.lock();
        listeners.retain(|_, those| {
            those.retain(|listener| listener.strong_count() > 0);
            !those.is_empty()
        });
        let key = cluster.map(ClusterName::control_plane_namespace);
        listeners
            .entry(key)
            .or_default()
            .push(Arc::downgrade(&listener));
        listener
    }
}

type Resume = Result<Option<(String, String)>, KubeError>;

fn control_plane_namespace(object: &Object) -> String {
    let of = |name| ClusterName::new(&object.namespace, name).control_plane_namespace();
    match &object.spec {
        Spec::NodePool { cluster_name } => of(cluster_name),
        _ if object.layer() == Layer::HostedCluster => of(&object.name),
        _ => object.home().to_owned(),
    }
}

impl Shared {
    fn announce(&self, object: &Object, gone: bool) {
        let namespace = control_plane_namespace(object);
        let speaks_last =
            gone && matches!(object.layer(), Layer::ProviderMachine | Layer::ControlPlane);
        let listeners = self.listeners.lock();
        for key in [None, Some(namespace.clone())] {
            for listener in listeners
                .get(&key)
                .into_iter()
                .flatten()
                .filter_map(Weak::upgrade)
            {
                if speaks_last && key.is_some() {
                    listener.departed.lock().push(object.clone());
                }
                listener.changed.lock().insert(namespace.clone());
                listener.bell.notify_one();
            }
        }
    }

    fn put(&self, inventory: &mut Inventory, object: Object) {
        let object = Arc::new(object);
        let old = inventory.insert(object.clone());
        if old.is_none_or(|old| old.resource_version != object.resource_version) {
            self.announce(&object, false);
        }
    }

    fn take(&self, inventory: &mut Inventory, object: &Object) {
        inventory.remove(object);
        self.announce(object, true);
    }

    async fn relist(&self, index: usize) -> Resume {
        let source = &self.sources[index];
        let listed = self.kube.list(source, "").await;
        let mut inventory = self.inventory.write();
        let mut failures = self.failures.lock();
        match &listed {
            Ok(_) => failures.remove(&index),
            Err(error) => failures.insert(index, error.to_string()),
        };
        let failure = failures
            .iter()
            .find(|(index, _)| self.sources[**index].kind == source.kind);
        let coverage = failure.map_or(Coverage::Complete, |(_, why)| {
            Coverage::Partial(why.clone())
        });
        inventory.set_coverage(source.kind.clone(), coverage);

        let Listed { objects, resume } = listed?;
        let present: HashSet<_> = objects
            .iter()
            .map(|object| (object.home(), object.name.as_str()))
            .collect();
        let is_gone = |old: &&Arc<Object>| {
            source.feeds(old) && !present.contains(&(old.home(), old.name.as_str()))
        };
        let gone: Vec<_> = inventory
            .all_of(source.kind.layer)
            .filter(is_gone)
            .cloned()
            .collect();
        gone.iter()
            .for_each(|object| self.take(&mut inventory, object));
        objects
            .into_iter()
            .for_each(|object| self.put(&mut inventory, object));
        Ok(resume)
    }

    /// Applies events until the watch breaks. Any break is followed by a new list, which also
    /// moves to another version of the kind if this one has stopped working.
    async fn apply_events(
        &self,
        source: &Source,
        version: &str,
        mut resource_version: String,
    ) -> Result<(), KubeError> {
        let params = WatchParams {
            label_selector: source.labels.clone(),
            field_selector: source.fields(),
            timeout: Some(WATCH_SECONDS),
            ..Default::default()
        };
        loop {
            let request = self
                .kube
                .catalog
                .require(&source.kind)?
                .at(version, "")
                .watch(&params, &resource_version)?;
            let events = timed(self.kube.client.request_events::<Value>(request)).await?;
            let mut events = std::pin::pin!(events.take_until(tokio::time::sleep(WATCH_DEADLINE)));
            while let Some(event) = events.next().await {
                let (value, gone) = match event? {
                    WatchEvent::Added(value) | WatchEvent::Modified(value) => (value, false),
                    WatchEvent::Deleted(value) => (value, true),
                    WatchEvent::Bookmark(bookmark) => {
                        resource_version = bookmark.metadata.resource_version;
                        continue;
                    }
                    WatchEvent::Error(status) => {
                        return Err(KubeError::from_status(status.code, status.message));
                    }
                };
                let Some(object) = Object::of_kind(source.kind.clone(), &value) else {
                    continue;
                };
                resource_version.clone_from(&object.resource_version);
                match gone {
                    true => self.take(&mut self.inventory.write(), &object),
                    false => self.put(&mut self.inventory.write(), object),
                }
            }
            tokio::time::sleep(FIRST_RETRY).await;
        }
    }

    async fn follow(self: Arc<Self>, index: usize, mut resume: Resume) {
        let source = &self.sources[index];
        let mut retry_after = FIRST_RETRY;
        loop {
            let started = tokio::time::Instant::now();
            let ended = match resume {
                Ok(Some((version, resource_version))) => {
                    self.apply_events(source, &version, resource_version).await
                }
                Ok(None) => {
                    while matches!(self.kube.catalog.locate(&source.kind), Ok(None)) {
                        self.rediscovered.notified().await;
                    }
                    Ok(())
                }
                Err(error) => Err(error),
            };
            if let Err(error) = ended {
                tracing::debug!(kind = %source.kind, %error, "watch broke");
                retry_after = if started.elapsed() > LONGEST_RETRY {
                    FIRST_RETRY
                } else {
                    (retry_after * 2).min(LONGEST_RETRY)
                };
                tokio::time::sleep(retry_after).await;
            }
            resume = self.relist(index).await;
        }
    }

    /// Notices CRDs that are installed, upgraded or removed later.
    async fn rediscover(self: Arc<Self>) {
        loop {
            tokio::time::sleep(DISCOVERY_INTERVAL).await;
            let lacks =
                |source: &Source| !matches!(self.kube.catalog.locate(&source.kind), Ok(Some(_)));
            let in_doubt = !self.failures.lock().is_empty() || self.sources.iter().any(lacks);
            if in_doubt && self.kube.discover().await.is_ok() {
                self.rediscovered.notify_waiters();
            }
        }
    }
}
