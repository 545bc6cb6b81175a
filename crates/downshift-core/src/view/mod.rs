//! One cluster's share of an inventory. Whatever is not in its view is a bystander.

mod fleet;
mod focus;
mod holds;
mod recorded_holds;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use jiff::Timestamp;

pub use self::fleet::{answers_to, clusters, excerpt, leftover};
pub use self::focus::{claimed_namespaces, namespaces_of};
pub use self::holds::Hold;
use crate::ledger::Record;
use crate::model::{
    ClusterName, Condition, Identity, Inventory, Kind, Layer, Object, ObjectRef, named, names,
};

#[derive(Debug, Clone)]
pub struct View<'a> {
    pub cluster: &'a Identity,
    pub inventory: &'a Inventory,
    pub namespace_name: String,
    pub hosted_cluster: Option<&'a Arc<Object>>,
    pub node_pools: Vec<&'a Arc<Object>>,
    /// The control-plane namespace and what is in it; nothing if that is someone else's.
    pub contents: &'a [Arc<Object>],
    /// Another cluster with a claim on the same control-plane namespace.
    pub rival: Option<ClusterName>,
    /// Whether the cluster asked for its namespace to outlive it.
    pub keeps_namespace: bool,
    /// Whether its HostedCluster has gone, and the ledger shows that that was no migration.
    pub was_doomed: bool,
}

fn annotated_cluster(object: &Object) -> Option<ClusterName> {
    ClusterName::parse(object.annotation(names::CLUSTER)?)
}

/// The clusters whose name is `dashed` once each dot is a dash. They are sorted by name, so each byte
/// narrows the search.
fn spelt_like<'a>(clusters: &'a [Arc<Object>], dashed: &str) -> Vec<&'a Arc<Object>> {
    let narrow = |range: &'a [Arc<Object>], at: usize, byte: Option<&u8>| {
        let onwards = &range[range.partition_point(|it| it.name.as_bytes().get(at) < byte)..];
        &onwards[..onwards.partition_point(|it| it.name.as_bytes().get(at) == byte)]
    };
    let (mut found, mut forks) = (Vec::new(), Vec::new());
    let mut next = Some((clusters, 0));
    while let Some((range, at)) = next.filter(|it| !it.0.is_empty()).or_else(|| forks.pop()) {
        let byte = dashed.as_bytes().get(at);
        if byte == Some(&b'-') {
            let dotted = narrow(range, at, Some(&b'.'));
            forks.extend((!dotted.is_empty()).then_some((dotted, at + 1)));
        }
        let range = narrow(range, at, byte);
        found.extend(range.iter().filter(|_| byte.is_none()).take(1));
        next = byte.map(|_| (range, at + 1));
    }
    found
}

fn other_claimant(
    inventory: &Inventory,
    ours: &ClusterName,
    namespace: &str,
) -> Option<ClusterName> {
    let claims = |(at, _)| {
        let (theirs, name) = (&namespace[..at], &namespace[at + 1..]);
        let is_other = |it: &&Arc<Object>| it.namespace != ours.namespace || it.name != ours.name;
        let neighbours = inventory.layer(theirs, Layer::HostedCluster);
        let other = spelt_like(neighbours, name).into_iter().find(is_other)?;
        Some(ClusterName::new(&other.namespace, &other.name))
    };
    let contents = inventory.within(namespace).iter();
    let mut annotated = contents.filter_map(|it| annotated_cluster(it));
    let colliding = namespace.match_indices('-').find_map(claims);
    colliding.or_else(|| annotated.find(|other| other != ours))
}

impl<'a> View<'a> {
    pub fn new(inventory: &'a Inventory, cluster: &'a Identity) -> Self {
        let mut view = Self {
            cluster,
            inventory,
            hosted_cluster: None,
            node_pools: Vec::new(),
            contents: &[],
            rival: None,
            keeps_namespace: false,
            was_doomed: false,
            namespace_name: cluster.name.control_plane_namespace(),
        };
        if let Some(found) = inventory.hosted_cluster(&cluster.name) {
            if cluster.uid.as_ref() != Some(&found.uid) {
                // Re-created: everything under the name is now the new cluster's.
                return view;
            }
            view.hosted_cluster = Some(found);
            view.cluster = found.identity().unwrap_or(cluster);
            view.keeps_namespace = found.annotation(names::SKIP_NAMESPACE_DELETION) == Some("true");
        }
        view.node_pools = view.find_node_pools();
        view.claim_namespace();
        view
    }

    /// With what only the ledger still knows of a HostedCluster that has gone.
    pub fn recalling(mut self, record: Option<&Record>) -> Self {
        self.keeps_namespace |=
            self.hosted_cluster.is_none() && record.is_some_and(|record| record.keeps_namespace);
        self.was_doomed = self.is_gone() && record.is_some_and(Record::searches_by_tag);
        self
    }

    fn find_node_pools(&self) -> Vec<&'a Arc<Object>> {
        // A pool that nothing has adopted may be waiting for the next cluster of this name.
        let is_ours = |pool: &&Arc<Object>| {
            !self.is_gone() || pool.is_deleting() || pool.owner("HostedCluster").is_some()
        };
        let pools = self.inventory.pools_of(&self.cluster.name).iter();
        pools.filter(is_ours).collect()
    }

    fn claim_namespace(&mut self) {
        let name = &self.cluster.name;
        let contents = self.inventory.within(&self.namespace_name);
        let annotated = contents
            .iter()
            .any(|o| annotated_cluster(o).as_ref() == Some(name));
        let rival = other_claimant(self.inventory, name, &self.namespace_name);
        // `openshift`/`monitoring` maps to `openshift-monitoring`: the name alone proves nothing.
        let is_control_plane = |object: &Arc<Object>| match object.layer() {
            Layer::Namespace => object.label(names::CONTROL_PLANE_NAMESPACE) == Some("true"),
            _ => object.annotation(names::NODE_POOL).is_some(),
        };
        let houses_clusters = contents.iter().any(|o| o.layer() == Layer::HostedCluster);
        let is_unseen = self
            .inventory
            .gap(&Kind::NAMESPACE, &self.namespace_name)
            .is_some();
        let plausible = rival.is_none() && (is_unseen || contents.iter().any(is_control_plane));
        // A restore brings a control plane back before its HostedCluster.
        let infra_id = self.cluster.infra_id.as_str();
        let is_successors = |object: &Arc<Object>| {
            let stated = object.identity().map(|stated| stated.infra_id.as_str());
            let other_id = stated
                .or(object.label(names::CAPI_CLUSTER_NAME))
                .is_some_and(|id| !infra_id.is_empty() && id != infra_id);
            let is_top = matches!(object.layer(), Layer::CapiCluster | Layer::ControlPlane);
            other_id || (is_top && self.cluster.was_gone_by(object.created))
        };
        if self.hosted_cluster.is_none() && contents.iter().any(is_successors) {
            self.node_pools.clear();
            return;
        }
        if !houses_clusters && (annotated || plausible) {
            self.contents = contents;
        }
        self.rival = rival.filter(|_| annotated || self.hosted_cluster.is_some());
    }

    /// Whether another cluster's names map to the same namespace, even one that this has no part in.
    pub(crate) fn has_colliding_name(&self) -> bool {
        other_claimant(self.inventory, &self.cluster.name, &self.namespace_name).is_some()
    }

    pub fn layer(&self, layer: Layer) -> &'a [Arc<Object>] {
        match self.contents {
            [] => &[],
            _ => self.inventory.layer(&self.namespace_name, layer),
        }
    }

    pub fn find(&self, layer: Layer, name: &str) -> Option<&'a Arc<Object>> {
        named(self.layer(layer), name).next()
    }

    /// One of the control-plane namespace's objects.
    pub(crate) fn content(&self, wanted: &ObjectRef) -> Option<&'a Arc<Object>> {
        named(self.contents, &wanted.name).find(|it| it.reference() == *wanted)
    }

    /// The object in view, of this kind and layer, that owns `object`.
    pub(crate) fn owner_of(
        &self,
        object: &Object,
        kind: &str,
        layer: Layer,
    ) -> Option<&'a Arc<Object>> {
        self.find(layer, object.owner(kind)?)
    }

    pub(crate) fn deployment(&self, workload: names::Workload) -> Option<&'a Arc<Object>> {
        self.find(Layer::Deployment, workload.name)
    }

    pub(crate) fn namespace_is_terminating(&self) -> bool {
        self.namespace().is_some_and(|it| it.is_deleting())
    }

    pub fn namespace(&self) -> Option<&'a Arc<Object>> {
        self.layer(Layer::Namespace).first()
    }

    pub fn capi_cluster(&self) -> Option<&'a Arc<Object>> {
        self.layer(Layer::CapiCluster).first()
    }

    pub fn control_plane(&self) -> Option<&'a Arc<Object>> {
        self.layer(Layer::ControlPlane).first()
    }

    pub fn objects(&self) -> impl Iterator<Item = &'a Arc<Object>> + '_ {
        let pools = self.node_pools.iter().copied();
        self.hosted_cluster
            .into_iter()
            .chain(pools)
            .chain(self.contents)
    }

    /// The cluster's kinds that could not be read whole, each with the reason.
    pub fn gaps(&self) -> impl Iterator<Item = (&'static Kind, &'a str)> + '_ {
        Kind::of_platform(self.cluster.platform).filter_map(|kind| Some((kind, self.gap(kind)?)))
    }

    fn home_of(&self, kind: &Kind) -> &str {
        match kind.layer {
            Layer::HostedCluster | Layer::NodePool => &self.cluster.name.namespace,
            _ => &self.namespace_name,
        }
    }

    fn gap(&self, kind: &Kind) -> Option<&'a str> {
        self.inventory.gap(kind, self.home_of(kind))
    }

    /// Whether the kind was left unread because nothing is deleting, so that its lack hides no cause.
    pub(crate) fn can_do_without(&self, kind: &Kind) -> bool {
        !self.inventory.was_asked_for(kind, self.home_of(kind)) && self.is_at_rest()
    }

    /// Whether an object of this layer that is not in view is known not to exist.
    pub fn sees_all(&self, layer: Layer) -> bool {
        let mut kinds = Kind::of_platform(self.cluster.platform);
        kinds.all(|kind| kind.layer != layer || self.gap(kind).is_none())
    }

    /// Whether the namespace is known to have no object of this layer.
    pub(crate) fn lacks(&self, layer: Layer) -> bool {
        self.layer(layer).is_empty() && self.sees_all(layer)
    }

    /// Whether the HostedCluster is known to be gone.
    pub fn is_gone(&self) -> bool {
        self.hosted_cluster.is_none() && self.sees_all(Layer::HostedCluster)
    }

    /// When the deletion began, by the HostedCluster or else by what is left of the cluster.
    pub fn deleting_since(&self) -> Option<Timestamp> {
        if let Some(hosted_cluster) = self.hosted_cluster {
            return hosted_cluster.deleting_since;
        }
        let tops = [self.namespace(), self.capi_cluster(), self.control_plane()];
        let left = tops.iter().flatten().chain(&self.node_pools);
        left.filter_map(|it| it.deleting_since).min()
    }

    pub fn is_live(&self) -> bool {
        !self.is_gone() && self.deleting_since().is_none()
    }

    /// Whether the operator will go on with this deletion if it can.
    pub fn operator_in_charge(&self) -> bool {
        match self.hosted_cluster {
            Some(hosted_cluster) => hosted_cluster.has_finalizer(names::HYPERSHIFT_FINALIZER),
            None => !self.is_gone(),
        }
    }

    pub fn opted_in_to_guest_cleanup(&self) -> bool {
        self.reporters()
            .any(|it| it.annotation(names::CLEANUP_CLOUD_RESOURCES) == Some("true"))
    }

    /// The HostedCluster's `Available` freezes when deletion starts, so only the Deployment can tell.
    pub fn guest_api_is_dead(&self) -> bool {
        match self.deployment(names::GUEST_API) {
            Some(deployment) => deployment
                .deployment_spec()
                .is_some_and(|spec| spec.available == 0),
            None => self.sees_all(Layer::Deployment),
        }
    }

    /// The control plane, and then the HostedCluster.
    pub(crate) fn reporters(&self) -> impl Iterator<Item = &'a Arc<Object>> {
        self.control_plane().into_iter().chain(self.hosted_cluster)
    }

    /// The control plane's condition, or the copy that the HostedCluster keeps after it has gone.
    pub(crate) fn reported(&self, kind: &str) -> Option<(&'a Object, &'a Condition)> {
        self.reporters()
            .find_map(|it| Some((it.as_ref(), it.condition(kind)?)))
    }

    /// Another HostedCluster with the same infraID.
    pub fn twin(&self) -> Option<&'a Arc<Object>> {
        let mut bearers = self.inventory.bearers(&self.cluster.infra_id).iter();
        bearers.find(|other| Some(&other.uid) != self.cluster.uid.as_ref())
    }

    /// Whether any machine, or anything that could make one, remains.
    pub fn has_workers(&self) -> bool {
        self.workers().next().is_some()
    }

    pub(crate) fn workers(&self) -> impl Iterator<Item = &'a Arc<Object>> {
        use Layer::*;
        let layers = [MachineDeployment, MachineSet, Machine, ProviderMachine];
        layers.into_iter().flat_map(|layer| self.layer(layer))
    }
}
