//! One ConfigMap for each record.

use async_trait::async_trait;
use downshift_core::ledger::{Chapter, Chronicle, Record};
use downshift_core::text;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ListParams, ObjectMeta, Preconditions};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::{Listing, Shelf, Stored};
use crate::client::timed;
use crate::write::post_params;
use crate::{Kube, KubeError};

pub(super) const LABEL: &str = "downshift/ledger";
/// On held records, which every proof of ownership reads.
const HELD_LABEL: &str = "downshift/held";
pub(super) const MANAGER_LABEL: &str = "app.kubernetes.io/managed-by";
pub(super) const CLUSTER_ANNOTATION: &str = "downshift/cluster";
const KEY: &str = "record.json";
/// A ConfigMap holds 1 MiB.
const SIZE_LIMIT: usize = 1_040_000;
const PAGE_SIZE: u32 = 50;

pub(super) struct ConfigMaps {
    pub kube: Kube,
    pub api: Api<ConfigMap>,
    pub namespace: String,
}

impl ConfigMaps {
    pub fn new(kube: &Kube, namespace: &str) -> Self {
        Self {
            api: Api::namespaced(kube.client.clone(), namespace),
            kube: kube.clone(),
            namespace: namespace.to_owned(),
        }
    }

    pub async fn each(
        &self,
        selector: &str,
        mut take: impl FnMut(ConfigMap),
    ) -> Result<(), KubeError> {
        let mut params = ListParams::default().labels(selector).limit(PAGE_SIZE);
        loop {
            let page = timed(self.api.list(&params)).await?;
            page.items.into_iter().for_each(&mut take);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    pub async fn put(&self, map: &ConfigMap, exists: bool) -> Result<ConfigMap, KubeError> {
        let params = post_params();
        let written = match exists {
            true => timed(self.api.replace(&map.name_any(), &params, map)).await,
            false => timed(self.api.create(&params, map)).await,
        };
        // The caller tries again, and then finds the namespace.
        if !exists && matches!(written, Err(KubeError::NotFound(_))) {
            self.kube
                .create_namespace(&self.namespace, json!({}))
                .await?;
        }
        written
    }
}

pub(super) fn decode(mut map: ConfigMap) -> Result<Stored, KubeError> {
    let json = map.data.as_ref().and_then(|data| data.get(KEY));
    let record = Record::decode(json.map_or("", String::as_str)).map_err(|why| {
        let name = format!("{}/{}", map.namespace().unwrap_or_default(), map.name_any());
        KubeError::Rejected(format!("cannot read the ledger's ConfigMap {name}: {why}"))
    })?;
    map.metadata.managed_fields = None;
    Ok((record, map.metadata))
}

fn encode(record: &Record) -> Result<String, KubeError> {
    let mut record = record.clone();
    // The ids are what matters; the reasons give way first.
    for reason_limit in [usize::MAX, 40, 3] {
        for entry in &mut record.entries {
            entry.reason = text::cut(&entry.reason, reason_limit).into_owned();
        }
        let json = serde_json::to_string(&record)
            .map_err(|error| KubeError::Rejected(error.to_string()))?;
        if json.len() <= SIZE_LIMIT {
            return Ok(json);
        }
    }
    Err(KubeError::Rejected(format!(
        "its {} cloud resources do not fit in one ledger record; delete some NodePools first",
        record.entries.len()
    )))
}

#[async_trait]
impl Shelf for ConfigMaps {
    async fn list(&self, only_held: bool) -> Result<Listing, KubeError> {
        let label = if only_held { HELD_LABEL } else { LABEL };
        let mut listing = Listing::default();
        let take = |map| match decode(map) {
            Ok((record, _)) => listing.records.push(record),
            Err(error) => listing.unreadable.push(error.to_string()),
        };
        self.each(label, take).await?;
        Ok(listing)
    }

    async fn fetch(&self, name: &str) -> Result<Option<Stored>, KubeError> {
        timed(self.api.get_opt(name)).await?.map(decode).transpose()
    }

    async fn store(
        &self,
        name: &str,
        record: Record,
        over: Option<&ObjectMeta>,
    ) -> Result<Stored, KubeError> {
        let mut map = ConfigMap {
            metadata: over.cloned().unwrap_or_default(),
            data: Some([(KEY.to_owned(), encode(&record)?)].into()),
            ..Default::default()
        };
        if over.is_none() {
            let cluster = record.cluster.name.to_string();
            map.metadata.name = Some(name.to_owned());
            map.metadata.annotations = Some([(CLUSTER_ANNOTATION.into(), cluster)].into());
            let labels = [(LABEL, "true"), (MANAGER_LABEL, "downshift")];
            map.metadata.labels = Some(labels.map(|(k, v)| (k.into(), v.into())).into());
        }
        match record.held {
            true => map.labels_mut().insert(HELD_LABEL.into(), "true".into()),
            false => map.labels_mut().remove(HELD_LABEL),
        };
        decode(self.put(&map, over.is_some()).await?)
    }

    async fn remove(&self, name: &str, stored: &ObjectMeta) -> Result<(), KubeError> {
        let params = DeleteParams::default().preconditions(Preconditions {
            uid: stored.uid.clone(),
            resource_version: stored.resource_version.clone(),
        });
        timed(self.api.delete(name, &params)).await.map(drop)
    }

    async fn fetch_chronicle(
        &self,
        chapter: &Chapter,
    ) -> Result<Option<(Chronicle, ObjectMeta)>, KubeError> {
        self.read_receipt(chapter).await
    }

    async fn store_chronicle(
        &self,
        chapter: &Chapter,
        chronicle: &Chronicle,
        over: Option<&ObjectMeta>,
    ) -> Result<(), KubeError> {
        self.write_receipt(chapter, chronicle, over).await
    }

    async fn history(&self) -> Result<Vec<Result<Chronicle, KubeError>>, KubeError> {
        self.list_receipts().await
    }

    async fn prune_history(&self, now: Timestamp) -> Result<(), KubeError> {
        self.prune_receipts(now).await
    }
}
