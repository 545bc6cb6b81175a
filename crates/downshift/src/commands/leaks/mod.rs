mod forget;
mod guards;
mod list;
mod scan;
mod settle;

use clap::Subcommand;
use downshift_core::ledger::Record;
use downshift_core::model::Inventory;
use downshift_core::view::View;
use downshift_kube::Kube;

use crate::exit::Result;

/// Find and delete the cloud resources that outlived their objects
#[derive(Debug, Subcommand)]
pub enum Command {
    List(list::Args),
    Settle(Box<settle::Args>),
    Forget(forget::Args),
    Scan(Box<scan::Args>),
}

/// The objects that may still guard entries of `records`. Without records nothing is read.
async fn guards(kube: &Kube, records: &[Record]) -> Inventory {
    match records {
        [] => Inventory::default(),
        _ => kube.snapshot().await,
    }
}

/// Why an entry may pass for a leak although an object still guards it.
fn gap(record: &Record, view: &View) -> Option<String> {
    gap_in(view).filter(|_| !record.has_no_cluster())
}

fn gap_in(view: &View) -> Option<String> {
    let (kind, why) = view.gaps().next()?;
    Some(format!(
        "cannot tell what {} still guards, since its {kind} objects cannot be read: {why}",
        view.cluster.name
    ))
}

pub async fn run(command: Command) -> Result {
    match command {
        Command::List(args) => list::run(args).await,
        Command::Settle(args) => settle::run(*args).await,
        Command::Forget(args) => forget::run(args).await,
        Command::Scan(args) => scan::run(*args).await,
    }
}
