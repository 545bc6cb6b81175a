//! Deletions that stick above the HostedCluster. The numbered scenarios are those of
//! `docs/ops/cleanup-stuck-cluster-deletion.md` in Azure/ARO-HCP.

use std::path::PathBuf;

use downshift_lab::emulator::{ArmError, When};
use downshift_lab::{
    ClusterSpec, Fault, Hub, Incident, Kind, Managed, Object, Outcome, Ref, Scene, WORK_SECRET,
    wait_until,
};
use serde_json::{Value, json};

use crate::downshift;
use crate::support::{DAY, assert_nothing_changed, assert_refused, destroy, downshift_with, part};

const SOON: &str = "--azure-creds {creds} --stall-after 2s";

fn spec(name: &str) -> ClusterSpec {
    ClusterSpec::new(name).machines(1)
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
    assert!(!text.contains(WORK_SECRET), "{text}");
}

fn explain(scene: &Scene, word: &str) -> Value {
    let outcome = downshift(scene).run(&format!("explain {word} --stall-after 0s -o json"));
    assert_says(&outcome.assert_code(0).stdout, &[]);
    outcome.json()["clusters"][0].take()
}

#[track_caller]
pub fn assert_stuck(cluster: &Value, code: &str) {
    let verdict = (cluster.text("/state"), cluster.text("/causes/0/code"));
    assert_eq!(verdict, ("Stuck", code), "{cluster:#}");
}

#[track_caller]
fn assert_all_gone(scene: &Scene, outcome: &Outcome, targets: &[&Managed]) {
    let report = Hub::audit(&downshift(scene), outcome.assert_code(0), targets);
    assert!(
        report.is_clean() && report.gone == targets.len(),
        "{report}\n{outcome}"
    );
    for target in targets {
        assert_eq!(target.remains(), [], "{outcome}");
    }
}

fn await_hooks(scene: &Scene, managed: &Managed) {
    for Ref {
        namespace, name, ..
    } in managed.add_ons()
    {
        let pod = Ref::new(
            Kind::POD,
            format!("klusterlet-{namespace}"),
            format!("{name}-uninstall"),
        );
        scene.wait_for(&pod, |it| it["status"]["phase"] == "Running");
    }
}

fn rule(kinds: &[Kind], verbs: &[&str]) -> Value {
    let groups = Vec::from_iter(kinds.iter().map(|it| it.group));
    let plurals = Vec::from_iter(kinds.iter().map(|it| it.plural));
    json!({"apiGroups": groups, "resources": plurals, "verbs": verbs})
}

/// A kubeconfig with every right to a HostedCluster and what is below it, and with `more` rules.
fn rights_below_and(scene: &Scene, more: Value) -> PathBuf {
    let groups = [
        "",
        "apps",
        "batch",
        "rbac.authorization.k8s.io",
        "hypershift.openshift.io",
        "cluster.x-k8s.io",
        "infrastructure.cluster.x-k8s.io",
        "capi-provider.agent-install.openshift.io",
        "openstack.k-orc.cloud",
    ];
    let below = json!({"apiGroups": groups, "resources": ["*"], "verbs": ["*"]});
    scene.limited_kubeconfig([more.items(""), &[below]].concat().into())
}

/// Scenario 6.
#[test]
fn failed_hooks_hold_a_live_looking_cluster_until_it_is_named_and_forced() {
    let hub = Hub::shared();
    let scene = hub.scene();
    let [stuck, bystander] = ["hooked", "detaching"].map(|it| hub.adopt(scene.create(spec(it))));
    for managed in [&stuck, &bystander] {
        managed.suffer(Fault::HookRefused);
    }
    stuck.uninstall();
    scene.delete(&bystander.managed_cluster());
    await_hooks(&scene, &stuck);
    await_hooks(&scene, &bystander);

    let product = downshift(&scene);
    let status = product.run("status -n {ns} --stall-after 0s -o json");
    assert_stuck(&part(&status, "hooked"), "AddOnHookBlocked");
    let lists = scene.requests().into_iter().filter(|it| it.verb == "list");
    assert_eq!(
        lists.filter(|it| it.group.contains("open-cluster")).count(),
        5
    );
    assert_says(
        &product.run(&format!("explain {}", stuck.id)).stdout,
        &[
            "ManagedClusterAddOn",
            "-uninstall",
            "is forbidden",
            "plain detach",
            "Clusters Service",
        ],
    );

    let unforced = product.run(&format!("unstick hooked -n {{ns}} {SOON}"));
    assert_says(&unforced.assert_code(1).stdout, &["its name and --force"]);
    let force = format!("-n {{ns}} {SOON} --force --cluster-grace-period 2s");
    let all = product.run(&format!("unstick --all {force}"));
    assert_says(&all.assert_code(0).stdout, &["AddOnHookBlocked", "name it"]);
    let cluster = stuck.cluster.hosted_cluster();
    for (mark, undo, words) in [
        (
            json!({"metadata": {"labels": {"downshift/protect": "true"}}}),
            json!({"metadata": {"labels": {"downshift/protect": null}}}),
            "protected",
        ),
        (
            json!({"spec": {"pausedUntil": "true"}}),
            json!({"spec": {"pausedUntil": null}}),
            "pausedUntil",
        ),
    ] {
        scene.patch(&cluster, mark);
        let refused = product.run(&format!("unstick hooked {force}"));
        assert_says(&refused.assert_code(2).stderr, &[words]);
        scene.patch(&cluster, undo);
    }
    let (azure, vm) = (scene.azure(), &stuck.cluster.machines[0].vm);
    azure.rewrite(vm, |it| it.tag("DO-NOT-DELETE", ""));
    let barred = product.run(&format!("unstick hooked {force}"));
    assert_says(&barred.assert_code(1).stdout, &["would delete VM"]);
    azure.rewrite(vm, |it| it.without_tag("DO-NOT-DELETE"));
    let outage = azure.inject(When::list("/resources"), ArmError::UnknownNotFound);
    let barred = product.run(&format!("unstick hooked {force}"));
    assert_says(&barred.assert_code(1).stdout, &["--override-hold goes on"]);
    outage.lift();
    let limited = product.kubeconfig(&rights_below_and(&scene, json!([])));
    assert_says(
        &limited.run("status -n {ns}").assert_code(0).stdout,
        &["Live", "cannot see every ManagedCluster"],
    );
    let blind = limited.run(&format!("unstick hooked {force}"));
    assert_says(
        &blind.assert_code(2).stderr,
        &["nothing is done above", "not being deleted"],
    );
    let plan = product.run(&format!("unstick hooked {force} --dry-run -o json"));
    assert_eq!(part(&plan, "hooked")["steps"][0]["rung"], "Force", "{plan}");
    assert_nothing_changed(&scene);

    // From another management cluster the same hub is read, and nothing shows it to be this one's.
    let far = Scene::new();
    let key = "cluster.open-cluster-management.io/managedcluster-name";
    let _namesake = far.create(spec("far").pools(0).annotation(key, &stuck.id));
    let apart = downshift_with(&far, &scene);
    let alone = apart.run("status -n {ns} -o json");
    assert_eq!(part(&alone, "far")["state"], "Live");
    assert!(
        !far.requests()
            .iter()
            .any(|it| it.uri.contains("open-cluster"))
    );
    let seen = apart.run("explain far -n {ns} --context lab --hub-context far --stall-after 0s");
    assert_says(
        &seen.stdout,
        &[
            "AddOnHookBlocked",
            "--hub-context far --force --context lab",
        ],
    );
    let doubted = apart.run("unstick far -n {ns} --hub-context far --force --stall-after 0s");
    assert_says(
        &doubted.assert_code(1).stdout,
        &["nothing shows that it is for this management cluster"],
    );
    assert_refused(&apart.run("status --hub-context lab"), &["--hub-context"]);
    assert_nothing_changed(&scene);

    let outcome = product.run("unstick hooked -n {ns} --azure-creds {creds} --force --cluster-grace-period 5s --stall-after 10s -o json");
    assert_all_gone(&scene, &outcome, &[&stuck]);
    let summary = part(&outcome, "hooked");
    let stripped = summary.items("/thirdPartyFinalizers").len();
    assert_eq!((summary.text("/rung"), stripped), ("Force", 2), "{outcome}");
    assert!(summary.items("/above").len() > stripped, "{outcome}");
    assert!(bystander.add_ons().iter().all(|it| scene.exists(it)));
    let history = product.run("history hooked").stdout;
    assert_says(&history, &["AddOnHookBlocked", "hooks removed: 2"]);
    assert_eq!(history.matches("Began").count(), 1, "{history}");
}

/// Scenarios 1, 4 and 5, and the same under Argo CD.
#[test]
fn works_that_wait_for_a_stuck_cluster_finish_by_themselves_once_it_is_unstuck() {
    let hub = Hub::shared();
    let scene = hub.scene();
    let incidents = [
        ("groupless", Incident::GroupDeleted),
        ("terminating", Incident::NamespaceDeleted),
        ("stripped", Incident::NamespaceDeleted),
    ];
    let clusters = scene.create_all(incidents.map(|(name, it)| spec(name).incident(it)));
    let managed = Vec::from_iter(clusters.into_iter().map(|it| hub.adopt(it)));
    let tracked = hub.track(
        scene.create(spec("tracked").incident(Incident::GroupDeleted)),
        true,
    );
    let warned = downshift(&scene).run(&format!("{} --dry-run", destroy("tracked")));
    assert_says(
        &warned.assert_code(0).stderr,
        &["will re-create it", "selfHeal", "Git"],
    );

    managed.iter().for_each(Managed::uninstall);
    scene.delete(&tracked.application());
    let targets = Vec::from_iter(managed.iter().chain([&tracked]));
    for target in &targets {
        scene.wait_for(&target.cluster.hosted_cluster(), Object::is_deleting);
    }
    let stripped = &managed[2].cluster;
    // Deployments first: once the Cluster has gone, the operator races to release them.
    for kind in [Kind::DEPLOYMENT, Kind::CLUSTER, Kind::HOSTED_CONTROL_PLANE] {
        let held = scene.list(kind, &stripped.control_plane_namespace);
        for parent in held.iter().filter(|it| !it.finalizers().is_empty()) {
            scene.strip_finalizers(&Ref::of(kind, parent));
        }
    }
    let explained = explain(&scene, &managed[0].id);
    assert_stuck(&explained, "ProviderGated");
    assert_says(
        &explained["above"].to_string(),
        &["ManifestWork", "HostedCluster"],
    );
    assert!(
        !explained["warnings"].to_string().contains("Recreated"),
        "{explained:#}"
    );

    let outcome =
        downshift(&scene).run("unstick --all -n {ns} --azure-creds {creds} --stall-after 5s");
    assert_all_gone(&scene, &outcome, &targets);
    assert_eq!(Hub::writes(&scene).len(), 0, "{outcome}");
}

/// Scenarios 2, 7 and 3.
#[test]
fn works_that_their_source_brings_back_are_reported_and_left_alone() {
    let hub = Hub::shared();
    let scene = hub.scene();
    let by_hand = spec("returning")
        .pools(0)
        .incident(Incident::ForeignFinalizer);
    let managed = hub.adopt(scene.create(by_hand.deleting_for(DAY)));
    let namespaces = managed.add_namespaces();
    let (product, pool) = (downshift(&scene), managed.work("-workers"));
    let comes_back = || {
        let old = scene.get(&pool).unwrap();
        scene.delete(&pool);
        scene.wait_for(&pool, |it| it.uid() != old.uid());
        let explained = explain(&scene, &managed.id);
        assert_says(
            &explained["causes"].to_string(),
            &[
                "WorkRecreated",
                &pool.name,
                "Clusters Service",
                "deleted_at",
            ],
        );
    };
    comes_back();
    let plan = product.run("unstick returning -n {ns} --dry-run");
    assert_says(
        &plan.assert_code(0).stderr,
        &["will re-create it", "resource bundles in Maestro"],
    );

    managed.suffer(Fault::DeletionMissed);
    managed.suffer(Fault::NamespacesForgotten);
    managed.uninstall();
    scene.wait_until_absent(&managed.managed_cluster());
    comes_back();

    managed.recover();
    managed.suffer(Fault::NamespacesForgotten);
    scene.strip_finalizers(&managed.cluster.hosted_cluster());
    managed.cluster.wait_until_gone();
    wait_until("all but the namespaces' work to go", || {
        managed.remains().len() == 3
    });
    for word in [
        &managed.id,
        "returning",
        &format!("ocm-lab-{}-returning", managed.id),
    ] {
        let explained = explain(&scene, word);
        assert_stuck(&explained, "LeftBehind");
        assert_eq!(explained["causes"][0]["object"]["name"], namespaces.name);
    }
    let forced = product.run(&format!("unstick {} --force --stall-after 0s", managed.id));
    assert_says(&forced.assert_code(1).stdout, &["LeftBehind", "Maestro"]);
    assert_eq!(Hub::writes(&scene).len(), 0);
}

#[test]
fn what_outlives_a_cluster_is_released_but_no_work_whose_objects_remain() {
    let hub = Hub::shared();
    let scene = hub.scene();
    let managed = hub.adopt(scene.create(spec("outlived").pools(0)));
    managed.suffer(Fault::KubeconfigLost);
    managed.cluster.delete();
    // As the runbook does, which leaves the add-ons' works.
    for add_on in managed.add_ons() {
        scene.strip_finalizers(&add_on);
    }
    managed.uninstall();
    scene.wait_for(&managed.klusterlet(), |it| {
        !it.condition("ReadyToApply").is_null()
    });
    managed.cluster.wait_until_gone();
    let explained = explain(&scene, &managed.klusterlet().name);
    assert_stuck(&explained, "KlusterletCleanupBlocked");
    assert_says(
        &explained.to_string(),
        &["has outlived its add-on", "downshift unstick outlived"],
    );
    let product = downshift(&scene);
    let outcome = product.run("unstick outlived -n {ns} --stall-after 10s");
    assert_says(
        &outcome.stdout,
        &["klusterlet-hosted-cleanup", "delete ManifestWork addon-"],
    );
    assert_all_gone(&scene, &outcome, &[&managed]);

    managed.suffer(Fault::WorkAgentDown);
    let (work, held) = (
        managed.work("-hosted-kubeconfig"),
        Ref::new(Kind::SECRET, scene.namespace(), "held"),
    );
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": held.namespace, "name": held.name}, "data": {"token": WORK_SECRET}});
    scene.apply(secret.clone());
    scene.apply(json!({
        "apiVersion": "work.open-cluster-management.io/v1", "kind": "ManifestWork",
        "metadata": {"namespace": work.namespace, "name": work.name, "finalizers": ["cluster.open-cluster-management.io/manifest-work-cleanup"]},
        "spec": {"workload": {"manifests": [secret]}},
    }));
    scene.delete(&work);
    assert_stuck(&explain(&scene, &managed.id), "FleetControllerDown");
    let unstick = format!("unstick {} --force --stall-after 0s", managed.id);
    let refused = product.run(&unstick);
    assert_says(
        &refused.assert_code(1).stdout,
        &["Secret held, which it applied, remains"],
    );
    assert!(scene.exists(&work));
    scene.delete(&held);

    // The work could be that of a gone namesake, whose Cluster these rights do not show.
    let groups = [
        "",
        "apps",
        "hypershift.openshift.io",
        "infrastructure.cluster.x-k8s.io",
        "argoproj.io",
    ];
    let hubs = ["work", "cluster", "addon", "operator"]
        .map(|it| format!("{it}.open-cluster-management.io"));
    let groups = [groups.map(String::from).as_slice(), &hubs].concat();
    let rights = json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]);
    let blind = downshift(&scene).kubeconfig(&scene.limited_kubeconfig(rights));
    assert_refused(
        &blind.run(&unstick),
        &["cannot see every Cluster", "--namespace"],
    );
    let warned = blind.run(&format!("{unstick} -n {{ns}}"));
    let warning =
        "nothing is done above the HostedClusters, since downshift cannot see every Cluster";
    assert_says(&warned.assert_code(1).stderr, &[warning]);
    assert!(scene.exists(&work));
    assert_all_gone(&scene, &product.run(&unstick), &[&managed]);
    assert_says(
        &product.run(&unstick).assert_code(0).stderr,
        &["nothing is left"],
    );
}

/// One API server plays both, and each context's user has rights only to its own side's kinds.
#[test]
fn a_detach_is_forced_through_a_separate_hub_and_the_cluster_lives_on() {
    let hub = Hub::shared();
    let scene = hub.scene();
    let managed = hub.adopt(scene.create(spec("leaving").pools(0)));
    managed.suffer(Fault::HookRefused);
    scene.delete(&managed.managed_cluster());
    await_hooks(&scene, &managed);

    let agents = [Kind::APPLIED_WORK, Kind::KLUSTERLET, Kind::APPLICATION];
    let here = rights_below_and(&scene, json!([rule(&agents, &["*"])]));
    #[rustfmt::skip]
    let hubs = [Kind::MANAGED_CLUSTER, Kind::ADD_ON, Kind::WORK, Kind::APPLICATION];
    let there =
        std::fs::read_to_string(scene.limited_kubeconfig(json!([rule(&hubs, &["*"])]))).unwrap();
    let there = scene.write_file("hub", there.replace("\"lab\"", "\"hub\""));
    let apart = downshift(&scene).env(
        "KUBECONFIG",
        format!("{}:{}", here.display(), there.display()),
    );

    let line = "unstick leaving -n {ns} --hub-context hub --force --cluster-grace-period 0s --stall-after 1s";
    let outcome = apart.run(line);
    assert_says(
        &outcome.assert_code(0).stdout,
        &["is detached from its hub", "hosting-addon-pre-delete"],
    );
    assert!(!scene.exists(&managed.managed_cluster()), "{outcome}");
    assert!(
        !scene
            .get(&managed.cluster.hosted_cluster())
            .unwrap()
            .is_deleting()
    );
    // All else that it writes is its receipt, and the namespace for that.
    let mut others = scene.requests();
    others.retain(|it| it.is_write() && !it.group.is_empty());
    assert_eq!(others.len(), Hub::writes(&scene).len());
    let ledger = scene.ledger_namespace();
    for write in scene
        .requests()
        .iter()
        .filter(|it| it.is_write() && it.group.is_empty())
    {
        assert!(
            write.namespace == ledger || write.name == ledger,
            "{write:?}"
        );
    }
}

#[test]
fn a_destroy_leaves_what_it_may_not_touch_to_a_later_one_and_a_watch_sees_all_of_it_go() {
    let hub = Hub::shared();
    let scene = hub.scene();
    let managed = hub.adopt(scene.create(spec("doomed").pools(0)));
    managed.suffer(Fault::KubeconfigLost);
    managed.uninstall();
    scene.wait_for(&managed.klusterlet(), |it| {
        !it.condition("ReadyToApply").is_null()
    });
    let product = downshift(&scene);
    let watching = product.spawn("status doomed -n {ns} --watch");
    wait_until("the first row", || {
        watching.stdout().contains("KlusterletCleanupBlocked")
    });

    let read = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]);
    let (limited, line) = (
        product.kubeconfig(&rights_below_and(&scene, read)),
        destroy("doomed"),
    );
    let first = limited.run(&line);
    assert_says(
        &first.assert_code(0).stderr,
        &["will re-create it", "as the detach suggests"],
    );
    assert_says(
        &first.stdout,
        &["doomed is gone", "left to its controllers", "forbidden"],
    );
    assert!(managed.cluster.is_gone() && scene.exists(&managed.klusterlet()));
    assert!(!watching.has_ended());

    let second = product.run(&line);
    assert_says(&second.stdout, &["klusterlet-hosted-cleanup"]);
    assert_all_gone(&scene, &second, &[&managed]);
    let watched = watching.wait();
    assert_says(
        watched.assert_code(0).stdout.lines().last().unwrap(),
        &["doomed", "Gone"],
    );
}
