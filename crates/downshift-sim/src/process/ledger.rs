//! The ledger's ConfigMaps.

use async_trait::async_trait;
use downshift_core::ledger::{Chapter, Chronicle, Entry, Record};
use downshift_kube::{KubeError, Listing, Shelf, Stored};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::Process;
use crate::auditor;
use crate::scenario::Sabotage;
use crate::world::State;

impl Process {
    /// Replaces `old` with `new`, where `None` is no record.
    fn swap(
        &self,
        state: &mut State,
        name: &str,
        old: Option<&ObjectMeta>,
        new: Option<&Stored>,
    ) -> Result<(), KubeError> {
        if self.world.options.sabotage == Some(Sabotage::LedgerForgets) {
            return Ok(());
        }
        if state.ledger.get(name).map(|it| &it.1) != old {
            state.count("stale writes refused");
            return Err(KubeError::Conflict("the record has changed".to_owned()));
        }
        let old = match new {
            Some(new) => state.ledger.insert(name.to_owned(), new.clone()),
            None => state.ledger.remove(name),
        };
        let [old, new] = [old.as_ref(), new].map(|it| it.map(|it| &it.0));
        if self.world.options.trace {
            let told = |entry: &Entry| match entry.reason.as_str() {
                "" => entry.resource.label(),
                why => format!("{} ({why})", entry.resource.label()),
            };
            let open = new.map(|it| Vec::from_iter(it.open_entries().map(told)));
            self.note(state, format_args!("leaves open in the ledger: {open:?}"));
        }
        auditor::recorded(self, state, old, new);
        Ok(())
    }
}

#[async_trait]
impl Shelf for Process {
    async fn list(&self, only_held: bool) -> Result<Listing, KubeError> {
        let list = |state: &mut State| {
            let records = state.ledger.values().map(|(record, _)| record);
            Ok(Listing {
                records: records
                    .filter(|it| it.held || !only_held)
                    .cloned()
                    .collect(),
                unreadable: Vec::new(),
            })
        };
        self.request(false, list).await
    }

    async fn fetch(&self, name: &str) -> Result<Option<Stored>, KubeError> {
        self.request(false, |state| Ok(state.ledger.get(name).cloned()))
            .await
    }

    async fn store(
        &self,
        name: &str,
        record: Record,
        over: Option<&ObjectMeta>,
    ) -> Result<Stored, KubeError> {
        let store = |state: &mut State| {
            let version = ObjectMeta {
                resource_version: Some(state.rng.u64(..).to_string()),
                ..ObjectMeta::default()
            };
            let stored = (record, version);
            self.swap(state, name, over, Some(&stored)).map(|()| stored)
        };
        self.request(true, store).await
    }

    async fn remove(&self, name: &str, stored: &ObjectMeta) -> Result<(), KubeError> {
        self.request(true, |state| self.swap(state, name, Some(stored), None))
            .await
    }

    /// No decision reads a receipt, so none is kept. Its requests still take time, fail, and are
    /// moments at which to be killed.
    async fn fetch_chronicle(
        &self,
        _: &Chapter,
    ) -> Result<Option<(Chronicle, ObjectMeta)>, KubeError> {
        self.request(false, |_| Ok(None)).await
    }

    async fn store_chronicle(
        &self,
        _: &Chapter,
        _: &Chronicle,
        _: Option<&ObjectMeta>,
    ) -> Result<(), KubeError> {
        self.request(true, |_| Ok(())).await
    }

    async fn history(&self) -> Result<Vec<Result<Chronicle, KubeError>>, KubeError> {
        self.request(false, |_| Ok(Vec::new())).await
    }

    async fn prune_history(&self, _: Timestamp) -> Result<(), KubeError> {
        self.request(false, |_| Ok(())).await
    }
}
