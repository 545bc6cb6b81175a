//! Reads a management cluster, and of its control planes only those that the answer depends on.

use std::collections::BTreeSet;

use downshift_core::above::Layers;
use downshift_core::model::{ClusterName, Identity, Kind};
use downshift_core::view::View;
use downshift_kube::{Fleet, Kube, Upkeep};

use super::{Choice, ReadArgs, Reading};

pub struct Live {
    pub fleet: Fleet,
    /// Where gone clusters may have left objects.
    leftovers: BTreeSet<String>,
    gap: Option<String>,
}

impl Live {
    pub async fn open(args: &ReadArgs<impl clap::Args>, kube: &Kube, upkeep: Upkeep) -> Self {
        // Only a HostedCluster has labels to match.
        let shows_leftovers = args.name.is_none() && args.scope.selector.is_none();
        // First, or a cluster that is created meanwhile would have objects and no HostedCluster.
        let sightings = match shows_leftovers && upkeep == Upkeep::ListOnce {
            true => Some(kube.sight_control_planes().await),
            false => None,
        };
        let fleet = Fleet::open(kube, upkeep, args.only_namespace().as_deref()).await;
        let (mut leftovers, mut gap) = sightings.map(|it| fleet.leftovers(it)).unwrap_or_default();
        if args.name.is_some() {
            let namespace = args.scope.namespace.as_deref();
            gap = fleet.seek(kube, args.name.as_slice(), namespace).await;
        } else if upkeep == Upkeep::Watch {
            // Any of them may begin to be deleted.
            fleet.cover_all().await;
        } else {
            fleet.cover_namespaces().await;
        }
        if let Some(namespace) = &args.scope.namespace {
            leftovers.retain(|it: &String| it.starts_with(&format!("{namespace}-")));
        }
        Self {
            fleet,
            leftovers,
            gap,
        }
    }

    pub async fn read<O: clap::Args>(
        &self,
        args: &ReadArgs<O>,
        choice: &Choice<'_, O>,
        layers: &Layers,
    ) -> Reading {
        let now = || Reading::live(self.fleet.inventory().clone(), layers.clone());
        let mut reading = now();
        let needs_details = |cluster: &Identity| {
            let view = View::new(&reading.inventory, cluster);
            let above = reading.above(&view, reading.clock(&args.stall), &reading.evidence);
            args.name.is_some() || !view.is_at_rest() || above.is_under_way()
        };
        let chosen = choice.among(&reading).into_iter().filter(needs_details);
        let mut homes = BTreeSet::from_iter(chosen.map(|it| it.name.control_plane_namespace()));
        homes.extend(self.leftovers.iter().cloned());
        if self.fleet.cover(&homes).await {
            reading = now();
        }
        reading.unsought.clone_from(&self.gap);
        let others = others_gap(args, &reading).or(self.gap.clone());
        let gaps = [others, self.fleet.operator_gap()];
        reading.gaps.extend(gaps.into_iter().flatten());
        reading
    }
}

impl<O: clap::Args> ReadArgs<O> {
    /// The namespace that `-n` or NAMESPACE/NAME confines the command to.
    pub(super) fn only_namespace(&self) -> Option<String> {
        let qualified = self.name.as_deref().and_then(ClusterName::parse);
        (self.scope.namespace.clone()).or(qualified.map(|it| it.namespace))
    }
}

fn others_gap(args: &ReadArgs<impl clap::Args>, reading: &Reading) -> Option<String> {
    let gap = |home| reading.inventory.gap(&Kind::HOSTED_CLUSTER, home);
    let namespace = args.only_namespace()?;
    (gap("").is_some() && gap(&namespace).is_none()).then(|| {
        format!(
            "these rights show only the HostedClusters in {namespace}, and not what gone ones have left; \
             to delete cloud resources, downshift must list every HostedCluster, since another may use them"
        )
    })
}
