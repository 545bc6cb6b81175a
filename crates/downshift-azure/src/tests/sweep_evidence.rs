//! Sweeps fail closed when what they are told is missing or cannot be believed.

use std::time::Duration;

use downshift_emulator::{ArmError, Fault, Role, When};

use super::cloud::connect;
use super::sweep_world::*;

/// A world with something for each phase to delete.
fn tempting() -> World {
    let world = World::new();
    world.orphan(DEAD, DEAD);
    world.records("kms-eeeeeeeeee");
    world
}

fn group_lists() -> When {
    When::list("/resourcegroups")
}

fn hide(groups: &[downshift_core::azure::ArmId]) -> Fault {
    Fault::Hide(groups.iter().map(|id| id.name().into()).collect())
}

#[tokio::test]
async fn hazard_an_unreadable_list_of_clusters_deletes_nothing() {
    for allow_no_clusters in [false, true] {
        let mut world = tempting();
        world.settings.allow_no_clusters = allow_no_clusters;
        world.fleet.0.lock().unreadable = true;
        world
            .assert_fails_closed("cannot list the HostedClusters")
            .await;
    }
}

#[tokio::test]
async fn no_cluster_of_this_subscription() {
    let mut world = tempting();
    world.fleet.0.lock().clusters[0].subscription = Some("another".into());
    world.assert_fails_closed("--allow-no-clusters").await;
    world.settings.allow_no_clusters = true;
    let (groups, dns) = world.sweep().await;
    assert!(groups.succeeded() && dns.succeeded());
    assert_eq!(world.cloud.deletes().len(), 9);
}

#[tokio::test]
async fn hazard_a_subscription_that_this_run_emptied_is_still_swept() {
    let world = World::new();
    let mut sweep = world.prepare().await;
    let destroyed = world.fleet.0.lock().clusters.remove(0);
    destroyed
        .groups
        .iter()
        .for_each(|id| assert!(world.cloud.azure.remove(id.as_str())));
    assert!(sweep.dns(&stop()).await.succeeded());
    assert_eq!(world.cloud.deletes().len(), 3);
}

#[tokio::test]
async fn hazard_a_list_of_groups_that_fails_on_any_page_fails_both_sweeps() {
    for page in [1, 3] {
        let world = tempting();
        world
            .cloud
            .azure
            .configure(|settings| settings.page_size = 3);
        world
            .cloud
            .azure
            .inject(group_lists().page(page), ArmError::AuthorizationFailed);
        world
            .assert_fails_closed("cannot list the resource groups")
            .await;
    }
}

#[tokio::test]
async fn hazard_a_partial_list_of_groups_is_not_believed() {
    for hides_zone_group in [false, true] {
        let world = tempting();
        let live = world.fleet.0.lock().clusters[0].groups[1].clone();
        let hidden = if hides_zone_group {
            world.zone.group_id()
        } else {
            live
        };
        world.cloud.azure.inject(group_lists(), hide(&[hidden]));
        world.assert_fails_closed("not credible").await;
    }
}

#[tokio::test]
async fn a_list_that_hides_a_management_cluster() {
    let world = tempting();
    let management = world.old_group("dddddddddd-mgmt-dddddddddd-mgmt");
    world.cloud.azure.inject(group_lists(), hide(&[management]));
    world.assert_fails_closed("not credible").await;
}

#[tokio::test]
async fn a_list_that_hides_a_cluster_known_only_by_its_records_or_an_earlier_list() {
    for (infra_id, honest_lists) in [(DEAD, 0), ("oauth-lb-dddddddddd-hw2zq", 1)] {
        let world = World::new();
        let unseen = world.orphan(DEAD, infra_id);
        world
            .cloud
            .azure
            .inject(group_lists().skip(honest_lists), hide(&unseen.groups));
        assert!(failure(&world.prepare().await.dns(&stop()).await).contains("not credible"));
        assert!(world.cloud.deletes().is_empty());
    }
}

#[tokio::test]
async fn a_caller_that_reads_only_part_of_the_subscription() {
    let mut world = tempting();
    let azure = &world.cloud.azure;
    let partial = azure.principal("partial");
    let mut groups = world.fleet.0.lock().clusters[0].groups.clone();
    groups.push(world.zone.group_id());
    groups
        .iter()
        .for_each(|id| drop(azure.grant(&partial, Role::Owner, id.as_str())));
    world.cloud.arm = connect(azure, &partial, &[]);
    world
        .assert_fails_closed("cannot read all of subscription")
        .await;
}

#[tokio::test]
async fn evidence_that_fails_midway_stops_further_deletions() {
    let mut world = tempting();
    world.settings.recheck_after = Duration::ZERO;
    let fleet = world.fleet.clone();
    world
        .cloud
        .azure
        .after(When::delete(DEAD), move || fleet.0.lock().unreadable = true);
    assert!(failure(&world.sweep().await.0).contains("HostedClusters"));
    assert_eq!(world.cloud.deletes().len(), 1);
}

#[tokio::test]
async fn a_list_that_lags_behind_our_own_deletions_keeps_nothing() {
    let world = tempting();
    world.cloud.azure.inject(group_lists(), Fault::KeepDeleted);
    world.sweep().await;
    assert_eq!(world.cloud.deletes().len(), 9);
}
