//! What would make Azure refuse a deletion: a lock, a deny assignment, or no role that allows it.
//! All of it is read from lists.

use std::collections::{BTreeMap, BTreeSet};

use downshift_core::azure::{ArmId, types};
use downshift_core::foresight::{BarrierKind, Foresight};
use downshift_core::resource::CloudId;
use futures::{StreamExt, stream};

use super::Azure;
use crate::arm::{Actions, Denial, Principal};
use crate::{ArmError, ErrorKind, Lock};

const AT_ONCE: usize = 16;
/// The principal that stands for all.
const EVERYONE: &str = "00000000-0000-0000-0000-000000000000";

fn delete_action(id: &ArmId) -> String {
    match id.is_group() {
        true => "Microsoft.Resources/subscriptions/resourceGroups/delete".to_owned(),
        false => format!("{}/delete", id.resource_type()),
    }
}

/// Where a lock's or a deny assignment's scope lies, seen from a resource.
enum Reach {
    Above,
    On,
    Inside(ArmId),
    Elsewhere,
}

impl Reach {
    /// A scope in no group is the subscription whose list had it, or a management group over that.
    fn of(scope: &str, id: &ArmId) -> Self {
        match scope.parse::<ArmId>() {
            Ok(scope) if scope == *id => Self::On,
            Ok(scope) if id.is_within(&scope) => Self::Above,
            Ok(scope) if scope.is_within(id) => Self::Inside(scope),
            _ if scope.starts_with("/subscriptions/") && scope.matches('/').count() > 2 => {
                Self::Elsewhere
            }
            _ => Self::Above,
        }
    }
}

fn locked(lock: &Lock, id: &ArmId) -> Option<String> {
    // The id ends in `/providers/Microsoft.Authorization/locks/NAME`.
    let scope = lock.id.rsplitn(5, '/').last()?;
    let detail = || {
        format!(
            "lock {} on {scope} forbids it; ask its owner to remove the lock",
            lock.name
        )
    };
    (!matches!(Reach::of(scope, id), Reach::Elsewhere)).then(detail)
}

/// Whether the caller is among them. `None`: it may be, since its groups are not known.
fn includes(principals: &[Principal], caller: Option<&str>) -> Option<bool> {
    let is = |it: &Principal, id: &str| it.id.eq_ignore_ascii_case(id);
    if principals
        .iter()
        .any(|it| is(it, EVERYONE) || caller.is_some_and(|id| is(it, id)))
    {
        return Some(true);
    }
    let is_another = |it: &Principal| caller.is_some() && it.r#type.as_deref() != Some("Group");
    principals.iter().all(is_another).then_some(false)
}

/// Whether one of the entries covers the action. `None`: only under a condition.
fn covers(entries: &[Actions], action: &str) -> Option<bool> {
    let mut covering = entries.iter().filter(|it| it.cover(action)).peekable();
    match covering.peek() {
        None => Some(false),
        Some(_) => covering.any(|it| is_blank(&it.condition)).then_some(true),
    }
}

fn is_blank(condition: &Option<String>) -> bool {
    condition.as_deref().is_none_or(str::is_empty)
}

/// `None`: that depends on a group or a condition.
fn denies(denial: &Denial, id: &ArmId, caller: Option<&str>) -> Option<bool> {
    let action = match Reach::of(&denial.scope, id) {
        Reach::Elsewhere => return Some(false),
        Reach::Above if denial.do_not_apply_to_child_scopes == Some(true) => return Some(false),
        Reach::Above | Reach::On => delete_action(id),
        Reach::Inside(part) => delete_action(&part),
    };
    let excluded = denial.exclude_principals.as_deref().unwrap_or_default();
    let needs = [
        covers(&denial.permissions, &action),
        includes(&denial.principals, caller),
        includes(excluded, caller).map(|it| !it),
        is_blank(&denial.condition).then_some(true),
    ];
    match needs.contains(&Some(false)) {
        true => Some(false),
        false => (!needs.contains(&None)).then_some(true),
    }
}

/// Where to ask what the caller's roles allow. A role on just a public zone is common.
fn role_scope(id: &ArmId) -> ArmId {
    let zone = id
        .segments()
        .nth(7)
        .and_then(|name| id.group_id().resource(types::PUBLIC_ZONE, name).ok());
    zone.filter(|zone| id.is_within(zone))
        .unwrap_or_else(|| id.group_id())
}

/// Azure's message names the scope, and would make a line for each group.
fn unread(what: &str, error: &ArmError) -> String {
    match error.kind() {
        ErrorKind::Forbidden => {
            format!("Azure's {what}: the credentials lack Microsoft.Authorization/{what}/read")
        }
        _ => format!("Azure's {what}: {}", error.code()),
    }
}

async fn some_at_once<F: Future>(reads: Vec<F>) -> Vec<F::Output> {
    stream::iter(reads).buffered(AT_ONCE).collect().await
}

/// One list of the subscription or, for credentials that may not read that, one of each group.
async fn gather<'g, T, F: Future<Output = Result<Vec<T>, ArmError>>>(
    what: &str,
    groups: &'g BTreeSet<ArmId>,
    foresight: &mut Foresight,
    list: impl Fn(Option<&'g ArmId>) -> F,
) -> Vec<T> {
    let lists = match list(None).await {
        Err(error) if error.kind() == ErrorKind::Forbidden => {
            let reads = Vec::from_iter(groups.iter().map(Some).map(&list));
            some_at_once(reads).await
        }
        whole => vec![whole],
    };
    let mut all = Vec::new();
    for listed in lists {
        match listed {
            Ok(listed) => all.extend(listed),
            Err(error) => foresight.could_not_check(unread(what, &error)),
        }
    }
    all
}

impl Azure {
    pub(super) async fn barriers_to(&self, doomed: &[CloudId]) -> Foresight {
        let mut by_subscription = BTreeMap::<_, BTreeSet<_>>::new();
        for id in doomed.iter().filter_map(CloudId::azure) {
            by_subscription
                .entry(id.subscription().to_lowercase())
                .or_default()
                .insert(id.clone());
        }
        let mut foresight = Foresight::default();
        for (subscription, doomed) in &by_subscription {
            foresight.absorb(self.guards_on(subscription, doomed).await);
            foresight.absorb(self.missing_roles(doomed).await);
        }
        // Each group's list repeats what is above the group.
        foresight.barriers.sort();
        foresight.barriers.dedup();
        foresight
    }

    async fn guards_on(&self, subscription: &str, doomed: &BTreeSet<ArmId>) -> Foresight {
        let (arm, mut foresight) = (&self.arm, Foresight::default());
        let groups = BTreeSet::from_iter(doomed.iter().map(ArmId::group_id));
        let locks = gather("locks", &groups, &mut foresight, |at| {
            arm.locks(subscription, at)
        })
        .await;
        let denials = gather("denyAssignments", &groups, &mut foresight, |at| {
            arm.denials(subscription, at)
        })
        .await;
        let caller = arm.object_id().await;
        for id in doomed {
            for detail in locks.iter().filter_map(|lock| locked(lock, id)) {
                foresight.bar(BarrierKind::Lock, id, detail);
            }
            for denial in &denials {
                let name = || {
                    let name = denial.deny_assignment_name.as_deref().unwrap_or_default();
                    format!("deny assignment {name} on {}", denial.scope)
                };
                match denies(denial, id, caller.as_deref()) {
                    Some(false) => {}
                    Some(true) => foresight.bar(
                        BarrierKind::DenyAssignment,
                        id,
                        format!("{} forbids it, whatever the role; use credentials that it excludes", name()),
                    ),
                    None => foresight.could_not_check(format!(
                        "{}: whether it applies depends on a condition, or on who the caller is and its groups",
                        name()
                    )),
                }
            }
        }
        foresight
    }

    async fn missing_roles(&self, doomed: &BTreeSet<ArmId>) -> Foresight {
        let mut by_scope = BTreeMap::<_, Vec<_>>::new();
        for id in doomed {
            by_scope.entry(role_scope(id)).or_default().push(id);
        }
        let reads = Vec::from_iter(by_scope.keys().map(|it| self.arm.permissions(it)));
        let answers = some_at_once(reads).await;
        let mut foresight = Foresight::default();
        for (ids, answer) in by_scope.values().zip(answers) {
            let read =
                answer.map_err(|error| foresight.could_not_check(unread("permissions", &error)));
            let Ok(Some(allowed)) = read else { continue };
            for id in ids {
                let action = delete_action(id);
                match covers(&allowed, &action) {
                    Some(true) => {}
                    Some(false) => foresight.bar(
                        BarrierKind::CloudPermission,
                        id,
                        format!("no role of the Azure credentials allows {action} there; assign one that does"),
                    ),
                    None => foresight.could_not_check(format!("{action}: the role that allows it has a condition")),
                }
            }
        }
        foresight
    }
}
