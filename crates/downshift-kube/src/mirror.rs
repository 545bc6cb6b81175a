//! What the watches have shown, and who wants to hear of changes to it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use downshift_core::model::{ClusterName, Coverage, Inventory, Layer, Object, Spec};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::sync::Notify;

use crate::Source;

#[derive(Default)]
pub struct Mirror {
    inventory: RwLock<Inventory>,
    /// By control-plane namespace; under `None`, those of the whole fleet.
    listeners: Mutex<HashMap<Option<String>, Vec<Weak<Listener>>>>,
}

/// Hears of changes. Nothing queues up: changes to one cluster fold into one.
#[derive(Default)]
pub struct Listener {
    changed: Mutex<HashSet<String>>,
    departed: Mutex<Vec<Object>>,
    bell: Notify,
}

impl Listener {
    /// Waits for a change, and returns the control-plane namespaces of the clusters concerned.
    pub async fn changed(&self) -> HashSet<String> {
        self.bell.notified().await;
        std::mem::take(&mut self.changed.lock())
    }

    /// The last state of the machines, control planes and HostedClusters that have gone since the last
    /// call. Only that state says what their controllers did. Empty for a listener to the whole fleet.
    pub fn departed(&self) -> Vec<Object> {
        std::mem::take(&mut self.departed.lock())
    }
}

fn control_plane_namespace(object: &Object) -> String {
    let of = |name| ClusterName::new(&object.namespace, name).control_plane_namespace();
    match &object.spec {
        Spec::NodePool { cluster_name, .. } => of(cluster_name),
        _ if object.layer() == Layer::HostedCluster => of(&object.name),
        _ => object.home().to_owned(),
    }
}

impl Mirror {
    pub(crate) fn inventory(&self) -> RwLockReadGuard<'_, Inventory> {
        self.inventory.read()
    }

    pub(crate) fn listen(&self, cluster: Option<&ClusterName>) -> Arc<Listener> {
        let listener = Arc::default();
        let mut listeners = self.listeners.lock();
        listeners.retain(|_, those| {
            those.retain(|listener| listener.strong_count() > 0);
            !those.is_empty()
        });
        let key = cluster.map(ClusterName::control_plane_namespace);
        let those = listeners.entry(key).or_default();
        those.push(Arc::downgrade(&listener));
        listener
    }

    /// Takes in a watch's event.
    pub fn observe(&self, object: Arc<Object>, gone: bool) {
        self.apply(&mut self.inventory.write(), object, gone);
    }

    /// Takes in a list of all that feeds `source` in `home`, or `None` if that failed. `coverage` is
    /// that of its whole kind there. An empty `home` means all namespaces.
    pub fn relist(
        &self,
        source: &Source,
        home: &str,
        objects: Option<Vec<Arc<Object>>>,
        coverage: Coverage,
    ) {
        let (mut inventory, layer) = (self.inventory.write(), source.kind.layer);
        match home {
            "" => inventory.set_coverage(source.kind.clone(), coverage),
            _ => inventory.set_coverage_in(source.kind.clone(), home, coverage),
        }
        let Some(objects) = objects else { return };
        let present: HashSet<_> = objects
            .iter()
            .map(|object| (object.home(), object.name.as_str()))
            .collect();
        let is_gone = |old: &&Arc<Object>| {
            source.feeds(old) && !present.contains(&(old.home(), old.name.as_str()))
        };
        let gone = match home {
            "" => Vec::from_iter(inventory.all_of(layer).filter(is_gone).cloned()),
            _ => Vec::from_iter(inventory.layer(home, layer).iter().filter(is_gone).cloned()),
        };
        for object in gone {
            self.apply(&mut inventory, object, true);
        }
        for object in objects {
            self.apply(&mut inventory, object, false);
        }
    }

    fn apply(&self, inventory: &mut Inventory, object: Arc<Object>, gone: bool) {
        if gone {
            inventory.remove(&object);
        } else if let Some(old) = inventory.insert(object.clone())
            && old.resource_version == object.resource_version
        {
            return;
        }
        self.announce(&object, gone);
    }

    fn announce(&self, object: &Object, gone: bool) {
        let namespace = control_plane_namespace(object);
        let speaks_last = gone
            && matches!(
                object.layer(),
                Layer::ProviderMachine | Layer::ControlPlane | Layer::HostedCluster
            );
        let listeners = self.listeners.lock();
        for key in [None, Some(namespace.clone())] {
            let concerned = listeners.get(&key).into_iter().flatten();
            for listener in concerned.filter_map(Weak::upgrade) {
                if speaks_last && key.is_some() {
                    listener.departed.lock().push(object.clone());
                }
                listener.changed.lock().insert(namespace.clone());
                listener.bell.notify_one();
            }
        }
    }
}
