//! HyperShift reads no protection tag, so a destroy must not set it to delete what has one.

use std::time::Duration;

use downshift_lab::emulator::{ArmError, Resource, Role, When};
use downshift_lab::{
    Cluster, ClusterSpec, Identity, Incident, Kind, Platform, Purpose, Scene, names, wait_until,
};
use serde_json::json;

use crate::downshift;
use crate::support::*;

fn with_volume(name: &str) -> ClusterSpec {
    let spec = ClusterSpec::new(name).machines(1);
    spec.csi_volume().guest_resources().dns_records()
}

fn protect(scene: &Scene, id: &str) {
    scene.azure().rewrite(id, |it| it.tag("DO-NOT-DELETE", ""));
}

fn volume(cluster: &Cluster) -> &str {
    let mut all = cluster.resources().iter();
    &all.find(|it| it.is_data()).unwrap().id
}

#[test]
fn a_live_guests_protected_volume_stays_and_its_addresses_still_go() {
    let scene = Scene::new();
    let cluster = scene.create(with_volume("shop"));
    protect(&scene, volume(&cluster));
    let line = format!("{} --delete-guest-data -o json", destroy("shop"));

    let plan = downshift(&scene).run(&format!("{line} --dry-run"));
    let resources = plan.assert_code(0).json()["resources"].take();
    let mut resources = resources.as_array().into_iter().flatten();
    let is_it = |id: Option<&str>| id.is_some_and(|it| it.eq_ignore_ascii_case(volume(&cluster)));
    let planned = resources.find(|it| is_it(it["id"].as_str()));
    assert_eq!(
        planned.map(|it| &it["fate"]),
        Some(&json!("Keep")),
        "{plan}"
    );

    let outcome = downshift(&scene).run(&line);
    assert!(is_kept(outcome.assert_code(0), "shop", volume(&cluster)));
    let left = cluster.surviving(|it| matches!(it, Purpose::Guest | Purpose::Wildcard));
    assert_eq!(left, [volume(&cluster)], "{outcome}");
    let why = "now that the guest cannot delete disk";
    assert!(outcome.stderr.contains(why), "{outcome}");
}

#[test]
fn a_tag_on_the_group_keeps_a_live_guests_data_and_addresses() {
    let scene = Scene::new();
    let cluster = scene.create(with_volume("shop").machines(0));
    protect(&scene, &cluster.group_id(&cluster.main_group));
    let guests = || cluster.surviving(|it| *it == Purpose::Guest);
    let before = guests();

    let outcome = downshift(&scene).run(&destroy("shop"));
    assert!(before.len() > 1 && guests() == before, "{outcome}");
    assert!(!scene.exists(&cluster.hosted_cluster()), "{outcome}");
    assert!(outcome.assert_code(3).stdout.contains("DO-NOT-DELETE"));
}

#[test]
fn a_stuck_deletion_is_not_moved_on_to_a_clean_up_that_would_take_a_protected_volume() {
    let unstick = "unstick shop -n {ns} --azure-creds {creds}";
    for first in [unstick, &destroy("shop")] {
        let scene = Scene::new();
        let spec = with_volume("shop").cleanup_opt_in();
        let cluster = scene.create(spec.incident(Incident::RoleRevoked).deleting());
        protect(&scene, volume(&cluster));
        let guests = || cluster.surviving(|it| matches!(it, Purpose::Guest | Purpose::Wildcard));
        let before = guests();

        let outcome = downshift(&scene).run(&format!(
            "{first} --stall-after 1s --cluster-grace-period 4s"
        ));
        let why = "the guest's clean-up would delete disk";
        assert!(outcome.assert_code(1).stdout.contains(why), "{outcome}");
        assert!(scene.azure().exists(&cluster.machines[0].vm), "{outcome}");

        withdraw_opt_in(&scene, &cluster);
        let settled =
            downshift(&scene).run("leaks settle --azure-creds {creds} --delete-guest-data");
        assert_eq!(guests(), before, "{settled}");
        let outcome = downshift(&scene).run(&format!("{unstick} --stall-after 1s"));
        assert!(!scene.exists(&cluster.hosted_control_plane()), "{outcome}");
        assert_eq!(guests(), before, "{outcome}");
        if first == unstick {
            outcome.assert_code(0);
        }
    }
}

#[test]
fn nothing_goes_that_a_custom_role_hides_from_the_lists() {
    let scene = Scene::new();
    let cluster = scene.create(with_volume("shop"));
    let vault = Resource::generic(&cluster.main_group, "Microsoft.KeyVault/vaults", "etcd");
    let vault = scene.azure().add(vault.tag("DO-NOT-DELETE", ""));
    let destroy_with = |types| {
        let (azure, principal) = (scene.azure(), scene.principal());
        azure.revoke(principal);
        let subscription = format!("/subscriptions/{}", azure.id());
        azure.grant(principal, Role::Custom(types), &subscription);
        downshift(&scene).run(&format!("{} --cluster-grace-period 20s", destroy("shop")))
    };
    let outcome = destroy_with(&["Microsoft.Compute/virtualMachines", "Microsoft.Network"]);
    assert_refused(&outcome, &["add Microsoft.Compute/disks/read"]);

    let outcome = destroy_with(&[
        "Microsoft.Compute",
        "Microsoft.Network",
        "Microsoft.Storage",
    ]);
    assert!(
        outcome.assert_code(1).stdout.contains("add */read"),
        "{outcome}"
    );
    assert!(scene.azure().exists(&vault), "{outcome}");
}

fn far_volume(scene: &Scene, name: &str) -> String {
    let disk = Resource::disk("volumes", name).aged(Duration::ZERO);
    (scene.azure()).add(disk.tag("k8s-azure-created-by", "kubernetes-azure-dd"))
}

pub fn withdraw_opt_in(scene: &Scene, cluster: &Cluster) {
    let withdrawn = json!({"metadata": {"annotations": {names::CLEANUP_ANNOTATION: null}}});
    for object in [cluster.hosted_cluster(), cluster.hosted_control_plane()] {
        scene.patch(&object, withdrawn.clone());
    }
}

#[test]
fn a_far_volume_that_only_unstick_saw_on_its_machine_is_kept_from_the_guest_by_a_later_destroy() {
    let scene = Scene::new();
    let spec = ClusterSpec::new("spread").machines(1);
    let cluster = scene.create(spec.incident(Incident::RoleRevoked));
    scene.azure().add(Resource::group("volumes"));
    let far = far_volume(&scene, "pvc-1");
    protect(&scene, &far);
    (scene.azure()).rewrite(&cluster.machines[0].vm, |it| it.uses(&far));
    let held = [names::HYPERSHIFT_FINALIZER, names::FOREIGN_FINALIZER];
    let held = json!({"metadata": {"finalizers": held}});
    scene.patch(&cluster.hosted_control_plane(), held);
    cluster.delete();

    let limits = "--stall-after 1s --cluster-grace-period 5s";
    downshift(&scene).run(&format!(
        "unstick spread -n {{ns}} --azure-creds {{creds}} {limits}"
    ));
    assert!(!scene.azure().exists(&cluster.machines[0].vm));
    let outcome = downshift(&scene).run(&format!("{} {limits}", destroy("spread")));
    assert!(
        !outcome.assert_code(1).stderr.contains("opt in"),
        "{outcome}"
    );
}

#[test]
fn a_guest_that_is_spared_in_mid_run_leaves_a_search_for_its_loose_volumes_until_that_is_made() {
    let scene = Scene::new();
    let spec = with_volume("shop").cleanup_opt_in();
    let cluster = scene.create(spec.incident(Incident::RoleRevoked).deleting());
    protect(&scene, volume(&cluster));
    scene.azure().add(Resource::group("volumes"));
    let loose = far_volume(&scene, "pvc-1").to_lowercase();
    let list = When::list(&format!("{}/resources", scene.azure().id()));
    let denial = scene.azure().inject(list, ArmError::AuthorizationFailed);

    let run = downshift(&scene).spawn(&format!("{} --stall-after 1s", destroy("shop")));
    run.wait_for_stderr("clean-up would delete");
    withdraw_opt_in(&scene, &cluster);
    let outcome = run.wait();
    outcome.assert_code(3);
    let has_search = || leaked(&scene).concat().contains("strayvolumes");
    assert!(has_search(), "{outcome}");

    denial.lift();
    let outcome = downshift(&scene).run("leaks settle --azure-creds {creds} --delete-guest-data");
    assert_eq!(leaked(&scene), [loose], "{outcome}");
}

#[test]
fn a_deletion_is_not_begun_while_tags_may_not_be_read() {
    let scene = Scene::new();
    scene.create(ClusterSpec::new("shop").machines(1));
    for list in ["/resources", "/virtualMachines"] {
        let denial = (scene.azure()).inject(When::list(list), ArmError::AuthorizationFailed);
        let outcome = downshift(&scene).run(&format!("{} --force", destroy("shop")));
        assert_refused(&outcome, &["may not read the tags", "--override-hold"]);
        denial.lift();
    }
    assert_nothing_changed(&scene);
}

#[test]
fn a_live_guests_protected_record_stays() {
    let scene = Scene::new();
    let cluster = scene.create(with_volume("shop"));
    let records = cluster.surviving(|it| *it == Purpose::Wildcard);
    let metadata = json!({"DO-NOT-DELETE": "yes"});
    (scene.azure()).rewrite(records[0], |it| it.property("metadata", metadata.clone()));

    let outcome = downshift(&scene).run(&format!("{} -o json", destroy("shop")));
    assert!(is_kept(outcome.assert_code(0), "shop", records[0]));
    let left = cluster.surviving(|it| *it != Purpose::DnsRecord);
    assert_eq!(left, records[..1], "{outcome}");
}

#[test]
fn no_deletion_is_begun_that_would_take_a_protected_machine_or_an_opted_in_guests_volume() {
    let scene = Scene::new();
    let opted_in = scene.create(with_volume("opted-in").cleanup_opt_in());
    protect(&scene, volume(&opted_in));
    let evidence = scene.create(ClusterSpec::new("evidence").machines(2));
    protect(&scene, &evidence.machines[1].vm);
    let grouped = scene.create(ClusterSpec::new("grouped").machines(1));
    protect(&scene, &grouped.group_id(&grouped.main_group));
    let linked = scene.create(ClusterSpec::new("linked").machines(0).private_link());
    protect(
        &scene,
        linked.surviving(|it| *it == Purpose::LinkService)[0],
    );
    let nested = scene.create(ClusterSpec::new("nested").on(Platform::KubeVirt));
    let machine = nested.object(Kind::VIRTUAL_MACHINE, &nested.machines[0].name);
    scene.patch(
        &machine,
        json!({"metadata": {"labels": {"DO-NOT-DELETE": ""}}}),
    );

    let on_kubevirt = "destroy cluster kubevirt --name nested -n {ns}".to_owned();
    for (line, words) in [
        (destroy("opted-in"), "cleanup-cloud-resources"),
        (destroy("evidence"), &*evidence.machines[1].name),
        (destroy("grouped"), &*grouped.machines[0].name),
        (destroy("linked"), "private link service"),
        (on_kubevirt, &*machine.name),
    ] {
        let outcome = downshift(&scene).run(&format!("{line} --force --override-hold"));
        assert_refused(&outcome, &["would delete", "DO-NOT-DELETE", words]);
    }
    assert_nothing_changed(&scene);
}

#[test]
fn a_volume_in_another_group_is_known_by_the_machine_that_has_it() {
    let scene = Scene::new();
    let cluster = scene.create(ClusterSpec::new("spread").machines(1));
    scene.azure().add(Resource::group("volumes"));
    let [protected, plain] = ["pvc-1", "pvc-2"].map(|name| {
        let id = far_volume(&scene, name);
        (scene.azure()).rewrite(&cluster.machines[0].vm, |it| it.uses(&id));
        id
    });
    protect(&scene, &protected);
    // A guest that is not asked cannot tell of these, and the older one cannot be its own.
    let [loose, _] = [("pvc-3", Duration::ZERO), ("pvc-4", DAY * 400)].map(|(name, age)| {
        let disk = Resource::disk("volumes", name).aged(age);
        (scene.azure()).add(disk.tag("k8s-azure-created-by", "kubernetes-azure-dd"))
    });

    let neighbour = scene.create(ClusterSpec::new("beside").machines(0));
    let theirs = Resource::disk(&neighbour.main_group, "pvc-5").aged(Duration::ZERO);
    (scene.azure()).add(theirs.tag("k8s-azure-created-by", "kubernetes-azure-dd"));

    // The first run ends with the machine gone and the guest still able to hear.
    let line = format!("{} -o json", destroy("spread"));
    let hold = |finalizers: &[&str]| {
        let held = json!({"metadata": {"finalizers": finalizers}});
        scene.patch(&cluster.hosted_control_plane(), held);
    };
    hold(&[names::HYPERSHIFT_FINALIZER, names::FOREIGN_FINALIZER]);
    for _ in 0..2 {
        let outcome = downshift(&scene).run(&format!("{line} --cluster-grace-period 5s"));
        assert!(
            !outcome.assert_code(1).stderr.contains("opt in"),
            "{outcome}"
        );
        wait_until("the machine goes", || {
            !scene.azure().exists(&cluster.machines[0].vm)
        });
    }
    hold(&[]);
    let outcome = downshift(&scene).run(&line);
    assert!(scene.azure().exists(&protected), "{outcome}");
    outcome.assert_code(3);
    assert_eq!(leaked(&scene), [&plain, &loose].map(|it| it.to_lowercase()));

    downshift(&scene).run("leaks settle --azure-creds {creds} --delete-guest-data");
    assert!(!scene.azure().exists(&plain) && scene.azure().exists(&loose));
}

#[test]
fn a_gate_is_not_lifted_for_a_provider_that_would_delete_a_protected_machine() {
    let scene = Scene::new();
    let cluster = scene.create(deadlocked("gated").machines(2).identity(Identity::Managed));
    protect(&scene, &cluster.machines[0].vm);

    let line = "unstick gated -n {ns} --azure-creds {creds} --cluster-grace-period 5s";
    let outcome = downshift(&scene).run(line);
    let exists = [0, 1].map(|it| scene.azure().exists(&cluster.machines[it].vm));
    assert_eq!(exists, [true, false], "{outcome}");
    assert!(outcome.assert_code(1).stdout.contains("DO-NOT-DELETE"));
}

#[test]
fn a_run_goes_on_once_the_tag_that_held_it_up_has_gone() {
    let scene = Scene::new();
    let spec = with_volume("shop").cleanup_opt_in();
    let cluster = scene.create(spec.incident(Incident::RoleRevoked).deleting());
    protect(&scene, volume(&cluster));

    let line = "unstick shop -n {ns} --azure-creds {creds} --stall-after 1s";
    let run = downshift(&scene).spawn(line);
    run.wait_for_stderr("clean-up would delete");
    (scene.azure()).rewrite(volume(&cluster), |it| it.without_tag("DO-NOT-DELETE"));
    let outcome = run.wait();
    assert!(!scene.exists(&cluster.hosted_cluster()), "{outcome}");
}

#[test]
fn surveys_that_share_the_subscriptions_lists_find_what_each_would_alone() {
    let scene = Scene::new();
    let stale = |it| ClusterSpec::new(format!("crowd-{it}")).machines(1).age(DAY);
    let crowd = scene.create_all((0..8).map(stale));
    scene.azure().add(Resource::group("volumes"));
    let (grouped, spread) = crowd.split_at(4);
    for cluster in grouped {
        protect(&scene, &cluster.group_id(&cluster.main_group));
    }
    let volumes = Vec::from_iter(spread.iter().map(|cluster| {
        let disk = Resource::disk("volumes", &cluster.name).tag("DO-NOT-DELETE", "");
        let id = (scene.azure()).add(disk.tag("k8s-azure-created-by", "kubernetes-azure-dd"));
        (scene.azure()).rewrite(&cluster.machines[0].vm, |it| it.uses(&id));
        id
    }));

    let line = "deprovision azure -n {ns} --ttl 4h --azure-creds {creds} --dns-zone-rg-name os4-common -o json";
    let outcome = downshift(&scene).run(line);
    for cluster in grouped {
        assert_eq!(part(&outcome, &cluster.name)["result"], "Skipped");
    }
    for (cluster, volume) in spread.iter().zip(&volumes) {
        assert!(is_kept(&outcome, &cluster.name, volume), "{outcome}");
    }
    let journal = scene.azure().journal();
    let lists = |ending| {
        journal
            .iter()
            .filter(|it| it.path.ends_with(ending))
            .count()
    };
    assert!(lists("/resourcegroups") > 0 && lists("/virtualMachines") < crowd.len());
}
