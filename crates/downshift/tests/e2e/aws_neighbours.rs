//! What has a cluster's tag on AWS and must outlive it: others' instances, and data.

use std::time::Duration;

use downshift_lab::{
    AssetKind, AwsFault, Cluster, ClusterSpec, Launch, Platform, Scene, wait_until,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::aws::{creds, doomed, id_of, left, torn_down, unstick_late, watch};
use crate::downshift;
use crate::support::{leaked, part};

fn instances(cluster: &Cluster) -> Vec<String> {
    let instances = cluster
        .assets
        .iter()
        .filter(|it| it.kind == AssetKind::Instance);
    instances.map(|it| it.id.clone()).collect()
}

fn ago(minutes: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_mins(minutes)
}

#[test]
fn only_the_clusters_own_nodes_are_terminated_and_none_takes_data_with_it() {
    let scene = Scene::new();
    let cluster = scene.create(doomed("dead").machines(4));
    let [with_data, with_claim, protected, lent] = &instances(&cluster)[..] else {
        panic!("it has four machines")
    };
    for (instance, goes_with_it) in [(with_data, true), (with_claim, false)] {
        scene.redate_in_aws(instance, ago(5));
        scene.attach_in_aws(instance, "/dev/xvdaa", goes_with_it);
    }
    scene.tag_in_aws(protected, "hypershift.openshift.io/do-not-delete", "true");
    scene.tag_in_aws(lent, "kubernetes.io/cluster/other", "shared");
    let customers = &scene.launch_in_aws(&cluster, Launch::ByHand);
    let namesakes = &scene.launch_in_aws(&cluster, Launch::InAnotherVpc);

    let line = format!("unstick dead -n {{ns}} -o json {}", creds(&scene));
    let outcome = watch(&scene, &line, &[&cluster]).wait();

    let (leaks, kept) = (
        leaked(&scene).join(" "),
        part(&outcome, "dead")["kept"].to_string(),
    );
    let fate = |id: &String| match scene.runs_in_aws(id) {
        false => "terminated",
        true if leaks.contains(id) => "in the ledger",
        true if kept.contains(id) => "kept",
        true => "forgotten",
    };
    assert_eq!(
        [with_data, with_claim, protected, lent, customers, namesakes].map(fate),
        [
            "in the ledger",
            "terminated",
            "in the ledger",
            "in the ledger",
            "in the ledger",
            "kept"
        ],
        "{outcome}"
    );
    assert!(
        outcome
            .assert_code(3)
            .stdout
            .contains("--delete-guest-data"),
        "{outcome}"
    );

    let line = format!("leaks settle -n {{ns}} {}", creds(&scene));
    downshift(&scene).run(&line).assert_code(3);
    assert!(scene.runs_in_aws(with_data));
    let outcome = downshift(&scene).run(&format!("{line} --delete-guest-data"));
    assert_eq!(
        [with_data, protected, lent, customers].map(|id| scene.runs_in_aws(id)),
        [false, true, true, true],
        "{outcome}"
    );
}

#[test]
fn nothing_of_a_copy_is_deleted_if_one_node_is_older_or_one_endpoint_newer_than_it() {
    let scene = Scene::new();
    let restored = scene.create(torn_down(ClusterSpec::new("restored")));
    scene.redate_in_aws(&instances(&restored)[1], ago(60));
    let succeeded = scene.create(torn_down(ClusterSpec::new("succeeded").private_link()));
    scene.redate_in_aws(id_of(&succeeded, AssetKind::VpcEndpoint), ago(-60));

    // Without credentials, so that both HostedClusters have gone before AWS is asked.
    unstick_late(&scene, "", &[&restored, &succeeded]).assert_code(3);
    let outcome = downshift(&scene).run(&format!("leaks settle -n {{ns}} {}", creds(&scene)));

    let deleted = scene
        .aws()
        .calls()
        .into_iter()
        .filter(|call| call.is_write());
    let deleted: Vec<_> = deleted.flat_map(|call| call.ids).collect();
    let was_hit = |cluster: &Cluster| cluster.assets.iter().any(|it| deleted.contains(&it.id));
    assert_eq!(
        [&restored, &succeeded].map(was_hit),
        [false; 2],
        "{outcome}"
    );
    assert!(
        outcome.stdout.contains("newer than the cluster's end"),
        "{outcome}"
    );
}

#[test]
fn a_node_that_is_older_than_its_cluster_holds_it_until_that_is_overridden() {
    let scene = Scene::new();
    let cluster = scene.create(doomed("copy"));
    let nodes = instances(&cluster);
    scene.redate_in_aws(&nodes[0], ago(60));
    let running = || nodes.iter().filter(|id| scene.runs_in_aws(id)).count();

    let line = format!("unstick copy -n {{ns}} {}", creds(&scene));
    let held = downshift(&scene).run(&line);
    assert!(
        held.assert_code(1).stdout.contains("--override-hold"),
        "{held}"
    );
    assert_eq!(running(), nodes.len());

    let outcome = watch(&scene, &format!("{line} --override-hold"), &[&cluster]).wait();
    assert_eq!(running(), 0, "{outcome}");
}

#[test]
fn a_security_group_that_another_pool_names_and_what_the_guest_made_are_reported_as_kept() {
    let scene = Scene::new();
    let lender = scene.create(doomed("lender").machines(1));
    let borrower = scene.create(ClusterSpec::new("borrower").on(Platform::Aws).machines(0));
    let group = id_of(&lender, AssetKind::SecurityGroup);
    let named = json!({"spec": {"platform": {"aws": {"securityGroups": [{"id": group}]}}}});
    scene.patch(&borrower.node_pool(0), named);

    let line = format!("unstick lender -n {{ns}} -o json {}", creds(&scene));
    let outcome = watch(&scene, &line, &[&lender]).wait();
    let kept = part(outcome.assert_code(0), "lender")["kept"].to_string();
    assert!(
        left(&lender).contains(&AssetKind::SecurityGroup),
        "{outcome}"
    );
    for words in [
        group,
        "borrower-workers",
        "load balancers and volumes",
        "bucket",
    ] {
        assert!(kept.contains(words), "{words}: {kept}");
    }
}

#[test]
fn a_tag_that_is_added_while_a_deletion_waits_stops_it() {
    let scene = Scene::new();
    let cluster = scene.create(ClusterSpec::new("waiting").on(Platform::Aws).machines(0));
    let group = id_of(&cluster, AssetKind::SecurityGroup);
    scene.aws().set_fault(Some(AwsFault::GroupsInUse));
    let line = format!("unstick waiting -n {{ns}} {}", creds(&scene));
    cluster.delete();
    let running = downshift(&scene).spawn(&line);
    wait_until("the first attempt", || {
        scene.aws().calls().iter().any(|call| call.is_write())
    });

    scene.tag_in_aws(group, "DO-NOT-DELETE", "");
    // Longer than a proof is trusted.
    std::thread::sleep(Duration::from_millis(2100));
    scene.aws().set_fault(None);
    let outcome = running.wait();

    assert!(
        left(&cluster).contains(&AssetKind::SecurityGroup),
        "{outcome}"
    );
    assert!(
        outcome.assert_code(3).stdout.contains("DO-NOT-DELETE"),
        "{outcome}"
    );
}
