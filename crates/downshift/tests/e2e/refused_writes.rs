//! The API server's admission refuses downshift's own writes.

use downshift_lab::{Cluster, ClusterSpec, Object, Platform, Ref, Request, StandIn, wait_until};
use serde_json::{Value, json};

use crate::downshift;
use crate::support::{DAY, deadlocked, destroy, lab_with_admission, part};

const API: &str = "admissionregistration.k8s.io/v1";

fn on_hosted_clusters(operation: &str) -> Value {
    json!([{
        "apiGroups": ["hypershift.openshift.io"], "apiVersions": ["*"],
        "resources": ["hostedclusters"], "operations": [operation],
    }])
}

#[test]
fn a_dead_webhook_and_a_denial_are_the_cause_and_end_the_run() {
    let scene = lab_with_admission().scene();
    let spec = |name| ClusterSpec::new(name).on(Platform::None).pools(0).age(DAY);
    let (guarded, stuck) = (scene.create(spec("guarded")), scene.create(spec("stuck")));
    stuck.switch_off(StandIn::Operator);
    stuck.delete();

    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": scene.namespace()}});
    let only = |cluster: &Cluster| {
        let expression = format!("request.name == '{}'", cluster.name);
        json!([{"name": "one", "expression": expression}])
    };
    // A port that was free a moment ago, and so refuses the connection.
    let dead = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    scene.apply(json!({
        "apiVersion": API, "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "operator"},
        "webhooks": [{
            "name": "hostedclusters.example.com", "clientConfig": {"url": format!("https://{dead}/")},
            "rules": on_hosted_clusters("UPDATE"), "namespaceSelector": here, "matchConditions": only(&stuck),
            "failurePolicy": "Fail", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        }],
    }));
    scene.apply(json!({
        "apiVersion": API, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "guard"},
        "spec": {
            "matchConstraints": {"resourceRules": on_hosted_clusters("DELETE"), "namespaceSelector": here},
            "validations": [{"expression": "false", "message": "only the service may delete it"}],
        },
    }));
    scene.apply(json!({
        "apiVersion": API, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "guard"},
        "spec": {"policyName": "guard", "validationActions": ["Deny"]},
    }));
    wait_until("the policy to take effect", || {
        let line = format!(
            "delete hostedcluster {} -n {{ns}} --dry-run=server",
            guarded.name
        );
        scene.kubectl().run(&line).stderr.contains("denied")
    });

    // Neither sits out the ten minutes of its grace period.
    let denied = downshift(&scene).spawn("destroy cluster none --name guarded -n {ns}");
    let down = downshift(&scene).run("unstick stuck -n {ns} --stall-after 2s -o json");
    let cause = &part(down.assert_code(1), "stuck")["causes"][0];
    assert_eq!(cause["code"], "WriteRefused", "{down}");
    assert!(
        cause
            .text("/detail")
            .contains("hostedclusters.example.com does not answer"),
        "{down}"
    );
    assert!(
        cause.text("/nextStep").contains("Bring its service back"),
        "{down}"
    );

    let denied = denied.wait();
    for words in [
        "WriteRefused: The admission check guard denies",
        "only the service may delete it",
        "kubectl describe validatingadmissionpolicy guard",
    ] {
        assert!(denied.assert_code(1).stdout.contains(words), "{denied}");
    }
    assert!(!scene.get(&guarded.hosted_cluster()).unwrap().is_deleting());
}

#[test]
fn a_namespace_that_only_the_operator_may_delete_holds_up_no_release() {
    let scene = lab_with_admission().scene();
    let cluster = scene.create(deadlocked("guarded").deleting_for(DAY));
    let namespaces = json!([{
        "apiGroups": [""], "apiVersions": ["*"], "resources": ["namespaces"], "operations": ["DELETE"],
    }]);
    scene.apply(json!({
        "apiVersion": API, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "guard"},
        "spec": {
            "matchConstraints": {"resourceRules": namespaces},
            "validations": [{"expression": "request.userInfo.username == 'downshift-lab'"}],
        },
    }));
    scene.apply(json!({
        "apiVersion": API, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "guard"},
        "spec": {"policyName": "guard", "validationActions": ["Deny"]},
    }));
    let home = &cluster.control_plane_namespace;
    wait_until("the policy to take effect", || {
        let line = format!("delete namespace {home} --dry-run=server");
        scene.kubectl().run(&line).stderr.contains("denied")
    });

    let outcome = downshift(&scene).run(&format!("{} --force", destroy("guarded")));

    // Whether it also asks in its turn depends on how soon the operator does.
    let is_refused = |it: &Request| it.resource == "namespaces" && it.is_write() && it.code == 422;
    assert!(scene.requests().iter().any(is_refused), "{outcome}");
    assert!(!scene.exists(&cluster.hosted_control_plane()), "{outcome}");
    scene.wait_until_absent(&Ref::namespace(home));
}
