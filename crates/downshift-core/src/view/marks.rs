//! The ways in which a cluster asks to be left alone.

use std::sync::Arc;

use jiff::Timestamp;

use super::View;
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

    /// What the cluster left in its namespace when a new HostedCluster took its name. That is no
    /// longer downshift's to write, but its signs still speak for the machines.
    fn displaced(&self, layer: Layer) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let within = |layer| self.inventory.layer(&self.namespace_name, layer);
        let is_ours = |control_plane: &Arc<Object>| {
            let stated = control_plane.identity();
            stated.is_none_or(|stated| stated.infra_id == self.cluster.infra_id)
        };
        let successor = (self.inventory.hosted_cluster(&self.cluster.name))
            .filter(|_| self.hosted_cluster.is_none())
            .filter(|_| within(Layer::ControlPlane).iter().all(is_ours));
        let is_older =
            move |it: &&Arc<Object>| successor.is_some_and(|new| it.created <= new.created);
        within(layer).iter().filter(is_older)
    }

    pub fn holds(&self, now: Timestamp) -> Vec<Hold<'a>> {
        let mut holds = Vec::new();
        let mut hold = |object, sign: String, is_pause| {
            holds.push(Hold {
                object,
                sign,
                is_pause,
            })
        };
        // The control plane's copy of these goes stale once the operator stops copying.
        let control_plane = || {
            self.control_plane()
                .or(self.displaced(Layer::ControlPlane).next())
        };
        if let Some(object) = self.hosted_cluster.or_else(control_plane) {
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
        let is_controller = |it: &&Arc<Object>| CONTROLLERS.iter().any(|one| one.name == it.name);
        let displaced = self.displaced(Layer::Deployment).filter(is_controller);
        for deployment in self.controllers().chain(displaced) {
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
}
