//! The kubectl plugin, completions, the pages that describe the command line, and which clusters it means.

use std::path::Path;
use std::process::Command;

use downshift_lab::{Product, Scene};
use serde_json::json;

use crate::support::*;

const DOWNSHIFT: &str = env!("CARGO_BIN_EXE_downshift");

fn stdout(program: &str, arguments: &[&str]) -> String {
    let mut command = Command::new(program);
    let output = command.args(arguments).env_clear().output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// A real kubectl that has the built programs on its `PATH`, as after `cargo install`.
fn kubectl(scene: &Scene) -> Product<'_> {
    let plugin = Path::new(env!("CARGO_BIN_EXE_kubectl-downshift"));
    let installed = plugin.parent().unwrap().display().to_string();
    scene.kubectl().env("PATH", installed)
}

#[test]
fn the_reference_is_the_help() {
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/commands.md");
    let stored = std::fs::read_to_string(stored).unwrap();
    assert!(
        stdout(DOWNSHIFT, &["markdown-help"]) == stored,
        "docs/commands.md is out of date: run `cargo run --bin downshift -- markdown-help > docs/commands.md`"
    );
}

#[test]
fn a_repeated_flag_is_never_dropped_in_silence() {
    let stderr = |line: &str| {
        let mut command = Command::new(DOWNSHIFT);
        let output = command.args(line.split(' ')).env_clear().output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    let refused = stderr("status --from absent -n a -n b");
    assert!(refused.starts_with("error: --namespace was given more than once"));
    assert!(stderr("status --from absent -n a -n a").starts_with("error: absent"));
    // It goes on as hypershift does, as far as the missing --name.
    let warned = stderr("destroy cluster -n a none -n b");
    assert!(warned.starts_with("warning: --namespace") && warned.contains("--name is required"));
}

/// Those of `destroy cluster` that begin with an `a`.
const PLATFORMS: &str = match cfg!(feature = "aws") {
    true => "azure aws agent",
    false => "azure agent",
};

#[test]
fn bash_completes_commands_flags_and_values_and_nothing_hidden() {
    let complete = |line: &str| {
        let script = format!(
            r#"source <("$0" completions bash)
            COMP_WORDS=(downshift {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _downshift downshift "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
            echo -n "${{COMPREPLY[*]}}""#
        );
        stdout("/bin/bash", &["-c", &script, DOWNSHIFT])
    };
    assert_eq!(complete("de"), "destroy deprovision");
    assert_eq!(complete("destroy cluster a"), PLATFORMS);
    assert_eq!(complete("destroy cluster azure --na"), "--name --namespace");
    assert_eq!(complete("availability-prober --ta"), "--target");
    assert_eq!(complete("status -o ''"), "text wide name json yaml");
    assert_eq!(complete("explain -o ''"), "text json yaml");
    assert_eq!(complete("deprovision azure --aws"), "");
}

#[test]
fn kubectl_completes_the_plugin() {
    let scene = Scene::new();
    let complete = |line: &str| {
        let answer = kubectl(&scene).run(&format!("__complete downshift {line}"));
        let lines = answer.assert_code(0).stdout.lines();
        Vec::from_iter(lines.filter_map(|line| line.split('\t').next())).join(" ")
    };
    assert_eq!(complete("de"), "destroy deprovision :4");
    assert_eq!(
        complete("destroy cluster --name azure a"),
        format!("{PLATFORMS} :4")
    );
    assert_eq!(complete("unstick --force --dr"), "--dry-run :4");
    assert_eq!(complete("status -o j"), "json :4");
    assert_eq!(complete("status --output=y"), "yaml :4");
    assert_eq!(complete("explain --from x"), ":0");
}

#[test]
fn the_command_that_the_plugin_suggests_works_with_the_documented_rights() {
    let scene = Scene::new();
    let stuck = scene.create(deadlocked("plugged"));
    let page = include_str!("../../../../docs/permissions.md");
    let rules = page.split("```").find_map(|it| it.strip_prefix("yaml"));
    let limited = scene.limited_kubeconfig(serde_saphyr::from_str(rules.unwrap()).unwrap());
    // The suggestion has to carry the flag along.
    let kubectl = kubectl(&scene).kubeconfig(&scene.dir().join("missing"));

    let help = kubectl.run("downshift leaks list --help");
    let usage = "Usage: kubectl downshift leaks list";
    assert!(help.assert_code(0).stdout.contains(usage), "{help}");

    let explained = kubectl.run(&format!(
        "downshift explain plugged -n {{ns}} --azure-creds {{creds}} --kubeconfig {}",
        limited.display()
    ));
    let mut lines = explained.assert_code(0).stdout.lines();
    let next = lines.find_map(|line| line.trim().strip_prefix("kubectl "));
    let next = next.unwrap_or_else(|| panic!("no command in {explained}"));
    assert!(next.starts_with("downshift unstick plugged"), "{next}");
    kubectl.run(next).assert_code(0);
    assert!(stuck.is_gone());

    let rest = format!("{} --infra-id {}", destroy("plugged"), stuck.infra_id);
    let outcome = crate::downshift(&scene).kubeconfig(&limited).run(&rest);
    assert_cleared(&scene, &outcome, [&stuck]);
}

#[test]
fn a_selector_finds_a_gone_cluster_by_its_record_and_a_restore_is_left_alone() {
    let scene = Scene::new();
    let spec = deadlocked("restored").label("team", "ci");
    let cluster = scene.create(spec.deleting_for(DAY));
    let run = |line: &str| crate::downshift(&scene).run(&format!("{line} -n {{ns}} -o json"));
    // Without credentials this only opens the record.
    run("unstick -l team=ci --cluster-grace-period 0s").assert_code(1);

    // Unseen, the HostedCluster goes, and its control plane is made anew.
    let released = json!({"metadata": {"finalizers": null}});
    scene.patch(&cluster.hosted_cluster(), released);
    scene.rewrite(&cluster.capi_cluster(), |object| {
        object["metadata"]["creationTimestamp"] = json!(format!("{:.0}", jiff::Timestamp::now()));
    });

    let others = run("unstick -l team=qa --azure-creds {creds}");
    assert_eq!(others.assert_code(0).json()["clusters"], json!([]));
    let ours = run("unstick -l team=ci --azure-creds {creds}");
    assert_eq!(part(ours.assert_code(0), "restored")["result"], "Skipped");
    assert_eq!(scene.counts().cloud_deletes, 0);

    let named = run("unstick restored --azure-creds {creds} --dry-run");
    let steps = part(named.assert_code(0), "restored")["steps"].to_string();
    assert!(steps.contains("VM "), "{named}");
}
