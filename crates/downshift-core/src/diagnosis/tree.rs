//! The chain of objects that a deletion waits on, and what each end of it waits for.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::sync::Arc;

use crate::finalizer::{Controller, Row};
use crate::model::{Finalizer, Layer, Object, names};
use crate::platform;
use crate::view::View;

type Shared<'a> = &'a Arc<Object>;
/// Objects under the two names of their parent, sorted by those.
type Children<'a> = Vec<((&'a str, &'a str), Shared<'a>)>;

#[derive(Debug, Clone)]
pub struct Node<'a> {
    pub object: Shared<'a>,
    /// What could happen to this object now. Empty while it only waits for others.
    pub obstacles: Vec<Obstacle<'a>>,
    pub children: Vec<Node<'a>>,
}

#[derive(Debug, Clone, Copy)]
pub enum Obstacle<'a> {
    /// Its turn has come, and the controller of `parent` has not deleted it.
    NotDeleted {
        by: Controller,
        parent: Option<Shared<'a>>,
    },
    Finalizer(&'static Row),
    Foreign(&'a Finalizer),
    /// A deletion hook, by its annotation.
    Hook(&'a str),
    NodeStep(NodeStep),
    /// A namespace's `spec.finalizers`.
    Emptying,
    /// No finalizer, and still there: a pod that its kubelet has not stopped.
    Lingering,
}

impl Obstacle<'_> {
    /// Whether it is the one hook that is no third party's: the Agent provider's own.
    pub fn is_providers_hook(self) -> bool {
        matches!(self, Self::Hook(hook) if hook.ends_with("/agentmachine"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeStep {
    Drain,
    VolumeDetach,
    DeleteNode,
}

#[derive(Debug, Clone, Copy)]
pub struct Blocker<'a> {
    pub object: Shared<'a>,
    pub obstacle: Obstacle<'a>,
}

impl Blocker<'_> {
    /// Who is to act; `None` for a third party.
    pub fn controller(&self) -> Option<Controller> {
        match self.obstacle {
            Obstacle::NotDeleted { by, .. } => Some(by),
            Obstacle::Finalizer(row) => Some(row.controller),
            Obstacle::NodeStep(_) => Some(Controller::ClusterApi),
            Obstacle::Emptying | Obstacle::Lingering => Some(Controller::Kubernetes),
            Obstacle::Foreign(_) | Obstacle::Hook(_) => None,
        }
    }

    /// What is awaited, as in "waiting for ...".
    pub fn awaited(&self) -> String {
        let object = self.object;
        match self.obstacle {
            Obstacle::NotDeleted { by, .. } => format!("{by} to delete {object}"),
            Obstacle::Finalizer(row) => format!("{} to release {object}", row.controller),
            Obstacle::Foreign(finalizer) => format!("finalizer {} on {object}", finalizer.name),
            Obstacle::Hook(hook) => format!("hook {hook} on {object}"),
            Obstacle::NodeStep(NodeStep::Drain) => format!("the drain of {object}"),
            Obstacle::NodeStep(NodeStep::VolumeDetach) => {
                format!("volumes to detach from {object}")
            }
            Obstacle::NodeStep(NodeStep::DeleteNode) => {
                format!("the Node of {object} to be deleted")
            }
            Obstacle::Emptying => format!("{object} to be emptied"),
            Obstacle::Lingering => format!("{object} to stop"),
        }
    }
}

/// The trees of a cluster's deletion: one under the HostedCluster, or what is left without it.
/// For a live cluster, those of its deleting NodePools.
pub fn trees<'a>(view: &View<'a>) -> Vec<Node<'a>> {
    let top = view
        .hosted_cluster
        .or(view.capi_cluster())
        .or(view.control_plane());
    let whole_cluster = view.is_gone() || top.is_some_and(|object| object.is_deleting());
    let builder = Builder {
        view,
        whole_cluster,
        by_owner: OnceCell::new(),
        by_pool: OnceCell::new(),
        tops_by_pool: OnceCell::new(),
    };
    match view.hosted_cluster {
        // It may be deleting for all that, and the rules for a live cluster would then mislead.
        Some(object) if !whole_cluster && view.inventory.is_damaged(object) => Vec::new(),
        _ if !whole_cluster => view
            .node_pools
            .iter()
            .filter_map(|pool| builder.node(pool, None))
            .collect(),
        Some(object) => Vec::from_iter(builder.node(object, None)),
        None => builder.under_hosted_cluster(view.is_gone()),
    }
}

/// The ends of the chain, leaves first.
pub fn blockers<'a>(trees: &[Node<'a>]) -> Vec<Blocker<'a>> {
    let mut found = Vec::new();
    for node in trees {
        found.extend(blockers(&node.children));
        found.extend(node.obstacles.iter().map(|&obstacle| Blocker {
            object: node.object,
            obstacle,
        }));
    }
    found
}

struct Builder<'v, 'a> {
    view: &'v View<'a>,
    /// If not, only some NodePools are going, and their machines hang under them.
    whole_cluster: bool,
    by_owner: OnceCell<Children<'a>>,
    by_pool: OnceCell<Children<'a>>,
    tops_by_pool: OnceCell<Children<'a>>,
}

impl<'a> Builder<'_, 'a> {
    /// `due` is the obstacle if the object should be deleting by now and is not.
    fn node(&self, object: Shared<'a>, due: Option<Obstacle<'a>>) -> Option<Node<'a>> {
        let mut node = Node {
            object,
            obstacles: Vec::new(),
            children: Vec::new(),
        };
        // What holds it cannot be read, so nothing is blamed on it or on those that wait for it.
        if self.view.inventory.is_damaged(object) {
            node.children = self.children(object);
            let matters = object.is_deleting() || due.is_some() || !node.children.is_empty();
            return matters.then_some(node);
        }
        if !object.is_deleting() {
            node.obstacles.extend(due);
            node.children = self.children(object);
            return (due.is_some() || !node.children.is_empty()).then_some(node);
        }
        node.obstacles = self.machine_steps(object);
        if node.obstacles.is_empty() {
            node.children = self.children(object);
            let workers = || self.by_pool.get_or_init(|| by_pool(self.view.workers()));
            let has_workers =
                object.layer() == Layer::NodePool && in_pool(workers(), object).next().is_some();
            if node.children.is_empty() && !has_workers {
                node.obstacles = finalizers(object);
            }
        }
        Some(node)
    }

    fn nodes(
        &self,
        objects: impl IntoIterator<Item = Shared<'a>>,
        by: Controller,
        parent: Option<Shared<'a>>,
        due: bool,
    ) -> Vec<Node<'a>> {
        let due = due.then_some(Obstacle::NotDeleted { by, parent });
        objects
            .into_iter()
            .filter_map(|object| self.node(object, due))
            .collect()
    }

    fn children(&self, object: Shared<'a>) -> Vec<Node<'a>> {
        use Controller::{ClusterApi, Kubernetes, Operator, Provider};
        let view = self.view;
        let due = object.is_deleting();
        let owned = |layer| {
            let all = self.by_owner.get_or_init(|| by_owner(view));
            let children = under(all, (&*object.kind.name, &*object.name));
            children.filter(|child| child.layer() == layer).collect()
        };
        let (by, children) = match object.layer() {
            Layer::HostedCluster => return self.under_hosted_cluster(due),
            Layer::NodePool if !self.whole_cluster => {
                let tops = (self.tops_by_pool).get_or_init(|| by_pool(self.top_workers()));
                (Operator, in_pool(tops, object).collect())
            }
            Layer::CapiCluster => {
                let all = |layer| Vec::from_iter(view.layer(layer));
                let stages = [
                    self.top_workers(),
                    all(Layer::ControlPlane),
                    all(Layer::ProviderCluster),
                ];
                (ClusterApi, first_stage(stages))
            }
            Layer::MachineDeployment => (ClusterApi, owned(Layer::MachineSet)),
            Layer::MachineSet => (ClusterApi, owned(Layer::Machine)),
            Layer::Machine => (ClusterApi, Vec::from_iter(self.provider_machine(object))),
            Layer::ProviderMachine => (Provider, owned(Layer::PlatformService)),
            Layer::ControlPlane => {
                return self.nodes(view.layer(Layer::PrivateLink), Kubernetes, None, false);
            }
            Layer::Namespace if due => {
                let counted = view.inventory.scan(&object.name).is_some();
                let holds_it = |o: &Shared| {
                    o.layer() != Layer::Namespace && (counted || !o.finalizers.is_empty())
                };
                (Kubernetes, view.contents.iter().filter(holds_it).collect())
            }
            _ => return Vec::new(),
        };
        self.nodes(children, by, Some(object), due)
    }

    /// The operator deletes the NodePools without waiting for them, and takes the rest in turn.
    fn under_hosted_cluster(&self, due: bool) -> Vec<Node<'a>> {
        let view = self.view;
        let layer = |layer| Vec::from_iter(view.layer(layer));
        let namespace = view
            .namespace()
            .filter(|o| o.is_deleting() || !view.keeps_namespace);
        // A dump may have what holds the namespace and not the Namespace itself.
        let is_held = |o: &Shared| o.is_deleting() && !o.finalizers.is_empty();
        let is_unseen = view.namespace().is_none() && !view.sees_all(Layer::Namespace);
        let held_content = view.contents.iter().filter(|o| is_unseen && is_held(o));
        let stages = [
            (layer(Layer::CapiCluster), Controller::Operator),
            (self.top_workers(), Controller::ClusterApi),
            (layer(Layer::PlatformService), Controller::Operator),
            (layer(Layer::ControlPlane), Controller::Operator),
            (layer(Layer::PrivateLink), Controller::Kubernetes),
            (layer(Layer::ProviderCluster), Controller::Kubernetes),
            (Vec::from_iter(namespace), Controller::Operator),
            (held_content.collect(), Controller::Kubernetes),
        ];
        let (parent, pools) = (view.hosted_cluster, view.node_pools.iter().copied());
        let mut children = self.nodes(pools, Controller::Operator, parent, due);
        if let Some((stage, by)) = stages.into_iter().find(|(stage, _)| !stage.is_empty()) {
            children.extend(self.nodes(stage, by, parent, due));
        }
        children
    }

    fn provider_machine(&self, machine: &Object) -> Option<Shared<'a>> {
        let reference = machine.machine_spec()?.infrastructure.as_ref()?;
        self.view
            .find(Layer::ProviderMachine, &reference.name)
            .filter(|o| o.kind.name == reference.kind)
    }

    /// The MachineDeployments, and every lower object that has lost its parent.
    fn top_workers(&self) -> Vec<Shared<'a>> {
        let view = self.view;
        let machines = view.layer(Layer::Machine).iter();
        let referred: HashSet<_> = machines
            .filter_map(|m| self.provider_machine(m))
            .map(|o| &o.name)
            .collect();
        let has = |object: Shared, kind, layer| view.owner_of(object, kind, layer).is_some();
        let is_top = |object: &Shared| match object.layer() {
            Layer::MachineSet => !has(object, "MachineDeployment", Layer::MachineDeployment),
            Layer::Machine => !has(object, "MachineSet", Layer::MachineSet),
            Layer::ProviderMachine => !referred.contains(&object.name),
            _ => true,
        };
        view.workers().filter(is_top).collect()
    }

    /// What Cluster API waits for before it deletes a Machine's provider machine.
    fn machine_steps(&self, machine: Shared<'a>) -> Vec<Obstacle<'a>> {
        let Some(spec) = machine.machine_spec() else {
            return Vec::new();
        };
        let hooks = |prefix: &str| {
            let keys = machine.annotations.iter().map(|(key, _)| key.as_str());
            keys.filter(|key| key.starts_with(prefix))
                .map(Obstacle::Hook)
                .collect::<Vec<_>>()
        };
        let tops = [self.view.capi_cluster(), self.view.control_plane()];
        if tops.iter().flatten().any(|it| it.is_deleting()) || self.view.lacks(Layer::CapiCluster) {
            return hooks(names::PRE_TERMINATE_HOOK);
        }
        let pre_drain = if spec.has_node {
            hooks(names::PRE_DRAIN_HOOK)
        } else {
            Vec::new()
        };
        let step = Vec::from_iter(node_step(machine).map(Obstacle::NodeStep));
        first_stage([pre_drain, step, hooks(names::PRE_TERMINATE_HOOK)])
    }
}

fn first_stage<T>(stages: impl IntoIterator<Item = Vec<T>>) -> Vec<T> {
    stages
        .into_iter()
        .find(|stage| !stage.is_empty())
        .unwrap_or_default()
}

fn sorted(mut children: Children) -> Children {
    children.sort_by_key(|(parent, _)| *parent);
    children
}

/// By the owner's kind and name. Of several owners of one kind, the first counts.
fn by_owner<'a>(view: &View<'a>) -> Children<'a> {
    let mut children = Vec::new();
    let layers = [Layer::MachineSet, Layer::Machine, Layer::PlatformService];
    for child in layers.into_iter().flat_map(|layer| view.layer(layer)) {
        for (at, owner) in child.owners.iter().enumerate() {
            if child.owners[..at].iter().all(|it| it.kind != owner.kind) {
                children.push(((&*owner.kind, &*owner.name), child));
            }
        }
    }
    sorted(children)
}

fn by_pool<'a>(workers: impl IntoIterator<Item = Shared<'a>>) -> Children<'a> {
    let with_pool = |worker: Shared<'a>| Some((worker.node_pool()?, worker));
    sorted(workers.into_iter().filter_map(with_pool).collect())
}

fn under<'a>(all: &Children<'a>, parent: (&str, &str)) -> impl Iterator<Item = Shared<'a>> {
    let start = all.partition_point(|(it, _)| *it < parent);
    let end = all.partition_point(|(it, _)| *it <= parent);
    all[start..end].iter().map(|(_, child)| *child)
}

fn in_pool<'a>(all: &Children<'a>, pool: &Object) -> impl Iterator<Item = Shared<'a>> {
    under(all, (&pool.namespace, &pool.name))
}

fn node_step(machine: &Object) -> Option<NodeStep> {
    let reason = machine
        .condition_is("Deleting", true)
        .map(|condition| condition.reason.as_str());
    let at = |new, old, skip| {
        let old_style = reason.is_none() && machine.condition_is(old, false).is_some();
        (reason == Some(new) || old_style) && machine.annotation(skip).is_none()
    };
    if at("DrainingNode", "DrainingSucceeded", names::SKIP_DRAIN) {
        Some(NodeStep::Drain)
    } else if at(
        "WaitingForVolumeDetach",
        "VolumeDetachSucceeded",
        names::SKIP_VOLUME_DETACH,
    ) {
        Some(NodeStep::VolumeDetach)
    } else {
        (reason == Some("DeletingNode")).then_some(NodeStep::DeleteNode)
    }
}

/// The finalizers whose turn has come, on an object that waits for nothing else.
fn finalizers<'a>(object: Shared<'a>) -> Vec<Obstacle<'a>> {
    if object.awaits_emptying() {
        return vec![Obstacle::Emptying];
    }
    if object.finalizers.is_empty() {
        return vec![Obstacle::Lingering];
    }
    let row = |finalizer: &Finalizer| platform::finalizer_row(&object.kind, &finalizer.name);
    let turn = platform::rows_of(object).map(|row| row.turn).min();
    let obstacle = |finalizer: &'a Finalizer| match row(finalizer) {
        Some(row) => (Some(row.turn) == turn).then_some(Obstacle::Finalizer(row)),
        None => Some(Obstacle::Foreign(finalizer)),
    };
    object.finalizers.iter().filter_map(obstacle).collect()
}
