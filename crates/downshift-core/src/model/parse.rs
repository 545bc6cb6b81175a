//! Reads an [`Object`] from JSON. A field of the wrong shape counts as unset, so one odd object
//! never fails a list.

use jiff::Timestamp;
use serde_json::Value;

use super::names::{self, PROBER};
use super::{
    AzureMachineSpec, BootCache, ClusterName, ClusterSpec, Condition, DeploymentSpec, Finalizer,
    Identity, Kind, Layer, MachineSpec, Object, OwnerRef, Platform, PodState, PrivateLinkSpec,
    Spec,
};
use crate::aws::AwsSite;
use crate::{azure, finalizer};

/// A HostedCluster has some thirty conditions, and all but these freeze when deletion starts.
const CLUSTER_CONDITIONS: [&str; 9] = [
    "ReconciliationSucceeded",
    "CloudResourcesDestroyed",
    "CVOScaledDown",
    "HostedClusterDestroyed",
    "AWSDefaultSecurityGroupDeleted",
    "ValidAWSIdentityProvider",
    "ValidOIDCConfiguration",
    "HostedClusterDeleting",
    "HostedClusterDeletionBlocked",
];

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn some_text(value: &Value) -> Option<String> {
    value
        .as_str()
        .filter(|text| !text.is_empty())
        .map(str::to_owned)
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn pairs(value: &Value, keep: impl Fn(&str) -> bool) -> Vec<(String, String)> {
    let kept = value
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| keep(key));
    // YAML written by hand has `true` where the API server would insist on a string.
    let as_text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    let mut pairs: Vec<_> = kept
        .map(|(key, value)| (key.clone(), as_text(value)))
        .collect();
    pairs.shrink_to_fit();
    pairs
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
        // A VirtualMachine's labels are its tags, and it is read only to be checked.
        let keeps_labels = is_cluster || kind.group == "kubevirt.io";
        let finalizer = |name: &Value| {
            let name = text(name);
            let field = format!("v:\"{name}\"");
            let added = |fields: &Value| !fields["f:metadata"]["f:finalizers"][&field].is_null();
            let manager = finalizer::row(&kind, &name)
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
        object.owners.shrink_to_fit();
        object.conditions = conditions(&object, &value["status"]);
        object.spec = spec(&object, value);
        Some(object)
    }
}

fn conditions(object: &Object, status: &Value) -> Vec<Condition> {
    let wanted = |condition: &&Value| match object.layer() {
        Layer::HostedCluster | Layer::ControlPlane => CLUSTER_CONDITIONS
            .iter()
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
    lists
        .into_iter()
        .flat_map(items)
        .filter(wanted)
        .map(read)
        .collect()
}

fn spec(object: &Object, value: &Value) -> Spec {
    let (spec, status) = (&value["spec"], &value["status"]);
    match (object.layer(), &*object.kind.name) {
        (Layer::HostedCluster | Layer::ControlPlane, _) => {
            Spec::Cluster(Box::new(cluster(object, value)))
        }
        (Layer::NodePool, _) => Spec::NodePool {
            cluster_name: text(&spec["clusterName"]),
            boot_cache: boot_cache(&status["platform"]["kubeVirt"]),
            paused_until: some_text(&spec["pausedUntil"]),
            security_groups: (spec["platform"]["aws"]["securityGroups"].as_array())
                .into_iter()
                .flatten()
                .filter_map(|group| some_text(&group["id"]))
                .collect(),
        },
        (Layer::Namespace, _) => Spec::Namespace {
            phase: text(&status["phase"]),
            finalizers: items(&spec["finalizers"]).iter().map(text).collect(),
        },
        (Layer::CapiCluster, _) => Spec::CapiCluster {
            paused: spec["paused"] == true,
        },
        (Layer::Machine, _) => Spec::Machine(Box::new(machine(spec, status))),
        (_, "AzureMachine") if object.kind.platform.is_some() => {
            Spec::AzureMachine(Box::new(azure_machine(spec, status)))
        }
        (Layer::ProviderCluster, "AzureCluster") => Spec::AzureCluster {
            subscription: text(&spec["subscriptionID"]),
            group: text(&spec["resourceGroup"]),
        },
        (Layer::PrivateLink, _) => Spec::AzurePrivateLink(Box::new(PrivateLinkSpec {
            service_id: some_text(&status["privateLinkServiceID"]),
            load_balancer_id: some_text(&status["internalLoadBalancerID"]),
            base_domain: some_text(&spec["baseDomain"]),
        })),
        _ if object.kind.platform == Some(Platform::KubeVirt) => {
            let namespace = some_text(&spec["virtualMachineTemplate"]["metadata"]["namespace"]);
            Spec::KubeVirt {
                provider_id: some_text(&spec["providerID"]),
                elsewhere: spec["infraClusterSecretRef"].is_object()
                    || namespace.is_some_and(|it| it != object.namespace),
            }
        }
        (Layer::ProviderMachine | Layer::PlatformService, _) => {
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
            Spec::Provider {
                cloud_ids: recorded.filter_map(some_text).collect(),
            }
        }
        (Layer::Deployment, _) if spec.is_object() => Spec::Deployment(DeploymentSpec {
            replicas: spec["replicas"].as_i64().unwrap_or(1),
            available: status["availableReplicas"].as_i64().unwrap_or_default(),
            gated: has_prober(&spec["template"]["spec"]),
            azure_group: azure::operators_group(&spec["template"]["spec"]),
        }),
        (Layer::Pod, _) if spec.is_object() => pod(object, spec, status),
        _ => Spec::None,
    }
}

fn boot_cache(status: &Value) -> Option<Box<BootCache>> {
    let credentials = &status["credentials"];
    Some(Box::new(BootCache {
        name: some_text(&status["cacheName"])?,
        elsewhere: (credentials.is_object()).then(|| text(&credentials["infraNamespace"])),
    }))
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
            azure: azure::site(&object.name, spec),
            aws: aws_site(&spec["platform"]["aws"], &status["platform"]["aws"]),
            external_infrastructure: spec["platform"]["kubevirt"]["credentials"].is_object(),
            agent_namespace: some_text(&spec["platform"]["agent"]["agentNamespace"]),
        },
        paused_until: match &spec["pausedUntil"] {
            Value::Bool(paused) => Some(paused.to_string()),
            other => some_text(other),
        },
        managers: managers(meta, |_| is_cluster).collect(),
        deleting_condition_managers: managers(meta, owns_deleting).collect(),
    }
}

fn aws_site(aws: &Value, status: &Value) -> Option<AwsSite> {
    // These two launch the instances, and make the endpoints and the security groups.
    let roles = ["nodePoolManagementARN", "controlPlaneOperatorARN"];
    let roles = roles.map(|role| aws["rolesRef"][role].as_str().unwrap_or_default());
    let shared_vpc_role = aws["sharedVPC"]["rolesRef"]["controlPlaneARN"].as_str();
    Some(AwsSite {
        vpc: some_text(&aws["cloudProviderConfig"]["vpc"]),
        default_group: some_text(&status["defaultWorkerSecurityGroupID"]),
        private: matches!(
            aws["endpointAccess"].as_str(),
            Some("Private" | "PublicAndPrivate")
        ),
        ..AwsSite::new(aws["region"].as_str()?, &roles, shared_vpc_role)?
    })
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

fn azure_machine(spec: &Value, status: &Value) -> AzureMachineSpec {
    let data_disks = items(&spec["dataDisks"]).iter();
    AzureMachineSpec {
        provider_id: some_text(&spec["providerID"]),
        windows: spec["osDisk"]["osType"] == "Windows",
        network_interfaces: items(&spec["networkInterfaces"]).len(),
        data_disk_suffixes: data_disks
            .filter_map(|disk| some_text(&disk["nameSuffix"]))
            .collect(),
        public_ip: spec["allocatePublicIP"] == true,
        operation_in_flight: !items(&status["longRunningOperationStates"]).is_empty(),
    }
}

fn has_prober(pod_spec: &Value) -> bool {
    items(&pod_spec["initContainers"])
        .iter()
        .any(|container| container["name"] == PROBER)
}

fn pod(object: &Object, spec: &Value, status: &Value) -> Spec {
    let containers = || {
        let lists = [
            &status["initContainerStatuses"],
            &status["containerStatuses"],
        ];
        lists.into_iter().flat_map(items)
    };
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
    }
}
