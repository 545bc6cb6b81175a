//! Benchmarks. `bench` alone measures deletions; each other is one variant of `Benchmark`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use downshift_lab::{Outcome, Request};

use crate::setup::Setup;
use crate::{deletion, diagnosis, fleet, production};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    deletion: deletion::Options,
    #[command(subcommand)]
    other: Option<Benchmark>,
}

#[derive(clap::Subcommand)]
enum Benchmark {
    /// Clear a deadlocked fleet, where a VM takes 2 s to delete, a disk or NIC 1 s and a group 3 s
    Fleet(FleetArgs),
    /// Clear fleets on AWS with `deprovision aws`, against the floor that AWS's quotas set
    Aws(crate::aws::bench::Args),
    /// Time `explain` on large files and a 500 MB must-gather
    Diagnosis(diagnosis::Args),
    /// Measure `explain`, `status`, `unstick` and the controller among control planes of production shape, beside kubectl
    Production(production::Args),
    /// Decide on 1,000 groups and a full DNS zone, and delete at the rate that the quotas allow
    Sweep(crate::sweep::Args),
    /// Read 5,000 and 50,000 Azure resources with `leaks scan`, against the floor that quota and latency set
    Scan(crate::scan::Args),
    /// Measure the controller and `leaks list` on 10,000 records, and one record of 5,000 machines
    Ledger(crate::ledger::Args),
}

#[derive(clap::Args)]
struct FleetArgs {
    /// How many clusters are stuck
    #[arg(long, default_value_t = fleet::STUCK)]
    clusters: usize,
    /// Seconds of Retry-After on a group's deletion. Azure, whose groups take minutes, sends 15
    #[arg(long, default_value_t = 1, value_name = "SECONDS")]
    group_retry_after: u32,
}

pub fn run(setup: &Setup, args: &Args) -> Result<()> {
    if cfg!(debug_assertions) {
        eprintln!("lab: this is a debug build; use --release for figures worth keeping");
    }
    let Some(benchmark) = &args.other else {
        return deletion::run(setup, &args.deletion);
    };
    if !args.deletion.is_default() {
        bail!("those flags are for `bench` alone: put a benchmark's own flags after its name");
    }
    match benchmark {
        Benchmark::Fleet(args) => clear_fleet(setup, args),
        Benchmark::Aws(args) => crate::aws::bench::run(setup, args),
        Benchmark::Diagnosis(args) => diagnosis::run(setup, args),
        Benchmark::Production(args) => production::run(setup, args),
        Benchmark::Sweep(args) => crate::sweep::run(setup, args),
        Benchmark::Scan(args) => crate::scan::run(setup, args),
        Benchmark::Ledger(args) => crate::ledger::run(setup, args),
    }
}

fn clear_fleet(setup: &Setup, args: &FleetArgs) -> Result<()> {
    let program = setup.built_product()?;
    let scene = setup.scene()?;
    let stuck = fleet::create(&scene, args.clusters);
    fleet::pace(&scene, args.group_retry_after);

    eprintln!("lab: running downshift");
    let downshift = scene.product(program).timeout(Duration::from_hours(1));
    let outcome = downshift.run(&format!(
        "{} --cluster-grace-period 20s --force",
        fleet::deprovision()
    ));
    let report = downshift.audit(&outcome, &stuck);
    print!("{report}");
    print_costs(&outcome);
    fleet::require_cleared(&outcome, &report).inspect_err(|_| eprint!("{outcome}"))
}

pub fn print_costs(outcome: &Outcome) {
    println!("Wall time: {:.1} s", outcome.wall_time.as_secs_f64());
    println!("CPU time: {:.2} s", outcome.cpu_time.as_secs_f64());
    println!(
        "Peak RSS: {:.1} MiB",
        outcome.peak_memory as f64 / f64::from(1 << 20)
    );
}

/// The most frequent first. Those that are rarer than one in a hundred are put together by verb.
pub fn by_verb_and_kind(requests: &[Request]) -> Vec<(String, usize)> {
    let mut exact = BTreeMap::new();
    for request in requests {
        let kind = match (request.resource.as_str(), request.subresource.as_str()) {
            ("", _) => "discovery".to_owned(),
            (resource, "") => resource.to_owned(),
            (resource, part) => format!("{resource}/{part}"),
        };
        *exact.entry((&request.verb, kind)).or_insert(0) += 1;
    }
    let mut rows = BTreeMap::new();
    for ((verb, kind), count) in exact {
        let is_rare = count * 100 < requests.len();
        let kind = if is_rare { "other kinds" } else { &kind };
        *rows.entry(format!("{verb} {kind}")).or_insert(0) += count;
    }
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    rows
}
