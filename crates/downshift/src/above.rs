//! The layers above, for `unstick` and `destroy cluster`: warnings first, and remedies around the run.

use std::collections::BTreeSet;

use downshift_core::above::{Above, Consent, Guest, Layers, Stacks};
use downshift_core::approval::Approval;
use downshift_core::diagnosis::Clock;
use downshift_core::evidence::Evidence;
use downshift_core::model::{ClusterName, Identity};
use downshift_core::plan::{Rung, Step};
use downshift_core::view::View;
use downshift_engine::{Errand, Purpose, Reached, Stripped};
use downshift_kube::Hub;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::batch::{Batch, Chosen};
use crate::engine::{Company, Ending, Engine, Job, Outcome, Preview};
use crate::exit::{Failure, Result};
use crate::preflight;
use crate::ui::{self, Progress};

/// What is above the fleet as a command starts.
pub struct Survey {
    hub: Hub,
    layers: Layers,
    stacks: Stacks,
    /// Whether all was seen that decides whose an object above is.
    is_whole: bool,
}

/// The clusters of a batch that have something above them.
pub struct Errands {
    hub: Hub,
    layers: Layers,
    errands: Vec<Errand>,
    began: Timestamp,
}

/// What a cluster needs, going by the layers above.
enum Need {
    Nothing,
    /// Its own run, and then a look above.
    Run,
    Only(Purpose),
}

impl Survey {
    pub async fn take(hub: Hub, batch: &Batch) -> Result<Self> {
        let (layers, none) = (hub.read().await, BTreeSet::new());
        let mut gaps = layers.gaps();
        // Nothing is done to objects that could also be a gone namesake's.
        if !layers.is_empty() {
            gaps.extend(batch.cover_leftovers().await?);
        }
        for gap in &gaps {
            ui::note(format_args!(
                "warning: nothing is done above the HostedClusters, since downshift {gap}"
            ));
        }
        let recorded = Vec::from_iter(batch.records.iter().map(|it| (&it.cluster, &none)));
        let stacks = Stacks::new(&layers, &batch.engine.fleet.inventory(), &recorded);
        Ok(Self {
            hub,
            layers,
            stacks,
            is_whole: gaps.is_empty(),
        })
    }

    /// The clusters that only the layers above tell of.
    pub fn leftovers(&self) -> &[Identity] {
        match self.is_whole {
            true => &self.stacks.leftovers,
            false => &[],
        }
    }

    /// Those of `clusters` that the hub knows by `word`.
    pub fn named<'c>(
        &self,
        clusters: impl Iterator<Item = &'c Identity>,
        word: &str,
    ) -> Vec<&'c Identity> {
        clusters
            .filter(|it| self.stacks.of(&it.name).answers_to(word))
            .collect()
    }

    fn with<T>(&self, batch: &Batch, job: &Job, work: impl FnOnce(&Above) -> T) -> T {
        let inventory = batch.engine.fleet.inventory();
        work(&Above {
            view: &View::new(&inventory, &job.cluster),
            stack: self.stacks.of(&job.cluster.name),
            layers: &self.layers,
            evidence: &Evidence::default(),
            clock: Clock {
                now: Timestamp::now(),
                stall_after: job.stall_after,
                watch: None,
            },
        })
    }

    fn is_leftover(&self, cluster: &Identity) -> bool {
        cluster.uid.is_none() && self.leftovers().iter().any(|it| it.name == cluster.name)
    }

    /// A job for what an earlier `destroy` of this name did not see go.
    pub fn unfinished(
        &self,
        batch: &Batch,
        name: &ClusterName,
        job: impl Fn(Identity) -> Job,
    ) -> Option<Job> {
        let is_it = |it: &&Identity| {
            it.name.name == name.name && [&*name.namespace, ""].contains(&&*it.name.namespace)
        };
        let job = job(self.leftovers().iter().find(is_it)?.clone());
        let is_unfinished = self.with(batch, &job, |it| it.is_busy() || it.has_a_remedy());
        is_unfinished.then_some(job)
    }

    /// Tells of each of these clusters whose deletion is stuck above it, which only its name can mend.
    pub fn pass_over(&self, batch: &mut Batch, jobs: impl IntoIterator<Item = Job>) {
        for job in jobs {
            let cause = self.with(batch, &job, |it| it.causes().into_iter().next());
            if let Some(cause) = cause {
                let why = format!("{} ({}); name it to go on", cause.detail, cause.code);
                batch.skip(job.cluster, why);
            }
        }
    }

    /// Of owners that will undo the work.
    pub fn warn(&self, batch: &Batch, jobs: &[Job]) {
        for job in jobs {
            let (warnings, is_going) =
                self.with(batch, job, |it| (it.warnings(), it.is_under_way()));
            let is_meant = is_going || job.policy.destroy.is_some();
            for warning in warnings.iter().filter(|_| is_meant) {
                let (name, detail) = (&job.cluster.name, &warning.detail);
                ui::note(format_args!(
                    "warning: {name}: {detail}. {}",
                    warning.next_step
                ));
            }
        }
    }

    fn need(&self, batch: &Batch, job: &Job, is_named: bool) -> Result<Need> {
        let name = &job.cluster.name;
        self.with(batch, job, |above| {
            let waits_above = job.policy.destroy.is_none() && above.is_busy() && self.is_whole;
            let has_pools_to_finish = above.view.node_pools.iter().any(|it| it.is_deleting());
            let purpose = match above.guest() {
                // `destroy --infra-id` has a run of its own to make.
                _ if job.policy.destroy.is_none() && self.is_leftover(&job.cluster) => {
                    Purpose::Clear
                }
                Guest::Live if has_pools_to_finish && job.policy.ceiling != Rung::Force => {
                    return Ok(Need::Nothing);
                }
                Guest::Live if waits_above && is_named => Purpose::Release,
                _ if above.stack.is_empty() || !self.is_whole => return Ok(Need::Nothing),
                _ => return Ok(Need::Run),
            };
            let consent = Consent {
                policy: &job.policy,
                is_named,
                record: batch.record_of(&job.cluster),
                last_change: None,
            };
            match above.refusal(&consent) {
                Some(why) => Err(Failure::bad_input(format_args!("{name}: {why}"))),
                None => Ok(Need::Only(purpose)),
            }
        })
    }

    /// Takes over the jobs that are stuck above, and returns the others.
    pub fn take_on(self, batch: &mut Batch, jobs: Vec<Job>, chosen: Chosen) -> Result<Vec<Job>> {
        self.warn(batch, &jobs);
        let (mut errands, mut ordinary) = (Vec::new(), Vec::new());
        let is_named = chosen == Chosen::ByName;
        for job in jobs {
            let stack = self.stacks.of(&job.cluster.name);
            let errand = |job, purpose| Errand::new(job, purpose, is_named, stack);
            match self.need(batch, &job, is_named)? {
                Need::Only(purpose) => errands.push(errand(job, purpose)),
                Need::Run => {
                    errands.push(errand(job.clone(), Purpose::Follow));
                    ordinary.push(job);
                }
                Need::Nothing => ordinary.push(job),
            }
        }
        batch.above = Some(Errands {
            hub: self.hub,
            layers: self.layers,
            errands,
            began: Timestamp::now(),
        });
        Ok(ordinary)
    }
}

fn is_for(errand: &Errand, name: &ClusterName, infra_id: &str) -> bool {
    errand.job.cluster.name == *name && errand.job.cluster.infra_id == infra_id
}

impl Errands {
    /// Drops the clusters that a saved plan bars. Returns those that have no run of their own to say so.
    pub fn confine_to(&mut self, approval: &Approval) -> Vec<Job> {
        let barred = (self.errands).extract_if(.., |it| approval.bars(&it.job.cluster).is_some());
        let only_above = barred.filter(|it| it.purpose != Purpose::Follow);
        only_above.map(|it| it.job).collect()
    }

    /// A deletion that is released cannot be taken back, so its job must be able to run first.
    async fn check(&self, engine: &Engine) -> Result<()> {
        let live = self
            .errands
            .iter()
            .filter(|it| it.purpose == Purpose::Release);
        let forced = live.filter(|it| it.job.policy.ceiling == Rung::Force);
        let jobs = Vec::from_iter(forced.map(|it| it.job.clone()));
        for Job { cluster, .. } in &jobs {
            if let Some(why) = engine.clouds.of(cluster).err().filter(|it| it.is_mistake()) {
                return Err(Failure::bad_input(format_args!("{}: {why}", cluster.name)));
            }
        }
        preflight::check_credentials(engine, jobs.iter().map(|it| &it.cluster)).await?;
        let needed = preflight::for_jobs(engine, &jobs);
        Ok(engine.kube.require_permissions(needed).await?)
    }

    pub async fn preview(&self, engine: &Engine, previews: &mut Vec<Preview>) -> Result<()> {
        let mut errands = self.errands.clone();
        (engine.preview_above(&self.hub, &self.layers, &mut errands)).await?;
        for errand in errands {
            let own = previews
                .iter_mut()
                .find(|it| is_for(&errand, &it.cluster, &it.infra_id));
            if let Some(preview) = own.filter(|_| errand.purpose == Purpose::Follow) {
                if preview.skipped.is_none() {
                    // What is barred now may not be once the cluster has gone.
                    (preview.steps).extend(errand.steps.into_iter().filter(|it| !it.blocked));
                    preview.causes.extend(errand.causes);
                }
                continue;
            }
            let barred = errand.steps.iter().find(|it| it.blocked);
            let stops_at = match (barred, errand.causes.first()) {
                (Some(step), _) => step.passed_over.last().map(|(_, why)| why.clone()),
                (None, Some(cause)) if errand.steps.is_empty() => Some(cause.next_step.clone()),
                _ => None,
            };
            // Once it is released, its owner deletes the cluster, and the run sees that through.
            let mut resources = Vec::new();
            let forces = |it: &Step| it.rung == Rung::Force && !it.blocked;
            if errand.purpose == Purpose::Release && errand.steps.iter().any(forces) {
                let mut job = errand.job.clone();
                job.policy = job.policy.starting_deletion();
                resources = engine.preview(&job, &Company::default()).await?.resources;
            }
            previews.push(Preview {
                resources,
                stops_at,
                is_only_above: true,
                causes: errand.causes,
                steps: errand.steps,
                ..Preview::skipped(&errand.job.cluster, None)
            });
        }
        Ok(())
    }

    async fn run(&mut self, engine: &Engine, stop: &CancellationToken) {
        let open = self
            .errands
            .iter()
            .filter(|it| it.reached.is_none())
            .count();
        if open > 0 {
            let progress = Progress::new(open);
            (engine.run_above(&self.hub, &mut self.errands, &progress, stop)).await;
        }
    }

    /// Does what comes before the clusters' own runs, and returns the jobs that then have work to do.
    pub async fn before(&mut self, engine: &Engine, stop: &CancellationToken) -> Result<Vec<Job>> {
        self.check(engine).await?;
        self.began = Timestamp::now();
        for errand in self
            .errands
            .iter_mut()
            .filter(|it| it.purpose == Purpose::Follow)
        {
            errand.reached = Some(Reached::Begun);
        }
        self.run(engine, stop).await;
        let released = self
            .errands
            .iter()
            .filter(|it| it.purpose == Purpose::Release);
        let inventory = engine.fleet.inventory();
        let has_work = |it: &&Errand| {
            let mut pools = View::new(&inventory, &it.job.cluster)
                .node_pools
                .into_iter();
            it.reached == Some(Reached::Begun) || pools.any(|it| it.is_deleting())
        };
        let begun = released.filter(has_work);
        Ok(begun.map(|it| it.job.clone()).collect())
    }

    /// Sees the rest go, and adds all that happened above to the outcomes.
    pub async fn after(
        mut self,
        engine: &Engine,
        outcomes: &mut Vec<Outcome>,
        stop: &CancellationToken,
    ) {
        let place = |errand: &Errand, outcomes: &[Outcome]| {
            (outcomes.iter()).position(|it| is_for(errand, &it.cluster, &it.infra_id))
        };
        for errand in self
            .errands
            .iter_mut()
            .filter(|it| it.reached == Some(Reached::Begun))
        {
            match place(errand, outcomes).map(|at| outcomes[at].result) {
                Some(Ending::Gone | Ending::Leaked) => {
                    errand.resume(Purpose::Follow, Timestamp::now())
                }
                Some(Ending::Blocked | Ending::Destroyed) => {
                    errand.resume(Purpose::Pass, Timestamp::now())
                }
                _ => {}
            }
        }
        self.run(engine, stop).await;
        for errand in self.errands {
            let at = place(&errand, outcomes).unwrap_or_else(|| {
                let gone = Outcome::new(&errand.job.cluster, Ending::Gone, String::new());
                outcomes.push(gone);
                outcomes.len() - 1
            });
            report(errand, &mut outcomes[at], self.began);
        }
    }
}

fn report(errand: Errand, outcome: &mut Outcome, began: Timestamp) {
    let (result, detail) = match errand.reached {
        Some(Reached::Begun) | None if errand.steps.is_empty() => return,
        _ if errand.purpose == Purpose::Pass => (outcome.result, None),
        Some(Reached::Begun) | None => (outcome.result, None),
        Some(Reached::Clear(left)) => (outcome.result, left),
        Some(Reached::Replaced) => {
            let words = "a new HostedCluster has its name, so nothing above it was touched";
            (outcome.result, Some(words.to_owned()))
        }
        Some(Reached::Detached) => {
            let words =
                "nothing has deleted the HostedCluster since; if its owner does, run this again";
            (Ending::Detached, Some(words.to_owned()))
        }
        Some(Reached::Blocked(why)) => (
            Ending::Blocked,
            Some(format!("above the HostedCluster: {why}")),
        ),
        Some(Reached::Interrupted) => (Ending::Interrupted, None),
    };
    let details = [Some(std::mem::take(&mut outcome.detail)), detail];
    let details = Vec::from_iter(details.into_iter().flatten().filter(|it| !it.is_empty()));
    (outcome.result, outcome.detail) = (result, details.join("; "));
    // The summary gives the last cause of a blocked cluster, which must stay its own.
    let at = match errand.purpose {
        Purpose::Pass => 0,
        _ => outcome.causes.len(),
    };
    outcome.causes.splice(at..at, errand.causes);
    for step in &errand.steps {
        outcome.rung = outcome.rung.max(step.rung);
        (outcome.third_party_finalizers).extend(step.third_party.clone().map(|finalizer| {
            Stripped {
                object: step.object.clone(),
                finalizer,
            }
        }));
    }
    outcome.above = errand.steps;
    (outcome.started, outcome.ended) = (outcome.started.min(began), Timestamp::now());
}
