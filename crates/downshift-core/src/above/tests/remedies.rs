use super::*;
use crate::plan::{Policy, Rung};

const FORCE: Policy = Policy {
    ceiling: Rung::Force,
    ..Policy::PLAIN
};

/// `exists` is the answer to every look-up.
fn plan_with(
    world: &World,
    policy: &Policy,
    is_named: bool,
    exists: Result<bool, String>,
) -> Remedies {
    world.first(|above| {
        let looked_up = above.to_look_up().into_iter();
        let sightings = Sightings {
            hooks: Some(exists.clone().map(drop)),
            objects: looked_up.map(|it| (it, exists.clone())).collect(),
        };
        let consent = Consent {
            policy,
            is_named,
            record: None,
            last_change: None,
        };
        above.remedies(&consent, &sightings)
    })
}

fn edits(remedies: &Remedies) -> Vec<(Rung, Edit)> {
    remedies
        .due
        .iter()
        .map(|it| (it.step().rung, it.edit()))
        .collect()
}

fn forced(objects: Vec<Value>) -> Remedies {
    plan_with(&World::live(objects), &FORCE, true, Ok(false))
}

#[track_caller]
fn assert_barred(remedies: &Remedies, words: &str) {
    let says_so = remedies
        .barred
        .iter()
        .any(|it| it.explained().contains(words));
    assert!(remedies.due.is_empty() && says_so, "{remedies:#?}");
}

fn hooked_but(at: usize, object: Value) -> Vec<Value> {
    let mut objects = hooked();
    objects[at] = object;
    objects
}

#[test]
fn a_live_clusters_hook_takes_force_its_name_and_the_grace_period() {
    let (world, release) = (
        World::live(hooked()),
        Edit::Release(names::HOSTING_PRE_DELETE[0]),
    );
    assert_barred(
        &plan_with(&world, &Policy::PLAIN, true, Ok(false)),
        "--force",
    );
    assert_barred(&plan_with(&world, &FORCE, false, Ok(false)), "its name");
    assert_eq!(edits(&forced(hooked())), [(Rung::Force, release)]);

    let patient = Policy {
        grace: SignedDuration::from_hours(9),
        ..FORCE
    };
    let early = plan_with(&world, &patient, true, Ok(false));
    assert_eq!((early.due.len(), early.later.len()), (0, 1));

    let going = World::live(hooked_but(0, hosted_cluster().deleting()));
    let plain = plan_with(&going, &Policy::PLAIN, false, Ok(false));
    assert_eq!(edits(&plain), [(Rung::Finish, release)]);
}

#[test]
fn a_hook_is_passed_only_once_it_has_failed_and_both_objects_are_deleting() {
    for (at, object) in [
        (1, managed_cluster("demo")),
        (
            2,
            held_add_on().with("metadata|deletionTimestamp", Value::Null),
        ),
        (
            2,
            held_add_on().with("metadata|deletionTimestamp", JUST_NOW),
        ),
        (2, held_add_on().with("status", json!({}))),
        (3, hook(json!({"phase": "Running"}))),
        (3, hook(json!({"phase": "Succeeded"}))),
    ] {
        assert_eq!(
            edits(&forced(hooked_but(at, object.clone()))),
            [],
            "{object:#}"
        );
    }
}

#[test]
fn force_goes_past_no_protection_hold_twin_or_namesake() {
    let protect = "metadata|annotations|downshift/protect";
    let other = || {
        hosted_cluster()
            .with("metadata|namespace", "zoo")
            .with("metadata|uid", "2")
    };
    let hosting = format!("metadata|annotations|{}", names::HOSTING_CLUSTER[0]);
    let twin = other().with("metadata|name", "twin");
    for (objects, words) in [
        (
            hooked_but(0, hosted_cluster().with(protect, "true")),
            "protected",
        ),
        (
            hooked_but(2, held_add_on().with(protect, "true")),
            "protected",
        ),
        (
            hooked_but(0, hosted_cluster().with("spec|pausedUntil", "true")),
            "pausedUntil",
        ),
        (
            hooked_but(2, held_add_on().with(&hosting, "far")),
            "this management cluster",
        ),
        (
            [hooked(), vec![other().with("spec|infraID", "y")]].concat(),
            "zoo/demo",
        ),
        ([hooked(), vec![twin]].concat(), "same infraID"),
    ] {
        assert_barred(&forced(objects), words);
    }
}

#[test]
fn nothing_is_done_while_anything_cannot_be_read() {
    for tier in Tier::LISTED {
        let mut world = World::live(hooked());
        let forbidden = Coverage::Partial("forbidden".to_owned());
        world.evidence.above.set_coverage(tier, forbidden);
        assert_barred(&plan_with(&world, &FORCE, true, Ok(false)), "forbidden");
    }
    let unread = plan_with(
        &World::live(hooked()),
        &FORCE,
        true,
        Err("timeout".to_owned()),
    );
    assert_barred(&unread, "cannot read its hook");
    assert_barred(
        &plan_with(&World::saved(hooked()), &FORCE, true, Ok(false)),
        "cannot read",
    );
}

#[test]
fn a_klusterlet_is_released_only_once_its_cluster_is_going_or_gone() {
    let release = [(Rung::Finish, Edit::Release(names::HOSTED_CLEANUP))];
    let stuck = || klusterlet().deleting();
    assert_eq!(edits(&forced(vec![hosted_cluster(), stuck()])), []);
    assert_eq!(
        edits(&forced(vec![hosted_cluster().deleting(), stuck()])),
        release
    );
    assert_eq!(edits(&forced(vec![stuck()])), release);
    assert_eq!(edits(&forced(vec![klusterlet()])), []);
}

#[test]
fn a_work_is_never_released_over_what_it_applied() {
    let secret = object(Kind::new("", "Secret"), "clusters", "pull");
    let main = || work("main", vec![hosted_cluster(), secret.clone()]).deleting();
    let world = World::live(vec![main()]);
    assert_barred(&plan_with(&world, &FORCE, true, Ok(true)), "remains");
    assert_barred(
        &plan_with(&world, &FORCE, true, Err("403".to_owned())),
        "cannot tell",
    );
    assert_barred(
        &forced(vec![hosted_cluster().deleting(), main()]),
        "remains",
    );
    assert_eq!(edits(&forced(vec![main(), applied("main", vec![])])), []);
    let in_guest = work("any", vec![])
        .with("metadata|namespace", "demo")
        .deleting();
    assert_eq!(
        edits(&forced(vec![hosted_cluster().deleting(), in_guest])),
        []
    );
    assert_eq!(
        edits(&forced(vec![main()])),
        [(Rung::Finish, Edit::Release(names::WORK_CLEANUP))]
    );
}

#[test]
fn a_work_that_has_moved_does_not_make_its_new_home_ours() {
    let moved = work("main", vec![hosted_cluster()]).with("metadata|namespace", "far");
    let others = ["a", "b"]
        .into_iter()
        .flat_map(|it| [work(it, vec![]), applied(it, vec![])]);
    let theirs = work("demo-hosted-kubeconfig", vec![]).with("metadata|namespace", "far");
    let objects = [
        hosted_cluster().deleting(),
        moved,
        applied("main", vec![]),
        theirs.deleting(),
    ];
    assert_eq!(
        edits(&forced(objects.into_iter().chain(others).collect())),
        []
    );
}

#[test]
fn only_an_add_ons_own_work_is_deleted_and_only_after_the_add_on() {
    let hosting = |manifests| work("addon-policy-deploy-hosting-demo-0", manifests);
    let going = || hosted_cluster().deleting();
    let deleted = [(Rung::Finish, Edit::Delete)];
    assert_eq!(edits(&forced(vec![going(), hosting(vec![])])), deleted);
    let add_on = object(Tier::AddOn.kind(), "demo", "policy");
    assert_eq!(edits(&forced(vec![going(), hosting(vec![]), add_on])), []);
    assert_eq!(
        edits(&forced(vec![
            going(),
            hosting(vec![]),
            managed_cluster("demo")
        ])),
        []
    );
    for manifest in [hosted_cluster(), object(Kind::NAMESPACE, "", "customers")] {
        assert_barred(
            &forced(vec![going(), hosting(vec![manifest])]),
            "not an add-on's",
        );
    }
    let live = World::live(vec![
        hosted_cluster(),
        managed_cluster("demo").deleting(),
        hosting(vec![]),
    ]);
    assert_barred(
        &plan_with(&live, &Policy::PLAIN, true, Ok(false)),
        "--force",
    );
}

#[test]
fn what_no_hosted_cluster_answers_to_may_be_a_live_ones_and_takes_force() {
    let untraced = World::live(vec![klusterlet().deleting()]);
    assert_barred(
        &plan_with(&untraced, &Policy::PLAIN, true, Ok(false)),
        "--force",
    );
}

#[test]
fn the_work_of_a_strangers_live_add_on_is_not_deleted_with_a_namesake() {
    let via = format!("metadata|annotations|{}", names::CREATED_VIA);
    let objects = vec![
        hosted_cluster().deleting(),
        managed_cluster("demo").with(&via, "hive"),
        object(Tier::AddOn.kind(), "demo", "policy"),
        work("addon-policy-deploy-hosting-demo-0", vec![]),
    ];
    assert_eq!(edits(&forced(objects)), []);
}

#[test]
fn a_held_cluster_that_has_gone_bars_what_is_above_its_namesake() {
    let held = |namespace, name, infra_id: &str| Identity {
        infra_id: infra_id.to_owned(),
        ..Identity::named(crate::model::ClusterName::new(namespace, name))
    };
    let why = |objects, held: Identity| {
        World::live(objects).first(|it| it.held_namesake(std::slice::from_ref(&held)))
    };
    let going = || vec![hosted_cluster().deleting(), klusterlet().deleting()];
    let barred = |name| {
        Some(format!(
            "the hub's objects may be those of {name}, which is held"
        ))
    };
    assert_eq!(why(going(), held("zoo", "demo", "y")), barred("zoo/demo"));
    assert_eq!(why(going(), held("zoo", "old", "demo")), barred("zoo/old"));
    assert_eq!(why(going(), held("zoo", "demo2", "")), None);
    // Its own hold is for --override-hold to lift, unless nothing shows that it is its own.
    assert_eq!(why(going(), held("clusters", "demo", "demo-x")), None);
    assert_eq!(
        why(
            vec![klusterlet().deleting()],
            held("clusters", "demo", "demo-x")
        ),
        barred("clusters/demo")
    );
}
