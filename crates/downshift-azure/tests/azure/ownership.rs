//! Each proof of ownership, and what it refuses.

use downshift_azure::Azure;
use downshift_core::azure::ArmId;
use downshift_core::model::{AzureSite, ClusterName, Identity, Platform};
use downshift_core::proof::{Owner, Sighting};
use downshift_core::resource::{Resource as Claim, Role};
use downshift_emulator::Resource;
use serde_json::json;

use crate::cloud::Cloud;

const HOME: &str = "demo-demo-x7k2p";
const OURS: &str = "sigs.k8s.io_cluster-api-provider-azure_cluster_demo-x7k2p";
const THEIRS: &str = "sigs.k8s.io_cluster-api-provider-azure_cluster_demo-x7k2p2";
const CSI: &str = "k8s-azure-created-by";

struct Court {
    cloud: Cloud,
    cluster: Identity,
    neighbours: Vec<Identity>,
}

impl Court {
    fn in_group(group: &str) -> Self {
        let cloud = Cloud::new();
        let cluster = identity(&cloud, "demo", "demo-x7k2p", group);
        Self {
            cloud,
            cluster,
            neighbours: Vec::new(),
        }
    }

    fn with_neighbour(mut self, name: &str, infra_id: &str, group: &str) -> Self {
        self.neighbours.push(Identity {
            uid: Some("other".into()),
            ..identity(&self.cloud, name, infra_id, group)
        });
        self
    }

    async fn sighting(&self, role: Role, resource: Resource) -> Sighting {
        let id: ArmId = self.cloud.azure.add(resource).parse().unwrap();
        let claim = Claim {
            id: id.into(),
            role,
            holder: "a test".into(),
            since: None,
            found_through: None,
        };
        Azure::new(self.cloud.arm.clone())
            .inspect(&Owner::new(&self.cluster, &self.neighbours), &claim)
            .await
    }

    async fn judge(&self, role: Role, resource: Resource) -> &'static str {
        match self.sighting(role, resource).await {
            Sighting::Ours(..) => "ours",
            Sighting::Refused(_) => "refused",
            Sighting::Kept(_) => "kept",
            Sighting::Attached(_) => "attached",
            Sighting::Shared => "shared",
            other => panic!("{other:?}"),
        }
    }
}

fn identity(cloud: &Cloud, name: &str, infra_id: &str, group: &str) -> Identity {
    Identity {
        uid: Some("ours".into()),
        infra_id: infra_id.into(),
        cluster_id: format!("id-of-{infra_id}"),
        platform: Platform::Azure,
        base_domain: "example.test".into(),
        azure: Some(AzureSite::in_group(
            cloud.azure.group_id(group).parse().unwrap(),
        )),
        ..Identity::named(ClusterName::new("clusters", name))
    }
}

#[tokio::test]
async fn a_vm_nic_or_address_needs_the_tag_in_the_clusters_own_group() {
    let court = Court::in_group(HOME);
    type Make = fn(&str, &str) -> Resource;
    let kinds: [(_, Make); 3] = [
        (Role::Vm, Resource::vm),
        (Role::Nic, Resource::nic),
        (Role::PublicIp, Resource::public_ip),
    ];
    for (role, make) in kinds {
        assert_eq!(
            court.judge(role, make(HOME, "a").tag(OURS, "owned")).await,
            "ours"
        );
        assert_eq!(court.judge(role, make(HOME, "b")).await, "refused");
        assert_eq!(
            court.judge(role, make(HOME, "c").tag(OURS, "shared")).await,
            "refused"
        );
        assert_eq!(
            court
                .judge(role, make(HOME, "d").tag(THEIRS, "owned"))
                .await,
            "refused"
        );
        assert_eq!(
            court
                .judge(role, make("elsewhere", "e").tag(OURS, "owned"))
                .await,
            "refused"
        );
        assert_eq!(
            court
                .judge(role, Resource::disk(HOME, "f").tag(OURS, "owned"))
                .await,
            "refused"
        );
    }
}

#[tokio::test]
async fn nothing_is_proved_while_another_cluster_has_the_infra_id() {
    let court = Court::in_group(HOME).with_neighbour("copy", "demo-x7k2p", "elsewhere");
    assert_eq!(
        court
            .judge(Role::Vm, Resource::vm(HOME, "a").tag(OURS, "owned"))
            .await,
        "refused"
    );
    assert_eq!(
        court
            .judge(Role::Disk, Resource::disk(HOME, "a_OSDisk"))
            .await,
        "refused"
    );
    assert_eq!(
        court
            .judge(Role::DerivedGroup, Resource::group("demo-nsg-demo-x7k2p"))
            .await,
        "refused"
    );
}

#[tokio::test]
async fn a_vm_made_after_the_cluster_had_gone_is_its_successors() {
    let hour = std::time::Duration::from_secs(3600);
    let mut court = Court::in_group(HOME);
    court.cluster.gone_since = Some(jiff::Timestamp::now() - hour);
    let vm = |name| Resource::vm(HOME, name).tag(OURS, "owned");
    assert_eq!(
        court.judge(Role::Vm, vm("old").aged(hour * 2)).await,
        "ours"
    );
    assert_eq!(court.judge(Role::Vm, vm("new")).await, "refused");
}

#[tokio::test]
async fn a_disk_goes_by_its_name_only_if_nothing_else_claims_it() {
    let court = Court::in_group(HOME);
    let disk = |name| Resource::disk(HOME, name);
    assert_eq!(court.judge(Role::Disk, disk("a")).await, "ours");
    assert_eq!(
        court
            .judge(Role::Disk, disk("b").tag(CSI, "kubernetes-azure-dd"))
            .await,
        "refused"
    );
    assert_eq!(
        court
            .judge(Role::Disk, disk("c").tag(THEIRS, "owned"))
            .await,
        "refused"
    );
    assert_eq!(
        court
            .judge(Role::Disk, Resource::disk("elsewhere", "d"))
            .await,
        "refused"
    );
    assert_eq!(court.judge(Role::ClaimedDisk, disk("e")).await, "refused");
    assert_eq!(
        court
            .judge(Role::ClaimedDisk, disk("f").tag(OURS, "owned"))
            .await,
        "ours"
    );

    let subscription = &court.cloud.azure;
    subscription.add(Resource::vm(HOME, "other").os_disk(&subscription.id_of(&disk("g"))));
    assert_eq!(court.judge(Role::Disk, disk("g")).await, "attached");
}

#[tokio::test]
async fn a_vm_reveals_its_os_disk_and_not_its_volumes() {
    let court = Court::in_group(HOME);
    let [os, volume] =
        ["odd-name", "pvc-1"].map(|name| court.cloud.azure.add(Resource::disk(HOME, name)));
    let vm = Resource::vm(HOME, "a")
        .tag(OURS, "owned")
        .os_disk(&os)
        .uses(&volume);
    let Sighting::Ours(_, parts) = court.sighting(Role::Vm, vm).await else {
        panic!("not proved")
    };
    assert_eq!(
        parts.iter().map(Claim::label).collect::<Vec<_>>(),
        ["disk odd-name"]
    );

    let doomed_volume =
        json!({ "dataDisks": [{ "deleteOption": "Delete", "managedDisk": { "id": volume } }] });
    let vm = Resource::vm(HOME, "b")
        .tag(OURS, "owned")
        .property("storageProfile", doomed_volume);
    assert_eq!(court.judge(Role::Vm, vm).await, "refused");
}

#[tokio::test]
async fn a_guest_volume_that_names_no_cluster_goes_only_from_the_clusters_own_group() {
    let volume = |group| Resource::disk(group, "pvc-1").tag(CSI, "kubernetes-azure-dd");
    assert_eq!(
        Court::in_group(HOME).judge(Role::Guest, volume(HOME)).await,
        "ours"
    );
    assert_eq!(
        Court::in_group(HOME)
            .with_neighbour("b", "b-1", HOME)
            .judge(Role::Guest, volume(HOME))
            .await,
        "kept"
    );

    let court = Court::in_group("customers");
    assert_eq!(court.judge(Role::Guest, volume("customers")).await, "kept");
    let tagged = |name, infra_id| {
        Resource::disk("customers", name)
            .tag(CSI, "x")
            .tag(format!("kubernetes.io_cluster.{infra_id}"), "owned")
    };
    assert_eq!(
        court.judge(Role::Guest, tagged("a", "demo-x7k2p")).await,
        "ours"
    );
    assert_eq!(
        court.judge(Role::Guest, tagged("b", "demo-x7k2p2")).await,
        "refused"
    );
}

#[tokio::test]
async fn a_group_needs_a_derived_name_or_the_users_word_and_no_other_tenant() {
    let group = Resource::group;
    assert_eq!(
        Court::in_group(HOME)
            .judge(Role::DerivedGroup, group(HOME))
            .await,
        "ours"
    );
    assert_eq!(
        Court::in_group(HOME)
            .judge(Role::NamedGroup, group("unrelated"))
            .await,
        "refused"
    );
    assert_eq!(
        Court::in_group("customers")
            .judge(Role::DerivedGroup, group("customers"))
            .await,
        "refused"
    );
    assert_eq!(
        Court::in_group("customers")
            .judge(Role::NamedGroup, group("customers"))
            .await,
        "ours"
    );
    let shared = Court::in_group(HOME).with_neighbour("b", "b-1", &HOME.to_uppercase());
    assert_eq!(shared.judge(Role::DerivedGroup, group(HOME)).await, "kept");
    assert_eq!(
        Court::in_group(HOME)
            .judge(Role::DerivedGroup, group(HOME).tag("DO-NOT-DELETE", ""))
            .await,
        "kept"
    );
}

#[tokio::test]
async fn private_link_resources_are_told_from_a_housemates() {
    let court = Court::in_group("shared").with_neighbour("b", "b-1", "shared");
    let endpoint = |name, service: &str| {
        let connections =
            json!([{ "properties": { "privateLinkServiceId": format!("/x/{service}") } }]);
        Resource::generic("shared", "Microsoft.Network/privateEndpoints", name)
            .property("privateLinkServiceConnections", connections)
    };
    assert_eq!(
        court
            .judge(Role::PrivateEndpoint, endpoint("a", "pls-id-of-demo-x7k2p"))
            .await,
        "ours"
    );
    assert_eq!(
        court
            .judge(Role::PrivateEndpoint, endpoint("b", "pls-id-of-b-1"))
            .await,
        "kept"
    );

    let zone = |name| Resource::generic("shared", "Microsoft.Network/privateDnsZones", name);
    assert_eq!(
        court
            .judge(Role::PrivateZone, zone("demo.hypershift.local"))
            .await,
        "ours"
    );
    assert_eq!(
        court
            .judge(Role::PrivateZone, zone("b.hypershift.local"))
            .await,
        "refused"
    );
    assert_eq!(
        court.judge(Role::PrivateZone, zone("example.test")).await,
        "kept"
    );

    let service =
        |name| Resource::generic("management", "Microsoft.Network/privateLinkServices", name);
    let tag = "kubernetes.io_cluster_demo";
    assert_eq!(
        court
            .judge(
                Role::PrivateLinkService,
                service("pls-id-of-demo-x7k2p").tag(tag, "owned")
            )
            .await,
        "ours"
    );
    assert_eq!(
        court
            .judge(
                Role::PrivateLinkService,
                service("pls-id-of-b-1").tag(tag, "owned")
            )
            .await,
        "refused"
    );
    assert_eq!(
        court
            .judge(
                Role::PrivateLinkService,
                service("pls-oauth-openshift-id-of-demo-x7k2p")
            )
            .await,
        "refused"
    );
}

#[tokio::test]
async fn an_untagged_resource_needs_the_exact_derived_name() {
    let court = Court::in_group("customers");
    assert_eq!(
        court
            .judge(Role::Named, Resource::public_ip("customers", "demo-x7k2p"))
            .await,
        "ours"
    );
    assert_eq!(
        court
            .judge(Role::Named, Resource::public_ip("customers", "demo-x7k2p2"))
            .await,
        "refused"
    );
    assert_eq!(
        court
            .judge(Role::Named, Resource::disk("customers", "demo-x7k2p"))
            .await,
        "refused"
    );
}
