//! For benchmarks: stuck clusters written straight into etcd, at a fraction of the cost of building
//! each through the API server.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};
use uuid::Uuid;

use super::stencil::Stencil;
use super::{Built, Cluster, ClusterSpec, Incident, Layout, production, resources};
use crate::kube::{Kind, Object, Ref};
use crate::names::{GUEST_API, control_plane_namespace};
use crate::standin::Guest;
use crate::wait::eventually;
use crate::{Lab, Scene, StandIn};

/// etcd's limit on the writes in one transaction.
const WRITES_AT_ONCE: usize = 128;
const NAMESPACES_DELETED_AT_ONCE: usize = 16;

/// Owners come first, or the garbage collector would take what they own. The workloads are within
/// the first transaction, so that their controllers find them whole.
const KINDS: [Kind; 18] = [
    Kind::NAMESPACE,
    Kind::SERVICE_ACCOUNT,
    Kind::HOSTED_CLUSTER,
    Kind::NODE_POOL,
    Kind::SECRET,
    Kind::CLUSTER,
    Kind::HOSTED_CONTROL_PLANE,
    Kind::CONFIG_MAP,
    Kind::STATEFUL_SET,
    Kind::POD,
    Kind::REPLICA_SET,
    Kind::DEPLOYMENT,
    Kind::AZURE_CLUSTER,
    Kind::AZURE_CLUSTER_IDENTITY,
    Kind::MACHINE_DEPLOYMENT,
    Kind::MACHINE_SET,
    Kind::MACHINE,
    Kind::AZURE_MACHINE,
];

/// The Kubernetes objects of an Azure cluster at one moment. It outlives its lab.
pub struct Snapshot {
    layout: Layout,
    objects: Vec<(Kind, Value)>,
    stencil: OnceLock<Stencil>,
}

impl Cluster {
    /// Its name, infraID, namespace and group must occur in its objects only as such.
    #[track_caller]
    pub fn snapshot(&self) -> Snapshot {
        let api = &self.lab.world().api;
        let is_ours = |object: &Value| {
            object.name() == self.control_plane_namespace
                || object.name() == self.name
                || object.name().starts_with(&format!("{}-", self.name))
        };
        let objects = self.lab.must(async {
            let mut objects = Vec::new();
            for kind in KINDS {
                let outside = match kind {
                    Kind::NAMESPACE => api.list(kind, "").await?,
                    Kind::HOSTED_CLUSTER | Kind::NODE_POOL | Kind::SECRET => {
                        api.list(kind, &self.namespace).await?
                    }
                    _ => Vec::new(),
                };
                let inside = match kind {
                    Kind::NAMESPACE => Vec::new(),
                    _ => api.list(kind, &self.control_plane_namespace).await?,
                };
                for mut object in outside.into_iter().filter(is_ours).chain(inside) {
                    object["apiVersion"] = json!(kind.api_version(api.capi));
                    object["kind"] = json!(kind.kind);
                    object["metadata"]["resourceVersion"].take();
                    objects.push((kind, object));
                }
            }
            Ok(objects)
        });
        Snapshot::new(self.built.layout.clone(), objects)
    }
}

impl Snapshot {
    fn new(layout: Layout, objects: Vec<(Kind, Value)>) -> Self {
        Self {
            layout,
            objects,
            stencil: OnceLock::new(),
        }
    }

    /// How many Kubernetes objects it has.
    pub fn objects(&self) -> usize {
        self.objects.len()
    }

    /// Its objects of one kind.
    pub fn all_of(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        let of_kind = self.objects.iter().filter(move |it| it.0 == kind);
        of_kind.map(|it| &it.1)
    }

    /// The same cluster with no workloads but the four of the small shape, and with no Secrets or
    /// ConfigMaps in its control-plane namespace.
    pub fn thinned(&self) -> Self {
        let mut objects = self.objects.clone();
        objects.retain(|(kind, it)| {
            it.namespace() != self.layout.control_plane_namespace || !production::is_bulk(*kind, it)
        });
        Self::new(self.layout.clone(), objects)
    }

    /// The same cluster with so many machines, each a copy of its first.
    pub fn with_machines(&self, count: usize) -> Self {
        let is_machine = |it: &&(Kind, Value)| [Kind::MACHINE, Kind::AZURE_MACHINE].contains(&it.0);
        let (machines, others): (Vec<_>, Vec<_>) = self.objects.iter().partition(is_machine);
        let mut objects = Vec::from_iter(others.into_iter().cloned());
        let old = &self.layout;
        let spec = old.spec.clone().infra_id(&old.infra_id).machines(count);
        let layout = Layout {
            cluster_id: old.cluster_id,
            ..Layout::new(spec, &old.namespace, &old.subscription_id, &old.tenant_id)
        };
        let first = old.machines.first().map_or("", |machine| &machine.name);
        let model = Vec::from_iter(machines.into_iter().filter(|it| it.1.name() == first));
        for machine in &layout.machines {
            for (kind, object) in &model {
                let mut text = object.to_string().replace(first, &machine.name);
                // These only have to differ: restoring gives every object a new UID.
                for uid in model.iter().map(|it| it.1.uid()) {
                    text = text.replace(uid, &format!("{uid}/{}", machine.name));
                }
                objects.push((*kind, text.parse().expect("names need no escaping")));
            }
        }
        Self::new(layout, objects)
    }

    /// Its objects as JSON, with new UIDs and the names and ids of `layout`.
    pub(crate) fn copy_as(&self, layout: &Layout) -> Vec<(Ref, String)> {
        let cut = || Stencil::cut(&self.objects, &own_words(&self.layout));
        self.stencil.get_or_init(cut).fill(&own_words(layout))
    }
}

/// What tells a cluster from its copies. Each comes before any that is a part of it.
fn own_words(layout: &Layout) -> [String; 8] {
    [
        layout.main_group.clone(),
        layout.infra_id.clone(),
        layout.name.clone(),
        layout.namespace.clone(),
        layout.subscription_id.clone(),
        layout.tenant_id.clone(),
        layout.cluster_id.to_string(),
        // With one ingress identity, the copies would share their roles on the DNS group.
        layout.client_id("ingress"),
    ]
}

/// What is still in a control-plane namespace when the operator deletes it.
fn is_left_to_the_namespace(kind: Kind, object: &Value) -> bool {
    match kind {
        Kind::NAMESPACE | Kind::SERVICE_ACCOUNT | Kind::AZURE_CLUSTER_IDENTITY => true,
        Kind::SECRET => object.pointer("/metadata/labels").is_none(),
        Kind::DEPLOYMENT | Kind::REPLICA_SET | Kind::POD => !object.name().starts_with(GUEST_API),
        _ => false,
    }
}

impl Scene {
    /// Makes a cluster from each snapshot, with its own cloud resources, stand-ins and place in the
    /// audit. A spec may differ from its snapshot's only in its names and its DNS records. For the
    /// production shape, [stop the controller manager](Lab::stop_controller_manager) first.
    #[track_caller]
    pub fn restore_all<'a>(
        &self,
        copies: impl IntoIterator<Item = (&'a Snapshot, ClusterSpec)>,
    ) -> Vec<Cluster> {
        // Cluster API would release a Machine whose AzureMachine has not been written yet.
        StandIn::ALL.into_iter().for_each(|it| self.switch_off(it));
        let clusters = self.must(async {
            let mut clusters = Vec::new();
            for (snapshot, spec) in copies {
                clusters.push(self.restore(snapshot, spec).await?);
            }
            Ok(clusters)
        });
        StandIn::ALL.into_iter().for_each(|it| self.switch_on(it));
        self.must(self.come_to_rest());
        clusters
    }

    async fn restore(&self, snapshot: &Snapshot, spec: ClusterSpec) -> Result<Cluster> {
        let (world, azure, old) = (self.world(), self.azure(), &snapshot.layout);
        let new = Layout::new(spec, self.namespace(), azure.id(), azure.tenant_id());
        let created = Timestamp::now();
        let seeded = resources::seed(azure, &new, new.spec.age);
        world.register(&new, azure, &seeded);
        for incident in &new.spec.incidents {
            match incident {
                Incident::VaultDeleted => {}
                Incident::GroupDeleted => _ = azure.remove(&new.group_id(&new.main_group)),
                other => bail!("a snapshot does not hold the incident {other:?}"),
            }
            world.change_site(&new.control_plane_namespace, |site| {
                site.guest = Guest::DeadAndRestarted;
            });
        }
        let objects = snapshot.copy_as(&new);
        self.store(&objects).await?;
        let Some(hosted_cluster) = world.mirror.find(&new.hosted_cluster()) else {
            bail!("the snapshot of {} has no HostedCluster", old.name);
        };
        let built = Arc::new(Built {
            uid: hosted_cluster.uid().to_owned(),
            created,
            resources: seeded.resources,
            attached_volume: seeded.attached_volume,
            subscription: azure.clone(),
            layout: new,
        });
        self.clusters.lock().push(built.clone());
        Ok(Cluster {
            lab: Lab::clone(self),
            built,
        })
    }

    /// How long the namespace controller takes over `count` namespaces that are deleted together,
    /// each holding what the snapshot's would hold by then.
    #[track_caller]
    pub fn time_namespaces(&self, like: &Snapshot, count: usize) -> Duration {
        let world = self.world();
        self.must(async {
            let batch = Uuid::new_v4().as_fields().0;
            let mut objects = like.objects.clone();
            objects.retain(|(kind, object)| is_left_to_the_namespace(*kind, object));
            for (_, object) in &mut objects {
                object["metadata"]["finalizers"].take();
            }
            let old = [&like.layout.control_plane_namespace, &like.layout.name];
            let stencil = Stencil::cut(&objects, &old.map(String::clone));
            let mut namespaces = Vec::new();
            for index in 0..count {
                let name = control_plane_namespace("like", &format!("{batch:x}-{index}"));
                self.store(&stencil.fill(&[name.clone(), "like".into()]))
                    .await?;
                namespaces.push(Ref::namespace(name));
            }
            self.come_to_rest().await?;

            let started = Instant::now();
            stream::iter(&namespaces)
                .map(|namespace| world.api.delete(namespace, None))
                .buffer_unordered(NAMESPACES_DELETED_AT_ONCE)
                .try_collect::<Vec<_>>()
                .await?;
            for namespace in &namespaces {
                let is_gone = async || world.mirror.find(namespace).is_none();
                let what = format!("{namespace} to go");
                eventually(&what, Duration::from_millis(10), is_gone).await?;
            }
            Ok(started.elapsed())
        })
    }

    async fn store(&self, objects: &[(Ref, String)]) -> Result<()> {
        for batch in objects.chunks(WRITES_AT_ONCE) {
            self.world().etcd.put_all(batch).await?;
            // Keeps the API server and the lab abreast of etcd.
            self.world().mirror.catch_up().await?;
        }
        Ok(())
    }

    /// Waits for a second in which nothing is written but, at most, the API server's lease.
    async fn come_to_rest(&self) -> Result<()> {
        let mut last = 0;
        let is_at_rest = async || {
            let now = self.world().etcd.revision().await.unwrap_or(u64::MAX);
            now.abs_diff(std::mem::replace(&mut last, now)) <= 1
        };
        eventually(
            "the controllers to rest",
            Duration::from_secs(1),
            is_at_rest,
        )
        .await
    }
}
