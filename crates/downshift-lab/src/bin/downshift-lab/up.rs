//! A scenario that stays up until it is interrupted.

use std::time::Duration;

use anyhow::Result;
use downshift_lab::names::PROVIDER;
use downshift_lab::{ClusterSpec, Identity, Incident};

use crate::fleet;
use crate::setup::Setup;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_enum, default_value = "stuck")]
    scenario: Scenario,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Scenario {
    /// One cluster deadlocked by a deleted key vault, and a healthy one
    Stuck,
    /// One deleting cluster for each incident, and a healthy one
    Incidents,
    /// The demo's 27 stuck and 3 healthy clusters
    Fleet,
    /// No cluster
    Empty,
}

const INCIDENTS: [(&str, Identity, Incident); 12] = [
    ("vault-deleted", Identity::Workload, Incident::VaultDeleted),
    (
        "vault-deleted-aro",
        Identity::Managed,
        Incident::VaultDeleted,
    ),
    ("group-deleted", Identity::Workload, Incident::GroupDeleted),
    ("no-token", Identity::Workload, Incident::GuestApiDead),
    ("role-revoked", Identity::Workload, Incident::RoleRevoked),
    ("mount-error", Identity::Managed, Incident::MountError),
    (
        "crash-loop",
        Identity::Workload,
        Incident::CrashLoop(PROVIDER),
    ),
    ("paused", Identity::Workload, Incident::Paused),
    (
        "namespace-deleted",
        Identity::Workload,
        Incident::NamespaceDeleted,
    ),
    ("migrated", Identity::Workload, Incident::Migrated),
    (
        "foreign-finalizer",
        Identity::Workload,
        Incident::ForeignFinalizer,
    ),
    ("hook", Identity::Workload, Incident::Hook),
];

pub fn run(setup: &Setup, args: &Args) -> Result<()> {
    let scene = setup.scene()?;
    let with_healthy = |incidents: &[(&str, Identity, Incident)]| {
        let stuck = incidents.iter().map(|&(name, identity, incident)| {
            let spec = ClusterSpec::new(name).identity(identity).incident(incident);
            spec.age(Duration::from_hours(6))
                .deleting_for(Duration::from_mins(50))
        });
        scene.create_all(stuck.chain([ClusterSpec::new("healthy")]))
    };
    let _clusters = match args.scenario {
        Scenario::Stuck => with_healthy(&INCIDENTS[..1]),
        Scenario::Incidents => with_healthy(&INCIDENTS),
        Scenario::Fleet => fleet::create(&scene, fleet::STUCK),
        Scenario::Empty => Vec::new(),
    };

    eprintln!("lab: ready. Paste this into another shell, which then trusts only the emulator:\n");
    let creds = (
        "AZURE_CREDENTIALS_FILE".to_owned(),
        scene.azure_creds().display().to_string(),
    );
    for (name, value) in scene.environment().into_iter().chain([creds]) {
        println!("export {name}={}", quote(&value));
    }
    let product_dir = setup.product_path()?.with_file_name("");
    println!(
        "export PATH={}:\"$PATH\"",
        quote(&format!(
            "{}:{}",
            product_dir.display(),
            scene.bin_dir().display()
        ))
    );
    eprintln!("\nThen try:\n  kubectl get hostedclusters -A");
    eprintln!("  downshift unstick --all --dry-run --azure-creds \"$AZURE_CREDENTIALS_FILE\"");
    eprintln!("\nCtrl-C stops the lab and removes its files.");
    loop {
        std::thread::park();
    }
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
