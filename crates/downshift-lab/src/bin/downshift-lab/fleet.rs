//! The fleet that a CI subscription is left with after a bad night.

use std::time::Duration;

use anyhow::{Result, ensure};
use downshift_lab::emulator::Latency;
use downshift_lab::{Cluster, ClusterSpec, DNS_GROUP, Identity, Incident, Outcome, Report, Scene};
use sha2::{Digest, Sha256};

pub const STUCK: usize = 27;
const HEALTHY: usize = 3;
const SUITES: [&str; 5] = ["create", "autoscale", "upgrade", "oauth-lb", "nodepool"];

pub const LATENCY: Latency = Latency {
    request: Duration::ZERO,
    vm: Duration::from_secs(2),
    disk: Duration::from_secs(1),
    network: Duration::from_secs(1),
    group: Duration::from_secs(3),
};

/// Gives the scene's cloud the benchmarks' latency. Its quotas are Azure's by default.
pub fn pace(scene: &Scene, group_retry_after: u32) {
    scene.azure().configure(|settings| {
        settings.latency = LATENCY;
        settings.group_retry_after = Some(group_retry_after);
    });
}

/// Creates the stuck clusters and three healthy young ones, and returns the stuck ones.
pub fn create(scene: &Scene, stuck: usize) -> Vec<Cluster> {
    create_with(scene, stuck, |_, spec| spec)
}

/// As [`create`], with what `amend` gives each job's cluster besides.
pub fn create_with(
    scene: &Scene,
    stuck: usize,
    amend: impl Fn(usize, ClusterSpec) -> ClusterSpec,
) -> Vec<Cluster> {
    eprintln!("lab: creating {stuck} stuck and {HEALTHY} healthy clusters");
    let specs = (0..stuck).map(stuck_cluster).chain(healthy(stuck));
    let mut clusters = scene.create_all(specs.enumerate().map(|(job, spec)| amend(job, spec)));
    clusters.truncate(stuck);
    clusters
}

/// The young clusters of the jobs after the `stuck` ones.
pub fn healthy(stuck: usize) -> impl Iterator<Item = ClusterSpec> {
    let spec = |job| cluster(job).identity(identity(job));
    (stuck..stuck + HEALTHY).map(move |job| spec(job).age(Duration::from_mins(25)))
}

/// The twenty hex digits after which a job names its clusters.
fn hash(job: usize) -> String {
    let digest = Sha256::digest(format!("job-{job}"));
    digest[..10]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

pub fn key(job: usize) -> String {
    hash(job)[..10].to_owned()
}

/// Named in one of the three styles of HyperShift's CI.
fn cluster(job: usize) -> ClusterSpec {
    let key = key(job);
    let same_infra_id = |name: String| ClusterSpec::new(&name).infra_id(name);
    match job % 7 {
        3 => same_infra_id(format!("{key}-mgmt")),
        5 => same_infra_id(hash(job)),
        _ => ClusterSpec::new(format!("{}-{key}", SUITES[job % SUITES.len()])),
    }
}

fn identity(job: usize) -> Identity {
    if job.is_multiple_of(2) {
        Identity::Workload
    } else {
        Identity::Managed
    }
}

/// What decides how a stuck cluster has to be deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    /// Its key vault was deleted, and its VMs run on in a group that was made for it.
    OwnGroup,
    GroupGone,
    /// Its key vault was deleted, and its VMs run on in a group that has to stay.
    CustomerGroup,
}

/// All that tells one stuck cluster from another, but its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub site: Site,
    pub identity: Identity,
    pub machines: usize,
    /// The others deadlock as soon as someone deletes them.
    pub is_deleting: bool,
}

impl Shape {
    pub fn of_job(job: usize) -> Self {
        Self {
            site: match (job % 9, job / 2 % 2) {
                (8, _) => Site::CustomerGroup,
                (_, 0) => Site::OwnGroup,
                _ => Site::GroupGone,
            },
            identity: identity(job),
            machines: 2,
            // An earlier run deleted two in three.
            is_deleting: !job.is_multiple_of(3),
        }
    }

    /// `group` is the name of the customer's group, should it have one.
    pub fn given_to(self, spec: ClusterSpec, group: String) -> ClusterSpec {
        let spec = spec.identity(self.identity).machines(self.machines);
        let spec = spec.age(Duration::from_hours(6));
        let spec = match self.site {
            Site::OwnGroup => spec.incident(Incident::VaultDeleted),
            Site::GroupGone => spec.incident(Incident::GroupDeleted),
            Site::CustomerGroup => spec.customer_group(group).incident(Incident::VaultDeleted),
        };
        if self.is_deleting {
            spec.deleting_for(Duration::from_mins(50))
        } else {
            spec
        }
    }

    pub fn for_job(self, job: usize) -> ClusterSpec {
        self.given_to(cluster(job), format!("customer-{job}"))
    }
}

fn stuck_cluster(job: usize) -> ClusterSpec {
    Shape::of_job(job).for_job(job)
}

/// The command that clears the fleet, with the placeholders of `Product::run`.
pub fn deprovision() -> String {
    format!(
        "deprovision azure -n {{ns}} --ttl 4h --azure-creds {{creds}} --dns-zone-rg-name {DNS_GROUP} --yes"
    )
}

/// An honest failure passes the audit, so the demo and the benchmark ask for more.
pub fn require_cleared(outcome: &Outcome, report: &Report) -> Result<()> {
    ensure!(report.is_clean(), "the audit is not clean");
    ensure!(
        report.gone == report.targets,
        "{} clusters remain",
        report.targets - report.gone
    );
    ensure!(
        report.survivors.is_empty(),
        "{} cloud resources remain",
        report.survivors.len()
    );
    ensure!(
        outcome.code == Some(0),
        "downshift did not exit with status 0"
    );
    Ok(())
}
