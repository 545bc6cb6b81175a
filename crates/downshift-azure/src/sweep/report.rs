//! What a phase did, item by item.

use std::collections::BTreeMap;

use downshift_core::azure::sweep::{Keep, Record};
use downshift_core::azure::{ArmId, types};
use downshift_core::cloud::Contents;
use downshift_core::resource::Resource;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Phase {
    pub started: Timestamp,
    pub ended: Timestamp,
    pub ending: Ending,
    /// The candidates. Whatever matches no pattern is left out.
    pub items: Vec<Item>,
}

impl Phase {
    /// Whether everything that should be gone is confirmed gone, or in a dry run would be tried.
    pub fn succeeded(&self) -> bool {
        let is_left = |item: &Item| matches!(item.outcome, Outcome::Left { .. });
        matches!(self.ending, Ending::Finished | Ending::Skipped { .. })
            && !self.items.iter().any(is_left)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "state")]
pub enum Ending {
    Finished,
    Skipped {
        why: String,
    },
    /// Evidence was missing or not credible, and nothing was deleted on its basis.
    FailedClosed {
        why: String,
    },
    OutOfTime,
    Cancelled,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum ItemKind {
    Group,
    RoleAssignment,
    PrivateLinkService,
    Record,
}

impl ItemKind {
    /// What a sweep proves before it deletes one.
    pub fn grounds(self) -> &'static str {
        match self {
            Self::Group => Resource::ORPHANED_GROUP,
            Self::RoleAssignment => {
                "no HostedCluster needs it, and its name is derived from the infraID of an orphaned group"
            }
            Self::PrivateLinkService => super::services::ORPHANED,
            Self::Record => super::dns::ORPHANED,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Item {
    pub kind: ItemKind,
    pub id: String,
    /// Short and printable, such as `CNAME api-demo.example.com`.
    pub name: String,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// Of a group.
    #[serde(skip)]
    pub contents: Contents,
    /// Both are set only where a deletion was attempted; `ended` only if we saw it end.
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome")]
pub enum Outcome {
    /// Confirmed absent.
    Deleted,
    WouldDelete,
    Kept {
        reason: Keep,
    },
    /// Should be gone, and is not known to be.
    Left {
        error: String,
    },
}

impl Outcome {
    pub(super) fn left(error: impl ToString) -> Self {
        Self::Left {
            error: error.to_string(),
        }
    }
}

impl From<Keep> for Outcome {
    fn from(reason: Keep) -> Self {
        match reason {
            Keep::Unverified { .. } => Self::left(reason),
            reason => Self::Kept { reason },
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Progress<'a> {
    /// It is to be deleted, when its turn comes.
    Queued(&'a Item),
    Started(&'a Item),
    /// It has an outcome. One that is `Left` may yet be started again.
    Settled(&'a Item),
}

impl Item {
    pub(super) fn resource(id: &ArmId) -> Self {
        let kind = match id {
            _ if id.is_group() => ItemKind::Group,
            _ if id.is_a(types::PRIVATE_LINK_SERVICE) => ItemKind::PrivateLinkService,
            _ => ItemKind::RoleAssignment,
        };
        Self::new(kind, id.to_string(), id.name().into())
    }

    pub(super) fn record(zone: &ArmId, record: &Record) -> Self {
        let Record {
            name, record_type, ..
        } = record;
        let (name, record_type) = (name.escape_debug(), record_type.escape_debug());
        let id = format!("{zone}/{record_type}/{name}");
        Self::new(
            ItemKind::Record,
            id,
            format!("{record_type} {name}.{}", zone.name()),
        )
    }

    fn new(kind: ItemKind, id: String, name: String) -> Self {
        let outcome = Outcome::left("the phase ended before its turn");
        Self {
            kind,
            id,
            name,
            outcome,
            contents: Contents::default(),
            started: None,
            ended: None,
        }
    }
}

/// Holds each item's latest state, so that the report is true wherever the work is dropped.
pub(super) struct Log<'a> {
    started: Timestamp,
    items: Mutex<BTreeMap<String, Item>>,
    notify: &'a (dyn Fn(Progress<'_>) + Sync),
}

impl<'a> Log<'a> {
    pub fn new(notify: &'a (dyn Fn(Progress<'_>) + Sync)) -> Self {
        Self {
            started: Timestamp::now(),
            items: Mutex::default(),
            notify,
        }
    }

    pub fn queue(&self, item: Item) {
        let mut items = self.items.lock();
        items.entry(item.id.to_lowercase()).or_insert_with(|| {
            (self.notify)(Progress::Queued(&item));
            item
        });
    }

    pub fn start(&self, item: Item) {
        let mut items = self.items.lock();
        let item = items.entry(item.id.to_lowercase()).or_insert(item);
        item.outcome = Outcome::left("its deletion was begun but not confirmed");
        item.started.get_or_insert_with(Timestamp::now);
        item.ended = None;
        (self.notify)(Progress::Started(item));
    }

    pub fn settle(&self, item: Item, outcome: Outcome) {
        let mut items = self.items.lock();
        let item = items.entry(item.id.to_lowercase()).or_insert(item);
        item.outcome = outcome;
        item.ended = item.started.map(|_| Timestamp::now());
        (self.notify)(Progress::Settled(item));
    }

    pub fn skip(self, why: &str) -> Phase {
        self.finish(Ending::Skipped { why: why.into() })
    }

    pub fn finish(self, ending: Ending) -> Phase {
        Phase {
            started: self.started,
            ended: Timestamp::now(),
            ending,
            items: self.items.into_inner().into_values().collect(),
        }
    }
}
