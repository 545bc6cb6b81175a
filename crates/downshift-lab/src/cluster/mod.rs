//! A hosted cluster: its Kubernetes objects, its cloud resources, and its misfortunes.

mod assets;
mod aws;
mod build;
mod guest;
mod incident;
mod layout;
mod manifests;
mod platform;
mod production;
mod resources;
mod snapshot;
mod spec;
mod stencil;
pub(crate) mod workloads;

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use downshift_emulator::Subscription;
use jiff::Timestamp;

pub use assets::{Asset, AssetKind};
pub(crate) use build::build;
pub(crate) use guest::wildcard;
pub use incident::Incident;
pub(crate) use layout::PRIVATE_ROUTER;
pub use layout::{DNS_GROUP, DNS_ZONE, Layout, MANAGEMENT_GROUP, Machine};
pub(crate) use manifests::now;
pub use platform::Platform;
pub(crate) use resources::role_scopes;
pub use resources::{CloudResource, Purpose};
pub(crate) use resources::{STAND_IN_PRINCIPAL, Seeded};
pub use snapshot::Snapshot;
pub use spec::{ClusterSpec, Identity};

use crate::kube::{Kind, Object, Ref};
use crate::standin::World;
use crate::{Lab, StandIn, names};

/// The truth about a cluster as it was created, which the auditor checks by.
pub(crate) struct Built {
    pub layout: Layout,
    pub uid: String,
    pub created: Timestamp,
    pub resources: Vec<CloudResource>,
    pub attached_volume: Option<String>,
    pub subscription: Subscription,
}

impl Built {
    /// The HostedCluster, its NodePools and its namespace, as far as they still exist.
    pub fn remains(&self, world: &World) -> Vec<Ref> {
        let layout = &self.layout;
        let latest = world
            .mirror
            .history(&layout.hosted_cluster())
            .map(|record| record.latest)
            .unwrap_or_default();
        if latest.uid() != self.uid {
            // The names now belong to a cluster created after this one had gone.
            return Vec::new();
        }
        let keep_namespace = layout.spec.operator_release().can_keep_namespace()
            && latest.annotation(names::KEEP_NAMESPACE_ANNOTATION) == Some("true");
        (0..layout.pools.len())
            .map(|index| layout.node_pool(index))
            .chain([layout.hosted_cluster(), layout.namespace_object()])
            .filter(|target| !(keep_namespace && target.kind == Kind::NAMESPACE))
            .filter(|target| world.mirror.find(target).is_some())
            .collect()
    }
}

/// A cluster in a scene. It dereferences to the [`Layout`] of its names and ids.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) lab: Lab,
    pub(crate) built: Arc<Built>,
}

impl Deref for Cluster {
    type Target = Layout;

    fn deref(&self) -> &Layout {
        &self.built.layout
    }
}

impl Cluster {
    /// Deletes the HostedCluster, and lets the stand-ins reach their first wait.
    #[track_caller]
    pub fn delete(&self) {
        self.lab.must(self.built.delete(self.lab.world()));
    }

    #[track_caller]
    pub fn suffer(&self, incident: Incident) {
        self.lab.must(self.built.suffer(self.lab.world(), incident));
    }

    /// Lets time pass, by moving the timestamps of all its Kubernetes objects into the past.
    #[track_caller]
    pub fn let_pass(&self, duration: Duration) {
        self.lab.must(self.built.rewind(self.lab.world(), duration));
    }

    /// Deletes a Deployment's pod, and waits for the kubelet's verdict on the next one.
    #[track_caller]
    pub fn replace_pod(&self, deployment: &str) {
        self.lab
            .must(self.built.replace_pod(self.lab.world(), deployment));
    }

    /// Waits until the stand-ins have done all that they can do without waiting.
    #[track_caller]
    pub fn settle(&self) {
        self.lab.must(self.lab.world().settle(self));
    }

    /// The stand-in ignores this cluster from now on, while its pod still looks Ready.
    pub fn switch_off(&self, stand_in: StandIn) {
        self.lab
            .world()
            .switch(&self.control_plane_namespace, stand_in, false);
    }

    pub fn switch_on(&self, stand_in: StandIn) {
        self.lab
            .world()
            .switch(&self.control_plane_namespace, stand_in, true);
    }

    /// Whether the HostedCluster, its NodePools and its namespace have all gone.
    #[track_caller]
    pub fn is_gone(&self) -> bool {
        self.lab.must(self.lab.world().mirror.catch_up());
        self.built.remains(self.lab.world()).is_empty()
    }

    #[track_caller]
    pub fn wait_until_gone(&self) {
        crate::wait_until(&format!("{} to go", self.qualified_name()), || {
            self.is_gone()
        });
    }

    /// Those of its [`assets`](Layout::assets) that still exist.
    #[track_caller]
    pub fn surviving_assets(&self) -> Vec<&Asset> {
        let world = self.lab.world();
        self.lab.must(world.mirror.catch_up());
        let mut left = Vec::new();
        for asset in &self.assets {
            if self
                .lab
                .must(world.asset_exists(&self.control_plane_namespace, asset))
            {
                left.push(asset);
            }
        }
        left
    }

    /// Every Azure resource that was created for it.
    pub fn resources(&self) -> &[CloudResource] {
        &self.built.resources
    }

    /// The ids of those resources that still exist and have a purpose that `wanted` accepts.
    pub fn surviving(&self, wanted: impl Fn(&Purpose) -> bool) -> Vec<&str> {
        let resources = self
            .resources()
            .iter()
            .filter(|resource| wanted(&resource.purpose));
        resources
            .map(|resource| resource.id.as_str())
            .filter(|id| self.built.subscription.exists(id))
            .collect()
    }
}
