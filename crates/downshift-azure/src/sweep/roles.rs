//! The role that a cluster's ingress was given on the shared DNS group, which outlives its groups.

use std::collections::{BTreeSet, HashSet};

use downshift_core::azure::{ArmId, role_assignment};
use downshift_core::sweep::Group;

use crate::{Arm, ArmError};

#[derive(Default)]
pub(super) struct IngressRoles {
    /// The name hashes the scope as it was spelt at creation, so there may be more than one.
    scopes: Vec<ArmId>,
    unclaimed: BTreeSet<ArmId>,
}

impl IngressRoles {
    pub async fn read(arm: &Arm, dns_group: &ArmId) -> Result<Self, ArmError> {
        let assignments = arm
            .list_role_assignments(dns_group)
            .await?
            .unwrap_or_default();
        let lower_case = ArmId::group(
            &dns_group.subscription().to_lowercase(),
            &dns_group.group_name().to_lowercase(),
        );
        let respelt = lower_case
            .ok()
            .filter(|id| id.as_str() != dns_group.as_str());
        Ok(Self {
            scopes: [dns_group.clone()].into_iter().chain(respelt).collect(),
            unclaimed: assignments
                .into_iter()
                .map(|assignment| assignment.id)
                .collect(),
        })
    }

    /// The assignments of the group's cluster, each handed out once. An assignment's name is a hash
    /// of the infraID, so a match proves which part of the group's name that is.
    pub fn claim(&mut self, group: &ArmId, infra_ids_in_use: &HashSet<String>) -> Vec<ArmId> {
        if self.unclaimed.is_empty() {
            return Vec::new();
        }
        Group::infra_ids(&group.group_name().to_lowercase())
            .filter(|infra_id| !infra_ids_in_use.contains(*infra_id))
            .flat_map(|infra_id| {
                self.scopes
                    .iter()
                    .map(|scope| role_assignment(infra_id, "ingress", scope))
            })
            .filter(|id| self.unclaimed.remove(id))
            .collect()
    }
}
