//! Deletes the orphaned groups, each as soon as those before it are gone.

use std::time::Duration;

use downshift_audit::Cause;
use downshift_core::azure::ArmId;
use downshift_core::azure::sweep::Keep;
use downshift_core::cloud::Absence;
use downshift_core::graph::Place;
use downshift_core::resource::Resource;
use downshift_schedule::{Grace, Pulse, Scheduler, Vigil};
use futures::FutureExt;
use jiff::Timestamp;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep};

use super::{Doomed, Run, Stage};
use crate::sweep::dns::delete_record;
use crate::sweep::report::Log;
use crate::sweep::roster::FRESH_FOR;
use crate::sweep::survey::Survey;
use crate::sweep::{Fleet, Intent, Item, OrphanedRole, Outcome};
use crate::{Arm, ArmError, ArmResource, ErrorKind};

/// Each is polled every 15 s, so this many take 20 of the 25 reads a second that Azure allows.
const MAX_RUNNING: usize = 300;

/// The evidence that all deletions share. Its lock is fair, so those that come to the ledger together
/// share one write.
struct Deleter<'r, 'a, F> {
    state: Mutex<(Run<'r, 'a, F>, Survey)>,
    arm: &'r Arm,
    log: &'r Log<'r>,
    recheck_after: Duration,
    pulse: Pulse,
}

pub(super) async fn delete_all<'r, 'a, F: Fleet>(
    run: Run<'r, 'a, F>,
    survey: Survey,
) -> Run<'r, 'a, F> {
    let deleter = Deleter {
        arm: run.sweep.arm,
        log: run.log,
        recheck_after: run.sweep.settings.recheck_after,
        state: Mutex::new((run, survey)),
        pulse: Pulse::default(),
    };
    // Fresh evidence can doom more groups, and a pinned one gets a second try.
    loop {
        let mut scheduler = Scheduler::new(MAX_RUNNING);
        let waiting = deleter.state.lock().await.0.waiting();
        if waiting.is_empty() {
            break;
        }
        for (group, after) in waiting {
            let classes = vec![group.clone()];
            scheduler.graph.add(group, Place { classes, after });
        }
        scheduler.run(|group| deleter.delete(group).boxed()).await;
    }
    deleter.state.into_inner().0
}

impl<'r, 'a, F: Fleet> Deleter<'r, 'a, F> {
    /// `None` once the phase has failed.
    async fn evidence(
        &self,
        max_age: Duration,
    ) -> Option<MutexGuard<'_, (Run<'r, 'a, F>, Survey)>> {
        let mut state = self.state.lock().await;
        let (run, survey) = &mut *state;
        if run.failure.is_none() && survey.taken.elapsed() >= max_age {
            let is_running = |it: &&ArmResource| {
                run.doomed
                    .get(&it.id)
                    .is_some_and(|it| it.stage == Stage::Running)
            };
            let running = Vec::from_iter(survey.groups.values().filter(is_running).cloned());
            run.sweep.surveyor.presume_present(running);
            match run.plan().await {
                Ok(fresh) => *survey = fresh,
                Err(why) => run.failure = Some(why),
            }
        }
        run.failure.is_none().then_some(state)
    }

    /// The ledger gets a group only as it starts, since whatever is in it counts as a leak.
    async fn record(&self, group: &ArmId) -> Option<()> {
        let (run, survey) = &mut *self.evidence(self.recheck_after).await?;
        if run.ready(group)?.recorded.is_none() {
            let claimed = run.claim_roles(group, survey).await;
            let roles = claimed.map_err(|why| run.failure = Some(why)).ok()?;
            let ids = Vec::from_iter(roles.iter().map(|it| it.id.clone().into()));
            if let Some(reason) = run.sweep.settings.unapproved(&group.clone().into(), &ids) {
                run.spare(group, reason);
                return None;
            }
            run.to_open.push(Intent {
                group: group.clone(),
                roles: roles.iter().map(|it| it.id.clone()).collect(),
            });
            run.doomed.get_mut(group)?.recorded = Some(roles);
        }
        Some(())
    }

    /// Once the group is gone its addresses are anyone's, and its name no longer leads to its roles.
    async fn delete(&self, group: ArmId) -> Option<()> {
        let (arm, log, group) = (self.arm, self.log, &group);
        let decided = Instant::now();
        self.record(group).await?;
        let (roles, wildcards, created) = {
            let (run, _) = &mut *self.state.lock().await;
            run.open_intents().await?;
            run.ready(group)?;
            let doomed = run.doomed.get_mut(group)?;
            doomed.stage = Stage::Running;
            let roles = doomed.recorded.replace(Vec::new()).unwrap_or_default();
            (
                roles,
                run.wildcards.remove(group).unwrap_or_default(),
                doomed.created,
            )
        };
        let recheck = || self.still_goes(decided, group, None).boxed();

        let before_group =
            |what| Cause::default().on(format!("{what} of the orphaned group {}", group.name()));
        let mut dangling = None;
        for (zone, record) in wildcards {
            let item = Item::record(&zone, &record);
            log.start(item.clone());
            let cause = before_group("it points only at addresses");
            let outcome = cause
                .scope(delete_record(arm, &zone, &record, &recheck))
                .await;
            dangling = dangling.or((outcome != Outcome::Deleted).then(|| item.name.clone()));
            log.settle(item, outcome);
        }
        for role in &roles {
            log.start(Item::resource(&role.id));
            let recheck = || self.still_goes(decided, group, Some(role)).boxed();
            let cause =
                before_group("no HostedCluster needs it, and its name is derived from the infraID");
            let result = cause
                .scope(arm.delete_and_confirm(&role.id, None, &recheck))
                .await;
            self.note(|run| run.note_role(group, &role.id, result))
                .await;
        }
        let gone_before = {
            let (run, _) = &mut *self.state.lock().await;
            let doomed = run.doomed.get_mut(group)?;
            if let Some(record) = dangling {
                doomed.stage = Stage::Failed;
                let why = format!("{record} may still point at one of its addresses");
                log.settle(Item::resource(group), Outcome::left(why));
                return None;
            }
            run.gone
        };

        log.start(Item::resource(group));
        let cause = Cause::default().on(Resource::ORPHANED_GROUP);
        let is_young = |at| Timestamp::now().duration_since(at) < Absence::YOUNG_FOR;
        let deletion = Box::pin(async {
            let deleted = arm.delete_and_confirm(group, None, &recheck);
            cause.scope(deleted).await?;
            self.pulse.beat();
            if created.is_none_or(is_young) {
                sleep(Absence::SECOND_READ_AFTER.unsigned_abs()).await;
                arm.watch(group).await?;
            }
            Ok(())
        });
        let vigil = Vigil::new(Grace::of_command());
        let ended = vigil.keep(&self.pulse, deletion, || arm.count_resources(group));
        let stalled = |why| ArmError::new(ErrorKind::Transient, "Timeout", format!("{why}"));
        let result = ended.await.map_err(stalled).and_then(|it| it);
        self.note(|run| run.note_group(group.clone(), gone_before, result))
            .await;
        Some(())
    }

    async fn note(&self, change: impl FnOnce(&mut Run<'r, 'a, F>)) {
        change(&mut self.state.lock().await.0);
        // What cannot be closed now goes with the next write.
        self.state.lock().await.0.close_intents().await.ok();
    }

    /// Whether a group, or one of the roles that go before it, is still to go.
    async fn still_goes(
        &self,
        decided: Instant,
        group: &ArmId,
        role: Option<&OrphanedRole>,
    ) -> bool {
        if decided.elapsed() < FRESH_FOR {
            return true;
        }
        let Some(mut state) = self.evidence(FRESH_FOR).await else {
            return false;
        };
        let (run, survey) = &mut *state;
        if let Some(reason) = run.doomed.get(group).and_then(|it| it.objection.clone()) {
            run.spare(group, reason);
        }
        let Some(role) = role.filter(|_| !run.kept.contains_key(group)) else {
            return !run.kept.contains_key(group);
        };
        let is_shared = run.leave_if_shared(role, survey).await;
        is_shared.map_err(|why| run.failure = Some(why)) == Ok(false)
    }
}

impl<F: Fleet> Run<'_, '_, F> {
    fn ready(&self, group: &ArmId) -> Option<&Doomed> {
        let doomed = self.doomed.get(group)?;
        (self.failure.is_none() && doomed.stage == Stage::Waiting && self.blocker(doomed).is_none())
            .then_some(doomed)
    }

    /// The groups that are yet to be tried, each with those before it, unless none can start.
    fn waiting(&mut self) -> Vec<(ArmId, Vec<ArmId>)> {
        let can_start = |run: &Self| run.doomed.keys().any(|it| run.ready(it).is_some());
        if !(can_start(self) || (self.requeue_pinned() && can_start(self))) {
            return Vec::new();
        }
        let waiting = self
            .doomed
            .iter()
            .filter(|(_, it)| it.stage == Stage::Waiting);
        waiting
            .map(|(id, it)| (id.clone(), Vec::from_iter(it.after.clone())))
            .collect()
    }

    pub(super) async fn open_intents(&mut self) -> Option<()> {
        let intents = std::mem::take(&mut self.to_open);
        if !intents.is_empty() && self.failure.is_none() {
            let written = self.sweep.fleet.record_intent(&intents).await;
            self.failure = written
                .err()
                .map(|error| format!("cannot write the ledger: {error}"));
        }
        self.failure.is_none().then_some(())
    }

    fn note_role(&mut self, group: &ArmId, role: &ArmId, result: Result<(), ArmError>) {
        let outcome = match (result, self.kept.get(group)) {
            _ if self.shared.contains(role) => return self.to_close.push(role.clone()),
            (Ok(()), _) => Outcome::Deleted,
            (Err(_), Some(reason)) => reason.clone().into(),
            (Err(error), None) => Outcome::left(error),
        };
        self.to_close
            .extend((outcome == Outcome::Deleted).then(|| role.clone()));
        self.log.settle(Item::resource(role), outcome);
    }

    /// A group leaves `doomed` only by being kept or by being confirmed gone.
    pub(super) fn blocker<'d>(&self, doomed: &'d Doomed) -> Option<&'d ArmId> {
        doomed
            .after
            .iter()
            .find(|id| self.doomed.contains_key(id) || self.kept.contains_key(id))
    }

    fn note_group(&mut self, group: ArmId, gone_before: usize, result: Result<(), ArmError>) {
        match result {
            _ if self.kept.contains_key(&group) => {}
            Ok(()) => self.mark_gone(&group),
            Err(error) if error.kind() == ErrorKind::Locked => {
                self.spare(
                    &group,
                    Keep::Locked {
                        lock: error.to_string(),
                    },
                );
            }
            Err(error) => {
                self.log
                    .settle(Item::resource(&group), Outcome::left(&error));
                self.doomed.entry(group).and_modify(|doomed| {
                    doomed.stage = match error.kind() {
                        ErrorKind::InUse if !doomed.retried => Stage::Pinned { gone_before },
                        _ => Stage::Failed,
                    };
                });
            }
        }
    }

    /// Names show only the usual order. A NIC in any other group can pin a subnet too.
    fn requeue_pinned(&mut self) -> bool {
        let mut requeued = false;
        for doomed in self.doomed.values_mut() {
            if matches!(doomed.stage, Stage::Pinned { gone_before } if gone_before < self.gone) {
                (doomed.stage, doomed.retried, requeued) = (Stage::Waiting, true, true);
            }
        }
        requeued
    }
}
