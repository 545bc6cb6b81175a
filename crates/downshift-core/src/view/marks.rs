//! The ways in which a cluster asks to be left alone.

use std::sync::Arc;

use jiff::Timestamp;

use super::View;
use crate::ledger::Record;
use crate::model::{Layer, Object, names};

/// A sign that this is the old copy of a migrated cluster, whose machines live on.
#[derive(Debug, Clone)]
pub struct Hold<'a> {
    pub object: &'a Arc<Object>,
    pub sign: String,
    pub is_pause: bool,
}

const CONTROLLERS: [names::Workload; 3] = [
    names::PROVIDER,
    names::CLUSTER_API,
    names::CONTROL_PLANE_OPERATOR,
];

impl<'a> View<'a> {
    pub fn is_protected(&self) -> bool {
        let marks = |o: &Arc<Object>| {
            [o.label(names::PROTECT), o.annotation(names::PROTECT)]
                .into_iter()
                .flatten()
                .any(|value| value.eq_ignore_ascii_case("true"))
        };
        self.hosted_cluster.is_some_and(marks)
    }

    /// The Deployments that a migration scales down.
    pub fn controllers(&self) -> impl Iterator<Item = &'a Arc<Object>> + '_ {
        CONTROLLERS
            .into_iter()
            .filter_map(|workload| self.find(Layer::Deployment, workload.name))
    }

    /// Whether a sign of a hold that is no longer there was removed by someone, not swept away with
    /// the namespace.
    pub fn is_intact(&self) -> bool {
        self.hosted_cluster.is_some()
            && self
                .namespace()
                .is_some_and(|namespace| !namespace.is_deleting())
            && self.controllers().count() == CONTROLLERS.len()
    }

    pub fn holds(&self, now: Timestamp) -> Vec<Hold<'a>> {
        // The control plane's copy of a pause goes stale once the operator stops copying.
        signs(
            self.hosted_cluster.or(self.control_plane()),
            self.controllers(),
            now,
        )
    }

    /// The signs on what the cluster left in its namespace when a new HostedCluster took its name.
    /// Those objects are no longer downshift's to write, but they still speak for the machines.
    pub(crate) fn displaced_holds(&self, record: Option<&Record>, now: Timestamp) -> Vec<Hold<'a>> {
        let successor = self.inventory.hosted_cluster(&self.cluster.name);
        let Some(successor) = successor.filter(|_| self.hosted_cluster.is_none()) else {
            return Vec::new();
        };
        let within = |layer| self.inventory.layer(&self.namespace_name, layer).iter();
        let mut stated = within(Layer::ControlPlane).filter_map(|it| it.identity());
        if stated.any(|stated| stated.infra_id != self.cluster.infra_id) {
            return Vec::new();
        }
        // A restore brings a control plane back before its HostedCluster.
        let is_ours = |it: &&Arc<Object>| {
            it.created <= successor.created && record.is_none_or(|record| !record.predates(it))
        };
        let is_controller = |it: &&Arc<Object>| CONTROLLERS.iter().any(|one| one.name == it.name);
        let controllers = within(Layer::Deployment)
            .filter(is_controller)
            .filter(is_ours);
        signs(within(Layer::ControlPlane).find(is_ours), controllers, now)
    }
}

/// `top` is a HostedCluster or its control plane.
fn signs<'a>(
    top: Option<&'a Arc<Object>>,
    controllers: impl Iterator<Item = &'a Arc<Object>>,
    now: Timestamp,
) -> Vec<Hold<'a>> {
    let mut holds = Vec::new();
    let mut hold = |object, sign, is_pause| {
        holds.push(Hold {
            object,
            sign,
            is_pause,
        })
    };
    if let Some(object) = top {
        let until = object
            .cluster_spec()
            .and_then(|spec| spec.paused_until.as_deref());
        let is_over = |until: &str| {
            until.eq_ignore_ascii_case("false")
                || until.parse().is_ok_and(|end: Timestamp| end <= now)
        };
        if let Some(until) = until.filter(|until| !is_over(until)) {
            hold(object, format!("spec.pausedUntil is {until}"), true);
        }
        if object
            .annotation(names::DISABLE_MACHINE_MANAGEMENT)
            .is_some()
        {
            hold(
                object,
                format!("it is annotated {}", names::DISABLE_MACHINE_MANAGEMENT),
                false,
            );
        }
    }
    for deployment in controllers {
        if deployment
            .deployment_spec()
            .is_some_and(|spec| spec.replicas == 0)
        {
            hold(
                deployment,
                format!("{} is scaled to zero", deployment.name),
                false,
            );
        }
    }
    holds
}
