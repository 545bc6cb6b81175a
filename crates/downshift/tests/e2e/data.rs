//! The guest's volumes, snapshots and file shares are the customer's.

use downshift_lab::emulator::Resource;
use downshift_lab::{
    Cluster, ClusterSpec, Kind, Object, Platform, Purpose, Scene, StandIn, names, wait_until,
};
use serde_json::{Value, json};

use crate::downshift;
use crate::support::*;

const SETTLE: &str = "leaks settle --azure-creds {creds}";

fn data(cluster: &Cluster) -> Vec<String> {
    let ids = cluster.surviving(|it| matches!(it, Purpose::Retained | Purpose::Backup));
    let mut ids = Vec::from_iter(ids.into_iter().map(str::to_lowercase));
    ids.sort();
    ids
}

fn sorted(mut ids: Vec<String>) -> Vec<String> {
    ids.sort();
    ids
}

#[test]
fn data_stays_in_the_ledger_until_the_flag_and_a_backup_stays_even_then() {
    let scene = Scene::new();
    let spec = deadlocked("backed-up")
        .machines(1)
        .backup_and_file_share()
        .dns_records();
    let cluster = scene.create(spec.cleanup_opt_in());
    let all = data(&cluster);
    assert_eq!(all.len(), 3);

    let plan = downshift(&scene).run(&format!("{UNSTICK_ALL} --dry-run -o json"));
    assert_eq!(
        part(&plan, "backed-up")["leftByForce"]
            .as_array()
            .map(Vec::len),
        Some(3),
        "{plan}"
    );
    let outcome = downshift(&scene).run(UNSTICK_ALL);
    assert_eq!(data(&cluster), all);
    audit(&scene, outcome.assert_code(3), [&cluster]);
    assert!(
        all.iter()
            .all(|id| outcome.stdout.to_lowercase().contains(id)),
        "{outcome}"
    );
    assert_eq!(sorted(leaked(&scene)), all);

    downshift(&scene).run(SETTLE).assert_code(3);
    assert_eq!(data(&cluster), all);

    let outcome = downshift(&scene).run(&format!("{SETTLE} --delete-guest-data"));
    assert_cleared(&scene, &outcome, [&cluster]);
    assert_eq!(cluster.surviving(|it| *it == Purpose::Backup).len(), 1);
    assert_eq!((data(&cluster).len(), leaked(&scene).len()), (1, 0));
    assert!(outcome.stdout.contains("backup tool"), "{outcome}");
}

#[test]
fn in_a_customers_group_only_a_volume_that_a_machine_had_is_deleted() {
    let scene = Scene::new();
    let spec = |spec: ClusterSpec| spec.machines(1).customer_group("customer").csi_volume();
    let cluster = scene.create(spec(deadlocked("shop")).guest_resources().cleanup_opt_in());
    let neighbour = scene.create(spec(ClusterSpec::new("blog")));
    let volumes = || {
        Vec::from_iter(
            cluster
                .surviving(|it| *it == Purpose::Guest)
                .into_iter()
                .map(str::to_lowercase),
        )
    };

    let outcome = downshift(&scene).run(UNSTICK_ALL);
    audit(&scene, outcome.assert_code(3), [&cluster]);
    assert_eq!(
        (volumes().len(), sorted(leaked(&scene))),
        (2, sorted(volumes()))
    );

    // The machine has gone by now, so the ledger is what remembers the attachment.
    let outcome = downshift(&scene).run(&format!("{SETTLE} --delete-guest-data"));
    audit(&scene, outcome.assert_code(3), [&cluster]);
    assert_eq!((volumes().len(), leaked(&scene)), (1, volumes()));
    assert!(
        outcome.stdout.contains("possibly this cluster's"),
        "{outcome}"
    );
    assert_eq!(neighbour.surviving(|it| *it == Purpose::Guest).len(), 1);
}

#[test]
fn a_housemates_volume_does_not_become_the_clusters_once_the_housemate_has_gone() {
    let scene = Scene::new();
    let cluster = scene.create(deadlocked("shop").machines(0).cleanup_opt_in());
    let housemate = ClusterSpec::new("blog").customer_group(&cluster.main_group);
    let housemate = scene.create(housemate.machines(0).retained_volume());
    let volume = data(&housemate);
    downshift(&scene).run(UNSTICK_ALL).assert_code(3);
    housemate.delete();
    housemate.wait_until_gone();

    let outcome = downshift(&scene).run(&format!("{SETTLE} --delete-guest-data"));
    outcome.assert_code(3);
    assert_eq!((data(&housemate), leaked(&scene)), (volume.clone(), volume));
}

#[test]
fn a_run_in_progress_does_not_reopen_what_was_forgotten() {
    let scene = Scene::new();
    let spec = deadlocked("shop")
        .machines(0)
        .retained_volume()
        .cleanup_opt_in();
    let cluster = scene.create(spec.annotation(names::GRACE_PERIOD_ANNOTATION, "1h"));
    let running = downshift(&scene).spawn(UNSTICK_ALL);
    scene.wait_until_absent(&cluster.namespace_object());
    let volume = data(&cluster);
    wait_until("its entry", || leaked(&scene) == volume);
    downshift(&scene)
        .run(&format!("leaks forget {}", volume[0]))
        .assert_code(0);

    let release = json!({"metadata": {"annotations": {names::GRACE_PERIOD_ANNOTATION: null}}});
    scene.patch(&cluster.hosted_cluster(), release);
    running.wait().assert_code(0);
    assert_eq!((data(&cluster), leaked(&scene)), (volume, Vec::new()));
}

/// kubevirt/csi-driver `pkg/service/controller.go` names a DataVolume, and so its claim, after the
/// guest's volume.
#[test]
fn on_kubevirt_the_namespace_that_holds_the_guests_volumes_needs_the_flag() {
    let scene = Scene::new();
    let cluster = scene.create(ClusterSpec::new("shop").on(Platform::KubeVirt).machines(0));
    let metadata = json!({"namespace": cluster.control_plane_namespace, "name": "pvc-1"});
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    scene.apply(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}));
    cluster.switch_off(StandIn::Operator);
    cluster.delete();

    let line = "unstick shop -n {ns} --stall-after 1s";
    let outcome = downshift(&scene).run(line);
    assert!(
        outcome.assert_code(1).stdout.contains("volumes pvc-1"),
        "{outcome}"
    );
    assert!(
        !scene
            .get(&cluster.namespace_object())
            .unwrap()
            .is_deleting()
    );
    // No controller here lifts the claim's protection.
    scene.strip_finalizers(&cluster.object(Kind::PERSISTENT_VOLUME_CLAIM, "pvc-1"));
    let outcome = downshift(&scene).run(&format!("{line} --delete-guest-data"));
    assert_cleared(&scene, &outcome, [&cluster]);
}

#[test]
fn what_was_meant_to_stay_is_named_as_kept_even_with_the_flag() {
    let scene = Scene::new();
    let unasked = scene.create(deadlocked("unasked").machines(1).retained_volume());
    let cleaned = scene.create(ClusterSpec::new("cleaned").machines(0).cleanup_opt_in());
    let volume = Resource::disk(&cleaned.main_group, "pvc-1")
        .tag("k8s-azure-created-by", "kubernetes-azure-dd");
    let volume = scene.azure().add(volume);
    // As the cloud provider leaves an address whose Service tag was removed.
    let taken = scene.create(
        deadlocked("taken")
            .machines(0)
            .guest_resources()
            .cleanup_opt_in(),
    );
    let address = taken.router_address_id();
    scene
        .azure()
        .rewrite(&address, |it| it.without_tag("k8s-azure-service"));
    cleaned.delete();

    let outcome = downshift(&scene).run(&format!("{UNSTICK_ALL} --delete-guest-data -o json"));
    outcome.assert_code(0);
    let retained = unasked.surviving(|it| *it == Purpose::Retained)[0];
    for (name, id) in [
        ("unasked", retained),
        ("cleaned", &volume),
        ("taken", &address),
    ] {
        assert!(scene.azure().exists(id), "{id}");
        assert!(is_kept(&outcome, name, id), "{id}: {outcome}");
    }
}

#[test]
fn a_group_that_goes_whole_has_its_data_named_before_and_after() {
    let scene = Scene::new();
    let cluster = scene.create(ClusterSpec::new("shop").machines(1).backup_and_file_share());
    let all = data(&cluster);
    let names_all = |stdout: &str| {
        let lines = stdout
            .lines()
            .filter(|line| line.contains("data with its group"));
        sorted(
            lines
                .filter_map(|it| it.split(": ").nth(1))
                .map(str::to_lowercase)
                .collect(),
        ) == all
    };
    let plan = downshift(&scene).run(&format!("{} --dry-run", destroy("shop")));
    assert!(names_all(&plan.stdout), "{plan}");
    cluster.suffer(downshift_lab::Incident::VaultDeleted);
    let outcome = downshift(&scene).run(&destroy("shop"));
    assert_cleared(&scene, &outcome, [&cluster]);
    assert!(names_all(&outcome.stdout), "{outcome}");
}

/// The ConfigMap is one that release 0.1.0 wrote, when `unstick --force` could delete nothing.
#[test]
fn a_version_1_ledger_opens_whole_and_its_volume_needs_the_flag_too() {
    let scene = Scene::new();
    let stored =
        include_str!("../fixtures/ledger-v1.json").replace("SUBSCRIPTION", scene.azure().id());
    let mut map: Value = serde_json::from_str(&stored).unwrap();
    let record: Value = serde_json::from_str(map["data"]["record.json"].as_str().unwrap()).unwrap();
    let entries = record["entries"].as_array().unwrap().iter();
    let open = Vec::from_iter(
        entries
            .filter(|it| it["state"] != "Closed")
            .map(|it| it["id"].as_str().unwrap()),
    );
    for id in &open {
        let resource = Resource::with_id(*id).created(None);
        scene.azure().add(match id.rsplit('/').nth(1).unwrap() {
            "disks" if id.contains("/pvc-") => {
                resource.tag("k8s-azure-created-by", "kubernetes-azure-dd")
            }
            "disks" => resource,
            "storageAccounts" => resource.tag("kubernetes.io_cluster.old-x7k2p", "owned"),
            "publicIPAddresses" => resource
                .tag("k8s-azure-service", "a/b")
                .tag("k8s-azure-cluster-name", "old-x7k2p"),
            _ => resource.tag(
                "sigs.k8s.io_cluster-api-provider-azure_cluster_old-x7k2p",
                "owned",
            ),
        });
    }
    scene.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": scene.ledger_namespace()}}));
    map["metadata"]["namespace"] = json!(scene.ledger_namespace());
    scene.apply(map);
    let existing = || {
        Vec::from_iter(
            open.iter()
                .filter(|id| scene.azure().exists(id))
                .map(|id| id.to_lowercase()),
        )
    };
    assert_eq!((leaked(&scene), open.len()), (existing(), 6));

    downshift(&scene).run(SETTLE).assert_code(3);
    assert!(
        matches!(&existing()[..], [volume] if volume.contains("/pvc-")),
        "{:?}",
        existing()
    );
    assert_eq!(leaked(&scene), existing());

    downshift(&scene)
        .run(&format!("{SETTLE} --delete-guest-data"))
        .assert_code(0);
    assert_eq!((existing().len(), leaked(&scene).len()), (0, 0));
}
