//! Role assignments, which clusters with one identity share.

use downshift_core::azure::{ArmId, Grant};
use downshift_core::cloud::{Owner, Sighting};
use downshift_core::resource::Resource;

use super::Azure;
use super::ownership::SUCCESSORS;
use crate::facts::{Neighbour, principal};
use crate::{ArmError, ErrorKind, Lookup};

impl Azure {
    pub(super) async fn inspect_role_assignment(
        &self,
        owner: &Owner,
        resource: &Resource,
        id: &ArmId,
    ) -> Result<Sighting, ArmError> {
        let cluster = owner.cluster();
        let Some(grant) = Grant::of(cluster, id) else {
            return Ok(Sighting::Refused(
                "its name is not derived from the cluster's infraID".to_owned(),
            ));
        };
        let found = match self.arm.get(id).await {
            Ok(Lookup::Found(found)) => found,
            Ok(_) => return Ok(Sighting::NotFound),
            // No flag named its group, so it must not hold the cluster up.
            Err(error)
                if error.kind() == ErrorKind::Forbidden && resource.found_through.is_some() =>
            {
                return Ok(Sighting::Retained(error.to_string()));
            }
            Err(error) => return Err(error),
        };
        if cluster.was_gone_by(found.created) {
            return Ok(Sighting::Refused(SUCCESSORS.to_owned()));
        }
        // The shared DNS group is often protected, and the cluster's role on it must go all the same.
        let scope = id.group_id();
        if cluster
            .location
            .azure
            .as_ref()
            .is_some_and(|it| it.lives_in(&scope))
            && let Some(why) = self.group_protection(&scope).await?
        {
            return Ok(Sighting::Protected(why));
        }
        let neighbours = owner.neighbours().iter().filter_map(|other| {
            Some(Neighbour {
                name: other.name.to_string(),
                infra_id: &other.infra_id,
                site: other.location.azure.as_ref()?,
            })
        });
        let (neighbours, ours) = (Vec::from_iter(neighbours), principal(&found));
        let objection =
            (self.shared.principals).objection(&self.arm, grant, ours.as_deref(), neighbours);
        Ok(match objection.await {
            Some(why) => Sighting::InUse(why),
            None => Sighting::ours(None, Vec::new()),
        })
    }
}
