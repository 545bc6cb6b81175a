//! The kinds that the lab knows, and references to objects.

use std::fmt;

use serde_json::Value;

use super::Object;

/// A version of the Cluster API kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CapiVersion {
    V1beta1,
    V1beta2,
}

impl CapiVersion {
    pub fn name(self) -> &'static str {
        match self {
            Self::V1beta1 => "v1beta1",
            Self::V1beta2 => "v1beta2",
        }
    }
}

/// A kind of object. Cluster API kinds are always read in the version that the lab stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    pub kind: &'static str,
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
}

const HYPERSHIFT: &str = "hypershift.openshift.io";
const CAPI: &str = "cluster.x-k8s.io";
const INFRA: &str = "infrastructure.cluster.x-k8s.io";
const AGENT: &str = "capi-provider.agent-install.openshift.io";
const RBAC: &str = "rbac.authorization.k8s.io";

macro_rules! kinds {
    ($list:ident: $($name:ident = $group:expr, $version:literal, $kind:literal, $plural:literal;)*) => {
        impl Kind {
            $(pub const $name: Kind = Kind { group: $group, version: $version, kind: $kind, plural: $plural };)*
            pub const $list: &[Kind] = &[$(Kind::$name),*];
        }
    };
}

kinds! { CUSTOM:
    HOSTED_CLUSTER = HYPERSHIFT, "v1beta1", "HostedCluster", "hostedclusters";
    NODE_POOL = HYPERSHIFT, "v1beta1", "NodePool", "nodepools";
    HOSTED_CONTROL_PLANE = HYPERSHIFT, "v1beta1", "HostedControlPlane", "hostedcontrolplanes";
    AWS_ENDPOINT_SERVICE = HYPERSHIFT, "v1beta1", "AWSEndpointService", "awsendpointservices";
    AZURE_PRIVATE_LINK_SERVICE = HYPERSHIFT, "v1beta1", "AzurePrivateLinkService", "azureprivatelinkservices";
    GCP_PRIVATE_SERVICE_CONNECT = HYPERSHIFT, "v1beta1", "GCPPrivateServiceConnect", "gcpprivateserviceconnects";
    CLUSTER = CAPI, "v1beta2", "Cluster", "clusters";
    MACHINE_DEPLOYMENT = CAPI, "v1beta2", "MachineDeployment", "machinedeployments";
    MACHINE_SET = CAPI, "v1beta2", "MachineSet", "machinesets";
    MACHINE = CAPI, "v1beta2", "Machine", "machines";
    AZURE_CLUSTER = INFRA, "v1beta1", "AzureCluster", "azureclusters";
    AZURE_MACHINE = INFRA, "v1beta1", "AzureMachine", "azuremachines";
    AZURE_CLUSTER_IDENTITY = INFRA, "v1beta1", "AzureClusterIdentity", "azureclusteridentities";
    AWS_CLUSTER = INFRA, "v1beta2", "AWSCluster", "awsclusters";
    AWS_MACHINE = INFRA, "v1beta2", "AWSMachine", "awsmachines";
    GCP_CLUSTER = INFRA, "v1beta1", "GCPCluster", "gcpclusters";
    GCP_MACHINE = INFRA, "v1beta1", "GCPMachine", "gcpmachines";
    OPENSTACK_CLUSTER = INFRA, "v1beta1", "OpenStackCluster", "openstackclusters";
    OPENSTACK_MACHINE = INFRA, "v1beta1", "OpenStackMachine", "openstackmachines";
    OPENSTACK_SERVER = INFRA, "v1alpha1", "OpenStackServer", "openstackservers";
    KUBEVIRT_CLUSTER = INFRA, "v1alpha1", "KubevirtCluster", "kubevirtclusters";
    KUBEVIRT_MACHINE = INFRA, "v1alpha1", "KubevirtMachine", "kubevirtmachines";
    AGENT_CLUSTER = AGENT, "v1beta1", "AgentCluster", "agentclusters";
    AGENT_MACHINE = AGENT, "v1beta1", "AgentMachine", "agentmachines";
    POWERVS_CLUSTER = INFRA, "v1beta2", "IBMPowerVSCluster", "ibmpowervsclusters";
    POWERVS_MACHINE = INFRA, "v1beta2", "IBMPowerVSMachine", "ibmpowervsmachines";
    VIRTUAL_MACHINE = "kubevirt.io", "v1", "VirtualMachine", "virtualmachines";
    ORC_IMAGE = "openstack.k-orc.cloud", "v1alpha1", "Image", "images";
}

kinds! { BUILT_IN:
    NAMESPACE = "", "v1", "Namespace", "namespaces";
    POD = "", "v1", "Pod", "pods";
    SECRET = "", "v1", "Secret", "secrets";
    CONFIG_MAP = "", "v1", "ConfigMap", "configmaps";
    SERVICE = "", "v1", "Service", "services";
    SERVICE_ACCOUNT = "", "v1", "ServiceAccount", "serviceaccounts";
    PERSISTENT_VOLUME_CLAIM = "", "v1", "PersistentVolumeClaim", "persistentvolumeclaims";
    EVENT = "", "v1", "Event", "events";
    DEPLOYMENT = "apps", "v1", "Deployment", "deployments";
    REPLICA_SET = "apps", "v1", "ReplicaSet", "replicasets";
    STATEFUL_SET = "apps", "v1", "StatefulSet", "statefulsets";
    LEASE = "coordination.k8s.io", "v1", "Lease", "leases";
    CLUSTER_ROLE = RBAC, "v1", "ClusterRole", "clusterroles";
    CLUSTER_ROLE_BINDING = RBAC, "v1", "ClusterRoleBinding", "clusterrolebindings";
    CRD = "apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions";
    API_SERVICE = "apiregistration.k8s.io", "v1", "APIService", "apiservices";
}

impl Kind {
    pub(crate) fn known() -> impl Iterator<Item = Kind> {
        Self::CUSTOM.iter().chain(Self::BUILT_IN).copied()
    }

    /// The custom kind that an object reference names.
    pub(crate) fn named(kind: &str) -> Option<Kind> {
        Self::CUSTOM
            .iter()
            .copied()
            .find(|known| known.kind == kind)
    }

    pub(crate) fn is_capi(self) -> bool {
        self.group == CAPI
    }

    pub(crate) fn api_version(self, capi: CapiVersion) -> String {
        let version = if self.is_capi() {
            capi.name()
        } else {
            self.version
        };
        match self.group {
            "" => version.to_owned(),
            group => format!("{group}/{version}"),
        }
    }

    /// What the etcd keys of this kind's objects begin with.
    pub(crate) fn key_prefix(self) -> String {
        match self {
            Self::SERVICE => "/registry/services/specs/".to_owned(),
            _ if Self::CUSTOM.contains(&self) => {
                format!("/registry/{}/{}/", self.group, self.plural)
            }
            _ => format!("/registry/{}/", self.plural),
        }
    }
}

/// Names one object. The namespace of a cluster-scoped object is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ref {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl Ref {
    pub fn new(kind: Kind, namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            kind,
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn namespace(name: impl Into<String>) -> Self {
        Self::new(Kind::NAMESPACE, "", name)
    }

    pub fn of(kind: Kind, object: &Value) -> Self {
        Self::new(kind, object.namespace(), object.name())
    }

    pub(crate) fn key(&self) -> String {
        match self.namespace.as_str() {
            "" => format!("{}{}", self.kind.key_prefix(), self.name),
            namespace => format!("{}{namespace}/{}", self.kind.key_prefix(), self.name),
        }
    }
}

impl fmt::Display for Ref {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind.kind, self.name),
        }
    }
}
