//! One scenario in a lab of its own: the floor, downshift's run, and the audit.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use downshift_lab::{Cluster, Outcome, Purpose, Running, Scene, Signal, Snapshot};
use rustix::process::{Pid, kill_process};

use super::figures::{Floor, Measured};
use super::floor::Work;
use super::scenario::Scenario;
use super::traffic::Traffic;
use super::{GROUP_RETRY_AFTER, Options, cpu, write};
use crate::fleet::{self, Shape};
use crate::setup::Setup;

pub struct Stage<'a> {
    scenario: Scenario,
    scene: Scene,
    stuck: Vec<Cluster>,
    /// One for each stuck cluster.
    snapshots: Vec<&'a Snapshot>,
}

impl<'a> Stage<'a> {
    pub fn set(setup: &Setup, scenario: Scenario, known: &'a [(Shape, Snapshot)]) -> Result<Self> {
        let shapes = scenario.shapes();
        let snapshot = |shape| Some(&known.iter().find(|it| it.0 == shape)?.1);
        let snapshots: Option<Vec<_>> = shapes.iter().copied().map(snapshot).collect();
        let snapshots = snapshots.context("a specimen is missing")?;
        let scene = setup.scene()?;
        eprintln!("lab: {scenario}: creating the clusters");
        scene.create_all(fleet::healthy(shapes.len()));
        let specs = shapes.iter().enumerate().map(|(job, it)| it.for_job(job));
        let stuck = scene.restore_all(snapshots.iter().copied().zip(specs));
        fleet::pace(&scene, GROUP_RETRY_AFTER);
        Ok(Self {
            scenario,
            scene,
            stuck,
            snapshots,
        })
    }

    pub fn measure(self, program: &Path, options: &Options, out: &Path) -> Result<Measured> {
        let (scenario, scene) = (self.scenario, &self.scene);
        eprintln!("lab: {scenario}: timing the namespace controller");
        let floor = self.floor();
        // DNS records are for the sweeps.
        let resources = |it: &Cluster| it.surviving(|it| *it != Purpose::DnsRecord).len();
        let cloud_resources = self.stuck.iter().map(resources).sum();

        eprintln!(
            "lab: {scenario}: running downshift against a floor of {:.1} s",
            floor.seconds()
        );
        let limit = Duration::from_secs(options.time_limit.into());
        let downshift = scene.product(program).timeout(limit * 2);
        let before = cpu::Reading::now();
        let running = downshift.spawn(&format!(
            "{} --force --cluster-grace-period {}s",
            fleet::deprovision(),
            options.grace
        ));
        let outcome = wait_or_kill(running, limit);
        let (lab_cpu_seconds, machine) = cpu::Reading::now().since(&before);

        let seconds = outcome.wall_time.as_secs_f64();
        eprintln!("lab: {scenario}: auditing a run of {seconds:.1} s");
        let traffic = Traffic::so_far(scene);
        let file = |ending| out.join(format!("{scenario}.{ending}").replace(':', "-"));
        write(&file("requests"), &traffic.log(&[], outcome.started))?;
        let report = downshift.audit(&outcome, &self.stuck);
        write(&file("log"), &format!("{report}\n{outcome}"))?;
        let see = || format!("see {}", file("log").display());
        ensure!(
            outcome.code.is_some(),
            "killed after {seconds:.0} s with {} of {} clusters gone; {}",
            report.gone,
            report.targets,
            see()
        );
        fleet::require_cleared(&outcome, &report).with_context(see)?;

        let cpu_seconds = outcome.cpu_time.as_secs_f64();
        let ours = cpu_seconds + lab_cpu_seconds.values().sum::<f64>();
        Ok(Measured {
            scenario: scenario.to_string(),
            title: scenario.title(),
            kubernetes_objects: self.snapshots.iter().map(|it| it.objects()).sum(),
            cloud_resources,
            baseline: None,
            floor,
            seconds,
            leaked: report.survivors.len(),
            throttled: report.counts.throttled,
            azure_requests: traffic.to_azure(),
            kubernetes_requests: traffic.to_kubernetes(),
            cpu_seconds,
            peak_memory_bytes: outcome.peak_memory,
            lab_cpu_seconds,
            other_cpu_seconds: (machine - ours).max(0.0),
        })
    }

    fn floor(&self) -> Floor {
        let time = |count| self.scene.time_namespaces(self.snapshots[0], count);
        let all = time(self.stuck.len());
        let one = if self.stuck.len() == 1 { all } else { time(1) };
        Work::of(self.scene.azure(), &self.stuck).floor(one, all)
    }
}

/// Unlike a product's own timeout, this leaves an outcome to audit.
fn wait_or_kill(running: Running, limit: Duration) -> Outcome {
    let pid = i32::try_from(running.id()).ok().and_then(Pid::from_raw);
    let (_waiting, ended) = mpsc::channel::<()>();
    thread::spawn(move || {
        if let (Err(RecvTimeoutError::Timeout), Some(pid)) = (ended.recv_timeout(limit), pid) {
            let _ = kill_process(pid, Signal::KILL);
        }
    });
    running.wait()
}
