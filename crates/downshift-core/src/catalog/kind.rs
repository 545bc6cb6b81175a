//! The kinds that take part in a deletion, and the place of each in it.

use std::borrow::Cow;

use derive_more::Display;

use super::Platform;

/// A kind's place in the teardown. The planner reasons by layer, so a new platform is new rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Layer {
    HostedCluster,
    NodePool,
    Namespace,
    CapiCluster,
    MachineDeployment,
    MachineSet,
    Machine,
    ProviderMachine,
    ControlPlane,
    ProviderCluster,
    /// What the operator deletes between the CAPI Cluster and the control plane.
    PlatformService,
    /// Owned by the control plane, and collected after it.
    PrivateLink,
    Deployment,
    Pod,
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[display("{name}")]
pub struct Kind {
    pub layer: Layer,
    pub name: Cow<'static, str>,
    pub group: Cow<'static, str>,
    /// Set for a kind that only one platform uses.
    pub platform: Option<Platform>,
}

const HYPERSHIFT: &str = "hypershift.openshift.io";
const CAPI: &str = "cluster.x-k8s.io";
const INFRA: &str = "infrastructure.cluster.x-k8s.io";
const AGENT: &str = "capi-provider.agent-install.openshift.io";

const fn common(group: &'static str, name: &'static str, layer: Layer) -> Kind {
    Kind {
        layer,
        name: Cow::Borrowed(name),
        group: Cow::Borrowed(group),
        platform: None,
    }
}

const fn on(platform: Platform, group: &'static str, name: &'static str, layer: Layer) -> Kind {
    let mut kind = common(group, name, layer);
    kind.platform = Some(platform);
    kind
}

/// Every kind that is read for the whole fleet.
#[rustfmt::skip]
pub static KINDS: [Kind; 30] = [
    Kind::HOSTED_CLUSTER,
    Kind::NAMESPACE,
    Kind::NODE_POOL,
    Kind::CONTROL_PLANE,
    Kind::CAPI_CLUSTER,
    common(CAPI, "MachineDeployment", Layer::MachineDeployment),
    common(CAPI, "MachineSet", Layer::MachineSet),
    Kind::MACHINE,
    Kind::DEPLOYMENT,
    Kind::POD,
    on(Platform::Azure, INFRA, "AzureMachine", Layer::ProviderMachine),
    on(Platform::Azure, INFRA, "AzureCluster", Layer::ProviderCluster),
    on(Platform::Azure, HYPERSHIFT, "AzurePrivateLinkService", Layer::PrivateLink),
    on(Platform::Aws, INFRA, "AWSMachine", Layer::ProviderMachine),
    on(Platform::Aws, INFRA, "AWSCluster", Layer::ProviderCluster),
    on(Platform::Aws, HYPERSHIFT, "AWSEndpointService", Layer::PlatformService),
    on(Platform::Gcp, INFRA, "GCPMachine", Layer::ProviderMachine),
    on(Platform::Gcp, INFRA, "GCPCluster", Layer::ProviderCluster),
    on(Platform::Gcp, HYPERSHIFT, "GCPPrivateServiceConnect", Layer::PlatformService),
    on(Platform::OpenStack, INFRA, "OpenStackMachine", Layer::ProviderMachine),
    on(Platform::OpenStack, INFRA, "OpenStackCluster", Layer::ProviderCluster),
    on(Platform::OpenStack, INFRA, "OpenStackServer", Layer::PlatformService),
    on(Platform::OpenStack, "openstack.k-orc.cloud", "Image", Layer::PlatformService),
    on(Platform::KubeVirt, INFRA, "KubevirtMachine", Layer::ProviderMachine),
    on(Platform::KubeVirt, INFRA, "KubevirtCluster", Layer::ProviderCluster),
    on(Platform::Agent, AGENT, "AgentMachine", Layer::ProviderMachine),
    on(Platform::Agent, AGENT, "AgentCluster", Layer::ProviderCluster),
    on(Platform::PowerVs, INFRA, "IBMPowerVSMachine", Layer::ProviderMachine),
    on(Platform::PowerVs, INFRA, "IBMPowerVSCluster", Layer::ProviderCluster),
    on(Platform::PowerVs, INFRA, "IBMPowerVSImage", Layer::PlatformService),
];

impl Kind {
    pub const HOSTED_CLUSTER: Self = common(HYPERSHIFT, "HostedCluster", Layer::HostedCluster);
    pub const NODE_POOL: Self = common(HYPERSHIFT, "NodePool", Layer::NodePool);
    pub const CONTROL_PLANE: Self = common(HYPERSHIFT, "HostedControlPlane", Layer::ControlPlane);
    pub const CAPI_CLUSTER: Self = common(CAPI, "Cluster", Layer::CapiCluster);
    pub const MACHINE: Self = common(CAPI, "Machine", Layer::Machine);
    pub const NAMESPACE: Self = common("", "Namespace", Layer::Namespace);
    pub const DEPLOYMENT: Self = common("apps", "Deployment", Layer::Deployment);
    pub const POD: Self = common("", "Pod", Layer::Pod);

    pub fn new(group: &str, name: &str) -> Self {
        let known = KINDS
            .iter()
            .find(|kind| kind.name == name && kind.group == group);
        known.cloned().unwrap_or_else(|| Self {
            layer: Layer::Other,
            name: name.to_owned().into(),
            group: group.to_owned().into(),
            platform: None,
        })
    }

    pub fn from_api_version(api_version: &str, name: &str) -> Self {
        Self::new(
            api_version.split_once('/').map_or("", |(group, _)| group),
            name,
        )
    }

    /// Whether its objects are cloud resources themselves, which are read only to be checked.
    pub(crate) fn labels_are_tags(&self) -> bool {
        self.group == "kubevirt.io"
    }

    /// The kinds that a cluster of this platform is made of.
    pub fn of_platform(platform: Platform) -> impl Iterator<Item = &'static Self> {
        KINDS
            .iter()
            .filter(move |kind| kind.platform.is_none_or(|only| only == platform))
    }
}
