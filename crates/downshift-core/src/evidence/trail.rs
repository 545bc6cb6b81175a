//! Follows a blocked object to what it waits for, and collects what is said along the way.

use std::cmp::Reverse;
use std::collections::{HashSet, VecDeque};

use jiff::Timestamp;

use super::{Evidence, Quote, Symptom, Witness};
use crate::model::ObjectRef;

/// Bounds the work for each of a cluster's many blockers.
const MOST_VISITED: usize = 200;
const MOST_NEIGHBOURS: usize = 20;

#[derive(Debug, Default)]
pub struct Trail<'e> {
    /// The nearest first.
    pub witnesses: Vec<&'e Witness>,
    /// Those that explain the most first, then the nearest, then the latest. The stale come last.
    pub quotes: Vec<Quote>,
}

impl<'e> Trail<'e> {
    pub fn find(&self, kind: &str) -> Option<&'e Witness> {
        self.witnesses.iter().find(|it| it.id.kind == kind).copied()
    }

    pub fn shows(&self, symptom: Symptom) -> Option<&Quote> {
        self.current().find(|it| it.symptom == symptom)
    }

    /// The quotes on which a cause or its advice may rest.
    pub fn current(&self) -> impl Iterator<Item = &Quote> {
        self.quotes.iter().filter(|it| !it.is_stale)
    }

    /// Marks what was last said before `moment` as stale.
    pub fn stale_before(mut self, moment: Timestamp) -> Self {
        for quote in &mut self.quotes {
            quote.is_stale |= quote.was_last_said_before(moment);
        }
        self.quotes.sort_by_key(Quote::rank);
        self
    }
}

impl Evidence {
    /// What the object says, and what was said of it from `since` on, the latest first.
    fn about(&self, id: &ObjectRef, since: Option<Timestamp>) -> Vec<Quote> {
        let events = self.events.get(id).into_iter().flatten();
        let logged = self.logs.get(&(id.namespace.clone(), id.name.clone()));
        let is_its = |it: &&Quote| it.object.kind.is_empty() || it.object.kind == id.kind;
        // A controller has got past every error but its last.
        let logged = logged.into_iter().flatten().rfind(is_its);
        let is_recent = |it: &&Quote| it.time.is_none() || it.time >= since;
        let mut said = Vec::from_iter(events.chain(logged).filter(is_recent));
        said.sort_by_key(|it| Reverse(it.time));
        let own = self.witness(id).into_iter().flat_map(|it| &it.quotes);
        let all = Vec::from_iter(own.chain(said));
        let of_it = |it: &&Quote| {
            let mut quote = it.about(id);
            quote.is_stale = it.is_superseded(&all);
            quote
        };
        all.iter().map(of_it).collect()
    }

    pub fn trail(&self, start: &ObjectRef, since: Option<Timestamp>) -> Trail<'_> {
        let (mut trail, mut seen) = (Trail::default(), HashSet::from([start]));
        let mut queue = VecDeque::from([start]);
        while let Some(id) = queue.pop_front() {
            let witness = self.witness(id);
            trail.witnesses.extend(witness);
            trail.quotes.extend(self.about(id, since));
            let holders = self.held_up_by.get(id).into_iter().flatten();
            if let Some(pod) = holders.clone().find(|_| id.kind == "PersistentVolumeClaim") {
                let words = ["", &format!("it still mounts {id}")];
                let quote = Quote::new(pod, "spec.volumes".to_owned(), words, None);
                trail.quotes.push(quote.at_least(Symptom::Mounted));
            }
            let onwards = witness
                .into_iter()
                .flat_map(Witness::depends_on)
                .chain(holders);
            let room = MOST_VISITED.saturating_sub(seen.len());
            queue.extend(onwards.take(room).filter(|next| seen.insert(next)));
        }
        trail.quotes.sort_by_key(Quote::rank);
        trail
    }

    /// Refusals of other objects in the namespace, of a kind that would stop any work there.
    pub fn refusals_in(&self, namespace: &str, since: Option<Timestamp>) -> Vec<Quote> {
        let refused = self.refused.get(namespace).into_iter().flatten();
        let said = refused
            .take(MOST_NEIGHBOURS)
            .flat_map(|it| self.about(it, since));
        said.filter(|it| it.symptom.spreads() && !it.is_stale)
            .collect()
    }
}
