//! The destroys on AWS, with each run killed after the first write to AWS that no earlier run made.

use std::collections::HashSet;
use std::time::Duration;

use downshift_lab::{AwsDelays, ClusterSpec, Estate, Outcome, Scene};

use crate::aws::{allow_only_what_is_documented, creds, management};
use crate::aws_teardown::{assert_gone, dead, line, owners};
use crate::downshift;

/// `actions` must be among the fatal ones.
fn run_despite_kills(scene: &Scene, line: &str, actions: &[&str]) -> Outcome {
    scene.aws().set_delays(AwsDelays::all(Duration::ZERO));
    // A new process knows nothing of the quota that the last one spent.
    scene.aws().set_quotas(&[]);
    let mut seen = HashSet::new();
    let outcome = loop {
        let run = downshift(scene).run_until(line, |it| it.in_cloud && seen.insert(it.clone()));
        if !run.was_killed() {
            break run.outcome;
        }
    };
    for action in actions {
        assert!(
            seen.iter().any(|it| it.method == *action),
            "{action}: {outcome}"
        );
    }
    outcome
}

/// Scenes share the accounts, where namesakes keep a local zone.
fn is_destroyed_despite_kills(name: &str, estate: Estate, actions: &[&str]) {
    let scene = Scene::new();
    let cluster = scene.create(dead(name, estate).age(Duration::from_secs(3600)));
    scene.look_alikes(&cluster);
    let mut flags = management(&scene);
    if estate == Estate::SharedVpc {
        flags = format!("{flags} {}", owners(&scene));
    }
    let outcome = run_despite_kills(&scene, &line(&scene, &cluster, &flags), actions);
    assert_gone(&scene, &outcome, &cluster);
}

#[test]
fn a_private_cluster_is_destroyed_with_a_kill_after_every_write() {
    let actions = [
        "TerminateInstances",
        "DeleteObjects",
        "DetachInternetGateway",
        "DeleteVpc",
        "DeleteRolePolicy",
        "DeleteOpenIDConnectProvider",
    ];
    is_destroyed_despite_kills("killed", Estate::Private, &actions);
}

#[test]
fn a_public_cluster_is_destroyed_with_a_kill_after_every_write() {
    is_destroyed_despite_kills(
        "killed-public",
        Estate::Ci,
        &["DeleteVpc", "DetachRolePolicy"],
    );
}

#[test]
fn a_shared_vpcs_cluster_is_destroyed_with_a_kill_after_every_write() {
    is_destroyed_despite_kills(
        "killed-shared",
        Estate::SharedVpc,
        &["DeleteVpc", "DeleteResourceShare"],
    );
}

#[test]
fn infra_and_iam_go_with_a_kill_after_every_write_though_they_have_no_ledger() {
    goes_by_flags_despite_kills(dead("killed-alone", Estate::Ci));
}

#[test]
fn an_older_clusters_untagged_zones_and_iam_go_likewise_by_a_chosen_infra_id() {
    let spec = dead("killed-older", Estate::Ci).from_older_cli();
    goes_by_flags_despite_kills(spec.infra_id("unlike-its-name"));
}

fn goes_by_flags_despite_kills(spec: ClusterSpec) {
    let scene = Scene::new();
    let orphan = scene.create(spec.orphaned());
    scene.look_alikes(&orphan);
    allow_only_what_is_documented(&scene);
    let (infra_id, domain) = (&orphan.infra_id, scene.base_domain());
    let flags = format!(
        "--infra-id {infra_id} --base-domain {domain} {} {}",
        creds(&scene),
        management(&scene)
    );

    let infra = format!("destroy infra aws {flags}");
    let actions = [
        "ChangeResourceRecordSets",
        "DeleteLoadBalancer",
        "DeleteVpc",
    ];
    run_despite_kills(&scene, &infra, &actions).assert_code(0);
    let outcome = run_despite_kills(&scene, &format!("destroy iam aws {flags}"), &["DeleteRole"]);
    assert_gone(&scene, &outcome, &orphan);
}
