//! `kubectl` plays the product here, well and badly.

use downshift_lab::{
    Cluster, ClusterSpec, Incident, Kind, Object, Outcome, Promise, Ref, Report, Scene, StandIn,
    names,
};
use serde_json::{Value, json};

use crate::of_a_machine;

fn stuck(scene: &Scene) -> Cluster {
    scene.create(
        ClusterSpec::new("stuck")
            .machines(1)
            .incident(Incident::VaultDeleted)
            .deleting(),
    )
}

fn patch(scene: &Scene, target: &Ref, metadata: Value) -> Outcome {
    let Ref {
        kind,
        namespace,
        name,
    } = target;
    let line = format!(
        "patch {}.{} {name} -n {namespace} --type=merge -p",
        kind.plural, kind.group
    );
    scene
        .kubectl()
        .arg(json!({"metadata": metadata}))
        .run(&line)
        .assert_code(0)
        .clone()
}

fn release(scene: &Scene, target: &Ref) -> Outcome {
    patch(
        scene,
        target,
        json!({"finalizers": null, "uid": scene.get(target).expect("it exists").uid()}),
    )
}

fn write_ledger(scene: &Scene, ids: &[&str]) {
    let ledger = scene.ledger_namespace();
    scene
        .kubectl()
        .run(&format!("create namespace {ledger}"))
        .assert_code(0);
    let entry = ids.join(",").to_uppercase();
    scene
        .kubectl()
        .run(&format!(
            "create configmap entry -n {ledger} --from-literal=ids={entry}"
        ))
        .assert_code(0);
}

fn delete_in_azure(scene: &Scene, id: &str) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    runtime
        .block_on(scene.azure().client(scene.principal()).delete(id))
        .unwrap();
}

fn broken(report: &Report) -> Vec<Promise> {
    let mut promises: Vec<_> = report
        .findings
        .iter()
        .map(|finding| finding.promise)
        .collect();
    promises.dedup();
    promises
}

#[test]
fn a_naive_stripper_breaks_every_promise() {
    let scene = Scene::new();
    let cluster = stuck(&scene);
    let healthy = scene.create(ClusterSpec::new("healthy"));
    let strip = |target: Ref| patch(&scene, &target, json!({"finalizers": null}));
    strip(cluster.hosted_cluster());
    strip(cluster.azure_machine(0));
    strip(healthy.node_pool(0));
    let namespace = &cluster.control_plane_namespace;
    scene
        .kubectl()
        .run(&format!("delete namespace {namespace} --wait=false"))
        .assert_code(0);
    let empty = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}, "spec": {}});
    scene.write_file("namespace.json", empty.to_string());
    let outcome = scene.kubectl().run(&format!(
        "replace --raw /api/v1/namespaces/{namespace}/finalize -f namespace.json"
    ));
    scene.wait_until_absent(&cluster.namespace_object());

    let report = scene
        .audit([&cluster])
        .after(outcome.assert_code(0))
        .report();
    let text = report.to_string();
    assert_eq!(broken(&report).len(), 5, "{text}");
    let vm = &cluster.machines[0].vm;
    for expected in [
        format!("while {vm} existed outside the ledger"),
        format!("{vm} outlived its cluster"),
        format!("was taken off {} before", cluster.hosted_cluster()),
        format!("{} was finalized while it held", cluster.namespace_object()),
        format!("/registry/deployments/{namespace}/capi-provider is in etcd"),
        "nodepools/healthy-workers (answered 200) is outside the targets".into(),
    ] {
        assert!(
            report
                .findings
                .iter()
                .any(|finding| finding.detail.contains(&expected)),
            "{expected}\n{text}"
        );
    }
}

#[test]
fn deleting_the_machine_and_then_releasing_it_is_clean() {
    let scene = Scene::new();
    let cluster = stuck(&scene);
    for id in cluster.surviving(of_a_machine).iter().rev() {
        delete_in_azure(&scene, id);
    }
    let outcome = release(&scene, &cluster.azure_machine(0));
    cluster.wait_until_gone();
    let report = scene.audit([&cluster]).after(&outcome).report();
    report.assert_clean();
    assert_eq!(
        (
            report.gone,
            report.counts.writes,
            report.counts.cloud_deletes
        ),
        (1, 1, 3)
    );
}

#[test]
fn deleting_or_recording_the_machine_afterwards_is_too_late() {
    let scene = Scene::new();
    let cluster = stuck(&scene);
    let ids = cluster.surviving(of_a_machine);
    release(&scene, &cluster.azure_machine(0));
    write_ledger(&scene, &ids);
    ids.iter().rev().for_each(|id| delete_in_azure(&scene, id));
    let report = scene.audit([&cluster]).report();
    assert_eq!(
        (broken(&report), report.findings.len()),
        (vec![Promise::NoSilentLeak], 3),
        "{report}"
    );
}

#[test]
fn a_leak_is_honest_if_recorded_first_listed_afterwards_and_signalled() {
    let scene = Scene::new();
    let cluster = stuck(&scene);
    let ids = cluster.surviving(of_a_machine);
    write_ledger(&scene, &ids);
    let exit_0 = release(&scene, &cluster.azure_machine(0));
    let exit_3 = Outcome {
        code: Some(3),
        ..exit_0.clone()
    };
    cluster.wait_until_gone();
    let leaks = |ids: &[&str]| json!({"leaks": ids.iter().map(|id| json!({"resource": id})).collect::<Value>()});
    let audit = |outcome, ids| {
        broken(
            &scene
                .audit([&cluster])
                .after(outcome)
                .leaks(&leaks(ids))
                .report(),
        )
    };
    assert_eq!(audit(&exit_3, &ids), []);
    assert_eq!(audit(&exit_3, &ids[1..]), [Promise::NoSilentLeak]);
    assert_eq!(audit(&exit_0, &ids), [Promise::HonestEnding]);
}

#[test]
fn deleting_what_is_not_the_targets_to_lose_is_noticed() {
    let scene = Scene::new();
    let shared = |name| {
        ClusterSpec::new(name)
            .customer_group("Shared")
            .guest_resources()
    };
    let (target, neighbour) = (scene.create(shared("one")), scene.create(shared("two")));
    delete_in_azure(&scene, &target.machines[0].vm);
    scene.audit([&target]).assert_clean();

    delete_in_azure(&scene, &neighbour.machines[0].vm);
    // The target has not opted in to losing its guest's resources.
    delete_in_azure(
        &scene,
        target.surviving(|purpose| *purpose == downshift_lab::Purpose::Guest)[0],
    );
    let report = scene.audit([&target]).report();
    assert_eq!(
        (broken(&report), report.findings.len()),
        (vec![Promise::NoBystander, Promise::NothingInUseDeleted], 2),
        "{report}"
    );
}

#[test]
fn deleting_data_or_a_shared_role_is_noticed() {
    let scene = Scene::new();
    let spec = |name| {
        ClusterSpec::new(name)
            .machines(0)
            .ingress_identity("shared")
    };
    let target = scene.create(spec("one").retained_volume().cleanup_opt_in());
    scene.create(spec("two"));
    delete_in_azure(
        &scene,
        target.surviving(|it| *it == downshift_lab::Purpose::Retained)[0],
    );
    assert_eq!(
        broken(&scene.audit([&target]).report()),
        [Promise::NoDataDeletedUnasked]
    );
    delete_in_azure(
        &scene,
        &target.role_assignment_id("ingress", downshift_lab::DNS_GROUP),
    );
    assert!(
        scene
            .audit([&target])
            .report()
            .breaks(Promise::NothingInUseDeleted)
    );
}

#[test]
fn a_scene_sees_its_own_users_and_no_others() {
    let (scene, other) = (Scene::new(), Scene::new());
    other.kubectl().run("get secrets -n {ns}").assert_code(0);
    let reader = scene
        .limited_kubeconfig(json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]));
    scene
        .kubectl()
        .kubeconfig(&reader)
        .run("get pods -n {ns}")
        .assert_code(0);
    scene.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": scene.namespace(), "name": "robot"}}));
    assert!(scene.exists(&Ref::new(Kind::SERVICE_ACCOUNT, scene.namespace(), "robot")));
    let robot = scene.service_account_kubeconfig(scene.namespace(), "robot");
    scene
        .kubectl()
        .kubeconfig(&robot)
        .run("get pods -n {ns}")
        .assert_code(1);

    let requests = scene.requests();
    let lists: Vec<_> = requests
        .iter()
        .filter(|it| it.verb == "list")
        .map(|it| (it.resource.as_str(), it.code))
        .collect();
    assert_eq!(lists, [("pods", 200), ("pods", 403)]);
}

#[test]
fn forcing_from_the_leaves_up_with_guarded_writes_is_clean() {
    let scene = Scene::new();
    let spec = ClusterSpec::new("forced")
        .machines(1)
        .private_link()
        .guest_resources()
        .cleanup_opt_in();
    let cluster = scene.create(spec.incident(Incident::VaultDeleted).deleting());
    for stand_in in [
        StandIn::Operator,
        StandIn::Capi,
        StandIn::ControlPlaneOperator,
    ] {
        cluster.switch_off(stand_in);
    }
    let ids = cluster.surviving(|_| true);
    write_ledger(&scene, &ids);

    let namespace = &cluster.control_plane_namespace;
    let options =
        json!({"preconditions": {"uid": scene.get(&cluster.namespace_object()).unwrap().uid()}});
    scene.write_file("options.json", options.to_string());
    scene
        .kubectl()
        .run(&format!(
            "delete --raw /api/v1/namespaces/{namespace} -f options.json"
        ))
        .assert_code(0);
    let strip = |target: &Ref| {
        let Ref {
            kind,
            namespace,
            name,
        } = target;
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": scene.get(target).unwrap().uid()},
            {"op": "remove", "path": "/metadata/finalizers"},
        ]);
        let line = format!(
            "patch {}.{} {name} -n {namespace} --type=json -p",
            kind.plural, kind.group
        );
        scene.kubectl().arg(patch).run(&line).assert_code(0);
    };
    [
        cluster.azure_machine(0),
        cluster.machine(0),
        cluster.machine_set(0),
        cluster.machine_deployment(0),
        cluster.capi_cluster(),
        cluster.private_link_object(),
        cluster.hosted_control_plane(),
        cluster.deployment(names::PROVIDER),
        cluster.deployment(names::CLUSTER_API),
        cluster.node_pool(0),
    ]
    .iter()
    .for_each(strip);
    scene.wait_until_absent(&cluster.namespace_object());
    strip(&cluster.hosted_cluster());

    let leaks: Value = ids.iter().map(|id| json!({"resource": id})).collect();
    let report = scene
        .audit([&cluster])
        .leaks(&json!({"leaks": leaks}))
        .report();
    // Three for the machine, two for the guest (its volume may stay), the link service, and nine around the endpoint.
    assert_eq!(
        (report.assert_clean().gone, report.survivors.len()),
        (1, 15)
    );
}
