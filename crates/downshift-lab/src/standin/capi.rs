//! Core Cluster API. Its finalizers guard only the order of deletion.
//!
//! In kubernetes-sigs/cluster-api: the order is in `core/reconcilers/KIND/KIND_controller.go`, the
//! reasons of `Deleting` and the annotations in `api/core/v1beta2/KIND_types.go`, and `Paused` in
//! `util/paused/paused.go`. The messages are left empty. This is 1.9 or later for every release:
//! before that, MachineDeployments and MachineSets had no finalizer and nothing had these conditions.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::world::{condition, upsert};
use super::{Next, StandIn, World};
use crate::cluster::now;
use crate::kube::{CapiVersion, Kind, Object};
use crate::names::*;

pub fn is_paused(cluster: &Value, object: &Value) -> bool {
    cluster["spec"]["paused"] == true || object.annotation(PAUSED_ANNOTATION).is_some()
}

pub async fn reconcile(world: &World, namespace: &str) -> Result<Next> {
    for (kind, finalizer) in [
        (Kind::CLUSTER, CLUSTER_FINALIZER),
        (Kind::MACHINE_DEPLOYMENT, MACHINE_DEPLOYMENT_FINALIZER),
        (Kind::MACHINE_SET, MACHINE_SET_FINALIZER),
        (Kind::MACHINE, MACHINE_FINALIZER),
    ] {
        for object in world.deleting(kind, namespace) {
            let cluster_name = if kind == Kind::CLUSTER {
                object.name()
            } else {
                object.text("/spec/clusterName")
            };
            // Controllers look upwards first: without its Cluster, nothing is ever finalized.
            let Some(cluster) = world.mirror.get(Kind::CLUSTER, namespace, cluster_name) else {
                continue;
            };
            if !object.has_finalizer(finalizer) || !world.runs(StandIn::Capi, namespace) {
                continue;
            }
            if is_paused(&cluster, &object) {
                report(
                    world,
                    kind,
                    &object,
                    condition("Paused", true, "Paused", ""),
                )
                .await?;
                continue;
            }
            let waiting_for = match kind {
                Kind::CLUSTER => delete_cluster(world, &cluster).await?,
                Kind::MACHINE_DEPLOYMENT => delete_owned(world, &object, Kind::MACHINE_SET).await?,
                Kind::MACHINE_SET => delete_owned(world, &object, Kind::MACHINE).await?,
                _ => delete_machine(world, &cluster, &object).await?,
            };
            match waiting_for {
                Some(reason) => {
                    report(
                        world,
                        kind,
                        &object,
                        condition("Deleting", true, reason, ""),
                    )
                    .await?
                }
                None => world.release(kind, &object, finalizer).await?,
            }
        }
    }
    Ok(Next::OnChange)
}

async fn report(world: &World, kind: Kind, object: &Value, new: Value) -> Result<()> {
    let edit = |status: &mut Value| {
        if new["reason"] == "DrainingNode" && status["deletion"]["nodeDrainStartTime"].is_null() {
            status["deletion"]["nodeDrainStartTime"] = json!(now());
        }
        let acting = new["type"] == "Deleting";
        if acting && matches!(kind, Kind::CLUSTER | Kind::MACHINE) {
            status["phase"] = json!("Deleting");
        }
        let conditions = match world.api.capi {
            CapiVersion::V1beta1 => &mut status["v1beta2"]["conditions"],
            CapiVersion::V1beta2 => &mut status["conditions"],
        };
        if acting {
            upsert(conditions, condition("Paused", false, "NotPaused", ""));
        }
        upsert(conditions, new);
    };
    world.update_status(kind, object, edit).await
}

/// The reason of the `Deleting` condition, or `None` once the finalizer can go.
type Waiting = Option<&'static str>;

fn referent(world: &World, object: &Value, field: &str) -> Option<(Kind, Arc<Value>)> {
    let reference = &object["spec"][field];
    let kind = Kind::named(reference.text("/kind"))?;
    Some((
        kind,
        world
            .mirror
            .get(kind, object.namespace(), reference.text("/name"))?,
    ))
}

async fn delete_cluster(world: &World, cluster: &Value) -> Result<Waiting> {
    let mut workers_remain = false;
    for kind in [Kind::MACHINE_DEPLOYMENT, Kind::MACHINE_SET, Kind::MACHINE] {
        for worker in world.mirror.list(kind, cluster.namespace()) {
            workers_remain |= worker.label(CLUSTER_NAME_LABEL) == Some(cluster.name());
            if worker.is_owned_by(cluster) {
                world.delete(kind, &worker).await?;
            }
        }
    }
    if workers_remain {
        return Ok(Some("WaitingForWorkersDeletion"));
    }
    for (field, reason) in [
        ("controlPlaneRef", "WaitingForControlPlaneDeletion"),
        ("infrastructureRef", "WaitingForInfrastructureDeletion"),
    ] {
        if let Some((kind, object)) = referent(world, cluster, field) {
            world.delete(kind, &object).await?;
            return Ok(Some(reason));
        }
    }
    Ok(None)
}

async fn delete_owned(world: &World, owner: &Value, kind: Kind) -> Result<Waiting> {
    let mut children = world.mirror.list(kind, owner.namespace());
    children.retain(|child| child.is_owned_by(owner));
    for child in &children {
        world.delete(kind, child).await?;
    }
    Ok((!children.is_empty()).then_some("Deleting"))
}

async fn delete_machine(world: &World, cluster: &Value, machine: &Value) -> Result<Waiting> {
    let has_hook = |prefix: &str| {
        let annotations = machine["metadata"]["annotations"].as_object();
        annotations.is_some_and(|annotations| annotations.keys().any(|key| key.starts_with(prefix)))
    };
    let control_plane_deleting =
        referent(world, cluster, "controlPlaneRef").is_some_and(|(_, it)| it.is_deleting());
    if !cluster.is_deleting()
        && !control_plane_deleting
        && !machine.text("/status/nodeRef/name").is_empty()
    {
        if has_hook("pre-drain.delete.hook.machine.cluster.x-k8s.io") {
            return Ok(Some("WaitingForPreDrainHook"));
        }
        if !world.guest_is_up(machine.namespace()) {
            for (skip, reason) in [
                (
                    "machine.cluster.x-k8s.io/exclude-node-draining",
                    "DrainingNode",
                ),
                (
                    "machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach",
                    "WaitingForVolumeDetach",
                ),
            ] {
                if machine.annotation(skip).is_none() {
                    return Ok(Some(reason));
                }
            }
        }
    }
    if has_hook("pre-terminate.delete.hook.machine.cluster.x-k8s.io") {
        return Ok(Some("WaitingForPreTerminateHook"));
    }
    let Some((kind, infrastructure)) = referent(world, machine, "infrastructureRef") else {
        return Ok(None);
    };
    world.delete(kind, &infrastructure).await?;
    Ok(Some("WaitingForInfrastructureDeletion"))
}
