//! The platforms whose clouds downshift cannot ask, and KubeVirt.

use std::time::Duration;

use downshift_lab::{
    ClusterSpec, Incident, Kind, Object, Platform, Release, Scene, StandIn, names, wait_until,
};
use serde_json::json;

use crate::controller_harness::record;
use crate::downshift;
use crate::support::{
    DAY, assert_cleared, assert_nothing_changed, assert_refused, audit, leaked, part,
};

const DESTROYABLE: [Platform; 5] = [
    Platform::None,
    Platform::Agent,
    Platform::KubeVirt,
    Platform::Gcp,
    Platform::OpenStack,
];

fn word(platform: Platform) -> String {
    platform.name().to_lowercase()
}

/// Named after its platform.
fn on(platform: Platform) -> ClusterSpec {
    ClusterSpec::new(word(platform)).on(platform)
}

fn destroy(platform: Platform, flags: &str) -> String {
    format!(
        "destroy cluster {0} --name {0} --namespace {{ns}} {flags}",
        word(platform)
    )
}

fn secrets(scene: &Scene) -> Vec<String> {
    let secrets = scene.list(Kind::SECRET, scene.namespace());
    secrets
        .iter()
        .map(|secret| secret.name().to_owned())
        .collect()
}

#[test]
fn a_healthy_destroy_ends_clean_on_each_platform_and_can_be_repeated() {
    let scene = Scene::new();
    let clusters = scene.create_all(DESTROYABLE.map(|platform| on(platform).private_link()));
    let neighbour = scene.create(ClusterSpec::new("neighbour").on(Platform::None));

    let runs = DESTROYABLE.map(|platform| downshift(&scene).spawn(&destroy(platform, "")));
    let outcomes = runs.map(|run| run.wait().assert_code(0).clone());

    assert_cleared(&scene, &outcomes[0], &clusters);
    assert_eq!(
        secrets(&scene),
        ["neighbour-etcd-encryption-key", "neighbour-pull-secret"]
    );
    assert!(
        scene
            .list(Kind::CONFIG_MAP, scene.ledger_namespace())
            .iter()
            .all(|it| it["data"]["record.json"].is_null())
    );
    assert!(!neighbour.is_gone());
    downshift(&scene)
        .run(&destroy(Platform::Agent, ""))
        .assert_code(0);
}

#[test]
fn force_works_on_each_platform_and_leaves_the_machines_in_the_ledger() {
    let scene = Scene::new();
    let platforms = [
        Platform::Agent,
        Platform::Gcp,
        Platform::OpenStack,
        Platform::KubeVirt,
        Platform::PowerVs,
    ];
    let stuck = |platform| {
        on(platform)
            .external_kubevirt()
            .incident(Incident::CrashLoop(names::PROVIDER))
            .deleting_for(DAY)
    };
    let mut clusters = scene.create_all(platforms.map(stuck));
    let none = scene.create(
        on(Platform::None)
            .cleanup_opt_in()
            .incident(Incident::ForeignFinalizer)
            .deleting_for(DAY),
    );
    let _neighbour = scene.create(ClusterSpec::new("neighbour").on(Platform::Agent));

    let blocked = downshift(&scene).run(&destroy(Platform::Gcp, "--cluster-grace-period 5s"));
    assert!(
        blocked
            .assert_code(1)
            .stdout
            .contains("cannot check gce://"),
        "{blocked}"
    );

    let line = |platform| match platform {
        Platform::PowerVs => "unstick powervs -n {ns} --force".to_owned(),
        _ => destroy(platform, "--force"),
    };
    let runs = platforms.map(|platform| downshift(&scene).spawn(&line(platform)));
    let outcomes = runs.map(|run| run.wait().assert_code(3).clone());
    downshift(&scene)
        .run(&destroy(Platform::None, "--force"))
        .assert_code(0);

    let machines = clusters.iter().flat_map(|cluster| &cluster.assets);
    let mut machines: Vec<_> = machines.map(|asset| asset.id.clone()).collect();
    let mut leaks = leaked(&scene);
    machines.sort();
    leaks.sort();
    let logs = outcomes.each_ref().map(ToString::to_string).join("\n");
    assert_eq!(leaks, machines, "{logs}");
    clusters.push(none);
    assert_eq!(audit(&scene, &outcomes[0], &clusters).gone, clusters.len());
}

#[test]
fn a_gated_provider_is_diagnosed_and_repaired_where_it_needs_no_guest() {
    let scene = Scene::new();
    let platforms = [
        Platform::Agent,
        Platform::KubeVirt,
        Platform::OpenStack,
        Platform::PowerVs,
    ];
    let gated = |platform| on(platform).incident(Incident::VaultDeleted).deleting();
    let clusters = scene.create_all(platforms.map(gated));

    let status = downshift(&scene).run("status -n {ns} -o json");
    let outcome = downshift(&scene).run("unstick --all -n {ns} -o json");

    for platform in platforms {
        let before = part(&status, &word(platform));
        assert_eq!(
            [
                &before["platform"],
                &before["phase"],
                &before["causes"][0]["code"]
            ],
            [
                platform.name(),
                "WaitingForNodePoolDeletion",
                "ProviderGated"
            ]
        );
        assert_eq!(part(&outcome, &word(platform))["rung"], "Repair");
    }
    assert_cleared(&scene, &outcome, &clusters);
}

#[test]
fn kubevirt_machines_here_are_deleted_and_verified_without_force() {
    let scene = Scene::new();
    let spec = on(Platform::KubeVirt).incident(Incident::CrashLoop(names::PROVIDER));
    let cluster = scene.create(spec.deleting());
    let neighbour = scene.create(ClusterSpec::new("neighbour").on(Platform::KubeVirt));
    let slow = cluster.object(Kind::VIRTUAL_MACHINE, &cluster.machines[0].name);
    scene.patch(
        &slow,
        json!({"metadata": {"finalizers": ["kubevirt.io/virtualMachineControllerFinalize"]}}),
    );

    let running = downshift(&scene).spawn("unstick kubevirt -n {ns} -o json");
    scene.wait_for(&slow, Object::is_deleting);
    assert!(scene.exists(&cluster.provider_machine(0)));
    scene.strip_finalizers(&slow);
    let outcome = running.wait();

    assert_cleared(&scene, &outcome, [&cluster]);
    assert_eq!(
        part(&outcome, "kubevirt")["deleted"]
            .as_array()
            .map(Vec::len),
        Some(2)
    );
    assert_eq!(neighbour.surviving_assets().len(), 2);
}

#[test]
fn a_virtual_machine_that_is_protected_or_older_than_its_cluster_stays() {
    let scene = Scene::new();
    let do_not_delete = json!({"hypershift.openshift.io/do-not-delete": "true"});
    let cases = [
        ("protected", "labels", do_not_delete, "do-not-delete"),
        (
            "inherited",
            "creationTimestamp",
            json!("2020-01-01T00:00:00Z"),
            "older than",
        ),
    ];
    let runs = cases.map(|(name, field, value, words)| {
        let spec = ClusterSpec::new(name).on(Platform::KubeVirt).machines(1);
        let cluster = scene.create(
            spec.incident(Incident::CrashLoop(names::PROVIDER))
                .deleting(),
        );
        let machine = cluster.object(Kind::VIRTUAL_MACHINE, &cluster.machines[0].name);
        scene.rewrite(&machine, |it| {
            it["metadata"][field] = value.clone();
            it["metadata"]["labels"][names::CLUSTER_NAME_LABEL] = json!(cluster.infra_id);
        });
        let line = format!("unstick {name} -n {{ns}} --cluster-grace-period 4s");
        (downshift(&scene).spawn(&line), machine, words, cluster)
    });

    let results = runs.map(|(running, machine, words, _cluster)| {
        let said = running.wait().to_string();
        (scene.exists(&machine) && said.contains(words), said)
    });
    assert!(results.iter().all(|(stays, _)| *stays), "{results:#?}");
}

/// openshift/hypershift: hypershift-operator/controllers/hostedcluster/internal/platform/agent/agent.go.
#[test]
fn finishing_for_the_operator_on_agent_takes_the_clusters_role_and_not_the_shared_one() {
    let scene = Scene::new();
    let cluster = scene.create(on(Platform::Agent).machines(0));
    let (agents, home) = (scene.namespace(), &cluster.control_plane_namespace);
    scene.rewrite(&cluster.hosted_cluster(), |it| {
        it["spec"]["platform"]["agent"]["agentNamespace"] = json!(agents);
    });
    let group = "rbac.authorization.k8s.io";
    let object = |kind, name: &str| json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"namespace": agents, "name": name}});
    let role = format!("capi-provider-role-{home}");
    let mut binding = object("RoleBinding", &format!("cluster-api-agent-{home}"));
    binding["roleRef"] = json!({"apiGroup": group, "kind": "Role", "name": role});
    for object in [
        binding,
        object("Role", &role),
        object("Role", "capi-provider-role"),
    ] {
        scene.apply(object);
    }
    cluster.switch_off(StandIn::Operator);
    cluster.delete();

    let outcome = downshift(&scene).run("unstick agent -n {ns} --stall-after 1s");

    outcome.assert_code(0);
    let left = scene
        .kubectl()
        .run("get roles,rolebindings -n {ns} -o name");
    assert_eq!(
        left.stdout.trim(),
        format!("role.{group}/capi-provider-role")
    );
}

#[test]
fn a_guest_clean_up_that_times_out_without_a_word_is_in_the_ledger() {
    let scene = Scene::new();
    let hangs = |(platform, release)| {
        let spec = on(platform).release(release).machines(0).cleanup_opt_in();
        spec.incident(Incident::GuestCleanupHangs).deleting()
    };
    let releases = [
        (Platform::Aws, Release::V4_14),
        (Platform::Gcp, Release::V4_22),
    ];
    let clusters = scene.create_all(releases.map(hangs));

    let running = downshift(&scene).spawn("unstick --all -n {ns} -o json");
    for cluster in &clusters {
        wait_until("the cluster's record", || record(&scene, cluster).is_some());
        cluster.let_pass(Duration::from_secs(610));
    }
    let outcome = running.wait();

    for cluster in &clusters {
        let left = part(outcome.assert_code(3), &cluster.name)["left"].to_string();
        assert!(
            left.contains("guest load balancers and volumes") || left.contains("tagged-by-guest"),
            "{outcome}"
        );
    }
}

#[test]
fn what_gcps_controllers_drop_with_a_dead_guest_is_in_the_ledger() {
    let scene = Scene::new();
    let spec = on(Platform::Gcp)
        .private_link()
        .incident(Incident::GuestApiDead);
    let cluster = scene.create(spec.deleting_for(DAY));
    let outcome = downshift(&scene).run("unstick gcp -n {ns} --force");
    let report = audit(&scene, outcome.assert_code(3), [&cluster]);
    assert_eq!((report.gone, report.survivors.len()), (1, 3), "{outcome}");
}

#[test]
fn destroy_ends_where_upstreams_does_for_a_cluster_kept_for_inspection() {
    let scene = Scene::new();
    let cluster = scene.create(on(Platform::None).annotation(names::GRACE_PERIOD_ANNOTATION, "1h"));
    let outcome = downshift(&scene).run(&destroy(Platform::None, "-o json"));
    assert_eq!(part(outcome.assert_code(0), "none")["result"], "Destroyed");
    assert!(scene.exists(&cluster.hosted_cluster()) && !scene.exists(&cluster.namespace_object()));
    assert!(secrets(&scene).is_empty());
}

#[test]
fn the_secrets_of_a_cluster_that_has_gone_are_found_by_its_infra_id() {
    let scene = Scene::new();
    let cluster = scene.create(on(Platform::Agent).deleting());
    cluster.wait_until_gone();
    let outcome = downshift(&scene).run(&destroy(
        Platform::Agent,
        &format!("--infra-id {}", cluster.infra_id),
    ));
    assert_cleared(&scene, &outcome, [&cluster]);
    assert!(secrets(&scene).is_empty());
}

#[test]
fn destroy_names_what_to_run_for_a_platform_that_is_not_its_own() {
    let scene = Scene::new();
    let _cluster = scene.create(on(Platform::KubeVirt));
    for (line, words) in [
        (
            "powervs --name a --zone z",
            "hypershift destroy cluster powervs",
        ),
        ("powervs --name a", "downshift unstick"),
        (
            "none --name kubevirt -n {ns}",
            "downshift destroy cluster kubevirt",
        ),
        ("agent -n {ns}", "--name"),
    ] {
        assert_refused(
            &downshift(&scene).run(&format!("destroy cluster {line}")),
            &[words],
        );
    }
    assert_nothing_changed(&scene);
}

#[cfg(not(feature = "aws"))]
#[test]
fn a_build_without_aws_says_so() {
    let scene = Scene::new();
    let cluster = scene.create(
        on(Platform::Aws)
            .cleanup_opt_in()
            .incident(Incident::CrashLoop(names::PROVIDER))
            .deleting_for(DAY),
    );
    let words = "built without AWS support";
    assert_refused(
        &downshift(&scene).run("unstick aws -n {ns} --aws-creds file"),
        &[words],
    );
    let outcome = downshift(&scene).run("unstick aws -n {ns} --force");
    assert!(outcome.assert_code(3).stdout.contains(words), "{outcome}");
    audit(&scene, &outcome, [&cluster]);
}
