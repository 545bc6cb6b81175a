//! Role assignments, which clusters with one identity share.

use std::collections::HashMap;

use downshift_core::azure::{ArmId, Grant, Use, role_assignment};
use downshift_core::cloud::Sighting;
use downshift_core::model::AzureSite;
use downshift_core::proof::Owner;
use downshift_core::resource::Resource;
use parking_lot::Mutex;

use super::Azure;
use super::ownership::SUCCESSORS;
use crate::{Arm, ArmError, ArmResource, ErrorKind, Lookup};

/// A cluster that might depend on an assignment.
pub(crate) struct Neighbour<'a> {
    pub name: String,
    pub infra_id: &'a str,
    pub site: &'a AzureSite,
}

/// The principal of each assignment that was read to learn a cluster's identity. It cannot change.
#[derive(Debug, Default)]
pub(crate) struct Principals(Mutex<HashMap<ArmId, String>>);

fn principal(assignment: &ArmResource) -> Option<String> {
    assignment.properties["principalId"]
        .as_str()
        .map(str::to_lowercase)
}

impl Principals {
    /// Why an assignment to `ours` must stay, if any of `neighbours` uses it or cannot be shown not to.
    pub async fn objection(
        &self,
        arm: &Arm,
        grant: Grant<'_>,
        ours: Option<&str>,
        neighbours: Vec<Neighbour<'_>>,
    ) -> Option<String> {
        let uses = |name| {
            format!(
                "HostedCluster {name} has the same {} identity, and still uses it",
                grant.component
            )
        };
        if let Some(user) = neighbours
            .iter()
            .find(|it| grant.use_by(it.site) == Use::Yes)
        {
            return Some(uses(&user.name));
        }
        for other in &neighbours {
            if grant.use_by(other.site) == Use::No {
                continue;
            }
            match (ours, self.of(arm, grant, other).await) {
                (Some(ours), Some(theirs)) if ours.eq_ignore_ascii_case(&theirs) => {
                    return Some(uses(&other.name));
                }
                (Some(_), Some(_)) => {}
                _ => {
                    return Some(format!(
                        "HostedCluster {} may use it: nothing shows which {} identity it has",
                        other.name, grant.component
                    ));
                }
            }
        }
        None
    }

    /// A spec has only client IDs. The assignments that were made for a cluster have its principals.
    async fn of(&self, arm: &Arm, grant: Grant<'_>, cluster: &Neighbour<'_>) -> Option<String> {
        let ids = [&cluster.site.group, &grant.id.group_id()]
            .map(|scope| role_assignment(cluster.infra_id, grant.component, scope));
        if let Some(known) = ids.iter().find_map(|id| self.0.lock().get(id).cloned()) {
            return Some(known);
        }
        for id in ids {
            if let Ok(Lookup::Found(found)) = arm.get(&id).await {
                let theirs = principal(&found)?;
                self.0.lock().insert(id, theirs.clone());
                return Some(theirs);
            }
        }
        None
    }
}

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
        if cluster.azure.as_ref().is_some_and(|it| it.lives_in(&scope))
            && let Some(why) = self.group_protection(&scope).await?
        {
            return Ok(Sighting::Protected(why));
        }
        let neighbours = owner.neighbours().iter().filter_map(|other| {
            Some(Neighbour {
                name: other.name.to_string(),
                infra_id: &other.infra_id,
                site: other.azure.as_ref()?,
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
