//! Finds a cluster's resources whose names cannot be derived. Each is then proved on its own.

use std::collections::{HashMap, HashSet};

use downshift_core::azure::{self, ArmId, AzureSite, types};
use downshift_core::cloud::{GuestCleanup, Owner, Sighting, Survey};
use downshift_core::model::Identity;
use downshift_core::resource::{Resource, Role};

use super::Azure;
use crate::arm::Sought;
use crate::facts::guest::{
    GuestTags, guest_tags, is_backup, is_data, is_internal_load_balancer, is_service_load_balancer,
};
use crate::facts::{has_owner_tag, id_in};
use crate::{ArmError, ArmResource, ErrorKind, Lookup};

#[rustfmt::skip]
pub(super) const MACHINES: Sought = Sought::These(&[types::VM, types::NIC, types::DISK, types::PUBLIC_IP, types::AVAILABILITY_SET]);
#[rustfmt::skip]
pub(super) const GUESTS: Sought = Sought::These(&[types::DISK, types::SNAPSHOT, types::STORAGE_ACCOUNT, types::PUBLIC_IP, types::LOAD_BALANCER]);

fn machine_part(cluster: &Identity, found: &ArmResource) -> Option<(ArmId, Role)> {
    let roles = [
        (types::VM, Role::VM),
        (types::NIC, Role::NIC),
        (types::DISK, Role::CLAIMED_DISK),
        (types::PUBLIC_IP, Role::PUBLIC_IP),
        (types::AVAILABILITY_SET, Role::AVAILABILITY_SET),
    ];
    let (_, role) = roles.into_iter().find(|(kind, _)| found.id.is_a(kind))?;
    has_owner_tag(cluster, found).then(|| (found.id.clone(), role))
}

/// The provider does not tag disks. It deletes a machine's NIC after its disk, though, so a disk
/// that has lost its VM still has a tagged NIC to be named after.
pub(super) fn machine_parts(cluster: &Identity, listed: &[ArmResource]) -> Vec<(ArmId, Role)> {
    let tagged: Vec<_> = listed
        .iter()
        .filter_map(|found| machine_part(cluster, found))
        .collect();
    let os_disk = |(nic, role): &(ArmId, Role)| {
        let vm = nic
            .name()
            .strip_suffix("-nic")
            .filter(|_| *role == Role::NIC)?;
        let disk = nic
            .group_id()
            .resource(types::DISK, &format!("{vm}_OSDisk"))
            .ok()?;
        Some((disk, Role::DISK))
    };
    tagged
        .iter()
        .filter_map(os_disk)
        .chain(tagged.iter().cloned())
        .collect()
}

/// [`Sighting::Inherited`], if another copy of the cluster made one of its VMs.
pub(super) fn inherited(owner: &Owner, listed: &[ArmResource]) -> Option<Sighting> {
    own_vms(owner.cluster(), listed).find_map(|vm| owner.inherited(vm.id.name(), vm.created))
}

pub(super) fn own_vms<'a>(
    cluster: &'a Identity,
    listed: &'a [ArmResource],
) -> impl Iterator<Item = &'a ArmResource> {
    (listed.iter()).filter(|it| it.id.is_a(types::VM) && has_owner_tag(cluster, it))
}

/// How a listed resource bears on the guest.
#[derive(PartialEq)]
enum Tie {
    Attached,
    Sure,
    /// It names no cluster, in a group that others use too.
    Possible,
}

/// What the guest made, or may have.
fn guest_ties<'a>(owner: &Owner, listed: &'a [ArmResource]) -> Vec<(&'a ArmId, Tie)> {
    let cluster = owner.cluster();
    let vms: HashSet<_> = own_vms(cluster, listed).map(|vm| &vm.id).collect();
    let has_own_group = owner.has_own_group();
    let ids: HashSet<_> = listed.iter().map(|it| &it.id).collect();
    let tie = |found: &'a ArmResource| {
        let vm = found
            .managed_by
            .as_ref()
            .and_then(|id| id.parse::<ArmId>().ok());
        // A list can lack a young VM, which may be the cluster's.
        let is_unlisted = |vm: &ArmId| vm.group_id() == found.id.group_id() && !ids.contains(vm);
        let is_anothers = vm.as_ref().is_some_and(|it| !is_unlisted(it));
        let tie = match guest_tags(cluster, found) {
            _ if is_internal_load_balancer(cluster, &found.id) => Tie::Sure,
            GuestTags::None => return None,
            _ if found.id.is_a(types::DISK) && vm.as_ref().is_some_and(|vm| vms.contains(vm)) => {
                Tie::Attached
            }
            GuestTags::Anonymous if cluster.was_gone_by(found.created) => return None,
            GuestTags::Anonymous if !has_own_group && is_anothers => return None,
            GuestTags::Anonymous if !has_own_group => Tie::Possible,
            _ => Tie::Sure,
        };
        Some((&found.id, tie))
    };
    listed.iter().filter_map(tie).collect()
}

/// All that the guest's clean-up may delete.
pub(super) fn cleaned_up<'a>(owner: &Owner, listed: &'a [ArmResource]) -> Vec<&'a ArmResource> {
    let tied: HashSet<_> = guest_ties(owner, listed)
        .into_iter()
        .map(|it| it.0)
        .collect();
    let is_taken_over = |it| guest_tags(owner.cluster(), it) == GuestTags::TakenOver;
    let all = listed.iter().filter(|it| tied.contains(&it.id));
    Vec::from_iter(all.filter(|it| !is_backup(it) && !is_taken_over(it)))
}

/// What the private zones in its group tell of a cluster that is known only by its infraID.
#[derive(Debug, Default)]
pub struct PrivateZones {
    /// By the zone that still has the link which `create cluster` named after the infraID.
    pub base_domain: Option<String>,
    /// Failing that, the zones that are named after the cluster and linked to no network.
    pub unlinked: Vec<ArmId>,
}

impl Azure {
    pub(super) async fn survey_group(&self, owner: &Owner) -> Result<Survey, ArmError> {
        let cluster = owner.cluster();
        let Some(site) = &cluster.location.azure else {
            return Ok(Survey::default());
        };
        let (listed, far) = tokio::join!(self.contents(&site.group), self.far_volumes(cluster));
        let Some(listed) = listed? else {
            return Ok(Survey {
                home_not_found: true,
                ..Survey::default()
            });
        };
        let far = match far {
            Err(error) if error.kind() == ErrorKind::Forbidden => Vec::new(),
            far => far?,
        };
        let ties = guest_ties(owner, &listed);
        let tied = |wanted: fn(&Tie) -> bool| {
            ties.iter()
                .filter(move |(_, tie)| wanted(tie))
                .map(|(id, _)| ArmId::clone(id))
        };
        Ok(Survey {
            inherited: inherited(owner, &listed).and_then(Sighting::into_hold),
            volumes: tied(|it| *it == Tie::Attached)
                .filter_map(|disk| azure::attached_volume(cluster, disk))
                .chain(far)
                .collect(),
            made_by_guest: tied(|it| *it != Tie::Possible).map(Into::into).collect(),
            ..Survey::default()
        })
    }

    /// The volumes and snapshots outside its group that some guest made in the cluster's lifetime, and
    /// that no machine and no other cluster's group accounts for.
    pub(super) async fn stray_volumes(
        &self,
        owner: &Owner,
        search: &Resource,
    ) -> Result<Sighting, ArmError> {
        let cluster = owner.cluster();
        let is_clean = owner.consent().guest_cleanup == GuestCleanup::Succeeded;
        let Some(AzureSite { group, .. }) = cluster.location.azure.as_ref().filter(|_| !is_clean)
        else {
            return Ok(Sighting::Listed(Vec::new()));
        };
        let sites = (owner.neighbours().iter()).filter_map(|it| it.location.azure.as_ref());
        let homes = HashSet::<_>::from_iter(sites.map(|it| &it.group).chain([group]));
        let is_stray = |it: &ArmResource| {
            let is_older = (it.created.zip(cluster.created)).is_some_and(|(its, ours)| its < ours);
            is_data(it)
                && guest_tags(cluster, it) != GuestTags::None
                && it.managed_by.is_none()
                && !cluster.was_gone_by(it.created)
                && !(is_older || is_backup(it) || homes.contains(&it.id.group_id()))
        };
        let data = Sought::These(&[types::DISK, types::SNAPSHOT, types::STORAGE_ACCOUNT]);
        (self.arm.require_sight_across(group.subscription(), data)).await?;
        let found = (self.arm.list_subscription(group.subscription(), is_stray)).await?;
        let entry = |it: ArmResource| {
            search
                .reveals(it.id, Role::POSSIBLY_GUEST)
                .made_at(it.created)
        };
        Ok(Sighting::Listed(found.into_iter().map(entry).collect()))
    }

    /// The group that holds the cluster's VMs or its load balancer, if its own does not exist.
    pub async fn misplaced(&self, cluster: &Identity) -> Result<Option<ArmId>, ArmError> {
        let Some(site) = &cluster.location.azure else {
            return Ok(None);
        };
        let is_its = |it: &ArmResource| {
            it.id.group_id() != site.group
                && (has_owner_tag(cluster, it) || is_service_load_balancer(cluster, &it.id))
        };
        let found = self
            .arm
            .list_subscription(site.group.subscription(), is_its)
            .await?;
        Ok(found.first().map(|it| it.id.group_id()))
    }

    pub async fn private_zones(&self, cluster: &Identity) -> Result<PrivateZones, ArmError> {
        let mut zones = PrivateZones::default();
        let Some(site) = &cluster.location.azure else {
            return Ok(zones);
        };
        let listed = self.arm.list_resources(&site.group).await?;
        for zone in listed.iter().flatten().map(|found| &found.id) {
            let Some((_, domain)) = zone.name().split_once('.') else {
                continue;
            };
            let supposed = Identity {
                base_domain: domain.to_owned(),
                ..cluster.clone()
            };
            let named = azure::named_resources(&supposed);
            if !zone.is_a(types::PRIVATE_ZONE) || named.iter().all(|(id, _)| id != zone) {
                continue;
            }
            let links = self
                .arm
                .list_children(zone, types::ZONE_LINKS)
                .await?
                .unwrap_or_default();
            if links
                .iter()
                .any(|link| named.iter().any(|(id, _)| *id == link.id))
            {
                return Ok(PrivateZones {
                    base_domain: Some(supposed.base_domain),
                    unlinked: Vec::new(),
                });
            }
            zones
                .unlinked
                .extend(links.is_empty().then(|| zone.clone()));
        }
        Ok(zones)
    }

    pub(super) async fn search(
        &self,
        owner: &Owner,
        search: &Resource,
        id: &ArmId,
    ) -> Result<Sighting, ArmError> {
        let cluster = owner.cluster();
        let Some(listed) = self.arm.list_resources(&id.group_id()).await? else {
            return Ok(Sighting::NotFound);
        };
        // A list shows only what the caller may read, so an empty one counts only from a caller
        // who may read the group.
        if !matches!(self.arm.get(&id.group_id()).await?, Lookup::Found(_)) {
            return Ok(Sighting::NotFound);
        }
        let (found, sought) = match search.role {
            Role::GUEST_SEARCH => (self.guest_resources(owner, &listed).await?, GUESTS),
            _ => (machine_parts(cluster, &listed), MACHINES),
        };
        self.arm.require_sight(&id.group_id(), sought).await?;
        if let Some(inherited) = inherited(owner, &listed) {
            return Ok(inherited);
        }
        if let Some(twin) = owner.twin().filter(|_| !found.is_empty()) {
            return Ok(Sighting::Refused(format!(
                "HostedCluster {} has the same infraID",
                twin.name
            )));
        }
        let ages = HashMap::<_, _>::from_iter(listed.iter().map(|it| (&it.id, it.created)));
        let entry = |(id, role): (ArmId, Role)| {
            let created = ages.get(&id).copied().flatten();
            search.reveals(id, role).made_at(created)
        };
        Ok(Sighting::Listed(found.into_iter().map(entry).collect()))
    }

    async fn guest_resources(
        &self,
        owner: &Owner,
        listed: &[ArmResource],
    ) -> Result<Vec<(ArmId, Role)>, ArmError> {
        let cluster = owner.cluster();
        let is_clean = owner.consent().guest_cleanup == GuestCleanup::Succeeded;
        let with_role = |(id, tie): (&ArmId, Tie)| match tie {
            Tie::Attached => Some((id.clone(), Role::ATTACHED_VOLUME)),
            Tie::Possible if is_clean => None,
            Tie::Possible => Some((id.clone(), Role::POSSIBLY_GUEST)),
            Tie::Sure => Some((id.clone(), Role::GUEST)),
        };
        let mut found = Vec::from_iter(guest_ties(owner, listed).into_iter().filter_map(with_role));

        // A Service's address cannot go while the cluster's load balancer has a frontend on it.
        let is_doomed = |it: &&ArmResource| {
            let is_ours = match guest_tags(cluster, it) {
                GuestTags::Ours => true,
                GuestTags::Anonymous => owner.has_own_group(),
                GuestTags::TakenOver | GuestTags::None => false,
            };
            !is_clean && is_ours && it.id.is_a(types::PUBLIC_IP) && it.protection().is_none()
        };
        let addresses = Vec::from_iter(listed.iter().filter(is_doomed));
        for address in addresses {
            let Lookup::Found(address) = self.arm.get(&address.id).await? else {
                continue;
            };
            let Some(frontend) = id_in(&address.properties["ipConfiguration"]) else {
                continue;
            };
            let mut ids = listed.iter().map(|it| &it.id);
            let pinning =
                ids.find(|id| is_service_load_balancer(cluster, id) && frontend.is_within(id));
            let pinning = pinning.filter(|id| found.iter().all(|(known, _)| known != *id));
            found.extend(pinning.map(|id| (id.clone(), Role::GUEST)));
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests;
