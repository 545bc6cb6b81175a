//! Deletes the orphaned groups, each as soon as those before it are gone.

use std::time::Duration;

use downshift_core::azure::ArmId;
use downshift_core::sweep::{Keep, Verdict};
use tokio::time::{Instant, sleep};

use super::{Doomed, Run, Stage};
use crate::sweep::gate::{self, Gate, Question};
use crate::sweep::group::{Attempt, delete_first, delete_group};
use crate::sweep::survey::Survey;
use crate::sweep::{Fleet, Intent, Item, Outcome};
use crate::{ArmError, ArmResource, ErrorKind};

/// Each is polled every 15 s, so this many take 20 of the 25 reads a second that Azure allows.
const MAX_RUNNING: usize = 300;
/// Deletions that end this close together share one ledger write.
const BATCH_PAUSE: Duration = Duration::from_millis(200);

impl<F: Fleet> Run<'_, '_, F> {
    pub(super) async fn delete_all(&mut self, mut survey: Survey) -> Result<(), String> {
        loop {
            if self.running.len() < MAX_RUNNING && !self.ready().is_empty() {
                if self.sweep.surveyor.is_stale(&survey) {
                    survey = self.plan_again(survey).await?;
                }
                self.launch(&survey).await?;
            }
            if self.running.is_empty() {
                if self.ready().is_empty() && !self.requeue_pinned() {
                    return Ok(());
                }
                continue;
            }
            let questions = self.collect().await;
            if !questions.is_empty() {
                if survey.taken.elapsed() >= gate::FRESH_FOR {
                    survey = self.plan_again(survey).await?;
                }
                self.answer(questions, &survey).await?;
            }
        }
    }

    async fn plan_again(&mut self, last: Survey) -> Result<Survey, String> {
        let is_running = |group: &ArmResource| {
            (self.doomed.get(&group.id)).is_some_and(|it| it.stage == Stage::Running)
        };
        let running = last.groups.into_values().filter(is_running);
        self.sweep.surveyor.presume_present(running);
        self.plan().await
    }

    async fn answer(&mut self, questions: Vec<Question>, survey: &Survey) -> Result<(), String> {
        let verdicts = self.decide(survey);
        for Question {
            group,
            role,
            answer,
        } in questions
        {
            let goes = match (verdicts.get(&group), role) {
                (Some(Verdict::Keep(reason)), _) => {
                    self.spare(&group, reason.clone());
                    false
                }
                (_, Some(role)) => !self.leave_if_shared(&role, survey).await?,
                (_, None) => true,
            };
            answer.send(goes).ok();
        }
        Ok(())
    }

    fn ready(&self) -> Vec<ArmId> {
        let is_ready =
            |doomed: &Doomed| doomed.stage == Stage::Waiting && self.blocker(doomed).is_none();
        self.doomed
            .iter()
            .filter(|(_, doomed)| is_ready(doomed))
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// A group leaves `doomed` only by being kept or by being confirmed gone.
    pub(super) fn blocker<'d>(&self, doomed: &'d Doomed) -> Option<&'d ArmId> {
        doomed
            .after
            .iter()
            .find(|id| self.doomed.contains_key(id) || self.kept.contains_key(id))
    }

    /// The ledger gets only the groups that start now, since whatever is in it counts as a leak.
    async fn launch(&mut self, survey: &Survey) -> Result<(), String> {
        let (mut ready, launched) = (self.ready(), Instant::now());
        // Those that others wait for go first, so that the run does not end on one long chain.
        ready.sort_by_key(|id| self.doomed[id].depth);
        ready.truncate(MAX_RUNNING - self.running.len());
        let mut claimed = Vec::new();
        for id in &ready {
            if self.doomed[id].recorded.is_none() {
                claimed.push((id, self.claim_roles(id, survey).await?));
            }
        }
        let intents = Vec::from_iter(claimed.iter().map(|(group, roles)| Intent {
            group: ArmId::clone(group),
            roles: roles.iter().map(|role| role.id.clone()).collect(),
        }));
        if !intents.is_empty() {
            let written = self.sweep.fleet.record_intent(&intents).await;
            written.map_err(|error| format!("cannot write the ledger: {error}"))?;
        }
        for (group, roles) in claimed {
            (self.doomed.entry(group.clone())).and_modify(|doomed| doomed.recorded = Some(roles));
        }
        for group in ready {
            let Some(doomed) = self.doomed.get_mut(&group) else {
                continue;
            };
            doomed.stage = Stage::Running;
            let roles = doomed.recorded.replace(Vec::new()).unwrap_or_default();
            let wildcards = self.wildcards.remove(&group).unwrap_or_default();
            let questions = self.questions.0.clone();
            let gate = Gate {
                group,
                launched,
                questions,
            };
            if roles.is_empty() && wildcards.is_empty() {
                self.start(gate);
                continue;
            }
            let records = wildcards
                .iter()
                .map(|(zone, record)| Item::record(zone, record));
            let items = records.chain(roles.iter().map(|role| Item::resource(&role.id)));
            items.for_each(|item| self.log.start(item));
            let arm = self.sweep.arm.clone();
            self.running
                .spawn(delete_first(arm, gate, wildcards, roles));
        }
        Ok(())
    }

    fn start(&mut self, gate: Gate) {
        let Some(doomed) = self.doomed.get(&gate.group) else {
            return;
        };
        self.log.start(Item::resource(&gate.group));
        let arm = self.sweep.arm.clone();
        self.running
            .spawn(delete_group(arm, gate, doomed.created, self.gone));
    }

    /// Waits for deletions to end, or to ask whether they may go on. Returns those questions.
    pub(super) async fn collect(&mut self) -> Vec<Question> {
        let (mut next, question) = tokio::select! {
            joined = self.running.join_next() => (joined, None),
            question = self.questions.1.recv() => (None, question),
        };
        if !self.running.is_empty() {
            sleep(BATCH_PAUSE).await;
        }
        while let Some(joined) = next.take().or_else(|| self.running.try_join_next()) {
            // A task that died leaves its group reported as begun and not confirmed.
            if let Ok(attempt) = joined {
                self.note(attempt);
            }
        }
        // What could not be closed now goes with the next batch.
        self.close_intents().await.ok();
        let more = std::iter::from_fn(|| self.questions.1.try_recv().ok());
        question.into_iter().chain(more).collect()
    }

    fn note(&mut self, attempt: Attempt) {
        match attempt {
            Attempt::Prelude {
                gate,
                records,
                roles,
            } => {
                let spared = self.kept.get(&gate.group).cloned().map(Outcome::from);
                for (role, result) in roles {
                    let is_shared = self.shared.contains(&role);
                    if !is_shared {
                        let failed = |error| spared.clone().unwrap_or(Outcome::left(error));
                        let outcome = result.as_ref().map_or_else(failed, |()| Outcome::Deleted);
                        self.log.settle(Item::resource(&role), outcome);
                    }
                    self.to_close
                        .extend((is_shared || result.is_ok()).then_some(role));
                }
                let mut stays = None;
                for ((zone, record), outcome) in records {
                    let item = Item::record(&zone, &record);
                    stays = stays.or((outcome != Outcome::Deleted).then(|| item.name.clone()));
                    self.log.settle(item, outcome);
                }
                match stays.filter(|_| spared.is_none()) {
                    None => self.start(gate),
                    Some(record) => {
                        let why = format!("{record} may still point at one of its addresses");
                        self.log
                            .settle(Item::resource(&gate.group), Outcome::left(why));
                        (self.doomed.entry(gate.group)).and_modify(|it| it.stage = Stage::Failed);
                    }
                }
            }
            Attempt::Group { group, .. } if self.kept.contains_key(&group) => {}
            Attempt::Group {
                group,
                gone_before,
                result,
            } => self.note_group(group, gone_before, result),
        }
    }

    fn note_group(&mut self, group: ArmId, gone_before: usize, result: Result<(), ArmError>) {
        match result {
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
