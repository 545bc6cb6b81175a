//! Proof that the ledger holds a record.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;

use super::{Entry, Record, follow};
use crate::resource::{CloudId, Resource};

/// Where records are kept, each under a name and with a version.
#[async_trait]
pub trait Storage: Sync {
    type Version: Sync;
    type Error;

    async fn read(&self, name: &str) -> Result<Option<(Record, Self::Version)>, Self::Error>;

    async fn write(
        &self,
        name: &str,
        record: Record,
        over: Option<&Self::Version>,
    ) -> Result<(Record, Self::Version), Self::Error>;
}

/// A record as its [`Storage`] has confirmed it. No finalizer is forced without one.
///
/// ```compile_fail,E0423
/// # use downshift_core::ledger::{Receipt, Record};
/// fn forge(record: Record) -> Receipt { Receipt(record.into()) }
/// ```
///
/// ```compile_fail,E0624
/// # use downshift_core::ledger::{Receipt, Record};
/// fn assume(record: Record) -> Receipt { Receipt::assumed(record) }
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Receipt(Arc<Confirmed>);

#[derive(Debug)]
struct Confirmed {
    record: Record,
    index: OnceLock<Index>,
}

impl PartialEq for Confirmed {
    fn eq(&self, other: &Self) -> bool {
        self.record == other.record
    }
}

/// Where the entries are. A plan asks for each of a cluster's machines.
#[derive(Debug, Default)]
struct Index {
    of: HashMap<CloudId, usize>,
    found_through: HashMap<CloudId, Vec<usize>>,
}

impl Receipt {
    fn of(mut record: Record) -> Self {
        record.entries.shrink_to_fit();
        let index = OnceLock::new();
        Self(Arc::new(Confirmed { record, index }))
    }

    fn index(&self) -> &Index {
        self.0.index.get_or_init(|| {
            let mut index = Index::default();
            for (at, Entry { resource, .. }) in self.record().entries.iter().enumerate() {
                index.of.entry(resource.id.clone()).or_insert(at);
                if let Some(finder) = resource.found_through.clone() {
                    index.found_through.entry(finder).or_default().push(at);
                }
            }
            index
        })
    }

    pub async fn read<S: Storage + ?Sized>(
        storage: &S,
        name: &str,
    ) -> Result<Option<(Self, S::Version)>, S::Error> {
        let stored = storage.read(name).await?;
        Ok(stored.map(|(record, version)| (Self::of(record), version)))
    }

    pub async fn write<S: Storage + ?Sized>(
        storage: &S,
        name: &str,
        record: Record,
        over: Option<&S::Version>,
    ) -> Result<(Self, S::Version), S::Error> {
        let (record, version) = storage.write(name, record, over).await?;
        Ok((Self::of(record), version))
    }

    /// For a forecast, which acts on nothing.
    pub(crate) fn assumed(record: Record) -> Self {
        Self::of(record)
    }

    pub fn record(&self) -> &Record {
        &self.0.record
    }

    /// As [`Record::entry`], without a pass over every entry.
    pub fn entry(&self, id: &CloudId) -> Option<&Entry> {
        self.record().entries.get(*self.index().of.get(id)?)
    }

    /// As [`Record::with_discoveries`], likewise.
    pub(crate) fn with_discoveries(&self, resources: Vec<Resource>) -> Vec<Resource> {
        let (entries, index) = (&self.record().entries, self.index());
        let mut ids = Vec::from_iter(resources.iter().map(|it| &it.id));
        let mut related = BTreeSet::new();
        while let Some(id) = ids.pop() {
            let found = index.found_through.get(id).into_iter().flatten();
            for at in found.chain(index.of.get(id)) {
                ids.extend(related.insert(*at).then(|| &entries[*at].resource.id));
            }
        }
        let related = related.into_iter().map(|at| &entries[at].resource);
        follow(resources, related.filter(|it| it.found_through.is_some()))
    }

    /// Whether each has an open entry. A closed one leads nobody back to its resource.
    pub fn covers(&self, resources: &[Resource]) -> bool {
        (resources.iter()).all(|it| self.entry(&it.id).is_some_and(Entry::is_open))
    }

    /// Whether [`Record::add`] would change nothing.
    pub fn knows(&self, resources: &[Resource]) -> bool {
        resources.iter().all(|seen| {
            self.entry(&seen.id).is_some_and(|known| {
                let mut stronger = known.resource.clone();
                stronger.strengthen(seen);
                stronger == known.resource && !known.resource.yields_to(seen)
            })
        })
    }
}
