//! Everything that was read, and how far its silence can be trusted.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::index::Index;
use super::{ClusterName, Identity, Kind, Layer, Object, ObjectRef, Spec, names};

/// What it means that an object of some kind is not in the inventory.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Coverage {
    /// It does not exist: the kind was listed whole, or its CRD is not installed.
    Complete,
    /// Nothing, for this reason.
    Partial(String),
}

/// The result of listing every kind in one namespace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scan {
    Complete,
    /// Some kind could not be discovered or listed, for this reason.
    Incomplete(String),
}

#[derive(Debug, Clone, Default)]
pub struct Inventory {
    /// By [`Object::home`], each sorted by kind and name.
    objects: BTreeMap<String, Vec<Arc<Object>>>,
    index: Index,
    /// These are shared, since every excerpt has a copy and few change it.
    coverage: Arc<BTreeMap<Kind, Coverage>>,
    coverage_in: Arc<HashMap<(Kind, String), Coverage>>,
    scans: Arc<HashMap<String, Scan>>,
    damaged: Arc<BTreeSet<ObjectRef>>,
}

fn position(objects: &[Arc<Object>], kind: &Kind, name: &str) -> Result<usize, usize> {
    objects.binary_search_by(|object| (&object.kind, object.name.as_str()).cmp(&(kind, name)))
}

fn of_layer(objects: &[Arc<Object>], layer: Layer) -> &[Arc<Object>] {
    let start = objects.partition_point(|object| object.layer() < layer);
    let end = objects.partition_point(|object| object.layer() <= layer);
    &objects[start..end]
}

/// The objects of each kind in turn.
fn by_kind(mut objects: &[Arc<Object>]) -> impl Iterator<Item = &[Arc<Object>]> {
    std::iter::from_fn(move || {
        let kind = &objects.first()?.kind;
        objects.split_off(..objects.partition_point(|object| object.kind == *kind))
    })
}

/// Those with this name, among objects in the inventory's order.
pub(crate) fn named<'a>(
    objects: &'a [Arc<Object>],
    name: &str,
) -> impl Iterator<Item = &'a Arc<Object>> {
    by_kind(objects).filter_map(move |alike| {
        let at = alike.binary_search_by(|object| object.name.as_str().cmp(name));
        alike.get(at.ok()?)
    })
}

impl Inventory {
    /// Adds an object, and returns the one that it replaces.
    pub fn insert(&mut self, object: impl Into<Arc<Object>>) -> Option<Arc<Object>> {
        let object = object.into();
        self.index.forget(object.layer());
        let Some(objects) = self.objects.get_mut(object.home()) else {
            self.objects.insert(object.home().to_owned(), vec![object]);
            return None;
        };
        match position(objects, &object.kind, &object.name) {
            Ok(at) => Some(std::mem::replace(&mut objects[at], object)),
            Err(at) => {
                objects.insert(at, object);
                None
            }
        }
    }

    pub(crate) fn without_objects(&self) -> Self {
        Self {
            objects: BTreeMap::new(),
            index: Index::default(),
            coverage: self.coverage.clone(),
            coverage_in: self.coverage_in.clone(),
            scans: self.scans.clone(),
            damaged: self.damaged.clone(),
        }
    }

    pub fn remove(&mut self, object: &Object) {
        self.index.forget(object.layer());
        let Some(objects) = self.objects.get_mut(object.home()) else {
            return;
        };
        if let Ok(at) = position(objects, &object.kind, &object.name) {
            objects.remove(at);
        }
        if objects.is_empty() {
            self.objects.remove(object.home());
        }
    }

    /// For a Namespace, `home` is its own name.
    pub fn get(&self, kind: &Kind, home: &str, name: &str) -> Option<&Arc<Object>> {
        let objects = self.within(home);
        objects.get(position(objects, kind, name).ok()?)
    }

    /// The object's earlier state, or else the one before it.
    pub fn nearest(&self, object: &Object) -> Option<&Arc<Object>> {
        let objects = self.within(object.home());
        let at = position(objects, &object.kind, &object.name);
        objects.get(at.unwrap_or_else(|after| after.saturating_sub(1)))
    }

    /// A namespace's objects, and the Namespace itself.
    pub fn within(&self, home: &str) -> &[Arc<Object>] {
        self.objects.get(home).map_or(&[], Vec::as_slice)
    }

    pub fn layer(&self, home: &str, layer: Layer) -> &[Arc<Object>] {
        of_layer(self.within(home), layer)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.values().flatten()
    }

    pub fn all_of(&self, layer: Layer) -> impl Iterator<Item = &Arc<Object>> {
        self.objects
            .values()
            .flat_map(move |objects| of_layer(objects, layer))
    }

    /// Every HostedCluster's.
    pub(crate) fn identities(&self) -> impl Iterator<Item = &Identity> {
        self.all_of(Layer::HostedCluster)
            .filter_map(|it| it.identity())
    }

    /// The HostedClusters with this infraID, in any case.
    pub(crate) fn bearers(&self, infra_id: &str) -> &[Arc<Object>] {
        (self.index).bearers(infra_id, self.all_of(Layer::HostedCluster))
    }

    pub(crate) fn pools_of(&self, cluster: &ClusterName) -> &[Arc<Object>] {
        self.index.pools_of(cluster, self.all_of(Layer::NodePool))
    }

    /// The ids with which this management cluster's external-dns signs its records.
    pub fn dns_owners(&self) -> Vec<String> {
        let pods = self.layer(names::OPERATOR_NAMESPACE, Layer::Pod).iter();
        Vec::from_iter(pods.filter_map(|pod| match &pod.spec {
            Spec::Pod { dns_owner, .. } => dns_owner.clone(),
            _ => None,
        }))
    }

    pub fn hosted_cluster(&self, name: &ClusterName) -> Option<&Arc<Object>> {
        self.get(&Kind::HOSTED_CLUSTER, &name.namespace, &name.name)
    }

    pub fn set_coverage(&mut self, kind: Kind, coverage: Coverage) {
        if self.coverage.get(&kind) != Some(&coverage) {
            Arc::make_mut(&mut self.coverage).insert(kind, coverage);
        }
    }

    /// Sets one namespace's coverage apart from the kind's.
    pub fn set_coverage_in(&mut self, kind: Kind, home: &str, coverage: Coverage) {
        if self.coverage(&kind, home) != Some(&coverage) {
            Arc::make_mut(&mut self.coverage_in).insert((kind, home.to_owned()), coverage);
        }
    }

    fn coverage(&self, kind: &Kind, home: &str) -> Option<&Coverage> {
        let local = (!self.coverage_in.is_empty())
            .then(|| self.coverage_in.get(&(kind.clone(), home.to_owned())))
            .flatten();
        local.or_else(|| self.coverage.get(kind))
    }

    pub fn was_asked_for(&self, kind: &Kind, home: &str) -> bool {
        self.coverage(kind, home).is_some()
    }

    /// Why an object of this kind might exist in `home` unseen. A kind never read is such a gap.
    pub fn gap(&self, kind: &Kind, home: &str) -> Option<&str> {
        match self.coverage(kind, home) {
            Some(Coverage::Complete) => None,
            Some(Coverage::Partial(reason)) => Some(reason),
            None => Some("it was not read"),
        }
    }

    /// Notes that a field of the object could not be read, so that it may not be as it seems.
    pub fn set_damaged(&mut self, object: &Object) {
        Arc::make_mut(&mut self.damaged).insert(object.reference());
    }

    pub fn is_damaged(&self, object: &Object) -> bool {
        !self.damaged.is_empty() && self.damaged.contains(&object.reference())
    }

    pub fn set_scan(&mut self, namespace: &str, scan: Scan) {
        Arc::make_mut(&mut self.scans).insert(namespace.to_owned(), scan);
    }

    pub fn scan(&self, namespace: &str) -> Option<&Scan> {
        self.scans.get(namespace)
    }
}
