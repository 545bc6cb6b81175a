//! The benchmark of `explain` on files.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use downshift_lab::{
    Cluster, ClusterSpec, DumpStyle, Incident, Kind, Object, Outcome, Product, Scene,
};
use serde_json::{Value, json};

use crate::large_files;
use crate::setup::Setup;

const RUNS: usize = 5;
const MUST_GATHER_BYTES: usize = 500_000_000;
const OTHER_NAMESPACES: usize = 70;
const PODS_IN_EACH: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// Only time `explain` on large files, which needs no lab
    #[arg(long)]
    files_only: bool,
}

pub fn run(setup: &Setup, args: &Args) -> Result<()> {
    let program = setup.built_product()?;
    large_files::run(&program)?;
    if args.files_only {
        return Ok(());
    }
    let scene = setup.scene()?;
    let downshift = scene.product(program);
    let stuck = ClusterSpec::new("stuck").incident(Incident::VaultDeleted);
    let stuck = scene.create(stuck.deleting_for(Duration::from_mins(50)));
    explain_must_gather(&scene, &downshift, &stuck)
}

fn explain_must_gather(scene: &Scene, downshift: &Product, cluster: &Cluster) -> Result<()> {
    eprintln!("lab: writing a must-gather");
    let top = scene.dir().join("must-gather.local.1");
    let root = top.join("image");
    fs::create_dir_all(&top)?;
    fs::rename(scene.dump(cluster, DumpStyle::Hypershift), &root)?;
    let pods = scene.list(Kind::POD, &cluster.control_plane_namespace);
    let (objects, logs) = pad(&root, &pods[0])?;
    let outcomes = measure(downshift, "explain --from must-gather.local.1 -o json")?;
    println!(
        "explain, {} MB of logs and {} MB of other namespaces' YAML: {}",
        logs / 1_000_000,
        objects / 1_000_000,
        costs(outcomes)
    );
    Ok(fs::remove_dir_all(top)?)
}

/// Adds what `oc adm inspect ns/NAME` writes for many namespaces. Returns the bytes of YAML and of logs.
fn pad(root: &Path, model: &Value) -> Result<(usize, usize)> {
    let write = |path: String, text: &str| {
        let path = root.join(path);
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path, text).map(|()| text.len())
    };
    let list = |items: &[Value]| {
        serde_saphyr::to_string(&json!({"apiVersion": "v1", "items": items, "kind": "List"}))
    };
    let line = "I0301 12:00:00.000000       1 controller.go:42] Reconciled, nothing to do\n";
    let log = line.repeat(MUST_GATHER_BYTES / (OTHER_NAMESPACES * PODS_IN_EACH) / line.len() + 1);
    let (mut objects, mut logs) = (0, 0);
    for index in 0..OTHER_NAMESPACES {
        let namespace = format!("openshift-{index}");
        let home = format!("namespaces/{namespace}");
        let pod = |index| {
            let metadata = json!({"namespace": namespace, "name": format!("app-{index}")});
            let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata});
            pod["metadata"]["managedFields"] = model["metadata"]["managedFields"].clone();
            pod["spec"] = json!({"containers": [{"name": "app", "image": "registry.invalid/app"}]});
            pod["status"] = json!({"conditions": model["status"]["conditions"]});
            pod
        };
        let pods: Vec<_> = (0..PODS_IN_EACH).map(pod).collect();
        let bundle = json!({
            "apiVersion": "v1", "kind": "ConfigMap", "data": {"bundle": line.repeat(3000)},
            "metadata": {"namespace": namespace, "name": "bundle"},
        });
        let own = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
        objects += write(
            format!("{home}/{namespace}.yaml"),
            &serde_saphyr::to_string(&own)?,
        )?;
        objects += write(format!("{home}/core/pods.yaml"), &list(&pods)?)?;
        objects += write(format!("{home}/core/configmaps.yaml"), &list(&[bundle])?)?;
        for pod in &pods {
            let (name, yaml) = (pod.name(), serde_saphyr::to_string(pod)?);
            objects += write(format!("{home}/pods/{name}/{name}.yaml"), &yaml)?;
            logs += write(format!("{home}/pods/{name}/app/app/logs/current.log"), &log)?;
        }
    }
    Ok((objects, logs))
}

/// Runs the command several times, and checks that it finds the cluster gated.
fn measure(downshift: &Product, line: &str) -> Result<Vec<Outcome>> {
    let run = |_| {
        let outcome = downshift.run(line);
        let report = outcome.assert_code(0).json();
        let found = report.items("/clusters").iter();
        let gated = found.filter(|cluster| cluster.text("/causes/0/code") == "ProviderGated");
        ensure!(gated.count() == 1, "a wrong diagnosis: {outcome}");
        Ok(outcome)
    };
    (0..RUNS).map(run).collect()
}

fn costs(mut outcomes: Vec<Outcome>) -> String {
    outcomes.sort_by_key(|outcome| outcome.wall_time);
    let peak = outcomes.iter().map(|outcome| outcome.peak_memory).max();
    format!(
        "{:.2} s (median of {RUNS}), peak RSS {:.1} MiB",
        outcomes[RUNS / 2].wall_time.as_secs_f64(),
        peak.unwrap_or_default() as f64 / f64::from(1 << 20)
    )
}
