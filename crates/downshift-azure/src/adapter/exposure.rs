//! The protected resources that HyperShift would delete. A group's list shows nearly all of them.

use std::collections::HashMap;

use downshift_core::azure::{self, ArmId};
use downshift_core::cloud::Owner;
use downshift_core::protection::{Deleter, Exposure};
use downshift_core::resource::{CloudId, Resource, Role};
use futures::future::join_all;

use super::search::{cleaned_up, machine_parts};
use super::{Azure, wildcard};
use crate::facts::guest::is_data;
use crate::{ArmError, ArmResource, ErrorKind, Lookup};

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
        let elsewhere = match deleter {
            Deleter::GuestCleanup => azure::wildcards(owner.cluster(), None),
            Deleter::Controllers => {
                let is_service = |it: &&Resource| it.role == Role::PRIVATE_LINK_SERVICE;
                guarded.iter().filter(is_service).cloned().collect()
            }
        };
        let (at_home, elsewhere) = tokio::join!(
            self.exposure_at_home(deleter, owner, guarded),
            join_all(elsewhere.iter().map(|it| self.exposure_of(it))),
        );
        let at_home = at_home.unwrap_or_else(unread);
        Exposure::worst(elsewhere.into_iter().flatten().chain([at_home]))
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
        let listed = self.contents(&site.group).await?.unwrap_or_default();
        if deleter == Deleter::Controllers {
            let parts = machine_parts(owner.cluster(), &listed);
            let named = guarded.iter().filter_map(|it| it.id.azure());
            let by_id = HashMap::<_, _>::from_iter(listed.iter().map(|it| (&it.id, it)));
            let doomed = named.chain(parts.iter().map(|(id, _)| id));
            return Ok(Exposure::worst(
                doomed.filter_map(|it| by_own_tag(by_id.get(it)?)),
            ));
        }
        let doomed = cleaned_up(owner, &listed);
        if let Some(exposure) = doomed.iter().find_map(|it| by_own_tag(it)) {
            return Ok(exposure);
        }
        // A tag on the group is how its data is kept through a destroy.
        let Some(data) = doomed.into_iter().find(|it| is_data(it)) else {
            return Ok(Exposure::None);
        };
        let why = self.group_protection(&site.group).await?;
        let of_data = |why| Exposure::Of(format!("{}, whose {why}", label(&data.id)));
        Ok(why.map_or(Exposure::None, of_data))
    }

    /// What lies where the credentials do not reach is left to HyperShift, as it is without any.
    async fn exposure_of(&self, resource: &Resource) -> Option<Exposure> {
        match self.arm.get(resource.id.azure()?).await {
            Ok(Lookup::Found(found)) => {
                let tag = (found.protection()).or_else(|| wildcard::protection_of(&found))?;
                Some(Exposure::tagged(&resource.label(), tag))
            }
            Ok(_) => None,
            Err(error) => matches!(error.kind(), ErrorKind::Throttled | ErrorKind::Transient)
                .then(|| unread(error)),
        }
    }
}
