//! Who owes each finalizer, and what it guards. Each platform adds rows of its own.

use derive_more::Display;
use serde::Serialize;

use crate::model::Object;
use crate::model::names::{self, Workload};
use crate::resource::{CloudId, Role};
use crate::view::View;

pub const HYPERSHIFT: &str = names::HYPERSHIFT_FINALIZER;
pub const DESTROY: &str = "openshift.io/destroy-cluster";
pub const COMPONENT: &str = "hypershift.openshift.io/component-finalizer";
pub const KARPENTER: &str = "hypershift.openshift.io/karpenter-finalizer";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize)]
pub enum Controller {
    #[display("the HyperShift operator")]
    Operator,
    #[display("{}", names::CLUSTER_API.name)]
    ClusterApi,
    #[display("{}", names::PROVIDER.name)]
    Provider,
    #[display("{}", names::CONTROL_PLANE_OPERATOR.name)]
    ControlPlaneOperator,
    #[display("karpenter-operator")]
    Karpenter,
    #[display("the destroy command")]
    DestroyCommand,
    /// The management cluster's own controllers.
    #[display("the management cluster")]
    Kubernetes,
}

impl Controller {
    /// The Deployment that runs it, if downshift reads one.
    pub fn workload(self) -> Option<Workload> {
        match self {
            Self::Operator => Some(names::OPERATOR),
            Self::ClusterApi => Some(names::CLUSTER_API),
            Self::Provider => Some(names::PROVIDER),
            Self::ControlPlaneOperator => Some(names::CONTROL_PLANE_OPERATOR),
            Self::Karpenter | Self::DestroyCommand | Self::Kubernetes => None,
        }
    }
}

/// What would be lost if a finalizer went too early.
#[derive(Debug, Clone, Copy)]
pub enum Guard {
    /// Only the order of deletion.
    Ordering,
    /// Something in the management cluster that downshift does not check, such as a mounted volume.
    Theirs,
    /// The resources that this names, or that are derived from it.
    Resources(fn(&View, &Object) -> Claims),
    /// What the guest made in the cloud, if the cluster opted in to its removal.
    GuestResources,
    /// What `create cluster` made: resource groups and role assignments.
    Infrastructure,
    /// These things, in a cloud that downshift cannot ask.
    Unverifiable(&'static str),
}

/// Resources that are a cluster's by its objects' word.
pub type Claims = Vec<(CloudId, Role)>;

#[derive(Debug)]
pub struct Row {
    /// Empty for any kind.
    pub(crate) kind: &'static str,
    pub name: &'static str,
    pub controller: Controller,
    pub guard: Guard,
    /// Among one object's finalizers, those of a lower turn go first.
    pub turn: u8,
    pub is_private_link: bool,
}

pub(crate) const fn entry(
    kind: &'static str,
    name: &'static str,
    controller: Controller,
    guard: Guard,
    turn: u8,
) -> Row {
    Row {
        kind,
        name,
        controller,
        guard,
        turn,
        is_private_link: false,
    }
}

#[rustfmt::skip]
pub(crate) static COMMON: &[Row] = {
    use Controller::*;
    use Guard::*;
    &[
        entry("HostedCluster", HYPERSHIFT, Operator, Ordering, 1),
        entry("HostedCluster", "hypershift.openshift.io/dedicated-request-serving-scheduler", Operator, Theirs, 2),
        entry("HostedCluster", DESTROY, DestroyCommand, Infrastructure, 3),
        entry("HostedControlPlane", HYPERSHIFT, ControlPlaneOperator, GuestResources, 1),
        entry("Deployment", COMPONENT, Operator, Ordering, 0),
        entry("Cluster", "cluster.cluster.x-k8s.io", ClusterApi, Ordering, 0),
        entry("MachineDeployment", "cluster.x-k8s.io/machinedeployment", ClusterApi, Ordering, 0),
        entry("MachineSet", "cluster.x-k8s.io/machineset", ClusterApi, Ordering, 0),
        entry("Machine", "machine.cluster.x-k8s.io", ClusterApi, Ordering, 0),
        entry("Service", "service.kubernetes.io/load-balancer-cleanup", Kubernetes, Unverifiable("load balancer"), 0),
        entry("PersistentVolumeClaim", "kubernetes.io/pvc-protection", Kubernetes, Theirs, 0),
        entry("", "foregroundDeletion", Kubernetes, Theirs, 0),
        entry("", "orphan", Kubernetes, Theirs, 0),
    ]
};

impl Row {
    /// Whether it guards the guest's end of a private link.
    pub(crate) fn is_endpoints(&self) -> bool {
        self.is_private_link && self.controller == Controller::ControlPlaneOperator
    }

    pub(crate) const fn of_private_link(self) -> Self {
        Self {
            is_private_link: true,
            ..self
        }
    }
}
