//! Deletes orphaned groups, each as soon as those before it are gone.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use downshift_core::azure::ArmId;
use downshift_core::sweep::{Group, Keep, Verdict, plan_groups};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::group::{Attempt, delete_group, delete_roles, inspect};
use super::report::Log;
use super::roles::IngressRoles;
use super::survey::{PARALLEL_READS, Survey};
use super::{Fleet, Intent, Item, Outcome, PROTECTION_TAG, Sweep};
use crate::{ArmError, ArmResource, ErrorKind};

/// Each is polled every 15 s, so this many take 20 of the 25 reads a second that Azure allows.
const MAX_RUNNING: usize = 300;
/// Deletions that end this close together share one ledger write.
const BATCH_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Waiting,
    Running,
    /// Something uses it. Worth one more try if more groups have gone than had at its start.
    Pinned {
        gone_before: usize,
    },
    Failed,
}

struct Doomed {
    after: BTreeSet<ArmId>,
    /// How many groups had to go before it, at first.
    depth: usize,
    created: Option<Timestamp>,
    stage: Stage,
    retried: bool,
    /// Its role assignments; set once they and the group are in the ledger.
    recorded: Option<Vec<ArmId>>,
}

struct Run<'r, 'a, F> {
    sweep: &'r mut Sweep<'a, F>,
    log: &'r Log<'r>,
    doomed: BTreeMap<ArmId, Doomed>,
    /// A group once kept stays kept for this run.
    kept: BTreeMap<ArmId, Keep>,
    /// What each group's locks and manager had to say.
    inspected: BTreeMap<ArmId, Option<Keep>>,
    gone: usize,
    roles: IngressRoles,
    infra_ids_in_use: HashSet<String>,
    /// Spawned, so that they keep their place in the rate limit while we read and write.
    running: JoinSet<Attempt>,
    to_close: Vec<ArmId>,
}

pub(super) async fn sweep<F: Fleet>(sweep: &mut Sweep<'_, F>, log: &Log<'_>) -> Result<(), String> {
    let mut run = Run {
        sweep,
        log,
        doomed: BTreeMap::new(),
        kept: BTreeMap::new(),
        inspected: BTreeMap::new(),
        gone: 0,
        roles: IngressRoles::default(),
        infra_ids_in_use: HashSet::new(),
        running: JoinSet::new(),
        to_close: Vec::new(),
    };
    let survey = run.plan().await?;
    run.read_roles().await?;
    if run.sweep.settings.dry_run {
        run.pretend();
        return Ok(());
    }
    let result = run.delete_all(survey).await;
    // After a failure nothing new starts, but what Azure has accepted is seen through.
    while !run.running.is_empty() {
        run.collect().await;
    }
    run.spare_untried();
    result.and(run.close_intents().await)
}

impl<F: Fleet> Run<'_, '_, F> {
    async fn plan(&mut self) -> Result<Survey, String> {
        let mut survey = self.sweep.surveyor.survey().await?;
        loop {
            let verdicts = self.judge(&survey);
            let (mut unchecked, mut relatives) = (Vec::new(), Vec::new());
            for (id, verdict) in &verdicts {
                if let Verdict::Delete { unless_present, .. } = verdict {
                    relatives.extend(unless_present.iter().cloned());
                    if !self.inspected.contains_key(id) {
                        unchecked.extend(survey.groups.get(id).cloned());
                    }
                }
            }
            self.sweep
                .surveyor
                .confirm_absent(&survey, relatives)
                .await?;
            if unchecked.is_empty() {
                self.adopt(&survey, verdicts);
                return Ok(survey);
            }
            let arm = self.sweep.arm;
            let inspections = stream::iter(unchecked)
                .map(|group| async move { (group.id.clone(), inspect(arm, &group).await) })
                .buffer_unordered(PARALLEL_READS);
            let findings: Vec<_> = inspections.collect().await;
            self.inspected.extend(findings);
            if self.sweep.surveyor.is_stale(&survey) {
                survey = self.sweep.surveyor.survey().await?;
            }
        }
    }

    fn judge(&self, survey: &Survey) -> BTreeMap<ArmId, Verdict> {
        let settings = self.sweep.settings;
        let only = settings.only_groups.as_ref();
        let unasked = |id| only.is_some_and(|only| !only.contains(id));
        let groups = survey.groups.values().map(|group| Group {
            id: group.id.clone(),
            created: group.created,
            obstacle: (group.tag(PROTECTION_TAG).map(|_| Keep::Protected))
                .or_else(|| unasked(&group.id).then_some(Keep::NotInLedger))
                .or_else(|| self.kept.get(&group.id).cloned())
                .or_else(|| self.inspected.get(&group.id)?.clone()),
        });
        let groups: Vec<_> = groups.collect();
        plan_groups(
            &settings.rules(&settings.dns_groups()),
            &groups,
            &survey.clusters,
        )
    }

    fn adopt(&mut self, survey: &Survey, verdicts: BTreeMap<ArmId, Verdict>) {
        let is_running = |doomed: &Doomed| doomed.stage == Stage::Running;
        // The survey has proved absent whatever dropped out of it.
        let vanished = self
            .doomed
            .iter()
            .filter(|(id, doomed)| !is_running(doomed) && !verdicts.contains_key(id));
        for id in vanished.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.mark_gone(&id);
        }
        for (id, verdict) in verdicts {
            match verdict {
                _ if self.kept.contains_key(&id)
                    || self.doomed.get(&id).is_some_and(is_running) => {}
                Verdict::Keep(reason) => self.spare(&id, reason),
                Verdict::Delete { after, .. } => {
                    self.log.queue(Item::resource(&id));
                    let new = Doomed {
                        after: BTreeSet::new(),
                        depth: after.len(),
                        created: survey.groups.get(&id).and_then(|group| group.created),
                        stage: Stage::Waiting,
                        retried: false,
                        recorded: None,
                    };
                    self.doomed.entry(id).or_insert(new).after = after;
                }
            }
        }
        let survivors = survey
            .groups
            .keys()
            .filter(|id| !self.doomed.contains_key(id));
        self.infra_ids_in_use = survivors
            .flat_map(|id| Group::infra_ids(id.group_name()))
            .map(str::to_lowercase)
            .collect();
    }

    /// A role is found by its group's name, so no group may go before the roles are known.
    async fn read_roles(&mut self) -> Result<(), String> {
        let dns_group = self.sweep.settings.dns_zone_group.as_ref();
        if let Some(dns_group) = dns_group.filter(|_| !self.doomed.is_empty()) {
            let roles = IngressRoles::read(self.sweep.arm, dns_group).await;
            self.roles = roles.map_err(|error| {
                format!(
                    "cannot list the role assignments on {}: {error}",
                    dns_group.name()
                )
            })?;
        }
        Ok(())
    }

    fn pretend(&mut self) {
        let groups: Vec<_> = self.doomed.keys().cloned().collect();
        for group in &groups {
            for id in self
                .roles
                .claim(group, &self.infra_ids_in_use)
                .iter()
                .chain([group])
            {
                self.log.settle(Item::resource(id), Outcome::WouldDelete);
            }
        }
        self.sweep.surveyor.assume_gone(&[], &groups);
    }

    async fn delete_all(&mut self, mut survey: Survey) -> Result<(), String> {
        loop {
            if self.running.len() < MAX_RUNNING && !self.ready().is_empty() {
                if self.sweep.surveyor.is_stale(&survey) {
                    let is_running = |group: &ArmResource| {
                        (self.doomed.get(&group.id)).is_some_and(|it| it.stage == Stage::Running)
                    };
                    let running = survey.groups.into_values().filter(is_running);
                    self.sweep.surveyor.presume_present(running);
                    survey = self.plan().await?;
                }
                self.launch().await?;
            }
            if !self.running.is_empty() {
                self.collect().await;
            } else if !self.requeue_pinned() {
                return Ok(());
            }
        }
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
    fn blocker<'d>(&self, doomed: &'d Doomed) -> Option<&'d ArmId> {
        doomed
            .after
            .iter()
            .find(|id| self.doomed.contains_key(id) || self.kept.contains_key(id))
    }

    /// The ledger gets only the groups that start now, since whatever is in it counts as a leak.
    async fn launch(&mut self) -> Result<(), String> {
        let mut ready = self.ready();
        // Those that others wait for go first, so that the run does not end on one long chain.
        ready.sort_by_key(|id| self.doomed[id].depth);
        ready.truncate(MAX_RUNNING - self.running.len());
        let intents: Vec<_> = (ready.iter())
            .filter(|id| self.doomed[id].recorded.is_none())
            .map(|id| Intent {
                group: id.clone(),
                roles: self.roles.claim(id, &self.infra_ids_in_use),
            })
            .collect();
        if !intents.is_empty() {
            let written = self.sweep.fleet.record_intent(&intents).await;
            written.map_err(|error| format!("cannot write the ledger: {error}"))?;
        }
        for Intent { group, roles } in intents {
            self.doomed
                .entry(group)
                .and_modify(|doomed| doomed.recorded = Some(roles));
        }
        for id in ready {
            let Some(doomed) = self.doomed.get_mut(&id) else {
                continue;
            };
            doomed.stage = Stage::Running;
            let roles = doomed.recorded.replace(Vec::new()).unwrap_or_default();
            if roles.is_empty() {
                self.start(id);
            } else {
                roles
                    .iter()
                    .for_each(|id| self.log.start(Item::resource(id)));
                self.running
                    .spawn(delete_roles(self.sweep.arm.clone(), id, roles));
            }
        }
        Ok(())
    }

    fn start(&mut self, group: ArmId) {
        self.log.start(Item::resource(&group));
        let created = self.doomed.get(&group).and_then(|doomed| doomed.created);
        let arm = self.sweep.arm.clone();
        self.running
            .spawn(delete_group(arm, group, created, self.gone));
    }

    async fn collect(&mut self) {
        let mut next = self.running.join_next().await;
        if !self.running.is_empty() {
            sleep(BATCH_PAUSE).await;
        }
        while let Some(joined) = next {
            // A task that died leaves its group reported as begun and not confirmed.
            if let Ok(attempt) = joined {
                self.note(attempt);
            }
            next = self.running.try_join_next();
        }
        // What could not be closed now goes with the next batch.
        self.close_intents().await.ok();
    }

    fn note(&mut self, attempt: Attempt) {
        match attempt {
            Attempt::Roles { group, results } => {
                for (role, result) in results {
                    let item = Item::resource(&role);
                    self.to_close.extend(result.is_ok().then_some(role));
                    let outcome = result.map_or_else(Outcome::left, |()| Outcome::Deleted);
                    self.log.settle(item, outcome);
                }
                self.start(group);
            }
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

    fn mark_gone(&mut self, id: &ArmId) {
        self.gone += 1;
        self.log.settle(Item::resource(id), Outcome::Deleted);
        if let Some(doomed) = self.doomed.remove(id) {
            self.sweep.surveyor.proved_gone(id, doomed.created);
            self.to_close.extend(doomed.recorded.map(|_| id.clone()));
        }
    }

    fn spare(&mut self, id: &ArmId, reason: Keep) {
        self.log.settle(Item::resource(id), reason.clone().into());
        self.kept.insert(id.clone(), reason);
        if let Some(roles) = self.doomed.remove(id).and_then(|doomed| doomed.recorded) {
            self.to_close.extend(roles.into_iter().chain([id.clone()]));
        }
    }

    /// Accounts for the groups that never had their turn.
    fn spare_untried(&mut self) {
        let untried = self
            .doomed
            .iter()
            .filter(|(_, d)| d.stage == Stage::Waiting && !d.retried);
        let reasons: Vec<_> = untried
            .map(|(id, doomed)| {
                let error = "the phase failed before its turn".into();
                (
                    id.clone(),
                    self.blocker(doomed)
                        .map_or(Keep::Unverified { error }, Keep::behind),
                )
            })
            .collect();
        for (id, reason) in reasons {
            self.spare(&id, reason);
        }
    }

    async fn close_intents(&mut self) -> Result<(), String> {
        if !self.to_close.is_empty() {
            let closed = self.sweep.fleet.close_intent(&self.to_close).await;
            closed.map_err(|error| format!("cannot close entries in the ledger: {error}"))?;
            self.to_close.clear();
        }
        Ok(())
    }
}
