use downshift_core::ledger::Record;
use downshift_core::model::Inventory;
use downshift_core::view::View;
use downshift_kube::Ledger;
use serde::Serialize;

use crate::args::{KubeArgs, OutputArgs, ScopeArgs};
use crate::engine::Leak;
use crate::exit::{Exit, Result};
use crate::ui::{self, Text};

/// Show the cloud resources that remain, or could not be checked
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    kube: KubeArgs,
}

#[derive(Serialize)]
struct Listing {
    leaks: Vec<Leak>,
    /// Records that could not be read, and may hold more.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unreadable: Vec<String>,
    /// Why some of the leaks may be none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    gaps: Vec<String>,
}

fn leaks_of(record: &Record, inventory: &Inventory) -> Vec<Leak> {
    let leaks = record.leaks(&View::new(inventory, &record.cluster));
    leaks
        .into_iter()
        .map(|entry| Leak::of(&record.cluster.name, entry))
        .collect()
}

fn table(leaks: &[Leak]) -> Text {
    let mut text = Text::default();
    let row = |leak: &Leak| {
        vec![
            leak.cluster.clone(),
            format!("{:?}", leak.state),
            leak.resource.to_string(),
            leak.reason.clone(),
        ]
    };
    match leaks {
        [] => text.line("The ledger has no leaks."),
        _ => text.table(
            &["CLUSTER", "STATE", "RESOURCE", "REASON"],
            leaks.iter().map(row),
        ),
    }
    text
}

pub async fn run(args: Args) -> Result {
    let kube = args.kube.connect().await?;
    let scope = args.scope.resolve(&kube, None).await?;
    let stored = Ledger::new(&kube, &args.kube.ledger.ledger_namespace)
        .list()
        .await?;
    let records: Vec<_> = stored
        .records
        .iter()
        .filter(|record| scope.includes_record(record))
        .collect();
    let inventory = if records.is_empty() {
        Inventory::default()
    } else {
        kube.snapshot().await
    };
    let listing = Listing {
        leaks: records
            .iter()
            .flat_map(|record| leaks_of(record, &inventory))
            .collect(),
        unreadable: stored.unreadable,
        gaps: records
            .iter()
            .filter_map(|record| super::gap(record, &View::new(&inventory, &record.cluster)))
            .collect(),
    };
    ui::print(args.output.output, &listing, || table(&listing.leaks))?;
    ui::warn_of(&listing.gaps);
    listing
        .unreadable
        .iter()
        .for_each(|line| ui::note(format_args!("error: {line}")));
    Ok(if listing.unreadable.is_empty() {
        Exit::Done
    } else {
        Exit::Failed
    })
}
