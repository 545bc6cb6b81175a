use std::sync::atomic::AtomicUsize;

use downshift_core::ledger::BadRecord;
use futures::future::join_all;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use uuid::Uuid;

use super::form::{self, KEY, PACKED_KEY, SIZE_LIMIT, UNPACKED_LIMIT};
use super::*;

const GROUP: &str = "/subscriptions/5f99720c-6823-4792-8a28-69efb0719eea/resourceGroups/payments-eastus2-prod-payments-eastus2-prod-x7k2p";

/// Does not compress.
pub(super) fn noise(seed: impl ToString) -> String {
    let hash = Uuid::new_v5(&Uuid::NAMESPACE_URL, seed.to_string().as_bytes());
    hash.simple().to_string()
}

pub(super) fn record(entries: impl IntoIterator<Item = Value>) -> Record {
    let record = json!({
        "formatVersion": 1, "deletingSince": "2026-01-01T00:00:00Z", "entries": Vec::from_iter(entries),
        "cluster": {"namespace": "n", "name": "c", "infraID": "c-1", "platform": "Azure"},
    });
    Record::decode(&record.to_string()).unwrap()
}

pub(super) fn entry(id: &str, role: &str, machine: &str, number: usize) -> Value {
    let since = Timestamp::from_second(1_800_000_000 + 977 * number as i64).unwrap();
    let reason =
        format!("AuthorizationFailed: The client does not have authorization over scope '{id}'.");
    json!({"id": id, "role": role, "holder": machine, "since": since, "state": "Present", "reason": reason})
}

fn on_azure(machines: usize) -> Record {
    record((0..machines).flat_map(|number| {
        let name = format!(
            "payments-eastus2-prod-workers-q8d4f-{}",
            &noise(number)[..8]
        );
        let holder = format!("AzureMachine {name}");
        let id = |kind, ending| format!("{GROUP}/providers/Microsoft.{kind}/{name}{ending}");
        let vm = id("Compute/virtualMachines", "");
        let mut disk = entry(&id("Compute/disks", "_OSDisk"), "VmDisk", &holder, number);
        disk["foundThrough"] = json!(vm);
        let nic = id("Network/networkInterfaces", "-nic");
        [
            entry(&vm, "Vm", &holder, number),
            disk,
            entry(&nic, "Nic", &holder, number),
        ]
    }))
}

fn on_aws(machines: usize) -> Record {
    record((0..machines).flat_map(|number| {
        let holder = format!(
            "AWSMachine payments-us-east-1a-q8d4f-{}",
            &noise(number)[..5]
        );
        let parts = [
            ("instance/i", "Instance"),
            ("volume/vol", "Found"),
            ("network-interface/eni", "Found"),
        ];
        parts.map(|(kind, role)| {
            let name = &noise(format!("{kind}{number}"))[..17];
            let id = format!("arn:aws:ec2:us-east-1:123456789012:{kind}-{name}");
            entry(&id, role, &holder, number)
        })
    }))
}

fn plain(map: &ConfigMap) -> &str {
    &map.data.as_ref().unwrap()[KEY]
}

#[test]
fn a_record_that_fits_is_stored_as_version_1_even_if_its_reasons_must_give_way() {
    let small = on_azure(3);
    let map = form::write(&small).unwrap();
    assert_eq!(plain(&map), serde_json::to_string(&small).unwrap());
    assert!(plain(&map).starts_with(r#"{"formatVersion":1,"#) && map.binary_data.is_none());

    let map = form::write(&on_azure(600)).unwrap();
    let read = Record::decode(plain(&map)).unwrap();
    assert_eq!(
        (read.entries.len(), read.entries[0].reason.len()),
        (1800, 40)
    );
}

#[test]
fn records_of_5000_machines_take_half_a_config_map_and_version_1_refuses_them() {
    for record in [on_azure(5000), on_aws(5000)] {
        let map = form::write(&record).unwrap();
        let size = map.binary_data.as_ref().unwrap()[PACKED_KEY].0.len();
        assert!(size < SIZE_LIMIT / 2, "{size}");
        assert!(form::read(&map).unwrap() == record);
        // All that an earlier release does with a ConfigMap.
        assert!(matches!(
            Record::decode(plain(&map)),
            Err(BadRecord::Newer(2))
        ));
    }
}

#[test]
fn a_filed_record_comes_back_whole_whatever_was_filed_before() {
    for record in [on_azure(200), record([]), on_aws(2)] {
        let filed = Filed::of(&record).unwrap();
        assert_eq!(filed.present, record.entries.len());
        assert_eq!(filed.record(), Ok(record));
    }
}

#[test]
fn a_record_with_every_reason_is_not_explained_until_a_run_has_concluded_it() {
    let mut record = on_azure(1);
    record.cluster.gone_since = Some(record.deleting_since);
    assert!(!Filed::of(&record).unwrap().is_explained);
    record.concluded = true;
    assert!(Filed::of(&record).unwrap().is_explained);
}

#[test]
fn a_record_past_the_limit_is_refused_with_the_limit() {
    let id = |number| String::from_iter((0..64).map(|part| noise(format!("{number}/{part}"))));
    let record = record((0..1100).map(|it| entry(&id(it), "Unverifiable", "m", it)));
    let why = form::write(&record).unwrap_err().to_string();
    assert!(
        why.contains("1100 cloud resources") && why.contains("1 MiB"),
        "{why}"
    );
}

#[test]
fn a_compressed_record_that_is_missing_cut_or_too_large_is_unreadable() {
    let read = |packed: Option<Vec<u8>>| {
        form::read(&ConfigMap {
            data: Some([(KEY.to_owned(), r#"{"formatVersion":2}"#.to_owned())].into()),
            binary_data: packed.map(|it| [(PACKED_KEY.to_owned(), ByteString(it))].into()),
            ..ConfigMap::default()
        })
    };
    let whole = form::deflate(&serde_json::to_vec(&on_azure(2)).unwrap()).unwrap();
    assert_eq!(read(Some(whole.clone())), Ok(on_azure(2)));
    let bomb = form::deflate(&vec![b' '; UNPACKED_LIMIT + 1]).unwrap();
    for (packed, words) in [
        (None, "lacks its record.json.gz"),
        (
            Some(whole[..whole.len() - 4].to_vec()),
            "cannot be unpacked",
        ),
        (Some(bomb), "more than 32 MiB"),
    ] {
        let why = read(packed).unwrap_err();
        assert!(why.contains(words), "{why}");
    }
}

/// Holds one record. Each write lets others run, and the first `failures` fail.
#[derive(Default)]
struct Slow {
    stored: parking_lot::Mutex<Option<Record>>,
    writes: AtomicUsize,
    failures: usize,
}

#[async_trait]
impl Shelf for Slow {
    async fn list(&self, _: bool) -> Result<Listing, KubeError> {
        unreachable!()
    }

    async fn fetch(&self, _: &str) -> Result<Option<Stored>, KubeError> {
        unreachable!()
    }

    async fn store(
        &self,
        _: &str,
        record: Record,
        _: Option<&ObjectMeta>,
    ) -> Result<Stored, KubeError> {
        tokio::task::yield_now().await;
        if self.writes.fetch_add(1, Ordering::Relaxed) < self.failures {
            return Err(KubeError::Transient("down".to_owned()));
        }
        *self.stored.lock() = Some(record.clone());
        Ok((record, ObjectMeta::default()))
    }

    async fn remove(&self, _: &str, _: &ObjectMeta) -> Result<(), KubeError> {
        unreachable!()
    }

    async fn fetch_chronicle(
        &self,
        _: &Chapter,
    ) -> Result<Option<(Chronicle, ObjectMeta)>, KubeError> {
        unreachable!()
    }

    async fn store_chronicle(
        &self,
        _: &Chapter,
        _: &Chronicle,
        _: Option<&ObjectMeta>,
    ) -> Result<(), KubeError> {
        unreachable!()
    }

    async fn history(&self) -> Result<Vec<Result<Chronicle, KubeError>>, KubeError> {
        unreachable!()
    }

    async fn prune_history(&self, _: Timestamp) -> Result<(), KubeError> {
        unreachable!()
    }
}

#[tokio::test]
async fn discoveries_share_a_write_and_none_passes_for_written_after_one_that_failed() {
    let (blank, entries) = (record([]), on_azure(8).entries);
    let found = Vec::from_iter(entries.into_iter().map(|it| [it.resource]));
    for (failures, most_writes) in [(0, 2), (2, found.len())] {
        let shelf = Arc::new(Slow {
            failures,
            ..Slow::default()
        });
        let page = Page::on(shelf.clone(), &blank.cluster);
        let added = join_all(found.iter().map(|it| page.add(&blank, it))).await;
        assert!(shelf.writes.load(Ordering::Relaxed) <= most_writes);
        assert_eq!(added.iter().filter(|it| it.is_err()).count(), failures);
        let stored = shelf.stored.lock().clone().unwrap();
        for ([resource], added) in found.iter().zip(added) {
            assert!(added.is_err() || stored.entry(&resource.id).is_some());
        }
    }
}
