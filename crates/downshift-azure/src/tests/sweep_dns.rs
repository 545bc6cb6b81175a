use downshift_core::approval::Reach;
use downshift_core::azure::sweep::{Keep, Owner};
use downshift_emulator::{ArmError, Record, Resource, When};

use super::sweep_world::*;
use crate::sweep::{Fleet, Outcome, Phase, Sweep, remove_cluster_records, zone_id};

#[tokio::test]
async fn a_group_of_any_name_protects_its_keys_records() {
    let world = World::new();
    let records = world.records(DEAD);
    world.old_group("Unheard_ofDDDDDDDDDDshape");
    let (_, dns) = world.sweep().await;
    assert!(
        records
            .iter()
            .all(|id| matches!(reason(&dns, id), Keep::SharesKeyWithGroup { .. }))
    );
}

#[tokio::test]
async fn an_ownership_record_protects_and_a_missing_one_does_not() {
    let world = World::new();
    let [api, _, wildcard] = world.records(DEAD);
    let txt = world.ownership(&format!("api-{DEAD}"), &format!("clusters-{LIVE}"));
    let stray = world.ownership(&format!("oauth-{DEAD}"), "clusters-gone");
    let (_, dns) = world.sweep().await;
    assert!(matches!(
        reason(&dns, &api),
        Keep::ClaimedByNamespace { .. }
    ));
    assert_eq!(
        (
            world.surviving(&[api, txt]),
            world.surviving(&[wildcard, stray])
        ),
        (2, 0)
    );
}

#[tokio::test]
async fn hazard_a_cluster_created_while_the_records_are_read_keeps_them() {
    let world = World::new();
    let records = world.records(DEAD);
    let fleet = world.fleet.clone();
    let newcomer = Owner {
        name: DEAD.into(),
        ..Owner::default()
    };
    world.cloud.azure.after(When::list("/recordsets"), move || {
        fleet.0.lock().clusters.push(newcomer.clone())
    });
    assert!(world.sweep().await.1.succeeded());
    assert_eq!(world.surviving(&records), 3);
}

#[tokio::test]
async fn hazard_a_record_rewritten_since_the_listing_stays_with_its_ownership_record() {
    let world = World::new();
    let [api, txt, wildcard] = world.records(DEAD);
    let (azure, id) = (world.cloud.azure.clone(), api.to_string());
    world.cloud.azure.after(When::list("/recordsets"), move || {
        assert!(azure.rewrite(&id, |same| same))
    });
    let (_, dns) = world.sweep().await;
    assert_eq!(
        [reason(&dns, &api), reason(&dns, &txt)],
        [&Keep::Rewritten; 2]
    );
    assert_eq!(
        (world.surviving(&[api, txt]), outcome(&dns, &wildcard)),
        (2, &Outcome::Deleted)
    );
}

#[tokio::test]
async fn hazard_delegations_and_other_peoples_hex_names_are_reported_and_stay() {
    let world = World::new();
    let delegation = world.cloud.add(Resource::record(
        world.zone.as_str(),
        DEAD,
        Record::Ns("ns.example"),
    ));
    let foreign = world.address("build-abcdef0123");
    let (_, dns) = world.sweep().await;
    assert_eq!(reason(&dns, &delegation), &Keep::ZoneStructure);
    assert_eq!(reason(&dns, &foreign), &Keep::NotAClusterRecord);
    assert!(world.cloud.deletes().is_empty());
}

#[tokio::test]
async fn hazard_a_child_zone_is_swept_even_if_its_parent_cannot_be_listed() {
    let mut world = World::new();
    let in_parent = world.records(DEAD);
    world.zone = world
        .cloud
        .add(Resource::dns_zone("child", "sm.ci.example"));
    world.settings.zones.push(world.zone.clone());
    let in_child = world.records(DEAD);
    world
        .cloud
        .azure
        .configure(|settings| settings.page_size = 5);
    world.cloud.azure.inject(
        When::list("/ci.example/recordsets").page(2),
        ArmError::AuthorizationFailed,
    );
    assert!(failure(&world.sweep().await.1).contains("cannot list zone ci.example"));
    assert_eq!(
        (world.surviving(&in_parent), world.surviving(&in_child)),
        (3, 0)
    );
}

#[tokio::test]
async fn hazard_a_failed_deletion_fails_the_phase() {
    let world = World::new();
    let records = world.records(DEAD);
    world
        .cloud
        .azure
        .inject(When::delete("/A/api-"), ArmError::AuthorizationFailed);
    assert!(!world.sweep().await.1.succeeded());
    assert_eq!(world.surviving(&records), 2);
}

#[tokio::test]
async fn a_zone_that_does_not_exist_is_bad_input() {
    let mut world = World::new();
    let zone = |text| zone_id(world.cloud.azure.id(), text);
    assert_eq!(zone("OS4-common/ci.example."), Ok(world.zone.clone()));
    assert!(
        ["ci.example", "g/", "/z", "g/z/A/x"]
            .into_iter()
            .all(|text| zone(text).is_err())
    );
    world
        .settings
        .zones
        .push(zone("os4-common/typo.example").unwrap());
    let error = Sweep::prepare(&world.cloud.arm, &world.settings, &world.fleet)
        .await
        .err()
        .unwrap();
    assert!(
        error
            .to_string()
            .starts_with("there is no DNS zone typo.example in group os4-common")
    );
}

async fn destroy(world: &World, cluster: &Owner, dry_run: bool) -> Phase {
    let (arm, zones) = (&world.cloud.arm, &world.settings.zones);
    sendable(remove_cluster_records(
        arm,
        zones,
        cluster,
        &[],
        &|| Box::pin(world.fleet.clusters()),
        if dry_run { Reach::DryRun } else { Reach::All },
        &stop(),
    ))
    .await
}

#[tokio::test]
async fn a_destroyed_cluster_takes_exactly_its_own_records() {
    let world = World::new();
    let demo = world.live("demo", "demo-x7k2p");
    let others = [
        world.records("demo2"),
        world.records("my-demo"),
        world.records("demo.sub"),
    ]
    .concat();
    let taken_over = [
        world.address("oauth-demo"),
        world.ownership("oauth-demo", "team-demo"),
    ];

    let preview = destroy(&world, &demo.owner, true).await;
    assert_eq!(outcome(&preview, &demo.records[0]), &Outcome::WouldDelete);
    // No ingress has put its name on this one.
    assert_eq!(reason(&preview, &demo.records[2]), &Keep::NoOwnershipRecord);
    // Now the listed cluster is one re-created under the same name.
    let phase = destroy(&world, &demo.owner, false).await;
    assert!(matches!(
        reason(&phase, &demo.records[0]),
        Keep::UsedByCluster { .. }
    ));
    world.fleet.0.lock().clusters.pop();
    world.fleet.0.lock().unreadable = true;
    assert!(!destroy(&world, &demo.owner, false).await.succeeded());
    assert!(world.cloud.deletes().is_empty());

    world.fleet.0.lock().unreadable = false;
    assert!(destroy(&world, &demo.owner, false).await.succeeded());
    assert_eq!(
        [&demo.records[..], &others, &taken_over].map(|ids| world.surviving(ids)),
        [1, 9, 2]
    );
}
