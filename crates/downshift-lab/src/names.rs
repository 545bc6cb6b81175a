//! Upstream's finalizers, annotations, labels and Deployment names.
//!
//! Each has its source. A path with no repository is in openshift/hypershift.

/// `hypershift-operator/controllers/hostedcluster/hostedcluster_controller.go`, and the NodePool's
/// and HostedControlPlane's controllers.
pub const HYPERSHIFT_FINALIZER: &str = "hypershift.openshift.io/finalizer";
/// `hypershift-operator/controllers/hostedcluster/hostedcluster_controller.go`.
pub const COMPONENT_FINALIZER: &str = "hypershift.openshift.io/component-finalizer";
/// `cmd/cluster/core/destroy.go`.
pub const DESTROY_FINALIZER: &str = "openshift.io/destroy-cluster";
/// kubernetes-sigs/cluster-api `api/core/v1beta2/cluster_types.go`.
pub const CLUSTER_FINALIZER: &str = "cluster.cluster.x-k8s.io";
/// kubernetes-sigs/cluster-api `api/core/v1beta2/machinedeployment_types.go`.
pub const MACHINE_DEPLOYMENT_FINALIZER: &str = "cluster.x-k8s.io/machinedeployment";
/// kubernetes-sigs/cluster-api `api/core/v1beta2/machineset_types.go`.
pub const MACHINE_SET_FINALIZER: &str = "cluster.x-k8s.io/machineset";
/// kubernetes-sigs/cluster-api `api/core/v1beta2/machine_types.go`.
pub const MACHINE_FINALIZER: &str = "machine.cluster.x-k8s.io";
/// kubernetes-sigs/cluster-api-provider-azure `api/v1beta1/azuremachine_types.go`.
pub const AZURE_MACHINE_FINALIZER: &str = "azuremachine.infrastructure.cluster.x-k8s.io";
/// On the HostedControlPlane, for every private endpoint and zone.
/// `control-plane-operator/controllers/azureprivatelinkservice/controller.go`.
pub const ENDPOINT_CLEANUP_FINALIZER: &str = "hypershift.openshift.io/azure-pls-endpoint-cleanup";
/// On an AzurePrivateLinkService, for its endpoint and zones.
/// `control-plane-operator/controllers/azureprivatelinkservice/controller.go`.
pub const ENDPOINT_FINALIZER: &str = "hypershift.openshift.io/azure-private-link-service";
/// On an AzurePrivateLinkService, for the service in the management cluster's group.
/// `hypershift-operator/controllers/platform/azure/controller.go`.
pub const LINK_SERVICE_FINALIZER: &str = "hypershift.openshift.io/azure-pls-cleanup";
/// `support/karpenter/karpenter.go`.
pub const KARPENTER_FINALIZER: &str = "hypershift.openshift.io/karpenter-finalizer";
/// On an AWSEndpointService, for the VPC endpoint and its security group.
/// `control-plane-operator/controllers/awsprivatelink/awsprivatelink_controller.go`.
pub const AWS_ENDPOINT_FINALIZER: &str = "hypershift.openshift.io/control-plane-operator-finalizer";
/// On an AWSEndpointService, for the service in the management account.
/// `hypershift-operator/controllers/platform/aws/controller.go`.
pub const AWS_SERVICE_FINALIZER: &str = "hypershift.openshift.io/hypershift-operator-finalizer";
/// On a HostedCluster, for its OIDC documents.
/// `hypershift-operator/controllers/hostedcluster/hostedcluster_controller.go`.
pub const OIDC_FINALIZER: &str = "hypershift.io/aws-oidc-discovery";
/// On a GCPPrivateServiceConnect, for the forwarding rule and its address.
/// `control-plane-operator/controllers/gcpprivateserviceconnect/psc_endpoint_controller.go`.
pub const GCP_ENDPOINT_FINALIZER: &str = "hypershift.openshift.io/gcp-psc-customer";
/// On a GCPPrivateServiceConnect, for the service attachment.
/// `hypershift-operator/controllers/platform/gcp/privateserviceconnect_controller.go`.
pub const GCP_SERVICE_FINALIZER: &str = "hypershift.openshift.io/gcp-private-service-connect";
/// What [`Incident::ForeignFinalizer`](crate::Incident::ForeignFinalizer) adds.
/// Made up.
pub const FOREIGN_FINALIZER: &str = "backup.example.com/snapshot";

/// `hypershift-operator/controllers/hostedcluster/createorupdate_annotation_enforcer.go`.
pub const CLUSTER_ANNOTATION: &str = "hypershift.openshift.io/cluster";
/// `hypershift-operator/controllers/nodepool/nodepool_controller.go`.
pub const NODE_POOL_ANNOTATION: &str = "hypershift.openshift.io/nodePool";
/// This and the next three: `api/hypershift/v1beta1/hostedcluster_types.go`.
pub const CLEANUP_ANNOTATION: &str = "hypershift.openshift.io/cleanup-cloud-resources";
pub const GRACE_PERIOD_ANNOTATION: &str = "hypershift.openshift.io/destroy-grace-period";
pub const UNMANAGED_ANNOTATION: &str = "hypershift.openshift.io/disable-machine-management";
pub const KEEP_NAMESPACE_ANNOTATION: &str =
    "hypershift.openshift.io/skip-delete-hosted-controlplane-namespace";
/// `api/hypershift/v1beta1/hostedcluster_types.go`.
pub const HOSTNAME_ANNOTATION: &str = "external-dns.alpha.kubernetes.io/hostname";
/// kubernetes-sigs/cluster-api `api/core/v1beta2/common_types.go`.
pub const PAUSED_ANNOTATION: &str = "cluster.x-k8s.io/paused";
/// What [`Incident::Hook`](crate::Incident::Hook) adds.
/// Its last word is made up; the prefix is in kubernetes-sigs/cluster-api
/// `api/core/v1beta2/machine_types.go`.
pub const HOOK_ANNOTATION: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/backup";

/// kubernetes-sigs/cluster-api `api/core/v1beta2/common_types.go`.
pub const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";
/// This and the next: kubernetes-sigs/cluster-api `api/core/v1beta2/machine_types.go`.
pub const DEPLOYMENT_NAME_LABEL: &str = "cluster.x-k8s.io/deployment-name";
pub const SET_NAME_LABEL: &str = "cluster.x-k8s.io/set-name";
/// On a component's pods. `api/hypershift/v1beta1/hostedcluster_types.go`.
pub const COMPONENT_LABEL: &str = "hypershift.openshift.io/control-plane-component";
/// `cmd/util/client.go`.
pub const INFRA_LABEL: &str = "hypershift.openshift.io/auto-created-for-infra";

/// `api/hypershift/v1beta1/hostedcluster_conditions.go`.
pub const IDENTITY_CONDITION: &str = "ValidAWSIdentityProvider";

pub const OPERATOR_NAMESPACE: &str = "hypershift";
/// `cmd/install/assets/hypershift_operator.go`.
pub const OPERATOR: &str = "operator";
/// This and the next three are components under
/// `control-plane-operator/controllers/hostedcontrolplane/v2/`.
pub const CLUSTER_API: &str = "cluster-api";
pub const PROVIDER: &str = "capi-provider";
pub const CONTROL_PLANE_OPERATOR: &str = "control-plane-operator";
pub const GUEST_API: &str = "kube-apiserver";
/// The init container that waits for the guest API server.
/// `support/podspec/containers.go`.
pub const GATE: &str = "availability-prober";

/// `hypershift-operator/controllers/manifests/manifests.go`.
pub fn control_plane_namespace(namespace: &str, name: &str) -> String {
    format!("{namespace}-{}", name.replace('.', "-"))
}

/// The `app` label of a Deployment's pods.
/// Under `control-plane-operator/controllers/hostedcontrolplane/v2/`: `capi_provider/deployment.go`
/// and `assets/`.
pub fn app_label(deployment: &str) -> &str {
    if deployment == PROVIDER {
        "capi-provider-controller-manager"
    } else {
        deployment
    }
}
