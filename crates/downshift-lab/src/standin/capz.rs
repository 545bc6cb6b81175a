//! The Azure provider's deletion of a machine.
//!
//! Sources are in kubernetes-sigs/cluster-api-provider-azure.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::azure::Caller;
use super::capi::is_paused;
use super::world::{provider_condition, upsert};
use super::{Next, StandIn, World};
use crate::kube::{Kind, Object};
use crate::names::*;

/// How long one pass waits for an operation before it saves it in the status.
/// This and the next: `util/reconciler/defaults.go`.
const CALL_TIMEOUT: Duration = Duration::from_secs(2);
const LOOK_AGAIN: Duration = Duration::from_secs(15);
/// No source: the real one backs off.
const RETRY: Duration = Duration::from_secs(3);
/// How long a failing attempt shows `Deleting`.
const ROUND_TRIP: Duration = Duration::from_millis(300);

struct Step {
    condition: &'static str,
    service: &'static str,
    ids: Vec<String>,
}

/// `reconcileDelete` in `controllers/azuremachine_controller.go`. Reasons and messages are from
/// `UpdateDeleteStatus` in `azure/scope/machine.go`, and `azure/services/async/async.go`.
pub async fn reconcile(world: &World, namespace: &str, name: &str) -> Result<Next> {
    let Some((machine, steps)) = plan(world, namespace, name) else {
        return Ok(Next::OnChange);
    };
    // Credentials that fail to load set no condition at all.
    let Some(site) = world
        .site(namespace)
        .filter(|_| world.has_token(namespace, PROVIDER))
    else {
        return Ok(Next::OnChange);
    };
    if let Some(rest) = world.resting(&machine) {
        return Ok(Next::After(rest));
    }
    let attempt = vec![progress("VMRunning", "Deleting", "")];
    let saved = machine.items("/status/longRunningOperationStates");
    report(world, &machine, attempt, saved.first().cloned()).await?;

    let mut conditions = Vec::new();
    for step in &steps {
        if is_passed_over(&site.provider, step, &machine).await {
            continue;
        }
        for id in &step.ids {
            let (state, operation, rest) = match delete(&site.provider, step, id, saved).await {
                Ok(true) => continue,
                Ok(false) => {
                    let message = format!("{} deleting", step.service);
                    (
                        progress(step.condition, "Deleting", &message),
                        Some(operation(step, id)),
                        LOOK_AGAIN,
                    )
                }
                Err(error) => {
                    tokio::time::sleep(ROUND_TRIP).await;
                    let (service, (group, name)) = (step.service, group_and_name(id));
                    let message = format!(
                        "{service} failed to delete. err: failed to delete resource {group}/{name} (service: {service}): {error}"
                    );
                    (
                        progress(step.condition, "DeletionFailed", &message),
                        None,
                        RETRY,
                    )
                }
            };
            conditions.push(state);
            world.rest(&machine, rest);
            report(world, &machine, conditions, operation).await?;
            return Ok(Next::After(rest));
        }
        conditions.push(progress(
            step.condition,
            "Deleted",
            &format!("{} successfully deleted", step.service),
        ));
    }
    report(world, &machine, conditions, None).await?;
    world
        .release(Kind::AZURE_MACHINE, &machine, AZURE_MACHINE_FINALIZER)
        .await?;
    Ok(Next::OnChange)
}

/// `None` if there is nothing to do, or if the Machine, the Cluster or the AzureCluster is missing.
/// The order is in `controllers/azuremachine_reconciler.go`, the resources' names in
/// `azure/defaults.go`, the conditions' in `api/v1beta1/consts.go`, and each service's under
/// `azure/services/`.
fn plan(world: &World, namespace: &str, name: &str) -> Option<(Value, Vec<Step>)> {
    let mirror = &world.mirror;
    let machine = mirror.get(Kind::AZURE_MACHINE, namespace, name)?;
    if !machine.is_deleting()
        || !machine.has_finalizer(AZURE_MACHINE_FINALIZER)
        || !world.runs(StandIn::Capz, namespace)
    {
        return None;
    }
    let owner = mirror
        .list(Kind::MACHINE, namespace)
        .into_iter()
        .find(|owner| machine.is_owned_by(owner))?;
    let cluster = mirror.get(Kind::CLUSTER, namespace, owner.label(CLUSTER_NAME_LABEL)?)?;
    let azure = mirror.get(
        Kind::AZURE_CLUSTER,
        namespace,
        cluster.text("/spec/infrastructureRef/name"),
    )?;
    if is_paused(&cluster, &machine) {
        return None;
    }

    let group = format!(
        "/subscriptions/{}/resourceGroups/{}",
        azure.text("/spec/subscriptionID"),
        azure.text("/spec/resourceGroup")
    );
    let compute = |path: String| format!("{group}/providers/Microsoft.Compute/{path}");
    let network = |path: String| format!("{group}/providers/Microsoft.Network/{path}");
    let vm = machine
        .text("/spec/providerID")
        .rsplit_once('/')
        .map_or(name, |(_, last)| last);
    let data_disks = machine
        .items("/spec/dataDisks")
        .iter()
        .map(|disk| disk.text("/nameSuffix"));
    let disks = ["OSDisk"]
        .into_iter()
        .chain(data_disks)
        .map(|suffix| compute(format!("disks/{vm}_{suffix}")));
    let set = (owner
        .label(DEPLOYMENT_NAME_LABEL)
        .filter(|_| owner["spec"]["failureDomain"].is_null()))
    .map(|pool| compute(format!("availabilitySets/{}_{pool}-as", cluster.name())));
    let nics = match machine.items("/spec/networkInterfaces").len() {
        0 | 1 => vec![network(format!("networkInterfaces/{vm}-nic"))],
        count => (0..count)
            .map(|index| network(format!("networkInterfaces/{vm}-nic-{index}")))
            .collect(),
    };
    let public_ip = (machine["spec"]["allocatePublicIP"] == true)
        .then(|| network(format!("publicIPAddresses/pip-{vm}")));

    let steps = [
        (
            "VMRunning",
            "virtualmachine",
            vec![compute(format!("virtualMachines/{vm}"))],
        ),
        ("DisksReady", "disks", disks.collect()),
        (
            "AvailabilitySetReady",
            "availabilitysets",
            Vec::from_iter(set),
        ),
        ("NetworkInterfacesReady", "interfaces", nics),
        ("PublicIPsReady", "publicips", Vec::from_iter(public_ip)),
    ];
    let steps = steps.into_iter().filter(|(.., ids)| !ids.is_empty());
    Some((
        Value::clone(&machine),
        steps
            .map(|(condition, service, ids)| Step {
                condition,
                service,
                ids,
            })
            .collect(),
    ))
}

/// A public IP that is gone, or not tagged as the cluster's, is left out and gets no condition.
/// `Delete` in `azure/services/publicips/publicips.go`.
async fn is_passed_over(azure: &Caller, step: &Step, machine: &Value) -> bool {
    let ("PublicIPsReady", [id]) = (step.condition, &step.ids[..]) else {
        return false;
    };
    let cluster = machine.label(CLUSTER_NAME_LABEL).unwrap_or_default();
    let tag = format!("sigs.k8s.io_cluster-api-provider-azure_cluster_{cluster}");
    let address = azure.get(id).await;
    address.is_ok_and(|address| address.is_none_or(|it| it["tags"][tag] != "owned"))
}

/// Whether the step is finished with this resource.
/// A set that has VMs is skipped, and still reported as deleted:
/// `azure/services/availabilitysets/availabilitysets.go`.
async fn delete(azure: &Caller, step: &Step, id: &str, saved: &[Value]) -> Result<bool> {
    if step.condition == "AvailabilitySetReady" {
        let set = azure.get(id).await?;
        if set.is_none_or(|set| !set.items("/properties/virtualMachines").is_empty()) {
            return Ok(true);
        }
    }
    if saved.contains(&operation(step, id)) && azure.get(id).await?.is_none() {
        return Ok(true);
    }
    azure.delete(id, CALL_TIMEOUT).await
}

fn group_and_name(id: &str) -> (&str, &str) {
    let mut segments = id.split('/');
    let group = segments.nth(4).unwrap_or_default();
    (group, segments.next_back().unwrap_or_default())
}

/// `Future` in `api/v1beta1/types.go`. Its `data` is made up.
fn operation(step: &Step, id: &str) -> Value {
    let (group, name) = group_and_name(id);
    json!({
        "type": "DELETE", "serviceName": step.service, "data": "e30=",
        "resourceGroup": group, "name": name,
    })
}

fn progress(kind: &str, reason: &str, message: &str) -> Value {
    let mut progress = provider_condition(kind, reason, message);
    progress["severity"] = json!(if reason == "DeletionFailed" {
        "Error"
    } else {
        "Info"
    });
    progress
}

/// `Ready` repeats an error, or else the first false condition in alphabetical order. So it can say
/// `Deleted` of the disks while the NIC remains. `SetSummary` in kubernetes-sigs/cluster-api
/// `util/deprecated/v1beta1/conditions/`.
fn summary(conditions: &Value) -> Option<Value> {
    let parts = conditions.items("").iter();
    let parts = parts.filter(|it| it["status"] == "False" && it["type"] != "Ready");
    let first = parts.min_by_key(|it| (it["severity"] != "Error", it.text("/type")));
    let mut ready = first?.clone();
    ready["type"] = json!("Ready");
    Some(ready)
}

async fn report(
    world: &World,
    machine: &Value,
    conditions: Vec<Value>,
    operation: Option<Value>,
) -> Result<()> {
    let edit = |status: &mut Value| {
        for condition in conditions {
            upsert(&mut status["conditions"], condition);
        }
        if let Some(ready) = summary(&status["conditions"]) {
            upsert(&mut status["conditions"], ready);
        }
        if let Some(fields) = status.as_object_mut() {
            fields.remove("longRunningOperationStates");
            fields.extend(
                operation
                    .map(|operation| ("longRunningOperationStates".into(), json!([operation]))),
            );
        }
    };
    world
        .update_status(Kind::AZURE_MACHINE, machine, edit)
        .await
}
