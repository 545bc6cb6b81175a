//! What would change outside Kubernetes if a control-plane namespace went, even with all of its own
//! controllers stopped. The controllers that would do it serve every cluster, so they cannot be.

use serde_json::Value;

use crate::advice::kubectl;
use crate::catalog::json::{some_text, text};
use crate::model::{Kind, ObjectRef};

/// A reason not to remove a copy yet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hazard {
    /// With what to do first.
    pub why: String,
    /// Whether the cluster's resources cannot outlive this copy at all.
    pub is_inherent: bool,
}

const HOSTNAME: &str = "external-dns.alpha.kubernetes.io/hostname";
/// external-dns is installed with a filter that leaves out those with the value `private`.
const VISIBILITY: &str = "hypershift.openshift.io/route-visibility";
/// Such a host is under the management cluster's own wildcard.
const GENERATED_HOST: &str = "openshift.io/host.generated";

impl Hazard {
    /// The kinds that can be one. The most decisive come first.
    pub fn kinds() -> [Kind; 6] {
        [
            Kind::new("kubevirt.io", "VirtualMachine"),
            Kind::new("cdi.kubevirt.io", "DataVolume"),
            Kind::new("hive.openshift.io", "ClusterDeployment"),
            Kind::new("route.openshift.io", "Route"),
            Kind::new("", "Service"),
            Kind::new("externaldns.k8s.io", "DNSEndpoint"),
        ]
    }

    pub fn of(kind: &Kind, object: &Value) -> Option<Self> {
        let (meta, spec) = (&object["metadata"], &object["spec"]);
        if !meta["deletionTimestamp"].is_null() || meta["labels"][VISIBILITY] == "private" {
            return None;
        }
        let (namespace, name) = (text(&meta["namespace"]), text(&meta["name"]));
        let id = ObjectRef::new(kind, &namespace, &name);
        let run =
            |verb, flags| kubectl(verb, &id).map_or(String::new(), |it| format!(": {it}{flags}"));
        let published = |host: String| {
            format!(
                "external-dns would delete the DNS record {host} along with {kind} {name}, and the other \
                 copy may depend on it. First make the other management cluster's external-dns the owner in \
                 its TXT record, or accept an outage until that one publishes it. Then pause the HostedCluster \
                 and scale control-plane-operator to zero, so that the {kind} does not come back. Before you run \
                 this again, delete the {kind}{}",
                run("delete", "")
            )
        };
        let why = match &*kind.name {
            "VirtualMachine" | "DataVolume" => {
                let why = format!(
                    "{kind} {name} is in the control-plane namespace and would go with it, so it cannot be \
                     kept. If nothing needs this copy's machines and volumes, delete it with \
                     --override-hold in place of --keep-cloud-resources"
                );
                let is_inherent = true;
                return Some(Self { why, is_inherent });
            }
            "ClusterDeployment" if spec["preserveOnDelete"] != true => format!(
                "deleting {kind} {name} would take its hosts back from the other copy. Preserve them first{}",
                run(
                    "patch",
                    r#" --type=merge -p '{"spec":{"preserveOnDelete":true}}'"#
                )
            ),
            "Route" if meta["annotations"][GENERATED_HOST] != "true" => {
                let host = some_text(&spec["host"]);
                published(host.filter(|it| !it.ends_with(".hypershift.local"))?)
            }
            "Service" => published(some_text(&meta["annotations"][HOSTNAME])?),
            "DNSEndpoint" => published(some_text(&spec["endpoints"][0]["dnsName"])?),
            _ => return None,
        };
        let is_inherent = false;
        Some(Self { why, is_inherent })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn why(kind: &str, mut metadata: Value, spec: Value) -> Option<String> {
        (metadata["namespace"], metadata["name"]) = (json!("n"), json!("x"));
        let kind = Hazard::kinds().into_iter().find(|it| it.name == kind)?;
        Some(Hazard::of(&kind, &json!({"metadata": metadata, "spec": spec}))?.why)
    }

    #[test]
    fn only_what_external_dns_publishes_is_a_hazard() {
        let route = |metadata, host: &str| why("Route", metadata, json!({ "host": host }));
        let public = route(json!({}), "api.example.com").unwrap();
        assert!(public.contains("record api.example.com"), "{public}");
        assert!(public.ends_with("kubectl delete route x -n n"), "{public}");
        assert_eq!(route(json!({}), "api.demo.hypershift.local"), None);
        for metadata in [
            json!({"labels": {VISIBILITY: "private"}}),
            json!({"annotations": {GENERATED_HOST: "true"}}),
            json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}),
        ] {
            assert_eq!(route(metadata, "api.example.com"), None);
        }
        let named = json!({"annotations": {HOSTNAME: "api.example.com"}});
        assert!(why("Service", named, json!({})).is_some());
        assert_eq!(why("Service", json!({}), json!({})), None);
        let delegation = json!({"endpoints": [{"dnsName": "in.example.com"}]});
        assert!(why("DNSEndpoint", json!({}), delegation).is_some());
    }

    #[test]
    fn hosts_must_be_preserved_and_machines_in_the_namespace_cannot_be() {
        let hosts = |spec| why("ClusterDeployment", json!({}), spec);
        assert!(hosts(json!({})).unwrap().contains("preserveOnDelete"));
        assert_eq!(hosts(json!({"preserveOnDelete": true})), None);
        for kind in ["VirtualMachine", "DataVolume"] {
            assert!(
                why(kind, json!({}), json!({}))
                    .unwrap()
                    .contains("cannot be kept")
            );
        }
    }
}
