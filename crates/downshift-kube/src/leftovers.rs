//! Objects of a cluster that lie outside its control-plane namespace.

use downshift_core::model::{Identity, Kind, names};
use futures::future::try_join_all;
use kube::core::Selector;

use crate::selector::is_name;
use crate::{Kube, KubeError, Source};

const RBAC: &str = "rbac.authorization.k8s.io";

impl Kube {
    async fn delete_labelled(
        &self,
        kind: &Kind,
        namespace: &str,
        labels: &[(&str, &str)],
    ) -> Result<(), KubeError> {
        // No object can carry such a label, and in a selector it could mean something else.
        if !labels.iter().all(|(_, value)| is_name(value)) {
            return Ok(());
        }
        let selector: Selector = labels
            .iter()
            .map(|(key, value)| (key.to_string(), value.to_string()))
            .collect();
        let source = Source {
            labels: Some(selector.to_string()),
            metadata_only: true,
            ..Source::whole(kind)
        };
        let objects = self.list(&source, namespace).await?.objects;
        let deletes = objects.iter().map(|object| self.delete(object, None));
        try_join_all(deletes).await.map(drop)
    }

    async fn delete_named(&self, kind: &Kind, home: &str, name: &str) -> Result<(), KubeError> {
        if let Some(object) = self.get(kind, home, name).await? {
            self.delete(&object, None).await?;
        }
        Ok(())
    }

    /// Deletes the Secrets that `create cluster` made. They are read as metadata only.
    pub async fn delete_cli_secrets(&self, cluster: &Identity) -> Result<(), KubeError> {
        let labels = [(names::AUTO_CREATED_FOR_INFRA, cluster.infra_id.as_str())];
        self.delete_labelled(&Kind::new("", "Secret"), &cluster.name.namespace, &labels)
            .await
    }

    /// Deletes what the operator would have deleted before it dropped its finalizer.
    pub async fn delete_operator_leftovers(&self, identity: &Identity) -> Result<(), KubeError> {
        let cluster = &identity.name;
        let rbac = |kind| Kind::new(RBAC, kind);
        self.discover_if_unknown(&rbac("ClusterRole")).await?;
        let owner = [
            (
                "hypershift.openshift.io/owner.namespace",
                cluster.namespace.as_str(),
            ),
            ("hypershift.openshift.io/owner.name", cluster.name.as_str()),
        ];
        let labelled = ["ClusterRoleBinding", "ClusterRole"].map(rbac);
        let labelled = labelled
            .iter()
            .map(|kind| self.delete_labelled(kind, "", &owner));

        let home = cluster.control_plane_namespace();
        let mut named = vec![
            (
                rbac("ClusterRoleBinding"),
                "",
                format!("hypershift-cluster-api-{home}"),
            ),
            (
                Kind::new("", "ConfigMap"),
                "openshift-config-managed",
                format!("hc-{}-{}", cluster.namespace, cluster.name),
            ),
        ];
        for namespace in ["openshift-ingress", "openshift-ingress-operator"] {
            named.extend(["RoleBinding", "Role"].map(|kind| {
                (
                    rbac(kind),
                    namespace,
                    format!("control-plane-operator-{home}"),
                )
            }));
        }
        // Never the Role `capi-provider-role`, which older operators share between clusters.
        if let Some(agents) = identity
            .location
            .agent_namespace
            .as_deref()
            .filter(|it| is_name(it))
        {
            named.extend([
                (
                    rbac("RoleBinding"),
                    agents,
                    format!("cluster-api-agent-{home}"),
                ),
                (rbac("Role"), agents, format!("capi-provider-role-{home}")),
            ]);
        }
        let named = (named.iter()).map(|(kind, home, name)| self.delete_named(kind, home, name));
        tokio::try_join!(try_join_all(labelled), try_join_all(named)).map(drop)
    }
}
