//! `--keep-cloud-resources`, against controllers that would delete what the other copy uses.

use downshift_lab::names::{FOREIGN_FINALIZER, HOSTNAME_ANNOTATION, PROVIDER};
use downshift_lab::{Cluster, ClusterSpec, Incident, Kind, Object, Platform, Ref, Scene};
use serde_json::{Value, json};

use crate::controller_harness::{Replica, member, record};
use crate::downshift;
use crate::support::{assert_nothing_changed, assert_refused, destroy, leaked, part};

const KEEP: &str = "--keep-cloud-resources";

/// With all that a deletion could take from the other copy.
fn copy(scene: &Scene, name: &str) -> ClusterSpec {
    let spec = member(scene, name).machines(1).private_link();
    spec.cleanup_opt_in().incident(Incident::Reconciled)
}

fn remove(platform: Platform, name: &str) -> String {
    let word = platform.name().to_lowercase();
    format!("destroy cluster {word} --name {name} --namespace {{ns}} {KEEP}")
}

/// Keeps the provider's pod running after it is deleted, as a slow kubelet would.
fn linger(scene: &Scene, cluster: &Cluster) -> Ref {
    let pods = scene.list(Kind::POD, &cluster.control_plane_namespace);
    let pod = pods.iter().find(|it| it.name().starts_with(PROVIDER));
    let pod = Ref::of(Kind::POD, pod.unwrap());
    scene.patch(
        &pod,
        json!({"metadata": {"finalizers": [FOREIGN_FINALIZER]}}),
    );
    pod
}

#[test]
fn a_running_copy_is_stopped_and_removed_and_nothing_later_takes_its_resources() {
    let scene = Scene::new();
    let account = scene.install(&["."]);
    let whole = |name| copy(&scene, name).guest_resources().dns_records();
    let cluster = scene.create(whole("old"));
    let (downshift, line) = (downshift(&scene), remove(Platform::Azure, "old"));

    let refusals = [
        (format!("unstick --all -n {{ns}} {KEEP}"), "NAME"),
        (format!("unstick old -n {{ns}} {KEEP}"), "not being deleted"),
        (format!("{line} --override-hold"), "--override-hold"),
        (
            format!("{line} --destroy-cloud-resources"),
            "--destroy-cloud",
        ),
        (format!("{line} --dns-zone g/z"), "--dns-zone"),
    ];
    for (line, words) in refusals {
        assert_refused(&downshift.run(&line), &[words]);
    }
    let service = cluster.object(Kind::SERVICE, "api");
    let publish = |hostname: Value| json!({"annotations": {HOSTNAME_ANNOTATION: hostname}});
    let mut metadata = publish("api.example.com".into());
    (metadata["namespace"], metadata["name"]) = (json!(service.namespace), json!(service.name));
    let spec = json!({"type": "ExternalName", "externalName": "example.com"});
    scene.apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}));
    assert_refused(&downshift.run(&line), &["external-dns", "api.example.com"]);
    scene.patch(&service, json!({ "metadata": publish(Value::Null) }));
    let plan = downshift.run(&format!("{line} --dry-run"));
    let vm = &cluster.machines[0].vm;
    assert!(
        plan.assert_code(0).stdout.contains(vm) && !plan.stdout.contains("would stop here"),
        "{plan}"
    );
    assert_nothing_changed(&scene);

    let pod = linger(&scene, &cluster);
    let running = downshift.spawn(&format!("{line} -o json"));
    running.wait_for_stderr(&format!("waiting for Pod {} to stop", pod.name));
    assert!(!scene.get(&cluster.azure_machine(0)).unwrap().is_deleting());
    scene.strip_finalizers(&pod);
    let outcome = running.wait();
    let result = part(outcome.assert_code(0), "old");
    assert!(
        result["result"] == "Gone" && result["kept"].to_string().contains(vm),
        "{outcome}"
    );
    scene.assert_handed_over([&cluster]);

    downshift.run(&line).assert_code(0);
    let insistent = format!(
        "{} --infra-id {} --override-hold",
        destroy("old"),
        cluster.infra_id
    );
    assert_refused(&downshift.run(&insistent), &["another copy"]);
    let controller = Replica::start(&scene, &account, "--azure-creds {creds}");
    for command in ["unstick --all", "leaks settle"] {
        downshift
            .run(&format!("{command} -n {{ns}} --azure-creds {{creds}}"))
            .assert_code(0);
    }
    controller.stop();
    assert_eq!(
        (scene.cloud_losses(&cluster), leaked(&scene)),
        (vec![], vec![])
    );
    assert_eq!(record(&scene, &cluster).unwrap()["handedOver"], true);
    downshift.run("leaks forget old -n {ns}").assert_code(0);
    assert_eq!(record(&scene, &cluster), None);
}

#[test]
fn a_kill_after_any_write_loses_nothing_with_a_controller_looking_on() {
    let scene = Scene::new();
    let account = scene.install(&["."]);
    let cluster = scene.create(copy(&scene, "old"));
    let controller = Replica::start(&scene, &account, "--azure-creds {creds} --stall-after 1s");
    let (line, mut kills) = (remove(Platform::Azure, "old"), 0);
    // Killing between the two writes of a pair for ever would be no test of resuming.
    let mut seen = std::collections::HashSet::new();
    let outcome = loop {
        let is_new = |it: &downshift_lab::Write| {
            !it.path.contains("accessreviews") && seen.insert(it.clone())
        };
        match downshift(&scene).run_until(&line, is_new) {
            run if run.was_killed() => kills += 1,
            run => break run.outcome,
        }
    };
    controller.stop();
    outcome.assert_code(0);
    assert!(kills > 15 && cluster.is_gone(), "{kills} kills: {outcome}");
    assert_eq!(
        (scene.cloud_losses(&cluster), leaked(&scene)),
        (vec![], vec![])
    );
}

#[cfg(feature = "aws")]
#[test]
fn on_aws_the_operator_keeps_the_documents_and_the_endpoint_service() {
    let scene = Scene::new();
    let spec = |name| {
        copy(&scene, name)
            .on(Platform::Aws)
            .dns_records()
            .incident(Incident::Migrated)
    };
    let clusters = scene.create_all([spec("paused"), spec("naive")]);
    let [paused, naive] = &clusters[..] else {
        unreachable!()
    };
    downshift(&scene)
        .run(&remove(Platform::Aws, "paused"))
        .assert_code(0);
    scene.assert_handed_over([paused]);

    // With its controllers just as stopped, stripping and deleting by hand is not enough.
    let link = naive.object(Kind::AWS_ENDPOINT_SERVICE, "private-router");
    scene.strip_finalizers(&link);
    scene.wait_for(&link, |it| !it.finalizers().is_empty());
    scene.delete(&link);
    downshift_lab::wait_until("the endpoint service to go", || {
        !scene.cloud_losses(naive).is_empty()
    });
}

#[test]
fn every_platforms_copy_goes_from_wherever_its_teardown_stopped() {
    use Platform::*;
    let scene = Scene::new();
    let on = |name: &str, platform| {
        member(&scene, name)
            .on(platform)
            .machines(1)
            .incident(Incident::Reconciled)
    };
    let migrated = |name, platform| on(name, platform).incident(Incident::Migrated);
    let clusters = scene.create_all([
        migrated("torn", Azure).incident(Incident::NamespaceDeleted),
        migrated("deleted", Gcp).private_link().deleting(),
        migrated("far", KubeVirt).external_kubevirt().deleting(),
        on("powervs", PowerVs),
        on("none", None),
        on("near", KubeVirt),
    ]);
    let downshift = downshift(&scene);
    assert_refused(
        &downshift.run(&remove(KubeVirt, "near")),
        &["VirtualMachine", "cannot be kept"],
    );
    let unstick = format!("unstick torn deleted far -n {{ns}} {KEEP}");
    let lines = [unstick, remove(PowerVs, "powervs"), remove(None, "none")];
    for running in lines.map(|line| downshift.spawn(&line)) {
        running.wait().assert_code(0);
    }
    scene.assert_handed_over(&clusters[..5]);
}
