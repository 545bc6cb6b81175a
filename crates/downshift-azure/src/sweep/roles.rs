//! The role that a cluster's ingress was given on the shared DNS group, which outlives its groups.

use std::collections::{HashMap, HashSet};

use downshift_core::azure::sweep::{Group, Owner};
use downshift_core::azure::{ArmId, AzureSite, Grant, ingress_assignments};
use downshift_core::model::{ClusterName, Identity, Platform};

use crate::facts::{Neighbour, Principals};
use crate::{Arm, ArmError};

/// An assignment that was made for the cluster of an orphaned group.
#[derive(Debug, Clone)]
pub struct OrphanedRole {
    pub id: ArmId,
    /// All that the group's name tells of that cluster.
    pub maker: Identity,
    principal: String,
}

#[derive(Default)]
pub(super) struct IngressRoles {
    scopes: Vec<ArmId>,
    /// Each with its principal.
    unclaimed: HashMap<ArmId, String>,
    principals: Principals,
}

impl IngressRoles {
    pub async fn read(&mut self, arm: &Arm, dns_group: &ArmId) -> Result<(), ArmError> {
        let assignments = arm
            .list_role_assignments(dns_group)
            .await?
            .into_iter()
            .flatten();
        self.unclaimed
            .extend(assignments.map(|it| (it.id, it.principal_id)));
        self.scopes.push(dns_group.clone());
        Ok(())
    }

    /// The assignments of the group's cluster, each handed out once. An assignment's name is a hash
    /// of the infraID, so a match proves which part of the group's name that is.
    pub fn claim(
        &mut self,
        group: &ArmId,
        infra_ids_in_use: &HashSet<String>,
    ) -> Vec<OrphanedRole> {
        let (name, mut claimed) = (group.group_name().to_lowercase(), Vec::new());
        let infra_ids = Group::infra_ids(&name).filter(|it| !infra_ids_in_use.contains(*it));
        for infra_id in infra_ids.filter(|_| !self.scopes.is_empty()) {
            for id in self
                .scopes
                .iter()
                .flat_map(|it| ingress_assignments(infra_id, it))
            {
                claimed.extend(self.unclaimed.remove(&id).map(|principal| OrphanedRole {
                    maker: Identity {
                        infra_id: infra_id.to_owned(),
                        platform: Platform::Azure,
                        location: AzureSite::in_group(group.clone()).into(),
                        ..Identity::named(ClusterName::new("", infra_id))
                    },
                    id,
                    principal,
                }));
            }
        }
        claimed
    }

    /// Why it must stay for one of `clusters`.
    pub async fn objection(
        &self,
        arm: &Arm,
        role: &OrphanedRole,
        clusters: &[Owner],
    ) -> Option<String> {
        let grant = Grant::of(&role.maker, &role.id)?;
        let neighbours = Vec::from_iter(clusters.iter().filter_map(|other| {
            Some(Neighbour {
                name: other.label(),
                infra_id: &other.infra_id,
                site: other.site.as_ref()?,
            })
        }));
        let ours = Some(role.principal.as_str()).filter(|it| !it.is_empty());
        self.principals
            .objection(arm, grant, ours, neighbours)
            .await
    }
}
