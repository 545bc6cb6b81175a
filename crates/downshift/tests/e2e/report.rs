//! The files that `--report` writes.

use downshift_lab::emulator::{ArmError, Fault, LockLevel, Record, Resource, When};
use downshift_lab::{Scene, Signal};
use serde_json::Value;

use crate::downshift;
use crate::support::*;
use crate::sweep::SWEEP;

#[test]
fn the_reports_say_what_was_deleted_kept_and_left_and_hostile_text_stays_text() {
    let scene = Scene::new();
    let azure = scene.azure();
    let names = [
        "kms-f100000001",
        "kms-f100000002",
        "kms-f100000003",
        "kms-f100000004",
    ];
    let [_dead, refused, managed, locked] = names.map(|name| scene.orphan(name, DAY));
    azure.inject(
        When::delete(&refused.groups[0]),
        ArmError::DenyAssignmentAuthorizationFailed,
    );
    azure.rewrite(&managed.groups[0], |it| {
        it.managed_by("</td><script>alert(1)</script>\u{1b}[2J")
    });
    azure.add(Resource::lock(
        &locked.groups[0],
        "under-review",
        LockLevel::CanNotDelete,
    ));
    let hostile = "api-\"><img src=x>]]>&-f100000005";
    let record = azure.add(Resource::record(
        &scene.dns_zone(),
        hostile,
        Record::A("192.0.2.1"),
    ));
    azure.inject(When::delete(&record), ArmError::AuthorizationFailed);

    let outcome = downshift(&scene).run(&format!("{SWEEP} --allow-no-clusters --report deep/down"));
    let directory = scene.dir().join("deep/down");
    let read = |name| std::fs::read_to_string(directory.join(name)).unwrap();
    assert_eq!(read("deprovision.json"), outcome.assert_code(1).stdout);
    assert_eq!(std::fs::read_dir(&directory).unwrap().count(), 4);

    let (page, junit) = (read("deprovision.html"), read("junit_deprovision.xml"));
    for words in [
        "f100000001-nsg-kms",
        "under-review",
        "denyassignment",
        "&lt;script&gt;",
        "&lt;img",
        "of a budget of 4h",
    ] {
        assert!(page.to_lowercase().contains(words), "no {words} in {page}");
    }
    for markup in ["<script", "<img", "<link", "href=", "\u{1b}"] {
        assert!(
            !page.contains(markup) && !junit.contains(markup),
            "{markup}"
        );
    }
    // The group, in its phase and in the ledger's, and the record.
    assert_eq!(junit.matches("<failure").count(), 3, "{junit}");
    assert_eq!(junit.matches("<testsuite ").count(), 4);
}

#[test]
fn every_command_leaves_a_report_even_if_it_is_interrupted_or_killed() {
    let scene = Scene::new();
    let cluster = scene.create(deadlocked("told").machines(1).deleting_for(DAY));
    let read = |name: &str| std::fs::read_to_string(scene.dir().join("out").join(name)).unwrap();
    let json = |name| serde_json::from_str::<Value>(&read(name)).unwrap();
    let vm = &cluster.machines[0].name;
    let hang = scene.azure().inject(When::delete(vm), Fault::Hang);
    let unstick = format!("{UNSTICK_ALL} --report out");

    let running = downshift(&scene).spawn(&unstick);
    running.wait_for_stderr("delete VM");
    running.kill();
    assert_eq!(json("unstick.json")["exitCode"], 1);
    assert!(read("unstick.html").contains("still running, or was killed"));

    let running = downshift(&scene).spawn(&unstick);
    running.wait_for_stderr("delete VM");
    running.signal(Signal::INT);
    let stopped = running.wait();
    assert_eq!(json("unstick.json")["clusters"][0]["result"], "Interrupted");
    let last = stopped.assert_code(1).stdout.lines().last().unwrap();
    assert!(last.starts_with("  downshift unstick --all"), "{stopped}");

    hang.lift();
    let outcome = downshift(&scene).run(&format!("{} --report out -o json", destroy("told")));
    assert_cleared(&scene, &outcome, [&cluster]);
    assert_eq!(read("destroy.json"), outcome.stdout);
    let (totals, page) = (&json("destroy.json")["totals"], read("destroy.html"));
    assert_eq!(totals["byType"]["resource group"]["deleted"], 3);
    let rows = totals["byType"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(noun, it)| (noun.as_str(), it));
    for (noun, counts) in rows.chain([("Total", &totals["resources"])]) {
        let row = format!(
            "<td>{noun}</td><td class=\"number\">{}</td>",
            counts["deleted"]
        );
        assert!(page.contains(&row), "no {row} in {page}");
    }

    let settle = downshift(&scene).run("leaks settle --report out -o json");
    assert_eq!(read("leaks-settle.json"), settle.assert_code(0).stdout);
    assert!(read("junit_leaks-settle.xml").contains("downshift leaks settle"));
}
