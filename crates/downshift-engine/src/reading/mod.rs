//! What one run has read of its cluster from the API server itself, and not from the watches.

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use downshift_core::model::{ClusterName, Identity, Inventory, Kind, Layer, Object, names};
use downshift_core::plan::{Action, Change, Rung, Step};
use downshift_core::view::View;
use downshift_kube::{ApiServer, Earlier, KubeError, read_afresh};
use tokio::time::Instant;

/// Steps within this time can share one read, such as the three writes that start a deletion.
const RECENT_FOR: Duration = Duration::from_secs(2);

/// How much of a cluster a read takes from the API server, whatever the watches say.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Depth {
    /// What the watches show to have changed, or may have missed.
    #[default]
    Changes,
    /// Also what can be edited to hold the cluster or a machine, since a watch can stall unnoticed.
    Holds,
    /// Also every other kind in its namespace.
    Scan,
}

impl Depth {
    /// What must have been read before a step is taken.
    pub fn of(step: &Step) -> Self {
        match &step.action {
            Some(Action::Scan) => Self::Scan,
            None | Some(Action::Inspect(_) | Action::CleanupTask(_)) => Self::Changes,
            // What the finalizer guarded has gone, so no hold can be for its sake.
            Some(Action::Write(_, Change::Release(_))) if step.rung == Rung::Finish => {
                Self::Changes
            }
            Some(_) => Self::Holds,
        }
    }
}

#[derive(Default)]
pub(crate) struct Reading {
    /// That of the last read.
    pub depth: Depth,
    /// With the time at which the read began.
    last: Option<(Instant, Inventory)>,
    /// The UIDs of the objects that have been read as the cluster's.
    confirmed: HashSet<String>,
}

impl Reading {
    pub async fn refresh(
        &mut self,
        kube: &impl ApiServer,
        watched: &Inventory,
        cluster: &Identity,
        depth: Depth,
    ) -> Result<Inventory, KubeError> {
        if depth <= self.depth
            && let Some(inventory) = self.refresh_while_live(kube, cluster).await?
        {
            return Ok(inventory);
        }
        if depth >= Depth::Holds {
            self.outdate_holds(cluster);
        }
        let began = Instant::now();
        let earlier = Earlier {
            watched,
            read: self.last.as_ref().map(|(_, read)| read),
        };
        let read = read_afresh(kube, earlier, cluster).await?;
        self.depth = depth;
        let view = View::new(&read, cluster);
        self.confirmed
            .extend(view.objects().map(|object| object.uid.clone()));
        Ok(self.last.insert((began, read)).1.clone())
    }

    async fn refresh_while_live(
        &self,
        kube: &impl ApiServer,
        cluster: &Identity,
    ) -> Result<Option<Inventory>, KubeError> {
        let name = &cluster.name;
        let Some(last) = self.recent() else {
            return Ok(None);
        };
        let Some(before) = last.hosted_cluster(name).filter(|it| !it.is_deleting()) else {
            return Ok(None);
        };
        let now = kube
            .look_up(&Kind::HOSTED_CLUSTER, &name.namespace, &name.name)
            .await?;
        let edited = now.filter(|now| {
            now.uid == before.uid
                && !now.is_deleting()
                && now.resource_version != before.resource_version
        });
        Ok(edited.map(|edited| {
            let mut inventory = last.clone();
            inventory.insert(edited);
            inventory
        }))
    }

    pub fn recent(&self) -> Option<&Inventory> {
        let (began, read) = self.last.as_ref()?;
        (began.elapsed() < RECENT_FOR).then_some(read)
    }

    /// The last read, to plan on once more. A step that a hold would stop still needs a new one.
    pub fn reuse(&mut self) -> Option<Inventory> {
        self.depth = Depth::Changes;
        self.recent().cloned()
    }

    /// Has an object read again even if a watch still shows it as it was read, as after a write.
    pub fn outdate(&mut self, object: &Object) {
        if let Some((_, read)) = &mut self.last {
            read.insert(Object {
                resource_version: String::new(),
                ..object.clone()
            });
        }
    }

    fn outdate_holds(&mut self, cluster: &Identity) {
        let home = cluster.name.control_plane_namespace();
        let can_show_hold = |it: &&Arc<Object>| match it.layer() {
            Layer::Deployment => it.name != names::GUEST_API.name,
            layer => matches!(layer, Layer::ControlPlane | Layer::Machine),
        };
        let read = self.last.iter().flat_map(|(_, read)| read.within(&home));
        for bearer in Vec::from_iter(read.filter(can_show_hold).cloned()) {
            self.outdate(&bearer);
        }
    }

    /// Whether all that guards anything in a view of the watches is known to be the cluster's. One
    /// watch can show a new cluster's machines while another still shows the old HostedCluster.
    pub fn is_current_for(&self, view: &View) -> bool {
        let mut holders = view
            .objects()
            .filter(|object| !object.finalizers.is_empty());
        holders.all(|object| {
            self.confirmed.contains(&object.uid)
                || object.label(names::CAPI_CLUSTER_NAME) == Some(&view.cluster.infra_id)
        })
    }
}

/// Adds all else in a cluster's namespace to what was just read. That takes many lists, during which
/// the name may pass to a new cluster.
pub(crate) async fn add_scan(
    kube: &impl ApiServer,
    read: &mut Inventory,
    name: &ClusterName,
) -> Result<(), KubeError> {
    kube.scan(read, &name.control_plane_namespace()).await;
    let now = kube
        .look_up(&Kind::HOSTED_CLUSTER, &name.namespace, &name.name)
        .await?;
    match now.filter(|now| {
        read.hosted_cluster(name)
            .is_none_or(|was| was.uid != now.uid)
    }) {
        Some(new) => Err(KubeError::Conflict(format!(
            "{new} was created again while it was being read"
        ))),
        None => Ok(()),
    }
}
