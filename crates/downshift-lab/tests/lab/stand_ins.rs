use std::time::Duration;

use downshift_lab::names::*;
use downshift_lab::{
    Cluster, ClusterSpec, Identity, Incident, Kind, Object, Purpose, Scene, StandIn,
};
use serde_json::json;

use crate::{ELEVEN_MINUTES, of_a_machine};

fn lift_gate(scene: &Scene, cluster: &Cluster) {
    let provider = cluster.deployment(PROVIDER);
    scene.patch(
        &provider,
        json!([{"op": "remove", "path": "/spec/template/spec/initContainers"}]),
    );
    // With managed identity the whole cluster may be gone before anyone sees the new pod.
    downshift_lab::wait_until("the ungated pod", || {
        scene
            .get(&provider)
            .is_none_or(|deployment| deployment["status"]["availableReplicas"] == 1)
    });
    cluster.settle();
}

#[test]
fn a_healthy_cluster_goes_by_itself_and_leaks_nothing() {
    let scene = Scene::new();
    let clusters = scene.create_all([Identity::Managed, Identity::Workload].map(|identity| {
        ClusterSpec::new(format!("{identity:?}").to_lowercase())
            .identity(identity)
            .pools(2)
            .availability_set()
            .machine_without_provider_id()
            .public_ips()
            .csi_volume()
            .guest_resources()
            .cleanup_opt_in()
            .private_link()
            .dns_records()
    }));
    for cluster in &clusters {
        assert_eq!(cluster.surviving(of_a_machine).len(), 16);
        cluster.delete();
    }
    for cluster in &clusters {
        cluster.wait_until_gone();
        assert_eq!(
            cluster
                .surviving(|purpose| *purpose == Purpose::Group)
                .len(),
            3
        );
    }
    let report = scene.audit(&clusters).report();
    assert_eq!((report.assert_clean().gone, report.survivors.len()), (2, 0));
}

#[test]
fn incidents_deadlock_even_after_upstreams_timers() {
    let scene = Scene::new();
    let cases = [
        (Identity::Managed, Incident::VaultDeleted),
        (Identity::Workload, Incident::VaultDeleted),
        (Identity::Managed, Incident::GroupDeleted),
        (Identity::Workload, Incident::GroupDeleted),
        (Identity::Workload, Incident::GuestApiDead),
        (Identity::Workload, Incident::RoleRevoked),
        (Identity::Managed, Incident::MountError),
        (Identity::Managed, Incident::CrashLoop(PROVIDER)),
        (Identity::Managed, Incident::ScaledToZero(CLUSTER_API)),
        (Identity::Managed, Incident::Paused),
        (Identity::Managed, Incident::NamespaceDeleted),
        (Identity::Managed, Incident::Migrated),
        (Identity::Managed, Incident::Hook),
    ];
    let clusters = scene.create_all(cases.iter().enumerate().map(
        |(index, (identity, incident))| {
            ClusterSpec::new(format!("case{index}"))
                .identity(*identity)
                .incident(*incident)
                .deleting_for(ELEVEN_MINUTES)
        },
    ));
    // The operator has another pass within five seconds.
    std::thread::sleep(Duration::from_secs(6));
    for (cluster, case) in clusters.iter().zip(cases) {
        cluster.settle();
        let hosted_cluster = scene.get(&cluster.hosted_cluster()).expect("it is stuck");
        let deleted = hosted_cluster
            .time("/metadata/deletionTimestamp")
            .expect("it is deleting");
        assert!(
            deleted + ELEVEN_MINUTES <= jiff::Timestamp::now(),
            "{case:?}"
        );
        assert_eq!(
            scene
                .list(Kind::AZURE_MACHINE, &cluster.control_plane_namespace)
                .len(),
            2,
            "{case:?}"
        );
        let expected = if case.1 == Incident::GroupDeleted {
            0
        } else {
            6
        };
        assert_eq!(cluster.surviving(of_a_machine).len(), expected, "{case:?}");
    }
}

#[test]
fn lifting_the_gate_helps_managed_identity_only() {
    let scene = Scene::new();
    let stuck = |name, identity| {
        scene.create(
            ClusterSpec::new(name)
                .identity(identity)
                .incident(Incident::VaultDeleted)
                .deleting(),
        )
    };
    let (managed, workload) = (
        stuck("managed", Identity::Managed),
        stuck("workload", Identity::Workload),
    );
    let pods = scene.list(Kind::POD, &managed.control_plane_namespace);
    let provider = pods
        .iter()
        .find(|pod| pod.name().starts_with(PROVIDER))
        .expect("it has a pod");
    assert!(provider["status"]["initContainerStatuses"][0]["state"]["running"].is_object());

    lift_gate(&scene, &workload);
    lift_gate(&scene, &managed);
    managed.wait_until_gone();
    scene.audit([&managed]).assert_clean();
    assert_eq!(workload.surviving(of_a_machine).len(), 6);
}

#[test]
fn the_operator_orphans_a_failing_managed_machine_after_ten_minutes() {
    let scene = Scene::new();
    let cluster = scene.create(
        ClusterSpec::new("orphan")
            .identity(Identity::Managed)
            .incident(Incident::RoleRevoked)
            .deleting(),
    );
    for reason in ["DeletionFailed", "Deleting", "DeletionFailed"] {
        let machine = cluster.azure_machine(0);
        let seen = scene.wait_for(&machine, |machine| {
            machine.condition("VMRunning")["reason"] == reason
        });
        assert_eq!(
            seen.condition("VMRunning")
                .text("/message")
                .contains("AuthorizationFailed"),
            reason == "DeletionFailed"
        );
    }
    cluster.let_pass(ELEVEN_MINUTES);
    cluster.wait_until_gone();
    assert_eq!(scene.audit([&cluster]).report().survivors.len(), 6);
}

#[test]
fn the_provider_saves_a_slow_deletion_and_looks_again() {
    let scene = Scene::new();
    scene
        .azure()
        .configure(|settings| settings.latency.vm = Duration::from_secs(4));
    let cluster = scene.create(ClusterSpec::new("slow").machines(1).deleting());
    scene.wait_for(&cluster.azure_machine(0), |machine| {
        machine["status"]["longRunningOperationStates"][0]["serviceName"] == "virtualmachine"
    });
    cluster.wait_until_gone();
    scene.audit([&cluster]).assert_clean();
}

#[test]
fn guest_cleanup_with_a_dead_guest_gives_up_and_leaks() {
    let scene = Scene::new();
    let spec = ClusterSpec::new("guest")
        .machines(0)
        .guest_resources()
        .cleanup_opt_in();
    let cluster = scene.create(spec.incident(Incident::VaultDeleted).deleting());
    scene.wait_for(&cluster.hosted_control_plane(), |it| {
        it.condition("CVOScaledDown")["status"] == "True"
    });
    cluster.let_pass(ELEVEN_MINUTES);
    cluster.wait_until_gone();
    // The address and the registry. Nobody asked for the volume to go.
    assert_eq!(scene.audit([&cluster]).report().survivors.len(), 2);
}

#[test]
fn a_stand_in_rests_while_it_is_switched_off() {
    let scene = Scene::new();
    let cluster = scene.create(ClusterSpec::new("off").incident(Incident::ForeignFinalizer));
    scene.switch_off(StandIn::Capz);
    cluster.delete();
    assert!(
        scene
            .get(&cluster.azure_machine(0))
            .is_some_and(|machine| machine.is_deleting())
    );
    scene.switch_on(StandIn::Capz);
    scene.wait_for(&cluster.hosted_cluster(), |it| {
        it.finalizers() == [FOREIGN_FINALIZER]
    });
}
