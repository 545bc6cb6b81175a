//! One ConfigMap for each record.

use std::collections::BTreeMap;

use async_trait::async_trait;
use downshift_core::ledger::Record;
use downshift_core::text;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{DeleteParams, ListParams, ObjectMeta, Preconditions};
use serde_json::json;

use super::{Listing, Shelf, Stored};
use crate::client::timed;
use crate::write::post_params;
use crate::{Kube, KubeError};

pub(super) const LABEL: &str = "downshift/ledger";
/// On held records, which every proof of ownership reads.
const HELD_LABEL: &str = "downshift/held";
const CLUSTER_ANNOTATION: &str = "downshift/cluster";
const KEY: &str = "record.json";
/// A ConfigMap holds 1 MiB.
const SIZE_LIMIT: usize = 1_040_000;
const PAGE_SIZE: u32 = 50;

pub(super) struct ConfigMaps {
    kube: Kube,
    api: Api<ConfigMap>,
    namespace: String,
}

impl ConfigMaps {
    pub fn new(kube: &Kube, namespace: &str) -> Self {
        Self {
            api: Api::namespaced(kube.client.clone(), namespace),
            kube: kube.clone(),
            namespace: namespace.to_owned(),
        }
    }
}

pub(super) fn decode(map: ConfigMap) -> Result<Stored, KubeError> {
    let json = map
        .data
        .as_ref()
        .and_then(|data| data.get(KEY))
        .map_or("", String::as_str);
    match Record::decode(json) {
        Ok(record) => Ok((
            record,
            ObjectMeta {
                managed_fields: None,
                ..map.metadata
            },
        )),
        Err(why) => {
            let ObjectMeta {
                namespace, name, ..
            } = map.metadata;
            let (namespace, name) = (namespace.unwrap_or_default(), name.unwrap_or_default());
            Err(KubeError::Rejected(format!(
                "cannot read the ledger's ConfigMap {namespace}/{name}: {why}"
            )))
        }
    }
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
        let mut params = ListParams::default().labels(label).limit(PAGE_SIZE);
        let mut listing = Listing::default();
        loop {
            let page = timed(self.api.list(&params)).await?;
            for stored in page.items.into_iter().map(decode) {
                match stored {
                    Ok((record, _)) => listing.records.push(record),
                    Err(error) => listing.unreadable.push(error.to_string()),
                }
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(listing);
            }
        }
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
        let pairs = |pairs: &[(&str, &str)]| -> Option<BTreeMap<_, _>> {
            Some(
                pairs
                    .iter()
                    .map(|(key, value)| (key.to_string(), value.to_string()))
                    .collect(),
            )
        };
        let new = || ObjectMeta {
            name: Some(name.to_owned()),
            labels: pairs(&[
                (LABEL, "true"),
                ("app.kubernetes.io/managed-by", "downshift"),
            ]),
            annotations: pairs(&[(CLUSTER_ANNOTATION, &record.cluster.name.to_string())]),
            ..Default::default()
        };
        let mut metadata = over.map_or_else(new, ObjectMeta::clone);
        let labels = metadata.labels.get_or_insert_default();
        labels.remove(HELD_LABEL);
        labels.extend(
            record
                .held
                .then(|| (HELD_LABEL.to_owned(), "true".to_owned())),
        );
        let map = ConfigMap {
            metadata,
            data: pairs(&[(KEY, &encode(&record)?)]),
            ..Default::default()
        };
        let params = post_params();
        let written = match over {
            Some(_) => timed(self.api.replace(name, &params, &map)).await,
            None => timed(self.api.create(&params, &map)).await,
        };
        // The caller tries again, and then finds the namespace.
        if over.is_none() && matches!(written, Err(KubeError::NotFound(_))) {
            self.kube
                .create_namespace(&self.namespace, json!({}))
                .await?;
        }
        decode(written?)
    }

    async fn remove(&self, name: &str, stored: &ObjectMeta) -> Result<(), KubeError> {
        let params = DeleteParams::default().preconditions(Preconditions {
            uid: stored.uid.clone(),
            resource_version: stored.resource_version.clone(),
        });
        timed(self.api.delete(name, &params)).await.map(drop)
    }
}
