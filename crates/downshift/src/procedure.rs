//! What every command that deletes does around its own work: plan, check, ask, run and report.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use downshift_core::foresight::Foresight;
use downshift_core::plan::Action;
use downshift_kube::Permission;
use jiff::{SignedDuration, Timestamp};
use tokio_util::sync::CancellationToken;

use crate::args::{ConsentArgs, OutputArgs};
use crate::audit::AuditArgs;
use crate::batch::back_up;
use crate::engine::{Clouds, Engine};
use crate::exit::{Failure, Result};
use crate::report::{Command, Directory, Report};
use crate::saved_plan::SavedPlan;
use crate::signal::stop_on_signal;
use crate::sweeping::Limits;
use crate::ui;

#[derive(Debug, Clone, clap::Args)]
pub struct ProcedureArgs {
    #[command(flatten)]
    pub consent: ConsentArgs,
    /// Delete nothing that is not in this plan, saved from the same command with --dry-run -o json
    #[arg(global = true, long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// Where to write the report as JSON, JUnit XML and HTML
    #[arg(global = true, long, value_name = "DIR")]
    pub report: Option<PathBuf>,
    /// List every step and every resource
    #[arg(global = true, short, long)]
    verbose: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    audit: AuditArgs,
}

pub struct Procedure {
    args: ProcedureArgs,
    command: Command,
    started: Timestamp,
    pub budget: SignedDuration,
    pub cutoff: Option<Timestamp>,
    saved: Option<SavedPlan>,
    directory: Option<Directory>,
}

/// What a command works with.
pub struct Setting<'a> {
    pub clouds: &'a Clouds,
    /// `None` with no management cluster to work on.
    pub engine: Option<&'a Engine>,
    pub permissions: BTreeSet<Permission>,
    /// Whether, on a terminal, the plan must be confirmed.
    pub asks: bool,
}

impl Setting<'_> {
    async fn foresee(&self, plan: &Report) -> Foresight {
        let mut doomed = plan.planned();
        doomed.retain(|it| it.is_requested());
        let doomed = Vec::from_iter(doomed.into_iter().map(|it| it.id));
        let mut foresight = self.clouds.foresee(&doomed).await;
        if let Some(engine) = self.engine {
            let steps = plan.clusters.previews().iter().flat_map(|it| &it.steps);
            let writes = Vec::from_iter(steps.filter_map(|it| match &it.action {
                Some(Action::Write(object, change)) => Some((object.clone(), change.clone())),
                _ => None,
            }));
            let kube = &engine.kube;
            foresight.absorb(kube.missing_permissions(self.permissions.clone()).await);
            foresight.absorb(kube.foresee(&writes).await);
        }
        foresight
    }
}

impl Procedure {
    /// Reads the plan and tries the report's directory, so that a mistake shows before any request.
    pub fn new(command: Command, args: &ProcedureArgs) -> Result<Self> {
        let saved = args.plan.as_ref().map(|it| SavedPlan::read(it, command));
        let saved = saved.transpose()?;
        let directory = args.report.clone().map(Directory::prepare).transpose()?;
        if let Some((directory, plan)) = directory.as_ref().zip(args.plan.as_ref())
            && directory.would_replace(command, plan)
        {
            return Err(Failure::bad_input(format_args!(
                "the report would replace the plan {plan:?}; pass another directory to --report"
            )));
        }
        Ok(Self {
            args: args.clone(),
            command,
            started: Timestamp::now(),
            budget: Limits::NO_BUDGET,
            cutoff: None,
            saved,
            directory,
        })
    }

    pub fn command(&self) -> Command {
        self.command
    }

    pub fn is_dry_run(&self) -> bool {
        self.args.consent.dry_run
    }

    /// Whether the command will be asked for a plan, whatever else it does.
    pub fn plans(&self) -> bool {
        self.is_dry_run() || self.saved.is_some()
    }

    /// Leaves a report that says why the run is not finished.
    pub fn note_unfinished(&self, why: &str) -> Result<()> {
        let time = (self.started, self.budget);
        let report = Report {
            cutoff: self.cutoff,
            ..Report::unfinished(self.command, self.is_dry_run(), time, why)
        };
        let written = self.directory.as_ref().map(|it| it.write(&report));
        written.transpose().map(drop)
    }

    /// `pass` does the command's work or, if it is told so, only plans it.
    pub async fn follow(
        &self,
        setting: Setting<'_>,
        mut pass: impl AsyncFnMut(bool, &Limits) -> Result<Report>,
    ) -> Result {
        let mut limits = Limits {
            budget: self.budget,
            signal: CancellationToken::new(),
            approval: None,
        };
        if self.is_dry_run() {
            limits.signal = stop_on_signal()?;
            let mut plan = pass(true, &limits).await?;
            if let Some((approval, appeared)) = self.saved.as_ref().map(|it| it.against(&plan)) {
                plan.confine_to(&approval);
                plan.appeared = Some(appeared);
            }
            let foresight = limits.signal.run_until_cancelled(setting.foresee(&plan));
            plan.foresight = foresight.await.unwrap_or_else(|| Foresight {
                unchecked: vec!["locks, permissions and webhooks: interrupted".to_owned()],
                ..Foresight::default()
            });
            return self.publish(plan);
        }
        if let Some(engine) = setting.engine {
            let needed = setting.permissions.iter().cloned();
            engine.kube.require_permissions(needed).await?;
        }
        let mut appeared = None;
        if let Some(saved) = &self.saved {
            let now = pass(true, &limits).await?;
            if let Some(why) = now.phases.iter().find_map(|it| it.failure()) {
                let why = format!("cannot compare the plan with what is there now: {why}");
                self.note_unfinished(&why)?;
                return Err(Failure::failed(format_args!("{why}; nothing was changed")));
            }
            let (approval, new) = saved.against(&now);
            let approval = limits.approval.insert(Arc::new(approval));
            (setting.engine).inspect(|it| it.confine_to(approval.clone()));
            appeared = Some(new);
        } else if setting.asks && ui::must_ask(self.args.consent.yes) {
            let mut plan = pass(true, &limits).await?;
            let is_unread = plan.phases.iter().any(|it| it.failure().is_some());
            if is_unread || !plan.clusters.previews().is_empty() || plan.totals().sum()[0] > 0 {
                plan.foresight = setting.foresee(&plan).await;
                ui::confirm(plan.body(self.args.verbose))?;
            }
        }

        let directory = self.directory.as_ref().map(Directory::path);
        let kube = setting.engine.map(|it| &it.kube);
        self.args.audit.start(directory, kube).await?;
        // A kill leaves no time to write one, and an earlier run's must not pass for this one's.
        self.note_unfinished("it is still running, or was killed")?;
        limits.signal = stop_on_signal()?;
        let report = pass(false, &limits).await;
        if let Some(engine) = setting.engine {
            back_up(&engine.ledger).await;
        }
        let report = report.inspect_err(|why| drop(self.note_unfinished(&why.to_string())))?;
        self.publish(Report { appeared, ..report })
    }

    fn publish(&self, mut report: Report) -> Result {
        report.cutoff = self.cutoff;
        // The files come first, since stdout may block; failing to write them loses no result.
        let written = self.directory.as_ref().map(|it| it.write(&report));
        let text = || report.text(self.args.verbose);
        ui::print(self.args.output.output, &report.json(), text)?;
        if let Some(page) = written.transpose()? {
            ui::note(format_args!("the report is in {}", page.display()));
        }
        Ok(report.exit_code)
    }
}
