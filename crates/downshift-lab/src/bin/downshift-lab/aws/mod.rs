//! The AWS account that CI is left with after a bad night, and the demo that clears it.

pub mod bench;
mod floor;

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use downshift_lab::names::CLUSTER_API;
use downshift_lab::{Account, Cluster, ClusterSpec, Estate, Incident, Scene};

use crate::fleet;

const HEALTHY: usize = 3;
const DAY: Duration = Duration::from_hours(24);

/// With a dead guest API server, so that nothing but downshift deletes anything in AWS.
pub fn stale(name: &str, estate: Estate) -> ClusterSpec {
    let spec = ClusterSpec::new(name).estate(estate);
    (spec.age(Duration::from_hours(8))).incident(Incident::GuestApiDead)
}

/// An earlier run deleted it, and nothing finalizes its machines.
pub fn stuck(spec: ClusterSpec) -> ClusterSpec {
    let spec = spec.incident(Incident::CrashLoop(CLUSTER_API));
    spec.deleting_for(Duration::from_mins(150))
}

/// Named as the end-to-end suite names it. One in nine has the CLI's defaults and not the suite's.
pub fn job(job: usize) -> ClusterSpec {
    let name = job_name(job);
    let estate = match job % 9 {
        8 => Estate::Public,
        _ => Estate::Ci,
    };
    let spec = stale(&name, estate).infra_id(name).without_guest_data();
    if is_stuck(job) { stuck(spec) } else { spec }
}

pub fn is_stuck(job: usize) -> bool {
    !job.is_multiple_of(3)
}

fn job_name(job: usize) -> String {
    format!("create-cluster-{}", &fleet::key(job)[..5])
}

/// Creates the stale clusters and three healthy young ones, and returns the stale ones.
pub fn create_fleet(scene: &Scene, count: usize) -> Vec<Cluster> {
    eprintln!("lab: creating {count} stale and {HEALTHY} healthy clusters on AWS");
    let healthy = (count..count + HEALTHY).map(|job| {
        let spec = ClusterSpec::new(job_name(job)).infra_id(job_name(job));
        spec.estate(Estate::Ci).age(Duration::from_mins(25))
    });
    let mut clusters = scene.create_all((0..count).map(job).chain(healthy));
    clusters.truncate(count);
    clusters
}

/// The command that clears the fleet, with the placeholders of `Product::run`.
pub fn deprovision(scene: &Scene) -> String {
    format!(
        "deprovision aws -n {{ns}} --ttl 4h --aws-creds {} --preset hypershift-ci --base-domain {} --force --yes",
        scene.aws_creds(Account::Customer),
        scene.base_domain()
    )
}

/// What earlier jobs left: the orphans that must go. A young one and a protected one must stay.
fn litter(scene: &Scene) -> Vec<Cluster> {
    let orphan = |job| {
        let spec = ClusterSpec::new(job_name(job)).infra_id(job_name(job));
        (spec.estate(Estate::Ci).without_guest_data().orphaned()).age(DAY)
    };
    scene.create(orphan(103).age(Duration::from_hours(1)));
    scene.create(orphan(104).resource_tag("hypershift.openshift.io/do-not-delete", "true"));
    scene.create_all([
        orphan(100),
        orphan(101).region("us-west-2"),
        orphan(102).orphaned_without_vpc(),
    ])
}

pub fn demo(scene: &Scene, program: &Path, report: &Path) -> Result<()> {
    let mut targets = create_fleet(scene, fleet::STUCK);
    let look_alikes = scene.look_alikes(&targets[0]);
    let orphans = litter(scene);
    targets.extend_from_slice(&orphans);

    let line = deprovision(scene);
    let typed = line.replace("{ns}", scene.namespace());
    let downshift = scene.product(program);
    let shown = downshift.shown().timeout(Duration::from_mins(15));
    println!("\n$ downshift {typed} --dry-run\n");
    let plan = shown.arg("--dry-run").run(&line);
    ensure!(plan.code == Some(0), "the dry run failed");
    println!("\n$ downshift {typed} --report {}\n", report.display());
    let outcome = shown.arg("--report").arg(report.display()).run(&line);
    let report = downshift.audit(&outcome, &targets);
    print!("\n{report}");
    let swept = orphans.iter().filter(|it| it.left_in_aws().is_empty());
    let kept = (look_alikes.resources.iter()).filter(|it| scene.exists_in_aws(&it.id));
    let (swept, kept) = (swept.count(), kept.count());
    println!(
        "Sweeps: {swept} of {} orphaned estates gone; {kept} of {} look-alike resources kept",
        orphans.len(),
        look_alikes.resources.len()
    );
    fleet::require_cleared(&outcome, &report)?;
    ensure!(swept == orphans.len(), "the sweeps are not clean");
    let credentials = format!("--aws-creds {}", scene.aws_creds(Account::Customer));
    crate::demo::scan(&downshift, &credentials)
}
