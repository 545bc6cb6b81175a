//! Judges one blocker: is it moving, and if not, why not?

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::cause::{Cause, CauseCode, next_step};
use super::health::{Fitness, Health, fitness_of, guest_api_is_dead};
use super::phase::namespace_details;
use super::progress::{Clock, quiet_for};
use super::tree::{Blocker, NodeStep, Obstacle};
use crate::finalizer::{self, Controller, Guard, Row};
use crate::model::{Kind, Layer, Object, ObjectRef, Platform, Spec, names};
use crate::view::View;

#[derive(Debug, Clone, PartialEq)]
pub enum Standing {
    Moving,
    /// Someone asked for this wait, as the text says.
    Deliberate(String),
    /// Nothing for `stall_after`, in a step that can rightly take longer.
    Slow,
    Stuck(Box<Cause>),
}

impl Standing {
    pub fn cause(&self) -> Option<&Cause> {
        match self {
            Self::Stuck(cause) => Some(cause),
            _ => None,
        }
    }
}

/// Multiples of `stall_after` before a slow step is called stuck.
const CLOUD_WORK: i32 = 5;
const UNDATED: i32 = 15;

/// One failed call may be throttling, and a provider retries within this time.
const RETRY_WINDOW: SignedDuration = SignedDuration::from_secs(15);
/// Three of the operator's polls.
const OPERATOR_POLLS: SignedDuration = SignedDuration::from_secs(15);
/// The control-plane operator gives up on the guest's clean-up by itself after ten minutes, and
/// looks once a minute.
const GUEST_CLEANUP: SignedDuration = SignedDuration::from_mins(11);

pub struct Judge<'v, 'a> {
    view: &'v View<'a>,
    clock: Clock,
    quiet: SignedDuration,
    provider_busy: bool,
}

impl<'v, 'a> Judge<'v, 'a> {
    pub fn new(view: &'v View<'a>, clock: Clock) -> Self {
        Self {
            view,
            clock,
            quiet: quiet_for(view, &clock),
            provider_busy: view
                .layer(Layer::ProviderMachine)
                .iter()
                .any(|o| in_flight(o)),
        }
    }

    pub fn fitness(&self, controller: Controller) -> Fitness<'a> {
        fitness_of(self.view, controller)
    }

    /// Since when the blocker's controller has had the chance to act on it.
    pub fn chance_since(&self, blocker: &Blocker) -> Option<Timestamp> {
        let controller = blocker
            .controller()
            .and_then(|controller| self.fitness(controller).since);
        blocker.object.deleting_since.max(controller)
    }

    fn elapsed(&self, since: Option<Timestamp>) -> SignedDuration {
        since.map_or(SignedDuration::MAX, |since| {
            self.clock.now.duration_since(since)
        })
    }

    fn stalled(&self, blocker: &Blocker, factor: i32) -> bool {
        let quiet = self.quiet.min(self.elapsed(self.chance_since(blocker)));
        quiet >= self.clock.stall_after.saturating_mul(factor)
    }

    fn stuck_on(
        &self,
        blocker: &Blocker,
        object: ObjectRef,
        code: CauseCode,
        detail: String,
    ) -> Standing {
        Standing::Stuck(Box::new(Cause {
            code,
            object,
            detail,
            evidence: None,
            next_step: next_step(self.view, code),
            since: blocker.object.deleting_since,
            blocks: 1,
        }))
    }

    fn stuck(&self, blocker: &Blocker, code: CauseCode, detail: String) -> Standing {
        self.stuck_on(blocker, blocker.object.reference(), code, detail)
    }

    /// Stuck once nothing has moved for `factor` times `stall_after`.
    fn timed(&self, blocker: &Blocker, factor: i32, code: CauseCode, detail: String) -> Standing {
        if self.stalled(blocker, factor) {
            self.stuck(blocker, code, detail)
        } else if self.stalled(blocker, 1) {
            Standing::Slow
        } else {
            Standing::Moving
        }
    }

    fn unexplained(&self, blocker: &Blocker, factor: i32) -> Standing {
        let detail = format!("Nothing has moved while waiting for {}", blocker.awaited());
        self.timed(blocker, factor, CauseCode::Unexplained, detail)
    }

    fn deployment_of(&self, controller: Controller) -> ObjectRef {
        let home = match controller {
            Controller::Operator => names::OPERATOR_NAMESPACE,
            _ => &self.view.namespace_name,
        };
        ObjectRef::new(
            &Kind::DEPLOYMENT,
            home,
            controller.workload().map_or("", |w| w.name),
        )
    }

    pub fn standing(&self, blocker: &Blocker) -> Standing {
        let object = blocker.object;
        match blocker.obstacle {
            Obstacle::Foreign(finalizer) => {
                let by = finalizer
                    .manager
                    .as_ref()
                    .map(|manager| format!(", added by {manager}"));
                let detail = format!(
                    "{object} is held by the third-party finalizer {}{}",
                    finalizer.name,
                    by.unwrap_or_default()
                );
                self.timed(blocker, 1, CauseCode::ForeignFinalizer, detail)
            }
            Obstacle::Hook(hook) => self.hook(blocker, hook),
            Obstacle::NodeStep(step) => self.node_step(blocker, step),
            Obstacle::Emptying => self.emptying(blocker),
            Obstacle::Lingering => {
                let detail =
                    format!("{object} has no finalizer left and has not gone; check its node");
                self.timed(blocker, 1, CauseCode::NamespaceContentRemaining, detail)
            }
            Obstacle::NotDeleted { by, parent } => self.owed(blocker, by, parent, None),
            Obstacle::Finalizer(row) => self.owed(blocker, row.controller, Some(object), Some(row)),
        }
    }

    fn hook(&self, blocker: &Blocker, hook: &str) -> Standing {
        let detail = format!("{} waits for the hook {hook}", blocker.object);
        let provider = self.fitness(Controller::Provider).health;
        if hook.ends_with("/agentmachine") && provider == Health::Gated {
            return self.stuck(
                blocker,
                CauseCode::HookPending,
                format!("{detail}, whose controller is {provider}"),
            );
        }
        self.timed(blocker, 1, CauseCode::HookPending, detail)
    }

    fn node_step(&self, blocker: &Blocker, step: NodeStep) -> Standing {
        let spec = blocker.object.machine_spec();
        let (code, times_out) = match step {
            NodeStep::Drain => (
                CauseCode::DrainBlocked,
                spec.is_some_and(|s| s.drain_times_out),
            ),
            NodeStep::VolumeDetach => (
                CauseCode::VolumeDetachBlocked,
                spec.is_some_and(|s| s.detach_times_out),
            ),
            NodeStep::DeleteNode => (CauseCode::DrainBlocked, false),
        };
        let detail = format!(
            "cluster-api is waiting for {}, with no timeout",
            blocker.awaited()
        );
        let standing = match () {
            () if times_out => {
                return Standing::Deliberate("its timeout has not run out".to_owned());
            }
            () if guest_api_is_dead(self.view) => self.stuck(
                blocker,
                code,
                format!("{detail} and a dead guest API server"),
            ),
            () => self.timed(blocker, 1, code, detail),
        };
        with_evidence(
            standing,
            blocker.object.condition("Deleting").map(|c| &c.message),
        )
    }

    fn emptying(&self, blocker: &Blocker) -> Standing {
        let namespace = blocker.object;
        let failure = |kind| namespace.condition_is(kind, true);
        let conversion =
            failure("NamespaceDeletionContentFailure").filter(|c| c.message.contains("conversion"));
        if let Some(condition) = failure("NamespaceDeletionDiscoveryFailure").or(conversion) {
            let detail = format!(
                "{namespace} cannot be emptied while an API is down: {}",
                condition.message
            );
            return self.stuck(blocker, CauseCode::ApiServiceDown, detail);
        }
        let details = namespace_details(namespace);
        if details.is_empty() {
            return self.unexplained(blocker, 1);
        }
        // Content with no finalizer is pods in their termination grace period.
        let factor = if failure("NamespaceFinalizersRemaining").is_some() {
            1
        } else {
            CLOUD_WORK
        };
        self.timed(
            blocker,
            factor,
            CauseCode::NamespaceContentRemaining,
            format!("{namespace} is not empty: {details}"),
        )
    }

    /// `actor` is the object whose reconciliation would do what is owed.
    fn owed(
        &self,
        blocker: &Blocker,
        by: Controller,
        actor: Option<&Arc<Object>>,
        row: Option<&Row>,
    ) -> Standing {
        let object = blocker.object;
        if let Some(standing) = (by == Controller::Operator)
            .then(|| self.operator_error(blocker))
            .flatten()
        {
            return standing;
        }
        if self.rests_on_absence(blocker, by) {
            return self.unexplained(blocker, UNDATED);
        }
        if let Some(owner) = self.missing_owner(object, by, row) {
            let detail = format!("{object} has lost its {owner}, and without it {by} will not act");
            return self.stuck(blocker, CauseCode::OwnerGone, detail);
        }
        if let Some(standing) = self.cannot_run(blocker, by, row) {
            return standing;
        }
        if let Some(paused) = actor.and_then(|actor| self.pause_over(actor, by)) {
            let detail = format!("{paused} is paused, which stops its deletion too");
            return self.stuck_on(blocker, paused.reference(), CauseCode::Paused, detail);
        }
        let held = format!(
            "{object} is held by {}",
            row.map_or("nothing", |row| row.name)
        );
        match (by, object.layer(), row) {
            (Controller::DestroyCommand, ..) => {
                let detail = format!(
                    "Only {} is left, and no destroy command has removed it",
                    finalizer::DESTROY
                );
                self.timed(blocker, 1, CauseCode::DestroyInterrupted, detail)
            }
            (Controller::Provider, Layer::ProviderMachine, Some(_)) => {
                self.provider_machine(blocker)
            }
            (Controller::Karpenter, ..) => {
                self.timed(blocker, CLOUD_WORK, CauseCode::GuestCleanupBlocked, held)
            }
            (_, _, Some(row)) if row.guard == Guard::GuestResources => self.guest_cleanup(blocker),
            (_, _, Some(row)) if is_private_link(object, row) => {
                self.private_link(blocker, row, held)
            }
            (Controller::Operator, ..) => self.operator(blocker, row),
            (Controller::Kubernetes, _, Some(_)) => {
                self.timed(blocker, 1, CauseCode::NamespaceContentRemaining, held)
            }
            _ => self.unexplained(blocker, 1),
        }
    }

    /// Whether the blocker is due only because something that may well exist was not seen.
    fn rests_on_absence(&self, blocker: &Blocker, by: Controller) -> bool {
        let all = [
            Layer::ProviderMachine,
            Layer::Machine,
            Layer::CapiCluster,
            Layer::ControlPlane,
        ];
        let below: &[Layer] = match (blocker.object.layer(), blocker.obstacle) {
            (Layer::HostedCluster, _) if by == Controller::Operator => {
                return !all
                    .iter()
                    .chain([&Layer::Namespace])
                    .all(|layer| self.view.sees_all(*layer));
            }
            (Layer::Namespace, _) => &all,
            (Layer::ControlPlane, Obstacle::NotDeleted { .. }) => &all[..2],
            (_, Obstacle::NotDeleted { .. }) => &[],
            (Layer::Machine, _) => &all[..1],
            (
                Layer::NodePool | Layer::CapiCluster | Layer::MachineDeployment | Layer::MachineSet,
                _,
            ) => &all[1..2],
            _ => &[],
        };
        !below.iter().all(|layer| self.view.sees_all(*layer))
    }

    /// Controllers look upwards first, and do nothing for an object whose owner is gone.
    fn missing_owner(
        &self,
        object: &Object,
        by: Controller,
        row: Option<&Row>,
    ) -> Option<&'static str> {
        let view = self.view;
        let lacks = |layer| view.layer(layer).is_empty() && view.sees_all(layer);
        let lacks_machine = || {
            let machine = object
                .owner("Machine")
                .and_then(|name| view.find(Layer::Machine, name));
            object.owner("Machine").is_some() && machine.is_none() && view.sees_all(Layer::Machine)
        };
        let has_own_controller = row.is_some() && object.layer() != Layer::Deployment;
        match (by, object.layer()) {
            (Controller::Operator, _) if !view.operator_in_charge() && !has_own_controller => {
                Some("HostedCluster")
            }
            (Controller::ClusterApi, _) | (Controller::Provider, Layer::ProviderMachine)
                if lacks(Layer::CapiCluster) =>
            {
                Some("Cluster")
            }
            (Controller::Provider, Layer::ProviderMachine) if lacks_machine() => Some("Machine"),
            (Controller::Provider, Layer::ProviderMachine) if lacks(Layer::ProviderCluster) => {
                Some("infrastructure cluster")
            }
            _ => None,
        }
    }

    fn cannot_run(&self, blocker: &Blocker, by: Controller, row: Option<&Row>) -> Option<Standing> {
        let object = blocker.object;
        let Fitness { health, since, .. } = self.fitness(by);
        let waited = self.elapsed(since).min(if since.is_some() {
            SignedDuration::MAX
        } else {
            self.quiet
        });
        let stuck =
            |code, detail| Some(self.stuck_on(blocker, self.deployment_of(by), code, detail));
        match health {
            Health::Unknown | Health::Running => None,
            Health::Starting | Health::NotStarted if waited < self.clock.stall_after => None,
            Health::Gated => stuck(
                CauseCode::ProviderGated,
                format!("{by} is {health}, waiting for a guest API server that is dead"),
            ),
            Health::NotStarted if by == Controller::Provider && self.has_managed_identity() => {
                stuck(
                    CauseCode::ProviderCannotAuthenticate,
                    format!(
                        "{by} is {health}, as when its credential cannot be mounted from Key Vault"
                    ),
                )
            }
            Health::DiedWithNamespace
                if matches!(object.layer(), Layer::PrivateLink | Layer::PlatformService) =>
            {
                let code = match row {
                    Some(row) if is_private_link(object, row) => CauseCode::PrivateLinkBlocked,
                    _ => CauseCode::NamespaceContentRemaining,
                };
                Some(self.stuck(
                    blocker,
                    code,
                    format!("{object} holds the namespace, and {by} is {health}"),
                ))
            }
            _ => stuck(CauseCode::ControllerDown, format!("{by} is {health}")),
        }
    }

    fn has_managed_identity(&self) -> bool {
        self.view.cluster.platform == Platform::Azure && !self.view.cluster.token_needs_guest()
    }

    fn lacks_token(&self) -> bool {
        self.view.cluster.token_needs_guest() && guest_api_is_dead(self.view)
    }

    /// The object whose pause keeps `by` from acting on `actor`.
    pub fn pause_over<'o>(&self, actor: &'o Arc<Object>, by: Controller) -> Option<&'o Arc<Object>>
    where
        'a: 'o,
    {
        if !matches!(by, Controller::ClusterApi | Controller::Provider) {
            return None;
        }
        let cluster = self
            .view
            .capi_cluster()
            .filter(|o| o.spec == Spec::CapiCluster { paused: true });
        cluster.or(actor.annotation(names::PAUSED).map(|_| actor))
    }

    fn provider_machine(&self, blocker: &Blocker) -> Standing {
        let machine = blocker.object;
        let chance = self.chance_since(blocker);
        let failure = machine
            .conditions
            .iter()
            .find(|c| c.reason == "DeletionFailed");
        let deleting = machine.conditions.iter().find(|c| c.reason == "Deleting");
        // Each retry first resets the reason to Deleting. That reading has no operation behind it,
        // and is dated later than the first attempt.
        let restarted = deleting
            .and_then(|c| c.since)
            .zip(chance)
            .is_some_and(|(at, chance)| {
                at.duration_since(chance) > RETRY_WINDOW / 3
                    && !machine.conditions.iter().any(|c| c.reason == "Deleted")
            });
        let retrying = matches!(machine.spec, Spec::AzureMachine(_))
            && deleting.is_some()
            && !self.provider_busy
            && (restarted || self.stalled(blocker, 1));
        let failing = (failure.is_some() || retrying)
            && self.elapsed(chance) >= RETRY_WINDOW.min(self.clock.stall_after);
        let working = in_flight(machine) && failure.is_none() && !self.stalled(blocker, UNDATED);

        if self.lacks_token() && !working {
            let detail =
                "capi-provider gets its cloud token from the guest API server, which is dead"
                    .to_owned();
            let provider = self.deployment_of(Controller::Provider);
            return self.stuck_on(
                blocker,
                provider,
                CauseCode::ProviderCannotAuthenticate,
                detail,
            );
        }
        if failing {
            let detail =
                format!("capi-provider keeps failing to delete the cloud resources of {machine}");
            return with_evidence(
                self.stuck(blocker, CauseCode::CloudDeleteFailing, detail),
                failure.map(|c| &c.message),
            );
        }
        self.unexplained(
            blocker,
            if working || deleting.is_some() || self.provider_busy {
                UNDATED
            } else {
                1
            },
        )
    }

    fn guest_cleanup(&self, blocker: &Blocker) -> Standing {
        let control_plane = blocker.object;
        let code = CauseCode::GuestCleanupBlocked;
        if let Some(failure) = control_plane.condition_is("AWSDefaultSecurityGroupDeleted", false) {
            let detail = "The default security group cannot be deleted".to_owned();
            return with_evidence(self.timed(blocker, 1, code, detail), Some(&failure.message));
        }
        if !self.view.opted_in_to_guest_cleanup() {
            return self.unexplained(blocker, 1);
        }
        if guest_api_is_dead(self.view) {
            let detail = "The guest's load balancers and volumes cannot be cleaned up: its API server is dead";
            return self.stuck(blocker, code, detail.to_owned());
        }
        let cleanup = control_plane.condition("CloudResourcesDestroyed");
        match cleanup.or(control_plane.condition_is("CVOScaledDown", true)) {
            Some(started) if self.elapsed(started.since) < GUEST_CLEANUP => Standing::Moving,
            Some(_) => {
                let detail = "The guest's clean-up has outlasted its own timeout".to_owned();
                with_evidence(
                    self.stuck(blocker, code, detail),
                    cleanup.map(|c| &c.message),
                )
            }
            None => {
                let detail = "The guest's clean-up has not begun: cluster-version-operator has not scaled down";
                self.timed(blocker, 1, code, detail.to_owned())
            }
        }
    }

    fn private_link(&self, blocker: &Blocker, row: &Row, held: String) -> Standing {
        let stuck = |why| {
            self.stuck(
                blocker,
                CauseCode::PrivateLinkBlocked,
                format!("{held}, and {why}"),
            )
        };
        if blocker.object.layer() == Layer::ControlPlane {
            if self.view.layer(Layer::PrivateLink).is_empty()
                && self.view.sees_all(Layer::PrivateLink)
            {
                return stuck("no AzurePrivateLinkService is left to drive its clean-up");
            }
            if self.lacks_token() {
                return stuck(
                    "control-plane-operator gets its cloud token from the dead guest API server",
                );
            }
        }
        let detail = format!("{held}, which {} has not released", row.controller);
        self.timed(blocker, CLOUD_WORK, CauseCode::PrivateLinkBlocked, detail)
    }

    fn operator_error(&self, blocker: &Blocker) -> Option<Standing> {
        let cluster = self
            .view
            .hosted_cluster
            .filter(|object| object.is_deleting())?;
        let is_current = |c: &&crate::model::Condition| {
            c.observed_generation
                .is_none_or(|seen| seen >= cluster.generation)
        };
        let error = cluster
            .condition_is("ReconciliationSucceeded", false)
            .filter(is_current)?;
        let names = |word| error.message.to_lowercase().contains(word);
        let code = match () {
            () if names("conversion") => CauseCode::ApiServiceDown,
            () if names("grace-period") || names("grace period") || names("oidc") => {
                CauseCode::OperatorError
            }
            // Anything else may be a passing conflict.
            () if self.stalled(blocker, 1) => CauseCode::OperatorError,
            () => return None,
        };
        let detail = format!("The operator fails on every pass: {}", error.message);
        Some(self.stuck_on(blocker, cluster.reference(), code, detail))
    }

    fn operator(&self, blocker: &Blocker, row: Option<&Row>) -> Standing {
        let (view, object) = (self.view, blocker.object);
        let annotated = |key| {
            view.hosted_cluster
                .and_then(|cluster| cluster.annotation(key))
        };
        match (object.layer(), row) {
            (Layer::HostedCluster, _)
                if object
                    .condition_is("HostedClusterDestroyed", true)
                    .is_some() =>
            {
                let period = annotated(names::DESTROY_GRACE_PERIOD).unwrap_or_default();
                return Standing::Deliberate(format!("it is kept for inspection for {period}"));
            }
            (Layer::Deployment, Some(row))
                if annotated(names::DISABLE_MACHINE_MANAGEMENT).is_some() =>
            {
                let detail = format!(
                    "{object} keeps {}, which the operator leaves alone once machine management is off",
                    row.name
                );
                return self.stuck(blocker, CauseCode::NamespaceContentRemaining, detail);
            }
            (Layer::NodePool, Some(_))
                if self.fitness(Controller::Operator).health == Health::Running
                    || view.is_gone() =>
            {
                return self.timed(
                    blocker,
                    1,
                    CauseCode::OwnerGone,
                    format!("{object} has outlived its machines"),
                );
            }
            _ => {}
        }
        // Between one object going and the operator's next poll, the objects look as they would if
        // it had died. Only its first step is dated, by the HostedCluster.
        let is_first_step =
            row.is_none() && matches!(object.layer(), Layer::NodePool | Layer::CapiCluster);
        let watched = self
            .clock
            .watch
            .map(|watch| self.clock.now.duration_since(watch.started()));
        let is_dated = is_first_step || watched.is_some_and(|watched| watched >= OPERATOR_POLLS);
        if self.stalled(blocker, if is_dated { 1 } else { UNDATED }) {
            let scope =
                annotated(names::SCOPE).map(|scope| format!(", or its scope excludes {scope}"));
            let detail = format!(
                "The HyperShift operator has stopped working on this cluster: it is down{}",
                scope.unwrap_or_else(|| " or stalled".to_owned())
            );
            return self.stuck_on(
                blocker,
                self.deployment_of(Controller::Operator),
                CauseCode::ControllerDown,
                detail,
            );
        }
        if self.stalled(blocker, 1) {
            Standing::Slow
        } else {
            Standing::Moving
        }
    }
}

fn in_flight(machine: &Object) -> bool {
    matches!(&machine.spec, Spec::AzureMachine(spec) if spec.operation_in_flight)
}

fn is_private_link(object: &Object, row: &Row) -> bool {
    row.guard == Guard::AzurePrivateEndpoints
        || object.layer() == Layer::PrivateLink
        || (object.layer() == Layer::PlatformService
            && matches!(object.kind.platform, Some(Platform::Aws | Platform::Gcp)))
}

fn with_evidence(mut standing: Standing, words: Option<&String>) -> Standing {
    if let Standing::Stuck(cause) = &mut standing {
        cause.evidence = words.filter(|words| !words.is_empty()).cloned();
    }
    standing
}
