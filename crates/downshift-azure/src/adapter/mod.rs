//! Is it there, is it ours, delete it.

mod ownership;
mod search;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use downshift_core::azure::{self, ArmId, PROTECTION_TAG, protected, types};
use downshift_core::proof::{Absence, Owner, Ownership, Recheck, Removal, Sighting};
use downshift_core::resource::{Resource, Role};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use self::ownership::Claim;
use crate::arm::{End, Follow};
use crate::{Arm, ArmError, ArmResource, ErrorKind, Lookup};

/// A cluster's resources are deleted in bursts, and each asks about the same group.
const PROTECTION_TRUSTED_FOR: Duration = Duration::from_secs(10);

type Protection = (Instant, Arc<OnceCell<bool>>);

#[derive(Debug, Clone)]
pub struct Azure {
    arm: Arm,
    protection: Arc<Mutex<HashMap<ArmId, Protection>>>,
}

impl Azure {
    pub fn new(arm: Arm) -> Self {
        Self {
            arm,
            protection: Arc::default(),
        }
    }

    pub fn arm(&self) -> &Arm {
        &self.arm
    }

    /// Reads one resource and judges it. Nothing is changed.
    pub async fn inspect(&self, owner: &Owner, resource: &Resource) -> Sighting {
        let Some(id) = resource.id.azure() else {
            return Sighting::Unknown("it is not an Azure resource id".to_owned());
        };
        let sighting = match resource.role {
            role if role.is_search() => self.search(owner, resource, id).await,
            Role::RoleAssignment => self.inspect_role_assignment(owner, resource, id).await,
            _ => self.inspect_resource(owner, resource, id).await,
        };
        sighting.unwrap_or_else(|error| Sighting::Unknown(error.to_string()))
    }

    async fn inspect_resource(
        &self,
        owner: &Owner,
        resource: &Resource,
        id: &ArmId,
    ) -> Result<Sighting, ArmError> {
        let Lookup::Found(found) = self.arm.get(id).await? else {
            return Ok(Sighting::NotFound);
        };
        if found.is_deleting() {
            return Ok(Sighting::Going);
        }
        if id.is_group() && found.tag(PROTECTION_TAG).is_some() {
            return Ok(Sighting::Protected(protected(id)));
        }
        let links = match resource.role {
            Role::PrivateZone => self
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
        if !id.is_group() && self.is_protected(&id.group_id()).await? {
            // Infrastructure that someone chose to keep is no leak; a machine left running is.
            let verdict = if resource.is_infrastructure() && resource.found_through.is_none() {
                Sighting::Kept
            } else {
                Sighting::Refused
            };
            return Ok(verdict(protected(&id.group_id())));
        }
        if resource.role == Role::Vm {
            if let Some(why) = self.object_to_taken_nics(owner, resource, &found).await? {
                return Ok(Sighting::Refused(why));
            }
            parts.extend(self.extra_nics(owner, resource, &found).await?);
        }
        Ok(vouch(owner, resource, found.etag, parts))
    }

    /// A NIC that Azure deletes with its VM is never judged on its own, so it is judged here.
    async fn object_to_taken_nics(
        &self,
        owner: &Owner,
        vm: &Resource,
        found: &ArmResource,
    ) -> Result<Option<String>, ArmError> {
        let attached = found.properties["networkProfile"]["networkInterfaces"].as_array();
        let taken = attached
            .into_iter()
            .flatten()
            .filter(|nic| nic["properties"]["deleteOption"] == "Delete");
        let taken: Vec<_> = taken.filter_map(ownership::id_in).collect();
        for id in taken {
            let Lookup::Found(nic) = self.arm.get(&id).await? else {
                return Ok(Some(format!("its NIC {} cannot be read", id.name())));
            };
            let claim = Claim {
                owner,
                resource: &vm.reveals(id, Role::Nic),
                found: &nic,
                links: &[],
            };
            if let Some(Sighting::Refused(why)) = claim.prove().err().as_deref() {
                return Ok(Some(format!(
                    "NIC {} would go with it, and {why}",
                    nic.id.name()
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
        let attached = found.properties["networkProfile"]["networkInterfaces"].as_array();
        let derived = format!("{}-nic", found.id.name()).to_lowercase();
        let mut extra = Vec::new();
        for id in attached.into_iter().flatten().filter_map(ownership::id_in) {
            if id.name().to_lowercase() == derived {
                continue;
            }
            if matches!(self.arm.get(&id).await?, Lookup::Found(nic) if ownership::has_owner_tag(owner.cluster(), &nic))
            {
                extra.push(vm.reveals(id, Role::Nic));
            }
        }
        Ok(extra)
    }

    /// The name is a hash of the infraID, so there is nothing to read before deleting.
    async fn inspect_role_assignment(
        &self,
        owner: &Owner,
        resource: &Resource,
        id: &ArmId,
    ) -> Result<Sighting, ArmError> {
        if !azure::is_own_role_assignment(owner.cluster(), id) {
            return Ok(Sighting::Refused(
                "its name is not derived from the cluster's infraID".to_owned(),
            ));
        }
        // The shared DNS group is often protected, and the cluster's role on it must go all the same.
        let scope = id.group_id();
        let is_clusters = owner
            .cluster()
            .azure
            .as_ref()
            .is_some_and(|site| site.lives_in(&scope));
        if is_clusters && self.is_protected(&scope).await? {
            return Ok(Sighting::Kept(protected(&scope)));
        }
        Ok(vouch(owner, resource, None, Vec::new()))
    }

    async fn is_protected(&self, group: &ArmId) -> Result<bool, ArmError> {
        let answer = {
            let mut known = self.protection.lock();
            known.retain(|_, (asked, _)| asked.elapsed() < PROTECTION_TRUSTED_FOR);
            known
                .entry(group.clone())
                .or_insert_with(|| (Instant::now(), Arc::default()))
                .1
                .clone()
        };
        let read = || async {
            Ok(
                matches!(self.arm.get(group).await?, Lookup::Found(group) if group.tag(PROTECTION_TAG).is_some()),
            )
        };
        answer.get_or_try_init(read).await.copied()
    }

    /// Deletes what was proved to be the cluster's, and waits for the operation to end.
    pub async fn delete(&self, proof: Ownership) -> Removal {
        self.delete_and_look(proof, &|| Box::pin(async { true }))
            .await
            .0
    }

    /// [`delete`](Self::delete), and what a read of the resource showed at the end, if one was made.
    pub async fn delete_and_look(
        &self,
        proof: Ownership,
        recheck: Recheck<'_>,
    ) -> (Removal, Option<Sighting>) {
        let role = proof.resource().role;
        let Some(id) = proof.resource().id.azure() else {
            return (
                Removal::Failed("it is not an Azure resource id".to_owned()),
                None,
            );
        };
        // These are the many. The others can be gone from sight while they still pin their parent.
        let follow = match role {
            Role::Vm | Role::Disk | Role::ClaimedDisk | Role::VmDisk | Role::Nic => {
                Follow::Resource
            }
            _ if id.is_group() => Follow::Resource,
            _ => Follow::Operation,
        };
        let deleted = async {
            // That changes its etag, so it is judged afresh.
            if role == Role::PrivateLinkService && self.disconnect(id).await? {
                return Ok(None);
            }
            self.arm
                .delete_following(id, proof.etag(), follow, Some(recheck))
                .await
                .map(Some)
        };
        let removal = match deleted.await {
            Ok(_) if role == Role::RoleAssignment => {
                Removal::Done(Absence::from_completed_delete(proof))
            }
            Ok(Some(end)) => {
                return (
                    Removal::Requested,
                    (end == End::NotFound).then_some(Sighting::NotFound),
                );
            }
            Ok(None) => Removal::Changed,
            Err(error) => match error.kind() {
                ErrorKind::Changed | ErrorKind::GroupBeingDeleted => Removal::Changed,
                // Deleting needs more than Contributor, and most of these assignments were never made.
                ErrorKind::Forbidden if role == Role::RoleAssignment => {
                    match self.arm.get(id).await {
                        Ok(Lookup::NotFound | Lookup::GroupNotFound) => {
                            Removal::Done(Absence::from_completed_delete(proof))
                        }
                        _ => Removal::Failed(error.to_string()),
                    }
                }
                _ => Removal::Failed(error.to_string()),
            },
        };
        (removal, None)
    }

    /// Deletes a private link service's connections, and returns whether it had any.
    async fn disconnect(&self, service: &ArmId) -> Result<bool, ArmError> {
        let listed = self
            .arm
            .list_children(service, "privateEndpointConnections");
        let connections = listed.await?.unwrap_or_default();
        for connection in connections.iter().filter(|it| it.id.is_within(service)) {
            self.arm
                .delete(&connection.id, connection.etag.as_deref())
                .await?;
        }
        Ok(!connections.is_empty())
    }
}

fn vouch(
    owner: &Owner,
    resource: &Resource,
    etag: Option<String>,
    parts: Vec<Resource>,
) -> Sighting {
    owner
        .vouch(resource, etag)
        .map_or_else(Sighting::Refused, |proof| Sighting::Ours(proof, parts))
}
