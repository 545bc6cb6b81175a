//! What the controller does by itself, and what it leaves alone.

use std::time::Duration;

use downshift_lab::emulator::{ArmError, When};
use downshift_lab::names::{CONTROL_PLANE_OPERATOR, PROVIDER};
use downshift_lab::{Cluster, Identity, Incident, Purpose, Scene, StandIn, wait_until};
use serde_json::json;

use crate::controller_harness::*;
use crate::downshift;

const HOUR: Duration = Duration::from_hours(1);

#[test]
fn machines_that_the_operator_orphans_are_settled_later_by_their_own_shard() {
    let scene = Scene::new();
    let account = scene.install(&["."]);
    let spec = member(&scene, "orphaned").identity(Identity::Managed);
    let cluster = scene.create(spec.incident(Incident::RoleRevoked));
    let first = Replica::start(&scene, &account, "--remedies repair --azure-creds {creds}");
    cluster.delete();
    wait_until("its record", || record(&scene, &cluster).is_some());
    cluster.let_pass(HOUR);
    cluster.wait_until_gone();
    wait_for_event(&scene, &cluster, "ResourcesLeaked");
    first.wait_for_metric(r#"downshift_open_leaks{state="Present"} 6"#);
    assert_eq!(machine_parts(&cluster), 6);

    // Another shard leads beside the first, sees the leaks, and leaves them.
    let other = Replica::start(
        &scene,
        &account,
        "-l shard=other-{ns} --azure-creds {creds}",
    );
    other.wait_for_metric(r#"downshift_open_leaks{state="Present"} 6"#);
    other.stop();
    first.stop();
    assert_eq!(scene.counts().cloud_deletes, 0);

    // Their own shard is now allowed to finish, and its first tries fail.
    let refusal = scene
        .azure()
        .inject(When::delete("/"), ArmError::AuthorizationFailed);
    let second = Replica::start(&scene, &account, "--azure-creds {creds}");
    second.process.wait_for_stderr("ResourcesLeaked");
    refusal.lift();
    wait_until_ledger_is_empty(&scene);
    assert_eq!(machine_parts(&cluster), 0);
    second.wait_for_metric(r#"downshift_open_leaks{state="Present"} 0"#);
    second.stop();
    audit(&scene, &[&cluster], &[]);
}

#[test]
fn the_controller_deletes_a_guests_volume_only_with_the_flag() {
    let scene = Scene::new();
    let account = scene.install(&["."]);
    let spec = member(&scene, "shop").machines(1).csi_volume();
    let spec = spec.cleanup_opt_in().incident(Incident::VaultDeleted);
    let cluster = scene.create(spec.deleting_for(HOUR));
    let volumes = || cluster.surviving(|it| *it == Purpose::Guest).len();

    let careful = Replica::start(&scene, &account, "--azure-creds {creds}");
    cluster.wait_until_gone();
    wait_for_event(&scene, &cluster, "ResourcesLeaked");
    careful.wait_for_metric(r#"downshift_open_leaks{state="Present"} 1"#);
    careful.stop();
    assert_eq!(volumes(), 1);

    let flags = "--azure-creds {creds} --delete-guest-data";
    let allowed = Replica::start(&scene, &account, flags);
    wait_until_ledger_is_empty(&scene);
    allowed.stop();
    assert_eq!(volumes(), 0);
    audit(&scene, &[&cluster], &[]);
}

#[test]
fn held_and_protected_clusters_and_unrecorded_leftovers_keep_their_machines() {
    let scene = Scene::new();
    let account = scene.install(&["."]);
    let stuck = |name| member(&scene, name).incident(Incident::VaultDeleted);
    let clusters = scene.create_all([
        member(&scene, "migrated")
            .incident(Incident::Migrated)
            .deleting_for(HOUR),
        stuck("swept")
            .incident(Incident::ScaledToZero(CONTROL_PLANE_OPERATOR))
            .deleting_for(HOUR),
        stuck("lifted")
            .incident(Incident::ScaledToZero(PROVIDER))
            .deleting(),
        stuck("protected")
            .label("downshift/protect", "true")
            .deleting_for(HOUR),
        stuck("unrecorded").deleting_for(HOUR),
    ]);
    let [migrated, swept, lifted, protected, unrecorded] = &clusters[..] else {
        unreachable!()
    };
    scene.strip_finalizers(&unrecorded.hosted_cluster());
    let flags = "--azure-creds {creds} --orphan-after 1s --stall-after 1s";
    let controller = Replica::start(&scene, &account, flags);
    for cluster in [migrated, swept, lifted] {
        wait_for_event(&scene, cluster, "LeftAlone");
        let record = record(&scene, cluster).unwrap();
        assert_eq!(
            (&record["held"], &record["entries"]),
            (&json!(true), &json!([]))
        );
    }
    shown(&scene, migrated, BLOCKED, "Held");
    shown(&scene, protected, BLOCKED, "ProviderGated");

    // The one sign of this hold goes with the namespace, and the next leader never saw it.
    swept.suffer(Incident::NamespaceDeleted);
    scene.wait_until_absent(&swept.deployment(CONTROL_PLANE_OPERATOR));
    controller.stop();
    let controller = Replica::start(&scene, &account, flags);

    // The documented end of a migration: every finalizer is stripped by hand.
    let by_hand = [0, 1].map(|index| [migrated.azure_machine(index), migrated.machine(index)]);
    let above = [
        migrated.machine_set(0),
        migrated.machine_deployment(0),
        migrated.hosted_control_plane(),
        migrated.capi_cluster(),
    ];
    for object in by_hand.iter().flatten().chain(&above) {
        scene.strip_finalizers(object);
        scene.delete(object);
    }
    migrated.wait_until_gone();

    scene.patch(
        &lifted.deployment(PROVIDER),
        json!({"spec": {"replicas": 1}}),
    );
    wait_until("the lifted cluster's machines to go", || {
        machine_parts(lifted) == 0
    });
    controller.stop();

    let kept = record(&scene, migrated).unwrap();
    assert_eq!(kept["held"], true, "it keeps sweeps off the new copy");
    for cluster in [migrated, swept, protected, unrecorded] {
        assert_eq!(machine_parts(cluster), 6, "{}", cluster.name);
        let mut writes = scene.requests().into_iter().filter(|it| it.is_write());
        assert!(writes.all(|it| it.namespace != cluster.control_plane_namespace));
    }
    let leaks = downshift(&scene)
        .run("leaks list -o json")
        .json()
        .to_string();
    assert!(
        ["migrated", "swept", "protected"]
            .iter()
            .all(|name| !leaks.contains(name)),
        "{leaks}"
    );
}

#[test]
fn only_a_machine_that_nobody_can_delete_is_orphaned_and_only_after_its_time() {
    let scene = Scene::new();
    let account = scene.install(&["."]);
    let gated = |name| member(&scene, name).incident(Incident::VaultDeleted);
    let clusters = scene.create_all([
        gated("deletable").deleting_for(HOUR),
        gated("locked").deleting_for(HOUR),
        member(&scene, "failing")
            .incident(Incident::RoleRevoked)
            .deleting_for(HOUR),
        gated("young").deleting(),
        gated("hooked").incident(Incident::Hook).deleting_for(HOUR),
        member(&scene, "silent"),
    ]);
    let [deletable, locked, failing, young, hooked, silent] = &clusters[..] else {
        unreachable!()
    };
    silent.switch_off(StandIn::Capz);
    silent.delete();
    scene.wait_for(&silent.azure_machine(1), downshift_lab::Object::is_deleting);
    silent.let_pass(HOUR);
    for cluster in [locked, failing, young, hooked, silent] {
        scene
            .azure()
            .inject(When::delete(&cluster.main_group), ArmError::ScopeLocked);
    }
    let is_orphaned = |cluster: &Cluster| !events(&scene, cluster, "MachineOrphaned").is_empty();

    let controller = Replica::start(&scene, &account, "--azure-creds {creds} --orphan-after 30m");
    // A provider that goes missing now has not been missing for the hour that its machines have waited.
    wait_for_event(&scene, silent, "Finish");
    scene.strip_finalizers(&silent.deployment(PROVIDER));
    scene.delete(&silent.deployment(PROVIDER));
    shown(&scene, silent, BLOCKED, "ControllerDown");
    for cluster in [deletable, locked, failing] {
        cluster.wait_until_gone();
    }
    assert!(!is_orphaned(deletable) && machine_parts(deletable) == 0);
    assert!(is_orphaned(locked) && is_orphaned(failing));
    for cluster in [young, hooked, silent] {
        assert!(
            !is_orphaned(cluster) && scene.exists(&cluster.azure_machine(0)),
            "{}",
            cluster.name
        );
    }

    young.let_pass(HOUR);
    wait_for_event(&scene, young, "MachineOrphaned");
    controller.stop();
    let leaks = downshift(&scene)
        .run("leaks list -o json")
        .json()
        .to_string();
    assert!(
        locked
            .machines
            .iter()
            .all(|it| leaks.to_lowercase().contains(&it.vm.to_lowercase()))
    );
    audit(&scene, &Vec::from_iter(&clusters), &[]);
}

#[test]
fn without_credentials_nothing_is_orphaned_unless_asked_and_a_healthy_deletion_is_no_leak() {
    let scene = Scene::new();
    let account = scene.install(&["."]);
    let stuck = member(&scene, "stuck").incident(Incident::VaultDeleted);
    let stuck = scene.create(stuck.deleting_for(HOUR));
    let healthy = scene.create(member(&scene, "healthy"));
    let controller = Replica::start(&scene, &account, "");
    healthy.switch_off(StandIn::Capz);
    healthy.delete();
    wait_until("its record", || record(&scene, &healthy).is_some());
    healthy.switch_on(StandIn::Capz);
    wait_until("its record to go", || record(&scene, &healthy).is_none());
    controller.process.wait_for_stderr("no Azure credentials");
    controller.stop();
    assert!(scene.exists(&stuck.azure_machine(0)));

    let controller = Replica::start(&scene, &account, "--orphan-after 30m");
    wait_for_event(&scene, &stuck, "ResourcesLeaked");
    controller.wait_for_metric(r#"downshift_open_leaks{state="Unverified"} 6"#);
    controller.stop();
    audit(&scene, &[&stuck, &healthy], &[]);
}
