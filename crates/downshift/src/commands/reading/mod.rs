//! What `status` and `explain` share: where the objects come from, and which clusters are meant.

mod choice;
mod columns;
mod live;
mod report;

use std::path::PathBuf;

pub use choice::Choice;
pub use columns::{Columns, Row, none};
use downshift_core::above::{Above, Layers, Stacks};
use downshift_core::diagnosis::Clock;
use downshift_core::evidence::Evidence;
use downshift_core::model::Inventory;
use downshift_core::view::View;
use downshift_kube::{Hub, Kube, Target, dump};
use futures::future::try_join_all;
use jiff::Timestamp;
pub use live::Live;
pub use report::{Report, Reports, state_span};

use crate::args::{KubeArgs, OutputArgs, ScopeArgs, StallArgs, cluster_word, connect};
use crate::exit::{Failure, Result};
use crate::hub::HubArgs;

#[derive(Debug, clap::Args)]
pub struct ReadArgs<O: clap::Args = OutputArgs> {
    /// Only this HostedCluster, or what is left of it: its name, NAMESPACE/NAME, infraID, cluster id, api.openshift.com/name or control-plane namespace
    #[arg(value_parser = cluster_word)]
    pub name: Option<String>,
    /// Read a dump, must-gather, archive, YAML or JSON file instead of a cluster; - is stdin. May be repeated
    #[arg(long, value_name = "PATH", conflicts_with = "hub_context")]
    pub from: Vec<PathBuf>,
    #[command(flatten)]
    pub scope: ScopeArgs,
    #[command(flatten)]
    pub output: O,
    #[command(flatten)]
    pub stall: StallArgs,
    #[command(flatten)]
    pub kube: KubeArgs,
    #[command(flatten)]
    pub hub: HubArgs,
}

/// One management cluster's objects at one moment.
pub struct Reading {
    pub inventory: Inventory,
    /// A dump's. Of a live cluster's only the layers above: the rest is read for each cluster that needs it.
    pub evidence: Evidence,
    pub stacks: Stacks,
    pub now: Timestamp,
    pub is_dump: bool,
    /// Set if several were read, and by `status` also if one was named.
    pub context: Option<String>,
    /// What is missing from the whole reading, and so from every cluster in it.
    pub gaps: Vec<String>,
    /// Why what a gone cluster has left may not be in view.
    pub unsought: Option<String>,
    pub is_damaged: bool,
}

impl<O: clap::Args> ReadArgs<O> {
    /// What `read` makes of each management cluster.
    pub async fn each_context<T>(
        &self,
        read: impl AsyncFn(Kube, Hub) -> Result<(Reading, T)>,
    ) -> Result<Vec<(Reading, T)>> {
        let targets = self.kube.targets();
        let is_alone = targets.len() == 1;
        let one = async |target: Target| {
            let context = target.context.clone().filter(|_| !is_alone);
            let read = async {
                let kube = connect(&target).await?;
                let hub = self.hub.connect(&self.kube, &kube).await?;
                kube.unless_silent(read(kube.clone(), hub)).await?
            };
            let (reading, rest) = read.await.map_err(|why| match &context {
                Some(name) => why.about(format_args!("context {name}")),
                None => why,
            })?;
            Ok((Reading { context, ..reading }, rest))
        };
        try_join_all(targets.into_iter().map(one)).await
    }
}

impl Reading {
    pub fn live(inventory: Inventory, layers: Layers) -> Self {
        let mut evidence = Evidence::default();
        evidence.above = layers;
        Self::of(inventory, evidence)
    }

    fn of(inventory: Inventory, evidence: Evidence) -> Self {
        Self {
            stacks: Stacks::new(&evidence.above, &inventory, &[]),
            gaps: evidence.above.gaps(),
            inventory,
            evidence,
            now: Timestamp::now(),
            is_dump: false,
            context: None,
            unsought: None,
            is_damaged: false,
        }
    }

    pub fn dumped(paths: &[PathBuf]) -> Result<Self> {
        let mut dump = dump::read(paths).map_err(Failure::bad_input)?;
        // Damage comes first among the gaps. A script that reads only part of the result may miss it there.
        if let Some(damage) = dump.gaps.first().filter(|_| dump.is_damaged) {
            crate::ui::note(format_args!("warning: {damage}"));
        }
        let mut now = dump.taken_at.unwrap_or_default();
        dump.evidence.is_undated = !dump.is_dated;
        if !dump.is_dated {
            if dump.inventory.all().any(|object| object.is_deleting())
                || dump.evidence.above.shows_a_deletion()
            {
                dump.gaps.push(format!(
                    "the input does not say when it was saved, so ages are by this machine's clock and hold only if nothing has changed since; its latest change was at {now:.0}"
                ));
            }
            now = now.max(Timestamp::now());
        }
        Ok(Self {
            now,
            is_dump: true,
            gaps: dump.gaps,
            is_damaged: dump.is_damaged,
            ..Self::of(dump.inventory, dump.evidence)
        })
    }

    pub fn above<'a>(&'a self, view: &'a View, clock: Clock, evidence: &'a Evidence) -> Above<'a> {
        Above {
            view,
            stack: self.stacks.of(&view.cluster.name),
            layers: &self.evidence.above,
            evidence,
            clock,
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
