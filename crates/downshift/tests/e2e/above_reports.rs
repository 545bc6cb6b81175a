//! Reports of deletions that stuck above the HostedCluster, read from a file.

use std::path::Path;

use downshift_lab::{Object, Scene};

use crate::above::{assert_says, assert_stuck};
use crate::downshift;

/// The input, a name for it, its cause, what the text must say, and how the command begins.
#[rustfmt::skip]
const REPORTS: [(&str, &str, &str, &[&str], &str); 3] = [
    ("addon-hook-holds-detach", "birch", "AddOnHookBlocked", &["config-policy-controller-uninstall", "governance-policy-framework", "is forbidden", "waiting above it", "plain detach"], "kubectl logs pod/config-policy-controller-uninstall"),
    ("hook-pod-evicted", "fir", "AddOnHookBlocked", &["was evicted from Node aks-infra1", "MemoryPressure", "relieve the node"], "kubectl delete pod governance-policy-framework-uninstall"),
    ("klusterlet-without-kubeconfig", "ginkgo", "KlusterletCleanupBlocked", &["external-managed-kubeconfig", "ginkgo-hosted-klusterlet", "confirmed that it is gone"], "downshift unstick ginkgo"),
];

#[test]
fn public_reports_get_their_true_cause_and_no_part_of_one_looks_live() {
    let scene = Scene::new();
    let reports =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/diagnosis/fixtures/reports");
    let run = |input: &Path, line: &str| {
        let offline = downshift(&scene).kubeconfig(Path::new("absent"));
        offline.arg(format!("--from={}", input.display())).run(line)
    };
    for (file, name, code, words, command) in REPORTS {
        let input = reports.join(format!("{file}.yaml"));
        let text = run(&input, &format!("explain {name}")).stdout;
        assert_says(&text, words);
        assert!(!text.contains("downshift destroy"), "{text}");
        let cluster = &run(&input, "status -o json").json()["clusters"][0];
        assert_stuck(cluster, code);
        assert!(
            cluster.text("/causes/0/command").starts_with(command),
            "{text}"
        );

        let whole = std::fs::read_to_string(&input).unwrap();
        let (items, end) = whole.rsplit_once("\nkind: List").unwrap();
        let items = Vec::from_iter(items.split("\n- apiVersion"));
        for left_out in 1..items.len() {
            let mut kept = items.clone();
            kept.remove(left_out);
            let part = format!("{}\nkind: List{end}", kept.join("\n- apiVersion"));
            let outcome = run(
                &scene.write_file("part.yaml", part),
                "status --stall-after 0s -o json",
            );
            assert_eq!(
                outcome.json()["clusters"][0]["state"],
                "Stuck",
                "{file} without item {left_out}: {outcome}"
            );
        }
    }
}
