//! Finds a cluster's resources whose names cannot be derived. Each is then proved on its own.

use downshift_core::azure::{self, ArmId, types};
use downshift_core::model::Identity;
use downshift_core::proof::{Owner, Sighting};
use downshift_core::resource::{Resource, Role};

use super::Azure;
use super::ownership::{GuestMark, guest_mark, has_owner_tag, id_in, is_service_load_balancer};
use crate::{ArmError, ArmResource, Lookup};

fn machine_part(cluster: &Identity, found: &ArmResource) -> Option<(ArmId, Role)> {
    let roles = [
        (types::VM, Role::Vm),
        (types::NIC, Role::Nic),
        (types::DISK, Role::ClaimedDisk),
        (types::PUBLIC_IP, Role::PublicIp),
        (types::AVAILABILITY_SET, Role::AvailabilitySet),
    ];
    let (_, role) = roles.into_iter().find(|(kind, _)| found.id.is_a(kind))?;
    has_owner_tag(cluster, found).then(|| (found.id.clone(), role))
}

/// The provider does not tag disks. It deletes a machine's NIC after its disk, though, so a disk
/// that has lost its VM still has a tagged NIC to be named after.
fn machine_parts(cluster: &Identity, listed: &[ArmResource]) -> Vec<(ArmId, Role)> {
    let tagged: Vec<_> = listed
        .iter()
        .filter_map(|found| machine_part(cluster, found))
        .collect();
    let os_disk = |(nic, role): &(ArmId, Role)| {
        let vm = nic
            .name()
            .strip_suffix("-nic")
            .filter(|_| *role == Role::Nic)?;
        let disk = nic
            .group_id()
            .resource(types::DISK, &format!("{vm}_OSDisk"))
            .ok()?;
        Some((disk, Role::Disk))
    };
    tagged
        .iter()
        .filter_map(os_disk)
        .chain(tagged.iter().cloned())
        .collect()
}

impl Azure {
    /// The base domain of a cluster that has gone, by a private zone in its group that still has the
    /// link which `create cluster` named after its infraID.
    pub async fn base_domain(&self, cluster: &Identity) -> Result<Option<String>, ArmError> {
        let Some(site) = &cluster.azure else {
            return Ok(None);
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
            for (link, role) in azure::named_resources(&supposed) {
                if role == Role::PrivateZoneLink
                    && link.is_within(zone)
                    && matches!(self.arm.get(&link).await?, Lookup::Found(_))
                {
                    return Ok(Some(supposed.base_domain));
                }
            }
        }
        Ok(None)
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
        let found = match search.role {
            Role::GuestSearch => self.guest_resources(cluster, &listed).await?,
            _ => machine_parts(cluster, &listed),
        };
        if let Some(twin) = owner.twin().filter(|_| !found.is_empty()) {
            return Ok(Sighting::Refused(format!(
                "HostedCluster {} has the same infraID",
                twin.name
            )));
        }
        Ok(Sighting::Listed(
            found
                .into_iter()
                .map(|(id, role)| search.reveals(id, role))
                .collect(),
        ))
    }

    async fn guest_resources(
        &self,
        cluster: &Identity,
        listed: &[ArmResource],
    ) -> Result<Vec<(ArmId, Role)>, ArmError> {
        let is_internal = |id: &ArmId| {
            is_service_load_balancer(cluster, id) && id.name().len() > cluster.infra_id.len()
        };
        let made_by_guest = |found: &&ArmResource| {
            guest_mark(cluster, found) != GuestMark::None || is_internal(&found.id)
        };
        let mut ids: Vec<_> = listed
            .iter()
            .filter(made_by_guest)
            .map(|found| found.id.clone())
            .collect();

        // A Service's address cannot go while the cluster's load balancer has a frontend on it.
        let balancers = listed
            .iter()
            .map(|found| &found.id)
            .filter(|id| is_service_load_balancer(cluster, id));
        let addresses: Vec<_> = ids
            .iter()
            .filter(|id| id.is_a(types::PUBLIC_IP))
            .cloned()
            .collect();
        for address in addresses {
            let Lookup::Found(address) = self.arm.get(&address).await? else {
                continue;
            };
            let frontend = id_in(&address.properties["ipConfiguration"]);
            let pinning = balancers.clone().find(|id| {
                frontend
                    .as_ref()
                    .is_some_and(|frontend| frontend.is_within(id))
            });
            ids.extend(pinning.filter(|id| !ids.contains(id)).cloned());
        }
        Ok(ids.into_iter().map(|id| (id, Role::Guest)).collect())
    }
}
