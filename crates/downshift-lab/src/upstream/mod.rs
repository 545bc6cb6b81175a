//! The cure that downshift replaces: `hypershift destroy cluster azure --force`, with its flaws.
//!
//! Sources are in openshift/hypershift. The steps are `DestroyCluster` in
//! `cmd/cluster/core/destroy.go`.

mod aws;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::cluster::role_scopes;
use crate::kube::{Kind, Object, Ref};
use crate::names::{CLEANUP_ANNOTATION, DESTROY_FINALIZER, INFRA_LABEL};
use crate::{Cluster, Scene};

const POLL: Duration = Duration::from_secs(1);
/// What `--force` strips in the control-plane namespace, in its order.
/// `forceRemoveAllFinalizers` in that file, less the other platforms' kinds.
const STRIPPED: [Kind; 8] = [
    Kind::AZURE_MACHINE,
    Kind::AZURE_CLUSTER,
    Kind::MACHINE,
    Kind::MACHINE_SET,
    Kind::MACHINE_DEPLOYMENT,
    Kind::CLUSTER,
    Kind::HOSTED_CONTROL_PLANE,
    Kind::DEPLOYMENT,
];

impl Scene {
    /// Deletes the cluster, waits for `grace`, strips its finalizers, and deletes its roles and
    /// groups by their derived names. Returns whether the wait was in vain.
    #[track_caller]
    pub fn wait_then_force(&self, cluster: &Cluster, grace: Duration) -> bool {
        self.must(async {
            self.start_destroy(cluster).await?;
            let is_stuck = !self.await_teardown(cluster, grace).await?;
            if is_stuck {
                self.force(cluster).await?;
            }
            self.destroy_infrastructure(cluster).await;
            let api = &self.world().api;
            for secret in api.list(Kind::SECRET, self.namespace()).await? {
                if secret.label(INFRA_LABEL) == Some(&cluster.infra_id) {
                    api.delete(&Ref::of(Kind::SECRET, &secret), None).await?;
                }
            }
            self.set_finalizers(&cluster.hosted_cluster(), &[]).await?;
            Ok(is_stuck)
        })
    }

    async fn start_destroy(&self, cluster: &Cluster) -> Result<()> {
        let (api, target) = (&self.world().api, cluster.hosted_cluster());
        let object = api.get(&target).await?.unwrap_or_default();
        ensure!(!object.is_null(), "there is no {target}");
        let mut patch = json!({"metadata": {"annotations": {CLEANUP_ANNOTATION: "true"}}});
        if !object.is_deleting() {
            let finalizers = [object.finalizers(), vec![DESTROY_FINALIZER]].concat();
            patch["metadata"]["finalizers"] = json!(finalizers);
        }
        api.patch(&target, &patch).await?;
        api.delete(&target, None).await.map(drop)
    }

    async fn await_teardown(&self, cluster: &Cluster, grace: Duration) -> Result<bool> {
        let started = Instant::now();
        while started.elapsed() < grace {
            let object = self.world().api.get(&cluster.hosted_cluster()).await?;
            if object.is_none_or(|it| it.finalizers() == [DESTROY_FINALIZER]) {
                return Ok(true);
            }
            tokio::time::sleep(POLL.min(grace.saturating_sub(started.elapsed()))).await;
        }
        Ok(false)
    }

    async fn force(&self, cluster: &Cluster) -> Result<()> {
        let api = &self.world().api;
        let inside = STRIPPED.map(|kind| (kind, cluster.control_plane_namespace.as_str()));
        // Upstream's flaw: every NodePool in the namespace, whoever's it is.
        for (kind, namespace) in inside
            .into_iter()
            .chain([(Kind::NODE_POOL, self.namespace())])
        {
            for object in api.list(kind, namespace).await? {
                if !object.finalizers().is_empty() {
                    self.set_finalizers(&Ref::of(kind, &object), &[]).await?;
                }
            }
        }
        if let Some(object) = api.get(&cluster.hosted_cluster()).await? {
            let mut kept = object.finalizers();
            kept.retain(|finalizer| *finalizer == DESTROY_FINALIZER);
            self.set_finalizers(&cluster.hosted_cluster(), &kept)
                .await?;
        }
        // The lab's client has no PUT for the `finalize` subresource, which comes to the same.
        let namespace = cluster.namespace_object();
        let finalize = |object: &mut serde_json::Value| object["spec"] = json!({});
        self.world().etcd.rewrite(&namespace, finalize).await?;
        api.delete(&namespace, None).await.map(drop)
    }

    async fn set_finalizers(&self, target: &Ref, finalizers: &[&str]) -> Result<()> {
        let patch = json!({"metadata": {"finalizers": finalizers}});
        self.world().api.patch(target, &patch).await.map(drop)
    }

    /// Under `--force` a failure here is only logged.
    /// The roles' scopes are in `cmd/cluster/azure/destroy.go`, and the groups in
    /// `cmd/infra/azure/destroy.go`.
    async fn destroy_infrastructure(&self, cluster: &Cluster) {
        let (name, infra_id) = (&cluster.name, &cluster.infra_id);
        // Upstream's flaws: the HostedCluster's own group is ignored, and two scopes lack the infraID.
        let main = &format!("{name}-{infra_id}");
        let (vnet, nsg) = (&format!("{name}-vnet"), &format!("{name}-nsg"));
        let scopes = role_scopes(main, vnet, nsg);
        let roles = scopes.iter().flat_map(|(component, groups)| {
            (groups.iter()).map(|group| cluster.role_assignment_id(component, group))
        });
        let groups = [name, vnet, nsg].map(|stem| cluster.group_id(&format!("{stem}-{infra_id}")));
        let client = self.azure().client(self.principal());
        for id in roles.chain(groups) {
            if let Err(failure) = client.delete(&id).await {
                tracing::debug!("cannot delete {id}: {failure}");
            }
        }
    }
}
