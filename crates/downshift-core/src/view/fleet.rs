//! The clusters of a fleet's inventory, and each one's part of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{View, annotated_cluster, bearers, other_claimant};
use crate::model::{
    ClusterName, Identity, Inventory, Kind, Layer, Location, Object, Platform, Spec, names,
};

/// The part of a fleet's inventory that one cluster's view can touch.
pub fn excerpt(fleet: &Inventory, name: &ClusterName) -> Inventory {
    let namespace = name.control_plane_namespace();
    let rival = other_claimant(fleet, name, &namespace);
    let clusters = [Some(name), rival.as_ref()].into_iter().flatten();
    let is_ours = |pool: &&Arc<Object>| matches!(&pool.spec, Spec::NodePool { cluster_name, .. } if *cluster_name == name.name);
    // A twin matters no less once the HostedCluster has gone.
    let mut tops = fleet
        .hosted_cluster(name)
        .into_iter()
        .chain(fleet.within(&namespace));
    let infra_id = tops.find_map(|object| match object.identity() {
        Some(stated) => Some(stated.infra_id.as_str()),
        None => object.label(names::CAPI_CLUSTER_NAME),
    });
    let objects = clusters
        .filter_map(|name| fleet.hosted_cluster(name))
        .chain(
            fleet
                .layer(&name.namespace, Layer::NodePool)
                .iter()
                .filter(is_ours),
        )
        .chain(bearers(fleet, infra_id.unwrap_or_default()))
        .chain(fleet.within(&namespace))
        .chain(fleet.layer(names::OPERATOR_NAMESPACE, Layer::Deployment))
        .chain(fleet.layer(names::OPERATOR_NAMESPACE, Layer::Pod));
    let mut excerpt = fleet.without_objects();
    for object in objects {
        excerpt.insert(object.clone());
    }
    excerpt
}

/// Every cluster that the inventory shows, by its HostedCluster or by what is left of it.
pub fn clusters(inventory: &Inventory) -> Vec<Identity> {
    let mut found = BTreeMap::new();
    for identity in inventory
        .all_of(Layer::HostedCluster)
        .filter_map(|object| object.identity())
    {
        found.insert(identity.name.clone(), identity.clone());
    }
    for name in inventory
        .all()
        .filter_map(|object| cluster_named_by(inventory, object))
    {
        found
            .entry(name)
            .or_insert_with_key(|name| leftover(inventory, name));
    }
    found.into_values().collect()
}

fn cluster_named_by(inventory: &Inventory, object: &Object) -> Option<ClusterName> {
    if let Spec::NodePool { cluster_name, .. } = &object.spec {
        let unseen = inventory
            .gap(&Kind::HOSTED_CLUSTER, &object.namespace)
            .is_some();
        return (object.is_deleting() || unseen)
            .then(|| ClusterName::new(&object.namespace, cluster_name));
    }
    let through_pool = || {
        let (namespace, _) = object.annotation(names::NODE_POOL)?.split_once('/')?;
        let name = ClusterName::new(
            namespace,
            object
                .namespace
                .strip_prefix(namespace)?
                .strip_prefix('-')?,
        );
        other_claimant(inventory, &name, &object.namespace)
            .is_none()
            .then_some(name)
    };
    let is_orphan = object.layer() == Layer::ProviderMachine
        && inventory
            .layer(&object.namespace, Layer::CapiCluster)
            .is_empty();
    let name = annotated_cluster(object).or_else(|| is_orphan.then(through_pool).flatten())?;
    (name.control_plane_namespace() == object.namespace).then_some(name)
}

/// What the objects in its namespace say of a cluster whose HostedCluster is not there.
pub fn leftover(inventory: &Inventory, name: &ClusterName) -> Identity {
    let named = Identity::named(name.clone());
    let view = View::new(inventory, &named);
    let mut identity = named.clone();
    if let Some(stated) = view.control_plane().and_then(|object| object.identity()) {
        return Identity {
            name: name.clone(),
            ..stated.clone()
        };
    }
    let contents = view.contents;
    let labelled = contents
        .iter()
        .find_map(|object| object.label(names::CAPI_CLUSTER_NAME));
    let infra_id = view
        .capi_cluster()
        .map(|object| object.name.as_str())
        .or(labelled);
    identity.infra_id = infra_id.unwrap_or_default().to_owned();
    identity.platform = contents
        .iter()
        .find_map(|o| o.kind.platform)
        .unwrap_or(Platform::Unknown);
    identity.location = Location::inferred(contents.iter().filter_map(|it| it.provider_spec()));
    identity
}
