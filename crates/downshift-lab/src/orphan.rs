//! What a cluster leaves in Azure when its HostedCluster is deleted and nothing cleans up.
//!
//! The names and records follow `cluster/layout.rs`, `cluster/resources.rs` and `cluster/guest.rs`,
//! which have the sources.

use std::time::Duration;

use downshift_emulator::{Record, Resource, Role};
use uuid::Uuid;

use crate::cluster::wildcard;
use crate::{Cluster, DNS_GROUP, DNS_ZONE, Scene, StandIn};

/// Cloud ids.
#[derive(Clone, Debug)]
pub struct Orphan {
    /// Main, VNet, NSG.
    pub groups: [String; 3],
    /// The API's address, its ownership record, the ingress wildcard.
    pub records: [String; 3],
    /// The `ingress` assignment on the DNS group.
    pub role: String,
}

impl Orphan {
    pub fn ids(&self) -> impl Iterator<Item = &String> {
        self.groups.iter().chain(&self.records).chain([&self.role])
    }
}

impl Scene {
    /// The id of [`DNS_ZONE`], which is created if it is missing.
    pub fn dns_zone(&self) -> String {
        let zone = Resource::dns_zone(DNS_GROUP, DNS_ZONE);
        match self.azure().id_of(&zone) {
            id if self.azure().exists(&id) => id,
            _ => self.azure().add(zone),
        }
    }

    /// Removes the cluster's Kubernetes objects, as stripping every finalizer does, and leaves all
    /// that it has in its cloud.
    #[track_caller]
    pub fn abandon(&self, cluster: &Cluster) {
        for stand_in in StandIn::ALL {
            cluster.switch_off(stand_in);
        }
        cluster.settle();
        let pools = (0..cluster.pools.len()).map(|index| cluster.node_pool(index));
        for object in pools.chain([cluster.hosted_cluster()]) {
            self.strip_finalizers(&object);
            self.delete(&object);
            self.wait_until_absent(&object);
        }
        let etcd = &self.world().etcd;
        self.must(etcd.purge(|namespace| namespace == cluster.control_plane_namespace));
        self.wait_until_absent(&cluster.namespace_object());
    }

    /// Its infraID is its name, as in HyperShift's end-to-end suites.
    pub fn orphan(&self, name: &str, age: Duration) -> Orphan {
        let (azure, records) = (self.azure(), self.orphan_records(name));
        let scope = azure.group_id(DNS_GROUP);
        let seed = format!("{name}-ingress-{scope}");
        let role = Uuid::new_v5(&Uuid::NAMESPACE_DNS, seed.as_bytes()).to_string();
        let ingress = azure.principal(&format!("{name}/ingress"));
        Orphan {
            groups: self.orphan_groups(name, age),
            role: azure.add(Resource::role_assignment(
                &scope,
                &role,
                &ingress,
                Role::Contributor,
            )),
            records,
        }
    }

    /// Three groups that can go only in order: a NIC pins the subnet, which pins the NSG.
    pub fn orphan_groups(&self, name: &str, age: Duration) -> [String; 3] {
        let azure = self.azure();
        let names = ["", "vnet-", "nsg-"].map(|role| format!("{name}-{role}{name}"));
        let groups = (names.each_ref()).map(|name| azure.add(Resource::group(name).aged(age)));
        let nsg = azure.add(Resource::nsg(&names[2], name));
        let vnet = azure.add(Resource::vnet(&names[1], name));
        let subnet = azure.add(Resource::subnet(&vnet, "default").uses(&nsg));
        azure.add(Resource::nic(&names[0], name).uses(&subnet));
        groups
    }

    pub fn orphan_records(&self, name: &str) -> [String; 3] {
        let zone = self.dns_zone();
        let owner = format!(
            "heritage=external-dns,external-dns/owner=lab,external-dns/resource=route/{}-{name}/api",
            self.namespace()
        );
        [
            Resource::record(&zone, &format!("api-{name}"), Record::A("192.0.2.10")),
            Resource::record(
                &zone,
                &format!("a-api-{name}-external-dns"),
                Record::Txt(&owner),
            ),
            wildcard(&zone, name, name, "192.0.2.11"),
        ]
        .map(|record| self.azure().add(record))
    }
}
