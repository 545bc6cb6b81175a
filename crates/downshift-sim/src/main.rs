use std::num::NonZero;
use std::process::ExitCode;

use clap::Parser;
use downshift_sim::{Options, Scenario, simulate_all};

/// Play seeded deletions under faults, and check downshift's promises at every step
#[derive(Parser)]
struct Args {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// How many seeds to play
    #[arg(long, default_value_t = 1)]
    seeds: u64,
    /// Print the scenario and everything that happens in it
    #[arg(long)]
    trace: bool,
    /// Make rare races coincide in every seed
    #[arg(long)]
    crowded: bool,
    /// Play every seed on AWS, with network, DNS, IAM and storage
    #[arg(long, conflicts_with = "crowded")]
    aws: bool,
    /// With no faults and nobody else at work, hold each run against its dry run
    #[arg(long)]
    plans: bool,
    /// By default, one for each core
    #[arg(long)]
    threads: Option<NonZero<usize>>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let (flag, focus): (_, Option<fn(&mut Scenario)>) = match (args.crowded, args.aws) {
        (true, _) => (" --crowded", Some(Scenario::crowd)),
        (_, true) => (" --aws", Some(Scenario::with_estate)),
        _ => ("", None),
    };
    let options = Options {
        trace: args.trace,
        plans: args.plans,
        focus,
        ..Options::default()
    };
    let threads = args.threads.or(std::thread::available_parallelism().ok());
    let seeds = args.from..args.from.saturating_add(args.seeds);
    let report = simulate_all(seeds, options, threads.map_or(1, NonZero::get));
    println!("{report}");
    if let Some(first) = report.violations.first().filter(|_| !args.trace) {
        let plans = if args.plans { " --plans" } else { "" };
        println!(
            "To watch one: cargo run -p downshift-sim -- --trace{flag}{plans} --from {}",
            first.seed
        );
    }
    ExitCode::from(u8::from(!report.violations.is_empty()))
}
