//! The counts that the text, the JSON and the page all show.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use downshift_core::resource::CloudId;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::json;

use super::{Command, Report, Status};
use crate::engine::{Ending, Preview};

/// To go or gone, kept, and neither.
pub type Counts = [usize; 3];

pub struct Totals {
    pub columns: [&'static str; 3],
    /// By what became, or would become, of each.
    pub clusters: BTreeMap<&'static str, usize>,
    /// The most numerous first.
    pub by_type: Vec<(Cow<'static, str>, Counts)>,
}

impl Totals {
    pub fn sum(&self) -> Counts {
        [0, 1, 2].map(|column| self.by_type.iter().map(|(_, it)| it[column]).sum())
    }

    fn named(&self, counts: Counts) -> BTreeMap<&'static str, usize> {
        self.columns.into_iter().zip(counts).collect()
    }
}

impl Serialize for Totals {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let by_type = self
            .by_type
            .iter()
            .map(|(noun, it)| (noun, self.named(*it)));
        let clusters =
            json!({ "total": self.clusters.values().sum::<usize>(), "byResult": self.clusters });
        let mut map = serializer.serialize_map(Some(3))?;
        map.serialize_entry("clusters", &clusters)?;
        map.serialize_entry("resources", &self.named(self.sum()))?;
        map.serialize_entry("byType", &BTreeMap::from_iter(by_type))?;
        map.end()
    }
}

impl Report {
    pub(super) fn prospect_of(&self, preview: &Preview) -> &'static str {
        match self.command {
            _ if preview.skipped.is_some() => Ending::Skipped.words(),
            _ if preview.stops_at.is_some() => "would stop",
            Command::Unstick => "to finish",
            Command::UnstickCopy | Command::DestroyCopy => "to remove",
            _ => "to destroy",
        }
    }

    /// Each resource's column. A later phase has the last word, and nothing undoes a deletion.
    fn results(&self) -> HashMap<CloudId, usize> {
        const DELETED: usize = 0;
        let mut columns = HashMap::new();
        let mut note = |id: CloudId, column: Option<usize>| match (columns.get(&id), column) {
            (Some(&DELETED), _) => {}
            (_, Some(column)) => drop(columns.insert(id, column)),
            (_, None) => drop(columns.remove(&id)),
        };
        for outcome in self.clusters.outcomes() {
            let deleted = outcome.deleted.iter().chain(&outcome.deleted_with_groups);
            deleted.for_each(|it| note(it.clone(), Some(DELETED)));
            (outcome.kept.iter()).for_each(|it| note(it.resource.clone(), Some(1)));
            (outcome.left.iter()).for_each(|it| note(it.resource.clone(), Some(2)));
        }
        for item in self.items() {
            let column = match item.outcome {
                Status::Deleted => Some(DELETED),
                Status::Kept => Some(1),
                Status::Left => Some(2),
                Status::Absent | Status::WouldDelete => None,
            };
            note(CloudId::parse(&item.resource), column);
            (item.contents.iter()).for_each(|it| note(it.clone(), column));
        }
        columns
    }

    pub fn totals(&self) -> Totals {
        let mut by_type = BTreeMap::<_, Counts>::new();
        let mut count = |noun, column: usize| by_type.entry(noun).or_default()[column] += 1;
        let columns = if self.dry_run {
            (self.planned().into_iter()).for_each(|it| count(it.noun, it.fate as usize));
            ["delete", "keep", "unverified"]
        } else {
            (self.results().into_iter()).for_each(|(id, column)| count(id.noun(), column));
            ["deleted", "kept", "left"]
        };
        let mut by_type = Vec::from_iter(by_type);
        by_type.sort_by_key(|(_, counts)| std::cmp::Reverse(*counts));

        let ran = self.clusters.outcomes().iter().map(|it| it.result.words());
        let planned = self
            .clusters
            .previews()
            .iter()
            .map(|it| self.prospect_of(it));
        let mut clusters = BTreeMap::new();
        for words in ran.chain(planned) {
            *clusters.entry(words).or_default() += 1;
        }
        Totals {
            columns,
            clusters,
            by_type,
        }
    }
}

/// Such as `2 VMs, 1 disk`, the most numerous first.
pub fn by_noun<'a>(nouns: impl IntoIterator<Item = Cow<'a, str>>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for noun in nouns {
        *counts.entry(noun).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, n)| std::cmp::Reverse(*n));
    Vec::from_iter(counts.iter().map(|(noun, n)| counted(*n, noun))).join(", ")
}

pub fn counted(n: usize, noun: &str) -> String {
    match noun.strip_suffix("ty") {
        _ if n == 1 || noun.ends_with('s') => format!("{n} {noun}"),
        _ if noun == "other" => format!("{n} {noun}"),
        Some(stem) => format!("{n} {stem}ties"),
        None if noun.ends_with("ch") => format!("{n} {noun}es"),
        None => format!("{n} {noun}s"),
    }
}
