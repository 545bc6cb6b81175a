//! One cluster, read afresh, in as few requests as are safe.

use std::sync::Arc;

use downshift_core::model::{Coverage, Identity, Inventory, Kind, Layer, Object, names};
use futures::future::try_join_all;

use crate::{ApiServer, Baseline, KubeError, Source};

/// What a read takes from the API server even if the watches are level with the last one.
#[derive(Debug, Clone, Copy, Default)]
pub struct Wanted {
    pub cluster: bool,
    /// All else that can be edited to hold the cluster or a machine, and a namespace that has gone.
    pub holds: bool,
    /// Whether the only writes to a live cluster will be to its HostedCluster, so that only holds matter.
    pub starts_deletion: bool,
}

pub struct Reread {
    pub inventory: Inventory,
    /// Whether the API server was asked at all, and so for the HostedCluster.
    pub has_asked: bool,
}

struct Reader<'a, A> {
    api: &'a A,
    baseline: &'a Baseline,
    watched: &'a Inventory,
    cluster: &'a Identity,
    home: String,
    wanted: Wanted,
}

/// All but the HostedCluster.
#[derive(Default)]
struct Below {
    objects: Vec<Arc<Object>>,
    listed: Vec<Kind>,
    has_asked: bool,
    /// Whether it may lack objects, and is good only while the HostedCluster is live.
    is_partial: bool,
}

impl Baseline {
    /// Reads what the watches cannot be shown to have, and becomes the baseline of the next read.
    /// `watched` is the cluster's excerpt of their inventory.
    pub async fn reread(
        &mut self,
        api: &impl ApiServer,
        watched: &Inventory,
        cluster: &Identity,
        wanted: Wanted,
    ) -> Result<Reread, KubeError> {
        let reader = Reader {
            api,
            baseline: self,
            watched,
            cluster,
            home: cluster.name.control_plane_namespace(),
            wanted,
        };
        let (top, below) = reader.read().await?;
        let (has_asked, is_whole) = (below.has_asked, !below.is_partial);
        let inventory = reader.assemble(top, below);
        *self = Self::after(&inventory, is_whole, watched, &cluster.name);
        Ok(Reread {
            inventory,
            has_asked,
        })
    }
}

impl<A: ApiServer> Reader<'_, A> {
    /// The HostedCluster is taken before its children, since one that is deleting can have none that
    /// the later lists miss. It is read again after them, since its name may have passed to a new
    /// cluster, whose children those would be.
    async fn read(&self) -> Result<(Option<Arc<Object>>, Below), KubeError> {
        let name = &self.cluster.name;
        let top = |it: &Inventory| Vec::from_iter(it.hosted_cluster(name).cloned());
        let is_level = self.baseline.is_level(self.watched, top)
            && (self.watched.gap(&Kind::HOSTED_CLUSTER, &name.namespace)).is_none();
        let mut before = match self.watched.hosted_cluster(name) {
            watched if is_level || watched.is_some_and(|it| it.is_deleting()) => watched.cloned(),
            _ => self.look_up_cluster().await?,
        };
        for _ in 0..2 {
            let mut below = self.below(before.as_ref()).await?;
            below.has_asked |= self.wanted.cluster || !is_level;
            if !below.has_asked {
                return Ok((before, below));
            }
            let after = self.look_up_cluster().await?;
            let state =
                |it: &Option<Arc<Object>>| it.as_ref().map(|it| (it.uid.clone(), it.is_deleting()));
            // With the HostedCluster gone, other objects can show a hold.
            let may_go = !below.is_partial && !self.wanted.holds;
            if state(&before) == state(&after) || (after.is_none() && may_go) {
                return Ok((after, below));
            }
            before = after;
        }
        Err(KubeError::Conflict(format!(
            "HostedCluster {} changed while it was being read",
            name.name
        )))
    }

    async fn look_up(&self, kind: &Kind, home: &str, name: &str) -> LookedUp {
        let found = self.api.look_up(kind, home, name).await?;
        Ok(found.map(|it| self.share(it)))
    }

    async fn look_up_cluster(&self) -> LookedUp {
        let name = &self.cluster.name;
        (self.look_up(&Kind::HOSTED_CLUSTER, &name.namespace, &name.name)).await
    }

    /// A run keeps its last read while it waits, so what the watches hold too is held once.
    fn share(&self, read: Object) -> Arc<Object> {
        match self.watched.nearest(&read) {
            Some(watched) if **watched == read => watched.clone(),
            _ => Arc::new(read),
        }
    }

    fn fed(&self, source: &Source, inventory: &Inventory) -> Vec<Arc<Object>> {
        let objects = inventory.layer(&self.home, source.kind.layer).iter();
        Vec::from_iter(objects.filter(|it| source.feeds(it)).cloned())
    }

    fn is_level(&self, source: &Source) -> bool {
        self.watched.gap(&source.kind, &self.home).is_none()
            && (self.baseline).is_level(self.watched, |it| self.fed(source, it))
    }

    async fn below(&self, top: Option<&Arc<Object>>) -> Result<Below, KubeError> {
        let (name, home) = (&self.cluster.name, self.home.as_str());
        let own = top.filter(|it| self.cluster.uid.as_ref() == Some(&it.uid));
        let mut below = Below {
            is_partial: self.wanted.starts_deletion
                && !self.baseline.is_blank()
                && own.is_some_and(|it| !it.is_deleting()),
            ..Below::default()
        };
        let mut namespace = self.watched.get(&Kind::NAMESPACE, home, home).cloned();
        let closed = |namespace: &Option<_>| self.baseline.closed(name, top, namespace.as_ref());
        // One that has gone can be made again, with more in it.
        let is_known = self.is_level(&Source::whole(&Kind::NAMESPACE))
            && (namespace.is_some() || !self.wanted.holds)
            && (below.is_partial || closed(&namespace).has(Layer::Namespace));
        if !is_known {
            namespace = self.look_up(&Kind::NAMESPACE, "", home).await?;
            below.has_asked = true;
        }
        let closed = closed(&namespace);
        let is_open = namespace.as_ref().is_some_and(|it| !it.is_deleting());

        let mut lists = Vec::new();
        for source in sources(self.cluster) {
            let watched = self.fed(&source, self.watched);
            let can_hold = can_show_a_hold(&source, own.is_some(), below.is_partial);
            let suffices = match () {
                () if self.watched.gap(&source.kind, home).is_some() => false,
                () if is_open && only_tells_health(&source) => true,
                () if below.is_partial => {
                    !can_hold || (!self.wanted.holds && self.is_level(&source))
                }
                // What outlives its namespace is stranded, unless the watch is only late.
                () if !watched.is_empty()
                    && (namespace.is_none() || (can_hold && self.wanted.holds)) =>
                {
                    false
                }
                () => closed.has(source.kind.layer) && self.is_level(&source),
            };
            match suffices {
                true => below.objects.extend(watched),
                false => lists.push(source),
            }
        }
        let mut pools = Vec::new();
        for pool in self.watched.layer(&name.namespace, Layer::NodePool) {
            let only_it = |it: &Inventory| {
                Vec::from_iter(it.get(&pool.kind, &pool.namespace, &pool.name).cloned())
            };
            // A backup pauses the pools too.
            let can_hold = !pool.is_deleting() && (self.wanted.holds || !below.is_partial);
            match !can_hold && self.baseline.is_level(self.watched, only_it) {
                true => below.objects.push(pool.clone()),
                false => pools.push(self.look_up(&pool.kind, &pool.namespace, &pool.name)),
            }
        }
        below.has_asked |= !lists.is_empty() || !pools.is_empty();
        let children = try_join_all(lists.iter().map(|it| self.api.list_all(it, home)));
        let (children, pools) = tokio::try_join!(children, try_join_all(pools))?;
        let children = children.into_iter().flatten().map(|it| self.share(it));
        (below.objects).extend(pools.into_iter().flatten().chain(children).chain(namespace));
        below.listed = lists.into_iter().map(|it| it.kind).collect();
        Ok(below)
    }

    /// The watches' excerpt, with what was read in place of the cluster's own objects.
    fn assemble(&self, top: Option<Arc<Object>>, below: Below) -> Inventory {
        let (name, watched) = (&self.cluster.name, self.watched);
        let mut fresh = watched.clone();
        let pools = watched.layer(&name.namespace, Layer::NodePool);
        let own = watched.within(&self.home).iter().chain(pools);
        for object in own.chain(watched.hosted_cluster(name)).rev() {
            fresh.remove(object);
        }
        for object in below.objects.into_iter().chain(top) {
            fresh.insert(object);
        }
        for kind in below.listed {
            fresh.set_coverage_in(kind, &self.home, Coverage::Complete);
        }
        fresh
    }
}

type LookedUp = Result<Option<Arc<Object>>, KubeError>;

/// The lists of a control-plane namespace.
fn sources(cluster: &Identity) -> impl Iterator<Item = Source> {
    let sources = Kind::of_platform(cluster.platform).flat_map(Source::of);
    sources.filter(|it| it.is_in_control_planes() && it.kind != Kind::NAMESPACE)
}

/// These decide how soon downshift steps in and what it suspects, never whether it may delete.
fn only_tells_health(source: &Source) -> bool {
    source.kind == Kind::POD || source.is_only_of(names::GUEST_API)
}

fn can_show_a_hold(source: &Source, has_hosted_cluster: bool, is_live: bool) -> bool {
    match source.kind.layer {
        Layer::Deployment => !only_tells_health(source),
        // Its copy of a pause counts only once the original has gone.
        Layer::ControlPlane => !has_hosted_cluster,
        // A hook holds the machine's own deletion, and not the cluster's.
        Layer::Machine => !is_live,
        _ => false,
    }
}
