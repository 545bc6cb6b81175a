//! What changes while a deletion waits, or after its cluster has gone, must still stop it.

use downshift_lab::emulator::{ArmError, Resource, When};
use downshift_lab::{ClusterSpec, Lab, Options, Scene, wait_until};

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
    let [group, ..] = scene.orphan_groups("upgrade-c123456789", DAY);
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

#[test]
fn a_cluster_that_appears_in_another_context_while_a_deletion_waits_stops_it() {
    let scene = Scene::new();
    let far = Lab::start(Options::default()).unwrap().scene();
    let cluster = scene.create(ClusterSpec::new("shop").machines(0).age(DAY));
    let group = cluster.group_id(&cluster.nsg_group);
    let on_group = When::delete("/").path_ending(&cluster.nsg_group);
    let throttle = (scene.azure()).inject(on_group, ArmError::SubscriptionRequestsThrottled(5));

    let line =
        "deprovision azure -n {ns} --ttl 4h --azure-creds {creds} --context lab --context far";
    let running = downshift_with(&scene, &far).spawn(line);
    wait_until("the first attempt", || throttle.hits() > 0);
    throttle.lift();
    let _twin = far.create(
        ClusterSpec::new("twin")
            .infra_id(&cluster.infra_id)
            .machines(0),
    );
    let outcome = running.wait();
    assert!(scene.azure().exists(&group), "{outcome}");
}

#[test]
fn a_destroy_that_resumes_after_its_cluster_went_spares_a_successors_group() {
    let scene = Scene::new();
    let cluster = scene.create(ClusterSpec::new("shop").machines(0));
    let denial = (scene.azure()).inject(When::delete("/"), ArmError::AuthorizationFailed);
    let line = format!("{} --destroy-cloud-resources=false", destroy("shop"));
    downshift(&scene).run(&line).assert_code(1);
    denial.lift();
    scene.strip_finalizers(&cluster.hosted_cluster());
    cluster.wait_until_gone();

    let later = jiff::Timestamp::now() + DAY;
    let vm = (scene.azure()).add(Resource::vm(&cluster.main_group, "new").created(later));
    let outcome = downshift(&scene).run(&line);
    assert!(scene.azure().exists(&vm), "{outcome}");
    outcome.assert_code(3);
}
