//! The protected resources that HyperShift would delete. A group's list shows nearly all of them.

use std::collections::HashSet;

use downshift_core::azure::{self, ArmId, types};
use downshift_core::cloud::Owner;
use downshift_core::protection::{Deleter, Exposure};
use downshift_core::resource::{CloudId, Resource, Role};
use futures::future::join_all;
use itertools::Itertools;

use super::search::{GUESTS, MACHINES, cleaned_up, machine_parts};
use super::{Azure, wildcard};
use crate::arm::Sought;
use crate::facts::guest::is_data;
use crate::{ArmError, ArmResource, ErrorKind, Lookup};

/// Of all that finalizers guard, what is not the provider's to delete.
const LINKS: [Role; 4] = [
    Role::PRIVATE_ENDPOINT,
    Role::PRIVATE_ZONE,
    Role::PRIVATE_ZONE_LINK,
    Role::PRIVATE_LINK_SERVICE,
];

const LINK_TYPES: Sought = Sought::These(&[types::PRIVATE_ENDPOINT, types::PRIVATE_ZONE]);

fn label(id: &ArmId) -> String {
    format!("{} {}", CloudId::from(id.clone()).noun(), id.name())
}

fn by_own_tag(found: &ArmResource) -> Option<Exposure> {
    Some(Exposure::tagged(&label(&found.id), found.protection()?))
}

fn unread(error: ArmError) -> Exposure {
    match error.kind() {
        ErrorKind::Forbidden => Exposure::Denied(error.to_string()),
        _ => Exposure::Unknown(error.to_string()),
    }
}

impl Azure {
    pub(super) async fn exposure_to(
        &self,
        deleter: Deleter,
        owner: &Owner,
        guarded: &[Resource],
    ) -> Exposure {
        let (at_home, elsewhere) = tokio::join!(
            self.exposure_at_home(deleter, owner, guarded),
            self.exposure_elsewhere(deleter, owner, guarded),
        );
        Exposure::worst([at_home, elsewhere].map(|it| it.unwrap_or_else(unread)))
    }

    async fn exposure_at_home(
        &self,
        deleter: Deleter,
        owner: &Owner,
        guarded: &[Resource],
    ) -> Result<Exposure, ArmError> {
        let Some(site) = &owner.cluster().location.azure else {
            return Ok(Exposure::None);
        };
        let Some(listed) = self.contents(&site.group).await? else {
            return Ok(Exposure::None);
        };
        let doomed = match deleter {
            Deleter::Publisher | Deleter::Ingress => Vec::new(),
            Deleter::GuestCleanup => cleaned_up(owner, &listed),
            Deleter::Provider | Deleter::Operators => {
                let named = guarded.iter().filter(|it| !it.kind().is_guests);
                let named = named.filter_map(|it| Some((it.id.azure()?.clone(), it.role)));
                let all = named.chain(machine_parts(owner.cluster(), &listed));
                let own =
                    all.filter(|(_, role)| LINKS.contains(role) == (deleter == Deleter::Operators));
                let own = HashSet::<_>::from_iter(own.map(|(id, _)| id));
                Vec::from_iter(listed.iter().filter(|it| own.contains(&it.id)))
            }
        };
        let dearest = (doomed.iter()).max_by_key(|it| (is_data(it), it.id.is_a(types::VM)));
        let seen = match (doomed.iter().find_map(|it| by_own_tag(it)), dearest) {
            (Some(exposure), _) => exposure,
            (None, Some(it)) => self.by_groups_tag(&it.id).await?,
            (None, None) => Exposure::None,
        };
        let has_links = guarded.iter().any(|it| LINKS.contains(&it.role));
        let sought = match deleter {
            _ if seen != Exposure::None => return Ok(seen),
            Deleter::Provider => MACHINES,
            Deleter::GuestCleanup => GUESTS,
            Deleter::Operators if has_links => LINK_TYPES,
            _ => return Ok(seen),
        };
        self.arm.require_sight(&site.group, sought).await?;
        Ok(seen)
    }

    /// A tag on a group protects all that is in it.
    async fn by_groups_tag(&self, id: &ArmId) -> Result<Exposure, ArmError> {
        let why = self.surveyed_protection(&id.group_id()).await?;
        let exposed = |why| Exposure::Of(format!("{}, whose {why}", label(id)));
        Ok(why.map(exposed).unwrap_or_default())
    }

    async fn exposure_elsewhere(
        &self,
        deleter: Deleter,
        owner: &Owner,
        guarded: &[Resource],
    ) -> Result<Exposure, ArmError> {
        let cluster = owner.cluster();
        let of_all = async |all: Vec<Resource>| {
            let answers = join_all(all.iter().map(|it| self.exposure_of(it))).await;
            Exposure::worst(answers.into_iter().flatten())
        };
        let is_service = |it: &&Resource| it.role == Role::PRIVATE_LINK_SERVICE;
        Ok(match deleter {
            // A group's list hides the machines from one who may not read them, and their own is refused.
            Deleter::Provider => self.far_volumes(cluster).await.map(|_| Exposure::None)?,
            Deleter::Publisher => Exposure::None,
            Deleter::Operators => {
                of_all(guarded.iter().filter(is_service).cloned().collect()).await
            }
            Deleter::Ingress => of_all(azure::wildcards(cluster, None)).await,
            Deleter::GuestCleanup => {
                let attached = self.far_volumes(cluster).await?;
                let home = cluster.rules().home(cluster).map(|it| it.id);
                let recorded = (guarded.iter())
                    .filter(|it| it.role == Role::ATTACHED_VOLUME && it.id.container() != home);
                let all = attached.iter().chain(recorded).unique_by(|it| &it.id);
                let all = Vec::from_iter(all.cloned());
                of_all(all).await
            }
        })
    }

    /// A DNS zone and the management cluster's group serve every cluster, and are often another team's.
    /// So a tag on those groups speaks for nothing of one cluster's, and what lies there out of the
    /// credentials' reach is left to HyperShift, as it is without any. Neither holds for data.
    async fn exposure_of(&self, resource: &Resource) -> Option<Exposure> {
        let id = resource.id.azure()?;
        let read = async {
            let Lookup::Found(found) = self.arm.get(id).await? else {
                return Ok(Exposure::None);
            };
            match (found.protection()).or_else(|| wildcard::protection_of(&found)) {
                Some(tag) => Ok(Exposure::tagged(&resource.label(), tag)),
                None if resource.is_data() => self.by_groups_tag(id).await,
                None => Ok(Exposure::None),
            }
        };
        match read.await {
            Ok(exposure) => Some(exposure),
            Err(error) => {
                let may_pass = matches!(error.kind(), ErrorKind::Throttled | ErrorKind::Transient);
                (may_pass || resource.is_data()).then(|| unread(error))
            }
        }
    }
}
