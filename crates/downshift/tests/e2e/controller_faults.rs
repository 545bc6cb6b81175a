//! The controller when its Lease, its API server or its operator fails.

use downshift_lab::emulator::{Fault, When};
use downshift_lab::{
    Incident, Kind, Lab, Object, Options, Ref, Scene, Signal, StandIn, wait_until,
};
use jiff::Timestamp;
use serde_json::json;

use crate::controller_harness::*;

#[test]
fn a_standby_takes_over_from_a_killed_leader() {
    let scene = Scene::new();
    let account = scene.install(&["."]);
    let cluster = scene.create(member(&scene, "stuck").incident(Incident::VaultDeleted));
    let flags = "--azure-creds {creds} --lease-duration 15s";
    let leader = Replica::start(&scene, &account, flags);
    leader.wait_for_metric("downshift_leader 1");
    let standby = Replica::start(&scene, &account, flags);
    standby.process.wait_for_stderr("standing by");
    standby.wait_until_ready();

    let hang = scene
        .azure()
        .inject(When::delete("/virtualMachines/"), Fault::Hang);
    cluster.delete();
    wait_until("a delete in flight", || hang.hits() > 0);
    leader.process.kill();
    hang.lift();
    cluster.wait_until_gone();
    wait_until_ledger_is_empty(&scene);
    standby.wait_for_metric("downshift_leader 1");
    standby.stop();

    let lease = &scene.list(Kind::LEASE, scene.ledger_namespace())[0];
    assert!(lease["spec"]["holderIdentity"].is_null(), "{lease}");
    assert_eq!(machine_parts(&cluster), 0);
    audit(&scene, &[&cluster], &[]);
}

#[test]
fn a_cluster_that_goes_while_nobody_leads_is_announced_from_its_record() {
    let scene = Scene::new();
    let account = scene.install(&["."]);
    let cluster = scene.create(member(&scene, "unseen"));
    cluster.switch_off(StandIn::Capz);
    cluster.delete();
    let flags = "--azure-creds {creds} --stall-after 1h";
    let first = Replica::start(&scene, &account, flags);
    wait_until("its record", || record(&scene, &cluster).is_some());
    first.stop();
    cluster.switch_on(StandIn::Capz);
    cluster.wait_until_gone();

    let second = Replica::start(&scene, &account, flags);
    second.wait_for_metric(r#"downshift_deletions_total{platform="Azure"} 1"#);
    wait_until_ledger_is_empty(&scene);
    second.stop();
    assert_eq!(events(&scene, &cluster, "DeletionCompleted").len(), 1);
    audit(&scene, &[&cluster], &[]);
}

#[test]
fn a_leader_that_was_frozen_past_its_lease_does_nothing_when_it_wakes() {
    let scene = Scene::new();
    let account = scene.install(&["."]);
    let cluster = scene.create(member(&scene, "stuck").incident(Incident::VaultDeleted));
    let controller = Replica::start(
        &scene,
        &account,
        "--azure-creds {creds} --lease-duration 15s",
    );
    shown(&scene, &cluster, DELETING, "AsExpected");

    controller.process.signal(Signal::STOP);
    let lease = Ref::of(
        Kind::LEASE,
        &scene.list(Kind::LEASE, scene.ledger_namespace())[0],
    );
    cluster.delete();
    wait_until("the Lease to run out", || {
        let renewed = scene.get(&lease).unwrap().time("/spec/renewTime").unwrap();
        Timestamp::now().duration_since(renewed).as_secs() >= 15
    });
    scene.patch(
        &lease,
        json!({"spec": {"holderIdentity": "another", "leaseDurationSeconds": 3600}}),
    );
    let before = scene.requests().len();
    controller.process.signal(Signal::CONT);
    controller.process.wait_for_stderr(r#""leader":"another""#);
    controller.wait_for_metric("downshift_leader 0");
    let mut since = scene.requests().into_iter().skip(before);
    assert!(since.all(|it| !it.is_write() || it.resource == "leases"));
    assert_eq!(scene.counts().cloud_requests, 0);

    scene.patch(&lease, json!({"spec": {"holderIdentity": null}}));
    wait_until("its machines to go", || machine_parts(&cluster) == 0);
    controller.stop();
}

#[test]
fn late_crds_a_restart_a_lost_right_and_a_dead_operator_lose_nothing() {
    let late = [Kind::HOSTED_CLUSTER, Kind::AZURE_MACHINE];
    let options = Options {
        without_crds: late.to_vec(),
        ..Options::default()
    };
    let scene = Lab::start(options)
        .unwrap()
        .scene_in("clusters", "downshift");
    for variant in ["deploy", "deploy/census", "deploy/observe"] {
        let path = format!("{}/../../{variant}", env!("CARGO_MANIFEST_DIR"));
        scene
            .administrator()
            .arg(path)
            .run("apply -k")
            .assert_code(0);
    }
    let account = scene.service_account_kubeconfig("downshift", "downshift");
    let controller = Replica::start(
        &scene,
        &account,
        "--azure-creds {creds} --stall-after 5s --lease-duration 15s",
    );
    late.into_iter().for_each(|kind| scene.install_crd(kind));
    let cluster = scene.create(member(&scene, "stuck").incident(Incident::VaultDeleted));
    let live = scene.create(member(&scene, "live"));
    shown(&scene, &cluster, DELETING, "AsExpected");

    // It cannot renew, so it stands down. Afterwards it may not list NodePools, which would look gone.
    let role = Ref::new(Kind::CLUSTER_ROLE, "", "downshift-observe");
    let reads = |kinds| json!([{"op": "replace", "path": "/rules/0/resources", "value": kinds}]);
    let census = Ref::new(Kind::CLUSTER_ROLE, "", "downshift-census");
    scene.delete(&census);
    scene.patch(&role, reads(json!(["hostedclusters"])));
    scene.stop_api_server();
    controller.wait_for_metric("downshift_leader 0");
    assert!(controller.get("/healthz").starts_with("HTTP/1.0 200"));
    scene.restart_api_server();
    controller.wait_for_metric("downshift_leader 1");
    controller.wait_for_metric("downshift_unreadable_kinds 1");
    assert!(controller.get("/readyz").contains("cannot list NodePool"));
    scene.set_operator_up(false);
    scene.delete(&cluster.hosted_cluster());
    controller.process.wait_for_stderr("forbidden");
    shown(&scene, &cluster, BLOCKED, "ApiServiceDown");
    assert_eq!(scene.counts().cloud_deletes, 0);

    scene.patch(&role, reads(json!(["hostedclusters", "nodepools"])));
    controller.wait_until_ready();
    cluster.wait_until_gone();
    wait_until_ledger_is_empty(&scene);
    controller.stop();
    assert_eq!((machine_parts(&cluster), machine_parts(&live)), (0, 6));
    audit(&scene, &[&cluster], &[&live]);
}
