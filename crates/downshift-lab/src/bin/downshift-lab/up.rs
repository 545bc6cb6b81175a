//! A scenario that stays up until it is interrupted.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use downshift_lab::names::PROVIDER;
use downshift_lab::{Account, ClusterSpec, Estate, Identity, Incident, Platform, Scene};

use crate::setup::Setup;
use crate::{aws, fleet};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_enum, default_value = "stuck")]
    scenario: Scenario,
    #[arg(long, value_enum, default_value = "azure")]
    platform: Site,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Site {
    Azure,
    Aws,
    Kubevirt,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Scenario {
    /// One stuck cluster and a healthy one. On Azure its key vault was deleted
    Stuck,
    /// One deleting cluster for each incident, or on AWS for each kind of estate, and a healthy one
    Incidents,
    /// The demo's 27 stuck and 3 healthy clusters. Not for KubeVirt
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

fn stuck(spec: ClusterSpec) -> ClusterSpec {
    (spec.age(Duration::from_hours(6))).deleting_for(Duration::from_mins(50))
}

fn on_azure(scene: &Scene, scenario: Scenario) {
    let incidents = match scenario {
        Scenario::Stuck => &INCIDENTS[..1],
        Scenario::Incidents => &INCIDENTS,
        Scenario::Fleet => return drop(fleet::create(scene, fleet::STUCK)),
        Scenario::Empty => return,
    };
    let specs = incidents.iter().map(|&(name, identity, incident)| {
        stuck(ClusterSpec::new(name).identity(identity).incident(incident))
    });
    scene.create_all(specs.chain([ClusterSpec::new("healthy")]));
}

fn on_aws(scene: &Scene, scenario: Scenario) {
    const ESTATES: [(&str, Estate); 5] = [
        ("public", Estate::Public),
        ("private", Estate::Private),
        ("shared-vpc", Estate::SharedVpc),
        ("ci", Estate::Ci),
        ("rosa", Estate::Rosa),
    ];
    let estates = match scenario {
        Scenario::Stuck => &ESTATES[..1],
        Scenario::Incidents => &ESTATES,
        Scenario::Fleet => return drop(aws::create_fleet(scene, fleet::STUCK)),
        Scenario::Empty => return,
    };
    let specs = (estates.iter())
        .map(|&(name, estate)| aws::stuck(aws::stale(name, estate).cleanup_opt_in()));
    let healthy = ClusterSpec::new("healthy").estate(Estate::Public);
    let clusters = scene.create_all(specs.chain([healthy]));
    scene.look_alikes(&clusters[0]);
}

fn on_kubevirt(scene: &Scene, scenario: Scenario) {
    let spec = |name| ClusterSpec::new(name).on(Platform::KubeVirt);
    let crashing = |name| spec(name).incident(Incident::CrashLoop(PROVIDER));
    let mut specs = match scenario {
        Scenario::Empty | Scenario::Fleet => return,
        _ => vec![crashing("crash-loop")],
    };
    if scenario == Scenario::Incidents {
        specs.extend([
            crashing("external").external_kubevirt(),
            spec("paused").incident(Incident::Paused),
            spec("hook").incident(Incident::Hook),
        ]);
    }
    scene.create_all(specs.into_iter().map(stuck).chain([spec("healthy")]));
}

/// The variables that name credentials files, and commands to try.
fn advice(scene: &Scene, site: Site) -> (Vec<(String, String)>, Vec<String>) {
    let unstick = "unstick --all --dry-run";
    let variable = |name: &str, path: &Path| (name.to_owned(), path.display().to_string());
    let aws_file = |name, account| variable(name, &scene.dir().join(scene.aws_creds(account)));
    match site {
        Site::Azure => (
            vec![variable("AZURE_CREDENTIALS_FILE", &scene.azure_creds())],
            vec![format!(
                r#"{unstick} --azure-creds "$AZURE_CREDENTIALS_FILE""#
            )],
        ),
        Site::Aws => (
            vec![
                aws_file("AWS_CREDS", Account::Customer),
                aws_file("AWS_VPC_OWNER_CREDS", Account::NetworkOwner),
                aws_file("AWS_MANAGEMENT_CREDS", Account::Management),
            ],
            vec![
                format!(r#"{unstick} --aws-creds "$AWS_CREDS""#),
                format!(
                    r#"deprovision aws --ttl 4h --base-domain {} --dry-run --aws-creds "$AWS_CREDS""#,
                    scene.base_domain()
                ),
            ],
        ),
        Site::Kubevirt => (Vec::new(), vec![unstick.to_owned()]),
    }
}

pub fn run(setup: &Setup, args: &Args) -> Result<()> {
    if (args.platform, args.scenario) == (Site::Kubevirt, Scenario::Fleet) {
        bail!("there is no fleet on KubeVirt: try `up incidents --platform kubevirt`");
    }
    let scene = setup.scene()?;
    match args.platform {
        Site::Azure => on_azure(&scene, args.scenario),
        Site::Aws => on_aws(&scene, args.scenario),
        Site::Kubevirt => on_kubevirt(&scene, args.scenario),
    }

    eprintln!("lab: ready. Paste this into another shell, which then trusts only the emulator:\n");
    let (creds, commands) = advice(&scene, args.platform);
    for (name, value) in scene.environment().into_iter().chain(creds) {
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
    for command in commands {
        eprintln!("  downshift {command}");
    }
    eprintln!("\nCtrl-C stops the lab and removes its files.");
    loop {
        std::thread::park();
    }
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
