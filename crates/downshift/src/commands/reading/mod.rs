//! What `status` and `explain` share: where the objects come from, and which clusters are meant.

mod report;

use std::path::{Path, PathBuf};

use downshift_core::diagnosis::Clock;
use downshift_core::model::{Identity, Inventory, Kind};
use downshift_core::view;
use downshift_kube::{LabelSelector, dump};
use jiff::Timestamp;

use report::Reports;
pub use report::{Report, state_span};

use crate::args::{KubeArgs, OutputArgs, ScopeArgs, StallArgs, kubernetes_name, one_namespace};
use crate::exit::{Failure, Result};

#[derive(Debug, clap::Args)]
pub struct ReadArgs {
    /// Only the HostedCluster of this name, or what is left of it
    #[arg(value_parser = kubernetes_name)]
    pub name: Option<String>,
    /// Read a dump, must-gather, archive, YAML or JSON file instead of a cluster; - is stdin
    #[arg(long, value_name = "PATH")]
    pub from: Option<PathBuf>,
    #[command(flatten)]
    pub scope: ScopeArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub stall: StallArgs,
    #[command(flatten)]
    pub kube: KubeArgs,
}

/// The objects at one moment.
pub struct Reading {
    pub inventory: Inventory,
    pub now: Timestamp,
    pub is_dump: bool,
    /// What is missing from the whole reading, and so from every cluster in it.
    pub gaps: Vec<String>,
}

impl Reading {
    pub fn live(inventory: Inventory) -> Self {
        Self {
            inventory,
            now: Timestamp::now(),
            is_dump: false,
            gaps: Vec::new(),
        }
    }

    pub fn dumped(path: &Path) -> Result<Self> {
        let mut dump = dump::read(path).map_err(Failure::bad_input)?;
        if !dump.is_dated && dump.inventory.all().any(|object| object.is_deleting()) {
            let gap = "the dump does not say when it was taken, so a stall after its latest change \
                       does not show; --stall-after 0s assumes one";
            dump.gaps.push(gap.to_owned());
        }
        Ok(Self {
            inventory: dump.inventory,
            now: dump.taken_at.unwrap_or_default(),
            is_dump: true,
            gaps: dump.gaps,
        })
    }

    /// What `-o json` shows.
    pub fn result<'a, T>(&'a self, clusters: &'a [T]) -> Reports<'a, T> {
        Reports {
            clusters,
            as_of: self.now,
            gaps: &self.gaps,
        }
    }

    pub fn clock(&self, stall: &StallArgs) -> Clock {
        Clock {
            now: self.now,
            stall_after: stall.stall_after,
            watch: None,
        }
    }
}

/// The clusters that the command line asks for.
pub struct Choice<'a> {
    args: &'a ReadArgs,
    selector: Option<LabelSelector>,
}

impl<'a> Choice<'a> {
    pub fn new(args: &'a ReadArgs) -> Result<Self> {
        let selector = args.scope.selector.as_deref().map(str::parse);
        let selector = selector.transpose().map_err(Failure::bad_input)?;
        Ok(Self { args, selector })
    }

    pub fn among(&self, inventory: &Inventory) -> Vec<Identity> {
        let (name, namespace) = (&self.args.name, &self.args.scope.namespace);
        let mut clusters = view::clusters(inventory);
        clusters.retain(|Identity { name: found, .. }| {
            let is_selected = |selector: &LabelSelector| {
                let object = inventory.hosted_cluster(found);
                object.is_some_and(|object| selector.matches(&object.labels))
            };
            name.as_ref().is_none_or(|name| *name == found.name)
                && namespace.as_ref().is_none_or(|it| *it == found.namespace)
                && self.selector.as_ref().is_none_or(is_selected)
        });
        clusters
    }

    /// Like [`among`](Self::among), and refuses an answer that would mislead.
    pub fn resolve(&self, reading: &Reading) -> Result<Vec<Identity>> {
        let clusters = self.among(&reading.inventory);
        let unreadable = reading.inventory.gap(&Kind::HOSTED_CLUSTER, "");
        if let Some(why) = unreadable.filter(|_| clusters.is_empty() && !reading.is_dump) {
            return Err(Failure::failed(format_args!(
                "cannot list the HostedClusters: {why}; use another kubeconfig, or --from a dump"
            )));
        }
        if let Some(name) = &self.args.name {
            one_namespace(name, clusters.iter().map(|cluster| &cluster.name))?;
            if clusters.is_empty() {
                return Err(Failure::bad_input(format_args!(
                    "found no HostedCluster {name}, and nothing left of one; run `status` \
                     without a name for a list"
                )));
            }
        }
        Ok(clusters)
    }
}
