//! One cluster's run, from the first read to its ending.

mod books;
mod case;
mod handover;
mod patience;
mod progress;
mod record_read;
mod refusals;
mod surveying;

use std::mem::{replace, take};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use downshift_core::backoff::Backoff;
use downshift_core::diagnosis::{Clock, Watch};
use downshift_core::ledger::{Receipt, Record};
use downshift_core::model::{Identity, Inventory, names};
use downshift_core::plan::{self, Action, Plan, Refusal, Situation, Step};
use downshift_core::view::View;
use downshift_kube::{ApiServer, KubeError, Listener};
use futures::future::{Fuse, FutureExt};
use jiff::Timestamp;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::books::Books;
use self::case::{Case, Work};
use crate::outcome::{Ending, Event, Outcome, Reporter};
use crate::reading::{self, Depth, Reading};
use crate::{Engine, Job};

/// Plans depend on the time as well as on objects, so they are made at least this often.
const TICK: Duration = Duration::from_secs(1);
/// Lets a burst of changes land before planning on it.
pub(crate) const SETTLE_DOWN: Duration = Duration::from_millis(50);
/// About how long a controller takes to answer one of our writes.
const ECHO: Duration = Duration::from_millis(15);
/// A watch that has not shown our own write by then is not waited for.
const LONGEST_ECHO: Duration = Duration::from_secs(1);
/// After rounds that achieved nothing: the wait for a change, and then for more of them.
const IDLE: Backoff = Backoff::new(TICK, Duration::from_secs(15));
const BURST: Backoff = Backoff::new(SETTLE_DOWN, Duration::from_millis(1600));

struct Run<'c, K> {
    case: &'c Case<'c, K>,
    books: Books,
    listener: Arc<Listener>,
    reading: Reading,
    /// When a survey that holds the run up is made again, and how many were made.
    survey_again: (Timestamp, u32),
    pools_only: bool,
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
        let recorded = stop.run_until_cancelled(Box::pin(self.as_recorded(job)));
        let recorded = recorded.await.flatten();
        let job = recorded.as_deref().unwrap_or(job);
        let case = &Case::new(self, job, reporter);
        let mut run = Run {
            case,
            books: Books::default(),
            listener: self.fleet.listen(Some(&job.cluster.name)),
            reading: (self.expected.lock().remove(&job.cluster.name)).unwrap_or_default(),
            survey_again: (self.now(), 0),
            pools_only: false,
            waiting_for: "it had not been read yet".to_owned(),
        };
        // A fleet's runs mostly wait, so the large state of each step is boxed, and lives only while it is taken.
        let ended = stop.run_until_cancelled(Box::pin(run.go_round())).await;
        let (ending, detail) =
            ended.unwrap_or_else(|| (Ending::Interrupted, run.waiting_for.clone()));
        let outcome = Box::pin(run.books.conclude(case, ending, detail)).await;
        case.report(Event::Ended(&outcome));
        outcome
    }
}

impl<K: ApiServer> Run<'_, K> {
    async fn go_round(&mut self) -> (Ending, String) {
        let case = self.case;
        let mut next = Next::Reread(self.reading.first_depth());
        // Rounds in a row that read afresh and achieved nothing.
        let mut fruitless = 0;
        // Groups take minutes, in which the Kubernetes side need not stand still.
        let mut groups = Fuse::terminated();
        let mut reading_ahead = case.read_ahead().boxed().fuse();
        loop {
            match &mut next {
                Next::End(ending, detail) => return (*ending, take(detail)),
                Next::Act(steps) if Work::deletes_groups(steps) => {
                    groups = case.delete_groups(Work::take(steps)).boxed().fuse();
                }
                _ => {}
            }
            let result = {
                let mut step = pin!(self.advance(next, &mut fruitless));
                loop {
                    tokio::select! {
                        biased;
                        () = &mut groups => {}
                        result = &mut step => break result,
                        () = &mut reading_ahead => {}
                    }
                }
            };
            if let Err(error) = &result {
                case.note_ledgers_refusal(error);
            }
            next = match result {
                Ok(next) => next,
                Err(error) if error.is_transient() => {
                    self.waiting_for = error.to_string();
                    case.report(Event::Trouble(&self.waiting_for));
                    Next::Wait
                }
                Err(error) => Next::End(Ending::Failed, error.to_string()),
            };
        }
    }

    async fn advance(&mut self, next: Next, fruitless: &mut u32) -> Result<Next, KubeError> {
        let Case { engine, job, .. } = *self.case;
        match next {
            Next::End(..) => return Ok(next),
            Next::Reread(depth) => {
                *fruitless += 1;
                return Box::pin(self.reread(depth)).await;
            }
            Next::Act(_) if self.is_overtaken_by_hold() => return Ok(Next::Reread(Depth::Holds)),
            Next::Act(steps) => {
                let actions = steps.iter().filter_map(|it| it.action.as_ref());
                actions.for_each(|it| self.reading.note(it));
                if !Box::pin(self.case.execute(steps)).await? {
                    return Ok(Next::Wait);
                }
                (*fruitless, self.case.patience.lock().last_action) = (0, engine.now());
                let _ = timeout(LONGEST_ECHO, self.await_echo()).await;
            }
            Next::Wait if self.case.patience.lock().is_spent(job, engine.now()) => {
                return Ok(Next::End(Ending::Blocked, self.waiting_for.clone()));
            }
            Next::Wait => tokio::select! {
                biased;
                () = self.case.groups_done.notified() => *fruitless = 0,
                _ = self.listener.changed() => sleep(BURST.after(*fruitless)).await,
                () = sleep(IDLE.after(fruitless.saturating_sub(1))) => {}
            },
        }
        let next = Box::pin(self.consider(engine.excerpt(&job.cluster.name), false)).await;
        if matches!(next, Ok(Next::Wait)) {
            *fruitless = 0;
        }
        next
    }

    async fn await_echo(&self) {
        let Case { engine, job, .. } = *self.case;
        sleep(ECHO).await;
        while self.reading.awaits_echo(&engine.excerpt(&job.cluster.name)) {
            self.listener.changed().await;
            sleep(ECHO).await;
        }
    }

    /// Slow requests can put many seconds between a read and its steps. Until then the read outranks
    /// the watches, which may still show a hold that was lifted.
    fn is_overtaken_by_hold(&self) -> bool {
        let Case { engine, job, .. } = *self.case;
        !self.reading.is_recent() && engine.is_withheld(&job.cluster, &job.policy)
    }

    async fn reread(&mut self, depth: Depth) -> Result<Next, KubeError> {
        let (engine, cluster) = (self.case.engine, self.case.cluster());
        let slot = engine.slots.enter(self.case.rank).await;
        let watched = engine.excerpt(&cluster.name);
        let destroys = self.case.job.policy.destroy.is_some();
        let read = (self.reading).refresh(&engine.kube, &watched, &cluster, depth, destroys);
        let mut fresh = read.await?;
        if depth == Depth::Scan {
            reading::add_scan(&engine.kube, &mut fresh, &cluster.name).await?;
        }
        // After the objects: what another run recorded before they went must be seen.
        self.books.read(self.case, &fresh, depth).await?;
        drop(slot);
        self.consider(fresh, true).await
    }

    /// Plans on `inventory`, and only on a `fresh` one decides anything.
    async fn consider(&mut self, inventory: Inventory, fresh: bool) -> Result<Next, KubeError> {
        let (case, job, now) = (self.case, self.case.job, self.case.engine.now());
        let stored = self.case.page.receipt().await;
        let record = stored.as_ref().map(Receipt::record);
        let gone_since = record.and_then(|record| record.cluster.gone_since);
        let identity = Identity {
            gone_since,
            ..case.cluster()
        };
        let view = View::new(&inventory, &identity).recalling(record);
        case.cluster.lock().clone_from(view.cluster);

        let refusal = |record| plan::refusal(&view, &job.policy, record, now);
        let in_another = || {
            self.books
                .other_records
                .iter()
                .find_map(|it| refusal(Some(it)))
        };
        if let Some(refusal) = refusal(record).or_else(in_another) {
            return self.refuse(refusal, &view, fresh).await;
        }
        self.pools_only = view.is_live() && job.policy.destroy.is_none();
        let is_lifted = record.is_some_and(Record::is_withheld) && !self.pools_only;
        if self.reading.doubts_lifting(is_lifted, fresh) {
            return Ok(Next::Reread(Depth::Holds));
        }
        self.books.lifted = record.map(|it| (it.held, it.protected)).unwrap_or_default();
        self.books.is_fresh = fresh;
        if let Some(refusal) = self.survey(&view, record, fresh).await? {
            return self.refuse(refusal, &view, fresh).await;
        }
        let mut watch = (case.patience.lock().watch).unwrap_or_else(|| Watch::start(&view, now));
        watch.observe(&view, now);
        case.patience.lock().watch = Some(watch);
        let clock = Clock {
            now,
            stall_after: job.stall_after,
            watch: Some(watch),
        };
        self.note_progress(&view, clock);

        let has_nothing_to_record =
            view.objects().next().is_none() && record.is_none() && job.teardown.is_none();
        // One watch can show a new cluster's objects before another shows its HostedCluster.
        let present = inventory
            .hosted_cluster(&identity.name)
            .and_then(|it| it.identity());
        let is_its_own = |it: &Identity| identity.uid.is_none() && it.infra_id == identity.infra_id;
        if fresh && has_nothing_to_record && present.is_some_and(is_its_own) {
            return Ok(Next::End(Ending::Skipped, Refusal::NotDeleting.to_string()));
        }
        let receipt = match self.pools_only || has_nothing_to_record {
            true => None,
            // Another run may have finished and removed the record; a lagging watch must not revive it.
            false if !fresh && (record.is_none() || !self.reading.is_current_for(&view)) => {
                return Ok(Next::Reread(Depth::Holds));
            }
            false => {
                self.books.reach_cloud(case, &view, &self.listener).await?;
                let receipt = self.books.write(case, &view, &self.listener).await?;
                // The first step's proofs need it to tell a successor's resources.
                case.cluster.lock().gone_since = receipt.record().cluster.gone_since;
                Some(receipt)
            }
        };
        // Another run has just noted a hold, or handed the cluster over.
        if receipt.as_ref().is_some_and(|it| it.record().is_withheld()) {
            return Ok(Next::Reread(Depth::Holds));
        }
        let deletes_groups = case.patience.lock().paused_since.is_some();
        if plan::is_torn_down(&view) {
            // Neither the last try nor Force comes before our own deletions have ended.
            if deletes_groups {
                return Ok(Next::Wait);
            }
            if fresh && !replace(&mut case.patience.lock().torn_down, true) {
                self.case.findings.lock().forgive();
            }
        }

        let (findings, tasks_done) = (self.case.findings.lock(), self.case.tasks_done.lock());
        let connection = case.connection();
        let situation = Situation {
            view: &view,
            policy: &job.policy,
            clock,
            receipt: receipt.as_ref(),
            findings: &findings,
            no_cloud: connection.why_none(),
            tasks_done: &tasks_done,
        };
        case.patience.lock().force_at = situation.force_at();
        let mut plan = plan::plan(&situation);
        if let Plan::Steps(steps) = &mut plan
            && case.patience.lock().shortcut_failed
        {
            steps.retain(|it| !it.is_shortcut);
        }
        let machines_are_gone = plan.calls_for_action() && situation.machines_are_gone();
        drop((findings, tasks_done));
        case.forget_refusal_if_unplanned(&plan);
        // Whatever else there is to do in the cloud, and the end, wait for the groups.
        let is_out_of_retries = match &plan {
            Plan::Steps(steps) if !plan::is_torn_down(&view) => {
                let patience = case.patience.lock();
                patience.has_cut_cloud_off
                    || (Work::deletes_groups(steps) && patience.is_out_of_retries(job, now))
            }
            _ => false,
        };
        if deletes_groups || is_out_of_retries {
            let Plan::Steps(steps) = &mut plan else {
                return Ok(Next::Wait);
            };
            let work = Work::take(steps);
            if let Some(first) = work
                .first()
                .filter(|_| is_out_of_retries && steps.is_empty())
            {
                self.waiting_for = format!("ran out of time trying to {}", first.summary);
            }
            if is_out_of_retries && steps.iter().all(|it| it.action.is_none()) {
                self.note_wait(steps);
            }
            if !plan.calls_for_action() {
                return Ok(Next::Wait);
            }
        }
        let may_end = fresh && self.reading.depth >= Depth::Holds;
        if may_end && matches!(plan, Plan::Done) && plan::is_kept_for_inspection(&view, &job.policy)
        {
            let detail = format!(
                "the operator keeps its HostedCluster until {} is over",
                names::DESTROY_GRACE_PERIOD
            );
            return Ok(Next::End(Ending::Destroyed, detail));
        }
        Ok(self.follow(plan, fresh, machines_are_gone))
    }

    fn follow(&mut self, plan: Plan, fresh: bool, machines_are_gone: bool) -> Next {
        let depth_of = |step| Depth::of(step, machines_are_gone);
        let depth = match &plan {
            Plan::Steps(steps) => steps.iter().map(depth_of).max().unwrap_or_default(),
            Plan::Done | Plan::Halt(_) => Depth::Holds,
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
                // A destroy waits as long as upstream's does, and a controller for ever.
                let job = self.case.job;
                let may_give_up = job.gives_up
                    && job.policy.destroy.is_none()
                    && !self.case.patience.lock().has_repaired;
                match plan::dead_end(&steps).filter(|_| may_give_up) {
                    None => Next::Wait,
                    Some(_) if !fresh => Next::Reread(depth),
                    Some(way) => Next::End(Ending::Blocked, format!("{}; {way}", self.waiting_for)),
                }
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
            _ => self.case.engine.remember(view, &refusal).await?,
        }
        // Left alone from the start is as asked; stopped half-way is not done.
        let ending = if self.case.patience.lock().watch.is_none() {
            Ending::Skipped
        } else {
            Ending::Blocked
        };
        Ok(Next::End(ending, refusal.to_string()))
    }
}
