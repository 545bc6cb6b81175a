//! The sweeps' record in the ledger: one for each subscription, shared by every run.
//!
//! It holds only what is being deleted or could not be. A subscription has at most 980 groups,
//! which with a role assignment each fill half of a record.

use std::collections::{HashMap, HashSet};

use downshift_core::cloud::Contents;
use downshift_core::ledger::{
    Chapter, Conclusion, Disposal, Entry, EntryState, REASON_LIMIT, Record,
};
use downshift_core::model::Identity;
use downshift_core::resource::{CloudId, INFRASTRUCTURE, Resource, Role};
use downshift_core::text;
use downshift_kube::{ApiServer, KubeError, Ledger, Page};
use jiff::Timestamp;

use crate::{Engine, Fate};

/// For what a sweep deletes besides groups.
const OWNERLESS: &str = "the sweep's rules tied it to a cluster that no longer exists";

pub struct SweptPage {
    page: Page,
    blank: Record,
}

impl SweptPage {
    pub fn new(ledger: &Ledger, nobody: Identity, now: Timestamp) -> Self {
        Self {
            page: ledger.page(&nobody),
            blank: Record::open(nobody, now),
        }
    }

    pub fn identity(&self) -> &Identity {
        &self.blank.cluster
    }

    pub async fn open(&self, resources: Vec<Resource>) -> Result<(), KubeError> {
        let ids: HashSet<_> = resources.iter().map(|resource| &resource.id).collect();
        // Another run may have closed an entry that our copy still has.
        self.page.reload().await?;
        let edit = |record: &mut Record| {
            let is_reopened = |entry: &Entry| ids.contains(&entry.resource.id);
            record.entries.retain(|entry| !is_reopened(entry));
            record.add(resources.clone());
            for entry in record.entries.iter_mut().filter(|entry| is_reopened(entry)) {
                entry.reason = "a sweep began to delete it".to_owned();
            }
            prune(record);
        };
        self.page.update(&self.blank, edit).await.map(drop)
    }

    pub async fn close(&self, ids: HashSet<CloudId>) -> Result<(), KubeError> {
        self.amend(|entry| {
            if ids.contains(&entry.resource.id) {
                entry.state = EntryState::Closed;
            }
        })
        .await
    }

    /// Takes in a phase's results, which also cover what earlier runs entered. A group that is kept
    /// after all is no leak, and nor is its cluster's role.
    pub async fn conclude(&self, fates: &HashMap<CloudId, Fate>) -> Result<(), KubeError> {
        let is_kept = |id: &CloudId| matches!(fates.get(id), Some(Fate::Kept(_)));
        self.amend(|entry| {
            let Resource {
                id, found_through, ..
            } = &entry.resource;
            if is_kept(id) || found_through.as_ref().is_some_and(is_kept) {
                entry.state = EntryState::Closed;
            } else if let Some(Fate::Left(error)) = fates.get(id) {
                entry.reason = text::cut(error, REASON_LIMIT).into_owned();
            }
        })
        .await
    }

    /// Adds to the day's receipt what a phase deleted, each with the data that went with it.
    pub async fn chronicle(
        &self,
        engine: &Engine<impl ApiServer>,
        started: Timestamp,
        deleted: Vec<(CloudId, Contents)>,
    ) {
        let mut chapter = Chapter::new(self.identity(), started, engine.now());
        chapter.reached = Conclusion::Swept;
        for (id, contents) in deleted {
            if id.is_group() {
                chapter.note_deleted(&Resource::new(id, Role::SWEPT_GROUP, INFRASTRUCTURE, None));
            } else {
                chapter.note(&id, Disposal::Deleted, OWNERLESS);
            }
            chapter.note_contents(&contents.all, &contents.data);
        }
        engine.chronicle(&chapter).await;
    }

    /// Edits the open entries, if there is a record.
    async fn amend(&self, edit: impl Fn(&mut Entry)) -> Result<(), KubeError> {
        self.page.reload().await?;
        let Some(receipt) = self.page.receipt().await else {
            return Ok(());
        };
        let edit = |record: &mut Record| {
            let open = record.entries.iter_mut().filter(|entry| entry.is_open());
            open.for_each(&edit);
            prune(record);
        };
        self.page.update(&receipt.record().spent(), edit).await?;
        self.page.discard_if_spent().await
    }
}

/// Drops the closed entries, except a group that an open role was found through. A record with
/// nothing open is left whole, so that it still shows as a sweep's until it is discarded.
fn prune(record: &mut Record) {
    let needed: HashSet<_> = (record.open_entries())
        .flat_map(|entry| (entry.resource.found_through.iter()).chain([&entry.resource.id]))
        .cloned()
        .collect();
    if !needed.is_empty() {
        (record.entries).retain(|entry| needed.contains(&entry.resource.id));
    }
}
