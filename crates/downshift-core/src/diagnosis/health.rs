//! Whether a controller can act, going by its Deployment and pods.

use std::sync::Arc;

use derive_more::Display;
use jiff::Timestamp;

use super::Clock;
use crate::finalizer::Controller;
use crate::model::{Kind, Layer, Object, PodState, Spec, names};
use crate::view::View;

#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub enum Health {
    /// Not something that was read.
    #[display("not seen")]
    Unknown,
    #[display("running")]
    Running,
    #[display("not ready")]
    Starting,
    /// Its pod exists, and no container of it has started.
    #[display("unable to start its pod")]
    NotStarted,
    /// Held in the availability prober by a dead guest API.
    #[display("held in its availability-prober init container")]
    Gated,
    #[display("in {_0}")]
    Failing(String),
    #[display("scaled to zero")]
    ScaledToZero,
    #[display("missing")]
    Missing,
    #[display("unable to run in a terminating namespace")]
    DiedWithNamespace,
}

impl Health {
    /// For a column of a table.
    pub(super) fn brief(&self) -> Option<&str> {
        Some(match self {
            Self::Unknown => return None,
            Self::Running => "running",
            Self::Starting => "not ready",
            Self::NotStarted => "cannot start",
            Self::Gated => "gated",
            Self::Failing(reason) => reason,
            Self::ScaledToZero => "scaled to zero",
            Self::Missing => "missing",
            Self::DiedWithNamespace => "terminated",
        })
    }
}

#[derive(Debug, Clone)]
pub struct Fitness<'a> {
    pub health: Health,
    pub deployment: Option<&'a Arc<Object>>,
    /// Since when it has been so, where a pod or a repair dates it.
    pub since: Option<Timestamp>,
}

pub fn fitness_of<'a>(view: &View<'a>, controller: Controller, clock: &Clock) -> Fitness<'a> {
    let known = |health, deployment| Fitness {
        health,
        deployment,
        since: None,
    };
    let Some(workload) = controller.workload() else {
        return known(Health::Unknown, None);
    };
    let is_operator = controller == Controller::Operator;
    let home = if is_operator {
        names::OPERATOR_NAMESPACE
    } else {
        &view.namespace_name
    };
    let deployment = view.inventory.get(&Kind::DEPLOYMENT, home, workload.name);
    let spec = deployment.and_then(|deployment| deployment.deployment_spec());
    if spec.is_some_and(|spec| spec.replicas == 0) {
        return known(Health::ScaledToZero, deployment);
    }
    if !is_operator && view.namespace_is_terminating() {
        return known(Health::DiedWithNamespace, deployment);
    }
    // The operator can be installed in any namespace.
    if spec.is_none() && !is_operator && view.sees_all(Layer::Deployment) {
        return known(Health::Missing, None);
    }

    let gate_holds = view.guest_api_is_dead();
    // With the guest API server's Deployment out of view, a prober that does not end tells the same.
    let guest_api_is_unseen = view.deployment(names::GUEST_API).is_none();
    let has_probed_in_vain = |since: &Option<Timestamp>| {
        let waited = since.map(|since| clock.now.duration_since(since));
        guest_api_is_unseen && waited.is_some_and(|waited| waited >= clock.stall_after)
    };
    let analyzer = |pod: &Arc<Object>| {
        let Spec::Pod {
            gated,
            state,
            since,
            ..
        } = &pod.spec
        else {
            return None;
        };
        // After a lift the gated pod stays until its successor is ready.
        let superseded =
            *gated && spec.is_some_and(|spec| !spec.gated) && *state != PodState::Ready;
        if pod.label("app") != Some(workload.app) || pod.is_deleting() || superseded {
            return None;
        }
        let (rank, health) = match state {
            PodState::Ready => (0, Health::Running),
            PodState::Probing if gate_holds || has_probed_in_vain(since) => (2, Health::Gated),
            PodState::Probing | PodState::Starting => (1, Health::Starting),
            PodState::NotStarted => (3, Health::NotStarted),
            PodState::Failing(reason) => (4, Health::Failing(reason.clone())),
        };
        Some((rank, health, *since))
    };
    let pods = view.inventory.layer(home, Layer::Pod).iter();
    let best = pods.filter_map(analyzer).min_by_key(|(rank, ..)| *rank);
    let (health, since) = match (best, spec) {
        (Some((_, health, since)), _) => (health, since),
        (None, None) => (Health::Unknown, None),
        (None, Some(spec)) if spec.available > 0 => (Health::Running, None),
        _ if deployment.is_some_and(|object| object.is_deleting()) => (Health::Missing, None),
        (None, Some(spec)) if spec.gated && gate_holds => (Health::Gated, None),
        (None, Some(_)) => (Health::Starting, None),
    };
    let lifted = deployment
        .and_then(|object| object.annotation(names::GATE_LIFTED_AT))
        .and_then(|at| at.parse().ok());
    Fitness {
        health,
        deployment,
        since: since.max(lifted),
    }
}
