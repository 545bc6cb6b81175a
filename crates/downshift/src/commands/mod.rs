//! The command line: one file for each command.

mod completions;
mod controller;
mod deprovision;
mod destroy;
mod explain;
mod history;
mod leaks;
mod prober;
mod reading;
mod reference;
mod repeats;
mod status;
mod unstick;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::exit::Result;
use crate::invocation::{self, Invocation};
use crate::ui;

const EXIT_STATUS: &str = "Exit status:
  0  Done, and nothing is left behind
  1  Failed or ran out of time; running it again resumes
  2  Bad usage or input; nothing was changed
  3  The clusters are gone, but cloud resources remain or could not be checked";

/// Deletes HyperShift hosted clusters: says why a deletion is stuck, finishes it, and leaks nothing
#[derive(Debug, Parser)]
#[command(name = "downshift", version, args_override_self = true, after_help = EXIT_STATUS)]
struct Cli {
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
    History(history::Args),
    Controller(controller::Args),
    AvailabilityProber(prober::Args),
    Completions(completions::Args),
    /// Print docs/commands.md
    #[command(hide = true)]
    MarkdownHelp,
}

pub async fn run() -> Result {
    let invocation = Invocation::current();
    let words = Vec::from_iter(std::env::args_os().skip(1));
    if invocation == Invocation::PluginCompletion {
        let words = Vec::from_iter(words.iter().map(|word| word.to_string_lossy().into_owned()));
        return completions::for_kubectl(&words);
    }
    let cli = Cli::command().bin_name(invocation.program());
    let matches = cli.get_matches();
    invocation::note_subcommand(&matches);
    let parsed = Cli::from_arg_matches(&matches);
    let command = parsed.unwrap_or_else(|error| error.exit()).command;
    ui::warn_of(&repeats::check(Cli::command(), &words)?);
    match command {
        Command::Status(args) => status::run(args).await,
        Command::Explain(args) => explain::run(args).await,
        Command::Unstick(args) => unstick::run(args).await,
        Command::Destroy(command) => destroy::run(command).await,
        Command::Deprovision(command) => deprovision::run(command).await,
        Command::Leaks(command) => leaks::run(command).await,
        Command::History(args) => history::run(args).await,
        Command::Controller(args) => controller::run(args).await,
        Command::AvailabilityProber(args) => prober::run(args).await,
        Command::Completions(args) => completions::run(&args),
        Command::MarkdownHelp => reference::run(Cli::command()),
    }
}
