//! One cluster's run, from the first read to its ending.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use downshift_core::cloud::Survey;
use downshift_core::diagnosis::{self, Clock, Watch};
use downshift_core::ledger::{DestroyIntent, Receipt, Record};
use downshift_core::model::{Identity, Inventory, Object, names};
use downshift_core::plan::{self, Action, CleanupTask, Plan, Refusal, Situation, Step};
use downshift_core::proof::Findings;
use downshift_core::resource::Resource;
use downshift_core::text;
use downshift_core::view::View;
use downshift_kube::{ApiServer, KubeError, Listener, Page};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::clouds::Connection;
use crate::outcome::{Ending, Event, Outcome, PhaseStart, Reporter};
use crate::reading::{self, Depth, Reading};
use crate::{Engine, Job};

/// Plans depend on the time as well as on objects, so they are made at least this often.
const TICK: Duration = Duration::from_secs(1);
/// Lets a burst of changes land before planning on it.
pub(crate) const SETTLE_DOWN: Duration = Duration::from_millis(50);
/// About how long the watches take to show our own writes.
const ECHO: Duration = Duration::from_millis(15);
const LONGEST_SURVEY_PAUSE: Duration = Duration::from_mins(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(15);
/// How long an API server may be away once only the cloud's clean-up is left.
const OUTAGE: SignedDuration = SignedDuration::from_mins(2);

pub(crate) struct Run<'e, K> {
    pub engine: &'e Engine<K>,
    pub job: &'e Job,
    pub reporter: &'e dyn Reporter,
    /// As of the latest read: an infraID can be filled in after the job was made.
    pub cluster: Identity,
    pub connection: Connection,
    pub page: Page,
    pub other_records: Vec<Record>,
    pub findings: Mutex<Findings>,
    pub tasks_done: Mutex<BTreeSet<CleanupTask>>,
    pub outcome: Mutex<Outcome>,
    /// When a run without `--force` stops waiting for the Kubernetes objects.
    pub deadline: Timestamp,
    pub torn_down: bool,
    pub listener: Arc<Listener>,
    pub departed: Vec<Object>,
    pub reading: Reading,
    pub survey: Option<Survey>,
    /// When a survey that left a doubt is made again, and the pause after that.
    survey_again: (Timestamp, Duration),
    watch: Option<Watch>,
    /// Settled once: if the record goes and is written again, it must say the same.
    pub to_destroy: Option<(Vec<Resource>, DestroyIntent)>,
    pools_only: bool,
    force_at: Option<Timestamp>,
    last_action: Timestamp,
    waiting_for: String,
}

enum Next {
    Act(Vec<Step>),
    Wait,
    /// The watches call for action; a fresh read decides.
    Reread(Depth),
    End(Ending, String),
}

impl<K: ApiServer> Engine<K> {
    /// Runs until the cluster is gone, nothing more can be done, or `stop` fires.
    pub async fn run(
        &self,
        job: &Job,
        reporter: &dyn Reporter,
        stop: &CancellationToken,
    ) -> Outcome {
        let mut run = Run::new(self, job, reporter);
        let ended = stop.run_until_cancelled(run.go_round()).await;
        let (ending, detail) =
            ended.unwrap_or_else(|| (Ending::Interrupted, run.waiting_for.clone()));
        let outcome = run.conclude(ending, detail).await;
        reporter.report(&run.cluster, Event::Ended(&outcome));
        outcome
    }
}

impl<'e, K: ApiServer> Run<'e, K> {
    fn new(engine: &'e Engine<K>, job: &'e Job, reporter: &'e dyn Reporter) -> Self {
        let now = engine.now();
        Self {
            engine,
            job,
            reporter,
            cluster: job.cluster.clone(),
            connection: Connection::new(&*engine.clouds, &job.cluster),
            page: engine.ledger.page(&job.cluster),
            other_records: Vec::new(),
            findings: Mutex::default(),
            tasks_done: Mutex::default(),
            outcome: Mutex::new(Outcome {
                started: now,
                ..Outcome::new(&job.cluster, Ending::Interrupted, String::new())
            }),
            deadline: now + job.policy.grace,
            torn_down: false,
            listener: engine.fleet.listen(Some(&job.cluster.name)),
            departed: Vec::new(),
            reading: Reading::default(),
            survey: None,
            survey_again: (now, TICK),
            watch: None,
            to_destroy: None,
            pools_only: false,
            force_at: None,
            last_action: now,
            waiting_for: "it had not been read yet".to_owned(),
        }
    }

    pub fn report(&self, event: Event) {
        self.reporter.report(&self.cluster, event);
    }

    async fn go_round(&mut self) -> (Ending, String) {
        let mut next = Next::Reread(Depth::Holds);
        // Rounds in a row that read afresh and achieved nothing.
        let mut fruitless = 0;
        loop {
            let result = match next {
                Next::End(ending, detail) => return (ending, detail),
                Next::Reread(depth) => {
                    fruitless += 1;
                    self.reread(depth).await
                }
                Next::Act(steps) => match self.execute(steps).await {
                    Ok(true) => {
                        (fruitless, self.last_action) = (0, self.engine.now());
                        sleep(ECHO).await;
                        self.consider(self.engine.excerpt(&self.cluster.name), false)
                            .await
                    }
                    other => other.map(|_| Next::Wait),
                },
                Next::Wait if self.is_out_of_time() => {
                    return (Ending::Blocked, self.waiting_for.clone());
                }
                Next::Wait => {
                    let backoff = (TICK * (1 << fruitless.min(5)) / 2).clamp(TICK, LONGEST_BACKOFF);
                    if timeout(backoff, self.listener.changed()).await.is_ok() {
                        sleep(SETTLE_DOWN * (1 << fruitless.min(5))).await;
                    }
                    let next = self
                        .consider(self.engine.excerpt(&self.cluster.name), false)
                        .await;
                    if matches!(next, Ok(Next::Wait)) {
                        fruitless = 0;
                    }
                    next
                }
            };
            next = match result {
                Ok(next) => next,
                Err(error) if error.is_transient() => {
                    self.waiting_for = error.to_string();
                    self.report(Event::Trouble(&self.waiting_for));
                    Next::Wait
                }
                Err(error) => Next::End(Ending::Failed, error.to_string()),
            };
        }
    }

    fn is_out_of_time(&self) -> bool {
        let moved = self
            .watch
            .and_then(|watch| watch.last_change())
            .unwrap_or(Timestamp::MIN)
            .max(self.last_action);
        let deadline = match self.force_at {
            // Force gives a controller up to `stall_after`, and the namespace a moment to settle.
            Some(at) => at.max(moved) + self.job.stall_after + SignedDuration::from_secs(30),
            None if self.torn_down => moved + OUTAGE,
            None => self.deadline,
        };
        self.job.gives_up && self.engine.now() >= deadline
    }

    async fn reread(&mut self, depth: Depth) -> Result<Next, KubeError> {
        let engine = self.engine;
        let slot = engine.slots.acquire().await;
        let watched = engine.excerpt(&self.cluster.name);
        let mut fresh = (self
            .reading
            .refresh(&engine.kube, &watched, &self.cluster, depth))
        .await?;
        if depth == Depth::Scan {
            reading::add_scan(&engine.kube, &mut fresh, &self.cluster.name).await?;
        }
        // After the objects: what another run recorded before they went must be seen.
        self.read_ledger(&fresh).await?;
        drop(slot);
        self.consider(fresh, true).await
    }

    /// Plans on `inventory`, and only on a `fresh` one decides anything.
    async fn consider(&mut self, inventory: Inventory, fresh: bool) -> Result<Next, KubeError> {
        let (job, now) = (self.job, self.engine.now());
        let stored = self.page.receipt().await;
        let record = stored.as_ref().map(Receipt::record);
        let gone_since = record.and_then(|record| record.cluster.gone_since);
        let identity = Identity {
            gone_since,
            ..self.cluster.clone()
        };
        let view = View::new(&inventory, &identity).recalling(record);
        self.cluster = view.cluster.clone();

        let refusal = |record| plan::refusal(&view, &job.policy, record, now);
        let in_another = || self.other_records.iter().find_map(|it| refusal(Some(it)));
        if let Some(refusal) = refusal(record).or_else(in_another) {
            return self.refuse(refusal, &view, fresh).await;
        }
        if let Some(hold) = self.survey_machines(&view, record, fresh).await? {
            return self.refuse(hold, &view, fresh).await;
        }
        let watch = self.watch.get_or_insert_with(|| Watch::start(&view, now));
        watch.observe(&view, now);
        let clock = Clock {
            now,
            stall_after: job.stall_after,
            watch: self.watch,
        };
        self.note_progress(&view, clock);

        self.pools_only = view.is_live() && job.policy.destroy.is_none();
        let has_nothing_to_record =
            view.objects().next().is_none() && record.is_none() && job.teardown.is_none();
        let receipt = match self.pools_only || has_nothing_to_record {
            true => None,
            // Another run may have finished and removed the record; a lagging watch must not revive it.
            false if !fresh && (record.is_none() || !self.reading.is_current_for(&view)) => {
                return Ok(Next::Reread(Depth::Holds));
            }
            false => {
                self.reach_cloud(&view, now).await?;
                let receipt = self.write_ledger(&view, now).await?;
                // The first step's proofs need it to tell a successor's resources.
                self.cluster.gone_since = receipt.record().cluster.gone_since;
                Some(receipt)
            }
        };
        if fresh && !self.torn_down && plan::is_torn_down(&view) {
            self.torn_down = true;
            self.findings.lock().forgive();
        }

        let (findings, tasks_done) = (self.findings.lock(), self.tasks_done.lock());
        let situation = Situation {
            view: &view,
            policy: &job.policy,
            clock,
            receipt: receipt.as_ref(),
            findings: &findings,
            no_cloud: self.connection.why_none(),
            tasks_done: &tasks_done,
        };
        self.force_at = situation.force_at();
        let plan = plan::plan(&situation);
        drop((findings, tasks_done));
        if fresh && matches!(plan, Plan::Done) && plan::is_kept_for_inspection(&view, &job.policy) {
            let detail = format!(
                "the operator keeps its HostedCluster until {} is over",
                names::DESTROY_GRACE_PERIOD
            );
            return Ok(Next::End(Ending::Destroyed, detail));
        }
        Ok(self.follow(plan, fresh))
    }

    /// Looks at the cluster's machines before its first step. Returns the hold that they show.
    async fn survey_machines(
        &mut self,
        view: &View<'_>,
        record: Option<&Record>,
        fresh: bool,
    ) -> Result<Option<Refusal>, KubeError> {
        let is_going = match view.is_live() {
            true => self.job.policy.destroy.is_some(),
            false => view.objects().next().is_some() || record.is_some(),
        };
        let now = self.engine.now();
        let is_due = match &self.survey {
            None => fresh,
            Some(survey) => {
                let is_needed = view.is_live() || view.has_workers();
                survey.doubt.is_some() && is_needed && now >= self.survey_again.0
            }
        };
        if is_due && is_going {
            self.reach_cloud(view, now).await?;
            if let Some(cloud) = self.connection.cloud_of_machines() {
                let overrides = self.job.overrides_hold(record);
                let survey = self.engine.survey(cloud, view, overrides).await?;
                self.findings.lock().doubt.clone_from(&survey.doubt);
                self.survey = Some(survey);
                let pause = self.survey_again.1;
                self.survey_again = (
                    self.engine.now() + pause,
                    (pause * 2).min(LONGEST_SURVEY_PAUSE),
                );
            }
        }
        Ok(self
            .survey
            .as_ref()
            .and_then(Survey::hold)
            .map(Refusal::Held))
    }

    fn follow(&mut self, plan: Plan, fresh: bool) -> Next {
        let depth = match &plan {
            Plan::Steps(steps) => steps.iter().map(Depth::of).max().unwrap_or_default(),
            Plan::Done | Plan::Halt(_) => Depth::Changes,
        };
        // An inspection changes nothing, so the watches are grounds enough for it.
        let only_inspects = |steps: &[Step]| {
            steps
                .iter()
                .all(|step| matches!(step.action, None | Some(Action::Inspect(_))))
        };
        let acts = plan.calls_for_action();
        match plan {
            _ if depth == Depth::Scan => Next::Reread(depth),
            Plan::Steps(steps) if acts && !fresh && only_inspects(&steps) => Next::Act(steps),
            _ if acts && (!fresh || depth > self.reading.depth) => Next::Reread(depth),
            Plan::Steps(steps) if acts => {
                let doing = steps.iter().find(|step| step.action.is_some());
                self.waiting_for = doing
                    .map(|step| format!("about to {}", step.summary))
                    .unwrap_or_default();
                Next::Act(steps)
            }
            Plan::Steps(steps) => {
                self.note_wait(&steps);
                Next::Wait
            }
            Plan::Done if self.pools_only => Next::End(Ending::NodePoolsGone, String::new()),
            Plan::Done => Next::End(Ending::Gone, String::new()),
            Plan::Halt(why) => Next::End(Ending::Blocked, why),
        }
    }

    async fn refuse(
        &mut self,
        refusal: Refusal,
        view: &View<'_>,
        fresh: bool,
    ) -> Result<Next, KubeError> {
        match refusal {
            Refusal::Unreadable { .. } if fresh => {
                return Err(KubeError::Transient(refusal.to_string()));
            }
            _ if !fresh => return Ok(Next::Reread(Depth::Holds)),
            Refusal::NotDeleting if self.pools_only => {
                return Ok(Next::End(Ending::NodePoolsGone, String::new()));
            }
            _ => self.engine.remember(view, &refusal).await?,
        }
        // Left alone from the start is as asked; stopped half-way is not done.
        let ending = if self.watch.is_none() {
            Ending::Skipped
        } else {
            Ending::Blocked
        };
        Ok(Next::End(ending, refusal.to_string()))
    }

    fn note_progress(&self, view: &View, clock: Clock) {
        let diagnosis = diagnosis::diagnose(view, clock);
        let mut outcome = self.outcome.lock();
        for cause in diagnosis.causes {
            if outcome.causes.iter().all(|known| known.code != cause.code) {
                outcome.causes.push(cause);
            }
        }
        if !view.is_live()
            && outcome
                .phases
                .last()
                .is_none_or(|last| last.phase != diagnosis.phase)
        {
            outcome.phases.push(PhaseStart {
                phase: diagnosis.phase,
                at: clock.now,
            });
            if diagnosis.phase != diagnosis::Phase::DeletionCompleted {
                self.report(Event::Phase(&diagnosis.message));
            }
        }
    }

    fn note_wait(&mut self, steps: &[Step]) {
        let Some(first) = steps.iter().find(|step| step.blocked).or(steps.first()) else {
            return;
        };
        let mut line = first.explained().replacen("wait for", "waiting for", 1);
        if steps.len() > 1 {
            line += &format!(", and {}", text::count(steps.len() - 1, "other"));
        }
        if line != self.waiting_for {
            self.report(Event::Waiting(&line));
            self.waiting_for = line;
        }
    }
}
