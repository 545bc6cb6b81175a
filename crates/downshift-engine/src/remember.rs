//! Keeps a hold or a protection in the ledger, which outlasts the objects that show it.

use downshift_core::hold::{Held, HoldKind};
use downshift_core::ledger::Record;
use downshift_core::plan::Refusal;
use downshift_core::view::View;
use downshift_kube::{ApiServer, KubeError, Page};

use crate::Engine;

impl<K: ApiServer> Engine<K> {
    /// Writes down why a cluster is left alone, while that can still be seen: the evidence goes with its
    /// objects, and its entries would then pass for leaks.
    pub async fn remember(&self, view: &View<'_>, refusal: &Refusal) -> Result<(), KubeError> {
        let page = self.ledger.page(view.cluster);
        page.reload().await?;
        let has_record = page.receipt().await.is_some();
        // Once such a copy has been stripped by hand, a sweep would take what the other one runs on.
        let is_copy = |held: &Held| {
            use HoldKind::{Inherited, Migration, Restore};
            matches!(held.note.kind, Inherited | Migration | Restore)
        };
        match refusal {
            Refusal::Held(held) if has_record || !view.is_live() || is_copy(held) => {
                self.write_hold(&page, view, held).await
            }
            Refusal::Protected if has_record => page
                .update(&self.blank(view), |record| record.protected = true)
                .await
                .map(drop),
            _ => Ok(()),
        }
    }

    /// The same even for a live cluster, which may be stripped by hand and never be seen deleting.
    pub async fn remember_hold(&self, view: &View<'_>, held: &Held) -> Result<(), KubeError> {
        let page = self.ledger.page(view.cluster);
        page.reload().await?;
        self.write_hold(&page, view, held).await
    }

    /// For a live cluster. The run of a deleting one does this as it writes the ledger.
    pub async fn forget_lifted_hold(&self, page: &Page, view: &View<'_>) -> Result<(), KubeError> {
        let edit = |record: &mut Record| {
            record.held = record.standing_hold(view).is_some();
            record.drop_lifted_hold(view, self.now());
        };
        page.update(&self.blank(view), edit).await?;
        page.discard_if_spent().await
    }

    async fn write_hold(&self, page: &Page, view: &View<'_>, held: &Held) -> Result<(), KubeError> {
        let began = view.hosted_cluster.and_then(|it| it.deleting_since);
        let edit = |record: &mut Record| {
            record.note_hold(&held.note);
            record.deleting_since = began.unwrap_or(record.deleting_since);
        };
        page.update(&self.blank(view), edit).await.map(drop)
    }

    fn blank(&self, view: &View) -> Record {
        let since = view.deleting_since().unwrap_or_else(|| self.now());
        Record::open(view.cluster.clone(), since)
    }
}
