//! Flags that several commands share.

mod aws;

use std::num::NonZeroU16;
use std::path::PathBuf;

use clap::builder::TypedValueParser;
use clap::{Args, ValueEnum};
use downshift_azure::{AuthMethod, Credentials};
use downshift_core::model::ClusterName;
use downshift_core::plan::{Policy, Rung};
use downshift_kube::{Kube, Target};
use jiff::SignedDuration;

use crate::engine::Clouds;
use crate::exit::{Failure, Result};
use crate::time;

pub const DEFAULT_GRACE: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Management cluster")]
pub struct KubeArgs {
    /// The kubeconfig of the management cluster [default: $KUBECONFIG, ~/.kube/config, or the pod's]
    #[arg(global = true, long, value_name = "FILE", value_parser = clap::builder::OsStringValueParser::new().map(PathBuf::from))]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(global = true, long, value_name = "NAME")]
    pub context: Option<String>,
    #[command(flatten)]
    pub ledger: LedgerArgs,
}

#[derive(Debug, Clone, Args)]
pub struct LedgerArgs {
    /// Where the ledger is kept; created if missing
    #[arg(global = true, long, value_name = "NAMESPACE", env = "DOWNSHIFT_LEDGER_NAMESPACE", default_value = "downshift", value_parser = kubernetes_name)]
    pub ledger_namespace: String,
}

impl KubeArgs {
    pub fn target(&self) -> Target {
        Target {
            kubeconfig: self
                .kubeconfig
                .clone()
                .filter(|path| !path.as_os_str().is_empty()),
            context: self.context.clone(),
        }
    }

    /// Connects to what must be a management cluster.
    pub async fn connect(&self) -> Result<Kube> {
        connect(&self.target()).await
    }
}

pub async fn connect(target: &Target) -> Result<Kube> {
    let kube = Kube::connect(target).await?;
    kube.require_hypershift()?;
    Ok(kube)
}

pub fn kubernetes_name(text: &str) -> std::result::Result<String, String> {
    const LIMIT: usize = 253;
    let is_edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_name = text.len() <= LIMIT
        && text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text.chars().all(|c| is_edge(c) || c == '-' || c == '.');
    is_name
        .then(|| text.to_owned())
        .ok_or_else(|| "a name has only lower-case letters, digits, '-' and '.'".to_owned())
}

/// Which clusters a command is about.
#[derive(Debug, Clone, Args)]
pub struct ScopeArgs {
    /// Only the HostedClusters in this namespace
    #[arg(short, long, value_parser = kubernetes_name)]
    pub namespace: Option<String>,
    /// The HostedClusters in every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub all_namespaces: bool,
    /// Only the HostedClusters whose labels match, such as `team=ci,tier!=gold`
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub selector: Option<String>,
}

pub struct Scope {
    namespace: Option<String>,
    selected: Option<Vec<ClusterName>>,
}

impl ScopeArgs {
    /// `default_namespace` is `None` for all.
    pub async fn resolve(&self, kube: &Kube, default_namespace: Option<&str>) -> Result<Scope> {
        let default = default_namespace
            .filter(|_| !self.all_namespaces)
            .map(str::to_owned);
        let selected = match &self.selector {
            Some(selector) => {
                let matching = kube.hosted_clusters(Some(selector)).await?;
                Some(
                    matching
                        .iter()
                        .map(|object| ClusterName::new(&object.namespace, &object.name))
                        .collect(),
                )
            }
            None => None,
        };
        Ok(Scope {
            namespace: self.namespace.clone().or(default),
            selected,
        })
    }
}

impl Scope {
    /// A cluster whose HostedCluster is gone has no labels, so no selector matches it.
    pub fn includes(&self, cluster: &ClusterName) -> bool {
        self.namespace
            .as_ref()
            .is_none_or(|namespace| *namespace == cluster.namespace)
            && self
                .selected
                .as_ref()
                .is_none_or(|selected| selected.contains(cluster))
    }
}

/// Refuses a NAME that is found in more than one namespace.
pub fn require_one_namespace<'a>(
    name: &str,
    found: impl IntoIterator<Item = &'a ClusterName>,
) -> Result<()> {
    let namespaces: std::collections::BTreeSet<_> = found
        .into_iter()
        .map(|cluster| cluster.namespace.as_str())
        .collect();
    if namespaces.len() > 1 {
        let namespaces = Vec::from_iter(namespaces).join(", ");
        return Err(Failure::bad_input(format_args!(
            "{name} exists in namespaces {namespaces}; choose one with -n"
        )));
    }
    Ok(())
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum AzureAuth {
    /// The credentials file, or else the AZURE_* variables
    Auto,
    ManagedIdentity,
    /// The account of `az login`
    Cli,
}

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Cloud")]
pub struct CloudArgs {
    /// A YAML or JSON file with subscriptionId, tenantId, clientId and clientSecret [default: the AZURE_* variables]
    #[arg(long, value_name = "FILE", env = "AZURE_CREDENTIALS_FILE")]
    pub azure_creds: Option<PathBuf>,
    /// How to sign in to Azure
    #[arg(long, value_name = "METHOD", value_enum, default_value = "auto")]
    azure_auth: AzureAuth,
    #[command(flatten)]
    aws: aws::AwsArgs,
}

impl CloudArgs {
    /// Whether a flag, and not just the SDK's chain, gives credentials for AWS.
    pub fn names_aws(&self) -> bool {
        self.aws.aws_creds.is_some() || self.aws.role_arn.is_some()
    }

    pub fn load(&self) -> Result<Clouds> {
        let method = match self.azure_auth {
            AzureAuth::Auto => AuthMethod::Auto,
            AzureAuth::ManagedIdentity => AuthMethod::ManagedIdentity,
            AzureAuth::Cli => AuthMethod::AzureCli,
        };
        let azure = Credentials::load(self.azure_creds.as_deref(), method, |name| {
            std::env::var(name).ok()
        })?;
        self.aws.add_to(Clouds::new(azure))
    }

    /// For a command that is pointless without Azure. Also returns the subscription, if one is set.
    pub fn load_for_azure(&self) -> Result<Clouds> {
        let clouds = self.load()?;
        match clouds.has_azure() {
            true => Ok(clouds.only_azure()),
            false => Err(Failure::bad_input(
                "no Azure credentials were given; pass --azure-creds FILE, or set the AZURE_* variables",
            )),
        }
    }
}

#[derive(Debug, Clone, Args)]
pub struct StallArgs {
    /// How long a controller may show no progress before it counts as stalled
    #[arg(global = true, long, value_name = "DURATION", default_value = "2m", value_parser = time::duration)]
    pub stall_after: SignedDuration,
}

/// How far up the ladder a command may go.
#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Ladder")]
pub struct LadderArgs {
    /// Once the grace period is over, strip what cannot be finished, and leave its cloud resources in the ledger
    #[arg(global = true, long, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", value_name = "BOOL", value_parser = time::switch, action = clap::ArgAction::Set, hide_default_value = true)]
    pub force: bool,
    /// With --force, how long a cluster must have been deleting; without, how long this run waits for it [default: 10m]
    #[arg(global = true, long, value_name = "DURATION", value_parser = time::duration)]
    pub cluster_grace_period: Option<SignedDuration>,
    #[command(flatten)]
    pub stall: StallArgs,
    /// Go past the signs of a migration. If the cluster was migrated, this deletes the new copy's machines
    #[arg(global = true, long)]
    pub override_hold: bool,
    /// Let machines go without waiting for their nodes to drain or their volumes to detach
    #[arg(global = true, long)]
    pub skip_drain: bool,
    /// How many clusters are read and written at once; those that wait do not count
    #[arg(global = true, long, value_name = "N", default_value = "16")]
    pub concurrency: NonZeroU16,
}

impl LadderArgs {
    pub fn policy(&self) -> Policy {
        Policy {
            ceiling: if self.force {
                Rung::Force
            } else {
                Rung::Finish
            },
            grace: self.cluster_grace_period.unwrap_or(DEFAULT_GRACE),
            override_hold: self.override_hold,
            skip_drain: self.skip_drain,
            orphan_after: None,
            destroy: None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Yaml,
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
    /// Show each step, and what forcing would leave behind; change nothing
    #[arg(global = true, long)]
    pub dry_run: bool,
    /// Do not ask before starting
    #[arg(global = true, short, long)]
    pub yes: bool,
}
