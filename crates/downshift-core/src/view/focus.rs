//! Which control planes a job has to read, going by the HostedClusters, NodePools and Namespaces alone.

use std::collections::{BTreeSet, HashMap};

use super::{View, answers_to, clusters};
use crate::model::{ClusterName, Identity, Inventory, Layer, Platform, names};

/// The namespace of each HostedCluster's control plane, with its platform. Two names can map to one.
pub fn claimed_namespaces(fleet: &Inventory) -> HashMap<String, Vec<Platform>> {
    let mut claims = HashMap::<_, Vec<_>>::new();
    for cluster in fleet.identities() {
        let home = cluster.name.control_plane_namespace();
        claims.entry(home).or_default().push(cluster.platform);
    }
    claims
}

/// Where clusters whose HostedCluster is gone may have left objects. `sighted` are namespaces that were
/// seen to hold a control plane's.
pub fn unclaimed_namespaces(fleet: &Inventory, sighted: BTreeSet<String>) -> BTreeSet<String> {
    let namespaces = fleet.all_of(Layer::Namespace);
    let labelled = namespaces.filter(|it| it.label(names::CONTROL_PLANE_NAMESPACE) == Some("true"));
    let claims = claimed_namespaces(fleet);
    let all = labelled.map(|it| it.name.clone()).chain(sighted);
    all.filter(|it| !claims.contains_key(it)).collect()
}

/// The namespaces of the clusters in view that are known by `word`, in `namespace` if one is given.
pub fn namespaces_of(fleet: &Inventory, word: &str, namespace: Option<&str>) -> BTreeSet<String> {
    let is_meant = |it: &Identity| {
        namespace.is_none_or(|only| only == it.name.namespace)
            && (it.name.name == word || answers_to(fleet, it, word))
    };
    let meant = clusters(fleet).into_iter().filter(is_meant);
    meant.map(|it| it.name.control_plane_namespace()).collect()
}

/// The same, and those in which a gone cluster of that name may have left something.
pub fn namesakes_namespaces(
    fleet: &Inventory,
    word: &str,
    namespace: Option<&str>,
) -> BTreeSet<String> {
    let mut homes = namespaces_of(fleet, word, namespace);
    let qualified = ClusterName::parse(word).or(namespace.map(|it| ClusterName::new(it, word)));
    if homes.is_empty() {
        homes.extend(qualified.iter().map(ClusterName::control_plane_namespace));
    }
    let name = qualified.as_ref().map_or(word, |it| &it.name);
    let ending = ClusterName::new("", name).control_plane_namespace();
    let unclaimed = unclaimed_namespaces(fleet, BTreeSet::new()).into_iter();
    homes.extend(unclaimed.filter(|it| it.ends_with(&ending) || it == word));
    homes
}

impl View<'_> {
    /// Whether it is known without reading the control plane that no part of the cluster is being deleted.
    pub fn is_at_rest(&self) -> bool {
        self.is_live()
            && self.sees_all(Layer::Namespace)
            && self.objects().all(|it| !it.is_deleting())
    }
}
