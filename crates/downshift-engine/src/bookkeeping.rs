//! What a run writes in the ledger: before it acts, and at its end.

use std::time::Duration;

use downshift_core::ledger::{Receipt, Record};
use downshift_core::model::Inventory;
use downshift_core::proof::{Findings, GuestCleanup, Verdict};
use downshift_core::resource::Role;
use downshift_core::view::View;
use downshift_kube::{ApiServer, KubeError};
use jiff::Timestamp;
use tokio::time::timeout;

use crate::clouds::Connection;
use crate::outcome::{Ending, Kept, Leak, Outcome};
use crate::run::Run;

const LAST_WRITE: Duration = Duration::from_secs(5);
const UNVERIFIABLE: &str =
    "downshift cannot check it; remove it by hand, then run `downshift leaks forget`";

impl<K: ApiServer> Run<'_, K> {
    /// Finding credentials can take as long as the operator takes to drop every machine, so the
    /// ledger is written first.
    pub(crate) async fn reach_cloud(
        &mut self,
        view: &View<'_>,
        now: Timestamp,
    ) -> Result<(), KubeError> {
        if self.connection.sees_machines.is_none() {
            self.write_ledger(view, now).await?;
            self.connection = Connection::signed_in(&*self.engine.clouds, view.cluster).await;
        }
        Ok(())
    }

    /// Intent first: nothing is changed for a cluster until its record says what it has in the cloud.
    pub(crate) async fn write_ledger(
        &mut self,
        view: &View<'_>,
        now: Timestamp,
    ) -> Result<Receipt, KubeError> {
        let judged = self.page.receipt().await;
        let judged = judged.as_ref().map(Receipt::record);
        let overrules = self.to_destroy.is_none()
            && self
                .job
                .teardown
                .as_ref()
                .is_some_and(|it| !it.yields_to_earlier);
        if self.to_destroy.is_none() {
            self.to_destroy = self
                .engine
                .to_destroy(self.job, view.cluster, judged)
                .await?;
        }
        let asks_cloud = self.connection.sees_machines == Some(true);
        self.departed.extend(self.listener.departed());
        let findings = self.findings.lock().clone();
        let blank = Record::open(view.cluster.clone(), view.deleting_since().unwrap_or(now));
        let edit = |record: &mut Record| {
            // Clear only what this round found lifted; another run may just have set one.
            record.held &= judged.is_none_or(|judged| !judged.held);
            record.protected &= judged.is_none_or(|judged| !judged.protected);
            if let Some((infrastructure, intent)) = self
                .to_destroy
                .clone()
                .filter(|_| record.destroy.is_none() || overrules)
            {
                record.set_out_to_destroy(infrastructure, intent);
            }
            record.observe(view, asks_cloud, now);
            if self.job.destroys_guest() {
                record.add_guest_of_destroyed(view);
            }
            record.hold_overridden |= self.job.policy.override_hold;
            if record.guest_cleanup() == GuestCleanup::Unfinished {
                record.add(
                    self.survey
                        .iter()
                        .flat_map(|it| &it.attached_volumes)
                        .cloned(),
                );
            }
            record.apply(&findings);
            for object in view.objects().map(AsRef::as_ref).chain(&self.departed) {
                record.take_in_surrender(view, object);
                record.take_reports(object, self.connection.sees_machines == Some(false));
            }
        };
        let receipt = self.page.update(&blank, edit).await?;
        if self.connection.sees_machines.is_some() {
            self.departed.clear();
        }
        Ok(receipt)
    }

    /// A run that knows the cluster by its HostedCluster and one that knows it by its leftovers keep a
    /// record each. Whichever never saw the HostedCluster may lack the other's leaks, or its hold.
    pub(crate) async fn read_ledger(&mut self, read: &Inventory) -> Result<(), KubeError> {
        self.page.reload().await?;
        let ours = &self.cluster;
        let was_seen = |own: Receipt| own.record().labels.is_some();
        if View::new(read, ours).hosted_cluster.is_some()
            || self.page.receipt().await.is_some_and(was_seen)
        {
            return Ok(());
        }
        self.other_records = self.engine.ledger.list().await?.records;
        self.other_records.retain(|Record { cluster, .. }| {
            (&cluster.name, &cluster.infra_id) == (&ours.name, &ours.infra_id)
                && cluster.uid.is_some() != ours.uid.is_some()
        });
        Ok(())
    }

    /// What the guest made and no entry tells of, since the cluster never asked for it to go.
    fn kept_by_choice(&self, record: &Record, findings: &Findings) -> Vec<Kept> {
        let made = self.survey.iter().flat_map(|it| &it.made_by_guest);
        let made = made.cloned().chain(record.unasked_guest());
        let is_unasked = record.guest_cleanup() == GuestCleanup::NotAsked;
        made.filter(|id| is_unasked && !findings.is_final(id))
            .map(|id| Kept {
                resource: id,
                reason: "the cluster did not opt in to the clean-up of the guest's resources"
                    .to_owned(),
            })
            .collect()
    }

    /// Writes what was learnt, and lets the ledger decide between gone and leaked.
    pub(crate) async fn conclude(&self, ending: Ending, detail: String) -> Outcome {
        let findings = self.findings.lock().clone();
        let finished = matches!(ending, Ending::Gone | Ending::Destroyed);
        let last_write = async {
            let Some(receipt) = self
                .page
                .receipt()
                .await
                .filter(|_| ending != Ending::Skipped)
            else {
                return Ok(None);
            };
            let edit = |record: &mut Record| {
                record.apply(&findings);
                if finished && self.job.teardown.is_some() {
                    record.destroy = None;
                }
                for entry in &mut record.entries {
                    if entry.resource.role == Role::Unverifiable && entry.reason.is_empty() {
                        entry.reason = UNVERIFIABLE.to_owned();
                    }
                }
                if let Some(why) = self.connection.why_none().filter(|_| finished) {
                    let unexplained = record
                        .entries
                        .iter_mut()
                        .filter(|entry| entry.is_open() && entry.reason.is_empty());
                    unexplained.for_each(|entry| entry.reason = why.to_owned());
                }
            };
            let receipt = self.page.update(receipt.record(), edit).await?;
            if finished {
                self.page.discard_if_spent().await?;
            }
            Ok(Some(receipt))
        };
        let written = timeout(LAST_WRITE, last_write).await;
        let written = written.unwrap_or_else(|_| {
            Err(KubeError::Transient(
                "the API server did not answer in time".to_owned(),
            ))
        });
        let receipt = match &written {
            Ok(receipt) => receipt.clone(),
            Err(_) => self.page.receipt().await,
        };

        let mut outcome = self.outcome.lock().clone();
        (outcome.result, outcome.detail, outcome.ended) = (ending, detail, self.engine.now());
        for entry in receipt
            .iter()
            .map(Receipt::record)
            .filter(|record| !record.is_withheld())
            .flat_map(|record| &record.entries)
        {
            if entry.is_open() {
                outcome.left.push(Leak::of(&self.cluster.name, entry));
                continue;
            }
            let reason = match findings.verdict(&entry.resource.id) {
                Some(Verdict::Retained(_)) => Some(entry.reason.as_str()),
                verdict => verdict.and_then(Verdict::why_kept),
            };
            outcome.kept.extend(reason.map(|reason| Kept {
                resource: entry.resource.id.clone(),
                reason: reason.to_owned(),
            }));
        }
        let data = outcome.deleted.iter().flat_map(|id| findings.data_in(id));
        outcome.data_deleted_with_groups = data.cloned().collect();
        if let Some(receipt) = receipt.as_ref().filter(|_| finished) {
            outcome
                .kept
                .extend(self.kept_by_choice(receipt.record(), &findings));
        }
        let others = (self.other_records.iter()).filter(|record| finished && !record.is_withheld());
        for entry in others.flat_map(Record::open_entries) {
            let id = &entry.resource.id;
            if !findings.is_final(id) && outcome.left.iter().all(|leak| leak.resource != *id) {
                outcome.left.push(Leak::of(&self.cluster.name, entry));
            }
        }
        match written {
            Err(error) if finished => {
                (outcome.result, outcome.detail) = (
                    Ending::Failed,
                    format!("cannot close its record in the ledger: {error}"),
                );
            }
            _ if finished => outcome.admit_leaks(),
            _ => {}
        }
        outcome
    }
}
