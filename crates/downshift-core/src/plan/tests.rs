//! The planner's promises, on worlds made of JSON.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::guarded::all_guarded;
use crate::ledger::Record;
use crate::model::{Coverage, Identity, Inventory, KINDS, Layer, Object};
use crate::proof::{Absence, Verdict};
use crate::resource::{Resource, Role};

const HOME: &str = "clusters-demo";
const CREATED: &str = "2026-01-01T00:00:00Z";
const DELETED: &str = "2026-01-02T00:00:00Z";
const FOREIGN: &str = "example.com/keep";
const MACHINE_FINALIZER: &str = "azuremachine.infrastructure.cluster.x-k8s.io";

fn object(
    kind: &str,
    namespace: &str,
    name: &str,
    finalizer: &str,
    owner: Option<(&str, &str)>,
    spec: Value,
) -> Value {
    let group = KINDS
        .iter()
        .find(|known| known.name == kind)
        .unwrap()
        .group
        .to_string();
    json!({
        "apiVersion": if group.is_empty() { "v1".to_owned() } else { format!("{group}/v1") },
        "kind": kind,
        "metadata": {
            "namespace": namespace, "name": name, "uid": format!("{kind}/{name}"), "creationTimestamp": CREATED,
            "finalizers": Vec::from_iter((!finalizer.is_empty()).then_some(finalizer)),
            "ownerReferences": Vec::from_iter(owner.map(|(kind, name)| json!({ "kind": kind, "name": name }))),
            "annotations": {}, "labels": {},
        },
        "spec": spec,
    })
}

/// A live cluster's objects, each before those that it waits for.
fn cluster(name: &str) -> Vec<Value> {
    let (home, infra_id) = (format!("clusters-{name}"), format!("{name}-x7k2p"));
    let azure = json!({ "subscriptionID": "s", "resourceGroup": format!("{name}-{infra_id}") });
    let spec = json!({ "infraID": infra_id, "platform": { "type": "Azure", "azure": azure } });
    let machine = json!({ "infrastructureRef": { "kind": "AzureMachine", "name": "m" }, "failureDomain": "1" });
    let mut objects = vec![
        object(
            "HostedCluster",
            "clusters",
            name,
            finalizer::HYPERSHIFT,
            None,
            spec.clone(),
        ),
        object(
            "NodePool",
            "clusters",
            name,
            finalizer::HYPERSHIFT,
            Some(("HostedCluster", name)),
            json!({ "clusterName": name }),
        ),
        object(
            "Namespace",
            "",
            &home,
            "",
            None,
            json!({ "finalizers": ["kubernetes"] }),
        ),
        object(
            "Cluster",
            &home,
            &infra_id,
            "cluster.cluster.x-k8s.io",
            None,
            json!({}),
        ),
        object("AzureCluster", &home, name, "", None, json!({})),
        object(
            "HostedControlPlane",
            &home,
            name,
            finalizer::HYPERSHIFT,
            None,
            spec,
        ),
        object(
            "MachineDeployment",
            &home,
            "d",
            "cluster.x-k8s.io/machinedeployment",
            None,
            json!({}),
        ),
        object(
            "MachineSet",
            &home,
            "s",
            "cluster.x-k8s.io/machineset",
            Some(("MachineDeployment", "d")),
            json!({}),
        ),
        object(
            "Machine",
            &home,
            "m",
            "machine.cluster.x-k8s.io",
            Some(("MachineSet", "s")),
            machine,
        ),
        object(
            "AzureMachine",
            &home,
            "m",
            MACHINE_FINALIZER,
            Some(("Machine", "m")),
            json!({}),
        ),
    ];
    objects[2]["metadata"]["labels"][names::CONTROL_PLANE_NAMESPACE] = json!("true");
    objects[5]["metadata"]["annotations"][names::CLUSTER] = json!(format!("clusters/{name}"));
    for worker in &mut objects[6..] {
        worker["metadata"]["annotations"][names::NODE_POOL] = json!(format!("clusters/{name}"));
    }
    for workload in [
        names::PROVIDER,
        names::CLUSTER_API,
        names::CONTROL_PLANE_OPERATOR,
        names::GUEST_API,
    ] {
        let gate =
            Vec::from_iter((workload == names::PROVIDER).then(|| json!({ "name": names::PROBER })));
        let spec = json!({ "replicas": 1, "template": { "spec": { "initContainers": gate } } });
        objects.push(object("Deployment", &home, workload.name, "", None, spec));
        objects.last_mut().unwrap()["status"] = json!({ "availableReplicas": 1 });
    }
    objects
}

#[derive(Debug, Clone)]
struct World {
    objects: Vec<Value>,
    policy: Policy,
    /// What the cloud has said of each guarded resource, in turn.
    answers: Vec<Option<Verdict>>,
    has_credentials: bool,
    seconds_deleting: i64,
}

impl World {
    /// The guest API is dead, the provider gated, and the deletion has reached the AzureMachine.
    fn deadlocked() -> Self {
        let mut world = Self {
            objects: cluster("demo"),
            policy: Policy {
                ceiling: Rung::Finish,
                grace: SignedDuration::from_mins(10),
                override_hold: false,
                skip_drain: false,
                orphan_after: None,
                destroy: None,
            },
            answers: Vec::new(),
            has_credentials: true,
            seconds_deleting: 5,
        };
        for at in [0, 1, 3, 6, 7, 8, 9] {
            world.objects[at]["metadata"]["deletionTimestamp"] = json!(DELETED);
        }
        for name in [names::PROVIDER.name, names::GUEST_API.name] {
            world.edit("Deployment", name)["status"] = json!({});
        }
        world
    }

    fn edit(&mut self, kind: &str, name: &str) -> &mut Value {
        self.objects
            .iter_mut()
            .find(|o| o["kind"] == kind && o["metadata"]["name"] == name)
            .unwrap()
    }

    fn with<T>(&self, look: impl FnOnce(&Situation, &[Resource], Result<Plan, Refusal>) -> T) -> T {
        let parse = |value: &Value| Object::from_json(value).unwrap();
        let identity: Identity = parse(&cluster("demo")[0]).identity().unwrap().clone();
        let mut inventory = Inventory::default();
        KINDS
            .iter()
            .for_each(|kind| inventory.set_coverage(kind.clone(), Coverage::Complete));
        self.objects
            .iter()
            .chain(&cluster("demo2"))
            .for_each(|value| drop(inventory.insert(parse(value))));

        let deleted: Timestamp = DELETED.parse().unwrap();
        let now = deleted + SignedDuration::from_secs(self.seconds_deleting);
        let view = View::new(&inventory, &identity);
        let mut record = Record::open(identity.clone(), deleted);
        record.observe(&view, self.has_credentials, now);
        let (guarded, mut findings) = (all_guarded(&view), Findings::default());
        findings.looked(
            crate::azure::home(&identity).unwrap().id,
            Verdict::Deletable,
        );
        for (resource, answer) in guarded.iter().zip(&self.answers) {
            answer
                .iter()
                .for_each(|verdict| findings.tried(resource.id.clone(), verdict.clone(), now));
        }
        let situation = Situation {
            view: &view,
            policy: &self.policy,
            clock: Clock {
                now,
                stall_after: SignedDuration::from_mins(2),
                watch: None,
            },
            receipt: Some(&Receipt::for_stored(record)),
            findings: &findings,
            no_cloud: (!self.has_credentials).then_some("no credentials"),
            chores_done: &BTreeSet::from([Chore::OperatorLeftovers]),
        };
        let planned =
            refusal(&view, &self.policy, None, now).map_or_else(|| Ok(plan(&situation)), Err);
        look(&situation, &guarded, planned)
    }

    fn steps(&self) -> Vec<String> {
        self.with(|_, _, planned| match planned {
            Ok(Plan::Steps(steps)) => steps
                .iter()
                .map(|step| format!("{}: {}", step.rung, step.summary))
                .collect(),
            other => vec![format!("{other:?}")],
        })
    }
}

const WAITS: [&str; 1] = ["Wait: wait for capi-provider to release AzureMachine m"];

fn absent() -> Option<Verdict> {
    Some(Verdict::Absent(Absence::assumed()))
}

fn unknown() -> Option<Verdict> {
    Some(Verdict::Unknown("403".into()))
}

#[test]
fn evidence_beats_the_timer() {
    assert_eq!(
        World::deadlocked().steps(),
        ["Finish: delete VM m, disk m_OSDisk, NIC m-nic"]
    );
}

#[test]
fn a_healthy_provider_is_waited_for_until_it_stalls() {
    let mut world = World::deadlocked();
    for name in [names::PROVIDER.name, names::GUEST_API.name] {
        world.edit("Deployment", name)["status"] = json!({ "availableReplicas": 1 });
    }
    world.seconds_deleting = 119;
    assert_eq!(world.steps(), WAITS);
    world.seconds_deleting = 120;
    assert_eq!(world.steps(), World::deadlocked().steps());
}

#[test]
fn a_machine_is_released_only_when_every_resource_is_proved_absent() {
    let mut world = World::deadlocked();
    world.answers = vec![absent(); 3];
    assert_eq!(
        world.steps(),
        [format!(
            "Finish: release AzureMachine m from {MACHINE_FINALIZER}"
        )]
    );
    for doubtful in 0..3 {
        world.answers = vec![absent(); 3];
        world.answers[doubtful] = unknown();
        assert_eq!(world.steps(), WAITS);
    }
}

#[test]
fn force_comes_after_the_grace_period_and_after_finish_has_tried() {
    let mut world = World::deadlocked();
    world.policy.ceiling = Rung::Force;
    world.seconds_deleting = 600;
    assert_eq!(world.steps(), World::deadlocked().steps());
    world.answers = vec![unknown(); 3];
    assert_eq!(
        world.steps(),
        [format!(
            "Force: strip {MACHINE_FINALIZER} from AzureMachine m"
        )]
    );
    world.seconds_deleting = 599;
    assert_eq!(world.steps(), WAITS);
}

#[test]
fn a_pause_that_has_run_out_is_no_hold() {
    for (until, holds) in [
        ("true", true),
        ("2026-01-03T00:00:00Z", true),
        ("garbled", true),
        ("False", false),
        (CREATED, false),
    ] {
        let mut world = World::deadlocked();
        world.objects[0]["spec"]["pausedUntil"] = json!(until);
        assert_eq!(
            world.with(|_, _, planned| matches!(planned, Err(Refusal::Held(_)))),
            holds,
            "{until}"
        );
    }
}

#[test]
fn two_clusters_with_one_control_plane_namespace_are_both_left_alone() {
    let mut world = World::deadlocked();
    world.edit("HostedControlPlane", "demo")["metadata"]["annotations"][names::CLUSTER] =
        json!("other/cluster");
    assert!(world.with(|_, _, planned| matches!(planned, Err(Refusal::SharedNamespace(_)))));
}

#[test]
fn a_namespace_with_another_infra_id_is_not_that_of_the_cluster_that_has_gone() {
    let mut world = World::deadlocked();
    world.objects.remove(0);
    assert_ne!(world.steps(), ["Ok(Done)"]);
    world.edit("HostedControlPlane", "demo")["spec"]["infraID"] = json!("demo-newer");
    assert_eq!(world.steps(), ["Ok(Done)"]);
}

#[test]
fn the_gate_is_lifted_for_a_managed_identity_but_not_for_a_twin() {
    let mut world = World::deadlocked();
    world.objects[0]["spec"]["platform"]["azure"]["azureAuthenticationConfig"] =
        json!({ "managedIdentities": {} });
    assert_eq!(
        world.steps(),
        ["Repair: lift the availability-prober gate from Deployment capi-provider"]
    );
    let mut twin = cluster("twin").remove(0);
    twin["spec"]["infraID"] = json!("demo-x7k2p");
    world.objects.push(twin);
    assert!(
        world.steps()[0].starts_with("Finish: delete VM"),
        "where the proof of ownership refuses it"
    );
}

#[test]
fn a_guest_whose_control_plane_went_unseen_is_still_searched_for() {
    let mut world = World::deadlocked();
    world.objects[0]["metadata"]["annotations"][names::CLEANUP_CLOUD_RESOURCES] = json!("true");
    world.objects.truncate(1);
    assert!(
        world
            .steps()
            .iter()
            .any(|step| step.contains("the guest's load balancers")),
        "{:?}",
        world.steps()
    );
}

#[test]
fn a_young_resource_needs_two_not_founds_a_second_apart() {
    let born: Timestamp = CREATED.parse().unwrap();
    let proves = |since, first: i64, last: i64| {
        let resource = Resource {
            id: crate::resource::CloudId::Opaque("x".into()),
            role: Role::Vm,
            holder: String::new(),
            since,
            found_through: None,
        };
        let at = |millis| born + SignedDuration::from_millis(millis);
        Absence::from_not_founds(&resource, at(first), at(last)).is_some()
    };
    assert!(!proves(Some(born), 5_000, 5_999) && proves(Some(born), 5_000, 6_000));
    assert!(!proves(Some(born), 599_999, 599_999) && proves(Some(born), 600_000, 600_000));
    assert!(
        !proves(None, 600_000, 600_000),
        "an unknown age counts as young"
    );
}

fn worlds() -> impl Strategy<Value = World> {
    let fate = (
        prop::bool::weighted(0.75),
        prop::bool::weighted(0.7),
        prop::bool::weighted(0.1),
        any::<bool>(),
    );
    let answer = prop::sample::select(vec![
        None,
        absent(),
        absent(),
        unknown(),
        Some(Verdict::Present("locked".into())),
    ]);
    let ceiling = prop::sample::select(vec![Rung::Wait, Rung::Repair, Rung::Finish, Rung::Force]);
    let seconds = prop::sample::select(vec![5, 300, 100_000]);
    let fates = prop::collection::vec(fate, cluster("demo").len());
    (
        fates,
        prop::collection::vec(answer, 4),
        ceiling,
        any::<bool>(),
        seconds,
    )
        .prop_map(
            |(fates, answers, ceiling, has_credentials, seconds_deleting)| {
                let mut objects = Vec::new();
                for (mut object, (exists, deleting, foreign, available)) in
                    cluster("demo").into_iter().zip(fates)
                {
                    if object["kind"] == "Deployment" {
                        object["status"] = json!({ "availableReplicas": u8::from(available) });
                    } else if deleting {
                        object["metadata"]["deletionTimestamp"] = json!(DELETED);
                    }
                    object["metadata"]["finalizers"]
                        .as_array_mut()
                        .unwrap()
                        .extend(foreign.then(|| json!(FOREIGN)));
                    objects.extend(exists.then_some(object));
                }
                let policy = Policy {
                    ceiling,
                    ..World::deadlocked().policy
                };
                World {
                    objects,
                    policy,
                    answers,
                    has_credentials,
                    seconds_deleting,
                }
            },
        )
}

/// What must have gone before an object of this layer loses a finalizer.
fn below(layer: Layer) -> &'static [Layer] {
    use Layer::*;
    match layer {
        HostedCluster => &[
            NodePool,
            Namespace,
            CapiCluster,
            ControlPlane,
            MachineDeployment,
            MachineSet,
            Machine,
            ProviderMachine,
        ],
        CapiCluster => &[
            ControlPlane,
            MachineDeployment,
            MachineSet,
            Machine,
            ProviderMachine,
        ],
        NodePool | ControlPlane => &[MachineDeployment, MachineSet, Machine, ProviderMachine],
        MachineDeployment => &[MachineSet],
        MachineSet => &[Machine],
        Machine => &[ProviderMachine],
        _ => &[],
    }
}

fn check(world: &World, situation: &Situation, guarded: &[Resource], step: &Step) {
    let view = situation.view;
    let forced = world.policy.ceiling == Rung::Force && world.seconds_deleting >= 600;
    let Some(action) = &step.action else { return };
    assert!(step.rung <= world.policy.ceiling && (step.rung < Rung::Force || forced));
    assert!(
        !view.is_live(),
        "nothing here is paused, so a live cluster needs nothing"
    );
    match action {
        Action::Settle(resources) => {
            assert!(
                world.has_credentials && resources.iter().all(|resource| !resource.role.is_group())
            );
            let names_machine = resources.iter().any(|resource| resource.role == Role::Vm);
            assert!(
                !names_machine
                    || view
                        .layer(Layer::ProviderMachine)
                        .iter()
                        .all(|machine| machine.is_deleting())
            );
        }
        Action::Write(object, change) => {
            assert!(
                object.home() == HOME || (object.namespace == "clusters" && object.name == "demo")
            );
            assert!(
                object.layer() != Layer::HostedCluster || object.is_deleting(),
                "it starts no deletion"
            );
            let Change::Release(release) = change else {
                return;
            };
            assert!(object.is_deleting() && (release.finalizer() != FOREIGN || forced));
            assert!(
                view.objects()
                    .all(|other| !below(object.layer()).contains(&other.layer()))
            );
            if release.finalizer() == MACHINE_FINALIZER {
                let is_absent = |resource: &Resource| {
                    situation.findings.verdict(&resource.id) == absent().as_ref()
                };
                let is_recorded = |resource: &Resource| {
                    situation
                        .receipt
                        .unwrap()
                        .record()
                        .entry(&resource.id)
                        .is_some()
                };
                assert!(
                    guarded
                        .iter()
                        .all(|resource| is_absent(resource) || (forced && is_recorded(resource)))
                );
            }
        }
        _ => {}
    }
}

proptest! {
    #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_world_gets_a_step_that_breaks_a_promise(world in worlds()) {
        world.with(|situation, guarded, planned| match planned {
            Ok(Plan::Steps(steps)) => {
                assert!(!steps.is_empty(), "a plan that neither ends nor waits for anything");
                steps.iter().for_each(|step| check(&world, situation, guarded, step));
            }
            Ok(Plan::Done) if !situation.view.is_live() => {
                assert!(situation.view.objects().all(|object| object.layer() == Layer::Deployment));
            }
            _ => {}
        });
    }
}
