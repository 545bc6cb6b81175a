//! Looks in the management cluster for the start of the hosted cluster's deletion.

use std::path::Path;
use std::time::Duration;

use downshift_kube::KubeError;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, Client};

use super::{ask, client};
use crate::exit::Result;

/// Every gated pod of the fleet asks, so less often than the target is asked.
const PAUSE: Duration = Duration::from_secs(3);

/// Cluster API deletes the HostedControlPlane only after the machines, which need the gated provider.
const CAPI_CLUSTER: WatchedKind = WatchedKind {
    group: "cluster.x-k8s.io",
    kind: "Cluster",
    // Only the stored one can be read while the conversion webhook is down.
    versions: &["v1beta2", "v1beta1"],
};
const CONTROL_PLANE: WatchedKind = WatchedKind {
    group: "hypershift.openshift.io",
    kind: "HostedControlPlane",
    versions: &["v1beta1"],
};

struct WatchedKind {
    group: &'static str,
    kind: &'static str,
    versions: &'static [&'static str],
}

pub struct Release {
    client: Client,
    namespace: String,
}

impl Release {
    /// `None` in a pod without a token: one image serves every gated pod, and such a pod must still start.
    pub async fn new(kubeconfig: Option<&Path>, namespace: Option<String>) -> Result<Option<Self>> {
        let client = match kubeconfig {
            Some(path) => Some(client(path, "--management-kubeconfig", Default::default()).await?),
            None => downshift_kube::client_in_pod(super::REQUEST_TIMEOUT),
        };
        if client.is_none() {
            tracing::warn!(
                "there is no ServiceAccount token, so a deletion will not open the gate"
            );
        }
        Ok(client.map(|client| Self {
            namespace: namespace.unwrap_or_else(|| client.default_namespace().to_owned()),
            client,
        }))
    }

    /// Returns the object that is deleting.
    pub async fn wait(&self) -> String {
        tokio::select! {
            object = self.wait_for(&CAPI_CLUSTER) => object,
            object = self.wait_for(&CONTROL_PLANE) => object,
        }
    }

    async fn wait_for(&self, watched: &WatchedKind) -> String {
        let mut has_warned = false;
        loop {
            match self.deleting(watched).await {
                Ok(Some(name)) => return format!("{} {name}", watched.kind),
                Err(error) if !std::mem::replace(&mut has_warned, true) => {
                    tracing::warn!(%error, "cannot see whether the {} is deleting", watched.kind);
                }
                _ => {}
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn deleting(&self, watched: &WatchedKind) -> Result<Option<String>, KubeError> {
        let mut answer = Ok(None);
        for version in watched.versions {
            let kind =
                ApiResource::from_gvk(&GroupVersionKind::gvk(watched.group, version, watched.kind));
            let api =
                Api::<DynamicObject>::namespaced_with(self.client.clone(), &self.namespace, &kind);
            match ask(api.list_metadata(&ListParams::default())).await {
                Ok(objects) => {
                    let mut objects = objects.into_iter().map(|object| object.metadata);
                    let deleting = objects.find(|it| it.deletion_timestamp.is_some());
                    return Ok(deleting.and_then(|it| it.name));
                }
                Err(KubeError::NotFound(_)) => {}
                Err(error) => answer = Err(error),
            }
        }
        answer
    }
}
