//! Proving a namespace empty, against a real API server's discovery.

use downshift_lab::names::FOREIGN_FINALIZER;
use downshift_lab::{ClusterSpec, Scene};
use serde_json::json;

use crate::downshift;
use crate::support::{DAY, UNSTICK_ALL, assert_cleared};

#[test]
fn a_discovery_that_shows_every_installed_api_proves_a_namespace_empty() {
    let scene = Scene::new();
    let cluster = scene.create(ClusterSpec::new("empty").pools(0).age(DAY));
    scene.rewrite(&cluster.namespace_object(), |it| {
        it["spec"]["finalizers"] = json!(["kubernetes", FOREIGN_FINALIZER]);
    });
    cluster.delete();
    let line = format!("{UNSTICK_ALL} --force --cluster-grace-period 0s --stall-after 15s");
    let theirs = json!([FOREIGN_FINALIZER]);
    scene.wait_for(&cluster.namespace_object(), |it| {
        it["spec"]["finalizers"] == theirs
    });
    // Only the API server's dry run stands between this plan and the namespace's end.
    let plan = downshift(&scene).run(&format!("{line} --dry-run"));
    assert!(
        plan.assert_code(0).stdout.contains("finalize the empty"),
        "{plan}"
    );
    assert!(scene.exists(&cluster.namespace_object()));
    let outcome = downshift(&scene).run(&line);
    assert_cleared(&scene, &outcome, [&cluster]);
    assert!(outcome.stderr.contains("finalize the empty"), "{outcome}");
}
