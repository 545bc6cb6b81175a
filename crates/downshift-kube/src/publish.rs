//! What the controller tells through the API: conditions and Events on HostedClusters.

use downshift_core::model::{Condition, Identity, Kind, Object};
use downshift_core::text;
use jiff::Timestamp;
use kube::api::{GetParams, Patch, PatchParams};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::client::FIELD_MANAGER;
use crate::write::{outcome, post_params};
use crate::{Kube, KubeError, Written};

/// The HostedCluster CRD refuses a longer message.
const CONDITION_MESSAGE_LIMIT: usize = 32_768;
const EVENT_MESSAGE_LIMIT: usize = 1024;
/// Leaves room for a suffix in the 253 bytes of a name.
const EVENT_STEM_LIMIT: usize = 200;
/// Stands for whoever wrote an object whose managed fields were lost.
const NOBODY: &str = "before-first-apply";

/// Who has written a HostedCluster's `HostedClusterDeleting` condition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Authorship {
    /// downshift alone, or nobody yet.
    Ours,
    /// Another writer has set some or all of it.
    Theirs,
}

impl Authorship {
    pub const CONDITION: &str = "HostedClusterDeleting";

    pub fn of(hosted_cluster: &Object) -> Self {
        let managers = hosted_cluster.cluster_spec().into_iter();
        let mut managers = managers.flat_map(|spec| &spec.deleting_condition_managers);
        match managers.any(|name| name != FIELD_MANAGER && name != NOBODY) {
            false => Self::Ours,
            true => Self::Theirs,
        }
    }
}

/// An Event about a HostedCluster, which may have gone. Two with one key make one Event.
#[derive(Debug, Clone)]
pub struct Notice {
    pub cluster: Identity,
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
    pub at: Timestamp,
    /// Ends its name, and so tells it from the cluster's other Events.
    pub key: String,
}

/// The message as the API server will hold it.
pub fn condition_message(message: &str) -> String {
    text::cut(message, CONDITION_MESSAGE_LIMIT).into_owned()
}

fn encode(condition: &Condition) -> Value {
    json!({
        "type": condition.kind,
        "status": match condition.status {
            Some(true) => "True",
            Some(false) => "False",
            None => "Unknown",
        },
        "reason": condition.reason,
        "message": condition.message,
        "observedGeneration": condition.observed_generation,
        "lastTransitionTime": format!("{:.0}", condition.since.unwrap_or_else(Timestamp::now)),
    })
}

/// The object's conditions, with each of `ours` in the place of its type.
fn merged(whole: &Value, ours: &[Condition]) -> Vec<Value> {
    let shown = whole["status"]["conditions"].as_array();
    let mut all = shown.cloned().unwrap_or_default();
    for condition in ours {
        match all.iter_mut().find(|it| it["type"] == condition.kind) {
            Some(old) => *old = encode(condition),
            None => all.push(encode(condition)),
        }
    }
    all
}

impl Kube {
    /// Sets these conditions on a HostedCluster, if that is still as it was read, and keeps the rest.
    ///
    /// Up to 4.14 the CRD's list has no merge key, and an apply would replace it whole. So the whole
    /// list is sent, and the resourceVersion makes sure that nobody has changed it meanwhile.
    pub async fn set_conditions(
        &self,
        hosted_cluster: &Object,
        conditions: &[Condition],
    ) -> Result<Written, KubeError> {
        let (name, version) = (&hosted_cluster.name, &hosted_cluster.resource_version);
        let location = self.catalog.require(&hosted_cluster.kind)?;
        let collection = location.within(&hosted_cluster.namespace);
        let applied = async {
            // The watches keep only the few conditions that deletion depends on.
            let whole: Value = (self.send(collection.get(name, &GetParams::default())?)).await?;
            if whole["metadata"]["resourceVersion"] != *version {
                return Err(KubeError::Conflict(format!("{hosted_cluster} has changed")));
            }
            let patch = Patch::Merge(json!({
                "metadata": { "uid": hosted_cluster.uid, "resourceVersion": version },
                "status": { "conditions": merged(&whole, conditions) },
            }));
            let params = PatchParams::apply(FIELD_MANAGER);
            let request = collection.patch_subresource("status", name, &params, &patch)?;
            self.send::<IgnoredAny>(request).await
        };
        outcome(applied.await)
    }

    /// `Stale` if it had been posted already.
    pub async fn post_event(&self, notice: &Notice) -> Result<Written, KubeError> {
        let (cluster, kind) = (&notice.cluster.name, Kind::HOSTED_CLUSTER);
        let stem = &cluster.name[..cluster.name.floor_char_boundary(EVENT_STEM_LIMIT)];
        let stem = stem.trim_end_matches(['.', '-']);
        let name = format!("{stem}.{}", notice.key);
        let at = format!("{:.0}", notice.at);
        let event = json!({
            "apiVersion": "v1", "kind": "Event",
            "metadata": { "namespace": cluster.namespace, "name": name },
            "involvedObject": {
                "apiVersion": format!("{}/{}", kind.group, self.catalog.require(&kind)?.version()),
                "kind": kind.name,
                "namespace": cluster.namespace, "name": cluster.name, "uid": notice.cluster.uid,
            },
            "type": if notice.is_warning { "Warning" } else { "Normal" },
            "reason": notice.reason,
            "message": text::cut(&text::printable(&notice.message), EVENT_MESSAGE_LIMIT),
            "source": { "component": FIELD_MANAGER },
            "firstTimestamp": at, "lastTimestamp": at, "count": 1,
        });
        let events = self.catalog.require(&Kind::new("", "Event"))?;
        let request = events
            .within(&cluster.namespace)
            .create(&post_params(), event.to_string().into_bytes())?;
        match self.send::<IgnoredAny>(request).await {
            Ok(_) => Ok(Written::Applied),
            Err(KubeError::Conflict(_)) => Ok(Written::Stale),
            Err(error) => Err(error),
        }
    }
}
