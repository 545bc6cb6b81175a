//! A component's pod template.
//!
//! The labels, annotations, affinities and tolerations are those that openshift/hypershift
//! `support/controlplane-component/defaults.go` gives every component.

use serde_json::{Value, json};

use super::{Component, filler};
use crate::cluster::{Layout, workloads};
use crate::kube::Object;
use crate::names::*;

const CONTROL_PLANE_LABEL: &str = "hypershift.openshift.io/hosted-control-plane";

/// Adds to a workload of the small shape until it has the component's containers, volumes and size.
pub(super) fn enlarge(layout: &Layout, component: &Component, workload: &mut Value) {
    let namespace = &layout.control_plane_namespace;
    workload["metadata"]["labels"]["hypershift.openshift.io/managed-by"] =
        json!(CONTROL_PLANE_OPERATOR);
    workload["metadata"]["annotations"]["hypershift.openshift.io/desired-state-hash"] =
        json!(filler(64));
    workload["spec"]["replicas"] = json!(component.replicas);
    workload["spec"]["revisionHistoryLimit"] = json!(2);

    let template = &mut workload["spec"]["template"];
    template["metadata"]["labels"][COMPONENT_LABEL] = json!(component.name);
    template["metadata"]["labels"][CONTROL_PLANE_LABEL] = json!(namespace);
    template["metadata"]["annotations"] = json!({
        "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "tmp-dir",
        "component.hypershift.openshift.io/config-hash": filler(16),
        "hypershift.openshift.io/release-image": layout.spec.control_plane_release().image(),
    });
    let pod = &mut template["spec"];
    place(pod, namespace);
    add_containers(pod, component);
    add_volumes(pod, component);
    for index in 0..component.env {
        let variable = json!({"name": format!("SETTING_{index}"), "value": filler(16)});
        push(&mut pod["containers"][0]["env"], variable);
    }

    let mut missing = component.bytes.saturating_sub(template.to_string().len());
    let arguments = &mut template["spec"]["containers"][0]["args"];
    while missing > 0 {
        let index = arguments.items("").len();
        let argument = format!("--option-{index}=/etc/kubernetes/{}", filler(16));
        missing = missing.saturating_sub(argument.len() + r#""","#.len());
        push(arguments, json!(argument));
    }
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

fn place(pod: &mut Value, namespace: &str) {
    let nodes = [
        ("hypershift.openshift.io/control-plane", "true", 50),
        ("hypershift.openshift.io/cluster", namespace, 100),
    ];
    let preferred = "preferredDuringSchedulingIgnoredDuringExecution";
    for (key, value, weight) in nodes {
        let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
        push(
            &mut pod["affinity"]["nodeAffinity"][preferred],
            json!({"weight": weight, "preference": term}),
        );
        push(
            &mut pod["tolerations"],
            json!({"key": key, "operator": "Equal", "value": value, "effect": "NoSchedule"}),
        );
    }
    pod["affinity"]["podAffinity"][preferred] = json!([{"weight": 100, "podAffinityTerm": {
        "labelSelector": {"matchLabels": {CONTROL_PLANE_LABEL: namespace}},
        "topologyKey": "kubernetes.io/hostname",
    }}]);
}

/// The main container and a token minter, if the cluster's identity needs one, are there already.
fn add_containers(pod: &mut Value, component: &Component) {
    let container = |name: &String| match name.as_str() {
        GATE => workloads::gate(),
        _ => json!({"name": name, "command": [format!("/usr/bin/{name}")]}),
    };
    pod["containers"][0]["name"] = json!(component.containers[0]);
    for name in &component.containers[1..] {
        push(&mut pod["containers"], container(name));
    }
    pod["initContainers"] = component.init.iter().map(container).collect();
    for list in ["containers", "initContainers"] {
        for container in pod[list].as_array_mut().into_iter().flatten() {
            container["image"] = json!(format!("registry.invalid/release@sha256:{}", filler(64)));
            container["resources"] = json!({"requests": {"cpu": "10m", "memory": "100Mi"}});
            container["securityContext"] = json!({"readOnlyRootFilesystem": true});
            container["terminationMessagePolicy"] = json!("FallbackToLogsOnError");
        }
    }
}

fn add_volumes(pod: &mut Value, component: &Component) {
    let mut volumes = pod.items("/volumes").to_vec();
    for name in &component.secrets {
        volumes.push(json!({"name": name, "secret": {"secretName": name, "defaultMode": 416}}));
    }
    for name in &component.config_maps {
        volumes.push(json!({"name": format!("{name}-map"), "configMap": {"name": name}}));
    }
    for index in volumes.len()..component.volumes {
        volumes.push(json!({"name": format!("scratch-{index}"), "emptyDir": {}}));
    }
    // Each container in turn mounts every volume, until there are enough mounts.
    let containers = (pod["containers"].as_array_mut().into_iter()).flatten();
    let mut left = component.mounts;
    for container in containers {
        for volume in volumes.iter().take(left) {
            let name = volume.text("/name");
            let mount = json!({"name": name, "mountPath": format!("/etc/kubernetes/{name}")});
            push(&mut container["volumeMounts"], mount);
        }
        left = left.saturating_sub(volumes.len());
    }
    pod["volumes"] = json!(volumes);
}
