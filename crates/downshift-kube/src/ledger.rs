//! The ledger's storage: one ConfigMap for each record.

use std::collections::BTreeMap;

use downshift_core::ledger::{Receipt, Record, record_key};
use downshift_core::model::Identity;
use downshift_core::text;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{DeleteParams, ListParams, ObjectMeta, Preconditions};
use serde_json::json;
use tokio::sync::Mutex;

use crate::client::timed;
use crate::write::post_params;
use crate::{Kube, KubeError};

const LABEL: &str = "downshift/ledger";
/// On held records, which every proof of ownership reads.
const HELD_LABEL: &str = "downshift/held";
const CLUSTER_ANNOTATION: &str = "downshift/cluster";
const KEY: &str = "record.json";
/// A ConfigMap holds 1 MiB.
const SIZE_LIMIT: usize = 1_040_000;
const PAGE_SIZE: u32 = 50;
const WRITE_ATTEMPTS: usize = 10;

#[derive(Clone)]
pub struct Ledger {
    kube: Kube,
    api: Api<ConfigMap>,
    namespace: String,
}

#[derive(Debug, Default)]
pub struct Listing {
    pub records: Vec<Record>,
    /// One line for each ConfigMap that could not be read. It is left as it is.
    pub unreadable: Vec<String>,
}

#[derive(Clone)]
struct Stored {
    receipt: Receipt,
    metadata: ObjectMeta,
}

fn decode(map: ConfigMap) -> Result<Stored, KubeError> {
    let json = map
        .data
        .as_ref()
        .and_then(|data| data.get(KEY))
        .map_or("", String::as_str);
    match Record::decode(json) {
        Ok(record) => Ok(Stored {
            receipt: Receipt::for_stored(record),
            metadata: ObjectMeta {
                managed_fields: None,
                ..map.metadata
            },
        }),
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

impl Ledger {
    pub fn new(kube: &Kube, namespace: &str) -> Self {
        Self {
            api: Api::namespaced(kube.client.clone(), namespace),
            kube: kube.clone(),
            namespace: namespace.to_owned(),
        }
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub async fn list(&self) -> Result<Listing, KubeError> {
        self.list_labelled(LABEL).await
    }

    /// The clusters that were migrated away, whose new copies may use the same resources.
    pub async fn held_clusters(&self) -> Result<Vec<Identity>, KubeError> {
        let listing = self.list_labelled(HELD_LABEL).await?;
        match listing.unreadable.into_iter().next() {
            Some(why) => Err(KubeError::Rejected(why)),
            None => Ok(listing
                .records
                .into_iter()
                .map(|record| record.cluster)
                .collect()),
        }
    }

    async fn list_labelled(&self, label: &str) -> Result<Listing, KubeError> {
        let mut params = ListParams::default().labels(label).limit(PAGE_SIZE);
        let mut listing = Listing::default();
        loop {
            let page = timed(self.api.list(&params)).await?;
            for stored in page.items.into_iter().map(decode) {
                match stored {
                    Ok(stored) => listing.records.push(stored.receipt.record().clone()),
                    Err(error) => listing.unreadable.push(error.to_string()),
                }
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                listing
                    .records
                    .sort_by_key(|record| (record.cluster.name.clone(), record.deleting_since));
                return Ok(listing);
            }
        }
    }

    /// A handle on one cluster's record, not yet read.
    pub fn page(&self, cluster: &Identity) -> Page {
        Page {
            ledger: self.clone(),
            name: format!("record-{}", record_key(cluster).simple()),
            stored: Mutex::new(None),
        }
    }
}

pub struct Page {
    ledger: Ledger,
    name: String,
    stored: Mutex<Option<Stored>>,
}

impl Page {
    async fn fetch(&self) -> Result<Option<Stored>, KubeError> {
        timed(self.ledger.api.get_opt(&self.name))
            .await?
            .map(decode)
            .transpose()
    }

    pub async fn reload(&self) -> Result<(), KubeError> {
        let mut stored = self.stored.lock().await;
        *stored = self.fetch().await?;
        Ok(())
    }

    /// The record as it was last read or written.
    pub async fn receipt(&self) -> Option<Receipt> {
        self.stored
            .lock()
            .await
            .as_ref()
            .map(|stored| stored.receipt.clone())
    }

    /// Edits the record, which starts as `blank` if there is none, and writes it if it changed.
    /// When another run got there first, `edit` is applied again to what that one wrote.
    pub async fn update(
        &self,
        blank: &Record,
        edit: impl Fn(&mut Record),
    ) -> Result<Receipt, KubeError> {
        let mut stored = self.stored.lock().await;
        let mut failure = None;
        for _ in 0..WRITE_ATTEMPTS {
            let mut record = stored
                .as_ref()
                .map_or(blank, |stored| stored.receipt.record())
                .clone();
            edit(&mut record);
            if let Some(unchanged) = stored
                .as_ref()
                .filter(|stored| *stored.receipt.record() == record)
            {
                return Ok(unchanged.receipt.clone());
            }
            match self.store(&record, stored.as_ref()).await {
                Ok(written) => return Ok(stored.insert(written).receipt.clone()),
                Err(error @ KubeError::NotFound(_)) if stored.is_none() => {
                    self.ledger
                        .kube
                        .create_namespace(&self.ledger.namespace, json!({}))
                        .await?;
                    failure = Some(error);
                }
                Err(error @ (KubeError::Conflict(_) | KubeError::NotFound(_))) => {
                    *stored = self.fetch().await?;
                    failure = Some(error);
                }
                Err(error) => return Err(error),
            }
        }
        let why = failure.map(|error| error.to_string()).unwrap_or_default();
        Err(KubeError::Transient(format!(
            "cannot write the ledger: {why}"
        )))
    }

    async fn store(&self, record: &Record, over: Option<&Stored>) -> Result<Stored, KubeError> {
        let pairs = |pairs: &[(&str, &str)]| -> Option<BTreeMap<_, _>> {
            Some(
                pairs
                    .iter()
                    .map(|(key, value)| (key.to_string(), value.to_string()))
                    .collect(),
            )
        };
        let new = || ObjectMeta {
            name: Some(self.name.clone()),
            labels: pairs(&[
                (LABEL, "true"),
                ("app.kubernetes.io/managed-by", "downshift"),
            ]),
            annotations: pairs(&[(CLUSTER_ANNOTATION, &record.cluster.name.to_string())]),
            ..Default::default()
        };
        let mut metadata = over.map_or_else(new, |stored| stored.metadata.clone());
        let labels = metadata.labels.get_or_insert_default();
        labels.remove(HELD_LABEL);
        labels.extend(
            record
                .held
                .then(|| (HELD_LABEL.to_owned(), "true".to_owned())),
        );
        let map = ConfigMap {
            metadata,
            data: pairs(&[(KEY, &encode(record)?)]),
            ..Default::default()
        };
        let api = &self.ledger.api;
        decode(match over {
            Some(_) => timed(api.replace(&self.name, &post_params(), &map)).await?,
            None => timed(api.create(&post_params(), &map)).await?,
        })
    }

    /// Removes the record if it has nothing more to tell, unless someone has just written to it.
    pub async fn discard_if_spent(&self) -> Result<(), KubeError> {
        let mut stored = self.stored.lock().await;
        let Some(Stored { metadata, .. }) =
            stored.take_if(|stored| stored.receipt.record().is_spent())
        else {
            return Ok(());
        };
        let preconditions = Preconditions {
            uid: metadata.uid,
            resource_version: metadata.resource_version,
        };
        match timed(self.ledger.api.delete(
            &self.name,
            &DeleteParams::default().preconditions(preconditions),
        ))
        .await
        {
            Ok(_) | Err(KubeError::NotFound(_) | KubeError::Conflict(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
