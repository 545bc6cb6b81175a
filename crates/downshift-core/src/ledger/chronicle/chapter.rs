//! What one run has to add to a receipt.

use std::collections::HashMap;

use jiff::Timestamp;

use super::lots::{Digest, Disposal, Item, digest};
use super::{Conclusion, Obstruction};
use crate::diagnosis::Cause;
use crate::ledger::{Entry, REASON_LIMIT, REPORTED, Record};
use crate::model::{Identity, ObjectRef};
use crate::resource::{CloudId, Resource};
use crate::text::cut;

/// What the guest makes that holds data.
const DATA: [&str; 5] = ["disk", "volume", "snapshot", "storage account", "bucket"];
const LONGEST_ID: usize = 400;

#[derive(Debug, Clone)]
pub struct Chapter {
    pub cluster: Identity,
    pub deleting_since: Timestamp,
    pub started: Timestamp,
    pub ended: Timestamp,
    /// How far this run saw the deletion come. The items decide between gone and leaked.
    pub reached: Conclusion,
    pub forced: bool,
    pub(super) causes: Vec<Obstruction>,
    pub(super) items: HashMap<Digest, Item>,
    /// It has read the ledger, so what it does not name as left is so no longer.
    pub(super) knows_what_is_left: bool,
}

impl Chapter {
    pub fn new(cluster: &Identity, started: Timestamp, ended: Timestamp) -> Self {
        Self {
            cluster: cluster.clone(),
            deleting_since: started,
            started,
            ended,
            reached: Conclusion::Unfinished,
            forced: false,
            causes: Vec::new(),
            items: HashMap::new(),
            knows_what_is_left: false,
        }
    }

    /// With all that the record tells, which includes what earlier runs and controllers saw go.
    pub fn of(record: &Record, started: Timestamp, ended: Timestamp) -> Self {
        let mut chapter = Self::new(&record.cluster, started, ended);
        // Such a record is shared by many runs, and its closed entries may have been spared.
        if record.has_no_cluster() {
            chapter.reached = Conclusion::Swept;
            return chapter;
        }
        (chapter.deleting_since, chapter.knows_what_is_left) = (record.deleting_since, true);
        for entry in &record.entries {
            chapter.take_in(record, entry);
        }
        chapter
    }

    fn take_in(&mut self, record: &Record, entry: &Entry) {
        let (fate, why) = match entry.reason.as_str() {
            _ if entry.is_open() && record.is_withheld() => return,
            "" if entry.is_open() => (Disposal::Left, "the cloud has not been asked"),
            why if entry.is_open() => (Disposal::Left, why),
            why if entry.forgotten && record.handed_over => (Disposal::Kept, why),
            _ if entry.forgotten => (Disposal::Forgotten, ""),
            "" => (Disposal::Absent, "the cloud confirmed that it is not there"),
            REPORTED => (Disposal::Absent, REPORTED),
            why => (Disposal::Kept, why),
        };
        self.note_resource(&entry.resource, fate, why);
    }

    /// Notes that the cluster's last object has gone.
    pub fn finish(&mut self, conclusion: Conclusion) {
        if self.reached != Conclusion::Swept {
            self.reached = conclusion;
        }
    }

    pub fn blame(&mut self, cause: &Cause) {
        self.causes.push(Obstruction {
            code: cause.code.to_string(),
            detail: cut(&cause.detail, 2 * REASON_LIMIT).into_owned(),
        });
    }

    /// `why` is the proof for what was deleted, and otherwise the reason.
    pub fn note(&mut self, id: &CloudId, fate: Disposal, why: &str) {
        self.add(&id.to_string(), Item::new(fate, &id.noun(), why));
    }

    pub fn note_resource(&mut self, resource: &Resource, fate: Disposal, why: &str) {
        let noun = match resource.is_search() {
            // One that was made is told by what it found.
            true if !matches!(fate, Disposal::Left | Disposal::Forgotten) => return,
            true => "unfinished search".into(),
            false => resource.id.noun(),
        };
        let item = Item {
            is_data: resource.kind().is_guests && DATA.contains(&&*noun),
            ..Item::new(fate, &noun, why)
        };
        self.add(&resource.id.to_string(), item);
    }

    pub fn note_deleted(&mut self, resource: &Resource) {
        self.note_resource(resource, Disposal::Deleted, resource.grounds());
    }

    /// What deleted groups held, and the data among that.
    pub fn note_contents(&mut self, all: &[CloudId], data: &[CloudId]) {
        for (ids, is_data) in [(all, false), (data, true)] {
            for id in ids {
                let item = Item::new(Disposal::DeletedWithGroup, &id.noun(), "");
                self.add(&id.to_string(), Item { is_data, ..item });
            }
        }
    }

    /// A third party's finalizer or hook.
    pub fn note_stripped(&mut self, finalizer: &str, object: &ObjectRef) {
        let item = Item {
            id: Some(cut(&object.to_string(), LONGEST_ID).into_owned()),
            ..Item::new(Disposal::Forced, finalizer, "")
        };
        let key = format!("{finalizer} {} {object}", object.namespace);
        self.items.insert(digest(&key), item);
    }

    /// The ledger no longer protects what the cluster's other copy uses.
    pub fn note_forgotten_hold(&mut self) {
        let name = self.cluster.name.to_string();
        self.add(&name, Item::new(Disposal::Forgotten, "hold", ""));
    }

    fn add(&mut self, id: &str, mut item: Item) {
        item.id = Some(cut(id, LONGEST_ID).into_owned());
        let known = self.items.entry(digest(id)).or_insert_with(|| item.clone());
        known.update(&item);
    }

    pub fn has_deleted(&self) -> bool {
        self.items.values().any(|it| it.fate == Disposal::Deleted)
    }

    /// A run that only looked or waited has no part in a receipt, unless it saw the end.
    pub fn is_worth_telling(&self) -> bool {
        use Disposal::*;
        let is_deed = |it: &Item| matches!(it.fate, Deleted | Forced | Forgotten);
        self.forced
            || self.items.values().any(is_deed)
            || !matches!(self.reached, Conclusion::Unfinished | Conclusion::Swept)
    }
}
