use downshift_core::view::View;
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
    let mut stored = args.kube.ledger.on(&kube).list().await?;
    stored.records.retain(|it| scope.includes_record(it));
    let inventory = super::guards(&kube, &stored.records).await;
    let mut listing = Listing {
        leaks: Vec::new(),
        unreadable: stored.unreadable,
        gaps: Vec::new(),
    };
    for record in &stored.records {
        let view = View::new(&inventory, &record.cluster);
        for entry in record.leaks(&view) {
            listing.leaks.push(Leak::of(&record.cluster.name, entry));
        }
        listing.gaps.extend(super::gap(record, &view));
    }
    ui::print(args.output.output, &listing, || table(&listing.leaks))?;
    ui::warn_of(&listing.gaps);
    for line in &listing.unreadable {
        ui::note(format_args!("error: {line}"));
    }
    match listing.unreadable.is_empty() {
        true => Ok(Exit::Done),
        false => Ok(Exit::Failed),
    }
}
