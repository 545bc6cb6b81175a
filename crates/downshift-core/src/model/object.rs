//! One Kubernetes object, reduced to what deletion depends on.

use derive_more::Display;
use jiff::Timestamp;

use super::{Identity, Kind, Layer, SharedList, names};
use crate::catalog::{CloudId, ObjectRef, PoolSpec, ProviderSpec};

#[derive(Debug, Clone, PartialEq, Display)]
#[display("{kind} {name}")]
pub struct Object {
    pub kind: Kind,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub created: Option<Timestamp>,
    pub deleting_since: Option<Timestamp>,
    pub finalizers: SharedList<Finalizer>,
    /// All of a HostedCluster's, for selectors; of other kinds, those in [`super::names`].
    pub labels: SharedList<(String, String)>,
    pub annotations: SharedList<(String, String)>,
    pub owners: SharedList<OwnerRef>,
    /// Both of Cluster API's styles. Of a machine that is not deleting, none.
    pub conditions: Vec<Condition>,
    pub spec: Spec,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finalizer {
    pub name: String,
    /// The field manager that added it; kept only for finalizers that downshift does not know.
    pub manager: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OwnerRef {
    pub kind: String,
    pub name: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Condition {
    pub kind: String,
    /// `None` is `Unknown`.
    pub status: Option<bool>,
    pub reason: String,
    pub message: String,
    pub since: Option<Timestamp>,
    pub observed_generation: Option<i64>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Spec {
    None,
    /// A HostedCluster or a HostedControlPlane.
    Cluster(Box<ClusterSpec>),
    NodePool {
        cluster_name: String,
        paused_until: Option<String>,
        platform: Box<PoolSpec>,
    },
    Namespace {
        phase: String,
        finalizers: Vec<String>,
    },
    CapiCluster {
        paused: bool,
    },
    Machine(Box<MachineSpec>),
    Provider(ProviderSpec),
    Deployment(DeploymentSpec),
    Pod {
        gated: bool,
        state: PodState,
        since: Option<Timestamp>,
        /// For external-dns: the id with which it signs its records.
        dns_owner: Option<String>,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub struct ClusterSpec {
    pub identity: Identity,
    pub paused_until: Option<String>,
    /// Field managers of the object itself.
    pub managers: Vec<String>,
    /// Field managers of the `HostedClusterDeleting` condition.
    pub deleting_condition_managers: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct MachineSpec {
    pub infrastructure: Option<OwnerRef>,
    pub has_node: bool,
    pub has_zone: bool,
    /// Whether the drain, and the wait for volumes, end by themselves.
    pub drain_times_out: bool,
    pub detach_times_out: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DeploymentSpec {
    pub replicas: i64,
    pub available: i64,
    /// Whether its pods start with the availability prober.
    pub gated: bool,
    /// For the operator: where it makes private link services.
    pub cloud_group: Option<Box<CloudId>>,
    /// For the operator: where it publishes OIDC documents.
    pub issuer_host: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PodState {
    Ready,
    /// The availability prober is running.
    Probing,
    /// With the kubelet's reason, such as `CrashLoopBackOff`.
    Failing(String),
    /// No container has started, as when a volume will not mount.
    NotStarted,
    Starting,
}

pub(crate) fn lookup<'a>(pairs: &'a [(String, String)], key: &str) -> Option<&'a str> {
    let (_, value) = pairs.iter().find(|(k, _)| k == key)?;
    Some(value)
}

impl Object {
    pub fn layer(&self) -> Layer {
        self.kind.layer
    }

    /// Saves memory on whatever it has in common with `sibling`.
    pub fn share_with(&mut self, sibling: &Self) {
        self.finalizers.share_with(&sibling.finalizers);
        self.labels.share_with(&sibling.labels);
        self.annotations.share_with(&sibling.annotations);
        self.owners.share_with(&sibling.owners);
    }

    pub fn reference(&self) -> ObjectRef {
        ObjectRef::new(&self.kind, &self.namespace, &self.name)
    }

    /// The namespace that it is in or, for a Namespace, that it is.
    pub fn home(&self) -> &str {
        match self.layer() {
            Layer::Namespace => &self.name,
            _ => &self.namespace,
        }
    }

    pub fn is_deleting(&self) -> bool {
        self.deleting_since.is_some()
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers
            .iter()
            .any(|finalizer| finalizer.name == name)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        lookup(&self.labels, key)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        lookup(&self.annotations, key)
    }

    pub fn owner(&self, kind: &str) -> Option<&str> {
        let owner = self.owners.iter().find(|owner| owner.kind == kind);
        owner.map(|owner| owner.name.as_str())
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| condition.kind == kind)
    }

    /// The condition, if it has this status.
    pub fn condition_is(&self, kind: &str, status: bool) -> Option<&Condition> {
        self.condition(kind)
            .filter(|condition| condition.status == Some(status))
    }

    pub(crate) fn is_true(&self, condition: &str) -> bool {
        self.condition_is(condition, true).is_some()
    }

    /// `spec.pausedUntil` of a HostedCluster, its control plane or a NodePool.
    pub(crate) fn paused_until(&self) -> Option<&str> {
        match &self.spec {
            Spec::Cluster(spec) => spec.paused_until.as_deref(),
            Spec::NodePool { paused_until, .. } => paused_until.as_deref(),
            _ => None,
        }
    }

    /// The namespace and the name of the NodePool that it was made for.
    pub(crate) fn node_pool(&self) -> Option<(&str, &str)> {
        self.annotation(names::NODE_POOL)?.split_once('/')
    }

    /// Whether it is a Namespace that still has `spec.finalizers`.
    pub(crate) fn awaits_emptying(&self) -> bool {
        matches!(&self.spec, Spec::Namespace { finalizers, .. } if !finalizers.is_empty())
    }

    pub fn cluster_spec(&self) -> Option<&ClusterSpec> {
        match &self.spec {
            Spec::Cluster(spec) => Some(spec),
            _ => None,
        }
    }

    pub fn identity(&self) -> Option<&Identity> {
        self.cluster_spec().map(|spec| &spec.identity)
    }

    pub fn provider_spec(&self) -> Option<&ProviderSpec> {
        match &self.spec {
            Spec::Provider(spec) => Some(spec),
            _ => None,
        }
    }

    /// The cloud ids that it records, which go when it does.
    pub fn cloud_ids(&self) -> &[String] {
        self.provider_spec().map_or(&[], ProviderSpec::ids)
    }

    pub fn machine_spec(&self) -> Option<&MachineSpec> {
        match &self.spec {
            Spec::Machine(spec) => Some(spec),
            _ => None,
        }
    }

    pub fn deployment_spec(&self) -> Option<&DeploymentSpec> {
        match &self.spec {
            Spec::Deployment(spec) => Some(spec),
            _ => None,
        }
    }
}
