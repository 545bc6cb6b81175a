//! `--plan FILE` deletes nothing that the saved plan lacks.

use downshift_lab::emulator::{Record, Resource, When};
use downshift_lab::{ClusterSpec, Incident, Object, Outcome, Scene};

use crate::downshift;
use crate::support::*;
use crate::sweep::{SWEEP, existing};

fn save_plan(scene: &Scene, line: &str) -> String {
    let plan = downshift(scene).run(&format!("{line} --dry-run"));
    // As PowerShell saves it.
    let units = "\u{feff}"
        .encode_utf16()
        .chain(plan.assert_code(0).stdout.encode_utf16());
    scene.write_file(
        "plan.json",
        Vec::from_iter(units.flat_map(u16::to_le_bytes)),
    );
    format!("{line} --plan plan.json")
}

fn appeared(outcome: &Outcome) -> String {
    outcome.json()["appeared"].to_string().to_lowercase()
}

#[test]
fn what_has_appeared_since_the_plan_stays_with_its_cluster_and_the_rest_goes() {
    let scene = Scene::new();
    let azure = scene.azure();
    let stale = |name| {
        ClusterSpec::new(name)
            .machines(1)
            .age(DAY)
            .incident(Incident::VaultDeleted)
    };
    let [same, grown] = ["same", "grown"].map(|it| scene.create(stale(it)));
    let [orphan, refilled] = ["kms-f100000001", "kms-f100000002"].map(|it| scene.orphan(it, DAY));
    let approved = save_plan(&scene, SWEEP);

    let disk = azure.add(Resource::disk(&grown.main_group, "payroll"));
    let later = scene.create(stale("later"));
    let unplanned = scene.orphan("kms-f100000003", DAY);
    let main = refilled.groups[0].rsplit('/').next().unwrap();
    let account = azure.add(Resource::disk(main, "archive"));
    let record = Resource::record(
        &scene.dns_zone(),
        "api-kms-f100000004",
        Record::A("192.0.2.1"),
    );
    let record = azure.add(record);

    let outcome = downshift(&scene).run(&approved);
    outcome.assert_code(1);
    let audit = scene.audit([&same]);
    audit.may_also_delete(orphan.ids()).report().assert_clean();
    assert!(
        same.is_gone() && existing(&scene, &orphan.groups) == 0,
        "{outcome}"
    );
    let results = ["grown", "later"].map(|it| part(&outcome, it)["result"].clone());
    assert_eq!(results, ["Blocked", "Skipped"], "{outcome}");
    assert!(!grown.is_gone() && !later.is_gone());
    for new in [&disk, &account, &record, &unplanned.groups[0]] {
        assert!(azure.exists(new), "{new} went: {outcome}");
        assert!(
            appeared(&outcome).contains(&new.to_lowercase()),
            "no {new} in {outcome}"
        );
    }
    assert!(leaked(&scene).is_empty());
}

#[test]
fn a_group_that_gains_something_while_the_run_is_under_way_stays() {
    let scene = Scene::new();
    let cluster = scene.create(deadlocked("racing").machines(1));
    let approved = save_plan(&scene, &format!("{} -o json", destroy("racing")));

    let (azure, group) = (scene.azure().clone(), cluster.nsg_group.clone());
    let disk = scene.azure().id_of(&Resource::disk(&group, "payroll"));
    let arrive = move || drop(azure.add(Resource::disk(&group, "payroll")));
    scene
        .azure()
        .before(When::delete(&cluster.main_group), arrive);
    let outcome = downshift(&scene).run(&approved);
    let own = part(outcome.assert_code(3), "racing");
    assert!(
        own.text("/left/0/reason")
            .contains("payroll, which is not in the plan"),
        "{outcome}"
    );
    assert!(scene.azure().exists(&disk));

    let refused = downshift(&scene).run("unstick racing -n {ns} --plan plan.json");
    assert_refused(&refused, &["it is for `destroy`", "--dry-run -o json"]);
    let approved = save_plan(&scene, &format!("{} -o json", destroy("racing")));
    assert_cleared(&scene, &downshift(&scene).run(&approved), [&cluster]);
}
