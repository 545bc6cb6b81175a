//! One ConfigMap for each record.

use async_trait::async_trait;
use downshift_core::ledger::{Chapter, Chronicle, Record};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ListParams, ObjectMeta, Preconditions};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::{Listing, Shelf, Stored, Taker, form};
use crate::client::ask;
use crate::write::post_params;
use crate::{Kube, KubeError};

pub(super) const LABEL: &str = "downshift/ledger";
/// On held records, which every proof of ownership reads.
const HELD_LABEL: &str = "downshift/held";
pub(super) const MANAGER_LABEL: &str = "app.kubernetes.io/managed-by";
pub(super) const CLUSTER_ANNOTATION: &str = "downshift/cluster";
const PAGE_SIZE: u32 = 50;

pub(super) struct ConfigMaps {
    pub kube: Kube,
    pub api: Api<ConfigMap>,
    pub namespace: String,
    /// The first creation goes alone, or each of a fleet's runs would find the namespace missing.
    has_tried: tokio::sync::Mutex<bool>,
}

impl ConfigMaps {
    pub fn new(kube: &Kube, namespace: &str) -> Self {
        Self {
            api: Api::namespaced(kube.client.clone(), namespace),
            kube: kube.clone(),
            namespace: namespace.to_owned(),
            has_tried: false.into(),
        }
    }

    pub async fn each(
        &self,
        selector: &str,
        mut take: impl FnMut(ConfigMap),
    ) -> Result<(), KubeError> {
        let take = |map| {
            take(map);
            true
        };
        self.each_while(selector, take).await.map(drop)
    }

    /// Until `take` returns false. Returns the list's resourceVersion.
    pub async fn each_while(
        &self,
        selector: &str,
        mut take: impl FnMut(ConfigMap) -> bool,
    ) -> Result<String, KubeError> {
        let mut params = ListParams::default().labels(selector).limit(PAGE_SIZE);
        loop {
            let page = ask(self.api.list(&params)).await?;
            let goes_on = page.items.into_iter().all(&mut take);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if !goes_on || params.continue_token.is_none() {
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
        }
    }

    pub async fn put(&self, map: &ConfigMap, exists: bool) -> Result<ConfigMap, KubeError> {
        let params = post_params();
        let first = match exists {
            true => None,
            false => Some(self.has_tried.lock().await).filter(|it| !**it),
        };
        let written = match exists {
            true => ask(self.api.replace(&map.name_any(), &params, map)).await,
            false => ask(self.api.create(&params, map)).await,
        };
        // The caller tries again, and then finds the namespace.
        if !exists && matches!(written, Err(KubeError::NotFound(_))) {
            self.kube
                .create_namespace(&self.namespace, json!({}))
                .await?;
        }
        if let Some(mut has_tried) = first {
            *has_tried = true;
        }
        written
    }
}

pub(super) fn decode(mut map: ConfigMap) -> Result<Stored, KubeError> {
    let record = form::read(&map).map_err(|why| {
        let name = format!("{}/{}", map.namespace().unwrap_or_default(), map.name_any());
        KubeError::Rejected(format!("cannot read the ledger's ConfigMap {name}: {why}"))
    })?;
    map.metadata.managed_fields = None;
    Ok((record, map.metadata))
}

#[async_trait]
impl Shelf for ConfigMaps {
    async fn list(&self, only_held: bool) -> Result<Listing, KubeError> {
        Listing::of(self, only_held).await
    }

    async fn visit(&self, only_held: bool, take: Taker<'_>) -> Result<Vec<String>, KubeError> {
        let label = if only_held { HELD_LABEL } else { LABEL };
        let mut unreadable = Vec::new();
        let take = |map| match decode(map) {
            Ok((record, _)) => take(record),
            Err(error) => unreadable.push(error.to_string()),
        };
        self.each(label, take).await?;
        Ok(unreadable)
    }

    async fn fetch(&self, name: &str) -> Result<Option<Stored>, KubeError> {
        ask(self.api.get_opt(name)).await?.map(decode).transpose()
    }

    async fn store(
        &self,
        name: &str,
        record: Record,
        over: Option<&ObjectMeta>,
    ) -> Result<Stored, KubeError> {
        let mut map = ConfigMap {
            metadata: over.cloned().unwrap_or_default(),
            ..form::write(&record)?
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
        ask(self.api.delete(name, &params)).await.map(drop)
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
        self.prune_receipts(now, None).await
    }
}
