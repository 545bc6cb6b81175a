//! The API server, as one process meets it.

use std::sync::Arc;

use downshift_core::model::{
    Finalizer, Identity, Inventory, Kind, Layer, Object, Scan, Spec, names,
};
use downshift_core::plan::Change;
use downshift_kube::{ApiServer, KubeError, Source, Written};
use tokio::time::Instant;

use super::Process;
use crate::auditor;
use crate::scenario::Sabotage;
use crate::world::{State, blank};

impl Process {
    fn apply(&self, state: &mut State, read: &Object, change: &Change) -> Written {
        // The preconditions that the real adapter sends.
        let needs_version = match change {
            Change::Delete | Change::DeleteNow => read.layer() == Layer::HostedCluster,
            Change::FinalizeNamespace(..) => false,
            _ => true,
        };
        let current = state.store.current(read).filter(|current| {
            current.uid == read.uid
                && (!needs_version || current.resource_version == read.resource_version)
        });
        let Some(object) = current.cloned() else {
            state.count("stale writes refused");
            return Written::Stale;
        };
        self.note(state, format_args!("writes {object}: {change:?}"));
        auditor::writing(self, state, &object, change);
        let now = self.world.now();
        state.store.update(&object, |object| match change {
            Change::Delete | Change::DeleteNow => _ = object.deleting_since.get_or_insert(now),
            Change::Release(release) => object
                .finalizers
                .retain(|it| it.name != release.finalizer()),
            Change::FinalizeNamespace(_, kept) => {
                object.spec = Spec::Namespace {
                    phase: String::new(),
                    finalizers: kept.clone(),
                };
            }
            Change::Annotate(pairs) => {
                let pairs = pairs
                    .iter()
                    .map(|(key, value)| (key.to_string(), value.to_string()));
                object.annotations.extend(pairs);
            }
            Change::RemoveAnnotation(key) => object.annotations.retain(|(other, _)| other != key),
            Change::AddFinalizer(name) => {
                object.finalizers.push(Finalizer {
                    name: name.to_string(),
                    manager: None,
                });
            }
            Change::UnpauseCluster => object.spec = Spec::CapiCluster { paused: false },
            Change::LiftGate(at) => {
                object
                    .annotations
                    .push((names::GATE_LIFTED_AT.to_owned(), at.to_string()));
                if let Spec::Deployment(spec) = &mut object.spec {
                    spec.gated = false;
                }
            }
            Change::ScaleUp | Change::LimitNodeDeletion => {}
            // `write` takes it apart.
            Change::DeleteUnguarded(_) => {}
            // Only a handover makes these, and that needs a real API server.
            Change::DeleteBlank | Change::ScaleDown | Change::Pause => {}
        });
        Written::Applied
    }

    /// Deletes objects that the simulation does not keep.
    async fn task(&self) -> Result<(), KubeError> {
        self.request(true, |_| Ok(())).await
    }
}

impl ApiServer for Process {
    async fn look_up(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Object>, KubeError> {
        let home = if namespace.is_empty() {
            name
        } else {
            namespace
        };
        if *kind == Kind::HOSTED_CLUSTER {
            self.looked_up
                .lock()
                .insert(name.to_owned(), Instant::now());
        }
        let get = |state: &mut State| {
            Ok(state
                .store
                .objects
                .get(kind, home, name)
                .map(|it| Object::clone(it)))
        };
        self.request(false, get).await
    }

    async fn list_all(&self, source: &Source, namespace: &str) -> Result<Vec<Object>, KubeError> {
        let list = |state: &mut State| {
            let objects = state
                .store
                .objects
                .layer(namespace, source.kind.layer)
                .iter();
            Ok(objects
                .filter(|it| source.feeds(it))
                .map(|it| Object::clone(it))
                .collect())
        };
        self.request(false, list).await
    }

    async fn all_hosted_clusters(&self) -> Result<Vec<Object>, KubeError> {
        let list = |state: &mut State| {
            Ok(state
                .store
                .objects
                .all_of(Layer::HostedCluster)
                .map(|it| Object::clone(it))
                .collect())
        };
        self.request(false, list).await
    }

    async fn scan(&self, inventory: &mut Inventory, namespace: &str) {
        let listed = self.request(false, |state| {
            Ok(state.store.objects.within(namespace).to_vec())
        });
        let scan = match listed.await {
            Ok(_) if self.world.options.sabotage == Some(Sabotage::ScanIsBlind) => Scan::Complete,
            Ok(objects) => {
                for object in objects.into_iter().filter(|it| it.kind != Kind::NAMESPACE) {
                    if inventory
                        .get(&object.kind, namespace, &object.name)
                        .is_none()
                    {
                        inventory.insert(object);
                    }
                }
                Scan::Complete
            }
            Err(error) => Scan::Incomplete(error.to_string()),
        };
        inventory.set_scan(namespace, scan);
    }

    async fn write(&self, object: &Object, change: &Change) -> Result<Written, KubeError> {
        let Change::DeleteUnguarded(releases) = change else {
            let apply = |state: &mut State| Ok(self.apply(state, object, change));
            return self.request(true, apply).await;
        };
        // Each request is on condition that nothing came after the one before.
        let mut read = object.clone();
        let releases = releases.iter().cloned().map(Change::Release);
        for change in Vec::from_iter(releases.chain([Change::Delete])) {
            let apply = |state: &mut State| {
                let written = self.apply(state, &read, &change);
                Ok((written, state.store.current(&read).cloned()))
            };
            match self.request(true, apply).await? {
                (Written::Applied, Some(result)) => read = Object::clone(&result),
                (written, _) => return Ok(written),
            }
        }
        Ok(Written::Applied)
    }

    async fn recreate_control_plane_namespace(&self, name: &str) -> Result<Written, KubeError> {
        let create = |state: &mut State| {
            let namespace = blank(Kind::NAMESPACE, "", name);
            if state.store.current(&namespace).is_some() {
                return Ok(Written::Stale);
            }
            let owner = state.clusters.iter().position(|it| it.namespace == name);
            state.store.create(owner, namespace, self.world.now());
            Ok(Written::Applied)
        };
        self.request(true, create).await
    }

    async fn delete_cli_secrets(&self, _: &Identity) -> Result<(), KubeError> {
        self.task().await
    }

    async fn delete_operator_leftovers(
        &self,
        _: &Identity,
        _: &[Arc<Object>],
    ) -> Result<(), KubeError> {
        self.task().await
    }
}
