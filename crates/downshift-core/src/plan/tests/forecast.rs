//! A dry run plays the whole deletion through.

use serde_json::json;

use super::objects::*;
use super::world::*;
use crate::cloud::Verdict;
use crate::finalizer::{DESTROY, HYPERSHIFT};
use crate::model::names::{self, GUEST_API, PROVIDER};
use crate::plan::{Forecast, Rung, forecast};

impl World {
    fn forecast(&self) -> Forecast {
        self.with(|start| forecast(start, None))
    }

    /// Checks the steps that are more than a wait, and that the run then ends.
    #[track_caller]
    fn ends_by(&self, expected: &[&str]) {
        let Forecast {
            steps, stops_at, ..
        } = self.forecast();
        let actions = steps
            .iter()
            .filter(|step| step.action.is_some() || step.blocked);
        assert_eq!(Vec::from_iter(actions.map(line)), expected);
        assert_eq!(stops_at, None);
    }

    fn left_by_force(&self) -> Vec<String> {
        let left = self.forecast().left_by_force;
        left.iter().map(|entry| entry.resource.label()).collect()
    }
}

const SEARCHES: &str = "Finish: delete any other machine with the cluster's tag";
const RELEASES_MACHINE: &str =
    "Finish: release AzureMachine m from azuremachine.infrastructure.cluster.x-k8s.io";

#[test]
fn healthy_controllers_finish_from_the_leaves_up_and_leave_nothing() {
    let world = at_machine().without_credentials();
    let steps = world.forecast().steps;
    let objects: Vec<_> = steps.iter().map(|step| step.object.kind.as_str()).collect();
    #[rustfmt::skip]
    assert_eq!(objects, [
        "AzureMachine", "Machine", "MachineSet", "MachineDeployment", "NodePool",
        "HostedControlPlane", "HostedControlPlane", "AzureCluster", "Cluster",
        "Namespace", "Namespace", "HostedCluster",
    ]);
    world.ends_by(&[]);
    assert_eq!(world.left_by_force(), [""; 0]);
}

#[test]
fn a_deadlock_is_finished_and_the_healthy_controllers_do_the_rest() {
    let looks = format!("Finish: look up {GROUP}");
    deadlocked()
        .knowing_nothing()
        .ends_by(&[&looks, DELETES_MACHINE, RELEASES_MACHINE, SEARCHES]);
    assert_eq!(deadlocked().left_by_force(), [""; 0]);
}

#[test]
fn a_destroy_is_foreseen_from_its_first_write_to_its_last() {
    live().destroying().destroying_with(true, true).ends_by(&[
        "Finish: opt in to the clean-up of the guest's resources",
        &format!("Finish: add {DESTROY}"),
        "Finish: delete HostedCluster demo",
        &format!("Finish: delete {GROUP}, {}", NETWORK_GROUPS.join(", ")),
        &format!("Finish: release HostedCluster demo from {DESTROY}"),
        "Finish: delete the Secrets that `create cluster` made",
    ]);
}

#[test]
fn an_annotation_replaces_its_old_value_and_no_other() {
    let world = at_hosted_cluster()
        .kept_for_inspection()
        .without_credentials();
    let opted_out = world.annotated("HostedCluster", names::CLEANUP_CLOUD_RESOURCES, "false");
    let steps = opted_out.destroying_with(true, false).forecast().steps;
    assert_eq!(
        Vec::from_iter(steps.iter().map(line)),
        [
            "Finish: opt in to the clean-up of the guest's resources",
            "Finish: delete the Secrets that `create cluster` made"
        ]
    );
}

#[test]
fn each_repair_is_needed_once() {
    let failing_pod = |world: World| {
        let world = world
            .containing("Pod", "")
            .set("Pod", "status phase", json!("Failed"));
        world.set("Pod", "metadata labels app", json!(PROVIDER.app))
    };
    let node_step = |reason| {
        let world = shrinking()
            .at_node_step(reason)
            .with_managed_identity()
            .down(GUEST_API);
        world.but(|it| it.policy.skip_drain = true)
    };
    #[rustfmt::skip]
    let repairs = [
        (deadlocked().with_managed_identity(), "lift the availability-prober gate from Deployment capi-provider"),
        (failing_pod(at_machine()).scaled_to_zero(PROVIDER).overriding_hold(), "scale Deployment capi-provider back up"),
        (at_machine().set("Cluster", "spec paused", json!(true)), "unpause Cluster demo-x7k2p"),
        (at_machine().annotated("AzureMachine", names::PAUSED, ""), "unpause AzureMachine m"),
        (node_step("DrainingNode"), "stop waiting for the drain of Machine m"),
        (node_step("DeletingNode"), "stop waiting for the Node of Machine m to be deleted"),
        (at_machine().without(&["Namespace"]), "re-create Namespace clusters-demo, so that what is stranded in it can be removed"),
    ];
    for (world, repair) in repairs {
        world
            .without_credentials()
            .ends_by(&[&format!("Repair: {repair}")]);
    }
}

#[test]
fn a_third_party_that_has_not_stalled_is_expected_to_act() {
    let hook = format!("{}/backup", names::PRE_TERMINATE_HOOK);
    for world in [
        at_machine().held_by("AzureMachine", &[FOREIGN, MACHINE_FINALIZER]),
        at_machine().annotated("Machine", &hook, ""),
        shrinking().at_node_step("DrainingNode"),
    ] {
        world.without_credentials().ends_by(&[]);
    }
}

#[test]
fn a_wait_for_one_finalizer_leaves_the_others() {
    let world = at_hosted_cluster().held_by("HostedCluster", &[HYPERSHIFT, DESTROY]);
    let stops_at = world.forecast().stops_at.unwrap();
    assert!(
        stops_at.starts_with(&format!("only {DESTROY} is left")),
        "{stops_at}"
    );
}

#[test]
fn a_stuck_namespace_is_counted_and_then_finalized() {
    let world = at_namespace();
    assert_eq!(
        Vec::from_iter(world.after(STALL).forecast().steps.iter().map(line)),
        [
            "Finish: list what is left in Namespace clusters-demo",
            "Finish: finalize the empty Namespace clusters-demo",
            "Wait: wait for the HyperShift operator to release HostedCluster demo",
        ]
    );
}

#[test]
fn after_a_long_stall_each_step_gives_healthy_controllers_a_new_chance() {
    let stuck_for_a_day = deadlocked().after(86_400);
    let steps = stuck_for_a_day.forecast().steps;
    let deletes_control_plane = "Wait: wait for cluster-api to delete HostedControlPlane demo";
    assert!(steps.iter().any(|step| line(step) == deletes_control_plane));
}

#[test]
fn a_blocked_run_says_where_it_stops_and_what_force_would_leave() {
    let blocked = "wait for capi-provider to release AzureMachine m";
    let blind = deadlocked().without_credentials();
    assert_eq!(
        blind.forecast().stops_at,
        Some(format!("{blocked} (no credentials)"))
    );
    assert_eq!(blind.forecast().steps.len(), 1);
    assert_eq!(blind.left_by_force(), PARTS);

    let refused = deadlocked().inspected(PARTS[0], Verdict::Present("not ours".into()));
    assert_eq!(
        refused.forecast().stops_at,
        Some(format!("{blocked} (VM m: not ours)"))
    );
    assert_eq!(refused.left_by_force(), PARTS[..1]);

    let garbled = deadlocked().set("AzureMachine", "spec providerID", json!("garbled"));
    assert_eq!(garbled.left_by_force(), ["garbled"]);
}

#[test]
fn with_force_the_forecast_goes_on_past_the_grace_period() {
    let garbled = deadlocked().set("AzureMachine", "spec providerID", json!("garbled"));
    let world = garbled.without_credentials().up_to(Rung::Force);
    let forecast = world.forecast();
    assert_eq!(
        Vec::from_iter(forecast.steps[..3].iter().map(line)),
        [
            "Blocked: wait for capi-provider to release AzureMachine m (downshift cannot check garbled)",
            "Force: record what AzureMachine m guards in the ledger",
            &format!("Force: strip {MACHINE_FINALIZER} from AzureMachine m"),
        ]
    );
    assert_eq!(forecast.stops_at, None);
    assert_eq!(world.left_by_force(), [&PARTS[..], &["garbled"]].concat());
}

#[test]
fn what_even_force_cannot_pass_is_shown_once() {
    let scan = crate::model::Scan::Incomplete("an API is down".into());
    let forecast = at_namespace()
        .but(|it| it.scan = Some(scan))
        .forced()
        .forecast();
    assert_eq!(forecast.steps.len(), 1);
    assert!(forecast.stops_at.unwrap().contains("an API is down"));
}

#[test]
fn only_the_guests_own_clean_up_is_assumed_to_remove_what_it_made() {
    let key = crate::model::names::CLEANUP_CLOUD_RESOURCES;
    let world = at_machine()
        .on_aws()
        .without_credentials()
        .annotated("HostedCluster", key, "true");
    let leaves_guest = |world: World| world.left_by_force().iter().any(|it| it.contains("guest"));
    assert!(!leaves_guest(world.clone()));
    assert!(leaves_guest(world.set(
        "control-plane-operator",
        "metadata name",
        json!("x")
    )));
}

#[test]
fn a_namespace_whose_apis_fail_is_not_foreseen_to_go() {
    for failure in ["DiscoveryFailure", "ContentFailure"] {
        let condition = format!("NamespaceDeletion{failure}");
        let failing = at_namespace().reporting("Namespace", &condition, true, "metrics is down");
        for world in [
            failing.clone().after(10),
            failing.clone().after(STALL),
            failing.forced(),
        ] {
            let Forecast {
                steps, stops_at, ..
            } = world.forecast();
            assert!(
                steps.iter().all(|it| !it.summary.contains("finalize")),
                "{steps:#?}"
            );
            let why = stops_at.unwrap();
            assert!(
                why.ends_with("(it cannot be verified empty: metrics is down)"),
                "{why}"
            );
        }
    }
}

#[test]
fn a_scan_that_was_really_made_outranks_the_namespaces_last_complaint() {
    let failure = "NamespaceDeletionDiscoveryFailure";
    let world = at_namespace().reporting("Namespace", failure, true, "stale");
    let steps = world.after(STALL).counted().forecast().steps;
    assert_eq!(
        line(&steps[0]),
        "Finish: finalize the empty Namespace clusters-demo"
    );
}

#[test]
fn a_namespace_that_has_only_just_begun_to_terminate_is_waited_out() {
    let world = at_namespace()
        .set("Namespace", "spec finalizers", json!([FOREIGN]))
        .forced()
        .but(|it| it.policy.grace = jiff::SignedDuration::ZERO);
    let forecast = world.after(1).forecast();
    assert_eq!(forecast.stops_at, None);
    let steps = Vec::from_iter(forecast.steps.iter().map(line));
    let finalizes = "Force: finalize the empty Namespace clusters-demo".to_owned();
    assert!(steps.contains(&finalizes), "{steps:?}");
}
