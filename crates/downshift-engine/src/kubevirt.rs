//! KubeVirt's VirtualMachines, where the management cluster is the cloud.

use downshift_core::model::{Kind, Object, names};
use downshift_core::plan::Change;
use downshift_core::proof::{Owner, Ownership, Recheck, Removal, Sighting};
use downshift_core::protection;
use downshift_core::resource::Resource;
use downshift_kube::{ApiServer, KubeError, Source, Written};
use jiff::{SignedDuration, Timestamp};

/// A guest gets three minutes to shut down, unless its VirtualMachine says otherwise.
const SHUTDOWN: SignedDuration = SignedDuration::from_mins(4);

/// The VirtualMachine, or else the running instance that outlives it for a moment.
async fn find(
    kube: &impl ApiServer,
    (namespace, name): (&str, &str),
) -> Result<Option<Object>, KubeError> {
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

pub(crate) async fn inspect(kube: &impl ApiServer, owner: &Owner, resource: &Resource) -> Sighting {
    let cluster = owner.cluster();
    let home = cluster.name.control_plane_namespace();
    let Some(place) = resource
        .id
        .virtual_machine()
        .filter(|(namespace, _)| *namespace == home)
    else {
        return Sighting::Unknown("downshift cannot check it".to_owned());
    };
    let machine = match find(kube, place).await {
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
        None if cluster.was_gone_by(machine.created) => {
            Sighting::Refused("it is newer than the cluster's end, as after a restore".to_owned())
        }
        None => {
            if let Some(held) = owner.inherited(&machine.name, machine.created) {
                return held;
            }
            if let Some(label) = protection::tag_on(|key| machine.label(key)) {
                return Sighting::Refused(format!("it is labelled {label}"));
            }
            let proof = owner.vouch(resource, Some(machine.uid));
            proof.map_or_else(Sighting::Refused, |proof| Sighting::Ours(proof, Vec::new()))
        }
    }
}

/// Fails if deleting the control-plane namespace would take volumes of the guest's with it.
pub(crate) async fn require_no_volumes(
    kube: &impl ApiServer,
    namespace: &str,
) -> Result<(), KubeError> {
    let claims = Source::metadata_of(&Kind::new("", "PersistentVolumeClaim"));
    let claims = kube.list_all(&claims, namespace).await?;
    // KubeVirt's CSI driver names each after its volume in the guest.
    let volumes = claims
        .iter()
        .filter(|it| it.name.starts_with("pvc-") && !it.is_deleting());
    match Vec::from_iter(volumes.map(|it| it.name.as_str())).join(", ") {
        names if names.is_empty() => Ok(()),
        names => Err(KubeError::Rejected(format!(
            "namespace {namespace} holds the guest's volumes {names}; pass --delete-guest-data to delete \
             them with it, or keep it by annotating the HostedCluster {}=true",
            names::SKIP_NAMESPACE_DELETION
        ))),
    }
}

pub(crate) async fn delete(
    kube: &impl ApiServer,
    proof: Ownership,
    recheck: Recheck<'_>,
) -> Removal {
    let Some(place) = proof.resource().id.virtual_machine() else {
        return Removal::Failed("it is not a VirtualMachine".to_owned());
    };
    let deleted = async {
        match find(kube, place).await? {
            Some(machine) if proof.etag() == Some(&machine.uid) && recheck().await => {
                kube.write(&machine, &Change::Delete).await
            }
            _ => Ok(Written::Stale),
        }
    };
    match deleted.await {
        Ok(Written::Applied) => Removal::Requested,
        Ok(_) => Removal::Changed,
        Err(error) => Removal::Failed(error.to_string()),
    }
}
