//! One cluster, read afresh, in as few requests as are safe.

use std::sync::Arc;

use downshift_core::model::{Coverage, Identity, Inventory, Kind, Layer, Object, names};
use downshift_core::view;
use futures::future::try_join_all;

use crate::{ApiServer, KubeError, Source};

/// What was read of a cluster before.
#[derive(Clone, Copy)]
pub struct Earlier<'a> {
    /// Its excerpt of a watched inventory.
    pub watched: &'a Inventory,
    /// The result of the last reread, if there was one.
    pub read: Option<&'a Inventory>,
}

/// Reads one cluster afresh. A watch may lag, so nothing is written on its word alone.
pub async fn read_afresh(
    api: &impl ApiServer,
    earlier: Earlier<'_>,
    cluster: &Identity,
) -> Result<Inventory, KubeError> {
    let (name, home) = (&cluster.name, cluster.name.control_plane_namespace());
    let mut fresh = view::excerpt(earlier.watched, name);
    let watched = fresh.hosted_cluster(name).cloned();
    let pools = fresh.layer(&name.namespace, Layer::NodePool).to_vec();
    let stale = fresh.within(&home).to_vec();
    for object in stale.iter().chain(&pools).chain(&watched) {
        fresh.remove(object);
    }

    // Parents first: a parent seen deleting can have no children that the later read misses.
    let read_cluster = || async {
        api.look_up(&Kind::HOSTED_CLUSTER, &name.namespace, &name.name)
            .await
    };
    let first = async {
        match watched.filter(|it| it.is_deleting()) {
            Some(deleting) => Ok(Some(deleting)),
            None => Ok(read_cluster().await?.map(Arc::new)),
        }
    };
    let is_as_read = |watched: &Object| {
        let read = earlier
            .read
            .and_then(|it| it.get(&watched.kind, watched.home(), &watched.name));
        read.is_some_and(|read| {
            (&read.uid, &read.resource_version) == (&watched.uid, &watched.resource_version)
        })
    };
    let pools = pools.into_iter().map(async |pool| {
        if pool.is_deleting() && is_as_read(&pool) {
            return Ok(Some(pool));
        }
        let read = api.look_up(&pool.kind, &pool.namespace, &pool.name).await?;
        Ok(read.map(Arc::new))
    });
    let (first, namespace, pools) = tokio::try_join!(
        first,
        async { api.look_up(&Kind::NAMESPACE, "", &home).await },
        try_join_all(pools)
    )?;

    let is_open = namespace.as_ref().is_some_and(|it| !it.is_deleting());
    let spent = earlier
        .read
        .filter(|read| makes_no_more(read, cluster, namespace.as_ref()));
    let mut lists = Vec::new();
    for source in sources(cluster) {
        let fed_in = |inventory: &'_ Inventory| {
            let objects = inventory.layer(&home, source.kind.layer).iter();
            Vec::from_iter(objects.filter(|it| source.feeds(it)).cloned())
        };
        let watched = fed_in(earlier.watched);
        // Nothing can be added to it, so a watch that agrees with the last list misses no object.
        let is_unchanged = spent.is_some_and(|read| fed_in(read).len() == watched.len())
            && (watched.iter()).all(|it| namespace.is_some() && is_as_read(it));
        let watch_suffices = is_unchanged || (is_open && only_tells_health(&source));
        if watch_suffices && earlier.watched.gap(&source.kind, &home).is_none() {
            watched
                .into_iter()
                .for_each(|object| drop(fresh.insert(object)));
        } else {
            lists.push(source);
        }
    }
    let children = try_join_all(lists.iter().map(|source| api.list_all(source, &home))).await?;

    // And last, since the name may have passed to a new cluster, whose children those would be.
    let last = read_cluster().await?;
    if let Some(last) = &last
        && last.is_deleting()
        && first.is_none_or(|first| first.uid != last.uid || !first.is_deleting())
    {
        return Err(KubeError::Conflict(format!(
            "{last} changed while it was being read"
        )));
    }
    let read = [last, namespace].into_iter().flatten();
    // A run keeps its last read while it waits, so what the watches hold too is held once.
    let share = |read: Object| match earlier.watched.nearest(&read) {
        Some(watched) if **watched == read => watched.clone(),
        _ => Arc::new(read),
    };
    let read = read.chain(children.into_iter().flatten()).map(share);
    for object in pools.into_iter().flatten().chain(read) {
        fresh.insert(object);
    }
    for source in lists {
        fresh.set_coverage_in(source.kind, &home, Coverage::Complete);
    }
    Ok(fresh)
}

/// The lists of a control-plane namespace.
fn sources(cluster: &Identity) -> impl Iterator<Item = Source> {
    let sources = Kind::of_platform(cluster.platform).flat_map(Source::of);
    sources.filter(|it| it.is_in_control_planes() && it.kind != Kind::NAMESPACE)
}

/// These decide how soon downshift steps in and what it suspects, never whether it may delete.
fn only_tells_health(source: &Source) -> bool {
    source.kind == Kind::POD || source.is_only_of(names::GUEST_API)
}

/// Whether nothing was left, at the time of `read`, that could add an object to the namespace.
fn makes_no_more(read: &Inventory, cluster: &Identity, namespace: Option<&Object>) -> bool {
    let home = cluster.name.control_plane_namespace();
    let before = read.get(&Kind::NAMESPACE, &home, &home);
    if before.map(|it| &it.uid) != namespace.map(|it| &it.uid) {
        return namespace.is_none() && before.is_some_and(|it| it.is_deleting());
    }
    let makers = [Layer::MachineDeployment, Layer::MachineSet, Layer::Machine];
    let mut makers = makers
        .into_iter()
        .flat_map(|layer| read.layer(&home, layer));
    let is_winding_down = read
        .hosted_cluster(&cluster.name)
        .is_some_and(|it| it.is_deleting())
        && makers.all(|maker| maker.is_deleting());
    before.is_none_or(|namespace| namespace.is_deleting()) || is_winding_down
}
