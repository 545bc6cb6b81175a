//! What the controller publishes, and how it is installed.

use downshift_lab::emulator::{ArmError, When};
use downshift_lab::names::{FOREIGN_FINALIZER, KEEP_NAMESPACE_ANNOTATION};
use downshift_lab::{
    ClusterSpec, Identity, Incident, Kind, Lab, Object, Options, Ref, Release, Scene, StandIn,
    wait_until,
};
use serde_json::json;

use crate::controller_harness::*;
use crate::downshift;

#[test]
fn a_plain_delete_of_a_deadlocked_cluster_shows_its_phases_and_finishes_unattended() {
    let scene = Scene::new();
    let account = scene.install(&["."]);
    let gated = |name| member(&scene, name).incident(Incident::VaultDeleted);
    let [stuck, managed, live, elsewhere] = scene
        .create_all([
            gated("stuck").pools(2).machines(1),
            gated("managed").identity(Identity::Managed),
            gated("live"),
            ClusterSpec::new("elsewhere")
                .incident(Incident::VaultDeleted)
                .deleting(),
        ])
        .try_into()
        .unwrap_or_else(|_| unreachable!());
    scene.delete(&live.node_pool(0));
    let controller = Replica::start(&scene, &account, "--azure-creds {creds}");
    controller.wait_until_ready();
    let calm = shown(&scene, &stuck, DELETING, "AsExpected");
    assert_eq!(calm["status"], "False");
    assert_eq!(calm["message"], "HostedCluster is not being deleted");

    // While Azure is out, the phase and its cause are published and nothing is released.
    let ours = When::any().by(scene.principal());
    let outage = scene.azure().inject(ours, ArmError::AuthorizationFailed);
    let kubectl = scene.administrator();
    kubectl
        .run("delete hostedcluster stuck -n {ns} --wait=false")
        .assert_code(0);
    for condition in [DELETING, BLOCKED] {
        let line = format!(
            "wait hostedcluster/stuck -n {{ns}} --for=condition={condition} --timeout=170s"
        );
        kubectl.run(&line).assert_code(0);
    }
    let phase = shown(&scene, &stuck, DELETING, "WaitingForNodePoolDeletion");
    let pools = stuck.pools.join(", ");
    assert_eq!(
        phase["message"],
        format!("Waiting for 2 NodePool(s) to be deleted: {pools}")
    );
    shown(&scene, &stuck, BLOCKED, "ProviderGated");
    controller.wait_for_metric(
        r#"downshift_clusters{phase="WaitingForNodePoolDeletion",cause="ProviderGated"} 1"#,
    );
    wait_until("a refused call", || outage.hits() > 0);
    assert!(scene.exists(&stuck.azure_machine(0)));
    let during = controller.get("/metrics");
    outage.lift();

    managed.delete();
    for cluster in [&stuck, &managed] {
        cluster.wait_until_gone();
        wait_for_event(&scene, cluster, "DeletionCompleted");
        assert_eq!(machine_parts(cluster), 0);
    }
    wait_until_ledger_is_empty(&scene);
    controller.wait_for_metric(r#"downshift_deletions_total{platform="Azure"} 2"#);
    assert_monitoring_names_exist(&(during + &controller.get("/metrics")));
    let log = controller.stop();

    assert!(!log.contains("RemedyFailed"), "{log}");
    for reason in [
        "WaitingForNodePoolDeletion",
        "ProviderGated",
        "DeletionCompleted",
    ] {
        assert_eq!(events(&scene, &stuck, reason).len(), 1, "{reason}");
    }
    assert!(
        events(&scene, &stuck, "Finish")
            .iter()
            .any(|it| it.starts_with("release AzureMachine"))
    );
    assert!(events(&scene, &managed, "Repair")[0].starts_with("lift the availability-prober gate"));
    let unpublished = scene.get(&elsewhere.hosted_cluster()).unwrap();
    assert!(unpublished.condition(DELETING).is_null());
    // The namespace admits only restricted pods.
    assert_eq!(scene.list(Kind::POD, scene.ledger_namespace()).len(), 2);
    audit(&scene, &[&stuck, &managed], &[&live]);
}

fn assert_monitoring_names_exist(scraped: &str) {
    let queries = concat!(
        include_str!("../../../../deploy/monitoring/alerts.yaml"),
        include_str!("../../../../deploy/monitoring/dashboard.json"),
    );
    let words = queries.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    for name in words.filter(|word| word.starts_with("downshift_")) {
        let is_sample = |line: &str| line.split(['{', ' ']).next() == Some(name);
        assert!(scraped.lines().any(is_sample), "no {name} in {scraped}");
    }
}

#[test]
fn without_remedies_each_phase_is_published_and_nothing_else_is_written() {
    let scene = Scene::new();
    let account = scene.install(&["observe"]);
    let stepped = scene.create(member(&scene, "stepped").incident(Incident::ForeignFinalizer));
    let stuck = scene.create(
        member(&scene, "stuck")
            .incident(Incident::VaultDeleted)
            .deleting(),
    );
    let kept = scene.create(member(&scene, "kept").annotation(KEEP_NAMESPACE_ANNOTATION, "true"));
    let home = &stepped.control_plane_namespace;
    let controller = Replica::start(&scene, &account, "--remedies none --azure-creds {creds}");
    let says = |reason, message: String| {
        scene.wait_for(&stepped.hosted_cluster(), |it| {
            it.condition(DELETING)["reason"] == reason
                && it.condition(DELETING)["message"] == message
        });
        shown(&scene, &stepped, DELETING, reason)["lastTransitionTime"].clone()
    };
    shown(&scene, &stepped, DELETING, "AsExpected");
    scene.patch(
        &stepped.hosted_cluster(),
        json!({"spec": {"channel": "stable"}}),
    );
    assert_eq!(
        shown(&scene, &stepped, DELETING, "AsExpected")["observedGeneration"],
        2
    );

    // Each of these holds the deletion at one phase.
    let content = stepped.object(Kind::CONFIG_MAP, "held");
    let metadata = json!({"namespace": home, "name": "held", "finalizers": [FOREIGN_FINALIZER]});
    scene.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    stepped.switch_off(StandIn::ControlPlaneOperator);
    stepped.delete();
    kept.delete();
    let began = says(
        "WaitingForCAPIClusterDeletion",
        format!(
            "Waiting for CAPI cluster {home}/{} to be deleted",
            stepped.infra_id
        ),
    );
    scene.wait_for(&stepped.hosted_control_plane(), Object::is_deleting);
    scene.strip_finalizers(&stepped.capi_cluster());
    says(
        "WaitingForControlPlaneDeletion",
        format!("Waiting for HostedControlPlane {home}/stepped to be deleted"),
    );
    stepped.switch_on(StandIn::ControlPlaneOperator);
    says(
        "WaitingForNamespaceDeletion",
        format!(
            "Waiting for namespace {home} to be deleted (phase: Terminating): \
             NamespaceContentRemaining: Some resources are remaining: configmaps. has 1 resource instances; \
             NamespaceFinalizersRemaining: Some content in the namespace has finalizers remaining: \
             {FOREIGN_FINALIZER} in 1 resource instances"
        ),
    );
    scene.strip_finalizers(&content);
    assert_eq!(
        says("DeletionCompleted", "Deletion completed".into()),
        began
    );
    scene.strip_finalizers(&stepped.hosted_cluster());

    wait_for_event(&scene, &kept, "DeletionCompleted");
    let skipped = "Deletion completed (namespace deletion skipped)";
    assert_eq!(events(&scene, &kept, "DeletionCompleted"), [skipped]);
    controller.wait_for_metric(r#"downshift_deletions_total{platform="Azure"} 2"#);
    wait_until("the cloud to close their records", || {
        records(&scene).len() == 1
    });
    shown(&scene, &stuck, BLOCKED, "ProviderGated");
    controller.stop();

    assert_eq!(events(&scene, &stepped, "DeletionCompleted").len(), 1);
    assert!(!scene.exists(&stepped.hosted_cluster()) && record(&scene, &stuck).is_some());
    assert_eq!(scene.counts().cloud_deletes, 0);
    for write in scene.requests().iter().filter(|it| it.is_write()) {
        let is_ours = write.namespace == scene.ledger_namespace()
            || write.resource == "events"
            || write.name == "downshift-ledger";
        assert!(is_ours || write.subresource == "status", "{}", write.uri);
    }

    // A new leader finds everything published, and has nothing to write or to announce.
    let before = scene.requests().len();
    let successor = Replica::start(&scene, &account, "--remedies none --azure-creds {creds}");
    successor.process.wait_for_stderr("waiting for");
    successor.wait_for_metric(
        r#"downshift_clusters{phase="WaitingForNodePoolDeletion",cause="ProviderGated"} 1"#,
    );
    successor.stop();
    for write in scene.requests()[before..].iter().filter(|it| it.is_write()) {
        assert_eq!(write.resource, "leases", "{}", write.uri);
    }
}

#[test]
fn the_deleting_condition_is_left_to_an_operator_that_writes_it() {
    let scene = Scene::new();
    let account = scene.install(&["observe"]);
    let cluster = scene.create(member(&scene, "newer").incident(Incident::VaultDeleted));
    let controller = Replica::start(&scene, &account, "--remedies none");
    shown(&scene, &cluster, DELETING, "AsExpected");

    // An update, as the operator's are, takes over only the fields that it changes.
    let object = scene.get(&cluster.hosted_cluster()).unwrap();
    let mut conditions = object.items("/status/conditions").iter();
    let index = conditions.position(|it| it["type"] == DELETING).unwrap();
    let path = format!("/status/conditions/{index}/message");
    let edit = json!([{"op": "replace", "path": path, "value": "in the operator's words"}]);
    let edited = scene.patch_status(&cluster.hosted_cluster(), edit);
    cluster.delete();
    shown(&scene, &cluster, BLOCKED, "ProviderGated");
    controller.stop();

    let object = scene.get(&cluster.hosted_cluster()).unwrap();
    assert_eq!(object.condition(DELETING), edited.condition(DELETING));
    assert_eq!(
        events(&scene, &cluster, "WaitingForNodePoolDeletion").len(),
        1
    );
}

#[test]
fn others_conditions_survive_on_a_crd_that_cannot_merge_them() {
    let options = Options {
        release: Release::V4_14,
        ..Options::default()
    };
    let scene = Lab::start(options).unwrap().scene();
    let account = scene.install(&["observe"]);
    let cluster = scene.create(member(&scene, "old").incident(Incident::VaultDeleted));
    let conditions = || {
        let object = scene.get(&cluster.hosted_cluster()).unwrap();
        object.items("/status/conditions").to_vec()
    };
    let theirs = conditions();
    let controller = Replica::start(&scene, &account, "--remedies none");
    shown(&scene, &cluster, DELETING, "AsExpected");
    assert!(conditions().starts_with(&theirs), "{:#?}", conditions());

    cluster.delete();
    shown(&scene, &cluster, BLOCKED, "ProviderGated");
    controller.stop();
    assert_eq!(conditions()[0], theirs[0]);
    assert_eq!(conditions().len(), theirs.len() + 2);
}

#[test]
fn a_malformed_cluster_or_record_affects_no_other() {
    let scene = Scene::new();
    let account = scene.install(&["."]);
    let stuck = |name| {
        member(&scene, name)
            .incident(Incident::VaultDeleted)
            .deleting()
    };
    let (odd, sound) = (scene.create(stuck("odd")), scene.create(stuck("sound")));
    let nonsense = json!({"spec": {"providerID": "azure:///../\u{1b}[2J"}});
    scene.patch(&odd.azure_machine(0), nonsense);
    scene.rewrite(&odd.hosted_cluster(), |it| {
        it["spec"]["platform"]["azure"]["resourceGroup"] = json!("../?");
    });
    let damaged = Ref::new(Kind::CONFIG_MAP, scene.ledger_namespace(), "record-damaged");
    scene.apply(json!({
        "apiVersion": "v1", "kind": "ConfigMap", "data": {"record.json": "{"},
        "metadata": {"namespace": damaged.namespace, "name": damaged.name, "labels": {"downshift/ledger": "true"}},
    }));

    let controller = Replica::start(&scene, &account, "--azure-creds {creds}");
    sound.wait_until_gone();
    controller.wait_for_metric("downshift_unreadable_records 1");
    controller.stop();
    assert!(scene.exists(&odd.azure_machine(0)) && scene.exists(&damaged));
    assert_eq!((machine_parts(&odd), machine_parts(&sound)), (6, 0));
}

#[test]
fn bad_flags_are_refused_before_anything_is_asked() {
    let scene = Scene::new();
    for (flags, complaint) in [
        ("--force", "unexpected argument"),
        ("--override-hold", "unexpected argument"),
        ("--remedies force", "invalid value"),
        ("--orphan-after 0s", "above zero"),
        ("--orphan-after 10m --remedies none", "--remedies finish"),
        ("--lease-duration 1ms", "from 2s"),
        ("-l a=b=c", "write a selector"),
        ("--azure-creds missing.json", "missing.json"),
    ] {
        let outcome = downshift(&scene).run(&format!("controller -n {{ns}} {flags}"));
        assert!(
            outcome.assert_code(2).stderr.contains(complaint),
            "{outcome}"
        );
    }
    assert_eq!(scene.counts().requests, 0);
}
