//! The status of a HostedCluster, HostedControlPlane and NodePool that have run for a while.
//!
//! In openshift/hypershift, the conditions are those that `support/conditions/conditions.go` expects
//! of a healthy cluster, and the fields are in `api/hypershift/v1beta1/`. The messages are filler.

use serde_json::{Value, json};

use super::filler;
use crate::cluster::{DNS_ZONE, Layout, now};
use crate::kube::{Kind, Object};

/// By status. The HostedCluster has these from the HostedControlPlane.
const SHARED: [(&str, &str); 3] = [
    (
        "True",
        "Available InfrastructureReady KubeAPIServerAvailable EtcdAvailable ValidReleaseInfo \
         ValidHostedControlPlaneConfiguration ClusterVersionAvailable ClusterVersionReleaseAccepted \
         ClusterVersionUpgradeable ClusterVersionRetrievedUpdates ReconciliationActive \
         ConfigOperatorReconciliationSucceeded DataPlaneConnectionAvailable \
         ControlPlaneConnectionAvailable",
    ),
    ("False", "Degraded ClusterVersionProgressing"),
    ("Unknown", "ExternalDNSReachable ValidAzureKMSConfig"),
];
const OF_A_CLUSTER: [(&str, &str); 2] = [
    (
        "True",
        "IgnitionEndpointAvailable ValidConfiguration SupportedHostedCluster ValidReleaseImage \
         ClusterVersionSucceeding ReconciliationSucceeded PlatformCredentialsFound",
    ),
    ("False", "Progressing"),
];
const OF_A_POOL: [(&str, &str); 2] = [
    (
        "True",
        "Ready ValidReleaseImage ValidGeneratedPayload ValidMachineConfig ValidTuningConfig \
         AllMachinesReady AllNodesHealthy ReconciliationActive ReachedIgnitionEndpoint \
         UpdateManagementEnabled ValidArchPlatform SupportedVersionSkew",
    ),
    (
        "False",
        "UpdatingVersion UpdatingConfig UpdatingPlatformMachineTemplate AutoscalingEnabled \
         AutorepairEnabled",
    ),
];
/// Assumed, as are the two upgrades before this version and the five that are on offer.
const PATCH: usize = 3;

/// Fills in the object's status, if the cluster has the production shape.
pub fn filled(layout: &Layout, kind: Kind, mut object: Value) -> Value {
    if !layout.spec.production {
        return object;
    }
    let name = &layout.name;
    let (fields, conditions) = match kind {
        Kind::NODE_POOL => (json!({"version": version(PATCH)}), OF_A_POOL.to_vec()),
        _ => {
            object["spec"]["controllerAvailabilityPolicy"] = json!("HighlyAvailable");
            let mut fields = json!({
                "controlPlaneEndpoint": {"host": format!("api-{name}.{DNS_ZONE}"), "port": 443},
                "oauthCallbackURLTemplate":
                    format!("https://oauth-{name}.{DNS_ZONE}:443/oauth2callback/[identity-provider-name]"),
                "kubeadminPassword": {"name": format!("{name}-kubeadmin-password")},
            });
            if kind == Kind::HOSTED_CLUSTER {
                fields["version"] = versions();
                fields["kubeconfig"] = json!({"name": format!("{name}-admin-kubeconfig")});
                fields["ignitionEndpoint"] = json!(format!("ignition-{name}.{DNS_ZONE}"));
                (fields, [&SHARED[..], &OF_A_CLUSTER[..]].concat())
            } else {
                fields["versionStatus"] = versions();
                fields["kubeConfig"] = json!({"name": "admin-kubeconfig", "key": "kubeconfig"});
                fields["ready"] = json!(true);
                fields["initialized"] = json!(true);
                (fields, SHARED.to_vec())
            }
        }
    };
    let mut list = object.items("/status/conditions").to_vec();
    for (status, kinds) in conditions {
        for kind in kinds.split_whitespace() {
            list.retain(|it| it["type"] != kind);
            list.push(json!({
                "type": kind, "status": status, "reason": "AsExpected", "observedGeneration": 1,
                "message": format!("{kind} is as expected"), "lastTransitionTime": now(),
            }));
        }
    }
    object["status"]["conditions"] = json!(list);
    for (field, value) in fields.as_object().into_iter().flatten() {
        object["status"][field] = value.clone();
    }
    object
}

fn version(patch: usize) -> String {
    format!("4.22.{patch}")
}

fn versions() -> Value {
    let image = || {
        format!(
            "registry.invalid/openshift-release/release@sha256:{}",
            filler(64)
        )
    };
    let release = |patch| {
        json!({
            "version": version(patch), "image": image(), "url": format!("https://errata.invalid/{patch}"),
            "channels": ["candidate-4.22", "eus-4.22", "fast-4.22", "stable-4.22"],
        })
    };
    let applied = |patch| {
        json!({
            "state": "Completed", "version": version(patch), "image": image(), "verified": false,
            "startedTime": now(), "completionTime": now(),
        })
    };
    json!({
        "observedGeneration": 1, "desired": release(PATCH),
        "history": Value::from_iter((1..=PATCH).rev().map(applied)),
        "availableUpdates": Value::from_iter((PATCH + 1..=PATCH + 5).map(release)),
    })
}
