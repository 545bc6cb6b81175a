//! What the ledger's copy holds: every record that has something to tell, one to a line.
//!
//! If those do not fit it holds only the withheld ones. Nothing is deleted on their word, and they
//! are few and seldom change, so the copy of a very large ledger is cheap to keep current.

use std::io::Write;
use std::sync::Arc;

use downshift_core::ledger::Record;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::Filed;
use super::form::{inflate, rejected};
use crate::KubeError;

const UNPACKED_LIMIT: usize = 64 << 20;

#[derive(PartialEq)]
pub(super) struct Packed {
    pub bytes: Vec<u8>,
    pub is_whole: bool,
}

impl Packed {
    pub fn records(&self) -> Result<Vec<Record>, String> {
        let decode = |line| Record::decode(line).map_err(|why| why.to_string());
        let lines = inflate(&self.bytes, UNPACKED_LIMIT)?;
        lines.lines().map(decode).collect()
    }
}

/// A copy in the making.
pub(super) struct Packing {
    lines: GzEncoder<Vec<u8>>,
    /// Of the lines, uncompressed.
    length: usize,
    room: usize,
    fits: bool,
    withheld: Vec<Arc<Filed>>,
}

impl Packing {
    pub fn within(room: usize) -> Self {
        Self {
            lines: GzEncoder::new(Vec::new(), Compression::default()),
            length: 0,
            room,
            fits: true,
            withheld: Vec::new(),
        }
    }

    fn write(&mut self, json: String) -> Result<(), KubeError> {
        self.length += json.len() + 1;
        (self.lines.write_all((json + "\n").as_bytes())).map_err(rejected)?;
        self.fits &= self.length <= UNPACKED_LIMIT && self.lines.get_ref().len() <= self.room;
        Ok(())
    }

    pub fn add(&mut self, record: &Record) -> Result<(), KubeError> {
        if record.is_spent() {
            return Ok(());
        }
        if record.is_withheld() {
            self.withheld.push(Arc::new(Filed::of(record)?));
        }
        match self.fits {
            true => self.write(serde_json::to_string(record).map_err(rejected)?),
            false => Ok(()),
        }
    }

    /// Records of `too_long` bytes in all are taken not to fit, without the work of finding out.
    pub fn add_all(&mut self, all: &[Arc<Filed>], too_long: usize) -> Result<(), KubeError> {
        let all = all.iter().filter(|it| !it.is_spent);
        self.fits &= all.clone().map(|it| it.length + 1).sum::<usize>() < too_long;
        for filed in all {
            self.withheld
                .extend(filed.is_withheld.then(|| filed.clone()));
            if self.fits {
                self.write(filed.json()?)?;
            }
        }
        Ok(())
    }

    fn close(&mut self) -> Result<Option<Vec<u8>>, KubeError> {
        self.lines.try_finish().map_err(rejected)?;
        let bytes = self.lines.get_ref();
        Ok((self.fits && bytes.len() <= self.room).then(|| bytes.clone()))
    }

    /// `None` if there is nothing to keep. Sets `too_long` if it has found a length that does not fit.
    pub fn finish(mut self, too_long: &mut usize) -> Result<Option<Packed>, KubeError> {
        if self.fits && self.length == 0 {
            return Ok(None);
        }
        if let Some(bytes) = self.close()? {
            *too_long = usize::MAX;
            return Ok(Some(Packed {
                bytes,
                is_whole: true,
            }));
        }
        if self.length > 0 {
            *too_long = self.length;
        }
        // If even these are too many: a hold protects another copy, and a large record crowds out many.
        self.withheld.sort_by_key(|it| (!it.is_held, it.length));
        loop {
            let (mut part, mut count) = (Self::within(self.room), 0);
            while let Some(filed) = self.withheld.get(count).filter(|_| part.fits) {
                part.write(filed.json()?)?;
                count += 1;
            }
            if part.close()?.is_some() || count == 0 {
                let bytes = std::mem::take(part.lines.get_mut());
                return Ok(Some(Packed {
                    bytes,
                    is_whole: false,
                }));
            }
            // The coder holds some back, so the lines may have outgrown the room before the last.
            self.withheld.truncate(count - count.div_ceil(8));
        }
    }
}
