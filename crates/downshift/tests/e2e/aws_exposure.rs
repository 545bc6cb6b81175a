//! What HyperShift would delete on AWS although it is protected, or another cluster uses it.

use std::time::Duration;

use downshift_lab::AwsPurpose::*;
use downshift_lab::{
    AwsKind, Cluster, ClusterSpec, Estate, Incident, Kind, Platform, Scene, Shared, StandIn, names,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::aws::{allow_only_what_is_documented, creds, doomed, management, watch};
use crate::aws_teardown::{dead, destroy, kinds_left, purposes};
use crate::downshift;
use crate::exposure::withdraw_opt_in;
use crate::support::{assert_nothing_changed, assert_refused, audit, is_kept, leaked, part};

fn healthy(name: &str) -> ClusterSpec {
    ClusterSpec::new(name).estate(Estate::Public).machines(1)
}

fn deprovision(scene: &Scene) -> String {
    let (domain, creds) = (scene.base_domain(), creds(scene));
    format!("deprovision aws -n {{ns}} --ttl 4h --base-domain {domain} -o json {creds}")
}

#[test]
fn a_live_guests_protected_volume_and_bucket_stay_and_all_else_goes() {
    let scene = Scene::new();
    allow_only_what_is_documented(&scene);
    for (name, kind, purpose) in [
        ("volume", AwsKind::Volume, Data),
        ("bucket", AwsKind::Bucket, Guest),
    ] {
        let cluster = scene.create(healthy(name));
        let id = cluster.aws.id(kind, purpose);
        scene.protect_in_aws(id);

        let outcome = destroy(&scene, &cluster, "--delete-guest-data");
        let kept = part(outcome.assert_code(0), name)["kept"].to_string();
        let mut left = kinds_left(&cluster);
        left.retain(|it| *it != AwsKind::Object);
        assert!(kept.contains(id) && left == [kind], "{left:?}: {outcome}");
    }
}

#[test]
fn a_guest_whose_tags_may_not_be_read_is_not_asked_to_clean_up() {
    let scene = Scene::new();
    let cluster = scene.create(healthy("unread"));
    scene.aws().deny("ec2:DescribeVolumes");
    let words = ["may not read the tags", "DescribeVolumes"];
    assert_refused(&destroy(&scene, &cluster, "--force"), &words);
    assert_nothing_changed(&scene);

    let flags = "--override-hold --force --cluster-grace-period 5s";
    let outcome = destroy(&scene, &cluster, flags);
    let why = "cannot delete a protected one";
    assert!(outcome.assert_code(3).stderr.contains(why), "{outcome}");
    assert!(purposes(&cluster).contains(&Data), "{outcome}");
}

#[test]
fn a_stale_cluster_with_a_protected_node_is_left_alone_and_out_of_the_ledger() {
    let scene = Scene::new();
    let cluster = scene.create(healthy("evidence").age(Duration::from_hours(9)));
    let node = cluster.aws.id(AwsKind::Instance, Operated);
    scene.protect_in_aws(node);
    let words = ["would delete", node, "do-not-delete"];

    assert_refused(&destroy(&scene, &cluster, "--force"), &words);
    let outcome = downshift(&scene).run(&deprovision(&scene));
    let skipped = part(outcome.assert_code(0), "evidence");
    let why = skipped["detail"].as_str().unwrap_or_default();
    assert!(words.iter().all(|it| why.contains(it)), "{outcome}");
    assert_eq!(skipped["result"], "Skipped");
    assert_nothing_changed(&scene);
    assert!(scene.aws().calls().iter().all(|it| !it.is_write()));
}

#[test]
fn a_node_stays_while_a_protected_volume_would_go_with_it() {
    let scene = Scene::new();
    let attach = |cluster: &Cluster| {
        let node = cluster.aws.id(AwsKind::Instance, Operated);
        let volume = scene.attach_in_aws(node, "/dev/xvdb", true);
        scene.protect_in_aws(&volume);
        volume
    };
    let live = scene.create(ClusterSpec::new("laden").on(Platform::Aws).machines(1));
    let volume = attach(&live);
    assert_refused(&destroy(&scene, &live, ""), &["would delete", &volume]);

    let cluster = scene.create(doomed("rooted").machines(2));
    let (node, volume) = (
        cluster.aws.id(AwsKind::Instance, Operated),
        attach(&cluster),
    );
    let flags = format!("--delete-guest-data {}", creds(&scene));
    let line = format!("unstick rooted -n {{ns}} {flags}");
    let outcome = watch(&scene, &line, &[&cluster]).wait();
    let mut nodes = kinds_left(&cluster);
    nodes.retain(|it| *it == AwsKind::Instance);
    assert!(scene.runs_in_aws(node) && nodes.len() == 1, "{outcome}");
    let why = format!("volume {volume} would go with it, and is tagged");
    assert!(outcome.assert_code(3).stdout.contains(&why), "{outcome}");
}

#[test]
fn so_it_does_while_its_root_volume_is_protected_or_may_not_be_read() {
    let scene = Scene::new();
    let cluster = scene.create(doomed("anchored").machines(1).without_guest_data());
    let node = cluster.aws.id(AwsKind::Instance, Operated);
    let root = scene.root_volume_in_aws(node);
    // The provider tags a node's volumes as it does the node.
    let owner = format!("kubernetes.io/cluster/{}", cluster.infra_id);
    scene.tag_in_aws(&root, &owner, "owned");
    scene.protect_in_aws(&root);
    let line = format!("unstick anchored -n {{ns}} {}", creds(&scene));
    let outcome = watch(&scene, &line, &[&cluster]).wait();
    let why = "would go with it, and is tagged";
    assert!(outcome.assert_code(3).stdout.contains(why), "{outcome}");

    scene.aws().deny("ec2:DescribeVolumes");
    let outcome = downshift(&scene).run(&format!("leaks settle {}", creds(&scene)));
    assert!(outcome.assert_code(3).stdout.contains("DescribeVolumes"));
    assert!(scene.runs_in_aws(node), "{outcome}");
}

#[test]
fn oidc_documents_outlast_the_operator_for_a_role_that_no_hosted_cluster_tells_of() {
    let scene = Scene::new();
    let lender = scene.create(dead("issuer", Estate::Public).incident(Incident::Reconciled));
    let abroad = healthy("abroad").sharing(Shared::Provider, &lender);
    scene.create(abroad.orphaned());

    let outcome = destroy(&scene, &lender, &management(&scene));
    assert!(outcome.assert_code(3).stdout.contains("trusts it"));
    assert_eq!(purposes(&lender), [Documents, Iam].into(), "{outcome}");
}

#[test]
fn oidc_documents_that_a_neighbour_uses_outlast_a_running_operator_and_go_with_that_neighbour() {
    let scene = Scene::new();
    let lender = scene.create(dead("publisher", Estate::Public).incident(Incident::Reconciled));
    let lodger =
        scene.create(dead("subscriber", Estate::Public).sharing(Shared::Provider, &lender));
    let flags = management(&scene);

    let plan = destroy(&scene, &lender, &format!("{flags} --dry-run"));
    let resources = plan.assert_code(0).json()["resources"].take();
    let mut documents = Vec::from_iter(resources.as_array().into_iter().flatten());
    documents.retain(|it| it["type"] == "OIDC document");
    let fates = Vec::from_iter(documents.iter().map(|it| &it["fate"]));
    assert_eq!(fates, ["Keep"; 2], "{plan}");

    let outcome = destroy(&scene, &lender, &flags);
    audit(&scene, outcome.assert_code(0), [&lender]);
    assert_eq!(purposes(&lender), [Documents, Iam].into(), "{outcome}");
    for document in documents {
        let id = document["id"].as_str().unwrap();
        assert!(is_kept(&outcome, "publisher", id), "{outcome}");
    }
    assert_eq!(leaked(&scene), [""; 0]);

    let outcome = destroy(&scene, &lodger, &flags);
    audit(&scene, outcome.assert_code(0), [&lender, &lodger]);
    assert_eq!(kinds_left(&lender), [], "{outcome}");
}

#[test]
fn so_they_do_in_a_deletion_that_someone_else_began() {
    let scene = Scene::new();
    // They cannot be read in either case, and are kept all the same.
    for (name, flags, code) in [("begun", creds(&scene), 0), ("keyless", String::new(), 3)] {
        let lender = scene.create(dead(name, Estate::Public));
        let follower = dead(&format!("{name}-follower"), Estate::Public);
        scene.create(follower.sharing(Shared::Provider, &lender));
        // It keeps the operator from the documents until downshift has begun.
        let finalizers = [names::HYPERSHIFT_FINALIZER, names::FOREIGN_FINALIZER];
        let held = json!({"metadata": {"finalizers": finalizers}});
        scene.patch(&lender.hosted_control_plane(), held);
        lender.delete();

        let line = format!("unstick {name} -n {{ns}} --force --cluster-grace-period 2s {flags}");
        let outcome = downshift(&scene).run(&line);
        let why = "so that the operator leaves what HostedCluster";
        assert!(outcome.assert_code(code).stderr.contains(why), "{outcome}");
        assert!(purposes(&lender).contains(&Documents), "{outcome}");
    }
}

#[test]
fn deprovision_notes_the_hold_of_a_live_copy_whose_nodes_are_older_than_it() {
    let scene = Scene::new();
    let copy = scene.create(healthy("replica").age(Duration::from_hours(9)));
    let long_ago = Timestamp::now() - SignedDuration::from_hours(99);
    scene.redate_in_aws(copy.aws.id(AwsKind::Instance, Operated), long_ago);

    let outcome = downshift(&scene).run(&deprovision(&scene));
    assert_eq!(part(outcome.assert_code(0), "replica")["result"], "Skipped");
    let records = scene.list(Kind::CONFIG_MAP, scene.ledger_namespace());
    let is_held = |it: &Value| it["data"].to_string().contains("Inherited");
    assert!(records.iter().any(is_held), "{records:?}");
}

#[test]
fn what_the_guest_made_stays_once_its_opt_in_is_withdrawn_in_mid_deletion() {
    let scene = Scene::new();
    let cluster = scene.create(healthy("relented").cleanup_opt_in());
    cluster.switch_off(StandIn::Operator);
    cluster.delete();
    let unstick = format!("unstick relented -n {{ns}} {}", creds(&scene));
    let stuck = downshift(&scene).run(&format!("{unstick} --cluster-grace-period 3s"));
    stuck.assert_code(1);

    withdraw_opt_in(&scene, &cluster);
    let guests = || {
        cluster
            .left_in_aws()
            .into_iter()
            .filter(|it| it.purpose == Guest && it.kind != AwsKind::Rule)
            .count()
    };
    let before = guests();
    let flags = format!("--stall-after 2s {}", management(&scene));
    let outcome = downshift(&scene).run(&format!("{unstick} {flags}"));
    outcome.assert_code(0);
    assert!(before > 0 && guests() == before, "{outcome}");
}
