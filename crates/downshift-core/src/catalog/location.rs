//! Where a cluster lives in its cloud.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::aws::{self, AwsSite};
use super::azure::{self, ArmId, AzureSite, DerivedGroups};
use super::json::some_text;
use super::{CloudId, ProviderSpec};

/// By its HostedCluster's word.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Location {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub azure: Option<AzureSite>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aws: Option<AwsSite>,
    /// Whether KubeVirt runs its machines in some cluster other than the management cluster.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub external_infrastructure: bool,
    /// On the Agent platform, the namespace of its hosts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_namespace: Option<String>,
}

impl From<AzureSite> for Location {
    fn from(site: AzureSite) -> Self {
        Self {
            azure: Some(site),
            ..Self::default()
        }
    }
}

impl From<AwsSite> for Location {
    fn from(site: AwsSite) -> Self {
        Self {
            aws: Some(site),
            ..Self::default()
        }
    }
}

impl Location {
    /// From a HostedCluster or a HostedControlPlane.
    pub(crate) fn read(name: &str, spec: &Value, status: &Value) -> Self {
        let platform = &spec["platform"];
        Self {
            azure: azure::site(name, spec),
            aws: AwsSite::read(spec, status),
            external_infrastructure: platform["kubevirt"]["credentials"].is_object(),
            agent_namespace: some_text(&platform["agent"]["agentNamespace"]),
        }
    }

    /// What the provider's objects still tell, once both of those have gone.
    pub(crate) fn inferred<'a>(specs: impl Iterator<Item = &'a ProviderSpec> + Clone) -> Self {
        let stated = specs.clone().find_map(|spec| match spec {
            ProviderSpec::AzureCluster {
                subscription,
                group,
            } => ArmId::group(subscription, group).ok(),
            _ => None,
        });
        let mut machines = specs
            .flat_map(ProviderSpec::ids)
            .filter_map(|id| id.strip_prefix("azure://")?.parse::<ArmId>().ok());
        let group = stated.or_else(|| Some(machines.next()?.group_id()));
        group.map_or_else(Self::default, |it| AzureSite::in_group(it).into())
    }

    /// The group in which the operator makes its private link services, by its pod's spec.
    pub(crate) fn of_operator(pod_spec: &Value) -> Option<CloudId> {
        azure::operators_group(pod_spec).map(Into::into)
    }

    /// The host under which the operator publishes OIDC documents, by the same.
    pub(crate) fn issuer_host(pod_spec: &Value) -> Option<String> {
        aws::operators_bucket(pod_spec)
    }

    pub fn is_known(&self) -> bool {
        self.azure.is_some() || self.aws.is_some()
    }

    /// Whether both name the same resource group, or the same accounts and region.
    pub fn has_home_of(&self, other: &Self) -> bool {
        let group = |it: &Self| it.azure.as_ref().map(|site| site.group.clone());
        let place = |it: &Self| {
            let site = it.aws.as_ref()?;
            Some([&site.account, &site.network_account, &site.region].map(String::clone))
        };
        group(self) == group(other) && place(self) == place(other)
    }

    /// Whether both are in one account, and so can use the same IAM.
    pub fn has_account_of(&self, other: &Self) -> bool {
        (self.aws.as_ref().zip(other.aws.as_ref())).is_some_and(|(a, b)| a.account == b.account)
    }

    /// Whether the cluster is known to have no private link objects.
    pub fn is_public(&self) -> bool {
        self.azure.as_ref().is_some_and(|site| !site.private)
    }

    /// Whether the cluster would lose its home, its network or a DNS zone if `id` were deleted.
    pub fn depends_on(&self, id: &CloudId) -> bool {
        (self.azure.as_ref().zip(id.azure())).is_some_and(|(site, id)| site.depends_on(id))
    }

    /// The groups that a cluster uses, and those named after it.
    pub fn groups(&self, name: &str, infra_id: &str) -> Vec<CloudId> {
        let Some(site) = &self.azure else {
            return Vec::new();
        };
        let used = site.network.iter().chain([&site.group]);
        let mut groups = Vec::from_iter(used.map(|id| id.group_id().into()));
        if let Some(it) = DerivedGroups::new(site.group.subscription(), name, infra_id) {
            groups.extend([it.main, it.vnet, it.nsg].map(CloudId::from));
        }
        groups
    }
}
