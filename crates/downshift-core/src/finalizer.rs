//! The finalizer table: who owes each finalizer, and what it guards.

use std::fmt;

use serde::Serialize;

use crate::model::Kind;
use crate::model::names::{self, Workload};

pub const HYPERSHIFT: &str = "hypershift.openshift.io/finalizer";
pub const DESTROY: &str = "openshift.io/destroy-cluster";
pub const COMPONENT: &str = "hypershift.openshift.io/component-finalizer";
pub const KARPENTER: &str = "hypershift.openshift.io/karpenter-finalizer";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum Controller {
    Operator,
    ClusterApi,
    Provider,
    ControlPlaneOperator,
    Karpenter,
    DestroyCommand,
    /// The management cluster's own controllers.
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

impl fmt::Display for Controller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Operator => "the HyperShift operator",
            Self::ClusterApi => names::CLUSTER_API.name,
            Self::Provider => names::PROVIDER.name,
            Self::ControlPlaneOperator => names::CONTROL_PLANE_OPERATOR.name,
            Self::Karpenter => "karpenter-operator",
            Self::DestroyCommand => "the destroy command",
            Self::Kubernetes => "the management cluster",
        })
    }
}

/// What would be lost if a finalizer went too early.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Guard {
    /// Only the order of deletion.
    Ordering,
    /// Something in the management cluster that downshift does not judge, such as a mounted volume.
    Theirs,
    AzureMachine,
    /// Private endpoints, private DNS zones and their links.
    AzurePrivateEndpoints,
    AzurePrivateLinkService,
    AwsInstance,
    /// A VPC endpoint, its security group and its DNS records.
    AwsEndpoint,
    AwsEndpointService,
    KarpenterInstances,
    /// A forwarding rule, its address and its DNS records. Unverifiable.
    GcpEndpoint,
    /// Unverifiable.
    GcpServiceAttachment,
    VirtualMachine,
    /// On KubeVirt, a pool's cached boot image. Otherwise only the order of deletion.
    BootCache,
    /// What the guest made in the cloud, if the cluster opted in to its removal.
    GuestResources,
    /// What `create cluster` made: resource groups and role assignments.
    Infrastructure,
    /// These things, in a cloud that downshift cannot ask.
    Unverifiable(&'static str),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Row {
    /// Empty for any kind.
    kind: &'static str,
    pub name: &'static str,
    pub controller: Controller,
    pub guard: Guard,
    /// Among one object's finalizers, those of a lower turn go first.
    pub turn: u8,
}

const fn entry(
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
    }
}

#[rustfmt::skip]
static TABLE: &[Row] = {
    use Controller::*;
    use Guard::*;
    &[
        entry("HostedCluster", "hypershift.io/aws-oidc-discovery", Operator, Unverifiable("OIDC documents"), 0),
        entry("HostedCluster", "hypershift.io/gcp-oidc-discovery", Operator, Unverifiable("OIDC documents"), 0),
        entry("HostedCluster", HYPERSHIFT, Operator, Ordering, 1),
        entry("HostedCluster", "hypershift.openshift.io/dedicated-request-serving-scheduler", Operator, Theirs, 2),
        entry("HostedCluster", DESTROY, DestroyCommand, Infrastructure, 3),
        entry("NodePool", HYPERSHIFT, Operator, BootCache, 0),
        entry("HostedControlPlane", "hypershift.openshift.io/azure-pls-endpoint-cleanup", ControlPlaneOperator, AzurePrivateEndpoints, 0),
        entry("HostedControlPlane", KARPENTER, Karpenter, KarpenterInstances, 0),
        entry("HostedControlPlane", HYPERSHIFT, ControlPlaneOperator, GuestResources, 1),
        entry("Deployment", COMPONENT, Operator, Ordering, 0),
        entry("Cluster", "cluster.cluster.x-k8s.io", ClusterApi, Ordering, 0),
        entry("MachineDeployment", "cluster.x-k8s.io/machinedeployment", ClusterApi, Ordering, 0),
        entry("MachineSet", "cluster.x-k8s.io/machineset", ClusterApi, Ordering, 0),
        entry("Machine", "machine.cluster.x-k8s.io", ClusterApi, Ordering, 0),

        entry("AzureMachine", "azuremachine.infrastructure.cluster.x-k8s.io", Provider, AzureMachine, 0),
        entry("AzureCluster", "azurecluster.infrastructure.cluster.x-k8s.io", Provider, Ordering, 0),
        entry("AzurePrivateLinkService", "hypershift.openshift.io/azure-private-link-service", ControlPlaneOperator, AzurePrivateEndpoints, 0),
        entry("AzurePrivateLinkService", "hypershift.openshift.io/azure-pls-cleanup", Operator, AzurePrivateLinkService, 1),

        entry("AWSMachine", "awsmachine.infrastructure.cluster.x-k8s.io", Provider, AwsInstance, 0),
        entry("AWSCluster", "awscluster.infrastructure.cluster.x-k8s.io", Provider, Ordering, 0),
        entry("AWSEndpointService", "hypershift.openshift.io/control-plane-operator-finalizer", ControlPlaneOperator, AwsEndpoint, 0),
        entry("AWSEndpointService", "hypershift.openshift.io/hypershift-operator-finalizer", Operator, AwsEndpointService, 1),

        entry("GCPMachine", "gcpmachine.infrastructure.cluster.x-k8s.io", Provider, Unverifiable("GCE instance"), 0),
        entry("GCPCluster", "gcpcluster.infrastructure.cluster.x-k8s.io", Provider, Ordering, 0),
        entry("GCPPrivateServiceConnect", "hypershift.openshift.io/gcp-psc-customer", ControlPlaneOperator, GcpEndpoint, 0),
        entry("GCPPrivateServiceConnect", "hypershift.openshift.io/gcp-private-service-connect", Operator, GcpServiceAttachment, 1),

        entry("OpenStackMachine", "openstackmachine.infrastructure.cluster.x-k8s.io", Provider, Unverifiable("server"), 0),
        entry("OpenStackServer", "openstackserver.infrastructure.cluster.x-k8s.io", Provider, Unverifiable("server, ports and volumes"), 0),
        entry("OpenStackCluster", "openstackcluster.infrastructure.cluster.x-k8s.io", Provider, Unverifiable("network and security groups"), 0),
        entry("Image", "openstack.k-orc.cloud/image", Provider, Unverifiable("Glance image"), 0),
        entry("Secret", "openstack.k-orc.cloud/image", Operator, Ordering, 0),

        entry("KubevirtMachine", "kubevirtmachine.infrastructure.cluster.x-k8s.io", Provider, VirtualMachine, 0),
        entry("KubevirtCluster", "kubevirtcluster.infrastructure.cluster.x-k8s.io", Provider, Ordering, 0),
        entry("AgentMachine", "agentmachine.agent-install.openshift.io/deprovision", Provider, Unverifiable("host binding"), 0),
        entry("AgentCluster", "agentclustercapi-provider.agent-install.openshift.io/deprovision", Provider, Unverifiable("ClusterDeployment"), 0),
        entry("IBMPowerVSMachine", "ibmpowervsmachine.infrastructure.cluster.x-k8s.io", Provider, Unverifiable("PowerVS instance"), 0),
        entry("IBMPowerVSImage", "ibmpowervsimage.infrastructure.cluster.x-k8s.io", Provider, Unverifiable("PowerVS image"), 0),
        entry("IBMPowerVSCluster", "ibmpowervscluster.infrastructure.cluster.x-k8s.io", Provider, Ordering, 0),

        entry("Service", "service.kubernetes.io/load-balancer-cleanup", Kubernetes, Unverifiable("load balancer"), 0),
        entry("PersistentVolumeClaim", "kubernetes.io/pvc-protection", Kubernetes, Theirs, 0),
        entry("", "foregroundDeletion", Kubernetes, Theirs, 0),
        entry("", "orphan", Kubernetes, Theirs, 0),
    ]
};

/// `None` for a third party's finalizer.
pub fn row(kind: &Kind, name: &str) -> Option<&'static Row> {
    TABLE
        .iter()
        .find(|row| row.name == name && (row.kind.is_empty() || row.kind == kind.name))
}

/// The finalizers that this kind alone has.
pub(crate) fn rows_of(kind: &Kind) -> impl Iterator<Item = &'static Row> {
    TABLE.iter().filter(|row| row.kind == kind.name)
}
