//! Cluster API and its providers.

use downshift_core::model::{Layer, Object, names};

use super::finalizers::*;
use super::{Pass, is_paused};
use crate::scenario::Provider;
use crate::world::{Asset, Class, assets};

impl Pass<'_> {
    /// The order: kubernetes-sigs/cluster-api `core/reconcilers/KIND/KIND_controller.go`.
    pub(super) fn cluster_api(&mut self) -> bool {
        let cluster = self.first(Layer::CapiCluster).filter(|it| !is_paused(it));
        if cluster.is_none() || !self.runs(names::CLUSTER_API) {
            return false;
        }
        for machine in self.owing(Layer::Machine, MACHINE) {
            let is_hook = |(key, _): &(String, _)| key.starts_with(names::PRE_TERMINATE_HOOK);
            let stepped = !machine.annotations.iter().any(is_hook)
                && match self.named(Layer::ProviderMachine, &machine.name) {
                    Some(infrastructure) => self.state.store.delete(&infrastructure, self.now),
                    None => self.release(&machine, MACHINE),
                };
            if stepped {
                return true;
            }
        }
        let chain = [
            (Layer::MachineSet, MACHINE_SET, Layer::Machine),
            (
                Layer::MachineDeployment,
                MACHINE_DEPLOYMENT,
                Layer::MachineSet,
            ),
        ];
        for (layer, finalizer, below) in chain {
            if let Some(owner) = self.owing(layer, finalizer).pop()
                && (self.delete(below) || (!self.has(below) && self.release(&owner, finalizer)))
            {
                return true;
            }
        }
        let Some(cluster) = self.owing(Layer::CapiCluster, CLUSTER).pop() else {
            return false;
        };
        if self.has_workers() {
            return self.delete(Layer::MachineDeployment);
        }
        match [Layer::ControlPlane, Layer::ProviderCluster]
            .into_iter()
            .find(|it| self.has(*it))
        {
            Some(layer) => self.delete(layer),
            None => self.release(&cluster, CLUSTER),
        }
    }

    /// What it needs before it acts: `Reconcile` in kubernetes-sigs/cluster-api-provider-azure
    /// `controllers/azuremachine_controller.go`.
    pub(super) fn provider(&mut self) -> bool {
        let machines = self.owing(Layer::ProviderMachine, self.world.machine_finalizer());
        let can_work = !machines.is_empty()
            && self.runs(names::PROVIDER)
            && self.has_token()
            && self.has(Layer::ProviderCluster)
            && self.layer(Layer::CapiCluster).any(|it| !is_paused(it));
        can_work && machines.iter().any(|machine| self.delete_machine(machine))
    }

    /// In the same repository, the order is in `controllers/azuremachine_reconciler.go`, the
    /// conditions in `api/v1beta1/consts.go` and their reasons in `azure/scope/machine.go`.
    fn delete_machine(&mut self, machine: &Object) -> bool {
        if self.named(Layer::Machine, &machine.name).is_none() {
            return false;
        }
        // `reconcileDelete` in kubernetes-sigs/cluster-api-provider-aws `controllers/awsmachine_controller.go`.
        if self.world.scenario.on_aws {
            return match self.spec().provider {
                Provider::Failing => self.report(machine, "InstanceReady", false, "DeletingFailed"),
                _ => {
                    self.delete_in_cloud(&Class::Machine(machine.name.clone()))
                        || self.report(machine, "InstanceReady", false, "Deleted")
                        || self.release(machine, AWS_MACHINE)
                }
            };
        }
        // Its role goes with the group.
        let azure = &self.world.azure;
        if self.spec().provider == Provider::Failing
            || !azure.exists(&azure.group_id(&assets::home_group(self.spec())))
        {
            return self.report(machine, "Ready", false, "DeletionFailed");
        }
        if self.delete_in_cloud(&Class::Machine(machine.name.clone())) {
            return true;
        }
        let is_vm = |asset: &&Asset| asset.id.contains("/virtualmachines/");
        let mut vms = self.state.assets.iter().filter(is_vm);
        let is_last = !vms.any(|vm| vm.cluster == Some(self.index) && azure.exists(&vm.id));
        (is_last && self.delete_in_cloud(&Class::AvailabilitySet))
            || self.report(machine, "PublicIPsReady", false, "Deleted")
            || self.release(machine, AZURE_MACHINE)
    }
}
