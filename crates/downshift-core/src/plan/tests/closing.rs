//! The two ends of a deletion: starting a destroy, and leaks, infrastructure and the last finalizer.

use serde_json::json;

use super::objects::*;
use super::world::*;
use crate::aws::{self, AwsId, AwsKind};
use crate::azure::ArmId;
use crate::cloud::{Owner, Verdict};
use crate::finalizer::{DESTROY, HYPERSHIFT};
use crate::model::ClusterName;
use crate::model::names::{self, CLEANUP_CLOUD_RESOURCES};
use crate::plan::{
    CleanupTask, Rung, Situation, is_kept_for_inspection, is_torn_down, leaks_by_holder, plan,
};
use crate::platform::Teardown;
use crate::resource::{CloudId, Resource, Role};

const DELETES_GROUPS: &str =
    "Finish: delete group demo-demo-x7k2p, group demo-vnet-demo-x7k2p, group demo-nsg-demo-x7k2p";
const DELETES_SECRETS: &str = "Finish: delete the Secrets that `create cluster` made";
const AWAITS_CONTROL_PLANE: &str =
    "Wait: wait for control-plane-operator to release HostedControlPlane demo";

/// The operator has dropped the machine's finalizer without asking the cloud.
fn orphaned(mut world: World) -> World {
    world.record.add(at_machine().guarded());
    world
}

/// A destroy with only its finalizer left, whose main group met this fate.
fn ending(main_group: Verdict) -> World {
    let world = at_destroy_finalizer()
        .destroying()
        .having_done(CleanupTask::CliSecrets);
    world
        .tried(&NETWORK_GROUPS, absent())
        .tried(&[GROUP], main_group)
}

/// A destroy with `--preserve-resource-group`.
fn keeps_group(world: World) -> World {
    let choices = Teardown {
        preserve_group: true,
        ..Teardown::default()
    };
    let named = world
        .record
        .cluster
        .rules()
        .infrastructure(&Owner::new(&world.record.cluster, []), &choices);
    let world = world.destroying_with(false, true);
    world.but(|it| it.record.set_out_to_destroy(named, Default::default()))
}

fn locked() -> Verdict {
    Verdict::Present("locked".into())
}

#[test]
fn another_run_that_writes_a_discarded_record_again_leaves_the_destroy_out() {
    let plain = orphaned(at_machine()).record;
    let doomed = orphaned(at_machine()).doomed().record;
    assert_ne!(doomed, plain);
    assert_eq!(doomed.without_destroy(), plain);
}

#[test]
fn a_cluster_is_torn_down_when_at_most_the_destroy_finalizer_is_left() {
    let is = |world: World| world.with(|situation| is_torn_down(situation.view));
    assert!(is(gone()) && is(at_destroy_finalizer()));
    assert!(!is(live()) && !is(at_hosted_cluster()));
    assert!(!is(
        at_hosted_cluster().held_by("HostedCluster", &[DESTROY, FOREIGN])
    ));
    assert!(!is(at_namespace().held_by("HostedCluster", &[DESTROY])));
    assert!(!is(at_namespace().without(&["HostedCluster"])));
}

#[test]
fn a_destroy_without_infrastructure_does_not_sit_out_an_inspection() {
    let is = |world: World| world.with(|it| is_kept_for_inspection(it.view, it.policy));
    let kept = || at_hosted_cluster().kept_for_inspection();
    let light = || kept().destroying_with(false, false);
    light().plans(&[DELETES_SECRETS]);
    light()
        .having_done(CleanupTask::CliSecrets)
        .plans(&["Done"]);
    assert!(!is(kept()) && !is(kept().destroying()));
    assert!(!is(light().not_deleting("HostedCluster")));
    assert!(!is(light().set("HostedCluster", "status", json!({}))));
    assert!(!is(light().set(
        "HostedCluster",
        "metadata annotations",
        json!({})
    )));
}

#[test]
fn an_orphaned_machine_is_settled_while_the_deletion_goes_on() {
    let world = || orphaned(at_control_plane());
    world().plans(&[AWAITS_CONTROL_PLANE, DELETES_MACHINE]);
    world()
        .up_to(Rung::Force)
        .plans(&[AWAITS_CONTROL_PLANE, DELETES_MACHINE]);
    world()
        .knowing_nothing()
        .plans(&[AWAITS_CONTROL_PLANE, &format!("Finish: look up {GROUP}")]);
    let failed = || {
        world()
            .tried(&PARTS, unknown())
            .tried(&PARTS[..1], absent())
    };
    failed().after(10).plans(&[
        AWAITS_CONTROL_PLANE,
        "Finish: delete disk m_OSDisk, NIC m-nic",
    ]);

    for idle in [
        failed(),
        world().without_credentials(),
        world().up_to(Rung::Repair),
        world().destroying(),
    ] {
        idle.plans(&[AWAITS_CONTROL_PLANE]);
    }
}

#[test]
fn unrecorded_orphans_are_searched_for_before_the_guests_volumes_are_waited_for() {
    let unsearched = || {
        at_control_plane()
            .knowing_nothing()
            .inspected(GROUP, Verdict::Deletable)
    };
    for world in [unsearched(), keeps_group(unsearched())] {
        world.plans(&[AWAITS_CONTROL_PLANE, &format!("Finish: delete {SEARCH}")]);
    }
    let could_make_more = unsearched().not_deleting("Cluster");
    assert!(!could_make_more.with(plan).calls_for_action());
}

#[test]
fn nothing_in_the_ledger_is_settled_for_a_live_cluster() {
    let world = shrinking().recorded().without(&["AzureMachine"]);
    world.plans(&["Wait: wait for cluster-api to release Machine m"]);
}

#[test]
fn a_leak_outside_the_doomed_group_is_settled_on_its_own() {
    let elsewhere = ArmId::group("s", "other").unwrap();
    let vm = elsewhere.resource(crate::azure::types::VM, "v").unwrap();
    let leak = |id: CloudId, role| Resource {
        id,
        role,
        ..at_machine().resource(PARTS[0])
    };
    let leaking = |world: World, leak| world.but(|it| it.record.add([leak]));
    let destroying = leaking(at_control_plane().destroying(), leak(vm.into(), Role::VM));
    destroying.plans(&[AWAITS_CONTROL_PLANE, "Finish: delete VM v"]);

    let virtual_machine = leak(CloudId::Opaque("it".into()), Role::VIRTUAL_MACHINE);
    leaking(gone(), virtual_machine).plans(&["Finish: delete it"]);
    let unverifiable = leak(CloudId::Opaque("it".into()), Role::UNVERIFIABLE);
    leaking(gone(), unverifiable).plans(&["Done"]);
}

#[test]
fn a_guest_whose_control_plane_went_unseen_is_still_searched_for() {
    let world = at_hosted_cluster().annotated("HostedCluster", CLEANUP_CLOUD_RESOURCES, "true");
    world.plans(&[
        "Wait: wait for the HyperShift operator to release HostedCluster demo",
        "Finish: delete what the guest made",
    ]);
}

#[test]
fn so_is_one_whose_control_plane_stays_on_after_giving_up() {
    let opted_in = at_control_plane().annotated("HostedCluster", CLEANUP_CLOUD_RESOURCES, "true");
    let lingering = opted_in.held_by("HostedControlPlane", &[FOREIGN]);
    lingering.clone().plans(&[
        "Wait: wait for finalizer example.com/keep on HostedControlPlane demo",
        "Finish: delete what the guest made",
    ]);
    let still_serving = lingering.not_deleting("HostedControlPlane");
    assert!(!still_serving.with(plan).calls_for_action());
}

#[test]
fn a_private_link_service_is_looked_for_only_where_it_can_be() {
    let guarded = |cluster_id, status| {
        // The spec names the guest's group, where the service never is.
        let spec = json!({ "subscriptionID": "s", "resourceGroupName": "guest" });
        let world = at_control_plane()
            .set("HostedCluster", "spec clusterID", json!(cluster_id))
            .containing(
                "AzurePrivateLinkService",
                "hypershift.openshift.io/azure-pls-cleanup",
            )
            .set("x", "spec", spec)
            .set("x", "status", status);
        let place = |id: &crate::azure::ArmId| id.group_name().to_owned();
        Vec::from_iter(
            world
                .guarded()
                .iter()
                .map(|it| (it.role, it.id.azure().map(place))),
        )
    };
    let balancer = json!({ "internalLoadBalancerID":
        "/subscriptions/m/resourceGroups/management/providers/Microsoft.Network/loadBalancers/b" });
    assert_eq!(
        guarded("1234", balancer.clone()),
        [(Role::PRIVATE_LINK_SERVICE, Some("management".into()))]
    );
    assert_eq!(guarded("", balancer), [(Role::UNVERIFIABLE, None)]);
    assert_eq!(guarded("1234", json!({})), [(Role::UNVERIFIABLE, None)]);
}

#[test]
fn an_earlier_destroys_wish_does_not_send_unstick_after_the_guests_volumes() {
    gone().doomed().plans(&["Done"]);
}

#[test]
fn at_the_end_each_leak_has_one_try() {
    orphaned(gone()).plans(&[DELETES_MACHINE]);
    let failed = || orphaned(gone()).tried(&PARTS, unknown());
    failed().after(GRACE).plans(&["Done"]);
    failed()
        .up_to(Rung::Force)
        .after(GRACE - 1)
        .plans(&["Done"]);
}

#[test]
fn chains_are_by_holder_but_for_roles_and_for_aws() {
    let azure = |name: &str| CloudId::from(ArmId::group("s", name).unwrap());
    let aws = |name: &str| {
        let arn = format!("arn:aws:ec2:us-east-1:111111111111:instance/{name}");
        CloudId::from(AwsId::parse(&arn).unwrap())
    };
    let resources = [
        (azure("a1"), Role::VM, "a"),
        (aws("i-a"), Role::INSTANCE, "a"),
        (azure("b1"), Role::VM, "b"),
        (azure("a2"), Role::ROLE_ASSIGNMENT, "a"),
        (aws("i-b"), Role::INSTANCE, "b"),
        (azure("a3"), Role::NIC, "a"),
    ]
    .map(|(id, role, holder)| Resource {
        id,
        role,
        holder: holder.into(),
        since: None,
        found_through: None,
    });
    let labels =
        |chain: Vec<Resource>| Vec::from_iter(chain.iter().map(Resource::label)).join(", ");
    let chains: Vec<_> = leaks_by_holder(&resources)
        .into_iter()
        .map(labels)
        .collect();
    assert_eq!(
        chains,
        [
            "instance i-a, instance i-b",
            "VM a1, NIC a3",
            "VM b1",
            "role assignment a2"
        ]
    );
}

#[test]
fn groups_go_as_soon_as_nothing_uses_them_and_only_by_destroy() {
    let deletes_groups =
        |world: World| lines(&world.with(plan)).contains(&DELETES_GROUPS.to_owned());
    let emptying = || at_namespace().destroying();
    assert!(deletes_groups(emptying()) && deletes_groups(gone().destroying()));
    for user in [
        "MachineSet",
        "Cluster",
        "HostedControlPlane",
        "AzurePrivateLinkService",
    ] {
        assert!(!deletes_groups(emptying().containing(user, "")), "{user}");
    }
    gone().doomed().plans(&["Done"]);
}

#[test]
fn unstick_stops_at_the_destroy_finalizer_and_names_the_command_that_removes_it() {
    let halts = |command| {
        format!(
            "Halt: only {DESTROY} is left, which guards the infrastructure; unless it is still running, run `{command} destroy cluster` to finish"
        )
    };
    at_destroy_finalizer()
        .doomed()
        .forced()
        .plans(&[&halts("downshift")]);
    at_destroy_finalizer()
        .on_aws()
        .without_credentials()
        .plans(&[&halts("downshift")]);
}

#[test]
fn the_operators_roles_stay_if_another_clusters_have_the_same_names() {
    let abandoned = gone().but(|it| {
        it.record.cluster.uid = None;
        it.record.cluster.name = ClusterName::new("clusters-a", "b");
        it.objects = cluster("a-b");
    });
    abandoned.plans(&["Done"]);
}

#[test]
fn the_operators_roles_are_deleted_for_a_cluster_that_was_removed_by_hand() {
    let abandoned = || gone().but(|it| it.record.cluster.uid = None);
    abandoned().plans(&["Finish: delete the operator's roles and bindings for the cluster"]);
    abandoned()
        .having_done(CleanupTask::OperatorLeftovers)
        .plans(&["Done"]);
    abandoned()
        .destroying_with(false, true)
        .plans(&[DELETES_SECRETS]);
    abandoned()
        .but(|it| it.objects = cluster("demo"))
        .plans(&["Done"]);
    let unrecorded = abandoned().with(|it| {
        plan(&Situation {
            receipt: None,
            ..*it
        })
    });
    assert_eq!(lines(&unrecorded), ["Done"]);
}

#[test]
fn records_are_deleted_only_from_named_zones_and_once_the_hosted_cluster_has_gone() {
    let with_zone = |mut world: World| {
        let zone = ArmId::group("s", "dns").unwrap();
        world
            .record
            .destroy
            .as_mut()
            .unwrap()
            .dns_zones
            .push(zone.into());
        world
    };
    let finished = || ending(absent()).without(&["HostedCluster"]);
    with_zone(finished()).plans(&["Finish: delete the cluster's DNS records"]);
    with_zone(finished())
        .having_done(CleanupTask::DnsRecords)
        .plans(&["Done"]);
    finished().plans(&["Done"]);
    with_zone(ending(absent())).plans(&[&format!(
        "Finish: release HostedCluster demo from {DESTROY}"
    )]);
}

#[test]
fn the_destroy_finalizer_does_not_wait_for_the_operators() {
    let both = |world: World| world.held_by("HostedCluster", &[HYPERSHIFT, DESTROY]);
    let cleared = |world| both(world).destroying().tried(&NETWORK_GROUPS, absent());
    let done = |world| cleared(world).tried(&[GROUP], absent());
    done(at_hosted_cluster()).plans(&[&format!(
        "Finish: release HostedCluster demo from {DESTROY}"
    )]);
    for world in [
        done(at_namespace()),
        done(at_hosted_cluster()).held_by("HostedCluster", &[HYPERSHIFT]),
        done(at_hosted_cluster()).but(|it| it.policy.destroy = None),
        cleared(at_hosted_cluster()).tried(&[GROUP], locked()),
    ] {
        assert!(!world.with(plan).calls_for_action(), "{:?}", world.step());
    }
}

#[test]
fn the_destroy_finalizer_stays_while_infrastructure_does() {
    let halts = |why| {
        format!(
            "Halt: {GROUP}: {why}; fix that and run again, or pass --force to leave it in the ledger"
        )
    };
    ending(locked()).after(GRACE).plans(&[&halts("locked")]);
    ending(Verdict::Deletable).plans(&[&halts("it is still there")]);
    ending(Verdict::Deletable)
        .without_credentials()
        .plans(&[&halts("no credentials")]);
    ending(locked())
        .but(|it| it.tasks_done.clear())
        .plans(&[DELETES_SECRETS]);
}

#[test]
fn and_while_a_group_that_is_kept_may_hold_machines() {
    let ending = |searched: Verdict| {
        let mut world = keeps_group(at_destroy_finalizer()).having_done(CleanupTask::CliSecrets);
        for entry in world.record.entries.clone() {
            world
                .findings
                .tried(entry.resource.id, absent(), world.now());
        }
        world.recorded().tried(&[SEARCH], searched)
    };
    ending(Verdict::Searched).plans(&[&format!(
        "Finish: release HostedCluster demo from {DESTROY}"
    )]);
    let plan = ending(unknown()).with(plan);
    assert!(
        lines(&plan)[0].starts_with(&format!("Halt: {SEARCH}: 403")),
        "{plan:?}"
    );
}

#[test]
fn but_not_for_those_of_a_group_that_was_to_go_and_is_protected() {
    let protected =
        ending(Verdict::Kept("it is tagged".into())).but(|it| it.record.add([it.resource(SEARCH)]));
    protected.tried(&[SEARCH], unknown()).plans(&[&format!(
        "Finish: release HostedCluster demo from {DESTROY}"
    )]);
}

#[test]
fn with_force_a_group_is_retried_until_the_grace_period_ends() {
    let world = || ending(locked()).up_to(Rung::Force);
    let waits = format!(
        "Blocked: wait for the grace period to end at 2026-01-02T00:10:00Z ({GROUP}: locked)"
    );
    world().plans(&[&waits]);
    world()
        .after(GRACE - 1)
        .plans(&[&format!("Finish: delete {GROUP}")]);
    world()
        .after(GRACE)
        .plans(&[&format!("Force: force HostedCluster demo from {DESTROY}")]);
}

#[test]
fn a_kept_namespace_is_not_waited_for() {
    let world = at_namespace()
        .not_deleting("Namespace")
        .held_by("HostedCluster", &[DESTROY]);
    let kept = world.annotated("HostedCluster", names::SKIP_NAMESPACE_DELETION, "true");
    assert!(kept.with(|situation| is_torn_down(situation.view)));
}

#[test]
fn on_aws_the_network_is_settled_with_the_leaks_once_no_known_machine_runs() {
    let settles_network_beside = |kind: AwsKind, name: &str| {
        let world = at_namespace().on_aws().destroying_with(false, true);
        let world = world.but(|it| {
            let cluster = it.record.cluster.clone();
            let id = cluster.location.aws.as_ref().unwrap().id(kind, name);
            let leak = Resource::new(id.unwrap(), kind.role(), "AWSMachine m", None);
            it.record.entries.clear();
            it.record.add([leak]);
            (it.record).add(aws::infrastructure(&cluster, AwsKind::TaggedInfrastructure));
        });
        let plan = lines(&world.with(planned).unwrap()).join("\n");
        assert!(plan.contains(name), "{plan}");
        plan.contains("the network of")
    };
    assert!(settles_network_beside(AwsKind::SecurityGroup, "sg-1"));
    assert!(!settles_network_beside(AwsKind::Instance, "i-1"));
}

#[test]
fn karpenters_leftovers_are_recorded_if_the_cluster_goes_before_its_nodes_are_accounted_for() {
    let seeks_them = |has_open_nodes: bool| {
        let world = at_hosted_cluster().on_aws().without(&["HostedCluster"]);
        let world = world.without_credentials().but(|it| {
            it.record.cluster.location.aws.as_mut().unwrap().karpenter = true;
            it.record.entries.clear();
            let nodes = aws::instance_search(&it.record.cluster);
            it.record.add(nodes.filter(|_| has_open_nodes));
        });
        let entries = world.recorded().record.entries;
        let mut ids = entries.iter().filter_map(|it| it.resource.id.aws());
        ids.any(|it| it.kind() == AwsKind::TaggedByKarpenter)
    };
    assert!(seeks_them(true) && !seeks_them(false));
}
