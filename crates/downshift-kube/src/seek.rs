//! Brings a cluster into view by its name, and finds what gone clusters have left.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;

use downshift_core::model::{ClusterName, KINDS, Kind, Layer, Platform, names};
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
    name: String,
    /// `None` for a Namespace.
    namespace: Option<String>,
    #[serde(default)]
    labels: BTreeMap<String, IgnoredAny>,
    #[serde(default)]
    annotations: BTreeMap<String, IgnoredAny>,
}

impl Metadata {
    /// Its namespace, if it shows that to be a control plane's.
    fn control_plane(self) -> Option<String> {
        let has =
            |key: &&str| self.annotations.contains_key(*key) || self.labels.contains_key(*key);
        match self.namespace {
            Some(_) if [names::CLUSTER, names::NODE_POOL].iter().any(has) => self.namespace,
            None if has(&names::CONTROL_PLANE_NAMESPACE) => Some(self.name),
            _ => None,
        }
    }
}

/// The namespaces that hold a control plane or part of one, whether or not its HostedCluster exists.
#[derive(Default)]
pub struct Sightings {
    namespaces: BTreeSet<String>,
    unlisted: Vec<(&'static Kind, KubeError)>,
}

fn can_show_a_control_plane(kind: &Kind) -> bool {
    kind.platform.is_some()
        || matches!(
            kind.layer,
            Layer::Namespace | Layer::CapiCluster | Layer::ControlPlane
        )
}

impl Kube {
    /// Reads only metadata, and keeps none of it. Objects can outlive their namespace, so the
    /// Namespaces do not show them all.
    pub async fn sight_control_planes(&self) -> Sightings {
        let sight = |kind: &'static Kind| async move {
            let take = |found: &mut BTreeSet<String>, item: &RawValue| {
                let item = serde_json::from_str(item.get()).ok();
                found.extend(item.and_then(|it: Item| it.metadata.control_plane()));
                Ok(())
            };
            (kind, self.fold(&Source::metadata_of(kind), "", take).await)
        };
        let kinds = KINDS.iter().filter(|it| can_show_a_control_plane(it));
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
    /// Covers what each word could mean. One that names no cluster may be a leftover's infraID, so all
    /// leftovers are then covered. Returns why one may have been missed.
    pub async fn seek(
        &self,
        kube: &Kube,
        words: &[String],
        namespace: Option<&str>,
    ) -> Option<String> {
        let homes = |word: &String| {
            let mut homes = view::namespaces_of(&self.inventory(), word, namespace);
            let name = ClusterName::parse(word).or(namespace.map(|it| ClusterName::new(it, word)));
            if homes.is_empty() {
                homes.extend(name.map(|it| it.control_plane_namespace()));
            }
            homes
        };
        self.cover(&words.iter().flat_map(homes).collect()).await;
        let is_lost =
            |it: &String| view::namespaces_of(&self.inventory(), it, namespace).is_empty();
        match words.iter().any(is_lost) {
            true => self.cover_leftovers(kube).await,
            false => None,
        }
    }

    /// Searches only once. Returns why there may be more.
    pub async fn cover_leftovers(&self, kube: &Kube) -> Option<String> {
        let search = || async {
            let (homes, gap) = self.leftovers(kube.sight_control_planes().await);
            self.cover(&homes).await;
            gap.or_else(|| homes.iter().find_map(|it| self.gap_in_leftovers(it)))
        };
        self.leftovers_gap.get_or_init(search).await.clone()
    }

    /// Why what a gone cluster left in `home` may be unseen. An empty `home` means all namespaces.
    pub fn gap_in_leftovers(&self, home: &str) -> Option<String> {
        let claims = view::claimed_namespaces(&self.inventory());
        let kinds = KINDS.iter().filter(|it| can_show_a_control_plane(it));
        let mut kinds = kinds.filter(|it| is_in_use(it, &claims) || !self.is_forbidden(it));
        kinds.find_map(|kind| Some(unseen(kind, self.inventory().gap(kind, home)?)))
    }

    /// The namespaces that may hold objects of clusters whose HostedCluster is gone, and why there
    /// may be more.
    pub fn leftovers(&self, sightings: Sightings) -> (BTreeSet<String>, Option<String>) {
        // While some HostedClusters are out of view, every control plane would pass for a leftover.
        if self.inventory().gap(&Kind::HOSTED_CLUSTER, "").is_some() {
            let gap = "cannot see every HostedCluster, so not what gone clusters have left";
            return (BTreeSet::new(), Some(gap.to_owned()));
        }
        let inventory = self.inventory();
        let claims = view::claimed_namespaces(&inventory);
        let mut unlisted = sightings.unlisted.iter();
        let gap = unlisted.find(|(kind, why)| {
            is_in_use(kind, &claims) || !matches!(why, KubeError::Forbidden(_))
        });
        let homes = sightings.namespaces.into_iter();
        (
            homes.filter(|it| !claims.contains_key(it)).collect(),
            gap.map(|(kind, why)| unseen(kind, why)),
        )
    }
}

/// Rights may well leave out the platforms that no HostedCluster is on.
fn is_in_use(kind: &Kind, claims: &HashMap<String, Vec<Platform>>) -> bool {
    (kind.platform).is_none_or(|only| claims.values().flatten().any(|it| *it == only))
}

fn unseen(kind: &Kind, why: impl Display) -> String {
    format!("cannot see every {kind}, so not all that gone clusters have left: {why}")
}
