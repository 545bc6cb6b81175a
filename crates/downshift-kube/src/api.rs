//! What the loop asks of a management cluster.

use std::sync::Arc;

use downshift_audit::Cause;
use downshift_core::model::{Identity, Inventory, Kind, Object, names};
use downshift_core::plan::Change;
use serde_json::json;

use crate::{Kube, KubeError, Source, Written};

/// The answer to a request, which a task on any thread may await.
pub trait Answer<T>: Future<Output = Result<T, KubeError>> + Send {}

impl<T, F: Future<Output = Result<T, KubeError>> + Send> Answer<T> for F {}

/// [`Kube`]'s implementation says what each method must do.
pub trait ApiServer: Send + Sync + Sized {
    /// One object, whose kind may not be watched, and so may not have been discovered.
    fn look_up(&self, kind: &Kind, namespace: &str, name: &str) -> impl Answer<Option<Object>>;

    /// Every object that feeds `source` in one namespace, as of now.
    fn list_all(&self, source: &Source, namespace: &str) -> impl Answer<Vec<Object>>;

    fn all_hosted_clusters(&self) -> impl Answer<Vec<Object>>;

    fn scan(&self, inventory: &mut Inventory, namespace: &str) -> impl Future<Output = ()> + Send;

    fn write(&self, object: &Object, change: &Change) -> impl Answer<Written>;

    fn recreate_control_plane_namespace(&self, name: &str) -> impl Answer<Written>;

    /// Deletes the Secrets that `create cluster` made. They are read as metadata only.
    fn delete_cli_secrets(&self, cluster: &Identity) -> impl Answer<()>;

    /// `company` has the HostedClusters that the same command may soon ask this for, all deleting.
    fn delete_operator_leftovers(
        &self,
        cluster: &Identity,
        company: &[Arc<Object>],
    ) -> impl Answer<()>;

    fn user(&self) -> impl Future<Output = Option<String>> + Send {
        async { None }
    }
}

impl ApiServer for Kube {
    fn user(&self) -> impl Future<Output = Option<String>> + Send {
        Kube::user(self)
    }

    fn look_up(&self, kind: &Kind, namespace: &str, name: &str) -> impl Answer<Option<Object>> {
        async {
            self.discover_if_unknown(kind).await?;
            self.get(kind, namespace, name).await
        }
    }

    fn list_all(&self, source: &Source, namespace: &str) -> impl Answer<Vec<Object>> {
        async { Ok(self.list(source, namespace).await?.into_objects()) }
    }

    fn all_hosted_clusters(&self) -> impl Answer<Vec<Object>> {
        self.hosted_clusters(None)
    }

    fn scan(&self, inventory: &mut Inventory, namespace: &str) -> impl Future<Output = ()> + Send {
        Kube::scan(self, inventory, namespace)
    }

    fn write(&self, object: &Object, change: &Change) -> impl Answer<Written> {
        Kube::write(self, object, change)
    }

    fn recreate_control_plane_namespace(&self, name: &str) -> impl Answer<Written> {
        self.create_namespace(name, json!({ names::CONTROL_PLANE_NAMESPACE: "true" }))
    }

    fn delete_cli_secrets(&self, cluster: &Identity) -> impl Answer<()> {
        let labels = vec![(names::AUTO_CREATED_FOR_INFRA, cluster.infra_id.as_str())];
        let deleted =
            self.delete_labelled(Kind::new("", "Secret"), &cluster.name.namespace, labels);
        let proof = "`create cluster` labelled it with the cluster's infraID, which no other HostedCluster has";
        Cause::in_cluster(&cluster.name, &cluster.infra_id)
            .on(proof)
            .scope(deleted)
    }

    fn delete_operator_leftovers(
        &self,
        cluster: &Identity,
        company: &[Arc<Object>],
    ) -> impl Answer<()> {
        Kube::delete_operator_leftovers(self, cluster, company)
    }
}
