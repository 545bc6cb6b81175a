//! What `unstick`, `destroy` and `deprovision` share: check everything first, then run all at once.

use std::sync::Arc;

use downshift_core::approval::Unapproved;
use downshift_core::ledger::Record;
use downshift_core::model::{ClusterName, Identity, Kind};
use downshift_core::plan::{self, Refusal};
use downshift_core::view::View;
use downshift_kube::{FirstLists, Fleet, Kube, Ledger, Upkeep};
use futures::future::{join_all, try_join_all};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::above::Errands;
use crate::args::{LadderArgs, LedgerArgs};
use crate::engine::{Clouds, Company, Ending, Engine, Job, Outcome, Preview};
use crate::exit::{Failure, Result};
use crate::procedure::{Procedure, Setting};
use crate::report::{Clusters, Command, Phase, PhaseName, Report};
use crate::sweeping::Limits;
use crate::ui::{self, Progress};
use crate::{preflight, restore};

/// The last step of every command that may have written to the ledger.
pub async fn back_up(ledger: &Ledger) {
    if let Err(why) = ledger.back_up().await {
        ui::note(format_args!(
            "cannot update the ledger's copy in kube-system: {why}"
        ));
    }
}

pub struct Batch {
    pub engine: Arc<Engine>,
    /// The ledger as it was at the start.
    pub records: Vec<Record>,
    pub jobs: Vec<Job>,
    /// Only for the commands that work above the HostedClusters too.
    pub above: Option<Errands>,
    chosen: Chosen,
    /// Until the jobs are known.
    first_lists: Option<FirstLists>,
    /// Clusters that are left alone, each with its ending and the reason.
    skipped: Vec<(Identity, Ending, String)>,
}

/// Whether the user named the clusters. A named cluster that cannot be worked on is a mistake; one
/// among many is skipped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Chosen {
    ByName,
    InBulk,
}

impl Batch {
    /// Starts the watches, which for named clusters cover no control plane yet, and reads the ledger's records.
    pub async fn start(
        kube: Kube,
        ledger: &LedgerArgs,
        clouds: Clouds,
        ladder: &LadderArgs,
        chosen: Chosen,
    ) -> Result<Self> {
        if let Some(grace) = ladder.cluster_grace_period {
            downshift_engine::Grace(grace.unsigned_abs()).set_for_command();
        }
        let open = async {
            if chosen == Chosen::ByName {
                return (Fleet::open(&kube, Upkeep::Watch, None).await, None);
            }
            let (fleet, lists) = Fleet::watch(&kube).await;
            (fleet, Some(lists))
        };
        let (fleet, first_lists) = kube.unless_silent(open).await?;
        let engine =
            Engine::over(kube, fleet, ledger, clouds, ladder.concurrency.get().into()).await;
        ladder.data.apply(&engine);
        if let Some(why) = engine.fleet.inventory().gap(&Kind::HOSTED_CLUSTER, "") {
            return Err(Failure::bad_input(format_args!(
                "cannot list the HostedClusters, and a deletion must see every one, since another may use the same cloud resources: {why}"
            )));
        }
        let listing = engine.ledger.list().await?;
        ui::warn_of(&listing.unreadable);
        Ok(Self {
            engine: Arc::new(engine),
            records: listing.records,
            jobs: Vec::new(),
            above: None,
            chosen,
            first_lists,
            skipped: Vec::new(),
        })
    }

    /// Watches whatever these names could mean. Returns why something may have been missed.
    pub async fn seek(&self, words: &[String], namespace: Option<&str>) -> Result<Option<String>> {
        let (kube, fleet) = (&self.engine.kube, &self.engine.fleet);
        let unsought = kube
            .unless_silent(fleet.seek(kube, words, namespace))
            .await?;
        // Such a name is refused if it has two meanings, even one of which only machines are left.
        let is_bare = |word: &&String| namespace.is_none() && ClusterName::parse(word).is_none();
        if let Some(word) = words.iter().find(is_bare)
            && let Some(why) = self.cover_leftovers().await?
        {
            return Err(Failure::bad_input(format_args!(
                "{word} may also be a gone cluster's name, and downshift {why}; pass NAMESPACE/NAME or --namespace"
            )));
        }
        Ok(unsought)
    }

    /// Watches what gone clusters have left. Returns why there may be more.
    pub async fn cover_leftovers(&self) -> Result<Option<String>> {
        let (kube, fleet) = (&self.engine.kube, &self.engine.fleet);
        Ok(match self.chosen {
            Chosen::ByName => kube.unless_silent(fleet.cover_leftovers(kube)).await?,
            Chosen::InBulk => fleet.gap_in_leftovers(""),
        })
    }

    /// Watches the control planes of these clusters.
    pub async fn cover(&self, clusters: impl IntoIterator<Item = &ClusterName>) -> Result<()> {
        let homes = clusters.into_iter().map(|it| it.control_plane_namespace());
        let homes = homes.collect();
        (self
            .engine
            .kube
            .unless_silent(self.engine.fleet.cover(&homes)))
        .await?;
        // Its Deployment says where some of a cluster's cloud resources are.
        let gap = self.engine.fleet.operator_gap();
        gap.map_or(Ok(()), |gap| Err(Failure::bad_input(gap)))
    }

    pub fn record_of(&self, cluster: &Identity) -> Option<&Record> {
        self.records.iter().find(|record| record.is_of(cluster))
    }

    /// Takes on the jobs, and finds every reason not to start. All that it may write is that a cluster
    /// is to be left alone.
    pub async fn admit(&mut self, jobs: Vec<Job>, dry_run: bool) -> Result<()> {
        let is_named = self.chosen == Chosen::ByName;
        let (mut mistakes, has_map) = (Vec::new(), self.engine.clouds.map.is_some());
        for job in jobs {
            let name = &job.cluster.name;
            let inventory = self.engine.excerpt(name);
            let record = self.record_of(&job.cluster);
            let view = View::new(&inventory, &job.cluster);
            let mut refusal = plan::refusal(&view, &job.policy, record, Timestamp::now());
            if refusal.is_none() && is_named && (job.policy.destroy.is_some() || !view.is_live()) {
                let survey = self.engine.survey_ahead(&job, &view, record).await?;
                refusal = plan::refusal_in_cloud(&view, &survey);
            }
            // A named cluster is refused with nothing changed, unless entries are at stake.
            if let Some(refusal) = &refusal
                && !dry_run
                && (!is_named || record.is_some())
            {
                self.engine.remember(&view, refusal).await?;
            }
            let no_cloud = self.engine.clouds.of(&job.cluster).err();
            let mistake = no_cloud.as_ref().filter(|why| why.is_mistake());
            mistakes.extend(mistake.map(|why| format!("{name}: {why}")));
            // One identity is meant for some clusters only, and a map for all.
            let is_unserved = has_map && mistake.is_some() && refusal.is_none();
            // Without its cloud the ladder still has its lower rungs, and a teardown has nothing.
            let stopper =
                no_cloud.filter(|why| job.teardown.is_some() || (why.is_mistake() && is_named));
            let is_fatal = is_named || matches!(refusal, Some(Refusal::Unreadable { .. }));
            let refusal = refusal.map(|why| why.to_string());
            match refusal.or(stopper.map(|why| why.to_string())) {
                Some(why) if is_fatal => {
                    return Err(Failure::bad_input(format_args!("{name}: {why}")));
                }
                Some(why) if is_unserved => self.fail(job.cluster, why),
                Some(why) => self.skip(job.cluster, why),
                None if !is_named && restore::is_under_way(&view, record) => {
                    let why = "its control plane is newer than its deletion, as in a restore; \
                               if it is a leftover, name it to remove it";
                    self.skip(job.cluster, why.to_owned());
                }
                None => self.jobs.push(job),
            }
        }

        let clusters = Vec::from_iter(self.jobs.iter().map(|job| &job.cluster));
        let refusals = preflight::refusals(&self.engine, &clusters, self.chosen).await?;
        let is_mistaken =
            |it: &&Identity| self.engine.clouds.of(it).is_err_and(|it| it.is_mistake());
        if let Some(mistake) = mistakes
            .first()
            .filter(|_| !has_map && clusters.iter().all(is_mistaken))
        {
            return Err(Failure::bad_input(mistake));
        }
        for (job, refusal) in std::mem::take(&mut self.jobs).into_iter().zip(refusals) {
            match refusal.filter(|_| job.teardown.is_some()) {
                Some(why) => self.fail(job.cluster, why),
                None => self.jobs.push(job),
            }
        }
        if let Some(lists) = self.first_lists.take().filter(|_| !dry_run) {
            self.engine.expect(&self.jobs, &lists);
        }
        Ok(())
    }

    pub fn skip(&mut self, cluster: Identity, why: String) {
        self.skipped.push((cluster, Ending::Skipped, why));
    }

    /// For a cluster that should have been worked on, and has no credentials for that.
    pub fn fail(&mut self, cluster: Identity, why: String) {
        self.skipped.push((cluster, Ending::Failed, why));
    }

    async fn preview(&self) -> Result<Vec<Preview>> {
        let destroys = self.jobs.iter().filter(|it| it.teardown.is_some());
        let company = &Company::new(destroys.map(|it| &it.cluster), &self.records);
        let previews = self
            .jobs
            .iter()
            .map(|job| self.engine.preview(job, company));
        let mut previews = try_join_all(previews).await?;
        if let Some(above) = &self.above {
            above.preview(&self.engine, &mut previews).await?;
        }
        for (cluster, _, why) in &self.skipped {
            previews.push(Preview::skipped(cluster, Some(why.clone())));
        }
        Ok(previews)
    }

    /// The end of a cluster that a saved plan bars. It is a failure unless the plan never had it.
    pub fn barred(&self, job: &Job, limits: &Limits) -> Option<Outcome> {
        let why = limits.approval.as_ref()?.bars(&job.cluster)?;
        let ending = match (why, self.chosen) {
            (Unapproved::New, Chosen::InBulk) => Ending::Skipped,
            _ => Ending::Blocked,
        };
        Some(Outcome::new(&job.cluster, ending, why.to_string()))
    }

    /// Each cluster has a task of its own, so that none holds up another.
    async fn run(&self, limits: &Limits, stop: &CancellationToken) -> Vec<Outcome> {
        let barred = Vec::from_iter(self.jobs.iter().map(|job| self.barred(job, limits)));
        let progress = Arc::new(Progress::new(
            barred.iter().filter(|it| it.is_none()).count(),
        ));
        let tasks = self.jobs.iter().cloned().zip(barred).map(|(job, barred)| {
            let (engine, progress, stop) = (self.engine.clone(), progress.clone(), stop.clone());
            tokio::spawn(async move {
                match barred {
                    Some(outcome) => outcome,
                    None => engine.run(&job, &*progress, &stop).await,
                }
            })
        });
        let mut outcomes = Vec::new();
        for (ended, job) in join_all(tasks).await.into_iter().zip(&self.jobs) {
            let died = |error| Outcome::new(&job.cluster, Ending::Failed, format!("{error}"));
            outcomes.push(ended.unwrap_or_else(died));
        }
        for (cluster, ending, why) in &self.skipped {
            outcomes.push(Outcome::new(cluster, *ending, why.clone()));
        }
        outcomes
    }

    /// The clusters' phase, for real or as a plan.
    pub async fn phase(&self, dry_run: bool, limits: &Limits) -> Result<(Clusters, Phase)> {
        let started = Timestamp::now();
        let (clusters, ending) = if dry_run {
            let preview =
                async |stop: &CancellationToken| stop.run_until_cancelled(self.preview()).await;
            let (previews, ending) = limits.run(preview).await;
            (
                Clusters::Planned(previews.transpose()?.unwrap_or_default()),
                ending,
            )
        } else {
            let (outcomes, ending) = limits.run(async |stop| self.run(limits, stop).await).await;
            (Clusters::Ran(outcomes), ending)
        };
        let phase = Phase::since(started, PhaseName::Clusters, limits.budget, ending);
        Ok((clusters, phase))
    }

    /// The same for real, with the work above the clusters and on what they shared.
    async fn run_whole(&mut self, command: Command, limits: &Limits) -> Result<Report> {
        let (started, stop) = (Timestamp::now(), &limits.signal);
        let is_destroyed = |name: &_| {
            (self.jobs.iter()).any(|it| it.teardown.is_some() && it.cluster.name == *name)
        };
        (self.engine.note_borrowers(&self.records, is_destroyed)).await?;
        let (mut above, mut barred) = (self.above.take(), Vec::new());
        if let Some(above) = &mut above {
            barred.extend(limits.approval.iter().flat_map(|it| above.confine_to(it)));
            self.jobs.extend(above.before(&self.engine, stop).await?);
        }
        let (mut outcomes, ending) = limits.run(async |stop| self.run(limits, stop).await).await;
        let mut spared = Vec::new();
        for (job, outcome) in self.jobs.iter().zip(&mut outcomes) {
            let cluster = &job.cluster;
            // A hold that showed only once the run had begun. The user asked for this very cluster.
            if self.chosen == Chosen::ByName && outcome.result == Ending::Skipped {
                outcome.result = Ending::Blocked;
            }
            if job.teardown.is_some() {
                self.engine.release_shared(cluster, outcome, stop).await;
            } else if outcome.result == Ending::Gone {
                spared.extend(Some(cluster.name.to_string()).zip(cluster.destroy_command()));
            }
        }
        if let Some(above) = above {
            above.after(&self.engine, &mut outcomes, stop).await;
            self.engine.chronicle_above(&outcomes).await;
        }
        outcomes.extend(barred.iter().filter_map(|job| self.barred(job, limits)));
        let phase = Phase::since(started, PhaseName::Clusters, limits.budget, ending);
        let report = Report::of_clusters(command, (Clusters::Ran(outcomes), phase));
        Ok(Report { spared, ..report })
    }

    /// The rest of a command whose only work is its clusters.
    pub async fn see_through(mut self, procedure: &Procedure) -> Result {
        let (engine, command) = (self.engine.clone(), procedure.command());
        let setting = Setting {
            clouds: &engine.clouds,
            engine: Some(&engine),
            permissions: preflight::for_jobs(&engine, &self.jobs),
            asks: self.chosen == Chosen::InBulk && !self.jobs.is_empty(),
        };
        let pass = async |dry_run, limits: &Limits| match dry_run {
            true => Ok(Report::of_clusters(
                command,
                self.phase(true, limits).await?,
            )),
            false => self.run_whole(command, limits).await,
        };
        procedure.follow(setting, pass).await
    }
}
