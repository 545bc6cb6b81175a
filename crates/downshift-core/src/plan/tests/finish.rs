//! The Finish rung: a controller's work, done in its place.

use serde_json::json;

use super::objects::*;
use super::world::*;
use crate::cloud::{Findings, Verdict};
use crate::finalizer::HYPERSHIFT;
use crate::model::names::{self, CLEANUP_CLOUD_RESOURCES, GUEST_API, PROVIDER};
use crate::model::{Kind, Scan};
use crate::plan::{Action, Change, CleanupTask, Emptiness, Release, Rung};
use crate::platform;
use crate::resource::{Resource, Role};

const RELEASES_MACHINE: &str =
    "Finish: release AzureMachine m from azuremachine.infrastructure.cluster.x-k8s.io";
const DELETES_GROUP: &str = "Finish: delete group demo-demo-x7k2p";
/// Long enough for any controller to count as stalled.

#[test]
fn a_machine_is_released_only_when_every_resource_is_proved_absent() {
    let proved = || deadlocked().tried(&PARTS, absent());
    proved().plans(&[RELEASES_MACHINE]);
    assert!(
        matches!(proved().change(), Change::Release(it) if it.finalizer() == MACHINE_FINALIZER)
    );
    for part in PARTS {
        for (verdict, why) in [
            (unknown(), format!("{part}: 403")),
            (Verdict::Present("locked".into()), format!("{part}: locked")),
            (Verdict::Deletable, "its resources are still there".into()),
        ] {
            let world = proved().tried(&[part], verdict);
            world.passes_over(Rung::Finish, &why);
            assert!(world.step().blocked);
        }
    }
}

#[test]
fn what_is_shared_or_rightly_kept_does_not_hold_a_finalizer() {
    for verdict in [Verdict::Shared, Verdict::Kept("theirs".into())] {
        let world = deadlocked()
            .tried(&PARTS, absent())
            .tried(&PARTS[2..], verdict);
        world.plans(&[RELEASES_MACHINE]);
    }
}

#[test]
fn the_groups_absence_is_asked_about_first_and_answers_for_all_in_it() {
    let unasked = deadlocked().knowing_nothing();
    unasked.plans(&[&format!("Finish: look up {GROUP}")]);
    assert!(matches!(unasked.step().action, Some(Action::Inspect(_))));
    unasked
        .inspected(GROUP, absent())
        .plans(&[RELEASES_MACHINE]);
}

#[test]
fn a_retry_waits_its_turn_and_leaves_out_what_has_gone() {
    let failed = || {
        deadlocked()
            .after(0)
            .tried(&PARTS, unknown())
            .tried(&PARTS[..1], absent())
    };
    assert!(failed().after(4).step().blocked);
    failed()
        .after(5)
        .plans(&["Finish: delete disk m_OSDisk, NIC m-nic"]);
}

#[test]
fn what_the_cloud_showed_to_hang_on_a_machine_holds_its_finalizer_too() {
    let mut world = deadlocked().tried(&PARTS, absent());
    let vm = world.resource(PARTS[0]);
    let group = vm.id.azure().unwrap().group_id();
    let disk = group.resource(crate::azure::types::DISK, "odd").unwrap();
    world.record.add([vm.reveals(disk, Role::VM_DISK)]);
    world.plans(&["Finish: delete disk odd"]);
}

#[test]
fn a_summary_names_four_resources_at_most() {
    let with_nics =
        |n| deadlocked().set("AzureMachine", "spec networkInterfaces", json!(vec![0; n]));
    let four = "Finish: delete VM m, disk m_OSDisk, NIC m-nic-0, NIC m-nic-1";
    with_nics(2).plans(&[four]);
    with_nics(5).plans(&[&format!("{four}, 3 more")]);
}

#[test]
fn a_doomed_group_goes_in_place_of_its_machines_once_all_are_due() {
    let destroying = || deadlocked().destroying();
    destroying().plans(&[DELETES_GROUP]);
    destroying().without(&["Cluster"]).plans(&[DELETES_GROUP]);

    let hook = format!("{}/backup", names::PRE_TERMINATE_HOOK);
    for (why, world) in [
        ("unstick deletes no group", deadlocked().doomed()),
        ("it is preserved", deadlocked().destroying_with(false, true)),
        (
            "it is shared",
            destroying().inspected(GROUP, Verdict::Kept("used".into())),
        ),
        (
            "it has had its try",
            destroying().tried(&[GROUP], Verdict::Deletable),
        ),
        ("drains still count", destroying().not_deleting("Cluster")),
        (
            "another machine has a hook",
            destroying().with_second_machine().annotated("n", &hook, ""),
        ),
    ] {
        assert_eq!(line(&world.step()), DELETES_MACHINE, "{why}");
    }
}

#[test]
fn a_doomed_group_stands_for_nothing_outside_it() {
    let vm = "azure:///subscriptions/s/resourceGroups/other/providers/Microsoft.Compute/virtualMachines/v";
    let world = deadlocked()
        .destroying()
        .set("AzureMachine", "spec providerID", json!(vm));
    world
        .tried(&PARTS, absent())
        .plans(&["Finish: delete VM v, disk v_OSDisk, NIC v-nic"]);
}

#[test]
fn what_cannot_be_checked_is_never_released() {
    let garbled = deadlocked().set("AzureMachine", "spec providerID", json!("garbled"));
    garbled.passes_over(Rung::Finish, "downshift cannot check garbled");
    garbled
        .tried(&PARTS, absent())
        .passes_over(Rung::Finish, "downshift cannot check garbled");
}

#[test]
fn an_endpoints_finalizer_guards_its_records_too() {
    let finalizer = "hypershift.openshift.io/control-plane-operator-finalizer";
    let world = at_control_plane().on_aws().without(&["Cluster"]).after(DAY);
    let world = world
        .containing("AWSEndpointService", finalizer)
        .deleting(&["x"]);
    let world = world.set(
        "x",
        "status",
        json!({ "endpointID": "vpce-1", "dnsNames": ["api.test"] }),
    );
    let Some(Action::Settle(resources)) = world.step().action else {
        panic!("nothing is deleted")
    };
    let labels = Vec::from_iter(resources.iter().map(Resource::label));
    assert_eq!(
        labels,
        [
            "VPC endpoint vpce-1",
            "the DNS records of its VPC endpoints"
        ]
    );
    let delete = |world: World, it: &Resource| world.tried(&[&it.label()], absent());
    let deleted = resources.iter().fold(world, delete);
    assert!(
        deleted
            .step()
            .summary
            .starts_with("release AWSEndpointService")
    );
}

#[test]
fn a_live_clusters_machines_are_left_to_its_provider() {
    let world = shrinking().down(PROVIDER).down(GUEST_API);
    world.passes_over(Rung::Finish, "the cluster is not being deleted");
}

#[test]
fn an_ordering_finalizer_goes_after_its_children_and_needs_no_cloud() {
    let stalled = || at_machine().without_credentials().after(STALL);
    stalled()
        .not_deleting("AzureMachine")
        .plans(&["Finish: delete AzureMachine m"]);
    let childless = stalled().without(&["AzureMachine"]);
    childless.plans(&["Finish: release Machine m from machine.cluster.x-k8s.io"]);
}

#[test]
fn what_only_someone_else_can_judge_is_not_finished() {
    let holding = |kind, finalizer| {
        at_namespace()
            .containing(kind, finalizer)
            .deleting(&["x"])
            .counted()
            .after(DAY)
    };
    let hook = format!("{}/backup", names::PRE_TERMINATE_HOOK);
    #[rustfmt::skip]
    let cases = [
        (holding("ConfigMap", FOREIGN), "only its owner knows what it guards"),
        (at_machine().annotated("Machine", &hook, "").after(DAY), "only its owner knows what it guards"),
        (holding("Pod", ""), "only its kubelet can stop it"),
        (holding("PersistentVolumeClaim", "kubernetes.io/pvc-protection"), "only the management cluster can tell when it may go"),
    ];
    for (world, why) in cases {
        world.passes_over(Rung::Finish, why);
    }
    let theirs = platform::finalizer_row(&Kind::POD, "orphan").unwrap();
    assert!(Release::proved(theirs, &[], &Findings::default()).is_none());
}

#[test]
fn the_capi_cluster_is_not_deleted_to_get_round_a_drain() {
    let undeleted = || at_machine().not_deleting("Cluster").after(DAY);
    let deletes = |world: World, what: &str| {
        let plan = world.with(planned).unwrap();
        lines(&plan).contains(&format!("Finish: delete {what}"))
    };
    let draining = || undeleted().at_node_step("DrainingNode");
    assert!(deletes(undeleted(), "Cluster demo-x7k2p"));
    assert!(!deletes(draining(), "Cluster demo-x7k2p"));
    assert!(deletes(
        draining().but(|it| it.policy.skip_drain = true),
        "Cluster demo-x7k2p"
    ));
    assert!(deletes(
        draining().not_deleting("NodePool"),
        "NodePool demo"
    ));
}

#[test]
fn the_control_plane_learns_of_the_opt_in_before_anything_is_deleted() {
    let due = || {
        at_control_plane()
            .not_deleting("HostedControlPlane")
            .after(DAY)
    };
    let opted_in = || due().annotated("HostedCluster", CLEANUP_CLOUD_RESOURCES, "true");
    let deletes = ["Finish: delete HostedControlPlane demo"];
    due().plans(&deletes);
    opted_in().plans(&["Finish: pass the clean-up opt-in on to HostedControlPlane demo"]);
    opted_in()
        .annotated("HostedControlPlane", CLEANUP_CLOUD_RESOURCES, "true")
        .plans(&deletes);
}

#[test]
fn a_dead_guest_is_cleaned_up_at_once_and_only_with_the_opt_in() {
    let dead = || at_control_plane().down(GUEST_API);
    let opted_in = dead().annotated("HostedCluster", CLEANUP_CLOUD_RESOURCES, "true");
    opted_in.plans(&["Finish: delete what the guest made"]);
    dead().after(STALL).plans(&[&format!(
        "Finish: release HostedControlPlane demo from {HYPERSHIFT}"
    )]);
}

#[test]
fn private_links_are_deleted_while_their_operator_still_runs() {
    let endpoints = "hypershift.openshift.io/azure-pls-endpoint-cleanup";
    let private = |finalizer| {
        let world = at_control_plane().inspected(GROUP, absent()).after(DAY);
        world
            .held_by("HostedControlPlane", &[finalizer])
            .containing("AzurePrivateLinkService", "")
    };
    let releases = |name| format!("Finish: release HostedControlPlane demo from {name}");
    private(endpoints).plans(&["Finish: delete AzurePrivateLinkService x"]);
    private(endpoints)
        .without(&["AzurePrivateLinkService"])
        .plans(&[&releases(endpoints)]);
    private(HYPERSHIFT).plans(&[&releases(HYPERSHIFT)]);
}

#[test]
fn the_operators_last_work_is_done_before_its_finalizer_goes() {
    let stalled = || at_hosted_cluster().after(DAY);
    stalled().plans(&["Finish: delete the operator's roles and bindings for the cluster"]);
    let tidy = || stalled().having_done(CleanupTask::OperatorLeftovers);
    tidy().plans(&[&format!(
        "Finish: release HostedCluster demo from {HYPERSHIFT}"
    )]);

    let key = names::DESTROY_GRACE_PERIOD;
    let why = format!("{key} asks for it to be kept a while");
    tidy()
        .annotated("HostedCluster", key, "1h")
        .passes_over(Rung::Finish, &why);
}

/// A namespace whose controller is known to be stuck.
fn unemptied() -> World {
    at_namespace().reporting(
        "Namespace",
        "NamespaceDeletionDiscoveryFailure",
        true,
        "down",
    )
}

#[test]
fn even_force_leaves_a_namespace_to_a_controller_that_has_not_reported_on_it_yet() {
    let queued = |seconds| {
        at_namespace()
            .forced()
            .but(|it| it.policy.grace = jiff::SignedDuration::ZERO)
            .after(seconds)
    };
    queued(STALL - 1).passes_over(Rung::Force, "its controller has not got to it yet");
    let counts = ["Finish: list what is left in Namespace clusters-demo"];
    queued(STALL).plans(&counts);

    let reported =
        |is_left| queued(10).reporting("Namespace", "NamespaceContentRemaining", is_left, "");
    reported(false).passes_over(Rung::Force, "its controller has not got to it yet");
    reported(true).plans(&counts);
    reported(false)
        .set("Namespace", "spec finalizers", json!([FOREIGN]))
        .plans(&counts);
}

#[test]
fn a_namespace_is_finalized_only_once_it_has_settled_and_was_counted() {
    let why = "it has only just begun to terminate";
    unemptied()
        .counted()
        .after(9)
        .passes_over(Rung::Finish, why);
    let settled = || unemptied().after(10);
    settled().plans(&["Finish: list what is left in Namespace clusters-demo"]);
    settled()
        .counted()
        .plans(&["Finish: finalize the empty Namespace clusters-demo"]);

    let doubtful = settled().but(|it| it.scan = Some(Scan::Incomplete("an API is down".into())));
    for rung in [Rung::Finish, Rung::Force] {
        doubtful
            .clone()
            .forced()
            .passes_over(rung, "it cannot be verified empty: an API is down");
    }
}

#[test]
fn emptiness_takes_a_whole_scan_that_found_nothing() {
    let is_empty = |world: World| world.with(|situation| Emptiness::of(situation.view).is_some());
    assert!(is_empty(at_namespace().counted()));
    assert!(!is_empty(at_namespace()));
    assert!(!is_empty(
        at_namespace().but(|it| it.scan = Some(Scan::Incomplete(String::new())))
    ));
    assert!(!is_empty(
        at_namespace().containing("ConfigMap", "").counted()
    ));
}

#[test]
fn only_force_takes_a_third_partys_finalizer_from_a_namespace() {
    let held = |by: &[&str]| {
        unemptied()
            .counted()
            .after(10)
            .set("Namespace", "spec finalizers", json!(by))
    };
    let keeps = |world: &World| match world.change() {
        Change::FinalizeNamespace(_, kept) => kept,
        other => panic!("{other:?}"),
    };
    let both = held(&["kubernetes", FOREIGN]);
    assert_eq!(
        (keeps(&both), both.step().third_party),
        (vec![FOREIGN.to_owned()], None)
    );
    held(&[FOREIGN]).passes_over(Rung::Finish, "example.com/keep is a third party's");
    let forced = held(&[FOREIGN]).forced();
    assert_eq!(
        (keeps(&forced), forced.step().third_party),
        (vec![], Some(FOREIGN.to_owned()))
    );
}
