#[cfg(feature = "aws")]
mod aws;
mod azure;
mod pass;

use std::path::PathBuf;

use clap::Subcommand;
use downshift_azure::sweep::Ending;
use jiff::{SignedDuration, Timestamp};
use tokio_util::sync::CancellationToken;

use crate::args::values;
use crate::args::{ConsentArgs, Contexts, LadderArgs, OutputArgs, ScopeArgs, reword};
use crate::batch::{self, Batch};
use crate::exit::{Exit, Failure, Result};
use crate::report::{Clusters, Directory, Phase, PhaseName, Report};
use crate::signal::stop_on_signal;
use crate::sweeping::Limits;
use crate::{preflight, ui};

/// Delete everything that has outlived its time to live
#[derive(Debug, Subcommand)]
pub enum Command {
    Azure(Box<azure::Args>),
    #[cfg(feature = "aws")]
    Aws(Box<aws::Args>),
}

/// The flags that are the same on every cloud.
#[derive(Debug, clap::Args)]
#[command(mut_args = reword("namespace", "Only the HostedClusters in this namespace; the sweeps read them all [default: clusters]"))]
pub struct Common {
    /// How long each phase may take; a bare number is seconds
    #[arg(long, value_name = "DURATION", env = "PHASE1_TIMEOUT", default_value = "4h", value_parser = values::budget)]
    budget: SignedDuration,
    /// Where to write the report as JSON, JUnit XML and HTML [default: $ARTIFACT_DIR, if set]
    #[arg(long, value_name = "DIR")]
    report: Option<PathBuf>,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    consent: ConsentArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    ladder: LadderArgs,
    #[command(flatten)]
    contexts: Contexts,
}

/// Its value, unless that is empty.
fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name).filter(|it| !it.is_empty());
    value.map(|it| it.to_string_lossy().into_owned())
}

impl Common {
    fn is_dry_run(&self) -> Result<bool> {
        let Some(set) = variable("DRY_RUN") else {
            return Ok(self.consent.dry_run);
        };
        let asked = values::switch(&set)
            .map_err(|why| Failure::bad_input(format_args!("cannot use DRY_RUN={set:?}: {why}")))?;
        Ok(asked || self.consent.dry_run)
    }

    fn report_directory(&self) -> Result<Option<Directory>> {
        let artifacts = std::env::var_os("ARTIFACT_DIR").filter(|path| !path.is_empty());
        let path = self.report.clone().or(artifacts.map(PathBuf::from));
        path.map(Directory::prepare).transpose()
    }

    /// Ends a run that could not list the HostedClusters. That is missing evidence, not bad input.
    fn fail_closed(
        &self,
        why: &str,
        started: Timestamp,
        cutoff: Timestamp,
        directory: Option<Directory>,
    ) -> Result {
        let why = format!("cannot list the HostedClusters: {why}");
        let ending = Ending::FailedClosed { why: why.clone() };
        let report = Report {
            dry_run: self.is_dry_run()?,
            exit_code: Exit::Failed,
            started,
            ended: Timestamp::now(),
            cutoff,
            clusters: Clusters::Ran(Vec::new()),
            phases: vec![Phase::since(
                started,
                PhaseName::Clusters,
                self.budget,
                ending,
            )],
        };
        directory.map(|it| it.write(&report)).transpose()?;
        Err(Failure::failed(format_args!("{why}; nothing was changed")))
    }

    /// Asks if it must, makes the pass, and reports. `pass` is told whether it is only a plan.
    async fn see_through(
        &self,
        batch: &Batch,
        sweeps: Sweeps,
        directory: Option<Directory>,
        mut pass: impl AsyncFnMut(bool, &Limits) -> Result<Report>,
    ) -> Result {
        let (engine, dry_run) = (&batch.engine, self.is_dry_run()?);
        let limits = |signal| Limits {
            budget: self.budget,
            signal,
        };
        if !dry_run {
            preflight::require_permissions(engine, &batch.jobs).await?;
            let has_records = !batch.records.is_empty();
            if sweeps == Sweeps::Recorded || has_records {
                preflight::require_ledger_access(engine).await?;
            }
            let may_delete = !batch.jobs.is_empty() || sweeps != Sweeps::None || has_records;
            if may_delete && ui::must_ask(self.consent.yes) {
                ui::confirm(pass(true, &limits(CancellationToken::new())).await?.body())?;
            }
        }
        let report = pass(dry_run, &limits(stop_on_signal()?)).await?;
        batch::back_up(&engine.ledger).await;
        // The files come first, since stdout may block; failing to write them loses no result.
        let written = directory.map(|it| it.write(&report)).transpose();
        ui::print(self.output.output, &report, || report.text())?;
        if let Some(page) = written? {
            ui::note(format_args!("the report is in {}", page.display()));
        }
        Ok(report.exit_code)
    }
}

/// What a run sweeps besides its clusters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Sweeps {
    None,
    DnsOnly,
    /// Something that enters the ledger first.
    Recorded,
}

pub async fn run(command: Command) -> Result {
    match command {
        Command::Azure(args) => azure::run(*args).await,
        #[cfg(feature = "aws")]
        Command::Aws(args) => aws::run(*args).await,
    }
}
