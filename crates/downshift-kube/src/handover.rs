//! The reads and writes with which one copy of a cluster is removed and its cloud is left alone.

use downshift_audit::Act;
use downshift_core::model::{ClusterName, Coverage, Inventory, Kind, Layer, Object, Platform};
use downshift_core::plan::Release;
use downshift_core::platform::Hazard;
use futures::future::try_join_all;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use serde_json::{Value, json};

use crate::audit::{act_on, deletion_of};
use crate::client::FIELD_MANAGER;
use crate::write::outcome;
use crate::{ApiServer, Kube, KubeError, Source, Written};

impl Kube {
    /// Replaces all that `inventory` has of a cluster by what the API server has now. Unlike the
    /// watches, this has every Deployment and pod in its namespace.
    pub async fn read_whole(
        &self,
        inventory: &mut Inventory,
        name: &ClusterName,
        platform: Platform,
    ) -> Result<(), KubeError> {
        let home = name.control_plane_namespace();
        let kind = Kind::HOSTED_CLUSTER;
        let cluster = || self.look_up(&kind, &name.namespace, &name.name);
        let first = cluster().await?;
        let namespace = self.look_up(&Kind::NAMESPACE, "", &home).await?;
        let is_listed = |it: &&Kind| !matches!(it.layer, Layer::HostedCluster | Layer::Namespace);
        let sources = Kind::of_platform(platform).filter(is_listed);
        let sources = Vec::from_iter(sources.map(Source::whole));
        let place = |source: &Source| match source.kind.layer {
            Layer::NodePool => name.namespace.as_str(),
            _ => home.as_str(),
        };
        let lists = Vec::from_iter(sources.iter().map(|it| self.list_all(it, place(it))));
        let listed = try_join_all(lists).await?;
        // Lists are not atomic, and the name may have passed to a new cluster.
        let last = cluster().await?;
        if let Some(last) = &last
            && first.is_none_or(|first| first.uid != last.uid)
        {
            let why = format!("{last} was created while it was being read");
            return Err(KubeError::Conflict(why));
        }

        let mut stale = inventory.within(&home).to_vec();
        stale.extend_from_slice(inventory.layer(&name.namespace, Layer::NodePool));
        stale.extend(inventory.hosted_cluster(name).cloned());
        stale.iter().for_each(|object| inventory.remove(object));
        for object in listed.into_iter().flatten().chain(namespace).chain(last) {
            inventory.insert(object);
        }
        for source in sources {
            inventory.set_coverage_in(source.kind.clone(), place(&source), Coverage::Complete);
        }
        Ok(())
    }

    /// What in a namespace would reach beyond Kubernetes if it went.
    pub async fn hazards(&self, namespace: &str) -> Result<Vec<Hazard>, KubeError> {
        let mut hazards = Vec::new();
        for kind in Hazard::kinds() {
            if self.catalog.has_group(&kind.group) {
                self.discover_if_unknown(&kind).await?;
            }
            if self.catalog.locate(&kind)?.is_some() {
                let take = |object: &Value| hazards.extend(Hazard::of(&kind, object));
                self.each_of(&kind, namespace, None, take).await?;
            }
        }
        Ok(hazards)
    }

    pub(crate) async fn delete_unguarded(
        &self,
        object: &Object,
        releases: &[Release],
    ) -> Result<Written, KubeError> {
        if releases.is_empty() {
            return outcome(self.delete_at(object, &object.resource_version).await);
        }
        let held = object.finalizers.iter().map(|it| it.name.as_str());
        let kept = held.filter(|name| releases.iter().all(|it| it.finalizer() != *name));
        let patch = json!({ "metadata": { "finalizers": Vec::from_iter(kept) } });
        let removal =
            |it: &Release| act_on(object, "removeFinalizer", it.finalizer(), it.grounds());
        let acts = releases.iter().map(removal).collect();
        outcome(self.patch_and_delete(object, None, patch, acts).await)
    }

    pub(crate) async fn delete_blank(&self, object: &Object) -> Result<Written, KubeError> {
        let patch = json!({ "status": null });
        let proof = "--keep-cloud-resources: the operator would delete what its status names";
        let acts = vec![act_on(object, "clearStatus", "", proof)];
        outcome(
            self.patch_and_delete(object, Some("status"), patch, acts)
                .await,
        )
    }

    /// The deletion is conditional on the version that the patch made, so it fails if a controller
    /// has undone the patch in between.
    async fn patch_and_delete(
        &self,
        object: &Object,
        subresource: Option<&str>,
        mut patch: Value,
        acts: Vec<Act>,
    ) -> Result<(), KubeError> {
        patch["metadata"]["uid"] = json!(object.uid);
        patch["metadata"]["resourceVersion"] = json!(object.resource_version);
        let (params, patch) = (PatchParams::apply(FIELD_MANAGER), Patch::Merge(patch));
        let collection = self
            .catalog
            .require(&object.kind)?
            .within(&object.namespace);
        let request = match subresource {
            Some(part) => collection.patch_subresource(part, &object.name, &params, &patch)?,
            None => collection.patch(&object.name, &params, &patch)?,
        };
        let patched: Value = self.send_logged(request, acts).await?;
        let took = subresource.is_none_or(|part| {
            let left = patched[part].as_object();
            left.is_none_or(|fields| fields.is_empty())
        });
        match patched["metadata"]["resourceVersion"].as_str() {
            Some(version) if took && !version.is_empty() => self.delete_at(object, version).await,
            _ => Err(KubeError::Rejected(format!(
                "{object} did not take the change without which it is unsafe to delete"
            ))),
        }
    }

    async fn delete_at(&self, object: &Object, version: &str) -> Result<(), KubeError> {
        let params = DeleteParams::background().preconditions(Preconditions {
            uid: Some(object.uid.clone()),
            resource_version: Some(version.to_owned()),
        });
        let collection = self
            .catalog
            .require(&object.kind)?
            .within(&object.namespace);
        self.send_deletion(&collection, &object.name, &params, deletion_of(object))
            .await
    }
}
