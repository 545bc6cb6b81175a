//! One clear line, and nothing changed.

use downshift_lab::{ClusterSpec, Kind, Lab, Options, Scene};
use serde_json::{Value, json};

use crate::downshift;
use crate::support::*;

const COMMANDS: [&str; 3] = [
    "unstick stuck -n {ns}",
    "destroy cluster azure --name stuck -n {ns} --dns-zone-rg-name os4-common",
    "deprovision azure -n {ns} --ttl 1h",
];

#[test]
fn bad_credentials() {
    let scene = Scene::new();
    scene.create(deadlocked("stuck").age(DAY));
    let good: Value = serde_json::from_slice(&std::fs::read(scene.azure_creds()).unwrap()).unwrap();
    let with = |key: &str, value: Value| {
        let mut edited = good.clone();
        edited[key] = value;
        edited.to_string()
    };
    let files = [
        (format!("clientSecret: [{}", good["clientSecret"]), "file"),
        (with("tenantId", Value::Null), "tenantId"),
        (with("clientSecret", json!("wrong")), "does not accept"),
        (
            with(
                "subscriptionId",
                json!("99999999-0000-0000-0000-000000000000"),
            ),
            "99999999",
        ),
    ];
    for command in COMMANDS {
        assert_refused(
            &downshift(&scene).run(&format!("{command} --azure-creds nowhere.json")),
            &["nowhere.json"],
        );
        for (content, word) in &files {
            scene.write_file("bad.json", content);
            let outcome = downshift(&scene).run(&format!("{command} --azure-creds bad.json"));
            assert_refused(&outcome, &[word]);
            assert!(
                !outcome
                    .stderr
                    .contains(good["clientSecret"].as_str().unwrap())
            );
        }
    }
    assert_refused(&downshift(&scene).run(COMMANDS[1]), &["--azure-creds"]);
    assert_nothing_changed(&scene);
}

#[test]
fn bad_kubeconfigs_and_missing_permissions() {
    let scene = Scene::new();
    scene.create(deadlocked("stuck").age(DAY));
    let good = std::fs::read_to_string(scene.kubeconfig()).unwrap();
    let rule = |verbs: &[&str], resource| json!({ "apiGroups": ["*"], "resources": [resource], "verbs": verbs });
    let read_all = rule(&["get", "list", "watch"], "*");
    let server = regex::Regex::new(r"127\.0\.0\.1:\d+").unwrap();
    let azure = server.find(scene.azure().endpoint()).unwrap().as_str();
    let kubeconfigs = [
        (scene.dir().join("missing"), "--kubeconfig"),
        (
            scene.write_file("garbled", "users: [token: hunter2"),
            "not a valid kubeconfig",
        ),
        (
            scene.write_file("elsewhere", server.replace(&good, azure).as_bytes()),
            "cannot reach",
        ),
        (
            scene.limited_kubeconfig(json!([rule(&["get"], "pods")])),
            "forbidden",
        ),
        (
            scene.limited_kubeconfig(json!([read_all, rule(&["*"], "configmaps")])),
            "forbidden to",
        ),
    ];
    for command in COMMANDS {
        for (kubeconfig, word) in &kubeconfigs {
            let outcome = downshift(&scene)
                .kubeconfig(kubeconfig)
                .run(&format!("{command} --azure-creds {{creds}}"));
            assert_refused(&outcome, &[word]);
            assert!(!outcome.stderr.contains("hunter2"));
        }
    }
    assert_nothing_changed(&scene);
}

#[test]
fn the_wrong_cluster_is_named() {
    let scene = Scene::new();
    let other = Scene::new();
    let [_live, foreign] = ["live", "foreign"].map(|name| scene.create(ClusterSpec::new(name)));
    let _namesakes = [&scene, &other]
        .map(|scene| scene.create(ClusterSpec::new("namesake-in-two-scenes").machines(0)));
    scene.rewrite(&foreign.hosted_cluster(), |object| {
        object["spec"]["platform"] = json!({ "type": "None" })
    });
    let run = |line: &str| downshift(&scene).run(line);

    run(&format!("{} --preserve-resource-group=", destroy("live"))).assert_code(2);
    assert_refused(&run("unstick live -n {ns}"), &["not being deleted"]);
    assert_refused(
        &run("unstick namesake-in-two-scenes"),
        &[scene.namespace(), other.namespace(), "-n"],
    );
    assert_refused(&run(&destroy("foreign")), &["platform None"]);
    assert_refused(
        &run(&format!("{} --resource-group-name typo", destroy("live"))),
        &["not typo"],
    );
    assert_refused(
        &run(&format!(
            "{} --dns-zone os4-common/no.such.zone",
            destroy("live")
        )),
        &["no.such.zone"],
    );
    assert_nothing_changed(&scene);
}

#[test]
fn a_cluster_that_is_no_management_cluster_deletes_nothing() {
    let lab = Lab::start(Options {
        without_crds: vec![Kind::HOSTED_CLUSTER],
        ..Default::default()
    })
    .unwrap();
    let scene = lab.scene();
    let outcome = downshift(&scene).run(&format!("{} --infra-id demo-abcde", destroy("demo")));
    assert_refused(&outcome, &["does not serve HostedClusters", "--kubeconfig"]);
    assert_nothing_changed(&scene);
}
