use super::*;
use crate::diagnosis::CauseCode::*;

#[test]
fn a_deletion_that_has_just_begun_above_is_neither_live_nor_stuck() {
    let top = managed_cluster("demo").with("metadata|deletionTimestamp", JUST_NOW);
    let world = World::live(vec![hosted_cluster(), top]);
    assert_eq!((world.state(), world.codes()), (State::Deleting, vec![]));
}

#[test]
fn removing_one_add_on_or_one_pool_is_no_deletion_of_the_cluster() {
    let cluster = hosted_cluster().with("metadata|labels", json!({names::SERVICE_ID: ID}));
    let pool = work(&format!("{ID}-workers"), vec![]).deleting();
    let objects = vec![
        cluster,
        managed_cluster("demo"),
        held_add_on(),
        failed_hook(),
        pool,
    ];
    assert_eq!(World::live(objects).state(), State::Live);
}

#[test]
fn a_work_that_orphans_or_only_reads_the_cluster_does_not_delete_it() {
    let config =
        json!([{"resourceIdentifier": its_entry(), "updateStrategy": {"type": "ReadOnly"}}]);
    let rules = json!({"propagationPolicy": "SelectivelyOrphan", "selectivelyOrphans": {"orphaningRules": [its_entry()]}});
    for (path, value, state) in [
        (
            "spec|deleteOption|propagationPolicy",
            json!("Orphan"),
            State::Live,
        ),
        ("spec|deleteOption", rules, State::Live),
        ("spec|manifestConfigs", config, State::Live),
        (
            "spec|deleteOption|propagationPolicy",
            json!("Foreground"),
            State::Stuck,
        ),
    ] {
        let main = work("main", vec![hosted_cluster()])
            .with(path, value)
            .deleting();
        assert_eq!(
            World::live(vec![hosted_cluster(), main]).state(),
            state,
            "{path}"
        );
    }
}

#[test]
fn works_that_wait_for_a_deleting_cluster_are_no_cause() {
    let main = work("main", vec![hosted_cluster()]).deleting();
    let main = main.saying("Deleting", "True", "ManifestWork is being deleted");
    let below = applied("main", vec![its_entry()]).deleting();
    let world = World::live(vec![hosted_cluster().deleting(), main, below]);
    assert_eq!(world.codes(), []);
    let chain = world.first(|it| it.chain(&[]));
    assert_eq!(chain[0].children[0].children[0].state.kind, "HostedCluster");
}

#[test]
fn each_layer_has_its_cause() {
    let (cluster, top) = (hosted_cluster, || managed_cluster("demo").deleting());
    let main = || work("main", vec![cluster()]);
    let secret = json!({"resource": "secrets", "namespace": "clusters", "name": "pull"});
    let hosting = work("addon-policy-deploy-hosting-demo-0", vec![]);
    let unstarted = held_add_on().with("status", json!({}));
    let running = hook(json!({"phase": "Running"}));
    let failing = application().deleting().with(
        "status|conditions",
        json!([{"type": "DeletionError", "message": "no"}]),
    );
    let foreign = top().with("metadata|finalizers", vec!["example.test/keep"]);
    let returned = main().with("metadata|creationTimestamp", JUST_NOW);
    for (objects, code) in [
        (hooked(), AddOnHookBlocked),
        (
            vec![cluster(), top(), held_add_on(), running],
            AddOnHookBlocked,
        ),
        (vec![cluster(), top(), unstarted], FleetControllerDown),
        (vec![cluster(), top()], FleetControllerDown),
        (vec![cluster(), foreign], ForeignFinalizer),
        (
            vec![cluster(), top().saying("Deleting", "False", "remaning")],
            DetachBlocked,
        ),
        (vec![cluster(), top(), hosting], LeftBehind),
        (
            vec![cluster(), top(), klusterlet().deleting()],
            KlusterletCleanupBlocked,
        ),
        (
            vec![
                cluster(),
                main().deleting(),
                applied("main", vec![its_entry()]),
            ],
            FleetControllerDown,
        ),
        (
            vec![cluster(), applied("main", vec![its_entry()]).deleting()],
            FleetControllerDown,
        ),
        (
            vec![main().deleting(), applied("main", vec![secret]).deleting()],
            AppliedResourceRemaining,
        ),
        (vec![cluster().deleting(), returned], WorkRecreated),
        (vec![cluster(), failing], ApplicationDeletionBlocked),
        (
            vec![cluster(), application().deleting()],
            FleetControllerDown,
        ),
    ] {
        let world = World::live(objects.clone());
        assert_eq!(
            (world.state(), world.codes()),
            (State::Stuck, vec![code]),
            "{objects:#?}"
        );
        let causes = world.first(|it| it.causes());
        assert!(
            !causes[0].is_forced() && causes[0].command.is_some(),
            "{causes:#?}"
        );
    }
}

#[test]
fn a_partial_file_still_shows_the_deletion() {
    let [cluster, top, add_on, pod] = hooked().try_into().unwrap();
    for (objects, code) in [
        (vec![cluster.clone(), top], DetachBlocked),
        (vec![cluster.clone(), add_on.clone()], AddOnHookBlocked),
        (vec![cluster, pod], AddOnHookBlocked),
        (vec![add_on], AddOnHookBlocked),
    ] {
        let world = World::saved(objects);
        assert_eq!((world.state(), world.codes()), (State::Stuck, vec![code]));
    }
}

#[test]
fn a_file_of_healthy_works_alone_shows_nothing_wrong() {
    let names = [
        "demo-hosted-klusterlet",
        "addon-policy-deploy-hosting-demo-0",
    ];
    let world = World::saved(names.map(|it| work(it, vec![])).into());
    assert_eq!((world.state(), world.codes()), (State::Live, vec![]));
}

#[test]
fn a_cluster_that_is_being_created_is_not_left_behind() {
    let left = work(&format!("{ID}-00-hcp-namespaces"), vec![]);
    let young = left.clone().with("metadata|creationTimestamp", JUST_NOW);
    assert_eq!(World::live(vec![young]).codes(), []);
    assert_eq!(World::live(vec![left]).codes(), [LeftBehind]);
}

#[test]
fn an_applied_work_without_its_work_asks_for_the_hub() {
    let world = World::live(vec![
        hosted_cluster().deleting(),
        applied("main", vec![its_entry()]),
    ]);
    assert!(world.first(|it| it.diagnose().gaps[0].contains("--hub-context")));
}

#[test]
fn commands_name_a_separate_hub_and_never_force_a_protected_cluster() {
    let mut world = World::live(vec![hosted_cluster(), managed_cluster("demo").deleting()]);
    world.evidence.above.hub = Some("hub".to_owned());
    let command = world.first(|it| it.causes().remove(0).command.unwrap());
    assert!(
        command.starts_with("kubectl --context hub get"),
        "{command}"
    );

    let mut objects = hooked();
    objects[0] = hosted_cluster().with("metadata|labels|downshift/protect", "true");
    let next_step = World::live(objects).first(|it| it.causes().remove(0).next_step);
    assert!(!next_step.contains("--force"), "{next_step}");
}

#[test]
fn a_hook_that_once_fitted_no_node_has_not_failed() {
    let because = |at| {
        let event = object(Kind::new("", "Event"), "klusterlet-demo", "e")
            .with(
                "involvedObject",
                json!({"kind": "Pod", "namespace": "klusterlet-demo", "name": "policy-uninstall"}),
            )
            .with("type", "Warning")
            .with("reason", "FailedScheduling")
            .with("lastTimestamp", at);
        let mut objects = hooked();
        objects[3] = hook(json!({"phase": "Running"}));
        objects.push(event);
        World::live(objects).first(|it| it.causes().remove(0).detail)
    };
    assert!(because(JUST_NOW).ends_with("fits no node"));
    assert!(because(EARLIER).ends_with("is still running"));
}
