//! The product's main job, from start to audit.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use downshift_lab::emulator::Resource;
use downshift_lab::{ClusterSpec, DNS_GROUP, DNS_ZONE, Orphan, Product, Scene};

use crate::fleet;
use crate::setup::Setup;

const DAY: Duration = Duration::from_hours(24);

#[derive(clap::Args)]
pub struct Args {
    /// Where downshift writes its report [default: demo-report, beside the binary]
    #[arg(long, value_name = "DIR")]
    report: Option<PathBuf>,
    #[arg(long, value_enum, default_value = "azure")]
    platform: Cloud,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Cloud {
    Azure,
    Aws,
}

/// What earlier jobs left in the subscription: the ids that must go, and those that only look so.
fn litter(scene: &Scene) -> (Vec<String>, Vec<String>) {
    let orphan = |job, age| scene.orphan(&format!("upgrade-{}", fleet::key(job)), age);
    let dead = [100, 101, 102, 103].map(|job| orphan(job, DAY));
    let (young, protected) = (orphan(104, Duration::from_hours(1)), orphan(105, DAY));
    let protect = |group: Resource| group.tag("DO-NOT-DELETE", "under investigation");
    scene.azure().rewrite(&protected.groups[0], protect);
    // Every cluster's `api-` record points at it.
    scene.azure().add(Resource::group("management"));
    let router = Resource::public_ip("management", "router").property("ipAddress", "192.0.2.10");
    scene.azure().add(router);
    let ids = |orphans: &[Orphan]| orphans.iter().flat_map(Orphan::ids).cloned().collect();
    (ids(&dead), ids(&[young, protected]))
}

/// The job whose cluster is in a customer's group and has a volume that outlives it.
const WITH_DATA: usize = 8;

/// What real clusters have besides machines.
fn furnish(job: usize, spec: ClusterSpec) -> ClusterSpec {
    // With every cluster's records, the demo would wait a minute for the zone's quota.
    let spec = if job % 3 == 1 {
        spec
    } else {
        spec.dns_records()
    };
    match job {
        // In a group that is deleted whole.
        0 => spec.backup_and_file_share(),
        WITH_DATA => spec.csi_volume().retained_volume(),
        // The first identity goes with its last user. A healthy cluster goes on using the second.
        1 | 4 => spec.ingress_identity("nightly"),
        5 | fleet::STUCK => spec.ingress_identity("presubmit"),
        _ => spec,
    }
}

pub fn run(setup: &Setup, args: &Args) -> Result<()> {
    let program = setup.built_product()?;
    let directory = match &args.report {
        Some(directory) => std::path::absolute(directory)?,
        None => program.with_file_name("demo-report"),
    };
    let scene = setup.scene()?;
    if args.platform == Cloud::Aws {
        return crate::aws::demo(&scene, &program, &directory);
    }
    let stuck = fleet::create_with(&scene, fleet::STUCK, furnish);
    let (orphaned, wanted) = litter(&scene);

    let line = format!(
        "{} --preset hypershift-ci --dns-zone {DNS_GROUP}/{DNS_ZONE}",
        fleet::deprovision()
    );
    let downshift = scene.product(program);
    let show = |line: &str, more: &[String]| {
        let typed = line
            .replace("{ns}", scene.namespace())
            .replace("{creds}", "azure-creds.json");
        println!("\n$ downshift {typed} {}\n", more.join(" "));
        let shown = downshift.shown().timeout(Duration::from_mins(15));
        more.iter()
            .fold(shown, |shown, word| shown.arg(word))
            .run(line)
    };
    let audit = |outcome| {
        let counts = scene.counts();
        let leaks = downshift.run("leaks list -o json").assert_code(0).json();
        let audit = scene.audit(&stuck).after(outcome).leaks(&leaks);
        let mut report = audit.may_also_delete(&orphaned).report();
        report.counts = counts;
        report
    };
    let plan = show(&line, &["--dry-run".into()]);
    ensure!(plan.code == Some(0), "the dry run failed");
    let first = show(&line, &["--report".into(), directory.display().to_string()]);
    let report = audit(&first);
    ensure!(
        report.is_clean() && first.code == Some(3) && report.retained.len() == 1,
        "downshift was to keep one volume, and exit with status 3\n{report}"
    );
    let outcome = show(
        "leaks settle --delete-guest-data --azure-creds {creds} --yes",
        &[],
    );
    let report = audit(&outcome);
    print!("\n{report}");
    let existing = |ids: &[String]| ids.iter().filter(|id| scene.azure().exists(id)).count();
    let (gone, kept) = (orphaned.len() - existing(&orphaned), existing(&wanted));
    println!(
        "Sweeps: {gone} of {} orphaned groups, DNS records and roles gone; {kept} of {} young or protected ones kept",
        orphaned.len(),
        wanted.len()
    );
    fleet::require_cleared(&outcome, &report)?;
    ensure!(
        (gone, kept) == (orphaned.len(), wanted.len()),
        "the sweeps are not clean"
    );
    scan(&downshift, "--azure-creds azure-creds.json")
}

/// Shows a scan with the sweep's time to live, and fails unless it is empty.
pub fn scan(downshift: &Product, credentials: &str) -> Result<()> {
    let line = format!("leaks scan {credentials} --older-than 4h");
    println!("\n$ downshift {line}\n");
    let outcome = downshift.run(&line);
    print!("{}", outcome.stdout);
    eprint!("{}", outcome.stderr);
    ensure!(
        outcome.code == Some(0) && outcome.stdout.starts_with("No leaks found"),
        "the scan is not empty"
    );
    Ok(())
}
