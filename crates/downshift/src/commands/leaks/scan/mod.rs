//! `leaks scan`, which reads the cloud for what clusters left before there was a ledger.

mod clouds;
mod csv;
mod managers;
mod text;

use std::io::{self, BufWriter, Write};

use downshift_core::scan::{Harvest, Known, Results};
use downshift_kube::Target;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use self::clouds::{Choice, Scanned};
use self::managers::Manager;
use crate::args::{KubeArgs, OwnCloudArgs, reword, values};
use crate::exit::{Exit, Failure, Result};
use crate::hub::shell_word;
use crate::sweeping::Estate;
use crate::ui;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Yaml,
    Csv,
}

/// Read a subscription or an account for what HyperShift clusters left there, and change nothing
///
/// It lists the resources that have the marks of a cluster whose infraID no HostedCluster has, with
/// the command that deletes them. A cluster of a management cluster that is not named looks the
/// same, so pass --context for each. The credentials say which cloud to read.
#[derive(Debug, clap::Args)]
#[command(mut_args = reword("context", "A management cluster that uses the subscription or account; repeat it for each [default: the current context]"))]
pub struct Args {
    /// Leave out the clusters that are younger than this
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = values::duration)]
    older_than: SignedDuration,
    /// The format of the result on stdout
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value = "text")]
    output: Format,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    credentials: OwnCloudArgs,
    #[command(flatten)]
    kube: KubeArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    time: Timestamp,
    scanned: Vec<Scanned>,
    management_clusters: Vec<Manager>,
    /// Why the results may mislead.
    warnings: Vec<String>,
    /// What was not read.
    #[serde(skip)]
    gaps: Vec<String>,
    #[serde(flatten)]
    results: Results,
}

/// The flags that have a value.
fn spell<'a>(flags: impl IntoIterator<Item = (&'a str, Option<String>)>) -> String {
    let spell_one =
        |(flag, value): (_, Option<String>)| Some(format!(" {flag} {}", shell_word(&value?)));
    flags.into_iter().filter_map(spell_one).collect()
}

impl Args {
    /// Makes the commands reach the cloud and the management cluster that the scan did.
    fn complete(&self, harvest: &mut Harvest, cloud_flags: &str, targets: &[Target]) {
        for finding in &mut harvest.findings {
            let target = targets.get(finding.context).cloned().unwrap_or_default();
            let management = spell([
                (
                    "--kubeconfig",
                    target.kubeconfig.map(|it| it.display().to_string()),
                ),
                ("--context", target.context),
                ("--ledger-namespace", self.kube.ledger.by_flag().cloned()),
            ]) + &self.kube.access.spelled();
            for command in &mut finding.commands {
                *command = format!("{command}{cloud_flags}{management}");
            }
        }
    }
}

/// For output that is too large to hold twice. A closed pipe is not an error.
fn stream(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::failed(
            format_args!("cannot write the result: {error}"),
        )),
        _ => Ok(()),
    }
}

impl Report {
    fn print(&self, format: Format) -> Result<()> {
        match format {
            Format::Text => ui::print(ui::Format::Text, self, || text::render(self)),
            Format::Yaml => ui::print(ui::Format::Yaml, self, ui::Text::default),
            Format::Json => stream(|out| {
                serde_json::to_writer_pretty(&mut *out, self)?;
                writeln!(out)
            }),
            Format::Csv => {
                // A row has no place for these.
                text::sources(self).into_iter().for_each(ui::note);
                stream(|out| csv::write(&self.results, self.time, out))
            }
        }?;
        ui::warn_of(&self.warnings);
        Ok(())
    }
}

pub async fn run(args: Args) -> Result {
    let clouds = args.credentials.load()?;
    let wanted = args.choice.wanted(&args.credentials, &clouds)?;
    let targets = args.kube.targets();
    let pinned = Vec::from_iter(targets.iter().map(managers::pinned));
    let estate = Estate::of(&targets, &args.kube.ledger).await?;
    let read_clusters = async || {
        estate.read().await.map_err(|why| {
            Failure::failed(format_args!(
                "cannot tell which clusters exist, so nothing can be called a leak: {why}"
            ))
        })
    };
    let before = read_clusters().await?;
    let mut readings = Vec::new();
    for cloud in wanted {
        readings.push(cloud.read(&args, &clouds, &Known::new(&before)).await?);
    }
    // Again, since a cluster may have been created or restored while the cloud was read.
    let mut managements = read_clusters().await?;
    for (management, earlier) in managements.iter_mut().zip(before) {
        management.include(earlier);
    }
    let known = Known::new(&managements);
    let (mut all, mut scanned, mut warnings) = (Harvest::default(), Vec::new(), Vec::new());
    let mut gaps = Vec::new();
    for reading in readings {
        let mut harvest = reading.lists.classify(&known);
        args.complete(&mut harvest, &reading.flags, &pinned);
        all.findings.extend(harvest.findings);
        all.records.extend(harvest.records);
        all.unattributed_disks += harvest.unattributed_disks;
        gaps.extend(reading.gap);
        warnings.extend(reading.warnings);
        scanned.push(reading.scanned);
    }
    let (time, managers) = (Timestamp::now(), pinned.iter().zip(&managements));
    let report = Report {
        time,
        scanned,
        management_clusters: managers.map(|(at, has)| Manager::new(at, has)).collect(),
        warnings,
        gaps,
        results: Results::of(all, &known, time, args.older_than),
    };
    report.print(args.output).map(|()| Exit::Done)
}
