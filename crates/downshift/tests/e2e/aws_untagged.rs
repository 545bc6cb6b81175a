//! Clusters that a command line before 4.23 made, whose IAM and zones have no tags.

use downshift_lab::AwsPurpose::*;
use downshift_lab::{ClusterSpec, Estate, Scene};

use crate::aws::{allow_only_what_is_documented, creds, management};
use crate::aws_teardown::{assert_gone, dead, destroy, owners, purposes};
use crate::downshift;
use crate::support::{assert_refused, part};

fn older(name: &str, estate: Estate) -> ClusterSpec {
    dead(name, estate).from_older_cli()
}

#[test]
fn an_older_cluster_goes_whole_as_planned_and_its_look_alikes_stay() {
    let scene = Scene::new();
    let spec = older("older", Estate::Private).karpenter().kms().bastion();
    let cluster = scene.create(spec.domain_prefix("earlier"));
    scene.look_alikes(&cluster);
    allow_only_what_is_documented(&scene);
    let flags = format!("--plan plan.json {}", management(&scene));
    let plan = destroy(
        &scene,
        &cluster,
        &format!("--dry-run {}", management(&scene)),
    );
    scene.write_file("plan.json", &plan.assert_code(0).stdout);
    assert_gone(&scene, &destroy(&scene, &cluster, &flags), &cluster);
}

#[test]
fn an_older_shared_vpcs_cluster_goes_from_both_accounts_by_its_flags() {
    for (name, estate) in [
        ("older-lent", Estate::SharedVpc),
        ("older-zones", Estate::SharedVpcOwnZones),
    ] {
        let scene = Scene::new();
        let flags = [creds(&scene), owners(&scene), management(&scene)].join(" ");
        let orphan = scene.create(older(name, estate).orphaned());
        let (infra_id, domain) = (&orphan.infra_id, scene.base_domain());
        let outcome = downshift(&scene).run(&format!(
            "destroy cluster aws --name {name} -n {{ns}} --infra-id {infra_id} --base-domain {domain} {flags}"
        ));
        assert_gone(&scene, &outcome, &orphan);
    }
}

#[test]
fn an_older_zone_stays_with_a_record_of_somebodys_and_is_a_leak() {
    let scene = Scene::new();
    let cluster = scene.create(older("lived-in", Estate::Ci));
    let record = scene.add_private_record(&cluster, "git", "A", "10.9.0.1");
    let outcome = destroy(&scene, &cluster, "");
    let left = part(outcome.assert_code(3), "lived-in")["left"].to_string();
    assert!(left.contains("holds git.lived-in"), "{outcome}");
    assert_eq!(purposes(&cluster), [Zone].into(), "{outcome}");

    scene.remove_in_aws(&record);
    let settle = format!("leaks settle -n {{ns}} {}", creds(&scene));
    let outcome = downshift(&scene).run(&settle);
    outcome.assert_code(0);
    assert_eq!(purposes(&cluster), [].into(), "{outcome}");
}

#[test]
fn an_older_clusters_iam_stays_while_its_zone_names_a_region_that_may_not_be_read() {
    let scene = Scene::new();
    scene.aws().deny_region("eu-west-1");
    let far = |name| older(name, Estate::Ci).region("eu-west-1").orphaned();
    for (spec, words) in [
        (far("far-off"), "denied"),
        (
            far("far-out").infra_id("unlike-far-out"),
            "may still run in eu-west-1",
        ),
    ] {
        let infra_id = &scene.create(spec).infra_id;
        let line = format!("destroy iam aws --infra-id {infra_id} {}", creds(&scene));
        assert_refused(&downshift(&scene).run(&line), &[words]);
    }
    assert!(scene.aws().calls().iter().all(|it| !it.is_write()));
}
