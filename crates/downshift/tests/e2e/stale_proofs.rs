//! What changes while a deletion waits, or after its cluster has gone, must still stop it.

use downshift_lab::emulator::{ArmError, Resource, When};
use downshift_lab::{ClusterSpec, Scene};

use crate::downshift;
use crate::support::*;

/// Makes the first deletion of `id` wait for three seconds, in which it is tagged as protected.
fn protect_while_throttled(scene: &Scene, id: &str) {
    let (azure, tagged) = (scene.azure().clone(), id.to_owned());
    let first = || {
        When::delete("/")
            .path_ending(id.rsplit('/').next().unwrap())
            .times(1)
    };
    scene
        .azure()
        .inject(first(), ArmError::SubscriptionRequestsThrottled(3));
    scene.azure().after(first(), move || {
        azure.rewrite(&tagged, |it| it.tag("DO-NOT-DELETE", "in use"));
    });
}

#[test]
fn a_destroy_proves_its_group_again_after_waiting() {
    let scene = Scene::new();
    let cluster = scene.create(ClusterSpec::new("shop").machines(0));
    let group = cluster.group_id(&cluster.nsg_group);
    protect_while_throttled(&scene, &group);
    let outcome = downshift(&scene).run(&format!("{} -o json", destroy("shop")));
    assert!(scene.azure().exists(&group));
    assert!(is_kept(outcome.assert_code(0), "shop", &group), "{outcome}");
}

#[test]
fn a_sweep_judges_its_group_again_after_waiting() {
    let scene = Scene::new();
    let [group, ..] = scene.orphan_groups("upgrade-0123456789", DAY);
    protect_while_throttled(&scene, &group);
    let sweep = "deprovision azure -n {ns} --ttl 4h --preset hypershift-ci --allow-no-clusters --azure-creds {creds}";
    let outcome = downshift(&scene).run(sweep);
    assert!(scene.azure().exists(&group));
    assert!(
        outcome.assert_code(0).stdout.contains("DO-NOT-DELETE"),
        "{outcome}"
    );
    assert_eq!(leaked(&scene), [""; 0]);
}

#[test]
fn a_vm_that_refuses_to_be_forced_gets_a_plain_delete() {
    let scene = Scene::new();
    let cluster = scene.create(deadlocked("shop").machines(1));
    scene
        .azure()
        .rewrite(&cluster.machines[0].vm, Resource::under_maintenance_control);
    let outcome = downshift(&scene).run(&format!("{UNSTICK_ALL} --cluster-grace-period 30s"));
    assert_cleared(&scene, &outcome, [&cluster]);
}
