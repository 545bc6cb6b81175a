//! Upstream's finalizers, annotations, labels and Deployment names.

pub const HYPERSHIFT_FINALIZER: &str = "hypershift.openshift.io/finalizer";
pub const COMPONENT_FINALIZER: &str = "hypershift.openshift.io/component-finalizer";
pub const DESTROY_FINALIZER: &str = "openshift.io/destroy-cluster";
pub const CLUSTER_FINALIZER: &str = "cluster.cluster.x-k8s.io";
pub const MACHINE_DEPLOYMENT_FINALIZER: &str = "cluster.x-k8s.io/machinedeployment";
pub const MACHINE_SET_FINALIZER: &str = "cluster.x-k8s.io/machineset";
pub const MACHINE_FINALIZER: &str = "machine.cluster.x-k8s.io";
pub const AZURE_MACHINE_FINALIZER: &str = "azuremachine.infrastructure.cluster.x-k8s.io";
/// On the HostedControlPlane, for every private endpoint and zone.
pub const ENDPOINT_CLEANUP_FINALIZER: &str = "hypershift.openshift.io/azure-pls-endpoint-cleanup";
/// On an AzurePrivateLinkService, for its endpoint and zones.
pub const ENDPOINT_FINALIZER: &str = "hypershift.openshift.io/azure-private-link-service";
/// On an AzurePrivateLinkService, for the service in the management cluster's group.
pub const LINK_SERVICE_FINALIZER: &str = "hypershift.openshift.io/azure-pls-cleanup";
pub const KARPENTER_FINALIZER: &str = "hypershift.openshift.io/karpenter-finalizer";
/// On an AWSEndpointService, for the VPC endpoint and its security group.
pub const AWS_ENDPOINT_FINALIZER: &str = "hypershift.openshift.io/control-plane-operator-finalizer";
/// On an AWSEndpointService, for the service in the management account.
pub const AWS_SERVICE_FINALIZER: &str = "hypershift.openshift.io/hypershift-operator-finalizer";
/// On a GCPPrivateServiceConnect, for the forwarding rule and its address.
pub const GCP_ENDPOINT_FINALIZER: &str = "hypershift.openshift.io/gcp-psc-customer";
/// On a GCPPrivateServiceConnect, for the service attachment.
pub const GCP_SERVICE_FINALIZER: &str = "hypershift.openshift.io/gcp-private-service-connect";
/// What [`Incident::ForeignFinalizer`](crate::Incident::ForeignFinalizer) adds.
pub const FOREIGN_FINALIZER: &str = "backup.example.com/snapshot";

pub const CLUSTER_ANNOTATION: &str = "hypershift.openshift.io/cluster";
pub const NODE_POOL_ANNOTATION: &str = "hypershift.openshift.io/nodePool";
pub const CLEANUP_ANNOTATION: &str = "hypershift.openshift.io/cleanup-cloud-resources";
pub const GRACE_PERIOD_ANNOTATION: &str = "hypershift.openshift.io/destroy-grace-period";
pub const UNMANAGED_ANNOTATION: &str = "hypershift.openshift.io/disable-machine-management";
pub const KEEP_NAMESPACE_ANNOTATION: &str =
    "hypershift.openshift.io/skip-delete-hosted-controlplane-namespace";
pub const PAUSED_ANNOTATION: &str = "cluster.x-k8s.io/paused";
/// What [`Incident::Hook`](crate::Incident::Hook) adds.
pub const HOOK_ANNOTATION: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/backup";

pub const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";
pub const DEPLOYMENT_NAME_LABEL: &str = "cluster.x-k8s.io/deployment-name";
pub const SET_NAME_LABEL: &str = "cluster.x-k8s.io/set-name";
pub const INFRA_LABEL: &str = "hypershift.openshift.io/auto-created-for-infra";

pub const IDENTITY_CONDITION: &str = "ValidAWSIdentityProvider";

pub const OPERATOR_NAMESPACE: &str = "hypershift";
pub const OPERATOR: &str = "operator";
pub const CLUSTER_API: &str = "cluster-api";
pub const PROVIDER: &str = "capi-provider";
pub const CONTROL_PLANE_OPERATOR: &str = "control-plane-operator";
pub const GUEST_API: &str = "kube-apiserver";
/// The init container that waits for the guest API server.
pub const GATE: &str = "availability-prober";

pub fn control_plane_namespace(namespace: &str, name: &str) -> String {
    format!("{namespace}-{}", name.replace('.', "-"))
}

/// The `app` label of a Deployment's pods.
pub fn app_label(deployment: &str) -> &str {
    if deployment == PROVIDER {
        "capi-provider-controller-manager"
    } else {
        deployment
    }
}
