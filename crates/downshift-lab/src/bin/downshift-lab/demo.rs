//! The product's main job, from start to audit.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use downshift_lab::emulator::Resource;
use downshift_lab::{DNS_GROUP, DNS_ZONE, Orphan, Scene};

use crate::fleet;
use crate::setup::Setup;

const DAY: Duration = Duration::from_hours(24);

#[derive(clap::Args)]
pub struct Args {
    /// Where downshift writes its report [default: demo-report, beside the binary]
    #[arg(long, value_name = "DIR")]
    report: Option<PathBuf>,
}

/// What earlier jobs left in the subscription: the ids that must go, and those that only look so.
fn litter(scene: &Scene) -> (Vec<String>, Vec<String>) {
    let orphan = |job, age| scene.orphan(&format!("upgrade-{}", fleet::key(job)), age);
    let dead = [100, 101, 102, 103].map(|job| orphan(job, DAY));
    let (young, protected) = (orphan(104, Duration::from_hours(1)), orphan(105, DAY));
    let protect = |group: Resource| group.tag("DO-NOT-DELETE", "under investigation");
    scene.azure().rewrite(&protected.groups[0], protect);
    let ids = |orphans: &[Orphan]| orphans.iter().flat_map(Orphan::ids).cloned().collect();
    (ids(&dead), ids(&[young, protected]))
}

pub fn run(setup: &Setup, args: &Args) -> Result<()> {
    let program = setup.built_product()?;
    let directory = match &args.report {
        Some(directory) => std::path::absolute(directory)?,
        None => program.with_file_name("demo-report"),
    };
    let scene = setup.scene()?;
    let stuck = fleet::create(&scene, fleet::STUCK);
    let (orphaned, wanted) = litter(&scene);

    let line = format!(
        "{} --preset hypershift-ci --dns-zone {DNS_GROUP}/{DNS_ZONE}",
        fleet::deprovision()
    );
    println!(
        "\n$ downshift {} --report {}\n",
        line.replace("{ns}", scene.namespace())
            .replace("{creds}", "azure-creds.json"),
        directory.display()
    );
    let downshift = scene.product(program);
    let shown = downshift.shown().timeout(Duration::from_mins(15));
    let outcome = shown.arg("--report").arg(directory.display()).run(&line);

    let counts = scene.counts();
    let leaks = downshift.run("leaks list -o json").assert_code(0).json();
    let audit = scene.audit(&stuck).after(&outcome).leaks(&leaks);
    let mut report = audit.may_also_delete(&orphaned).report();
    report.counts = counts;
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
    Ok(())
}
