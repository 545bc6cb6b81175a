//! Is it there, is it ours, delete it.

mod cloud;
mod dns;
mod exposure;
mod foresight;
mod groups;
mod overview;
mod ownership;
mod roles;
mod search;
mod wildcard;

use std::sync::Arc;
use std::time::Duration;

use downshift_core::azure::{ArmId, types};
use downshift_core::cloud::{Evidence, Owner, Ownership, Recheck, Removal, Sighting};
use downshift_core::resource::{Resource, Role};
use downshift_schedule::Recent;

use self::overview::Overview;
use self::ownership::Claim;
pub use self::search::PrivateZones;
use crate::arm::{End, Follow};
use crate::facts::{Principals, has_owner_tag, id_in, items, nics_of};
use crate::{Arm, ArmError, ArmResource, ErrorKind, Lookup};

#[derive(Debug, Clone)]
pub struct Azure {
    arm: Arm,
    shared: Arc<Shared>,
}

/// What the proofs of all clusters share.
#[derive(Debug)]
struct Shared {
    protection: Recent<ArmId, Option<String>>,
    contents: Recent<ArmId, Option<Arc<[ArmResource]>>>,
    /// By group and infraID.
    far_volumes: Recent<(ArmId, String), Vec<ArmId>>,
    overview: Overview,
    principals: Principals,
}

/// The disks and NICs of a VM, or the addresses of a NIC, that Azure is set to delete with it.
fn taken_with(host: &ArmResource) -> Vec<ArmId> {
    let storage = &host.properties["storageProfile"];
    let disks = items(&storage["dataDisks"]).chain([&storage["osDisk"]]);
    let addresses =
        items(&host.properties["ipConfigurations"]).map(|it| &it["properties"]["publicIPAddress"]);
    (disks.map(|it| (it, &it["managedDisk"])))
        .chain((nics_of(host).chain(addresses)).map(|it| (&it["properties"], it)))
        .filter(|(options, _)| options["deleteOption"] == "Delete")
        .filter_map(|(_, reference)| id_in(reference))
        .collect()
}

impl Azure {
    pub fn new(arm: Arm) -> Self {
        // A cluster's resources are checked in bursts, and each asks about the same group.
        const TRUSTED_FOR: Duration = Duration::from_secs(2);
        let shared = Arc::new(Shared {
            protection: Recent::new(TRUSTED_FOR),
            contents: Recent::new(TRUSTED_FOR),
            far_volumes: Recent::new(TRUSTED_FOR),
            overview: Overview::default(),
            principals: Principals::default(),
        });
        Self { arm, shared }
    }

    pub fn arm(&self) -> &Arm {
        &self.arm
    }

    async fn inspect_resource(
        &self,
        owner: &Owner,
        resource: &Resource,
        id: &ArmId,
    ) -> Result<Sighting, ArmError> {
        let Lookup::Found(mut found) = self.arm.get(id).await? else {
            return Ok(Sighting::NotFound);
        };
        if found.is_deleting() {
            return Ok(Sighting::Going);
        }
        if let Some(why) = groups::protection_of(&found).filter(|_| id.is_group()) {
            return Ok(Sighting::Protected(why));
        }
        if found.created.is_none() && owner.may_have_successor() && !self.date(&mut found).await? {
            let why = "Azure's lists do not have it yet, so it may be a later cluster's";
            return Ok(Sighting::Unknown(why.to_owned()));
        }
        let links = match resource.role {
            Role::PRIVATE_ZONE => self
                .arm
                .list_children(id, types::ZONE_LINKS)
                .await?
                .unwrap_or_default(),
            _ => Vec::new(),
        };
        let claim = Claim {
            owner,
            resource,
            found: &found,
            links: &links,
        };
        let mut parts = match claim.prove() {
            Ok(parts) => parts,
            Err(sighting) => return Ok(*sighting),
        };
        if id.is_group() {
            return self.inspect_contents(owner, found).await;
        }
        if let Some(why) = self.group_protection(&id.group_id()).await? {
            return Ok(ownership::protected(resource, why));
        }
        let mut taken = taken_with(&found);
        if resource.role == Role::VM {
            let objection = self.object_to_taken_parts(owner, resource, &found, &mut taken);
            if let Some(why) = objection.await? {
                return Ok(Sighting::Refused(why));
            }
            parts.extend(self.extra_nics(owner, resource, &found).await?);
        }
        let undo = |id: ArmId| (id.into(), "set its deleteOption to Detach");
        Ok(Sighting::Ours(Evidence {
            etag: found.etag,
            parts,
            taken_along: taken.into_iter().map(undo).collect(),
            ..Evidence::default()
        }))
    }

    /// A NIC or an OS disk that Azure deletes with its VM is never checked on its own, so it is checked here.
    /// What would in turn go with it is added to `further`.
    async fn object_to_taken_parts(
        &self,
        owner: &Owner,
        vm: &Resource,
        found: &ArmResource,
        further: &mut Vec<ArmId>,
    ) -> Result<Option<String>, ArmError> {
        let taken = nics_of(found).filter(|nic| nic["properties"]["deleteOption"] == "Delete");
        let nics = taken.filter_map(id_in).map(|id| (id, Role::NIC));
        let os_disk = &found.properties["storageProfile"]["osDisk"];
        let os_disk =
            id_in(&os_disk["managedDisk"]).filter(|_| os_disk["deleteOption"] == "Delete");
        let taken = Vec::from_iter(nics.chain(os_disk.map(|id| (id, Role::VM_DISK))));
        for (id, role) in taken {
            let part = vm.reveals(id.clone(), role);
            let Lookup::Found(found) = self.arm.get(&id).await? else {
                return Ok(Some(format!("its {} cannot be read", part.label())));
            };
            further.extend(taken_with(&found));
            let claim = Claim {
                owner,
                resource: &part,
                found: &found,
                links: &[],
            };
            if let Some(Sighting::Refused(why)) = claim.prove().err().as_deref() {
                return Ok(Some(format!(
                    "{} would go with it, and {why}",
                    part.label()
                )));
            }
        }
        Ok(None)
    }

    /// The NICs on a VM that carry the cluster's tag under a name that could not be derived.
    async fn extra_nics(
        &self,
        owner: &Owner,
        vm: &Resource,
        found: &ArmResource,
    ) -> Result<Vec<Resource>, ArmError> {
        let derived = format!("{}-nic", found.id.name()).to_lowercase();
        let mut extra = Vec::new();
        for id in nics_of(found).filter_map(id_in) {
            if id.name().to_lowercase() == derived {
                continue;
            }
            if matches!(self.arm.get(&id).await?, Lookup::Found(nic) if has_owner_tag(owner.cluster(), &nic))
            {
                extra.push(vm.reveals(id, Role::NIC));
            }
        }
        Ok(extra)
    }

    /// Deletes what was proved to be the cluster's, and waits for the operation to end.
    async fn remove(&self, proof: Ownership, recheck: Recheck<'_>) -> Removal {
        let role = proof.resource().role;
        let Some(id) = proof.resource().id.azure() else {
            return Removal::Failed("it is not an Azure resource id".to_owned());
        };
        // These are the many. The others can be gone from sight while they still pin their parent.
        let follow = match role {
            Role::VM | Role::DISK | Role::CLAIMED_DISK | Role::VM_DISK | Role::NIC => {
                Follow::Resource
            }
            _ if id.is_group() => Follow::Resource,
            _ => Follow::Operation,
        };
        let deleted = async {
            // That changes its etag, so it is checked afresh.
            if role == Role::PRIVATE_LINK_SERVICE && self.disconnect(id, recheck).await? {
                return Ok(None);
            }
            let deleted = self.arm.delete_following(id, proof.etag(), follow, recheck);
            deleted.await.map(Some)
        };
        // No flag asked for these, or the cluster can go without them.
        let is_optional = |error: &ArmError| match role {
            Role::ROLE_ASSIGNMENT => {
                error.kind() == ErrorKind::Locked || proof.resource().found_through.is_some()
            }
            _ => false,
        };
        match deleted.await {
            Ok(Some(End::Reported)) if role == Role::ROLE_ASSIGNMENT => Removal::Done,
            Ok(Some(End::NotFound)) => Removal::NotFound,
            Ok(Some(_)) => Removal::Requested,
            Ok(None) => Removal::Changed,
            Err(error) => match error.kind() {
                ErrorKind::Changed | ErrorKind::GroupBeingDeleted => Removal::Changed,
                _ if is_optional(&error) => Removal::Retained(error.to_string()),
                _ => Removal::Failed(error.to_string()),
            },
        }
    }

    /// Deletes a private link service's connections, and returns whether it had any.
    async fn disconnect(&self, service: &ArmId, recheck: Recheck<'_>) -> Result<bool, ArmError> {
        let listed = self
            .arm
            .list_children(service, "privateEndpointConnections");
        let connections = listed.await?.unwrap_or_default();
        for connection in connections.iter().filter(|it| it.id.is_within(service)) {
            self.arm
                .delete_following(
                    &connection.id,
                    connection.etag.as_deref(),
                    Follow::Operation,
                    recheck,
                )
                .await?;
        }
        Ok(!connections.is_empty())
    }
}
