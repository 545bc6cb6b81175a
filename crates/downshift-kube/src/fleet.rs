//! One set of watches for the whole fleet, kept as a slim inventory.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use downshift_core::backoff::Backoff;
use downshift_core::model::{ClusterName, Coverage, Inventory, Object};
use futures::future::join_all;
use kube::api::WatchParams;
use parking_lot::{Mutex, RwLockReadGuard};
use serde_json::Value;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::client::timed;
use crate::read::Listed;
use crate::watch::{WATCH_SECONDS, read_events};
use crate::{Kube, KubeError, Listener, Mirror, Source};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(8);
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(10);

/// Stops watching when dropped.
pub struct Fleet {
    mirror: Arc<Mirror>,
    _tasks: JoinSet<()>,
}

struct Shared {
    kube: Kube,
    mirror: Arc<Mirror>,
    /// Why a source is not current, by its index.
    failures: Mutex<HashMap<usize, String>>,
    sources: Vec<Source>,
    rediscovered: Notify,
}

impl Fleet {
    /// Returns once every kind has been listed, or has failed to be and is a gap.
    pub async fn watch(kube: &Kube) -> Self {
        let shared = Arc::new(Shared {
            kube: kube.clone(),
            mirror: Arc::default(),
            failures: Mutex::default(),
            sources: Source::all(),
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
            mirror: shared.mirror.clone(),
            _tasks: tasks,
        }
    }

    /// Over a mirror that the caller keeps up.
    pub fn of(mirror: Arc<Mirror>) -> Self {
        Self {
            mirror,
            _tasks: JoinSet::new(),
        }
    }

    /// Hold this briefly, and never across an await.
    pub fn inventory(&self) -> RwLockReadGuard<'_, Inventory> {
        self.mirror.inventory()
    }

    /// Listens to one cluster, or to all.
    pub fn listen(&self, cluster: Option<&ClusterName>) -> Arc<Listener> {
        self.mirror.listen(cluster)
    }
}

type Resume = Result<Option<(String, String)>, KubeError>;

impl Shared {
    async fn relist(&self, index: usize) -> Resume {
        let source = &self.sources[index];
        let listed = self.kube.list(source, "").await;
        let mut failures = self.failures.lock();
        let (objects, resume) = match listed {
            Ok(Listed { objects, resume }) => {
                failures.remove(&index);
                let objects = objects.into_iter().map(Arc::new).collect();
                (Some(objects), Ok(resume))
            }
            Err(error) => {
                failures.insert(index, error.to_string());
                (None, Err(error))
            }
        };
        let is_of_its_kind = |index: usize| self.sources[index].kind == source.kind;
        let coverage = match failures.iter().find(|(index, _)| is_of_its_kind(**index)) {
            Some((_, why)) => Coverage::Partial(why.clone()),
            None => Coverage::Complete,
        };
        self.mirror.relist(source, objects, coverage);
        resume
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
        let take_in = |value: Value, gone| {
            let object = Arc::new(Object::of_kind(source.kind.clone(), &value)?);
            self.mirror.observe(object.clone(), gone);
            Some(object.resource_version.clone())
        };
        loop {
            let collection = self.kube.catalog.require(&source.kind)?.at(version, "");
            let request = collection.watch(&params, &resource_version)?;
            let events = timed(self.kube.client.request_events(request)).await?;
            read_events(events, &mut resource_version, take_in).await?;
            tokio::time::sleep(FIRST_RETRY).await;
        }
    }

    async fn follow(self: Arc<Self>, index: usize, mut resume: Resume) {
        let source = &self.sources[index];
        let mut breaks = 0;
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
                let had_lasted = started.elapsed() > LONGEST_RETRY;
                breaks = if had_lasted { 0 } else { breaks + 1 };
                tokio::time::sleep(Backoff::new(FIRST_RETRY, LONGEST_RETRY).after(breaks)).await;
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
