//! What a run writes in the ledger: before it acts, and at its end.

use std::collections::HashSet;

use downshift_core::cloud::{Findings, GuestCleanup, Survey, Verdict};
use downshift_core::ledger::{Conclusion, DestroyIntent, NOT_ASKED, Receipt, Record};
use downshift_core::model::{Inventory, Object};
use downshift_core::plan::{self, Rung};
use downshift_core::protection::Exposure;
use downshift_core::resource::{Resource, Role};
use downshift_core::view::View;
use downshift_kube::{ApiServer, KubeError, Listener};
use jiff::Timestamp;

use super::case::Case;
use super::record_read::RecordRead;
use crate::clouds::Connection;
use crate::history;
use crate::last_write::in_time;
use crate::outcome::{Ending, Kept, Leak, Outcome};
use crate::reading::Depth;

const UNVERIFIABLE: &str =
    "downshift cannot check it; remove it by hand, then run `downshift leaks forget`";

/// What a run has learnt that no one read of its cluster shows.
#[derive(Default)]
pub struct Books {
    pub other_records: Vec<Record>,
    /// Whether objects were seen to outlive the HostedCluster, by which another run may know the cluster.
    saw_leftovers: bool,
    pub survey: Option<Survey>,
    /// Whether this round found lifted the hold, and the protection, that the record had.
    pub lifted: (bool, bool),
    /// Whether this round's view was read from the API server, and not taken from the watches.
    pub is_fresh: bool,
    /// Objects that have gone, as they were last seen.
    departed: Vec<Object>,
    /// What a failed write was to record. The objects that told of it may go before the next.
    unwritten: Vec<Resource>,
    /// Settled once: if the record goes and is written again, it must say the same.
    to_destroy: Option<(Vec<Resource>, DestroyIntent)>,
    /// How many of the third parties' finalizers that this run removed are in the history.
    strips_told: usize,
    /// The last time that the record was read, or written on condition that it was unchanged.
    last_read: Option<RecordRead>,
}

fn blank(view: &View, now: Timestamp) -> Record {
    Record::open(view.cluster.clone(), view.deleting_since().unwrap_or(now))
}

impl Books {
    /// Finding credentials can take as long as the operator takes to drop every machine, so the
    /// ledger is written first. A live cluster loses none meanwhile, and may yet be refused.
    pub async fn reach_cloud(
        &mut self,
        case: &Case<'_, impl ApiServer>,
        view: &View<'_>,
        listener: &Listener,
    ) -> Result<(), KubeError> {
        if case.connection().sees_machines.is_none() {
            if !view.is_live() {
                self.write(case, view, listener).await?;
            }
            let signed_in = Connection::signed_in(&*case.engine.clouds, view.cluster).await;
            *case.connection.lock() = signed_in;
        }
        Ok(())
    }

    /// Intent first: nothing is changed for a cluster until its record says what it has in the cloud.
    pub async fn write(
        &mut self,
        case: &Case<'_, impl ApiServer>,
        view: &View<'_>,
        listener: &Listener,
    ) -> Result<Receipt, KubeError> {
        let written = self.try_write(case, view, listener).await;
        if written.is_ok() {
            self.unwritten.clear();
        } else {
            self.keep_unwritten(case, view).await;
        }
        written
    }

    async fn keep_unwritten(&mut self, case: &Case<'_, impl ApiServer>, view: &View<'_>) {
        let now = case.engine.now();
        let seen = case.page.receipt().await;
        let mut draft = seen.map_or_else(|| blank(view, now), |it| it.record().clone());
        // Another destroy may overrule this one meanwhile, so nothing is kept on its strength.
        draft.destroy = None;
        let stored: HashSet<_> = (draft.entries.iter().map(|it| it.resource.id.clone())).collect();
        draft.add(std::mem::take(&mut self.unwritten));
        draft.observe(view, case.connection().sees_machines == Some(true), now);
        let open = draft.open_entries().map(|it| it.resource.clone());
        self.unwritten = open.filter(|it| !stored.contains(&it.id)).collect();
    }

    async fn try_write(
        &mut self,
        case: &Case<'_, impl ApiServer>,
        view: &View<'_>,
        listener: &Listener,
    ) -> Result<Receipt, KubeError> {
        let (now, read) = (
            case.engine.now(),
            RecordRead::now(view, &case.findings.lock()),
        );
        let seen = case.page.receipt().await;
        let seen = seen.as_ref().map(Receipt::record);
        let overrules = self.to_destroy.is_none()
            && case
                .job
                .teardown
                .as_ref()
                .is_some_and(|it| !it.yields_to_earlier);
        if self.to_destroy.is_none() {
            self.to_destroy = case.engine.to_destroy(case.job, view.cluster, seen).await?;
        }
        let asks_cloud = case.connection().sees_machines == Some(true);
        self.departed.extend(listener.departed());
        let findings = case.findings.lock().clone();
        let is_over = view.is_gone() && plan::is_torn_down(view);
        let (hold_is_lifted, protection_is_lifted) = std::mem::take(&mut self.lifted);
        let edit = |record: &mut Record| {
            record.concluded &= is_over;
            // Clear only what this round found lifted; another run may just have set one.
            record.held &= !hold_is_lifted;
            record.protected &= !protection_is_lifted;
            if let Some((infrastructure, intent)) = self
                .to_destroy
                .clone()
                .filter(|_| record.destroy.is_none() || overrules)
            {
                record.drop_stand_in(view.cluster);
                record.set_out_to_destroy(infrastructure, intent);
            }
            record.restored &= !case.job.outdates_copy(view);
            record.add(self.unwritten.iter().cloned());
            if self.is_fresh {
                record.heed_withdrawal(view);
            }
            record.observe(view, asks_cloud, now);
            if case.job.destroys_guest() {
                record.add_guest_of_destroyed(view);
            }
            record.hold_overridden |= case.job.policy.override_hold;
            let volumes = self.survey.iter().flat_map(|it| &it.volumes).cloned();
            let volumes = volumes.chain(findings.collateral.stray_search(view));
            if record.guest_cleanup() == GuestCleanup::Unfinished {
                record.add(volumes);
            } else {
                // After a later opt-in, no search would find those outside its group.
                let is_spared = findings.collateral.of_guest != Exposure::None;
                let home = view.cluster.rules().home(view.cluster).map(|it| it.id);
                record.keep_in_mind(volumes.filter(|it| is_spared || it.id.container() != home));
            }
            record.apply(&findings);
            for object in view.objects().map(AsRef::as_ref).chain(&self.departed) {
                record.take_in_surrender(view, object);
                record.take_reports(object, case.connection().sees_machines == Some(false));
            }
        };
        let receipt = case.page.update(&blank(view, now), edit).await?;
        if seen != Some(receipt.record()) {
            self.last_read = Some(read);
        }
        if receipt.record().guest_cleanup() == GuestCleanup::Unfinished {
            case.findings.lock().reconsider(NOT_ASKED);
        }
        case.note_admitted(&case.ledger_ref());
        if case.connection().sees_machines.is_some() {
            self.departed.clear();
        }
        self.tell_of_strips(case, receipt.record()).await;
        Ok(receipt)
    }

    /// The record does not show a third party's finalizer, so a run that is killed later would take
    /// the only word of it along. After one failure this waits for the run's end.
    async fn tell_of_strips(&mut self, case: &Case<'_, impl ApiServer>, record: &Record) {
        let strips = case.outcome.lock().third_party_finalizers.len();
        if strips > self.strips_told {
            let chapter = history::of_run(record, &case.outcome_so_far(), case.engine.now());
            let is_told = case.engine.chronicle(&chapter).await;
            self.strips_told = if is_told { strips } else { usize::MAX };
        }
    }

    /// A run that knows the cluster by its HostedCluster and one that knows it by its leftovers keep a
    /// record each, and either may lack the other's leaks, or its hold. Finding those takes a list of the
    /// whole ledger, which a deletion that went in order is spared.
    pub async fn read(
        &mut self,
        case: &Case<'_, impl ApiServer>,
        read: &Inventory,
        depth: Depth,
    ) -> Result<(), KubeError> {
        let ours = &case.cluster();
        let view = View::new(read, ours);
        let now = RecordRead::now(&view, &case.findings.lock());
        if !(self.last_read.as_ref()).is_some_and(|it| it.serves(&now, depth)) {
            case.page.reload().await?;
            self.last_read = Some(now);
        }
        let was_seen = |own: Receipt| own.record().labels.is_some();
        self.saw_leftovers |= view.is_gone() && view.objects().next().is_some();
        let is_alone = !self.saw_leftovers && case.page.receipt().await.is_some_and(was_seen);
        if view.hosted_cluster.is_some() || is_alone {
            return Ok(());
        }
        let mut others = case.engine.namesakes_of(ours).await?;
        others.retain(|it| it.cluster.uid.is_some() != ours.uid.is_some());
        self.other_records = others;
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
                reason: NOT_ASKED.to_owned(),
            })
            .collect()
    }

    /// Writes what was learnt, and lets the ledger decide between gone and leaked.
    pub async fn conclude(
        &self,
        case: &Case<'_, impl ApiServer>,
        ending: Ending,
        detail: String,
    ) -> Outcome {
        let findings = case.findings.lock().clone();
        let finished = matches!(ending, Ending::Gone | Ending::Destroyed);
        let last_write = async {
            let Some(receipt) = case
                .page
                .receipt()
                .await
                .filter(|_| ending != Ending::Skipped)
            else {
                return Ok(None);
            };
            let edit = |record: &mut Record| {
                record.apply(&findings);
                if finished && case.job.teardown.is_some() {
                    record.destroy = None;
                }
                for entry in &mut record.entries {
                    if entry.resource.role == Role::UNVERIFIABLE && entry.reason.is_empty() {
                        entry.reason = UNVERIFIABLE.to_owned();
                    }
                }
                if let Some(why) = case.connection().why_none().filter(|_| finished) {
                    let unexplained = record
                        .entries
                        .iter_mut()
                        .filter(|entry| entry.is_open() && entry.reason.is_empty());
                    unexplained.for_each(|entry| entry.reason = why.to_owned());
                }
            };
            let blank = case.blank(receipt.record());
            in_time(&blank, case.page.update(&blank, edit))
                .await
                .map(Some)
        };
        let written = last_write.await;
        let receipt = match &written {
            Ok(receipt) => receipt.clone(),
            Err(_) => case.page.receipt().await,
        };

        let mut outcome = case.outcome_so_far();
        (outcome.result, outcome.detail, outcome.ended) = (ending, detail, case.engine.now());
        for entry in receipt
            .iter()
            .map(Receipt::record)
            .filter(|record| !record.is_withheld())
            .flat_map(|record| &record.entries)
        {
            if entry.is_open() {
                outcome.left.push(Leak::of(&case.job.cluster.name, entry));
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
            // What this run would keep, the other may have had the consent to delete.
            let is_settled = matches!(
                findings.verdict(id),
                Some(Verdict::Absent(_) | Verdict::Searched)
            );
            if !is_settled && outcome.left.iter().all(|leak| leak.resource != *id) {
                outcome.left.push(Leak::of(&case.job.cluster.name, entry));
            }
        }
        // Before the record goes: until then, a run that follows a kill has it to tell from.
        let is_over = finished && written.is_ok();
        let is_told = chronicle(case, receipt.as_ref(), &outcome, is_over).await;
        let closed = match receipt.as_ref().map(Receipt::record).filter(|_| is_over) {
            Some(record) => close(case, record, is_told && ending == Ending::Gone).await,
            None => written.map(drop),
        };
        match closed {
            Err(error) if finished => {
                (outcome.result, outcome.detail) = (
                    Ending::Failed,
                    format!("cannot close its record in the ledger: {error}"),
                );
            }
            // Another run has found a hold meanwhile. Its entries are no leaks, and have not gone either.
            _ if finished && receipt.iter().map(Receipt::record).any(is_held_open) => {
                let why = "its objects have gone, but the ledger now says that it is held, so its cloud resources stay; run again to see why";
                (outcome.result, outcome.detail) = (Ending::Blocked, why.to_owned());
            }
            _ if finished => outcome.admit_leaks(),
            _ => {}
        }
        outcome
    }
}

fn is_held_open(record: &Record) -> bool {
    record.held && !record.handed_over && record.open_entries().next().is_some()
}

/// Removes the record or, if leaks keep it, notes whether the controller still owes it a run. That
/// must follow the receipt, so it cannot be part of the write from which the receipt is made.
async fn close(
    case: &Case<'_, impl ApiServer>,
    record: &Record,
    is_concluded: bool,
) -> Result<(), KubeError> {
    if !record.is_spent() && !record.is_withheld() && record.concluded != is_concluded {
        let spent = record.spent();
        let note = case.page.update(&spent, |it| it.concluded = is_concluded);
        // Without the note there is only one more run.
        let _ = in_time(record, note).await;
    }
    in_time(record, case.page.discard_if_spent()).await
}

/// Returns false if the receipt could not be written.
async fn chronicle(
    case: &Case<'_, impl ApiServer>,
    stored: Option<&Receipt>,
    outcome: &Outcome,
    is_over: bool,
) -> bool {
    let mut chapter = match stored.map(Receipt::record) {
        Some(record) if outcome.result != Ending::Skipped => {
            history::of_run(record, outcome, outcome.ended)
        }
        // Another run has discarded the record, and told all but what this one did.
        None if is_over && outcome.rung > Rung::Wait => {
            let blank = Record::open(case.cluster(), outcome.started);
            history::of_run(&blank, outcome, outcome.ended)
        }
        _ => return true,
    };
    if is_over {
        chapter.finish(Conclusion::Gone);
    }
    case.engine.chronicle(&chapter).await
}
