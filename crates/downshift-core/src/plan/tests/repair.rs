//! The Repair rung: undo what keeps a controller from acting.

use serde_json::json;

use super::objects::*;
use super::world::*;
use crate::cloud::Verdict;
use crate::model::names::{self, CLUSTER_API, GUEST_API, PROVIDER};
use crate::plan::{Action, Change, Rung};

const LIFTS: &str = "Repair: lift the availability-prober gate from Deployment capi-provider";
const NOTHING: &str = "nothing that can be undone holds it";

/// Its provider would have a token, if only it could start.
fn gated() -> World {
    deadlocked().with_managed_identity()
}

#[test]
fn the_gate_is_lifted_where_the_provider_can_then_work() {
    gated().plans(&[LIFTS]);
    assert!(matches!(gated().change(), Change::LiftGate(at) if at == gated().now()));
    gated()
        .knowing_nothing()
        .without_credentials()
        .plans(&[LIFTS]);
    gated()
        .inspected(GROUP, Verdict::Kept("another cluster uses it".into()))
        .plans(&[LIFTS]);
    gated().doomed().plans(&[LIFTS]);
}

#[test]
fn the_group_is_looked_up_before_the_gate_is_lifted() {
    gated()
        .knowing_nothing()
        .plans(&[&format!("Repair: look up {GROUP}")]);
}

#[test]
fn the_gate_stays_where_lifting_it_would_be_useless_or_unsafe() {
    let protected = "any words at all".to_owned();
    let mut twin = cluster("twin").remove(0);
    twin["spec"]["infraID"] = json!("demo-x7k2p");
    #[rustfmt::skip]
    let cases = [
        (deadlocked(), "past the gate the provider would have no cloud token, which the guest API mints"),
        (gated().but(|it| it.objects.push(twin)), "HostedCluster twin has the same infraID"),
        (gated().inspected(GROUP, absent()), "the resource group is gone, and the provider's role with it"),
        (gated().inspected(GROUP, Verdict::Protected(protected.clone())), &protected),
        (gated().destroying(), "the resource group is to be deleted anyway"),
        (gated().with_probing_pod().deleting(&[PROVIDER.name]), "Deployment capi-provider is being deleted"),
        (shrinking().with_managed_identity().down(PROVIDER).down(GUEST_API), "the cluster is not being deleted"),
    ];
    for (world, why) in cases {
        world.passes_over(Rung::Repair, why);
    }
}

impl World {
    fn with_probing_pod(self) -> Self {
        let prober = json!([{ "name": names::PROBER, "state": { "running": {} } }]);
        self.containing("Pod", "")
            .set("Pod", "metadata labels app", json!(PROVIDER.app))
            .set("Pod", "status initContainerStatuses", prober)
    }
}

#[test]
fn of_all_hooks_only_the_agent_providers_is_freed_by_lifting_the_gate() {
    let hooked = |world: World, owner| {
        let hook = format!("{}/{owner}", names::PRE_TERMINATE_HOOK);
        world.annotated("Machine", &hook, "").after(STALL)
    };
    hooked(gated(), "agentmachine").plans(&[LIFTS]);
    hooked(gated(), "backup").passes_over(Rung::Repair, NOTHING);
    hooked(at_machine(), "agentmachine").passes_over(Rung::Repair, "the provider is not gated");
}

#[test]
fn a_pause_is_lifted_from_the_object_that_has_it() {
    let pause_cluster = |world: World| world.set("Cluster", "spec paused", json!(true));
    let whole = pause_cluster(at_machine());
    whole.plans(&["Repair: unpause Cluster demo-x7k2p"]);
    assert!(matches!(whole.change(), Change::UnpauseCluster));

    for world in [at_machine(), shrinking()] {
        let one = world.annotated("AzureMachine", names::PAUSED, "");
        one.plans(&["Repair: unpause AzureMachine m"]);
        assert!(matches!(one.change(), Change::RemoveAnnotation(key) if key == names::PAUSED));
    }
    let why = "the whole cluster is paused, and it is not being deleted";
    pause_cluster(shrinking()).passes_over(Rung::Repair, why);
}

#[test]
fn a_node_step_is_skipped_only_on_request() {
    let stuck = |reason| shrinking().at_node_step(reason).down(GUEST_API);
    let skipping = |reason| stuck(reason).but(|it| it.policy.skip_drain = true);
    for rung in [Rung::Repair, Rung::Finish] {
        stuck("DrainingNode").passes_over(rung, "skipping a drain needs --skip-drain");
    }
    skipping("DrainingNode").plans(&["Repair: stop waiting for the drain of Machine m"]);
    let both = [(names::SKIP_DRAIN, ""), (names::SKIP_VOLUME_DETACH, "")];
    for reason in ["DrainingNode", "WaitingForVolumeDetach"] {
        assert!(matches!(skipping(reason).change(), Change::Annotate(pairs) if pairs == both));
    }
    assert!(matches!(
        skipping("DeletingNode").change(),
        Change::LimitNodeDeletion
    ));
}

#[test]
fn a_grace_period_is_removed_only_if_the_operator_cannot_read_it() {
    let key = names::DESTROY_GRACE_PERIOD;
    let failing = |error| {
        at_hosted_cluster().reporting("HostedCluster", "ReconciliationSucceeded", false, error)
    };
    let removes = format!("Repair: remove the unreadable {key}");
    #[rustfmt::skip]
    let unreadable = ["soon", "1d", "10", "1h30", " 1h", "1H", "-", ".s", "1.2.3s", "1e3s", "2562048h"];
    for period in unreadable {
        let world = failing("in any words").annotated("HostedCluster", key, period);
        world.plans(&[&removes]);
    }
    for period in [
        "", "0", "-0", "1h30m", "+1.5h", ".5s", "1.s", "-3µs", "2562047h",
    ] {
        let world = failing("bad grace period").annotated("HostedCluster", key, period);
        world.after(STALL).passes_over(Rung::Repair, NOTHING);
    }
    let unannotated = failing("bad grace period").after(STALL);
    unannotated.passes_over(Rung::Repair, NOTHING);
}

#[test]
fn the_words_of_an_error_do_not_cut_the_operators_time_short() {
    for name in ["oidc", "conversion", "grace-period"] {
        let error = format!("the object {name} has been modified");
        at_hosted_cluster()
            .reporting("HostedCluster", "ReconciliationSucceeded", false, &error)
            .plans(&["Wait: wait for the HyperShift operator to release HostedCluster demo"]);
    }
}

#[test]
fn a_controller_at_zero_is_scaled_up_unless_it_is_going() {
    let stopped = || at_machine().scaled_to_zero(PROVIDER).overriding_hold();
    stopped().plans(&["Repair: scale Deployment capi-provider back up"]);
    assert!(matches!(stopped().change(), Change::ScaleUp));
    for going in [PROVIDER.name, "Namespace"] {
        let why = "Deployment capi-provider is being deleted";
        stopped().deleting(&[going]).passes_over(Rung::Repair, why);
    }
}

#[test]
fn neither_a_failing_controller_nor_the_shared_operator_is_scaled() {
    let failing = at_machine().without(&["AzureMachine"]).down(CLUSTER_API);
    failing.after(STALL).passes_over(Rung::Repair, NOTHING);

    let spec = json!({ "replicas": 0 });
    let operator = object(
        "Deployment",
        names::OPERATOR_NAMESPACE,
        names::OPERATOR.name,
        "",
        spec,
    );
    at_hosted_cluster()
        .but(|it| it.objects.push(operator))
        .passes_over(Rung::Repair, NOTHING);
}

#[test]
fn stranded_objects_get_their_namespace_back_first() {
    let stranded = || deadlocked().without(&["Namespace"]);
    let step = stranded().up_to(Rung::Repair).step();
    assert_eq!(step.rung, Rung::Repair);
    assert!(matches!(step.action, Some(Action::RecreateNamespace(name)) if name == HOME));
    assert_eq!(stranded().up_to(Rung::Wait).step().rung, Rung::Wait);
    shrinking()
        .without(&["Namespace"])
        .plans(&[AWAITS_PROVIDER]);
}

#[test]
fn nothing_sets_a_working_provider_on_machines_that_may_be_another_copys() {
    let abandoned = live().deleting(&["HostedCluster"]).after(STALL);
    let doubting = |world: World| world.but(|it| it.findings.doubt = Some("a timeout".into()));
    for world in [abandoned.clone(), abandoned.clone().forced()] {
        assert!(world.step().action.is_some());
        assert!(doubting(world).step().action.is_none());
    }
    let dead = abandoned.without(&["Deployment"]).forced();
    assert_eq!(doubting(dead).step().rung, Rung::Force);
    let unstarted = doubting(live().destroying()).step();
    assert!(unstarted.blocked && unstarted.explained().contains("a timeout"));
    let gated = deadlocked().with_managed_identity().without_credentials();
    assert_eq!(gated.step().rung, Rung::Repair);
    assert_eq!(doubting(gated).step().rung, Rung::Wait);
}
