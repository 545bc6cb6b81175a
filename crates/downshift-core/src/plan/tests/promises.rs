//! The promises hold in any world, however little sense it makes.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::objects::*;
use super::world::*;
use crate::cloud::Verdict;
use crate::model::Layer;
use crate::plan::{Action, Change, Plan, Rung, Situation, Step};
use crate::platform::all_guarded;
use crate::resource::{Resource, Role};

fn worlds() -> impl Strategy<Value = World> {
    let fate = (
        prop::bool::weighted(0.75),
        prop::bool::weighted(0.7),
        prop::bool::weighted(0.1),
        any::<bool>(),
    );
    let answer = prop::sample::select(vec![
        None,
        Some(absent()),
        Some(absent()),
        Some(unknown()),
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
                let mut world = live().up_to(ceiling).after(seconds_deleting);
                (world.objects, world.has_credentials) = (objects, has_credentials);
                for (resource, answer) in world.guarded().iter().zip(answers) {
                    if let Some(verdict) = answer {
                        world = world.tried(&[&resource.label()], verdict);
                    }
                }
                world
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

fn check(world: &World, situation: &Situation, step: &Step) {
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
            assert!(world.has_credentials && resources.iter().all(|resource| !resource.is_group()));
            let names_machine = resources.iter().any(|resource| resource.role == Role::VM);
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
                    situation.findings.verdict(&resource.id) == Some(&absent())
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
                    all_guarded(view)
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
        world.with(|situation| match planned(situation) {
            Ok(Plan::Steps(steps)) => {
                assert!(!steps.is_empty(), "a plan that neither ends nor waits for anything");
                steps.iter().for_each(|step| check(&world, situation, step));
            }
            Ok(Plan::Done) if !situation.view.is_live() => {
                assert!(situation.view.objects().all(|object| object.layer() == Layer::Deployment));
            }
            _ => {}
        });
    }
}
