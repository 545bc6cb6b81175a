//! What downshift may not delete on AWS, and still has to put in the ledger.

use downshift_lab::{Account, AssetKind, Cluster, ClusterSpec, Scene, names};
use serde_json::json;

use crate::aws::{
    await_record, creds, id_of, left, let_go, management, on_aws, torn_down, unstick_late,
};
use crate::downshift;
use crate::support::{audit, leaked, part};

#[test]
fn dns_records_are_a_leak_only_if_the_endpoints_clean_up_was_cut_short() {
    let scene = Scene::new();
    let [healthy, stripped] = ["healthy", "stripped"].map(|name| {
        let cluster = scene.create(on_aws(name).private_link().deleting());
        let records = ["api", "*.apps"].map(|host| format!("{host}.{name}.hypershift.local"));
        let status = json!({"status": {"dnsNames": records}});
        scene.patch_status(&cluster.private_link_object(), status);
        cluster
    });
    let flags = format!("{} {}", creds(&scene), management(&scene));
    let running = downshift(&scene).spawn(&format!("unstick --all -n {{ns}} -o json {flags}"));
    await_record(&scene, &healthy);
    await_record(&scene, &stripped);

    // As the operator does, though the guest is alive.
    let strip = json!({"metadata": {"finalizers": [names::AWS_SERVICE_FINALIZER]}});
    scene.patch(&stripped.private_link_object(), strip);
    let_go(&scene, &healthy);
    let_go(&scene, &stripped);
    let outcome = running.wait();

    audit(&scene, outcome.assert_code(3), [&healthy, &stripped]);
    assert_eq!(part(&outcome, "healthy")["result"], "Gone");
    assert_eq!(left(&stripped), [AssetKind::InfrastructureGroup]);
    let mut leaks = leaked(&scene);
    leaks.sort();
    let records = ["*.apps", "api"].map(|host| format!("{host}.stripped.hypershift.local"));
    assert_eq!(leaks, records);
}

#[test]
fn endpoints_that_went_unseen_in_a_shared_vpc_are_named_and_not_deleted() {
    let scene = Scene::new();
    let share = |cluster: &Cluster, home: Account, owner: Account| {
        scene.wait_until_absent(&cluster.namespace_object());
        scene.rewrite(&cluster.hosted_cluster(), |it| {
            let aws = &mut it["spec"]["platform"]["aws"];
            for role in ["nodePoolManagementARN", "controlPlaneOperatorARN"] {
                aws["rolesRef"][role] = json!(home.role(role));
            }
            aws["sharedVPC"] = json!({"localZoneID": "Z1", "rolesRef": {
                "controlPlaneARN": owner.role("endpoints"), "ingressARN": owner.role("ingress"),
            }});
        });
    };
    // The lab makes every endpoint in the customer's account, so there that one owns the VPC.
    let private = scene.create(torn_down(ClusterSpec::new("private").private_link()));
    let public = scene.create(torn_down(ClusterSpec::new("public")));
    share(&private, Account::Stranger, Account::Customer);
    share(&public, Account::Customer, Account::Stranger);

    let outcome = unstick_late(&scene, &creds(&scene), &[&private, &public]);

    let said = |name| part(outcome.assert_code(3), name)["left"].to_string();
    let endpoint = id_of(&private, AssetKind::VpcEndpoint);
    assert!(said("private").contains(endpoint), "{outcome}");
    assert!(left(&private).contains(&AssetKind::VpcEndpoint));
    assert!(said("public").contains("wrong account"), "{outcome}");

    let others = scene.aws_creds(Account::Stranger);
    let settle = format!("leaks settle -n {{ns}} --aws-creds {others}");
    downshift(&scene).run(&settle).assert_code(3);
    let (owner, infra_id) = (Account::Customer.id(), &private.infra_id);
    let search = format!("arn:aws:ec2:us-east-1:{owner}:tagged-resources/{infra_id}");
    let records = "dns records in the private zone private.hypershift.local";
    assert_eq!(leaked(&scene), [&search, records]);
}
