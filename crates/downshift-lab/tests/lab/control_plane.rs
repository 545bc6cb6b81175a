use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use downshift_lab::{
    Capi, CapiVersion, ClusterSpec, Kind, Lab, Object, Options, Ref, Scene, Signal, wait_until,
};

#[test]
fn a_private_lab_takes_fleet_wide_faults_and_leaves_nothing_behind() {
    let options = Options {
        capi: Capi::V1beta1Only,
        without_crds: vec![Kind::AWS_MACHINE],
        ..Options::default()
    };
    let lab = Lab::start(options).unwrap();
    let scene = lab.scene();
    let cluster = scene.create(ClusterSpec::new("old"));
    assert_eq!(
        scene.get(&cluster.machine(0)).unwrap()["apiVersion"],
        "cluster.x-k8s.io/v1beta1"
    );
    scene.kubectl().run("get awsmachines").assert_code(1);
    lab.install_crd(Kind::AWS_MACHINE);
    assert!(lab.list(Kind::AWS_MACHINE, "").is_empty());

    lab.set_operator_up(false);
    cluster.delete();
    assert!(!scene.get(&cluster.node_pool(0)).unwrap().is_deleting());

    let api_service = lab.add_dead_api_service();
    lab.set_operator_up(true);
    scene.wait_for(&cluster.namespace_object(), |it| {
        it.condition("NamespaceDeletionDiscoveryFailure")["status"] == "True"
    });
    lab.delete(&api_service);
    lab.restart_api_server();
    cluster.wait_until_gone();
    scene.audit([&cluster]).assert_clean();

    let dir = lab.dir().to_owned();
    drop((cluster, scene, lab));
    assert!(!dir.exists());
}

#[test]
fn a_scenes_objects_go_with_it_and_no_others_do() {
    let (scene, other) = (Scene::new(), Scene::new());
    let cluster = scene.create(ClusterSpec::new("brief").machines(1));
    // Its name begins with the first scene's.
    let lookalike = Ref::namespace(format!("{}x", scene.namespace()));
    other.apply(serde_json::json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": lookalike.name}}));
    drop(scene);

    assert!(cluster.is_gone() && !other.exists(&cluster.azure_machine(0)));
    assert!(other.exists(&lookalike) && other.exists(&Ref::namespace(other.namespace())));
}

#[test]
fn with_a_dead_webhook_only_the_stored_version_can_be_read() {
    let (old, new) = (CapiVersion::V1beta1, CapiVersion::V1beta2);
    for (stored, other) in [(new, old), (old, new)] {
        let capi = Capi::DeadWebhook { stored };
        let scene = Lab::start(Options {
            capi,
            ..Options::default()
        })
        .unwrap()
        .scene();
        let cluster = scene.create(ClusterSpec::new("webhook"));
        let read = |version: CapiVersion| {
            let Ref {
                namespace, name, ..
            } = cluster.machine(0);
            scene.kubectl().run(&format!(
                "get machines.{}.cluster.x-k8s.io -n {namespace} {name}",
                version.name()
            ))
        };
        read(stored).assert_code(0);
        assert!(
            read(other)
                .assert_code(1)
                .stderr
                .contains("conversion webhook")
        );
        cluster.delete();
        cluster.wait_until_gone();
    }
}

#[test]
fn the_product_gets_only_the_labs_variables_and_its_own_signals() {
    let scene = Scene::new();
    let outcome = scene.product("/usr/bin/env").run("");
    let mut names: Vec<_> = outcome
        .stdout
        .lines()
        .filter_map(|line| line.split('=').next())
        .collect();
    names.sort_unstable();
    assert_eq!(
        names,
        [
            "AWS_CONFIG_FILE",
            "AWS_EC2_METADATA_DISABLED",
            "AWS_ENDPOINT_URL",
            "AWS_SHARED_CREDENTIALS_FILE",
            "AZURE_AUTHORITY_HOST",
            "AZURE_RESOURCE_MANAGER_ENDPOINT",
            "DOWNSHIFT_LEDGER_NAMESPACE",
            "KUBECONFIG",
            "SSL_CERT_FILE",
            "XDG_STATE_HOME"
        ]
    );

    // Not SIGINT, which a shell cannot trap if the tests were started in the background.
    let script = "trap 'exit 7' TERM; echo ready >&2; while :; do sleep 0.1; done";
    let running = scene.product("/bin/sh").arg(script).spawn("-c");
    running.wait_for_stderr("ready");
    running.signal(Signal::TERM);
    running.wait().assert_code(7);
}

#[test]
fn nothing_outlives_a_lab_that_is_killed() {
    let mut lab = Command::new(env!("CARGO_BIN_EXE_downshift-lab"))
        .args(["up", "empty"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    // Kept open, so that the lab dies of the signal and not of a closed pipe.
    let mut exports = BufReader::new(lab.stdout.take().unwrap()).lines();
    let first = exports.next().expect("the lab came up").unwrap();
    let kubeconfig = Path::new(first.split('\'').nth(1).unwrap());
    let dir = kubeconfig.ancestors().nth(3).unwrap();
    let processes_in_dir = || {
        let directories = fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| fs::read_link(entry.ok()?.path().join("cwd")).ok());
        // A removed directory's link ends in " (deleted)".
        directories
            .filter(|cwd| cwd.to_string_lossy().starts_with(&*dir.to_string_lossy()))
            .count()
    };
    let before = processes_in_dir();
    lab.kill().unwrap();
    lab.wait().unwrap();
    assert_eq!(before, 6, "three servers, each with its watchdog");
    wait_until("the servers and their files to go", || {
        processes_in_dir() == 0 && !dir.exists()
    });
}
