//! What each cluster has in Azure. The names are spelt out here, not taken from the product.

use std::time::Duration;

use downshift_emulator::{Record, Resource, Role};
use jiff::Timestamp;
use uuid::Uuid;

use super::{State, World};
use crate::scenario::{ClusterSpec, Sabotage, Safeguard, Verb};

const SHARED_GROUP: &str = "customer";
pub(super) const MANAGEMENT_GROUP: &str = "management";
pub const DNS_GROUP: &str = "dns";
pub const ZONE: &str = "example.com";
pub(super) const STRANGERS_VM: &str = "payroll";

/// Stands for the name of the one machine that has no object.
pub const KARPENTERS_NODE: &str = "karpenter";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Class {
    /// Of the machine of this name.
    Machine(String),
    AvailabilitySet,
    /// The router's address or balancer, and the registry's bucket.
    Guest,
    Volume,
    Backup,
    Wildcard,
    /// The ingress's, on the zone's group.
    Role,
    PrivateEndpoint,
    PrivateLinkService,
    /// What `create cluster` puts in the cluster's group.
    Named,
    Group,
    /// The workers' security group in AWS.
    DefaultGroup,
    /// A DNS record that only its name ties to its cluster.
    Record,
    /// A VPC that `create infra` made, and its parts.
    Network,
    Zone,
    Iam,
    /// One of its two OIDC documents.
    Document,
    /// Karpenter's launch template or profile.
    Template,
}

impl Class {
    /// Whether `create cluster` made it, so that its name or tag leads to it without any object.
    pub fn is_infrastructure(&self) -> bool {
        matches!(
            self,
            Self::Named | Self::Group | Self::Network | Self::Zone | Self::Iam
        )
    }
}

#[derive(Debug, Clone)]
pub struct Asset {
    /// Azure's in lower case.
    pub id: String,
    /// `None` is a stranger.
    pub cluster: Option<usize>,
    pub class: Class,
    /// Young enough for Azure's replicas not to know of it yet.
    pub young: bool,
    /// Its finalizer and its HostedCluster both went before downshift had recorded anything.
    pub untraceable: bool,
}

pub fn home_group(spec: &ClusterSpec) -> String {
    match spec.in_shared_group {
        true => SHARED_GROUP.to_owned(),
        false => format!("{}-{}", spec.name, spec.infra_id),
    }
}

pub(super) fn network_group(spec: &ClusterSpec) -> String {
    format!("{}-vnet-{}", spec.name, spec.infra_id)
}

pub(super) fn machine_name(spec: &ClusterSpec, index: usize, number: u8) -> String {
    format!("{}-workers-{index}{number}", spec.name)
}

fn ownership_tag(infra_id: &str) -> String {
    format!("sigs.k8s.io_cluster-api-provider-azure_cluster_{infra_id}")
}

struct Maker<'a> {
    world: &'a World,
    state: &'a mut State,
    cluster: Option<usize>,
    at: Timestamp,
}

impl Maker<'_> {
    fn make(&mut self, class: Class, mut resource: Resource) -> String {
        if self.world.options.sabotage == Some(Sabotage::TagsAreForged) {
            resource = resource.tag(
                ownership_tag(self.world.scenario.clusters[0].infra_id),
                "owned",
            );
        }
        let id = self.world.azure.add(resource.created(self.at));
        self.state.assets.push(Asset {
            id: id.to_lowercase(),
            cluster: self.cluster,
            class,
            young: self.at + Duration::from_mins(8) > self.world.now(),
            untraceable: false,
        });
        id
    }
}

/// What belongs to no cluster.
pub(super) fn make_strangers(world: &World, state: &mut State) {
    // An old machine with the cluster's tag would hold the cluster, and hide the forgery.
    let is_forged = world.options.sabotage == Some(Sabotage::TagsAreForged);
    let at = world.now() - Duration::from_hours(if is_forged { 0 } else { 1000 });
    let mut maker = Maker {
        world,
        state,
        cluster: None,
        at,
    };
    let clusters = &world.scenario.clusters;
    if clusters[0].private {
        maker.make(Class::Group, Resource::group(MANAGEMENT_GROUP));
    }
    if clusters[0].has_dns {
        maker.make(Class::Group, Resource::group(DNS_GROUP));
        maker.make(Class::Named, Resource::dns_zone(DNS_GROUP, ZONE));
    }
    if clusters
        .iter()
        .any(|spec| spec.in_shared_group || spec.forged)
    {
        let class = || Class::Machine(STRANGERS_VM.to_owned());
        maker.make(Class::Group, Resource::group(SHARED_GROUP));
        maker.make(class(), Resource::vm(SHARED_GROUP, STRANGERS_VM));
        maker.make(
            class(),
            Resource::disk(SHARED_GROUP, &format!("{STRANGERS_VM}_OSDisk")),
        );
    }
}

pub(super) fn strangers_vm(world: &World) -> String {
    world.azure.id_of(&Resource::vm(SHARED_GROUP, STRANGERS_VM))
}

pub(super) fn make(world: &World, state: &mut State, index: usize, at: Timestamp) {
    if world.scenario.on_aws {
        return super::aws::make(world, state, index, at);
    }
    let spec = state.clusters[index].spec.clone();
    let is_swept = world.scenario.command.verb == Verb::Sweep;
    let mut maker = Maker {
        world,
        state,
        cluster: Some(index),
        at,
    };
    let (group, infra_id) = (&home_group(&spec), spec.infra_id);
    let owned = |resource: Resource| resource.tag(ownership_tag(infra_id), "owned");
    if !spec.in_shared_group && !world.azure.exists(&world.azure.group_id(group)) {
        let mut main = Resource::group(group);
        if is_swept && spec.safeguard == Some(Safeguard::Protected) {
            main = main.tag("DO-NOT-DELETE", "");
        }
        maker.make(Class::Group, main);
        maker.make(Class::Group, Resource::group(&network_group(&spec)));
    }
    let balancer = Resource::load_balancer(group, infra_id);
    if !world.azure.exists(&world.azure.id_of(&balancer)) {
        maker.make(Class::Named, balancer);
    }

    let set = (!spec.zoned && spec.machines > 0).then(|| {
        let name = format!("{infra_id}_{}-workers-as", spec.name);
        maker.make(
            Class::AvailabilitySet,
            owned(Resource::availability_set(group, &name)),
        )
    });
    // The tags and their sources are those of the lab's `cluster/guest.rs`.
    let of_driver =
        |resource: Resource| resource.tag("k8s-azure-created-by", "kubernetes-azure-dd");
    let volume = (index == 0 || spec.guest_cleanup || spec.in_shared_group).then(|| {
        maker.make(
            Class::Volume,
            of_driver(Resource::disk(group, &format!("pvc-{index}"))),
        )
    });
    if spec.retains_volume {
        let snapshot = Resource::generic(
            group,
            "Microsoft.Compute/snapshots",
            &format!("pvc-{index}-1"),
        );
        maker.make(
            Class::Backup,
            of_driver(snapshot).tag("velero.io-backup", "nightly"),
        );
    }
    if spec.has_dns {
        let address = format!("192.0.2.{index}");
        let public_ip = Resource::public_ip(group, &format!("{infra_id}-router"))
            .property("ipAddress", address.as_str())
            .tag("k8s-azure-service", "openshift-ingress/router-default")
            .tag("k8s-azure-cluster-name", infra_id);
        maker.make(Class::Guest, public_ip);
        let zone = world.azure.id_of(&Resource::dns_zone(DNS_GROUP, ZONE));
        let record = Resource::record(&zone, &format!("*.apps.{}", spec.name), Record::A(&address));
        maker.make(
            Class::Wildcard,
            record.tag(format!("kubernetes.io_cluster.{infra_id}"), "owned"),
        );
        let scope = world.azure.group_id(DNS_GROUP);
        let name = Uuid::new_v5(
            &Uuid::NAMESPACE_DNS,
            format!("{infra_id}-ingress-{scope}").as_bytes(),
        );
        let ingress = world.azure.principal("ingress");
        maker.make(
            Class::Role,
            Resource::role_assignment(&scope, &name.to_string(), &ingress, Role::Contributor),
        );
    }
    if is_swept && world.scenario.clusters[0].has_dns && index < world.scenario.clusters.len() {
        let zone = world.azure.id_of(&Resource::dns_zone(DNS_GROUP, ZONE));
        maker.make(
            Class::Record,
            Resource::record(
                &zone,
                &format!("api-{infra_id}"),
                Record::Cname("router.example.com"),
            ),
        );
    }
    for number in 0..spec.machines {
        let name = machine_name(&spec, index, number);
        let class = || Class::Machine(name.clone());
        let mut nic = owned(Resource::nic(group, &format!("{name}-nic")));
        if spec.public_ips {
            let address = owned(Resource::public_ip(group, &format!("pip-{name}")));
            nic = nic.uses(&maker.make(class(), address));
        }
        let nic = maker.make(class(), nic);
        let disk = maker.make(class(), Resource::disk(group, &format!("{name}_OSDisk")));
        let attached = set.iter().chain(volume.iter().filter(|_| number == 0));
        let vm = owned(Resource::vm(group, &name)).os_disk(&disk).uses(&nic);
        maker.make(class(), attached.fold(vm, |vm, id| vm.uses(id)));
    }

    if spec.private {
        let service = Resource::private_link_service(MANAGEMENT_GROUP, &format!("pls-id-{index}"))
            .tag(format!("kubernetes.io_cluster_{}", spec.name), "owned");
        let service = maker.make(Class::PrivateLinkService, service);
        let zone = Resource::private_dns_zone(group, &format!("{}.hypershift.local", spec.name));
        let zone = maker.make(Class::PrivateEndpoint, zone);
        maker.make(
            Class::PrivateEndpoint,
            Resource::vnet_link(&zone, "private-router-vnet-link"),
        );
        let endpoint = Resource::private_endpoint(group, "private-router-pe").uses(&service);
        maker.make(Class::PrivateEndpoint, endpoint);
    }
}
