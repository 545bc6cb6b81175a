//! The Force rung: when it may begin, and that the ledger comes first.

use jiff::SignedDuration;
use serde_json::json;

use super::objects::*;
use super::world::*;
use crate::finalizer::{DESTROY, HYPERSHIFT};
use crate::ledger::Receipt;
use crate::model::names::{self, CLUSTER_API, GUEST_API, PROVIDER};
use crate::plan::{Action, Change, CleanupTask, Plan, Rung, Situation, plan};

const STRIPS_MACHINE: &str =
    "Force: strip azuremachine.infrastructure.cluster.x-k8s.io from AzureMachine m";

/// Nothing below Force can help it.
fn hopeless() -> World {
    deadlocked().without_credentials()
}

#[test]
fn force_takes_the_flag_and_the_whole_grace_period() {
    hopeless().forced().plans(&[STRIPS_MACHINE]);
    assert_eq!(hopeless().forced().step().third_party, None);
    hopeless()
        .after(GRACE)
        .passes_over(Rung::Force, "it needs --force");
    let early = hopeless().forced().after(GRACE - 1);
    early.passes_over(Rung::Force, "the grace period ends at 2026-01-02T00:10:00Z");
}

#[test]
fn the_grace_period_counts_from_the_hosted_cluster_or_else_from_the_ledger() {
    let force_at = |world: World| {
        let world = world
            .forced()
            .but(|it| it.record.deleting_since = CREATED.parse().unwrap());
        world.with(|situation| situation.force_at().map(|at| at.to_string()))
    };
    assert_eq!(force_at(deadlocked()).unwrap(), "2026-01-02T00:10:00Z");
    assert_eq!(force_at(gone()).unwrap(), "2026-01-01T00:10:00Z");
    assert_eq!(force_at(shrinking()), None);
}

#[test]
fn finish_has_one_try_before_force_and_repair_comes_after_it() {
    deadlocked().forced().plans(&[DELETES_MACHINE]);
    deadlocked()
        .with_managed_identity()
        .forced()
        .plans(&[DELETES_MACHINE]);
    deadlocked()
        .tried(&PARTS, unknown())
        .forced()
        .plans(&[STRIPS_MACHINE]);
    assert_eq!(
        hopeless().with_managed_identity().forced().step().rung,
        Rung::Repair
    );
}

#[test]
fn a_closed_entry_is_opened_again_before_its_finalizer_is_stripped() {
    let close = |it: &mut World| it.record.entries[0].state = crate::ledger::EntryState::Closed;
    (hopeless().forced().recorded().but(close))
        .plans(&["Force: record what AzureMachine m guards in the ledger"]);
}

#[test]
fn an_entry_that_this_run_proved_absent_stays_closed() {
    let close = |it: &mut World| it.record.entries[0].state = crate::ledger::EntryState::Closed;
    let world = hopeless().tried(&PARTS[..1], absent()).forced();
    world.recorded().but(close).plans(&[STRIPS_MACHINE]);
}

#[test]
fn nothing_is_stripped_until_the_ledger_has_all_that_it_guards() {
    hopeless().forced().with(|situation| {
        let mut record = situation.receipt.unwrap().record().clone();
        record.entries.pop();
        let receipt = Some(&Receipt::assumed(record));
        let lagging = plan(&Situation {
            receipt,
            ..*situation
        });
        assert_eq!(
            lines(&lagging),
            ["Force: record what AzureMachine m guards in the ledger"]
        );
        let Plan::Steps(steps) = lagging else {
            unreachable!()
        };
        assert!(matches!(&steps[0].action, Some(Action::Record(all)) if all.len() == PARTS.len()));

        let Plan::Steps(steps) = plan(&Situation {
            receipt: None,
            ..*situation
        }) else {
            unreachable!()
        };
        let refused = (
            Rung::Force,
            "nothing is forced without the ledger".to_owned(),
        );
        assert_eq!(steps[0].passed_over.last(), Some(&refused));
    });
}

#[test]
fn a_healthy_controller_that_was_only_just_asked_gets_its_chance() {
    let asked_late = |world: World| {
        let at = json!("2026-01-02T00:10:00Z");
        world
            .forced()
            .set("AzureMachine", "metadata deletionTimestamp", at)
    };
    let healthy = || asked_late(at_machine().without_credentials());
    healthy().after(GRACE + STALL - 1).plans(&[AWAITS_PROVIDER]);
    healthy().passes_over(Rung::Force, "its controller has only just been asked");
    healthy().after(GRACE + STALL).plans(&[STRIPS_MACHINE]);
    asked_late(hopeless()).plans(&[STRIPS_MACHINE]);

    let hasty = || healthy().but(|it| it.policy.grace = SignedDuration::from_secs(30));
    hasty().after(GRACE + 29).plans(&[AWAITS_PROVIDER]);
    hasty().after(GRACE + 30).plans(&[STRIPS_MACHINE]);
}

#[test]
fn a_guest_whose_leftovers_hold_no_finalizer_gets_its_chance_to_clean_up_too() {
    for platform in ["Agent", "None", "KubeVirt"] {
        let asked_late = || {
            let at = json!("2026-01-02T00:10:00Z");
            let world = at_control_plane().forced();
            let world = world.set("HostedCluster", "spec platform", json!({"type": platform}));
            world.set("HostedControlPlane", "metadata deletionTimestamp", at)
        };
        let opted_in =
            || asked_late().annotated("HostedCluster", names::CLEANUP_CLOUD_RESOURCES, "true");
        assert_eq!(opted_in().step().rung, Rung::Wait, "{platform}");
        assert_eq!(asked_late().step().rung, Rung::Finish, "{platform}");
        assert_eq!(opted_in().down(GUEST_API).step().rung, Rung::Finish);
        assert_eq!(opted_in().after(GRACE + STALL).step().rung, Rung::Finish);
    }
}

#[test]
fn what_is_a_third_partys_is_named_as_it_goes() {
    let foreign = hopeless().held_by("AzureMachine", &[FOREIGN]).forced();
    foreign.plans(&["Force: strip example.com/keep from AzureMachine m"]);
    assert_eq!(foreign.step().third_party.unwrap(), FOREIGN);

    let hook = format!("{}/backup", names::PRE_TERMINATE_HOOK);
    let hooked = hopeless().annotated("Machine", &hook, "").forced();
    assert!(matches!(hooked.change(), Change::RemoveAnnotation(key) if key == hook));
    assert_eq!(hooked.step().third_party, Some(hook));
}

#[test]
fn a_pod_is_not_waited_for() {
    let world = at_namespace()
        .containing("Pod", "")
        .deleting(&["Pod"])
        .counted()
        .forced();
    assert_eq!(world.step().rung, Rung::Force);
    assert!(matches!(world.change(), Change::DeleteNow));
}

#[test]
fn the_operators_roles_go_just_before_its_last_finalizer() {
    let kept = || at_hosted_cluster().kept_for_inspection().forced();
    kept().plans(&["Finish: delete the operator's roles and bindings for the cluster"]);
    let tidy = kept().having_done(CleanupTask::OperatorLeftovers);
    tidy.plans(&[&format!(
        "Force: strip {HYPERSHIFT} from HostedCluster demo"
    )]);

    let oidc = kept().held_by("HostedCluster", &["hypershift.io/aws-oidc-discovery"]);
    oidc.plans(&["Force: record what HostedCluster demo guards in the ledger"]);
    let guest =
        at_control_plane().annotated("HostedCluster", names::CLEANUP_CLOUD_RESOURCES, "true");
    let strips = format!("Force: strip {HYPERSHIFT} from HostedControlPlane demo");
    guest.without_credentials().forced().plans(&[&strips]);
}

#[test]
fn unstick_never_forces_the_destroy_finalizer() {
    let world = at_hosted_cluster()
        .held_by("HostedCluster", &[DESTROY, FOREIGN])
        .forced();
    world.plans(&["Force: strip example.com/keep from HostedCluster demo"]);
}

#[test]
fn only_a_machine_whose_provider_gave_out_is_orphaned_and_only_in_time() {
    let orphaning = |world: World| {
        let world = world.without_credentials().after(300);
        world.but(|it| it.policy.orphan_after = Some(SignedDuration::from_secs(300)))
    };
    let failing = at_machine().reporting("AzureMachine", "VMRunning", false, "DeletionFailed");
    for world in [
        deadlocked(),
        failing,
        at_machine().down(GUEST_API),
        at_machine().down(PROVIDER),
    ] {
        orphaning(world).plans(&[STRIPS_MACHINE]);
    }
    let azure_cluster = deadlocked()
        .without(&WORKERS)
        .without(&["NodePool", "HostedControlPlane"]);
    let azure_cluster = azure_cluster.held_by(
        "AzureCluster",
        &["azurecluster.infrastructure.cluster.x-k8s.io"],
    );
    #[rustfmt::skip]
    let spared = [
        orphaning(deadlocked()).after(299),
        orphaning(at_machine()),
        orphaning(shrinking().down(PROVIDER).down(GUEST_API)),
        orphaning(azure_cluster.deleting(&["AzureCluster"])).up_to(Rung::Repair),
        orphaning(at_machine().not_deleting("AzureMachine").down(CLUSTER_API)).up_to(Rung::Repair),
    ];
    for world in spared {
        world.passes_over(Rung::Force, "it needs --force");
    }
}

#[test]
fn the_namespace_goes_beside_the_releases_only_once_no_controller_in_it_is_needed() {
    let idle = || deadlocked().forced().inspected(GROUP, absent());
    let deletes_it = |world: World| {
        let lines = lines(&world.with(planned).unwrap());
        let deletion = format!("Finish: delete Namespace {HOME}");
        let line = lines.iter().find_map(|it| it.strip_prefix(&deletion));
        line.inspect(|why| assert_eq!(*why, ", whose controllers have nothing left to delete"))
            .is_some()
    };
    assert!(deletes_it(idle()));
    let hook = format!("{}/backup", names::PRE_TERMINATE_HOOK);
    let in_another_group = json!(
        "azure:///subscriptions/s/resourceGroups/other/providers/Microsoft.Compute/virtualMachines/m"
    );
    let needed = [
        ("without --force", idle().up_to(Rung::Finish)),
        ("within the grace period", idle().after(GRACE - 1)),
        (
            "with its group",
            deadlocked().tried(&PARTS, absent()).forced(),
        ),
        (
            "with a doubt",
            idle().but(|it| it.findings.doubt = Some("403".into())),
        ),
        ("before its Cluster goes", idle().not_deleting("Cluster")),
        ("with a hook", idle().annotated("Machine", &hook, "")),
        (
            "with a third party",
            idle().held_by("MachineSet", &[FOREIGN]),
        ),
        (
            "with a private link",
            idle().containing("AzurePrivateLinkService", ""),
        ),
        (
            "with a machine elsewhere",
            idle().set("AzureMachine", "spec providerID", in_another_group),
        ),
        (
            "if it is to stay",
            idle().annotated("HostedCluster", names::SKIP_NAMESPACE_DELETION, "true"),
        ),
    ];
    for (case, world) in needed {
        assert!(!deletes_it(world), "{case}");
    }
}
