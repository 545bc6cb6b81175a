use serde_json::json;

use super::lots::MOST_IDS;
use super::*;
use crate::ledger::{EntryState, Record};
use crate::model::ObjectRef;
use crate::resource::CloudId;

const GROUP: &str =
    "/subscriptions/5f99720c-6823-4792-8a28-69efb0719eea/resourceGroups/demo-demo-x7k2p";

fn at(minute: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + 60 * minute).unwrap()
}

fn id(kind: &str, name: &str) -> CloudId {
    CloudId::parse(&format!("{GROUP}/providers/Microsoft.{kind}/{name}"))
}

/// Each machine has a VM, a disk and a NIC, and all are open.
fn record(machines: usize) -> Record {
    let parts = [
        ("Compute/virtualMachines", "Vm"),
        ("Compute/disks", "VmDisk"),
        ("Network/networkInterfaces", "Nic"),
    ];
    let entries = (0..machines).flat_map(|machine| {
        parts.map(|(kind, role)| {
            let id = id(kind, &format!("demo-workers-7fk2q-{machine}"));
            json!({"id": id, "role": role, "holder": "m", "state": "Unverified"})
        })
    });
    let record = json!({
        "formatVersion": 1, "deletingSince": at(0), "entries": Vec::from_iter(entries),
        "cluster": {"namespace": "n", "name": "demo", "uid": "1", "infraID": "demo-x7k2p", "platform": "Azure"},
    });
    Record::decode(&record.to_string()).unwrap()
}

/// A run that deletes these entries.
fn run(record: &mut Record, deletes: std::ops::Range<usize>, minute: i64) -> Chapter {
    for entry in &mut record.entries[deletes.clone()] {
        (entry.state, entry.reason) = (EntryState::Closed, String::new());
    }
    let mut chapter = Chapter::of(record, at(minute), at(minute + 1));
    for entry in &record.entries[deletes] {
        chapter.note_deleted(&entry.resource);
    }
    chapter
}

fn finished(mut chapter: Chapter) -> Chapter {
    chapter.finish(Conclusion::Gone);
    chapter
}

/// Through its stored form.
fn add(earlier: Option<&Chronicle>, chapter: &Chapter) -> Chronicle {
    let mut next = Chronicle::continued(earlier, chapter).expect("news");
    next.sign(chapter, Author::default());
    Chronicle::decode(&serde_json::to_string(&next).unwrap()).unwrap()
}

fn counts(chronicle: &Chronicle) -> [usize; 3] {
    [Disposal::Deleted, Disposal::Absent, Disposal::Left].map(|fate| chronicle.count(fate))
}

#[test]
fn runs_that_overlap_or_repeat_count_nothing_twice_even_beyond_the_named_ids() {
    let mut record = record(500);
    let first = add(None, &run(&mut record, 0..900, 0));
    assert_eq!(
        (first.result, counts(&first)),
        (Conclusion::Unfinished, [900, 0, 600])
    );
    // A run that was killed wrote no chapter, and the record tells what it saw go.
    run(&mut record, 1400..1500, 2);
    let second = finished(run(&mut record, 600..1400, 4));
    let whole = add(Some(&first), &second);
    assert_eq!(
        (whole.result, counts(&whole)),
        (Conclusion::Gone, [1400, 100, 0])
    );
    assert_eq!((whole.runs.len(), whole.finished_at), (2, Some(at(5))));
    for again in [second, finished(run(&mut record, 0..0, 9))] {
        assert_eq!(Chronicle::continued(Some(&whole), &again), None);
    }
}

#[test]
fn a_large_cluster_stays_small_and_names_finalizers_and_data_first() {
    let mut chapter = finished(run(&mut record(500), 0..1500, 0));
    let data = Vec::from_iter((0..30).map(|it| id("Compute/disks", &format!("pvc-{it}"))));
    let network = [id("Network/virtualNetworks", "net")];
    chapter.note_contents(&[&data[..], &network].concat(), &data);
    for machine in 0..30 {
        let object = ObjectRef::named("Machine", "n-demo", &format!("m-{machine}"));
        chapter.note_stripped("example.com/backup", &object);
    }
    let chronicle = add(None, &chapter);
    let lots = chronicle.items.iter();
    let named = Vec::from_iter(lots.map(|it| (&*it.noun, it.count, it.ids.len())));
    let expected = [
        ("example.com/backup", 30, 30),
        ("NIC", 500, 13),
        ("VM", 500, 13),
        ("disk", 500, 13),
        ("disk", 30, 30),
        ("VNet", 1, 1),
    ];
    assert_eq!(named, expected);
    assert_eq!(named.iter().map(|it| it.2).sum::<usize>(), MOST_IDS);
    let size = serde_json::to_string(&chronicle).unwrap().len();
    assert!(size < 25_000, "{size}");
}

#[test]
fn reasons_finalizers_and_runs_are_bounded_and_the_counts_stay_whole() {
    let mut record = record(500);
    for entry in &mut record.entries {
        entry.reason = format!("cannot delete {}", entry.resource.id);
    }
    let mut chronicle = None;
    for turn in 0..30 {
        let mut chapter = finished(run(&mut record, 0..0, turn));
        let object = ObjectRef::named("Machine", "n-demo", "m");
        chapter.note_stripped(&format!("example.com/{turn}"), &object);
        chronicle = Some(add(chronicle.as_ref(), &chapter));
    }
    let chronicle = chronicle.unwrap();
    assert_eq!(counts(&chronicle), [0, 0, 1500]);
    assert_eq!(chronicle.count(Disposal::Forced), 30);
    assert_eq!(chronicle.items.len(), 21 + 3 * 4);
    assert_eq!((chronicle.runs.len(), chronicle.runs_omitted), (10, 20));
    assert_eq!(chronicle.runs[0].started, at(0));
}

#[test]
fn a_leak_ends_by_being_deleted_or_forgotten_and_a_new_error_is_no_news() {
    let mut record = record(1);
    let leaked = add(None, &finished(run(&mut record, 0..1, 0)));
    assert_eq!(leaked.result, Conclusion::Leaked);
    record.entries[1].reason = "request 4711 failed".to_owned();
    let retried = finished(run(&mut record, 0..0, 2));
    assert_eq!(Chronicle::continued(Some(&leaked), &retried), None);

    let settled = add(Some(&leaked), &run(&mut record.clone(), 1..3, 4));
    assert_eq!(
        (settled.result, counts(&settled), settled.finished_at),
        (Conclusion::Gone, [3, 0, 0], Some(at(1)))
    );
    record.entries[1].forget();
    let forgotten = add(Some(&leaked), &run(&mut record, 2..3, 4));
    assert_eq!(
        (forgotten.result, forgotten.count(Disposal::Forgotten)),
        (Conclusion::Forgotten, 1)
    );
}

#[test]
fn what_a_hold_or_a_handover_covers_is_no_leak_and_waiting_is_not_worth_telling() {
    let mut record = record(1);
    assert!(!run(&mut record, 0..0, 0).is_worth_telling());
    record.held = true;
    assert_eq!(counts(&add(None, &run(&mut record, 0..0, 0))), [0, 0, 0]);
    record.hand_over();
    let handed = add(None, &run(&mut record, 0..0, 0));
    assert_eq!(handed.count(Disposal::Kept), 3);
}

#[test]
fn a_later_or_damaged_receipt_is_refused() {
    let whole = serde_json::to_value(add(None, &run(&mut record(1), 0..3, 0))).unwrap();
    let with = |pointer: &str, value| {
        let mut edited = whole.clone();
        *edited.pointer_mut(pointer).unwrap() = value;
        Chronicle::decode(&edited.to_string()).unwrap_err()
    };
    use BadChronicle::*;
    assert!(matches!(with("/formatVersion", json!(2)), Newer(2)));
    assert!(matches!(with("/updatedAt", json!("soon")), Malformed(_)));
    assert!(matches!(
        with("/items/0/count", json!(u64::MAX)),
        Miscounted
    ));
    assert!(matches!(with("/items/0/digests", json!("ééé")), Miscounted));
}

#[test]
fn the_receipt_of_5000_machines_takes_a_tenth_of_a_config_map() {
    let chapter = run(&mut record(5000), 0..15_000, 1);
    let chronicle = Chronicle::continued(None, &chapter).unwrap();
    let json = serde_json::to_string(&chronicle).unwrap();
    assert!(json.len() < 120_000, "{}", json.len());
    let read = Chronicle::decode(&json).unwrap();
    assert_eq!(read.count(Disposal::Deleted), 15_000);
}
