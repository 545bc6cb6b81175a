//! Deletes HyperShift hosted clusters: says why a deletion is stuck, finishes it, and leaks nothing.

mod above;
mod args;
mod audit;
mod batch;
mod clouds;
mod commands;
mod controller;
mod credentials;
mod engine;
mod exit;
mod handover;
mod hub;
mod invocation;
mod preflight;
mod prober;
mod procedure;
mod report;
mod restore;
mod saved_plan;
mod signal;
mod sweeping;
mod ui;

use std::process::ExitCode;

#[tokio::main]
async fn main() -> ExitCode {
    let exit = commands::run().await.unwrap_or_else(|failure| {
        ui::note(format_args!("error: {failure}"));
        failure.exit
    });
    u8::from(exit).into()
}
