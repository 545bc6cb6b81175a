//! The clusters that the command line asks for.

use std::collections::BTreeSet;

use downshift_core::model::{Identity, Kind};
use downshift_core::view::{self, View};
use downshift_kube::LabelSelector;

use super::{ReadArgs, Reading};
use crate::args::{OutputArgs, keep_named, one_cluster};
use crate::exit::{Failure, Result};
use crate::ui;

const MOST_NAMED: usize = 5;

pub struct Choice<'a, O: clap::Args = OutputArgs> {
    args: &'a ReadArgs<O>,
    selector: Option<LabelSelector>,
}

impl<'a, O: clap::Args> Choice<'a, O> {
    pub fn new(args: &'a ReadArgs<O>) -> Result<Self> {
        let selector = args.scope.selector.as_deref().map(str::parse);
        let selector = selector.transpose().map_err(Failure::bad_input)?;
        Ok(Self { args, selector })
    }

    pub fn among(&self, reading: &Reading) -> Vec<Identity> {
        self.within(reading, self.args.scope.namespace.as_ref())
    }

    /// A hub has much that is no deletion, such as a cluster that is being created.
    fn is_telling(&self, reading: &Reading, leftover: &Identity) -> bool {
        let view = View::new(&reading.inventory, leftover);
        let above = reading.above(&view, reading.clock(&self.args.stall), &reading.evidence);
        above.is_busy() || !above.causes().is_empty()
    }

    fn within(&self, reading: &Reading, namespace: Option<&String>) -> Vec<Identity> {
        let (inventory, is_named) = (&reading.inventory, self.args.name.is_some());
        let mut clusters = view::clusters(inventory);
        let leftovers = reading.stacks.leftovers.iter();
        clusters.extend(
            leftovers
                .filter(|it| is_named || self.is_telling(reading, it))
                .cloned(),
        );
        clusters.retain(|Identity { name, .. }| {
            let is_selected = |selector: &LabelSelector| {
                let object = inventory.hosted_cluster(name);
                object.is_some_and(|object| selector.matches(&object.labels))
            };
            (namespace.is_none_or(|it| *it == name.namespace)
                || is_named && name.namespace.is_empty())
                && self.selector.as_ref().is_none_or(is_selected)
        });
        if let Some(word) = &self.args.name {
            let is_its = |it: &&Identity| reading.stacks.of(&it.name).answers_to(word);
            let by_the_hub = Vec::from_iter(clusters.iter().filter(is_its).cloned());
            keep_named(&mut clusters, word, inventory, |it| it);
            if clusters.is_empty() {
                return by_the_hub;
            }
        }
        clusters
    }

    /// Where the clusters are that `-n` left out.
    fn elsewhere(&self, readings: &[Reading]) -> Option<String> {
        let all = readings.iter().flat_map(|it| self.within(it, None));
        let namespaces = all.map(|it| it.name.namespace).filter(|it| !it.is_empty());
        let namespaces = BTreeSet::from_iter(namespaces);
        let named = Vec::from_iter(namespaces.iter().take(MOST_NAMED).map(String::as_str));
        let more = match namespaces.len() - named.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        (!named.is_empty()).then(|| format!("{}{more}", named.join(", ")))
    }

    /// Fails if finding no cluster would only mean that none could be listed.
    pub fn require_listed(&self, reading: &Reading) -> Result<()> {
        let home = self.args.only_namespace().unwrap_or_default();
        let unreadable = reading.inventory.gap(&Kind::HOSTED_CLUSTER, &home);
        match unreadable.filter(|_| !reading.is_dump && self.among(reading).is_empty()) {
            Some(why) => Err(Failure::failed(format_args!(
                "cannot list the HostedClusters: {why}; with rights in one namespace, name it with -n; or read --from a dump"
            ))),
            None => Ok(()),
        }
    }

    /// Like [`among`](Self::among) for each reading, and refuses an answer that would mislead.
    pub fn resolve(&self, readings: &[Reading]) -> Result<Vec<Vec<Identity>>> {
        let mut chosen = Vec::new();
        for reading in readings {
            let clusters = self.among(reading);
            self.require_listed(reading)?;
            if let Some(word) = &self.args.name {
                one_cluster(word, clusters.iter().map(|it| &it.name))?;
            }
            chosen.push(clusters);
        }
        if chosen.iter().any(|it| !it.is_empty()) {
            return Ok(chosen);
        }
        let namespace = self.args.scope.namespace.as_deref().unwrap_or_default();
        match (&self.args.name, self.elsewhere(readings)) {
            (Some(name), Some(others)) => Err(Failure::bad_input(format_args!(
                "found no HostedCluster {name} in namespace {namespace}, but in {others}; correct -n"
            ))),
            (Some(name), None)
                if let Some(why) = readings.iter().find_map(|it| it.unsought.as_ref()) =>
            {
                Err(Failure::failed(format_args!(
                    "found no HostedCluster {name}, but downshift {why}"
                )))
            }
            (Some(name), None) => Err(Failure::bad_input(format_args!(
                "found no HostedCluster {name}, and nothing left of one; run `status` without a name for a list"
            ))),
            (None, Some(others)) => {
                ui::note(format_args!(
                    "namespace {namespace} has no HostedCluster; some were found in {others}"
                ));
                Ok(chosen)
            }
            (None, None) => Ok(chosen),
        }
    }
}
