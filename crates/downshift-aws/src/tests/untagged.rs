//! The shapes are those of cmd/infra/aws/iam.go and route53.go in HyperShift's release-4.22.

use downshift_core::aws::AwsKind::*;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::*;

const ISSUER: &str = "oidc.s3.us-east-1.amazonaws.com/demo-x7";
const CAPA: &str = "system:serviceaccount:kube-system:capa-controller-manager";
const DOUBT: &str = "Retained: it is not tagged as the cluster's, and ";

fn made(thing: Thing, minutes: i64) -> Thing {
    thing.with(|it| it.made = Some(NOW - SignedDuration::from_mins(600 - minutes)))
}

fn role(name: &str, statements: &[Value]) -> Thing {
    let policy = json!({"Version": "2012-10-17", "Statement": statements});
    made(thing(IamRole, name).value(&policy.to_string()), 0)
}

fn for_tokens(subjects: Value) -> Value {
    json!({
        "Effect": "Allow", "Action": "sts:AssumeRoleWithWebIdentity",
        "Principal": {"Federated": format!("arn:aws:iam::{ACCOUNT}:oidc-provider/{ISSUER}")},
        "Condition": {"StringEquals": {format!("{ISSUER}:sub"): subjects}},
    })
}

fn for_principal(principal: Value) -> Value {
    json!({"Sid": "", "Effect": "Allow", "Action": "sts:AssumeRole", "Principal": principal})
}

fn node_pool() -> Thing {
    role("demo-x7-node-pool", &[for_tokens(json!(CAPA))])
}

fn provider(thumbprint: &str) -> Thing {
    thing(Provider, ISSUER).value(thumbprint)
}

fn own_provider() -> Thing {
    provider("A9D53002E97E00E043244F3D170D6F4C414104FD")
}

async fn verdict(it: &Thing, beside: &[&Thing]) -> String {
    Destroy::of(&[beside, &[it]].concat()).verdict(it).await
}

#[tokio::test]
async fn a_role_goes_only_with_the_trust_policy_that_its_name_calls_for() {
    let (app, karpenter) = (
        "system:serviceaccount:default:app",
        "system:serviceaccount:kube-system:karpenter",
    );
    let admin = for_principal(json!({"AWS": format!("arn:aws:iam::{ACCOUNT}:role/admin")}));
    let mut narrowed = for_tokens(json!(CAPA));
    narrowed["Condition"]["StringEquals"][format!("{ISSUER}:aud")] = json!("openshift");
    let lent = |arn: &str| [for_principal(json!({"AWS": arn}))];
    let own_arn = format!("arn:aws:iam::{ACCOUNT}:role/demo-x7-control-plane-operator");
    #[rustfmt::skip]
    let cases = [
        (node_pool(), "Ours"),
        (node_pool().tag(("team", "a")), "Ours"),
        (role("demo-x7-shared-role", &[for_tokens(json!([CAPA, karpenter]))]), "Ours"),
        (role("demo-x7-shared-vpc-endpoint", &lent(&own_arn)), "Ours"),
        (role("demo-x7-shared-vpc-endpoint", &lent("AROADBQP57FF2AEXAMPLE")), "Ours"),
        (role("demo-x7-shared-vpc-endpoint", std::slice::from_ref(&admin)), DOUBT),
        (role("demo-x7-node-pool", &[for_tokens(json!([CAPA, app]))]), DOUBT),
        (role("demo-x7-node-pool", &[for_tokens(json!(CAPA)), admin]), DOUBT),
        (role("demo-x7-node-pool", &[narrowed]), DOUBT),
        (role("demo-x7-node-pool", &[for_tokens(json!(karpenter))]), "Kept"),
        (role("demo-x7-node-pool", &[for_tokens(json!([]))]), "Kept"),
        (role("demo-x7b-node-pool", &[for_tokens(json!(CAPA))]), "Kept"),
        (thing(IamRole, "demo-x7-node-pool").value("not JSON"), "Kept"),
        (node_pool().tag((MADE_BY_CLI.0, "other")), "Kept: it is tagged for other"),
        (node_pool().tag((OWNED.0, "shared")), "Kept"),
        (node_pool().tag(PROTECTED), "Protected"),
        // A customer may put the cluster's tag on all that they make for it.
        (role("acme-capa", &[for_tokens(json!(CAPA))]).tag(OWNED), "Kept"),
    ];
    for (role, expected) in cases {
        let verdict = verdict(&role, &[&own_vpc()]).await;
        assert!(verdict.starts_with(expected), "{:?}: {verdict}", role.1);
    }
}

#[tokio::test]
async fn the_form_is_not_enough_in_a_customers_vpc() {
    let customers = thing(Vpc, VPC).in_vpc(VPC);
    for it in [node_pool(), own_provider()] {
        assert_eq!(verdict(&it, &[]).await, "Ours");
        let why = format!("{DOUBT}whoever brought vpc-1");
        assert_begins(verdict(&it, &[&customers]).await, &why);
    }
}

#[tokio::test]
async fn the_workers_profile_and_role_go_only_beside_a_components_role_of_their_age() {
    let ec2 = [for_principal(json!({"Service": "ec2.amazonaws.com"}))];
    let profile = |role| made(thing(Profile, "demo-x7-worker").value(role), 1);
    let neighbours = role("demo-x7b-node-pool", &[for_tokens(json!(CAPA))]);
    let workers = role("demo-x7-worker-role", &ec2);
    for it in [profile("demo-x7-worker-role"), workers.clone()] {
        assert_eq!(verdict(&it, &[&node_pool()]).await, "Ours");
        assert_begins(verdict(&it, &[&made(node_pool(), 60)]).await, DOUBT);
        assert_begins(verdict(&it, &[&neighbours]).await, DOUBT);
    }
    assert_begins(verdict(&profile("builder"), &[&node_pool()]).await, DOUBT);
    let held = workers.link(Profile, "demo-x7-worker");
    let beside = [&node_pool(), &profile("demo-x7-worker-role")];
    assert_eq!(verdict(&held, &beside).await, "Attached: demo-x7-worker");
}

#[tokio::test]
async fn a_provider_goes_with_the_command_lines_thumbprint_unless_a_customers_roles_trust_it() {
    let app = role("shop", &[for_tokens(json!("system:serviceaccount:a:shop"))]);
    let customers = role("acme-capa", &[for_tokens(json!(CAPA))]);
    assert_eq!(
        verdict(&own_provider(), &[&node_pool(), &app]).await,
        "Ours"
    );
    let why = format!("{DOUBT}acme-capa");
    assert_begins(verdict(&own_provider(), &[&customers]).await, &why);
    assert_begins(verdict(&provider("9e99a48a"), &[]).await, DOUBT);

    for (beside, count) in [(&app, 2), (&customers, 0)] {
        let mut orphan = Destroy::of(&[&own_provider(), beside]);
        orphan.cluster.uid = None;
        assert_eq!(orphan.found(TaggedIam, Document).await.len(), count);
    }
}

fn zone(name: &str) -> Thing {
    made(thing(Zone, "Z1").named(name), 0)
        .link(Vpc, VPC)
        .value(REGION)
}

fn record(zone: &str, kind: &str, name: &str) -> Thing {
    thing(Record, &format!("{zone}/{kind}/{name}")).named(name)
}

fn in_test_domain(things: &[&Thing]) -> Destroy {
    let mut destroy = Destroy::of(things);
    destroy.cluster.base_domain = "test".to_owned();
    destroy
}

fn by_infra_id(things: &[&Thing]) -> Destroy {
    let mut destroy = in_test_domain(things);
    (destroy.cluster.uid, destroy.consent.has_no_ledger) = (None, true);
    destroy.cluster.name.name = "demo-x7".to_owned();
    destroy
}

#[tokio::test]
async fn a_zone_goes_if_it_serves_only_the_clusters_own_vpc_and_has_only_its_records() {
    let (private, local) = (zone("demo.test"), zone("demo.hypershift.local"));
    let customers = thing(Vpc, VPC).in_vpc(VPC);
    let of = |kind, name| record("Z1", kind, name);
    #[rustfmt::skip]
    let cases = [
        (private.clone(), of("NS", "demo.test"), own_vpc(), "Ours"),
        (private.clone(), of("A", "*.apps.demo.test"), own_vpc(), "Ours"),
        (local, of("CNAME", "api.demo.hypershift.local"), own_vpc(), "Ours"),
        (private.clone(), of("A", "git.demo.test"), own_vpc(), DOUBT),
        (private.clone(), of("A", "demo.test"), own_vpc(), DOUBT),
        (private.clone(), of("NS", "labs.demo.test"), own_vpc(), DOUBT),
        (private.clone(), of("NS", "demo.test"), customers, DOUBT),
        (private.clone().with(|it| it.made = None), of("NS", "demo.test"), own_vpc(), DOUBT),
        (private.link(Vpc, "vpc-2").value(REGION), of("NS", "demo.test"), own_vpc(), DOUBT),
        (zone("demo.test").tag(PROTECTED), of("A", "git.demo.test"), own_vpc(), "Protected"),
        (zone("corp.test"), of("NS", "corp.test"), own_vpc(), "Kept"),
    ];
    for (zone, record, vpc, expected) in cases {
        let verdict = in_test_domain(&[&zone, &record, &vpc]).verdict(&zone).await;
        assert!(
            verdict.starts_with(expected),
            "{:?}: {verdict}",
            (zone.1, record.1)
        );
    }
}

#[tokio::test]
async fn without_a_ledger_the_vpc_stays_until_its_untagged_zone_has_gone() {
    // As the list of a VPC's zones shows it.
    let (vpc, zone) = (own_vpc(), zone("shop.test").in_vpc(VPC));
    let strangers = record("Z1", "A", "git.shop.test");
    for (beside, expected) in [
        (&[&zone][..], "Attached: Z1"),
        (
            &[&zone, &strangers],
            "Retained: only it shows whose zone Z1",
        ),
        (&[&zone.clone().tag(PROTECTED)], "Ours"),
        (&[&zone.clone().named("corp.internal")], "Ours"),
        (&[], "Ours"),
    ] {
        let mut destroy = by_infra_id(&[beside, &[&vpc]].concat());
        assert_begins(destroy.verdict(&vpc).await, expected);
        destroy.consent.has_no_ledger = false;
        assert_eq!(destroy.verdict(&vpc).await, "Ours");
    }
}

#[tokio::test]
async fn a_zone_that_has_outlived_its_vpc_is_reported_by_its_name() {
    let zone = zone("demo.hypershift.local");
    let customers = thing(Vpc, VPC).in_vpc(VPC);
    let namesakes = (customers.clone()).tag(("kubernetes.io/cluster/demo-k2", "owned"));
    for (beside, expected) in [
        (&[][..], DOUBT),
        (&[&customers], DOUBT),
        (&[&namesakes], "Kept"),
    ] {
        let mut destroy = by_infra_id(&[beside, &[&zone]].concat());
        (destroy.site().vpc, destroy.cluster.name.name) = (None, "demo".to_owned());
        assert_eq!(destroy.found(TaggedZones, Zone).await, ["Z1"]);
        assert_begins(destroy.verdict(&zone).await, expected);
    }
}

#[tokio::test]
async fn with_no_zone_to_name_it_the_wildcard_is_the_one_that_points_at_the_clusters_balancer() {
    let public = thing(Zone, "Z2")
        .named("test")
        .with(|it| it.is_taken = true);
    let balancer = thing(ClassicBalancer, "a1").in_vpc(VPC).tag(OWNED);
    let to = |target, zone, name| {
        record(zone, "A", name).value(&format!("{target}-1.us-east-1.elb.amazonaws.com"))
    };
    let reused = thing(Zone, "Z1").named("shop.test");
    let (its, private) = (
        to("a1", "Z2", "*.apps.shop.test"),
        to("a1", "Z1", "*.apps.shop.test"),
    );
    let (named, others, alias) = (
        to("a1", "Z2", "*.apps.demo-x7.test"),
        to("a2", "Z2", "*.apps.other.test"),
        to("a1", "Z2", "*.www.test"),
    );
    for (records, expected) in [
        (
            &[&its, &private, &others, &alias][..],
            &[&its, &private][..],
        ),
        (&[&named, &its], &[&named]),
        (&[&others], &[]),
    ] {
        let destroy = by_infra_id(&[records, &[&public, &reused, &balancer]].concat());
        let expected = Vec::from_iter(expected.iter().map(|it| it.1.id.clone()));
        assert_eq!(destroy.found(WildcardRecords, Record).await, expected);
    }
}

#[tokio::test]
async fn a_zone_of_another_name_is_never_that_of_a_cluster_whose_command_line_tags_zones() {
    let zone = zone("shop.test");
    for (vpc, expected) in [(own_vpc(), "Ours"), (own_vpc().tag(MADE_BY_CLI), "Kept")] {
        assert_begins(by_infra_id(&[&zone, &vpc]).verdict(&zone).await, expected);
    }
}

#[tokio::test]
async fn what_was_proved_and_left_for_others_goes_without_the_names_and_roles_that_proved_it() {
    for it in [zone("shop.test"), made(thing(Profile, "demo-x7-worker"), 0)] {
        let mut destroy = Destroy::of(&[&it]);
        assert_ne!(destroy.verdict(&it).await, "Ours");
        destroy.cluster.maker_namespace = Some("clusters".to_owned());
        assert_eq!(destroy.verdict(&it).await, "Ours");
    }
}

#[tokio::test]
async fn the_zone_of_another_cluster_in_the_vpc_is_not_taken_for_the_orphans() {
    let zone = zone("lodger.hypershift.local");
    let mut destroy = by_infra_id(&[&zone, &own_vpc()]);
    assert_eq!(destroy.verdict(&zone).await, "Ours");
    (destroy.neighbours).push(cluster("clusters", "lodger", "lodger-k2", VPC));
    assert_begins(destroy.verdict(&zone).await, "Kept");
}
