//! The benchmark on control planes of production shape, in one lab whose fleet grows and a second for `deprovision`.

mod clearing;
mod controller;
mod estate;
mod meter;
mod reading;
mod reads;
mod table;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use downshift_lab::{Product, Scene};

use self::estate::Estate;
use self::table::Table;
use crate::setup::Setup;
use crate::{deletion, fleet};

#[derive(clap::Args)]
pub struct Args {
    /// An older binary, to run `explain`, `status` and `unstick --dry-run` once each
    #[arg(long, value_name = "PATH")]
    before: Option<PathBuf>,
    /// The kubectl to compare with [default: the one beside the lab's servers]
    #[arg(long, value_name = "PATH")]
    kubectl: Option<PathBuf>,
    /// The size of the fleet for the commands
    #[arg(long, default_value_t = 500)]
    clusters: usize,
    /// The size of the fleet for the controller
    #[arg(long, default_value_t = 1000)]
    controller_clusters: usize,
    /// How many clusters are stuck, at either size
    #[arg(long, default_value_t = fleet::STUCK)]
    stuck: usize,
    /// How many live clusters of the smaller fleet are whole. The others are thinned
    #[arg(long, default_value_t = 0)]
    whole: usize,
    /// How many machines a live cluster has
    #[arg(long, default_value_t = 10)]
    machines: usize,
    /// How many whole clusters are deleted under the controller, each for two changes of phase
    #[arg(long, default_value_t = 100)]
    deletions: usize,
    /// How often each command is timed
    #[arg(long, default_value_t = 5)]
    runs: usize,
    /// How long to count the controller's writes for while nothing changes
    #[arg(long, default_value_t = 10, value_name = "SECONDS")]
    idle: u64,
}

struct Bench<'a> {
    args: &'a Args,
    scene: &'a Scene,
    program: PathBuf,
    /// A kubeconfig for the ServiceAccount of `deploy/`.
    account: PathBuf,
    estate: Estate<'a>,
    missed: usize,
}

pub fn run(setup: &Setup, args: &Args) -> Result<()> {
    ensure!(
        args.stuck >= 2 && args.runs >= 1 && args.deletions >= 1 && args.machines >= 1,
        "--stuck must be at least 2, and --runs, --deletions and --machines at least 1"
    );
    ensure!(
        args.clusters >= args.stuck + args.whole,
        "--clusters must be at least --stuck and --whole together"
    );
    ensure!(
        args.controller_clusters >= args.clusters + args.deletions,
        "--controller-clusters must be at least --clusters and --deletions together"
    );
    let timer = PathBuf::from(meter::GNU_TIME);
    for program in args.before.iter().chain(&args.kubectl).chain([&timer]) {
        ensure!(program.is_file(), "{} does not exist", program.display());
    }
    let program = setup.built_product()?;
    let in_a_lab = |work: fn(&mut Bench) -> Result<()>| {
        let scene = setup.scene()?;
        deletion::guarded(|| {
            let mut bench = Bench {
                args,
                scene: &scene,
                program: program.clone(),
                account: scene.install(&["."]),
                estate: Estate::new(&scene, args.machines),
                missed: 0,
            };
            work(&mut bench).map(|()| bench.missed)
        })
    };
    // In one lab, the audit of `deprovision` would count as leaks all the infrastructure that `unstick` rightly leaves.
    let missed = in_a_lab(|it| it.run())? + in_a_lab(|it| it.deprovisioning())?;
    ensure!(missed == 0, "{missed} targets were missed");
    Ok(())
}

impl<'a> Bench<'a> {
    fn run(&mut self) -> Result<()> {
        let args = self.args;
        self.estate.describe();
        self.estate.add_stuck(args.stuck - 1);
        self.scene.restart_controller_manager();
        self.controller_on_stuck();

        let stuck = self.estate.add_stuck(args.stuck);
        self.estate.add_whole(args.whole);
        self.estate
            .add_thin(args.clusters - args.stuck - args.whole);
        self.reading(&stuck)?;
        self.estate.say("starting the controller manager");
        self.scene.restart_controller_manager();
        self.clearing(&stuck)?;

        self.estate.add_inert_stuck(args.stuck);
        let doomed = self.estate.add_whole(args.deletions);
        let rest = args.controller_clusters - args.clusters - args.deletions;
        self.estate.add_thin(rest);
        self.controller_on_fleet(&doomed);
        self.estate.say("done");
        Ok(())
    }

    fn downshift(&self) -> Product<'a> {
        let downshift = self.scene.product(&self.program);
        downshift.timeout(Duration::from_hours(1))
    }

    fn print(&mut self, table: &Table) {
        println!("{table}");
        self.missed += table.missed();
    }
}
