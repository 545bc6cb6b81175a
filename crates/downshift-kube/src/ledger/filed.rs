//! A record at rest, for whoever holds a whole ledger: compressed, with a few facts at hand.

use std::sync::Arc;

use downshift_core::ledger::{EntryState, Record};
use downshift_core::model::Identity;
use jiff::Timestamp;

use super::form::{deflate, inflate, rejected};
use crate::KubeError;

#[derive(Debug)]
pub struct Filed {
    pub cluster: Arc<Identity>,
    pub deleting_since: Timestamp,
    pub is_held: bool,
    pub is_withheld: bool,
    pub is_shared: bool,
    pub has_no_cluster: bool,
    pub is_spent: bool,
    /// Whether a run has seen the cluster gone, and has said why each leak stays.
    pub is_explained: bool,
    /// How many open entries are in each state.
    pub present: usize,
    pub unverified: usize,
    packed: Box<[u8]>,
}

impl Filed {
    pub fn of(record: &Record) -> Result<Self, KubeError> {
        let json = serde_json::to_vec(record).map_err(rejected)?;
        let count = |state| record.entries.iter().filter(|it| it.state == state).count();
        // Only a destroy asks about infrastructure.
        let mut asked = (record.open_entries()).filter(|it| !it.resource.is_infrastructure());
        Ok(Self {
            cluster: Arc::new(record.cluster.clone()),
            deleting_since: record.deleting_since,
            is_held: record.held,
            is_withheld: record.is_withheld(),
            is_shared: record.shared.is_some(),
            has_no_cluster: record.has_no_cluster(),
            is_spent: record.is_spent(),
            is_explained: record.cluster.gone_since.is_some()
                && asked.all(|it| !it.reason.is_empty()),
            present: count(EntryState::Present),
            unverified: count(EntryState::Unverified),
            packed: deflate(&json).map_err(rejected)?.as_slice().into(),
        })
    }

    pub fn has_open_entries(&self) -> bool {
        self.present + self.unverified > 0
    }

    pub(super) fn json(&self) -> Result<String, KubeError> {
        inflate(&self.packed, usize::MAX).map_err(rejected)
    }

    pub fn record(&self) -> Result<Record, KubeError> {
        serde_json::from_str(&self.json()?).map_err(rejected)
    }
}
