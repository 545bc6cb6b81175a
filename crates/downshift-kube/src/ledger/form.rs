//! A record as a ConfigMap's content: plain if it fits, which every release reads, or else compressed.

use std::fmt::Display;
use std::io::{self, Read, Write};

use downshift_core::ledger::{BadRecord, PACKED_VERSION, Record};
use downshift_core::text;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use crate::KubeError;

pub(super) const KEY: &str = "record.json";
pub(super) const PACKED_KEY: &str = "record.json.gz";
/// A ConfigMap holds 1 MiB.
pub(super) const SIZE_LIMIT: usize = 1_040_000;
/// Bounds what a reader allocates for one ConfigMap, whoever wrote it.
pub(super) const UNPACKED_LIMIT: usize = 32 << 20;
/// The ids are what matters; the reasons give way first.
const REASON_LIMITS: [usize; 2] = [40, 3];

pub(super) fn rejected(why: impl Display) -> KubeError {
    KubeError::Rejected(why.to_string())
}

pub(super) fn deflate(json: &[u8]) -> io::Result<Vec<u8>> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(json)?;
    packed.finish()
}

pub(super) fn inflate(packed: &[u8], limit: usize) -> Result<String, String> {
    let mut json = Vec::new();
    let mut unpacked = GzDecoder::new(packed).take((limit as u64).saturating_add(1));
    (unpacked.read_to_end(&mut json)).map_err(|why| format!("it cannot be unpacked: {why}"))?;
    if json.len() > limit {
        return Err(format!("it unpacks to more than {} MiB", limit >> 20));
    }
    String::from_utf8(json).map_err(|_| "it does not unpack to text".to_owned())
}

pub(super) fn read(map: &ConfigMap) -> Result<Record, String> {
    let json = map.data.as_ref().and_then(|data| data.get(KEY));
    let record = match Record::decode(json.map_or("", String::as_str)) {
        Err(BadRecord::Newer(PACKED_VERSION)) => {
            let packed = map.binary_data.as_ref().and_then(|it| it.get(PACKED_KEY));
            let packed = packed.ok_or_else(|| format!("it lacks its {PACKED_KEY}"))?;
            Record::decode(&inflate(&packed.0, UNPACKED_LIMIT)?)
        }
        plain => plain,
    };
    record.map_err(|why| why.to_string())
}

/// A ConfigMap with no metadata.
pub(super) fn write(record: &Record) -> Result<ConfigMap, KubeError> {
    if let Some(json) = shortened(record, |it| Ok(json_within(it, SIZE_LIMIT)))? {
        let json = String::from_utf8(json).map_err(rejected)?;
        return Ok(ConfigMap {
            data: Some([(KEY.to_owned(), json)].into()),
            ..ConfigMap::default()
        });
    }
    let pack = |record: &Record| {
        let packed = json_within(record, UNPACKED_LIMIT).map(|json| deflate(&json));
        let packed = packed.transpose().map_err(rejected)?;
        Ok(packed.filter(|it| it.len() <= SIZE_LIMIT))
    };
    let Some(packed) = shortened(record, pack)? else {
        return Err(KubeError::Rejected(format!(
            "its {} cloud resources do not fit in one ledger record, which holds 1 MiB compressed and {} MiB uncompressed; delete some NodePools first",
            record.entries.len(),
            UNPACKED_LIMIT >> 20
        )));
    };
    let header = json!({"formatVersion": PACKED_VERSION}).to_string();
    Ok(ConfigMap {
        data: Some([(KEY.to_owned(), header)].into()),
        binary_data: Some([(PACKED_KEY.to_owned(), ByteString(packed))].into()),
        ..ConfigMap::default()
    })
}

/// What `fit` makes of the record with the longest reasons for which it makes anything.
fn shortened(
    record: &Record,
    fit: impl Fn(&Record) -> Result<Option<Vec<u8>>, KubeError>,
) -> Result<Option<Vec<u8>>, KubeError> {
    if let Some(whole) = fit(record)? {
        return Ok(Some(whole));
    }
    let mut record = record.clone();
    for limit in REASON_LIMITS {
        for entry in (record.entries.iter_mut()).filter(|it| it.reason.len() > limit) {
            entry.reason = text::cut(&entry.reason, limit).into_owned();
        }
        if let Some(short) = fit(&record)? {
            return Ok(Some(short));
        }
    }
    Ok(None)
}

/// Gives up at the limit, so that finding a record too large costs little.
fn json_within(record: &Record, limit: usize) -> Option<Vec<u8>> {
    struct Capped(Vec<u8>, usize);
    impl Write for Capped {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            match self.0.len() + bytes.len() <= self.1 {
                true => self.0.write(bytes),
                false => Err(io::ErrorKind::FileTooLarge.into()),
            }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut json = Capped(Vec::new(), limit);
    serde_json::to_writer(&mut json, record).ok()?;
    Some(json.0)
}
