//! The roles in the manual hold exactly the actions that the requests take.

use std::collections::BTreeSet;

use downshift_core::azure::{ArmId, AzureSite, role_assignment, types};
use downshift_core::cloud::{Consent, Inspection, Owner};
use downshift_core::model::{ClusterName, Identity, Platform};
use downshift_core::resource::{CloudId, Resource as Claim, Role};
use downshift_emulator::{self as emulator, Fault, JournalEntry, Method, Resource, When};
use futures::future::join_all;
use serde_json::Value;

use super::cloud::{Cloud, STILL_HOLDS};
use super::sweep_groups::ingress_role;
use super::sweep_world::{DEAD, World};
use crate::Azure;

const HOME: &str = "demo-demo-x7k2p";
const PROVIDERS: &str = "sigs.k8s.io_cluster-api-provider-azure_cluster_demo-x7k2p";
const GUESTS: &str = "kubernetes.io_cluster_demo-x7k2p";

fn documented(role: &str) -> BTreeSet<String> {
    let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/azure.md");
    let manual = std::fs::read_to_string(manual).unwrap();
    let definition = (manual.split("```"))
        .filter_map(|block| serde_json::from_str::<Value>(block.strip_prefix("json")?).ok())
        .find(|definition| definition["Name"] == role)
        .unwrap();
    let actions = definition["Actions"].as_array().unwrap().iter();
    actions
        .map(|it| it.as_str().unwrap().to_lowercase())
        .collect()
}

/// An action is the path's types, from its last provider on, and then the verb.
fn action(request: &JournalEntry) -> String {
    let path = request.path.to_lowercase();
    let segments: Vec<_> = path.split('/').skip(1).collect();
    let mut parts = vec!["microsoft.resources"];
    for pair in segments.chunks(2) {
        match pair {
            ["providers", namespace] => parts = vec![namespace],
            _ => parts.push(pair[0]),
        }
    }
    parts.push(if request.method == Method::DELETE {
        "delete"
    } else {
        "read"
    });
    parts.join("/")
}

fn taken(cloud: &Cloud) -> BTreeSet<String> {
    cloud.azure.journal().iter().map(action).collect()
}

fn address(record: &ArmId) -> &'static str {
    match record.as_str().contains("/AAAA/") {
        true => "2001:db8::1",
        false => "203.0.113.9",
    }
}

fn zones(cloud: &Cloud) -> [ArmId; 2] {
    [types::PUBLIC_ZONE, types::PRIVATE_ZONE]
        .map(|kind| cloud.id(Resource::generic("zones", kind, "example.test")))
}

/// Looks and deletes as the loop does, until each is gone.
async fn clear(cloud: &Cloud, resources: Vec<(Role, ArmId)>) {
    let home = cloud.azure.group_id(HOME).parse().unwrap();
    let cluster = Identity {
        uid: Some("uid".into()),
        infra_id: "demo-x7k2p".into(),
        cluster_id: "id".into(),
        platform: Platform::Azure,
        base_domain: "example.test".into(),
        location: AzureSite {
            zones: zones(cloud).to_vec(),
            ..AzureSite::in_group(home)
        }
        .into(),
        ..Identity::named(ClusterName::new("clusters", "demo"))
    };
    let owner = Owner::new(&cluster, &[]).with(Consent {
        guest_data: true,
        ..Consent::default()
    });
    let azure = Azure::new(cloud.arm.clone());
    let clear_one = async |(role, id): (Role, ArmId)| {
        let claim = Claim {
            id: id.clone().into(),
            role,
            holder: "a test".into(),
            since: None,
            found_through: (role == Role::WILDCARD).then(|| CloudId::Opaque(address(&id).into())),
        };
        for _ in 0..2 {
            if let Inspection::Ours(owned, _) =
                downshift_core::cloud::inspect(&azure, &owner, &claim).await
            {
                downshift_core::cloud::delete(&azure, owned, STILL_HOLDS).await;
            }
        }
        assert!(!cloud.exists(&id), "{id}");
    };
    join_all(resources.into_iter().map(clear_one)).await;
}

#[tokio::test]
async fn the_unstick_role_is_what_finishing_a_deletion_takes() {
    let cloud = Cloud::new();
    cloud.azure.configure(|it| it.retry_after = Some(0));
    cloud.arm.check_access(cloud.azure.id()).await.unwrap();
    let tagged = |kind, tag| cloud.add(Resource::generic(HOME, kind, "a").tag(tag, "owned"));
    let zone = cloud.add(Resource::private_dns_zone(HOME, "demo.hypershift.local"));
    let link = cloud.add(Resource::vnet_link(
        zone.as_str(),
        "private-router-vnet-link",
    ));
    let service = Resource::private_link_service("management", "pls-id");
    let service = cloud.add(service.tag("kubernetes.io_cluster_demo", "owned"));
    cloud.add(Resource::endpoint_connection(service.as_str(), "old"));
    let endpoint = cloud.add(Resource::private_endpoint(HOME, "private-router-pe"));
    let snapshot = Resource::generic(HOME, types::SNAPSHOT, "a").tag(GUESTS, "owned");
    let snapshot = snapshot.tag("source_volume_id", "pvc-1");
    let search = cloud.id(Resource::generic(HOME, "downshift/guestResources", "a"));
    let mut resources = vec![
        (Role::VM, tagged(types::VM, PROVIDERS)),
        (Role::DISK, tagged(types::DISK, PROVIDERS)),
        (Role::NIC, tagged(types::NIC, PROVIDERS)),
        (Role::PUBLIC_IP, tagged(types::PUBLIC_IP, PROVIDERS)),
        (
            Role::AVAILABILITY_SET,
            tagged(types::AVAILABILITY_SET, PROVIDERS),
        ),
        (Role::GUEST_SEARCH, search),
        (Role::GUEST, tagged(types::LOAD_BALANCER, GUESTS)),
        (Role::GUEST, cloud.add(snapshot)),
        (Role::GUEST, tagged(types::STORAGE_ACCOUNT, GUESTS)),
        (Role::PRIVATE_ENDPOINT, endpoint),
        (Role::PRIVATE_ZONE_LINK, link),
        (Role::PRIVATE_LINK_SERVICE, service),
    ];
    for zone in zones(&cloud) {
        cloud.add(Resource::with_id(zone.as_str()));
        for (kind, list, field) in [
            ("A", "ARecords", "ipv4Address"),
            ("AAAA", "AAAARecords", "ipv6Address"),
        ] {
            let id = zone.child(kind, "*.apps.demo").unwrap();
            let values = serde_json::json!([{ field: address(&id) }]);
            let record = Resource::with_id(id.as_str()).property(list, values);
            resources.push((Role::WILDCARD, cloud.add(record)));
        }
    }
    // Only a deletion that leaves its resource behind has its operation read.
    for kind in [types::VM, types::DISK] {
        cloud
            .azure
            .inject(When::delete(kind).times(1), Fault::OperationLies);
    }
    clear(&cloud, resources).await;
    clear(&cloud, vec![(Role::PRIVATE_ZONE, zone)]).await;
    // For a cluster whose spec names no zone.
    let zones = cloud.arm.list_of_type(cloud.azure.id(), types::PUBLIC_ZONE);
    assert_eq!(zones.await.unwrap().len(), 1);
    assert_eq!(taken(&cloud), documented("downshift unstick"));
}

#[tokio::test]
async fn the_destroy_role_is_what_infrastructure_and_sweeps_add() {
    let world = World::new();
    let cloud = &world.cloud;
    cloud.azure.configure(|it| it.retry_after = Some(0));
    let dns = world.zone.group_id();
    let name = role_assignment("demo-x7k2p", "ingress", &dns);
    let ingress = cloud.azure.principal("ingress");
    let role = emulator::Role::Contributor;
    let role = Resource::role_assignment(dns.as_str(), name.name(), &ingress, role);
    let resources = vec![
        (
            Role::NAMED,
            cloud.add(Resource::vnet(HOME, "demo-demo-x7k2p")),
        ),
        (
            Role::NAMED,
            cloud.add(Resource::nsg(HOME, "demo-demo-x7k2p-nsg")),
        ),
        (
            Role::DERIVED_GROUP,
            cloud.add(Resource::group("demo-nsg-demo-x7k2p")),
        ),
        (Role::ROLE_ASSIGNMENT, cloud.add(role)),
    ];
    cloud.add(Resource::generic(
        "demo-nsg-demo-x7k2p",
        types::IDENTITY,
        "a",
    ));
    clear(cloud, resources).await;

    world.orphan(DEAD, DEAD);
    ingress_role(&world, DEAD);
    for (record_type, host) in [("AAAA", "oauth"), ("CNAME", "ignition")] {
        let id = format!("{}/{record_type}/{host}-{DEAD}", world.zone);
        cloud.add(Resource::with_id(id));
    }
    let mut sweep = world.prepare().await;
    let stop = super::sweep_world::stop();
    assert!(sweep.groups(&stop).await.succeeded() && sweep.dns(&stop).await.succeeded());
    let added = &taken(cloud) - &documented("downshift unstick");
    let (reads, mut deletes): (BTreeSet<_>, _) =
        added.into_iter().partition(|it| it.ends_with("/read"));
    assert!(!reads.is_empty());
    deletes.insert("*/read".to_owned());
    assert_eq!(deletes, documented("downshift destroy"));
}

#[tokio::test]
async fn a_role_on_the_group_is_enough_for_a_storage_account() {
    let cloud = Cloud::new();
    let account = cloud.add(Resource::storage_account(HOME, "registry"));
    cloud.azure.revoke(&cloud.caller);
    let group = account.group_id();
    (cloud.azure).grant(&cloud.caller, emulator::Role::Contributor, group.as_str());
    assert_eq!(
        cloud
            .arm
            .delete_and_confirm(&account, None, STILL_HOLDS)
            .await,
        Ok(())
    );
}

#[tokio::test]
async fn a_sweep_keeps_a_group_of_which_its_role_sees_only_a_part() {
    let world = World::new();
    let cloud = &world.cloud;
    let [group, _, seen_whole] = world.orphan(DEAD, DEAD).groups;
    let vault = Resource::generic(group.name(), "Microsoft.KeyVault/vaults", "etcd");
    let vault = cloud.add(vault.tag("DO-NOT-DELETE", ""));
    cloud.azure.revoke(&cloud.caller);
    let role = emulator::Role::Custom(&["Microsoft.Compute", "Microsoft.Network"]);
    let subscription = format!("/subscriptions/{}", cloud.azure.id());
    cloud.azure.grant(&cloud.caller, role, &subscription);
    // What it sees of one group says nothing of the next.
    (cloud.azure).grant(&cloud.caller, emulator::Role::Reader, seen_whole.as_str());
    (cloud
        .arm
        .require_sight(&seen_whole, crate::arm::Sought::All)
        .await)
        .unwrap();

    let phase = (world.prepare().await)
        .groups(&super::sweep_world::stop())
        .await;
    assert!(cloud.exists(&vault));
    assert!(format!("{phase:?}").contains("add */read"), "{phase:?}");
}
