//! The ways in which a cluster asks to be left alone.

use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;

use super::View;
use crate::hold::{Held, HoldKind, HoldNote};
use crate::ledger::Record;
use crate::model::{Layer, Object, Spec, names};

/// Evidence that someone means the cluster, or its machines, to stay as they are.
#[derive(Debug, Clone)]
pub struct Hold<'a> {
    pub object: &'a Arc<Object>,
    pub kind: HoldKind,
    pub evidence: String,
}

const CONTROLLERS: [names::Workload; 3] = [
    names::PROVIDER,
    names::CLUSTER_API,
    names::CONTROL_PLANE_OPERATOR,
];

impl<'a> View<'a> {
    pub fn is_protected(&self) -> bool {
        let is_protected = |o: &Arc<Object>| {
            [o.label(names::PROTECT), o.annotation(names::PROTECT)]
                .into_iter()
                .flatten()
                .any(|value| value.eq_ignore_ascii_case("true"))
        };
        self.hosted_cluster.is_some_and(is_protected)
    }

    /// Whether any of its objects is paused, or was until lately.
    pub fn shows_a_pause(&self) -> bool {
        let is_paused = |it: &Arc<Object>| {
            it.paused_until().is_some()
                || it.annotation(names::PAUSED).is_some()
                || it.spec == Spec::CapiCluster { paused: true }
        };
        self.objects().any(is_paused)
    }

    /// The Deployments that a migration scales down.
    pub fn controllers(&self) -> impl Iterator<Item = &'a Arc<Object>> + '_ {
        CONTROLLERS.into_iter().filter_map(|it| self.deployment(it))
    }

    /// Whether a hold's missing evidence was removed by someone, and not swept away with the namespace.
    pub fn is_intact(&self) -> bool {
        let has_machines = self.cluster.platform.has_machines();
        let is_there_if_due = |workload: &names::Workload| {
            self.deployment(*workload).is_some()
                || !(has_machines || *workload == names::CONTROL_PLANE_OPERATOR)
        };
        self.hosted_cluster.is_some()
            && self
                .namespace()
                .is_some_and(|namespace| !namespace.is_deleting())
            && CONTROLLERS.iter().all(is_there_if_due)
    }

    /// What kubectl calls the machines that would go with this copy, and so keep
    /// `--keep-cloud-resources` from removing it. Those in a terminating namespace are past saving.
    pub(crate) fn inseparable_machines(&self) -> Option<&'static str> {
        let machines = self.cluster.rules().machines_in_namespace(self);
        machines.filter(|_| !self.namespace_is_terminating())
    }

    pub fn holds(&self, now: Timestamp) -> Vec<Hold<'a>> {
        // The control plane's copy of a pause goes stale once the operator stops copying.
        let top = self.hosted_cluster.or(self.control_plane());
        let mut holds = holds_on(top, self.controllers(), now);
        // Users pause pools to put off a rollout. A backup that does not sign its pause keeps the
        // HostedCluster paused for longer than any pool.
        let pools = self.node_pools.iter().filter_map(|pool| pause(pool, now));
        holds.extend(pools.filter(|hold| hold.kind == HoldKind::Backup));
        holds
    }

    /// The hold that this evidence amounts to.
    pub fn held_by(&self, holds: &[Hold]) -> Option<Held> {
        let stopped = holds.iter().any(|hold| hold.kind == HoldKind::Migration);
        let control_plane = self.control_plane().filter(|_| stopped);
        // A deleting cluster's provider removes the machines as soon as it runs again.
        let machine = (self.layer(Layer::ProviderMachine).iter())
            .find(|it| stopped && self.is_live() && !it.is_deleting());
        Some(Held {
            note: HoldNote {
                kind: holds.iter().map(|hold| hold.kind).max()?,
                stopped,
                control_plane: control_plane.map(|it| it.uid.clone()),
                machine: machine.map(|it| it.uid.clone()),
            },
            evidence: holds.iter().map(|hold| &hold.evidence).join(", "),
            is_inseparable: self.inseparable_machines().is_some(),
        })
    }

    /// The holds shown by what the cluster left in its namespace when a new HostedCluster took its name.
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
        holds_on(within(Layer::ControlPlane).find(is_ours), controllers, now)
    }
}

impl Held {
    /// For a hold that the cloud showed, which knows nothing of the cluster's objects.
    pub fn in_view(mut self, view: &View) -> Self {
        self.is_inseparable = view.inseparable_machines().is_some();
        self
    }
}

fn pause(object: &Arc<Object>, now: Timestamp) -> Option<Hold<'_>> {
    let until = object.paused_until()?;
    let is_over =
        until.eq_ignore_ascii_case("false") || until.parse().is_ok_and(|end: Timestamp| end <= now);
    let kind = match object.annotation(names::PAUSED_BY_BACKUP) {
        Some(_) => HoldKind::Backup,
        None => HoldKind::Pause,
    };
    let evidence = match object.layer() {
        Layer::NodePool => format!("spec.pausedUntil is {until} on {object}"),
        _ => format!("spec.pausedUntil is {until}"),
    };
    (!is_over).then_some(Hold {
        object,
        kind,
        evidence,
    })
}

/// `top` is a HostedCluster or its control plane.
fn holds_on<'a>(
    top: Option<&'a Arc<Object>>,
    controllers: impl Iterator<Item = &'a Arc<Object>>,
    now: Timestamp,
) -> Vec<Hold<'a>> {
    // The operator removes the first once the restored cluster is up. Either may be empty.
    const ANNOTATIONS: [(&str, HoldKind); 2] = [
        (names::RESTORED_FROM_BACKUP, HoldKind::Restore),
        (names::DISABLE_MACHINE_MANAGEMENT, HoldKind::Unmanaged),
    ];
    let annotated = ANNOTATIONS.into_iter().filter_map(|(key, kind)| {
        let object = top.filter(|it| it.annotation(key).is_some())?;
        let evidence = format!("it is annotated {key}");
        Some(Hold {
            object,
            kind,
            evidence,
        })
    });
    let stopped = controllers
        .filter(|it| it.deployment_spec().is_some_and(|spec| spec.replicas == 0))
        .map(|object| Hold {
            object,
            kind: HoldKind::Migration,
            evidence: format!("{} is scaled to zero", object.name),
        });
    let paused = top.and_then(|object| pause(object, now));
    paused.into_iter().chain(annotated).chain(stopped).collect()
}
