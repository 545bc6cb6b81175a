//! A slim inventory of a management cluster: every HostedCluster and NodePool, and as many
//! control planes as the job needs.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use downshift_core::model::{ClusterName, Inventory, Kind, Layer, Platform, names};
use downshift_core::view;
use futures::{StreamExt, stream};
use itertools::iproduct;
use parking_lot::{Mutex, RwLockReadGuard};
use tokio::sync::OnceCell;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::feed::{Feed, Feeds, Resume};
use crate::{Kube, KubeError, Listener, Mirror, Source};

const PARALLEL_LISTS: usize = 8;
/// Each namespace that is read apart takes a request for each kind, and each watch a connection too.
const MOST_WATCHED_APART: usize = 4;
const ALWAYS_LISTED_APART: usize = 8;
/// Past one in this many, the lists for the whole fleet are cheaper.
const SHARE_LISTED_APART: usize = 4;
/// Even if the lists for the whole fleet are forbidden. The rest are then gaps.
const MOST_APART: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Upkeep {
    ListOnce,
    Watch,
}

/// Stops watching when dropped. A list that fails is a gap in the inventory, not an error.
pub struct Fleet {
    mirror: Arc<Mirror>,
    /// `None` if the caller keeps the mirror up.
    feeds: Option<Arc<Feeds>>,
    watches: Option<Mutex<JoinSet<()>>>,
    /// Set once what gone clusters have left is covered: why there may be more.
    pub(crate) leftovers_gap: OnceCell<Option<String>>,
}

/// A whole fleet as it was listed, owners first, before any watch had changed it.
pub struct FirstLists {
    pub began: Instant,
    pub inventory: Inventory,
}

/// Owners first: what is read after its owner has gone has really outlived it.
fn turn(feed: &Feed) -> u8 {
    match feed.source.kind.layer {
        Layer::HostedCluster | Layer::Namespace => 0,
        Layer::Machine => 2,
        Layer::ProviderMachine | Layer::ControlPlane => 3,
        _ => 1,
    }
}

impl Fleet {
    /// Every control plane, watched.
    pub async fn watch(kube: &Kube) -> (Self, FirstLists) {
        let (fleet, began) = (Self::empty(kube, Upkeep::Watch), Instant::now());
        let all = Vec::from_iter(Source::all().iter().map(|it| Feed::new(it, "")));
        let listed = Mutex::new(Vec::new());
        let keep = |feed, resume| listed.lock().push((feed, resume));
        fleet.list(all, keep).await;
        let inventory = fleet.inventory().clone();
        for (feed, resume) in listed.into_inner() {
            fleet.follow(feed, resume);
        }
        (fleet, FirstLists { began, inventory })
    }

    /// No control plane yet. Whoever may not list across namespaces gets the clusters in `fallback`.
    pub async fn open(kube: &Kube, upkeep: Upkeep, fallback: Option<&str>) -> Self {
        let fleet = Self::empty(kube, upkeep);
        let sources = [Kind::HOSTED_CLUSTER, Kind::NODE_POOL]
            .each_ref()
            .map(Source::whole);
        fleet.add(sources.iter().map(|it| Feed::new(it, ""))).await;
        let within = iproduct!(&sources, fallback).map(|(it, home)| Feed::new(it, home));
        fleet.add(within).await;
        fleet
    }

    fn empty(kube: &Kube, upkeep: Upkeep) -> Self {
        let mirror = Arc::<Mirror>::default();
        let feeds = Arc::new(Feeds::new(kube, mirror.clone()));
        let watches = (upkeep == Upkeep::Watch).then(|| {
            let mut tasks = JoinSet::new();
            tasks.spawn(feeds.clone().rediscover());
            Mutex::new(tasks)
        });
        Self {
            mirror,
            feeds: Some(feeds),
            watches,
            leftovers_gap: OnceCell::new(),
        }
    }

    /// Over a mirror that the caller keeps up.
    pub fn of(mirror: Arc<Mirror>) -> Self {
        Self {
            mirror,
            feeds: None,
            watches: None,
            leftovers_gap: OnceCell::new(),
        }
    }

    /// Starts those of `wanted` that nothing supplies yet. Returns whether there were any.
    fn add<I: IntoIterator<Item = Feed>>(
        &self,
        wanted: I,
    ) -> impl Future<Output = bool> + use<'_, I> {
        let mut wanted = Vec::from_iter(wanted);
        async move {
            let Some(feeds) = &self.feeds else {
                return false;
            };
            wanted.retain(|feed| {
                let listed = feeds.listed.lock();
                let everywhere = listed.get(&Feed::new(&feed.source, ""));
                !listed.contains_key(feed)
                    && matches!(everywhere, None | Some(Err(KubeError::Forbidden(_))))
            });
            let has_added = !wanted.is_empty();
            let follow = |feed, resume| self.follow(feed, resume);
            self.list(wanted, follow).await;
            has_added
        }
    }

    /// Tells `listed` of each as it ends.
    async fn list(&self, mut wanted: Vec<Feed>, listed: impl Fn(Feed, Resume)) {
        let (Some(feeds), listed) = (&self.feeds, &listed) else {
            return;
        };
        wanted.sort_by_key(turn);
        let waves = wanted.chunk_by(|a, b| turn(a) == turn(b));
        for wave in Vec::from_iter(waves.map(<[Feed]>::to_vec)) {
            let list = |feed: Feed| async move {
                let resume = feeds.relist(&feed).await;
                listed(feed, resume);
            };
            let wave = stream::iter(wave);
            wave.for_each_concurrent(PARALLEL_LISTS, list).await;
        }
    }

    fn follow(&self, feed: Feed, resume: Resume) {
        // Narrow rights are refused in most namespaces, and would be asked again for ever.
        let is_barred = !feed.home.is_empty() && matches!(resume, Err(KubeError::Forbidden(_)));
        if let (Some(feeds), Some(watches), false) = (&self.feeds, &self.watches, is_barred) {
            watches.lock().spawn(feeds.clone().follow(feed, resume));
        }
    }

    /// Reads every Namespace, which shows where a deletion has begun from below.
    pub async fn cover_namespaces(&self) {
        let source = Source::whole(&Kind::NAMESPACE);
        self.add([Feed::new(&source, "")]).await;
    }

    /// Reads every control plane, by one list for each source.
    pub async fn cover_all(&self) {
        let sources = Source::all();
        self.add(sources.iter().map(|it| Feed::new(it, ""))).await;
    }

    /// Reads these control-plane namespaces, and the operator's. Returns whether that added anything.
    pub async fn cover(&self, homes: &BTreeSet<String>) -> bool {
        let claims = view::claimed_namespaces(&self.inventory());
        let most_apart = match self.watches {
            Some(_) => MOST_WATCHED_APART,
            None => (claims.len() / SHARE_LISTED_APART).clamp(ALWAYS_LISTED_APART, MOST_APART),
        };
        let sources = Source::all().into_iter();
        let everywhere = sources.filter(|_| homes.len() > most_apart);
        let has_widened = self.add(everywhere.map(|it| Feed::new(&it, ""))).await;
        let homes = Vec::from_iter(homes.iter().take(MOST_APART));
        self.add(self.feeds_of(&homes, &claims)).await || has_widened
    }

    fn feeds_of(&self, homes: &[&String], claims: &HashMap<String, Vec<Platform>>) -> Vec<Feed> {
        let mut feeds = Vec::new();
        for source in Source::all() {
            if source.shows_the_operator() && !homes.is_empty() {
                feeds.push(Feed::new(&source, names::OPERATOR_NAMESPACE));
            }
            // While a watch runs, the name can pass to a cluster on another platform.
            let may_be_in = |home: &&String| match (source.kind.platform, claims.get(*home)) {
                (Some(only), Some(platforms)) if self.watches.is_none() => {
                    platforms.contains(&only)
                }
                _ => source.is_in_control_planes(),
            };
            let homes = homes.iter().copied().filter(may_be_in);
            feeds.extend(homes.map(|home| Feed::new(&source, home)));
        }
        feeds
    }

    /// All that is covered, listed once more.
    pub async fn read_again(&self) -> Inventory {
        let Some(feeds) = &self.feeds else {
            return self.inventory().clone();
        };
        let again = Self::empty(&feeds.kube, Upkeep::ListOnce);
        let covered = Vec::from_iter(feeds.listed.lock().keys().cloned());
        again.add(covered).await;
        again.inventory().clone()
    }

    pub(crate) fn is_forbidden(&self, kind: &Kind) -> bool {
        self.feeds.as_ref().is_some_and(|feeds| {
            (feeds.listed.lock().iter()).any(|(feed, listed)| {
                feed.source.kind == *kind && matches!(listed, Err(KubeError::Forbidden(_)))
            })
        })
    }

    /// Why the operator is not in view, although [`cover`](Self::cover) asked for it.
    pub fn operator_gap(&self) -> Option<String> {
        let (inventory, home) = (self.inventory(), names::OPERATOR_NAMESPACE);
        let mut kinds = [Kind::DEPLOYMENT, Kind::POD].into_iter();
        let why = kinds.find_map(|it| {
            inventory
                .gap(&it, home)
                .filter(|_| inventory.was_asked_for(&it, home))
        })?;
        Some(format!("cannot see the HyperShift operator: {why}"))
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
