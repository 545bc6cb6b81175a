//! The HyperShift operator and the control-plane operator.
//!
//! Sources are in openshift/hypershift.

use std::sync::Arc;
use std::time::Duration;

use downshift_core::finalizer::{COMPONENT, HYPERSHIFT};
use downshift_core::model::{Finalizer, Layer, Object, Spec, names};

use super::finalizers::*;
use super::{Pass, is_paused};
use crate::world::aws::has_documents;
use crate::world::{Class, KARPENTERS_NODE};

/// Ten minutes upstream, shortened like downshift's own periods.
const GUEST_CLEANUP_TIMEOUT: Duration = Duration::from_secs(8);

impl Pass<'_> {
    /// `reconcileAWSOIDCDocuments`, in the same file as `delete` below.
    fn guard_documents(&mut self) -> bool {
        let is_bare = |it: &Arc<Object>| !it.is_deleting() && !it.has_finalizer(OIDC);
        let publishes = has_documents(self.world, self.index) && !self.world.scenario.operator_down;
        let cluster = self.first(Layer::HostedCluster).filter(is_bare);
        let guard = |it: &mut Object| {
            let (name, manager) = (OIDC.to_owned(), None);
            it.finalizers.push(Finalizer { name, manager });
        };
        publishes && cluster.is_some_and(|it| self.state.store.update(&it, guard))
    }

    /// `Reconcile` and `delete` in
    /// `hypershift-operator/controllers/hostedcluster/hostedcluster_controller.go`.
    pub(super) fn operator(&mut self) -> bool {
        if self.guard_documents() {
            return true;
        }
        let cluster = self.owing(Layer::HostedCluster, HYPERSHIFT).pop();
        let Some(cluster) = cluster.filter(|_| !self.world.scenario.operator_down) else {
            return false;
        };
        if self.report(
            &cluster,
            "ReconciliationSucceeded",
            true,
            "ReconciliatonSucceeded",
        ) {
            return true;
        }
        let opt_in = names::CLEANUP_CLOUD_RESOURCES;
        if let Some(control_plane) = self.first(Layer::ControlPlane) {
            // `resolveKarpenterFinalizer`, in `karpenter.go` beside it.
            if self.spec().guest_dead && self.release(&control_plane, KARPENTER) {
                return true;
            }
            if let Some(it) = control_plane.condition("CloudResourcesDestroyed")
                && self.report(&cluster, &it.kind, it.status == Some(true), &it.reason)
            {
                return true;
            }
            if cluster.annotation(opt_in).is_some() && control_plane.annotation(opt_in).is_none() {
                let copy = |it: &mut Object| it.annotations.push((opt_in.into(), "true".into()));
                return self.state.store.update(&control_plane, copy);
            }
        }
        if self.delete(Layer::NodePool) {
            return true;
        }
        if let Some(capi) = self.first(Layer::CapiCluster) {
            let unpause = |it: &mut Object| it.spec = Spec::CapiCluster { paused: false };
            return (is_paused(&capi) && self.state.store.update(&capi, unpause))
                || self.delete(Layer::CapiCluster);
        }
        let held = self
            .layer(Layer::Deployment)
            .find(|it| it.has_finalizer(COMPONENT));
        if let Some(deployment) = held.cloned() {
            return self.release(&deployment, COMPONENT);
        }
        let mut layers = [Layer::PlatformService, Layer::ControlPlane].into_iter();
        match layers.find(|it| self.has(*it)) {
            Some(layer) => self.delete(layer),
            // `cleanupOIDCBucketData`.
            None if cluster.has_finalizer(OIDC) => {
                self.delete_in_cloud(&Class::Document) || self.release(&cluster, OIDC)
            }
            None if self.has(Layer::Namespace) => self.delete(Layer::Namespace),
            None => self.release(&cluster, HYPERSHIFT),
        }
    }

    /// `delete` in `hypershift-operator/controllers/nodepool/nodepool_controller.go`.
    pub(super) fn node_pool(&mut self) -> bool {
        let pool = self.owing(Layer::NodePool, HYPERSHIFT).pop();
        pool.filter(|_| !self.world.scenario.operator_down)
            .is_some_and(|pool| {
                self.delete(Layer::MachineDeployment)
                    || (!self.has(Layer::Machine) && self.release(&pool, HYPERSHIFT))
            })
    }

    /// `delete` in `hypershift-operator/controllers/platform/{azure,aws}/controller.go`.
    pub(super) fn link_service(&mut self) -> bool {
        let (layer, finalizer) = match self.world.scenario.on_aws {
            true => (Layer::PlatformService, AWS_SERVICE),
            false => (Layer::PrivateLink, LINK_SERVICE),
        };
        let link = self.owing(layer, finalizer).pop();
        link.filter(|_| !self.world.scenario.operator_down)
            .is_some_and(|link| {
                self.delete_in_cloud(&Class::PrivateLinkService) || self.release(&link, finalizer)
            })
    }

    /// `Reconcile` in `karpenter-operator/controllers/karpenter/karpenter_controller.go`. Karpenter
    /// itself drops a template and a profile that no node needs.
    pub(super) fn karpenter(&mut self) -> bool {
        let control_plane = self.first(Layer::ControlPlane);
        let Some(control_plane) = control_plane.filter(|it| it.has_finalizer(KARPENTER)) else {
            return false;
        };
        let is_over = control_plane.is_deleting();
        (is_over
            || self
                .first(Layer::CapiCluster)
                .is_some_and(|it| it.is_deleting()))
            && self.runs(names::GUEST_API)
            && (self.delete_in_cloud(&Class::Machine(KARPENTERS_NODE.to_owned()))
                || self.delete_in_cloud(&Class::Template)
                || is_over && self.release(&control_plane, KARPENTER))
    }

    /// `delete` in `control-plane-operator/controllers/awsprivatelink/awsprivatelink_controller.go`.
    pub(super) fn endpoint_service(&mut self) -> bool {
        let service = self.owing(Layer::PlatformService, AWS_ENDPOINT).pop();
        let service =
            service.filter(|_| self.runs(names::CONTROL_PLANE_OPERATOR) && self.has_token());
        service.is_some_and(|it| {
            self.delete_in_cloud(&Class::PrivateEndpoint) || self.release(&it, AWS_ENDPOINT)
        })
    }

    /// Under `control-plane-operator/`, the endpoint is in
    /// `controllers/azureprivatelinkservice/controller.go`, the wait for the guest in
    /// `controllers/hostedcontrolplane/hostedcontrolplane_controller.go`, and the clean-up's
    /// reasons in `hostedclusterconfigoperator/controllers/resources/resources.go`.
    pub(super) fn control_plane_operator(&mut self) -> bool {
        if !self.runs(names::CONTROL_PLANE_OPERATOR) {
            return false;
        }
        let link = self.first(Layer::PrivateLink);
        let Some(control_plane) = self.first(Layer::ControlPlane) else {
            // With the control plane gone, it cleans up only a link that is deleting, and lets go
            // of any other: `Reconcile` and `getHCPOrCleanupOrphan`.
            return link.is_some_and(|link| match link.is_deleting() {
                true if !self.has_token() => false,
                true => {
                    self.delete_in_cloud(&Class::PrivateEndpoint) || self.release(&link, ENDPOINT)
                }
                false => self.release(&link, ENDPOINT),
            });
        };
        let Some(since) = control_plane.deleting_since else {
            return false;
        };
        if let Some(link) = link.filter(|_| self.has_token())
            && (self.delete_in_cloud(&Class::PrivateEndpoint)
                || self.release(&link, ENDPOINT)
                || self.release(&control_plane, ENDPOINT_CLEANUP))
        {
            return true;
        }
        if !control_plane.has_finalizer(HYPERSHIFT) {
            return false;
        }
        let cleanup = "CloudResourcesDestroyed";
        let is_patient = since + GUEST_CLEANUP_TIMEOUT > self.now;
        let cleaning = match control_plane.annotation(names::CLEANUP_CLOUD_RESOURCES) {
            None => false,
            Some(_) if !self.spec().guest_dead => {
                let retains = self.spec().retains_volume;
                if self.delete_in_cloud(&Class::Wildcard)
                    || self.delete_in_cloud(&Class::Guest)
                    || (!retains && self.delete_in_cloud(&Class::Volume))
                {
                    return true;
                }
                match retains || self.guest_is_pinned() {
                    false => self.report(&control_plane, cleanup, true, cleanup),
                    true if is_patient => {
                        return self.report(
                            &control_plane,
                            cleanup,
                            false,
                            "RemainingCloudResources",
                        );
                    }
                    true => false,
                }
            }
            Some(_) if is_patient => return false,
            // Released operators only log that they gave up.
            Some(_) => false,
        };
        cleaning || self.release(&control_plane, HYPERSHIFT)
    }
}
