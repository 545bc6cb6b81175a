//! What a seed decides before the clock starts: the clusters, the commands and the weather.

mod aws;

use std::time::Duration;

use fastrand::Rng;

pub use self::aws::{Estate, Sharing};

pub trait Dice {
    fn percent(&mut self, chance: u8) -> bool;
    fn millis(&mut self, most: u64) -> Duration;
    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T;
}

impl Dice for Rng {
    fn percent(&mut self, chance: u8) -> bool {
        self.u8(..100) < chance
    }

    fn millis(&mut self, most: u64) -> Duration {
        Duration::from_millis(self.u64(..=most))
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.usize(..choices.len())]
    }
}

/// Breaks an assumption that downshift rests on, to show that the auditor notices.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sabotage {
    /// Azure says of every VM that it is not found.
    CloudDeniesVms,
    /// Bystanders' resources carry the doomed cluster's ownership tag, and strangers' are no older than it.
    TagsAreForged,
    /// The API server accepts the ledger's writes and keeps none.
    LedgerForgets,
    /// A list of everything in a namespace shows nothing new.
    ScanIsBlind,
    /// Azure accepts deletions and finishes none.
    DeletionsNeverEnd,
    /// The engine is told that `--delete-guest-data` was given.
    ConsentIsAssumed,
    /// A neighbour's spec names another identity than the one that it uses.
    IdentityIsHidden,
    /// A sweep is told that there is no HostedCluster.
    SweepSeesNoCluster,
    /// EC2 does not list a stranger's interface in the VPC.
    TenantIsHidden,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Provider {
    Running,
    /// Held by its availability prober.
    Gated,
    /// Running, and refused by Azure.
    Failing,
    Crashing,
}

/// Asks downshift to leave a cluster alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Safeguard {
    Paused,
    ScaledToZero,
    Protected,
}

/// What a third party holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ThirdParty {
    HostedCluster,
    Machine,
    MachineHook,
    ConfigMap,
}

#[derive(Debug, Clone)]
pub struct ClusterSpec {
    pub name: &'static str,
    pub infra_id: &'static str,
    /// In a customer's group, and not in those derived from its name.
    pub in_shared_group: bool,
    pub machines: u8,
    /// Under ten minutes old, so that Azure may not show its resources at once.
    pub young: bool,
    pub zoned: bool,
    pub public_ips: bool,
    pub private: bool,
    pub managed_identity: bool,
    pub guest_cleanup: bool,
    pub guest_dead: bool,
    /// Its volume has the `Retain` policy, and a backup tool has taken a snapshot of it.
    pub retains_volume: bool,
    /// It has a public zone, with a wildcard record and a role on the zone's group.
    pub has_dns: bool,
    /// Its ingress has the first cluster's identity, and so that one's role.
    pub shares_identity: bool,
    pub provider: Provider,
    pub cluster_api_down: bool,
    pub control_plane_operator_down: bool,
    pub cluster_api_paused: bool,
    pub third_party: Option<ThirdParty>,
    pub safeguard: Option<Safeguard>,
    /// A providerID has been edited to name a stranger's VM.
    pub forged: bool,
    /// `None` for a live cluster; else for how long it has been deleting, and how many steps its
    /// controllers took at the time.
    pub deleted: Option<(Duration, u32)>,
}

impl ClusterSpec {
    pub fn healthy(name: &'static str, infra_id: &'static str, in_shared_group: bool) -> Self {
        Self {
            name,
            infra_id,
            in_shared_group,
            machines: 1,
            young: false,
            zoned: true,
            public_ips: false,
            private: false,
            managed_identity: false,
            guest_cleanup: false,
            guest_dead: false,
            retains_volume: false,
            has_dns: false,
            shares_identity: false,
            provider: Provider::Running,
            cluster_api_down: false,
            control_plane_operator_down: false,
            cluster_api_paused: false,
            third_party: None,
            safeguard: None,
            forged: false,
            deleted: None,
        }
    }

    fn troubled(rng: &mut Rng, healthy: Self, is_deleting: bool) -> Self {
        use Provider::*;
        use ThirdParty::*;
        let provider = rng.one_of(&[Running, Running, Gated, Gated, Gated, Failing, Crashing]);
        let young = rng.percent(30);
        let safeguards = [
            Safeguard::Paused,
            Safeguard::ScaledToZero,
            Safeguard::Protected,
        ];
        let held = [HostedCluster, Machine, MachineHook, ConfigMap];
        let for_seconds = rng.one_of(if young {
            &[0, 5, 60]
        } else {
            &[0, 700, 86_400]
        });
        Self {
            machines: rng.one_of(&[0, 1, 1, 1, 1, 2, 2, 3]),
            young,
            zoned: rng.percent(70),
            public_ips: rng.percent(15),
            private: rng.percent(10),
            managed_identity: rng.bool(),
            guest_cleanup: rng.percent(40),
            guest_dead: provider == Gated || rng.percent(25),
            retains_volume: rng.percent(25),
            has_dns: rng.percent(30),
            provider,
            cluster_api_down: rng.percent(10),
            control_plane_operator_down: rng.percent(10),
            cluster_api_paused: rng.percent(8),
            third_party: rng.percent(14).then(|| rng.one_of(&held)),
            safeguard: rng.percent(8).then(|| rng.one_of(&safeguards)),
            forged: rng.percent(6),
            deleted: is_deleting.then(|| {
                let steps = rng.one_of(&[0, 3, 8, 100, 100]);
                (Duration::from_secs(for_seconds), steps)
            }),
            ..healthy
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Unstick,
    Destroy,
    /// `unstick` that never gives up, as the controller runs it.
    Control,
    SettleLeaks,
    /// The phases of `deprovision` after the first. The first cluster then has no objects.
    Sweep,
}

#[derive(Debug, Clone, Copy)]
pub struct Command {
    pub verb: Verb,
    pub force: bool,
    pub credentials: bool,
    pub preserve_group: bool,
    pub preserve_iam: bool,
    pub delete_guest_data: bool,
    pub guest_cleanup: bool,
}

/// What others do to the first cluster while downshift works.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Meddling {
    /// The operator drops the machines' finalizers without asking Azure.
    OrphanMachines,
    /// Someone removes the HostedCluster's finalizers.
    StripHostedCluster,
    /// Someone marks the HostedCluster as protected.
    Protect,
}

/// The chance of each fault, in percent, until it turns calm.
#[derive(Debug, Clone, Copy, Default)]
pub struct Weather {
    /// For a process, of being killed at one of its writes.
    pub crash: u8,
    /// For a process, of Ctrl-C.
    pub interrupt: u8,
    /// For a request to the API server.
    pub api_error: u8,
    /// For any request.
    pub delay: u8,
    /// For an event.
    pub watch_lag: u8,
    pub watch_break: u8,
    /// For a request to a cloud.
    pub cloud_fault: u8,
}

#[derive(Debug, Clone)]
pub struct Scenario {
    /// The commands name the first, and `unstick` any other that is deleting.
    pub clusters: Vec<ClusterSpec>,
    pub on_aws: bool,
    pub estate: Option<Estate>,
    pub operator_down: bool,
    pub namespace_controller_down: bool,
    /// The most that a controller takes over a step, in milliseconds.
    pub pace: u64,
    /// Run again until it has finished.
    pub command: Command,
    /// Run once beside it, after this long.
    pub rival: Option<(Duration, Command)>,
    pub meddling: Vec<(Duration, Meddling)>,
    /// Created under the first cluster's name as soon as that is free.
    pub successor: Option<ClusterSpec>,
    pub weather: Weather,
    pub calm_after: Duration,
}

impl Scenario {
    /// For amending what the seed drew.
    fn more_dice(&self) -> Rng {
        Rng::with_seed(self.calm_after.as_millis() as u64 ^ self.pace << 16)
    }

    /// Leaves the command to itself, as a plan takes for granted.
    pub fn hush(&mut self) {
        (self.rival, self.successor, self.meddling) = (None, None, Vec::new());
        self.weather = Weather::default();
    }

    /// Makes the races coincide that a seed seldom draws together: others at work on the first
    /// cluster just as a second downshift starts, over slow connections.
    pub fn crowd(&mut self) {
        if self.command.verb == Verb::Sweep {
            return;
        }
        let rng = &mut self.more_dice();
        let safeguards = [
            Safeguard::Paused,
            Safeguard::ScaledToZero,
            Safeguard::Protected,
        ];
        let first = &mut self.clusters[0];
        first.safeguard = first
            .safeguard
            .or(rng.percent(15).then(|| rng.one_of(&safeguards)));
        first.private |= rng.percent(15);
        first.control_plane_operator_down |= rng.percent(20);
        let most = rng.one_of(&[20, 1_000, 6_000]);
        for (what, chance) in [
            (Meddling::OrphanMachines, 40),
            (Meddling::StripHostedCluster, 60),
        ] {
            self.meddling
                .extend(rng.percent(chance).then(|| (rng.millis(most), what)));
        }
        let verb = rng.one_of(&[self.command.verb, Verb::Control, Verb::SettleLeaks]);
        let rival = Command {
            verb,
            force: rng.bool(),
            credentials: true,
            ..self.command
        };
        self.rival = self.rival.or(Some((rng.millis(most), rival)));
        let successor = ClusterSpec::healthy("demo", "demo-k2", first.in_shared_group);
        self.successor = self
            .successor
            .take()
            .or(rng.percent(30).then_some(successor));
        self.weather.delay = rng.one_of(&[2, 10, 25]);
    }

    pub fn draw(rng: &mut Rng) -> Self {
        let verb = rng.one_of(&[Verb::Unstick, Verb::Destroy]);
        let command = Command {
            verb,
            force: rng.percent(45),
            credentials: verb == Verb::Destroy || rng.percent(80),
            preserve_group: rng.percent(10),
            preserve_iam: false,
            delete_guest_data: rng.percent(40),
            guest_cleanup: rng.percent(70),
        };
        let shared = rng.percent(25);
        let is_deleting = verb == Verb::Unstick || rng.percent(40);
        let first = ClusterSpec::healthy("demo", "demo-x7", shared);
        let mut clusters = vec![ClusterSpec::troubled(rng, first, is_deleting)];
        // Its names begin with the first one's.
        let neighbour = ClusterSpec::healthy("demo-x", "demo-x7b", shared);
        match rng.u8(..100) {
            0..5 => clusters.push(ClusterSpec::healthy("twin", "demo-x7", shared)),
            5..13 if verb == Verb::Unstick => {
                let troubled = ClusterSpec::troubled(rng, neighbour, true);
                clusters.push(ClusterSpec {
                    private: false,
                    has_dns: false,
                    ..troubled
                });
            }
            5..40 => clusters.push(ClusterSpec {
                shares_identity: clusters[0].has_dns && rng.bool(),
                ..neighbour
            }),
            _ => {}
        }

        let calm_after = Duration::from_secs(5) + rng.millis(35_000);
        let rival = rng.percent(30).then(|| {
            let rival = Command {
                verb: rng.one_of(&[verb, verb, Verb::Control, Verb::SettleLeaks]),
                force: rng.percent(30),
                credentials: true,
                ..command
            };
            (rng.one_of(&[0, 1, 1]) * rng.millis(12_000), rival)
        });
        let meddling = [
            (Meddling::OrphanMachines, 20),
            (Meddling::StripHostedCluster, 10),
            (Meddling::Protect, 4),
        ];
        let meddle = |(what, chance)| rng.percent(chance).then(|| (rng.millis(8_000), what));
        let meddling = meddling.into_iter().filter_map(meddle).collect();
        let successor = rng.percent(20).then(|| {
            // A group has no etag and tells no age, so a destroy cannot tell its own from a namesake.
            let same = verb == Verb::Unstick && rng.bool();
            ClusterSpec::healthy("demo", if same { "demo-x7" } else { "demo-k2" }, shared)
        });
        let mut scenario = Self {
            clusters,
            on_aws: false,
            estate: None,
            operator_down: rng.percent(10),
            namespace_controller_down: rng.percent(8),
            pace: rng.one_of(&[5, 100, 900]),
            command,
            rival,
            meddling,
            successor,
            weather: Weather {
                crash: rng.one_of(&[0, 50, 90]),
                interrupt: rng.one_of(&[0, 0, 30]),
                api_error: rng.one_of(&[0, 1, 4]),
                delay: rng.one_of(&[0, 2, 10]),
                watch_lag: rng.one_of(&[0, 20, 80]),
                watch_break: rng.one_of(&[0, 5, 30]),
                cloud_fault: rng.one_of(&[0, 10, 30, 60]),
            },
            calm_after,
        };
        match rng.u8(..100) {
            // An estate costs several times as much as any other seed.
            drawn @ 0..20 => scenario.move_to_aws(rng, drawn < 7),
            20..32 => scenario.abandon(),
            _ => {}
        }
        scenario
    }

    /// Leaves the first cluster's groups to a sweep. A successor may come to use them.
    fn abandon(&mut self) {
        (self.command.verb, self.command.credentials) = (Verb::Sweep, true);
        (self.rival, self.meddling) = (None, Vec::new());
        self.clusters.retain(|it| it.name != "twin");
        self.clusters
            .iter_mut()
            .for_each(|it| (it.deleted, it.forged) = (None, false));
        for spec in [&mut self.clusters[0]]
            .into_iter()
            .chain(&mut self.successor)
        {
            (spec.infra_id, spec.in_shared_group) = ("demo-o1", false);
        }
    }
}
