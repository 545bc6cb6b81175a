//! One run of downshift, from its first list to its exit or its death.

mod api;
mod aws;
mod aws_parts;
mod aws_sweep;
mod cloud;
mod ledger;
mod sweep;
mod watches;

use std::collections::HashMap;
use std::fmt::Arguments;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use downshift_aws::Wanted;
use downshift_azure::{Arm, Azure};
use downshift_core::cloud::Cloud;
use downshift_core::ledger::DestroyIntent;
use downshift_core::model::{ClusterName, Identity, Platform};
use downshift_core::plan::{Destroy, Policy, Rung};
use downshift_core::platform::Teardown;
use downshift_engine::{
    Clouds, Company, Engine, Event, Job, Known, NoCloud, Outcome, Reporter, Settling, TeardownJob,
    find, known_clusters,
};
use downshift_kube::{FirstLists, Fleet, KubeError, Ledger, Mirror};
use futures::future::join_all;
use jiff::SignedDuration;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::auditor;
use crate::scenario::{Command, Dice, Sabotage, Verb};
use crate::world::aws::REGION;
use crate::world::{HOME, State, World, described};

/// Far below the defaults, since a seed costs in proportion to the seconds that it waits.
const STALL_AFTER: SignedDuration = SignedDuration::from_secs(2);
const FORCE_AFTER: SignedDuration = SignedDuration::from_secs(5);
const GIVE_UP_AFTER: SignedDuration = SignedDuration::from_secs(20);
/// About as many as a whole deletion takes. An estate in AWS takes three times as many.
const MOST_WRITES_BEFORE_DEATH: u32 = 20;
pub const LONGEST_DELAY: Duration = Duration::from_secs(3);
pub use watches::LONGEST_SILENCE;

/// A handle on the process, which serves it as its API server, its ledger and its wire to each cloud.
#[derive(Clone)]
pub struct Process(Arc<Inner>);

pub struct Inner {
    pub world: Arc<World>,
    pub command: Command,
    number: u64,
    pub started: Instant,
    /// When it last asked for the HostedCluster of each name.
    looked_up: Mutex<HashMap<String, Instant>>,
    killed: CancellationToken,
    /// Counts down at the moment before and the moment after each write.
    life: Mutex<Option<u32>>,
    /// When Azure first denied each young resource to this process.
    denied: Mutex<HashMap<String, Instant>>,
}

impl std::ops::Deref for Process {
    type Target = Inner;

    fn deref(&self) -> &Inner {
        &self.0
    }
}

/// How a run ended. `None` if it was killed, or failed before it could start.
pub type Exit = Option<Vec<Outcome>>;

pub async fn run(world: &Arc<World>, command: Command, stop: CancellationToken) -> Exit {
    let most_writes = MOST_WRITES_BEFORE_DEATH * world.scenario.estate.map_or(1, |_| 3);
    let (process, interrupt_after) = {
        let state = &mut *world.lock();
        let weather = world.weather(state);
        state.count("runs");
        let (number, rng) = (state.report.tally["runs"], &mut state.rng);
        let life = rng
            .percent(weather.crash)
            .then(|| rng.u32(..2 * most_writes));
        let interrupt_after = rng.percent(weather.interrupt).then(|| rng.millis(10_000));
        let process = Process(Arc::new(Inner {
            world: world.clone(),
            command,
            number,
            started: Instant::now(),
            looked_up: Mutex::default(),
            killed: CancellationToken::new(),
            life: Mutex::new(life),
            denied: Mutex::default(),
        }));
        process.note(state, format_args!("starts: {command:?}"));
        (process, interrupt_after)
    };
    let mirror = Arc::new(Mirror::default());
    let watches = watches::start(&process, &mirror);
    let interrupt = async {
        if let Some(after) = interrupt_after {
            sleep(after).await;
            world.happened(&mut world.lock(), "fault: Ctrl-C");
            stop.cancel();
        }
        pending().await
    };
    // As tasks of their own, so that neither wakes the other.
    let mut background = tokio::task::JoinSet::new();
    background.spawn(watches);
    tokio::select! {
        biased;
        () = process.killed.cancelled() => None,
        exit = process.work(mirror, &stop) => exit.ok(),
        never = interrupt => never,
    }
}

impl Process {
    async fn work(
        &self,
        mirror: Arc<Mirror>,
        stop: &CancellationToken,
    ) -> Result<Vec<Outcome>, KubeError> {
        let (world, fleet) = (self.world.clone(), Fleet::of(mirror));
        let first_lists = FirstLists {
            began: self.started,
            inventory: fleet.inventory().clone(),
        };
        let endpoint = world.azure.endpoint().parse().expect("a valid URL");
        let azure = Azure::new(Arm::over(self.clone(), endpoint));
        let aws = self.aws(world.scenario.estate.is_some());
        let on_aws = world.scenario.on_aws;
        let cloud: Arc<dyn Cloud> = match on_aws {
            true => Arc::new(aws.clone()),
            false => Arc::new(azure.clone()),
        };
        let clouds = Arc::new(OneCloud(self.command.credentials.then_some(cloud)));
        let ledger = Ledger::on(Arc::new(self.clone()), "downshift");
        let clock = Box::new(move || world.now());
        let engine = Engine::new(self.clone(), fleet, ledger, clouds.clone(), clock, 4);
        let is_assumed = self.world.options.sabotage == Some(Sabotage::ConsentIsAssumed);
        engine.configure(|it| it.delete_guest_data = self.command.delete_guest_data || is_assumed);
        let how = Settling {
            dry_run: false,
            rivals: &[],
            stop,
        };
        match self.command.verb {
            Verb::Sweep if self.world.scenario.has(|it| it.by_flags) => {
                drop(aws_parts::run(self, stop).await)
            }
            // The ledger's phase follows even one that failed.
            Verb::Sweep if on_aws => drop(aws_sweep::run(&engine, &aws, &how).await),
            Verb::Sweep => sweep::run(&engine, &azure, stop).await,
            _ => {}
        }
        let records = engine.ledger.list().await?.records;

        let clusters = match self.command.verb {
            Verb::SettleLeaks | Verb::Sweep => {
                for record in &records {
                    let settled = engine.settle_record(record, &how).await;
                    auditor::settled(self, &settled);
                }
                Vec::new()
            }
            Verb::Destroy => {
                let first = &self.world.scenario.clusters[0];
                let name = ClusterName::new(HOME, first.name);
                let infra_id = self
                    .world
                    .scenario
                    .successor
                    .as_ref()
                    .and(Some(first.infra_id));
                let mut found = find(&engine, &records, &name, infra_id);
                // The command line asks for `--infra-id` if nothing says what that was.
                if matches!(&found[..], [it] if it.infra_id.is_empty()) {
                    found = vec![described(first)];
                }
                // The command line refuses a cluster whose infraID is not the one asked for.
                found.retain(|it| it.infra_id == first.infra_id);
                // It asks too if nothing says where the cluster ran.
                let is_unplaced =
                    |it: &Identity| it.platform != Platform::Aws && !it.location.is_known();
                if matches!(&found[..], [it] if is_unplaced(it)) {
                    found = vec![described(first)];
                }
                for it in found.iter_mut().filter(|it| on_aws && it.uid.is_none()) {
                    if it.location.aws.is_none() {
                        it.base_domain = described(first).base_domain;
                        let located = aws.locate(it.clone(), REGION, Wanted::Network).await;
                        *it = located.map_err(|why| KubeError::Transient(why.to_string()))?;
                    }
                }
                found.retain(|it| clouds.of(it).is_ok());
                found
            }
            Verb::Unstick | Verb::Control => {
                let known = known_clusters(&engine.fleet.inventory(), &records).into_iter();
                known
                    .filter(|(_, known)| *known != Known::Live)
                    .map(|(it, _)| it)
                    .collect()
            }
        };
        let mut promised = None;
        if self.world.options.plans && self.number == 1 && !clusters.is_empty() {
            let mut previews = Vec::new();
            let destroyed = clusters
                .iter()
                .filter(|_| self.command.verb == Verb::Destroy);
            let company = Company::new(destroyed, &records);
            for cluster in &clusters {
                let preview = engine.preview(&self.job(cluster.clone()), &company).await?;
                let state = &mut *self.world.lock();
                for it in &preview.resources {
                    self.note(
                        state,
                        format_args!("plans: {:?} {}: {}", it.fate, it.id, it.reason),
                    );
                }
                self.note(state, format_args!("would stop at {:?}", preview.stops_at));
                previews.push(preview);
            }
            promised = Some(auditor::Promised::new(&self.world, previews));
        }
        // As a command that works on the whole fleet does.
        if self.world.lock().rng.bool() {
            let jobs = Vec::from_iter(clusters.iter().map(|it| self.job(it.clone())));
            engine.expect(&jobs, &first_lists);
        }
        let see_through = |cluster| async {
            let job = self.job(cluster);
            let Identity {
                name,
                infra_id,
                uid,
                ..
            } = &job.cluster;
            self.note(
                &mut self.world.lock(),
                format_args!("takes on {name} {infra_id:?} {uid:?}"),
            );
            let outcome = engine.run(&job, self, stop).await;
            auditor::ended(self, &job.cluster, &outcome);
            outcome
        };
        let outcomes = join_all(clusters.into_iter().map(see_through)).await;
        if let Some(promised) = promised {
            promised.check(&self.world, &outcomes);
        }
        Ok(outcomes)
    }

    fn job(&self, cluster: Identity) -> Job {
        let Command {
            verb,
            force,
            guest_cleanup,
            preserve_group,
            preserve_iam,
            ..
        } = self.command;
        let destroys = verb == Verb::Destroy;
        Job {
            cluster,
            policy: Policy {
                ceiling: if force { Rung::Force } else { Rung::Finish },
                grace: if force { FORCE_AFTER } else { GIVE_UP_AFTER },
                destroy: destroys.then_some(Destroy {
                    guest_cleanup,
                    finalizer: true,
                }),
                ..Policy::PLAIN
            },
            stall_after: STALL_AFTER,
            gives_up: verb != Verb::Control,
            teardown: destroys.then(|| TeardownJob {
                choices: Teardown {
                    preserve_group,
                    preserve_iam,
                    keeps_guest_resources: !guest_cleanup,
                    ..Teardown::default()
                },
                intent: DestroyIntent {
                    dns_zones: Vec::new(),
                    keeps_guest_resources: !guest_cleanup,
                },
                time_limit: None,
                yields_to_earlier: false,
            }),
        }
    }

    /// `leaks settle` makes one round.
    pub fn round_began(&self, cluster: &str) -> Instant {
        let last = self.looked_up.lock().get(cluster).copied();
        last.filter(|_| self.command.verb != Verb::SettleLeaks)
            .unwrap_or(self.started)
    }

    pub fn note(&self, state: &mut State, what: Arguments) {
        self.world
            .note(state, format_args!("downshift {}: {what}", self.number));
    }

    /// The way of a request to its server. The way back is usually too short to matter.
    async fn travel(&self, is_outbound: bool) {
        let takes = {
            let state = &mut *self.world.lock();
            if state.rng.percent(self.world.weather(state).delay) {
                state.count("fault: a request or a reply is delayed");
                Some(state.rng.millis(LONGEST_DELAY.as_millis() as u64))
            } else {
                is_outbound.then(|| state.rng.millis(4))
            }
        };
        if let Some(takes) = takes {
            sleep(takes).await;
        }
        if self.killed.is_cancelled() {
            pending::<()>().await;
        }
    }

    /// A moment just before or just after a write, at which the process may be killed.
    async fn brink(&self, fault: &'static str) {
        let dies = self.life.lock().as_mut().is_some_and(|life| {
            *life = life.wrapping_sub(1);
            *life == u32::MAX
        });
        if dies && !self.world.is_calm() {
            self.world.happened(&mut self.world.lock(), fault);
            self.killed.cancel();
            pending::<()>().await;
        }
    }

    async fn before_write(&self) {
        self.brink("fault: killed before a write").await;
    }

    async fn after_write(&self) {
        self.brink("fault: killed after a write").await;
    }

    /// Makes a request of the API server, which `serve` answers at one instant.
    async fn request<T>(
        &self,
        writes: bool,
        serve: impl FnOnce(&mut State) -> Result<T, KubeError>,
    ) -> Result<T, KubeError> {
        self.travel(true).await;
        if writes {
            self.before_write().await;
        }
        let answer = {
            let state = &mut *self.world.lock();
            state.count(if writes {
                "requests: API server writes"
            } else {
                "requests: API server reads"
            });
            if !state
                .rng
                .percent(self.world.weather(state).api_error * if writes { 4 } else { 1 })
            {
                serve(state)
            } else {
                let mut fault = "fault: the API server fails a request";
                if writes && state.rng.bool() {
                    fault = "fault: the API server's reply to a write is lost";
                    drop(serve(state));
                }
                self.world.happened(state, fault);
                Err(KubeError::Transient("connection reset".to_owned()))
            }
        };
        if writes {
            self.after_write().await;
        }
        self.travel(false).await;
        answer
    }
}

impl Reporter for Process {
    fn report(&self, _: &Identity, event: Event) {
        if !self.world.options.trace {
            return;
        }
        let line = match event {
            Event::Phase(line) | Event::Waiting(line) | Event::Trouble(line) => line.to_owned(),
            Event::Acted(step) => format!("{}: {}", step.rung, step.summary),
            Event::Deleted(resource) => format!("deleted {}", resource.label()),
            Event::Ended(outcome) => format!("{} {}", outcome.result.words(), outcome.detail),
        };
        self.note(&mut self.world.lock(), format_args!("says {line}"));
    }
}

struct OneCloud(Option<Arc<dyn Cloud>>);

impl Clouds for OneCloud {
    fn of(&self, cluster: &Identity) -> Result<Arc<dyn Cloud>, NoCloud> {
        match self.0.clone().filter(|_| cluster.location.is_known()) {
            Some(cloud) => Ok(cloud),
            None => Err(NoCloud::Unavailable("no credentials reach it".to_owned())),
        }
    }
}
