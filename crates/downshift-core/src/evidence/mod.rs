//! What other objects, Events and logs say about a blocked object, of whatever kind.
//!
//! Evidence explains. No plan for a cluster reads it, so a wrong guess here deletes nothing. The one
//! remedy that does, in `above`, asks only whether a hook's pod is failing.

mod log;
mod owners;
mod quote;
#[cfg(test)]
mod tests;
mod trail;
mod witness;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

pub use self::quote::{Quote, Symptom};
pub use self::trail::Trail;
pub use self::witness::Witness;
use crate::above::Layers;
use crate::catalog::json::{items, time};
use crate::catalog::links;
use crate::model::{Kind, ObjectRef};

/// The latest different things that are kept of each object's Events, and of its log lines.
const KEPT_PER_OBJECT: usize = 6;
/// A log can name any number of objects.
const MOST_LOGGED_OBJECTS: usize = 100_000;
/// A controller that keeps failing says so again within this time: controller-runtime backs off to
/// 1000 s at most, and the spam filter for Events lets one through every five minutes.
const REPEATED_WITHIN: SignedDuration = SignedDuration::from_mins(25);

#[derive(Debug, Default)]
pub struct Evidence {
    witnesses: BTreeMap<ObjectRef, Witness>,
    /// For each object, the witnesses that it waits for.
    held_up_by: HashMap<ObjectRef, BTreeSet<ObjectRef>>,
    /// Workloads, by what a finalizer of theirs would be called.
    workloads: HashMap<String, BTreeSet<ObjectRef>>,
    events: HashMap<ObjectRef, Vec<Quote>>,
    /// By namespace and name, since a line need not give the kind.
    logs: HashMap<(String, String), Vec<Quote>>,
    /// For each namespace, the objects that are refused in a way that would stop their neighbours too.
    refused: HashMap<String, BTreeSet<ObjectRef>>,
    /// The objects above HostedClusters, and the pods of their hooks.
    pub above: Layers,
    /// The input does not say when it was saved, so silence in it proves nothing.
    pub is_undated: bool,
    /// The newest time in any object or log line.
    newest: Option<Timestamp>,
}

/// The last moment at which the object shows that it was written.
fn newest_in(object: &Value) -> Option<Timestamp> {
    const KEYS: [&str; 4] = [
        "time",
        "lastTransitionTime",
        "lastUpdateTime",
        "lastHeartbeatTime",
    ];
    let meta = &object["metadata"];
    let lists = [&meta["managedFields"], &object["status"]["conditions"]];
    let entries = lists.into_iter().flat_map(items);
    let own = [
        &meta["creationTimestamp"],
        &object["lastTimestamp"],
        &object["spec"]["renewTime"],
    ];
    let times = entries.flat_map(|it| KEYS.map(|key| &it[key])).chain(own);
    times.filter_map(time).max()
}

/// Keeps the latest of each text, and the latest texts.
fn remember(kept: &mut Vec<Quote>, quote: Quote) {
    let same = |it: &Quote| it.text == quote.text && it.object.kind == quote.object.kind;
    match kept.iter().position(same) {
        Some(at) if kept[at].time > quote.time => return,
        Some(at) => drop(kept.remove(at)),
        None => {}
    }
    kept.push(quote);
    kept.sort_by_key(|it| it.time);
    kept.drain(..kept.len().saturating_sub(KEPT_PER_OBJECT));
}

impl Evidence {
    /// Takes any object, and keeps the little that could explain something.
    pub fn add(&mut self, kind: &Kind, value: &Value) {
        self.above.add(kind, value);
        self.newest = self.newest.max(newest_in(value));
        if kind.name == "Event" {
            if let Some(quote) = Quote::of_event(value) {
                self.add_event(quote);
            }
        } else if let Some(witness) = Witness::read(kind, value) {
            self.admit(witness);
        }
    }

    /// Takes any line of the log of `pod`, and keeps it if it is an error about some object.
    pub fn add_log_line(&mut self, pod: &str, line: &str) {
        self.newest = self.newest.max(log::time_of(line));
        for quote in log::errors(pod, line) {
            self.add_logged(quote);
        }
    }

    pub fn absorb(&mut self, more: Self) {
        self.above.absorb(more.above);
        self.newest = self.newest.max(more.newest);
        more.witnesses.into_values().for_each(|it| self.admit(it));
        (more.events.into_values().flatten()).for_each(|it| self.add_event(it));
        (more.logs.into_values().flatten()).for_each(|it| self.add_logged(it));
    }

    /// An error that has not been repeated since this moment is taken to be over.
    pub fn stale_before(&self, now: Timestamp) -> Timestamp {
        let saved = self.newest.filter(|_| self.is_undated);
        let read = saved.map_or(now, |it| it.min(now));
        read.checked_sub(REPEATED_WITHIN).unwrap_or(Timestamp::MIN)
    }

    fn add_event(&mut self, quote: Quote) {
        self.newest = self.newest.max(quote.time);
        self.note_refusal(&quote);
        remember(self.events.entry(quote.object.clone()).or_default(), quote);
    }

    fn add_logged(&mut self, quote: Quote) {
        self.newest = self.newest.max(quote.time);
        let key = (quote.object.namespace.clone(), quote.object.name.clone());
        if self.logs.len() < MOST_LOGGED_OBJECTS || self.logs.contains_key(&key) {
            self.note_refusal(&quote);
            remember(self.logs.entry(key).or_default(), quote);
        }
    }

    fn note_refusal(&mut self, quote: &Quote) {
        if quote.symptom.spreads() {
            let namespace = self.refused.entry(quote.object.namespace.clone());
            namespace.or_default().insert(quote.object.clone());
        }
    }

    /// Of two copies of an object, the later write counts.
    fn admit(&mut self, witness: Witness) {
        let id = witness.id.clone();
        if (self.witnesses.get(&id)).is_some_and(|known| known.recency() > witness.recency()) {
            return;
        }
        for held in witness.holds_up() {
            self.held_up_by.entry(held).or_default().insert(id.clone());
        }
        if let Some(workload) = witness.workload() {
            for stem in owners::stems_of(&workload) {
                let alike = self.workloads.entry(stem).or_default();
                alike.insert(workload.clone());
            }
        }
        witness.quotes.iter().for_each(|it| self.note_refusal(it));
        self.witnesses.insert(id, witness);
    }

    pub fn witness(&self, id: &ObjectRef) -> Option<&Witness> {
        self.witnesses.get(id)
    }

    pub fn of_kind<'e>(&'e self, kind: &'e str) -> impl Iterator<Item = &'e Witness> {
        let first = ObjectRef::named(kind, "", "");
        let onwards = self.witnesses.range(first..).map(|(_, witness)| witness);
        onwards.take_while(move |it| it.id.kind == kind)
    }

    /// What troubled objects point at outside their namespace, and has not been added.
    pub fn unread(&self) -> BTreeSet<(Kind, ObjectRef)> {
        let pointing = self.witnesses.values().flat_map(Witness::depends_on);
        let unread = pointing.filter(|it| !self.witnesses.contains_key(it));
        let with_kind = |it: &ObjectRef| Some((links::outside_kind(&it.kind)?, it.clone()));
        unread.filter_map(with_kind).collect()
    }
}
