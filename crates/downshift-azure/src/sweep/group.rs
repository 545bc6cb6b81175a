//! The requests about one group.

use downshift_core::azure::ArmId;
use downshift_core::proof::Absence;
use downshift_core::sweep::Keep;
use jiff::Timestamp;
use tokio::time::sleep;

use super::contents::Wildcard;
use super::dns::delete_record;
use super::gate::Gate;
use super::{OrphanedRole, Outcome};
use crate::{Arm, ArmError, ArmResource, Lookup};

/// One step of a group's deletion that has ended.
pub(super) enum Attempt {
    /// What goes before the group.
    Prelude {
        gate: Gate,
        records: Vec<(Wildcard, Outcome)>,
        roles: Vec<(ArmId, Result<(), ArmError>)>,
    },
    Group {
        group: ArmId,
        /// How many groups had gone when it began.
        gone_before: usize,
        result: Result<(), ArmError>,
    },
}

/// What only further requests can tell about a group.
pub(super) async fn inspect(arm: &Arm, group: &ArmResource) -> Option<Keep> {
    if let Some(owner) = &group.managed_by {
        let is_gone = match owner.parse() {
            Ok(id) => matches!(
                arm.get(&id).await,
                Ok(Lookup::NotFound | Lookup::GroupNotFound)
            ),
            Err(_) => false,
        };
        if !is_gone {
            return Some(Keep::Managed {
                owner: owner.clone(),
            });
        }
    }
    match arm.list_locks(&group.id).await {
        Ok(locks) => Some(Keep::Locked {
            lock: locks?.pop()?.name,
        }),
        Err(error) => Some(Keep::Unverified {
            error: error.to_string(),
        }),
    }
}

/// Once the group is gone, its name no longer leads to its roles, and its addresses are anyone's. They
/// are a step of their own, so that they do not count as left for as long as the group takes.
pub(super) async fn delete_first(
    arm: Arm,
    gate: Gate,
    wildcards: Vec<Wildcard>,
    orphaned: Vec<OrphanedRole>,
) -> Attempt {
    let (mut records, mut roles) = (Vec::new(), Vec::new());
    for (zone, record) in wildcards {
        let outcome = delete_record(&arm, &zone, &record, &|| gate.is_open(None)).await;
        records.push(((zone, record), outcome));
    }
    for role in orphaned {
        let result = arm
            .delete_and_confirm(&role.id, None, &|| gate.is_open(Some(&role)))
            .await;
        roles.push((role.id, result));
    }
    Attempt::Prelude {
        gate,
        records,
        roles,
    }
}

pub(super) async fn delete_group(
    arm: Arm,
    gate: Gate,
    created: Option<Timestamp>,
    gone_before: usize,
) -> Attempt {
    let group = gate.group.clone();
    let mut result = arm
        .delete_and_confirm(&group, None, &|| gate.is_open(None))
        .await;
    let is_young = |at| Timestamp::now().duration_since(at) < Absence::YOUNG_FOR;
    if result.is_ok() && created.is_none_or(is_young) {
        sleep(Absence::SECOND_READ_AFTER.unsigned_abs()).await;
        result = arm.watch(&group).await;
    }
    Attempt::Group {
        group,
        gone_before,
        result,
    }
}
