//! The ledger when the controller is upgraded or removed, or someone deletes a part of it.

use downshift_lab::{Lab, Object, Options, Ref, Scene, wait_until};
use serde_json::json;

use crate::controller_harness::*;
use crate::downshift;
use crate::support::{assert_refused, deadlocked, destroy, leaked};

const THREE_LEAKS: &str = r#"downshift_open_leaks{state="Unverified"} 3"#;

/// Forces out the clusters `kept` and `forgotten`, and returns the leaks of `kept`.
fn leave_leaks(scene: &Scene) -> Vec<String> {
    let spec = |name| (deadlocked(name).machines(1)).label("shard", scene.namespace());
    scene.create_all(["kept", "forgotten"].map(spec));
    let line = "unstick --all -n {ns} --force --cluster-grace-period 0s";
    downshift(scene).run(line).assert_code(3);
    let mut leaks = leaked(scene);
    leaks.retain(|id| id.contains("kept"));
    assert_eq!(leaks.len(), 3);
    leaks
}

/// Waits for the ConfigMaps themselves, since `leaks list` also reads the copy.
#[track_caller]
fn assert_only_kept_comes_back(scene: &Scene, kept: &[String]) {
    let is_back = |record: &serde_json::Value| {
        record["cluster"]["name"] == "kept" && record.items("/entries").len() >= kept.len()
    };
    wait_until("its record", || records(scene).iter().any(is_back));
    assert_eq!(leaked(scene), kept);
}

#[test]
fn upgrading_and_removing_the_controller_keep_the_ledger() {
    let lab = Lab::start(Options::default()).unwrap();
    let scene = lab.scene_in("clusters", "downshift");
    let kubectl = |line: &str, variant: &str| {
        let path = format!("{}/../../{variant}", env!("CARGO_MANIFEST_DIR"));
        let line = format!("{line} -k");
        scene.administrator().arg(path).run(&line).assert_code(0);
    };
    // As version 0.1.0 applied it, with nothing to keep a pruner off.
    let labels = json!({"app.kubernetes.io/name": "downshift"});
    let metadata = json!({"name": "downshift", "labels": labels});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    scene.write_file("released.json", namespace.to_string());
    let applied = scene.administrator().run("apply -f released.json");
    applied.assert_code(0);
    let kept = leave_leaks(&scene);
    let all = leaked(&scene);

    // A controller that never starts, as with a wrong image, keeps no copy.
    kubectl("apply", "deploy");
    kubectl("delete", "deploy");
    assert_eq!(leaked(&scene), all);
    let applied = scene.administrator().run("apply -f released.json");
    applied.assert_code(0);

    kubectl(
        "apply --prune -l app.kubernetes.io/name=downshift",
        "deploy",
    );
    let home = Ref::namespace("downshift");
    assert!(!scene.get(&home).unwrap().is_deleting());
    let account = scene.service_account_kubeconfig("downshift", "downshift");
    let controller = Replica::start(&scene, &account, "");
    controller.wait_for_metric(r#"downshift_open_leaks{state="Unverified"} 6"#);
    controller.stop();
    assert_eq!(leaked(&scene), all);
    downshift(&scene)
        .run("leaks forget forgotten")
        .assert_code(0);

    kubectl("delete", "deploy");
    assert_eq!(leaked(&scene), kept);
    assert!(!scene.exists(&home), "reading writes nothing");

    // The least that can be installed brings it back, and guards it.
    kubectl("apply", "deploy/observe");
    let account = scene.service_account_kubeconfig("downshift", "downshift");
    let controller = Replica::start(&scene, &account, "--remedies none");
    assert_only_kept_comes_back(&scene, &kept);
    controller.wait_for_metric(THREE_LEAKS);
    let deleted = scene
        .administrator()
        .run("delete configmaps -n downshift -l downshift/ledger");
    deleted.assert_code(0);
    assert_only_kept_comes_back(&scene, &kept);
    controller.stop();

    // With no controller, the first command that writes does.
    kubectl("delete", "deploy/observe");
    let line = format!("leaks forget {}", kept[0]);
    downshift(&scene).run(&line).assert_code(0);
    assert_only_kept_comes_back(&scene, &kept[1..]);

    // Whoever may not write the copy could have held or forgotten any of them since.
    let settle =
        |flags| downshift(&scene).run(&format!("leaks settle --azure-creds {{creds}} {flags}"));
    let remaining = || kept.iter().filter(|it| scene.azure().exists(it)).count();
    scene.azure().remove(&kept[0]);
    let refused = settle("");
    assert!(
        refused.assert_code(3).stdout.contains("--trust-copy"),
        "{refused}"
    );
    assert_refused(
        &downshift(&scene).run(&destroy("kept")),
        &["--trust-copy", "--infra-id"],
    );
    assert_eq!(remaining(), 2);
    settle("--trust-copy").assert_code(0);
    assert_eq!(remaining(), 0);
}

#[test]
fn a_running_controller_rewrites_what_was_deleted_and_not_what_was_forgotten() {
    let scene = Scene::new();
    let kept = leave_leaks(&scene);
    let controller = Replica::start(&scene, &scene.kubeconfig(), "");
    controller.wait_for_metric(r#"downshift_open_leaks{state="Unverified"} 6"#);
    downshift(&scene)
        .run("leaks forget forgotten")
        .assert_code(0);

    let home = Ref::namespace(scene.ledger_namespace());
    let before = scene.get(&home).unwrap();
    scene.delete(&home);
    wait_until("the namespace to go", || {
        scene.get(&home).is_none_or(|now| now.uid() != before.uid())
    });
    assert_only_kept_comes_back(&scene, &kept);
    controller.stop();
    assert_eq!(records(&scene).len(), 1);
}
