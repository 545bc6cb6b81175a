//! A copy of the ledger outside its namespace.
//!
//! The controller's manifests must name that namespace, or a pruner would delete it on upgrade. So
//! removing the controller deletes it. The copy says which namespace it was made of, by UID, and
//! counts only once that one has gone: readers then see its records, and the first write puts them back.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use async_trait::async_trait;
use downshift_core::ledger::{Chapter, Chronicle, Record};
use downshift_core::model::Kind;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{ObjectMeta, Patch, PatchParams};
use serde_json::json;
use tokio::task::spawn_blocking;

use super::config_maps::{ConfigMaps, LABEL, decode};
use super::form::{SIZE_LIMIT, rejected};
use super::merge::{absorb, put_back};
use super::packing::{Packed, Packing};
use super::{Filed, Ledger, Listing, Notes, Shelf, Stored, Taker, WRITE_ATTEMPTS, name_of};
use crate::client::{FIELD_MANAGER, ask};
use crate::{Kube, KubeError};

/// It always exists, cannot be deleted, and only administrators write to it.
const HOME: &str = "kube-system";
/// One name for every ledger, so that a role can grant this ConfigMap and no other.
const NAME: &str = "downshift-ledger";
const WAS_INCOMPLETE: &str = "the ledger's namespace was deleted, and its copy in kube-system is incomplete: \
    it has at most the records of held, handed-over and protected clusters; `downshift leaks scan` finds what others leaked";

pub struct LedgerCopy {
    api: Api<ConfigMap>,
    original: Arc<ConfigMaps>,
    /// Nothing needs putting back. Later losses are for a running controller to see.
    is_redundant: AtomicBool,
    was_written: AtomicBool,
    has_warned: AtomicBool,
    /// How many bytes of records were last found not to fit.
    too_long: AtomicUsize,
    pub(super) notes: Arc<Notes>,
}

/// The ConfigMap, and this ledger's part of it.
struct Saved {
    version: Option<String>,
    /// The UID of the ledger's namespace, and its records.
    part: Option<(String, Packed)>,
    /// What other ledgers' parts leave.
    room: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Copied {
    Whole,
    /// It is current, and has only withheld records.
    Incomplete,
}

impl Copied {
    pub const INCOMPLETE: &str = "the ledger has outgrown its copy in kube-system, which now has at most the records \
        of held, handed-over and protected clusters; deleting the ledger's namespace would lose the others";
}

impl LedgerCopy {
    pub fn new(kube: &Kube, namespace: &str) -> Self {
        Self {
            api: Api::namespaced(kube.client.clone(), HOME),
            original: Arc::new(ConfigMaps::new(kube, namespace)),
            is_redundant: AtomicBool::new(false),
            was_written: AtomicBool::new(false),
            has_warned: AtomicBool::new(false),
            too_long: AtomicUsize::new(usize::MAX),
            notes: Arc::default(),
        }
    }

    fn keys(&self) -> [String; 3] {
        ["uid", "jsonl.gz", "incomplete"]
            .map(|ending| format!("{}.{ending}", self.original.namespace))
    }

    async fn read(&self) -> Result<Saved, KubeError> {
        let map = ask(self.api.get_opt(NAME)).await?.unwrap_or_default();
        let [uid, records, incomplete] = self.keys();
        let mut data = map.data.unwrap_or_default();
        let mut parts = map.binary_data.unwrap_or_default();
        let packed = parts.remove(&records).map(|bytes| Packed {
            bytes: bytes.0,
            is_whole: !data.contains_key(&incomplete),
        });
        Ok(Saved {
            version: map.metadata.resource_version,
            part: data.remove(&uid).zip(packed),
            room: SIZE_LIMIT.saturating_sub(parts.values().map(|it| it.0.len()).sum()),
        })
    }

    /// For a copy that has outlived its namespace.
    fn unpack(&self, packed: &Packed) -> Result<Vec<Record>, KubeError> {
        if !packed.is_whole && !self.has_warned.swap(true, Ordering::Relaxed) {
            self.notes.warn(WAS_INCOMPLETE);
        }
        let mut records = packed.records().map_err(|why| {
            rejected(format!(
                "cannot read the ledger's copy, ConfigMap {HOME}/{NAME}: {why}"
            ))
        })?;
        // Nothing can show that everyone who wrote the ledger could write the copy too.
        records.iter_mut().for_each(|it| it.restored = true);
        Ok(records)
    }

    /// Most users have no right to it, and their ledger works without.
    async fn read_if_allowed(&self) -> Result<Option<Saved>, KubeError> {
        match self.read().await {
            Err(KubeError::Forbidden(_)) => Ok(None),
            read => read.map(Some),
        }
    }

    async fn write(&self, over: &Saved, part: Option<(String, Packed)>) -> Result<(), KubeError> {
        let params = PatchParams::apply(FIELD_MANAGER);
        if over.version.is_none() {
            // Unlike a create, an apply can be granted for one name.
            let empty =
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME}});
            ask(self.api.patch(NAME, &params, &Patch::Apply(empty))).await?;
            return Err(KubeError::Conflict(format!("{NAME} is new")));
        }
        let ([uid_key, records_key, incomplete_key], (uid, packed)) = (self.keys(), part.unzip());
        let incomplete = packed.as_ref().filter(|it| !it.is_whole).map(|_| "true");
        let patch = json!({
            "metadata": {"resourceVersion": over.version},
            "data": {uid_key: uid, incomplete_key: incomplete},
            "binaryData": {records_key: packed.map(|it| ByteString(it.bytes))},
        });
        (ask(self.api.patch(NAME, &params, &Patch::Merge(patch))).await).map(drop)
    }

    /// The UID of the ledger's namespace, unless that is going or gone.
    async fn namespace_uid(&self) -> Result<Option<String>, KubeError> {
        let (kube, name) = (&self.original.kube, &self.original.namespace);
        let found = kube.get(&Kind::NAMESPACE, "", name).await?;
        Ok(found.filter(|it| !it.is_deleting()).map(|it| it.uid))
    }

    /// The copy and its records, if it has outlived the namespace that it was made of.
    async fn survivor(&self) -> Result<Option<(Saved, Vec<Record>)>, KubeError> {
        if self.is_redundant.load(Ordering::Relaxed) {
            return Ok(None);
        }
        if let Some(saved) = self.read_if_allowed().await?
            && let Some((uid, packed)) = &saved.part
            && self.namespace_uid().await?.as_ref() != Some(uid)
        {
            let records = self.unpack(packed)?;
            return Ok(Some((saved, records)));
        }
        self.is_redundant.store(true, Ordering::Relaxed);
        Ok(None)
    }

    /// The copy goes last, so that a kill loses nothing.
    async fn restore(&self, saved: &Saved, records: &[Record]) -> Result<(), KubeError> {
        for record in records {
            put_back(self.original.clone(), record).await?;
        }
        self.write(saved, None).await?;
        self.has_warned.store(false, Ordering::Relaxed);
        Ok(())
    }

    async fn pack(
        &self,
        watched: Option<Vec<Arc<Filed>>>,
        room: usize,
    ) -> Result<Option<Packed>, KubeError> {
        let (mut packing, mut added) = (Packing::within(room), Ok(()));
        if watched.is_none() {
            let take = |map| {
                added = decode(map).map_or(Ok(()), |(record, _)| packing.add(&record));
                added.is_ok()
            };
            self.original.each_while(LABEL, take).await?;
            added?;
        }
        let mut too_long = self.too_long.load(Ordering::Relaxed);
        let finish = move || {
            if let Some(all) = watched {
                packing.add_all(&all, too_long)?;
            }
            packing.finish(&mut too_long).map(|it| (it, too_long))
        };
        let (packed, too_long) = spawn_blocking(finish).await.map_err(rejected)??;
        self.too_long.store(too_long, Ordering::Relaxed);
        Ok(packed)
    }

    async fn try_to_save(&self, watched: Option<Vec<Arc<Filed>>>) -> Result<Copied, KubeError> {
        let (saved, uid) = (self.read().await?, self.namespace_uid().await?);
        if let Some((of, packed)) = &saved.part
            && uid.as_ref() != Some(of)
        {
            self.restore(&saved, &self.unpack(packed)?).await?;
            return Err(KubeError::Conflict("the ledger was restored".to_owned()));
        }
        let packed = self.pack(watched, saved.room).await?;
        let copied = match packed.as_ref().is_none_or(|it| it.is_whole) {
            true => Copied::Whole,
            false => Copied::Incomplete,
        };
        // A namespace that began to go meanwhile may have lost records before they were listed.
        if self.namespace_uid().await? != uid {
            return Err(KubeError::Conflict("its namespace has changed".to_owned()));
        }
        let part = uid.zip(packed);
        if part != saved.part {
            self.write(&saved, part).await?;
        }
        Ok(copied)
    }

    /// Makes the copy say what the ledger does now: as it was `watched`, or else as it is listed.
    /// A conflict shows another writer, of whom the watch may not have told yet.
    pub async fn save(&self, mut watched: Option<Vec<Arc<Filed>>>) -> Result<Copied, KubeError> {
        for _ in 1..WRITE_ATTEMPTS {
            match self.try_to_save(watched.take()).await {
                Err(KubeError::Conflict(_)) => {}
                saved => return saved,
            }
        }
        self.try_to_save(None).await
    }
}

#[async_trait]
impl Shelf for LedgerCopy {
    async fn list(&self, only_held: bool) -> Result<Listing, KubeError> {
        Listing::of(self, only_held).await
    }

    async fn visit(&self, only_held: bool, take: Taker<'_>) -> Result<Vec<String>, KubeError> {
        // The copy comes first: a record that leaves it meanwhile is in the ledger by then.
        let survivors = self.survivor().await?.into_iter().flat_map(|it| it.1);
        let survivors = survivors.filter(|record| record.held || !only_held);
        let mut survivors = BTreeMap::from_iter(survivors.map(|it| (name_of(&it.cluster), it)));
        let mut complete = |mut record: Record| {
            if let Some(lost) = survivors.remove(&name_of(&record.cluster)) {
                absorb(&mut record, &lost);
            }
            take(record);
        };
        let unreadable = self.original.visit(only_held, &mut complete).await?;
        survivors.into_values().for_each(take);
        Ok(unreadable)
    }

    async fn fetch(&self, name: &str) -> Result<Option<Stored>, KubeError> {
        let mut survivors = self.survivor().await?.into_iter().flat_map(|it| it.1);
        let stored = self.original.fetch(name).await?;
        let Some(lost) = survivors.find(|record| name_of(&record.cluster) == name) else {
            return Ok(stored);
        };
        let mut record = stored.map_or_else(|| lost.clone(), |(record, _)| record);
        absorb(&mut record, &lost);
        Ok(Some((record, ObjectMeta::default())))
    }

    async fn store(
        &self,
        name: &str,
        record: Record,
        over: Option<&ObjectMeta>,
    ) -> Result<Stored, KubeError> {
        if let Some((saved, records)) = self.survivor().await? {
            self.restore(&saved, &records).await?;
        }
        // What was read from the copy has no version to write over.
        if over.is_some_and(|it| it.resource_version.is_none()) {
            return Err(KubeError::Conflict("the ledger was restored".to_owned()));
        }
        self.was_written.store(true, Ordering::Relaxed);
        self.original.store(name, record, over).await
    }

    /// Only a spent record is removed, and the copy has none.
    async fn remove(&self, name: &str, stored: &ObjectMeta) -> Result<(), KubeError> {
        self.original.remove(name, stored).await
    }

    /// The manifests delete only the default namespace. Another has a copy if a controller made one.
    async fn back_up(&self) -> Result<(), KubeError> {
        if !self.was_written.load(Ordering::Relaxed) {
            return Ok(());
        }
        let is_default = self.original.namespace == Ledger::DEFAULT_NAMESPACE;
        let saved = self.read_if_allowed().await?;
        if saved.is_some_and(|it| it.part.is_some() || is_default)
            && self.save(None).await? == Copied::Incomplete
        {
            self.notes.warn(Copied::INCOMPLETE);
        }
        Ok(())
    }

    async fn fetch_chronicle(
        &self,
        chapter: &Chapter,
    ) -> Result<Option<(Chronicle, ObjectMeta)>, KubeError> {
        self.original.read_receipt(chapter).await
    }

    async fn store_chronicle(
        &self,
        chapter: &Chapter,
        chronicle: &Chronicle,
        over: Option<&ObjectMeta>,
    ) -> Result<(), KubeError> {
        self.original.write_receipt(chapter, chronicle, over).await
    }

    async fn history(&self) -> Result<Vec<Result<Chronicle, KubeError>>, KubeError> {
        self.original.list_receipts().await
    }

    async fn prune_history(&self, now: Timestamp) -> Result<(), KubeError> {
        self.original.prune_receipts(now, None).await
    }
}
