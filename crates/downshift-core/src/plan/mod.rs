//! Decides what to do next for one cluster. The executor makes one attempt and asks again.

mod action;
mod closing;
mod dead_end;
mod finish;
mod forecast;
pub mod handover;
mod ladder;
mod opening;
mod refusal;
mod refused_write;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

pub use action::{Action, Change, CleanupTask, Emptiness, Release};
pub use closing::{is_kept_for_inspection, is_torn_down, leaks_by_holder};
pub use dead_end::dead_end;
use derive_more::Display;
pub use forecast::{Forecast, forecast};
use jiff::{SignedDuration, Timestamp};
pub use opening::{deleters_set_to_work, why_not_yet};
pub use refusal::{Refusal, is_held_or_protected, refusal, refusal_in_cloud};
pub use refused_write::{Admission, refused_write};
use serde::Serialize;

use crate::cloud::{Findings, Verdict};
use crate::diagnosis::{self, Analyzer, Clock, Health, Obstacle};
use crate::finalizer::Controller;
use crate::ledger::{Receipt, Record};
use crate::model::{Kind, Object, ObjectRef, names};
use crate::platform::Loan;
use crate::protection::Exposure;
use crate::resource::Resource;
use crate::view::View;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize)]
pub enum Rung {
    Wait,
    Repair,
    Finish,
    Force,
}

/// What the user allows.
#[derive(Debug, Clone)]
pub struct Policy {
    /// The highest rung.
    pub ceiling: Rung,
    /// How long a cluster must have been deleting before it is forced.
    pub grace: SignedDuration,
    pub override_hold: bool,
    pub skip_drain: bool,
    /// Releases a machine that neither its provider nor downshift can delete, after this long.
    pub orphan_after: Option<SignedDuration>,
    /// Set for the commands that start a deletion and remove infrastructure.
    pub destroy: Option<Destroy>,
}

impl Policy {
    /// The same for an act by which someone else comes to delete the HostedCluster.
    pub fn starting_deletion(&self) -> Self {
        let destroy = Some(Destroy {
            guest_cleanup: false,
            finalizer: false,
        });
        Self {
            destroy,
            ..self.clone()
        }
    }

    /// What `unstick` may do with no flag. It goes past nothing.
    pub const PLAIN: Self = Self {
        ceiling: Rung::Finish,
        grace: SignedDuration::from_mins(10),
        override_hold: false,
        skip_drain: false,
        orphan_after: None,
        destroy: None,
    };
}

#[derive(Debug, Clone, Copy)]
pub struct Destroy {
    pub guest_cleanup: bool,
    /// Whether there is infrastructure for the destroy finalizer to guard.
    pub finalizer: bool,
}

/// Everything that a plan is made from.
#[derive(Clone, Copy)]
pub struct Situation<'s, 'a> {
    pub view: &'s View<'a>,
    pub policy: &'s Policy,
    pub clock: Clock,
    /// `None` only for a live cluster, of which only NodePools are going.
    pub receipt: Option<&'s Receipt>,
    pub findings: &'s Findings,
    /// Why the cluster's cloud cannot be asked, if it cannot.
    pub no_cloud: Option<&'s str>,
    pub tasks_done: &'s BTreeSet<CleanupTask>,
}

impl<'s> Situation<'s, '_> {
    fn record(&self) -> Option<&'s Record> {
        self.receipt.map(Receipt::record)
    }

    fn cluster_ref(&self) -> ObjectRef {
        let name = &self.view.cluster.name;
        ObjectRef::new(&Kind::HOSTED_CLUSTER, &name.namespace, &name.name)
    }

    /// The cluster's own group.
    fn home(&self) -> Option<Resource> {
        self.view.cluster.rules().home(self.view.cluster)
    }

    fn home_is_gone(&self) -> bool {
        let verdict = self.home().and_then(|it| self.findings.verdict(&it.id));
        matches!(verdict, Some(Verdict::Absent(_)))
    }

    /// The step for a task, unless this run has done it.
    fn task(&self, task: CleanupTask) -> Option<Step> {
        let (summary, action) = (task.summary().to_owned(), Action::CleanupTask(task));
        let step = Step::new(Rung::Finish, self.cluster_ref(), summary, Some(action));
        (!self.tasks_done.contains(&task)).then_some(step)
    }

    /// Whether the cloud has told this run that the cluster has no machine left.
    pub fn machines_are_gone(&self) -> bool {
        let is_gone = |it: &Resource| {
            let verdict = self.findings.verdict(&it.id);
            matches!(verdict, Some(Verdict::Absent(_) | Verdict::Searched))
        };
        let entries = self.record().into_iter().flat_map(|it| &it.entries);
        let guarded = entries.map(|it| &it.resource);
        let mut guarded = guarded.filter(|it| !it.is_infrastructure()).peekable();
        !self.view.is_live()
            && (self.home_is_gone() || (guarded.peek().is_some() && guarded.all(is_gone)))
    }

    /// When Force may begin, if it is allowed at all.
    pub fn force_at(&self) -> Option<Timestamp> {
        let since = match self.view.hosted_cluster {
            Some(hosted_cluster) => hosted_cluster.deleting_since?,
            None => self.record()?.deleting_since,
        };
        let at = since.saturating_add(self.policy.grace).ok()?;
        (self.policy.ceiling == Rung::Force).then_some(at)
    }

    /// Whether the provider may be set to work. It proves nothing, so it would delete machines that
    /// downshift itself refuses to.
    fn may_wake_provider(&self) -> Result<(), String> {
        match self.view.twin() {
            Some(twin) => Err(format!("{twin} has the same infraID")),
            None => self
                .knows_its_machines()
                .and(self.has_no_protected_machine()),
        }
    }

    fn has_no_protected_machine(&self) -> Result<(), String> {
        let answer = self.findings.collateral.of_provider.lets_it_act();
        answer.map_err(|it| format!("the provider {it}"))
    }

    /// Force goes on without the cloud's word, here as elsewhere, but past no tag.
    fn lets_it_act(&self, exposure: &Exposure) -> Result<(), String> {
        match self.is_forcing() {
            true => exposure.clone().waived().lets_it_act(),
            false => exposure.lets_it_act(),
        }
    }

    /// No object is moved on towards the operator's last step while that may cost another cluster its
    /// issuer. Machines need not run on for that.
    fn sparing_loans(&self, step: Step) -> Result<Step, String> {
        let is_owed = !self.view.is_live() && Loan::guard(self.view).is_some();
        let moves_on = is_owed && matches!(step.action, Some(Action::Write(..)));
        match self.lets_it_act(&self.findings.collateral.of_publisher) {
            Err(it) if moves_on => Err(format!("the operator {it}")),
            _ => Ok(step),
        }
    }

    /// Whether the deletion may be helped on, towards a clean-up that the cluster has opted in to.
    /// Once the control plane is deleting, only a repair can still set that to work.
    fn may_help_on(&self, rung: Rung) -> Result<(), String> {
        let is_due = (self.view.control_plane()).is_some_and(|it| it.is_deleting());
        let leads_there = self.view.opted_in_to_guest_cleanup()
            && opening::guest_can_clean_up(self.view)
            && (!is_due || rung == Rung::Repair);
        match self.lets_it_act(&self.findings.collateral.of_guest) {
            Err(it) if leads_there => Err(format!(
                "the guest's clean-up {it}; to call that off, remove the annotation {} from the HostedCluster and then from its control plane",
                names::CLEANUP_CLOUD_RESOURCES
            )),
            _ => Ok(()),
        }
    }

    /// Whether an object may be deleted, for a provider that is at work then deletes the machines.
    /// Only Force counts on an idle one staying so.
    fn may_reach_provider(&self, rung: Rung) -> Result<(), String> {
        let provider = diagnosis::fitness_of(self.view, Controller::Provider, &self.clock).health;
        match (provider, rung) {
            _ if !self.view.has_workers() => Ok(()),
            (Health::Running | Health::Starting, _) => {
                self.knows_its_machines()?;
                let answer = self.lets_it_act(&self.findings.collateral.of_provider);
                answer.map_err(|it| format!("the provider {it}"))
            }
            (_, Rung::Force) => Ok(()),
            _ => self.knows_its_machines(),
        }
    }

    fn knows_its_machines(&self) -> Result<(), String> {
        match &self.findings.doubt {
            Some(why) => Err(format!(
                "another copy of the cluster may have its machines: {why}; --override-hold goes on regardless"
            )),
            None => Ok(()),
        }
    }

    /// Whether the guest may be asked to clean up. It reads no protection tag.
    fn may_ask_guest(&self) -> bool {
        self.findings.collateral.of_guest == Exposure::None
    }

    fn is_forcing(&self) -> bool {
        self.force_at().is_some_and(|at| at <= self.clock.now)
    }
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub rung: Rung,
    pub object: ObjectRef,
    pub summary: String,
    /// Why each other rung was passed over.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub passed_over: Vec<(Rung, String)>,
    /// A third party's finalizer or hook that this step removes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub third_party: Option<String>,
    /// For a wait: whether nothing that is allowed will end it.
    pub blocked: bool,
    /// For a wait that time will not end either: what would.
    #[serde(skip)]
    pub dead_end: Option<&'static str>,
    /// Whether it only saves time, so that a run can do without it if it fails.
    #[serde(skip)]
    pub is_shortcut: bool,
    #[serde(skip)]
    pub action: Option<Action>,
}

impl Step {
    fn new(rung: Rung, object: ObjectRef, summary: String, action: Option<Action>) -> Self {
        Self {
            rung,
            object,
            summary,
            passed_over: Vec::new(),
            third_party: None,
            blocked: false,
            dead_end: None,
            is_shortcut: false,
            action,
        }
    }

    fn write(rung: Rung, object: &Arc<Object>, summary: String, change: Change) -> Self {
        let action = Action::Write(object.clone(), change);
        Self::new(rung, object.reference(), summary, Some(action))
    }

    /// A wait that Finish cannot end, for the reason `why`.
    fn blocked(object: &Object, summary: String, why: String) -> Self {
        Self {
            passed_over: vec![(Rung::Finish, why)],
            blocked: true,
            ..Self::new(Rung::Wait, object.reference(), summary, None)
        }
    }

    /// What Force does before it releases a finalizer that guards `resources`.
    fn record(object: &Object, resources: Vec<Resource>) -> Self {
        let summary = format!("record what {object} guards in the ledger");
        let action = Some(Action::Record(resources));
        Self::new(Rung::Force, object.reference(), summary, action)
    }

    /// The summary, with the reason that the highest rung tried gave.
    pub fn explained(&self) -> String {
        let finish = self.passed_over.iter().find(|it| it.0 == Rung::Finish);
        match finish.or(self.passed_over.last()) {
            Some((_, reason)) => format!("{} ({reason})", self.summary),
            None => self.summary.clone(),
        }
    }
}

#[derive(Debug, Clone)]
pub enum Plan {
    Steps(Vec<Step>),
    /// No object is left, and everything in the ledger has had its try.
    Done,
    /// Waiting longer would change nothing, for this reason.
    Halt(String),
}

impl Plan {
    /// Whether there is more to do than wait.
    pub fn calls_for_action(&self) -> bool {
        match self {
            Self::Steps(steps) => steps.iter().any(|step| step.action.is_some()),
            Self::Done | Self::Halt(_) => true,
        }
    }
}

/// Plans one round for a cluster for which [`refusal`] found nothing.
pub fn plan(situation: &Situation) -> Plan {
    let view = situation.view;
    if let Some(step) = opening::first_step(situation) {
        return Plan::Steps(vec![step]);
    }
    if is_torn_down(view) || is_kept_for_inspection(view, situation.policy) {
        return closing::last_steps(situation);
    }
    let trees = diagnosis::trees(view);
    if let Some(step) = closing::release_if_proved(situation, &trees) {
        return Plan::Steps(vec![step]);
    }
    let analyzer = Analyzer::new(view, situation.clock);
    let blockers = diagnosis::blockers(&trees);
    let is_destroys = |blocker: &&diagnosis::Blocker| matches!(blocker.obstacle, Obstacle::Finalizer(row) if row.controller == Controller::DestroyCommand);
    let climbed = blockers.iter().filter(|blocker| !is_destroys(blocker));
    let mut steps = Vec::from_iter(finish::delete_idle_namespace(situation));
    steps.extend(climbed.map(|blocker| ladder::climb(situation, &analyzer, blocker)));
    if view.is_live() && steps.is_empty() {
        return Plan::Done;
    }
    steps.extend(closing::settle_as_we_go(situation));
    Plan::Steps(without_repeats(steps))
}

/// Many blockers share one remedy, and an object takes one guarded write in a round.
fn without_repeats(mut steps: Vec<Step>) -> Vec<Step> {
    let (mut written, mut asked) = (HashSet::new(), HashSet::new());
    steps.retain(|step| match &step.action {
        Some(Action::Write(object, _)) => {
            written.insert((object.kind.clone(), object.name.clone()))
        }
        Some(Action::Inspect(resources) | Action::Settle(resources)) => {
            asked.insert(Vec::from_iter(resources.iter().map(|it| it.id.clone())))
        }
        _ => true,
    });
    steps
}
