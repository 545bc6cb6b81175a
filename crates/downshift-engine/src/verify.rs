//! Asks the cloud about a gone cluster's leaks, and deletes nothing.

use downshift_core::ledger::{Chapter, Conclusion};
use downshift_kube::{ApiServer, KubeError, Page};
use parking_lot::Mutex;

use crate::Engine;
use crate::settle::Settler;

impl<K: ApiServer> Engine<K> {
    /// Closes the entries that the cloud proves absent, and returns how many stay open.
    pub async fn verify_leaks(&self, page: &Page) -> Result<usize, KubeError> {
        let started = self.now();
        page.reload().await?;
        let Some(receipt) = page.receipt().await else {
            return Ok(0);
        };
        let record = receipt.record();
        let Ok(cloud) = self.clouds.of(&record.cluster) else {
            return Ok(record.open_entries().count());
        };
        let findings = Mutex::default();
        let settler = Settler {
            page: Some(page),
            ..Settler::new(self, &*cloud, record, &findings)
        };
        let open = record.open_entries().map(|entry| &entry.resource);
        let open = open.filter(|it| it.is_verifiable() && !it.is_infrastructure());
        settler.inspect(open.cloned().collect()).await;

        let findings = findings.into_inner();
        let receipt = page
            .update(&record.spent(), |it| it.apply(&findings))
            .await?;
        let mut chapter = Chapter::of(receipt.record(), started, self.now());
        chapter.finish(Conclusion::Gone);
        self.chronicle(&chapter).await;
        page.discard_if_spent().await?;
        Ok(receipt.record().open_entries().count())
    }
}
