//! What the evidence and a hold may make of a cause and its next step.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::objects::*;
use super::world::*;
use crate::diagnosis::CauseCode::{self, *};
use crate::diagnosis::{Cause, diagnose_with};
use crate::evidence::Evidence;
use crate::model::{Kind, names};

/// Times are in minutes from the start of the deletion.
const NOW: i64 = 120;
const WEBHOOK: &str = r#"failed calling webhook "w.test": connection refused"#;
const LOCK: &str = "ERROR CODE: ScopeLocked";
const KEEP: &str = "--keep-cloud-resources";

fn at(minute: i64) -> Timestamp {
    DELETED.parse::<Timestamp>().unwrap() + SignedDuration::from_mins(minute)
}

/// Warnings about one object in the control plane's namespace.
fn warned(kind: &str, name: &str, said: &[(i64, &str)]) -> Evidence {
    let mut evidence = Evidence::default();
    for (minute, message) in said {
        let event = json!({
            "type": "Warning", "message": message, "lastTimestamp": at(*minute),
            "involvedObject": {"kind": kind, "namespace": HOME, "name": name},
        });
        evidence.add(&Kind::new("", "Event"), &event);
    }
    evidence
}

fn of_machine(said: &[(i64, &str)]) -> Evidence {
    warned("AzureMachine", "m", said)
}

fn root(world: World, evidence: &Evidence) -> Cause {
    let world = world.after(NOW * 60);
    world.with(|it| diagnose_with(it.view, it.clock, evidence).causes.remove(0))
}

fn code(evidence: &Evidence) -> CauseCode {
    root(at_machine(), evidence).code
}

#[test]
fn a_refusal_that_was_only_said_decides_while_it_is_repeated_and_the_latest() {
    for (words, cause) in [(WEBHOOK, WriteRefused), (LOCK, CloudDeleteFailing)] {
        let after = |said: &[(i64, &str)]| code(&of_machine(said));
        assert_eq!(after(&[(1, words), (NOW - 24, words)]), cause);
        assert_eq!(after(&[(NOW - 26, words)]), Unexplained);
        assert_eq!(
            after(&[(NOW - 9, words), (NOW - 8, "timeout")]),
            Unexplained
        );
        assert_eq!(after(&[(NOW - 8, words), (NOW - 8, "timeout")]), cause);
    }
    let moved_on = of_machine(&[(NOW - 9, WEBHOOK), (NOW - 8, LOCK)]);
    let cause = root(at_machine(), &moved_on);
    let quotes = Vec::from_iter(cause.quotes.iter().map(|it| (&*it.text, it.is_stale)));
    assert_eq!(cause.code, CloudDeleteFailing);
    assert_eq!(quotes, [(LOCK, false), (WEBHOOK, true)]);
}

#[test]
fn a_refusal_from_before_the_objects_own_deletion_decides_nothing_even_of_a_neighbour() {
    let late = || {
        at_machine().set(
            "AzureMachine",
            "metadata deletionTimestamp",
            json!(at(NOW - 10)),
        )
    };
    for (kind, name) in [("AzureMachine", "m"), ("Secret", "s")] {
        let after = |minute| root(late(), &warned(kind, name, &[(minute, WEBHOOK)])).code;
        assert_eq!(
            (after(NOW - 11), after(NOW - 10)),
            (Unexplained, WriteRefused)
        );
    }
}

#[test]
fn a_condition_decides_however_old_it_is() {
    let failing = json!({"type": "Ready", "status": "False", "message": WEBHOOK, "lastTransitionTime": at(1)});
    let mut machine = object("AzureMachine", HOME, "m", "", json!({}));
    machine["status"] = json!({ "conditions": [failing] });
    let mut evidence = of_machine(&[(NOW, "timeout")]);
    evidence.add(&Kind::new("", "AzureMachine"), &machine);
    assert_eq!(code(&evidence), WriteRefused);
}

#[test]
fn an_undated_input_is_judged_as_of_the_newest_time_in_it() {
    let undated = |more: &dyn Fn(&mut Evidence)| {
        let mut evidence = of_machine(&[(10, WEBHOOK)]);
        evidence.is_undated = true;
        let mut second_file = Evidence::default();
        more(&mut second_file);
        evidence.absorb(second_file);
        code(&evidence)
    };
    assert_eq!(undated(&|_| {}), WriteRefused);
    for (minute, expected) in [(34, WriteRefused), (36, Unexplained)] {
        let line = json!({"level": "info", "ts": at(minute), "msg": "well"}).to_string();
        assert_eq!(undated(&|it| it.add_log_line("pod", &line)), expected);
        let beat = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": at(minute)});
        let node = json!({"metadata": {"name": "n"}, "status": {"conditions": [beat]}});
        assert_eq!(
            undated(&|it| it.add(&Kind::new("", "Node"), &node)),
            expected
        );
    }
}

#[test]
fn a_log_line_with_no_year_is_dated_by_the_reading_and_one_with_no_time_decides_nothing() {
    for (start, expected) in [
        ("E0102 01:50:00.000001 1 a.go:1]", CloudDeleteFailing),
        ("E0102 01:30:00.000001 1 a.go:1]", Unexplained),
        ("E1231 23:59:00.000001 1 a.go:1]", Unexplained),
        ("pid=1 level=error msg=failed", Unexplained),
    ] {
        let mut evidence = Evidence::default();
        evidence.add_log_line("pod", &format!("{start} {HOME}/m err=ScopeLocked"));
        let cause = root(at_machine(), &evidence);
        assert_eq!((cause.code, cause.quotes.len()), (expected, 1), "{start}");
    }
}

#[test]
fn a_cloud_is_blamed_for_its_own_words_and_not_for_those_of_kubernetes() {
    let after = |words| code(&of_machine(&[(NOW, words)]));
    for words in [
        "Throttling request took 1.04s, request: GET:https://10.0.0.1:443/apis",
        "TooManyRequests: Cannot evict pod as it would violate the pod's disruption budget.",
        "Keeping PVC because it is being used",
        "SnapshotDeletePending: Snapshot is being used to restore a PVC",
        "failed to get Secret: Unauthorized",
        r#"secrets "s" is forbidden: User "u" cannot get resource "secrets""#,
    ] {
        assert_eq!(after(words), Unexplained, "{words}");
    }
    for words in [
        "api error Throttling: slow down",
        "ERROR CODE: SubscriptionRequestsThrottled",
        "ERROR CODE: OperationNotAllowed\n\"code\": \"TooManyRequests\"",
        "api error UnauthorizedOperation",
        "api error InvalidNetworkInterface.InUse: it is attached",
        "The disk resource 'projects/p/disks/d' is already being used by 'projects/p/instances/i'",
    ] {
        assert_eq!(after(words), CloudDeleteFailing, "{words}");
    }
}

#[test]
fn a_cloud_is_not_blamed_for_a_finalizer_that_guards_nothing_in_one() {
    let at_its_parent = at_machine().without(&["AzureMachine"]);
    let cause = root(at_its_parent, &warned("Machine", "m", &[(NOW, LOCK)]));
    assert_eq!((cause.code, &*cause.object.kind), (Unexplained, "Machine"));
    let evidence = warned("KubevirtMachine", "m", &[(NOW, "ImportTargetInUse")]);
    let cause = root(on_kubevirt(json!({})), &evidence);
    assert_eq!(
        (cause.code, &*cause.object.kind),
        (Unexplained, "KubevirtMachine")
    );
}

/// A deletion that has reached the KubevirtMachine.
fn on_kubevirt(settings: Value) -> World {
    let finalizer = "kubevirtmachine.infrastructure.cluster.x-k8s.io";
    let platform = json!({"type": "KubeVirt", "kubevirt": settings});
    at_machine()
        .held_by("AzureMachine", &[finalizer])
        .set("AzureMachine", "kind", json!("KubevirtMachine"))
        .set("AzureCluster", "kind", json!("KubevirtCluster"))
        .set(
            "Machine",
            "spec infrastructureRef kind",
            json!("KubevirtMachine"),
        )
        .set("HostedCluster", "spec platform", platform)
}

fn paused(world: World) -> World {
    world.set("HostedCluster", "spec pausedUntil", json!("true"))
}

#[test]
fn a_pause_does_not_say_that_controllers_run() {
    let cause = root(paused(deadlocked()), &Evidence::default());
    let known = "none of its controllers is scaled to zero and no running backup is in view, so this looks like a plain pause";
    assert!(cause.detail.ends_with(known), "{}", cause.detail);
}

#[test]
fn a_copy_is_offered_a_handover_only_if_its_machines_can_outlive_it() {
    let stopped = |world: World| world.scaled_to_zero(names::PROVIDER);
    let half_seen = |world: World| paused(world).without(&["Deployment"]);
    let secret = json!({"name": "s", "key": "k"});
    let far = || {
        on_kubevirt(
            json!({"credentials": {"infraNamespace": "i", "infraKubeConfigSecret": secret}}),
        )
    };
    let near = || on_kubevirt(json!({}));
    let unseen = near()
        .without(&["KubevirtMachine"])
        .but(|it| it.forbidden = Some("KubevirtMachine"));
    let next = |world: World| root(world, &Evidence::default()).next_step;
    assert!(next(stopped(unseen)).ends_with(": kubectl get virtualmachines -n clusters-demo"));
    let older = near().with(|it| crate::hold::Held::inherited(String::new()).in_view(it.view));
    assert!(!crate::plan::Refusal::Held(older).to_string().contains(KEEP));
    for (world, is_offered) in [
        (stopped(near()), false),
        (half_seen(near()), false),
        (stopped(near()).deleting(&["Namespace"]), true),
        (stopped(far()), true),
        (half_seen(far()), true),
        (stopped(at_machine()), true),
    ] {
        for text in [world.refusal().unwrap().to_string(), next(world)] {
            assert_eq!(text.contains(KEEP), is_offered, "{text}");
        }
    }
}
