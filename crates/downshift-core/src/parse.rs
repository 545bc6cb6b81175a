//! Reads an [`Object`] from JSON. A field of the wrong shape counts as unset, so one odd object
//! never fails a list. For files, [`Kind::unreadable_fields`] tells which those are.

use serde_json::Value;

use crate::catalog::CONDITIONS;
use crate::catalog::json::{argument, items, some_text, text, time};
use crate::model::names::{self, PROBER};
use crate::model::{
    ClusterName, ClusterSpec, Condition, DeploymentSpec, Finalizer, Identity, Kind, Layer,
    Location, MachineSpec, Object, OwnerRef, Platform, PodState, PoolSpec, ProviderSpec,
    SharedList, Spec,
};
use crate::platform;

/// A HostedCluster has some thirty conditions, and all but these freeze when deletion starts.
const CLUSTER_CONDITIONS: [&str; 6] = [
    "ReconciliationSucceeded",
    "CloudResourcesDestroyed",
    "CVOScaledDown",
    "HostedClusterDestroyed",
    "HostedClusterDeleting",
    "HostedClusterDeletionBlocked",
];

fn pairs(value: &Value, keep: impl Fn(&str) -> bool) -> SharedList<(String, String)> {
    let all = value.as_object().into_iter().flatten();
    // YAML written by hand has `true` where the API server would insist on a string.
    let as_text = |value: &Value| match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let kept = all.filter(|(key, _)| keep(key));
    SharedList::from_iter(kept.map(|(key, value)| (key.clone(), as_text(value))))
}

fn reference(value: &Value) -> Option<OwnerRef> {
    Some(OwnerRef {
        kind: some_text(&value["kind"])?,
        name: some_text(&value["name"])?,
    })
}

/// The field managers whose set of fields satisfies `owns`.
fn managers(meta: &Value, owns: impl Fn(&Value) -> bool) -> impl Iterator<Item = String> {
    let entries = items(&meta["managedFields"]).iter();
    entries
        .filter(move |entry| owns(&entry["fieldsV1"]))
        .map(|entry| text(&entry["manager"]))
}

impl Object {
    /// Reads an object that names its own `apiVersion` and `kind`.
    pub fn from_json(value: &Value) -> Option<Self> {
        let kind = Kind::from_api_version(value["apiVersion"].as_str()?, value["kind"].as_str()?);
        Self::of_kind(kind, value)
    }

    /// Reads a list's item, which may name neither. `None` if it has no name.
    pub fn of_kind(kind: Kind, value: &Value) -> Option<Self> {
        let meta = &value["metadata"];
        let is_cluster = kind.layer == Layer::HostedCluster;
        let keeps_labels = is_cluster || kind.labels_are_tags();
        let finalizer = |name: &Value| {
            let name = text(name);
            let field = format!("v:\"{name}\"");
            let added = |fields: &Value| !fields["f:metadata"]["f:finalizers"][&field].is_null();
            let manager = platform::finalizer_row(&kind, &name)
                .is_none()
                .then(|| managers(meta, added).next())
                .flatten();
            Finalizer { name, manager }
        };
        let mut object = Self {
            namespace: text(&meta["namespace"]),
            name: some_text(&meta["name"])?,
            uid: text(&meta["uid"]),
            resource_version: text(&meta["resourceVersion"]),
            generation: meta["generation"].as_i64().unwrap_or_default(),
            created: time(&meta["creationTimestamp"]),
            deleting_since: time(&meta["deletionTimestamp"]),
            finalizers: items(&meta["finalizers"]).iter().map(finalizer).collect(),
            labels: pairs(&meta["labels"], |key| keeps_labels || names::is_kept(key)),
            annotations: pairs(&meta["annotations"], names::is_kept),
            owners: items(&meta["ownerReferences"])
                .iter()
                .filter_map(reference)
                .collect(),
            conditions: Vec::new(),
            spec: Spec::None,
            kind,
        };
        object.conditions = conditions(&object, &value["status"]);
        object.spec = spec(&object, value);
        Some(object)
    }
}

fn conditions(object: &Object, status: &Value) -> Vec<Condition> {
    let wanted = |condition: &&Value| match object.layer() {
        Layer::HostedCluster | Layer::ControlPlane => CLUSTER_CONDITIONS
            .iter()
            .chain(&CONDITIONS)
            .any(|kind| condition["type"] == *kind),
        Layer::NodePool | Layer::Deployment | Layer::Pod | Layer::Other => false,
        _ => object.is_deleting(),
    };
    // Each version of Cluster API keeps the other's style of conditions in a corner of its status.
    let lists = [
        &status["v1beta2"]["conditions"],
        &status["conditions"],
        &status["deprecated"]["v1beta1"]["conditions"],
    ];
    let read = |condition: &Value| Condition {
        kind: text(&condition["type"]),
        status: match &condition["status"] {
            Value::String(status) => status.to_lowercase().parse().ok(),
            other => other.as_bool(),
        },
        reason: text(&condition["reason"]),
        message: text(&condition["message"]),
        since: time(&condition["lastTransitionTime"]),
        observed_generation: condition["observedGeneration"].as_i64(),
    };
    let all = lists.into_iter().flat_map(items);
    let mut conditions = Vec::from_iter(all.filter(wanted).map(read));
    conditions.shrink_to_fit();
    conditions
}

fn spec(object: &Object, value: &Value) -> Spec {
    let (spec, status) = (&value["spec"], &value["status"]);
    match object.layer() {
        Layer::HostedCluster | Layer::ControlPlane => {
            Spec::Cluster(Box::new(cluster(object, value)))
        }
        Layer::NodePool => Spec::NodePool {
            cluster_name: text(&spec["clusterName"]),
            paused_until: some_text(&spec["pausedUntil"]),
            platform: Box::new(PoolSpec::read(&spec["platform"], &status["platform"])),
        },
        Layer::Namespace => Spec::Namespace {
            phase: text(&status["phase"]),
            finalizers: items(&spec["finalizers"]).iter().map(text).collect(),
        },
        Layer::CapiCluster => Spec::CapiCluster {
            paused: spec["paused"] == true,
        },
        Layer::Machine => Spec::Machine(Box::new(machine(spec, status))),
        _ if object.kind.platform.is_some() => Spec::Provider(ProviderSpec::read(
            &object.kind,
            &object.namespace,
            spec,
            status,
        )),
        Layer::Deployment if spec.is_object() => Spec::Deployment(DeploymentSpec {
            replicas: spec["replicas"].as_i64().unwrap_or(1),
            available: status["availableReplicas"].as_i64().unwrap_or_default(),
            gated: has_prober(&spec["template"]["spec"]),
            issuer_host: Location::issuer_host(&spec["template"]["spec"]),
            cloud_group: Location::of_operator(&spec["template"]["spec"]).map(Box::new),
        }),
        Layer::Pod if spec.is_object() => pod(object, spec, status),
        _ => Spec::None,
    }
}

fn cluster(object: &Object, value: &Value) -> ClusterSpec {
    let (meta, spec, status) = (&value["metadata"], &value["spec"], &value["status"]);
    let is_cluster = object.layer() == Layer::HostedCluster;
    let owner = object.annotation(names::CLUSTER).filter(|_| !is_cluster);
    let name = owner.and_then(ClusterName::parse);
    let deleting = r#"k:{"type":"HostedClusterDeleting"}"#;
    let owns_deleting = |fields: &Value| !fields["f:status"]["f:conditions"][deleting].is_null();
    ClusterSpec {
        identity: Identity {
            name: name.unwrap_or_else(|| ClusterName::new(&object.namespace, &object.name)),
            uid: is_cluster.then(|| object.uid.clone()),
            infra_id: text(&spec["infraID"]),
            cluster_id: text(&spec["clusterID"]),
            platform: Platform::named(spec["platform"]["type"].as_str().unwrap_or_default()),
            created: object.created,
            gone_since: None,
            base_domain: text(&spec["dns"]["baseDomain"]),
            base_domain_prefix: spec["dns"]["baseDomainPrefix"].as_str().map(str::to_owned),
            maker_namespace: None,
            location: Location::read(&object.name, spec, status),
        },
        paused_until: match &spec["pausedUntil"] {
            Value::Bool(paused) => Some(paused.to_string()),
            other => some_text(other),
        },
        managers: managers(meta, |_| is_cluster).collect(),
        deleting_condition_managers: managers(meta, owns_deleting).collect(),
    }
}

fn machine(spec: &Value, status: &Value) -> MachineSpec {
    let times_out = |field: &str| {
        let seconds = spec["deletion"][format!("{field}Seconds")].as_i64();
        let duration = spec[field].as_str().unwrap_or_default();
        seconds.is_some_and(|seconds| seconds > 0)
            || duration.contains(|c| ('1'..='9').contains(&c))
    };
    MachineSpec {
        infrastructure: reference(&spec["infrastructureRef"]),
        has_node: status["nodeRef"].is_object(),
        has_zone: some_text(&spec["failureDomain"]).is_some(),
        drain_times_out: times_out("nodeDrainTimeout"),
        detach_times_out: times_out("nodeVolumeDetachTimeout"),
    }
}

fn has_prober(pod_spec: &Value) -> bool {
    items(&pod_spec["initContainers"])
        .iter()
        .any(|container| container["name"] == PROBER)
}

fn pod(object: &Object, spec: &Value, status: &Value) -> Spec {
    let init = items(&status["initContainerStatuses"]);
    let containers = || init.iter().chain(items(&status["containerStatuses"]));
    let ready = items(&status["conditions"])
        .iter()
        .find(|condition| condition["type"] == "Ready" && condition["status"] == "True");
    let failure = containers().find_map(|container| {
        let reason = container["state"]["waiting"]["reason"].as_str()?;
        (!matches!(reason, "PodInitializing" | "ContainerCreating")).then(|| reason.to_owned())
    });
    let is_probing = |c: &Value| c["name"] == PROBER && c["state"]["running"].is_object();
    let state = match failure {
        _ if ready.is_some() => PodState::Ready,
        _ if status["phase"] == "Failed" => PodState::Failing("Failed".to_owned()),
        Some(reason) => PodState::Failing(reason),
        None if containers().any(is_probing) => PodState::Probing,
        None if containers().all(|c| c["state"]["waiting"].is_object()) => PodState::NotStarted,
        None => PodState::Starting,
    };
    Spec::Pod {
        gated: has_prober(spec),
        state,
        since: ready
            .and_then(|ready| time(&ready["lastTransitionTime"]))
            .or(object.created),
        dns_owner: argument(spec, "--txt-owner-id=").map(str::to_owned),
    }
}
