//! Pod status. No container runs: a pod is as its volumes, its gate and its site's facts allow.

use anyhow::Result;
use serde_json::{Value, json};

use super::world::upsert;
use super::{Guest, Next, StandIn, World};
use crate::cluster::now;
use crate::kube::{Kind, Object};
use crate::names::*;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Mounting,
    Gated,
    Crashing,
    Running,
}

pub async fn reconcile(world: &World, namespace: &str) -> Result<Next> {
    if !world.runs(StandIn::Kubelet, namespace) {
        return Ok(Next::OnChange);
    }
    for pod in world.mirror.list(Kind::POD, namespace) {
        let started = |condition| pod.condition(condition)["status"] == "True";
        // Volumes and init containers matter only until a pod has got past them once.
        let mount_error = if started("PodReadyToStartContainers") {
            None
        } else {
            mount_error(world, &pod)
        };
        let has_gate = pod
            .items("/spec/initContainers")
            .iter()
            .any(|container| container["name"] == GATE);
        let state = if mount_error.is_some() {
            State::Mounting
        } else if has_gate && !started("Initialized") && !world.guest_is_up(namespace) {
            State::Gated
        } else if crashes(world, &pod) {
            State::Crashing
        } else {
            State::Running
        };
        if pod.is_deleting() || shown(&pod) == Some(state) {
            continue;
        }
        world
            .update_status(Kind::POD, &pod, |status| describe(&pod, state, status))
            .await?;
        if let Some(message) = mount_error {
            world
                .api
                .create(Kind::EVENT, failed_mount(&pod, &message))
                .await?;
        }
    }
    Ok(Next::OnChange)
}

/// The Key Vault volume's words are from kubernetes-sigs/secrets-store-csi-driver
/// `pkg/secrets-store/nodeserver.go`. The kubelet's around them were not checked against a source.
fn mount_error(world: &World, pod: &Value) -> Option<String> {
    pod.items("/spec/volumes").iter().find_map(|volume| {
        let cause = if let Some(secret) = volume["secret"]["secretName"].as_str() {
            let missing = world.mirror.get(Kind::SECRET, pod.namespace(), secret).is_none();
            missing.then(|| format!("secret \"{secret}\" not found"))
        } else {
            let broken = volume["csi"].is_object() && world.site(pod.namespace()).is_some_and(|site| site.vault_unmountable);
            let pod = format!("{}/{}", pod.namespace(), pod.name());
            broken.then(|| format!("rpc error: code = Unknown desc = failed to mount secrets store objects for pod {pod}, err: SecretNotFound"))
        };
        Some(format!("MountVolume.SetUp failed for volume {} : {}", volume["name"], cause?))
    })
}

fn crashes(world: &World, pod: &Value) -> bool {
    let is = |deployment: &str| pod.label("app") == Some(app_label(deployment));
    world.site(pod.namespace()).is_some_and(|site| {
        site.crashing.iter().any(|name| is(name)) || site.guest != Guest::Alive && is(GUEST_API)
    })
}

fn shown(pod: &Value) -> Option<State> {
    let stages = [
        ("PodReadyToStartContainers", State::Mounting),
        ("Initialized", State::Gated),
        ("Ready", State::Crashing),
    ];
    pod.items("/status/containerStatuses").first()?;
    let stopped = stages
        .into_iter()
        .find(|(condition, _)| pod.condition(condition)["status"] != "True");
    Some(stopped.map_or(State::Running, |(_, state)| state))
}

/// The conditions are from kubernetes/kubernetes `pkg/kubelet/status/generate.go`, without their
/// reasons. The containers' reasons and message were not checked against a source.
fn describe(pod: &Value, state: State, status: &mut Value) {
    let has_init = !pod.items("/spec/initContainers").is_empty();
    let started = matches!(state, State::Crashing | State::Running);
    let waiting = json!({"waiting": {"reason": if has_init { "PodInitializing" } else { "ContainerCreating" }}});
    let running = json!({"running": {"startedAt": now()}});
    let exited = |code, reason| json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": now(), "finishedAt": now()}});
    let (init, main) = match state {
        State::Mounting => (waiting.clone(), waiting),
        State::Gated => (running, waiting),
        State::Crashing | State::Running => (exited(0, "Completed"), running),
    };
    let statuses = |pointer, state: &Value| {
        let status = |container: &Value| {
            json!({
                "name": container["name"], "image": container["image"], "imageID": "",
                "ready": started, "restartCount": 0, "state": state,
            })
        };
        pod.items(pointer).iter().map(status).collect::<Value>()
    };
    status["phase"] = json!(if started { "Running" } else { "Pending" });
    status["initContainerStatuses"] = statuses("/spec/initContainers", &init);
    status["containerStatuses"] = statuses("/spec/containers", &main);
    if state == State::Crashing {
        let container = &mut status["containerStatuses"][0];
        container["ready"] = json!(false);
        container["restartCount"] = json!(7);
        container["lastState"] = exited(1, "Error");
        container["state"] = json!({"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 5m0s restarting failed container"}});
    }
    for (kind, holds) in [
        ("PodScheduled", true),
        ("PodReadyToStartContainers", state != State::Mounting),
        ("Initialized", started || !has_init),
        ("ContainersReady", state == State::Running),
        ("Ready", state == State::Running),
    ] {
        upsert(
            &mut status["conditions"],
            json!({"type": kind, "status": if holds { "True" } else { "False" }}),
        );
    }
}

/// The reason is from kubernetes/kubernetes `pkg/kubelet/events/event.go`.
fn failed_mount(pod: &Value, message: &str) -> Value {
    json!({
        "metadata": {"namespace": pod.namespace(), "generateName": format!("{}-", pod.name())},
        "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace(), "name": pod.name(), "uid": pod.uid()},
        "type": "Warning", "reason": "FailedMount", "message": message, "source": {"component": "kubelet"},
        "count": 1, "firstTimestamp": now(), "lastTimestamp": now(),
    })
}
