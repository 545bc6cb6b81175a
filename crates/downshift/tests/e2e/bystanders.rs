//! What must never be touched.

use downshift_lab::emulator::{Resource, When};
use downshift_lab::{ClusterSpec, Incident, Kind, Purpose, Ref, Scene, names, wait_until};
use serde_json::json;

use crate::downshift;
use crate::support::*;

#[test]
fn the_old_copy_of_a_migrated_cluster_is_left_alone_even_by_force() {
    let scene = Scene::new();
    let old = |spec: ClusterSpec| spec.age(DAY * 2).deleting_for(DAY);
    scene.create_all([
        old(ClusterSpec::new("migrated").incident(Incident::Migrated)),
        old(ClusterSpec::new("scaled").incident(Incident::ScaledToZero(names::PROVIDER))),
        old(deadlocked("unmanaged").annotation(names::UNMANAGED_ANNOTATION, "")),
        old(deadlocked("labelled").label("downshift/protect", "true")),
        ClusterSpec::new("annotated")
            .annotation("downshift/protect", "true")
            .age(DAY),
    ]);
    let downshift = downshift(&scene);

    let all = downshift.run(&format!("{UNSTICK_ALL} --force -o json"));
    let stale =
        downshift.run("deprovision azure -n {ns} --azure-creds {creds} --ttl 1h --force -o json");
    for name in ["migrated", "scaled", "unmanaged", "labelled"] {
        assert_eq!(part(all.assert_code(0), name)["result"], "Skipped");
        assert_eq!(part(stale.assert_code(0), name)["result"], "Skipped");
    }
    assert_refused(
        &downshift.run(&format!("{} --force", destroy("migrated"))),
        &["migrated cluster", "--override-hold"],
    );
    assert_refused(
        &downshift.run(&format!("{} --force --override-hold", destroy("annotated"))),
        &["downshift/protect"],
    );
    let writes = scene
        .requests()
        .into_iter()
        .filter(|request| request.is_write());
    let ledger = scene.ledger_namespace();
    assert_eq!(
        writes
            .filter(|request| request.namespace != ledger && request.name != ledger)
            .count(),
        0
    );
    assert_eq!(
        (leaked(&scene), scene.counts().cloud_deletes),
        (Vec::new(), 0)
    );
}

#[test]
fn a_hold_or_a_mark_that_appears_between_runs_is_remembered() {
    let scene = Scene::new();
    let clusters = scene.create_all([
        deadlocked("moved").machines(1),
        deadlocked("marked").machines(1),
    ]);
    downshift(&scene)
        .run("unstick --all -n {ns} --cluster-grace-period 0s")
        .assert_code(1);
    scene.patch(
        &clusters[0].hosted_cluster(),
        json!({ "spec": { "pausedUntil": "true" } }),
    );
    scene.patch(
        &clusters[1].hosted_cluster(),
        json!({ "metadata": { "labels": { "downshift/protect": "true" } } }),
    );
    downshift(&scene).run(UNSTICK_ALL).assert_code(0);

    clusters
        .iter()
        .for_each(|cluster| scene.strip_finalizers(&cluster.azure_machine(0)));
    clusters
        .iter()
        .for_each(|cluster| cluster.wait_until_gone());
    for line in [UNSTICK_ALL, "leaks settle -n {ns} --azure-creds {creds}"] {
        downshift(&scene).run(line).assert_code(0);
    }
    assert_eq!(
        (leaked(&scene), scene.counts().cloud_deletes),
        (Vec::new(), 0)
    );
}

#[test]
fn a_hold_gives_way_to_override_hold() {
    let scene = Scene::new();
    let cluster = scene.create(
        ClusterSpec::new("scaled")
            .machines(1)
            .incident(Incident::ScaledToZero(names::PROVIDER))
            .deleting(),
    );
    let outcome = downshift(&scene).run(&format!("{UNSTICK_ALL} --override-hold -o json"));
    assert_cleared(&scene, &outcome, [&cluster]);
    assert_eq!(part(&outcome, "scaled")["rung"], "Repair");
}

#[test]
fn a_hold_that_appears_midway_keeps_its_machines_out_of_the_leaks() {
    let scene = Scene::new();
    let cluster = scene.create(deadlocked("late"));
    let running = downshift(&scene).spawn("unstick late -n {ns}");
    running.wait_for_stderr("--azure-creds");
    scene.patch(
        &cluster.hosted_cluster(),
        json!({ "spec": { "pausedUntil": "true" } }),
    );
    assert!(running.wait().assert_code(1).stdout.contains("migrated"));

    (0..2).for_each(|machine| scene.strip_finalizers(&cluster.azure_machine(machine)));
    cluster.wait_until_gone();
    downshift(&scene).run(UNSTICK_ALL).assert_code(0);
    assert_eq!(
        (leaked(&scene), scene.counts().cloud_deletes),
        (Vec::new(), 0)
    );
}

#[test]
fn an_edited_provider_id_cannot_aim_at_another_clusters_vm() {
    let scene = Scene::new();
    let [attacker, housemate, stranger] = [
        deadlocked("attacker").customer_group("shared"),
        ClusterSpec::new("housemate").customer_group("shared"),
        ClusterSpec::new("stranger"),
    ]
    .map(|spec| scene.create(spec));
    for (machine, victim) in [&housemate, &stranger].into_iter().enumerate() {
        let aim = json!({ "spec": { "providerID": format!("azure://{}", victim.machines[0].vm) } });
        scene.patch(&attacker.azure_machine(machine), aim);
    }

    let outcome = downshift(&scene).run(&format!("{UNSTICK_ALL} --cluster-grace-period 1s"));
    audit(&scene, outcome.assert_code(1), [&attacker]);
    assert!(
        outcome.stdout.contains("ownership tag") || outcome.stdout.contains("own group"),
        "{outcome}"
    );

    let forced = downshift(&scene).run(&format!("{UNSTICK_ALL} --cluster-grace-period 1s --force"));
    assert_eq!(audit(&scene, forced.assert_code(3), [&attacker]).gone, 1);
    assert_eq!(
        attacker.surviving(|purpose| matches!(purpose, Purpose::Machine(_))),
        [""; 0]
    );
    for victim in [&housemate, &stranger] {
        assert_eq!(victim.surviving(|_| true).len(), victim.resources().len());
    }
}

#[test]
fn nothing_is_deleted_for_a_twin_or_in_a_protected_group() {
    let scene = Scene::new();
    let twin = scene.create(deadlocked("twin"));
    // The twin is in another subscription and namespace, and counts all the same.
    let elsewhere = Scene::new();
    let _original = elsewhere.create(ClusterSpec::new("original").infra_id(&twin.infra_id));
    let guarded = scene.create(deadlocked("guarded").identity(downshift_lab::Identity::Managed));
    scene
        .azure()
        .rewrite(&guarded.group_id(&guarded.main_group), |group| {
            group.tag("do-not-delete", "yes")
        });

    for (name, why) in [("twin", "same infraID"), ("guarded", "DO-NOT-DELETE")] {
        let outcome =
            downshift(&scene).run(&format!("{} --cluster-grace-period 1s", destroy(name)));
        assert!(outcome.assert_code(1).stdout.contains(why), "{outcome}");
    }
    assert_eq!(scene.counts().cloud_deletes, 0);
    assert!(scene.exists(&twin.azure_machine(0)) && scene.exists(&guarded.azure_machine(0)));
}

#[test]
fn a_disk_of_any_name_goes_with_its_vm_even_across_a_kill() {
    let scene = Scene::new();
    let cluster = scene.create(deadlocked("renamed").machines(1));
    let (azure, machine) = (scene.azure(), &cluster.machines[0]);
    let disk = azure.add(Resource::disk(&cluster.main_group, "some-other-name"));
    azure.rewrite(&machine.vm, |vm| {
        vm.without(&machine.os_disk).os_disk(&disk)
    });
    let hang = azure.inject(When::get(&disk), downshift_lab::emulator::Fault::Hang);

    let first = downshift(&scene).spawn(UNSTICK_ALL);
    wait_until("the VM has gone", || hang.hits() > 0);
    first.kill();
    hang.lift();

    let outcome = downshift(&scene).run(UNSTICK_ALL);
    assert!(outcome.assert_code(0).stdout.contains("1 gone") && !azure.exists(&disk));
}

#[test]
fn a_cluster_re_created_under_the_same_name_is_safe_from_the_old_ones_record() {
    let scene = Scene::new();
    let old = scene.create(deadlocked("phoenix").machines(1));
    // Not by --force: a namespace controller that is still at work would empty the new namespace.
    let blocked = downshift(&scene).run("unstick phoenix -n {ns} --cluster-grace-period 0s");
    blocked.assert_code(1);
    scene.strip_finalizers(&old.azure_machine(0));
    old.wait_until_gone();
    assert!(leaked(&scene).contains(&old.machines[0].vm.to_lowercase()));
    for secret in scene.list(Kind::SECRET, scene.namespace()) {
        scene.delete(&Ref::of(Kind::SECRET, &secret));
    }
    let new = scene.create(ClusterSpec::new("phoenix").machines(1));
    let before = scene.requests().len();

    downshift(&scene).run(UNSTICK_ALL).assert_code(0);

    assert_eq!(
        old.surviving(|purpose| matches!(purpose, Purpose::Machine(_))),
        [""; 0]
    );
    assert_eq!(new.surviving(|_| true).len(), new.resources().len());
    let later = scene.requests().split_off(before);
    assert!(
        later
            .iter()
            .filter(|request| request.is_write())
            .all(|request| request.namespace == scene.ledger_namespace())
    );
}

#[test]
fn a_namespace_that_only_has_the_right_name_is_not_the_clusters() {
    let scene = Scene::new();
    let name = format!("{}-monitoring", scene.namespace());
    scene.apply(json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name } }));
    scene.azure().add(Resource::group(downshift_lab::DNS_GROUP));
    let outcome = downshift(&scene).run(&format!(
        "{} --infra-id monitoring-abcde --force --cluster-grace-period 0s",
        destroy("monitoring")
    ));
    outcome.assert_code(0);
    let namespace = scene.get(&Ref::new(Kind::NAMESPACE, "", name)).unwrap();
    assert!(namespace["metadata"]["deletionTimestamp"].is_null());
}
