//! The flags that `deprovision` shares with `leaks settle`.

use std::path::PathBuf;

use downshift_core::azure::sweep::{Patterns, Preset};
use downshift_kube::Target;
use jiff::{Timestamp, Zoned};

use super::values::{self, group_name};
use super::{AccessArgs, LedgerArgs};
use crate::exit::{Failure, Result};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Management clusters")]
pub struct Contexts {
    /// The kubeconfig of the management clusters [default: $KUBECONFIG, ~/.kube/config, or the pod's]
    #[arg(long, value_name = "FILE", value_parser = values::path_or_empty())]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to work on. Repeat it for each other management cluster that uses the subscription or account; those are only read
    #[arg(long, value_name = "NAME")]
    context: Vec<String>,
    #[command(flatten)]
    access: AccessArgs,
    #[command(flatten)]
    pub ledger: LedgerArgs,
}

impl Contexts {
    /// Never empty. The first is the one to work on.
    pub fn targets(&self) -> Vec<Target> {
        super::targets(self.kubeconfig.as_ref(), &self.context, &self.access)
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "What is stale")]
pub struct SweepArgs {
    /// How old a cluster or a group must be, as `4h`, `1d` or `4 hours ago` [required]
    #[arg(
        long,
        value_name = "AGE",
        env = "CLUSTER_TTL",
        allow_hyphen_values = true
    )]
    ttl: Option<String>,
    /// The group and key patterns of a known CI system: hypershift-ci
    #[arg(long, value_name = "NAME")]
    preset: Option<Preset>,
    /// The names of groups that go once they have no owner; may be repeated
    #[arg(long, value_name = "REGEX")]
    group_pattern: Vec<String>,
    /// The part of a name that ties a cluster, its groups and its DNS records together
    #[arg(long, value_name = "REGEX")]
    key_pattern: Option<String>,
    /// A group that is never deleted; may be repeated
    #[arg(long, value_name = "NAME", value_parser = group_name)]
    pub keep_group: Vec<String>,
    /// Sweep although no HostedCluster uses the subscription, which is also how a wrong kubeconfig looks
    #[arg(long)]
    pub allow_no_clusters: bool,
    /// The Azure cloud to sweep [default: that of the subscription's HostedClusters, or AzurePublicCloud]
    #[arg(long, value_name = "NAME")]
    pub cloud: Option<String>,
}

impl SweepArgs {
    pub fn cutoff(&self) -> Result<Timestamp> {
        let ttl = self.ttl.as_deref().ok_or_else(|| {
            Failure::bad_input("no time to live was given; pass --ttl 4h, or set CLUSTER_TTL")
        })?;
        values::cutoff(ttl, &Zoned::now()).map_err(|why| {
            Failure::bad_input(format_args!("cannot use the time to live {ttl:?}: {why}"))
        })
    }

    pub fn patterns(&self) -> Result<Patterns> {
        let key = self.key_pattern.as_deref();
        Patterns::new(self.preset, &self.group_pattern, key).map_err(Failure::bad_input)
    }
}
