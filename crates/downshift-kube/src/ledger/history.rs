//! The receipts beside the ledger: one ConfigMap for each deletion, under a label that no record has.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use downshift_core::ledger::{Author, Chapter, Chronicle, Conclusion, record_key};
use downshift_core::model::Identity;
use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::{ListParams, ObjectMeta};
use tokio::time::timeout;
use uuid::Uuid;

use super::config_maps::{self, CLUSTER_ANNOTATION, ConfigMaps, MANAGER_LABEL};
use super::{Ledger, Register, Shelf, WRITE_ATTEMPTS};
use crate::KubeError;
use crate::client::ask;

/// Its value is the same for all that have one name and infraID.
const LABEL: &str = "downshift/history";
/// With these two, pruning reads only metadata.
const UPDATED: &str = "downshift/updated";
/// The ConfigMap of the record that would hold its leaks.
const RECORD: &str = "downshift/record";
const KEY: &str = "receipt.json";

const KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);
const MOST_KEPT: usize = 1000;
/// All that a write or a pruning may add to a run.
const PATIENCE: Duration = Duration::from_secs(5);
/// A command reads all that are kept in one request. The controller would hold on to the memory.
const METADATA_PAGE: u32 = 1200;
const CONTROLLERS_PAGE: u32 = 200;
const PARALLEL_DELETES: usize = 8;

fn hash(text: &str) -> String {
    let hash = Uuid::new_v5(&Uuid::NAMESPACE_URL, text.as_bytes());
    hash.simple().to_string()
}

fn family(cluster: &Identity) -> String {
    hash(&format!("{}/{}", cluster.name, cluster.infra_id))
}

/// Sweeps never end, so theirs are by the day: one for all time would neither expire nor stay small.
fn name_of(chapter: &Chapter) -> String {
    let key = record_key(&chapter.cluster).simple().to_string();
    match chapter.reached {
        Conclusion::Swept => format!("receipt-{key}-{}", chapter.ended.strftime("%Y%m%d")),
        _ => format!("receipt-{key}"),
    }
}

fn decode(mut map: ConfigMap) -> Result<(Chronicle, ObjectMeta), KubeError> {
    let json = map.data.as_ref().and_then(|data| data.get(KEY));
    let chronicle = Chronicle::decode(json.map_or("", String::as_str)).map_err(|why| {
        let name = format!("{}/{}", map.namespace().unwrap_or_default(), map.name_any());
        let cluster = map.annotations().get(CLUSTER_ANNOTATION);
        let of = cluster.map(|it| format!(" of {it}")).unwrap_or_default();
        KubeError::Rejected(format!(
            "cannot read the receipt{of} in ConfigMap {name}: {why}"
        ))
    })?;
    map.metadata.managed_fields = None;
    Ok((chronicle, map.metadata))
}

fn annotation<'m>(receipt: &'m ObjectMeta, key: &str) -> Option<&'m String> {
    receipt.annotations.as_ref()?.get(key)
}

fn updated(receipt: &ObjectMeta) -> Option<Timestamp> {
    let noted = annotation(receipt, UPDATED).and_then(|it| it.parse().ok());
    noted.or(receipt.creation_timestamp.as_ref().map(|it| it.0))
}

/// What pruning needs of a receipt, of which there is one for each record too.
struct Stub {
    name: String,
    uid: Option<String>,
    version: Option<String>,
    updated: Option<Timestamp>,
    records: String,
}

impl Stub {
    fn of(receipt: ObjectMeta) -> Self {
        Self {
            updated: updated(&receipt),
            records: annotation(&receipt, RECORD).cloned().unwrap_or_default(),
            name: receipt.name.unwrap_or_default(),
            uid: receipt.uid,
            version: receipt.resource_version,
        }
    }

    fn records(&self) -> impl Iterator<Item = &str> {
        self.records.split_whitespace()
    }
}

/// Those that are too old or too many, newest first.
fn expired(mut receipts: Vec<Stub>, now: Timestamp) -> Vec<Stub> {
    receipts.sort_by_key(|it| Reverse(it.updated));
    let is_recent = |it: &Stub| (it.updated).is_some_and(|at| now.duration_since(at) < KEPT_FOR);
    let kept = receipts.partition_point(is_recent).min(MOST_KEPT);
    receipts.split_off(kept)
}

/// A record that cannot be read may hold a leak.
fn may_leak(record: ConfigMap) -> bool {
    let record = config_maps::decode(record).ok();
    record.is_none_or(|(it, _)| it.open_entries().next().is_some())
}

impl ConfigMaps {
    pub(super) async fn read_receipt(
        &self,
        chapter: &Chapter,
    ) -> Result<Option<(Chronicle, ObjectMeta)>, KubeError> {
        if chapter.cluster.uid.is_some() || chapter.reached == Conclusion::Swept {
            let map = ask(self.api.get_opt(&name_of(chapter))).await?;
            return map.map(decode).transpose();
        }
        // A run that came after the HostedCluster continues the last deletion of that name and infraID.
        let (selector, mut maps) = (format!("{LABEL}={}", family(&chapter.cluster)), Vec::new());
        self.each(&selector, |map| maps.push(map)).await?;
        let newest = maps.into_iter().max_by_key(|map| updated(&map.metadata));
        newest.map(decode).transpose()
    }

    pub(super) async fn write_receipt(
        &self,
        chapter: &Chapter,
        chronicle: &Chronicle,
        over: Option<&ObjectMeta>,
    ) -> Result<(), KubeError> {
        let json = serde_json::to_string(chronicle);
        let json = json.map_err(|error| KubeError::Rejected(error.to_string()))?;
        let mut map = ConfigMap {
            metadata: over.cloned().unwrap_or_default(),
            data: Some([(KEY.to_owned(), json)].into()),
            ..Default::default()
        };
        let cluster = &chapter.cluster;
        map.metadata.name.get_or_insert_with(|| name_of(chapter));
        let labels = map.labels_mut();
        labels.insert(LABEL.into(), family(cluster));
        labels.insert(MANAGER_LABEL.into(), "downshift".into());
        let annotations = map.annotations_mut();
        annotations.insert(CLUSTER_ANNOTATION.into(), cluster.name.to_string());
        annotations.insert(UPDATED.into(), chronicle.updated_at.to_string());
        // One leak of a sweep's must not keep every day's receipt.
        if chapter.reached != Conclusion::Swept {
            // A deletion can have two records: one by its UID, and one by its infraID.
            let own = super::name_of(cluster);
            let records = annotations.entry(RECORD.into()).or_default();
            if !records.contains(&own) {
                *records = format!("{records} {own}").trim().to_owned();
            }
        }
        self.put(&map, over.is_some()).await.map(drop)
    }

    pub(super) async fn list_receipts(
        &self,
    ) -> Result<Vec<Result<Chronicle, KubeError>>, KubeError> {
        let mut all = Vec::new();
        let take = |map| all.push(decode(map).map(|(chronicle, _)| chronicle));
        self.each(LABEL, take).await?;
        Ok(all)
    }

    async fn receipts_metadata(&self, page: u32) -> Result<Vec<Stub>, KubeError> {
        let mut params = ListParams::default().labels(LABEL).limit(page);
        let mut all = Vec::new();
        loop {
            let page = ask(self.api.list_metadata(&params)).await?;
            all.extend(page.items.into_iter().map(|it| Stub::of(it.metadata)));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(all);
            }
        }
    }

    /// With a `register`, only the records in which that shows no leak are read.
    pub(super) async fn prune_receipts(
        &self,
        now: Timestamp,
        register: Option<&Register>,
    ) -> Result<(), KubeError> {
        let page = register.map_or(METADATA_PAGE, |_| CONTROLLERS_PAGE);
        let mut doomed = expired(self.receipts_metadata(page).await?, now);
        if let Some(register) = register {
            doomed.retain(|it| !it.records().any(|name| register.may_leak(name)));
        } else if !doomed.is_empty() {
            let mut leaking = HashSet::new();
            let take = |map: ConfigMap| {
                let name = map.name_any();
                leaking.extend(may_leak(map).then_some(name));
            };
            self.each(config_maps::LABEL, take).await?;
            doomed.retain(|it| !it.records().any(|name| leaking.contains(name)));
        }
        let reads_records = register.is_some();
        let removals = stream::iter(doomed.into_iter().rev());
        let removals = removals.map(|it| self.remove_receipt(it, reads_records));
        let ended: Vec<_> = removals.buffer_unordered(PARALLEL_DELETES).collect().await;
        ended.into_iter().collect()
    }

    async fn remove_receipt(&self, receipt: Stub, reads_records: bool) -> Result<(), KubeError> {
        if reads_records {
            for name in receipt.records.split_whitespace() {
                if ask(self.api.get_opt(name)).await?.is_some_and(may_leak) {
                    return Ok(());
                }
            }
        }
        let version = ObjectMeta {
            uid: receipt.uid,
            resource_version: receipt.version,
            ..ObjectMeta::default()
        };
        match self.remove(&receipt.name, &version).await {
            // Another run has pruned it, or added to it.
            Err(error) if error.is_stale() => Ok(()),
            removed => removed,
        }
    }
}

impl Ledger {
    /// Every receipt, or why it cannot be read.
    pub async fn history(&self) -> Result<Vec<Result<Chronicle, KubeError>>, KubeError> {
        self.shelf.history().await
    }

    /// Adds a chapter to its deletion's receipt. `author` is awaited only if there is something to
    /// write. A failure is only a warning, and returns false.
    pub async fn chronicle(&self, chapter: &Chapter, author: impl Future<Output = Author>) -> bool {
        if !chapter.is_worth_telling() {
            return true;
        }
        let what = format!("write the receipt of {}", chapter.cluster.name);
        self.or_warn(&what, self.append(chapter, author)).await
    }

    async fn append(
        &self,
        chapter: &Chapter,
        author: impl Future<Output = Author>,
    ) -> Result<(), KubeError> {
        let (mut author, mut signature) = (Some(author), Author::default());
        let mut written = Ok(());
        for _ in 0..WRITE_ATTEMPTS {
            let (earlier, version) = self.shelf.fetch_chronicle(chapter).await?.unzip();
            let Some(mut next) = Chronicle::continued(earlier.as_ref(), chapter) else {
                return Ok(());
            };
            if let Some(author) = author.take() {
                signature = author.await;
            }
            next.sign(chapter, signature.clone());
            self.notes.has_chronicled.store(true, Ordering::Relaxed);
            written = (self.shelf.store_chronicle(chapter, &next, version.as_ref())).await;
            if !written.as_ref().is_err_and(KubeError::is_stale) {
                break;
            }
        }
        written
    }

    /// Removes the receipts that are too old or too many, but none of a cluster with an open entry.
    pub async fn prune_history(&self, now: Timestamp) {
        (self.or_warn("remove all the old receipts", self.shelf.prune_history(now))).await;
    }

    /// Where a failure that stops nothing is told. By default that is the log.
    pub fn warn_through(&self, warn: fn(&str)) {
        *self.notes.warn.lock() = Some(warn);
    }

    async fn or_warn(&self, what: &str, work: impl Future<Output = Result<(), KubeError>>) -> bool {
        let line = match timeout(PATIENCE, work).await {
            Ok(Ok(())) => return true,
            Ok(Err(why)) => format!("cannot {what}: {why}"),
            Err(_) => format!("cannot {what} within {PATIENCE:?}"),
        };
        self.notes.warn(&line);
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ages, in hours, of those that expire.
    fn expiring(ages: impl Iterator<Item = i64>) -> Vec<i64> {
        let now: Timestamp = "2026-06-15T12:00:00Z".parse().unwrap();
        let receipt = |age| {
            let at = now - SignedDuration::from_hours(age);
            ObjectMeta {
                annotations: Some([(UPDATED.to_owned(), at.to_string())].into()),
                ..ObjectMeta::default()
            }
        };
        let doomed = expired(ages.map(receipt).map(Stub::of).collect(), now);
        let age = |it: &Stub| now.duration_since(it.updated.unwrap()).as_hours();
        doomed.iter().map(age).collect()
    }

    #[test]
    fn receipts_expire_after_thirty_days_and_beyond_the_newest_thousand() {
        assert_eq!(expiring([721, 1, 719, 900, -5].into_iter()), [721, 900]);
        let crowd = [7, 9].into_iter().chain([1; 999]).chain([8]);
        assert_eq!(expiring(crowd), [8, 9]);
    }
}
