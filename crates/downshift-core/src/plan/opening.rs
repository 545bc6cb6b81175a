//! What comes before the ladder: starting a destroy, with HyperShift kept from what must stay, and
//! giving stranded objects a namespace.

use std::sync::Arc;

use super::finish::at_stake;
use super::{Action, Change, Destroy, Policy, Release, Rung, Situation, Step};
use crate::model::{Kind, Object, ObjectRef, names};
use crate::platform::{Loan, guarded_by};
use crate::protection::{Deleter, Exposure};
use crate::view::View;
use crate::{diagnosis, finalizer};

const OPT_IN: &str = names::CLEANUP_CLOUD_RESOURCES;

/// Those that may act because of what this run writes. A deletion that is under way has the rest.
pub fn deleters_set_to_work(view: &View, policy: &Policy) -> Vec<Deleter> {
    let starts = view.is_live() && policy.destroy.is_some();
    let is_asked =
        view.opted_in_to_guest_cleanup() || policy.destroy.is_some_and(|it| it.guest_cleanup);
    let is_yet_to_hear = |it: &Arc<Object>| it.annotation(OPT_IN) != Some("true");
    let asks_guest = is_asked && (starts || view.control_plane().is_some_and(is_yet_to_hear));
    let all = [
        (Deleter::Provider, starts || view.has_workers()),
        (Deleter::Operators, starts),
        (Deleter::GuestCleanup, asks_guest),
    ];
    Vec::from_iter(all.into_iter().filter_map(|(it, acts)| acts.then_some(it)))
}

pub(super) fn first_step(situation: &Situation) -> Option<Step> {
    let Situation { view, policy, .. } = situation;
    if diagnosis::is_stranded(view) && !view.is_live() && policy.ceiling >= Rung::Repair {
        let namespace = ObjectRef::new(&Kind::NAMESPACE, "", &view.namespace_name);
        let summary =
            format!("re-create {namespace}, so that what is stranded in it can be removed");
        let action = Action::RecreateNamespace(view.namespace_name.clone());
        return Some(Step::new(Rung::Repair, namespace, summary, Some(action)));
    }
    let cluster = view.hosted_cluster?;
    if !cluster.is_deleting() {
        return Some(start(situation, cluster, policy.destroy?));
    }
    spare_loan(situation, cluster).or_else(|| opt_in(situation, cluster, policy.destroy?))
}

fn start(situation: &Situation, cluster: &Arc<Object>, destroy: Destroy) -> Step {
    if let Err(why) = situation.knows_its_machines() {
        let summary = format!("wait for the cloud to list the machines of {cluster}");
        return Step::blocked(cluster, summary, why);
    }
    if let Some(why) = situation.findings.collateral.doubt() {
        let summary = format!("wait for the cloud to list the resources of {cluster}");
        let why = format!(
            "HyperShift would delete a protected one too: {why}; --override-hold goes on regardless"
        );
        return Step::blocked(cluster, summary, why);
    }
    let step = |summary, change| Step::write(Rung::Finish, cluster, summary, change);
    opt_in(situation, cluster, destroy).unwrap_or_else(|| {
        if destroy.finalizer && !cluster.has_finalizer(finalizer::DESTROY) {
            let summary = format!("add {}", finalizer::DESTROY);
            return step(summary, Change::AddFinalizer(finalizer::DESTROY));
        }
        let mut last = spare_loan(situation, cluster)
            .unwrap_or_else(|| step(format!("delete {cluster}"), Change::Delete));
        let has_opted_in = situation.view.opted_in_to_guest_cleanup();
        if let Exposure::Denied(why) = situation.findings.collateral.at_start(has_opted_in) {
            last.summary += &format!(", although not all protection tags could be read ({why})");
        }
        last
    })
}

/// A guest that may not be asked is told only once it cannot hear, which leaves its clean-up to
/// downshift. It acts for as long as its control plane's object exists, whatever finalizer holds that.
fn opt_in(situation: &Situation, cluster: &Arc<Object>, destroy: Destroy) -> Option<Step> {
    let can_hear = situation.view.is_live() || situation.view.control_plane().is_some();
    let is_due = destroy.guest_cleanup
        && cluster.annotation(OPT_IN) != Some("true")
        && (situation.may_ask_guest() || !can_hear);
    let why_late = match &situation.findings.collateral.of_guest {
        Exposure::None => String::new(),
        Exposure::Of(what) => format!(", now that the guest cannot delete {what}"),
        Exposure::Denied(why) | Exposure::Unknown(why) => {
            format!(", now that the guest cannot delete a protected one ({why})")
        }
    };
    let summary = format!("opt in to the clean-up of the guest's resources{why_late}");
    let change = Change::Annotate(vec![(OPT_IN, "true")]);
    is_due.then(|| Step::write(Rung::Finish, cluster, summary, change))
}

/// Without its finalizer the operator leaves what another cluster uses. It puts that back on a live
/// cluster, so there the deletion goes with the release.
fn spare_loan(situation: &Situation, cluster: &Arc<Object>) -> Option<Step> {
    let Loan { row, user } = situation.findings.collateral.loan.as_ref()?;
    if situation.policy.ceiling < Rung::Finish || !cluster.has_finalizer(row.name) {
        return None;
    }
    let guarded = at_stake(situation, guarded_by(situation.view, cluster, row));
    let Some(release) = Release::lent(row, &guarded, situation.receipt?) else {
        return Some(Step {
            rung: Rung::Finish,
            ..Step::record(cluster, guarded)
        });
    };
    let (what, change) = match cluster.is_deleting() {
        true => (format!("release {cluster} from"), Change::Release(release)),
        false => (
            format!("delete {cluster} without"),
            Change::DeleteUnguarded(vec![release]),
        ),
    };
    let summary = format!(
        "{what} {}, so that the operator leaves what HostedCluster {user} uses",
        row.name
    );
    Some(Step::write(Rung::Finish, cluster, summary, change))
}
