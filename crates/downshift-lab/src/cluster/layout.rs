//! The names of everything that makes up one cluster.

use uuid::Uuid;

use super::{Asset, ClusterSpec};
use crate::aws::AwsLayout;
use crate::kube::{Kind, Ref};
use crate::names;

pub const LOCATION: &str = "eastus";
/// The group of the public DNS zone, shared by all clusters of a subscription.
pub const DNS_GROUP: &str = "os4-common";
pub const DNS_ZONE: &str = "clusters.example.test";
/// What `--external-dns-domain` named for a private cluster.
pub const SERVICES_DOMAIN: &str = "services.example.test";
/// The management cluster's own group, which holds the private link services.
pub const MANAGEMENT_GROUP: &str = "management";
/// openshift/hypershift
/// `control-plane-operator/controllers/hostedcontrolplane/manifests/ingress.go`.
pub const PRIVATE_ROUTER: &str = "private-router";

/// The names of a cluster's objects and the ids of its cloud resources.
#[derive(Clone, Debug)]
pub struct Layout {
    pub namespace: String,
    pub name: String,
    pub infra_id: String,
    pub cluster_id: Uuid,
    pub control_plane_namespace: String,
    pub subscription_id: String,
    pub tenant_id: String,
    pub main_group: String,
    pub vnet_group: String,
    pub nsg_group: String,
    pub pools: Vec<String>,
    /// Of all pools, in order.
    pub machines: Vec<Machine>,
    /// What it has outside Kubernetes, unless it is on Azure.
    pub assets: Vec<Asset>,
    pub aws: AwsLayout,
    pub(crate) spec: ClusterSpec,
}

/// One Machine, its AzureMachine of the same name, and their cloud resources.
#[derive(Clone, Debug)]
pub struct Machine {
    pub name: String,
    pub pool: String,
    pub vm: String,
    pub nic: String,
    pub os_disk: String,
    pub public_ip: Option<String>,
    pub provider_id: Option<String>,
}

impl Layout {
    /// In openshift/hypershift, the infraID is made in `support/infraid/infraid.go` and the groups
    /// are named in `cmd/infra/azure/{create,destroy}.go`. The pools' names are made up.
    pub(crate) fn new(
        spec: ClusterSpec,
        namespace: &str,
        subscription_id: &str,
        tenant_id: &str,
    ) -> Self {
        let name = spec.name.clone();
        let cluster_id = Uuid::new_v4();
        // kubernetes/apimachinery: `String` in pkg/util/rand/rand.go.
        let letter = |byte: &u8| char::from(b"bcdfghjklmnpqrstvwxz2456789"[usize::from(byte % 27)]);
        let suffix = String::from_iter(cluster_id.as_bytes()[..5].iter().map(letter));
        let infra_id = spec.infra_id.clone().unwrap_or_else(|| {
            let stem: String = name.replace('.', "-").chars().take(21).collect();
            format!("{}-{suffix}", stem.trim_end_matches('-'))
        });
        let group = |role: &str| {
            spec.customer_group
                .clone()
                .unwrap_or_else(|| format!("{name}-{role}{infra_id}"))
        };
        let pool = |index| match index {
            0 => format!("{name}-workers"),
            _ => format!("{name}-workers{}", index + 1),
        };
        let mut layout = Self {
            namespace: namespace.into(),
            control_plane_namespace: names::control_plane_namespace(namespace, &name),
            subscription_id: subscription_id.into(),
            tenant_id: tenant_id.into(),
            main_group: group(""),
            vnet_group: group("vnet-"),
            nsg_group: group("nsg-"),
            pools: (0..spec.pools).map(pool).collect(),
            machines: Vec::new(),
            assets: Vec::new(),
            aws: AwsLayout::default(),
            name,
            infra_id,
            cluster_id,
            spec,
        };
        for pool in &layout.pools {
            for index in 0..layout.spec.machines {
                let provisioned =
                    !(layout.spec.unprovisioned_machine && layout.machines.is_empty());
                layout
                    .machines
                    .push(layout.new_machine(pool, index, provisioned));
            }
        }
        layout
    }

    /// The names are those of kubernetes-sigs/cluster-api-provider-azure `azure/defaults.go`.
    fn new_machine(&self, pool: &str, index: usize, provisioned: bool) -> Machine {
        let name = format!("{}-{index}", machine_set_name(pool));
        let vm_path = format!("providers/Microsoft.Compute/virtualMachines/{name}");
        let lower_case_group = self.group_id(&self.main_group.to_lowercase());
        Machine {
            pool: pool.into(),
            vm: self.compute_id("virtualMachines", &name),
            nic: self.network_id("networkInterfaces", &format!("{name}-nic")),
            os_disk: self.compute_id("disks", &format!("{name}_OSDisk")),
            public_ip: (self.spec.public_ips)
                .then(|| self.network_id("publicIPAddresses", &format!("pip-{name}"))),
            provider_id: provisioned.then(|| format!("azure://{lower_case_group}/{vm_path}")),
            name,
        }
    }

    pub fn hosted_cluster(&self) -> Ref {
        Ref::new(Kind::HOSTED_CLUSTER, &self.namespace, &self.name)
    }

    pub fn node_pool(&self, index: usize) -> Ref {
        Ref::new(Kind::NODE_POOL, &self.namespace, &self.pools[index])
    }

    /// The control-plane Namespace.
    pub fn namespace_object(&self) -> Ref {
        Ref::namespace(&self.control_plane_namespace)
    }

    /// Any object in the control-plane namespace.
    pub fn object(&self, kind: Kind, name: &str) -> Ref {
        Ref::new(kind, &self.control_plane_namespace, name)
    }

    pub fn hosted_control_plane(&self) -> Ref {
        self.object(Kind::HOSTED_CONTROL_PLANE, &self.name)
    }

    pub fn capi_cluster(&self) -> Ref {
        self.object(Kind::CLUSTER, &self.infra_id)
    }

    pub fn azure_cluster(&self) -> Ref {
        self.object(Kind::AZURE_CLUSTER, &self.name)
    }

    pub fn machine_deployment(&self, pool: usize) -> Ref {
        self.object(Kind::MACHINE_DEPLOYMENT, &self.pools[pool])
    }

    pub fn machine_set(&self, pool: usize) -> Ref {
        self.object(Kind::MACHINE_SET, &machine_set_name(&self.pools[pool]))
    }

    pub fn machine(&self, index: usize) -> Ref {
        self.object(Kind::MACHINE, &self.machines[index].name)
    }

    pub fn azure_machine(&self, index: usize) -> Ref {
        self.object(Kind::AZURE_MACHINE, &self.machines[index].name)
    }

    /// The AzureMachine, AWSMachine or the like.
    pub fn provider_machine(&self, index: usize) -> Ref {
        self.object(
            self.spec.platform.machine_kind(),
            &self.machines[index].name,
        )
    }

    pub fn private_link_object(&self) -> Ref {
        let kind = self.spec.platform.endpoint().map(|(kind, ..)| kind);
        self.object(
            kind.unwrap_or(Kind::AZURE_PRIVATE_LINK_SERVICE),
            PRIVATE_ROUTER,
        )
    }

    /// See [`names`] for the four Deployments.
    pub fn deployment(&self, name: &str) -> Ref {
        self.object(Kind::DEPLOYMENT, name)
    }

    pub fn group_id(&self, group: &str) -> String {
        format!(
            "/subscriptions/{}/resourceGroups/{group}",
            self.subscription_id
        )
    }

    pub(crate) fn resource_id(&self, group: &str, path: &str) -> String {
        format!("{}/providers/{path}", self.group_id(group))
    }

    /// In the main group.
    pub fn compute_id(&self, kind: &str, name: &str) -> String {
        self.resource_id(
            &self.main_group,
            &format!("Microsoft.Compute/{kind}/{name}"),
        )
    }

    /// In the main group.
    pub fn network_id(&self, kind: &str, name: &str) -> String {
        self.resource_id(
            &self.main_group,
            &format!("Microsoft.Network/{kind}/{name}"),
        )
    }

    pub fn vnet_id(&self) -> String {
        let path = format!(
            "Microsoft.Network/virtualNetworks/{}-{}",
            self.name, self.infra_id
        );
        self.resource_id(&self.vnet_group, &path)
    }

    pub fn subnet_id(&self) -> String {
        format!("{}/subnets/default", self.vnet_id())
    }

    pub fn nsg_id(&self) -> String {
        let path = format!(
            "Microsoft.Network/networkSecurityGroups/{}-{}-nsg",
            self.name, self.infra_id
        );
        self.resource_id(&self.nsg_group, &path)
    }

    pub fn availability_set_id(&self, pool: &str) -> String {
        self.compute_id("availabilitySets", &format!("{}_{pool}-as", self.infra_id))
    }

    pub fn private_endpoint_id(&self) -> String {
        self.network_id("privateEndpoints", &format!("{PRIVATE_ROUTER}-pe"))
    }

    pub fn link_service_id(&self) -> String {
        let path = format!(
            "Microsoft.Network/privateLinkServices/pls-{}",
            self.cluster_id
        );
        self.resource_id(MANAGEMENT_GROUP, &path)
    }

    pub(crate) fn local_zone_id(&self) -> String {
        self.network_id(
            "privateDnsZones",
            &format!("{}.hypershift.local", self.name),
        )
    }

    pub(crate) fn base_domain_zone_id(&self) -> String {
        self.network_id("privateDnsZones", SERVICES_DOMAIN)
    }

    /// The private zone that `hypershift create` makes.
    pub(crate) fn private_zone_id(&self) -> String {
        self.network_id("privateDnsZones", &format!("{}.{DNS_ZONE}", self.name))
    }

    pub fn public_zone_id(&self) -> String {
        self.resource_id(DNS_GROUP, &format!("Microsoft.Network/dnszones/{DNS_ZONE}"))
    }

    /// The ingress's record in the public zone.
    pub fn wildcard_id(&self) -> String {
        format!("{}/A/*.apps.{}", self.public_zone_id(), self.name)
    }

    /// `getPublicIPName` in kubernetes-sigs/cloud-provider-azure `pkg/provider/azure_standard.go`.
    pub fn router_address_id(&self) -> String {
        let service = &self.cluster_id.simple().to_string()[..31];
        self.network_id(
            "publicIPAddresses",
            &format!("{}-a{service}", self.infra_id),
        )
    }

    /// One of its own, from the range that is reserved for benchmarks.
    pub(crate) fn router_address(&self) -> String {
        let [a, b, c, ..] = *self.cluster_id.as_bytes();
        format!("198.{}.{b}.{c}", 18 + a % 2)
    }

    /// The UUID that `hypershift create` gives a component's role assignment on a group:
    /// `GenerateRoleAssignmentName` in openshift/hypershift `cmd/util/azure.go`.
    pub fn role_assignment_id(&self, component: &str, group: &str) -> String {
        let scope = self.group_id(group);
        let seed = format!("{}-{component}-{scope}", self.infra_id);
        let name = Uuid::new_v5(&Uuid::NAMESPACE_DNS, seed.as_bytes());
        format!("{scope}/providers/Microsoft.Authorization/roleAssignments/{name}")
    }

    /// The client id of a component's identity.
    pub fn client_id(&self, component: &str) -> String {
        let id = match self
            .spec
            .ingress_identity
            .as_ref()
            .filter(|_| component == "ingress")
        {
            Some(shared) => Uuid::new_v5(&Uuid::NAMESPACE_OID, shared.as_bytes()),
            None => Uuid::new_v5(&self.cluster_id, component.as_bytes()),
        };
        id.to_string()
    }

    pub(crate) fn in_customer_group(&self) -> bool {
        self.spec.customer_group.is_some()
    }

    /// As the `hypershift.openshift.io/cluster` annotation spells it.
    pub fn qualified_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

/// The suffix stands for a random one.
pub(super) fn machine_set_name(pool: &str) -> String {
    format!("{pool}-q8d4f")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn role_assignments_have_the_names_that_upstream_gives_them() {
        let spec = ClusterSpec::new("demo").infra_id("demo-x7k2p");
        let layout = Layout::new(spec, "clusters", &Uuid::nil().to_string(), "tenant");
        for (component, group, name) in [
            (
                "capz",
                layout.main_group.as_str(),
                "f9fc9d7e-45c9-56b2-920e-0823dbd91d4f",
            ),
            (
                "capz",
                layout.vnet_group.as_str(),
                "33279c52-89c9-5762-bb86-17a991387dd0",
            ),
            ("ingress", DNS_GROUP, "b3bb2f4f-acb8-52d6-b7cf-80b581da3d48"),
        ] {
            assert!(layout.role_assignment_id(component, group).ends_with(name));
        }
    }
}
