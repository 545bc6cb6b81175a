//! What comes before the ladder: starting a destroy, with HyperShift kept from what must stay, and
//! giving stranded objects a namespace.

use std::sync::Arc;

use super::finish::at_stake;
use super::{Action, Change, Destroy, Policy, Release, Rung, Situation, Step};
use crate::cloud::Collateral;
use crate::model::{Kind, Object, ObjectRef, names};
use crate::platform::{Loan, guarded_by, guest};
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
    let may_come_to_it =
        view.control_plane().is_some_and(is_yet_to_hear) || guest_can_clean_up(view);
    let asks_guest = is_asked && (starts || may_come_to_it);
    let publishes = (starts || !view.is_live()) && Loan::guard(view).is_some();
    let all = [
        (Deleter::Provider, starts || view.has_workers()),
        (Deleter::Operators, starts),
        (Deleter::GuestCleanup, asks_guest),
        (Deleter::Ingress, asks_guest && !view.guest_api_is_dead()),
        (Deleter::Publisher, publishes),
    ];
    Vec::from_iter(all.into_iter().filter_map(|(it, acts)| acts.then_some(it)))
}

/// Whether the deletion is under way, and a guest that is asked would do its clean-up.
pub(super) fn guest_can_clean_up(view: &View) -> bool {
    let has_work = |it: &Arc<Object>| !guest::reports_clean(it);
    !view.is_live() && view.control_plane().is_some_and(has_work) && !view.guest_api_is_dead()
}

/// Why a live cluster's deletion must wait for its cloud.
pub fn why_not_yet(doubt: Option<&str>, collateral: &Collateral) -> Option<String> {
    let why = match (doubt, collateral.doubt()) {
        (Some(why), _) => format!("another copy of the cluster may have its machines: {why}"),
        (None, why) => format!("HyperShift may delete a protected one too: {}", why?),
    };
    Some(format!("{why}; --override-hold goes on regardless"))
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
    let findings = situation.findings;
    if let Some(why) = why_not_yet(findings.doubt.as_deref(), &findings.collateral) {
        let summary = format!("wait for the cloud to list the resources of {cluster}");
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
        if let Exposure::Waived(why) = findings.collateral.at_start(has_opted_in) {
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
        Exposure::Waived(why) | Exposure::Denied(why) | Exposure::Unknown(why) => {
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
    let Loan { row, what } = situation.findings.collateral.loan.as_ref()?;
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
    let (act, change) = match cluster.is_deleting() {
        true => (format!("release {cluster} from"), Change::Release(release)),
        false => (
            format!("delete {cluster} without"),
            Change::DeleteUnguarded(vec![release]),
        ),
    };
    let summary = format!("{act} {}, so that the operator leaves {what}", row.name);
    Some(Step::write(Rung::Finish, cluster, summary, change))
}
