//! Writes. Each is conditional on the object being the one that the plan was made from.

use std::collections::BTreeMap;

use downshift_audit::Act;
use downshift_core::model::{Kind, Layer, Object, Spec, names};
use downshift_core::plan::Change;
use kube::api::{DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::audit::{act_on, deletion_of};
use crate::client::FIELD_MANAGER;
use crate::{Kube, KubeError};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Written {
    Applied,
    /// The object had changed or gone, and must be read again.
    Stale,
    /// The same, after a try whose answer was lost. Only for a write that cannot be undone.
    Unconfirmed,
}

impl Written {
    /// Whether a receipt has to own up to it.
    pub fn may_have_landed(self) -> bool {
        self != Self::Stale
    }
}

pub(crate) fn post_params() -> PostParams {
    PostParams {
        field_manager: Some(FIELD_MANAGER.to_owned()),
        ..Default::default()
    }
}

pub(crate) fn outcome<T>(answer: Result<T, KubeError>) -> Result<Written, KubeError> {
    match answer {
        Ok(_) => Ok(Written::Applied),
        Err(KubeError::Unconfirmed(_)) => Ok(Written::Unconfirmed),
        Err(error) if error.is_stale() => Ok(Written::Stale),
        Err(error) => Err(error),
    }
}

/// A namespace's finalizers `now`, less those that the plan saw and did not keep. Its controller
/// rewrites its status all the time, so the plan's resourceVersion cannot be the precondition.
fn remaining<'v>(now: &'v Value, seen: &[String], kept: &[String]) -> Vec<&'v Value> {
    let is_in = |names: &[String], name: &Value| names.iter().any(|it| name == it);
    let now = now.as_array().into_iter().flatten();
    now.filter(|name| is_in(kept, name) || !is_in(seen, name))
        .collect()
}

/// What cannot be undone of a change that is one patch. A controller that was waiting acts at once.
fn irreversible(object: &Object, change: &Change) -> Option<Act> {
    let hooks = [names::PRE_DRAIN_HOOK, names::PRE_TERMINATE_HOOK];
    match change {
        Change::Release(it) => Some(act_on(
            object,
            "removeFinalizer",
            it.finalizer(),
            it.grounds(),
        )),
        Change::RemoveAnnotation(key) if hooks.iter().any(|it| key.starts_with(it)) => {
            let proof = "forced: it still held the Machine after the grace period";
            Some(act_on(object, "removeHook", key, proof))
        }
        _ => None,
    }
}

impl Kube {
    pub async fn write(&self, object: &Object, change: &Change) -> Result<Written, KubeError> {
        // To the API server an empty version is no precondition at all.
        if object.resource_version.is_empty() {
            return Ok(Written::Stale);
        }
        let location = self.catalog.require(&object.kind)?;
        let finalizers = || object.finalizers.iter().map(|held| held.name.as_str());
        let mut patch = match change {
            Change::Delete => return self.delete(object, None).await,
            Change::DeleteNow => return self.delete(object, Some(0)).await,
            Change::DeleteUnguarded(releases) => {
                return self.delete_unguarded(object, releases).await;
            }
            Change::DeleteBlank => return self.delete_blank(object).await,
            Change::FinalizeNamespace(_verified, kept) => return self.finalize(object, kept).await,
            Change::Release(release) => {
                let kept: Vec<_> = finalizers()
                    .filter(|name| *name != release.finalizer())
                    .collect();
                json!({ "metadata": { "finalizers": kept } })
            }
            Change::AddFinalizer(name) => {
                json!({ "metadata": { "finalizers": finalizers().chain([*name]).collect::<Vec<_>>() } })
            }
            Change::Annotate(pairs) => {
                let annotations = BTreeMap::from_iter(pairs.iter().cloned());
                json!({ "metadata": { "annotations": annotations } })
            }
            Change::RemoveAnnotation(key) => {
                json!({ "metadata": { "annotations": { key: null } } })
            }
            Change::UnpauseCluster => json!({ "spec": { "paused": false } }),
            Change::ScaleUp => json!({ "spec": { "replicas": 1 } }),
            Change::ScaleDown => json!({ "spec": { "replicas": 0 } }),
            Change::Pause => json!({ "spec": { "pausedUntil": "true" } }),
            Change::LiftGate(at) => json!({
                "metadata": { "annotations": { names::GATE_LIFTED_AT: format!("{at:.0}") } },
                "spec": { "template": { "spec": { "initContainers": [{ "name": names::PROBER, "$patch": "delete" }] } } },
            }),
            Change::LimitNodeDeletion if location.version() == "v1beta1" => {
                json!({ "spec": { "nodeDeletionTimeout": "10s" } })
            }
            Change::LimitNodeDeletion => {
                json!({ "spec": { "deletion": { "nodeDeletionTimeoutSeconds": 10 } } })
            }
        };
        patch["metadata"]["uid"] = json!(object.uid);
        patch["metadata"]["resourceVersion"] = json!(object.resource_version);
        let patch = match change {
            Change::LiftGate(_) => Patch::Strategic(patch),
            _ => Patch::Merge(patch),
        };
        let collection = location.within(&object.namespace);
        // Of the answer, only the resourceVersion is read.
        let params = PatchParams::apply(FIELD_MANAGER);
        let request = collection.patch_metadata(&object.name, &params, &patch)?;
        let acts = Vec::from_iter(irreversible(object, change));
        match self.send_logged::<Value>(request, acts).await {
            // A patch that changes nothing must not pass for progress, or it is sent for ever.
            Ok(patched)
                if patched["metadata"]["resourceVersion"] == object.resource_version
                    && !matches!(change, Change::Release(_)) =>
            {
                Ok(Written::Stale)
            }
            answer => outcome(answer),
        }
    }

    pub(crate) async fn delete(
        &self,
        object: &Object,
        grace_period_seconds: Option<u32>,
    ) -> Result<Written, KubeError> {
        let params = DeleteParams {
            grace_period_seconds,
            preconditions: Some(Preconditions {
                uid: Some(object.uid.clone()),
                // A HostedCluster may have been protected or paused since it was read.
                resource_version: (object.layer() == Layer::HostedCluster)
                    .then(|| object.resource_version.clone()),
            }),
            ..DeleteParams::background()
        };
        let location = self.catalog.require(&object.kind)?;
        let collection = location.within(&object.namespace);
        let deleted = self.send_deletion(&collection, &object.name, &params, deletion_of(object));
        outcome(deleted.await)
    }

    /// The subresource replaces the metadata too, so it needs the whole object.
    async fn finalize(&self, namespace: &Object, kept: &[String]) -> Result<Written, KubeError> {
        let (name, uid) = (&namespace.name, &namespace.uid);
        let collection = self.catalog.require(&Kind::NAMESPACE)?.within("");
        let request = collection.get(name, &GetParams::default())?;
        let mut whole = match self.send::<Value>(request).await {
            Ok(whole) if whole["metadata"]["uid"] == *uid && whole["spec"].is_object() => whole,
            Ok(_) | Err(KubeError::NotFound(_)) => return Ok(Written::Stale),
            Err(error) => return Err(error),
        };
        let Spec::Namespace { finalizers, .. } = &namespace.spec else {
            return Ok(Written::Stale);
        };
        let remaining = json!(remaining(&whole["spec"]["finalizers"], finalizers, kept));
        whole["spec"]["finalizers"] = remaining;
        let body = whole.to_string().into_bytes();
        let request = collection.replace_subresource("finalize", name, &post_params(), body)?;
        let cleared = finalizers.iter().filter(|it| !kept.contains(it));
        let cleared = Vec::from_iter(cleared.map(String::as_str)).join(", ");
        let proof = "every kind was listed in it, and nothing was found";
        let act = act_on(namespace, "finalizeNamespace", &cleared, proof);
        outcome(self.send_logged::<IgnoredAny>(request, vec![act]).await)
    }

    pub(crate) async fn create_namespace(
        &self,
        name: &str,
        labels: Value,
    ) -> Result<Written, KubeError> {
        let namespace = json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name, "labels": labels } });
        let collection = self.catalog.require(&Kind::NAMESPACE)?.within("");
        let request = collection.create(&post_params(), namespace.to_string().into_bytes())?;
        outcome(self.send::<IgnoredAny>(request).await)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_object_of_no_known_version_is_not_written() {
        let refuse = |_| async { Err::<http::Response<kube::client::Body>, _>("it was asked") };
        let client = kube::Client::new(tower::service_fn(refuse), "default");
        let machine = json!({"metadata": {"namespace": "n", "name": "m", "uid": "1"}});
        let machine = Object::of_kind(Kind::MACHINE, &machine).unwrap();
        let kube = Kube::over(client, "a test");
        let written = kube.write(&machine, &Change::LimitNodeDeletion).await;
        assert_eq!(written.unwrap(), Written::Stale);
    }

    #[test]
    fn finalizing_neither_drops_a_new_finalizer_nor_brings_back_a_released_one() {
        let seen = ["kubernetes", "a.io/stays", "a.io/released"].map(str::to_owned);
        let now = json!(["kubernetes", "a.io/stays", "a.io/new"]);
        let left = remaining(&now, &seen, &seen[1..]);
        assert_eq!(left, ["a.io/stays", "a.io/new"]);
    }
}
