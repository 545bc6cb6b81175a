//! Runs the controller as `deploy/` does, on one scene's clusters.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use downshift_lab::{
    Cluster, ClusterSpec, Kind, Object, Purpose, Running, Scene, Signal, wait_until,
};
use serde_json::Value;

use crate::downshift;

pub const DELETING: &str = "HostedClusterDeleting";
pub const BLOCKED: &str = "HostedClusterDeletionBlocked";

/// A cluster in the scene's own shard.
pub fn member(scene: &Scene, name: &str) -> ClusterSpec {
    ClusterSpec::new(name).label("shard", scene.namespace())
}

pub struct Replica {
    pub process: Running,
    address: String,
}

impl Replica {
    /// Returns once it has listed the fleet.
    pub fn start(scene: &Scene, kubeconfig: &Path, flags: &str) -> Self {
        let mut line = format!("controller --listen 127.0.0.1:0 {flags}");
        // On a busy machine a short Lease would be lost, and queued Events with it.
        for (flag, default) in [("-l ", "shard={ns}"), ("--lease-duration ", "10m")] {
            if !flags.contains(flag) {
                line += &format!(" {flag}{default}");
            }
        }
        Self::of(downshift(scene).kubeconfig(kubeconfig).spawn(&line))
    }

    /// For a controller that was started with `--listen`.
    pub fn of(process: Running) -> Self {
        process.wait_for_stderr(r#""message":"started""#);
        let first: Value = serde_json::from_str(process.stderr().lines().next().unwrap()).unwrap();
        let address = first.text("/address").to_owned();
        Self { process, address }
    }

    /// The whole answer, status line first.
    pub fn get(&self, path: &str) -> String {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer
    }

    #[track_caller]
    pub fn wait_for_metric(&self, sample: &str) {
        wait_until(sample, || {
            self.get("/metrics").lines().any(|line| line == sample)
        });
    }

    #[track_caller]
    pub fn wait_until_ready(&self) {
        wait_until("readiness", || {
            self.get("/readyz").starts_with("HTTP/1.0 200")
        });
    }

    /// Ends it as a kubelet would, and returns its log.
    #[track_caller]
    pub fn stop(self) -> String {
        self.process.signal(Signal::TERM);
        let log = self.process.wait().assert_code(0).stderr.clone();
        for line in log.lines() {
            assert!(
                serde_json::from_str::<Value>(line).is_ok(),
                "not JSON: {line}"
            );
        }
        log
    }
}

/// Waits for a condition to have this reason, and returns it.
#[track_caller]
pub fn shown(scene: &Scene, cluster: &Cluster, kind: &str, reason: &str) -> Value {
    let object = scene.wait_for(&cluster.hosted_cluster(), |it| {
        let condition = it.condition(kind);
        condition["reason"] == reason
            && condition["observedGeneration"] == it["metadata"]["generation"]
    });
    object.condition(kind).clone()
}

/// The messages of the cluster's Events with this reason.
pub fn events(scene: &Scene, cluster: &Cluster, reason: &str) -> Vec<String> {
    let all = scene.list(Kind::EVENT, scene.namespace()).into_iter();
    all.filter(|it| it["involvedObject"]["name"] == cluster.name && it["reason"] == reason)
        .map(|it| it.text("/message").to_owned())
        .collect()
}

#[track_caller]
pub fn wait_for_event(scene: &Scene, cluster: &Cluster, reason: &str) {
    let what = format!("a {reason} Event on {}", cluster.name);
    wait_until(&what, || !events(scene, cluster, reason).is_empty());
}

pub fn records(scene: &Scene) -> Vec<Value> {
    let maps = scene.list(Kind::CONFIG_MAP, scene.ledger_namespace());
    maps.iter().filter_map(downshift_lab::record_in).collect()
}

pub fn record(scene: &Scene, cluster: &Cluster) -> Option<Value> {
    (records(scene).into_iter()).find(|record| record["cluster"]["name"] == cluster.name)
}

#[track_caller]
pub fn wait_until_ledger_is_empty(scene: &Scene) {
    let mut last = Vec::new();
    wait_until("an empty ledger", || {
        let now = records(scene);
        if now != last {
            // Shown only if the test fails.
            println!("the ledger has {}", Value::from(now.clone()));
        }
        last = now;
        last.is_empty()
    });
}

/// How many of its VMs, disks and NICs exist.
pub fn machine_parts(cluster: &Cluster) -> usize {
    cluster
        .surviving(|purpose| matches!(purpose, Purpose::Machine(_)))
        .len()
}

/// Audits the scene. The `live` clusters may have had their conditions written, and nothing else.
#[track_caller]
pub fn audit(scene: &Scene, targets: &[&Cluster], live: &[&Cluster]) {
    let leaks = downshift(scene)
        .run("leaks list -o json")
        .assert_code(0)
        .json();
    let mut report = scene.audit(targets.iter().copied()).leaks(&leaks).report();
    report.findings.retain(|finding| {
        let status =
            |it: &&Cluster| format!("/{}/hostedclusters/{}/status ", it.namespace, it.name);
        !(finding.detail.ends_with("is outside the targets")
            && live.iter().any(|it| finding.detail.contains(&status(it))))
    });
    report.assert_clean();
}
