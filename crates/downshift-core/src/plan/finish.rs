//! The Finish rung: do a controller's work in its place.

use std::sync::Arc;

use jiff::SignedDuration;

use super::action::is_cleared;
use super::ladder::Attempt;
use super::{Action, Change, CleanupTask, Emptiness, Release, Rung, Situation, Step};
use crate::cloud::Verdict;
use crate::diagnosis::{self, Blocker, Obstacle};
use crate::finalizer::{Guard, Row};
use crate::model::{Layer, Object, ObjectRef, Scan, Spec, names};
use crate::platform::{finalizer_row, guarded_by};
use crate::resource::Resource;

/// Until API servers have all seen that a namespace is terminating they still admit content to it.
/// Its controller waits five seconds for that, and then deserves a first try.
pub(super) const NAMESPACE_SETTLES: SignedDuration = SignedDuration::from_secs(10);
const CONTROLLERS_FINALIZER: &str = "kubernetes";

pub(super) fn finish(situation: &Situation, blocker: &Blocker) -> Attempt {
    if situation.view.is_live() && !matches!(blocker.obstacle, Obstacle::NodeStep(_)) {
        return Err("the cluster is not being deleted".to_owned());
    }
    match blocker.obstacle {
        Obstacle::NotDeleted { .. } => delete(situation, blocker.object),
        Obstacle::Finalizer(row) => release(situation, blocker.object, row),
        Obstacle::Emptying => finalize_namespace(situation, blocker.object, Rung::Finish),
        Obstacle::Foreign(_) | Obstacle::Hook(_) => {
            Err("only its owner knows what it guards".to_owned())
        }
        Obstacle::NodeStep(_) => Err("skipping a drain needs --skip-drain".to_owned()),
        Obstacle::Lingering => Err("only its kubelet can stop it".to_owned()),
    }
}

fn write(object: &Arc<Object>, summary: String, change: Change) -> Attempt {
    Ok(Step::write(Rung::Finish, object, summary, change))
}

fn delete(situation: &Situation, object: &Arc<Object>) -> Attempt {
    let view = situation.view;
    situation.may_reach_provider(Rung::Finish)?;
    if object.layer() == Layer::CapiCluster && !situation.policy.skip_drain {
        let blockers = diagnosis::blockers(&diagnosis::trees(view));
        if blockers
            .iter()
            .any(|blocker| matches!(blocker.obstacle, Obstacle::NodeStep(_)))
        {
            return Err("deleting it would skip a drain, which needs --skip-drain".to_owned());
        }
    }
    // The operator passes the opt-in on before it deletes anything.
    let key = names::CLEANUP_CLOUD_RESOURCES;
    if view.opted_in_to_guest_cleanup()
        && situation.may_ask_guest()
        && let Some(control_plane) = view.control_plane()
        && control_plane.annotation(key) != Some("true")
    {
        let summary = format!("pass the clean-up opt-in on to {control_plane}");
        return write(
            control_plane,
            summary,
            Change::Annotate(vec![(key, "true")]),
        );
    }
    write(object, format!("delete {object}"), Change::Delete)
}

/// Deletes the namespace beside the releases in it, once none of its controllers is waited for or
/// has anything left to do. The namespace's own controller only begins five seconds later.
pub(super) fn delete_idle_namespace(situation: &Situation) -> Option<Step> {
    let (view, findings) = (situation.view, situation.findings);
    let namespace = view.namespace().filter(|it| !it.is_deleting())?;
    let is_released_on_proof = |object: &Arc<Object>| {
        let is_proved =
            |row: &Row| Release::proved(row, &guarded(situation, object, row), findings).is_some();
        let mut finalizers = object.finalizers.iter();
        finalizers.all(|it| finalizer_row(&object.kind, &it.name).is_some_and(is_proved))
    };
    let is_idle = situation.is_forcing()
        && !view.keeps_namespace
        && view.has_workers()
        && situation.home_is_gone()
        && view.layer(Layer::PrivateLink).is_empty()
        && machines_are_all_due(situation)
        && view.contents.iter().all(is_released_on_proof);
    situation.may_help_on(Rung::Finish).ok()?;
    let mut step = is_idle.then(|| delete(situation, namespace))?.ok()?;
    if matches!(step.action, Some(Action::Write(_, Change::Delete))) {
        step.summary += ", whose controllers have nothing left to delete";
    }
    step.is_shortcut = true;
    Some(step)
}

/// What the finalizer guards by its object's word, and what the cloud has shown to hang on that.
pub(super) fn guarded(situation: &Situation, object: &Object, row: &Row) -> Vec<Resource> {
    let resources = guarded_by(situation.view, object, row);
    match situation.receipt {
        Some(receipt) => receipt.with_discoveries(resources),
        None => resources,
    }
}

/// Those of `guarded` that Force must leave open in the ledger. An entry that is closed on grounds
/// which this run cannot see may be wrong.
pub(super) fn at_stake(situation: &Situation, mut guarded: Vec<Resource>) -> Vec<Resource> {
    guarded.retain(|resource| {
        let is_reported = situation.receipt.is_some_and(|it| {
            it.entry(&resource.id).is_some_and(|entry| !entry.is_open())
                && it.record().is_reported_gone(situation.view, resource)
        });
        !situation.findings.is_final(&resource.id) && !is_reported
    });
    guarded
}

fn release(situation: &Situation, object: &Arc<Object>, row: &Row) -> Attempt {
    let view = situation.view;
    if matches!(row.guard, Guard::Theirs) {
        return Err(format!("only {} can tell when it may go", row.controller));
    }
    let guarded = guarded(situation, object, row);
    let Some(release) = Release::proved(row, &guarded, situation.findings) else {
        return settle(situation, object, guarded);
    };
    match object.layer() {
        // Left behind, these would wait for a control-plane operator that goes with the namespace.
        Layer::ControlPlane if row.is_private_link => {
            if let Some(link) = view.layer(Layer::PrivateLink).first() {
                return delete(situation, link);
            }
        }
        Layer::HostedCluster if object.annotation(names::DESTROY_GRACE_PERIOD).is_some() => {
            return Err(format!(
                "{} asks for it to be kept a while",
                names::DESTROY_GRACE_PERIOD
            ));
        }
        Layer::HostedCluster if let Some(task) = operators_last_work(situation) => return Ok(task),
        _ => {}
    }
    let summary = format!("release {object} from {}", row.name);
    write(object, summary, Change::Release(release))
}

/// What the operator does last, for when it will not get to.
pub(super) fn operators_last_work(situation: &Situation) -> Option<Step> {
    let step = situation.task(CleanupTask::OperatorLeftovers);
    // They are named after the namespace, so they may be the other cluster's.
    step.filter(|_| !situation.view.has_colliding_name())
}

/// The next move towards proving `guarded` absent.
fn settle(situation: &Situation, object: &Object, mut guarded: Vec<Resource>) -> Attempt {
    let (findings, clock) = (situation.findings, situation.clock);
    if let Some(resource) = guarded.iter().find(|it| !it.is_verifiable()) {
        let why = format!("downshift cannot check {}", resource.id);
        // What can be checked may be all that keeps the controller from finishing. But a
        // machine with an unreadable id may not be what its name says.
        guarded.retain(|it| it.is_verifiable() && object.layer() != Layer::ProviderMachine);
        return match guarded
            .iter()
            .all(|resource| is_cleared(resource, findings))
        {
            true => Err(why),
            false => settle(situation, object, guarded),
        };
    }
    if let Some(why) = situation.no_cloud {
        return Err(why.to_owned());
    }
    let step = |resources| Ok(settle_step(object.reference(), resources));
    let blocking = Vec::from_iter(guarded.iter().filter(|it| !is_cleared(it, findings)));
    // One delete and one confirmation of the group stand for those of everything in it.
    if let Some(home) = doomed_home(situation).filter(|_| machines_are_all_due(situation))
        && blocking
            .iter()
            .any(|resource| resource.id.container().as_ref() == Some(&home.id))
    {
        return step(vec![home]);
    }
    if let Some(look) = inspect_home(situation) {
        return Ok(look);
    }
    let may_try = |resource: &&Resource| match situation.is_forcing() {
        true => !findings.was_tried(&resource.id),
        false => findings.is_due(&resource.id, clock.now),
    };
    if blocking.iter().any(may_try) {
        guarded.retain(|resource| !findings.is_final(&resource.id));
        return step(guarded);
    }
    let problem = |resource: &&Resource| {
        let problem = findings.verdict(&resource.id)?.problem()?;
        Some(format!("{}: {problem}", resource.label()))
    };
    let problem = blocking.iter().find_map(problem);
    Err(problem.unwrap_or_else(|| "its resources are still there".to_owned()))
}

pub(super) fn settle_step(object: ObjectRef, resources: Vec<Resource>) -> Step {
    const NAMED: usize = 4;
    let mut labels: Vec<_> = resources.iter().take(NAMED).map(Resource::label).collect();
    if resources.len() > NAMED {
        labels.push(format!("{} more", resources.len() - NAMED));
    }
    let summary = format!("delete {}", labels.join(", "));
    Step::new(
        Rung::Finish,
        object,
        summary,
        Some(Action::Settle(resources)),
    )
}

/// If the cluster's group is gone, that one answer settles everything in it.
pub(super) fn inspect_home(situation: &Situation) -> Option<Step> {
    let home = situation
        .home()
        .filter(|it| situation.findings.verdict(&it.id).is_none())?;
    let home = doomed_home(situation).unwrap_or(home);
    let summary = format!("look up {}", home.label());
    let (cluster, action) = (situation.cluster_ref(), Action::Inspect(vec![home]));
    Some(Step::new(Rung::Finish, cluster, summary, Some(action)))
}

/// The cluster's group, if this run is to delete it and has not failed to.
pub(super) fn doomed_home(situation: &Situation) -> Option<Resource> {
    situation.policy.destroy?;
    let (home, findings) = (situation.home()?, situation.findings);
    let entry = situation.record()?.entry(&home.id)?;
    let hopeful = matches!(findings.verdict(&home.id), None | Some(Verdict::Deletable));
    (hopeful && !findings.was_tried(&home.id)).then(|| entry.resource.clone())
}

/// Whether no hook or drain still stands between any machine and its deletion.
fn machines_are_all_due(situation: &Situation) -> bool {
    let view = situation.view;
    let has_hook = |machine: &Arc<Object>| {
        machine
            .annotations
            .iter()
            .any(|(key, _)| key.starts_with(names::PRE_TERMINATE_HOOK))
    };
    !view.layer(Layer::Machine).iter().any(has_hook)
        && view
            .capi_cluster()
            .is_none_or(|cluster| cluster.is_deleting())
}

pub(super) fn finalize_namespace(
    situation: &Situation,
    namespace: &Arc<Object>,
    rung: Rung,
) -> Attempt {
    let view = situation.view;
    let age = namespace
        .deleting_since
        .map(|since| situation.clock.now.duration_since(since));
    if age.is_none_or(|age| age < NAMESPACE_SETTLES) {
        return Err("it has only just begun to terminate".to_owned());
    }
    let Spec::Namespace { finalizers, .. } = &namespace.spec else {
        return Err("its finalizers are unknown".to_owned());
    };
    // In a fleet's deletion namespaces queue for their controller, and a namespace scan would only slow it.
    // The controller reports that all is well just before it lets go.
    let is_in_hand = finalizers.iter().any(|name| name == CONTROLLERS_FINALIZER)
        && (namespace.conditions.iter()).all(|fault| fault.status != Some(true))
        && age < Some(situation.clock.stall_after);
    let emptiness = match view.inventory.scan(&namespace.name) {
        None if is_in_hand => return Err("its controller has not got to it yet".to_owned()),
        None => {
            let summary = format!("list what is left in {namespace}");
            let scan = Step::new(rung, namespace.reference(), summary, Some(Action::Scan));
            return Ok(scan);
        }
        Some(Scan::Incomplete(why)) => return Err(format!("it cannot be verified empty: {why}")),
        Some(Scan::Complete) => Emptiness::of(view).ok_or("it is not empty")?,
    };
    let mut theirs = finalizers.clone();
    theirs.retain(|name| name != CONTROLLERS_FINALIZER);
    let summary = format!("finalize the empty {namespace}");
    let step = |kept| {
        let change = Change::FinalizeNamespace(emptiness, kept);
        Step::write(rung, namespace, summary, change)
    };
    match rung {
        Rung::Force => Ok(Step {
            third_party: (!theirs.is_empty()).then(|| theirs.join(", ")),
            ..step(Vec::new())
        }),
        _ if theirs.len() == finalizers.len() => {
            Err(format!("{} is a third party's", theirs.join(", ")))
        }
        _ => Ok(step(theirs)),
    }
}
