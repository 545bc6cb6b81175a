//! What `status` and `explain` show of a live fleet.

use downshift_lab::{Incident, wait_until};

use super::*;

fn gated(name: &str) -> ClusterSpec {
    let spec = ClusterSpec::new(name).incident(Incident::VaultDeleted);
    spec.deleting_for(Duration::from_hours(49))
}

#[test]
fn explain_leads_with_the_cause_folds_siblings_and_ends_with_the_command() {
    let case = Case::new(gated("demo").infra_id("demo-f0ld5").pools(2).machines(3));
    let flags = "--azure-creds azure-creds.json";
    let outcome = case.run(&format!("explain demo -n {{ns}} {flags}"));
    let text = outcome
        .assert_code(0)
        .stdout
        .replace(case.scene.namespace(), "clusters");
    insta::assert_snapshot!("explain", text);
    let counts = case.scene.counts();
    assert_eq!((counts.writes, counts.cloud_deletes), (0, 0));
}

#[test]
fn explain_shows_what_the_cloud_says() {
    let case = Case::new(spec().incident(Incident::GroupDeleted).deleting());
    let text = case
        .run("explain demo -n {ns} --azure-creds {creds}")
        .stdout;
    assert_says(&text, "absent in the cloud: 1 VM, 1 disk, 1 NIC");
}

#[test]
fn status_sums_up_a_shared_cause_once() {
    let scene = Scene::new();
    let healthy = ClusterSpec::new("web").label("team", "web");
    let _clusters = scene.create_all([gated("ci-1"), gated("ci-2"), healthy]);
    let outcome = downshift(&scene).run("status -n {ns}");
    insta::assert_snapshot!("status", outcome.assert_code(0).stdout);

    let selected = downshift(&scene)
        .run("status -n {ns} -l team=web -o json")
        .json();
    assert_eq!(selected.items("/clusters").len(), 1);
    assert_eq!(selected["clusters"][0]["phase"], "AsExpected");
    assert_eq!(scene.counts().writes, 0);
}

#[test]
fn a_name_must_be_found_exactly_once() {
    let scenes = [Scene::new(), Scene::new()];
    let _twins = scenes
        .each_ref()
        .map(|scene| scene.create(ClusterSpec::new("twin-status").pools(0)));
    let downshift = downshift(&scenes[0]);
    assert_says(
        &downshift.run("explain twin-status").assert_code(2).stderr,
        "choose one with -n",
    );
    assert_says(
        &downshift.run("status nobody").assert_code(2).stderr,
        "no HostedCluster nobody",
    );
    downshift.run("explain twin-status -n {ns}").assert_code(0);
}

#[test]
fn a_forbidden_list_is_a_gap_and_not_an_absence() {
    let case = Case::new(gated("demo"));
    let groups = [
        "",
        "apps",
        "hypershift.openshift.io",
        "infrastructure.cluster.x-k8s.io",
    ];
    let rules = json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["list"]}]);
    let limited = downshift(&case.scene).kubeconfig(&case.scene.limited_kubeconfig(rules));
    let outcome = limited.run("explain demo -n {ns} -o json");
    let report = &outcome.assert_code(0).json()["clusters"][0];
    assert_eq!(codes(report, "/causes"), ["ProviderGated"]);
    assert_says(&report["gaps"].to_string(), "cannot see every Machine");
}

#[test]
fn a_watch_prints_each_change_until_the_cluster_is_gone() {
    let case = Case::new(spec());
    let watching = downshift(&case.scene).spawn("status demo -n {ns} --watch");
    let await_row = |text| wait_until(text, || watching.stdout().contains(text));
    await_row("Live");
    case.annotate(
        &case.cluster.capi_cluster(),
        downshift_lab::names::PAUSED_ANNOTATION,
    );
    case.cluster.delete();
    await_row("Paused");
    let unpause =
        json!({"metadata": {"annotations": {downshift_lab::names::PAUSED_ANNOTATION: null}}});
    case.scene.patch(&case.cluster.capi_cluster(), unpause);
    let text = watching.wait().assert_code(0).stdout.clone();
    assert_eq!(text.matches("PHASE").count(), 1, "{text}");
    assert_says(text.lines().last().unwrap(), "Gone");
}
