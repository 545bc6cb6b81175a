//! When a run asks the API server itself about its cluster, and does not go by the watches.

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::time::Duration;

use downshift_core::model::{ClusterName, Identity, Inventory, Kind, names};
use downshift_core::plan::{Action, Change, CleanupTask, Rung, Step};
use downshift_core::view::{self, View};
use downshift_kube::{ApiServer, Baseline, FirstLists, KubeError, Wanted};
use tokio::time::Instant;

/// Steps within this time share one read, as those within it share one proof from a cloud.
pub const READ_FRESH_FOR: Duration = Duration::from_secs(2);

/// How much of a cluster must have been read lately, whatever the watches say.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Depth {
    /// The HostedCluster, its record, and whatever the watches may have missed.
    #[default]
    Changes,
    /// For a run's first read. Its record is read again if any object has gone since the command read it.
    Record,
    /// Also what can be edited to hold the cluster or a machine, and a namespace that has gone, since
    /// a watch can stall unnoticed.
    Holds,
    /// Also every other kind in its namespace.
    Scan,
}

impl Depth {
    /// What must have been read before a step is taken. A hold is for the sake of what is in the cloud.
    /// So once the machines are proved gone, only a step that deletes more there asks for a new one.
    pub fn of(step: &Step, machines_are_gone: bool) -> Self {
        match &step.action {
            Some(Action::Scan) => Self::Scan,
            // These come last, and share the read that the end needs.
            Some(Action::CleanupTask(CleanupTask::DnsRecords | CleanupTask::CliSecrets)) => {
                Self::Holds
            }
            None | Some(Action::Inspect(_) | Action::CleanupTask(_)) => Self::Changes,
            // What the finalizer guarded has gone, so no hold can be for its sake.
            Some(Action::Write(_, Change::Release(_))) if step.rung == Rung::Finish => {
                Self::Changes
            }
            Some(Action::Settle(_)) => Self::Holds,
            Some(_) if !machines_are_gone || step.rung == Rung::Repair => Self::Holds,
            Some(_) => Self::Changes,
        }
    }
}

#[derive(Default)]
pub(crate) struct Reading {
    /// That of the last read.
    pub depth: Depth,
    baseline: Baseline,
    /// When the last read began that asked for the HostedCluster, and the last that asked for holds.
    cluster_read: Option<Instant>,
    holds_read: Option<Instant>,
    doubts_lifting: bool,
    has_seen_it_gone: bool,
    /// The UIDs of the objects that have been read as the cluster's.
    confirmed: HashSet<String>,
}

pub(crate) fn is_recent(began: Option<Instant>) -> bool {
    began.is_some_and(|it| it.elapsed() < READ_FRESH_FOR)
}

impl Reading {
    /// For a cluster that a command has just listed with the whole fleet.
    pub fn after(lists: &FirstLists, cluster: &Identity) -> Self {
        let baseline = Baseline::listed(view::excerpt(&lists.inventory, &cluster.name), cluster);
        Self {
            holds_read: (!baseline.is_blank()).then_some(lists.began),
            baseline,
            ..Self::default()
        }
    }

    /// That of a run's first read.
    pub fn first_depth(&self) -> Depth {
        match self.baseline.is_blank() {
            true => Depth::Holds,
            false => Depth::Record,
        }
    }

    pub async fn refresh(
        &mut self,
        kube: &impl ApiServer,
        watched: &Inventory,
        cluster: &Identity,
        depth: Depth,
        starts_deletion: bool,
    ) -> Result<Inventory, KubeError> {
        let began = Instant::now();
        let wanted = Wanted {
            // One that has gone can be given no protection, and every proof looks for a successor.
            cluster: !self.is_recent() && (depth >= Depth::Holds || !self.has_seen_it_gone),
            holds: depth >= Depth::Holds && !is_recent(self.holds_read),
            starts_deletion,
        };
        let read = (self.baseline.reread(kube, watched, cluster, wanted)).await?;
        self.depth = depth;
        self.cluster_read = read.has_asked.then_some(began).or(self.cluster_read);
        self.holds_read = wanted.holds.then_some(began).or(self.holds_read);
        let view = View::new(&read.inventory, cluster);
        // What is known only by its leftovers loses the operator's objects by name, with no proof.
        self.has_seen_it_gone = view.is_gone() && cluster.uid.is_some();
        self.confirmed
            .extend(view.objects().map(|object| object.uid.clone()));
        Ok(read.inventory)
    }

    pub fn is_recent(&self) -> bool {
        is_recent(self.cluster_read)
    }

    /// Has whatever the step changes read again, unless a watch shows that it has changed.
    pub fn note(&mut self, action: &Action) {
        match action {
            Action::Write(object, _) => self.baseline.note_write(object),
            Action::RecreateNamespace(_) => self.baseline = Baseline::default(),
            _ => {}
        }
    }

    /// `is_lifted` if the record says that the cluster is held or protected, and its objects do not.
    /// Returns whether those have yet to be read after the record, which the next read then does.
    pub fn doubts_lifting(&mut self, is_lifted: bool, is_fresh: bool) -> bool {
        self.doubts_lifting = is_lifted && !(is_fresh && self.doubts_lifting);
        if self.doubts_lifting {
            (self.cluster_read, self.holds_read) = (None, None);
        }
        self.doubts_lifting
    }

    pub fn awaits_echo(&self, watched: &Inventory) -> bool {
        self.baseline.awaits_echo(watched)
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
