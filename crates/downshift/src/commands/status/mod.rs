mod table;
mod watch;

use downshift_core::view::View;

use super::reading::{Choice, ReadArgs, Reading, Report};
use crate::args::reword;
use crate::exit::{Exit, Result};
use crate::ui::{self, Text};
use table::Table;

/// Show each cluster's state, phase, time deleting and root cause
///
/// What is left of a cluster whose HostedCluster is gone is listed under its name. This changes nothing.
#[derive(Debug, clap::Args)]
#[command(mut_args = reword("ledger_namespace", "Has no effect: this command does not read the ledger"))]
pub struct Args {
    /// Go on printing each cluster that changes; with a NAME, until it is gone
    #[arg(short, long, conflicts_with = "from")]
    watch: bool,
    #[command(flatten)]
    read: ReadArgs,
}

pub async fn run(Args { watch, read: args }: Args) -> Result {
    let choice = Choice::new(&args)?;
    let reading = match &args.from {
        Some(path) => Reading::dumped(path)?,
        None if watch => return watch::run(&args, &choice).await,
        None => Reading::live(args.kube.connect().await?.snapshot().await),
    };
    let clock = reading.clock(&args.stall);
    let mut reports = Vec::new();
    for cluster in choice.resolve(&reading)? {
        let view = View::new(&reading.inventory, &cluster);
        reports.push(Report::new(&view, clock, &reading.gaps));
    }
    ui::print(args.output.output, &reading.result(&reports), || {
        let mut page = Text::default();
        let rows = reports.iter().map(|it| table::row(it, reading.now));
        Table::new(args.scope.namespace.is_none()).add(&mut page, rows.collect());
        table::sum_up(&mut page, &reports, &reading.gaps);
        page
    })?;
    Ok(Exit::Done)
}
