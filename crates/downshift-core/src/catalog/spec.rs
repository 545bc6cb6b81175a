//! What the platforms' own objects say, and their part of a NodePool.

use serde_json::Value;

use super::azure::{AzureMachineSpec, PrivateLinkSpec};
use super::json::{items, some_text, text};
use super::{Kind, Layer, Platform};

#[derive(Debug, Clone, PartialEq)]
pub enum ProviderSpec {
    AzureMachine(Box<AzureMachineSpec>),
    AzureCluster {
        subscription: String,
        group: String,
    },
    AzurePrivateLink(Box<PrivateLinkSpec>),
    /// A KubevirtCluster or a KubevirtMachine.
    KubeVirt {
        /// Whether it puts VirtualMachines anywhere but in its own namespace.
        elsewhere: bool,
        provider_id: Option<String>,
    },
    /// Any other provider's object, with the ids that it records.
    Ids(Vec<String>),
}

impl ProviderSpec {
    pub(crate) fn read(kind: &Kind, namespace: &str, spec: &Value, status: &Value) -> Self {
        match (kind.platform, kind.layer) {
            (Some(Platform::Azure), Layer::ProviderMachine) => {
                Self::AzureMachine(Box::new(AzureMachineSpec::read(spec, status)))
            }
            (Some(Platform::Azure), Layer::ProviderCluster) => Self::AzureCluster {
                subscription: text(&spec["subscriptionID"]),
                group: text(&spec["resourceGroup"]),
            },
            (Some(Platform::Azure), _) => Self::AzurePrivateLink(Box::new(PrivateLinkSpec {
                service_id: some_text(&status["privateLinkServiceID"]),
                load_balancer_id: some_text(&status["internalLoadBalancerID"]),
                base_domain: some_text(&spec["baseDomain"]),
            })),
            (Some(Platform::KubeVirt), _) => {
                let stated = some_text(&spec["virtualMachineTemplate"]["metadata"]["namespace"]);
                Self::KubeVirt {
                    provider_id: some_text(&spec["providerID"]),
                    elsewhere: spec["infraClusterSecretRef"].is_object()
                        || stated.is_some_and(|it| it != namespace),
                }
            }
            (_, Layer::ProviderCluster) => Self::Ids(Vec::new()),
            _ => {
                let recorded = [
                    &spec["providerID"],
                    &status["endpointID"],
                    &status["securityGroupID"],
                    &status["endpointServiceName"],
                    &status["endpointIP"],
                    &status["serviceAttachmentURI"],
                    &status["instanceID"],
                    &status["id"],
                ];
                let recorded = recorded.into_iter().chain(items(&status["dnsNames"]));
                Self::Ids(recorded.filter_map(some_text).collect())
            }
        }
    }

    /// The cloud ids that it records, which go when it does.
    pub fn ids(&self) -> &[String] {
        match self {
            Self::Ids(ids) => ids,
            Self::AzureMachine(machine) => machine.provider_id.as_slice(),
            Self::KubeVirt { provider_id, .. } => provider_id.as_slice(),
            Self::AzureCluster { .. } | Self::AzurePrivateLink(_) => &[],
        }
    }

    /// Whether a request to the cloud is under way, if the provider says.
    pub fn operation_in_flight(&self) -> Option<bool> {
        match self {
            Self::AzureMachine(machine) => Some(machine.operation_in_flight),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct PoolSpec {
    pub boot_cache: Option<Box<BootCache>>,
    /// The ids of the AWS security groups that it names.
    pub security_groups: Box<[String]>,
    pub instance_profile: Option<Box<str>>,
}

impl PoolSpec {
    pub(crate) fn read(spec: &Value, status: &Value) -> Self {
        let groups = items(&spec["aws"]["securityGroups"]).iter();
        Self {
            boot_cache: boot_cache(&status["kubeVirt"]),
            instance_profile: spec["aws"]["instanceProfile"].as_str().map(Into::into),
            security_groups: groups.filter_map(|group| some_text(&group["id"])).collect(),
        }
    }
}

/// The DataVolume from which a KubeVirt pool's root disks are cloned.
#[derive(Debug, Clone, PartialEq)]
pub struct BootCache {
    pub name: String,
    /// Its namespace in the infrastructure cluster, unless it is beside the control plane.
    pub elsewhere: Option<String>,
}

fn boot_cache(status: &Value) -> Option<Box<BootCache>> {
    let credentials = &status["credentials"];
    Some(Box::new(BootCache {
        name: some_text(&status["cacheName"])?,
        elsewhere: (credentials.is_object()).then(|| text(&credentials["infraNamespace"])),
    }))
}
