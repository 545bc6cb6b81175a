//! The proofs of ownership and the searches, on what Azure really answers. Every case of each proof
//! is in the adapter's unit tests.

use downshift_core::azure::{self, ArmId, AzureSite, types};
use downshift_core::cloud::{
    Cloud as _, Consent, Evidence, GuestCleanup, Inspection, Owner, Sighting,
};
use downshift_core::model::{ClusterName, Identity, Platform};
use downshift_core::resource::{Resource as Claim, Role};
use downshift_emulator::Resource;
use serde_json::json;

use super::cloud::Cloud;
use crate::Azure;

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
        self.inspect(role, self.cloud.add(resource)).await
    }

    async fn inspect(&self, role: Role, id: ArmId) -> Sighting {
        let claim = Claim {
            id: id.into(),
            role,
            holder: "a test".into(),
            since: None,
            found_through: None,
        };
        let owner = Owner::new(&self.cluster, &self.neighbours).at(jiff::Timestamp::now());
        match downshift_core::cloud::inspect(&Azure::new(self.cloud.arm.clone()), &owner, &claim)
            .await
        {
            Inspection::Ours(_, evidence) => Sighting::Ours(*evidence),
            Inspection::NotFound(_) => Sighting::NotFound,
            Inspection::Other(sighting) => sighting,
        }
    }

    /// What a search of the cluster's group finds, in order of name.
    async fn search(&self, role: Role) -> Result<Vec<String>, String> {
        let home = self.cloud.id(Resource::group(HOME));
        let search = home.resource(types::MACHINE_SEARCH, "demo-x7k2p").unwrap();
        match self.inspect(role, search).await {
            Sighting::Listed(found) => {
                let show = |it: &Claim| format!("{} {:?}", it.id.azure().unwrap().name(), it.role);
                let mut found: Vec<_> = found.iter().map(show).collect();
                found.sort();
                Ok(found)
            }
            other => Err(format!("{other:?}")),
        }
    }

    async fn check(&self, role: Role, resource: Resource) -> &'static str {
        match self.sighting(role, resource).await {
            Sighting::Ours(..) => "ours",
            Sighting::Refused(_) => "refused",
            Sighting::Kept(_) => "kept",
            Sighting::Protected(_) => "protected",
            Sighting::Unknown(_) => "unknown",
            Sighting::Attached(_) => "attached",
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
        location: AzureSite::in_group(cloud.azure.group_id(group).parse().unwrap()).into(),
        ..Identity::named(ClusterName::new("clusters", name))
    }
}

#[tokio::test]
async fn nothing_is_proved_while_another_cluster_has_the_infra_id() {
    let court = Court::in_group(HOME).with_neighbour("copy", "demo-x7k2p", "elsewhere");
    assert_eq!(
        court
            .check(Role::VM, Resource::vm(HOME, "a").tag(OURS, "owned"))
            .await,
        "refused"
    );
    assert_eq!(
        court
            .check(Role::DISK, Resource::disk(HOME, "a_OSDisk"))
            .await,
        "refused"
    );
    assert_eq!(
        court
            .check(Role::DERIVED_GROUP, Resource::group("demo-nsg-demo-x7k2p"))
            .await,
        "refused"
    );
}

#[tokio::test]
async fn whatever_was_made_after_the_cluster_had_gone_is_its_successors() {
    let hour = std::time::Duration::from_secs(3600);
    let mut court = Court::in_group(HOME);
    court.cluster.gone_since = Some(jiff::Timestamp::now() - hour);
    let tagged = |kind| Resource::generic(HOME, kind, "a").tag(OURS, "owned");
    let address = Resource::public_ip(HOME, "b").tag("k8s-azure-service", "default/web");
    let dns = court.cloud.add(Resource::group("dns"));
    let name = azure::role_assignment("demo-x7k2p", "ingress", &dns);
    let (ingress, role) = (
        court.cloud.azure.principal("ingress"),
        downshift_emulator::Role::Contributor,
    );
    let cases = [
        (Role::DERIVED_GROUP, Resource::group("demo-nsg-demo-x7k2p")),
        (Role::VM, Resource::vm(HOME, "a").tag(OURS, "owned")),
        (Role::DISK, Resource::disk(HOME, "a_OSDisk")),
        (Role::NIC, tagged(types::NIC)),
        (Role::AVAILABILITY_SET, tagged(types::AVAILABILITY_SET)),
        (Role::GUEST, address),
        (Role::NAMED, Resource::vnet(HOME, "demo-demo-x7k2p")),
        (
            Role::PRIVATE_ZONE,
            Resource::private_dns_zone(HOME, "demo.hypershift.local"),
        ),
        (
            Role::ROLE_ASSIGNMENT,
            Resource::role_assignment(dns.as_str(), name.name(), &ingress, role),
        ),
    ];
    for (role, resource) in cases {
        let id = court.cloud.add(resource.clone().aged(hour * 2));
        let sighting = court.inspect(role, id.clone()).await;
        assert!(matches!(sighting, Sighting::Ours(..)), "{id}: {sighting:?}");
        court.cloud.azure.remove(id.as_str());
        assert_eq!(court.check(role, resource).await, "refused", "{id}");
    }
}

#[tokio::test]
async fn a_vm_reveals_its_os_disk_and_its_tagged_nics_and_holds_them() {
    let court = Court::in_group(HOME);
    let [os, volume, nic, extra, theirs] = [
        Resource::disk(HOME, "odd-name"),
        Resource::disk(HOME, "pvc-1"),
        Resource::nic(HOME, "a-nic").tag(OURS, "owned"),
        Resource::nic(HOME, "extra").tag(OURS, "owned"),
        Resource::nic(HOME, "theirs").tag(THEIRS, "owned"),
    ]
    .map(|part| court.cloud.azure.add(part));
    let vm = Resource::vm(HOME, "a").tag(OURS, "owned").os_disk(&os);
    let vm = vm.uses(&volume).uses(&nic).uses(&extra).uses(&theirs);
    let Sighting::Ours(Evidence { parts, .. }) = court.sighting(Role::VM, vm).await else {
        panic!("not proved")
    };
    assert_eq!(
        Vec::from_iter(parts.iter().map(Claim::label)),
        ["disk odd-name", "NIC extra"]
    );
    for (role, id) in [(Role::VM_DISK, os), (Role::NIC, nic)] {
        let sighting = court.inspect(role, id.parse().unwrap()).await;
        assert!(matches!(sighting, Sighting::Attached(_)), "{sighting:?}");
    }
}

#[tokio::test]
async fn a_protected_group_is_kept_with_all_that_is_in_it() {
    let court = Court::in_group(HOME);
    let group = Resource::group(HOME).tag("DO-NOT-DELETE", "");
    assert_eq!(court.check(Role::DERIVED_GROUP, group).await, "protected");
    let vm = Resource::vm(HOME, "a").tag(OURS, "owned");
    assert_eq!(court.check(Role::VM, vm).await, "refused");
}

#[tokio::test]
async fn a_private_zone_is_judged_with_its_links() {
    let court = Court::in_group(HOME);
    let zone = court
        .cloud
        .add(Resource::generic(HOME, types::PRIVATE_ZONE, "example.test"));
    let check = || court.inspect(Role::PRIVATE_ZONE, zone.clone());
    assert!(matches!(check().await, Sighting::Ours(..)));
    court
        .cloud
        .add(Resource::vnet_link(zone.as_str(), "corporate"));
    assert!(matches!(check().await, Sighting::Kept(_)));
}

#[tokio::test]
async fn a_role_assignment_needs_the_name_that_the_infra_id_gives() {
    let court = Court::in_group(HOME);
    let protect = |name| {
        court
            .cloud
            .add(Resource::group(name).tag("DO-NOT-DELETE", ""))
    };
    let (home, dns) = (protect(HOME), protect("dns"));
    let identity = court.cloud.azure.principal("ingress");
    let check = |infra_id, component, scope: &ArmId| {
        let id = azure::role_assignment(infra_id, component, scope);
        let role = downshift_emulator::Role::Contributor;
        let made = Resource::role_assignment(scope.as_str(), id.name(), &identity, role);
        court.sighting(Role::ROLE_ASSIGNMENT, made)
    };
    assert!(matches!(
        check("demo-x7k2p", "ingress", &dns).await,
        Sighting::Ours(..)
    ));
    assert!(matches!(
        check("demo-x7k2p", "ingress", &home).await,
        Sighting::Protected(_)
    ));
    assert!(matches!(
        check("demo-x7k2p2", "ingress", &dns).await,
        Sighting::Refused(_)
    ));
    assert!(matches!(
        check("demo-x7k2p", "admin", &dns).await,
        Sighting::Refused(_)
    ));
}

#[tokio::test]
async fn a_search_finds_tagged_machines_and_the_disks_named_after_their_nics() {
    let court = Court::in_group(HOME);
    assert_eq!(
        court.search(Role::MACHINE_SEARCH).await.unwrap_err(),
        "NotFound"
    );
    for resource in [
        Resource::vm(HOME, "a").tag(OURS, "owned"),
        Resource::nic(HOME, "b-nic").tag(OURS, "owned"),
        Resource::public_ip(HOME, "c-nic").tag(OURS, "owned"),
        Resource::disk(HOME, "d").tag(OURS, "owned"),
        Resource::nic(HOME, "e-nic").tag(THEIRS, "owned"),
        Resource::generic(HOME, types::VNET, "f").tag(OURS, "owned"),
        Resource::vm("elsewhere", "g").tag(OURS, "owned"),
    ] {
        court.cloud.add(resource);
    }
    assert_eq!(
        court.search(Role::MACHINE_SEARCH).await.unwrap(),
        [
            "a Vm",
            "b-nic Nic",
            "b_OSDisk Disk",
            "c-nic PublicIp",
            "d ClaimedDisk"
        ]
    );

    let contested = court.with_neighbour("copy", "demo-x7k2p", "elsewhere");
    let refusal = contested.search(Role::MACHINE_SEARCH).await.unwrap_err();
    assert!(
        refusal.contains("clusters/copy has the same infraID"),
        "{refusal}"
    );
    assert_eq!(contested.search(Role::GUEST_SEARCH).await, Ok(Vec::new()));
}

#[tokio::test]
async fn a_base_domain_is_learnt_only_from_a_zone_with_the_clusters_own_link() {
    let court = Court::in_group(HOME);
    let link = |zone: &str, name: &str| {
        let zone = court
            .cloud
            .azure
            .add(Resource::private_dns_zone(HOME, zone));
        court.cloud.add(Resource::vnet_link(&zone, name));
    };
    let adapter = Azure::new(court.cloud.arm.clone());
    let learnt = async || adapter.private_zones(&court.cluster).await.unwrap();
    link("demo.namesake.test", "demo-demo-other");
    link("demo2.neighbour.test", "demo-demo-x7k2p");
    link("demo.hypershift.local", "private-router-vnet-link");
    court
        .cloud
        .add(Resource::private_dns_zone(HOME, "other.unlinked.test"));
    assert_eq!(learnt().await.base_domain, None);
    assert_eq!(learnt().await.unlinked, []);
    let unlinked = (court.cloud).add(Resource::private_dns_zone(HOME, "demo.unlinked.test"));
    assert_eq!(learnt().await.unlinked, [unlinked]);
    link("demo-azurecluster.ours.test", "demo-demo-x7k2p");
    assert_eq!(learnt().await.base_domain.as_deref(), Some("ours.test"));
}

#[tokio::test]
async fn the_clusters_load_balancer_is_the_guests_only_if_it_pins_a_guests_address() {
    let court = Court::in_group(HOME);
    let balancer = |name| Resource::generic(HOME, types::LOAD_BALANCER, name);
    let address = |name| {
        court
            .cloud
            .azure
            .add(Resource::public_ip(HOME, name).tag("k8s-azure-service", "default/web"))
    };
    let egress = court
        .cloud
        .azure
        .add(Resource::public_ip(HOME, "demo-x7k2p"));
    let main = court.cloud.azure.add(balancer("demo-x7k2p").uses(&egress));
    court.cloud.add(balancer("demo-x7k2p-internal"));
    court
        .cloud
        .add(balancer("the-customers-own").uses(&address("ip-1")));
    court
        .cloud
        .add(Resource::disk(HOME, "pvc-1").tag(CSI, "kubernetes-azure-dd"));
    assert_eq!(
        court.search(Role::GUEST_SEARCH).await.unwrap(),
        ["demo-x7k2p-internal Guest", "ip-1 Guest", "pvc-1 Guest"]
    );

    let [second, third] = ["ip-2", "ip-3"].map(address);
    court
        .cloud
        .azure
        .rewrite(&main, |it| it.uses(&second).uses(&third));
    let found = court.search(Role::GUEST_SEARCH).await.unwrap();
    assert_eq!(
        found[..2],
        ["demo-x7k2p Guest", "demo-x7k2p-internal Guest"]
    );
}

#[tokio::test]
async fn a_nic_that_would_go_with_its_vm_must_be_proved_too() {
    let court = Court::in_group(HOME);
    let taken = |id: ArmId| json!({ "id": id, "properties": { "deleteOption": "Delete" } });
    let check = async |name: &str, nic: Resource| {
        let profile = json!({ "networkInterfaces": [taken(court.cloud.add(nic))] });
        let vm = Resource::vm(HOME, name).tag(OURS, "owned");
        court
            .check(Role::VM, vm.property("networkProfile", profile))
            .await
    };
    let nic = |name| Resource::nic(HOME, name).tag(OURS, "owned");
    assert_eq!(check("a", nic("a-nic")).await, "ours");
    assert_eq!(check("b", nic("b-nic").without_tag(OURS)).await, "refused");

    let address = taken(court.cloud.add(Resource::public_ip(HOME, "shop")));
    let configurations = json!([{ "properties": { "publicIPAddress": address } }]);
    let greedy = nic("c-nic").property("ipConfigurations", configurations);
    assert_eq!(check("c", greedy).await, "refused");
}

#[tokio::test]
async fn a_vms_proof_names_all_that_azure_would_delete_with_it() {
    let court = Court::in_group(HOME);
    let add = |resource: Resource| court.cloud.add(resource.tag(OURS, "owned"));
    let taken = |id: ArmId| json!({ "id": id, "properties": { "deleteOption": "Delete" } });
    let address = taken(add(Resource::public_ip(HOME, "pip-a")));
    let configurations = json!([{ "properties": { "publicIPAddress": address } }]);
    let nic = add(Resource::nic(HOME, "a-nic").property("ipConfigurations", configurations));
    let network =
        json!({ "networkInterfaces": [taken(nic), { "id": add(Resource::nic(HOME, "a-nic-1")) }] });
    let vm = Resource::vm(HOME, "a").tag(OURS, "owned");
    let sighting = court.sighting(Role::VM, vm.property("networkProfile", network));
    let Sighting::Ours(Evidence { taken_along, .. }) = sighting.await else {
        panic!("the VM is not proved");
    };
    let names = Vec::from_iter(taken_along.iter().map(|(id, _)| id.name()));
    assert_eq!(names, ["a-nic", "pip-a"]);
}

#[tokio::test]
async fn in_a_shared_group_a_volume_is_told_by_its_machine_and_its_age() {
    let hour = std::time::Duration::from_secs(3600);
    let mut court = Court::in_group(HOME).with_neighbour("mate", "demo-x7k2p2", HOME);
    court.cluster.gone_since = Some(jiff::Timestamp::now() - hour);
    let add = |resource: Resource| court.cloud.add(resource.aged(hour * 2));
    let volume = |name| Resource::disk(HOME, name).tag(CSI, "kubernetes-azure-dd");
    let [ours, theirs, _] = ["ours", "theirs", "loose"].map(|name| add(volume(name)));
    court.cloud.add(volume("later"));
    add(Resource::vm(HOME, "a")
        .tag(OURS, "owned")
        .uses(ours.as_str()));
    add(Resource::vm(HOME, "b")
        .tag(THEIRS, "owned")
        .uses(theirs.as_str()));
    assert_eq!(
        court.search(Role::GUEST_SEARCH).await.unwrap(),
        ["loose PossiblyGuest", "ours AttachedVolume"]
    );

    let adapter = Azure::new(court.cloud.arm.clone());
    let owner = Owner::new(&court.cluster, &court.neighbours);
    let survey = adapter.survey(&owner, &[]).await;
    let attached = Vec::from_iter(survey.volumes.into_iter().map(|it| it.id));
    assert_eq!(
        [attached, survey.made_by_guest],
        [[ours.clone().into()], [ours.into()]]
    );

    // After a clean-up that succeeded, only what is surely the guest's is worth naming.
    let guest_cleanup = GuestCleanup::Succeeded;
    let owner = owner.with(Consent {
        guest_cleanup,
        ..Consent::default()
    });
    let home = court.cloud.id(Resource::group(HOME));
    let search = Claim {
        id: home.resource("downshift/search", "a").unwrap().into(),
        role: Role::GUEST_SEARCH,
        holder: "a test".into(),
        since: None,
        found_through: None,
    };
    assert!(
        matches!(adapter.inspect(&owner, &search).await, Sighting::Listed(found) if found.len() == 1)
    );
}

#[tokio::test]
async fn a_machine_that_is_older_than_its_cluster_holds_it() {
    let mut court = Court::in_group(HOME);
    court.cluster.created = Some(jiff::Timestamp::now());
    let day = std::time::Duration::from_secs(86_400);
    let is_held = async || {
        let owner = Owner::new(&court.cluster, []);
        let survey = Azure::new(court.cloud.arm.clone())
            .survey(&owner, &[])
            .await;
        survey.hold().is_some()
    };
    court
        .cloud
        .add(Resource::vm(HOME, "theirs").tag(THEIRS, "owned").aged(day));
    assert!(!is_held().await);
    court
        .cloud
        .add(Resource::vm(HOME, "ours").tag(OURS, "owned").aged(day));
    assert!(is_held().await);
}

#[tokio::test]
async fn a_clusters_machines_in_another_group_show_that_its_own_was_mistyped() {
    let court = Court::in_group(HOME);
    let adapter = Azure::new(court.cloud.arm.clone());
    let misplaced = async || adapter.misplaced(&court.cluster).await.unwrap();
    court.cloud.add(Resource::vm(HOME, "a").tag(OURS, "owned"));
    court
        .cloud
        .add(Resource::vm("far", "b").tag(THEIRS, "owned"));
    assert_eq!(misplaced().await, None);
    let vm = court
        .cloud
        .add(Resource::vm("customers", "c").tag(OURS, "owned"));
    assert_eq!(misplaced().await, Some(vm.group_id()));
}

#[tokio::test]
async fn what_a_search_finds_is_as_young_as_it_is_and_not_as_old_as_its_cluster() {
    let court = Court::in_group(HOME);
    let vm = Resource::vm(HOME, "a").aged(std::time::Duration::ZERO);
    court.cloud.add(vm.tag(OURS, "owned"));
    let home = court.cloud.id(Resource::group(HOME));
    let search = home.resource(types::MACHINE_SEARCH, "demo-x7k2p").unwrap();
    let long_ago = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24);
    let search = Claim::new(search, Role::MACHINE_SEARCH, "a test", Some(long_ago));
    let (azure, owner) = (
        Azure::new(court.cloud.arm.clone()),
        Owner::new(&court.cluster, []),
    );
    let Sighting::Listed(found) = azure.inspect(&owner, &search).await else {
        panic!("the search failed");
    };
    assert!(found[0].since > search.since, "{found:?}");
}
