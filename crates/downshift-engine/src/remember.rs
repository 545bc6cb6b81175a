//! Keeps a hold or a mark in the ledger, which outlasts the objects that show it.

use downshift_core::ledger::Record;
use downshift_core::plan::Refusal;
use downshift_core::view::View;
use downshift_kube::{ApiServer, KubeError};

use crate::Engine;

impl<K: ApiServer> Engine<K> {
    /// Writes down why a cluster is left alone, while that can still be seen: the signs go with its
    /// objects, and its entries would then pass for leaks.
    pub async fn remember(&self, view: &View<'_>, refusal: &Refusal) -> Result<(), KubeError> {
        let page = self.ledger.page(view.cluster);
        page.reload().await?;
        let has_record = page.receipt().await.is_some();
        let blank = Record::open(
            view.cluster.clone(),
            view.deleting_since().unwrap_or_else(|| self.now()),
        );
        match refusal {
            Refusal::Held(_) if has_record || !view.is_live() => page
                .update(&blank, |record| record.held = true)
                .await
                .map(drop),
            Refusal::Protected if has_record => page
                .update(&blank, |record| record.protected = true)
                .await
                .map(drop),
            _ => Ok(()),
        }
    }
}
