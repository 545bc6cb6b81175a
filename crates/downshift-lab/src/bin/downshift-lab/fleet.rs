//! The fleet that a CI subscription is left with after a bad night.

use std::time::Duration;

use anyhow::{Result, ensure};
use downshift_lab::{Cluster, ClusterSpec, DNS_GROUP, Identity, Incident, Outcome, Report, Scene};
use sha2::{Digest, Sha256};

pub const STUCK: usize = 27;
const HEALTHY: usize = 3;
const SUITES: [&str; 5] = ["create", "autoscale", "upgrade", "oauth-lb", "nodepool"];

/// Creates the stuck clusters and three healthy young ones, and returns the stuck ones.
pub fn create(scene: &Scene, stuck: usize) -> Vec<Cluster> {
    eprintln!("lab: creating {stuck} stuck and {HEALTHY} healthy clusters");
    let healthy = (stuck..stuck + HEALTHY).map(|job| cluster(job).age(Duration::from_mins(25)));
    let mut clusters = scene.create_all((0..stuck).map(stuck_cluster).chain(healthy));
    clusters.truncate(stuck);
    clusters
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
    let spec = match job % 7 {
        3 => same_infra_id(format!("{key}-mgmt")),
        5 => same_infra_id(hash(job)),
        _ => ClusterSpec::new(format!("{}-{key}", SUITES[job % SUITES.len()])),
    };
    let identity = if job.is_multiple_of(2) {
        Identity::Workload
    } else {
        Identity::Managed
    };
    // With every cluster's records, the demo would wait a minute for the zone's quota.
    match job % 3 {
        1 => spec.identity(identity),
        _ => spec.identity(identity).dns_records(),
    }
}

fn stuck_cluster(job: usize) -> ClusterSpec {
    let spec = cluster(job).age(Duration::from_hours(6));
    let spec = match (job % 9, job / 2 % 2) {
        (8, _) => spec
            .customer_group(format!("customer-{job}"))
            .incident(Incident::VaultDeleted),
        (_, 0) => spec.incident(Incident::VaultDeleted),
        _ => spec.incident(Incident::GroupDeleted),
    };
    // An earlier run deleted two in three. The others deadlock as soon as someone does.
    if job.is_multiple_of(3) {
        spec
    } else {
        spec.deleting_for(Duration::from_mins(50))
    }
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
