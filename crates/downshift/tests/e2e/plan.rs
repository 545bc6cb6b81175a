//! A dry run and the run that follows it, held together.

use std::collections::BTreeSet;

use downshift_lab::emulator::{LockLevel, Resource};
use downshift_lab::{ClusterSpec, Identity, Incident, Kind, Object, Outcome, Scene};
use serde_json::Value;

use crate::audit_log::{assert_tells_all, lines_in};
use crate::downshift;
use crate::support::*;
use crate::sweep::SWEEP;

/// The ids in a plan that have this fate, in lower case.
pub fn with_fate(plan: &Value, fate: &str) -> BTreeSet<String> {
    let resources = plan.items("/resources").iter();
    let ids = resources
        .filter(|it| it["fate"] == fate)
        .map(|it| &it["id"]);
    ids.filter_map(Value::as_str)
        .map(str::to_lowercase)
        .collect()
}

fn in_azure(scene: &Scene) -> BTreeSet<String> {
    let all = scene.azure().snapshot().into_iter();
    all.map(|it| it.id.to_lowercase()).collect()
}

/// Plans `line`, runs it, and asserts that what went from Azure is what was to go. Returns both.
fn assert_run_is_plan(scene: &Scene, line: &str) -> (Value, Outcome) {
    let held = || {
        let kinds = [Kind::HOSTED_CLUSTER, Kind::AZURE_MACHINE].into_iter();
        let mut all = Vec::from_iter(kinds.flat_map(|kind| scene.list(kind, "")));
        all.retain(|it| it.namespace().split('-').next() == Some(scene.namespace()));
        BTreeSet::from_iter(all.iter().map(|it| (it.uid().to_owned(), it.is_deleting())))
    };
    let (before, objects) = (in_azure(scene), held());
    let plan = downshift(scene).run(&format!("{line} --dry-run"));
    assert_nothing_changed(scene);
    // The API server tried the writes, and kept none.
    assert_eq!(held(), objects);
    let (plan, outcome) = (plan.assert_code(0).json(), downshift(scene).run(line));
    let doomed = with_fate(&plan, "Delete");
    // A plan does not list a subnet beside its VNet, or a role on a group beside the group.
    let is_part = |id: &String| {
        let mut rests = doomed.iter().filter_map(|it| id.strip_prefix(it.as_str()));
        rests.any(|it| {
            it.starts_with('/')
                && (!it.starts_with("/providers/") || it.contains("/roleassignments/"))
        })
    };
    let went = &before - &in_azure(scene);
    let unplanned = Vec::from_iter(went.difference(&doomed).filter(|it| !is_part(it)));
    let survivors = Vec::from_iter(doomed.difference(&went));
    assert!(
        unplanned.is_empty() && survivors.is_empty(),
        "unplanned: {unplanned:#?}\nstill there: {survivors:#?}\n{plan:#}\n{outcome}"
    );
    assert_eq!(plan["totals"]["resources"]["delete"], doomed.len());
    for resource in plan.items("/resources") {
        let is_told = |field: &str| resource[field].as_str().is_some_and(|it| !it.is_empty());
        assert!(is_told("type") && is_told("reason"), "{resource}");
    }
    (plan, outcome)
}

/// Each incident that downshift can see to its end, in a cluster with something more to delete.
fn incidents(prefix: &str) -> Vec<ClusterSpec> {
    let spec = |name: &str, incident| {
        let spec = ClusterSpec::new(format!("{prefix}{name}")).machines(1);
        spec.age(2 * DAY).incident(incident)
    };
    vec![
        spec("vault", Incident::VaultDeleted)
            .cleanup_opt_in()
            .guest_resources()
            .dns_records(),
        spec("byo", Incident::VaultDeleted)
            .customer_group("customers")
            .cleanup_opt_in()
            .guest_resources()
            .csi_volume(),
        spec("gone", Incident::GroupDeleted),
        spec("dead", Incident::GuestApiDead).private_link(),
        spec("role", Incident::RoleRevoked)
            .availability_set()
            .public_ips(),
        spec("mount", Incident::MountError).identity(Identity::Managed),
        spec("crash", Incident::CrashLoop("capi-provider")).machine_without_provider_id(),
        spec("paused", Incident::Paused),
        spec("ns", Incident::NamespaceDeleted),
        spec("hook", Incident::Hook),
        spec("theirs", Incident::ForeignFinalizer),
        spec("moved", Incident::Migrated),
    ]
}

#[test]
fn unstick_deletes_what_its_plan_said_in_every_incident() {
    let scene = Scene::new();
    let clusters = scene.create_all(incidents("u").into_iter().map(|it| it.deleting_for(DAY)));
    clusters.iter().for_each(|it| it.settle());
    let line = format!("{UNSTICK_ALL} --force --stall-after 2s");

    let text = downshift(&scene).run(&format!("{line} --dry-run"));
    let text = &text.assert_code(0).stdout;
    assert!(text.starts_with("Plan: "), "{text}");
    for words in [
        "Would delete in customers, which is not the cluster's own group",
        "Would remove a third party's",
        "only destroy and deprovision remove infrastructure",
        "downshift destroy cluster azure --name",
    ] {
        assert!(text.contains(words), "no {words:?} in {text}");
    }

    let (plan, outcome) = assert_run_is_plan(&scene, &format!("{line} -o json"));
    // The last is held.
    audit(
        &scene,
        outcome.assert_code(3),
        &clusters[..clusters.len() - 1],
    );
    let group = scene
        .azure()
        .group_id(&clusters[0].main_group)
        .to_lowercase();
    assert!(with_fate(&plan, "Keep").contains(&group), "{plan:#}");

    // The command that the plan gives for what stays removes it.
    let is_it = |it: &&Value| {
        it["id"]
            .as_str()
            .is_some_and(|it| it.to_lowercase() == group)
    };
    let command = &plan.items("/resources").iter().find(is_it).unwrap()["command"];
    let command = command.as_str().unwrap().replace("FILE", "{creds}");
    let command = command
        .replace("GROUP", "os4-common")
        .replace("downshift ", "");
    downshift(&scene).run(&command).assert_code(0);
    assert!(!scene.azure().exists(&group));
}

#[test]
fn deprovision_deletes_what_its_plan_said_in_every_incident_and_every_sweep() {
    let scene = Scene::new();
    let mut specs = incidents("d");
    // They share a role, which goes with whichever is last.
    specs.extend(["one", "two"].map(|it| ClusterSpec::new(it).age(DAY).ingress_identity("both")));
    let clusters = scene.create_all(specs);
    let orphan = scene.orphan("kms-f100000001", DAY);
    let line = format!("{SWEEP} --force --cluster-grace-period 20s --stall-after 2s --report out");

    let (plan, outcome) = assert_run_is_plan(&scene, &line);
    let targets = clusters.iter().filter(|it| it.name != "dmoved");
    let leaks = downshift(&scene).run("leaks list -o json").json();
    let audit = scene
        .audit(targets)
        .after(outcome.assert_code(3))
        .leaks(&leaks);
    audit.may_also_delete(orphan.ids()).report().assert_clean();
    let log = std::fs::read_to_string(scene.dir().join("out/audit.jsonl")).unwrap();
    assert_tells_all(&scene, &lines_in(&log));
    let group = orphan.groups[0].to_lowercase();
    assert!(with_fate(&plan, "Delete").contains(&group), "{plan:#}");
    let groups =
        |totals: &Value, column: &str| totals["totals"]["byType"]["resource group"][column].clone();
    assert_eq!(groups(&plan, "delete"), groups(&outcome.json(), "deleted"));
}

#[test]
fn a_fleet_fits_one_screen_and_a_lock_is_foreseen_before_anyone_starts() {
    let scene = Scene::new();
    let spec = |n| ClusterSpec::new(format!("ci-{n:02}")).machines(1).age(DAY);
    let clusters = scene.create_all((0..9).map(spec));
    let group = scene.azure().group_id(&clusters[0].main_group);
    let plan = |line: &str| downshift(&scene).run(&format!("{line} --dry-run"));

    let fleet = SWEEP.replace(" -o json", "");
    let brief = plan(&fleet);
    assert!(brief.assert_code(0).stdout.lines().count() <= 24, "{brief}");
    assert!(brief.stdout.contains("9 clusters, not stuck"), "{brief}");
    let (whole, listed) = (
        plan(&format!("{fleet} -v")).stdout.to_lowercase(),
        plan(SWEEP).json(),
    );
    assert!(
        with_fate(&listed, "Delete")
            .iter()
            .all(|id| whole.contains(id)),
        "{whole}"
    );
    assert_eq!(listed["wouldFinish"], true, "{listed:#}");

    scene.azure().add(Resource::lock(
        &group,
        "under-review",
        LockLevel::CanNotDelete,
    ));
    let locked = plan(&format!("{} -o json", destroy("ci-00")));
    let locked = locked.assert_code(0).json();
    assert_eq!(locked["wouldFinish"], false, "{locked:#}");
    assert_eq!(locked["barriers"][0]["kind"], "Lock");
    assert!(plan(&destroy("ci-00")).stdout.contains("under-review"));
    assert_nothing_changed(&scene);
}

#[cfg(feature = "aws")]
#[test]
fn destroy_on_aws_deletes_what_its_saved_plan_said() {
    use downshift_lab::Estate;

    use crate::aws_teardown::{assert_gone, line};

    let scene = Scene::new();
    let spec = ClusterSpec::new("whole").estate(Estate::Public).machines(1);
    let cluster = scene.create(
        spec.incident(Incident::GuestApiDead)
            .karpenter()
            .dns_records(),
    );
    let line = line(&scene, &cluster, "--delete-guest-data");
    let plan = downshift(&scene).run(&format!("{line} --dry-run"));
    scene.write_file("plan.json", &plan.assert_code(0).stdout);

    // It would refuse whatever the plan lacks, and so not end.
    let outcome = downshift(&scene).run(&format!("{line} --plan plan.json"));
    assert_gone(&scene, &outcome, &cluster);
    let plan = plan.json();
    assert_eq!(plan["totals"]["resources"]["unverified"], 0, "{plan:#}");
    assert_eq!(plan["totals"]["byType"]["VPC"]["delete"], 1);
}
