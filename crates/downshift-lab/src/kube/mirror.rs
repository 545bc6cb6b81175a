//! A copy of the stored objects and their past, fed by one watch on etcd.
//!
//! One ordered stream means that no reader sees a parent's change before its child's, and that
//! the auditor can ask what existed at the very revision of a write.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use parking_lot::RwLock;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Etcd, Kind, Object, Ref};

/// Busy or bulky, and of no interest to stand-ins or the auditor.
const IGNORED: [Kind; 5] = [
    Kind::EVENT,
    Kind::LEASE,
    Kind::REPLICA_SET,
    Kind::CRD,
    Kind::API_SERVICE,
];

/// What the auditor needs of an object after one write.
#[derive(Clone, Debug)]
pub struct Version {
    pub revision: u64,
    pub seen: Timestamp,
    pub exists: bool,
    pub finalizers: Vec<String>,
    /// All of a ConfigMap, in lower case: the ledger is read from here.
    pub text: Option<Arc<str>>,
}

/// Everything that was ever stored under one name.
#[derive(Clone, Debug)]
pub struct Record {
    pub target: Ref,
    /// Kept after the object has gone.
    pub latest: Arc<Value>,
    pub versions: Vec<Version>,
}

impl Record {
    pub fn exists(&self) -> bool {
        self.versions.last().is_some_and(|version| version.exists)
    }

    /// The object just before the write with this revision, if it existed.
    pub fn before(&self, revision: u64) -> Option<&Version> {
        self.versions
            .iter()
            .rfind(|version| version.revision < revision)
            .filter(|version| version.exists)
    }
}

type Shelf = BTreeMap<String, Record>;

pub struct Mirror {
    etcd: Etcd,
    namespaces: RwLock<HashMap<String, HashMap<Kind, Shelf>>>,
    revision: watch::Sender<u64>,
    is_blind: watch::Sender<bool>,
}

impl Mirror {
    pub fn new(etcd: Etcd) -> Self {
        Self {
            etcd,
            namespaces: RwLock::default(),
            revision: watch::Sender::new(0),
            is_blind: watch::Sender::new(false),
        }
    }

    pub fn covers(kind: Kind) -> bool {
        Kind::known().any(|known| known == kind) && !IGNORED.contains(&kind)
    }

    /// Never returns. `notify` gets each changed object, or its last state if it has gone.
    pub async fn run(&self, notify: impl Fn(Kind, &Value)) {
        let prefixes: Vec<_> = Kind::known()
            .filter(|kind| Self::covers(*kind))
            .map(|kind| (kind.key_prefix(), kind))
            .collect();
        loop {
            self.until_blind(false).await;
            let from = *self.revision.borrow() + 1;
            let ended = self.etcd.follow(from, |change| {
                let known = prefixes
                    .iter()
                    .find_map(|(prefix, kind)| Some((*kind, change.key.strip_prefix(prefix)?)));
                if let Some((kind, rest)) = known {
                    let (namespace, name) = rest.split_once('/').unwrap_or(("", rest));
                    let latest = self.record(
                        Ref::new(kind, namespace, name),
                        change.revision,
                        change.object()?,
                    );
                    notify(kind, &latest);
                }
                if change.ends_revision {
                    self.revision.send_replace(change.revision);
                }
                Ok(())
            });
            let ended = tokio::select! {
                ended = ended => ended,
                () = self.until_blind(true) => continue,
            };
            tracing::warn!("the watch on etcd ended: {ended:?}");
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn until_blind(&self, wanted: bool) {
        let mut is_blind = self.is_blind.subscribe();
        _ = is_blind.wait_for(|it| *it == wanted).await;
    }

    /// Skips all that anyone writes during `work`. It learns of those objects when they next change.
    pub async fn overlook(&self, work: impl Future<Output = Result<()>>) -> Result<()> {
        self.catch_up().await?;
        self.is_blind.send_replace(true);
        work.await?;
        self.revision.send_replace(self.etcd.revision().await?);
        self.is_blind.send_replace(false);
        Ok(())
    }

    fn record(&self, target: Ref, revision: u64, object: Option<Value>) -> Arc<Value> {
        let exists = object.is_some();
        let mut namespaces = self.namespaces.write();
        let shelf = namespaces
            .entry(target.namespace.clone())
            .or_default()
            .entry(target.kind)
            .or_default();
        let record = shelf.entry(target.name.clone()).or_insert_with(|| Record {
            target,
            latest: Arc::default(),
            versions: Vec::new(),
        });
        if let Some(mut object) = object {
            if let Some(metadata) = object["metadata"].as_object_mut() {
                metadata.remove("managedFields");
                metadata.insert("resourceVersion".into(), json!(revision.to_string()));
            }
            record.latest = Arc::new(object);
        }
        let latest = record.latest.clone();
        record.versions.push(Version {
            revision,
            seen: Timestamp::now(),
            exists,
            finalizers: latest
                .finalizers()
                .into_iter()
                .filter(|_| exists)
                .map(str::to_owned)
                .collect(),
            text: (record.target.kind == Kind::CONFIG_MAP)
                .then(|| latest.to_string() + &crate::ledger::unpacked(&latest).unwrap_or_default())
                .map(|text| text.to_lowercase().into()),
        });
        latest
    }

    /// Waits until the mirror holds every write made so far.
    pub async fn catch_up(&self) -> Result<()> {
        self.reach(self.etcd.revision().await?).await
    }

    pub async fn reach(&self, revision: u64) -> Result<()> {
        let mut current = self.revision.subscribe();
        tokio::time::timeout(
            crate::wait::PATIENCE,
            current.wait_for(|seen| *seen >= revision),
        )
        .await??;
        Ok(())
    }

    pub fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<Arc<Value>> {
        let namespaces = self.namespaces.read();
        let record = namespaces.get(namespace)?.get(&kind)?.get(name)?;
        record.exists().then(|| record.latest.clone())
    }

    pub fn find(&self, target: &Ref) -> Option<Arc<Value>> {
        self.get(target.kind, &target.namespace, &target.name)
    }

    pub fn list(&self, kind: Kind, namespace: &str) -> Vec<Arc<Value>> {
        let namespaces = self.namespaces.read();
        let shelf = namespaces
            .get(namespace)
            .and_then(|shelves| shelves.get(&kind));
        let records = shelf.into_iter().flat_map(Shelf::values);
        records
            .filter(|record| record.exists())
            .map(|record| record.latest.clone())
            .collect()
    }

    /// Every namespace that has ever held an object.
    pub fn namespaces(&self) -> Vec<String> {
        self.namespaces.read().keys().cloned().collect()
    }

    pub fn history(&self, target: &Ref) -> Option<Record> {
        self.namespaces
            .read()
            .get(&target.namespace)?
            .get(&target.kind)?
            .get(&target.name)
            .cloned()
    }

    /// The past and present objects of a namespace.
    pub fn histories(&self, namespace: &str) -> Vec<Record> {
        let namespaces = self.namespaces.read();
        let shelves = namespaces
            .get(namespace)
            .into_iter()
            .flat_map(HashMap::values);
        shelves.flat_map(Shelf::values).cloned().collect()
    }
}
