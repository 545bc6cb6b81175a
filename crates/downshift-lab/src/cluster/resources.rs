//! A cluster's cloud resources, as `hypershift create`, CAPZ and the guest make them.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use downshift_emulator::{Principal, Record, Resource, Role, Subscription};
use parking_lot::Mutex;

use super::layout::PRIVATE_ROUTER;
use super::{DNS_GROUP, DNS_ZONE, Layout, MANAGEMENT_GROUP, Machine, Platform};
use crate::names::OPERATOR;

/// How the stand-ins' names in the emulator's journal begin. Anyone else counts as the product.
pub const STAND_IN_PRINCIPAL: &str = "stand-in/";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CloudResource {
    pub id: String,
    pub purpose: Purpose,
}

impl CloudResource {
    /// Whether it holds the customer's data. The registry's storage does not count.
    pub fn is_data(&self) -> bool {
        match self.purpose {
            Purpose::Guest => self.id.contains("/disks/"),
            Purpose::Retained | Purpose::Backup => true,
            _ => false,
        }
    }
}

/// Why a resource exists, which decides who must delete it and when.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The VM, NIC, OS disk or public IP of the named machine.
    Machine(String),
    AvailabilitySet,
    /// What the guest's own clean-up removes: a Service's public IP, a volume, registry storage.
    Guest,
    /// A volume or a file share of the guest's with the `Retain` policy.
    Retained,
    /// A backup tool's snapshot.
    Backup,
    /// The ingress's `*.apps` record.
    Wildcard,
    /// The private endpoint, or one of its zones or their links.
    PrivateEndpoint,
    /// The private link service in the management cluster's group.
    LinkService,
    /// A group that `hypershift create` made. A customer's group is no resource of the cluster.
    Group,
    /// The network, the load balancer and the private zone that `hypershift create` made.
    Network,
    RoleAssignment,
    /// The `ingress` assignment on the shared DNS group.
    DnsRoleAssignment,
    DnsRecord,
}

pub struct Seeded {
    /// In order of creation, so that the reverse is an order in which they can be deleted.
    pub resources: Vec<CloudResource>,
    pub attached_volume: Option<String>,
    pub identities: HashMap<&'static str, Principal>,
}

pub(super) struct Seeder<'a> {
    azure: &'a Subscription,
    pub layout: &'a Layout,
    age: Duration,
    seeded: Seeded,
}

pub fn seed(azure: &Subscription, layout: &Layout, age: Duration) -> Seeded {
    let seeded = Seeded {
        resources: Vec::new(),
        attached_volume: None,
        identities: HashMap::new(),
    };
    let mut seeder = Seeder {
        azure,
        layout,
        age,
        seeded,
    };
    if layout.spec.platform != Platform::Azure {
        // The stand-ins sign in to Azure whatever the platform, and may do nothing there.
        for component in ["capz", "cpo", "cloud-provider", "ingress", OPERATOR] {
            seeder.identity(component);
        }
        return seeder.seeded;
    }
    seeder.groups();
    seeder.roles();
    seeder.network();
    seeder.machines();
    seeder.guest();
    if layout.spec.private_link {
        seeder.private_link();
    }
    if layout.spec.dns_records {
        seeder.dns_records();
    }
    seeder.seeded
}

/// Each component, and the groups on which `hypershift create` gives it a role:
/// `GetServicePrincipalScopes` in openshift/hypershift `support/azureutil/azureutil.go`.
pub(crate) fn role_scopes<'g>(
    main: &'g str,
    vnet: &'g str,
    nsg: &'g str,
) -> [(&'static str, Vec<&'g str>); 11] {
    [
        ("cpo", vec![main, nsg, vnet]),
        ("cloud-provider", vec![main, nsg, vnet]),
        ("azure-file", vec![main, nsg, vnet]),
        ("ingress", vec![main, vnet, DNS_GROUP]),
        ("capz", vec![main, vnet]),
        ("cncc", vec![main, vnet]),
        ("azure-disk", vec![main]),
        ("ciro", vec![main]),
        ("ciroWI", vec![main]),
        ("azure-diskWI", vec![main]),
        ("azure-fileWI", vec![main]),
    ]
}

impl Seeder<'_> {
    pub fn add(&mut self, purpose: Purpose, resource: Resource) -> String {
        let id = self.azure.add(resource.aged(self.age));
        let resource = CloudResource {
            id: id.clone(),
            purpose,
        };
        // In a customer's group, a component's assignments on the three groups are one.
        if !self.seeded.resources.contains(&resource) {
            self.seeded.resources.push(resource);
        }
        id
    }

    /// Something that outlives the cluster, and that another may have added already.
    fn share(&self, resource: Resource) -> String {
        let id = self.azure.id_of(&resource);
        if !self.azure.exists(&id) {
            self.azure
                .add(resource.aged(Duration::from_secs(365 * 24 * 3600)));
        }
        id
    }

    fn groups(&mut self) {
        let layout = self.layout;
        self.share(Resource::group(DNS_GROUP));
        self.share(Resource::dns_zone(DNS_GROUP, DNS_ZONE));
        if layout.in_customer_group() {
            self.share(Resource::group(&layout.main_group));
            self.share(Resource::storage_account(
                &layout.main_group,
                "customerdata",
            ));
        } else {
            for group in [&layout.main_group, &layout.vnet_group, &layout.nsg_group] {
                self.add(Purpose::Group, Resource::group(group));
            }
        }
    }

    fn roles(&mut self) {
        let layout = self.layout;
        let (main, vnet, nsg) = (&*layout.main_group, &*layout.vnet_group, &*layout.nsg_group);
        for (component, groups) in role_scopes(main, vnet, nsg) {
            let (principal, first_on_dns_group) = match &layout.spec.ingress_identity {
                Some(name) if component == "ingress" => self.shared_identity(name),
                _ => (
                    self.identity(component),
                    layout.role_assignment_id(component, DNS_GROUP),
                ),
            };
            for group in &groups {
                let id = match *group {
                    DNS_GROUP => first_on_dns_group.clone(),
                    _ => layout.role_assignment_id(component, group),
                };
                let name = id.rsplit('/').next().unwrap_or_default();
                let purpose = if *group == DNS_GROUP {
                    Purpose::DnsRoleAssignment
                } else {
                    Purpose::RoleAssignment
                };
                self.add(
                    purpose,
                    Resource::role_assignment(
                        &layout.group_id(group),
                        name,
                        &principal,
                        Role::Contributor,
                    ),
                );
            }
        }
        let operator = self.identity(OPERATOR);
        if layout.spec.private_link {
            self.azure.grant(
                &operator,
                Role::Contributor,
                &self.share(Resource::group(MANAGEMENT_GROUP)),
            );
        }
    }

    fn identity(&mut self, component: &'static str) -> Principal {
        let principal = self.azure.principal(&format!(
            "{STAND_IN_PRINCIPAL}{}/{component}",
            self.layout.infra_id
        ));
        self.seeded.identities.insert(component, principal.clone());
        principal
    }

    /// An identity of several clusters, and the one assignment that it has on the DNS group:
    /// `assignRole` in openshift/hypershift `cmd/infra/azure/rbac.go` makes no second.
    fn shared_identity(&mut self, name: &str) -> (Principal, String) {
        type Known = BTreeMap<(String, String), (Principal, String)>;
        static KNOWN: Mutex<Known> = Mutex::new(Known::new());
        let key = (self.azure.id().to_owned(), name.to_owned());
        let first = || {
            let principal = self.azure.principal(&format!("{STAND_IN_PRINCIPAL}{name}"));
            (
                principal,
                self.layout.role_assignment_id("ingress", DNS_GROUP),
            )
        };
        let shared = KNOWN.lock().entry(key).or_insert_with(first).clone();
        self.seeded.identities.insert("ingress", shared.0.clone());
        shared
    }

    /// Named as in openshift/hypershift `cmd/infra/azure/networking.go`, which tags none of it.
    fn network(&mut self) {
        let layout = self.layout;
        let Layout {
            name,
            infra_id,
            main_group,
            ..
        } = layout;
        let mut add = |resource| self.add(Purpose::Network, resource);
        let nsg = add(Resource::with_id(layout.nsg_id()));
        let vnet = add(Resource::with_id(layout.vnet_id()));
        add(Resource::with_id(layout.subnet_id()).uses(&nsg));
        let address = add(Resource::public_ip(main_group, infra_id));
        add(Resource::load_balancer(main_group, infra_id).uses(&address));
        let zone = add(Resource::with_id(layout.private_zone_id()));
        add(Resource::vnet_link(&zone, &format!("{name}-{infra_id}")).uses(&vnet));
    }

    /// With the two tags that CAPZ puts on all that it makes: `Build` in
    /// kubernetes-sigs/cluster-api-provider-azure `api/v1beta1/tags.go`, which has the role tag too.
    fn owned(&self, id: &str) -> Resource {
        Resource::with_id(id)
            .tag(
                format!(
                    "sigs.k8s.io_cluster-api-provider-azure_cluster_{}",
                    self.layout.infra_id
                ),
                "owned",
            )
            .tag("Name", id.rsplit('/').next().unwrap_or_default())
    }

    /// `AdditionalTags` in the same repository's `azure/scope/machine.go`.
    fn cluster_tag(&self) -> String {
        format!("kubernetes.io_cluster_{}", self.layout.infra_id)
    }

    fn machines(&mut self) {
        let layout = self.layout;
        for pool in layout.pools.iter().filter(|_| layout.spec.availability_set) {
            let set = (self
                .owned(&layout.availability_set_id(pool))
                .tag(self.cluster_tag(), "owned"))
            .tag("sigs.k8s.io_cluster-api-provider-azure_role", "common");
            self.add(Purpose::AvailabilitySet, set);
        }
        for (index, machine) in layout.machines.iter().enumerate() {
            let volume = (index == 0 && layout.spec.csi_volume).then(|| self.attached_volume());
            self.seeded.attached_volume = self.seeded.attached_volume.take().or(volume.clone());
            self.machine(machine, volume);
        }
    }

    fn machine(&mut self, machine: &Machine, volume: Option<String>) {
        let layout = self.layout;
        let purpose = || Purpose::Machine(machine.name.clone());
        let mut nic = (self.owned(&machine.nic).tag(self.cluster_tag(), "owned"))
            .uses(&layout.subnet_id())
            .uses(&layout.network_id("loadBalancers", &layout.infra_id));
        if let Some(address) = &machine.public_ip {
            nic = nic.uses(&self.add(purpose(), self.owned(address)));
        }
        let vm = (self.owned(&machine.vm).tag(self.cluster_tag(), "owned"))
            .tag("sigs.k8s.io_cluster-api-provider-azure_role", "node")
            .uses(&self.add(purpose(), nic))
            .os_disk(&self.add(purpose(), Resource::with_id(&machine.os_disk)));
        let set = layout
            .spec
            .availability_set
            .then(|| layout.availability_set_id(&machine.pool));
        self.add(
            purpose(),
            set.iter().chain(&volume).fold(vm, |vm, id| vm.uses(id)),
        );
    }

    /// The service's name and tags are from openshift/hypershift
    /// `hypershift-operator/controllers/platform/azure/controller.go`, and the rest from
    /// `control-plane-operator/controllers/azureprivatelinkservice/controller.go`.
    fn private_link(&mut self) {
        let layout = self.layout;
        let name = &layout.name;
        let vnet = self.share(Resource::vnet(MANAGEMENT_GROUP, "management"));
        let nat_subnet = self.share(Resource::subnet(
            &vnet,
            &format!("{}-pls-nat", layout.infra_id),
        ));
        let service = Resource::with_id(layout.link_service_id())
            .tag(format!("kubernetes.io_cluster_{name}"), "owned")
            .tag(
                "hypershift.openshift.io_resource-type",
                "private-link-service",
            )
            .uses(&nat_subnet);
        let service = self.add(Purpose::LinkService, service);
        let endpoint = Resource::with_id(layout.private_endpoint_id())
            .uses(&layout.subnet_id())
            .uses(&service);
        self.add(Purpose::PrivateEndpoint, endpoint);
        for (zone, link, records) in [
            (
                layout.local_zone_id(),
                "vnet-link",
                ["api".into(), "*.apps".into()],
            ),
            (
                layout.base_domain_zone_id(),
                "basedomain-vnet-link",
                [format!("api-{name}"), format!("oauth-{name}")],
            ),
        ] {
            self.add(Purpose::PrivateEndpoint, Resource::with_id(&zone));
            let link = Resource::vnet_link(&zone, &format!("{PRIVATE_ROUTER}-{link}"));
            self.add(Purpose::PrivateEndpoint, link.uses(&layout.vnet_id()));
            for record in records {
                self.add(
                    Purpose::PrivateEndpoint,
                    Resource::record(&zone, &record, Record::A("10.0.0.4")),
                );
            }
        }
    }

    /// external-dns runs with `--txt-suffix=-external-dns`: openshift/hypershift
    /// `cmd/install/assets/hypershift_operator.go`.
    fn dns_records(&mut self) {
        let Layout {
            name,
            control_plane_namespace,
            ..
        } = self.layout;
        let zone = self.layout.public_zone_id();
        let mut add = |name: String, record: Record| {
            self.add(Purpose::DnsRecord, Resource::record(&zone, &name, record))
        };
        for route in ["api", "oauth", "konnectivity", "ignition"] {
            let owner = format!(
                "heritage=external-dns,external-dns/owner=lab,external-dns/resource=route/{control_plane_namespace}/{route}"
            );
            add(format!("{route}-{name}"), Record::A("192.0.2.10"));
            add(
                format!("a-{route}-{name}-external-dns"),
                Record::Txt(&owner),
            );
        }
    }
}
