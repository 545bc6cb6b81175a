//! What a command would do or did, for a terminal, a script, a CI system and a browser.

mod directory;
mod html;
mod json;
mod junit;
mod next;
mod outcomes;
mod phase;
mod plan;
mod plan_text;
mod steps;
mod terminal;
mod totals;

use downshift_azure::sweep::Ending;
use downshift_core::foresight::Foresight;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::directory::Directory;
pub use self::phase::{Item, Phase, PhaseName, Status};
pub use self::plan::{Appeared, PLAN_VERSION};
use crate::engine::{Outcome, Preview};
use crate::exit::Exit;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Command {
    Unstick,
    Destroy,
    #[serde(rename = "unstick --keep-cloud-resources")]
    UnstickCopy,
    #[serde(rename = "destroy --keep-cloud-resources")]
    DestroyCopy,
    #[serde(rename = "destroy infra")]
    DestroyInfra,
    #[serde(rename = "destroy iam")]
    DestroyIam,
    Deprovision,
    #[serde(rename = "leaks settle")]
    LeaksSettle,
}

impl Command {
    pub fn words(self) -> &'static str {
        match self {
            Self::Unstick => "unstick",
            Self::Destroy => "destroy",
            Self::UnstickCopy => "unstick --keep-cloud-resources",
            Self::DestroyCopy => "destroy --keep-cloud-resources",
            Self::DestroyInfra => "destroy infra",
            Self::DestroyIam => "destroy iam",
            Self::Deprovision => "deprovision",
            Self::LeaksSettle => "leaks settle",
        }
    }

    /// What its report's files are named after.
    fn stem(self) -> String {
        let words = self.words().split(" --").next();
        words.unwrap_or_default().replace(' ', "-")
    }

    /// The phase that it begins with. Only `deprovision` has more.
    fn first_phase(self) -> PhaseName {
        match self {
            Self::DestroyInfra | Self::DestroyIam => PhaseName::Infrastructure,
            Self::LeaksSettle => PhaseName::Ledger,
            _ => PhaseName::Clusters,
        }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Clusters {
    Ran(Vec<Outcome>),
    Planned(Vec<Preview>),
}

impl Clusters {
    pub fn outcomes(&self) -> &[Outcome] {
        match self {
            Self::Ran(outcomes) => outcomes,
            Self::Planned(_) => &[],
        }
    }

    pub fn previews(&self) -> &[Preview] {
        match self {
            Self::Ran(_) => &[],
            Self::Planned(previews) => previews,
        }
    }
}

pub struct Report {
    pub command: Command,
    pub dry_run: bool,
    pub exit_code: Exit,
    pub started: Timestamp,
    pub ended: Timestamp,
    /// What was created before this is stale.
    pub cutoff: Option<Timestamp>,
    pub clusters: Clusters,
    /// In the order in which they ran.
    pub phases: Vec<Phase>,
    /// Of a plan.
    pub foresight: Foresight,
    /// With `--plan`: what would be deleted now, and is not in it.
    pub appeared: Option<Vec<Appeared>>,
    /// Each cluster that has gone and whose infrastructure stays, with the command that removes that.
    pub spared: Vec<(String, String)>,
}

impl Report {
    /// One that ends now.
    pub fn new(
        command: Command,
        dry_run: bool,
        exit_code: Exit,
        clusters: Clusters,
        phases: Vec<Phase>,
    ) -> Self {
        let ended = Timestamp::now();
        Self {
            command,
            dry_run,
            exit_code,
            started: phases.first().map_or(ended, |it| it.started),
            ended,
            cutoff: None,
            clusters,
            phases,
            foresight: Foresight::default(),
            appeared: None,
            spared: Vec::new(),
        }
    }

    /// Of a command whose only work is its clusters.
    pub fn of_clusters(command: Command, (clusters, phase): (Clusters, Phase)) -> Self {
        let (dry_run, exit) = match &clusters {
            Clusters::Planned(_) => (true, phase.exit()),
            Clusters::Ran(outcomes) => (false, Exit::of(outcomes)),
        };
        Self::new(command, dry_run, exit, clusters, vec![phase])
    }

    /// Of a command that has one phase and no clusters.
    pub fn of_phase(command: Command, dry_run: bool, exit: Exit, phase: Phase) -> Self {
        let exit = match exit {
            Exit::Leaked if dry_run => Exit::Done,
            exit => exit,
        };
        Self::new(
            command,
            dry_run,
            exit,
            Clusters::Ran(Vec::new()),
            vec![phase],
        )
    }

    /// Of a run that has nothing to show but why it is not finished.
    pub fn unfinished(
        command: Command,
        dry_run: bool,
        (started, budget): (Timestamp, SignedDuration),
        why: &str,
    ) -> Self {
        let ending = Ending::FailedClosed { why: why.into() };
        let phase = Phase::since(started, command.first_phase(), budget, ending);
        Self::of_phase(command, dry_run, Exit::Failed, phase)
    }

    fn took(&self) -> SignedDuration {
        self.ended.duration_since(self.started)
    }

    fn items(&self) -> impl Iterator<Item = &Item> {
        self.phases.iter().flat_map(|it| &it.items)
    }
}
