//! Finds the names that share a key with a given name.
//!
//! Two names are tied when either contains a key of the other. So a name protects even if no
//! pattern was written for it, and even if the key pattern reads it differently.

use std::collections::{BTreeSet, HashMap};

use super::{Keep, Owner, Patterns};

pub(super) struct Ties<'a, T> {
    patterns: &'a Patterns,
    /// Each name in lower case, with whatever it names.
    names: Vec<(String, T)>,
    /// Every suffix of every name as (name, offset), sorted, so that a substring is a binary search.
    suffixes: Vec<(usize, usize)>,
    by_key: HashMap<String, Vec<T>>,
    key_lengths: BTreeSet<usize>,
}

impl<'a, T: Copy> Ties<'a, T> {
    pub fn new<'n>(patterns: &'a Patterns, names: impl Iterator<Item = (&'n str, T)>) -> Self {
        let names = Vec::from_iter(names.map(|(name, named)| (name.to_lowercase(), named)));
        let mut by_key = HashMap::<_, Vec<_>>::new();
        let mut suffixes = Vec::new();
        for (position, (name, named)) in names.iter().enumerate() {
            suffixes.extend(name.char_indices().map(|(offset, _)| (position, offset)));
            for key in patterns.keys(name) {
                by_key.entry(key.to_owned()).or_default().push(*named);
            }
        }
        suffixes.sort_unstable_by_key(|&(position, offset)| &names[position].0[offset..]);
        Self {
            patterns,
            key_lengths: by_key.keys().map(String::len).collect(),
            names,
            suffixes,
            by_key,
        }
    }

    /// What is tied to `name`, which is in lower case. It may repeat.
    pub fn of<'s>(&'s self, name: &'s str) -> impl Iterator<Item = T> {
        let with_their_key_in_it = self.key_lengths.iter().flat_map(move |length| {
            (0..name.len()).filter_map(move |at| self.by_key.get(name.get(at..at + length)?))
        });
        let with_its_key = self
            .patterns
            .keys(name)
            .flat_map(|key| self.containing(key));
        with_its_key.chain(with_their_key_in_it.flatten().copied())
    }

    fn containing<'s>(&'s self, key: &'s str) -> impl Iterator<Item = T> {
        let text = |&(position, offset): &(usize, usize)| &self.names[position].0[offset..];
        let first = self.suffixes.partition_point(|suffix| text(suffix) < key);
        self.suffixes[first..]
            .iter()
            .take_while(move |suffix| text(suffix).starts_with(key))
            .map(|&(position, _)| self.names[position].1)
    }
}

impl<'a> Ties<'a, &'a Owner> {
    pub fn of_clusters(patterns: &'a Patterns, clusters: &'a [Owner]) -> Self {
        let names = |cluster: &'a Owner| cluster.names().map(|name| (name, cluster));
        Self::new(patterns, clusters.iter().flat_map(names))
    }

    pub fn keep(&self, name: &str) -> Option<Keep> {
        let cluster = self.of(name).next()?.label();
        Some(Keep::SharesKeyWithCluster { cluster })
    }
}
