//! Runs the lab by hand: a scenario to explore, the demo, and the benchmarks.

mod arm_samples;
mod aws;
mod bench;
mod crashes;
mod deletion;
mod demo;
mod diagnosis;
mod fleet;
mod large_files;
mod ledger;
mod production;
mod scan;
mod setup;
mod sweep;
mod up;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

/// A real control plane, stand-in controllers, an Azure emulator and moto, all on loopback
#[derive(Parser)]
struct Cli {
    #[command(flatten)]
    setup: setup::Setup,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Leave a scenario running, to try downshift and kubectl by hand
    Up(up::Args),
    /// Run `downshift deprovision` on 27 stuck and 3 healthy clusters and some orphans, audit it, and scan for leaks
    Demo(demo::Args),
    /// Kill `destroy --force` after each of its writes in turn, on a fresh cluster each time, and audit it
    Crashes(crashes::Args),
    /// Measure deletions against the serial baseline and the floor, or run another benchmark
    Bench(bench::Args),
    /// Compare the Azure emulator's replies with recorded ones
    ArmSamples(arm_samples::Args),
    /// Print the path of helm, crane or kubectl, fetching it the first time
    Tool { name: String },
}

fn main() -> ExitCode {
    let Cli { setup, command } = Cli::parse();
    let filter = EnvFilter::from_env("DOWNSHIFT_LAB_LOG");
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .init();
    let ended = match command {
        Command::Up(args) => up::run(&setup, &args),
        Command::Demo(args) => demo::run(&setup, &args),
        Command::Crashes(args) => crashes::run(&setup, &args),
        Command::Bench(args) => bench::run(&setup, &args),
        Command::ArmSamples(args) => arm_samples::run(&args),
        Command::Tool { name } => setup.print_tool(&name),
    };
    match ended {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
