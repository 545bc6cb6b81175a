//! The objects of each cluster, and how far its deletion had come before downshift started.

use std::time::Duration;

use downshift_core::aws::AwsSite;
use downshift_core::azure::{ArmId, AzureMachineSpec, AzureSite, PrivateLinkSpec};
use downshift_core::finalizer::{COMPONENT, HYPERSHIFT};
use downshift_core::model::{
    self, ClusterName, DeploymentSpec, Finalizer, Identity, Kind, MachineSpec, Object, OwnerRef,
    Platform, PoolSpec, ProviderSpec, Spec, names,
};
use jiff::Timestamp;
use tokio::time::Instant;

use super::controllers::finalizers::*;
use super::controllers::{self};
use super::{Cluster, SUBSCRIPTION, State, World, assets, aws};
use crate::scenario::{ClusterSpec, Provider, Sabotage, Safeguard, ThirdParty, Verb};

/// The HostedClusters' namespace.
pub const HOME: &str = "clusters";
/// Every finalizer and hook of a third party ends with this.
pub const THIRD_PARTY: &str = "example.com/backup";

const CAPI: &str = "cluster.x-k8s.io";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";

pub fn blank(kind: Kind, namespace: &str, name: &str) -> Object {
    let mut object = Object {
        kind,
        namespace: namespace.to_owned(),
        name: name.to_owned(),
        uid: String::new(),
        resource_version: String::new(),
        generation: 1,
        created: None,
        deleting_since: None,
        finalizers: Default::default(),
        labels: Default::default(),
        annotations: Default::default(),
        owners: Default::default(),
        conditions: Vec::new(),
        spec: Spec::None,
    };
    if object.kind == Kind::NAMESPACE {
        object
            .labels
            .push(pair(names::CONTROL_PLANE_NAMESPACE, "true"));
        object.spec = Spec::Namespace {
            phase: String::new(),
            finalizers: vec!["kubernetes".to_owned()],
        };
    }
    object
}

fn pair(key: &str, value: &str) -> (String, String) {
    (key.to_owned(), value.to_owned())
}

fn reference(kind: &str, name: &str) -> OwnerRef {
    OwnerRef {
        kind: kind.to_owned(),
        name: name.to_owned(),
    }
}

trait Draft: Sized {
    fn held_if(self, holds: bool, finalizer: &str) -> Self;
    fn annotated_if(self, holds: bool, key: &str, value: &str) -> Self;
    fn under(self, kind: &str, name: &str) -> Self;
    fn with(self, spec: Spec) -> Self;
    fn held(self, finalizer: &str) -> Self {
        self.held_if(true, finalizer)
    }
}

impl Draft for Object {
    fn held_if(mut self, holds: bool, finalizer: &str) -> Self {
        let held = || Finalizer {
            name: finalizer.to_owned(),
            manager: None,
        };
        self.finalizers.extend(holds.then(held));
        self
    }

    fn annotated_if(mut self, holds: bool, key: &str, value: &str) -> Self {
        self.annotations.extend(holds.then(|| pair(key, value)));
        self
    }

    fn under(mut self, kind: &str, name: &str) -> Self {
        self.owners.push(reference(kind, name));
        self
    }

    fn with(self, spec: Spec) -> Self {
        Self { spec, ..self }
    }
}

fn deployment(namespace: &str, name: &str, replicas: i64, is_up: bool, gated: bool) -> Object {
    let available = replicas * i64::from(is_up);
    let spec = DeploymentSpec {
        issuer_host: (name == names::OPERATOR.name).then(|| aws::ISSUER_HOST.to_owned()),
        cloud_group: None,
        replicas,
        available,
        gated,
    };
    blank(Kind::DEPLOYMENT, namespace, name).with(Spec::Deployment(spec))
}

pub(super) fn populate(world: &World, state: &mut State) {
    let (scenario, now) = (&world.scenario, world.now());
    let is_up = !scenario.operator_down;
    let operator = deployment(
        names::OPERATOR_NAMESPACE,
        names::OPERATOR.name,
        1,
        is_up,
        false,
    );
    state.store.create(None, operator, now);
    if !scenario.on_aws {
        assets::make_strangers(world, state);
    }
    for spec in &scenario.clusters {
        let created = now - Duration::from_mins(if spec.young { 2 } else { 3_000 });
        let index = admit(world, state, spec, created);
        raise_control_plane(world, state, index, created);
        assets::make(world, state, index, created);
        if index == 0 && scenario.command.verb == Verb::Sweep {
            for object in Vec::from_iter(state.store.of_cluster(0).cloned()) {
                state.store.objects.remove(&object);
            }
        }
        if let Some((ago, steps)) = spec.deleted {
            controllers::begin_deletion(world, state, index, now - ago, steps);
        }
    }
}

/// A cluster as the flags of `destroy` describe it.
pub fn described(spec: &ClusterSpec) -> Identity {
    let group = ArmId::group(SUBSCRIPTION, &assets::home_group(spec)).expect("a valid group");
    Identity {
        infra_id: spec.infra_id.to_owned(),
        platform: Platform::Azure,
        base_domain: "example.com".to_owned(),
        location: AzureSite::in_group(group).into(),
        ..Identity::named(ClusterName::new(HOME, spec.name))
    }
}

fn cluster_spec(world: &World, spec: &ClusterSpec, index: usize) -> Spec {
    let group = |name: &str| ArmId::group(SUBSCRIPTION, name).expect("a valid group");
    let network = match spec.in_shared_group {
        true => group(&assets::home_group(spec)),
        false => group(&assets::network_group(spec)),
    };
    let zone = group(assets::DNS_GROUP).resource("Microsoft.Network/dnsZones", assets::ZONE);
    let is_hidden = world.options.sabotage == Some(Sabotage::IdentityIsHidden);
    let identity = if spec.shares_identity && !is_hidden {
        0
    } else {
        index
    };
    let site = AzureSite {
        network: Vec::from_iter(network.resource("Microsoft.Network/virtualNetworks", "net")),
        managed_identity: spec.managed_identity,
        private: spec.private,
        zones: Vec::from_iter(zone.ok().filter(|_| spec.has_dns || spec.shares_identity)),
        client_ids: [("ingress".to_owned(), format!("ingress-{identity}"))].into(),
        ..AzureSite::in_group(group(&assets::home_group(spec)))
    };
    let (platform, location) = match world.scenario.on_aws {
        true => (
            Platform::Aws,
            AwsSite {
                private: spec.private,
                ..aws::site(world, index)
            }
            .into(),
        ),
        false => (Platform::Azure, site.into()),
    };
    Spec::Cluster(Box::new(model::ClusterSpec {
        identity: Identity {
            cluster_id: format!("id-{index}"),
            platform,
            location,
            ..described(spec)
        },
        paused_until: (spec.safeguard == Some(Safeguard::Paused)).then(|| "true".to_owned()),
        managers: Vec::new(),
        deleting_condition_managers: Vec::new(),
    }))
}

/// Creates a HostedCluster, and returns its index.
pub(super) fn admit(world: &World, state: &mut State, spec: &ClusterSpec, now: Timestamp) -> usize {
    let index = state.clusters.len();
    state.clusters.push(Cluster {
        spec: spec.clone(),
        namespace: format!("{HOME}-{}", spec.name),
        opted_in: spec.guest_cleanup,
        was_started: false,
        recorded: false,
        recorded_destroy: false,
        link_is_nameless: false,
        recorded_hold: None,
        protected_at: None,
        displaced: false,
        admitted: Instant::now(),
    });
    let hosted_cluster = blank(Kind::HOSTED_CLUSTER, HOME, spec.name)
        .held(HYPERSHIFT)
        .held_if(aws::has_documents(world, index), OIDC)
        .held_if(
            spec.third_party == Some(ThirdParty::HostedCluster),
            THIRD_PARTY,
        )
        .annotated_if(spec.guest_cleanup, names::CLEANUP_CLOUD_RESOURCES, "true")
        .annotated_if(
            spec.safeguard == Some(Safeguard::Protected),
            names::PROTECT,
            "true",
        )
        .with(cluster_spec(world, spec, index));
    state.store.create(Some(index), hosted_cluster.clone(), now);
    if world.scenario.on_aws {
        for kind in ["ValidAWSIdentityProvider", "ValidOIDCConfiguration"] {
            (state.store).report(&hosted_cluster, kind, !spec.guest_dead, "AsSeen", now);
        }
    }
    index
}

/// Creates all the other objects of a cluster.
pub(super) fn raise_control_plane(world: &World, state: &mut State, index: usize, now: Timestamp) {
    let Cluster {
        spec, namespace, ..
    } = &state.clusters[index];
    let (name, infra_id) = (spec.name, spec.infra_id);
    let (cluster, pool) = (format!("{HOME}/{name}"), format!("{name}-workers"));
    let top = |kind, name: &str| {
        blank(kind, namespace, name).annotated_if(true, names::CLUSTER, &cluster)
    };
    let worker = |group, kind, name: &str| {
        let mut object = blank(Kind::new(group, kind), namespace, name);
        object.labels.push(pair(names::CAPI_CLUSTER_NAME, infra_id));
        object.annotated_if(true, names::NODE_POOL, &format!("{HOME}/{pool}"))
    };
    let holds = |party| spec.third_party == Some(party);
    let provider_is_up = matches!(spec.provider, Provider::Running | Provider::Failing);
    let provider_replicas = i64::from(spec.safeguard != Some(Safeguard::ScaledToZero));
    let is_gated = spec.provider != Provider::Crashing;

    let on_aws = world.scenario.on_aws;
    let (cluster_kind, machine_kind) = if on_aws {
        ("AWSCluster", "AWSMachine")
    } else {
        ("AzureCluster", "AzureMachine")
    };
    let mut objects = vec![
        blank(Kind::NAMESPACE, "", namespace),
        blank(Kind::NODE_POOL, HOME, &pool)
            .held(HYPERSHIFT)
            .under("HostedCluster", name)
            .with(Spec::NodePool {
                platform: Box::new(PoolSpec {
                    instance_profile: aws::profile_of(world, index).map(Into::into),
                    ..PoolSpec::default()
                }),
                paused_until: None,
                cluster_name: name.to_owned(),
            }),
        top(Kind::CAPI_CLUSTER, infra_id)
            .held(CLUSTER)
            .with(Spec::CapiCluster {
                paused: spec.cluster_api_paused,
            }),
        top(Kind::CONTROL_PLANE, name)
            .held(HYPERSHIFT)
            .held_if(spec.private && !on_aws, ENDPOINT_CLEANUP)
            .held_if(
                index == 0 && world.scenario.has(|it| it.karpenter),
                KARPENTER,
            )
            .annotated_if(spec.guest_cleanup, names::CLEANUP_CLOUD_RESOURCES, "true")
            .under("Cluster", infra_id)
            .with(cluster_spec(world, spec, index)),
        top(Kind::new(INFRASTRUCTURE, cluster_kind), name)
            .under("Cluster", infra_id)
            .with(Spec::Provider(match on_aws {
                true => ProviderSpec::Ids(Vec::new()),
                false => ProviderSpec::AzureCluster {
                    subscription: SUBSCRIPTION.to_owned(),
                    group: assets::home_group(spec),
                },
            })),
        worker(CAPI, "MachineDeployment", &pool)
            .held(MACHINE_DEPLOYMENT)
            .under("Cluster", infra_id),
        worker(CAPI, "MachineSet", &pool)
            .held(MACHINE_SET)
            .under("MachineDeployment", &pool),
        deployment(
            namespace,
            names::PROVIDER.name,
            provider_replicas,
            provider_is_up,
            is_gated,
        )
        .held(COMPONENT),
        deployment(
            namespace,
            names::CLUSTER_API.name,
            1,
            !spec.cluster_api_down,
            false,
        )
        .held(COMPONENT),
        deployment(
            namespace,
            names::CONTROL_PLANE_OPERATOR.name,
            1,
            !spec.control_plane_operator_down,
            false,
        ),
        deployment(namespace, names::GUEST_API.name, 1, !spec.guest_dead, false),
        blank(Kind::new("", "ConfigMap"), namespace, "settings")
            .held_if(holds(ThirdParty::ConfigMap), THIRD_PARTY),
    ];
    for number in 0..spec.machines {
        let (machine, is_first) = (assets::machine_name(spec, index, number), number == 0);
        let hook = format!("{}/{THIRD_PARTY}", names::PRE_TERMINATE_HOOK);
        objects.push(
            worker(CAPI, "Machine", &machine)
                .held(MACHINE)
                .held_if(is_first && holds(ThirdParty::Machine), THIRD_PARTY)
                .annotated_if(is_first && holds(ThirdParty::MachineHook), &hook, "")
                .under("MachineSet", &pool)
                .with(Spec::Machine(Box::new(MachineSpec {
                    infrastructure: Some(reference(machine_kind, &machine)),
                    has_node: false,
                    has_zone: spec.zoned,
                    drain_times_out: false,
                    detach_times_out: false,
                }))),
        );
        let forgery = || format!("azure://{}", assets::strangers_vm(world));
        let instance = match is_first && spec.forged {
            true => aws::STRANGERS_INSTANCE.to_owned(),
            false => aws::instance_id(index, number),
        };
        let provider = match on_aws {
            // The second has not had its id written yet.
            true => ProviderSpec::Ids(Vec::from_iter(
                (number != 1).then(|| format!("aws:///zone/{instance}")),
            )),
            false => ProviderSpec::AzureMachine(Box::new(AzureMachineSpec {
                provider_id: (is_first && spec.forged).then(forgery),
                windows: false,
                network_interfaces: 1,
                data_disk_suffixes: Vec::new(),
                public_ip: spec.public_ips,
                operation_in_flight: false,
            })),
        };
        objects.push(
            worker(INFRASTRUCTURE, machine_kind, &machine)
                .held(world.machine_finalizer())
                .under("Machine", &machine)
                .with(Spec::Provider(provider)),
        );
    }
    if spec.private && on_aws {
        let kind = Kind::new("hypershift.openshift.io", "AWSEndpointService");
        let (mut ids, service) = (
            aws::endpoint_ids(world, spec, index),
            aws::service_name(world, index),
        );
        ids.extend(service.clone());
        objects.push(
            top(kind, "private-router")
                .held(AWS_ENDPOINT)
                .held_if(service.is_some(), AWS_SERVICE)
                .with(Spec::Provider(ProviderSpec::Ids(ids))),
        );
    } else if spec.private {
        let kind = Kind::new("hypershift.openshift.io", "AzurePrivateLinkService");
        objects.push(
            top(kind, "private-router")
                .held(ENDPOINT)
                .held(LINK_SERVICE)
                .under("HostedControlPlane", name)
                .with(Spec::Provider(ProviderSpec::AzurePrivateLink(Box::new(PrivateLinkSpec {
                    service_id: None,
                    load_balancer_id: Some(format!(
                        "/subscriptions/{SUBSCRIPTION}/resourceGroups/{}/providers/Microsoft.Network/loadBalancers/internal",
                        assets::MANAGEMENT_GROUP
                    )),
                    base_domain: None, })))),
        );
    }
    for object in objects {
        state.store.create(Some(index), object, now);
    }
}
