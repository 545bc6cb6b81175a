mod forget;
mod list;
mod scan;
mod settle;

use std::collections::BTreeSet;

use clap::Subcommand;
use downshift_core::ledger::Record;
use downshift_core::model::{Identity, Inventory};
use downshift_core::view::View;
use downshift_kube::{Fleet, Kube, Upkeep};

use crate::exit::Result;
use crate::ui;

/// Find and delete the cloud resources that outlived their objects
#[derive(Debug, Subcommand)]
pub enum Command {
    List(list::Args),
    Settle(Box<settle::Args>),
    Forget(forget::Args),
    Scan(Box<scan::Args>),
}

/// The objects that may still guard these clusters' resources. For no cluster, nothing is read.
async fn guards(kube: &Kube, clusters: impl Iterator<Item = &Identity>) -> Result<Inventory> {
    let homes = BTreeSet::from_iter(clusters.map(|it| it.name.control_plane_namespace()));
    if homes.is_empty() {
        return Ok(Inventory::default());
    }
    let read = async {
        let fleet = Fleet::open(kube, Upkeep::ListOnce, None).await;
        fleet.cover(&homes).await;
        ui::warn_of(fleet.operator_gap().as_slice());
        fleet.inventory().clone()
    };
    Ok(kube.unless_silent(read).await?)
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
