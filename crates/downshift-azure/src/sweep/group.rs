//! The requests about one group.

use std::time::Duration;

use downshift_core::azure::ArmId;
use downshift_core::sweep::Keep;
use jiff::{SignedDuration, Timestamp};
use tokio::time::sleep;

use crate::{Arm, ArmError, ArmResource, Lookup};

/// Reads of a group this young can alternate between found and missing.
const YOUNG: SignedDuration = SignedDuration::from_mins(10);

pub(super) struct Attempt {
    pub group: ArmId,
    /// How many groups had gone when it began.
    pub gone_before: usize,
    pub roles: Vec<(ArmId, Result<(), ArmError>)>,
    pub result: Result<(), ArmError>,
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

/// Roles go first: once the group is gone, its name no longer leads to them.
pub(super) async fn attempt(
    arm: Arm,
    group: ArmId,
    created: Option<Timestamp>,
    roles: Vec<ArmId>,
    gone_before: usize,
) -> Attempt {
    let mut role_results = Vec::new();
    for role in roles {
        let result = arm.delete_and_confirm(&role, None).await;
        role_results.push((role, result));
    }
    let mut result = arm.delete_and_confirm(&group, None).await;
    if result.is_ok() && created.is_none_or(|at| Timestamp::now().duration_since(at) < YOUNG) {
        sleep(Duration::from_secs(1)).await;
        result = arm.watch(&group).await;
    }
    Attempt {
        group,
        gone_before,
        roles: role_results,
        result,
    }
}
