//! Private link services, which lie outside their cluster's groups.

use crate::sweep::Outcome;
use downshift_core::azure::{ArmId, types};
use downshift_emulator::Resource;
use jiff::Timestamp;
use serde_json::json;

use super::sweep_groups::ingress_role;
use super::sweep_world::*;

fn service(world: &World, home: &str, cluster: &str) -> ArmId {
    let service = Resource::generic(home, types::PRIVATE_LINK_SERVICE, &format!("pls-{cluster}"))
        .tag(format!("kubernetes.io_cluster_{cluster}"), "owned")
        .tag(
            "hypershift.openshift.io_resource-type",
            "private-link-service",
        );
    world.cloud.add(service.aged(DAY))
}

#[tokio::test]
async fn hazard_an_orphans_ingress_role_and_private_link_service_are_removed() {
    let mut world = World::new();
    let (dead, role) = (world.orphan(DEAD, DEAD), ingress_role(&world, DEAD));
    let own = service(&world, "management", DEAD);
    let endpoint = Resource::generic(dead.groups[0].name(), types::PRIVATE_ENDPOINT, "pe");
    world.cloud.add(endpoint.uses(own.as_str()));
    let earlier = service(&world, "management", "kms-eeeeeeeeee");
    world.cloud.add(
        Resource::endpoint_connection(earlier.as_str(), "old").property(
            "privateLinkServiceConnectionState",
            json!({"status": "Disconnected"}),
        ),
    );
    let doomed = [own, earlier, role];

    world.settings.dry_run = true;
    let (plan, _) = world.sweep().await;
    assert!(
        doomed
            .iter()
            .all(|id| outcome(&plan, id) == &Outcome::WouldDelete)
    );
    assert!(world.cloud.deletes().is_empty());

    world.settings.dry_run = false;
    assert!(world.prepare().await.groups(&stop()).await.succeeded());
    assert_eq!(world.surviving(&doomed), 0);
}

#[tokio::test]
async fn a_service_stays_on_any_sign_of_life() {
    let world = World::new();
    let of = |cluster| service(&world, "management", cluster);
    let (live, sibling) = (of(LIVE), of("kms-1111111111"));
    let (grouped, young, used) = (
        of("kms-000000000a"),
        of("kms-000000000b"),
        of("kms-000000000c"),
    );
    let (foreign, untagged) = (of("production"), of("kms-000000000d"));
    let protected = service(&world, "vault", "kms-000000000e");
    world.old_group("elsewhere-000000000a");
    world.change(&young, |it| it.created(Timestamp::now()));
    world
        .cloud
        .add(Resource::endpoint_connection(used.as_str(), "consumer"));
    world.change(&untagged, |it| {
        it.without_tag("hypershift.openshift.io_resource-type")
    });
    world.change(&protected.group_id(), |it| it.tag("DO-NOT-DELETE", ""));

    let (phase, _) = world.sweep().await;
    for (id, expected) in [
        (&live, "UsedByCluster"),
        (&sibling, "SharesKeyWithCluster"),
        (&grouped, "SharesKeyWithGroup"),
        (&young, "TooYoung"),
        (&used, "Connected"),
        (&protected, "Protected"),
    ] {
        assert_eq!(json!(reason(&phase, id))["code"], expected);
    }
    assert!(phase.items.iter().all(|item| item.id != foreign.as_str()));
    assert!(world.cloud.deletes().is_empty());
}
