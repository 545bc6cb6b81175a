//! Destroys on AWS that have only flags and tags to go by, since the HostedCluster has gone.

use std::collections::BTreeSet;
use std::time::Duration;

use downshift_lab::AwsPurpose::*;
use downshift_lab::{
    Account, AwsCall, AwsDelays, AwsKind, AwsPurpose, AwsResource, Cluster, ClusterSpec, Estate,
    Intruder, Kind, Object, Outcome, Platform, Scene, StandIn, wait_until,
};
use serde_json::json;

use crate::aws::{allow_only_what_is_documented, creds, management};
use crate::aws_borrowing::borrow_profile;
use crate::aws_teardown::{dead, kinds_left, owners, purposes};
use crate::downshift;
use crate::support::{assert_refused, audit, leaked};

/// `what` is `cluster`, `infra` or `iam`.
fn line(scene: &Scene, what: &str, cluster: &Cluster) -> String {
    let (infra_id, domain) = (&cluster.infra_id, scene.base_domain());
    format!("destroy {what} aws --infra-id {infra_id} --base-domain {domain}")
}

fn destroy(scene: &Scene, what: &str, cluster: &Cluster, flags: &str) -> Outcome {
    let line = line(scene, what, cluster);
    downshift(scene).run(&format!("{line} {} {flags}", creds(scene)))
}

fn has(cluster: &Cluster, kind: AwsKind) -> bool {
    cluster.left_in_aws().iter().any(|it| it.kind == kind)
}

fn remove_all(scene: &Scene, cluster: &Cluster, picks: impl Fn(&AwsResource) -> bool) {
    let picked = cluster.left_in_aws().into_iter().filter(|it| picks(it));
    picked.for_each(|it| scene.remove_in_aws(&it.id));
}

#[test]
fn what_another_clusters_empty_node_pool_names_stays() {
    let scene = Scene::new();
    let orphan = scene.create(dead("named", Estate::Ci).orphaned());
    let borrower = scene.create(ClusterSpec::new("namer").on(Platform::Aws).machines(0));
    borrow_profile(&scene, &borrower.node_pool(0), &orphan);

    destroy(&scene, "infra", &orphan, "").assert_code(0);
    let outcome = destroy(&scene, "iam", &orphan, "");
    assert!(
        outcome.assert_code(0).stdout.contains("namer-workers"),
        "{outcome}"
    );
    assert_eq!(
        kinds_left(&orphan),
        [AwsKind::Role, AwsKind::Profile],
        "{outcome}"
    );

    // A pool that has outlived its HostedCluster uses nothing.
    let held = json!({"metadata": {"finalizers": ["example.com/hold"]}});
    scene.patch(&borrower.node_pool(0), held);
    borrower.delete();
    scene.wait_for(&borrower.node_pool(0), |it| it.is_deleting());
    scene.strip_finalizers(&borrower.hosted_cluster());
    scene.wait_until_absent(&borrower.hosted_cluster());
    destroy(&scene, "iam", &orphan, "").assert_code(0);
    assert_eq!(purposes(&orphan), [].into());
}

#[test]
fn a_pool_that_borrows_a_profile_while_its_deletion_waits_stops_it() {
    let scene = Scene::new();
    let orphan = scene.create(dead("wanted", Estate::Ci).orphaned());
    let borrower = scene.create(ClusterSpec::new("latecomer").on(Platform::Aws).machines(0));
    destroy(&scene, "infra", &orphan, "").assert_code(0);

    let action = "RemoveRoleFromInstanceProfile";
    (scene.aws()).fail(&format!("iam:{action}"), 503, "ServiceUnavailable");
    let line = format!("{} {}", line(&scene, "iam", &orphan), creds(&scene));
    let running = downshift(&scene).spawn(&line);
    wait_until("the first attempt", || {
        scene.aws().calls().iter().any(|it| it.action == action)
    });
    borrow_profile(&scene, &borrower.node_pool(0), &orphan);

    let outcome = running.wait();
    let said = &outcome.assert_code(0).stdout;
    assert!(said.contains("latecomer-workers"), "{outcome}");
    assert_eq!(
        kinds_left(&orphan),
        [AwsKind::Role, AwsKind::Profile],
        "{outcome}"
    );
}

#[test]
fn a_public_record_that_cannot_be_deleted_keeps_what_proves_it() {
    let scene = Scene::new();
    let orphan = scene.create(dead("witnessed", Estate::Ci).orphaned());
    scene.aws().deny("route53:ChangeResourceRecordSets");
    destroy(&scene, "infra", &orphan, "").assert_code(1);
    let calls = scene.aws().calls();
    assert!(calls.iter().all(|it| it.action != "DeleteLoadBalancer"));

    scene.aws().restore("route53:ChangeResourceRecordSets");
    let outcome = destroy(&scene, "infra", &orphan, "");
    outcome.assert_code(0);
    assert_eq!(purposes(&orphan), [Iam].into(), "{outcome}");
}

#[test]
fn what_is_in_the_management_account_is_never_passed_over() {
    let scene = Scene::new();
    let orphan = scene.create(dead("linked", Estate::Private).orphaned());
    allow_only_what_is_documented(&scene);
    let outcome = destroy(&scene, "cluster", &orphan, "--name linked -n {ns}");
    let open = leaked(&scene).concat();
    assert!(open.contains("vpce-svc-"), "{}", outcome.assert_code(3));
    assert!(open.contains("openid/v1/jwks"), "{open}");
    assert!(has(&orphan, AwsKind::EndpointService), "{outcome}");

    let flags = format!("{} {}", creds(&scene), management(&scene));
    let outcome = downshift(&scene).run(&format!("leaks settle -n {{ns}} {flags}"));
    outcome.assert_code(0);
    assert_eq!(purposes(&orphan), [].into(), "{outcome}");
}

/// That this run and the next both exit 3, and name all of `words`.
fn stays_a_leak(run: impl Fn() -> Outcome, words: &[&str]) {
    for outcome in [run(), run()] {
        let said = &outcome.assert_code(3).stdout;
        assert!(words.iter().all(|it| said.contains(it)), "{outcome}");
    }
}

fn kinds(cluster: &Cluster, but: AwsPurpose) -> BTreeSet<AwsKind> {
    let left = cluster.left_in_aws().into_iter();
    left.filter(|it| it.purpose != but)
        .map(|it| it.kind)
        .collect()
}

#[test]
fn without_a_ledger_the_last_lead_to_the_management_account_stays_until_that_is_checked() {
    let scene = Scene::new();
    let orphan = scene.create(dead("unlinked", Estate::Private).orphaned());
    let service = orphan.aws.id(AwsKind::EndpointService, Operated);
    allow_only_what_is_documented(&scene);
    let plan = destroy(&scene, "infra", &orphan, "--dry-run");
    assert!(plan.stdout.contains("only it leads to"), "{plan}");

    stays_a_leak(|| destroy(&scene, "infra", &orphan, ""), &[service]);
    let leads = [AwsKind::Zone, AwsKind::Record, AwsKind::EndpointService];
    assert_eq!(kinds(&orphan, Iam), leads.into());
    stays_a_leak(|| destroy(&scene, "iam", &orphan, ""), &["openid/v1/jwks"]);
    assert!(has(&orphan, AwsKind::Provider) && !has(&orphan, AwsKind::Role));

    for what in ["infra", "iam"] {
        destroy(&scene, what, &orphan, &management(&scene)).assert_code(0);
    }
    assert_eq!(purposes(&orphan), [].into());
}

#[test]
fn a_service_that_a_stranger_is_connected_to_stays_with_its_lead_and_names_them() {
    let scene = Scene::new();
    let orphan = scene.create(dead("peered", Estate::Private).orphaned());
    let endpoint = scene.intrude(&orphan, Intruder::ForeignEndpoint);
    allow_only_what_is_documented(&scene);
    let outcome = destroy(&scene, "infra", &orphan, &management(&scene));
    let words = format!("in use by {endpoint} of account {}", Account::Stranger.id());
    assert!(outcome.assert_code(1).stdout.contains(&words), "{outcome}");
    destroy(&scene, "infra", &orphan, "").assert_code(3);

    scene.remove_in_aws(&endpoint);
    destroy(&scene, "infra", &orphan, &management(&scene)).assert_code(0);
    assert_eq!(purposes(&orphan), [Iam].into());
}

#[test]
fn what_external_dns_left_is_reported_by_every_run_and_a_longer_names_is_not() {
    let scene = Scene::new();
    let published = |name| dead(name, Estate::Ci).dns_records().orphaned();
    let orphan = scene.create(published("shop").infra_id("chosen"));
    scene.create(published("my-shop"));
    let run = |flags| destroy(&scene, "infra", &orphan, flags);
    stays_a_leak(
        || run("-v"),
        &["api-shop.", "cname-oauth-shop-external-dns."],
    );
    assert!(has(&orphan, AwsKind::Zone), "only it has the name");

    let outcome = run("--name shop -v");
    assert!(
        !outcome.assert_code(3).stdout.contains("my-shop"),
        "{outcome}"
    );
    assert_eq!(purposes(&orphan), [ExternalDns, Iam].into(), "{outcome}");
    remove_all(&scene, &orphan, |it| it.purpose == ExternalDns);
    run("--name shop").assert_code(0);
}

#[test]
fn a_region_that_may_not_be_read_is_never_taken_for_empty() {
    let scene = Scene::new();
    let orphan = scene.create(dead("hidden", Estate::Ci).region("eu-west-1").orphaned());
    scene.aws().deny_region("eu-west-1");
    let run = |what, flags| destroy(&scene, what, &orphan, flags);
    for flags in ["", "--skip-denied-regions"] {
        assert_refused(&run("infra", flags), &["pass --region eu-west-1"]);
    }
    assert_refused(&run("iam", ""), &["denied"]);

    // Now nothing says where it was.
    let global = [AwsKind::Zone, AwsKind::Bucket];
    remove_all(&scene, &orphan, |it| global.contains(&it.kind));
    let words = ["may not read eu-west-1", "--skip-denied-regions"];
    assert_refused(&run("infra", ""), &words);
    assert!(scene.aws().calls().iter().all(|it| !it.is_write()));
    run("infra", "--skip-denied-regions").assert_code(0);
}

#[test]
fn an_owners_credentials_do_not_hide_the_region_of_a_cluster_that_has_its_own_vpc() {
    let scene = Scene::new();
    let orphan = scene.create(dead("unshared", Estate::Ci).region("eu-west-1").orphaned());
    remove_all(&scene, &orphan, |it| it.kind == AwsKind::Zone);
    let outcome = destroy(&scene, "infra", &orphan, &owners(&scene));
    assert_refused(&outcome, &["pass --region eu-west-1"]);
}

#[test]
fn a_cluster_without_a_prefix_loses_its_record_and_the_public_zone_of_its_zones_name_stays() {
    let scene = Scene::new();
    let orphan = scene.create(dead("bare", Estate::Ci).domain_prefix("").orphaned());
    remove_all(&scene, &orphan, |it| it.id == orphan.aws.private_zone);
    for what in ["infra", "iam"] {
        let flags = ["", "--base-domain-prefix none"][usize::from(what == "infra")];
        let outcome = destroy(&scene, what, &orphan, flags);
        audit(&scene, outcome.assert_code(0), [&orphan]);
    }
    assert_eq!(purposes(&orphan), [].into());
}

#[test]
fn a_shared_vpcs_owner_is_asked_for_in_any_region_and_when_only_roles_are_left() {
    let scene = Scene::new();
    let orphan = scene.create(dead("tenant", Estate::SharedVpc).orphaned());
    let strangers = format!(
        "--vpc-owner-aws-creds {}",
        scene.aws_creds(Account::Stranger)
    );
    let refused = |what, flags, words| {
        let outcome = destroy(&scene, what, &orphan, flags);
        assert!(outcome.assert_code(2).stderr.contains(words), "{outcome}");
    };
    refused("infra", "--region eu-west-1", "pass --region us-east-1");
    destroy(&scene, "infra", &orphan, &owners(&scene)).assert_code(0);
    refused("iam", "", "--vpc-owner-aws-creds");
    refused("iam", &strangers, "--vpc-owner-aws-creds");

    let flags = format!("{} {}", owners(&scene), management(&scene));
    let outcome = destroy(&scene, "iam", &orphan, &flags);
    outcome.assert_code(0);
    assert_eq!(purposes(&orphan), [].into(), "{outcome}");
}

#[test]
fn the_roles_of_a_shared_vpcs_owner_go_after_the_clusters_own() {
    let scene = Scene::new();
    let orphan = scene.create(dead("ordered", Estate::SharedVpc).orphaned());
    let flags = format!("{} {}", owners(&scene), management(&scene));
    for what in ["infra", "iam"] {
        destroy(&scene, what, &orphan, &flags).assert_code(0);
    }
    let deletions = scene.aws().calls().into_iter();
    let deletions = deletions.filter(|it| it.action == "DeleteRole");
    let is_lent = deletions.map(|it| it.ids.concat().contains("-shared-vpc-"));
    assert_eq!(
        Vec::from_iter(is_lent),
        [&[false; 8][..], &[true; 2]].concat()
    );
}

#[test]
fn a_registry_bucket_in_a_region_that_may_not_be_read_is_reported() {
    let scene = Scene::new();
    let orphan = scene.create(dead("copied", Estate::Ci).region("eu-west-1").orphaned());
    remove_all(&scene, &orphan, |it| it.kind == AwsKind::Zone);
    scene.aws().deny_region("eu-west-1");
    let outcome = destroy(&scene, "infra", &orphan, "--skip-denied-regions");
    assert!(
        outcome.assert_code(3).stdout.contains("it is in eu-west-1"),
        "{outcome}"
    );
}

#[test]
fn a_shared_vpc_waits_for_the_interfaces_of_a_balancer_in_the_other_account() {
    let scene = Scene::new();
    let orphan = scene.create(dead("lingering", Estate::SharedVpc).orphaned());
    // Longer than two attempts, after which whatever else is in the way ends the run.
    scene.aws().set_delays(AwsDelays {
        balancer_interfaces: Duration::from_secs(15),
        ..AwsDelays::DEFAULT
    });
    destroy(&scene, "infra", &orphan, &owners(&scene)).assert_code(0);
    assert_eq!(purposes(&orphan), [Iam].into());
    let is_refused = |it: &AwsCall| it.action == "DetachInternetGateway" && it.error.is_some();
    assert_eq!(
        scene
            .aws()
            .calls()
            .iter()
            .filter(|it| is_refused(it))
            .count(),
        1
    );
}

#[test]
fn a_key_pair_alone_gives_away_the_wrong_region() {
    let scene = Scene::new();
    let spec = dead("keyed", Estate::Ci).bastion().region("eu-west-1");
    let orphan = scene.create(spec.orphaned());
    scene.aws().deny("ec2:DeleteKeyPair");
    destroy(&scene, "infra", &orphan, "--region eu-west-1").assert_code(1);
    assert!(has(&orphan, AwsKind::KeyPair) && !has(&orphan, AwsKind::Vpc));
    assert_refused(
        &destroy(&scene, "infra", &orphan, ""),
        &["pass --region eu-west-1"],
    );
}

#[test]
fn upstreams_flags_name_the_record_and_its_component_files_are_passed_over() {
    let scene = Scene::new();
    let spec = ClusterSpec::new("prefixed").estate(Estate::Ci).machines(0);
    let orphan = scene.create(spec.domain_prefix("outlet").orphaned());
    // Only the flag is left to say what the record is called.
    remove_all(&scene, &orphan, |it| it.kind == AwsKind::Zone);
    assert!(purposes(&orphan).contains(&Data));
    let components = [
        "aws-ebs-csi-driver-controller",
        "cloud-controller",
        "cloud-network-config-controller",
        "control-plane-operator",
        "node-pool",
        "openshift-image-registry",
    ];
    let files = components
        .map(|it| format!("--aws-creds.{it} absent"))
        .join(" ");
    let line = line(&scene, "infra", &orphan);
    let outcome = downshift(&scene)
        .env(
            "AWS_SHARED_CREDENTIALS_FILE",
            scene.aws_creds(Account::Customer),
        )
        .run(&format!(
            "{line} --base-domain-prefix outlet --delete-guest-data {files}"
        ));
    assert!(
        outcome.assert_code(0).stderr.contains("are not used"),
        "{outcome}"
    );
    assert!(!has(&orphan, AwsKind::Record), "{outcome}");
    assert!(!has(&orphan, AwsKind::Volume), "{outcome}");
}

#[test]
fn a_destroy_asks_for_the_infra_id_if_the_ledger_knows_the_cluster_only_by_an_endpoint_service() {
    let scene = Scene::new();
    let spec = ClusterSpec::new("nameless").estate(Estate::Private);
    let cluster = scene.create(spec.pools(0));
    StandIn::ALL
        .into_iter()
        .for_each(|it| cluster.switch_off(it));
    let unowned = json!({"metadata": {"ownerReferences": null}});
    scene.patch(&cluster.private_link_object(), unowned);
    // The Cluster goes last, or the garbage collector would race for what it owns.
    for object in [
        cluster.hosted_cluster(),
        cluster.hosted_control_plane(),
        cluster.object(Kind::AWS_CLUSTER, "nameless"),
        cluster.capi_cluster(),
    ] {
        scene.strip_finalizers(&object);
        scene.delete(&object);
        scene.wait_until_absent(&object);
    }
    let unstick = "unstick nameless -n {ns} --force --cluster-grace-period 0s";
    downshift(&scene).run(unstick).assert_code(3);

    let flags = format!("--name nameless -n {{ns}} {} --dry-run -v", creds(&scene));
    let run = |line: &str| downshift(&scene).run(&format!("{line} {flags}"));
    assert_refused(
        &run("destroy cluster aws"),
        &["what its infraID was", "--infra-id"],
    );
    let plan = run(&line(&scene, "cluster", &cluster));
    assert!(
        plan.assert_code(0).stdout.contains(&cluster.aws.vpc),
        "{plan}"
    );
}
