//! What the operator drops on AWS besides instances, and the credentials that it takes to delete it.

use downshift_lab::{
    Account, AssetKind, AwsKind, AwsPurpose, ClusterSpec, Estate, Incident, Platform, Scene, names,
};
use serde_json::json;

use crate::aws::{
    allow_only_what_is_documented, await_record, creds, id_of, left, let_go, management, on_aws,
    torn_down, unstick_late,
};
use crate::downshift;
use crate::support::{assert_cleared, audit, leaked, part};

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
