//! What a run's rounds share, and how one round's steps are carried out, side by side.

use std::collections::BTreeSet;
use std::sync::Arc;

use downshift_core::approval::Reach;
use downshift_core::cloud::{DnsRecord, Findings, Verdict};
use downshift_core::diagnosis::Cause;
use downshift_core::ledger::{Entry, FROM_THE_COPY, Receipt, Record};
use downshift_core::model::{Identity, Layer, names};
use downshift_core::plan::{Action, Change, CleanupTask, Rung, Step};
use downshift_core::resource::Resource;
use downshift_kube::{ApiServer, KubeError, Page, Written};
use downshift_schedule::{Grace, Rank, Vigil};
use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::patience::Patience;
use crate::clouds::Connection;
use crate::outcome::{Event, Kept, Stripped};
use crate::settle::{Intent, Settler};
use crate::{Ending, Engine, Job, Outcome, Reporter};

const PARALLEL_WRITES: usize = 8;
/// Even past its deadline a run gives the cloud this long to answer, so that it can say what is wrong.
const LEAST_CLOUD_TIME: SignedDuration = SignedDuration::from_secs(30);

pub struct Case<'e, K> {
    pub engine: &'e Engine<K>,
    pub job: &'e Job,
    reporter: &'e dyn Reporter,
    /// The run that began first goes first, so that it is in the cloud while later ones are read.
    pub rank: Rank,
    /// As of the latest read: an infraID can be filled in after the job was made.
    pub cluster: Mutex<Identity>,
    pub connection: Mutex<Connection>,
    pub page: Page,
    pub findings: Mutex<Findings>,
    pub tasks_done: Mutex<BTreeSet<CleanupTask>>,
    pub outcome: Mutex<Outcome>,
    pub patience: Mutex<Patience>,
    pub groups_done: Notify,
    /// The write that admission last refused, until one to that object gets through.
    pub refused: Mutex<Option<Cause>>,
    teardown_began: Mutex<Option<Timestamp>>,
    vigil: Arc<Vigil>,
}

/// A round's steps in the cloud.
pub struct Work(Vec<Step>);

impl Work {
    pub fn take(steps: &mut Vec<Step>) -> Self {
        let is_in_cloud =
            |it: &mut Step| matches!(it.action, Some(Action::Inspect(_) | Action::Settle(_)));
        Self(steps.extract_if(.., is_in_cloud).collect())
    }

    pub fn first(&self) -> Option<&Step> {
        self.0.first()
    }

    pub fn deletes_groups(steps: &[Step]) -> bool {
        steps.iter().any(|step| matches!(&step.action, Some(Action::Settle(all)) if all.iter().any(Resource::takes_minutes)))
    }
}

/// Makes one step of those that record resources. Each write carries the whole record, so one for
/// each of a large cluster's machines would take longer than releasing them.
fn record_together(steps: &mut Vec<Step>, may_join: impl Fn(&Step) -> bool) {
    let records = |it: &mut Step| matches!(it.action, Some(Action::Record(_))) && may_join(it);
    let joined = steps.extract_if(.., records).reduce(|mut first, next| {
        if let (Some(Action::Record(all)), Some(Action::Record(more))) =
            (&mut first.action, next.action)
        {
            all.extend(more);
        }
        first
    });
    steps.splice(..0, joined);
}

impl<'e, K: ApiServer> Case<'e, K> {
    pub fn new(engine: &'e Engine<K>, job: &'e Job, reporter: &'e dyn Reporter) -> Self {
        let started = engine.now();
        Self {
            engine,
            job,
            reporter,
            rank: Rank::last(),
            cluster: Mutex::new(job.cluster.clone()),
            connection: Mutex::new(Connection::new(&*engine.clouds, &job.cluster)),
            page: engine.ledger.page(&job.cluster),
            findings: Mutex::default(),
            tasks_done: Mutex::default(),
            outcome: Mutex::new(Outcome {
                started,
                ..Outcome::new(&job.cluster, Ending::Interrupted, String::new())
            }),
            patience: Mutex::new(Patience::new(job, started)),
            groups_done: Notify::new(),
            refused: Mutex::default(),
            teardown_began: Mutex::default(),
            vigil: Arc::new(Vigil::new(Grace(job.policy.grace.unsigned_abs()))),
        }
    }

    pub fn cluster(&self) -> Identity {
        self.cluster.lock().clone()
    }

    pub fn connection(&self) -> Connection {
        self.connection.lock().clone()
    }

    pub fn report(&self, event: Event) {
        self.reporter.report(&self.cluster.lock(), event);
    }

    pub async fn read_ahead(&self) {
        let connection = self.connection();
        if let Some((cloud, teardown)) = connection.cloud().zip(self.job.teardown.as_ref()) {
            // Once begun it must not wait long, since others may come to need the same answer.
            self.rank
                .scope(cloud.read_ahead(&self.cluster(), &teardown.choices))
                .await;
        }
    }

    /// The run's time stands still from this call until the future ends.
    pub fn delete_groups(&self, work: Work) -> impl Future<Output = ()> {
        self.patience.lock().paused_since = Some(self.engine.now());
        async {
            let gone = || self.findings.lock().absences();
            let before = gone();
            let ended = match self.job.teardown.as_ref().and_then(|it| it.time_limit) {
                Some(limit) => self.ask_cloud_within(limit, work).await,
                None => self.ask_cloud(work).await,
            };
            let saw_any_go = gone() > before;
            self.patience.lock().resume(self.engine.now(), saw_any_go);
            if ended {
                self.groups_done.notify_one();
            }
        }
    }

    /// `limit` is for all of a run's attempts together. What is left then counts as tried.
    async fn ask_cloud_within(&self, limit: SignedDuration, work: Work) -> bool {
        let now = self.engine.now();
        let spent = now.duration_since(*self.teardown_began.lock().get_or_insert(now));
        let left = (limit - spent).try_into().ok();
        if let Some(left) = left
            && let Ok(ended) = timeout(left, self.ask_cloud(work)).await
        {
            return ended;
        }
        let why = format!("the {limit:#} for deleting the infrastructure ran out");
        let receipt = self.page.receipt().await;
        let mut findings = self.findings.lock();
        for Entry { resource, .. } in receipt.iter().flat_map(|it| it.record().open_entries()) {
            if resource.is_infrastructure() && !findings.is_final(&resource.id) {
                findings.tried(
                    resource.id.clone(),
                    Verdict::Unknown(why.clone()),
                    self.engine.now(),
                );
            }
        }
        true
    }

    /// Returns whether anything came of it.
    pub async fn execute(&self, mut steps: Vec<Step>) -> Result<bool, KubeError> {
        let receipt = self.page.receipt().await;
        let work = Work::take(&mut steps);
        record_together(&mut steps, |it| !self.engine.is_unapproved(it));
        let asks_cloud = !work.0.is_empty();
        let kube_steps = Vec::from_iter(steps.iter().filter(|step| step.action.is_some()));
        let writes = async {
            // DNS records wait for the zone's quota, and not for the API server.
            let is_dns = |step: &Step| {
                matches!(
                    step.action,
                    Some(Action::CleanupTask(CleanupTask::DnsRecords))
                )
            };
            let _slot = match kube_steps.iter().copied().all(is_dns) {
                true => None,
                false => Some(self.engine.slots.enter(self.rank).await),
            };
            let writes: Vec<_> = kube_steps
                .iter()
                .map(|step| self.write_and_note(step, receipt.as_ref()))
                .collect();
            stream::iter(writes)
                .buffer_unordered(PARALLEL_WRITES)
                .collect::<Vec<_>>()
                .await
        };
        let allowed = {
            let patience = self.patience.lock();
            let is_timed =
                self.job.gives_up && !patience.torn_down && self.job.policy.ceiling != Rung::Force;
            let left = patience.deadline.duration_since(self.engine.now());
            is_timed.then(|| left.max(LEAST_CLOUD_TIME).unsigned_abs())
        };
        let cloud = async {
            match allowed {
                _ if !asks_cloud => Ok(false),
                Some(allowed) => timeout(allowed, self.ask_cloud(work)).await,
                None => Ok(self.ask_cloud(work).await),
            }
        };
        let (mut written, asked) = tokio::join!(writes, cloud);
        self.patience.lock().has_cut_cloud_off |= asked.is_err();
        // A failure that will not pass must not hide behind one that may.
        written.sort_by_key(|it| it.as_ref().is_err_and(KubeError::is_transient));
        let written: Vec<_> = written.into_iter().collect::<Result<_, _>>()?;
        Ok(asked != Ok(false) || written.contains(&Written::Applied))
    }

    fn note_action(&self, step: &Step) {
        self.report(Event::Acted(step));
        self.patience.lock().has_repaired |= step.rung == Rung::Repair;
        let mut outcome = self.outcome.lock();
        outcome.rung = outcome.rung.max(step.rung);
        let stripped = step.third_party.clone().map(|finalizer| Stripped {
            object: step.object.clone(),
            finalizer,
        });
        outcome.third_party_finalizers.extend(stripped);
    }

    /// Returns false if a hold or a protection cut it short.
    async fn ask_cloud(&self, Work(steps): Work) -> bool {
        let (connection, cluster) = (self.connection(), self.cluster());
        let (Some(cloud), Some(receipt)) = (connection.cloud(), self.page.receipt().await) else {
            return true;
        };
        let batch = |step: &Step| match &step.action {
            Some(Action::Settle(resources)) => {
                self.report(Event::Acted(step));
                Some((resources.clone(), Intent::Delete))
            }
            Some(Action::Inspect(resources)) => Some((resources.clone(), Intent::Inspect)),
            _ => None,
        };
        let on_deleted = |resource: &Resource| {
            self.report(Event::Deleted(resource));
            let contents = self.findings.lock().contents_of(&resource.id).to_vec();
            let mut outcome = self.outcome.lock();
            outcome.deleted_with_groups.extend(contents);
            outcome.rung = outcome.rung.max(Rung::Finish);
            outcome.credit(&resource.id);
        };
        let settler = Settler {
            cluster: &cluster,
            rank: self.rank,
            vigil: self.vigil.clone(),
            page: Some(&self.page),
            blank: &self.blank(receipt.record()),
            on_deleted: &on_deleted,
            ..Settler::new(self.engine, cloud, receipt.record(), &self.findings)
        };
        let work = async {
            settler
                .settle(steps.iter().filter_map(batch).collect())
                .await
        };
        (self
            .engine
            .unless_withheld(&cluster, &self.job.policy, work)
            .await)
            .is_some()
    }

    /// What to start from if the ledger no longer has the record that this run `read`.
    pub fn blank(&self, read: &Record) -> Record {
        match self.job.teardown {
            Some(_) => read.clone(),
            None => read.without_destroy(),
        }
    }

    async fn write_and_note(
        &self,
        step: &Step,
        receipt: Option<&Receipt>,
    ) -> Result<Written, KubeError> {
        let written = self.write(step, receipt).await;
        match &written {
            Ok(Written::Applied) => self.note_admitted(&step.object),
            Ok(Written::Stale | Written::Unconfirmed) => {}
            // The same write comes again in its turn, and is reported then.
            Err(_) if step.is_shortcut => {
                self.patience.lock().shortcut_failed = true;
                return Ok(Written::Stale);
            }
            Err(error) => self.note_refusal(&step.object, error),
        }
        written
    }

    async fn write(&self, step: &Step, receipt: Option<&Receipt>) -> Result<Written, KubeError> {
        let kube = &self.engine.kube;
        if self.engine.is_unapproved(step) {
            let why = format!("the plan does not say to {}; plan again", step.summary);
            return Err(KubeError::Rejected(why));
        }
        let written = match (&step.action, receipt) {
            (Some(Action::Write(object, change)), _) => {
                if object.layer() == Layer::Namespace && matches!(change, Change::Delete) {
                    self.spare_volumes(&object.name).await?;
                }
                downshift_kube::for_cluster(&self.cluster(), kube.write(object, change)).await?
            }
            (Some(Action::RecreateNamespace(name)), _) => {
                kube.recreate_control_plane_namespace(name).await?
            }
            (Some(Action::Record(resources)), Some(receipt)) => {
                self.page
                    .update(&self.blank(receipt.record()), |record| {
                        record.reopen(resources)
                    })
                    .await?;
                return Ok(Written::Applied);
            }
            (Some(Action::CleanupTask(task)), _) => {
                self.task(*task).await?;
                self.tasks_done.lock().insert(*task);
                self.report(Event::Acted(step));
                return Ok(Written::Applied);
            }
            _ => Written::Stale,
        };
        if written.may_have_landed() {
            self.note_action(step);
        }
        Ok(written)
    }

    /// Some clouds keep the guest's volumes in the namespace. As with a group, a destroy takes it whole.
    async fn spare_volumes(&self, namespace: &str) -> Result<(), KubeError> {
        let is_asked =
            self.job.policy.destroy.is_some() || self.engine.options.read().delete_guest_data;
        let connection = self.connection();
        let Some(cloud) = connection.cloud().filter(|_| !is_asked) else {
            return Ok(());
        };
        match cloud
            .volumes_in(namespace)
            .await
            .map_err(KubeError::Rejected)?
            .join(", ")
        {
            volumes if volumes.is_empty() => Ok(()),
            volumes => Err(KubeError::Rejected(format!(
                "namespace {namespace} holds the guest's volumes {volumes}; pass --delete-guest-data to delete \
                 them with it, or keep it by annotating the HostedCluster {}=true",
                names::SKIP_NAMESPACE_DELETION
            ))),
        }
    }

    async fn task(&self, task: CleanupTask) -> Result<(), KubeError> {
        let (kube, cluster) = (&self.engine.kube, &self.cluster());
        match task {
            CleanupTask::OperatorLeftovers => {
                let company = self.engine.deleting_company();
                kube.delete_operator_leftovers(cluster, &company).await
            }
            // They are labelled by infraID alone, so a twin's would look the same.
            CleanupTask::CliSecrets if self.engine.owner(cluster).await?.twin().is_some() => Ok(()),
            CleanupTask::CliSecrets => kube.delete_cli_secrets(cluster).await,
            CleanupTask::DnsRecords => self.remove_dns_records().await.map_err(KubeError::Rejected),
        }
    }

    async fn remove_dns_records(&self) -> Result<(), String> {
        let (cloud, cluster) = (self.connection().cloud?, self.cluster());
        let Some(receipt) = self.page.receipt().await else {
            return Ok(());
        };
        if receipt.record().restored {
            return Err(FROM_THE_COPY.to_owned());
        }
        let reach = (self.engine.approval.get()).map_or(Reach::All, |it| Reach::Within(it));
        let removed = (self.engine).remove_dns_records(&*cloud, &cluster, receipt.record(), reach);
        let records = removed.await?;
        let mut outcome = self.outcome.lock();
        for DnsRecord {
            id: resource, kept, ..
        } in records
        {
            match kept {
                Some(reason) => outcome.kept.push(Kept { resource, reason }),
                None => outcome.deleted.push(resource),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use downshift_core::model::{Kind, Object};
    use downshift_core::resource::{CloudId, Role};
    use serde_json::json;

    use super::*;

    #[test]
    fn the_machines_of_one_round_are_recorded_in_one_write() {
        let machine = json!({"metadata": {"namespace": "n", "name": "m", "uid": "1"}});
        let machine = Object::of_kind(Kind::MACHINE, &machine).unwrap();
        let step = |name: &str| {
            let resource = Resource::new(
                CloudId::Opaque(name.to_owned()),
                Role::UNVERIFIABLE,
                "m",
                None,
            );
            let action = Some(Action::Record(vec![resource]));
            Step {
                rung: Rung::Force,
                object: machine.reference(),
                summary: name.to_owned(),
                passed_over: Vec::new(),
                third_party: None,
                blocked: false,
                dead_end: None,
                is_shortcut: false,
                action,
            }
        };
        let mut steps = Vec::from(["a", "unapproved", "b", "c"].map(step));
        steps.push(Step {
            action: None,
            ..step("wait")
        });
        record_together(&mut steps, |it| it.summary != "unapproved");
        let count = |step: &Step| match &step.action {
            Some(Action::Record(all)) => all.len(),
            _ => 0,
        };
        assert_eq!(Vec::from_iter(steps.iter().map(count)), [3, 1, 0]);
    }
}
