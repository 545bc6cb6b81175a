//! Deleting, and the long-running operations that report on it.
//!
//! No timer runs. Every look at the world first finishes the operations that have fallen due,
//! in order and dated as of when they were due, which no observer can tell from a timer.
//!
//! The protocol: MicrosoftDocs/azure-docs
//! `articles/azure-resource-manager/management/async-operations.md`.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde_json::json;
use tokio::time::Instant;

use crate::errors::deletion_blocked;
use crate::id::{self, guid, key};
use crate::render::{REGION, time_text};
use crate::route::Call;
use crate::world::{Cause, World};
use crate::{ArmError, Fault, Kind, Reply};

#[derive(Default)]
pub(crate) struct Operations {
    pub by_id: HashMap<String, Deletion>,
    /// The number keeps operations that are due at the same instant in order.
    due: BTreeMap<(Instant, usize), String>,
}

pub(crate) struct Deletion {
    pub key: String,
    pub kind: Kind,
    uid: String,
    started: Timestamp,
    cause: Cause,
    /// An injected ending, which leaves the resource in place.
    scripted: Option<Ending>,
    pub ending: Option<Ending>,
}

#[derive(Clone)]
pub(crate) enum Ending {
    Succeeded,
    Failed(Reply),
    Canceled,
}

impl World {
    pub(crate) fn delete(&mut self, call: &Call) -> Result<Reply, Reply> {
        let request = call.request;
        let Some(stored) = self.resources.get(&request.key) else {
            return Ok(Reply::empty(204));
        };
        let kind = stored.spec.kind;
        if let (Some(wanted), Some(etag)) = (&request.if_match, &stored.etag)
            && wanted != "*"
            && wanted != etag
        {
            return Err(ArmError::PreconditionFailed.reply(&request.path));
        }
        if let Some(operation) = &stored.deleting {
            return Ok(self.accepted(call, operation, kind));
        }
        self.check_pins(stored)?;
        // The code is from kubernetes-sigs/cluster-api-provider-azure issue 2792, which gives no status.
        if stored.spec.refuses_force && request.parameter("forceDeletion").is_some() {
            let message =
                "Operation 'ForceDelete' is not allowed: the VM is under maintenance control.";
            return Err(Reply::error(409, "OperationNotAllowed", message));
        }
        let mut cause = Cause {
            principal: Some(call.caller.name().into()),
            requested: stored.spec.id.clone(),
            time: self.clock.now(),
        };
        if !is_long_running(kind) {
            let reply = match kind {
                Kind::RoleAssignment => {
                    // The specification's example of this reply has no times.
                    let mut body = self.render(stored);
                    if let Some(properties) = body["properties"].as_object_mut() {
                        properties.remove("createdOn");
                    }
                    Reply::json(200, &body)
                }
                _ => Reply::empty(200),
            };
            self.remove(&request.key, &cause);
            return Ok(reply);
        }

        let scripted = call.faults.iter().find_map(|fault| match fault {
            Fault::OperationFails(error) => Some(Ending::Failed(error.reply(&request.path))),
            Fault::OperationCanceled => Some(Ending::Canceled),
            Fault::OperationLies => Some(Ending::Succeeded),
            _ => None,
        });
        let (operation, started, latency) =
            (guid(), cause.time, self.settings.latency.of_deleting(kind));
        cause.time += latency;
        let deletion = Deletion {
            key: request.key.clone(),
            kind,
            uid: stored.uid.clone(),
            started,
            cause,
            scripted,
            ending: None,
        };
        self.operations.by_id.insert(operation.clone(), deletion);
        if !call
            .faults
            .iter()
            .any(|fault| matches!(fault, Fault::OperationNeverEnds))
        {
            self.operations.due.insert(
                (Instant::now() + latency, self.operations.by_id.len()),
                operation.clone(),
            );
        }
        let reply = self.accepted(call, &operation, kind);
        if let Some(stored) = self.resources.get_mut(&request.key) {
            stored.deleting = Some(operation);
        }
        Ok(reply)
    }

    /// The paths and headers are recorded. A group's and a disk's: Azure/azure-service-operator
    /// `v2/internal/controllers/recordings/Test_Compute_Disk_CRUD.yaml`. A VM's, a NIC's and a
    /// link's: kubernetes-sigs/cloud-provider-azure
    /// `pkg/azclient/{virtualmachine,virtualnetworklink}client/testdata/AZURECLOUD.yaml`. No
    /// recording for a public zone, which gets Network's.
    fn accepted(&self, call: &Call, operation: &str, kind: Kind) -> Reply {
        let group = id::group(&call.request.key).map_or("", id::name);
        let compute = format!("/providers/Microsoft.Compute/locations/{REGION}");
        let network = format!("/providers/Microsoft.Network/locations/{REGION}");
        let private_dns =
            format!("/resourceGroups/{group}/providers/Microsoft.Network/privateDnsOperation");
        let (status, result) = match kind {
            Kind::Group => (None, "/operationresults".to_owned()),
            Kind::Vm => (
                Some(format!("{compute}/operations")),
                format!("{compute}/operations"),
            ),
            Kind::Disk => (
                Some(format!("{compute}/DiskOperations")),
                format!("{compute}/DiskOperations"),
            ),
            Kind::PrivateDnsZone | Kind::VnetLink => (
                Some(format!("{private_dns}Statuses")),
                format!("{private_dns}Results"),
            ),
            _ => (
                Some(format!("{network}/operations")),
                format!("{network}/operationResults"),
            ),
        };
        let version = call.request.parameter("api-version").unwrap_or_default();
        let url = |path: &str| {
            format!(
                "{}{}{path}/{operation}?api-version={version}&t=1&c=MIIH%2Bc&s=s-_&h={SIGNATURE}",
                call.link_origin(),
                self.scope
            )
        };
        let monitor = if kind.is_compute() {
            "&monitor=true"
        } else {
            ""
        };
        let mut reply = Reply::empty(202)
            .with_header("location", url(&result) + monitor)
            .with_retry_after(self.retry_after(kind));
        if kind == Kind::Vm || kind.is_network() {
            reply = reply.with_header("azure-asyncnotification", "Enabled");
        }
        match status {
            Some(status) => reply.with_header("azure-asyncoperation", url(&status)),
            None => reply,
        }
    }

    fn retry_after(&self, kind: Kind) -> Option<u32> {
        if kind == Kind::Group {
            self.settings.group_retry_after
        } else {
            self.settings.retry_after
        }
    }

    /// `by_location` is true for the `Location` URL and false for `Azure-AsyncOperation`.
    pub(crate) fn poll(&self, call: &Call, by_location: bool) -> Result<Reply, Reply> {
        let request = call.request;
        let name = id::name(&request.key);
        let deletion = self
            .operations
            .by_id
            .get(name)
            .ok_or_else(|| ArmError::NotFound.reply(&request.path))?;
        // Made up: no source shows the answer to an altered URL.
        if request.parameter("h").as_deref() != Some(SIGNATURE) {
            return Err(Reply::gateway_error(
                400,
                "InvalidAsyncOperationUrl",
                "The polling URL was altered.",
            ));
        }
        call.require(id::group(&deletion.key).is_some_and(|group| call.grants.may_read(group)))?;
        let retry_after = self
            .retry_after(deletion.kind)
            .filter(|_| deletion.ending.is_none());
        // Reported, with `Canceled`, in Azure/azure-sdk-for-java#1783. No source for the 409.
        let canceled = || {
            Reply::error(
                409,
                "OperationPreempted",
                "A more recent operation took its place.",
            )
        };
        if by_location {
            let again = format!(
                "{}{}?{}",
                call.link_origin(),
                request.raw_path,
                request.query
            );
            return match &deletion.ending {
                None => Ok(Reply::empty(202)
                    .with_header("location", again)
                    .with_retry_after(retry_after)),
                Some(Ending::Succeeded) => Ok(Reply::empty(200)),
                Some(Ending::Failed(error)) => Err(error.clone()),
                Some(Ending::Canceled) => Err(canceled()),
            };
        }
        let mut body = match &deletion.ending {
            None => json!({"status": "InProgress"}),
            Some(Ending::Succeeded) => json!({"status": "Succeeded"}),
            Some(Ending::Failed(error)) => {
                json!({"status": "Failed", "error": error.error_value()})
            }
            Some(Ending::Canceled) => {
                json!({"status": "Canceled", "error": canceled().error_value()})
            }
        };
        if deletion.kind.is_compute() {
            body["name"] = name.into();
            body["startTime"] = time_text(deletion.started).into();
            if deletion.ending.is_some() {
                body["endTime"] = time_text(deletion.cause.time).into();
            }
        }
        Ok(Reply::json(200, &body).with_retry_after(retry_after))
    }

    pub(crate) fn finish_due_operations(&mut self) {
        let now = Instant::now();
        while let Some(entry) = self
            .operations
            .due
            .first_entry()
            .filter(|entry| entry.key().0 <= now)
        {
            let operation = entry.remove();
            if let Some(mut deletion) = self.operations.by_id.remove(&operation) {
                deletion.ending = Some(self.finish(&deletion));
                self.operations.by_id.insert(operation, deletion);
            }
        }
    }

    fn finish(&mut self, deletion: &Deletion) -> Ending {
        let Some(stored) = self
            .resources
            .get_mut(&deletion.key)
            .filter(|stored| stored.uid == deletion.uid)
        else {
            return Ending::Succeeded;
        };
        stored.deleting = None;
        if let Some(ending) = &deletion.scripted {
            return ending.clone();
        }
        if deletion.kind == Kind::Group {
            let survivors = self.empty_group(&deletion.key, &deletion.cause);
            if !survivors.is_empty() {
                return Ending::Failed(deletion_blocked(
                    id::name(&deletion.cause.requested),
                    &survivors,
                ));
            }
        }
        self.remove(&deletion.key, &deletion.cause);
        Ending::Succeeded
    }

    /// Revisits refusals until a round removes nothing, and returns those that remain.
    /// MicrosoftDocs/azure-docs
    /// `articles/azure-resource-manager/management/delete-resource-group.md` has the real order, in
    /// which children go first.
    fn empty_group(&mut self, group: &str, cause: &Cause) -> Vec<(String, Reply)> {
        loop {
            let members: Vec<String> = self
                .below(group)
                .filter(|(key, member)| {
                    member.spec.kind == Kind::VnetLink
                        || (id::top_level(key) == Some(key) && !member.spec.kind.is_extension())
                })
                .map(|(_, member)| member.spec.id.clone())
                .collect();
            let mut survivors = Vec::new();
            for member in &members {
                let Some(stored) = self.resources.get(&key(member)) else {
                    continue;
                };
                match self
                    .check_locks(member)
                    .and_then(|()| self.check_pins(stored))
                {
                    Ok(()) => self.remove(&key(member), cause),
                    Err(refusal) => survivors.push((member.clone(), refusal)),
                }
            }
            if survivors.len() == members.len() {
                return survivors;
            }
        }
    }
}

/// Polling URLs are signed, so a client must use them unchanged.
const SIGNATURE: &str = "Zm9y-Ever_Signed";

fn is_long_running(kind: Kind) -> bool {
    kind.is_network()
        || matches!(
            kind,
            Kind::Group
                | Kind::Vm
                | Kind::Disk
                | Kind::PrivateDnsZone
                | Kind::VnetLink
                | Kind::DnsZone
        )
}
