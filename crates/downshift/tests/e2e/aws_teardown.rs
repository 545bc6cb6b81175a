//! `destroy cluster aws`, `destroy infra aws` and `destroy iam aws`, behind the gateway that refuses as AWS does.

use std::collections::BTreeSet;

use downshift_lab::AwsPurpose::*;
use downshift_lab::{
    AWS_QUOTAS, Account, AwsFault, AwsKind, AwsPurpose, Cluster, ClusterSpec, Estate, Incident,
    Intruder, Launch, Outcome, Scene, Shared, wait_until,
};
use serde_json::json;

use crate::aws::{allow_only_what_is_documented, creds, management};
use crate::downshift;
use crate::support::{assert_cleared, assert_nothing_changed, assert_refused, audit, leaked, part};

pub fn dead(name: &str, estate: Estate) -> ClusterSpec {
    let spec = ClusterSpec::new(name).estate(estate).machines(1);
    spec.without_guest_data().incident(Incident::GuestApiDead)
}

pub fn purposes(cluster: &Cluster) -> BTreeSet<AwsPurpose> {
    cluster.left_in_aws().iter().map(|it| it.purpose).collect()
}

pub fn kinds_left(cluster: &Cluster) -> Vec<AwsKind> {
    cluster.left_in_aws().iter().map(|it| it.kind).collect()
}

pub fn line(scene: &Scene, cluster: &Cluster, flags: &str) -> String {
    format!(
        "destroy cluster aws --name {} -n {{ns}} -o json {} {flags}",
        cluster.name,
        creds(scene)
    )
}

pub fn destroy(scene: &Scene, cluster: &Cluster, flags: &str) -> Outcome {
    downshift(scene).run(&line(scene, cluster, flags))
}

pub fn owners(scene: &Scene) -> String {
    format!(
        "--vpc-owner-aws-creds {}",
        scene.aws_creds(Account::NetworkOwner)
    )
}

fn assert_no_write(scene: &Scene) {
    assert_nothing_changed(scene);
    assert!(scene.aws().calls().iter().all(|it| !it.is_write()));
}

pub fn assert_gone(scene: &Scene, outcome: &Outcome, cluster: &Cluster) {
    assert_cleared(scene, outcome, [cluster]);
    assert!(
        cluster.left_in_aws().is_empty(),
        "{:#?}\n{outcome}",
        cluster.left_in_aws()
    );
}

#[test]
fn a_public_cluster_goes_whole_by_the_documented_policy_and_its_look_alikes_stay() {
    let scene = Scene::new();
    let spec = ClusterSpec::new("whole")
        .estate(Estate::Public)
        .incident(Incident::GuestApiDead);
    let cluster = scene.create(
        spec.bastion()
            .proxy()
            .karpenter()
            .kms()
            .dns_records()
            .domain_prefix("shop"),
    );
    let around = scene.look_alikes(&cluster);
    scene.intrude(&cluster, Intruder::LooseInterface);
    allow_only_what_is_documented(&scene);

    let plan = destroy(&scene, &cluster, "--dry-run");
    assert!(
        part(plan.assert_code(0), "whole")["stopsAt"].is_null(),
        "{plan}"
    );
    assert_no_write(&scene);

    // A run knows nothing of the quota that the last one has just spent.
    scene.aws().set_quotas(AWS_QUOTAS);
    let outcome = destroy(&scene, &cluster, "");
    audit(&scene, outcome.assert_code(3), [&cluster]);
    assert_eq!(purposes(&cluster), [Data].into(), "{outcome}");
    assert!(
        part(&outcome, "whole")["kept"]
            .to_string()
            .contains(&around.company_zone),
        "{outcome}"
    );

    let outcome = downshift(&scene).run(&format!(
        "leaks settle -n {{ns}} {} --delete-guest-data",
        creds(&scene)
    ));
    assert_gone(&scene, &outcome, &cluster);
    assert_eq!(scene.aws().throttled(), 0);
}

#[test]
fn policies_are_listed_while_iam_is_idle_and_again_if_a_role_has_gained_one() {
    let scene = Scene::new();
    let cluster = scene.create(dead("gains", Estate::Ci));
    let role = &cluster.aws.worker_role;
    let listings = || {
        let calls = scene.aws().calls().into_iter();
        calls
            .filter(|it| it.action == "ListRolePolicies" && it.ids.contains(role))
            .count()
    };
    scene.aws().fail("ec2:DeleteVpc", 503, "Unavailable");
    let running = downshift(&scene).spawn(&line(&scene, &cluster, ""));
    wait_until("the role's policies to be listed", || listings() == 1);

    scene.add_policy_to_role(role);
    scene.aws().restore("ec2:DeleteVpc");

    assert_gone(&scene, &running.wait(), &cluster);
    assert_eq!(listings(), 2);
}

#[test]
fn iam_that_is_to_be_preserved_is_not_read_ahead() {
    let scene = Scene::new();
    let cluster = scene.create(dead("preserved", Estate::Ci));
    destroy(&scene, &cluster, "--preserve-iam").assert_code(0);
    assert_eq!(purposes(&cluster), [Iam].into());
    let calls = scene.aws().calls();
    assert!(calls.iter().all(|it| it.action != "ListRolePolicies"));
}

#[test]
fn a_deletion_that_is_only_accepted_is_a_leak_under_force() {
    let scene = Scene::new();
    let cluster = scene.create(dead("claimed", Estate::Ci));
    scene.aws().pretend("iam:DeleteRole");
    let outcome = destroy(&scene, &cluster, "--cluster-grace-period 1s --force");
    let said = part(outcome.assert_code(3), "claimed")["left"].to_string();
    assert!(said.contains("still there after being deleted"), "{said}");
    assert_eq!(purposes(&cluster), [Iam].into(), "{outcome}");
}

#[test]
fn a_shared_vpc_needs_its_owners_credentials_and_then_goes_from_both_accounts() {
    let scene = Scene::new();
    let clusters = [
        ("lent", Estate::SharedVpc),
        ("own-zones", Estate::SharedVpcOwnZones),
    ];
    let clusters = clusters.map(|(name, estate)| scene.create(dead(name, estate)));
    allow_only_what_is_documented(&scene);
    assert_refused(
        &destroy(&scene, &clusters[0], ""),
        &["--vpc-owner-aws-creds", Account::NetworkOwner.id()],
    );
    assert_no_write(&scene);

    let flags = format!(
        "{} {} --private-zones-in-cluster-account",
        owners(&scene),
        management(&scene)
    );
    let running = clusters
        .each_ref()
        .map(|it| downshift(&scene).spawn(&line(&scene, it, &flags)));
    let outcomes = running.map(|it| it.wait());
    outcomes[0].assert_code(0);
    assert_cleared(&scene, &outcomes[1], &clusters);
    assert!(clusters.iter().all(|it| it.left_in_aws().is_empty()));
}

#[test]
fn what_another_cluster_uses_stays_and_goes_with_its_last_user() {
    let scene = Scene::new();
    let first = scene.create(dead("lender", Estate::Public).proxy());
    let shared = [Shared::Vpc, Shared::Roles, Shared::Provider];
    let second = scene.create(
        shared
            .into_iter()
            .fold(dead("lodger", Estate::Public), |it, what| {
                it.sharing(what, &first)
            }),
    );

    let outcome = destroy(&scene, &first, "");
    audit(&scene, outcome.assert_code(0), [&first]);
    let kept = part(&outcome, "lender")["kept"].to_string();
    for id in [
        &first.aws.vpc,
        first.aws.id(AwsKind::Instance, Network),
        &first.aws.provider,
        "lodger uses",
    ] {
        assert!(kept.contains(id), "{id}: {outcome}");
    }
    assert!(purposes(&first).contains(&Documents), "{outcome}");

    let outcome = destroy(&scene, &second, &management(&scene));
    assert_cleared(&scene, &outcome, [&first, &second]);
    assert_eq!(
        (purposes(&first), purposes(&second)),
        Default::default(),
        "{outcome}"
    );
}

#[test]
fn iam_stays_if_a_deletion_before_it_was_accepted_and_then_failed() {
    let scene = Scene::new();
    let cluster = scene.create(dead("unconfirmed", Estate::Ci));
    scene.aws().pretend("route53:ChangeResourceRecordSets");
    let outcome = destroy(&scene, &cluster, "");
    outcome.assert_code(1);
    let calls = scene.aws().calls();
    assert!(
        calls
            .iter()
            .any(|it| it.action == "ChangeResourceRecordSets")
    );
    assert!(
        calls.iter().all(|it| it.action != "DeleteRole"),
        "{outcome}"
    );

    scene.aws().restore("route53:ChangeResourceRecordSets");
    assert_gone(&scene, &destroy(&scene, &cluster, ""), &cluster);
}

#[test]
fn a_customers_network_and_iam_are_never_torn_down() {
    let scene = Scene::new();
    let cluster = scene.create(dead("rosa", Estate::Rosa));
    // Not even if the customer has given them the cluster's tag.
    let aws = &cluster.aws;
    let roles = aws.resources.iter().filter(|it| it.kind == AwsKind::Role);
    for id in roles
        .map(|it| &it.id)
        .chain([&aws.vpc, &aws.subnet, &aws.provider])
    {
        scene.tag_in_aws(
            id,
            &format!("kubernetes.io/cluster/{}", cluster.infra_id),
            "owned",
        );
    }
    let outcome = destroy(&scene, &cluster, &management(&scene));
    audit(&scene, outcome.assert_code(0), [&cluster]);
    assert!(
        part(&outcome, "rosa")["kept"]
            .to_string()
            .contains("the customer's"),
        "{outcome}"
    );
    let is_torn_down = |action: &str| {
        ["Vpc", "Subnet", "Gateway", "Role", "Provider", "Zone"]
            .iter()
            .any(|it| action.ends_with(it))
    };
    assert!(
        scene
            .aws()
            .calls()
            .iter()
            .all(|it| !it.is_write() || !is_torn_down(&it.action))
    );
}

#[test]
fn a_stranger_in_the_vpc_keeps_its_network_is_named_and_holds_back_iam() {
    let scene = Scene::new();
    let cluster = scene.create(dead("crowded", Estate::Public));
    let group = scene.intrude(&cluster, Intruder::ForeignGroup);
    let record = scene.take_over_wildcard(&cluster);

    let outcome = destroy(&scene, &cluster, "");
    let detail = part(outcome.assert_code(1), "crowded")["detail"].to_string();
    assert!(
        detail.contains(&group) && detail.contains("DependencyViolation"),
        "{outcome}"
    );
    // The record that was taken over counts as the guest's.
    assert_eq!(
        purposes(&cluster),
        [Guest, Network, Iam].into(),
        "{outcome}"
    );

    scene.remove_in_aws(&group);
    let outcome = destroy(&scene, &cluster, "--preserve-iam");
    outcome.assert_code(0);
    assert_eq!(purposes(&cluster), [Guest, Iam].into(), "{outcome}");
    assert!(scene.exists_in_aws(&record));
}

#[test]
fn no_rule_is_taken_out_of_a_strangers_group_and_it_is_named() {
    let scene = Scene::new();
    let orphan = scene.create(dead("admitted", Estate::Ci).orphaned());
    let group = scene.intrude(&orphan, Intruder::ForeignRule);
    let (infra_id, domain) = (&orphan.infra_id, scene.base_domain());
    let line = format!("destroy infra aws --infra-id {infra_id} --base-domain {domain}");
    let outcome = downshift(&scene).run(&format!("{line} {}", creds(&scene)));
    let said = &outcome.assert_code(1).stdout;
    assert!(said.contains(&format!("a rule of {group}")), "{outcome}");
    let mut calls = scene.aws().calls().into_iter();
    assert!(!calls.any(|it| it.is_write() && it.ids.contains(&group)));
    assert!(scene.exists_in_aws(&orphan.aws.node_group));
}

#[test]
fn a_tagged_zone_is_emptied_of_every_page_and_of_a_delegation() {
    let scene = Scene::new();
    let cluster = scene.create(dead("delegating", Estate::Ci));
    scene.add_private_record(&cluster, "labs", "NS", "ns.example.test.");
    for host in ["git", "wiki", "zoo"] {
        scene.add_private_record(&cluster, host, "A", "10.9.0.1");
    }
    scene.aws().set_fault(Some(AwsFault::ShortPages));
    assert_gone(&scene, &destroy(&scene, &cluster, ""), &cluster);
}

#[test]
fn a_cluster_of_another_platform_is_refused_before_any_change() {
    let scene = Scene::new();
    let cluster = scene.create(ClusterSpec::new("on-azure").machines(0));
    assert_refused(&destroy(&scene, &cluster, ""), &["destroy cluster azure"]);
    assert_no_write(&scene);
}

#[test]
fn infra_and_iam_go_by_their_tags_with_no_management_cluster_and_on_plain_moto() {
    let scene = Scene::new();
    let orphan = scene.create(
        dead("alone", Estate::Public)
            .bastion()
            .region("eu-west-1")
            .orphaned(),
    );
    let (infra_id, domain) = (&orphan.infra_id, scene.base_domain());
    let run = |line: &str| {
        downshift(&scene)
            .env("KUBECONFIG", "/dev/null")
            .run(&format!("destroy {line} --infra-id {infra_id}"))
    };
    let (ours, strangers) = (
        creds(&scene),
        format!("--aws-creds {}", scene.aws_creds(Account::Stranger)),
    );
    let infra = format!("infra aws --base-domain {domain} --region eu-west-1");

    for (line, words) in [
        (
            format!("infra aws --base-domain {domain} {ours}"),
            "pass --region eu-west-1",
        ),
        (format!("{infra} {strangers}"), "is not the cluster's"),
        (format!("iam aws {strangers}"), "is not the cluster's"),
        (
            format!("{infra} --aws-creds.node-pool file"),
            "--aws-creds.cloud-controller",
        ),
    ] {
        let outcome = run(&line);
        assert!(outcome.assert_code(2).stderr.contains(words), "{outcome}");
    }
    let plan = run(&format!("{infra} {ours} --dry-run -v"));
    assert!(
        plan.assert_code(0)
            .stdout
            .contains(&format!("Would delete VPC {}", orphan.aws.vpc)),
        "{plan}"
    );
    assert_no_write(&scene);

    scene.aws().set_plain(true);
    let outcome = run(&format!("{infra} {ours}"));
    outcome.assert_code(0);
    assert_eq!(purposes(&orphan), [Iam].into(), "{outcome}");
    let outcome = run(&format!(
        "iam aws --region eu-west-1 {ours} {}",
        management(&scene)
    ));
    outcome.assert_code(0);
    assert_eq!(purposes(&orphan), [].into(), "{outcome}");
    run(&format!("{infra} {ours}")).assert_code(0);
}

#[test]
fn a_cluster_is_destroyed_on_plain_moto() {
    let scene = Scene::new();
    let cluster = scene.create(dead("plain", Estate::Ci));
    scene.aws().set_plain(true);
    let outcome = destroy(&scene, &cluster, "");
    outcome.assert_code(0);
    assert_eq!(purposes(&cluster), [].into(), "{outcome}");
}

#[test]
fn a_gone_cluster_is_destroyed_by_its_flags_but_its_network_stays_for_a_database() {
    let scene = Scene::new();
    let orphan = scene.create(dead("flagged", Estate::Public).orphaned());
    let database = scene.launch_in_aws(&orphan, Launch::ByHand);
    scene.untag_in_aws(
        &database,
        &format!("kubernetes.io/cluster/{}", orphan.infra_id),
    );
    let keys = json!({"Credentials": {"AccessKeyId": Account::Stranger.access_key(), "SecretAccessKey": "not-a-real-secret", "SessionToken": "t"}});
    scene.write_file(
        "sts.json",
        format!("\u{feff}{keys:#}").replace('\n', "\r\n"),
    );
    let (infra_id, domain, role) = (
        &orphan.infra_id,
        scene.base_domain(),
        Account::Customer.role("hcp"),
    );
    let line = format!(
        "destroy cluster aws --name flagged -n {{ns}} --infra-id {infra_id} --sts-creds sts.json --role-arn {role} {}",
        management(&scene)
    );
    assert_refused(&downshift(&scene).run(&line), &["--base-domain"]);

    let outcome = downshift(&scene).run(&format!("{line} --base-domain {domain}"));
    audit(&scene, outcome.assert_code(3), [&orphan]);
    assert!(outcome.stdout.contains(&database), "{outcome}");
    assert!(
        purposes(&orphan).is_superset(&[Network, Zone, Iam].into()),
        "{outcome}"
    );
    assert!(
        leaked(&scene)
            .iter()
            .any(|it| it.contains(orphan.aws.id(AwsKind::NatGateway, Network)))
    );
}

#[test]
fn wrong_or_broken_credentials_and_a_live_cluster_are_refused_before_any_change() {
    let scene = Scene::new();
    let cluster = scene.create(ClusterSpec::new("wanted").estate(Estate::Ci).machines(1));
    let run = |flags: &str| {
        downshift(&scene).run(&format!(
            "destroy cluster aws --name wanted -n {{ns}} {flags}"
        ))
    };
    let secret = |name: &str, data| {
        let metadata = json!({"namespace": scene.namespace(), "name": name});
        scene.apply(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}),
        )
    };
    let key = Account::Stranger.access_key();
    secret("partial", json!({"aws_access_key_id": key}));
    secret(
        "strangers",
        json!({"aws_access_key_id": format!("{key}\n"), "aws_secret_access_key": "not-a-real-secret"}),
    );
    scene.write_file("partial", format!("[default]\naws_access_key_id = {key}\n"));
    scene.write_file(
        "partial.json",
        r#"{"Credentials": {"SecretAccessKey": "not-a-real-secret"}}"#,
    );
    let role = format!("--role-arn {}", Account::Customer.role("hcp"));

    for (flags, words) in [
        ("", "no AWS credentials"),
        ("--aws-creds partial", "--aws-creds"),
        (&format!("--sts-creds partial.json {role}"), "lacks a field"),
        ("--secret-creds missing", "Secret"),
        ("--secret-creds partial", "no aws_secret_access_key"),
        ("--secret-creds strangers", "wrong account"),
    ] {
        let outcome = run(flags);
        assert_refused(&outcome, &[words]);
        assert!(!outcome.stderr.contains("not-a-real-secret"));
    }
    let infra = format!(
        "destroy infra aws --infra-id {} --base-domain {} {}",
        cluster.infra_id,
        scene.base_domain(),
        creds(&scene)
    );
    assert_refused(
        &downshift(&scene).run(&infra),
        &["wanted", "not being deleted"],
    );
    let iam = format!(
        "destroy iam aws --infra-id {} {}",
        cluster.infra_id,
        creds(&scene)
    );
    let outcome = downshift(&scene).env("KUBECONFIG", "/dev/null").run(&iam);
    assert!(
        outcome.assert_code(2).stderr.contains("needs its IAM"),
        "{outcome}"
    );
    let unreachable = std::fs::read_to_string(scene.kubeconfig())
        .unwrap()
        .replace("https://", "http://");
    let outcome = downshift(&scene)
        .kubeconfig(&scene.write_file("unreachable", unreachable))
        .run(&infra);
    assert_refused(&outcome, &["KUBECONFIG=/dev/null"]);
    scene.aws().set_fault(Some(AwsFault::Expired));
    assert_refused(&run(&creds(&scene)), &["expired"]);
    scene.aws().set_fault(None);
    assert_no_write(&scene);

    // The limit is spent before the first answer, and IAM must not go regardless.
    let outcome = run(&format!(
        "--secret-creds strangers {role} --aws-infra-grace-period 1ms"
    ));
    assert!(
        outcome.assert_code(1).stdout.contains("ran out"),
        "{outcome}"
    );
    assert!(purposes(&cluster).contains(&Iam));
}
