//! The second stage: with the controllers stopped, the objects go from the leaves up.

use std::sync::Arc;

use jiff::Timestamp;

use super::wait;
use crate::finalizer::{Controller, Guard, Row};
use crate::ledger::Receipt;
use crate::model::{Kind, Layer, Object, Spec};
use crate::plan::finish::{finalize_namespace, operators_last_work};
use crate::plan::{Change, Release, Rung, Situation, Step};
use crate::platform::{finalizer_row, rows_of};

/// Each goes before its owner, or the garbage collector would delete it with its finalizers on. And a
/// deleting HostedCluster's operator waits for the Cluster before it turns to the private links.
const ORDER: [Layer; 9] = [
    Layer::PrivateLink,
    Layer::PlatformService,
    Layer::ProviderMachine,
    Layer::Machine,
    Layer::MachineSet,
    Layer::MachineDeployment,
    Layer::ControlPlane,
    Layer::ProviderCluster,
    Layer::CapiCluster,
];

/// None when nothing is left to remove.
pub(super) fn steps(situation: &Situation, receipt: &Receipt) -> Vec<Step> {
    let view = situation.view;
    let layers = ORDER.into_iter().map(|it| Vec::from_iter(view.layer(it)));
    let mut stages = layers.chain([view.node_pools.clone()]);
    if let Some(stage) = stages.find(|it| !it.is_empty()) {
        return Vec::from_iter(stage.into_iter().map(|it| remove(situation, it, receipt)));
    }
    let namespace = view.namespace();
    if let Some(namespace) = namespace.filter(|it| it.is_deleting() || !view.keeps_namespace) {
        return empty(situation, namespace, receipt);
    }
    // Until it is deleted, its pause keeps the operator from building all of it again.
    let Some(cluster) = view.hosted_cluster else {
        return Vec::new();
    };
    if !cluster.is_deleting() {
        return vec![delete(cluster, Change::Delete)];
    }
    let kept = view.layer(Layer::Deployment).iter();
    let mut steps = Vec::from_iter(kept.filter_map(|it| release(it, receipt, |_| true)));
    if steps.is_empty() {
        steps.push(let_go(situation, cluster, receipt));
    }
    steps
}

fn delete(object: &Arc<Object>, change: Change) -> Step {
    // "Delete Machine m" alone would read as if the machine went too.
    let summary = match change {
        Change::DeleteBlank => {
            format!("clear the cloud ids from the status of {object}, then delete only that object")
        }
        Change::DeleteUnguarded(_) => {
            format!("remove the finalizers of {object}, then delete only that object")
        }
        _ if object.layer() == Layer::Namespace => {
            format!("delete {object}, and with it this copy's etcd")
        }
        _ => format!("delete {object}"),
    };
    Step::write(Rung::Finish, object, summary, change)
}

/// Whether the operator would delete a boot image that is outside the management cluster.
pub(super) fn has_shared_cache(pool: &Object) -> bool {
    matches!(&pool.spec, Spec::NodePool { platform, .. }
        if platform.boot_cache.as_ref().is_some_and(|it| it.elsewhere.is_some()))
}

/// Whether a finalizer is only for work that is not to be done.
fn is_void(row: &Row) -> bool {
    row.controller != Controller::Kubernetes && !matches!(row.guard, Guard::Theirs)
}

pub(super) fn release(
    object: &Arc<Object>,
    receipt: &Receipt,
    is_meant: impl Fn(&Row) -> bool,
) -> Option<Step> {
    let row = rows_of(object).find(|row| is_void(row) && is_meant(row))?;
    let change = Change::Release(Release::handed_over(row.name, receipt)?);
    let summary = format!("release {object} from {}", row.name);
    Some(Step::write(Rung::Finish, object, summary, change))
}

fn remove(situation: &Situation, object: &Arc<Object>, receipt: &Receipt) -> Step {
    // By its kind, since it may lack the operator's finalizer just now.
    let is_link = matches!(object.layer(), Layer::PrivateLink | Layer::PlatformService)
        && object.kind.group == Kind::HOSTED_CLUSTER.group;
    match object.layer() {
        _ if object.is_deleting() => let_go(situation, object, receipt),
        // The operator puts its finalizer back at once, and from afar that race cannot be won. But
        // it deletes only what the status names, which it does not fill in while paused.
        _ if is_link => delete(object, Change::DeleteBlank),
        Layer::NodePool if !has_shared_cache(object) => delete(object, Change::Delete),
        // So that a controller which came back would never see it deleting.
        _ => {
            let void = rows_of(object).filter(|row| is_void(row));
            let releases = void.filter_map(|row| Release::handed_over(row.name, receipt));
            delete(object, Change::DeleteUnguarded(releases.collect()))
        }
    }
}

/// When `--force` may remove what others put on an object that began to go at `since`.
pub(super) fn force_at(situation: &Situation, since: Timestamp) -> Option<Timestamp> {
    let Situation { view, policy, .. } = situation;
    let tops = [view.hosted_cluster, view.namespace()]
        .into_iter()
        .flatten();
    let began = tops.filter_map(|it| it.deleting_since);
    let began = began
        .chain(situation.record().map(|it| it.deleting_since))
        .min()?;
    let chance = situation.clock.stall_after.min(policy.grace);
    let at = (began.checked_add(policy.grace).ok()?).max(since.checked_add(chance).ok()?);
    (policy.ceiling == Rung::Force).then_some(at)
}

fn is_forced(situation: &Situation, object: &Object) -> bool {
    let at = (object.deleting_since).and_then(|since| force_at(situation, since));
    at.is_some_and(|at| at <= situation.clock.now)
}

fn is_stalled(situation: &Situation, object: &Object) -> bool {
    let clock = situation.clock;
    (object.deleting_since).is_some_and(|it| clock.now.duration_since(it) >= clock.stall_after)
}

/// The next step for an object that is deleting.
fn let_go(situation: &Situation, object: &Arc<Object>, receipt: &Receipt) -> Step {
    if object.layer() == Layer::HostedCluster
        && let Some(task) = operators_last_work(situation)
    {
        return task;
    }
    if let Some(step) = release(object, receipt, |_| true) {
        return step;
    }
    let Some(held) = object.finalizers.first() else {
        return wait(object, format!("wait for {object} to go"));
    };
    let (name, is_known) = (
        &held.name,
        finalizer_row(&object.kind, &held.name).is_some(),
    );
    // Kubernetes' own finalizers keep a volume from going under a pod that may still run.
    let may_force = situation.view.layer(Layer::Pod).is_empty() || !is_known;
    if is_forced(situation, object)
        && may_force
        && let Some(release) = Release::handed_over(name, receipt)
    {
        let summary = format!("strip {name} from {object}");
        return Step {
            third_party: Some(name.clone()),
            ..Step::write(Rung::Force, object, summary, Change::Release(release))
        };
    }
    let summary = format!("wait for finalizer {name} on {object}");
    if !is_stalled(situation, object) {
        return wait(object, summary);
    }
    let is_dead_end = !is_known && situation.policy.ceiling < Rung::Force;
    let why = "only its owner knows what it guards".to_owned();
    Step {
        dead_end: is_dead_end.then_some(crate::plan::dead_end::THIRD_PARTY),
        ..Step::blocked(object, summary, why)
    }
}

fn empty(situation: &Situation, namespace: &Arc<Object>, receipt: &Receipt) -> Vec<Step> {
    if !namespace.is_deleting() {
        return vec![delete(namespace, Change::Delete)];
    }
    if !namespace.awaits_emptying() {
        return vec![let_go(situation, namespace, receipt)];
    }
    let is_held = |it: &&Arc<Object>| {
        it.layer() != Layer::Namespace && it.is_deleting() && !it.finalizers.is_empty()
    };
    let held = situation.view.contents.iter().filter(is_held);
    let steps = Vec::from_iter(held.map(|it| let_go(situation, it, receipt)));
    if steps.iter().any(|step| step.action.is_some()) {
        return steps;
    }
    let rung = match is_forced(situation, namespace) {
        true => Rung::Force,
        false => Rung::Finish,
    };
    let summary = format!("wait for {namespace} to be emptied");
    match finalize_namespace(situation, namespace, rung) {
        Ok(step) => vec![step],
        Err(_) if !steps.is_empty() => steps,
        Err(why) if is_stalled(situation, namespace) => {
            vec![Step::blocked(namespace, summary, why)]
        }
        Err(_) => vec![wait(namespace, summary)],
    }
}
