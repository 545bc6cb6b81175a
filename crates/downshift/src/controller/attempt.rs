//! One attempt at a cluster's duty.

use std::sync::Arc;
use std::time::Duration;

use downshift_core::diagnosis::{self, Phase};
use downshift_core::hold::Held;
use downshift_core::ledger::{Receipt, Record};
use downshift_core::model::Identity;
use downshift_core::plan::{Policy, Refusal, Rung};
use downshift_core::text;
use downshift_core::view::View;
use downshift_kube::KubeError;
use jiff::Timestamp;
use tokio::time::timeout;

use super::Term;
use super::duty::{Duty, duty};
use super::journal::Journal;
use crate::engine::{Ending, Job};

const SIGN_IN: Duration = Duration::from_secs(30);

pub struct Attempt {
    pub term: Term,
    pub cluster: Identity,
    pub duty: Duty,
    pub may_orphan: bool,
    pub journal: Arc<Journal>,
}

/// When the same duty is worth another attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Retry {
    Never,
    /// After a backoff.
    Later,
    /// After a backoff, which a change to the cluster cuts short.
    OnChange,
}

impl Attempt {
    pub async fn make(self) -> Retry {
        self.carry_out().await.unwrap_or_else(|error| {
            self.term.controller.metrics.count_run(Ending::Failed);
            let why = error.to_string();
            self.journal.warn_once(&self.cluster, "RemedyFailed", &why);
            Retry::Later
        })
    }

    async fn carry_out(&self) -> Result<Retry, KubeError> {
        let engine = &self.term.controller.engine;
        // A hold whose record was deleted must not pass for one that was lifted.
        let register = &self.term.controller.register;
        register.make_good(Some(&self.cluster)).await?;
        let page = engine.ledger.page(&self.cluster);
        page.reload().await?;
        let receipt = page.receipt().await;
        let record = receipt.as_ref().map(Receipt::record);
        let inventory = engine.excerpt(&self.cluster.name);
        let (view, now) = (View::new(&inventory, &self.cluster), Timestamp::now());
        record.inspect(|record| self.announce_if_completed(view.clone(), record));
        match &self.duty {
            Duty::RememberHold(held) => {
                engine.remember_hold(&view, held).await?;
                self.tell_of(held, &view);
            }
            Duty::Shield => engine.remember(&view, &Refusal::Protected).await?,
            // The supervisor's copy of the record is a watch's, which may lag.
            wanted if duty(&view, record, now) != *wanted => return Ok(Retry::OnChange),
            Duty::Climb => {
                // The run can wait for weeks, and keeps its own of each.
                drop(view);
                drop((inventory, receipt, page));
                return self.climb().await;
            }
            Duty::TellOfHold(held) => self.tell_of(held, &view),
            Duty::ForgetHold => engine.forget_lifted_hold(&page, &view).await?,
            Duty::HandsOff => {}
        }
        Ok(Retry::Never)
    }

    fn tell_of(&self, held: &Held, view: &View) {
        let message = format!("Held: {held}");
        match view.is_live() {
            // Every backup would warn.
            true => tracing::info!(cluster = %self.cluster.name, "{message}"),
            false => self.journal.warn_once(&self.cluster, "LeftAlone", &message),
        }
    }

    /// For a cluster that went while nobody was leading. A record in which a run has explained a leak
    /// may be older than the Event that keeps it from being announced twice.
    fn announce_if_completed(&self, view: View, record: &Record) {
        let view = view.recalling(Some(record));
        let (phase, message) = diagnosis::phase(&view);
        let is_fresh = record.open_entries().all(|entry| entry.reason.is_empty());
        let is_gone = view.is_gone() && view.gaps().next().is_none();
        if is_gone && is_fresh && phase == Phase::DeletionCompleted && record.cluster.uid.is_some()
        {
            self.journal
                .completed(&self.cluster, &message, record.deleting_since);
        }
    }

    async fn climb(&self) -> Result<Retry, KubeError> {
        let controller = &self.term.controller;
        let (engine, settings) = (&controller.engine, &controller.settings);
        let job = Job {
            cluster: self.cluster.clone(),
            policy: Policy {
                orphan_after: settings.policy.orphan_after.filter(|_| self.may_orphan),
                ..settings.policy.clone()
            },
            stall_after: settings.stall_after,
            gives_up: false,
            teardown: None,
        };
        // Beside the run, which must not wait for a sign-in to write the ledger.
        let check = async {
            let fault = timeout(SIGN_IN, engine.clouds.fault_in_map(&self.cluster));
            if let Some(Ok(Some(why))) = self.term.stop.run_until_cancelled(fault).await {
                self.journal.warn_once(&self.cluster, "NoCredentials", &why);
            }
        };
        let (outcome, ()) = tokio::join!(engine.run(&job, &*self.journal, &self.term.stop), check);
        let (mut ending, mut left) = (outcome.result, outcome.left.len());
        // Below Finish the loop never asks the cloud, and every deletion would end as a leak.
        if ending == Ending::Leaked && job.policy.ceiling < Rung::Finish {
            let page = engine.ledger.page(&self.cluster);
            left = Box::pin(engine.verify_leaks(&page)).await?;
            ending = if left == 0 { Ending::Gone } else { ending };
        }
        let (cluster, detail) = (&self.cluster, outcome.detail.as_str());
        match ending {
            Ending::Failed => return Err(KubeError::Rejected(outcome.detail)),
            Ending::Leaked => {
                let count = text::count(left, "cloud resource");
                let message = format!("The ledger holds {count} of it; see `downshift leaks list`");
                self.journal.warn_once(cluster, "ResourcesLeaked", &message);
            }
            Ending::Skipped => self.journal.warn_once(cluster, "LeftAlone", detail),
            Ending::Gone if outcome.kept.is_empty() => {
                tracing::info!(cluster = %cluster.name, "gone, and nothing is left");
            }
            Ending::Gone => {
                for kept in &outcome.kept {
                    tracing::info!(cluster = %cluster.name, resource = %kept.resource, reason = kept.reason, "kept");
                }
                tracing::info!(cluster = %cluster.name, "gone");
            }
            _ => tracing::info!(cluster = %cluster.name, detail, "{}", ending.words()),
        }
        controller.metrics.count_run(ending);
        Ok(match ending {
            Ending::Skipped | Ending::Blocked => Retry::OnChange,
            _ => Retry::Later,
        })
    }
}
