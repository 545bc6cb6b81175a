//! Finds the orphaned groups, and keeps that decision up to date while they are deleted.

mod deleting;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use downshift_core::azure::sweep::{Group, Keep, Verdict, plan_groups};
use downshift_core::azure::{ArmId, types};
use downshift_core::resource::CloudId;
use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::contents::{Contents, Wildcard, inspect};
use super::report::Log;
use super::roles::IngressRoles;
use super::survey::{PARALLEL_READS, Survey};
use super::{Fleet, Intent, Item, OrphanedRole, Outcome, Sweep};
use crate::ArmResource;

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Waiting,
    Running,
    /// Something uses it. Worth one more try if more groups have gone than had at its start.
    Pinned {
        gone_before: usize,
    },
    Failed,
}

#[derive(Default)]
struct Doomed {
    after: BTreeSet<ArmId>,
    created: Option<Timestamp>,
    stage: Stage,
    retried: bool,
    /// Why it should stay, by what was read since its deletion began.
    objection: Option<Keep>,
    /// Its role assignments that have yet to be tried; set once they and the group are in the ledger.
    recorded: Option<Vec<OrphanedRole>>,
}

struct Run<'r, 'a, F> {
    sweep: &'r mut Sweep<'a, F>,
    log: &'r Log<'r>,
    doomed: BTreeMap<ArmId, Doomed>,
    /// A group once kept stays kept for this run.
    kept: BTreeMap<ArmId, Keep>,
    /// What each group's locks and manager had to say.
    inspected: BTreeMap<ArmId, Option<Keep>>,
    contents: Contents,
    /// The records that point at each group's addresses.
    wildcards: BTreeMap<ArmId, Vec<Wildcard>>,
    /// The roles that stay for other clusters.
    shared: HashSet<ArmId>,
    gone: usize,
    roles: IngressRoles,
    infra_ids_in_use: HashSet<String>,
    /// Once this is set nothing new starts, but what Azure has accepted is seen through.
    failure: Option<String>,
    to_open: Vec<Intent>,
    to_close: Vec<ArmId>,
}

pub(super) async fn sweep<F: Fleet>(sweep: &mut Sweep<'_, F>, log: &Log<'_>) -> Result<(), String> {
    let mut run = Run {
        sweep,
        log,
        doomed: BTreeMap::new(),
        kept: BTreeMap::new(),
        inspected: BTreeMap::new(),
        contents: Contents::default(),
        wildcards: BTreeMap::new(),
        shared: HashSet::new(),
        gone: 0,
        roles: IngressRoles::default(),
        infra_ids_in_use: HashSet::new(),
        failure: None,
        to_open: Vec::new(),
        to_close: Vec::new(),
    };
    let survey = run.plan().await?;
    run.read_roles(&survey).await?;
    if run.sweep.settings.dry_run {
        return run.pretend(&survey).await;
    }
    let mut run = deleting::delete_all(run, survey).await;
    run.spare_untried();
    let written = run.close_intents().await;
    run.failure.map_or(written, Err)
}

impl<F: Fleet> Run<'_, '_, F> {
    async fn plan(&mut self) -> Result<Survey, String> {
        let mut survey = self.sweep.surveyor.survey().await?;
        let mut has_listed = false;
        loop {
            let verdicts = self.decide(&survey);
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
            let dooms = |verdict: &Verdict| matches!(verdict, Verdict::Delete { .. });
            let (arm, settings) = (self.sweep.arm, self.sweep.settings);
            if !has_listed && self.contents.is_stale() && verdicts.values().any(dooms) {
                self.contents = Contents::read(arm, &settings.subscription).await?;
                has_listed = true;
                continue;
            }
            if unchecked.is_empty() {
                self.adopt(&survey, verdicts);
                return Ok(survey);
            }
            self.inspect(unchecked, &survey).await;
            if self.sweep.surveyor.is_stale(&survey) {
                survey = self.sweep.surveyor.survey().await?;
            }
        }
    }

    async fn inspect(&mut self, groups: Vec<ArmResource>, survey: &Survey) {
        let (arm, settings) = (self.sweep.arm, self.sweep.settings);
        (self
            .contents
            .read_wildcards(arm, settings, &survey.clusters, &groups))
        .await;
        let contents = &self.contents;
        let inspections = stream::iter(groups).map(|group| async move {
            let obstacle = inspect(arm, &group).await;
            let wildcards = contents.pointing_into(arm, &group.id).await;
            (group.id, obstacle, wildcards)
        });
        let findings: Vec<_> = inspections.buffer_unordered(PARALLEL_READS).collect().await;
        for (id, obstacle, wildcards) in findings {
            let of_records = match wildcards {
                Ok(wildcards) => {
                    let protected = wildcards.iter().find(|(_, record)| record.is_protected);
                    let resource =
                        protected.map(|(_, record)| format!("the address of {}", record.name));
                    self.wildcards.insert(id.clone(), wildcards);
                    resource.map(|resource| Keep::HoldsProtected { resource })
                }
                Err(error) => Some(Keep::Unverified {
                    error: format!("a DNS record may point at its addresses: {error}"),
                }),
            };
            self.inspected.insert(id, obstacle.or(of_records));
        }
    }

    /// A group goes only with all that goes with it or before it.
    fn unapproved(&self, group: &ArmId) -> Option<Keep> {
        let settings = self.sweep.settings;
        settings.approval.as_ref()?;
        let wildcards = self.wildcards.get(group).into_iter().flatten();
        let records = wildcards.map(|(zone, it)| CloudId::parse(&Item::record(zone, it).id));
        let along = Vec::from_iter(self.contents.ids(group).iter().cloned().chain(records));
        settings.unapproved(&group.clone().into(), &along)
    }

    fn decide(&self, survey: &Survey) -> BTreeMap<ArmId, Verdict> {
        let settings = self.sweep.settings;
        let only = settings.only_groups.as_ref();
        let unasked = |id| only.is_some_and(|only| !only.contains(id));
        let groups = survey.groups.values().map(|group| Group {
            id: group.id.clone(),
            created: group.created,
            obstacle: (group.protection().map(|_| Keep::Protected))
                .or_else(|| unasked(&group.id).then_some(Keep::NotInLedger))
                .or_else(|| self.kept.get(&group.id).cloned())
                .or_else(|| self.contents.obstacle(&group.id, &survey.clusters))
                .or_else(|| self.inspected.get(&group.id)?.clone())
                .or_else(|| self.unapproved(&group.id)),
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
            if let Some(running) = self.doomed.get_mut(&id).filter(|it| is_running(it)) {
                running.objection = match verdict {
                    Verdict::Keep(reason) => Some(reason),
                    Verdict::Delete { .. } => None,
                };
                continue;
            }
            match verdict {
                _ if self.kept.contains_key(&id) => {}
                Verdict::Keep(reason) => self.spare(&id, reason),
                Verdict::Delete { after, .. } => {
                    let contents = self.contents.listed(&id);
                    self.log.queue(Item {
                        contents,
                        ..Item::resource(&id)
                    });
                    let new = Doomed {
                        created: survey.groups.get(&id).and_then(|group| group.created),
                        ..Doomed::default()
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

    /// A role is found by its group's name, so no group may go before the roles are known. They lie on
    /// the group that the user names, and on those of the clusters' public zones.
    async fn read_roles(&mut self, survey: &Survey) -> Result<(), String> {
        let settings = self.sweep.settings;
        let sites = survey.clusters.iter().flat_map(|it| &it.site);
        let zones = sites
            .flat_map(|site| &site.zones)
            .filter(|it| it.is_a(types::PUBLIC_ZONE));
        let stated = zones
            .map(ArmId::group_id)
            .filter(|it| survey.groups.contains_key(it));
        // A role's name minds the case of its group's, so each spelling counts.
        let mut scopes = Vec::from_iter(settings.dns_zone_group.iter().cloned().chain(stated));
        scopes.sort_by(|a, b| a.as_str().cmp(b.as_str()));
        scopes.dedup_by(|a, b| a.as_str() == b.as_str());
        for scope in scopes.iter().filter(|_| !self.doomed.is_empty()) {
            let read = self.roles.read(self.sweep.arm, scope).await;
            read.map_err(|error| {
                format!(
                    "cannot list the role assignments on {}: {error}",
                    scope.name()
                )
            })?;
        }
        Ok(())
    }

    /// Whether a role stays for a cluster that uses it, in which case the ledger now says so.
    async fn leave_if_shared(
        &mut self,
        role: &OrphanedRole,
        survey: &Survey,
    ) -> Result<bool, String> {
        let objection = self.roles.objection(self.sweep.arm, role, &survey.clusters);
        let Some(why) = objection.await else {
            return Ok(false);
        };
        if !self.sweep.settings.dry_run {
            let written = self.sweep.fleet.leave_for_others(role, &why).await;
            written.map_err(|error| format!("cannot write the ledger: {error}"))?;
        }
        self.log
            .settle(Item::resource(&role.id), Keep::SharedRole { why }.into());
        self.shared.insert(role.id.clone());
        Ok(true)
    }

    /// The roles that go with a group.
    async fn claim_roles(
        &mut self,
        group: &ArmId,
        survey: &Survey,
    ) -> Result<Vec<OrphanedRole>, String> {
        let mut roles = Vec::new();
        for role in self.roles.claim(group, &self.infra_ids_in_use) {
            if !self.leave_if_shared(&role, survey).await? {
                roles.push(role);
            }
        }
        Ok(roles)
    }

    async fn pretend(&mut self, survey: &Survey) -> Result<(), String> {
        let groups: Vec<_> = self.doomed.keys().cloned().collect();
        for group in &groups {
            let roles = self.claim_roles(group, survey).await?;
            let ids = roles.iter().map(|it| &it.id).chain([group]);
            let wildcards = self.wildcards.get(group).into_iter().flatten();
            let records = wildcards.map(|(zone, record)| Item::record(zone, record));
            for item in records.chain(ids.map(Item::resource)) {
                self.log.settle(item, Outcome::WouldDelete);
            }
        }
        self.sweep.surveyor.assume_gone(&[], &groups);
        Ok(())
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
            self.to_close
                .extend(roles.into_iter().map(|it| it.id).chain([id.clone()]));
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
            // Nothing showed that it should stay, so this does not close an earlier run's entry.
            self.doomed.remove(&id);
            self.spare(&id, reason);
        }
    }

    async fn close_intents(&mut self) -> Result<(), String> {
        // An entry must not be opened after it was closed.
        self.open_intents().await;
        if !self.to_close.is_empty() {
            let closed = self.sweep.fleet.close_intent(&self.to_close).await;
            closed.map_err(|error| format!("cannot close entries in the ledger: {error}"))?;
            self.to_close.clear();
        }
        Ok(())
    }
}
