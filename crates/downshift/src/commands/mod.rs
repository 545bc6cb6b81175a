//! The command line: one file for each command.

mod controller;
mod deprovision;
mod destroy;
mod explain;
mod leaks;
mod prober;
mod reading;
mod status;
mod unstick;

use clap::{Parser, Subcommand};

use crate::exit::Result;

const EXIT_STATUS: &str = "Exit status:
  0  Done, and nothing is left behind
  1  Failed or ran out of time; running it again resumes
  2  Bad usage or input; nothing was changed
  3  The clusters are gone, but cloud resources remain or could not be checked";

/// Deletes HyperShift hosted clusters: says why a deletion is stuck, finishes it, and leaks nothing
#[derive(Debug, Parser)]
#[command(name = "downshift", version, args_override_self = true, after_help = EXIT_STATUS)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    Status(status::Args),
    Explain(explain::Args),
    Unstick(unstick::Args),
    #[command(subcommand)]
    Destroy(destroy::Command),
    #[command(subcommand)]
    Deprovision(deprovision::Command),
    #[command(subcommand)]
    Leaks(leaks::Command),
    Controller(controller::Args),
    AvailabilityProber(prober::Args),
}

impl Cli {
    pub async fn run(self) -> Result {
        match self.command {
            Command::Status(args) => status::run(args).await,
            Command::Explain(args) => explain::run(args).await,
            Command::Unstick(args) => unstick::run(args).await,
            Command::Destroy(command) => destroy::run(command).await,
            Command::Deprovision(command) => deprovision::run(command).await,
            Command::Leaks(command) => leaks::run(command).await,
            Command::Controller(args) => controller::run(args).await,
            Command::AvailabilityProber(args) => prober::run(args).await,
        }
    }
}
