//! What was last read of one cluster, and whether a watch is known to be no older than that.
//!
//! A watch can be late, but it never goes back. So once it has caught up with a list, it can only
//! lack what happened since: an edit, which a write's precondition catches, or a new object.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::Arc;

use downshift_core::model::{ClusterName, Identity, Inventory, Kind, Layer, Object};
use downshift_core::view::View;

/// Which kinds have been listed since nothing was left that could add to them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Closed {
    #[default]
    None,
    /// Those that the operator makes once, which it does not for a deleting HostedCluster.
    ControlPlane,
    All,
}

impl Closed {
    fn of(read: &Inventory, name: &ClusterName) -> Self {
        let home = name.control_plane_namespace();
        let makers = [Layer::MachineDeployment, Layer::MachineSet, Layer::Machine];
        let mut makers = makers.into_iter().flat_map(|it| read.layer(&home, it));
        if namespace_of(read, name).is_none_or(|it| it.is_deleting()) {
            Self::All
        } else if read.hosted_cluster(name).is_none_or(|it| !it.is_deleting()) {
            Self::None
        } else if makers.all(|maker| maker.is_deleting()) {
            Self::All
        } else {
            Self::ControlPlane
        }
    }

    pub fn has(self, layer: Layer) -> bool {
        use Layer::*;
        match self {
            Self::None => false,
            Self::ControlPlane => matches!(
                layer,
                Namespace | CapiCluster | ControlPlane | ProviderCluster | Deployment
            ),
            Self::All => true,
        }
    }
}

#[derive(Default)]
pub struct Baseline {
    read: Option<Inventory>,
    closed: Closed,
    /// The UIDs in `read` that no watch had shown. That a watch lacks one is no sign of its deletion.
    unwatched: HashSet<String>,
    /// The UIDs that were written to since.
    written: HashSet<String>,
}

fn counterpart<'a>(inventory: &'a Inventory, object: &Object) -> Option<&'a Arc<Object>> {
    let namesake = inventory.get(&object.kind, object.home(), &object.name);
    namesake.filter(|it| it.uid == object.uid)
}

/// One object's resourceVersions count up. A server that has other ones can only show sameness.
fn compare_versions(one: &Object, other: &Object) -> Option<Ordering> {
    let number = |it: &Object| it.resource_version.parse::<u128>().ok();
    let is_same = one.resource_version == other.resource_version;
    (number(one).zip(number(other)))
        .map(|(one, other)| one.cmp(&other))
        .or(is_same.then_some(Ordering::Equal))
}

fn namespace_of<'a>(inventory: &'a Inventory, name: &ClusterName) -> Option<&'a Arc<Object>> {
    let home = name.control_plane_namespace();
    inventory.get(&Kind::NAMESPACE, &home, &home)
}

impl Baseline {
    /// From the cluster's excerpt of the lists that the watches carry on.
    pub fn listed(read: Inventory, cluster: &Identity) -> Self {
        if View::new(&read, cluster).gaps().next().is_some() {
            return Self::default();
        }
        Self {
            closed: Closed::of(&read, &cluster.name),
            read: Some(read),
            ..Self::default()
        }
    }

    /// `is_whole` says whether `read` lacks no object that there was.
    pub(crate) fn after(
        read: &Inventory,
        is_whole: bool,
        watched: &Inventory,
        name: &ClusterName,
    ) -> Self {
        let unwatched = read.all().filter(|it| counterpart(watched, it).is_none());
        Self {
            read: Some(read.clone()),
            closed: if is_whole {
                Closed::of(read, name)
            } else {
                Closed::None
            },
            unwatched: unwatched.map(|it| it.uid.clone()).collect(),
            written: HashSet::new(),
        }
    }

    pub fn is_blank(&self) -> bool {
        self.read.is_none()
    }

    /// A watch that still shows the object as it was read is behind from now on.
    pub fn note_write(&mut self, object: &Object) {
        self.written.insert(object.uid.clone());
    }

    /// Whether the watches have yet to show one of the writes.
    pub fn awaits_echo(&self, watched: &Inventory) -> bool {
        (watched.all()).any(|it| self.written.contains(&it.uid) && !self.is_no_older(it))
    }

    fn is_no_older(&self, watched: &Object) -> bool {
        let read = self.read.as_ref().and_then(|it| counterpart(it, watched));
        match read.and_then(|read| compare_versions(watched, read)) {
            Some(Ordering::Greater) => true,
            Some(Ordering::Equal) => !self.written.contains(&watched.uid),
            Some(Ordering::Less) | None => false,
        }
    }

    /// Whether the objects that `pick` takes from the watches are those that were read, each as it
    /// was then or later, less those that have been seen to go.
    pub(crate) fn is_level(
        &self,
        watched: &Inventory,
        pick: impl Fn(&Inventory) -> Vec<Arc<Object>>,
    ) -> bool {
        let was_shown = |it: &Arc<Object>| {
            !self.unwatched.contains(&it.uid) || counterpart(watched, it).is_some()
        };
        (self.read.as_ref()).is_some_and(|read| pick(read).iter().all(was_shown))
            && pick(watched).iter().all(|it| self.is_no_older(it))
    }

    /// The kinds of which a level watch lacks no object, given what has become of the two that could be made anew.
    pub(crate) fn closed(
        &self,
        name: &ClusterName,
        cluster: Option<&Arc<Object>>,
        namespace: Option<&Arc<Object>>,
    ) -> Closed {
        let is_same_or_gone = |now: Option<&Arc<Object>>, then: Option<&Arc<Object>>| {
            now.is_none_or(|now| then.is_some_and(|then| then.uid == now.uid))
        };
        let is_as_read = self.read.as_ref().is_some_and(|read| {
            is_same_or_gone(cluster, read.hosted_cluster(name))
                && is_same_or_gone(namespace, namespace_of(read, name))
        });
        if is_as_read {
            self.closed
        } else {
            Closed::None
        }
    }
}
