//! The benchmark of the ledger: many records, and one large one.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use downshift_lab::{
    ClusterSpec, Incident, Kind, Object, Product, Request, Running, Scene, Signal, StandIn,
    record_in, wait_until,
};
use serde_json::{Value, json};

use crate::setup::Setup;

const MEMORY: f64 = 100.;
/// One for each watch, and a few for requests.
const CONNECTIONS: f64 = 64.;
const NO_CREDENTIALS: &str = "no Azure credentials were given; pass --azure-creds";
/// Logged once the controller has been through a ledger, for the one record that no run has seen.
const CAUGHT_UP: &str = "ResourcesLeaked";

#[derive(clap::Args)]
pub struct Args {
    /// The sizes of the ledger. Each record has two machines and a receipt, and every tenth is held
    #[arg(long, value_delimiter = ',', default_value = "1000,10000")]
    records: Vec<usize>,
    /// How many machines the large cluster has
    #[arg(long, default_value_t = 5000)]
    machines: usize,
    /// How long to count requests for while nothing changes
    #[arg(long, default_value_t = 30, value_name = "SECONDS")]
    idle: u64,
}

struct Bench<'a> {
    scene: &'a Scene,
    downshift: Product<'a>,
    controller: Product<'a>,
    args: &'a Args,
    missed: usize,
}

pub fn run(setup: &Setup, args: &Args) -> Result<()> {
    ensure!(args.records.is_sorted(), "--records must not go down");
    ensure!(args.machines > 0, "--machines must be at least 1");
    let program = setup.built_product()?;
    let scene = setup.scene()?;
    let downshift = scene.product(program).timeout(Duration::from_mins(10));
    let mut bench = Bench {
        scene: &scene,
        controller: downshift.kubeconfig(&scene.install(&["."])),
        downshift,
        args,
        missed: 0,
    };
    println!("| Work | Figure | Measured | Target |\n|---|---|--:|---|");
    let mut seeded = 0;
    for &count in &args.records {
        bench.seed(seeded..count);
        seeded = count;
        bench.idle_controller(count);
        bench.leaks_list(count)?;
    }
    bench.large_cluster()?;
    ensure!(bench.missed == 0, "{} targets were missed", bench.missed);
    Ok(())
}

fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

fn by_verb(requests: &[Request]) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for request in requests {
        *counts.entry(&request.verb).or_default() += 1;
    }
    let counts = Vec::from_iter(counts.iter().map(|(verb, n)| format!("{n} {verb}")));
    match counts.is_empty() {
        true => "none".to_owned(),
        false => counts.join(", "),
    }
}

/// With the few that the runtime opens for itself. Zero where there is no `/proc`.
fn sockets(process: &Running) -> usize {
    let files = std::fs::read_dir(format!("/proc/{}/fd", process.id()));
    let targets =
        (files.into_iter().flatten().flatten()).filter_map(|it| it.path().read_link().ok());
    targets
        .filter(|it| it.to_string_lossy().starts_with("socket:"))
        .count()
}

fn note(work: &str, figure: &str, value: impl std::fmt::Display) {
    println!("| {work} | {figure} | {value} | |");
}

fn stop(controller: Running) {
    controller.signal(Signal::TERM);
    controller.wait().assert_code(0);
}

impl Bench<'_> {
    fn figure(&mut self, work: &str, figure: &str, value: f64, target: f64, unit: &str) {
        let verdict = if value <= target { "met" } else { "MISSED" };
        println!("| {work} | {figure} | {value:.0}{unit} | at most {target}{unit}: {verdict} |");
        self.missed += usize::from(value > target);
    }

    fn seed(&self, numbers: std::ops::Range<usize>) {
        eprintln!("lab: filling the ledger to {} records", numbers.end);
        let (scene, last) = (self.scene, numbers.end.saturating_sub(1));
        let name = |number| format!("payments-{number:05}");
        scene.seed_ledger(numbers.clone().map(|number| {
            let reason = if number == last { "" } else { NO_CREDENTIALS };
            let mut record = scene.gone_cluster(&name(number), 2, reason);
            record["held"] = json!(number % 10 == 0 && number != last);
            record
        }));
        // A leak keeps its receipt, of which the controller reads only the metadata.
        let maps = scene.list(Kind::CONFIG_MAP, scene.ledger_namespace());
        let names = Vec::from_iter(numbers.take_while(|it| *it != last).map(name));
        let receipt = |map: &Value| {
            let cluster = map.annotation("downshift/cluster")?;
            names
                .binary_search(&cluster.split_once('/')?.1.to_owned())
                .ok()?;
            let key = map.name().strip_prefix("record-")?;
            Some(json!({"data": {"receipt.json": "{}"}, "metadata": {
                "namespace": map.namespace(), "name": format!("receipt-{key}"),
                "labels": {"downshift/history": key, "app.kubernetes.io/managed-by": "downshift"},
                "annotations": {"downshift/cluster": cluster, "downshift/record": map.name()},
            }}))
        };
        scene.create_many(Kind::CONFIG_MAP, maps.iter().filter_map(receipt));
    }

    fn idle_controller(&mut self, count: usize) {
        let (scene, work) = (self.scene, format!("The controller, {count} records"));
        let (before, started) = (scene.requests().len(), Instant::now());
        let controller = self.controller.spawn("controller");
        let mut connections = 0;
        let mut watch_for = |time: Duration| {
            let end = Instant::now() + time;
            while Instant::now() < end {
                connections = connections.max(sockets(&controller));
                sleep(Duration::from_millis(100));
            }
        };
        wait_until("the controller to catch up", || {
            watch_for(Duration::from_millis(100));
            controller.stderr().contains(CAUGHT_UP)
        });
        let took = started.elapsed();
        // The ledger's copy follows the last write, by at most 10 s.
        watch_for(Duration::from_secs(14));
        let (start, cpu) = (scene.requests().split_off(before), controller.cpu_time());
        watch_for(Duration::from_secs(self.args.idle));
        let mut idle = scene.requests().split_off(before + start.len());
        idle.retain(|it| it.resource != "leases");

        let memory = mebibytes(controller.peak_memory());
        self.figure(&work, "Peak RSS", memory, MEMORY, " MiB");
        self.figure(
            &work,
            "Most open sockets",
            connections as f64,
            CONNECTIONS,
            "",
        );
        note(&work, "Start", format!("{took:.1?}; {}", by_verb(&start)));
        let period = format!("in {} idle seconds", self.args.idle);
        // Without a CRD that it knows, it looks for that every 10 s.
        let of_objects = idle.iter().filter(|it| !it.resource.is_empty()).count();
        let title = format!("Requests for objects but the Lease, {period}");
        self.figure(&work, &title, of_objects as f64, 0., "");
        note(&work, &format!("With discovery, {period}"), by_verb(&idle));
        let cpu = controller.cpu_time() - cpu;
        note(&work, &format!("CPU {period}"), format!("{cpu:.2?}"));
        stop(controller);
    }

    fn leaks_list(&mut self, count: usize) -> Result<()> {
        for line in ["leaks list", "leaks list -o json"] {
            let work = format!("`{line}`, {count} records");
            let before = self.scene.requests().len();
            let running = self.downshift.spawn(line);
            let (mut connections, mut memory) = (0, 0);
            while !running.has_ended() {
                connections = connections.max(sockets(&running));
                memory = memory.max(running.peak_memory());
                sleep(Duration::from_millis(5));
            }
            let outcome = running.wait();
            let listed = outcome.stdout.matches("Unverified").count();
            let is_whole = outcome.code == Some(0) && listed >= (count - count.div_ceil(10)) * 6;
            ensure!(is_whole, "`{line}` gave {listed} leaks: {}", outcome.stderr);
            self.figure(&work, "Peak RSS", mebibytes(memory), MEMORY, " MiB");
            self.figure(
                &work,
                "Most open sockets",
                connections as f64,
                CONNECTIONS,
                "",
            );
            let requests = by_verb(&self.scene.requests().split_off(before));
            note(
                &work,
                "Time",
                format!("{:.1?}; {requests}", outcome.wall_time),
            );
        }
        Ok(())
    }

    /// Its AzureMachines are copies of one, with nothing in the cloud. It has a ledger of its own.
    fn large_cluster(&mut self) -> Result<()> {
        let (scene, count) = (self.scene, self.args.machines);
        eprintln!("lab: creating a cluster of {count} machines");
        let spec = ClusterSpec::new("large").machines(1);
        let cluster = scene.create(spec.incident(Incident::VaultDeleted).deleting());
        StandIn::ALL.into_iter().for_each(|it| scene.switch_off(it));
        let model = scene.get(&cluster.azure_machine(0));
        let model = model.context("the model has no machine")?;
        let copy = |number| {
            let name = format!("{}-{number:05}", model.name());
            let spec = model["spec"].to_string().replace(model.name(), &name);
            let mut metadata = json!({"name": name});
            for field in [
                "namespace",
                "labels",
                "annotations",
                "finalizers",
                "ownerReferences",
            ] {
                metadata[field] = model["metadata"][field].clone();
            }
            json!({"metadata": metadata, "spec": spec.parse::<Value>().unwrap_or_default()})
        };
        scene.create_many(Kind::AZURE_MACHINE, (1..count).map(copy));

        let work = format!("Recording a cluster of {count} machines");
        let line = "controller --remedies none --ledger-namespace large-ledger";
        let (started, controller) = (Instant::now(), self.downshift.spawn(line));
        let mut stored = None;
        wait_until("its record", || {
            let maps = scene.list(Kind::CONFIG_MAP, "large-ledger");
            stored = maps.into_iter().find(|it| it.name().starts_with("record-"));
            stored.is_some()
        });
        note(
            &work,
            "Time from the controller's start",
            format!("{:.1?}", started.elapsed()),
        );
        // It goes on to plan, and to read its own write.
        sleep(Duration::from_secs(5));
        let memory = mebibytes(controller.peak_memory());
        note(&work, "Peak RSS", format!("{memory:.0} MiB"));
        note(
            &work,
            "CPU, until 5 s later",
            format!("{:.1?}", controller.cpu_time()),
        );
        stop(controller);
        let stored = stored.unwrap_or_default();
        let record = record_in(&stored).context("its record cannot be read")?;
        let vms = record
            .items("/entries")
            .iter()
            .filter(|it| it["role"] == "Vm");
        let missing = count.saturating_sub(vms.count());
        self.figure(&work, "Machines not in the record", missing as f64, 0., "");
        let packed = stored["binaryData"]["record.json.gz"].as_str();
        let size = packed.map_or(record.to_string().len(), |it| it.len() * 3 / 4);
        self.figure(&work, "Size as stored", size as f64 / 1024., 1024., " KiB");
        Ok(())
    }
}
