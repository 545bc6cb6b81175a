//! The benchmark of `deprovision aws`: downshift, between the serial baseline and the floor.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use downshift_lab::{AWS_QUOTAS, AwsDelays, AwsPurpose, Cluster, Outcome, Scene};

use super::floor::Work;
use crate::deletion::traffic::Traffic;
use crate::fleet;
use crate::setup::Setup;

const DELAYS: AwsDelays = AwsDelays {
    latency: Duration::from_millis(50),
    instance: Duration::from_secs(2),
    nat_gateway: Duration::from_secs(3),
    endpoint: Duration::from_secs(1),
    balancer_interfaces: Duration::from_secs(2),
};
const TARGET_RATIO: f64 = 1.25;
const TARGET_MEBIBYTES: f64 = 100.;

#[derive(clap::Args)]
pub struct Args {
    /// The sizes of the fleets, each of which gets a fresh lab
    #[arg(long, value_delimiter = ',', default_value = "27,270", value_parser = clap::value_parser!(u16).range(1..=1000))]
    clusters: Vec<u16>,
    /// The grace period before force, for downshift and the baseline alike. Upstream's is 900
    #[arg(long, default_value_t = 20, value_name = "SECONDS")]
    grace: u16,
    /// When a run of downshift is given up
    #[arg(long, default_value_t = 1200, value_name = "SECONDS")]
    time_limit: u16,
    /// Leave out the baseline, which mostly waits
    #[arg(long)]
    no_baseline: bool,
    /// A directory for each run's output and timed list of requests
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// The seconds that upstream's job takes over a cluster that goes when asked, and over a stuck one.
struct Baseline([f64; 2]);

impl Baseline {
    fn measure(setup: &Setup, args: &Args) -> Result<Self> {
        let scene = setup.scene()?;
        let clusters = [0, 1].map(|job| scene.create(super::job(job)));
        scene.aws().set_delays(DELAYS);
        Ok(Self(clusters.each_ref().map(|cluster| {
            let started = Instant::now();
            scene.prune_as_upstream(cluster, Duration::from_secs(args.grace.into()));
            let time = started.elapsed();
            let leaked = cluster.left_in_aws().len();
            eprintln!("lab: the baseline took {time:.1?} over a cluster, and leaked {leaked}");
            time.as_secs_f64()
        })))
    }

    fn scaled(&self, count: usize) -> f64 {
        let turn = |job| self.0[usize::from(super::is_stuck(job))];
        (0..count).map(turn).sum()
    }
}

pub fn run(setup: &Setup, args: &Args) -> Result<()> {
    let program = setup.built_product()?;
    let baseline = (!args.no_baseline).then(|| Baseline::measure(setup, args));
    let baseline = baseline.transpose()?;
    let mut misses = Vec::new();
    for count in args.clusters.iter().copied().map(usize::from) {
        let scene = setup.scene()?;
        let started = Instant::now();
        let stale = super::create_fleet(&scene, count);
        eprintln!("lab: that took {:.0?}", started.elapsed());
        println!("\n## {count} clusters\n");
        if let Some(baseline) = &baseline {
            let seconds = baseline.scaled(count);
            println!("Serial baseline: {seconds:.0} s, scaled from two clusters");
        }
        let missed = measure(&scene, &program, &stale, args)?;
        misses.extend(
            missed
                .iter()
                .map(|it| format!("{it} with {count} clusters")),
        );
    }
    ensure!(misses.is_empty(), "missed: {}", misses.join("; "));
    Ok(())
}

/// Returns the targets that were missed.
fn measure(scene: &Scene, program: &Path, stale: &[Cluster], args: &Args) -> Result<Vec<String>> {
    scene.aws().set_delays(DELAYS);
    let mut doomed: Vec<_> = stale.iter().flat_map(Cluster::left_in_aws).collect();
    // The operator deletes these.
    doomed.retain(|it| it.purpose != AwsPurpose::Documents);
    let work = Work::of(&doomed);
    let floor = work.floor(DELAYS, AWS_QUOTAS);
    let least = floor.time.as_secs_f64();
    println!("AWS resources: {}", doomed.len());
    println!("Floor: {least:.1} s, set by {}", floor.limit);

    eprintln!("lab: running downshift");
    let limit = Duration::from_secs(args.time_limit.into());
    let downshift = scene.product(program).timeout(limit);
    let line = super::deprovision(scene);
    let outcome = downshift.run(&format!("{line} --cluster-grace-period {}s", args.grace));
    let ratio = outcome.wall_time.as_secs_f64() / least;
    let throttled = scene.aws().throttled();
    let mebibytes = outcome.peak_memory as f64 / f64::from(1 << 20);
    crate::bench::print_costs(&outcome);
    println!("Ratio to the floor: {ratio:.2} (target {TARGET_RATIO})");
    println!("Throttled requests: {throttled} (target 0)");
    let report = downshift.audit(&outcome, stale);
    print!("{report}");
    print_requests(scene, &work);
    print_timeline(scene, &outcome);
    println!("\n| To the API server | Requests |\n|---|--:|");
    for (what, count) in crate::bench::by_verb_and_kind(&scene.requests()) {
        println!("| {what} | {count} |");
    }
    if let Some(out) = &args.out {
        let file = |ending| out.join(format!("aws-{}.{ending}", stale.len()));
        let requests = Traffic::so_far(scene).log(&scene.aws().calls(), outcome.started);
        fs::create_dir_all(out)?;
        fs::write(file("requests"), requests)?;
        fs::write(file("log"), outcome.to_string())?;
    }

    let cleared = fleet::require_cleared(&outcome, &report).inspect_err(|_| eprint!("{outcome}"));
    let misses = [
        cleared.err().map(|error| error.to_string()),
        (ratio > TARGET_RATIO).then(|| format!("{ratio:.2} times the floor")),
        (throttled > 0).then(|| format!("{throttled} throttled requests")),
        (mebibytes > TARGET_MEBIBYTES).then(|| format!("{mebibytes:.0} MiB")),
    ];
    Ok(misses.into_iter().flatten().collect())
}

fn print_requests(scene: &Scene, work: &Work) {
    let mut rows: BTreeMap<_, [usize; 3]> = BTreeMap::new();
    for (service, action, least) in work.requests() {
        rows.entry((service, action.to_owned())).or_default()[2] = least;
    }
    for call in scene.aws().calls() {
        let is_refused = call.error.is_some();
        let row = rows.entry((call.service, call.action)).or_default();
        row[0] += 1;
        row[1] += usize::from(is_refused);
    }
    println!("\n| Service | Action | Requests | Errors | Least |\n|---|---|--:|--:|--:|");
    for ((service, action), [sent, errors, least]) in rows {
        println!("| {service:?} | {action} | {sent} | {errors} | {least} |");
    }
}

/// Shows which quota was in use when.
fn print_timeline(scene: &Scene, outcome: &Outcome) {
    const PARTS: usize = 20;
    let part = outcome.wall_time.as_secs_f64() / PARTS as f64;
    let mut rows: BTreeMap<_, [usize; PARTS]> = BTreeMap::new();
    for call in scene.aws().calls() {
        let at = call.time.duration_since(outcome.started).as_secs_f64() / part;
        let row = rows.entry((call.service, call.is_write())).or_default();
        row[(at as usize).min(PARTS - 1)] += 1;
    }
    println!("\n| Service | Requests in each {part:.1} s |\n|---|---|");
    for ((service, is_write), counts) in rows {
        let what = if is_write { "writes" } else { "reads" };
        println!("| {service:?} {what} | {counts:?} |");
    }
}
