//! Carries out one round of steps, side by side.

use std::collections::BTreeMap;

use downshift_core::cloud::DnsRecord;
use downshift_core::ledger::Receipt;
use downshift_core::model::{Layer, names};
use downshift_core::plan::{Action, Change, CleanupTask, Rung, Step};
use downshift_core::resource::{Resource, Role};
use downshift_kube::{ApiServer, KubeError, Written};
use futures::future::join_all;
use futures::{StreamExt, stream};
use jiff::SignedDuration;

use crate::outcome::{Event, Kept, Stripped};
use crate::run::Run;
use crate::settle::{Intent, Settler};

const PARALLEL_WRITES: usize = 8;
/// Even past its deadline a run gives the cloud this long to answer, so that it can say what is wrong.
const LEAST_CLOUD_TIME: SignedDuration = SignedDuration::from_secs(30);

fn in_cloud(step: &Step) -> Option<(&[Resource], Intent)> {
    match step.action.as_ref()? {
        Action::Inspect(resources) => Some((resources, Intent::Inspect)),
        Action::Settle(resources) => Some((resources, Intent::Delete)),
        _ => None,
    }
}

impl<K: ApiServer> Run<'_, K> {
    /// Returns whether anything came of it.
    pub(crate) async fn execute(&mut self, steps: Vec<Step>) -> Result<bool, KubeError> {
        let started = self.engine.now();
        let receipt = self.page.receipt().await;
        let (cloud_steps, kube_steps): (Vec<_>, Vec<_>) = steps
            .iter()
            .filter(|step| step.action.is_some())
            .partition(|step| in_cloud(step).is_some());
        let deletes_group = |(resources, intent): (&[Resource], Intent)| {
            intent == Intent::Delete && resources.iter().any(|resource| resource.role.is_group())
        };
        let on_groups = cloud_steps
            .iter()
            .filter_map(|step| in_cloud(step))
            .any(deletes_group);

        let writes = async {
            // DNS records wait for the zone's quota, and not for the API server.
            let is_dns = |step: &&Step| {
                matches!(
                    step.action,
                    Some(Action::CleanupTask(CleanupTask::DnsRecords))
                )
            };
            let _slot = match kube_steps.iter().all(is_dns) {
                true => None,
                false => Some(self.engine.slots.acquire().await),
            };
            let writes: Vec<_> = kube_steps
                .iter()
                .map(|step| self.write(step, receipt.as_ref()))
                .collect();
            stream::iter(writes)
                .buffer_unordered(PARALLEL_WRITES)
                .collect::<Vec<_>>()
                .await
        };
        let cloud = async {
            if cloud_steps.is_empty() {
                return true;
            }
            let policy = &self.job.policy;
            let work = self.ask_cloud(&cloud_steps, receipt.as_ref());
            let work = self.engine.unless_withheld(&self.cluster, policy, work);
            if on_groups || self.torn_down || !self.job.gives_up || policy.ceiling == Rung::Force {
                return work.await.is_some();
            }
            let allowed = self.deadline.duration_since(started).max(LEAST_CLOUD_TIME);
            let timed = tokio::time::timeout(allowed.unsigned_abs(), work).await;
            matches!(timed, Ok(Some(_)))
        };
        let (written, in_time) = tokio::join!(writes, cloud);
        for step in kube_steps {
            if let Some(Action::Write(object, _)) = &step.action {
                self.reading.outdate(object);
            }
        }
        if on_groups {
            self.deadline += self.engine.now().duration_since(started);
        }
        let written: Vec<_> = written.into_iter().collect::<Result<_, _>>()?;
        Ok(in_time && (!cloud_steps.is_empty() || written.contains(&Written::Applied)))
    }

    fn note_action(&self, step: &Step) {
        self.report(Event::Acted(step));
        let mut outcome = self.outcome.lock();
        outcome.rung = outcome.rung.max(step.rung);
        let stripped = step.third_party.clone().map(|finalizer| Stripped {
            object: step.object.clone(),
            finalizer,
        });
        outcome.third_party_finalizers.extend(stripped);
    }

    /// The machines go first. They hold the guest's volumes, and many share one availability set,
    /// which is asked about once.
    async fn ask_cloud(&self, steps: &[&Step], receipt: Option<&Receipt>) {
        let (mut chains, mut sets) = (Vec::new(), BTreeMap::new());
        for step in steps {
            let Some((resources, intent)) = in_cloud(step) else {
                continue;
            };
            if intent == Intent::Delete {
                self.report(Event::Acted(step));
            }
            let (shared, own): (Vec<_>, _) =
                (resources.iter().cloned()).partition(|it| it.role == Role::AvailabilitySet);
            sets.extend(
                shared
                    .into_iter()
                    .map(|set| (set.id.clone(), (*step, vec![set], intent))),
            );
            chains.push((*step, own, intent));
        }
        let (mut later, first): (Vec<_>, _) = (chains.into_iter())
            .partition(|(_, chain, _)| chain.iter().any(|it| it.role.is_of_the_guest()));
        later.extend(sets.into_values());
        for wave in [first, later] {
            let settle = |(step, resources, intent)| self.settle(step, resources, intent, receipt);
            join_all(wave.into_iter().map(settle)).await;
        }
    }

    async fn settle(
        &self,
        step: &Step,
        resources: Vec<Resource>,
        intent: Intent,
        receipt: Option<&Receipt>,
    ) {
        let (Some(cloud), Some(receipt)) = (self.connection.cloud(), receipt) else {
            return;
        };
        let on_deleted = |resource: &Resource| {
            self.report(Event::Deleted(resource));
            let mut outcome = self.outcome.lock();
            outcome.rung = outcome.rung.max(step.rung);
            outcome.credit(&resource.id);
        };
        let settler = Settler {
            engine: self.engine,
            cloud,
            cluster: &self.cluster,
            findings: &self.findings,
            record: receipt.record(),
            page: Some(&self.page),
            on_deleted: &on_deleted,
        };
        settler.settle(resources, intent).await;
    }

    async fn write(&self, step: &Step, receipt: Option<&Receipt>) -> Result<Written, KubeError> {
        let kube = &self.engine.kube;
        let written = match (&step.action, receipt) {
            (Some(Action::Write(object, change)), _) => {
                if object.layer() == Layer::Namespace && matches!(change, Change::Delete) {
                    self.spare_volumes(&object.name).await?;
                }
                kube.write(object, change).await?
            }
            (Some(Action::RecreateNamespace(name)), _) => {
                kube.recreate_control_plane_namespace(name).await?
            }
            (Some(Action::Record(resources)), Some(receipt)) => {
                self.page
                    .update(receipt.record(), |record| record.reopen(resources))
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
        if written == Written::Applied {
            self.note_action(step);
        }
        Ok(written)
    }

    /// Some clouds keep the guest's volumes in the namespace. As with a group, a destroy takes it whole.
    async fn spare_volumes(&self, namespace: &str) -> Result<(), KubeError> {
        let is_asked =
            self.job.policy.destroy.is_some() || self.engine.options.read().delete_guest_data;
        let Some(cloud) = self.connection.cloud().filter(|_| !is_asked) else {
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
        let kube = &self.engine.kube;
        match task {
            CleanupTask::OperatorLeftovers => kube.delete_operator_leftovers(&self.cluster).await,
            // They are labelled by infraID alone, so a twin's would look the same.
            CleanupTask::CliSecrets if self.engine.owner(&self.cluster).await?.twin().is_some() => {
                Ok(())
            }
            CleanupTask::CliSecrets => kube.delete_cli_secrets(&self.cluster).await,
            CleanupTask::DnsRecords => self.remove_dns_records().await.map_err(KubeError::Rejected),
        }
    }

    async fn remove_dns_records(&self) -> Result<(), String> {
        let cloud = self.connection.cloud.as_deref()?;
        let Some(receipt) = self.page.receipt().await else {
            return Ok(());
        };
        let removed =
            (self.engine).remove_dns_records(cloud, &self.cluster, receipt.record(), false);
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
