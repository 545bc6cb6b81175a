//! `--keep-cloud-resources`.

use serde_json::{Value, json};

use super::objects::*;
use super::world::*;
use crate::diagnosis::{Clock, Watch};
use crate::finalizer::{COMPONENT, DESTROY, HYPERSHIFT};
use crate::ledger::Record;
use crate::model::names::{self, CLUSTER_API, CONTROL_PLANE_OPERATOR, GUEST_API, PROVIDER};
use crate::plan::{Action, Change, Forecast, Plan, Refusal, Rung, Situation, dead_end, handover};
use crate::platform::Hazard;

const OIDC: &str = "hypershift.io/aws-oidc-discovery";
const LINK: &str = "AzurePrivateLinkService";
const LINK_FINALIZER: &str = "hypershift.openshift.io/azure-pls-cleanup";

impl World {
    fn all_paused(self) -> Self {
        let pause = |world: Self, kind| world.set(kind, "spec pausedUntil", json!("true"));
        let has_pool = self.objects.iter().any(|it| it["kind"] == "NodePool");
        let kinds = ["HostedCluster"]
            .into_iter()
            .chain(has_pool.then_some("NodePool"));
        kinds.fold(self, pause)
    }

    fn stopped(self) -> Self {
        let all = [PROVIDER, CLUSTER_API, CONTROL_PLANE_OPERATOR, GUEST_API];
        all.into_iter()
            .fold(self.all_paused(), Self::scaled_to_zero)
    }

    fn handed_over(self) -> Self {
        self.but(|it| it.record.hand_over())
    }

    fn with_pod(self, status: Value) -> Self {
        let owner = json!([{ "kind": "ReplicaSet", "name": "r" }]);
        let world = self.containing("Pod", "").set("Pod", "status", status);
        world.set("Pod", "metadata ownerReferences", owner)
    }

    fn next(&self) -> Vec<String> {
        lines(&self.clone().handed_over().with(handover::plan))
    }

    fn objection(&self, hazards: &[Hazard]) -> Option<String> {
        self.with(|it| handover::objection(it, hazards))
    }

    fn handover(&self) -> Forecast {
        self.with(|start| {
            let mut record = self.record.clone();
            record.hand_over_all(start.view, start.clock.now);
            handover::forecast(start, record, &[])
        })
    }
}

fn ready() -> Value {
    json!({ "conditions": [{ "type": "Ready", "status": "True" }] })
}

fn hazard(is_inherent: bool) -> [Hazard; 1] {
    let why = "hazard".to_owned();
    [Hazard { why, is_inherent }]
}

#[test]
fn it_records_then_stops_then_removes_from_the_leaves_up() {
    let world = live().containing(LINK, LINK_FINALIZER).with_pod(ready());
    let world = world.held_by("HostedCluster", &[HYPERSHIFT, OIDC]);
    let world = world
        .held_by(PROVIDER.name, &[COMPONENT])
        .destroying_with(false, false);
    let forecast = world.handover();
    assert_eq!(forecast.stops_at, None);
    let summaries = Vec::from_iter(forecast.steps.iter().map(|it| it.summary.as_str()));
    #[rustfmt::skip]
    assert_eq!(summaries, [
        "record in the ledger that its cloud resources belong to another copy",
        "pause HostedCluster demo",
        "pause NodePool demo",
        "scale Deployment capi-provider to zero",
        "scale Deployment cluster-api to zero",
        "scale Deployment control-plane-operator to zero",
        "scale Deployment kube-apiserver to zero",
        "release HostedCluster demo from hypershift.io/aws-oidc-discovery",
        "wait for Pod x to stop",
        "clear the cloud ids from the status of AzurePrivateLinkService x, then delete only that object",
        "release AzurePrivateLinkService x from hypershift.openshift.io/azure-pls-cleanup",
        "remove the finalizers of AzureMachine m, then delete only that object",
        "remove the finalizers of Machine m, then delete only that object",
        "remove the finalizers of MachineSet s, then delete only that object",
        "remove the finalizers of MachineDeployment d, then delete only that object",
        "remove the finalizers of HostedControlPlane demo, then delete only that object",
        "remove the finalizers of AzureCluster demo, then delete only that object",
        "remove the finalizers of Cluster demo-x7k2p, then delete only that object",
        "delete NodePool demo",
        "release NodePool demo from hypershift.openshift.io/finalizer",
        "delete Namespace clusters-demo, and with it this copy's etcd",
        "wait for Namespace clusters-demo to be emptied",
        "delete HostedCluster demo",
        "delete the operator's roles and bindings for the cluster",
        "release HostedCluster demo from hypershift.openshift.io/finalizer",
    ]);
}

#[test]
fn it_ends_from_any_point_of_a_deletion_and_never_turns_to_the_cloud() {
    let torn = live()
        .stopped()
        .deleting(&["Namespace", "MachineDeployment", "Deployment"]);
    let stranded = deadlocked().without(&["Namespace"]);
    let headless = deadlocked().without(&["HostedCluster"]);
    let late = [
        at_control_plane(),
        at_namespace(),
        at_hosted_cluster(),
        gone(),
    ];
    for world in [torn, stranded, headless, at_machine()]
        .into_iter()
        .chain(late)
    {
        let Forecast {
            steps, stops_at, ..
        } = world.handover();
        assert_eq!(stops_at, None, "{steps:#?}");
        for step in steps {
            use Change::*;
            let wakes = matches!(
                step.action,
                Some(Action::Write(_, ScaleUp | UnpauseCluster | LiftGate(_)))
            );
            assert!(!wakes && !matches!(step.action, Some(Action::Settle(_) | Action::Inspect(_))));
        }
    }
}

#[test]
fn nothing_is_written_until_the_ledger_says_so() {
    assert!(matches!(at_machine().with(handover::plan), Plan::Halt(_)));
}

#[test]
fn a_pod_that_may_run_holds_everything_and_is_never_forced() {
    let lingering = at_machine().stopped().with_pod(ready()).deleting(&["Pod"]);
    assert_eq!(lingering.next(), ["Wait: wait for Pod x to stop"]);
    assert!(lingering.forced().next()[0].starts_with("Blocked: wait for Pod x to stop"));
    let with = |phase: &str| live().stopped().with_pod(json!({ "phase": phase })).next();
    assert_eq!(with("Succeeded"), ["Finish: delete Pod x"]);
    assert!(with("Failed")[0].contains("finalizers of AzureMachine m"));
}

#[test]
fn a_controller_or_a_timed_pause_sends_it_back_to_stopping() {
    let revived = live()
        .stopped()
        .set(PROVIDER.name, "spec replicas", json!(1));
    assert_eq!(
        revived.next(),
        ["Finish: scale Deployment capi-provider to zero"]
    );
    let timed = live().stopped().set(
        "HostedCluster",
        "spec pausedUntil",
        json!("2099-01-01T00:00:00Z"),
    );
    assert_eq!(timed.next(), ["Finish: pause HostedCluster demo"]);
}

#[test]
fn what_the_operator_would_delete_is_disarmed_before_any_wait() {
    let world = at_machine()
        .stopped()
        .with_pod(ready())
        .containing(LINK, LINK_FINALIZER);
    let world = world
        .deleting(&[LINK])
        .held_by("HostedCluster", &[HYPERSHIFT, OIDC]);
    let steps = world.next();
    assert!(
        steps[0].ends_with(OIDC) && steps[1].ends_with(LINK_FINALIZER),
        "{steps:?}"
    );
    let capital = live()
        .stopped()
        .set("HostedCluster", "spec pausedUntil", json!("True"));
    assert!(capital.held_by("HostedCluster", &[OIDC]).next()[0].ends_with(OIDC));
}

#[test]
fn a_pool_with_a_boot_image_elsewhere_is_never_left_deleting() {
    let cache =
        json!({ "kubeVirt": { "cacheName": "c", "credentials": { "infraNamespace": "i" } } });
    let world = live().stopped().set("NodePool", "status platform", cache);
    let inside = ["Cluster", "AzureCluster", "HostedControlPlane"];
    let alone = world.clone().without(&WORKERS).without(&inside);
    assert_eq!(
        alone.next(),
        ["Finish: remove the finalizers of NodePool demo, then delete only that object"]
    );
    assert!(world.deleting(&["NodePool"]).next()[0].starts_with("Finish: release NodePool"));
}

#[test]
fn the_operator_gets_a_while_to_see_the_pause() {
    let seen =
        json!([{ "type": "ReconciliationSucceeded", "status": "True", "observedGeneration": 1 }]);
    let world = live()
        .stopped()
        .handed_over()
        .set("HostedCluster", "status conditions", seen);
    let first = |generation: i64, waited: i64| {
        let world = world
            .clone()
            .set("HostedCluster", "metadata generation", json!(generation));
        let began = world.now();
        world.after(5 + waited).with(|it| {
            let watch = Some(Watch::start(it.view, began));
            let clock = Clock { watch, ..it.clock };
            lines(&handover::plan(&Situation { clock, ..*it })).remove(0)
        })
    };
    assert!(first(2, 0).ends_with("to see the pause"));
    assert!(
        first(1, 0).contains("finalizers of AzureMachine")
            && first(2, STALL).contains("finalizers of AzureMachine")
    );
}

#[test]
fn a_third_partys_finalizer_still_takes_force() {
    let world = at_machine()
        .stopped()
        .held_by("AzureMachine", &[FOREIGN])
        .handed_over();
    assert!(world.next()[0].starts_with("Wait: wait for finalizer"));
    let Plan::Steps(steps) = world.clone().after(STALL).with(handover::plan) else {
        panic!("it has ended");
    };
    assert!(dead_end(&steps).is_some());
    assert!(world.clone().up_to(Rung::Force).after(GRACE - 1).next()[0].starts_with("Blocked"));
    assert_eq!(
        world.forced().next(),
        [format!("Force: strip {FOREIGN} from AzureMachine m")]
    );
}

#[test]
fn a_kept_namespace_stays() {
    let world = live().annotated("HostedCluster", names::SKIP_NAMESPACE_DELETION, "true");
    let Forecast {
        steps, stops_at, ..
    } = world.destroying_with(false, false).handover();
    assert!(stops_at.is_none() && steps.iter().all(|it| it.object.kind != "Namespace"));
}

#[test]
fn unstick_starts_no_removal_but_takes_up_one_that_was_begun() {
    assert!(
        live()
            .stopped()
            .objection(&[])
            .unwrap()
            .contains("destroy cluster")
    );
    assert_eq!(
        live().stopped().deleting(&["Namespace"]).objection(&[]),
        None
    );
    assert_eq!(live().handed_over().objection(&[]), None);
    assert_eq!(live().destroying_with(false, false).objection(&[]), None);
}

#[test]
fn a_hazard_refuses_it_unless_machines_are_being_deleted_meanwhile() {
    let why = Some("hazard".to_owned());
    assert_eq!(
        live()
            .destroying_with(false, false)
            .objection(&hazard(false)),
        why
    );
    assert_eq!(at_machine().stopped().objection(&hazard(false)), why);
    assert_eq!(at_machine().objection(&hazard(false)), None);
    assert_eq!(at_machine().objection(&hazard(true)), why);
}

#[test]
fn protection_a_gap_a_strangers_namespace_and_a_running_destroy_refuse_it() {
    let says = |world: World, words| assert!(world.objection(&[]).unwrap().contains(words));
    says(
        at_machine().annotated("HostedCluster", names::PROTECT, "true"),
        "protected",
    );
    says(
        at_machine().but(|it| it.forbidden = Some("Pod")),
        "cannot read",
    );
    says(
        at_namespace().set("Namespace", "metadata labels", json!({})),
        "nothing shows",
    );
    let destroyed = at_machine().stopped().held_by("HostedCluster", &[DESTROY]);
    assert_eq!(destroyed.clone().up_to(Rung::Force).objection(&[]), None);
    says(destroyed, "still running");
}

#[test]
fn no_other_run_goes_past_the_record_or_undoes_it() {
    let world = deadlocked().doomed().recorded().handed_over();
    let insistent = world
        .clone()
        .forced()
        .overriding_hold()
        .destroying_with(true, true);
    assert_eq!(insistent.refusal(), Some(Refusal::HandedOver));
    let record = world.but(|it| it.record.held = false).recorded().record;
    assert!(record.held && !record.is_spent() && record.destroy.is_none());
    assert!(record.open_entries().next().is_none() && record.handed_over_entries().count() > 3);
}

#[test]
fn a_reader_that_does_not_know_of_handovers_sees_a_hold_that_is_never_lifted() {
    let mut json = json!(deadlocked().recorded().handed_over().record);
    assert_eq!(json["formatVersion"], 1);
    json.as_object_mut().unwrap().remove("handedOver").unwrap();
    let record = Record::decode(&json.to_string()).unwrap();
    assert!(record.open_entries().next().is_none());
    for world in [at_machine(), gone(), live().destroying_with(false, false)] {
        let refusal = world.but(|it| it.record = record.clone()).refusal();
        assert!(matches!(refusal, Some(Refusal::Held(_))));
    }
}

#[test]
fn taking_it_back_leaves_no_closed_entry_to_hide_a_later_leak() {
    let mut record = deadlocked().recorded().handed_over().record;
    record.take_back();
    assert!(record.is_spent() && record.entries.is_empty());
}

#[test]
fn a_handed_over_record_contests_the_proofs_of_its_own_cluster() {
    for (world, is_contested) in [(live(), false), (live().handed_over(), true)] {
        let (cluster, claimant) = (world.record.cluster.clone(), world.record.into_claimant());
        let owner = crate::cloud::Owner::new(&cluster, [&claimant]);
        assert_eq!(owner.contested().is_some(), is_contested);
    }
}

#[test]
fn what_a_namesake_has_in_the_namespace_is_not_removed() {
    let headless = || deadlocked().without(&["HostedCluster"]);
    assert_eq!(headless().objection(&[]), None);
    let theirs = headless().set("HostedControlPlane", "spec infraID", json!("demo-other"));
    let why = theirs.objection(&[]).unwrap();
    assert!(
        why.starts_with("what is in namespace clusters-demo is not that of"),
        "{why}"
    );
    let successor = live().set("HostedCluster", "metadata uid", json!("another"));
    assert_eq!(successor.next(), ["Done"]);
}

#[test]
fn a_cluster_api_cluster_that_alone_is_deleting_is_stopped_at_once() {
    let world = live().deleting(&["Cluster"]);
    assert_eq!(world.objection(&hazard(false)), None);
    assert!(world.with(|it| handover::is_deleting_for_real(it.view)));
    assert_eq!(
        world.next()[..3],
        [
            "Finish: pause HostedCluster demo",
            "Finish: pause NodePool demo",
            "Finish: scale Deployment capi-provider to zero"
        ]
    );
    assert_eq!(
        world.stopped().objection(&hazard(false)).as_deref(),
        Some("hazard")
    );
}
