//! Plays a plan through on a copy of the inventory, for a dry run.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::finish::NAMESPACE_SETTLES;
use super::{Action, Change, Plan, Situation, Step, plan};
use crate::cloud::{Absence, Findings, Verdict};
use crate::diagnosis::{self, Analyzer, Blocker, Obstacle, Standing};
use crate::finalizer::Guard;
use crate::ledger::{Entry, Receipt, Record};
use crate::model::{Finalizer, Inventory, Kind, Layer, Object, Scan, Spec, names};
use crate::platform;
use crate::platform::{all_guarded, guarded_by};
use crate::resource::Resource;
use crate::view::View;

/// Far more than the depth of the tree; only a plan that goes in circles gets here.
const MOST_ROUNDS: usize = 200;

#[derive(Debug, Clone)]
pub struct Forecast {
    pub steps: Vec<Step>,
    /// Why the run would stop short of the end.
    pub stops_at: Option<String>,
    /// What would be left in the cloud if the cluster were forced past everything that blocks it.
    pub left_by_force: Vec<Entry>,
    /// What the cloud would say by the end. A resource that would have gone is absent.
    pub findings: Findings,
}

/// What differs between the kinds of run.
pub(super) struct Script<'s> {
    pub plan: &'s dyn Fn(&Situation) -> Plan,
    pub force_at: fn(&Situation) -> Option<Timestamp>,
    /// Makes what a step waits for happen. The blockers are those of the step's object.
    pub end_wait: fn(&mut World, &View, &Analyzer, &Step, &[Blocker]),
}

/// Assumes that healthy controllers do their work, and that what `start.findings` calls deletable
/// can be deleted. `unwritten` stands in for the record that a run would write first.
pub fn forecast(start: &Situation, unwritten: Option<Record>) -> Forecast {
    let receipt = unwritten.map(Receipt::assumed).or(start.receipt.cloned());
    let mut world = World::new(start, receipt);
    let script = Script {
        plan: &plan,
        force_at: |it| it.force_at(),
        end_wait: |world, view, analyzer, _, blockers| {
            for blocker in blockers {
                match is_awaited_in_vain(analyzer, blocker) {
                    true => world.sit_out_a_turn(),
                    false => world.let_controller_act(view, blocker),
                }
            }
        },
    };
    let played = play(start, &mut world, &script);
    Forecast {
        left_by_force: world.left(start),
        ..played
    }
}

/// A controller that is down gets its turn too, and does nothing with it.
fn is_awaited_in_vain(analyzer: &Analyzer, blocker: &Blocker) -> bool {
    use diagnosis::Health::*;
    let health = blocker.controller().map(|it| analyzer.fitness(it).health);
    matches!(
        health,
        Some(Failing(_) | Starting | NotStarted | ScaledToZero | Missing)
    ) && !matches!(analyzer.standing(blocker), Standing::Deliberate(_))
}

/// Plans and applies round after round. It does not look for what Force would leave.
pub(super) fn play(start: &Situation, world: &mut World, script: &Script) -> Forecast {
    let (mut steps, mut tasks_done) = (Vec::new(), BTreeSet::new());
    let mut stops_at = Some("the plan does not come to an end".to_owned());
    // Each step is progress, after which a healthy controller is waited for again.
    let mut watch = diagnosis::Watch::start(start.view, start.clock.now);
    for _ in 0..MOST_ROUNDS {
        world.round_began = world.now;
        let before = world.clone();
        let mut view = View::new(&before.inventory, start.view.cluster);
        view.keeps_namespace = start.view.keeps_namespace;
        watch.observe(&view, before.now);
        let situation = Situation {
            view: &view,
            policy: start.policy,
            clock: diagnosis::Clock {
                now: before.now,
                watch: Some(watch),
                ..start.clock
            },
            receipt: before.receipt.as_ref(),
            findings: &before.findings,
            no_cloud: start.no_cloud,
            tasks_done: &tasks_done,
        };
        let round = match (script.plan)(&situation) {
            Plan::Steps(round) => round,
            Plan::Done => {
                stops_at = None;
                break;
            }
            Plan::Halt(why) => {
                stops_at = Some(why);
                break;
            }
        };
        // Time alone can bring these.
        let terminating = view.namespace().and_then(|it| it.deleting_since);
        let settled = terminating.and_then(|it| it.checked_add(NAMESPACE_SETTLES).ok());
        let force_at = (script.force_at)(&situation);
        let is_to_come = |at: &Timestamp| *at > before.now;
        let next_moment = force_at.into_iter().chain(settled).filter(is_to_come).min();
        // Once Force is due, a namespace is waited for no longer than it takes to settle.
        let only_waits = round.iter().all(|step| step.action.is_none());
        let is_forced = force_at.is_some_and(|at| !is_to_come(&at));
        if let Some(at) = next_moment.filter(|_| only_waits && is_forced) {
            world.now = at;
            continue;
        }
        let (blocked, moving): (Vec<_>, Vec<_>) = round.into_iter().partition(|step| step.blocked);
        if moving.is_empty() {
            stops_at = blocked.first().map(Step::explained);
            steps.extend(blocked);
            match next_moment {
                Some(at) => world.now = at,
                None => break,
            }
        }
        let blockers = diagnosis::blockers(&diagnosis::trees(&view)).into_iter();
        let blockers = blockers.into_group_map_by(|blocker| blocker.object.reference());
        let analyzer = Analyzer::new(&view, situation.clock);
        for step in &moving {
            match &step.action {
                Some(Action::CleanupTask(task)) => drop(tasks_done.insert(*task)),
                Some(action) => world.act(&view, action),
                None => {
                    let awaited = blockers.get(&step.object).map_or(&[][..], Vec::as_slice);
                    (script.end_wait)(world, &view, &analyzer, step, awaited);
                }
            }
        }
        steps.extend(moving);
    }
    Forecast {
        steps,
        stops_at,
        findings: world.findings.clone(),
        left_by_force: Vec::new(),
    }
}

#[derive(Clone)]
pub(super) struct World {
    pub inventory: Inventory,
    receipt: Option<Receipt>,
    findings: Findings,
    now: Timestamp,
    round_began: Timestamp,
    stall_after: SignedDuration,
}

/// What the namespace's controller says keeps it from finding or deleting the content. The same API
/// would fail downshift's own scan.
fn failure_to_empty(view: &View) -> Option<String> {
    let failures = [
        "NamespaceDeletionDiscoveryFailure",
        "NamespaceDeletionGroupVersionParsingFailure",
        "NamespaceDeletionContentFailure",
    ];
    let namespace = view.namespace()?;
    let failure = (failures.iter()).find_map(|it| namespace.condition_is(it, true))?;
    Some(failure.message.clone())
}

impl World {
    pub fn new(start: &Situation, receipt: Option<Receipt>) -> Self {
        Self {
            inventory: start.view.inventory.clone(),
            receipt,
            findings: start.findings.clone(),
            now: start.clock.now,
            round_began: start.clock.now,
            stall_after: start.clock.stall_after,
        }
    }

    fn sit_out_a_turn(&mut self) {
        let turn = self.stall_after.max(SignedDuration::from_secs(1));
        self.now = self.round_began.checked_add(turn).unwrap_or(self.now);
    }

    /// The namespace's controller has its turn, which only takes time while it is failing.
    pub fn empty_namespace(&mut self, view: &View) {
        match failure_to_empty(view) {
            Some(_) => self.sit_out_a_turn(),
            None => (view.contents.iter()).for_each(|content| self.inventory.remove(content)),
        }
    }

    pub fn edit(&mut self, object: &Object, edit: impl FnOnce(&mut Object)) {
        let Some(current) = self
            .inventory
            .get(&object.kind, object.home(), &object.name)
        else {
            return;
        };
        let mut edited = Object::clone(current);
        edit(&mut edited);
        if edited.is_deleting() && edited.finalizers.is_empty() && !edited.awaits_emptying() {
            self.inventory.remove(&edited);
        } else {
            self.inventory.insert(edited);
        }
    }

    fn record(&mut self, resources: &[Resource]) {
        self.receipt = self.receipt.take().map(|receipt| {
            let mut record = receipt.record().clone();
            record.reopen(resources);
            Receipt::assumed(record)
        });
    }

    fn settle(&mut self, resource: &Resource) {
        let verdict = match self.findings.verdict(&resource.id) {
            None | Some(Verdict::Deletable | Verdict::Shared) => {
                Verdict::Absent(Absence::assumed())
            }
            Some(other) => other.clone(),
        };
        self.findings
            .tried(resource.id.clone(), verdict, Timestamp::MAX);
    }

    fn act(&mut self, view: &View, action: &Action) {
        match action {
            Action::Write(object, change) => self.change(view, object, change),
            Action::Settle(resources) => resources.iter().for_each(|it| self.settle(it)),
            Action::Inspect(resources) => {
                for it in resources {
                    self.findings.inspected(it.id.clone(), Verdict::Deletable);
                }
            }
            Action::Record(resources) => self.record(resources),
            Action::Scan => {
                let scan = failure_to_empty(view).map_or(Scan::Complete, Scan::Incomplete);
                self.inventory.set_scan(&view.namespace_name, scan)
            }
            Action::RecreateNamespace(name) => {
                let labels = serde_json::json!({ names::CONTROL_PLANE_NAMESPACE: "true" });
                let namespace = serde_json::json!({
                    "metadata": { "name": name, "labels": labels },
                    "spec": { "finalizers": ["kubernetes"] },
                });
                if let Some(namespace) = Object::of_kind(Kind::NAMESPACE, &namespace) {
                    self.inventory.insert(namespace);
                }
            }
            Action::CleanupTask(_) => {}
        }
    }

    fn change(&mut self, view: &View, object: &Arc<Object>, change: &Change) {
        let now = self.now;
        if matches!(change, Change::LiftGate(_) | Change::ScaleUp) {
            view.layer(Layer::Pod)
                .iter()
                .for_each(|pod| self.inventory.remove(pod));
        }
        self.edit(object, |object| match (change, &mut object.spec) {
            (Change::Delete | Change::DeleteNow | Change::DeleteBlank, _) => {
                object.deleting_since = Some(now)
            }
            (Change::DeleteUnguarded(releases), _) => {
                let stays =
                    |held: &Finalizer| releases.iter().all(|it| it.finalizer() != held.name);
                object.finalizers.retain(stays);
                object.deleting_since = Some(now);
            }
            (Change::Pause, Spec::Cluster(spec)) => spec.paused_until = Some("true".into()),
            (Change::Pause, Spec::NodePool { paused_until, .. }) => {
                *paused_until = Some("true".into())
            }
            (Change::ScaleDown, Spec::Deployment(spec)) => (spec.replicas, spec.available) = (0, 0),
            (Change::Release(release), _) => object
                .finalizers
                .retain(|held| held.name != release.finalizer()),
            (Change::FinalizeNamespace(_, kept), Spec::Namespace { finalizers, .. }) => {
                finalizers.clone_from(kept)
            }
            (Change::Annotate(pairs), _) => {
                for &(key, value) in pairs {
                    object.annotations.retain(|(old, _)| old != key);
                    object.annotations.push((key.into(), value.into()));
                }
            }
            (Change::RemoveAnnotation(removed), _) => {
                object.annotations.retain(|(key, _)| key != removed)
            }
            (Change::AddFinalizer(name), _) => object.finalizers.push(Finalizer {
                name: name.to_string(),
                manager: None,
            }),
            (Change::UnpauseCluster, Spec::CapiCluster { paused }) => *paused = false,
            (Change::LiftGate(_) | Change::ScaleUp, Spec::Deployment(spec)) => {
                (spec.replicas, spec.available, spec.gated) = (1, 1, false);
                let lifted = (names::GATE_LIFTED_AT.to_owned(), now.to_string());
                object.annotations.push(lifted);
            }
            _ => object.conditions.clear(),
        });
    }

    fn let_controller_act(&mut self, view: &View, blocker: &Blocker) {
        let object = blocker.object;
        let drop_finalizer = |world: &mut Self, name: &str| {
            world.edit(object, |o| o.finalizers.retain(|f| f.name != name))
        };
        match blocker.obstacle {
            Obstacle::NotDeleted { .. } | Obstacle::Lingering => {
                self.change(view, object, &Change::Delete)
            }
            Obstacle::Finalizer(row) => {
                let mut cleaned = guarded_by(view, object, row);
                if matches!(row.guard, Guard::GuestResources) {
                    cleaned.extend(platform::guest::resources(view));
                }
                for resource in cleaned {
                    self.findings
                        .inspected(resource.id, Verdict::Absent(Absence::assumed()));
                }
                drop_finalizer(self, row.name);
            }
            Obstacle::Foreign(finalizer) => drop_finalizer(self, &finalizer.name),
            Obstacle::Hook(hook) => {
                self.change(view, object, &Change::RemoveAnnotation(hook.to_owned()))
            }
            Obstacle::NodeStep(_) => self.edit(object, |machine| machine.conditions.clear()),
            Obstacle::Emptying => self.empty_namespace(view),
        }
    }

    fn left(mut self, start: &Situation) -> Vec<Entry> {
        let view = View::new(&self.inventory, start.view.cluster);
        let still_guarded = all_guarded(&view);
        self.record(&still_guarded);
        let Some(mut record) = self.receipt.take().map(|it| it.record().clone()) else {
            return Vec::new();
        };
        if start.no_cloud.is_none() {
            let resources = record.entries.iter().map(|entry| &entry.resource);
            resources
                .filter(|it| it.is_verifiable())
                .for_each(|it| self.settle(it));
        }
        record.apply(&self.findings);
        record.entries.retain(Entry::is_open);
        record.entries
    }
}
