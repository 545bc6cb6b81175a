//! What the tests share.

use std::path::Path;
use std::time::Duration;

use downshift_kube::{Kube, Target};
use downshift_lab::{
    Cluster, ClusterSpec, Incident, Lab, Options, Outcome, Product, Report, Scene,
};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::downshift;

pub const DAY: Duration = Duration::from_secs(24 * 3600);

pub const UNSTICK_ALL: &str = "unstick --all -n {ns} --azure-creds {creds}";

/// The deadlock: a dead guest API, a gated provider, and VMs that run on.
pub fn deadlocked(name: &str) -> ClusterSpec {
    ClusterSpec::new(name)
        .incident(Incident::VaultDeleted)
        .deleting()
}

pub fn destroy(name: &str) -> String {
    format!(
        "destroy cluster azure --name {name} -n {{ns}} --azure-creds {{creds}} --dns-zone-rg-name os4-common"
    )
}

/// downshift, with `far`'s management cluster as the context `far` beside the scene's `lab`.
pub fn downshift_with<'s>(scene: &'s Scene, far: &Scene) -> Product<'s> {
    let kubeconfig = std::fs::read_to_string(far.kubeconfig()).unwrap();
    let far = scene.write_file("far", kubeconfig.replace("\"lab\"", "\"far\""));
    let both = format!("{}:{}", scene.kubeconfig().display(), far.display());
    downshift(scene).env("KUBECONFIG", both)
}

/// For a test of the library itself.
pub fn connect(runtime: &Runtime, kubeconfig: &Path) -> Kube {
    let target = Target {
        kubeconfig: Some(kubeconfig.to_owned()),
        ..Target::default()
    };
    runtime.block_on(Kube::connect(&target)).unwrap()
}

/// Asserts that no promise was broken.
pub fn audit<'c>(
    scene: &Scene,
    outcome: &Outcome,
    targets: impl IntoIterator<Item = &'c Cluster>,
) -> Report {
    let report = downshift(scene).audit(outcome, targets);
    assert!(report.is_clean(), "{report}\n{outcome}");
    report
}

/// Asserts that the run succeeded, that the targets are gone, and that they left nothing.
pub fn assert_cleared<'c>(
    scene: &Scene,
    outcome: &Outcome,
    targets: impl IntoIterator<Item = &'c Cluster>,
) {
    let report = audit(scene, outcome.assert_code(0), targets);
    assert_eq!(
        (report.gone, &report.survivors),
        (report.targets, &Vec::new()),
        "{outcome}"
    );
}

/// Asserts exit status 2 with one line that says all of `words`.
pub fn assert_refused(outcome: &Outcome, words: &[&str]) {
    let lines: Vec<_> = outcome.assert_code(2).stderr.lines().collect();
    assert!(
        matches!(lines[..], [line] if words.iter().all(|word| line.contains(word))),
        "{outcome}"
    );
}

pub fn assert_nothing_changed(scene: &Scene) {
    let counts = scene.counts();
    assert_eq!((counts.writes, counts.cloud_deletes), (0, 0));
}

/// One cluster's part of a run's JSON.
pub fn part(outcome: &Outcome, name: &str) -> Value {
    let clusters = outcome.json()["clusters"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    clusters
        .into_iter()
        .find(|cluster| cluster["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {outcome}"))
}

/// The ids in `leaks list`, in lower case.
pub fn leaked(scene: &Scene) -> Vec<String> {
    let listed = downshift(scene)
        .run("leaks list -o json")
        .assert_code(0)
        .json();
    let ids = listed["leaks"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|leak| leak["resource"].as_str());
    ids.map(str::to_lowercase).collect()
}

/// Whether a run's JSON says that it kept this resource of a cluster's.
pub fn is_kept(outcome: &Outcome, name: &str, id: &str) -> bool {
    let kept = part(outcome, name)["kept"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    kept.iter().any(|it| {
        it["resource"]
            .as_str()
            .is_some_and(|it| it.eq_ignore_ascii_case(id))
    })
}

/// One of its own, whose API server runs the admission plugins.
pub fn lab_with_admission() -> Lab {
    let options = Options {
        admission: true,
        ..Options::default()
    };
    Lab::start(options).unwrap()
}
