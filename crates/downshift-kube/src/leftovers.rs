//! Objects of a cluster that lie outside its control-plane namespace.

use downshift_audit::Cause;
use downshift_core::model::{Identity, Kind};
use futures::future::try_join_all;
use kube::core::Selector;

use crate::selector::is_name;
use crate::{Kube, KubeError, Source};

const RBAC: &str = "rbac.authorization.k8s.io";
const OWNER_NAMESPACE: &str = "hypershift.openshift.io/owner.namespace";
const OWNER_NAME: &str = "hypershift.openshift.io/owner.name";

impl Kube {
    pub(crate) async fn delete_labelled(
        &self,
        kind: Kind,
        namespace: &str,
        labels: Vec<(&str, &str)>,
    ) -> Result<(), KubeError> {
        // No object can carry such a label, and in a selector it could mean something else.
        if !labels.iter().all(|(_, value)| is_name(value)) {
            return Ok(());
        }
        let owned = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
        let source = Source {
            labels: Some(Selector::from_iter(labels.into_iter().map(owned)).to_string()),
            ..Source::metadata_of(&kind)
        };
        let objects = self.list(&source, namespace).await?.objects;
        let deletes = objects.iter().map(|object| self.delete(object, None));
        try_join_all(deletes).await.map(drop)
    }

    async fn delete_named(&self, kind: Kind, home: &str, name: String) -> Result<(), KubeError> {
        if let Some(object) = self.get(&kind, home, &name).await? {
            self.delete(&object, None).await?;
        }
        Ok(())
    }

    /// Deletes what the operator would have deleted before it dropped its finalizer.
    pub async fn delete_operator_leftovers(&self, identity: &Identity) -> Result<(), KubeError> {
        let cluster = &identity.name;
        let rbac = |kind| Kind::new(RBAC, kind);
        self.discover_if_unknown(&rbac("ClusterRole")).await?;
        let owner = vec![
            (OWNER_NAMESPACE, cluster.namespace.as_str()),
            (OWNER_NAME, cluster.name.as_str()),
        ];
        let labelled = ["ClusterRoleBinding", "ClusterRole"]
            .map(|kind| self.delete_labelled(rbac(kind), "", owner.clone()));

        let home = cluster.control_plane_namespace();
        let binding = format!("hypershift-cluster-api-{home}");
        let map = format!("hc-{}-{}", cluster.namespace, cluster.name);
        let mut named = vec![
            self.delete_named(rbac("ClusterRoleBinding"), "", binding),
            self.delete_named(Kind::new("", "ConfigMap"), "openshift-config-managed", map),
        ];
        let mut add_role = |namespace, kind, stem| {
            named.push(self.delete_named(rbac(kind), namespace, format!("{stem}-{home}")));
        };
        for namespace in ["openshift-ingress", "openshift-ingress-operator"] {
            add_role(namespace, "RoleBinding", "control-plane-operator");
            add_role(namespace, "Role", "control-plane-operator");
        }
        // Never the Role `capi-provider-role`, which older operators share between clusters.
        if let Some(agents) = &identity.location.agent_namespace
            && is_name(agents)
        {
            add_role(agents, "RoleBinding", "cluster-api-agent");
            add_role(agents, "Role", "capi-provider-role");
        }
        let cause = |proof| Cause::in_cluster(cluster, &identity.infra_id).on(proof);
        let labelled = cause("the operator's owner labels on it name the cluster")
            .scope(try_join_all(labelled));
        let named = cause("it has the name that the operator derives from the cluster's")
            .scope(try_join_all(named));
        tokio::try_join!(labelled, named).map(drop)
    }
}
