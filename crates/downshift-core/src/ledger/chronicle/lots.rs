//! A receipt's items: all are counted, and a few are named.
//!
//! Each item has a short digest, by which a later run knows it without its id.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Chapter;
use crate::ledger::REASON_LIMIT;
use crate::text::cut;

pub(super) const MOST_IDS: usize = 100;
/// For one type. A cloud's error often names its resource, so that no two are alike.
const MOST_REASONS: usize = 3;
const MOST_FINALIZERS: usize = 20;
const OTHER_REASONS: &str = "other reasons";
const OTHER_FINALIZERS: &str = "other finalizers";

/// 36 bits: among 2,500 items, two share one in one receipt of 20,000; among 15,000, in one of 600.
pub(super) type Digest = [u8; 6];

pub(super) fn digest(id: &str) -> Digest {
    const LETTERS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let hash = Uuid::new_v5(&Uuid::NAMESPACE_URL, id.to_lowercase().as_bytes());
    std::array::from_fn(|at| LETTERS[usize::from(hash.as_bytes()[at] % 64)])
}

/// In the order in which they are shown and named.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Disposal {
    /// A third party's finalizer or hook was removed.
    Forced,
    /// Dropped from the ledger by the user.
    Forgotten,
    /// Open in the ledger.
    Left,
    Kept,
    Deleted,
    DeletedWithGroup,
    /// Not there, and no run saw its own deletion of it end. It may never have existed.
    Absent,
}

impl Disposal {
    /// Runs write in any order, and a later one finds absent what an earlier one deleted.
    fn gives_way_to(self, later: Self) -> bool {
        use Disposal::*;
        match (self, later) {
            (Forced | Deleted, _) => false,
            (DeletedWithGroup, _) => later == Deleted,
            (Absent | Forgotten, Absent | Kept) => false,
            _ => self != later,
        }
    }
}

/// Items of one type that met one fate for one reason.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Lot {
    pub fate: Disposal,
    /// For `Forced`, the finalizer.
    #[serde(rename = "type")]
    pub noun: String,
    pub count: usize,
    #[serde(rename = "data", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_data: bool,
    /// The proof of ownership for `Deleted`, and otherwise the reason.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub why: String,
    /// Perhaps not all. For `Forced`, the objects.
    pub ids: Vec<String>,
    /// One for each item, those of `ids` first.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) digests: String,
}

impl Lot {
    pub(super) fn adds_up(&self) -> bool {
        let (digests, rest) = self
            .digests
            .as_bytes()
            .as_chunks::<{ size_of::<Digest>() }>();
        self.digests.is_ascii()
            && rest.is_empty()
            && digests.len() == self.count
            && self.ids.len() <= self.count
    }

    fn items(&self) -> impl Iterator<Item = (Digest, Item)> {
        let digests: &[Digest] = self.digests.as_bytes().as_chunks().0;
        digests.iter().enumerate().map(|(at, digest)| {
            let item = Item {
                is_data: self.is_data,
                id: self.ids.get(at).cloned(),
                ..Item::new(self.fate, &self.noun, &self.why)
            };
            (*digest, item)
        })
    }
}

#[derive(Debug, Clone)]
pub(super) struct Item {
    pub fate: Disposal,
    pub noun: String,
    pub why: String,
    pub is_data: bool,
    pub id: Option<String>,
}

impl Item {
    pub fn new(fate: Disposal, noun: &str, why: &str) -> Self {
        let why = match fate {
            Disposal::Deleted => why.into(),
            _ => cut(why, REASON_LIMIT),
        };
        Self {
            fate,
            noun: cut(noun, REASON_LIMIT).into_owned(),
            why: why.into_owned(),
            is_data: false,
            id: None,
        }
    }

    /// Returns whether its fate has changed.
    pub fn update(&mut self, later: &Self) -> bool {
        let has_moved = self.fate.gives_way_to(later.fate);
        if has_moved || (self.fate, later.fate) == (Disposal::Left, Disposal::Left) {
            (self.fate, self.why) = (later.fate, later.why.clone());
        }
        self.is_data |= later.is_data;
        self.id = later.id.clone().or(self.id.take());
        has_moved
    }
}

/// Returns whether any item is new, or has met another fate. A new reason for a leak is not that.
pub(super) fn merge(lots: &mut Vec<Lot>, chapter: &Chapter) -> bool {
    let mut items: HashMap<_, _> = lots.iter().flat_map(Lot::items).collect();
    let before = items.len();
    if chapter.knows_what_is_left {
        items.retain(|key, it| it.fate != Disposal::Left || chapter.items.contains_key(key));
    }
    let mut has_moved = items.len() < before;
    for (key, later) in &chapter.items {
        has_moved |= match items.get_mut(key) {
            Some(known) => known.update(later),
            None => items.insert(*key, later.clone()).is_none(),
        };
    }
    *lots = gather(items);
    ration_ids(lots);
    has_moved
}

/// `word` if it is among the first `most` to come, or else `otherwise`.
fn one_of(seen: &mut HashSet<String>, most: usize, word: String, otherwise: &str) -> String {
    if word != otherwise && seen.len() < most {
        seen.insert(word.clone());
    }
    match seen.contains(&word) {
        true => word,
        false => otherwise.to_owned(),
    }
}

fn gather(items: HashMap<Digest, Item>) -> Vec<Lot> {
    let mut items = Vec::from_iter(items);
    items.sort_by_cached_key(|(key, it)| (it.id.is_none(), it.id.clone(), *key));
    let (mut finalizers, mut reasons) = (HashSet::new(), HashMap::new());
    let mut lots = BTreeMap::new();
    for (key, item) in items {
        let (fate, is_data, mut noun, mut why) = (item.fate, item.is_data, item.noun, item.why);
        if fate == Disposal::Forced {
            noun = one_of(&mut finalizers, MOST_FINALIZERS, noun, OTHER_FINALIZERS);
        } else if fate != Disposal::Deleted {
            let seen = reasons.entry((fate, noun.clone())).or_default();
            why = one_of(seen, MOST_REASONS, why, OTHER_REASONS);
        }
        let lot = lots.entry((fate, !is_data, noun.clone(), why.clone()));
        let lot = lot.or_insert_with(|| Lot {
            fate,
            noun,
            count: 0,
            is_data,
            why,
            ids: Vec::new(),
            digests: String::new(),
        });
        lot.count += 1;
        lot.ids.extend(item.id);
        lot.digests.extend(key.map(char::from));
    }
    lots.into_values().collect()
}

/// Third parties' finalizers and data are named first. Then the lots take turns, so that a cluster's
/// three groups are not crowded out by its 500 machines.
fn ration_ids(lots: &mut [Lot]) {
    let mut claims = Vec::new();
    for (place, lot) in lots.iter().enumerate() {
        let class = match lot.fate {
            Disposal::Forced => 0,
            _ if lot.is_data => 0,
            Disposal::Absent => 2,
            _ => 1,
        };
        claims.extend((0..lot.ids.len().min(MOST_IDS)).map(|turn| (class, turn, place)));
    }
    claims.sort_unstable();
    claims.truncate(MOST_IDS);
    for (place, lot) in lots.iter_mut().enumerate() {
        (lot.ids).truncate(claims.iter().filter(|it| it.2 == place).count());
    }
}
