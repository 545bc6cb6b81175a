//! The benchmark of the controller, run with the ServiceAccount of `deploy/`.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use downshift_lab::{
    ClusterSpec, Incident, Kind, Object, Product, Ref, Running, Scene, Signal, wait_until,
};

use crate::fleet;
use crate::setup::Setup;

const DELETING: &str = "HostedClusterDeleting";
const MODEL: &str = "specimen";

#[derive(clap::Args)]
pub struct Args {
    /// How many clusters are stuck in the first part
    #[arg(long, default_value_t = fleet::STUCK)]
    stuck: usize,
    /// How many live clusters the second part has
    #[arg(long, default_value_t = 1000)]
    clusters: usize,
    /// How many machines each of those has
    #[arg(long, default_value_t = 10)]
    machines: usize,
    /// How many of those are deleted, each for two changes of phase
    #[arg(long, default_value_t = 100)]
    deletions: usize,
    /// How long to count writes for while nothing changes
    #[arg(long, default_value_t = 20, value_name = "SECONDS")]
    idle: u64,
}

struct Bench<'a> {
    scene: &'a Scene,
    downshift: Product<'a>,
    args: &'a Args,
    missed: usize,
}

pub fn run(setup: &Setup, args: &Args) -> Result<()> {
    ensure!(
        (1..args.clusters).contains(&args.deletions),
        "--deletions must be at least 1, and less than --clusters"
    );
    let program = setup.built_product()?;
    let scene = setup.scene()?;
    let account = scene.install(&["."]);
    let mut bench = Bench::new(&scene, &program, &account, args);
    bench.stuck_fleet();
    bench.large_fleet();
    ensure!(bench.missed == 0, "{} targets were missed", bench.missed);
    Ok(())
}

fn stop(controller: Running) {
    controller.signal(Signal::TERM);
    controller.wait().assert_code(0);
}

impl<'a> Bench<'a> {
    fn new(scene: &'a Scene, program: &Path, account: &Path, args: &'a Args) -> Self {
        let downshift = scene.product(program).kubeconfig(account);
        Self {
            scene,
            downshift: downshift.timeout(Duration::from_hours(1)),
            args,
            missed: 0,
        }
    }

    fn figure(&mut self, what: &str, value: f64, target: f64, unit: &str) {
        let verdict = if value <= target { "met" } else { "MISSED" };
        let digits = usize::from(!unit.is_empty());
        println!("{what}: {value:.digits$}{unit} (target at most {target}{unit}: {verdict})");
        self.missed += usize::from(value > target);
    }

    fn memory(&mut self, what: &str, controller: &Running, target: f64) {
        let peak = controller.peak_memory() as f64 / f64::from(1 << 20);
        self.figure(&format!("Peak RSS, {what}"), peak, target, " MiB");
    }

    fn idle(&mut self, what: &str, controller: &Running) {
        // The last Events and ledger records follow the conditions.
        sleep(Duration::from_secs(3));
        let (before, cpu) = (self.scene.requests().len(), controller.cpu_time());
        sleep(Duration::from_secs(self.args.idle));
        let cpu = controller.cpu_time() - cpu;
        let requests = self.scene.requests().split_off(before);
        let writes = requests
            .iter()
            .filter(|it| it.is_write() && it.resource != "leases");
        let title = format!(
            "Writes but the Lease's in {} idle seconds, {what}",
            self.args.idle
        );
        self.figure(&title, writes.count() as f64, 0., "");
        println!(
            "  with {} requests in all, and {cpu:.2?} of CPU",
            requests.len()
        );
    }

    fn stuck_fleet(&mut self) {
        let (scene, count) = (self.scene, self.args.stuck);
        eprintln!("lab: creating {count} stuck clusters");
        let stuck = scene.create_all((0..count).map(|index| {
            let spec = ClusterSpec::new(format!("stuck-{index}")).incident(Incident::VaultDeleted);
            spec.deleting_for(Duration::from_mins(50))
        }));
        let what = format!("{count} stuck clusters");

        // Without credentials they stay stuck.
        let controller = self.downshift.spawn("controller");
        for cluster in &stuck {
            scene.wait_for(&cluster.hosted_cluster(), |it| {
                it.condition("HostedClusterDeletionBlocked")["status"] == "True"
            });
        }
        self.idle(&what, &controller);
        self.memory(&what, &controller, 45.);
        stop(controller);

        let controller = self.downshift.spawn("controller --azure-creds {creds}");
        stuck.iter().for_each(|cluster| cluster.wait_until_gone());
        wait_until("an empty ledger", || {
            let ledger = scene.list(Kind::CONFIG_MAP, scene.ledger_namespace());
            ledger
                .iter()
                .all(|it| it.label("downshift/ledger").is_none())
        });
        self.memory(&format!("finishing {what}"), &controller, 45.);
        stop(controller);
        scene.audit(&stuck).assert_clean();
    }

    fn large_fleet(&mut self) {
        let (scene, args) = (self.scene, self.args);
        let what = format!("{} clusters of {} machines", args.clusters, args.machines);
        eprintln!("lab: creating {what}");
        let model = scene.create(ClusterSpec::new(MODEL).machines(args.machines));
        let name = |index| format!("live-{index:04}");
        let names: Vec<_> = (1..args.clusters).map(name).collect();
        scene.copy(&model, &names);

        eprintln!("lab: running the controller");
        let object = |kind, name: &str| Ref::new(kind, scene.namespace(), name);
        let controller = self.downshift.spawn("controller");
        for name in &names {
            let cluster = object(Kind::HOSTED_CLUSTER, name);
            scene.time(|| {}, &cluster, |it| !it.condition(DELETING).is_null());
        }
        self.idle(&what, &controller);
        self.memory(&what, &controller, 100.);

        let mut delays = Vec::new();
        for name in &names[..args.deletions] {
            let cluster = object(Kind::HOSTED_CLUSTER, name);
            let pool = object(Kind::NODE_POOL, &model.pools[0].replace(MODEL, name));
            scene.strip_finalizers(&pool);
            for (doomed, phase) in [
                (&cluster, "WaitingForNodePoolDeletion"),
                (&pool, "WaitingForCAPIClusterDeletion"),
            ] {
                let delete = || scene.delete(doomed);
                delays.push(scene.time(delete, &cluster, |it| {
                    it.condition(DELETING)["reason"] == phase
                }));
            }
        }
        delays.sort();
        let percentile =
            |p: usize| delays[(delays.len() * p).div_ceil(100) - 1].as_secs_f64() * 1e3;
        let title = format!("Delay in publishing a phase, p99 of {}", delays.len());
        self.figure(&title, percentile(99), 1000., " ms");
        println!(
            "  median {:.1} ms, longest {:.1} ms",
            percentile(50),
            percentile(100)
        );
        self.memory(
            &format!("{what}, {} deleting", args.deletions),
            &controller,
            100.,
        );
        stop(controller);
    }
}
