//! Brings a cluster into view by its name, and finds what gone clusters have left.

use std::collections::{BTreeMap, BTreeSet};

use downshift_core::model::{ClusterName, KINDS, Kind, Layer, names};
use downshift_core::view;
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::{Fleet, Kube, KubeError, Source};

const PARALLEL_LISTS: usize = 4;

#[derive(Deserialize)]
struct Item {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    namespace: String,
    #[serde(default)]
    annotations: BTreeMap<String, IgnoredAny>,
}

/// The namespaces in which an object names a HostedCluster or a NodePool, whether or not that exists.
#[derive(Default)]
struct Sightings {
    namespaces: BTreeSet<String>,
    unlisted: Vec<(&'static Kind, KubeError)>,
}

fn can_name_its_cluster(kind: &Kind) -> bool {
    kind.platform.is_some() || matches!(kind.layer, Layer::CapiCluster | Layer::ControlPlane)
}

impl Kube {
    /// Reads only metadata, and keeps none of it. Objects can outlive their namespace, so the
    /// Namespaces do not show them all.
    async fn sight_control_planes(&self) -> Sightings {
        let sight = |kind: &'static Kind| async move {
            let take = |found: &mut BTreeSet<String>, item: &RawValue| {
                let item = serde_json::from_str(item.get()).ok();
                let names_it = |it: &Metadata| {
                    let keys = [names::CLUSTER, names::NODE_POOL];
                    keys.iter().any(|key| it.annotations.contains_key(*key))
                };
                let metadata = item.map(|it: Item| it.metadata).filter(names_it);
                found.extend(metadata.map(|it| it.namespace));
                Ok(())
            };
            (kind, self.fold(&Source::metadata_of(kind), "", take).await)
        };
        let kinds = KINDS.iter().filter(|it| can_name_its_cluster(it));
        let lists = Vec::from_iter(kinds.map(sight));
        let mut lists = stream::iter(lists).buffered(PARALLEL_LISTS);
        let mut sightings = Sightings::default();
        while let Some((kind, listed)) = lists.next().await {
            match listed {
                Ok((found, _)) => sightings.namespaces.extend(found),
                Err(why) => sightings.unlisted.push((kind, why)),
            }
        }
        sightings
    }
}

impl Fleet {
    /// Covers the cluster of this name, and what gone namesakes have left.
    pub async fn cover_named(&self, name: &ClusterName) {
        let homes = view::namesakes_namespaces(&self.inventory(), &name.to_string(), None);
        self.cover(&homes).await;
    }

    /// Covers what each word could mean. One that names no cluster may be a leftover's infraID.
    pub async fn seek(&self, kube: &Kube, words: &[String], namespace: Option<&str>) {
        let homes = |word: &String| view::namesakes_namespaces(&self.inventory(), word, namespace);
        self.cover(&words.iter().flat_map(homes).collect()).await;
        let is_lost =
            |it: &String| view::namespaces_of(&self.inventory(), it, namespace).is_empty();
        if words.iter().any(is_lost) {
            self.cover(&self.leftovers(kube).await.0).await;
        }
    }

    /// The namespaces that may hold objects of clusters whose HostedCluster is gone, and why there
    /// may be more.
    pub async fn leftovers(&self, kube: &Kube) -> (BTreeSet<String>, Option<String>) {
        // While some HostedClusters are out of view, every control plane would pass for a leftover.
        if self.inventory().gap(&Kind::HOSTED_CLUSTER, "").is_some() {
            return Default::default();
        }
        let sightings = kube.sight_control_planes().await;
        let inventory = self.inventory();
        let claims = view::claimed_namespaces(&inventory);
        let is_in_use = |only| claims.values().flatten().any(|it| *it == only);
        let mut unlisted = sightings.unlisted.iter();
        let gap = unlisted.find(|(kind, _)| kind.platform.is_none_or(is_in_use));
        (
            view::unclaimed_namespaces(&inventory, sightings.namespaces),
            gap.map(|(kind, why)| {
                format!("cannot see every {kind}, so not all that gone clusters have left: {why}")
            }),
        )
    }
}
