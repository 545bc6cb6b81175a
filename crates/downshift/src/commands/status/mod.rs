mod contexts;
mod table;
mod watch;

use std::collections::BTreeSet;

use clap::ValueEnum;
use downshift_core::diagnosis::State;
use downshift_core::view::View;
use downshift_kube::{Hub, Kube, Upkeep};
use serde::Serialize;

use super::reading::{Choice, Live, ReadArgs, Reading, Report, Reports};
use crate::args::reword;
use crate::exit::Result;
use crate::ui::{self, Format, Text};
use contexts::Omissions;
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
    /// Only the clusters whose state is Stuck
    #[arg(long)]
    stuck: bool,
    /// Read every management cluster in the kubeconfig, each once. Exits 1 if a context cannot be read
    #[arg(long, conflicts_with_all = ["context", "from", "watch"], help_heading = "Management cluster")]
    all_contexts: bool,
    #[command(flatten)]
    read: ReadArgs<StyleArgs>,
}

#[derive(Debug, clap::Args)]
struct StyleArgs {
    /// The format of the result on stdout. `wide` has every column, and `name` only NAMESPACE/NAME
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value = "text")]
    output: Style,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Style {
    Text,
    Wide,
    Name,
    Json,
    Yaml,
}

impl Style {
    fn format(self) -> Format {
        match self {
            Self::Text | Self::Wide | Self::Name => Format::Text,
            Self::Json => Format::Json,
            Self::Yaml => Format::Yaml,
        }
    }
}

impl Args {
    fn style(&self) -> Style {
        self.read.output.output
    }

    fn has_several_contexts(&self) -> bool {
        self.all_contexts || (self.read.from.is_empty() && self.read.kube.targets().len() > 1)
    }

    /// A gap does not say which management cluster it is in.
    fn placed(&self, context: Option<&String>, gaps: &[String]) -> Vec<String> {
        let place = |gap: &String| match context.filter(|_| self.has_several_contexts()) {
            Some(context) => format!("context {context}: {gap}"),
            None => gap.clone(),
        };
        gaps.iter().map(place).collect()
    }

    fn shows(&self, report: &Report) -> bool {
        !self.stuck || report.diagnosis.state == State::Stuck
    }

    fn page(&self) -> Text {
        match self.style() {
            Style::Wide => Text::default(),
            _ => Text::narrow(),
        }
    }
}

/// Also those of the clusters that `--stuck` leaves out, since a gap may hide a cause.
fn gaps<'r>(
    args: &Args,
    all: impl IntoIterator<Item = &'r Report>,
    readings: &[Reading],
) -> BTreeSet<String> {
    let own = all
        .into_iter()
        .flat_map(|it| args.placed(it.context.as_ref(), &it.diagnosis.gaps));
    own.chain(
        readings
            .iter()
            .flat_map(|it| args.placed(it.context.as_ref(), &it.gaps)),
    )
    .collect()
}

/// Narrow rights leave a gap for each kind in each control plane that they do not reach.
fn shortened(mut gaps: Vec<String>, general: &[String]) -> Vec<String> {
    const MOST_OF_CLUSTERS: usize = 6;
    let (all, mut of_clusters) = (gaps.len(), 0);
    gaps.retain(|gap| {
        of_clusters += usize::from(!general.contains(gap));
        general.contains(gap) || of_clusters <= MOST_OF_CLUSTERS
    });
    let more = all - gaps.len();
    gaps.extend((more > 0).then(|| format!("and {more} more; -o json has each cluster's")));
    gaps
}

#[derive(Serialize)]
struct Status<'a> {
    #[serde(flatten)]
    reports: &'a Reports<'a, Report>,
    #[serde(flatten)]
    omissions: &'a Omissions,
}

pub async fn run(args: Args) -> Result {
    let choice = Choice::new(&args.read)?;
    let mut omissions = Omissions::default();
    let readings = match args.read.from.as_slice() {
        [] if args.watch => return watch::run(&args, &choice).await,
        [] => {
            let read = async |kube: Kube, hub: Hub| {
                let layers = hub.read().await;
                let live = Live::open(&args.read, &kube, Upkeep::ListOnce).await;
                Ok((live.read(&args.read, &choice, &layers).await, ()))
            };
            contexts::read(&args, &choice, read, &mut omissions).await?
        }
        paths => vec![Reading::dumped(paths)?],
    };
    // A NAME that is not found may be in a context that was not read.
    let is_empty = |reading| choice.among(reading).is_empty();
    let chosen = match omissions.may_hide_clusters() && readings.iter().all(is_empty) {
        true => Vec::new(),
        false => choice.resolve(&readings)?,
    };
    let mut reports = Vec::new();
    for (reading, clusters) in readings.iter().zip(chosen) {
        let clock = reading.clock(&args.read.stall);
        for cluster in clusters {
            let view = View::new(&reading.inventory, &cluster);
            reports.push(Report::new(&view, clock, reading, &reading.evidence));
        }
    }
    let gaps = Vec::from_iter(omissions.gaps().chain(gaps(&args, &reports, &readings)));
    reports.retain(|report| args.shows(report));
    let mut result = Reports::new(&reports, &readings);
    let of_readings = readings
        .iter()
        .flat_map(|it| args.placed(it.context.as_ref(), &it.gaps));
    let general = Vec::from_iter(omissions.gaps().chain(of_readings));
    result.gaps = if args.stuck { &gaps } else { &general }.clone();
    let gaps = shortened(gaps, &general);
    let status = Status {
        reports: &result,
        omissions: &omissions,
    };
    ui::print(args.style().format(), &status, || {
        let mut page = args.page();
        if args.style() == Style::Name {
            reports.iter().for_each(|report| page.line(&report.name));
            ui::warn_of(&gaps);
            return page;
        }
        let mut table = Table::new(&args);
        let rows = reports.iter().map(|it| table.row(it, result.as_of));
        let rows = rows.collect();
        table.add(&mut page, rows);
        table::sum_up(&mut page, &args, &reports, &gaps);
        page
    })?;
    omissions.exit()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_clusters_gaps_are_counted_and_hide_no_general_one() {
        let gaps = |count| Vec::from_iter((0..count).map(|it: u8| it.to_string()));
        assert_eq!(shortened(gaps(6), &[]), gaps(6));
        let shown = shortened(gaps(100), &["99".to_owned()]);
        assert_eq!(
            shown[5..],
            ["5", "99", "and 93 more; -o json has each cluster's"]
        );
    }
}
