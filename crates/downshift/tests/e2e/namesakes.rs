//! `destroy` when a name has been borne by more than one cluster.

use downshift_lab::emulator::{LockLevel, Resource};
use downshift_lab::{Cluster, ClusterSpec, Kind, Purpose, Ref, Scene};

use crate::downshift;
use crate::support::*;

/// Destroys the cluster but for one locked group, which keeps its record. Returns the lock.
fn leave_a_leak(scene: &Scene, cluster: &Cluster, flags: &str) -> String {
    let group = cluster.group_id(&cluster.nsg_group);
    let lock = (scene.azure()).add(Resource::lock(&group, "keep", LockLevel::CanNotDelete));
    let command = format!("{} {flags}", destroy(&cluster.name));
    downshift(scene).run(&command).assert_code(1);
    scene.strip_finalizers(&cluster.hosted_cluster());
    cluster.wait_until_gone();
    for secret in scene.list(Kind::SECRET, scene.namespace()) {
        scene.delete(&Ref::of(Kind::SECRET, &secret));
    }
    lock
}

#[test]
fn a_destroy_that_is_run_again_does_not_take_what_an_earlier_clusters_spared() {
    let scene = Scene::new();
    let spec = |infra_id| ClusterSpec::new("again").infra_id(infra_id).machines(1);
    let old = scene.create(spec("again-old01").csi_volume());
    let spare_both = "--preserve-resource-group --destroy-cloud-resources=false";
    let old_lock = leave_a_leak(&scene, &old, spare_both);
    let new = scene.create(spec("again-new01"));
    let new_lock = leave_a_leak(&scene, &new, "");
    let run = |flags: &str| downshift(&scene).run(&format!("{} {flags}", destroy("again")));
    let spared = || {
        old.surviving(|it| matches!(it, Purpose::Group | Purpose::Guest))
            .len()
    };

    scene.azure().remove(&new_lock);
    let resumed = run("");
    assert!(
        resumed
            .assert_code(0)
            .stderr
            .contains("--infra-id again-old01"),
        "{resumed}"
    );
    assert_eq!((new.surviving(|_| true).len(), spared()), (0, 3));

    scene.azure().remove(&old_lock);
    assert_refused(
        &run(""),
        &["--preserve-resource-group", "--infra-id again-old01"],
    );
    assert_refused(
        &run("--preserve-resource-group"),
        &["--destroy-cloud-resources=false"],
    );
    run(&format!("{spare_both} --dry-run")).assert_code(0);
    assert_eq!(spared(), 3);

    run("--infra-id again-old01").assert_code(0);
    assert_eq!(old.surviving(|_| true), [""; 0]);
}
