//! `leaks settle` and `leaks forget`.

use std::time::Duration;

use downshift_lab::emulator::{ArmError, Resource, When};
use downshift_lab::{Cluster, ClusterSpec, Kind, Lab, Object, Options, Purpose, Ref, Scene};
use serde_json::{Value, json};

use crate::downshift;
use crate::support::*;
use crate::sweep::{SWEEP, existing};

const SETTLE: &str = "leaks settle --azure-creds {creds} -o json";

/// Forces the clusters out while Azure refuses every deletion.
fn leak(
    scene: &Scene,
    specs: impl IntoIterator<Item = ClusterSpec>,
    command: &str,
) -> Vec<Cluster> {
    let clusters = scene.create_all(specs);
    let denial = scene
        .azure()
        .inject(When::delete("/"), ArmError::AuthorizationFailed);
    let forced = downshift(scene).run(&format!("{command} --cluster-grace-period 1s --force"));
    forced.assert_code(3);
    denial.lift();
    clusters
}

fn machines(cluster: &Cluster) -> usize {
    cluster
        .surviving(|purpose| matches!(purpose, Purpose::Machine(_)))
        .len()
}

/// Rewrites the ledger's one record, as anyone with access to its namespace could.
fn edit_record(scene: &Scene, edit: impl FnOnce(&mut Value)) {
    let maps = scene.list(Kind::CONFIG_MAP, scene.ledger_namespace());
    let map = maps
        .iter()
        .find(|map| map.name().starts_with("record-"))
        .unwrap();
    let mut record = serde_json::from_str(map["data"]["record.json"].as_str().unwrap()).unwrap();
    edit(&mut record);
    let target = Ref::new(Kind::CONFIG_MAP, scene.ledger_namespace(), map.name());
    scene.patch(
        &target,
        json!({"data": {"record.json": record.to_string()}}),
    );
}

#[test]
fn settle_deletes_what_it_can_prove_again_and_forget_drops_the_rest() {
    let scene = Scene::new();
    let specs = [
        deadlocked("settled").availability_set(),
        deadlocked("retagged").machines(1),
    ];
    let clusters = leak(&scene, specs, UNSTICK_ALL);
    let (settled, retagged) = (&clusters[0], &clusters[1]);
    let tag = format!(
        "sigs.k8s.io_cluster-api-provider-azure_cluster_{}",
        retagged.infra_id
    );
    (scene.azure()).rewrite(&retagged.machines[0].vm, |vm| vm.without_tag(&tag));
    let downshift = downshift(&scene);

    let before = scene.counts();
    let plan = downshift.run(&format!("{SETTLE} settled --dry-run"));
    let planned = plan.assert_code(0).json();
    assert!(
        planned
            .items("/items")
            .iter()
            .all(|item| item["outcome"] == "WouldDelete"),
        "{plan}"
    );
    assert_eq!(planned.items("/items").len(), 7, "{plan}");
    let after = scene.counts();
    assert_eq!(
        (after.writes, after.cloud_deletes),
        (before.writes, before.cloud_deletes)
    );
    assert!(
        downshift
            .run("leaks settle --kubeconfig=")
            .assert_code(3)
            .stdout
            .contains("--azure-creds")
    );

    let outcome = downshift.run(SETTLE);
    assert!(
        outcome
            .assert_code(3)
            .stdout
            .contains("lacks the cluster's ownership tag")
    );
    assert_eq!((machines(settled), machines(retagged)), (0, 3));
    assert_eq!(
        settled.surviving(|it| *it == Purpose::AvailabilitySet),
        [""; 0]
    );
    audit(&scene, &outcome, &clusters);

    let vm = retagged.machines[0].vm.to_uppercase();
    assert_refused(
        &downshift.run(&format!("leaks forget {vm} typo")),
        &["typo", "leaks list"],
    );
    downshift
        .run("leaks forget retagged --dry-run")
        .assert_code(0);
    assert_eq!(leaked(&scene).len(), 3);
    downshift.run(&format!("leaks forget {vm}")).assert_code(0);
    assert_eq!(leaked(&scene).len(), 2);
    downshift.run("leaks forget {ns}/retagged").assert_code(0);
    assert_eq!((leaked(&scene).len(), machines(retagged)), (0, 3));
    downshift.run(SETTLE).assert_code(0);
}

#[test]
fn what_unreadable_objects_guard_is_not_forgotten_as_a_leak() {
    let scene = Scene::new();
    scene.create(deadlocked("unseen").machines(1));
    let blocked = downshift(&scene).run("unstick unseen -n {ns} --cluster-grace-period 0s");
    blocked.assert_code(1);
    let groups = ["", "apps", "hypershift.openshift.io", "cluster.x-k8s.io"];
    let rules = json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]);
    let limited = downshift(&scene).kubeconfig(&scene.limited_kubeconfig(rules));
    let before = scene.counts().writes;

    let listed = limited.run("leaks list -o json");
    assert_eq!(listed.assert_code(0).json().items("/gaps").len(), 1);
    assert!(listed.stderr.contains("cannot tell what"), "{listed}");
    let refused = limited.run("leaks forget unseen");
    assert!(
        refused
            .assert_code(1)
            .stderr
            .contains("nothing was forgotten"),
        "{refused}"
    );
    assert_eq!(scene.counts().writes, before);

    edit_record(&scene, |record| *record = json!("damaged"));
    let damaged = downshift(&scene).run("leaks forget unseen");
    assert!(
        damaged
            .assert_code(2)
            .stderr
            .contains("not a ledger record"),
        "{damaged}"
    );
}

#[test]
fn a_leaked_volume_goes_in_the_same_run_as_the_machine_that_holds_it() {
    let scene = Scene::new();
    let spec = |name| deadlocked(name).machines(1).csi_volume().cleanup_opt_in();
    let clusters = leak(&scene, [spec("settled"), spec("resumed")], UNSTICK_ALL);
    // Long enough for the volume to be asked about while its machine is still there.
    (scene.azure()).configure(|settings| settings.latency.vm = Duration::from_secs(1));
    downshift(&scene)
        .run(&format!("{SETTLE} settled --delete-guest-data"))
        .assert_code(0);
    let outcome = downshift(&scene).run(&format!("{UNSTICK_ALL} --delete-guest-data"));
    assert_cleared(&scene, &outcome, &clusters);
}

#[test]
fn what_a_search_finds_is_recorded_even_while_another_context_claims_it() {
    let scene = Scene::new();
    let cluster = scene.create(
        deadlocked("moved")
            .machines(1)
            .csi_volume()
            .cleanup_opt_in(),
    );
    let blind = "unstick moved -n {ns} --force --cluster-grace-period 0s";
    downshift(&scene).run(blind).assert_code(3);
    let far = Lab::start(Options::default()).unwrap().scene();
    let _twin = far.create(
        ClusterSpec::new("moved")
            .infra_id(&cluster.infra_id)
            .machines(0),
    );

    let contested =
        downshift_with(&scene, &far).run(&format!("{SETTLE} --context lab --context far"));
    assert!(contested.assert_code(3).stdout.contains("claims it"));
    assert_eq!(scene.counts().cloud_deletes, 0);
    let outcome = downshift(&scene).run(&format!("{SETTLE} --delete-guest-data"));
    assert_cleared(&scene, &outcome, [&cluster]);
}

#[test]
fn deprovision_settles_the_groups_that_a_destroy_set_out_to_delete() {
    let scene = Scene::new();
    let clusters = leak(
        &scene,
        [deadlocked("unfinished").machines(1)],
        &destroy("unfinished"),
    );
    assert!(leaked(&scene).contains(&clusters[0].group_id(&clusters[0].nsg_group).to_lowercase()));
    let outcome = downshift(&scene).run("deprovision azure -n {ns} --ttl 4h --azure-creds {creds}");
    assert_cleared(&scene, &outcome, &clusters);
    assert_eq!(leaked(&scene), [""; 0]);
}

#[test]
fn nothing_is_settled_or_swept_that_is_guarded_claimed_or_held() {
    let scene = Scene::new();
    let name = "kms-d100000001";
    let cluster = scene.create(
        deadlocked(name)
            .infra_id(name)
            .machines(1)
            .dns_records()
            .age(DAY),
    );
    let downshift = downshift(&scene);
    let denial = scene
        .azure()
        .inject(When::delete("/"), ArmError::AuthorizationFailed);
    downshift
        .run(&format!("{UNSTICK_ALL} --cluster-grace-period 2s"))
        .assert_code(1);
    let attempts = scene.counts().cloud_deletes;
    downshift.run(SETTLE).assert_code(0);
    assert_refused(
        &downshift.run(&format!("leaks forget {name}")),
        &["still being deleted"],
    );
    assert_eq!(
        scene.counts().cloud_deletes,
        attempts,
        "an object still guards it"
    );
    downshift
        .run(&format!("{UNSTICK_ALL} --cluster-grace-period 1s --force"))
        .assert_code(3);
    denial.lift();

    let attempts = scene.counts().cloud_deletes;
    let heir = Scene::new();
    let twin = heir.create(ClusterSpec::new("heir").infra_id(name).machines(1));
    assert!(
        downshift
            .run(SETTLE)
            .assert_code(3)
            .stdout
            .contains("same infraID")
    );
    twin.delete();
    twin.wait_until_gone();

    edit_record(&scene, |record| record["held"] = true.into());
    assert!(
        downshift
            .run(SETTLE)
            .assert_code(0)
            .stderr
            .contains("migrated")
    );
    let sweep = format!("{SWEEP} --allow-no-clusters");
    assert!(
        downshift
            .run(&sweep)
            .assert_code(0)
            .stdout
            .contains("\"Kept\"")
    );
    assert_eq!(scene.counts().cloud_deletes, attempts);

    edit_record(&scene, |record| record["formatVersion"] = 99.into());
    assert!(
        downshift
            .run(&sweep)
            .assert_code(1)
            .stdout
            .contains("format version 99")
    );
    assert_eq!(scene.counts().cloud_deletes, attempts);

    edit_record(&scene, |record| record["formatVersion"] = 1.into());
    assert!(
        downshift
            .run(&format!("leaks forget {name}"))
            .assert_code(0)
            .stdout
            .contains("was held")
    );
    downshift.run(&sweep).assert_code(0);
    assert_eq!(cluster.surviving(|_| true), [""; 0]);
}

#[test]
fn a_swept_group_is_deleted_only_if_it_is_proved_ownerless_again() {
    let scene = Scene::new();
    let names = ["kms-e100000001", "kms-e100000002", "kms-e100000003"];
    let [vanished, dead, adopted] = names.map(|name| scene.orphan(name, DAY));
    let denial = scene
        .azure()
        .inject(When::delete("/"), ArmError::AuthorizationFailed);
    let downshift = downshift(&scene);
    downshift
        .run(&format!("{SWEEP} --allow-no-clusters"))
        .assert_code(3);
    denial.lift();
    let precious = scene.azure().add(Resource::group("precious").aged(DAY));
    edit_record(&scene, |record| {
        let entry = json!({"id": precious, "role": "SweptGroup", "holder": "infrastructure", "state": "Present"});
        record["entries"].as_array_mut().unwrap().push(entry);
    });
    scene.azure().remove(&vanished.groups[0]);

    downshift.run(SETTLE).assert_code(3);
    assert_eq!(leaked(&scene).len(), 5);
    assert_eq!(
        [&vanished, &dead].map(|it| scene.azure().exists(&it.role)),
        [false, true]
    );

    scene.create(ClusterSpec::new("oauth-e100000003").machines(1));
    downshift
        .run(&format!("{SETTLE} --preset hypershift-ci --ttl 4h"))
        .assert_code(3);
    assert_eq!(leaked(&scene), [precious.to_lowercase()]);
    assert_eq!(existing(&scene, [&dead.groups[0], &dead.role]), 0);
    assert_eq!(
        existing(&scene, &dead.groups),
        2,
        "the others never entered the ledger"
    );
    assert_eq!(existing(&scene, adopted.ids().chain([&precious])), 8);
}
