//! A ledger of many records, and a record of many machines.

use downshift_lab::emulator::Resource;
use downshift_lab::{Kind, Object, Request, Scene, record_in, wait_until};
use serde_json::{Value, json};

use crate::controller_harness::*;
use crate::downshift;

fn stored(scene: &Scene, name: &str) -> Value {
    let maps = scene.list(Kind::CONFIG_MAP, scene.ledger_namespace());
    let is_its = |map: &Value| record_in(map).is_some_and(|it| it["cluster"]["name"] == name);
    maps.into_iter().find(is_its).unwrap()
}

fn ids(items: &[Value], field: &str) -> Vec<String> {
    Vec::from_iter(items.iter().map(|it| it.text(field).to_owned()))
}

#[test]
fn a_record_of_5000_machines_is_rewritten_and_read_back_and_version_1_grows_into_its_form() {
    let scene = Scene::new();
    let large = scene.gone_cluster("large", 5000, "");
    // As much as version 1 holds, so that even the shortest reasons are too much.
    let mut full = scene.gone_cluster("full", 1400, "");
    let mut size = full.to_string().len();
    let entries = full["entries"].as_array_mut().unwrap();
    while size > 1_040_000 {
        size -= entries.pop().unwrap().to_string().len() + 1;
    }
    scene.seed_ledger([large.clone(), full.clone()]);
    assert!(stored(&scene, "full")["binaryData"].is_null());

    for (name, seeded) in [("full", &full), ("large", &large)] {
        let line = format!("unstick {name} -n {{ns}} -o json");
        downshift(&scene).run(&line).assert_code(3);
        let map = stored(&scene, name);
        assert_eq!(
            map["data"],
            json!({"record.json": r#"{"formatVersion":2}"#})
        );
        let record = record_in(&map).unwrap();
        let entries = record.items("/entries");
        assert!(ids(entries, "/id") == ids(seeded.items("/entries"), "/id"));
        assert!(
            entries
                .iter()
                .all(|it| it.text("/reason").ends_with("--azure-creds"))
        );
    }
    let listed = downshift(&scene).run("leaks list -o json");
    let seeded = [full.items("/entries"), large.items("/entries")].concat();
    assert!(ids(listed.assert_code(0).json().items("/leaks"), "/resource") == ids(&seeded, "/id"));
    let history = downshift(&scene).run("history large -o json").json();
    let lots = history.items("/deletions/0/items").iter();
    assert_eq!(
        lots.filter_map(|it| it["count"].as_u64()).sum::<u64>(),
        15_000
    );
}

#[test]
fn a_record_gets_runs_until_one_has_written_its_receipt_though_every_leak_has_a_reason() {
    let scene = Scene::new();
    let mut record = scene.gone_cluster("cut-short", 1, "it has not been deleted yet");
    record.as_object_mut().unwrap().remove("concluded");
    scene.seed_ledger([record]);
    let map = stored(&scene, "cut-short");
    let receipt = |data: Value| {
        let name = map.name().replace("record-", "receipt-");
        let metadata = json!({"namespace": scene.ledger_namespace(), "name": name});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    };
    // A receipt that cannot be read is not written over.
    let damaged = receipt(json!({"receipt.json": "damaged"}));
    scene.apply(damaged.clone());

    let controller = Replica::start(&scene, &scene.kubeconfig(), "");
    let has_run = || {
        controller
            .get("/metrics")
            .contains(r#"downshift_runs_total{result="Leaked"}"#)
    };
    wait_until("a run", has_run);
    let is_concluded = || records(&scene)[0]["concluded"] == true;
    assert!(!is_concluded());
    let line = format!(
        "delete configmap {} -n {}",
        damaged.name(),
        scene.ledger_namespace()
    );
    scene.administrator().run(&line).assert_code(0);
    wait_until("a run to conclude it", is_concluded);
    let log = controller.stop();
    assert!(log.contains("cannot write the receipt"), "{log}");
    let history = downshift(&scene).run("history cut-short -o json").json();
    assert!(
        history["deletions"][0]["finishedAt"].is_string(),
        "{history}"
    );
}

#[test]
fn records_that_do_not_change_cost_the_controller_no_request() {
    let scene = Scene::new();
    let reason = "no Azure credentials were given; pass --azure-creds";
    let mut held = scene.gone_cluster("held", 1, reason);
    held["held"] = json!(true);
    // Another subscription's, for which the credentials are not.
    let elsewhere = |number| {
        let record = scene.gone_cluster(&format!("elsewhere-{number}"), 1, reason);
        let other = "00000000-0000-0000-0000-000000000001";
        (record
            .to_string()
            .replace(scene.azure().id(), other)
            .parse::<Value>())
        .unwrap()
    };
    let mut kept = scene.gone_cluster("kept", 0, "");
    kept["concluded"] = json!(true);
    let group = kept.text("/cluster/azure/group").to_owned();
    let volume = format!("{group}/providers/Microsoft.Compute/disks/pvc-1");
    let search = format!(
        "{group}/providers/downshift/guestResources/{}",
        kept.text("/cluster/infraID")
    );
    kept["entries"] = json!([
        {"id": search, "role": "GuestSearch", "holder": "HostedControlPlane kept", "state": "Closed"},
        {"id": volume, "role": "Guest", "holder": "HostedControlPlane kept", "foundThrough": search,
         "state": "Present", "reason": "the guest's data"},
    ]);
    scene.azure().add(Resource::with_id(group).created(None));
    let disk = Resource::with_id(&volume).created(None);
    scene
        .azure()
        .add(disk.tag("k8s-azure-created-by", "kubernetes-azure-dd"));
    scene.seed_ledger((0..3).map(elsewhere).chain([held, kept]));

    let controller = Replica::start(&scene, &scene.kubeconfig(), "--azure-creds {creds}");
    controller.wait_for_metric(r#"downshift_open_leaks{state="Unverified"} 9"#);
    let list = |flags: &str| downshift(&scene).run(&format!("leaks list {flags}")).stdout;
    let looks = || {
        let requests = scene.cloud_requests();
        requests
            .iter()
            .filter(|it| it.path.ends_with("/pvc-1"))
            .count()
    };
    wait_until("a second look at the volume", || looks() >= 2);
    let is_for_a_record = |it: &Request| {
        let names = ["elsewhere", "held", "kept", "/record-", "downshift%2Fheld"];
        names.iter().any(|name| it.uri.contains(name))
    };
    let requests = scene.requests();
    let asked = Vec::from_iter(requests.iter().filter(|it| is_for_a_record(it)));
    assert!(asked.is_empty(), "{asked:#?}");
    let lists = |word: &str| {
        let lists = requests.iter().filter(|it| it.verb == "list");
        lists.filter(|it| it.uri.contains(word)).count()
    };
    // The copy is shared with other tests, and a conflict there has the ledger listed.
    let conflicts = requests.iter().filter(|it| it.name == "downshift-ledger");
    let conflicts = conflicts
        .filter(|it| it.code == 409 || it.code == 201)
        .count();
    assert_eq!(lists("/hostedclusters"), 1);
    assert!((1..=1 + conflicts).contains(&lists("downshift%2Fledger")));

    // News in the cloud earns a run, which reads the record afresh before it closes it.
    scene.azure().remove(&volume);
    wait_until("its record to go", || records(&scene).len() == 4);
    let requests = scene.requests();
    let first = requests.iter().find(|it| it.name.starts_with("record-"));
    assert_eq!(first.unwrap().verb, "get");
    controller.stop();

    let table = list("");
    let column = |line: &str| line.find("RESOURCE").or(line.find("/subscriptions/"));
    let columns = Vec::from_iter(table.lines().map(column));
    assert!(
        columns[0].is_some() && columns == [columns[0]; 10],
        "{table}"
    );
    assert_eq!(list("-o yaml").matches("- cluster: ").count(), 9);
    assert_eq!(list("-o yaml -n other").trim(), "leaks: []");
    assert_eq!(list("-n other"), "The ledger has no leaks.\n");
}
