//! How long work that has ended, or was stopped, waits for the ledger.

use std::time::Duration;

use downshift_core::ledger::Record;
use downshift_kube::KubeError;
use tokio::time::timeout;

/// Enough for a request that is dropped or shed to be sent again.
const LEAST: Duration = Duration::from_secs(20);
/// A large record is compressed for each try, and read again after a conflict.
const FOR_AN_ENTRY: Duration = Duration::from_millis(2);

pub(crate) async fn in_time<T>(
    record: &Record,
    write: impl Future<Output = Result<T, KubeError>>,
) -> Result<T, KubeError> {
    let limit = LEAST + FOR_AN_ENTRY * u32::try_from(record.entries.len()).unwrap_or(u32::MAX);
    let late = || KubeError::Transient("the API server did not answer in time".to_owned());
    timeout(limit, write).await.map_err(|_| late())?
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_large_record_has_longer() {
        for (entries, seconds, is_in_time) in [(1, 15, true), (1, 40, false), (15_000, 40, true)] {
            let entry =
                json!({"id": "a", "role": "Unverifiable", "holder": "m", "state": "Present"});
            let record = json!({
                "formatVersion": 1, "deletingSince": "2026-01-01T00:00:00Z", "entries": vec![entry; entries],
                "cluster": {"namespace": "n", "name": "c", "infraID": "c-1", "platform": "None"},
            });
            let record = Record::decode(&record.to_string()).unwrap();
            let write = async {
                tokio::time::sleep(Duration::from_secs(seconds)).await;
                Ok(())
            };
            assert_eq!(in_time(&record, write).await.is_ok(), is_in_time);
        }
    }
}
