//! The loop, stopped after the plan. It reads the cloud and writes nothing anywhere.

mod company;
mod planned;
mod prospects;

use std::collections::{BTreeSet, HashSet};

use downshift_core::approval::Reach;
use downshift_core::cloud::{Cloud, Findings, GuestCleanup};
use downshift_core::diagnosis::{self, Cause, Clock, Health};
use downshift_core::finalizer::Controller;
use downshift_core::ledger::Record;
use downshift_core::model::{ClusterName, Identity, Inventory};
use downshift_core::plan::{self, Action, CleanupTask, Refusal, Situation, Step};
use downshift_core::platform::{Teardown, all_guarded};
use downshift_core::resource::{CloudId, Resource, Role};
use downshift_core::view::View;
use downshift_kube::{ApiServer, KubeError};
use downshift_schedule::Rank;
use parking_lot::Mutex;
use serde::Serialize;

pub use self::company::Company;
use self::company::Foreseeing;
pub use self::planned::{Planned, Prospect};
use self::prospects::Prospects;
use crate::clouds::Connection;
use crate::settle::{Intent, Settler};
use crate::{Engine, Job, Kept, Leak};

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    #[serde(flatten)]
    pub cluster: ClusterName,
    #[serde(rename = "infraID")]
    pub infra_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// Why the cluster would be left alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
    pub causes: Vec<Cause>,
    pub steps: Vec<Step>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stops_at: Option<String>,
    pub left_by_force: Vec<Leak>,
    /// The volumes, snapshots and storage accounts in the groups that would be deleted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub data_deleted_with_groups: Vec<CloudId>,
    /// For a handover: what the cluster's objects name of all that would stay in the cloud.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<Vec<Kept>>,
    /// The plan ends above the HostedCluster, so the cloud was not asked.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_only_above: bool,
    /// A plan lists these once for all of its clusters.
    #[serde(skip)]
    pub resources: Vec<Planned>,
}

impl Preview {
    pub fn skipped(cluster: &Identity, why: Option<String>) -> Self {
        Self {
            cluster: cluster.name.clone(),
            infra_id: cluster.infra_id.clone(),
            uid: cluster.uid.clone(),
            skipped: why,
            causes: Vec::new(),
            steps: Vec::new(),
            stops_at: None,
            left_by_force: Vec::new(),
            data_deleted_with_groups: Vec::new(),
            kept: None,
            is_only_above: false,
            resources: Vec::new(),
        }
    }
}

/// All that a run would know before its first step.
struct Reading {
    inventory: Inventory,
    stored: Option<Record>,
    connection: Connection,
    /// As the run would write it, with all that the cloud led to.
    record: Record,
    findings: Findings,
    /// What the guest made, and nobody asked to go.
    unasked: Vec<CloudId>,
}

impl<K: ApiServer> Engine<K> {
    /// `Err` in `Ok` is why the cluster would be left alone.
    async fn read_for_plan(
        &self,
        job: &Job,
        around: &Foreseeing<'_, K>,
    ) -> Result<Result<Reading, Refusal>, KubeError> {
        let now = self.now();
        let mut inventory = self.excerpt(&job.cluster.name);
        let page = self.ledger.page(&job.cluster);
        let slot = self.slots.enter(Rank::last()).await;
        page.reload().await?;
        let terminating = View::new(&inventory, &job.cluster)
            .namespace()
            .filter(|o| o.is_deleting())
            .cloned();
        if let Some(namespace) = terminating {
            self.kube.scan(&mut inventory, &namespace.name).await;
        }
        drop(slot);

        let stored = page.receipt().await.map(|receipt| receipt.record().clone());
        let view = View::new(&inventory, &job.cluster).recalling(stored.as_ref());
        if let Some(refusal) = plan::refusal(&view, &job.policy, stored.as_ref(), now) {
            return Ok(Err(refusal));
        }
        let connection = Connection::signed_in(&*self.clouds, &job.cluster).await;
        let sees_machines = connection.sees_machines == Some(true);
        let overrides_hold = job.overrides_hold(stored.as_ref());
        let is_going = !view.is_live() || job.policy.destroy.is_some();
        let cloud = connection.cloud_of_machines().filter(|_| is_going);
        let survey =
            (self.survey(cloud, &view, &job.policy, stored.as_ref(), overrides_hold)).await?;
        if let Some(refusal) = plan::refusal_in_cloud(&view, &survey) {
            return Ok(Err(refusal));
        }
        let mut record = stored.clone().unwrap_or_else(|| {
            Record::open(job.cluster.clone(), view.deleting_since().unwrap_or(now))
        });
        (record.held, record.protected) = (false, false);
        record.restored &= !job.outdates_copy(&view);
        if let Some((infrastructure, intent)) =
            self.to_destroy(job, &job.cluster, Some(&record)).await?
        {
            record.drop_stand_in(&job.cluster);
            record.set_out_to_destroy(infrastructure, intent);
        }
        record.heed_withdrawal(&view);
        record.observe(&view, sees_machines, now);
        record.hold_overridden = overrides_hold;
        // A run opens this search only once the guest has gone.
        if job.destroys_guest() || (is_going && view.opted_in_to_guest_cleanup()) {
            record.add_guest(&view);
        }
        for object in view.objects() {
            record.take_reports(object, false);
        }
        let mut unasked = Vec::new();
        match record.guest_cleanup() {
            GuestCleanup::Unfinished => {
                record.add(survey.volumes);
                record.add(survey.collateral.stray_search(&view));
            }
            GuestCleanup::NotAsked if is_going => {
                unasked = [survey.made_by_guest, record.unasked_guest()].concat();
            }
            _ => {}
        }
        let mut findings = match connection.cloud() {
            Some(cloud) => inspect_all(around, cloud, &view, &mut record).await,
            None => Findings::default(),
        };
        (findings.doubt, findings.collateral) = (survey.doubt, survey.collateral);
        Ok(Ok(Reading {
            inventory,
            stored,
            connection,
            record,
            findings,
            unasked,
        }))
    }

    /// What the cloud says of the cluster's resources. `Err` in `Ok` is why it was not asked.
    pub async fn findings(&self, job: &Job) -> Result<Result<Findings, Refusal>, KubeError> {
        let alone = Company::default();
        let read = self.read_for_plan(job, &alone.around(self)).await?;
        Ok(read.map(|it| it.findings))
    }

    pub async fn preview(&self, job: &Job, company: &Company<'_>) -> Result<Preview, KubeError> {
        let (cluster, around) = (&job.cluster, &company.around(self));
        let read = match self.read_for_plan(job, around).await? {
            Ok(read) => read,
            Err(refusal) => return Ok(Preview::skipped(cluster, Some(refusal.to_string()))),
        };
        let Reading {
            connection,
            record,
            findings,
            ..
        } = &read;
        let view = View::new(&read.inventory, cluster).recalling(read.stored.as_ref());
        let clock = Clock {
            now: self.now(),
            stall_after: job.stall_after,
            watch: None,
        };
        let situation = Situation {
            view: &view,
            policy: &job.policy,
            clock,
            receipt: None,
            findings,
            no_cloud: connection.why_none(),
            tasks_done: &BTreeSet::new(),
        };
        let mut forecast = plan::forecast(&situation, Some(record.clone()));
        let prospects = Prospects {
            view: &view,
            record,
            before: findings,
            forecast: &forecast,
            no_cloud: connection.why_none(),
            operator_runs: diagnosis::fitness_of(&view, Controller::Operator, &clock).health
                == Health::Running,
            only_pools_go: view.is_live() && job.policy.destroy.is_none(),
        };
        let mut resources = prospects.list(&read.unasked);
        if !prospects.only_pools_go {
            resources.extend(self.spared(job, &read, around).await?);
        }
        if let Some(cloud) = connection.cloud().filter(|_| job.teardown.is_some()) {
            if forecast.stops_at.is_none() {
                resources.extend(company.released_by(cluster, around).await);
            }
            resources.extend(self.plan_dns(cloud, record, &mut forecast.steps).await);
        }
        let is_in_group = |it: &&Planned| it.is_data && it.with_group.is_some();
        let data = resources.iter().filter(is_in_group);
        let left = forecast.left_by_force.iter();
        Ok(Preview {
            data_deleted_with_groups: data.map(|it| it.id.clone()).collect(),
            causes: diagnosis::diagnose(&view, clock).causes,
            left_by_force: left.map(|entry| Leak::of(&cluster.name, entry)).collect(),
            steps: forecast.steps,
            stops_at: forecast.stops_at,
            resources,
            ..Preview::skipped(cluster, None)
        })
    }

    /// The infrastructure that this job does not set out to delete.
    async fn spared(
        &self,
        job: &Job,
        read: &Reading,
        around: &Foreseeing<'_, K>,
    ) -> Result<Vec<Planned>, KubeError> {
        let (cluster, rules) = (&job.cluster, job.cluster.rules());
        let mut all = rules.infrastructure(&self.owner(cluster).await?, &Teardown::default());
        // What the controllers and the guest made is listed with the rest.
        let is_listed = |it: &Resource| {
            [Role::MACHINE_SEARCH, Role::GUEST_SEARCH].contains(&it.role)
                || read.record.entry(&it.id).is_some()
        };
        all.retain(|it| !is_listed(it));
        let findings = Mutex::new(read.findings.clone());
        match read.connection.cloud() {
            Some(cloud) => {
                let unread = |it: &&Resource| read.findings.verdict(&it.id).is_none();
                let single = all.iter().filter(unread).filter(|it| !it.is_search());
                let settler = Settler::new(around, cloud, &read.record, &findings);
                settler.inspect(single.cloned().collect()).await;
            }
            // Most of the others' names are guesses, which only the cloud can confirm.
            None => all.retain(|it| it.is_group() || it.is_search()),
        }
        Ok(prospects::spared(job, &all, &findings.into_inner()))
    }

    /// Names the records in the step that would delete them.
    async fn plan_dns(
        &self,
        cloud: &dyn Cloud,
        record: &Record,
        steps: &mut [Step],
    ) -> Vec<Planned> {
        let is_dns = |step: &&mut Step| {
            matches!(
                step.action,
                Some(Action::CleanupTask(CleanupTask::DnsRecords))
            )
        };
        let (Some(step), cluster) = (steps.iter_mut().find(is_dns), &record.cluster) else {
            return Vec::new();
        };
        let (names, planned) = match self
            .remove_dns_records(cloud, cluster, record, Reach::DryRun)
            .await
        {
            Ok(records) => {
                let doomed = records.iter().filter(|it| it.kept.is_none());
                let names = Vec::from_iter(doomed.map(|it| it.name.as_str())).join(", ");
                let planned = records.into_iter().map(|it| prospects::dns(cluster, it));
                (names, planned.collect())
            }
            Err(why) => {
                let zones = record.destroy.iter().flat_map(|it| &it.dns_zones);
                let unread =
                    |id: &CloudId| Planned::new(id.clone(), Prospect::Unverified, &why).of(cluster);
                (why.clone(), zones.map(unread).collect())
            }
        };
        step.summary += &format!(" ({names})");
        planned
    }
}

/// Asks about every entry, and adds what that brings to light.
async fn inspect_all<K: ApiServer>(
    around: &Foreseeing<'_, K>,
    cloud: &dyn Cloud,
    view: &View<'_>,
    record: &mut Record,
) -> Findings {
    let (cluster, before) = (view.cluster, record.clone());
    let findings = Mutex::new(Findings::default());
    let settler = Settler {
        cluster,
        guest_is_gone: true,
        ..Settler::new(around, cloud, &before, &findings)
    };
    let home = cluster.rules().home(cluster);
    let doomed = (home.as_ref()).and_then(|it| Some(record.entry(&it.id)?.resource.clone()));
    let mut unread = Vec::from_iter(doomed.clone().or(home));
    let mut asked = HashSet::new();
    loop {
        asked.extend(unread.iter().map(|it| it.id.clone()));
        // As in a run, what stays of the one kind does not keep the other from being tried.
        let (infrastructure, rest) = unread.into_iter().partition(Resource::is_infrastructure);
        let batches = vec![(rest, Intent::Inspect), (infrastructure, Intent::Inspect)];
        record.add(
            settler
                .settle(batches)
                .await
                .into_iter()
                .map(|(found, _)| found),
        );
        // What goes with a doomed group need not be read one by one.
        let findings = findings.lock();
        let group =
            (doomed.as_ref().map(|it| it.id.clone())).filter(|it| findings.is_deletable(it));
        let recorded = record.entries.iter().map(|entry| entry.resource.clone());
        unread = Vec::from_iter(recorded.chain(all_guarded(view)).filter(|it| {
            let goes_with_group = group.is_some() && it.id.container() == group;
            let is_new = !asked.contains(&it.id) && findings.verdict(&it.id).is_none();
            it.is_verifiable() && is_new && !goes_with_group
        }));
        if unread.is_empty() {
            return findings.clone();
        }
    }
}
