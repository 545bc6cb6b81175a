//! A copy of the ledger outside its namespace.
//!
//! The controller's manifests must name that namespace, or a pruner would delete it on upgrade. So
//! removing the controller deletes it. The copy says which namespace it was made of, by UID, and
//! counts only once that one has gone: readers then see its records, and the first write puts them back.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use downshift_core::ledger::{Chapter, Chronicle, Record};
use downshift_core::model::Kind;
use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{ObjectMeta, Patch, PatchParams};
use serde_json::json;
use tokio::task::spawn_blocking;

use super::config_maps::{ConfigMaps, LABEL, decode};
use super::form::{SIZE_LIMIT, inflate, rejected};
use super::merge::{absorb, put_back};
use super::{Filed, Ledger, Listing, Shelf, Stored, Taker, WRITE_ATTEMPTS, name_of};
use crate::client::{FIELD_MANAGER, timed};
use crate::{Kube, KubeError};

/// It always exists, cannot be deleted, and only administrators write to it.
const HOME: &str = "kube-system";
/// One name for every ledger, so that a role can grant this ConfigMap and no other.
const NAME: &str = "downshift-ledger";
const UNPACKED_LIMIT: usize = 64 << 20;

pub struct LedgerCopy {
    api: Api<ConfigMap>,
    original: Arc<ConfigMaps>,
    /// Nothing needs putting back. Later losses are for a running controller to see.
    is_redundant: AtomicBool,
    was_written: AtomicBool,
}

/// The ConfigMap, and this ledger's part of it.
struct Saved {
    version: Option<String>,
    /// The UID of the ledger's namespace, and its records.
    part: Option<(String, Vec<u8>)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Copied {
    Whole,
    /// The copy stays as it was.
    TooLarge,
}

impl Copied {
    pub const TOO_LARGE: &str = "the ledger's open records no longer fit in its copy's 1 MiB";
}

/// The records of a copy in the making, one to a line.
struct Lines {
    packed: GzEncoder<Vec<u8>>,
    length: usize,
    fits: bool,
}

impl Lines {
    fn new() -> Self {
        Self {
            packed: GzEncoder::new(Vec::new(), Compression::default()),
            length: 0,
            fits: true,
        }
    }

    /// Returns whether it is worth going on.
    fn add(&mut self, json: String) -> Result<bool, KubeError> {
        let line = json + "\n";
        self.length += line.len();
        (self.packed.write_all(line.as_bytes())).map_err(rejected)?;
        self.fits &= self.length <= UNPACKED_LIMIT && self.packed.get_ref().len() <= SIZE_LIMIT;
        Ok(self.fits)
    }

    fn of(records: &[Arc<Filed>]) -> Result<Self, KubeError> {
        let mut lines = Self::new();
        for filed in records.iter().filter(|it| !it.is_spent) {
            if !lines.add(filed.json()?)? {
                break;
            }
        }
        Ok(lines)
    }
}

fn unpack(packed: &[u8]) -> Result<Vec<Record>, KubeError> {
    let unreadable = |why: String| {
        KubeError::Rejected(format!(
            "cannot read the ledger's copy, ConfigMap {HOME}/{NAME}: {why}"
        ))
    };
    let lines = inflate(packed, UNPACKED_LIMIT).map_err(unreadable)?;
    let decode = |line| Record::decode(line).map_err(|why| unreadable(why.to_string()));
    lines.lines().map(decode).collect()
}

impl LedgerCopy {
    pub fn new(kube: &Kube, namespace: &str) -> Self {
        Self {
            api: Api::namespaced(kube.client.clone(), HOME),
            original: Arc::new(ConfigMaps::new(kube, namespace)),
            is_redundant: AtomicBool::new(false),
            was_written: AtomicBool::new(false),
        }
    }

    fn keys(&self) -> [String; 2] {
        ["uid", "jsonl.gz"].map(|ending| format!("{}.{ending}", self.original.namespace))
    }

    async fn read(&self) -> Result<Saved, KubeError> {
        let map = timed(self.api.get_opt(NAME)).await?.unwrap_or_default();
        let [uid, records] = self.keys();
        let uid = map.data.and_then(|mut data| data.remove(&uid));
        let records = map.binary_data.and_then(|mut data| data.remove(&records));
        Ok(Saved {
            version: map.metadata.resource_version,
            part: uid.zip(records.map(|bytes| bytes.0)),
        })
    }

    /// Most users have no right to it, and their ledger works without.
    async fn read_if_allowed(&self) -> Result<Option<Saved>, KubeError> {
        match self.read().await {
            Err(KubeError::Forbidden(_)) => Ok(None),
            read => read.map(Some),
        }
    }

    async fn write(&self, over: &Saved, part: Option<(String, Vec<u8>)>) -> Result<(), KubeError> {
        let params = PatchParams::apply(FIELD_MANAGER);
        if over.version.is_none() {
            // Unlike a create, an apply can be granted for one name.
            let empty =
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME}});
            timed(self.api.patch(NAME, &params, &Patch::Apply(empty))).await?;
            return Err(KubeError::Conflict(format!("{NAME} is new")));
        }
        let ([uid_key, records_key], (uid, records)) = (self.keys(), part.unzip());
        let patch = json!({
            "metadata": {"resourceVersion": over.version},
            "data": {uid_key: uid},
            "binaryData": {records_key: records.map(ByteString)},
        });
        (timed(self.api.patch(NAME, &params, &Patch::Merge(patch))).await).map(drop)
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
            let records = unpack(packed)?;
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
        self.write(saved, None).await
    }

    async fn listed_lines(&self) -> Result<Lines, KubeError> {
        let (mut lines, mut added) = (Lines::new(), Ok(true));
        let take = |map| {
            if let Some((record, _)) = decode(map).ok().filter(|it| !it.0.is_spent()) {
                let json = serde_json::to_string(&record).map_err(rejected);
                added = json.and_then(|json| lines.add(json));
            }
            added == Ok(true)
        };
        self.original.each_while(LABEL, take).await?;
        added.map(|_| lines)
    }

    async fn try_to_save(&self, watched: Option<Vec<Arc<Filed>>>) -> Result<Copied, KubeError> {
        let (saved, uid) = (self.read().await?, self.namespace_uid().await?);
        if let Some((of, packed)) = &saved.part
            && uid.as_ref() != Some(of)
        {
            self.restore(&saved, &unpack(packed)?).await?;
            return Err(KubeError::Conflict("the ledger was restored".to_owned()));
        }
        let lines = match watched {
            Some(all) => (spawn_blocking(move || Lines::of(&all)).await).map_err(rejected)??,
            None => self.listed_lines().await?,
        };
        let packed = lines.packed.finish().map_err(rejected)?;
        if !lines.fits || packed.len() > SIZE_LIMIT {
            return Ok(Copied::TooLarge);
        }
        // A namespace that began to go meanwhile may have lost records before they were listed.
        if self.namespace_uid().await? != uid {
            return Err(KubeError::Conflict("its namespace has changed".to_owned()));
        }
        let part = uid.zip((lines.length > 0).then_some(packed));
        if part != saved.part {
            self.write(&saved, part).await?;
        }
        Ok(Copied::Whole)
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
        match self.read_if_allowed().await? {
            Some(saved) if saved.part.is_some() || is_default => match self.save(None).await? {
                Copied::Whole => Ok(()),
                Copied::TooLarge => Err(KubeError::Rejected(Copied::TOO_LARGE.to_owned())),
            },
            _ => Ok(()),
        }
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
