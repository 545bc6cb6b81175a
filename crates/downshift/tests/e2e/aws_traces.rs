//! What the operator drops on AWS besides instances, and the credentials that it takes to delete it.

use downshift_lab::{
    Account, AssetKind, AwsKind, AwsPurpose, ClusterSpec, Estate, Incident, Kind, Platform, Scene,
    StandIn, names, wait_until,
};
use serde_json::json;

use crate::aws::{
    allow_only_what_is_documented, await_record, creds, id_of, left, let_go, management, on_aws,
    torn_down, unstick_late, watch,
};
use crate::aws_teardown::{dead, purposes};
use crate::downshift;
use crate::support::{assert_cleared, assert_refused, audit, leaked, part};

#[test]
fn records_that_a_stripped_finalizer_left_stay_in_the_ledger_until_route_53_can_be_asked() {
    let scene = Scene::new();
    let stripped = scene.create(on_aws("stripped").private_link().deleting());
    let flags = format!("-n {{ns}} {} {}", creds(&scene), management(&scene));
    scene.aws().deny("route53:ListHostedZones");
    let running = downshift(&scene).spawn(&format!("unstick stripped {flags}"));
    await_record(&scene, &stripped);

    // As the operator does, though the guest is alive.
    let strip = json!({"metadata": {"finalizers": [names::AWS_SERVICE_FINALIZER]}});
    scene.patch(&stripped.private_link_object(), strip);
    let_go(&scene, &stripped);
    let outcome = running.wait();
    audit(&scene, outcome.assert_code(3), [&stripped]);
    let has_records = || {
        stripped
            .left_in_aws()
            .iter()
            .any(|it| it.kind == AwsKind::Record)
    };
    assert!(
        has_records() && outcome.stdout.contains("ListHostedZones"),
        "{outcome}"
    );

    scene.aws().restore("route53:ListHostedZones");
    let outcome = downshift(&scene).run(&format!("leaks settle {flags}"));
    audit(&scene, outcome.assert_code(0), [&stripped]);
    assert!(!has_records(), "{outcome}");
}

#[test]
fn endpoints_that_went_unseen_in_a_shared_vpc_go_only_when_both_accounts_can_be_read() {
    let scene = Scene::new();
    let spec = ClusterSpec::new("unseen")
        .estate(Estate::SharedVpc)
        .private_link();
    let cluster = scene.create(torn_down(spec));
    let owners = scene.aws_creds(Account::NetworkOwner);
    let settle = |flags: &str| downshift(&scene).run(&format!("leaks settle -n {{ns}} {flags}"));

    let outcome = unstick_late(&scene, &creds(&scene), &[&cluster]);
    let said = part(outcome.assert_code(3), "unseen")["left"].to_string();
    assert!(said.contains("--vpc-owner-aws-creds"), "{outcome}");

    let outcome = settle(&format!("--aws-creds {owners}"));
    let endpoint = id_of(&cluster, AssetKind::VpcEndpoint);
    assert!(
        outcome.assert_code(3).stdout.contains(endpoint),
        "{outcome}"
    );
    assert!(left(&cluster).contains(&AssetKind::VpcEndpoint));

    let outcome = settle(&format!("{} --vpc-owner-aws-creds {owners}", creds(&scene)));
    audit(&scene, outcome.assert_code(0), [&cluster]);
    assert!(!left(&cluster).contains(&AssetKind::VpcEndpoint) && leaked(&scene).is_empty());
}

#[test]
fn oidc_documents_that_the_operator_cannot_delete_go_with_the_management_accounts_credentials() {
    let scene = Scene::new();
    let spec = ClusterSpec::new("documents").on(Platform::Aws).machines(0);
    let cluster = scene.create(spec.incident(Incident::OperatorDenied).deleting());
    allow_only_what_is_documented(&scene);
    let has_documents = || {
        cluster
            .left_in_aws()
            .iter()
            .any(|it| it.purpose == AwsPurpose::Documents)
    };
    assert!(has_documents());

    let line = format!(
        "unstick documents -n {{ns}} --stall-after 1s {} {}",
        creds(&scene),
        management(&scene)
    );
    let outcome = downshift(&scene).run(&line);
    assert_cleared(&scene, &outcome, [&cluster]);
    let deleted = scene
        .aws()
        .calls()
        .into_iter()
        .filter(|it| it.action == "DeleteObject");
    assert_eq!((has_documents(), deleted.count()), (false, 2), "{outcome}");
}

#[test]
fn oidc_documents_stay_a_leak_while_the_maps_management_entry_is_for_another_namespace() {
    let scene = Scene::new();
    let spec = ClusterSpec::new("unserved").on(Platform::Aws).machines(0);
    let cluster = scene.create(spec.incident(Incident::OperatorDenied).deleting());
    let run = |line: &str, served: &str| {
        let entries = [
            (Account::Customer, "*", "clusters"),
            (Account::Management, served, "management"),
        ];
        let entries = entries.map(|(account, namespace, r#use)| {
            json!({
                "name": r#use, "accounts": [account.id()], "namespaces": [namespace], "use": r#use,
                "credentials": {"file": scene.aws_creds(account)},
            })
        });
        scene.write_file("map.json", json!({"aws": entries}).to_string());
        downshift(&scene).run(&format!("{line} -n {{ns}} --credentials-map map.json"))
    };
    let has_documents = || purposes(&cluster).contains(&AwsPurpose::Documents);

    let force = "unstick unserved --stall-after 1s --force --cluster-grace-period 2s";
    let outcome = run(force, "somebody-else");
    assert!(
        outcome.assert_code(3).stdout.contains("openid/v1/jwks"),
        "{outcome}"
    );
    run("leaks settle", "somebody-else").assert_code(3);
    assert!(has_documents());

    let outcome = run("leaks settle", "*");
    outcome.assert_code(0);
    assert!(!has_documents(), "{outcome}");
}

#[test]
fn a_healthy_deletion_leaves_its_oidc_documents_to_the_operator() {
    let scene = Scene::new();
    let cluster = scene.create(on_aws("tidy").deleting());
    let flags = format!("{} {}", creds(&scene), management(&scene));
    let outcome = watch(
        &scene,
        &format!("unstick tidy -n {{ns}} {flags}"),
        &[&cluster],
    )
    .wait();
    assert_cleared(&scene, &outcome, [&cluster]);
    let calls = scene.aws().calls().into_iter();
    let calls = Vec::from_iter(calls.filter(|it| it.action.ends_with("Object")));
    assert!(
        !calls.is_empty() && calls.iter().all(|it| it.status == 404),
        "{calls:#?}"
    );
}

#[test]
fn oidc_documents_outlast_a_stripped_hosted_cluster_in_the_ledger() {
    let scene = Scene::new();
    let cluster = scene.create(on_aws("unlisted").deleting());
    allow_only_what_is_documented(&scene);
    let running = downshift(&scene).spawn(&format!("unstick unlisted -n {{ns}} {}", creds(&scene)));
    await_record(&scene, &cluster);
    scene.strip_finalizers(&cluster.hosted_cluster());
    wait_until("the documents' entries", || {
        let ledger = scene.list(Kind::CONFIG_MAP, scene.ledger_namespace());
        ledger
            .iter()
            .any(|it| it.to_string().contains("openid/v1/jwks"))
    });
    let_go(&scene, &cluster);
    audit(&scene, running.wait().assert_code(3), [&cluster]);

    let flags = format!("{} {}", creds(&scene), management(&scene));
    let outcome = downshift(&scene).run(&format!("leaks settle -n {{ns}} {flags}"));
    outcome.assert_code(0);
    assert!(
        !purposes(&cluster).contains(&AwsPurpose::Documents),
        "{outcome}"
    );
}

#[test]
fn a_hostname_that_another_management_clusters_external_dns_wrote_stays() {
    let scene = Scene::new();
    let cluster = scene.create(dead("twofold", Estate::Public).dns_records());
    let theirs = scene.publish_elsewhere(&cluster);
    // In the lab it also plays external-dns, which would be first.
    cluster.switch_off(StandIn::Operator);
    let line = format!(
        "destroy cluster aws --name twofold -n {{ns}} --stall-after 1s {} {}",
        creds(&scene),
        management(&scene)
    );
    let outcome = downshift(&scene).run(&line);
    assert!(
        outcome.assert_code(3).stdout.contains("owner id"),
        "{outcome}"
    );
    assert!(theirs.len() == 2 && theirs.iter().all(|it| scene.exists_in_aws(it)));
    let left = cluster.left_in_aws();
    assert!(
        left.len() == 3 && left.iter().all(|it| it.id.contains("api-twofold")),
        "{left:#?}"
    );
}

#[test]
fn with_nothing_of_a_cluster_left_its_wildcard_is_not_proved_nor_the_account_by_any_zone() {
    let scene = Scene::new();
    let orphan = scene.create(dead("faded", Estate::Public).orphaned_without_vpc());
    let (wildcard, left) = (&orphan.aws.wildcard(), orphan.left_in_aws());
    let is_public = |id: &str| id.starts_with(&orphan.aws.public_zone) && id.ends_with(wildcard);
    let own = left
        .iter()
        .filter(|it| it.id.ends_with(wildcard) && !is_public(&it.id));
    own.for_each(|it| scene.remove_in_aws(&it.id));
    let run = |what: &str| {
        let line = format!(
            "destroy {what} --infra-id {} {} {}",
            orphan.infra_id,
            creds(&scene),
            management(&scene)
        );
        downshift(&scene).env("KUBECONFIG", "/dev/null").run(&line)
    };
    let domain = format!("--base-domain {}", scene.base_domain());

    let outcome = run(&format!("infra aws --name faded {domain}"));
    assert!(
        outcome.assert_code(3).stdout.contains("another account"),
        "{outcome}"
    );
    assert!(orphan.left_in_aws().iter().any(|it| is_public(&it.id)));

    run("iam aws").assert_code(0);
    assert_refused(&run("iam aws"), &["has nothing of", "--base-domain"]);
    run(&format!("iam aws {domain}")).assert_code(0);
}
