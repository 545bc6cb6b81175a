//! The ledger's storage: one page for each record, which any number of runs may edit at once.

mod config_maps;
mod copy;
mod filed;
mod form;
mod history;
mod merge;
mod packing;
mod register;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod upkeep_tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use downshift_core::ledger::{Chapter, Chronicle, Receipt, Record, Storage, record_key};
use downshift_core::model::Identity;
use downshift_core::resource::Resource;
use jiff::Timestamp;
use kube::api::ObjectMeta;
use tokio::sync::Mutex;

pub use self::copy::{Copied, LedgerCopy};
pub use self::filed::Filed;
pub use self::register::Register;
use crate::{Kube, KubeError};

const WRITE_ATTEMPTS: usize = 10;

#[derive(Clone)]
pub struct Ledger {
    shelf: Arc<dyn Shelf>,
    namespace: String,
    notes: Arc<Notes>,
}

/// What all the clones of a [`Ledger`] share.
#[derive(Default)]
struct Notes {
    has_chronicled: AtomicBool,
    warn: parking_lot::Mutex<Option<fn(&str)>>,
}

impl Notes {
    fn warn(&self, line: &str) {
        match *self.warn.lock() {
            Some(warn) => warn(line),
            None => tracing::warn!("{line}"),
        }
    }
}

#[derive(Debug, Default)]
pub struct Listing {
    pub records: Vec<Record>,
    /// One line for each ConfigMap that could not be read. It is left as it is.
    pub unreadable: Vec<String>,
}

impl Listing {
    async fn of(shelf: &impl Shelf, only_held: bool) -> Result<Self, KubeError> {
        let mut records = Vec::new();
        let unreadable = shelf.visit(only_held, &mut |it| records.push(it)).await?;
        Ok(Self {
            records,
            unreadable,
        })
    }
}

type Taker<'a> = &'a mut (dyn FnMut(Record) + Send);

/// A record, and the metadata that says which version of it this is.
pub type Stored = (Record, ObjectMeta);

/// Where records are kept, each under a name. A write that does not find the version that it was
/// given, or finds one when it was given none, fails with `Conflict` or `NotFound`.
#[async_trait]
pub trait Shelf: Send + Sync {
    async fn list(&self, only_held: bool) -> Result<Listing, KubeError>;

    /// As `list`, a record at a time. Returns the lines for those that could not be read.
    async fn visit(&self, only_held: bool, take: Taker<'_>) -> Result<Vec<String>, KubeError> {
        let listing = self.list(only_held).await?;
        listing.records.into_iter().for_each(take);
        Ok(listing.unreadable)
    }

    async fn fetch(&self, name: &str) -> Result<Option<Stored>, KubeError>;

    async fn store(
        &self,
        name: &str,
        record: Record,
        over: Option<&ObjectMeta>,
    ) -> Result<Stored, KubeError>;

    async fn remove(&self, name: &str, stored: &ObjectMeta) -> Result<(), KubeError>;

    async fn back_up(&self) -> Result<(), KubeError> {
        Ok(())
    }

    /// The receipt that `chapter` continues.
    async fn fetch_chronicle(
        &self,
        chapter: &Chapter,
    ) -> Result<Option<(Chronicle, ObjectMeta)>, KubeError>;

    async fn store_chronicle(
        &self,
        chapter: &Chapter,
        chronicle: &Chronicle,
        over: Option<&ObjectMeta>,
    ) -> Result<(), KubeError>;

    async fn history(&self) -> Result<Vec<Result<Chronicle, KubeError>>, KubeError>;

    async fn prune_history(&self, now: Timestamp) -> Result<(), KubeError>;
}

#[async_trait]
impl Storage for dyn Shelf + '_ {
    type Version = ObjectMeta;
    type Error = KubeError;

    async fn read(&self, name: &str) -> Result<Option<Stored>, KubeError> {
        self.fetch(name).await
    }

    async fn write(
        &self,
        name: &str,
        record: Record,
        over: Option<&ObjectMeta>,
    ) -> Result<Stored, KubeError> {
        self.store(name, record, over).await
    }
}

impl Ledger {
    pub const DEFAULT_NAMESPACE: &str = "downshift";

    pub fn new(kube: &Kube, namespace: &str) -> Self {
        let copy = LedgerCopy::new(kube, namespace);
        Self {
            notes: copy.notes.clone(),
            ..Self::on(Arc::new(copy), namespace)
        }
    }

    pub fn on(shelf: Arc<dyn Shelf>, namespace: &str) -> Self {
        Self {
            shelf,
            namespace: namespace.to_owned(),
            notes: Arc::default(),
        }
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub async fn list(&self) -> Result<Listing, KubeError> {
        self.select(|_| true).await
    }

    /// As [`list`](Self::list), with only the wanted records ever held together.
    pub async fn select(
        &self,
        is_wanted: impl Fn(&Record) -> bool + Sync,
    ) -> Result<Listing, KubeError> {
        let mut records = Vec::new();
        let take = |record| records.extend(Some(record).filter(&is_wanted));
        let unreadable = self.visit(take).await?;
        records.sort_by_cached_key(|it| (it.cluster.name.clone(), it.deleting_since));
        Ok(Listing {
            records,
            unreadable,
        })
    }

    /// Gives `take` each record, in no order. Returns one line for each that could not be read.
    pub async fn visit(
        &self,
        mut take: impl FnMut(Record) + Send,
    ) -> Result<Vec<String>, KubeError> {
        self.shelf.visit(false, &mut take).await
    }

    /// The clusters that are held, whose other copies may use the same resources.
    pub async fn held_clusters(&self) -> Result<Vec<Identity>, KubeError> {
        let mut held = Vec::new();
        let mut take = |record: Record| held.push(record.into_claimant());
        match self.shelf.visit(true, &mut take).await?.into_iter().next() {
            Some(why) => Err(KubeError::Rejected(why)),
            None => Ok(held),
        }
    }

    /// Brings the [`LedgerCopy`] up to date with what was written, since no controller may be running.
    /// For the same reason, a command that has added to the receipts prunes them.
    pub async fn back_up(&self) -> Result<(), KubeError> {
        let backed_up = self.shelf.back_up().await;
        if self.notes.has_chronicled.swap(false, Ordering::Relaxed) {
            self.prune_history(Timestamp::now()).await;
        }
        backed_up
    }

    /// A handle on one cluster's record, not yet read.
    pub fn page(&self, cluster: &Identity) -> Page {
        Page::on(self.shelf.clone(), cluster)
    }
}

fn name_of(cluster: &Identity) -> String {
    format!("record-{}", record_key(cluster).simple())
}

pub struct Page {
    shelf: Arc<dyn Shelf>,
    name: String,
    stored: Mutex<Option<(Receipt, ObjectMeta)>>,
    /// What the callers of [`add`](Self::add) are waiting to write.
    waiting: parking_lot::Mutex<Vec<Resource>>,
}

impl Page {
    fn on(shelf: Arc<dyn Shelf>, cluster: &Identity) -> Self {
        Self {
            shelf,
            name: name_of(cluster),
            stored: Mutex::new(None),
            waiting: parking_lot::Mutex::default(),
        }
    }

    pub async fn reload(&self) -> Result<(), KubeError> {
        let mut stored = self.stored.lock().await;
        *stored = Receipt::read(&*self.shelf, &self.name).await?;
        Ok(())
    }

    /// The record as it was last read or written.
    pub async fn receipt(&self) -> Option<Receipt> {
        self.stored.lock().await.as_ref().map(|it| it.0.clone())
    }

    /// Edits the record, which starts as `blank` if there is none, and writes it if it changed.
    /// When another run got there first, `edit` is applied again to what that one wrote.
    pub async fn update(
        &self,
        blank: &Record,
        edit: impl Fn(&mut Record),
    ) -> Result<Receipt, KubeError> {
        self.edit(&mut *self.stored.lock().await, blank, edit).await
    }

    /// Opens an entry for each resource that has none. All who wait for one write share the next,
    /// since a write for each of a large cluster's machines would take longer than deleting them.
    pub async fn add(&self, blank: &Record, found: &[Resource]) -> Result<Receipt, KubeError> {
        self.waiting.lock().extend_from_slice(found);
        let mut stored = self.stored.lock().await;
        if let Some((receipt, _)) = stored.as_ref().filter(|it| it.0.knows(found)) {
            (self.waiting.lock()).retain(|it| !found.contains(it));
            return Ok(receipt.clone());
        }
        // A write that took `found` from there may have failed.
        let waiting = std::mem::take(&mut *self.waiting.lock());
        let add = |record: &mut Record| record.add(found.iter().chain(&waiting).cloned());
        self.edit(&mut stored, blank, add).await
    }

    async fn edit(
        &self,
        stored: &mut Option<(Receipt, ObjectMeta)>,
        blank: &Record,
        edit: impl Fn(&mut Record),
    ) -> Result<Receipt, KubeError> {
        let mut why = String::new();
        for _ in 0..WRITE_ATTEMPTS {
            let (before, version) = stored.as_ref().map(|it| (&it.0, &it.1)).unzip();
            let mut record = before.map_or(blank, Receipt::record).clone();
            edit(&mut record);
            if let Some(unchanged) = before.filter(|it| *it.record() == record) {
                return Ok(unchanged.clone());
            }
            match Receipt::write(&*self.shelf, &self.name, record, version).await {
                Ok(written) => return Ok(stored.insert(written).0.clone()),
                Err(error) if error.is_stale() => {
                    *stored = Receipt::read(&*self.shelf, &self.name).await?;
                    why = error.to_string();
                }
                Err(error) => return Err(error),
            }
        }
        Err(KubeError::Transient(format!(
            "cannot write the ledger: {why}"
        )))
    }

    /// Removes the record if it has nothing more to tell, unless someone has just written to it.
    pub async fn discard_if_spent(&self) -> Result<(), KubeError> {
        let mut stored = self.stored.lock().await;
        let Some((_, spent)) = stored.take_if(|(receipt, _)| receipt.record().is_spent()) else {
            return Ok(());
        };
        match self.shelf.remove(&self.name, &spent).await {
            Err(error) if error.is_stale() => Ok(()),
            removed => removed,
        }
    }
}
