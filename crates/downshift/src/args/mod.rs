//! Flags that several commands share.

mod access;
mod aws;
mod cloud;
mod scope;
mod sweep;
pub mod values;

use std::num::NonZeroU16;
use std::path::PathBuf;

pub use access::AccessArgs;
#[cfg(feature = "aws")]
pub use aws::AwsArgs;
use clap::{Arg, Args};
#[cfg(feature = "aws")]
pub use cloud::MapArgs;
pub use cloud::{AzureOnlyArgs, CloudArgs, OwnCloudArgs};
use downshift_core::model::Identity;
use downshift_core::plan::{Policy, Rung};
use downshift_kube::{Kube, Ledger, Target};
use jiff::SignedDuration;
pub use scope::{Scope, ScopeArgs, keep_named, one_cluster};
pub use sweep::{Contexts, SweepArgs};
use values::Switch;
pub use values::{cluster_word, kubernetes_name};

use crate::engine::{Engine, Job};
use crate::exit::{Failure, Result};
use crate::ui::Format;

const LEDGER_VARIABLE: &str = "DOWNSHIFT_LEDGER_NAMESPACE";
const DEFAULT_LEDGER: &str = Ledger::DEFAULT_NAMESPACE;

/// For `mut_args`: gives one of the shared flags the help that it needs in this command.
pub fn reword(id: &'static str, help: &'static str) -> impl Fn(Arg) -> Arg {
    move |flag| match flag.get_id() == id {
        true => flag.help(help),
        false => flag,
    }
}

pub const NEVER_ASKS: &str = "Has no effect: this command never asks";

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Management cluster")]
pub struct KubeArgs {
    /// The kubeconfig of the management cluster [default: $KUBECONFIG, ~/.kube/config, or the pod's]
    #[arg(global = true, long, value_name = "FILE", value_parser = values::path_or_empty())]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use. `status` and `explain` take several
    #[arg(global = true, long, value_name = "NAME")]
    pub context: Vec<String>,
    #[command(flatten)]
    pub access: AccessArgs,
    #[command(flatten)]
    pub ledger: LedgerArgs,
}

#[derive(Debug, Clone, Args)]
pub struct LedgerArgs {
    /// The namespace of the ledger, which is created when first written
    #[arg(global = true, long, value_name = "NAMESPACE", env = LEDGER_VARIABLE, default_value = DEFAULT_LEDGER, value_parser = kubernetes_name)]
    pub ledger_namespace: String,
}

impl LedgerArgs {
    pub fn on(&self, kube: &Kube) -> Ledger {
        let ledger = Ledger::new(kube, &self.ledger_namespace);
        ledger.warn_through(|line| crate::ui::note(format_args!("warning: {line}")));
        ledger
    }

    /// The namespace, if another command in this shell would need the flag to find it.
    pub fn by_flag(&self) -> Option<&String> {
        let otherwise = std::env::var(LEDGER_VARIABLE).unwrap_or(DEFAULT_LEDGER.to_owned());
        Some(&self.ledger_namespace).filter(|it| **it != otherwise)
    }
}

impl KubeArgs {
    /// Never empty.
    pub fn targets(&self) -> Vec<Target> {
        targets(self.kubeconfig.as_ref(), &self.context, &self.access)
    }

    /// Any context of the same kubeconfig, asked in the same way.
    pub fn target_in(&self, context: Option<&String>) -> Target {
        target(self.kubeconfig.as_ref(), context, &self.access)
    }

    /// For a command that works on one management cluster.
    pub fn target(&self) -> Result<Target> {
        let only = <[Target; 1]>::try_from(self.targets()).map(|[target]| target);
        only.map_err(|_| {
            Failure::bad_input(format_args!(
                "--context was given as {}, and this command works on one; run it once for each",
                self.context.join(" and ")
            ))
        })
    }

    /// Connects to what must be a management cluster.
    pub async fn connect(&self) -> Result<Kube> {
        connect(&self.target()?).await
    }
}

/// One for each different context, or else the current one.
fn targets(kubeconfig: Option<&PathBuf>, contexts: &[String], access: &AccessArgs) -> Vec<Target> {
    let is_first = |(at, it): &(usize, &String)| !contexts[..*at].contains(it);
    let named = contexts
        .iter()
        .enumerate()
        .filter(is_first)
        .map(|(_, it)| Some(it));
    let all = named.chain(contexts.is_empty().then_some(None));
    all.map(|context| target(kubeconfig, context, access))
        .collect()
}

/// An empty `--kubeconfig=` means the default, as in hypershift.
fn target(kubeconfig: Option<&PathBuf>, context: Option<&String>, access: &AccessArgs) -> Target {
    Target {
        kubeconfig: kubeconfig.filter(|it| !it.as_os_str().is_empty()).cloned(),
        context: context.cloned(),
        access: access.access(),
    }
}

pub async fn connect(target: &Target) -> Result<Kube> {
    let kube = Kube::connect(target).await?;
    kube.require_hypershift()?;
    Ok(kube)
}

#[derive(Debug, Clone, Args)]
pub struct StallArgs {
    /// How long a controller may show no progress before it counts as stalled
    #[arg(global = true, long, value_name = "DURATION", default_value = "2m", value_parser = values::duration)]
    pub stall_after: SignedDuration,
}

#[derive(Debug, Clone, Args)]
pub struct DataArgs {
    /// Also delete the volumes, snapshots and file shares that an opted-in guest's own clean-up did not, even those set to Retain. Never a backup tool's snapshot
    #[arg(global = true, long, switch = false)]
    pub delete_guest_data: bool,
}

impl DataArgs {
    pub fn apply(&self, engine: &Engine) {
        engine.configure(|options| options.delete_guest_data = self.delete_guest_data);
    }
}

/// How far up the ladder a command may go.
#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Ladder")]
pub struct LadderArgs {
    /// Once the grace period is over, remove the finalizers that remain, and leave their cloud resources in the ledger
    #[arg(global = true, long, switch = false)]
    pub force: bool,
    /// With --force, how long a cluster must have been deleting; without, how long this run waits for it [default: 10m]
    #[arg(global = true, long, value_name = "DURATION", value_parser = values::duration)]
    pub cluster_grace_period: Option<SignedDuration>,
    #[command(flatten)]
    pub stall: StallArgs,
    /// Go on despite evidence of a migration, a restore or a backup, or tags that cannot be read. If another copy of the cluster runs, this deletes its machines
    #[arg(global = true, long)]
    pub override_hold: bool,
    /// Let machines go without waiting for their nodes to drain or their volumes to detach
    #[arg(global = true, long)]
    pub skip_drain: bool,
    #[command(flatten)]
    pub data: DataArgs,
    /// How many clusters are read and written at once; those that wait do not count
    #[arg(global = true, long, value_name = "N", default_value = "16")]
    pub concurrency: NonZeroU16,
}

impl LadderArgs {
    /// A job that finishes the cluster's deletion, and does not start it.
    pub fn job(&self, cluster: Identity) -> Job {
        let plain = Policy::PLAIN;
        Job {
            cluster,
            policy: Policy {
                ceiling: if self.force {
                    Rung::Force
                } else {
                    plain.ceiling
                },
                grace: self.cluster_grace_period.unwrap_or(plain.grace),
                override_hold: self.override_hold,
                skip_drain: self.skip_drain,
                ..plain
            },
            stall_after: self.stall.stall_after,
            gives_up: true,
            teardown: None,
        }
    }
}

#[derive(Debug, Clone, Args)]
pub struct HandoverArgs {
    /// Remove only this copy of a migrated or restored cluster: stop its controllers, delete its Kubernetes objects, and leave its cloud resources to the other copy. Needs no cloud credentials
    #[arg(global = true, long, help_heading = "Migration")]
    pub keep_cloud_resources: bool,
}

#[derive(Debug, Clone, Args)]
pub struct OutputArgs {
    /// The format of the result on stdout
    #[arg(
        global = true,
        short,
        long,
        value_name = "FORMAT",
        value_enum,
        default_value = "text"
    )]
    pub output: Format,
}

#[derive(Debug, Clone, Args)]
pub struct ConsentArgs {
    /// Show what would be done, and change nothing
    #[arg(global = true, long)]
    pub dry_run: bool,
    /// Start at once. Otherwise, on a terminal, the plan is shown and must be confirmed
    #[arg(global = true, short, long)]
    pub yes: bool,
}
