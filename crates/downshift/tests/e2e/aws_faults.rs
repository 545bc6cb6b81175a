//! Credentials and answers that prove nothing.

use downshift_lab::{Account, AwsFault, ClusterSpec, Incident, Platform, Scene, names};

use crate::aws::{assert_untouched, creds};
use crate::downshift;
use crate::support::{assert_cleared, assert_nothing_changed, assert_refused, deadlocked};

#[test]
fn each_kind_of_unknown_is_named_and_releases_nothing() {
    let scene = Scene::new();
    let spec = ClusterSpec::new("stuck").on(Platform::Aws).machines(1);
    let stuck = scene.create(
        spec.incident(Incident::CrashLoop(names::PROVIDER))
            .deleting(),
    );
    let ours = creds(&scene);
    let strangers = format!("--aws-creds {}", scene.aws_creds(Account::Stranger));
    let assumed = format!("{ours} --role-arn {}", Account::Customer.role("downshift"));

    for (fault, flags, words) in [
        // First, while the machine is new.
        (Some(AwsFault::Lagging), &*ours, "does not show it yet"),
        (Some(AwsFault::Expired), &ours, "credentials have expired"),
        (
            Some(AwsFault::Expired),
            &assumed,
            "credentials have expired (AssumeRole",
        ),
        (
            Some(AwsFault::Denied),
            &ours,
            "denied access (DescribeInstances",
        ),
        (
            Some(AwsFault::ReadOnly),
            &ours,
            "denied access (TerminateInstances",
        ),
        (Some(AwsFault::Throttled), &ours, "throttling"),
        (None, &strangers, "wrong account"),
        (None, "", "no AWS credentials"),
    ] {
        scene.aws().set_fault(fault);
        let running = downshift(&scene).spawn(&format!("unstick stuck -n {{ns}} {flags}"));
        running.wait_for_stderr(words);
        let outcome = running.kill();
        assert!(!outcome.stderr.contains("not-a-real-secret"));
        assert!(scene.exists(&stuck.provider_machine(0)), "{outcome}");
        assert_untouched(&stuck);
    }

    // As Notepad saves it.
    let saved = format!(
        "\u{feff}{}",
        Account::Customer.credentials().replace('\n', "\r\n")
    );
    scene.write_file("saved", saved);
    let outcome = downshift(&scene).run("unstick stuck -n {ns} --aws-creds saved");
    assert_cleared(&scene, &outcome, [&stuck]);
}

#[test]
fn bad_flags_and_files_are_refused_in_one_line() {
    let scene = Scene::new();
    scene.write_file("empty", "");
    scene.write_file("json", r#"{"SecretAccessKey": "not-a-real-secret"}"#);
    scene.write_file("huge", "[default]\n".repeat(200_000));
    for (file, words) in [
        ("missing", "cannot be read"),
        ("empty", "profile"),
        ("json", "profile"),
        ("huge", "larger than"),
    ] {
        let outcome = downshift(&scene).run(&format!("unstick --all -n {{ns}} --aws-creds {file}"));
        assert_refused(&outcome, &[file, words]);
        assert!(!outcome.stderr.contains("not-a-real-secret"));
    }
    for flags in [
        "--role-arn admin",
        "--aws-management-account 12",
        "--aws-management-creds json",
    ] {
        downshift(&scene)
            .run(&format!("unstick --all -n {{ns}} {flags}"))
            .assert_code(2);
    }
    assert_nothing_changed(&scene);
}

#[test]
fn a_run_on_azure_never_consults_the_aws_chain() {
    let scene = Scene::new();
    let stuck = scene.create(deadlocked("azure"));
    let witness = scene.dir().join("chain-was-run");
    let process = format!(
        "[default]\ncredential_process = /bin/sh -c ': > {}'\n",
        witness.display()
    );
    scene.write_file("aws-config", process);

    let outcome = downshift(&scene).run("unstick azure -n {ns} --azure-creds {creds}");

    assert_cleared(&scene, &outcome, [&stuck]);
    assert!(!witness.exists() && scene.aws().calls().is_empty());
}
