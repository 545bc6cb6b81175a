//! A command reads the control planes that its job concerns, with the rights for just those.

use std::collections::BTreeSet;

use downshift_lab::{Incident, wait_until};

use super::*;

/// The names are this file's own, since some commands here name no namespace.
fn gated(name: &str) -> ClusterSpec {
    let spec = ClusterSpec::new(name).incident(Incident::VaultDeleted);
    spec.machines(1).deleting_for(Duration::from_hours(49))
}

fn home(cluster: &Cluster) -> String {
    cluster.hosted_control_plane().namespace
}

/// Runs `line`, and returns the namespaces in which it read machines, pods or Deployments. One that
/// is empty stands for all.
fn reach(scene: &Scene, line: &str) -> (Outcome, BTreeSet<String>) {
    let before = scene.requests().len();
    let outcome = downshift(scene).run(line);
    let inside = ["machines", "machinesets", "pods", "deployments"];
    let requests = scene.requests().into_iter().skip(before);
    let requests = requests.filter(|it| inside.contains(&it.resource.as_str()));
    (outcome, requests.map(|it| it.namespace).collect())
}

#[test]
fn only_the_control_planes_that_the_job_concerns_are_read() {
    let scene = Scene::new();
    let live = ClusterSpec::new("reach-live").machines(1);
    let one = gated("reach-one").infra_id("reach-one-x7k2p");
    let clusters = scene.create_all([one, gated("reach-two"), live]);
    let just = |chosen: &[usize]| {
        let homes = chosen.iter().map(|it| home(&clusters[*it]));
        BTreeSet::from_iter(homes.chain([OPERATOR_NAMESPACE.to_owned()]))
    };

    let (status, read) = reach(&scene, "status -n {ns} -o json");
    assert_eq!(read, just(&[0, 1]));
    let json = status.assert_code(0).json();
    let gist = |it: &Value| json!([it["name"], it["state"], codes(it, "/causes"), it["gaps"]]);
    assert_eq!(
        Vec::from_iter(json.items("/clusters").iter().map(gist)),
        [
            json!(["reach-live", "Live", [], []]),
            json!(["reach-one", "Stuck", ["ProviderGated"], []]),
            json!(["reach-two", "Stuck", ["ProviderGated"], []]),
        ]
    );

    for line in [
        "explain reach-one",
        "explain reach-one-x7k2p --azure-creds {creds}",
        "unstick reach-one -n {ns} --azure-creds {creds}",
    ] {
        let (outcome, read) = reach(&scene, line);
        outcome.assert_code(0);
        assert_eq!(read, just(&[0]), "{line}");
    }
    assert!(clusters[0].is_gone());
    let line = "destroy cluster azure --name reach-two -n {ns} --azure-creds {creds} \
 --dns-zone-rg-name os4-common --dry-run";
    let (outcome, read) = reach(&scene, line);
    outcome.assert_code(0);
    assert_eq!(read, just(&[1]));
}

#[test]
fn rights_in_a_clusters_two_namespaces_explain_it_and_delete_nothing() {
    let case = Case::new(gated("reach-narrow"));
    let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    let namespaces = [case.scene.namespace(), &home(&case.cluster)];
    let kubeconfig = case.scene.namespaced_kubeconfig(everything, &namespaces);
    let narrow = downshift(&case.scene).kubeconfig(&kubeconfig);
    let whole = case.run("explain reach-narrow -n {ns} -o json").json();
    for line in [
        "explain reach-narrow -n {ns}",
        "explain {ns}/reach-narrow",
        "status -n {ns}",
    ] {
        let json = narrow.run(&format!("{line} -o json")).assert_code(0).json();
        let report = &json["clusters"][0];
        assert_eq!(codes(report, "/causes"), ["ProviderGated"], "{line}");
        assert_eq!(report["phase"], whole["clusters"][0]["phase"]);
        let gaps = Vec::from_iter(report.items("/gaps").iter().map(Value::to_string));
        let [others, operator] = gaps.as_slice() else {
            panic!("{line}: {gaps:?}");
        };
        assert_says(others, "must list every HostedCluster");
        assert_says(operator, "cannot see the HyperShift operator");
    }
    let watching = narrow.spawn("status -n {ns} --watch");
    wait_until("its row", || watching.stdout().contains("ProviderGated"));
    watching.kill();

    assert_says(&narrow.run("status").assert_code(1).stderr, "with -n");
    let unknown = narrow.run("explain reach-gone -n {ns}");
    assert_says(
        &unknown.assert_code(1).stderr,
        "not what gone clusters have left",
    );
    let refused = narrow.run("unstick reach-narrow -n {ns} --azure-creds {creds}");
    assert_says(&refused.assert_code(2).stderr, "must see every one");
    let counts = case.scene.counts();
    assert_eq!((counts.writes, counts.cloud_deletes), (0, 0));
}

#[test]
fn machines_that_outlived_their_namespace_are_shown_and_make_their_name_ambiguous() {
    let other = Case::new(gated("reach-twice"));
    let gone = Case::new(ClusterSpec::new("reach-twice").machines(1));
    let (scene, namespace) = (&gone.scene, gone.cluster.namespace_object());
    gone.delete_without(StandIn::Capz, &gone.cluster.azure_machine(0));
    scene.delete(&namespace);
    gone.await_namespace_controller();
    gone.cluster.switch_off(StandIn::Operator);
    scene.rewrite(&namespace, |it| it["spec"]["finalizers"] = json!([]));
    scene.delete(&namespace);
    scene.wait_until_absent(&namespace);
    scene.strip_finalizers(&gone.cluster.hosted_cluster());
    for pool in scene.list(Kind::NODE_POOL, scene.namespace()) {
        scene.strip_finalizers(&Ref::of(Kind::NODE_POOL, &pool));
    }

    let status = gone.run("status -n {ns} -o json").assert_code(0).json();
    assert_eq!(status["clusters"][0]["leftover"], true);
    assert_eq!(codes(&status["clusters"][0], "/causes")[0], "OwnerGone");
    let refused = other.run("unstick reach-twice --force");
    assert_says(&refused.assert_code(2).stderr, "choose one with -n");
    assert_eq!(other.scene.counts().writes, 0);
}
