//! One list that feeds a mirror, and the watch that carries it on.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use downshift_core::backoff::Backoff;
use downshift_core::model::{Coverage, Kind, Layer, Object};
use kube::api::WatchParams;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;

use crate::client::ask;
use crate::read::Listed;
use crate::watch::{WATCH_SECONDS, read_events};
use crate::{Kube, KubeError, Mirror, Source};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(8);
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(10);
const UNUSED_KINDS_EVERY: u64 = 30;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Feed {
    /// Empty for all namespaces.
    pub home: String,
    pub source: Source,
}

impl Feed {
    pub fn new(source: &Source, home: &str) -> Self {
        Self {
            home: home.to_owned(),
            source: source.clone(),
        }
    }

    /// A Namespace is in no namespace, so its name selects it.
    fn selection(&self) -> Source {
        match self.source.kind.layer {
            Layer::Namespace if !self.home.is_empty() => self.source.named(self.home.clone()),
            _ => self.source.clone(),
        }
    }
}

/// Where a watch carries on, as in [`Listed`].
pub(crate) type Resume = Result<Option<(String, String)>, KubeError>;

pub(crate) struct Feeds {
    pub kube: Kube,
    mirror: Arc<Mirror>,
    /// How each feed's last list ended.
    pub listed: Mutex<BTreeMap<Feed, Result<(), KubeError>>>,
    rediscovered: Notify,
}

impl Feeds {
    pub fn new(kube: &Kube, mirror: Arc<Mirror>) -> Self {
        Self {
            kube: kube.clone(),
            mirror,
            listed: Mutex::default(),
            rediscovered: Notify::new(),
        }
    }

    async fn list(&self, feed: &Feed) -> Result<Listed, KubeError> {
        let (kind, home) = (&feed.source.kind, feed.home.as_str());
        match self.kube.list(&feed.selection(), home).await {
            // A Role in a namespace can grant `get` on the Namespace itself, but not `list`.
            Err(KubeError::Forbidden(_)) if kind.layer == Layer::Namespace && !home.is_empty() => {
                Ok(Listed {
                    objects: Vec::from_iter(self.kube.get(kind, "", home).await?.map(Arc::new)),
                    resume: Some(("v1".to_owned(), String::new())),
                })
            }
            listed => listed,
        }
    }

    pub async fn relist(&self, feed: &Feed) -> Resume {
        let (objects, resume) = match self.list(feed).await {
            Ok(Listed { objects, resume }) => (Some(objects), Ok(resume)),
            Err(error) => (None, Err(error)),
        };
        let mut listed = self.listed.lock();
        listed.insert(feed.clone(), resume.clone().map(drop));
        let siblings = Source::of(&feed.source.kind).into_iter();
        let failure = siblings
            .filter_map(|it| listed.get(&Feed::new(&it, &feed.home)))
            .find_map(|it| it.as_ref().err());
        let coverage = failure.map_or(Coverage::Complete, |it| Coverage::Partial(it.to_string()));
        (self.mirror).relist(&feed.source, &feed.home, objects, coverage);
        resume
    }

    /// Applies events until the watch breaks. Any break is followed by a new list, which also
    /// moves to another version of the kind if this one has stopped working.
    async fn apply_events(
        &self,
        feed: &Feed,
        version: &str,
        mut resource_version: String,
    ) -> Result<(), KubeError> {
        let source = feed.selection();
        let params = WatchParams {
            label_selector: source.labels.clone(),
            field_selector: source.fields(),
            timeout: Some(WATCH_SECONDS),
            ..Default::default()
        };
        let take_in = |value: Value, gone| {
            let mut object = Object::of_kind(source.kind.clone(), &value)?;
            if let Some(sibling) = self.mirror.inventory().nearest(&object) {
                object.share_with(sibling);
            }
            let reached = object.resource_version.clone();
            self.mirror.observe(Arc::new(object), gone);
            Some(reached)
        };
        loop {
            let location = self.kube.catalog.require(&source.kind)?;
            let request = (location.at(version, &feed.home)).watch(&params, &resource_version)?;
            let events = ask(self.kube.client.request_events(request)).await?;
            read_events(events, &mut resource_version, take_in).await?;
            tokio::time::sleep(FIRST_RETRY).await;
        }
    }

    pub async fn follow(self: Arc<Self>, feed: Feed, mut resume: Resume) {
        let kind = &feed.source.kind;
        let mut breaks = 0;
        loop {
            let started = tokio::time::Instant::now();
            let ended = match resume {
                Ok(Some((version, resource_version))) => {
                    self.apply_events(&feed, &version, resource_version).await
                }
                Ok(None) => {
                    while matches!(self.kube.catalog.locate(kind), Ok(None)) {
                        self.rediscovered.notified().await;
                    }
                    Ok(())
                }
                Err(error) => Err(error),
            };
            if let Err(error) = ended {
                tracing::debug!(%kind, %error, "watch broke");
                let had_lasted = started.elapsed() > LONGEST_RETRY;
                breaks = if had_lasted { 0 } else { breaks + 1 };
                tokio::time::sleep(Backoff::new(FIRST_RETRY, LONGEST_RETRY).after(breaks)).await;
            }
            resume = self.relist(&feed).await;
        }
    }

    /// Notices CRDs that are installed, upgraded or removed later. Few management clusters have
    /// every platform's, so those that no HostedCluster needs are seldom asked for.
    pub async fn rediscover(self: Arc<Self>) {
        for turn in 1_u64.. {
            tokio::time::sleep(DISCOVERY_INTERVAL).await;
            let in_use = HashSet::<_>::from_iter(
                (self.mirror.inventory().all_of(Layer::HostedCluster))
                    .filter_map(|it| Some(it.identity()?.platform)),
            );
            let is_wanted = |kind: &Kind| {
                kind.platform.is_none_or(|it| in_use.contains(&it))
                    || turn.is_multiple_of(UNUSED_KINDS_EVERY)
            };
            let in_doubt = self.listed.lock().iter().any(|(feed, listed)| {
                let kind = &feed.source.kind;
                listed.is_err()
                    || (is_wanted(kind) && !matches!(self.kube.catalog.locate(kind), Ok(Some(_))))
            });
            if in_doubt && self.kube.discover().await.is_ok() {
                self.rediscovered.notify_waiters();
            }
        }
    }
}
