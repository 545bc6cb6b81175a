//! The Force rung, and the ledger that it leaves.

use downshift_lab::emulator::{ArmError, When};
use downshift_lab::{
    ClusterSpec, Incident, Kind, Lab, Options, Purpose, Ref, Request, Scene, names,
};
use serde_json::json;

use crate::downshift;
use crate::support::*;

#[test]
fn a_403_releases_nothing_without_force_and_with_it_every_survivor_is_in_the_ledger() {
    let scene = Scene::new();
    let cluster = scene.create(deadlocked("denied").private_link().cleanup_opt_in());
    let _neighbour = scene.create(ClusterSpec::new("neighbour"));
    let denial = scene.azure().inject(
        When::any().by(scene.principal()),
        ArmError::AuthorizationFailed,
    );

    let gentle = downshift(&scene).run(&format!("{UNSTICK_ALL} --cluster-grace-period 2s"));
    assert!(
        gentle.assert_code(1).stdout.contains("AuthorizationFailed"),
        "{gentle}"
    );
    assert!(scene.requests().iter().all(|request| !request.is_write()
        || request.resource == "configmaps"
        || request.verb == "create"));
    assert_eq!(
        leaked(&scene),
        [""; 0],
        "what an object still guards is no leak"
    );

    let forced = downshift(&scene).run(&format!("{UNSTICK_ALL} --cluster-grace-period 2s --force"));
    let report = audit(&scene, forced.assert_code(3), [&cluster]);
    assert_eq!(report.gone, 1);
    let leaks = leaked(&scene);
    for id in
        cluster.surviving(|purpose| matches!(purpose, Purpose::Machine(_) | Purpose::LinkService))
    {
        assert!(
            leaks.contains(&id.to_lowercase()),
            "{id} is not in {leaks:?}"
        );
    }

    assert!(
        leaks.iter().any(|id| id.contains("guestresources")),
        "what could not be listed is a leak too"
    );

    denial.lift();
    assert_cleared(&scene, &downshift(&scene).run(UNSTICK_ALL), [&cluster]);
    assert_eq!(leaked(&scene), [""; 0]);
}

#[test]
fn once_its_group_has_gone_the_namespace_does_not_wait_for_the_releases() {
    let scene = Scene::new();
    let cluster = scene.create(deadlocked("big").deleting_for(DAY));

    let outcome = downshift(&scene).run(&format!("{} --force", destroy("big")));

    assert_cleared(&scene, &outcome, [&cluster]);
    let requests = scene.requests();
    let first = |verb, resource| {
        let is_it = |it: &&Request| it.verb == verb && it.resource == resource && it.is_write();
        requests.iter().find(is_it).unwrap().received
    };
    let cloud = scene.cloud_requests();
    let group_is_gone = cloud.iter().find(|it| {
        it.status == Some(404)
            && it
                .path
                .to_lowercase()
                .ends_with(&cluster.main_group.to_lowercase())
    });
    let namespace_deleted = first("delete", "namespaces");
    assert!(group_is_gone.unwrap().time < namespace_deleted);
    let deleted = "big: Finish: delete Namespace";
    let before = outcome.stderr.split(deleted).next().unwrap();
    assert!(!before.contains("release HostedControlPlane"), "{outcome}");
}

#[test]
fn force_waits_for_the_grace_period_which_counts_from_the_deletion() {
    let scene = Scene::new();
    let [young, old] =
        [deadlocked("young"), deadlocked("old").deleting_for(DAY)].map(|spec| scene.create(spec));
    let running =
        downshift(&scene).spawn("unstick --all -n {ns} --force --cluster-grace-period 1h");
    running.wait_for_stderr("old: gone with leaks");
    assert!(old.is_gone() && scene.exists(&young.azure_machine(0)));
}

#[test]
fn only_force_removes_a_third_partys_finalizer_and_it_names_each() {
    let scene = Scene::new();
    let specs = [
        deadlocked("backed-up")
            .incident(Incident::ForeignFinalizer)
            .machines(1),
        deadlocked("hooked").incident(Incident::Hook).machines(1),
        deadlocked("cluttered").machines(1),
    ];
    let clusters = scene.create_all(specs.map(|it| it.deleting_for(DAY)));
    let clutter = Ref::new(
        Kind::CONFIG_MAP,
        &clusters[2].control_plane_namespace,
        "clutter",
    );
    let metadata = json!({ "name": clutter.name, "namespace": clutter.namespace, "finalizers": ["example.com/keep"] });
    scene.apply(json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata }));

    // The third parties have had their time, so it does not wait ten minutes more.
    let gentle = downshift(&scene).run(&format!("{UNSTICK_ALL} --stall-after 2s"));
    for held in [
        names::FOREIGN_FINALIZER,
        names::HOOK_ANNOTATION,
        "example.com/keep",
    ] {
        let mut lines = gentle.assert_code(1).stdout.lines();
        assert!(
            lines.any(|line| line.contains(held) && line.contains("only --force")),
            "{gentle}"
        );
    }
    assert!(clusters.iter().all(|cluster| !cluster.is_gone()));
    assert!(
        scene.azure().exists(&clusters[1].machines[0].vm),
        "a hook holds its VM"
    );

    let forced = downshift(&scene).run(&format!("{UNSTICK_ALL} --force --cluster-grace-period 1s"));
    assert_cleared(&scene, &forced, &clusters);
    for held in [
        names::FOREIGN_FINALIZER,
        names::HOOK_ANNOTATION,
        "example.com/keep",
    ] {
        assert!(
            forced
                .stdout
                .contains(&format!("Removed a third party's {held}")),
            "{forced}"
        );
    }
}

#[test]
fn without_a_ledger_nothing_is_forced() {
    let scene = Scene::new();
    let cluster = scene.create(deadlocked("unrecorded"));
    let ledger = json!({ "name": scene.ledger_namespace(), "finalizers": ["example.com/keep"] });
    scene.apply(json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": ledger }));
    scene.delete(&Ref::namespace(scene.ledger_namespace()));

    let outcome =
        downshift(&scene).run(&format!("{UNSTICK_ALL} --force --cluster-grace-period 0s"));
    assert!(
        outcome.assert_code(1).stdout.contains("being terminated"),
        "{outcome}"
    );
    assert!(scene.exists(&cluster.azure_machine(0)) && scene.counts().cloud_deletes == 0);
}

#[test]
fn a_record_from_a_newer_downshift_is_reported_and_kept() {
    let scene = Scene::new();
    scene.apply(json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": scene.ledger_namespace() } }));
    let metadata = json!({ "name": "future", "namespace": scene.ledger_namespace(), "labels": { "downshift/ledger": "true" } });
    let data = json!({ "record.json": r#"{"formatVersion":99}"# });
    scene.apply(
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data }),
    );

    let outcome = downshift(&scene).run("leaks list");
    assert!(outcome.assert_code(1).stderr.contains("format version 99"));
    assert_nothing_changed(&scene);
}

#[test]
fn a_namespace_that_cannot_be_verified_empty_is_not_finalized_even_by_force() {
    let lab = Lab::start(Options::default()).unwrap();
    let scene = lab.scene();
    let cluster = scene.create(deadlocked("unverified").machines(1));
    let dead = lab.add_dead_api_service();

    let outcome = downshift(&scene).run(&format!(
        "{UNSTICK_ALL} --force --cluster-grace-period 0s --stall-after 20s"
    ));
    assert!(
        outcome
            .assert_code(1)
            .stdout
            .contains("cannot be verified empty"),
        "{outcome}"
    );
    assert!(scene.exists(&cluster.namespace_object()) && scene.exists(&cluster.hosted_cluster()));

    scene.delete(&dead);
    let outcome =
        downshift(&scene).run(&format!("{UNSTICK_ALL} --force --cluster-grace-period 0s"));
    assert_cleared(&scene, &outcome, [&cluster]);
}
