//! What a HostedCluster's spec, and the operator's, say about Azure.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ArmId;
use crate::catalog::json::items;

/// Each identity's field, and its component's name in role assignments.
const IDENTITIES: [(&str, &str); 8] = [
    ("controlPlaneOperator", "cpo"),
    ("nodePoolManagement", "capz"),
    ("cloudProvider", "cloud-provider"),
    ("file", "azure-file"),
    ("disk", "azure-disk"),
    ("ingress", "ingress"),
    ("network", "cncc"),
    ("imageRegistry", "ciro"),
];
const DATA_PLANE_IDENTITIES: [(&str, &str); 3] = [
    ("imageRegistryMSIClientID", "ciroWI"),
    ("diskMSIClientID", "azure-diskWI"),
    ("fileMSIClientID", "azure-fileWI"),
];

fn ids(object: &Value, fields: &[&str]) -> Vec<ArmId> {
    let id = |field: &&str| object[field].as_str()?.parse().ok();
    fields.iter().filter_map(id).collect()
}

/// `spec` is a HostedCluster's or a HostedControlPlane's.
pub(crate) fn site(name: &str, spec: &Value) -> Option<AzureSite> {
    let azure = &spec["platform"]["azure"];
    let group = ArmId::group(
        azure["subscriptionID"].as_str()?,
        azure["resourceGroup"].as_str()?,
    );
    let authentication = &azure["azureAuthenticationConfig"];
    // Before 4.20 the identities sat directly under `azure`.
    let managed = [authentication, azure].map(|holder| &holder["managedIdentities"]);
    let managed = managed.into_iter().find(|it| it.is_object());
    Some(AzureSite {
        cloud: azure["cloud"].as_str().unwrap_or_default().to_owned(),
        group: group.ok()?,
        network: ids(azure, &["vnetID", "subnetID", "securityGroupID"]),
        managed_identity: managed.is_some(),
        private: matches!(
            azure["topology"].as_str(),
            Some("Private" | "PublicAndPrivate")
        ),
        zones: ids(&spec["dns"], &["publicZoneID", "privateZoneID"]),
        link_domain: link_domain(name, &spec["services"]),
        client_ids: match managed {
            Some(managed) => client_ids(&managed["controlPlane"], &managed["dataPlane"]),
            None => client_ids(&authentication["workloadIdentities"], &Value::Null),
        },
    })
}

fn client_ids(control_plane: &Value, data_plane: &Value) -> BTreeMap<String, String> {
    let control =
        IDENTITIES.map(|(field, component)| (component, &control_plane[field]["clientID"]));
    let data = DATA_PLANE_IDENTITIES.map(|(field, component)| (component, &data_plane[field]));
    control
        .into_iter()
        .chain(data)
        .filter_map(|(component, id)| Some((component.to_string(), id.as_str()?.to_lowercase())))
        .filter(|(_, id)| !id.is_empty())
        .collect()
}

/// control-plane-operator names the private link's zone after the OAuth server's host, if it has one.
fn link_domain(name: &str, services: &Value) -> Option<String> {
    let prefix = format!("oauth-{name}.");
    items(services)
        .iter()
        .filter(|service| service["service"] == "OAuthServer")
        .flat_map(|it| ["route", "loadBalancer"].map(|way| &it["servicePublishingStrategy"][way]))
        .find_map(|way| way["hostname"].as_str()?.strip_prefix(&prefix))
        .map(str::to_owned)
}

/// The group in which the operator makes private link services, if its pod's spec spells it out.
pub(crate) fn operators_group(pod_spec: &Value) -> Option<ArmId> {
    let variable = |name: &str| {
        let mut variables = items(&pod_spec["containers"])
            .iter()
            .flat_map(|it| items(&it["env"]));
        variables.find(|it| it["name"] == name)?["value"].as_str()
    };
    let subscription = variable("AZURE_SUBSCRIPTION_ID")?;
    ArmId::group(subscription, variable("AZURE_RESOURCE_GROUP")?).ok()
}

/// Where a cluster lives in Azure, by its HostedCluster's word.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AzureSite {
    #[serde(default)]
    pub cloud: String,
    pub group: ArmId,
    /// The VNet, subnet and security group that it uses.
    #[serde(default)]
    pub network: Vec<ArmId>,
    #[serde(default)]
    pub managed_identity: bool,
    #[serde(default)]
    pub private: bool,
    /// The DNS zones that its ingress writes `*.apps` in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub zones: Vec<ArmId>,
    /// The name of its private link's zone, where that is not the base domain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link_domain: Option<String>,
    /// The client ID of each component's identity, by the component's name in role assignments.
    #[serde(
        default,
        rename = "clientIDs",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub client_ids: BTreeMap<String, String>,
}

impl AzureSite {
    pub fn in_group(group: ArmId) -> Self {
        Self {
            cloud: String::new(),
            group,
            network: Vec::new(),
            managed_identity: false,
            private: false,
            zones: Vec::new(),
            link_domain: None,
            client_ids: BTreeMap::new(),
        }
    }

    /// Whether `id` is, or holds, the cluster's group or a part of its network.
    pub fn lives_in(&self, id: &ArmId) -> bool {
        self.group == *id || self.network.iter().any(|used| used.is_within(id))
    }

    /// Whether the cluster would lose its home, its network or a DNS zone if `id` were deleted.
    pub fn depends_on(&self, id: &ArmId) -> bool {
        self.lives_in(id) || self.zones.iter().any(|zone| zone.is_within(id))
    }
}

pub struct DerivedGroups {
    pub main: ArmId,
    pub vnet: ArmId,
    pub nsg: ArmId,
}

impl DerivedGroups {
    pub fn new(subscription: &str, name: &str, infra_id: &str) -> Option<Self> {
        if infra_id.is_empty() {
            return None;
        }
        let group = |infix| ArmId::group(subscription, &format!("{name}{infix}-{infra_id}")).ok();
        Some(Self {
            main: group("")?,
            vnet: group("-vnet")?,
            nsg: group("-nsg")?,
        })
    }

    pub fn contains(&self, group: &ArmId) -> bool {
        [&self.main, &self.vnet, &self.nsg].contains(&group)
    }
}
