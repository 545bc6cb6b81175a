//! The controllers that take part in a deletion, flaws included. Each takes one step at a time, so
//! that downshift's reads and writes can fall between any two.

mod cluster_api;
mod hypershift;
mod kubernetes;

use std::sync::Arc;
use std::time::Duration;

use downshift_core::model::{Layer, Object, Spec, names};
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::{Class, HOME, State, World, cluster_of};
use crate::auditor;
use crate::scenario::ClusterSpec;

/// Each has its source in the lab's `names.rs`.
pub mod finalizers {
    pub const CLUSTER: &str = "cluster.cluster.x-k8s.io";
    pub const MACHINE_DEPLOYMENT: &str = "cluster.x-k8s.io/machinedeployment";
    pub const MACHINE_SET: &str = "cluster.x-k8s.io/machineset";
    pub const MACHINE: &str = "machine.cluster.x-k8s.io";
    pub const AZURE_MACHINE: &str = "azuremachine.infrastructure.cluster.x-k8s.io";
    pub const AWS_MACHINE: &str = "awsmachine.infrastructure.cluster.x-k8s.io";
    pub const AWS_ENDPOINT: &str = "hypershift.openshift.io/control-plane-operator-finalizer";
    pub const AWS_SERVICE: &str = "hypershift.openshift.io/hypershift-operator-finalizer";
    pub const OIDC: &str = "hypershift.io/aws-oidc-discovery";
    pub const KARPENTER: &str = "hypershift.openshift.io/karpenter-finalizer";
    pub const ENDPOINT_CLEANUP: &str = "hypershift.openshift.io/azure-pls-endpoint-cleanup";
    pub const ENDPOINT: &str = "hypershift.openshift.io/azure-private-link-service";
    pub const LINK_SERVICE: &str = "hypershift.openshift.io/azure-pls-cleanup";
}

const RESYNC: Duration = Duration::from_secs(3);

/// One look at one cluster. Each controller returns whether it changed anything.
pub(super) struct Pass<'a> {
    pub world: &'a World,
    pub state: &'a mut State,
    pub index: usize,
    pub now: Timestamp,
}

/// Runs a cluster's controllers until nothing is left of it.
pub async fn run(world: &World, index: usize) {
    while world.lock().store.of_cluster(index).next().is_some() {
        let now = world.now();
        let stepped = Pass {
            world,
            state: &mut world.lock(),
            index,
            now,
        }
        .step();
        match stepped {
            true => sleep(world.pause(world.scenario.pace)).await,
            false => world.change_or(Instant::now() + RESYNC).await,
        }
    }
}

pub(super) fn begin_deletion(
    world: &World,
    state: &mut State,
    index: usize,
    now: Timestamp,
    steps: u32,
) {
    let mut pass = Pass {
        world,
        state,
        index,
        now,
    };
    pass.delete(Layer::HostedCluster);
    for _ in (0..steps).take_while(|_| pass.step()) {}
}

impl Pass<'_> {
    fn step(&mut self) -> bool {
        let mut controllers = [
            Self::operator,
            Self::node_pool,
            Self::link_service,
            Self::endpoint_service,
            Self::cluster_api,
            |it: &mut Self| it.provider() || it.karpenter(),
            Self::control_plane_operator,
            Self::kubelet,
            Self::garbage_collector,
            Self::namespace_controller,
        ];
        self.state.rng.shuffle(&mut controllers);
        let before = self.state.store.events.len();
        let stepped = controllers.iter().any(|controller| controller(self));
        if self.world.options.trace {
            for at in before..self.state.store.events.len() {
                let event = &self.state.store.events[at];
                let what = match event.object.is_deleting() {
                    _ if event.gone => "gone",
                    true => "changed, deleting",
                    false => "changed",
                };
                let line = format!("controllers: {} {what}", event.object);
                self.world.note(self.state, format_args!("{line}"));
            }
        }
        stepped
    }

    pub fn spec(&self) -> &ClusterSpec {
        &self.state.clusters[self.index].spec
    }

    fn layer(&self, layer: Layer) -> impl Iterator<Item = &Arc<Object>> {
        let home = match layer {
            Layer::HostedCluster | Layer::NodePool => HOME,
            _ => &self.state.clusters[self.index].namespace,
        };
        let objects = self.state.store.objects.layer(home, layer).iter();
        objects.filter(|object| cluster_of(object) == Some(self.index))
    }

    pub fn first(&self, layer: Layer) -> Option<Arc<Object>> {
        self.layer(layer).next().cloned()
    }

    fn has(&self, layer: Layer) -> bool {
        self.layer(layer).next().is_some()
    }

    fn named(&self, layer: Layer, name: &str) -> Option<Arc<Object>> {
        self.layer(layer)
            .find(|object| object.name == name)
            .cloned()
    }

    /// The deleting objects of a layer that still have this finalizer.
    pub fn owing(&self, layer: Layer, finalizer: &str) -> Vec<Arc<Object>> {
        let owes = |object: &&Arc<Object>| object.is_deleting() && object.has_finalizer(finalizer);
        self.layer(layer).filter(owes).cloned().collect()
    }

    /// Deletes one object of a layer that is not yet deleting.
    fn delete(&mut self, layer: Layer) -> bool {
        let next = self
            .layer(layer)
            .find(|object| !object.is_deleting())
            .cloned();
        next.is_some_and(|object| self.state.store.delete(&object, self.now))
    }

    fn release(&mut self, object: &Object, finalizer: &str) -> bool {
        self.state.store.release(object, finalizer)
    }

    fn report(&mut self, object: &Object, kind: &str, status: bool, reason: &str) -> bool {
        self.state
            .store
            .report(object, kind, status, reason, self.now)
    }

    fn runs(&self, workload: names::Workload) -> bool {
        let deployment = self.named(Layer::Deployment, workload.name);
        let spec = deployment.as_ref().and_then(|it| it.deployment_spec());
        spec.is_some_and(|spec| spec.available > 0)
            && self
                .layer(Layer::Namespace)
                .any(|namespace| !namespace.is_deleting())
    }

    fn has_token(&self) -> bool {
        self.spec().managed_identity || !self.spec().guest_dead
    }

    /// Deletes the newest resource of a class, which is the one that pins the others.
    fn delete_in_cloud(&mut self, class: &Class) -> bool {
        let assets = self.state.assets.iter().rev();
        let mut own = assets.filter(|it| it.cluster == Some(self.index) && it.class == *class);
        let world = self.world;
        let deleted = own.find(|asset| match world.scenario.on_aws {
            true => {
                // The guest's cloud controller takes its rule out of the nodes' group, and the
                // operator rejects its service's connections.
                world.aws.revoke(&asset.id, None);
                world.exists(&asset.id) && world.aws.delete(&asset.id, Duration::ZERO).is_ok()
            }
            false => world.azure.remove(&asset.id),
        });
        let Some(asset) = deleted.cloned() else {
            return false;
        };
        auditor::deleted_by_controller(world, self.state, self.index, &asset);
        true
    }

    /// Whether AWS has refused to delete something of the guest's.
    fn guest_is_pinned(&self) -> bool {
        let mut own = (self.state.assets.iter()).filter(|it| it.cluster == Some(self.index));
        self.world.scenario.on_aws
            && own.any(|it| {
                matches!(it.class, Class::Guest | Class::Volume) && self.world.exists(&it.id)
            })
    }

    fn has_workers(&self) -> bool {
        [Layer::MachineDeployment, Layer::MachineSet, Layer::Machine]
            .into_iter()
            .any(|layer| self.has(layer))
    }
}

fn is_paused(cluster: &Object) -> bool {
    cluster.spec == Spec::CapiCluster { paused: true }
}
