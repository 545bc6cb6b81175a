//! Copies of a cluster whose machines serve another copy, and clusters that a backup has paused.

use downshift_lab::names::{CLUSTER_API, CONTROL_PLANE_OPERATOR, PAUSED_ANNOTATION, PROVIDER};
use downshift_lab::{Cluster, Incident, Object, Ref, Scene, StandIn, wait_until};
use serde_json::{Value, json};

use crate::controller_harness::*;
use crate::downshift;
use crate::support::{assert_refused, destroy};

/// Empty, as `pkg/core/restore.go` of openshift/hypershift-oadp-plugin writes it.
#[cfg(feature = "aws")]
const RESTORED: &str = "hypershift.openshift.io/restored-from-backup";
const CONTROLLERS: [&str; 3] = [CLUSTER_API, PROVIDER, CONTROL_PLANE_OPERATOR];

/// As `pkg/common/utils.go` of that plugin did, until its commit caa3bfa2.
fn pause_for_backup(scene: &Scene, target: &Ref, is_paused: bool) {
    let value = |text: &str| Value::from(is_paused.then_some(text));
    let annotations = json!({
        "oadp.openshift.io/paused-by": value("hypershift-oadp-plugin"),
        "oadp.openshift.io/paused-at": value("2026-01-01T00:00:00Z"),
    });
    let spec = json!({"pausedUntil": is_paused.to_string()});
    let patch = json!({"metadata": {"annotations": annotations}, "spec": spec});
    scene.patch(target, patch);
}

fn remove(scene: &Scene, target: &Ref) {
    if scene.exists(target) {
        scene.strip_finalizers(target);
        scene.delete(target);
    }
}

/// The teardown in HyperShift's `docs/content/how-to/aws/disaster-recovery.md`, up to its last step.
fn strip_by_hand(scene: &Scene, cluster: &Cluster) {
    let steps = [
        cluster.node_pool(0),
        cluster.machine_deployment(0),
        cluster.machine_set(0),
        cluster.machine(0),
        cluster.capi_cluster(),
        cluster.azure_machine(0),
        cluster.hosted_control_plane(),
    ];
    let deployments = CONTROLLERS.map(|name| cluster.deployment(name));
    for target in steps.iter().chain(&deployments) {
        remove(scene, target);
    }
    scene.delete(&cluster.namespace_object());
}

/// Waits until the controller has left the cluster alone, and returns why.
#[track_caller]
fn left_alone(scene: &Scene, cluster: &Cluster) -> String {
    let reasons = || events(scene, cluster, "LeftAlone");
    wait_until("the controller's decision", || {
        !reasons().is_empty() || cluster.is_gone()
    });
    reasons().pop().expect("it was deleted")
}

#[cfg(feature = "aws")]
#[test]
fn rolling_back_a_restore_spares_the_originals_machines() {
    use downshift_lab::Platform;

    use crate::aws::{creds, let_go, management};
    use crate::support::{DAY, leaked, part};

    let scene = Scene::new();
    let copy = |name| member(&scene, name).annotation(RESTORED, "").age(DAY);
    let azure = scene.create(copy("azure").incident(Incident::VaultDeleted).deleting());
    let aws = copy("aws").on(Platform::Aws).incident(Incident::Hook);
    let aws = scene.create(aws.incident(Incident::GuestApiDead).deleting());
    let clouds = format!("--azure-creds {{creds}} {}", creds(&scene));
    let downshift = downshift(&scene);

    assert_refused(&downshift.run(&destroy("azure")), &["restored", RESTORED]);
    let stale = downshift.run("deprovision azure -n {ns} --azure-creds {creds} --ttl 1h -o json");
    assert_eq!(part(&stale, "azure")["result"], "Skipped");
    let named = downshift.run(&format!("unstick aws -n {{ns}} --force {clouds}"));
    assert_refused(&named, &["restored"]);

    let flags = format!("{clouds} {}", management(&scene));
    let controller = Replica::start(&scene, &scene.kubeconfig(), &flags);
    assert!(left_alone(&scene, &aws).contains("restored"));
    // The operator now drops the AWSMachines, and the annotation goes with the HostedCluster.
    let_go(&scene, &aws);
    aws.wait_until_gone();
    controller.stop();
    for command in ["unstick --all", "leaks settle"] {
        let outcome = downshift.run(&format!("{command} -n {{ns}} {clouds}"));
        let said = format!("{}", outcome.assert_code(0));
        assert!(
            said.contains("restored") && !said.contains("migrated"),
            "{said}"
        );
    }
    assert!(scene.aws().calls().iter().all(|call| !call.is_write()));
    assert_eq!((machine_parts(&azure), leaked(&scene)), (6, Vec::new()));
}

#[test]
fn an_old_copy_that_is_stripped_by_hand_stays_held_after_its_signs_have_gone() {
    let scene = Scene::new();
    let account = scene.install(&["."]);
    let spec = |name| member(&scene, name).machines(1);
    let (paused, unpaused) = (scene.create(spec("paused")), scene.create(spec("unpaused")));
    let controller = Replica::start(&scene, &account, "--azure-creds {creds}");
    shown(&scene, &unpaused, DELETING, "AsExpected");

    paused.suffer(Incident::Migrated);
    for name in CONTROLLERS {
        unpaused.suffer(Incident::ScaledToZero(name));
    }
    unpaused.suffer(Incident::ForeignFinalizer);
    for cluster in [&paused, &unpaused] {
        strip_by_hand(&scene, cluster);
    }
    for cluster in [&paused, &unpaused] {
        scene.wait_until_absent(&cluster.namespace_object());
    }
    // With no finalizer it is never seen deleting.
    remove(&scene, &paused.hosted_cluster());
    controller.stop();

    // The operator has put its finalizer back on this one, and the next leader never saw a sign.
    unpaused.switch_off(StandIn::Operator);
    unpaused.delete();
    let controller = Replica::start(&scene, &account, "--azure-creds {creds}");
    wait_until("the controller's decision", || {
        !events(&scene, &unpaused, "LeftAlone").is_empty() || machine_parts(&unpaused) < 3
    });
    controller.stop();
    assert_eq!(machine_parts(&unpaused), 3);

    let line = format!("{} --infra-id {}", destroy("paused"), paused.infra_id);
    assert_refused(&downshift(&scene).run(&line), &["migrated"]);
    assert_eq!(scene.counts().cloud_deletes, 0);
}

#[test]
fn a_backups_pause_holds_a_cluster_for_as_long_as_it_lasts_and_no_longer() {
    let scene = Scene::new();
    let account = scene.install(&["."]);
    let spec = |name| member(&scene, name).machines(1);
    let pool = scene.create(spec("pool").incident(Incident::Paused));
    let swept = scene.create(spec("swept").incident(Incident::VaultDeleted));
    let live = scene.create(spec("live"));
    let paused = [
        pool.node_pool(0),
        swept.hosted_cluster(),
        live.hosted_cluster(),
    ];
    for target in &paused {
        pause_for_backup(&scene, target, true);
    }
    pool.delete();
    swept.delete();

    let controller = Replica::start(&scene, &account, "--azure-creds {creds} --stall-after 1s");
    for cluster in [&pool, &swept] {
        let why = left_alone(&scene, cluster);
        assert!(why.contains("backup") && !why.contains("migrat"), "{why}");
    }
    let deployment = scene.get(&pool.machine_deployment(0)).unwrap();
    assert!(deployment.annotation(PAUSED_ANNOTATION).is_some());
    wait_until("the live one's record", || record(&scene, &live).is_some());

    swept.suffer(Incident::NamespaceDeleted);
    for target in &paused {
        pause_for_backup(&scene, target, false);
    }
    for cluster in [&pool, &swept] {
        cluster.wait_until_gone();
        assert_eq!(machine_parts(cluster), 0);
    }
    wait_until_ledger_is_empty(&scene);
    controller.stop();
    assert!(events(&scene, &live, "LeftAlone").is_empty());
    audit(&scene, &[&pool, &swept], &[&live]);
}
