//! `history`, and the receipts that it reads.

use downshift_lab::emulator::{ArmError, When};
use downshift_lab::{Incident, Kind, Object, Ref, Scene, names, wait_until};
use serde_json::{Value, json};

use crate::controller_harness::{Replica, member};
use crate::downshift;
use crate::support::*;

fn receipts(scene: &Scene) -> Vec<Value> {
    let mut maps = scene.list(Kind::CONFIG_MAP, scene.ledger_namespace());
    maps.retain(|map| map.label("downshift/history").is_some());
    maps
}

/// The one deletion that `word` finds.
fn deletion(scene: &Scene, word: &str) -> Value {
    let outcome = downshift(scene).run(&format!("history {word} -o json"));
    let listed = outcome.assert_code(0).json();
    assert_eq!(listed.items("/deletions").len(), 1, "{outcome}");
    listed["deletions"][0].clone()
}

/// In lower case.
fn ids(deletion: &Value, fate: &str) -> Vec<String> {
    let lots = deletion.items("/items").iter();
    let ids = (lots.filter(|lot| lot["fate"] == fate)).flat_map(|lot| lot.items("/ids"));
    ids.map(|id| id.text("").to_lowercase()).collect()
}

fn commands(deletion: &Value) -> Vec<&str> {
    let runs = deletion.items("/runs").iter();
    runs.map(|run| run.text("/command")).collect()
}

fn make_old(scene: &Scene) {
    for map in receipts(scene) {
        let old = json!({"annotations": {"downshift/updated": "2020-01-01T00:00:00Z"}});
        scene.patch(&Ref::of(Kind::CONFIG_MAP, &map), json!({"metadata": old}));
    }
}

#[test]
fn every_command_that_works_on_a_deletion_adds_to_its_one_receipt() {
    let scene = Scene::new();
    let spec = deadlocked("told").machines(1).csi_volume();
    let cluster = scene.create(spec.incident(Incident::ForeignFinalizer).deleting_for(DAY));
    let (downshift, machine) = (downshift(&scene), &cluster.machines[0]);
    let [vm, disk] = [&machine.vm, &machine.os_disk].map(|id| id.to_lowercase());

    let denial = (scene.azure()).inject(When::delete("/"), ArmError::AuthorizationFailed);
    let force = format!("{UNSTICK_ALL} --cluster-grace-period 1s --force");
    downshift.run(&force).assert_code(3);
    denial.lift();
    let forced = deletion(&scene, "told");
    assert_eq!(
        (forced.text("/result"), &forced["forced"]),
        ("Leaked", &json!(true))
    );
    assert_eq!(forced["causes"][0]["code"], "ProviderGated");
    assert_eq!(forced["items"][0]["type"], names::FOREIGN_FINALIZER);
    assert!(ids(&forced, "Left").contains(&vm), "{forced:#}");

    downshift
        .run(&format!("leaks forget {disk}"))
        .assert_code(0);
    assert_eq!(ids(&deletion(&scene, "told"), "Forgotten"), [disk.as_str()]);
    let settle = "leaks settle --azure-creds {creds}";
    let set_delete_option = |option: &str| {
        let os_disk = json!({"managedDisk": {"id": machine.os_disk}, "deleteOption": option});
        let profile = json!({"osDisk": os_disk});
        (scene.azure()).rewrite(&machine.vm, |it| it.property("storageProfile", profile))
    };
    assert!(set_delete_option("Delete"));
    let refused = downshift.run(settle);
    let said = &refused.assert_code(3).stdout;
    assert!(said.contains("deleteOption to Detach"), "{refused}");
    assert!(scene.azure().exists(&vm));
    assert!(set_delete_option("Detach"));
    downshift.run(settle).assert_code(0);
    let settled = deletion(&scene, &cluster.infra_id);
    assert_eq!(settled["result"], "Forgotten");
    // The VM leads to the disk, which must stay all the same.
    assert!(ids(&settled, "Deleted").contains(&vm), "{settled:#}");
    assert_eq!(ids(&settled, "Forgotten"), [disk.as_str()]);
    assert!(scene.azure().exists(&disk) && !scene.azure().exists(&vm));

    // The HostedCluster and its record have gone, so this knows the cluster only by its infraID.
    let rest = format!("{} --infra-id {}", destroy("told"), cluster.infra_id);
    downshift.run(&rest).assert_code(0);
    let whole = deletion(&scene, "{ns}/told");
    assert_eq!(
        commands(&whole),
        [
            "unstick",
            "leaks forget",
            "leaks settle",
            "destroy cluster azure"
        ]
    );
    let runs = whole.items("/runs");
    assert!(runs.iter().all(|it| !it.text("/kubernetesUser").is_empty()));
    let group = cluster.group_id(&cluster.main_group).to_lowercase();
    assert!(ids(&whole, "Deleted").contains(&group), "{whole:#}");
    assert!(!ids(&whole, "DeletedWithGroup").is_empty(), "{whole:#}");
    assert_eq!(whole["result"], "Gone");
    assert!(!receipts(&scene)[0].to_string().contains("--azure-creds"));

    let shown = downshift.run("history told");
    for words in [
        "ProviderGated",
        "1 VM. Proof: ",
        "1 disk (data)",
        &machine.vm,
    ] {
        assert!(shown.assert_code(0).stdout.contains(words), "{shown}");
    }
    assert_refused(&downshift.run("history told -n other"), &["no receipt"]);

    // A receipt that can be neither read nor added to fails `history`, and no deletion.
    let later = json!({"data": {"receipt.json": r#"{"formatVersion": 2}"#}});
    let map = Ref::of(Kind::CONFIG_MAP, &receipts(&scene)[0]);
    scene.patch(&map, later);
    let again = downshift.run(&rest);
    let warning = "warning: cannot write the receipt of";
    assert!(again.assert_code(0).stderr.contains(warning), "{again}");
    let listed = downshift.run("history");
    assert!(listed.assert_code(1).stderr.contains(&map.name), "{listed}");
    audit(&scene, &listed, [&cluster]);
}

#[test]
fn commands_and_the_controller_prune_old_receipts_but_not_that_of_a_leak() {
    let scene = Scene::new();
    let account = scene.install(&["."]);
    let downshift = downshift(&scene);
    let specs = [
        deadlocked("leaky").deleting_for(DAY),
        deadlocked("expiring").deleting_for(DAY),
        member(&scene, "migrated"),
        member(&scene, "unattended"),
    ];
    let clusters = scene.create_all(specs.map(|it| it.machines(1)));
    let force = "unstick leaky expiring -n {ns} --cluster-grace-period 1s --force";
    downshift.run(force).assert_code(3);
    downshift.run("leaks forget expiring").assert_code(0);
    let listed = || {
        let listed = downshift.run("history -o json").assert_code(0).json();
        let line = |it: &Value| [it.text("/name"), it.text("/result"), commands(it)[0]].join(" ");
        Vec::from_iter(listed.items("/deletions").iter().map(line))
    };

    make_old(&scene);
    let keep = "destroy cluster azure --name migrated -n {ns} --keep-cloud-resources";
    downshift.run(keep).assert_code(0);
    let leaky = "leaky Leaked unstick";
    assert_eq!(
        listed(),
        ["migrated HandedOver destroy cluster azure", leaky]
    );

    make_old(&scene);
    let controller = Replica::start(&scene, &account, "--azure-creds {creds}");
    wait_until("its pruning", || receipts(&scene).len() == 1);
    let before = scene.requests().len();
    clusters[3].delete();
    wait_until("its receipt", || receipts(&scene).len() == 2);
    let log = controller.stop();
    assert_eq!(listed(), ["unattended Gone controller", leaky], "{log}");
    let user = &deletion(&scene, "unattended")["runs"][0]["kubernetesUser"];
    assert!(user.text("").starts_with("system:serviceaccount:"));
    let mut writes = scene.requests().split_off(before);
    writes.retain(|it| it.is_write() && it.name.starts_with("receipt-"));
    assert_eq!(writes.len(), 1);

    let table = downshift.run("history");
    let lines = Vec::from_iter(table.assert_code(0).stdout.lines());
    assert!(lines.iter().all(|line| line.len() <= 80), "{table}");
    assert!(lines[1].contains("unattended") && lines[2].contains("ProviderGated"));
}
