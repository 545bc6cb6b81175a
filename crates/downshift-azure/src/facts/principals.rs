//! Whether another cluster has the identity that a role was assigned to.

use std::collections::HashMap;

use downshift_core::azure::{ArmId, AzureSite, Grant, Use, role_assignment};
use parking_lot::Mutex;

use crate::{Arm, ArmResource, Lookup};

/// A cluster that might depend on an assignment.
pub struct Neighbour<'a> {
    pub name: String,
    pub infra_id: &'a str,
    pub site: &'a AzureSite,
}

/// The principal of each assignment that was read to learn a cluster's identity. It cannot change.
#[derive(Debug, Default)]
pub struct Principals(Mutex<HashMap<ArmId, String>>);

pub fn principal(assignment: &ArmResource) -> Option<String> {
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
