//! What a HostedCluster's spec, and the operator's, say about Azure.

use std::collections::BTreeMap;

use serde_json::Value;

use super::ArmId;
use crate::model::AzureSite;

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

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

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
    let stated = IDENTITIES
        .iter()
        .map(|(field, component)| (component, &control_plane[field]["clientID"]))
        .chain(
            (DATA_PLANE_IDENTITIES.iter())
                .map(|(field, component)| (component, &data_plane[field])),
        );
    stated
        .filter_map(|(component, id)| Some((component.to_string(), id.as_str()?.to_lowercase())))
        .filter(|(_, id)| !id.is_empty())
        .collect()
}

/// control-plane-operator names the private link's zone after the OAuth server's host, if it has one.
fn link_domain(name: &str, services: &Value) -> Option<String> {
    let prefix = format!("oauth-{name}.");
    items(services)
        .filter(|service| service["service"] == "OAuthServer")
        .flat_map(|it| ["route", "loadBalancer"].map(|way| &it["servicePublishingStrategy"][way]))
        .find_map(|way| way["hostname"].as_str()?.strip_prefix(&prefix))
        .map(str::to_owned)
}

/// The group in which the operator makes private link services, if its pod's spec spells it out.
pub(crate) fn operators_group(pod_spec: &Value) -> Option<ArmId> {
    let variable = |name: &str| {
        let mut variables = items(&pod_spec["containers"]).flat_map(|it| items(&it["env"]));
        variables.find(|it| it["name"] == name)?["value"].as_str()
    };
    let subscription = variable("AZURE_SUBSCRIPTION_ID")?;
    ArmId::group(subscription, variable("AZURE_RESOURCE_GROUP")?).ok()
}
