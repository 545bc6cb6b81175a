//! Proof that the ledger holds a record.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Entry, Record};
use crate::resource::Resource;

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
pub struct Receipt(Arc<Record>);

impl Receipt {
    pub async fn read<S: Storage + ?Sized>(
        storage: &S,
        name: &str,
    ) -> Result<Option<(Self, S::Version)>, S::Error> {
        let stored = storage.read(name).await?;
        Ok(stored.map(|(record, version)| (Self(record.into()), version)))
    }

    pub async fn write<S: Storage + ?Sized>(
        storage: &S,
        name: &str,
        record: Record,
        over: Option<&S::Version>,
    ) -> Result<(Self, S::Version), S::Error> {
        let (record, version) = storage.write(name, record, over).await?;
        Ok((Self(record.into()), version))
    }

    /// For a forecast, which acts on nothing.
    pub(crate) fn assumed(record: Record) -> Self {
        Self(record.into())
    }

    pub fn record(&self) -> &Record {
        &self.0
    }

    /// Whether each has an open entry. A closed one leads nobody back to its resource.
    pub fn covers(&self, resources: &[Resource]) -> bool {
        let has = |resource: &Resource| self.0.entry(&resource.id).is_some_and(Entry::is_open);
        resources.iter().all(has)
    }
}
