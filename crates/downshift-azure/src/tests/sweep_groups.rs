use std::time::Duration;

use downshift_core::azure::sweep::{Keep, Patterns};
use downshift_core::azure::{ArmId, role_assignment};
use downshift_emulator::{ArmError, Fault, LockLevel, Resource, Role, When};
use jiff::Timestamp;

use super::sweep_world::*;
use crate::sweep::{Ending, Outcome, Phase};

pub fn ingress_role(world: &World, infra_id: &str) -> ArmId {
    let group = world.zone.group_id();
    let name = role_assignment(infra_id, "ingress", &group);
    let ingress = world.cloud.azure.principal("ingress");
    world.cloud.add(Resource::role_assignment(
        group.as_str(),
        name.name(),
        &ingress,
        Role::Contributor,
    ))
}

#[tokio::test]
async fn hazard_an_orphan_goes_in_dependency_order_with_its_role_and_records() {
    let world = World::new();
    world
        .cloud
        .azure
        .configure(|settings| settings.latency.group = Duration::from_millis(300));
    let infra_id = format!("{DEAD}-hw2zq");
    let dead = world.orphan(DEAD, &infra_id);
    let [dead_role, live_role] = [&infra_id, LIVE].map(|infra_id| ingress_role(&world, infra_id));
    let (groups, dns) = world.sweep().await;

    assert!(groups.succeeded() && dns.succeeded());
    let order: Vec<ArmId> = world
        .cloud
        .deletes()
        .iter()
        .map(|d| d.path.parse().unwrap())
        .collect();
    assert_eq!(
        (&order[0], &order[1..4], order.len()),
        (&dead_role, &dead.groups[..], 7)
    );
    assert_eq!(
        (world.surviving(&order), world.surviving(&[live_role])),
        (0, 1)
    );
    assert_eq!(
        world.fleet.0.lock().settled,
        groups.items.len() + dns.items.len()
    );
    let json = serde_json::to_value(&groups).unwrap();
    assert_eq!(json["items"][0]["reason"]["code"], "UsedByCluster");
    assert_eq!(json["items"][3]["outcome"], "Deleted");
    assert!(groups.items[3].started < groups.items[3].ended);
}

#[tokio::test]
async fn a_dry_run_predicts_the_real_one_and_writes_nothing() {
    let mut world = World::new();
    world.orphan(DEAD, DEAD);
    ingress_role(&world, DEAD);
    let with = |(groups, dns): (Phase, Phase), outcome| {
        let items = groups.items.into_iter().chain(dns.items);
        Vec::from_iter(
            items
                .filter(|item| item.outcome == outcome)
                .map(|item| item.id.to_lowercase()),
        )
    };
    world.settings.dry_run = true;
    let predicted = with(world.sweep().await, Outcome::WouldDelete);
    assert!(world.cloud.deletes().is_empty() && world.fleet.0.lock().ever_in_ledger.is_empty());
    world.settings.dry_run = false;
    assert_eq!(
        (predicted.len(), predicted),
        (7, with(world.sweep().await, Outcome::Deleted))
    );
}

#[tokio::test]
async fn only_a_dry_run_may_assume_that_a_cluster_is_gone() {
    for dry_run in [true, false] {
        let mut world = World::new();
        world.settings.dry_run = dry_run;
        let stale = world.live(DEAD, DEAD);
        let mut sweep = world.prepare().await;
        sweep.assume_destroyed(std::slice::from_ref(&stale.owner), &stale.groups);
        let dns = sweep.dns(&stop()).await;
        assert_eq!(
            outcome(&dns, &stale.records[0]) == &Outcome::WouldDelete,
            dry_run
        );
        assert_eq!(world.surviving(&stale.records), 3);
    }
}

#[tokio::test]
async fn hazard_name_and_age_are_not_enough() {
    let mut world = World::new();
    let group = |n: u8| world.old_group(&format!("kms-000000000{n}-kms-000000000{n}"));
    let [
        borrowed,
        young,
        ageless,
        tagged,
        locked,
        managed,
        listed,
        abandoned,
    ] = [0, 1, 2, 3, 4, 5, 6, 7].map(group);
    let sibling = world.old_group("KMS-1111111111-kms-1111111111");
    let stuck = world.orphan(DEAD, DEAD);
    let mut owner = stuck.owner.clone();
    (owner.namespace, owner.deleting) = ("elsewhere".into(), true);
    owner.groups[1] = borrowed.clone();
    world.fleet.0.lock().clusters.push(owner);
    let manager =
        |name| Resource::generic("apps", "Microsoft.ContainerService/managedClusters", name);
    world.change(&young, |group| group.created(Timestamp::now()));
    world.change(&ageless, |group| group.created(None));
    world.change(&tagged, |group| group.tag("do-not-delete", ""));
    let disk = world.cloud.add(Resource::disk(locked.name(), "d"));
    world.cloud.add(Resource::lock(
        disk.as_str(),
        "keep",
        LockLevel::CanNotDelete,
    ));
    let (present, absent) = (
        world.cloud.add(manager("here")),
        world.cloud.id(manager("gone")),
    );
    world.change(&managed, |group| group.managed_by(present.as_str()));
    world.change(&abandoned, |group| group.managed_by(absent.as_str()));
    let network = world.old_group("kms-0000000003-vnet-kms-0000000003");
    world.settings.keep_groups = vec![listed.name().to_uppercase()];

    let (phase, _) = world.sweep().await;
    let code = |id| serde_json::to_value(reason(&phase, id)).unwrap()["code"].clone();
    for (id, expected) in [
        (&borrowed, "UsedByCluster"),
        (&stuck.groups[1], "UsedByCluster"),
        (&sibling, "SharesKeyWithCluster"),
        (&young, "TooYoung"),
        (&ageless, "UnknownAge"),
        (&tagged, "Protected"),
        (&network, "NeededByGroup"),
        (&locked, "Locked"),
        (&managed, "Managed"),
        (&listed, "KeepListed"),
    ] {
        assert_eq!(code(id), expected);
    }
    assert!(phase.succeeded());
    assert_eq!(
        (
            outcome(&phase, &abandoned),
            world.cloud.azure.removals().len()
        ),
        (&Outcome::Deleted, 1)
    );
}

#[tokio::test]
async fn hazard_groups_without_a_suffix_or_with_a_cut_hash_are_swept() {
    let world = World::new();
    let cut = world.orphan("external-oidc-ea334332a2", "external-oidc-ea33433-dx4l4");
    let bare = world.orphan(DEAD, DEAD);
    world.sweep().await;
    assert_eq!(
        world.surviving(&[cut.groups, cut.records, bare.groups, bare.records].concat()),
        0
    );
}

#[tokio::test]
async fn guests_stay_until_their_management_cluster_is_confirmed_gone() {
    let world = World::new();
    let management = world.orphan("dddddddddd-mgmt", "dddddddddd-mgmt");
    let guest = world.orphan(DEAD, DEAD);
    let fault = world.cloud.azure.inject(
        When::delete("-mgmt"),
        ArmError::DenyAssignmentAuthorizationFailed,
    );
    let (groups, _) = world.sweep().await;
    assert!(!groups.succeeded());
    assert!(matches!(
        reason(&groups, &guest.groups[0]),
        Keep::ManagementGroupSurvives { .. }
    ));
    assert_eq!(
        Vec::from_iter(world.fleet.0.lock().ever_in_ledger.clone()),
        management.groups[..1]
    );
    assert_eq!(
        world.surviving(&[guest.groups.clone(), guest.records].concat()),
        6
    );

    fault.lift();
    assert!(world.sweep().await.0.succeeded());
    assert_eq!(
        world.surviving(&[guest.groups, management.groups].concat()),
        0
    );
}

#[tokio::test]
async fn hazard_a_deletion_that_rolls_back_or_lies_is_reported_and_keeps_the_records() {
    for fault in [
        Fault::OperationFails(ArmError::ResourceGroupDeletionBlocked),
        Fault::OperationLies,
    ] {
        let world = World::new();
        let dead = world.orphan(DEAD, DEAD);
        world.cloud.azure.inject(When::delete("-vnet-"), fault);
        let (groups, dns) = world.sweep().await;
        assert!(matches!(
            outcome(&groups, &dead.groups[1]),
            Outcome::Left { .. }
        ));
        assert!(matches!(
            reason(&groups, &dead.groups[2]),
            Keep::NeededByGroup { .. }
        ));
        assert!(matches!(
            reason(&dns, &dead.records[0]),
            Keep::SharesKeyWithGroup { .. }
        ));
        assert_eq!(
            Vec::from_iter(world.fleet.0.lock().ledger.clone()),
            dead.groups[1..2]
        );
    }
}

#[tokio::test]
async fn a_group_pinned_by_an_unrelated_orphan_gets_a_second_try() {
    let mut world = World::new();
    world.settings.patterns = Patterns::new(None, &["ci-.*".into()], None).unwrap();
    let ids = ["ci-network", "ci-machines"].map(|name| world.old_group(name));
    let vnet = world.cloud.add(Resource::vnet("ci-network", "v"));
    let subnet = world.cloud.add(Resource::subnet(vnet.as_str(), "s"));
    world
        .cloud
        .add(Resource::nic("ci-machines", "n").uses(subnet.as_str()));
    world.cloud.azure.inject(
        When::delete("ci-machines"),
        Fault::Delay(Duration::from_secs(1)),
    );
    let (groups, dns) = world.sweep().await;
    assert!(groups.succeeded() && matches!(dns.ending, Ending::Skipped { .. }));
    assert_eq!(world.surviving(&ids), 0);
}

#[tokio::test]
async fn a_role_that_cannot_be_removed_stays_in_the_ledger() {
    let world = World::new();
    let (dead, role) = (world.orphan(DEAD, DEAD), ingress_role(&world, DEAD));
    world.cloud.azure.inject(
        When::delete("roleAssignments"),
        ArmError::AuthorizationFailed,
    );
    assert!(!world.sweep().await.0.succeeded());
    assert_eq!(world.surviving(&dead.groups), 0);
    assert_eq!(Vec::from_iter(world.fleet.0.lock().ledger.clone()), [role]);
}

#[tokio::test]
async fn a_failed_sweep_keeps_what_an_earlier_one_left_in_the_ledger() {
    let world = World::new();
    let group = world.orphan(DEAD, DEAD).groups[0].clone();
    world.fleet.0.lock().ledger.insert(group.clone());
    world.fleet.0.lock().ledger_is_down = true;
    assert!(failure(&world.sweep().await.0).contains("ledger"));
    assert!(world.fleet.0.lock().ledger.contains(&group));
}

#[tokio::test]
async fn no_ledger_write_no_deletion() {
    let world = World::new();
    world.orphan(DEAD, DEAD);
    world.fleet.0.lock().ledger_is_down = true;
    assert!(failure(&world.sweep().await.0).contains("ledger"));
    assert!(world.cloud.deletes().is_empty());
}

#[tokio::test]
async fn one_endless_deletion_holds_up_no_other_and_the_ending_is_honest() {
    let world = World::new();
    let stuck = world.orphan(DEAD, DEAD);
    let other = world.orphan("kms-eeeeeeeeee", "kms-eeeeeeeeee");
    world
        .cloud
        .azure
        .inject(When::delete(DEAD), Fault::OperationNeverEnds);
    let mut stop = stop();
    let cancel_when_the_other_is_gone = async {
        while world.surviving(&other.groups) > 0 {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        stop.cancel.cancel();
    };
    let mut sweep = world.prepare().await;
    let (phase, ()) = tokio::join!(sweep.groups(&stop), cancel_when_the_other_is_gone);
    assert_eq!(phase.ending, Ending::Cancelled);
    assert!(
        stuck
            .groups
            .iter()
            .all(|id| matches!(outcome(&phase, id), Outcome::Left { .. }))
    );
    assert!(world.fleet.0.lock().ledger.contains(&stuck.groups[0]));

    // A group in `Deleting` can come back, so its records stay.
    stop.cancel = Default::default();
    sweep.dns(&stop).await;
    assert_eq!(
        (
            world.surviving(&stuck.records),
            world.surviving(&other.records)
        ),
        (3, 0)
    );
    stop.deadline = tokio::time::Instant::now() + Duration::from_millis(300);
    assert_eq!(sweep.groups(&stop).await.ending, Ending::OutOfTime);
}

#[tokio::test]
async fn a_cluster_that_appears_midway_keeps_what_is_left() {
    let mut world = World::new();
    world.settings.recheck_after = Duration::ZERO;
    let dead = world.orphan(DEAD, DEAD);
    let (fleet, owner) = (world.fleet.clone(), dead.owner.clone());
    world
        .cloud
        .azure
        .after(When::delete(DEAD).times(1), move || {
            fleet.0.lock().clusters.push(owner.clone())
        });
    let (groups, _) = world.sweep().await;
    assert!(matches!(
        reason(&groups, &dead.groups[1]),
        Keep::UsedByCluster { .. }
    ));
    assert_eq!(world.cloud.deletes().len(), 1);
}

#[tokio::test]
async fn hazard_a_group_of_unknown_age_is_kept_and_reported() {
    let world = World::new();
    let dead = world.orphan(DEAD, DEAD);
    world.change(&dead.groups[0], |group| group.created(None));
    let (groups, _) = world.sweep().await;
    assert_eq!(reason(&groups, &dead.groups[0]), &Keep::UnknownAge);
    assert!(world.cloud.deletes().is_empty());
}
