//! A record at rest, for whoever holds a whole ledger: compressed, with a few facts at hand.

use std::cell::RefCell;
use std::sync::Arc;

use downshift_core::ledger::{EntryState, Record};
use downshift_core::model::Identity;
use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};
use jiff::Timestamp;

use super::form::rejected;
use crate::KubeError;

thread_local! {
    // A coder takes up to 300 kB. With a new one for each record, every record that is kept splits
    // the hole that the last coder left, and 10,000 records take 3 GiB.
    static DEFLATER: RefCell<Compress> = RefCell::new(Compress::new(Compression::default(), false));
    static INFLATER: RefCell<Decompress> = RefCell::new(Decompress::new(false));
}

fn deflate(json: &[u8]) -> Result<Box<[u8]>, KubeError> {
    // More than deflate can add.
    let mut packed = Vec::with_capacity(json.len() + json.len() / 4 + 128);
    let status = DEFLATER.with_borrow_mut(|coder| {
        coder.reset();
        coder.compress_vec(json, &mut packed, FlushCompress::Finish)
    });
    match status.map_err(rejected)? {
        Status::StreamEnd => Ok(packed.as_slice().into()),
        _ => Err(rejected("a record cannot be compressed")),
    }
}

#[derive(Debug)]
pub struct Filed {
    pub cluster: Arc<Identity>,
    pub deleting_since: Timestamp,
    pub is_held: bool,
    pub is_withheld: bool,
    pub is_shared: bool,
    pub has_no_cluster: bool,
    pub is_spent: bool,
    /// Whether a run has seen the deletion to its end, and has said why each leak stays.
    pub is_explained: bool,
    /// How many open entries are in each state.
    pub present: usize,
    pub unverified: usize,
    packed: Box<[u8]>,
    pub(super) length: usize,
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
            is_explained: record.concluded && asked.all(|it| !it.reason.is_empty()),
            present: count(EntryState::Present),
            unverified: count(EntryState::Unverified),
            packed: deflate(&json)?,
            length: json.len(),
        })
    }

    pub fn has_open_entries(&self) -> bool {
        self.present + self.unverified > 0
    }

    pub(super) fn json(&self) -> Result<String, KubeError> {
        let mut json = Vec::with_capacity(self.length + 1);
        let status = INFLATER.with_borrow_mut(|coder| {
            coder.reset(false);
            coder.decompress_vec(&self.packed, &mut json, FlushDecompress::Finish)
        });
        match status.map_err(rejected)? {
            Status::StreamEnd => String::from_utf8(json).map_err(rejected),
            _ => Err(rejected("a record cannot be unpacked")),
        }
    }

    pub fn record(&self) -> Result<Record, KubeError> {
        serde_json::from_str(&self.json()?).map_err(rejected)
    }
}
