//! The loop of `--keep-cloud-resources`. It has no cloud to ask, and plans only on fresh reads.
//!
//! No `Policy` leads here, so neither can the controller.

use std::collections::BTreeSet;
use std::time::Duration;

use downshift_core::backoff::Backoff;
use downshift_core::cloud::Findings;
use downshift_core::diagnosis::{Clock, Watch};
use downshift_core::ledger::{Conclusion, Receipt, Record};
use downshift_core::model::{Identity, Inventory};
use downshift_core::plan::{self, Action, CleanupTask, Plan, Situation, Step, handover};
use downshift_core::platform::Hazard;
use downshift_core::view::View;
use downshift_kube::{Kube, KubeError, Page};
use downshift_schedule::Rank;
use jiff::Timestamp;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::case::Case;
use super::progress::awaited;
use crate::clouds::Connection;
use crate::{Ending, Engine, Event, Job, Kept, Outcome, Preview, Reporter, history, reading};

/// The watches leave out most pods, so a wait is not left to them.
const POLL: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(5));
const BURST: Duration = Duration::from_millis(200);

/// Rounds that write. A cluster of any size takes some thirty.
const MOST_ROUNDS: u32 = 200;

const NO_CLOUD: &str = "--keep-cloud-resources asks no cloud";
const DONE: &str = "its cloud resources were left to the other copy, and the ledger records that";
const WAS_LATE: &str = "its deletion was under way while its controllers ran, so check that the \
                        other copy still has its machines";

/// One read of the cluster, and then of its record.
struct Read {
    inventory: Inventory,
    cluster: Identity,
    hazards: Vec<Hazard>,
    stored: Option<Receipt>,
    now: Timestamp,
    no_findings: Findings,
}

impl Read {
    fn view(&self) -> View<'_> {
        let record = self.stored.as_ref().map(Receipt::record);
        View::new(&self.inventory, &self.cluster).recalling(record)
    }

    fn situation<'s, 'a>(
        &'s self,
        view: &'s View<'a>,
        job: &'s Job,
        tasks_done: &'s BTreeSet<CleanupTask>,
    ) -> Situation<'s, 'a> {
        Situation {
            view,
            policy: &job.policy,
            clock: Clock {
                now: self.now,
                stall_after: job.stall_after,
                watch: None,
            },
            receipt: self.stored.as_ref(),
            findings: &self.no_findings,
            no_cloud: Some(NO_CLOUD),
            tasks_done,
        }
    }

    fn blank(&self, view: &View) -> Record {
        Record::open(
            view.cluster.clone(),
            view.deleting_since().unwrap_or(self.now),
        )
    }
}

fn kept(record: &Record) -> Vec<Kept> {
    let entries = record.handed_over_entries();
    Vec::from_iter(entries.map(|it| Kept {
        resource: it.resource.id.clone(),
        reason: it.reason.clone(),
    }))
}

enum Round {
    Acted,
    /// Plan again, with every kind in the namespace.
    Scan,
    Wait,
    End(Ending, String),
}

struct Handover<'c> {
    case: Case<'c, Kube>,
    waiting_for: String,
    has_begun: bool,
    was_late: bool,
}

impl Engine<Kube> {
    async fn read_copy(&self, job: &Job, page: &Page, scans: bool) -> Result<Read, KubeError> {
        let _slot = self.slots.enter(Rank::last()).await;
        let (mut cluster, name) = (job.cluster.clone(), &job.cluster.name);
        let mut inventory = self.excerpt(name);
        (self.kube.read_whole(&mut inventory, name, cluster.platform)).await?;
        page.reload().await?;
        let stored = page.receipt().await;
        cluster.gone_since = stored
            .as_ref()
            .and_then(|it| it.record().cluster.gone_since);
        let is_terminating =
            (View::new(&inventory, &cluster).namespace()).map(|it| it.is_deleting());
        // What is in a terminating namespace is past saving.
        let hazards = match is_terminating {
            Some(false) => self.kube.hazards(&name.control_plane_namespace()).await?,
            _ => Vec::new(),
        };
        if scans && is_terminating == Some(true) {
            reading::add_scan(&self.kube, &mut inventory, name).await?;
        }
        Ok(Read {
            inventory,
            cluster,
            hazards,
            stored,
            now: self.now(),
            no_findings: Findings::default(),
        })
    }

    /// What [`hand_over`](Self::hand_over) would do. It writes nothing.
    pub async fn preview_handover(&self, job: &Job, scans: bool) -> Result<Preview, KubeError> {
        let page = self.ledger.page(&job.cluster);
        let read = self.read_copy(job, &page, scans).await?;
        let (view, tasks_done) = (read.view(), BTreeSet::new());
        let situation = read.situation(&view, job, &tasks_done);
        if let Some(why) = handover::objection(&situation, &read.hazards) {
            return Ok(Preview::skipped(&job.cluster, Some(why)));
        }
        let stored = read.stored.as_ref().map(|it| it.record().clone());
        let mut record = stored.unwrap_or_else(|| read.blank(&view));
        record.hand_over_all(&view, read.now);
        let kept = Some(kept(&record));
        let forecast = handover::forecast(&situation, record, &read.hazards);
        Ok(Preview {
            steps: forecast.steps,
            stops_at: forecast.stops_at,
            kept,
            ..Preview::skipped(&job.cluster, None)
        })
    }

    /// Removes the cluster from Kubernetes, and leaves its cloud resources to another copy.
    pub async fn hand_over(
        &self,
        job: &Job,
        reporter: &dyn Reporter,
        stop: &CancellationToken,
    ) -> Outcome {
        let mut run = Handover {
            case: Case::new(self, job, reporter),
            waiting_for: "it had not been read yet".to_owned(),
            has_begun: false,
            was_late: false,
        };
        *run.case.connection.lock() = Connection {
            cloud: Err(NO_CLOUD.to_owned()),
            sees_machines: Some(false),
        };
        let ended = stop.run_until_cancelled(run.go_round()).await;
        let mut outcome = run.case.outcome_so_far();
        (outcome.result, outcome.detail) = ended.unwrap_or((Ending::Interrupted, run.waiting_for));
        if run.was_late {
            outcome.detail += &format!("; {WAS_LATE}");
        }
        if let Some(receipt) = run.case.page.receipt().await {
            outcome.kept = kept(receipt.record());
            let mut chapter = history::of_run(receipt.record(), &outcome, self.now());
            if outcome.result == Ending::Gone {
                chapter.finish(Conclusion::HandedOver);
            }
            self.chronicle(&chapter).await;
        }
        outcome.ended = self.now();
        run.case.report(Event::Ended(&outcome));
        outcome
    }
}

impl Handover<'_> {
    async fn go_round(&mut self) -> (Ending, String) {
        let (engine, job) = (self.case.engine, self.case.job);
        let listener = engine.fleet.listen(Some(&job.cluster.name));
        let (mut scans, mut waits, mut acts) = (false, 0, 0);
        loop {
            let round = self.round(scans).await.unwrap_or_else(|error| {
                self.case.note_ledgers_refusal(&error);
                if !error.is_transient() {
                    return Round::End(Ending::Failed, error.to_string());
                }
                self.waiting_for = error.to_string();
                self.case.report(Event::Trouble(&self.waiting_for));
                Round::Wait
            });
            scans = matches!(round, Round::Scan) && !scans;
            match round {
                Round::End(ending, detail) => return (ending, detail),
                Round::Scan if scans => continue,
                Round::Acted => (waits, acts) = (0, acts + 1),
                Round::Wait | Round::Scan => waits += 1,
            }
            if acts > MOST_ROUNDS {
                let why = format!(
                    "something keeps undoing its writes, such as a ManifestWork or a GitOps tool; stop that first ({})",
                    self.waiting_for
                );
                return (Ending::Blocked, why);
            }
            if waits > 0 && self.case.patience.lock().is_spent(job, engine.now()) {
                return (Ending::Blocked, self.waiting_for.clone());
            }
            if waits > 0 {
                _ = timeout(POLL.after(waits - 1), listener.changed()).await;
                sleep(BURST).await;
            }
        }
    }

    async fn round(&mut self, scans: bool) -> Result<Round, KubeError> {
        let (case, job) = (&self.case, self.case.job);
        let read = case.engine.read_copy(job, &case.page, scans).await?;
        let (view, tasks_done) = (read.view(), case.tasks_done.lock().clone());
        case.cluster.lock().clone_from(view.cluster);
        let mut situation = read.situation(&view, job, &tasks_done);
        if let Some(why) = handover::objection(&situation, &read.hazards) {
            return Ok(Round::End(Ending::Blocked, why));
        }
        if view.objects().next().is_none() && read.stored.is_none() {
            return Ok(Round::End(Ending::Gone, String::new()));
        }

        let edit = |record: &mut Record| record.hand_over_all(&view, read.now);
        let receipt = case.page.update(&read.blank(&view), edit).await?;
        case.note_admitted(&case.ledger_ref());
        if !std::mem::replace(&mut self.has_begun, true) {
            self.was_late = handover::is_deleting_for_real(&view);
            case.report(Event::Phase(
                "The ledger records that its cloud resources stay",
            ));
        }
        situation.receipt = Some(&receipt);
        {
            let mut patience = case.patience.lock();
            let watch = (patience.watch).get_or_insert_with(|| Watch::start(&view, read.now));
            watch.observe(&view, read.now);
            situation.clock.watch = Some(*watch);
            patience.force_at = handover::force_at(&situation);
        }
        let plan = handover::plan(&situation);
        case.forget_refusal_if_unplanned(&plan);
        let steps = match plan {
            Plan::Steps(steps) => steps,
            Plan::Done => return Ok(Round::End(Ending::Gone, DONE.to_owned())),
            Plan::Halt(why) => return Ok(Round::End(Ending::Blocked, why)),
        };
        self.follow(steps).await
    }

    async fn follow(&mut self, steps: Vec<Step>) -> Result<Round, KubeError> {
        let case = &self.case;
        if steps
            .iter()
            .any(|it| matches!(it.action, Some(Action::Scan)))
        {
            return Ok(Round::Scan);
        }
        if let Some(step) = steps.iter().find(|it| it.action.is_some()) {
            let summary = step.summary.clone();
            self.waiting_for = format!("about to {summary}");
            if case.execute(steps).await? {
                case.patience.lock().last_action = case.engine.now();
                return Ok(Round::Acted);
            }
            self.waiting_for = format!(
                "cannot {summary}, because something keeps changing it; if that is the HyperShift \
                 operator, scale it to zero for a minute"
            );
            return Ok(Round::Wait);
        }
        if let Some(line) = awaited(&steps).filter(|it| *it != self.waiting_for) {
            case.report(Event::Waiting(&line));
            self.waiting_for = line;
        }
        Ok(match plan::dead_end(&steps) {
            Some(way) => Round::End(Ending::Blocked, format!("{}; {way}", self.waiting_for)),
            None => Round::Wait,
        })
    }
}
