//! Deletes HyperShift hosted clusters: says why a deletion is stuck, finishes it, and leaks nothing.

mod args;
mod batch;
mod clouds;
mod commands;
mod controller;
mod engine;
mod exit;
mod invocation;
mod preflight;
mod prober;
mod report;
mod restore;
mod signal;
mod sweeping;
mod ui;

use std::process::ExitCode;

#[tokio::main]
async fn main() -> ExitCode {
    let ended = commands::run().await;
    let report = |failure: exit::Failure| {
        ui::note(format_args!("error: {failure}"));
        failure.exit
    };
    ended.unwrap_or_else(report).into()
}
