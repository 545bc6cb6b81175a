//! An instance profile that another cluster's NodePool names stays, and goes with its last user.

use downshift_lab::{
    AwsKind, Cluster, ClusterSpec, Cut, Estate, Platform, Ref, Route, Scene, Shared,
};
use serde_json::json;

use crate::aws::creds;
use crate::aws_teardown::{dead, destroy, kinds_left, line};
use crate::downshift;
use crate::support::{assert_cleared, leaked, part};

pub fn borrow_profile(scene: &Scene, pool: &Ref, owner: &Cluster) {
    let profile = &owner.aws.worker_profile;
    scene.patch(
        pool,
        json!({"spec": {"platform": {"aws": {"instanceProfile": profile}}}}),
    );
}

#[test]
fn a_profile_that_only_a_node_pool_borrows_goes_with_that_pools_cluster() {
    let scene = Scene::new();
    let owner = scene.create(dead("profiled", Estate::Ci));
    let borrower = scene.create(dead("pooled", Estate::Ci).machines(0));
    borrow_profile(&scene, &borrower.node_pool(0), &owner);

    let outcome = destroy(&scene, &owner, "");
    let kept = part(outcome.assert_code(0), "profiled")["kept"].to_string();
    assert!(kept.contains("pooled-workers"), "{outcome}");
    assert_eq!(
        kinds_left(&owner),
        [AwsKind::Role, AwsKind::Profile],
        "{outcome}"
    );

    assert_eq!(
        leaked(&scene),
        [""; 0],
        "it is no leak while the pool is there"
    );

    let plan = destroy(&scene, &borrower, "--dry-run");
    let planned = &plan.assert_code(0).stdout;
    assert_eq!(
        planned.matches("this is its last user").count(),
        2,
        "{plan}"
    );
    let outcome = destroy(&scene, &borrower, "");
    assert_cleared(&scene, &outcome, [&owner, &borrower]);
    assert_eq!(kinds_left(&owner), [], "{outcome}");
}

#[test]
fn a_late_watch_of_its_own_pool_does_not_make_the_last_borrower_keep_a_profile() {
    let scene = Scene::new();
    let owner = scene.create(dead("lent", Estate::Ci).machines(0));
    // With no network of its own, its destroy ends before the watch has caught up.
    let borrower = scene.create(ClusterSpec::new("lagging").on(Platform::Aws).machines(0));
    borrow_profile(&scene, &borrower.node_pool(0), &owner);
    destroy(&scene, &owner, "").assert_code(0);
    assert_eq!(kinds_left(&owner), [AwsKind::Role, AwsKind::Profile]);

    let relay = scene.relay(Route::Plain, |_| Some(Cut::LagAt("nodepools?&watch=true")));
    let kubeconfig = scene.write_file("lagging", relay.kubeconfig().to_string());
    let outcome = (downshift(&scene).kubeconfig(&kubeconfig)).run(&line(&scene, &borrower, ""));
    outcome.assert_code(0);
    assert!(relay.cuts() > 0, "no watch was late");
    assert_eq!(kinds_left(&owner), [], "{outcome}");
}

#[test]
fn a_profile_whose_maker_has_gone_passes_from_one_borrower_to_the_next() {
    let scene = Scene::new();
    let [owner, first, second] =
        ["handed", "heir", "next"].map(|it| scene.create(dead(it, Estate::Ci).machines(0)));
    borrow_profile(&scene, &first.node_pool(0), &owner);
    destroy(&scene, &owner, "").assert_code(0);

    borrow_profile(&scene, &second.node_pool(0), &owner);
    let outcome = destroy(&scene, &first, "");
    outcome.assert_code(0);
    assert_eq!(
        kinds_left(&owner),
        [AwsKind::Role, AwsKind::Profile],
        "{outcome}"
    );

    let plan = destroy(&scene, &second, "--dry-run");
    let planned = plan.assert_code(0).stdout.matches("this is its last user");
    assert_eq!(planned.count(), 2, "{plan}");
    let outcome = destroy(&scene, &second, "");
    assert_cleared(&scene, &outcome, [&owner, &first, &second]);
    assert_eq!(kinds_left(&owner), [], "{outcome}");
}

#[test]
fn a_profile_with_which_a_borrowers_node_runs_goes_with_that_cluster() {
    let scene = Scene::new();
    let owner = scene.create(dead("worn", Estate::Ci));
    let borrower = scene.create(dead("wearer", Estate::Ci).sharing(Shared::Roles, &owner));
    borrow_profile(&scene, &borrower.node_pool(0), &owner);
    // So that only its pool shows what it borrows.
    scene.rewrite(&borrower.hosted_cluster(), |it| {
        let roles = &mut it["spec"]["platform"]["aws"]["rolesRef"];
        let own = roles
            .to_string()
            .replace(&owner.infra_id, &borrower.infra_id);
        *roles = serde_json::from_str(&own).unwrap();
    });

    let outcome = destroy(&scene, &owner, "");
    let kept = part(outcome.assert_code(0), "worn")["kept"].to_string();
    assert!(kept.contains("wearer-workers"), "{outcome}");
    assert_eq!(
        kinds_left(&owner),
        [AwsKind::Role, AwsKind::Profile],
        "{outcome}"
    );

    let outcome = destroy(&scene, &borrower, "");
    outcome.assert_code(0);
    assert_eq!(kinds_left(&owner), [], "{outcome}");
}

#[test]
fn a_borrowed_profile_stays_while_the_node_pools_cannot_be_listed() {
    let scene = Scene::new();
    let owner = scene.create(dead("unseen", Estate::Ci).machines(0));
    let borrower = scene.create(dead("unseeing", Estate::Ci).machines(0));
    borrow_profile(&scene, &borrower.node_pool(0), &owner);
    destroy(&scene, &owner, "").assert_code(0);

    let kubeconfig = scene.limited_kubeconfig(json!([
        {"apiGroups": [""], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": ["hypershift.openshift.io"], "resources": ["hostedclusters"], "verbs": ["*"]},
    ]));
    let outcome = downshift(&scene).run(&format!(
        "leaks settle -A {} --kubeconfig {}",
        creds(&scene),
        kubeconfig.display()
    ));
    let said = &outcome.assert_code(3).stdout;
    assert!(said.contains("cannot see every NodePool"), "{outcome}");
    assert_eq!(
        kinds_left(&owner),
        [AwsKind::Role, AwsKind::Profile],
        "{outcome}"
    );
}
