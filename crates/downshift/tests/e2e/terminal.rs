//! What `status` and a large cluster's progress look like.

use downshift_lab::{ClusterSpec, Object, Scene, wait_until};
use serde_json::json;

use crate::downshift;
use crate::support::*;

const ROSA: &str = "ocm-production-2b6ir3c8h1e5k9m4p7s0v2d6g8j1n3q5";
const CI_NAME: &str = "5f0c2d9e7b3a41c68d2e0";

#[test]
fn status_fits_80_columns_with_real_names_and_has_a_wide_and_a_bare_form() {
    let cluster = |namespace: &str, name: &str, deleted: Option<&str>| {
        json!({
            "apiVersion": "hypershift.openshift.io/v1beta1", "kind": "HostedCluster",
            "metadata": {
                "namespace": namespace, "name": name, "uid": name, "deletionTimestamp": deleted,
                "finalizers": ["example.com/backup"],
            },
            "spec": {"infraID": format!("{name}-x7k2p"), "platform": {"type": "None"}},
        })
    };
    let rosa_name = "payments-prod-1";
    let items = [
        cluster("clusters", CI_NAME, Some("2020-01-01T00:00:00Z")),
        cluster(ROSA, rosa_name, None),
    ];
    let scene = Scene::new();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    scene.write_file("fleet.json", list.to_string());
    let run = |line: &str| downshift(&scene).run(&format!("{line} --from fleet.json"));
    let status = |flags: &str| run(&format!("status {flags}")).assert_code(0).clone();

    let text = status("").stdout;
    assert!(text.lines().all(|line| line.len() <= 80), "{text}");
    for name in [CI_NAME, ROSA, rosa_name] {
        assert!(text.split_whitespace().any(|it| it == name), "{text}");
    }
    assert!(text.contains("2 clusters: 1 Stuck (1 "), "{text}");

    let wide = status("-o wide").stdout;
    let row = |at| Vec::from_iter(wide.lines().nth(at).unwrap().split_whitespace());
    let header = "NAMESPACE NAME STATE PHASE DELETING CAUSE PLATFORM INFRAID";
    assert_eq!(row(0).join(" "), header);
    assert_eq!(row(1)[6..], ["None", &format!("{CI_NAME}-x7k2p")]);

    let stuck = format!("clusters/{CI_NAME}\n");
    let both = format!("{stuck}{ROSA}/{rosa_name}\n");
    assert_eq!(status("-o name").stdout, both);
    let only_stuck = status("-o name --stuck");
    assert_eq!(only_stuck.stdout, stuck);
    assert!(only_stuck.stderr.contains("warning"), "a gap may hide more");
    assert_eq!(status("--stuck -o json").json().items("/clusters").len(), 1);
    for format in ["wide", "name"] {
        run(&format!("explain -o {format}")).assert_code(2);
    }
}

#[test]
fn a_large_cluster_logs_counts_and_a_watch_of_the_stuck_follows_it_to_its_end() {
    const MACHINES: usize = 30;
    let scene = Scene::new();
    let large = deadlocked(CI_NAME).machines(MACHINES).deleting_for(DAY);
    let _clusters = scene.create_all([large, ClusterSpec::new("web").pools(0)]);
    let downshift = downshift(&scene);
    let [table, names] =
        ["", "-o name"].map(|it| downshift.spawn(&format!("status -n {{ns}} --stuck -w {it}")));
    let counted = "1 cluster: 1 Stuck (1 ProviderGated).";
    wait_until(counted, || table.stdout().contains(counted));
    wait_until("its name", || names.stdout().ends_with('\n'));
    let name = format!("{}/{CI_NAME}\n", scene.namespace());
    assert_eq!(names.kill().stdout, name);

    let outcome = downshift.run(UNSTICK_ALL);
    let log = &outcome.assert_code(0).stderr;
    let totals = log.lines().rev().nth(1).unwrap();
    for noun in ["VMs", "disks", "NICs"] {
        assert!(totals.contains(&format!("{MACHINES} {noun}")), "{log}");
    }
    assert!(log.matches(" is gone").count() < MACHINES, "{log}");

    let none = "No stuck cluster was found.\n";
    wait_until(none, || table.stdout().ends_with(none));
    let text = table.kill().stdout;
    assert!(text.lines().all(|line| line.len() <= 80), "{text}");
    assert!(!text.contains("web"), "{text}");
}
