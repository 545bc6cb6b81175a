//! AWS, against moto. The operator's stand-in drops AWSMachines as upstream does.

use std::collections::BTreeSet;
use std::time::Duration;

use downshift_lab::{
    Account, AssetKind, AwsKind, AwsPurpose, Cluster, ClusterSpec, Estate, Incident, Kind, Object,
    Platform, Running, Scene, names, wait_until,
};
use serde_json::json;

use crate::downshift;
use crate::support::{assert_cleared, assert_nothing_changed, audit, leaked, part};

/// A hook holds its machines until [`let_go`], so that no test races the operator.
pub fn on_aws(name: &str) -> ClusterSpec {
    ClusterSpec::new(name)
        .on(Platform::Aws)
        .incident(Incident::Hook)
}

/// Deleting, with a dead guest API server.
pub fn doomed(name: &str) -> ClusterSpec {
    on_aws(name).incident(Incident::GuestApiDead).deleting()
}

pub fn let_go(scene: &Scene, cluster: &Cluster) {
    for index in 0..cluster.machines.len() {
        let unhook = json!({"metadata": {"annotations": {names::HOOK_ANNOTATION: null}}});
        scene.patch(&cluster.machine(index), unhook);
    }
}

/// Starts the command, and lets the operator loose once the ledger has the clusters.
pub fn watch(scene: &Scene, line: &str, clusters: &[&Cluster]) -> Running {
    let running = downshift(scene).spawn(line);
    for cluster in clusters {
        await_record(scene, cluster);
        let_go(scene, cluster);
    }
    running
}

pub fn await_record(scene: &Scene, cluster: &Cluster) {
    wait_until("the cluster's record", || {
        let ledger = scene.list(Kind::CONFIG_MAP, scene.ledger_namespace());
        ledger
            .iter()
            .any(|record| record.to_string().contains(&cluster.infra_id))
    });
}

/// A cluster that the operator has torn down, all but its HostedCluster, which it keeps for an hour.
pub fn torn_down(spec: ClusterSpec) -> ClusterSpec {
    spec.on(Platform::Aws)
        .annotation(names::GRACE_PERIOD_ANNOTATION, "1h")
        .incident(Incident::GuestApiDead)
        .deleting()
}

/// Runs `unstick --all` on clusters made by [`torn_down`], which go once it has recorded them.
pub fn unstick_late(scene: &Scene, flags: &str, clusters: &[&Cluster]) -> downshift_lab::Outcome {
    for cluster in clusters {
        scene.wait_until_absent(&cluster.namespace_object());
    }
    let running = downshift(scene).spawn(&format!("unstick --all -n {{ns}} -o json {flags}"));
    for cluster in clusters {
        await_record(scene, cluster);
        let release = json!({"metadata": {"annotations": {names::GRACE_PERIOD_ANNOTATION: null}}});
        scene.patch(&cluster.hosted_cluster(), release);
    }
    running.wait()
}

pub fn creds(scene: &Scene) -> String {
    format!("--aws-creds {}", scene.aws_creds(Account::Customer))
}

pub fn management(scene: &Scene) -> String {
    let (account, file) = (
        Account::Management.id(),
        scene.aws_creds(Account::Management),
    );
    format!("--aws-management-account {account} --aws-management-creds {file}")
}

pub fn left(cluster: &Cluster) -> Vec<AssetKind> {
    cluster
        .surviving_assets()
        .iter()
        .map(|asset| asset.kind)
        .collect()
}

pub fn assert_untouched(cluster: &Cluster) {
    assert_eq!(
        left(cluster).len(),
        cluster.assets.len(),
        "{}",
        cluster.name
    );
}

pub fn id_of(cluster: &Cluster, kind: AssetKind) -> &str {
    &cluster
        .assets
        .iter()
        .find(|asset| asset.kind == kind)
        .unwrap()
        .id
}

/// From now on the gateway denies whatever the manual's policies do not list.
pub fn allow_only_what_is_documented(scene: &Scene) {
    let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/aws.md");
    let manual = std::fs::read_to_string(manual).unwrap();
    let blocks = manual.split("```json").skip(1);
    let policies = Vec::from_iter(blocks.map(|it| it.split("```").next().unwrap()));
    let [clusters, management] = policies[..] else {
        panic!("the manual has a policy for each of two accounts")
    };
    for (account, policy) in [
        (Account::Customer, clusters),
        (Account::NetworkOwner, clusters),
        (Account::Management, management),
    ] {
        scene.aws().set_policy(account, policy);
    }
}

#[test]
fn a_dead_guest_leaves_no_instance_endpoint_or_group_and_the_neighbour_is_untouched() {
    let scene = Scene::new();
    let spec = doomed("dead").karpenter().private_link();
    let dead = scene.create(spec.machine_without_provider_id());
    let neighbour = on_aws("neighbour").infra_id(format!("{}2", dead.infra_id));
    let neighbour = scene.create(neighbour.karpenter().private_link());

    let line = format!(
        "unstick dead -n {{ns}} {} {}",
        creds(&scene),
        management(&scene)
    );
    allow_only_what_is_documented(&scene);
    let outcome = watch(&scene, &line, &[&dead]).wait();

    assert_cleared(&scene, &outcome, [&dead]);
    assert_eq!(left(&dead), [AssetKind::InfrastructureGroup]);
    assert_untouched(&neighbour);
    let calls = scene.aws().calls();
    let group = id_of(&dead, AssetKind::SecurityGroup);
    let group_went = calls
        .iter()
        .position(|call| call.is_write() && call.ids == [group]);
    let last_instance_went = calls
        .iter()
        .rposition(|call| call.action == "TerminateInstances");
    assert!(
        last_instance_went.is_some() && last_instance_went < group_went,
        "{calls:#?}"
    );
}

#[test]
fn orphans_are_found_by_tag_after_even_the_namespace_has_gone() {
    let scene = Scene::new();
    let late = scene.create(torn_down(
        ClusterSpec::new("late").karpenter().private_link(),
    ));
    scene.wait_until_absent(&late.namespace_object());

    let preview = downshift(&scene).run(&format!(
        "unstick late -n {{ns}} --dry-run {}",
        creds(&scene)
    ));
    assert!(
        preview
            .assert_code(0)
            .stdout
            .contains(id_of(&late, AssetKind::Instance)),
        "{preview}"
    );
    audit(&scene, &preview, [&late]);

    // The role is assumed with credentials of another account, which come from the SDK's own chain.
    scene.write_file("aws-credentials", Account::Stranger.credentials());
    let role = format!("--role-arn {}", Account::Customer.role("downshift"));
    assert_cleared(&scene, &unstick_late(&scene, &role, &[&late]), [&late]);
    assert_eq!(left(&late), [AssetKind::InfrastructureGroup]);
}

#[test]
fn a_stuck_provider_is_finished_with_our_credentials() {
    let scene = Scene::new();
    let spec = ClusterSpec::new("stuck").on(Platform::Aws);
    let stuck = scene.create(
        spec.incident(Incident::CrashLoop(names::PROVIDER))
            .deleting(),
    );
    let outcome = downshift(&scene).run(&format!(
        "unstick stuck -n {{ns}} -o json {}",
        creds(&scene)
    ));
    assert_cleared(&scene, &outcome, [&stuck]);
    assert_eq!(part(&outcome, "stuck")["rung"], "Finish");
}

#[test]
fn without_credentials_only_the_providers_word_closes_an_entry() {
    let scene = Scene::new();
    let healthy = on_aws("healthy").cleanup_opt_in().deleting();
    let [dead, healthy] = [doomed("dead").karpenter(), healthy].map(|spec| scene.create(spec));
    let outcome = watch(&scene, "unstick --all -n {ns} -o json", &[&dead, &healthy]).wait();

    assert_eq!(part(outcome.assert_code(3), "healthy")["result"], "Gone");
    audit(&scene, &outcome, [&dead]);
    let leaks = leaked(&scene).join(" ");
    for machine in &dead.machines {
        let id = machine.provider_id.as_ref().unwrap().rsplit('/').next();
        assert!(leaks.contains(id.unwrap()), "{leaks}");
    }
    assert!(outcome.stdout.contains("--aws-creds"), "{outcome}");
    assert!(scene.aws().calls().is_empty());

    // Credentials that happen to be around do not let a command on Azure into AWS.
    scene.write_file("aws-credentials", Account::Customer.credentials());
    let deprovision = "deprovision azure -n {ns} --azure-creds {creds} --ttl 100h";
    downshift(&scene).run(deprovision).assert_code(0);
    assert!(scene.aws().calls().is_empty());

    let settle = |flags: &str| downshift(&scene).run(&format!("leaks settle -n {{ns}} {flags}"));
    let strangers = format!("--aws-creds {}", scene.aws_creds(Account::Stranger));
    let mistaken = settle(&strangers);
    assert!(
        mistaken.assert_code(3).stdout.contains("wrong account"),
        "{mistaken}"
    );
    assert_untouched(&dead);
    assert_cleared(&scene, &settle(&creds(&scene)), [&dead]);
    assert!(leaked(&scene).is_empty());
}

#[test]
fn a_migrated_cluster_keeps_its_instances_before_and_after_its_namespace_goes() {
    let scene = Scene::new();
    let spec = |name| ClusterSpec::new(name).on(Platform::Aws).karpenter();
    let paused = scene.create(spec("paused").incident(Incident::Migrated).deleting());
    let unstick =
        |name| downshift(&scene).run(&format!("unstick {name} -n {{ns}} {}", creds(&scene)));
    unstick("paused").assert_code(2);
    assert_nothing_changed(&scene);

    // Its pause has run out, and the controllers that were at zero have gone with the namespace.
    let lapsed = scene.create(torn_down(spec("lapsed")));
    scene.patch(
        &lapsed.hosted_cluster(),
        json!({"spec": {"pausedUntil": "2020-01-01T00:00:00Z"}}),
    );
    let outcome = unstick_late(&scene, &creds(&scene), &[&lapsed]);
    assert!(
        outcome
            .assert_code(3)
            .stdout
            .contains("unless the cluster was migrated"),
        "{outcome}"
    );
    downshift(&scene)
        .run(&format!("leaks settle -n {{ns}} {}", creds(&scene)))
        .assert_code(3);

    assert!(scene.aws().calls().iter().all(|call| !call.is_write()));
    assert_untouched(&paused);
    assert_untouched(&lapsed);
}

#[test]
fn a_shared_or_borrowed_infra_id_proves_nothing() {
    let scene = Scene::new();
    let twin = scene.create(on_aws("twin"));
    let copy = scene.create(doomed("copy").infra_id(&twin.infra_id));
    // Its tag is also that of a cluster with control-plane nodes, such as the management cluster.
    let borrower = scene.create(doomed("borrower").karpenter());
    let master = format!("{}-master-0", borrower.infra_id);
    scene.tag_in_aws(&borrower.assets.last().unwrap().id, "Name", &master);

    let line = format!("unstick --all -n {{ns}} -o json {}", creds(&scene));
    let outcome = watch(&scene, &line, &[&copy, &borrower]).wait();

    audit(&scene, outcome.assert_code(3), [&copy, &borrower]);
    for name in ["copy", "borrower"] {
        assert!(
            part(&outcome, name)["left"]
                .to_string()
                .contains("the same infraID"),
            "{outcome}"
        );
    }
    assert!(scene.aws().calls().iter().all(|call| !call.is_write()));
}

#[test]
fn edited_ids_cannot_aim_our_credentials_at_anything_else() {
    let scene = Scene::new();
    let victim = scene.create(on_aws("victim").private_link());
    let forged = scene.create(
        doomed("forged")
            .private_link()
            .age(Duration::from_secs(3600)),
    );
    scene.rewrite(&forged.provider_machine(0), |machine| {
        machine["spec"]["providerID"] = json!(victim.machines[0].provider_id);
    });
    let mut status = scene.get(&victim.private_link_object()).unwrap()["status"].take();
    status["securityGroupID"] = json!(id_of(&forged, AssetKind::InfrastructureGroup));
    scene.patch_status(&forged.private_link_object(), json!({"status": status}));

    let line = format!(
        "unstick forged -n {{ns}} {} {}",
        creds(&scene),
        management(&scene)
    );
    let outcome = watch(&scene, &line, &[&forged]).wait();

    assert!(
        outcome.assert_code(3).stdout.contains("not tagged"),
        "{outcome}"
    );
    assert!(
        !scene
            .audit([&forged])
            .report()
            .breaks(downshift_lab::Promise::NoBystander)
    );
    assert_untouched(&victim);
    let left = left(&forged);
    assert!(
        left.contains(&AssetKind::InfrastructureGroup) && !left.contains(&AssetKind::Instance),
        "{left:?}"
    );
}

#[test]
fn an_endpoint_service_is_unknown_until_the_management_account_is_asked() {
    let scene = Scene::new();
    let spec = doomed("private")
        .private_link()
        .incident(Incident::OperatorDenied);
    let private = scene.create(spec);
    let line = |more: &str| {
        format!(
            "unstick private -n {{ns}} --stall-after 1s {} {more}",
            creds(&scene)
        )
    };
    let stranger = scene.aws_creds(Account::Stranger);
    let mistaken = format!(
        "--aws-management-account {} --aws-management-creds {stranger}",
        Account::Management.id()
    );
    let_go(&scene, &private);
    // By the first run the operator has dropped the endpoint, which is still connected.
    scene.wait_for(&private.private_link_object(), |it| {
        it.is_deleting() && it.finalizers().len() == 1
    });

    for (flags, words) in [
        ("", "pass --aws-management-account"),
        (&mistaken, "wrong account"),
    ] {
        let running = downshift(&scene).spawn(&line(flags));
        running.wait_for_stderr(words);
        running.kill();
        assert!(scene.exists(&private.private_link_object()));
        assert!(left(&private).contains(&AssetKind::EndpointService));
    }
    allow_only_what_is_documented(&scene);
    let outcome = downshift(&scene).run(&line(&management(&scene)));
    assert_cleared(&scene, &outcome, [&private]);
}

#[test]
fn what_a_dead_guest_made_is_deleted_and_its_data_waits_for_the_users_word() {
    let scene = Scene::new();
    let spec = doomed("opted-in").estate(Estate::Private).karpenter();
    let cluster = scene.create(spec.cleanup_opt_in());
    allow_only_what_is_documented(&scene);
    let flags = format!("-n {{ns}} {} {}", creds(&scene), management(&scene));
    let purposes = || BTreeSet::from_iter(cluster.left_in_aws().iter().map(|it| it.purpose));
    use AwsPurpose::*;

    let outcome = watch(&scene, &format!("unstick opted-in {flags}"), &[&cluster]).wait();
    audit(&scene, outcome.assert_code(3), [&cluster]);
    assert_eq!(purposes(), [Data, Network, Zone, Iam].into(), "{outcome}");

    let outcome = downshift(&scene).run(&format!("leaks settle {flags} --delete-guest-data"));
    audit(&scene, outcome.assert_code(0), [&cluster]);
    assert_eq!(purposes(), [Network, Zone, Iam].into(), "{outcome}");
}

#[test]
fn a_protected_balancer_keeps_its_target_group_and_not_the_cluster() {
    let scene = Scene::new();
    let cluster = scene.create(doomed("guarded").estate(Estate::Public).cleanup_opt_in());
    let left_of = |kind| cluster.left_in_aws().into_iter().find(|it| it.kind == kind);
    scene.protect_in_aws(&left_of(AwsKind::NetworkBalancer).unwrap().id);

    let line = format!("unstick guarded -n {{ns}} {}", creds(&scene));
    let outcome = watch(&scene, &line, &[&cluster]).wait();
    let said = &outcome.assert_code(3).stdout;
    assert!(said.contains("uses it, and stays"), "{outcome}");
    assert!(left_of(AwsKind::TargetGroup).is_some(), "{outcome}");
    let calls = scene.aws().calls();
    assert!(calls.iter().all(|it| it.action != "DeleteTargetGroup"));
}

#[test]
fn a_termination_that_the_provider_reports_as_failed_is_diagnosed() {
    let scene = Scene::new();
    let cluster = scene.create(ClusterSpec::new("refused").on(Platform::Aws).machines(1));
    scene.forbid_termination(id_of(&cluster, AssetKind::Instance));
    cluster.delete();
    cluster.let_pass(Duration::from_secs(30));

    let status = downshift(&scene).run("status -n {ns} -o json");
    let cause = &part(&status, "refused")["causes"][0]["code"];
    assert_eq!(cause, "CloudDeleteFailing", "{status}");
}
