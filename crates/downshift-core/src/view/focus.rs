//! Which control planes a job has to read, going by what lies outside them.

use std::collections::{BTreeSet, HashMap};

use super::{View, answers_to, clusters};
use crate::model::{Identity, Inventory, Layer, Platform};

/// The namespace of each HostedCluster's control plane, with its platform. Two names can map to one.
pub fn claimed_namespaces(fleet: &Inventory) -> HashMap<String, Vec<Platform>> {
    let mut claims = HashMap::<_, Vec<_>>::new();
    for cluster in fleet.identities() {
        let home = cluster.name.control_plane_namespace();
        claims.entry(home).or_default().push(cluster.platform);
    }
    claims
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

impl View<'_> {
    /// Whether it is known without reading the control plane that no part of the cluster is being deleted.
    pub fn is_at_rest(&self) -> bool {
        self.is_live()
            && self.namespace().is_some()
            && self.sees_all(Layer::Namespace)
            && self.objects().all(|it| !it.is_deleting())
    }
}
