//! The loop, stopped after the plan. It reads the cloud and writes nothing anywhere.

use std::collections::BTreeSet;

use downshift_core::cloud::{Findings, GuestCleanup, Survey};
use downshift_core::diagnosis::{self, Cause, Clock};
use downshift_core::ledger::Record;
use downshift_core::model::ClusterName;
use downshift_core::plan::{self, Action, CleanupTask, Refusal, Situation, Step};
use downshift_core::resource::CloudId;
use downshift_core::view::View;
use downshift_kube::{ApiServer, KubeError};
use downshift_schedule::Rank;
use parking_lot::Mutex;
use serde::Serialize;

use crate::clouds::Connection;
use crate::settle::Settler;
use crate::{Engine, Job, Kept, Leak};

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    #[serde(flatten)]
    pub cluster: ClusterName,
    #[serde(rename = "infraID")]
    pub infra_id: String,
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
    /// What the cloud said.
    #[serde(skip)]
    pub findings: Findings,
}

impl Preview {
    pub fn skipped(cluster: &downshift_core::model::Identity, why: Option<String>) -> Self {
        Self {
            cluster: cluster.name.clone(),
            infra_id: cluster.infra_id.clone(),
            skipped: why,
            causes: Vec::new(),
            steps: Vec::new(),
            stops_at: None,
            left_by_force: Vec::new(),
            data_deleted_with_groups: Vec::new(),
            kept: None,
            is_only_above: false,
            findings: Findings::default(),
        }
    }
}

impl<K: ApiServer> Engine<K> {
    pub async fn preview(&self, job: &Job) -> Result<Preview, KubeError> {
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
            return Ok(Preview::skipped(&job.cluster, Some(refusal.to_string())));
        }
        let connection = Connection::signed_in(&*self.clouds, &job.cluster).await;
        let sees_machines = connection.sees_machines == Some(true);
        let overrides_hold = job.overrides_hold(stored.as_ref());
        let is_going = !view.is_live() || job.policy.destroy.is_some();
        let survey = match connection.cloud_of_machines().filter(|_| is_going) {
            Some(cloud) => self.survey(cloud, &view, overrides_hold).await?,
            None => Survey::default(),
        };
        if let Some(hold) = survey.hold().map(|it| Refusal::Held(it.in_view(&view))) {
            return Ok(Preview::skipped(&job.cluster, Some(hold.to_string())));
        }
        let mut record = stored.unwrap_or_else(|| {
            Record::open(job.cluster.clone(), view.deleting_since().unwrap_or(now))
        });
        (record.held, record.protected) = (false, false);
        if let Some((infrastructure, intent)) =
            self.to_destroy(job, &job.cluster, Some(&record)).await?
        {
            record.set_out_to_destroy(infrastructure, intent);
        }
        record.observe(&view, sees_machines, now);
        record.hold_overridden = overrides_hold;
        if job.destroys_guest() {
            record.add_guest(&view);
        }
        for object in view.objects() {
            record.take_reports(object, false);
        }
        if record.guest_cleanup() == GuestCleanup::Unfinished {
            record.add(survey.attached_volumes);
        }

        let findings = Mutex::new(Findings::default());
        if let Some(cloud) = connection.cloud() {
            let before = record.clone();
            let settler = Settler {
                cluster: &job.cluster,
                ..Settler::new(self, cloud, &before, &findings)
            };
            let home = job.cluster.rules().home(&job.cluster).map(|home| {
                record
                    .entry(&home.id)
                    .map_or(home, |entry| entry.resource.clone())
            });
            settler.inspect(Vec::from_iter(home.clone())).await;
            // What goes with a doomed group need not be read one by one.
            let doomed = home
                .map(|home| home.id)
                .filter(|id| record.entry(id).is_some() && findings.lock().is_deletable(id));
            let resources = record.entries.iter().map(|entry| &entry.resource);
            let resources = resources.filter(|it| doomed.is_none() || it.id.container() != doomed);
            let discovered = settler.inspect(resources.cloned().collect()).await;
            record.add(discovered);
        }

        let clock = Clock {
            now,
            stall_after: job.stall_after,
            watch: None,
        };
        let mut findings = findings.into_inner();
        findings.doubt = survey.doubt;
        let mut forecast = plan::forecast(
            &Situation {
                view: &view,
                policy: &job.policy,
                clock,
                receipt: None,
                findings: &findings,
                no_cloud: connection.why_none(),
                tasks_done: &BTreeSet::new(),
            },
            Some(record.clone()),
        );
        let is_dns = |step: &&mut Step| {
            matches!(
                step.action,
                Some(Action::CleanupTask(CleanupTask::DnsRecords))
            )
        };
        if let Some((step, cloud)) = forecast
            .steps
            .iter_mut()
            .find(is_dns)
            .zip(connection.cloud())
        {
            let found = self.remove_dns_records(cloud, &job.cluster, &record, true);
            let found = found.await.map(|records| {
                let doomed = records.into_iter().filter(|it| it.kept.is_none());
                Vec::from_iter(doomed.map(|it| it.name)).join(", ")
            });
            step.summary += &format!(" ({})", found.unwrap_or_else(|why| why));
        }
        let deleted = forecast.steps.iter().flat_map(|step| match &step.action {
            Some(Action::Settle(resources)) => resources.as_slice(),
            _ => &[],
        });
        let data = BTreeSet::from_iter(deleted.flat_map(|it| findings.data_in(&it.id)).cloned());
        Ok(Preview {
            data_deleted_with_groups: data.into_iter().collect(),
            causes: diagnosis::diagnose(&view, clock).causes,
            steps: forecast.steps,
            stops_at: forecast.stops_at,
            left_by_force: forecast
                .left_by_force
                .iter()
                .map(|entry| Leak::of(&job.cluster.name, entry))
                .collect(),
            findings,
            ..Preview::skipped(&job.cluster, None)
        })
    }
}
