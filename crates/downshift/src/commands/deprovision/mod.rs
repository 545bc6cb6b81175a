#[cfg(feature = "aws")]
mod aws;
mod azure;
mod pass;

use std::path::PathBuf;

use clap::Subcommand;
use jiff::{SignedDuration, Timestamp};

use crate::args::values;
use crate::args::{Contexts, LadderArgs, ScopeArgs, reword};
use crate::batch::Batch;
use crate::exit::{Failure, Result};
use crate::procedure::{Procedure, ProcedureArgs, Setting};
use crate::{preflight, report};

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
#[command(mut_args = reword("report", "Where to write the report as JSON, JUnit XML and HTML [default: $ARTIFACT_DIR, if set]"))]
pub struct Common {
    /// How long each phase may take; a bare number is seconds
    #[arg(long, value_name = "DURATION", env = "PHASE1_TIMEOUT", default_value = "4h", value_parser = values::budget)]
    budget: SignedDuration,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    procedure: ProcedureArgs,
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
    /// Takes in the variables of the CI job.
    fn start(&mut self, cutoff: Timestamp) -> Result<Procedure> {
        let args = &mut self.procedure;
        if let Some(set) = variable("DRY_RUN") {
            args.consent.dry_run |= values::switch(&set).map_err(|why| {
                Failure::bad_input(format_args!("cannot use DRY_RUN={set:?}: {why}"))
            })?;
        }
        let artifacts = std::env::var_os("ARTIFACT_DIR").filter(|path| !path.is_empty());
        args.report = args.report.take().or(artifacts.map(PathBuf::from));
        let mut procedure = Procedure::new(report::Command::Deprovision, args)?;
        (procedure.budget, procedure.cutoff) = (self.budget, Some(cutoff));
        Ok(procedure)
    }

    fn is_dry_run(&self) -> bool {
        self.procedure.consent.dry_run
    }
}

/// Ends a run that could not list the HostedClusters. That is missing evidence, not bad input.
fn fail_closed(procedure: &Procedure, why: &str) -> Result {
    let why = format!("cannot list the HostedClusters: {why}");
    procedure.note_unfinished(&why)?;
    Err(Failure::failed(format_args!("{why}; nothing was changed")))
}

fn setting(batch: &Batch, sweeps: Sweeps) -> Setting<'_> {
    let (engine, has_records) = (&*batch.engine, !batch.records.is_empty());
    let mut permissions = preflight::for_jobs(engine, &batch.jobs);
    if sweeps == Sweeps::Recorded || has_records {
        permissions.extend(preflight::for_the_ledger(engine));
    }
    Setting {
        clouds: &engine.clouds,
        engine: Some(engine),
        permissions,
        asks: !batch.jobs.is_empty() || sweeps != Sweeps::None || has_records,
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
