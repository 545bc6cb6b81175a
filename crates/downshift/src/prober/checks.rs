//! What must hold in the guest once its API server answers.

use std::fmt;

use downshift_kube::{KubeError, LabelSelector};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kube::Client;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, ObjectMeta};

use super::ask;
use crate::args::kubernetes_name;

/// A pod on a dead node never finishes terminating.
const GIVEN_UP_AFTER: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug, Clone)]
pub enum Check {
    Served(GroupVersionKind),
    Infrastructure,
    /// In this namespace.
    PodsGone(String, LabelSelector),
    ClusterRoleBinding(String),
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Served(api) => write!(f, "{} of {} is not served", api.kind, api.api_version()),
            Self::Infrastructure => f.write_str("the Infrastructure `cluster` has no name"),
            Self::PodsGone(namespace, selector) => {
                write!(f, "pods with {selector} remain in {namespace}")
            }
            Self::ClusterRoleBinding(name) => write!(f, "ClusterRoleBinding {name} does not exist"),
        }
    }
}

fn lingers(pod: &ObjectMeta) -> bool {
    let deleted = pod.deletion_timestamp.as_ref();
    deleted.is_none_or(|deleted| Timestamp::now().duration_since(deleted.0) < GIVEN_UP_AFTER)
}

impl Check {
    pub fn served(text: &str) -> Result<Self, &'static str> {
        let is_name = |part| kubernetes_name(part).is_ok();
        match text.split(',').collect::<Vec<_>>()[..] {
            [group, version, kind]
                if (group.is_empty() || is_name(group)) && is_name(version) && !kind.is_empty() =>
            {
                Ok(Self::Served(GroupVersionKind::gvk(group, version, kind)))
            }
            _ => Err("write group,version,kind, such as route.openshift.io,v1,Route"),
        }
    }

    pub fn pods_gone(text: &str) -> Result<Self, &'static str> {
        let check = text.split_once('/').and_then(|(namespace, selector)| {
            let namespace = kubernetes_name(namespace).ok()?;
            Some(Self::PodsGone(namespace, selector.parse().ok()?))
        });
        check.ok_or(
            "write namespace/label=value, such as openshift-network-operator/name=network-operator",
        )
    }

    /// The error says what is still in the way.
    pub async fn run(&self, client: &Client) -> Result<(), String> {
        match self.passes(client).await {
            Ok(true) => Ok(()),
            Ok(false) | Err(KubeError::NotFound(_)) => Err(self.to_string()),
            Err(error) => Err(format!("cannot ask the guest API server: {error}")),
        }
    }

    async fn passes(&self, client: &Client) -> Result<bool, KubeError> {
        match self {
            Self::Served(api) => {
                let served = match api.group.as_str() {
                    "" => ask(client.list_core_api_resources(&api.version)).await?,
                    _ => ask(client.list_api_group_resources(&api.api_version())).await?,
                };
                Ok(served.resources.iter().any(|it| it.kind == api.kind))
            }
            Self::Infrastructure => {
                let kind = GroupVersionKind::gvk("config.openshift.io", "v1", "Infrastructure");
                let api = kube::Api::all_with(client.clone(), &ApiResource::from_gvk(&kind));
                let object: DynamicObject = ask(api.get("cluster")).await?;
                let name = object.data["status"]["infrastructureName"].as_str();
                Ok(name.is_some_and(|name| !name.is_empty()))
            }
            Self::PodsGone(namespace, selector) => {
                let api = kube::Api::<Pod>::namespaced(client.clone(), namespace);
                let params = ListParams::default().labels(&selector.to_string());
                let found = ask(api.list_metadata(&params)).await?;
                Ok(!found.iter().any(|pod| lingers(&pod.metadata)))
            }
            Self::ClusterRoleBinding(name) => {
                let api = kube::Api::<ClusterRoleBinding>::all(client.clone());
                ask(api.get_metadata(name)).await.map(|_| true)
            }
        }
    }
}
