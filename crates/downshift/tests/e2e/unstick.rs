//! The Repair and Finish rungs.

use std::time::Duration;

use downshift_lab::emulator::{ArmError, Fault, When};
use downshift_lab::{
    Capi, CapiVersion, ClusterSpec, Identity, Incident, Kind, Lab, Options, Purpose, Scene,
    StandIn, names,
};
use serde_json::json;

use crate::downshift;
use crate::support::*;

fn gates_lifted(scene: &Scene) -> Vec<String> {
    let lifts = scene
        .requests()
        .into_iter()
        .filter(|r| r.is_write() && r.resource != "configmaps")
        .filter(|r| r.body.to_string().contains(names::GATE));
    lifts.map(|request| request.namespace).collect()
}

#[test]
fn both_incidents_end_clean_on_both_identity_models() {
    let scene = Scene::new();
    let stuck = |name, incident, identity| {
        ClusterSpec::new(name)
            .identity(identity)
            .incident(incident)
            .deleting()
    };
    let clusters = scene.create_all([
        stuck("vault-managed", Incident::VaultDeleted, Identity::Managed),
        stuck("vault-workload", Incident::VaultDeleted, Identity::Workload),
        stuck("group-managed", Incident::GroupDeleted, Identity::Managed),
        stuck("group-workload", Incident::GroupDeleted, Identity::Workload),
    ]);
    let _live_but_gated = scene.create(
        ClusterSpec::new("live")
            .identity(Identity::Managed)
            .incident(Incident::VaultDeleted),
    );

    let outcome = downshift(&scene).run(&format!("{UNSTICK_ALL} -o json"));

    assert_cleared(&scene, &outcome, &clusters);
    let mut lifted = gates_lifted(&scene);
    lifted.dedup();
    assert_eq!(lifted, [clusters[0].control_plane_namespace.as_str()]);
    assert_eq!(
        part(&outcome, "vault-workload")["causes"][0]["code"],
        "ProviderGated"
    );
    for cluster in &clusters {
        assert!(
            scene.azure().exists(&cluster.group_id(&cluster.vnet_group)),
            "unstick never deletes a group"
        );
    }
    assert!(
        scene
            .list(Kind::CONFIG_MAP, scene.ledger_namespace())
            .iter()
            .all(|it| it["data"]["receipt.json"].is_string())
    );

    let again = downshift(&scene).run("unstick vault-workload -n {ns} --azure-creds {creds}");
    assert!(again.assert_code(0).stderr.contains("nothing is left"));
}

#[test]
fn every_kind_of_machine_goes_and_the_guests_volume_stays() {
    let scene = Scene::new();
    let clusters = scene.create_all([
        deadlocked("odd")
            .machine_without_provider_id()
            .public_ips()
            .availability_set()
            .csi_volume()
            .pools(2),
        ClusterSpec::new("tokenless")
            .incident(Incident::GuestApiDead)
            .deleting(),
        ClusterSpec::new("unmounted")
            .identity(Identity::Managed)
            .incident(Incident::MountError)
            .deleting_for(DAY),
        ClusterSpec::new("revoked")
            .identity(Identity::Managed)
            .incident(Incident::RoleRevoked)
            .deleting(),
    ]);
    let outcome = downshift(&scene).run(&format!("{UNSTICK_ALL} -o json"));

    assert_cleared(&scene, &outcome, &clusters);
    assert_eq!(
        clusters[0]
            .surviving(|purpose| *purpose == Purpose::Guest)
            .len(),
        1
    );
    assert!(
        clusters[0]
            .surviving(|purpose| *purpose == Purpose::AvailabilitySet)
            .is_empty()
    );
    assert_eq!(
        part(&outcome, "tokenless")["causes"][0]["code"],
        "ProviderCannotAuthenticate"
    );
    assert_eq!(gates_lifted(&scene), [""; 0]);
}

#[test]
fn paused_crashed_and_dead_controllers_are_got_past() {
    let scene = Scene::new();
    let stuck = |name, incident| {
        ClusterSpec::new(name)
            .machines(1)
            .incident(incident)
            .deleting()
    };
    let clusters = scene.create_all([
        stuck("paused", Incident::Paused),
        stuck("no-namespace", Incident::NamespaceDeleted)
            .private_link()
            .guest_resources()
            .cleanup_opt_in(),
        stuck("no-capi", Incident::CrashLoop(names::CLUSTER_API)),
        stuck("no-cpo", Incident::CrashLoop(names::CONTROL_PLANE_OPERATOR)),
    ]);
    let outcome = downshift(&scene).run(&format!("{UNSTICK_ALL} --delete-guest-data -o json"));

    assert_cleared(&scene, &outcome, &clusters);
    assert_eq!(part(&outcome, "paused")["rung"], "Repair");
}

#[test]
fn guest_resources_and_private_links_go_when_their_controller_cannot_remove_them() {
    let scene = Scene::new();
    let clusters = scene.create_all([
        deadlocked("opted-in")
            .guest_resources()
            .csi_volume()
            .cleanup_opt_in(),
        deadlocked("not-opted-in").guest_resources(),
        deadlocked("private").private_link(),
    ]);
    let outcome = downshift(&scene).run(&format!("{UNSTICK_ALL} --delete-guest-data"));

    assert_cleared(&scene, &outcome, &clusters);
    assert_eq!(
        clusters[0].surviving(|purpose| *purpose == Purpose::Guest),
        [""; 0]
    );
    assert_eq!(
        clusters[1]
            .surviving(|purpose| *purpose == Purpose::Guest)
            .len(),
        3
    );
    assert_eq!(
        clusters[2].surviving(|p| matches!(p, Purpose::PrivateEndpoint | Purpose::LinkService)),
        [""; 0]
    );
}

#[test]
fn a_healthy_deletion_is_only_watched() {
    let scene = Scene::new();
    let cluster = scene.create(ClusterSpec::new("fine").machines(1).deleting());
    let outcome = downshift(&scene).run(&format!("{UNSTICK_ALL} -o json"));

    assert_cleared(&scene, &outcome, [&cluster]);
    let outside_ledger = scene.requests().into_iter().filter(|r| {
        r.is_write() && !r.uri.contains(scene.ledger_namespace()) && r.verb != "create"
    });
    assert_eq!(outside_ledger.count(), 0);
    assert_eq!(
        (
            scene.counts().cloud_deletes,
            &part(&outcome, "fine")["causes"]
        ),
        (0, &json!([]))
    );
}

#[test]
fn a_controller_that_looks_well_and_does_nothing_is_finished_for_once_it_has_stalled() {
    let scene = Scene::new();
    let cluster = scene.create(ClusterSpec::new("idle").machines(1));
    for stand_in in [
        StandIn::Operator,
        StandIn::Capi,
        StandIn::Capz,
        StandIn::ControlPlaneOperator,
    ] {
        cluster.switch_off(stand_in);
    }
    cluster.delete();
    let outcome = downshift(&scene).run(&format!("{UNSTICK_ALL} --stall-after 1s"));
    assert_cleared(&scene, &outcome, [&cluster]);
}

#[test]
fn machines_that_the_operator_orphaned_are_found_by_their_tag() {
    let scene = Scene::new();
    let spec = ClusterSpec::new("orphaned")
        .identity(Identity::Managed)
        .incident(Incident::RoleRevoked);
    let cluster = scene.create(spec.deleting());
    cluster.switch_off(StandIn::ControlPlaneOperator);
    cluster.let_pass(Duration::from_secs(700));
    (0..2).for_each(|machine| scene.wait_until_absent(&cluster.azure_machine(machine)));
    assert!(scene.azure().exists(&cluster.machines[0].vm));
    // As when the provider got as far as the VM, and its disk has no tags.
    scene.azure().remove(&cluster.machines[1].vm);
    let disk = &cluster.machines[1].os_disk;
    let tags = scene.azure().find(disk).unwrap().tags;
    scene.azure().rewrite(disk, |disk| {
        tags.keys().fold(disk, |disk, tag| disk.without_tag(tag))
    });

    let outcome = downshift(&scene).run(&format!("{UNSTICK_ALL} --stall-after 2s"));
    assert_cleared(&scene, &outcome, [&cluster]);
}

#[test]
fn without_credentials_only_the_providers_word_closes_the_ledger() {
    let scene = Scene::new();
    let [managed, workload] = [
        deadlocked("managed")
            .identity(Identity::Managed)
            .machines(1),
        deadlocked("workload"),
    ]
    .map(|spec| scene.create(spec));

    let blocked = downshift(&scene).run("unstick workload -n {ns} --cluster-grace-period 1s");
    assert!(
        blocked.assert_code(1).stdout.contains("--azure-creds"),
        "{blocked}"
    );
    assert!(scene.exists(&workload.azure_machine(0)));

    let repaired = downshift(&scene).run("unstick managed -n {ns}");
    assert!(
        repaired
            .assert_code(0)
            .stderr
            .contains("lift the availability-prober gate")
    );
    assert!(managed.is_gone() && !scene.azure().exists(&managed.machines[0].vm));
    assert_eq!(leaked(&scene), [""; 0]);
}

#[test]
fn an_unreliable_cloud_only_slows_it_down() {
    let scene = Scene::new();
    let cluster = scene.create(deadlocked("flaky").machines(3));
    let [first, second, third] = [0, 1, 2].map(|index| cluster.machines[index].clone());
    let ours = |when: When| when.by(scene.principal()).times(1);
    let faults = [
        scene.azure().inject(
            ours(When::get("").path_ending(&first.vm)),
            ArmError::ResourceNotFound,
        ),
        scene.azure().inject(
            ours(When::get("").path_ending(&second.vm)),
            ArmError::HtmlNotFound,
        ),
        scene.azure().inject(
            ours(When::delete("").path_ending(&third.vm)),
            Fault::OperationLies,
        ),
        scene.azure().inject(
            ours(When::delete(&first.nic)),
            ArmError::NicReservedForAnotherVm,
        ),
        scene
            .azure()
            .inject(ours(When::delete(&second.os_disk)), Fault::DropReply),
        scene.azure().inject(
            ours(When::delete(&third.nic)),
            ArmError::SubscriptionRequestsThrottled(2),
        ),
    ];
    let outcome = downshift(&scene).run(UNSTICK_ALL);

    assert_cleared(&scene, &outcome, [&cluster]);
    assert_eq!(faults.map(|fault| fault.hits()), [1; 6]);
}

fn clears_a_deadlock_in(options: Options, operator_is_up: bool) {
    let lab = Lab::start(options).unwrap();
    let scene = lab.scene();
    let cluster = scene.create(deadlocked("stuck"));
    lab.set_operator_up(operator_is_up);
    let outcome = downshift(&scene).run("unstick stuck --azure-creds {creds} --stall-after 5s");
    assert_cleared(&scene, &outcome, [&cluster]);
}

#[test]
fn an_old_installation_with_crds_missing_works() {
    let without_crds = vec![
        Kind::AZURE_PRIVATE_LINK_SERVICE,
        Kind::AWS_MACHINE,
        Kind::ORC_IMAGE,
    ];
    clears_a_deadlock_in(
        Options {
            capi: Capi::V1beta1Only,
            without_crds,
            ..Default::default()
        },
        true,
    );
}

#[test]
fn the_stored_version_is_used_while_the_operator_and_its_webhook_are_down() {
    let capi = Capi::DeadWebhook {
        stored: CapiVersion::V1beta1,
    };
    clears_a_deadlock_in(
        Options {
            capi,
            ..Default::default()
        },
        false,
    );
}
