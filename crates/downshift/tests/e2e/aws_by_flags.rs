//! Destroys on AWS that have only flags and tags to go by, since the HostedCluster has gone.

use downshift_lab::AwsPurpose::*;
use downshift_lab::{
    Account, AwsKind, Cluster, ClusterSpec, Estate, Object, Outcome, Platform, Scene,
};
use serde_json::json;

use crate::aws::{allow_only_what_is_documented, creds, management};
use crate::aws_teardown::{dead, owners, purposes};
use crate::downshift;
use crate::support::{assert_refused, leaked};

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

#[test]
fn what_another_clusters_empty_node_pool_names_stays() {
    let scene = Scene::new();
    let orphan = scene.create(dead("named", Estate::Ci).orphaned());
    let borrower = scene.create(ClusterSpec::new("namer").on(Platform::Aws).machines(0));
    let profile = &orphan.aws.worker_profile;
    let named = json!({"spec": {"platform": {"aws": {"instanceProfile": profile}}}});
    scene.patch(&borrower.node_pool(0), named);

    destroy(&scene, "infra", &orphan, "").assert_code(0);
    let outcome = destroy(&scene, "iam", &orphan, "");
    assert!(
        outcome.assert_code(0).stdout.contains("namer-workers"),
        "{outcome}"
    );
    let left = Vec::from_iter(orphan.left_in_aws().iter().map(|it| it.kind));
    assert_eq!(left, [AwsKind::Role, AwsKind::Profile], "{outcome}");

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

#[test]
fn without_a_ledger_an_endpoint_service_out_of_reach_is_a_leak_that_the_flag_finds_again() {
    let scene = Scene::new();
    let orphan = scene.create(dead("unlinked", Estate::Private).orphaned());
    let outcome = destroy(&scene, "infra", &orphan, "");
    assert!(
        outcome.assert_code(3).stdout.contains("vpce-svc-"),
        "{outcome}"
    );
    destroy(&scene, "infra", &orphan, &management(&scene)).assert_code(0);
    assert!(!has(&orphan, AwsKind::EndpointService));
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
    let zones = orphan.left_in_aws().into_iter();
    zones
        .filter(|it| it.kind == AwsKind::Zone)
        .for_each(|it| scene.remove_in_aws(&it.id));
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
