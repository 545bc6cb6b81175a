//! The management cluster's own controllers.
//!
//! Sources are in kubernetes/kubernetes.

use std::sync::Arc;
use std::time::Duration;

use downshift_core::model::{Kind, Layer, Object, Spec, names};

use super::Pass;
use crate::scenario::Provider;
use crate::world::cluster_of;

/// `namespaceDeletionGracePeriod` in `pkg/controller/namespace/namespace_controller.go`.
const NAMESPACE_WAITS: Duration = Duration::from_secs(5);

impl Pass<'_> {
    /// Starts the provider once its gate is lifted.
    pub(super) fn kubelet(&mut self) -> bool {
        let provider = self.named(Layer::Deployment, names::PROVIDER.name);
        provider
            .filter(|_| self.spec().provider == Provider::Gated)
            .is_some_and(|provider| {
                let spec = provider.deployment_spec().cloned();
                let waiting = spec.filter(|spec| !spec.gated && spec.available < spec.replicas);
                waiting.is_some_and(|mut spec| {
                    spec.available = spec.replicas;
                    self.state
                        .store
                        .update(&provider, |it| it.spec = Spec::Deployment(spec))
                })
            })
    }

    pub(super) fn garbage_collector(&mut self) -> bool {
        let is_orphan = |object: &&Arc<Object>| {
            let owner = object.owners.first().filter(|_| !object.is_deleting());
            owner.is_some_and(|owner| self.named(layer_of(&owner.kind), &owner.name).is_none())
        };
        let namespace = &self.state.clusters[self.index].namespace;
        let contents = self.state.store.objects.within(namespace).iter();
        let mut own = contents.filter(|it| cluster_of(it) == Some(self.index));
        let orphan = own
            .find(is_orphan)
            .or(self.layer(Layer::NodePool).find(is_orphan));
        orphan
            .cloned()
            .is_some_and(|orphan| self.state.store.delete(&orphan, self.now))
    }

    /// The condition and its reason: `pkg/controller/namespace/deletion/status_condition_utils.go`.
    pub(super) fn namespace_controller(&mut self) -> bool {
        let is_due = |it: &Arc<Object>| {
            it.deleting_since
                .is_some_and(|at| at + NAMESPACE_WAITS <= self.now)
        };
        let namespace = self.first(Layer::Namespace).filter(is_due);
        let Some(namespace) = namespace.filter(|_| !self.world.scenario.namespace_controller_down)
        else {
            return false;
        };
        let mut contents = self.state.store.objects.within(&namespace.name).to_vec();
        contents.retain(|object| object.kind != Kind::NAMESPACE);
        if contents.is_empty() {
            return self.state.store.update(&namespace, finalize);
        }
        let deleted = contents
            .iter()
            .filter(|it| self.state.store.delete(it, self.now));
        deleted.count() > 0
            || self.report(
                &namespace,
                "NamespaceFinalizersRemaining",
                true,
                "SomeFinalizersRemain",
            )
    }
}

fn finalize(namespace: &mut Object) {
    if let Spec::Namespace { finalizers, .. } = &mut namespace.spec {
        finalizers.clear();
    }
}

fn layer_of(owner: &str) -> Layer {
    match owner {
        "HostedCluster" => Layer::HostedCluster,
        "HostedControlPlane" => Layer::ControlPlane,
        "Cluster" => Layer::CapiCluster,
        "MachineDeployment" => Layer::MachineDeployment,
        "MachineSet" => Layer::MachineSet,
        _ => Layer::Machine,
    }
}
