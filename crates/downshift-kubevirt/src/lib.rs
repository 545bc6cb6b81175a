//! KubeVirt's VirtualMachines, where the management cluster is the cloud.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use downshift_audit::Cause;
use downshift_core::cloud::{Cloud, Owner, Ownership, Recheck, Removal, Sighting, Survey};
use downshift_core::foresight::Foresight;
use downshift_core::model::{Identity, Kind, Object, names};
use downshift_core::plan::Change;
use downshift_core::protection::{self, Deleter, Exposure};
use downshift_core::resource::{CloudId, Resource, Role};
use downshift_kube::{ApiServer, Kube, KubeError, Source, Written};
use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};

/// A guest gets three minutes to shut down, unless its VirtualMachine says otherwise.
const SHUTDOWN: SignedDuration = SignedDuration::from_mins(4);

pub struct KubeVirt(pub Kube);

/// The VirtualMachine, or else the running instance that outlives it for a moment.
async fn find(kube: &Kube, (namespace, name): (&str, &str)) -> Result<Option<Object>, KubeError> {
    for kind in ["VirtualMachine", "VirtualMachineInstance"] {
        let found = kube
            .look_up(&Kind::new("kubevirt.io", kind), namespace, name)
            .await?;
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}

#[async_trait]
impl Cloud for KubeVirt {
    async fn inspect(&self, owner: &Owner, resource: &Resource) -> Sighting {
        let cluster = owner.cluster();
        let home = cluster.name.control_plane_namespace();
        let Some(place) = resource
            .id
            .virtual_machine()
            .filter(|(namespace, _)| *namespace == home)
        else {
            return Sighting::Unknown("downshift cannot check it".to_owned());
        };
        let machine = match find(&self.0, place).await {
            Ok(Some(machine)) => machine,
            Ok(None) => return Sighting::NotFound,
            Err(error) => return Sighting::Unknown(error.to_string()),
        };
        match machine.deleting_since {
            Some(since) if Timestamp::now().duration_since(since) < SHUTDOWN => Sighting::Going,
            Some(_) => Sighting::Refused(format!("KubeVirt does not finish deleting {machine}")),
            None if machine.label(names::CAPI_CLUSTER_NAME) != Some(&cluster.infra_id) => {
                Sighting::Refused(format!(
                    "it is not labelled {}={}",
                    names::CAPI_CLUSTER_NAME,
                    cluster.infra_id
                ))
            }
            None if cluster.was_gone_by(machine.created) => Sighting::Refused(
                "it is newer than the cluster's end, as after a restore".to_owned(),
            ),
            None => {
                if let Some(held) = owner.inherited(&machine.name, machine.created) {
                    return held;
                }
                if let Some(label) = protection::tag_on(|key| machine.label(key)) {
                    return Sighting::Refused(format!("it is labelled {label}"));
                }
                Sighting::ours(Some(machine.uid), Vec::new())
            }
        }
    }

    async fn delete(&self, proof: Ownership, recheck: Recheck<'_>) -> Removal {
        let Some(place) = proof.resource().id.virtual_machine() else {
            return Removal::Failed("it is not a VirtualMachine".to_owned());
        };
        let deleted = async {
            match find(&self.0, place).await? {
                Some(machine) if proof.etag() == Some(&machine.uid) && recheck().await => {
                    self.0.write(&machine, &Change::Delete).await
                }
                _ => Ok(Written::Stale),
            }
        };
        match Cause::of(&proof).scope(deleted).await {
            Ok(Written::Applied) => Removal::Requested,
            Ok(_) => Removal::Changed,
            Err(error) => Removal::Failed(error.to_string()),
        }
    }

    async fn survey(&self, owner: &Owner, guarded: &[Resource]) -> Survey {
        let machines = guarded.iter().filter(|it| it.role == Role::VIRTUAL_MACHINE);
        let mut seen = join_all(machines.map(|it| self.inspect(owner, it))).await;
        // A refusal here is about one machine, and says nothing of another copy.
        seen.retain(|it| !matches!(it, Sighting::Refused(_)));
        Survey::of(seen)
    }

    /// The guest's own volumes are not looked for: they go with the namespace in any case.
    async fn exposure(&self, _: &Owner, deleter: Deleter, guarded: &[Resource]) -> Exposure {
        let exposure = async |it: &Resource| match find(&self.0, it.id.virtual_machine()?).await {
            Ok(found) => {
                let label = protection::tag_on(|key| found.as_ref()?.label(key))?;
                let what = format!("{}, which is labelled {label}", it.label());
                Some(Exposure::Of(what))
            }
            Err(error @ KubeError::Forbidden(_)) => Some(Exposure::Denied(error.to_string())),
            Err(error) => Some(Exposure::Unknown(error.to_string())),
        };
        let doomed = guarded.iter().filter(|_| deleter == Deleter::Provider);
        Exposure::worst(join_all(doomed.map(exposure)).await.into_iter().flatten())
    }

    async fn foresee(&self, doomed: &[CloudId]) -> Foresight {
        // One stands for all in its namespace.
        let places = BTreeMap::from_iter(doomed.iter().filter_map(CloudId::virtual_machine));
        let (mut foresight, mut writes) = (Foresight::default(), Vec::new());
        for place in places {
            match find(&self.0, place).await {
                Ok(found) => writes.extend(found.map(|it| (Arc::new(it), Change::Delete))),
                Err(error) => foresight.could_not_check(format!("VirtualMachines: {error}")),
            }
        }
        foresight.absorb(self.0.foresee(&writes).await);
        foresight
    }

    async fn user(&self, _: &Identity) -> Option<String> {
        self.0.user().await
    }

    async fn volumes_in(&self, namespace: &str) -> Result<Vec<String>, String> {
        let claims = Source::metadata_of(&Kind::new("", "PersistentVolumeClaim"));
        let claims = self.0.list_all(&claims, namespace).await;
        let claims = claims.map_err(|why| why.to_string())?.into_iter();
        // KubeVirt's CSI driver names each after its volume in the guest.
        let volumes = claims.filter(|it| it.name.starts_with("pvc-") && !it.is_deleting());
        Ok(volumes.map(|it| it.name).collect())
    }
}
