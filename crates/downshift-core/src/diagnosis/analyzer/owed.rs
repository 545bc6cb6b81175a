//! Work that a known controller owes: can it act at all, and if so, whose rules apply?

use std::sync::Arc;

use super::{Analyzer, CLOUD_WORK, Standing, UNDATED};
use crate::diagnosis::{Blocker, CauseCode, Fitness, Health, Obstacle, is_stranded};
use crate::finalizer::{self, Controller, Guard, Row};
use crate::model::{Layer, Object, Spec, names};

impl<'a> Analyzer<'_, 'a> {
    /// `actor` is the object whose reconciliation would do what is owed.
    pub(super) fn owed(
        &self,
        blocker: &Blocker,
        by: Controller,
        actor: Option<&Arc<Object>>,
        row: Option<&Row>,
    ) -> Standing {
        let object = blocker.object;
        if by == Controller::Operator
            && let Some(standing) = self.operator_error(blocker)
        {
            return standing;
        }
        if let Some(standing) = self.kept_for_inspection(object, by) {
            return standing;
        }
        let paused = || {
            let paused = self.pause_over(actor?, by)?;
            let detail = format!("{paused} is paused, which stops its deletion too");
            Some(self.stuck_on(blocker, paused.reference(), CauseCode::Paused, &detail))
        };
        if self.rests_on_absence(blocker, by) {
            return paused().unwrap_or_else(|| self.half_seen(blocker, by, row));
        }
        if let Some(owner) = self.missing_owner(object, by, row) {
            let detail = format!("{object} has lost its {owner}, and without it {by} will not act");
            return self.stuck(blocker, CauseCode::OwnerGone, &detail);
        }
        if let Some(standing) = self.cannot_run(blocker, by, row).or_else(paused) {
            return standing;
        }
        let finalizer = row.map_or("nothing", |row| row.name);
        let held = format!("{object} is held by {finalizer}");
        match (by, object.layer(), row) {
            (Controller::DestroyCommand, ..) => {
                let detail = format!(
                    "Only {} is left: a destroy died, or is still deleting the infrastructure",
                    finalizer::DESTROY
                );
                self.timed(blocker, 1, CauseCode::DestroyInterrupted, &detail)
            }
            (Controller::Provider, Layer::ProviderMachine, Some(_)) => {
                self.provider_machine(blocker)
            }
            (Controller::Karpenter, ..) => {
                self.timed(blocker, CLOUD_WORK, CauseCode::GuestCleanupBlocked, &held)
            }
            (_, _, Some(row)) if matches!(row.guard, Guard::GuestResources) => {
                self.guest_cleanup(blocker)
            }
            (_, _, Some(row)) if row.is_private_link => self.private_link(blocker, row, held),
            (Controller::Operator, ..) => self.operator(blocker, row),
            (Controller::Kubernetes, _, Some(_)) => {
                self.timed(blocker, 1, CauseCode::NamespaceContentRemaining, &held)
            }
            _ => self.unexplained(blocker, 1),
        }
    }

    /// Whether the blocker is due only because something that may well exist was not seen.
    fn rests_on_absence(&self, blocker: &Blocker, by: Controller) -> bool {
        use Layer::*;
        let below: &[Layer] = match (blocker.object.layer(), blocker.obstacle) {
            (HostedCluster, _) if by == Controller::Operator => &[
                ProviderMachine,
                Machine,
                CapiCluster,
                ControlPlane,
                Namespace,
            ],
            (Namespace, _) => &[ProviderMachine, Machine, CapiCluster, ControlPlane],
            (ControlPlane, Obstacle::NotDeleted { .. }) => &[ProviderMachine, Machine],
            (_, Obstacle::NotDeleted { .. }) => &[],
            (Machine, _) => &[ProviderMachine],
            (NodePool | CapiCluster | MachineDeployment | MachineSet, _) => &[Machine],
            _ => &[],
        };
        !below.iter().all(|layer| self.view.sees_all(*layer))
    }

    /// Decides by the controllers alone, since what the blocker really waits for is not in view.
    fn half_seen(&self, blocker: &Blocker, by: Controller, row: Option<&Row>) -> Standing {
        let object = blocker.object;
        let says_it_waits = object
            .condition("Deleting")
            .is_some_and(|condition| condition.reason == "WaitingForInfrastructureDeletion");
        let awaits_provider =
            object.layer() == Layer::Machine && (says_it_waits || self.stalled(blocker, 1));
        let suspects = [Some(by), awaits_provider.then_some(Controller::Provider)];
        let mut suspects = suspects.into_iter().flatten();
        let down = suspects.find_map(|suspect| self.cannot_run(blocker, suspect, row));
        down.unwrap_or_else(|| {
            let detail =
                format!("Nothing in view has moved, and {object} may wait for what is not");
            self.timed(blocker, UNDATED, CauseCode::Unexplained, &detail)
        })
    }

    /// Controllers look upwards first, and do nothing for an object whose owner is gone.
    fn missing_owner(
        &self,
        object: &Object,
        by: Controller,
        row: Option<&Row>,
    ) -> Option<&'static str> {
        let view = self.view;
        let lacks_machine = || {
            let is_gone = |name| view.find(Layer::Machine, name).is_none();
            object.owner("Machine").is_some_and(is_gone) && view.sees_all(Layer::Machine)
        };
        // The infrastructure cluster has no finalizer, so it is the first to go with a namespace.
        // The dead controllers are then the cause.
        let is_swept = is_stranded(view) || view.namespace_is_terminating();
        let has_own_controller = row.is_some() && object.layer() != Layer::Deployment;
        match (by, object.layer()) {
            (Controller::Operator, _) if !view.operator_in_charge() && !has_own_controller => {
                Some("HostedCluster")
            }
            (Controller::ClusterApi, _) | (Controller::Provider, Layer::ProviderMachine)
                if view.lacks(Layer::CapiCluster) =>
            {
                Some("Cluster")
            }
            (Controller::Provider, Layer::ProviderMachine) if lacks_machine() => Some("Machine"),
            (Controller::Provider, Layer::ProviderMachine)
                if view.lacks(Layer::ProviderCluster) && !is_swept =>
            {
                Some("infrastructure cluster")
            }
            _ => None,
        }
    }

    fn cannot_run(&self, blocker: &Blocker, by: Controller, row: Option<&Row>) -> Option<Standing> {
        let object = blocker.object;
        let Fitness { health, since, .. } = self.fitness(by);
        let waited = since.map_or(self.quiet, |_| self.elapsed(since));
        let cluster = self.view.cluster;
        let (code, why) = match health {
            Health::Unknown | Health::Running => return None,
            Health::Starting | Health::NotStarted if waited < self.clock.stall_after => {
                return None;
            }
            Health::Gated => (
                CauseCode::ProviderGated,
                ", waiting for a dead guest API server".to_owned(),
            ),
            Health::NotStarted
                if by == Controller::Provider
                    && let Some(store) = cluster.rules().credential_store(cluster) =>
            {
                let why = format!(", as when its credential cannot be mounted from {store}");
                (CauseCode::ProviderCannotAuthenticate, why)
            }
            Health::DiedWithNamespace
                if matches!(object.layer(), Layer::PrivateLink | Layer::PlatformService) =>
            {
                let code = match row {
                    Some(row) if row.is_private_link => CauseCode::PrivateLinkBlocked,
                    _ => CauseCode::NamespaceContentRemaining,
                };
                let detail = format!("{object} holds the namespace, and {by} is {health}");
                return Some(self.stuck(blocker, code, &detail));
            }
            _ => (CauseCode::ControllerDown, String::new()),
        };
        let detail = format!("{by} is {health}{why}");
        Some(self.stuck_on(blocker, self.deployment_of(by), code, &detail))
    }

    pub(super) fn lacks_token(&self) -> bool {
        self.view.cluster.token_needs_guest() && self.view.guest_api_is_dead()
    }

    /// The object whose pause keeps `by` from acting on `actor`.
    pub fn pause_over<'o>(&self, actor: &'o Arc<Object>, by: Controller) -> Option<&'o Arc<Object>>
    where
        'a: 'o,
    {
        if !matches!(by, Controller::ClusterApi | Controller::Provider) {
            return None;
        }
        let paused = Spec::CapiCluster { paused: true };
        let cluster = self.view.capi_cluster().filter(|it| it.spec == paused);
        cluster.or(actor.annotation(names::PAUSED).map(|_| actor))
    }
}
