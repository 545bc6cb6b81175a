//! `destroy cluster azure`.

use downshift_lab::emulator::{LockLevel, Method, Record, Resource};
use downshift_lab::{
    Cluster, ClusterSpec, DNS_GROUP, DNS_ZONE, Incident, Kind, Object, Purpose, Ref, Scene, Signal,
    StandIn, names, wait_until,
};
use serde_json::json;

use crate::downshift;
use crate::support::*;

fn live_and_gated(name: &str) -> ClusterSpec {
    ClusterSpec::new(name).incident(Incident::VaultDeleted)
}

#[test]
fn a_healthy_cluster_goes_with_its_groups_roles_secrets_and_records() {
    let scene = Scene::new();
    let cluster = scene.create(
        ClusterSpec::new("whole")
            .machines(1)
            .guest_resources()
            .dns_records(),
    );
    let neighbour = scene.create(ClusterSpec::new("whole2").dns_records());
    let other_zone = (scene.azure()).add(Resource::dns_zone(DNS_GROUP, "other.test"));
    let strangers = Resource::record(&other_zone, "*.apps.whole", Record::A("192.0.2.99"));
    let strangers = scene.azure().add(strangers);
    // Upstream takes its common flags before the platform too.
    let line = "destroy cluster --name whole --namespace {ns} --cluster-grace-period 5m azure --azure-creds {creds} --location westus --location eastus --infra-id= --resource-group-name= --kubeconfig=";
    let command = format!(
        "{line} --dns-zone-rg-name {DNS_GROUP} --dns-zone {DNS_GROUP}/{DNS_ZONE} --dns-zone {DNS_GROUP}/other.test --destroy-cloud-resources=true"
    );

    let outcome = downshift(&scene).run(&command);

    assert_cleared(&scene, &outcome, [&cluster]);
    assert_eq!(cluster.surviving(|_| true), [""; 0]);
    assert!(scene.azure().exists(&strangers));
    let secrets = scene.list(Kind::SECRET, scene.namespace());
    let made_for = |infra_id: &str| {
        secrets
            .iter()
            .any(|secret| secret["metadata"]["labels"][names::INFRA_LABEL] == infra_id)
    };
    assert!(!made_for(&cluster.infra_id) && made_for(&neighbour.infra_id));
    let on_roles = scene
        .cloud_requests()
        .into_iter()
        .filter(|request| request.path.to_lowercase().contains("roleassignments"));
    assert_eq!(
        on_roles.map(|request| request.method).collect::<Vec<_>>(),
        [Method::GET, Method::DELETE],
        "the others go with their groups"
    );
    let bodies: Vec<_> = scene
        .requests()
        .iter()
        .map(|request| request.body.to_string())
        .collect();
    assert!(
        [names::DESTROY_FINALIZER, names::CLEANUP_ANNOTATION]
            .iter()
            .all(|mark| bodies.iter().any(|body| body.contains(mark)))
    );

    downshift(&scene).run(&command).assert_code(0);
}

#[test]
fn a_customers_group_goes_only_if_it_is_named_and_no_other_cluster_uses_it() {
    let scene = Scene::new();
    let in_group = |name, group| {
        live_and_gated(name)
            .customer_group(group)
            .guest_resources()
            .machines(1)
    };
    let clusters = scene.create_all([
        in_group("unnamed", "first"),
        in_group("named", "second"),
        in_group("demo", "third"),
    ]);
    let housemate = scene.create(
        ClusterSpec::new("demo2")
            .customer_group("third")
            .guest_resources(),
    );

    let runs = [
        ("unnamed", ""),
        ("named", "--resource-group-name SECOND"),
        ("demo", "--resource-group-name third"),
    ]
    .map(|(name, flags)| downshift(&scene).spawn(&format!("{} {flags}", destroy(name))));
    let outcomes = runs.map(|running| running.wait());

    // In a group that stays, a volume that no machine had is only possibly the cluster's.
    for (outcome, code) in outcomes.iter().zip([3, 0, 3]) {
        outcome.assert_code(code);
    }
    assert_eq!(audit(&scene, &outcomes[2], &clusters).gone, 3);
    assert!(leaked(&scene).iter().all(|id| id.contains("/disks/pvc-")));
    let exists = |group| scene.azure().exists(&scene.azure().group_id(group));
    assert_eq!(
        ["first", "second", "third"].map(exists),
        [true, false, true]
    );
    assert_eq!(
        housemate.surviving(|_| true).len(),
        housemate.resources().len()
    );
}

#[test]
fn a_preserved_group_is_emptied_of_the_cluster_alone() {
    let scene = Scene::new();
    let cluster = scene.create(live_and_gated("kept").csi_volume());
    let theirs = scene.azure().add(Resource::disk(
        &cluster.main_group,
        &format!("{}-backup", cluster.infra_id),
    ));

    let outcome = downshift(&scene).run(&format!(
        "{} --preserve-resource-group --destroy-cloud-resources=false",
        destroy("kept")
    ));

    assert_cleared(&scene, &outcome, [&cluster]);
    assert!(scene.azure().exists(&theirs));
    assert_eq!(
        cluster.surviving(|purpose| *purpose == Purpose::Group),
        [cluster.group_id(&cluster.main_group)]
    );
    assert_eq!(
        cluster
            .surviving(|purpose| *purpose == Purpose::Guest)
            .len(),
        1
    );
}

#[test]
fn a_cluster_or_a_group_that_is_already_gone_is_no_obstacle() {
    let scene = Scene::new();
    let gone = scene.create(ClusterSpec::new("gone").machines(0).deleting());
    let homeless = scene.create(
        ClusterSpec::new("homeless")
            .customer_group("lost")
            .incident(Incident::GroupDeleted),
    );
    gone.wait_until_gone();

    let unnamed = downshift(&scene).run(&destroy("gone"));
    assert!(unnamed.assert_code(0).stderr.contains("--infra-id"));
    let by_flags =
        downshift(&scene).spawn(&format!("{} --infra-id {}", destroy("gone"), gone.infra_id));
    let outcome = downshift(&scene).run(&format!(
        "{} --resource-group-name lost",
        destroy("homeless")
    ));
    by_flags.wait().assert_code(0);
    assert_cleared(&scene, &outcome, [&gone, &homeless]);
}

#[test]
fn a_cluster_known_only_by_flags_loses_its_private_zone_in_a_group_that_stays() {
    let scene = Scene::new();
    let gone = scene.create(ClusterSpec::new("zoned").machines(0).deleting());
    gone.wait_until_gone();
    let flags = format!("--infra-id {} --preserve-resource-group", gone.infra_id);
    for _ in 0..2 {
        let outcome = downshift(&scene).run(&format!("{} {flags}", destroy("zoned")));
        outcome.assert_code(0);
        assert_eq!(gone.surviving(|_| true), [gone.group_id(&gone.main_group)]);
    }
}

/// The cluster `vague`, without the objects that name its platform.
fn unplaced(scene: &Scene) -> Cluster {
    let cluster = scene.create(ClusterSpec::new("vague").machines(0));
    StandIn::ALL
        .into_iter()
        .for_each(|it| cluster.switch_off(it));
    let inside = |kind| {
        let objects = scene.list(kind, &cluster.control_plane_namespace);
        Vec::from_iter(
            objects
                .iter()
                .map(|it| Ref::new(kind, it.namespace(), it.name())),
        )
    };
    let telling = [Kind::HOSTED_CONTROL_PLANE, Kind::AZURE_CLUSTER]
        .into_iter()
        .flat_map(inside);
    for object in telling.chain([cluster.hosted_cluster()]) {
        scene.strip_finalizers(&object);
        scene.delete(&object);
    }
    StandIn::ALL
        .into_iter()
        .for_each(|it| cluster.switch_on(it));
    cluster
}

#[test]
fn the_record_of_a_stopped_run_that_knew_only_leftovers_goes_with_its_infra_id() {
    let scene = Scene::new();
    let cluster = unplaced(&scene);
    let records = || {
        let mut maps = scene.list(Kind::CONFIG_MAP, scene.ledger_namespace());
        maps.retain(|map| map.name().starts_with("record-"));
        maps
    };
    let unstick = downshift(&scene).spawn("unstick vague -n {ns} --stall-after 2s");
    wait_until("the cluster has a record", || !records().is_empty());
    let left_behind = records().remove(0);
    unstick.wait().assert_code(0);
    scene.apply(json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {
            "namespace": scene.ledger_namespace(),
            "name": left_behind.name(),
            "labels": left_behind["metadata"]["labels"],
        },
        "data": left_behind["data"],
    }));

    let flag = format!("--infra-id {}", cluster.infra_id);
    assert_refused(&downshift(&scene).run(&destroy("vague")), &[&flag]);
    let outcome = downshift(&scene).run(&format!("{} {flag}", destroy("vague")));
    outcome.assert_code(0);
    assert_eq!((records().len(), cluster.surviving(|_| true).len()), (0, 0));
}

#[test]
fn leftovers_that_do_not_say_where_the_cluster_ran_take_its_infra_id() {
    let scene = Scene::new();
    let cluster = unplaced(&scene);
    let flag = format!("--infra-id {}", cluster.infra_id);
    assert_refused(&downshift(&scene).run(&destroy("vague")), &[&flag]);
    let outcome = downshift(&scene).run(&format!("{} {flag} --stall-after 2s", destroy("vague")));
    assert_cleared(&scene, &outcome, [&cluster]);
}

#[test]
fn a_group_that_will_not_go_is_never_reported_as_success() {
    let scene = Scene::new();
    let cluster = scene.create(live_and_gated("locked").machines(1));
    let group = cluster.group_id(&cluster.nsg_group);
    let lock = scene
        .azure()
        .add(Resource::lock(&group, "keep", LockLevel::CanNotDelete));

    let gentle = downshift(&scene).run(&destroy("locked"));
    assert!(
        gentle.assert_code(1).stdout.contains("ScopeLocked"),
        "{gentle}"
    );
    let held = scene.get(&cluster.hosted_cluster()).unwrap();
    assert_eq!(
        held["metadata"]["finalizers"],
        json!([names::DESTROY_FINALIZER])
    );
    let unstick =
        downshift(&scene).run(&format!("{UNSTICK_ALL} --force --cluster-grace-period 0s"));
    assert!(
        unstick.assert_code(1).stdout.contains("downshift destroy"),
        "{unstick}"
    );

    let forced = downshift(&scene).run(&format!(
        "{} --force --cluster-grace-period 0s",
        destroy("locked")
    ));
    audit(&scene, forced.assert_code(3), [&cluster]);
    assert_eq!(leaked(&scene), [group.to_lowercase()]);

    scene.azure().remove(&lock);
    assert_cleared(
        &scene,
        &downshift(&scene).run(&destroy("locked")),
        [&cluster],
    );
}

#[test]
fn an_interrupted_destroy_says_what_remains_and_resumes_after_the_hosted_cluster_has_gone() {
    let scene = Scene::new();
    let cluster = scene.create(deadlocked("cut-short").machines(1));
    let first = downshift(&scene).spawn(&destroy("cut-short"));
    first.wait_for_stderr("release AzureMachine");
    first.signal(Signal::TERM);
    let stopped = first.wait();
    assert!(
        stopped.assert_code(1).stdout.contains("interrupted"),
        "{stopped}"
    );

    if let Some(control_plane) = scene.get(&cluster.hosted_control_plane()) {
        scene.wait_for(&cluster.hosted_control_plane(), |object| {
            object.is_deleting() || control_plane.is_deleting()
        });
        scene.strip_finalizers(&cluster.hosted_control_plane());
    }
    cluster.wait_until_gone();
    assert_cleared(
        &scene,
        &downshift(&scene).run(&destroy("cut-short")),
        [&cluster],
    );
}

#[test]
fn a_dry_run_shows_each_step_and_what_force_would_leave_and_changes_nothing() {
    let scene = Scene::new();
    let cluster = scene.create(deadlocked("planned").deleting_for(DAY));
    let downshift = downshift(&scene);

    let finish = downshift.run("unstick planned -n {ns} --azure-creds {creds} --dry-run");
    let machine = &cluster.machines[0].name;
    for step in [
        &format!("delete VM {machine}"),
        "not Repair: past the gate",
        "release AzureMachine",
        "to release HostedCluster",
        "Nothing would be left",
    ] {
        assert!(
            finish.assert_code(0).stdout.contains(step),
            "no {step:?} in {finish}"
        );
    }
    let whole = downshift.run(&format!("{} --dry-run", destroy("planned")));
    assert!(
        whole
            .assert_code(0)
            .stdout
            .contains(&format!("group {}", cluster.nsg_group)),
        "{whole}"
    );

    for (flags, stops) in [("", true), ("--force", false)] {
        let blind = part(
            downshift
                .run(&format!(
                    "unstick planned -n {{ns}} --dry-run -o json {flags}"
                ))
                .assert_code(0),
            "planned",
        );
        assert_eq!(blind["stopsAt"].is_string(), stops, "{blind}");
        assert_eq!(blind["leftByForce"].as_array().unwrap().len(), 6, "{blind}");
    }
    assert_nothing_changed(&scene);
}
