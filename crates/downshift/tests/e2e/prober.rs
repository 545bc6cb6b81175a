//! The availability prober. The lab's API server plays both the guest's and the management cluster's.

use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::Path;

use downshift_lab::{ClusterSpec, Incident, Kind, Object, Ref, Scene, Signal, StandIn};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::downshift;

/// The lab's API server, whose certificate nothing trusts.
fn server(scene: &Scene) -> String {
    let kubeconfig: Value =
        serde_json::from_slice(&std::fs::read(scene.kubeconfig()).unwrap()).unwrap();
    kubeconfig.text("/clusters/0/cluster/server").to_owned()
}

/// A target that accepts connections and never answers.
fn silent() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/readyz", listener.local_addr().unwrap());
    (listener, url)
}

#[test]
fn the_gate_opens_once_each_of_upstreams_checks_has_passed() {
    let scene = Scene::new();
    let (namespace, binding) = (scene.namespace(), format!("gate-{}", scene.namespace()));
    let pod = Ref::new(Kind::POD, namespace, "old");
    scene.apply(json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"namespace": namespace, "name": "old", "labels": {"example.com/name": "old"}, "finalizers": ["example.com/node"]},
        "spec": {"containers": [{"name": "old", "image": "registry.invalid/old"}]},
    }));
    let prober = downshift(&scene).spawn(&format!(
        "availability-prober --target {}/readyz --kubeconfig={} --required-api=,v1,Pod \
         --required-api=config.openshift.io,v1,Infrastructure --wait-for-infrastructure-resource \
         --wait-for-labeled-pods-gone={{ns}}/example.com/name=old --wait-for-cluster-rolebinding={binding}",
        server(&scene),
        scene.kubeconfig().display(),
    ));

    prober.wait_for_stderr("Infrastructure of config.openshift.io/v1 is not served");
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    scene.apply(json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "infrastructures.config.openshift.io"},
        "spec": {
            "group": "config.openshift.io", "scope": "Cluster",
            "names": {"kind": "Infrastructure", "plural": "infrastructures"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    }));
    prober.wait_for_stderr("has no name");
    scene.apply(json!({
        "apiVersion": "config.openshift.io/v1", "kind": "Infrastructure",
        "metadata": {"name": "cluster"}, "status": {"infrastructureName": "demo-x7k2p"},
    }));
    scene.delete(&pod);
    prober.wait_for_stderr("pods with example.com/name=old remain");
    let long_ago = format!("{:.0}", Timestamp::now() - SignedDuration::from_mins(11));
    scene.rewrite(&pod, |it| {
        it["metadata"]["deletionTimestamp"] = json!(long_ago)
    });
    prober.wait_for_stderr(&format!("ClusterRoleBinding {binding} does not exist"));
    scene.apply(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": binding},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"},
    }));
    prober.wait().assert_code(0);
}

#[test]
fn a_timeout_fails_unless_told_to_proceed() {
    let scene = Scene::new();
    let (_listener, url) = silent();
    let line = format!("availability-prober --target {url}");
    let prober = downshift(&scene).env("DOWNSHIFT_PROBER_TIMEOUT", "1s");
    let failed = prober.run(&format!("{line} -n {{ns}}"));
    assert!(failed.stderr.contains("no effect without"), "{failed}");
    assert!(
        failed
            .assert_code(1)
            .stderr
            .contains("not available after 1s"),
        "{failed}"
    );
    // Outside a pod there is no token to look for a deletion with, which must not be fatal.
    prober
        .run(&format!(
            "{line} --on-timeout proceed --release-on-deletion"
        ))
        .assert_code(0);

    let refused = downshift(&scene).spawn(&format!(
        "availability-prober --target {}/api",
        server(&scene)
    ));
    refused.wait_for_stderr("the target answers 403");
    refused.signal(Signal::TERM);
    refused.wait().assert_code(1);
}

#[test]
fn the_gate_opens_when_either_the_capi_cluster_or_the_control_plane_is_deleting() {
    let scene = Scene::new();
    let (_listener, url) = silent();
    let rules = json!([
        {"apiGroups": ["cluster.x-k8s.io"], "resources": ["clusters"], "verbs": ["list"]},
        {"apiGroups": ["hypershift.openshift.io"], "resources": ["hostedcontrolplanes"], "verbs": ["list"]},
    ]);
    let account = scene.limited_kubeconfig(rules);
    let start = |name| {
        let cluster = scene.create(ClusterSpec::new(name).incident(Incident::VaultDeleted));
        let prober = downshift(&scene).spawn(&format!(
            "availability-prober --target {url} --release-on-deletion --management-kubeconfig {} -n {}",
            account.display(),
            cluster.control_plane_namespace,
        ));
        prober.wait_for_stderr("cannot reach the target");
        (cluster, prober)
    };
    let [(first, by_cluster), (second, by_control_plane)] = ["first", "second"].map(start);

    first.delete();
    let opened = by_cluster.wait();
    let reason = format!("Cluster {} is being deleted", first.infra_id);
    assert!(opened.assert_code(0).stderr.contains(&reason), "{opened}");
    assert!(
        !scene
            .get(&first.hosted_control_plane())
            .unwrap()
            .is_deleting()
    );
    assert!(!by_control_plane.stderr().contains("opening the gate"));

    second.switch_off(StandIn::ControlPlaneOperator);
    scene.delete(&second.hosted_control_plane());
    let opened = by_control_plane.wait();
    assert!(
        opened
            .assert_code(0)
            .stderr
            .contains("HostedControlPlane second"),
        "{opened}"
    );
}

#[test]
fn the_images_wrapper_takes_the_pods_command() {
    let scene = Scene::new();
    symlink(
        env!("CARGO_BIN_EXE_downshift"),
        scene.dir().join("downshift"),
    )
    .unwrap();
    let wrapper =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy/prober/control-plane-operator");
    let pod = scene
        .product(wrapper)
        .env("PATH", scene.dir().display().to_string());
    let opened = pod.run(&format!(
        "availability-prober --target {}/readyz",
        server(&scene)
    ));
    assert!(
        opened
            .assert_code(0)
            .stderr
            .contains("every check has passed")
    );
}

#[test]
fn bad_flags_are_refused_at_once() {
    let scene = Scene::new();
    let (_listener, url) = silent();
    scene.write_file("broken", "users: [token: s3cret");
    for (flags, complaint) in [
        ("--target kube-apiserver:6443", "write a URL"),
        ("--required-api v1,Pod", "group,version,kind"),
        ("--required-api ,v1,Pod", "--kubeconfig"),
        ("--wait-for-infrastructure-resource", "--kubeconfig"),
        (
            "--wait-for-labeled-pods-gone name=old",
            "namespace/label=value",
        ),
        ("--kubeconfig broken", "not a valid kubeconfig"),
        ("--timeout 10", "write a duration"),
    ] {
        let outcome = downshift(&scene).run(&format!("availability-prober --target {url} {flags}"));
        assert!(
            outcome.assert_code(2).stderr.contains(complaint),
            "{outcome}"
        );
        assert!(!outcome.stderr.contains("s3cret"));
    }
}
