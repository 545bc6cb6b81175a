//! Reads the objects that may still guard some clusters' resources, and keeps no others.

use std::collections::{BTreeSet, HashSet};

use downshift_core::model::{Coverage, Identity, Inventory, KINDS, Layer, names};
use downshift_kube::{ApiServer, Kube, Source};
use futures::{StreamExt, stream};

/// For more namespaces than this, one list of each kind is the cheaper way.
const READ_SINGLY: usize = 12;
const PARALLEL_LISTS: usize = 4;

/// Owners first: what is read after its owner has gone has really outlived it.
fn turn(source: &Source) -> u8 {
    match source.kind.layer {
        Layer::HostedCluster | Layer::Namespace => 0,
        Layer::Machine => 2,
        Layer::ProviderMachine | Layer::ControlPlane => 3,
        _ => 1,
    }
}

/// A list that fails is a gap, not an error.
pub async fn read(kube: &Kube, clusters: &[&Identity]) -> Inventory {
    let mut inventory = Inventory::default();
    if clusters.is_empty() {
        return inventory;
    }
    let homes = clusters.iter().map(|it| it.name.control_plane_namespace());
    let mut homes = BTreeSet::from_iter(homes);
    let platforms = HashSet::<_>::from_iter(clusters.iter().map(|it| it.platform.as_str()));
    // The operator's Deployment says where a cluster's OIDC documents are.
    homes.insert(names::OPERATOR_NAMESPACE.to_owned());
    let mut lists = Vec::new();
    for source in Source::all() {
        let (layer, platform) = (source.kind.layer, source.kind.platform);
        let is_outside = matches!(
            layer,
            Layer::HostedCluster | Layer::NodePool | Layer::Namespace
        );
        // A pod guards nothing.
        if layer == Layer::Pod || platform.is_some_and(|it| !platforms.contains(it.as_str())) {
            continue;
        }
        // A namespace that has gone is read too, since objects can be stranded in it.
        match is_outside || homes.len() > READ_SINGLY {
            true => lists.push((source, String::new())),
            false => {
                let may_hold = |home: &&String| {
                    layer == Layer::Deployment || *home != names::OPERATOR_NAMESPACE
                };
                let homes = homes.iter().filter(may_hold);
                lists.extend(homes.map(|home| (source.clone(), home.clone())));
            }
        }
    }
    for kind in &KINDS {
        inventory.set_coverage(kind.clone(), Coverage::Complete);
    }
    lists.sort_by_key(|it| turn(&it.0));
    for wave in lists.chunk_by(|a, b| turn(&a.0) == turn(&b.0)) {
        let list = |(source, home): (Source, String)| async move {
            (kube.list_all(&source, &home).await, source.kind, home)
        };
        let lists = stream::iter(wave.to_vec()).map(list);
        let mut lists = lists.buffer_unordered(PARALLEL_LISTS);
        while let Some((listed, kind, home)) = lists.next().await {
            let is_top = matches!(kind.layer, Layer::HostedCluster | Layer::NodePool);
            match listed.map_err(|why| Coverage::Partial(why.to_string())) {
                Ok(mut objects) => {
                    objects.retain(|it| is_top || homes.contains(it.home()));
                    for object in objects {
                        inventory.insert(object);
                    }
                }
                Err(gap) if home.is_empty() => inventory.set_coverage(kind, gap),
                Err(gap) => inventory.set_coverage_in(kind, &home, gap),
            }
        }
    }
    inventory
}
