//! `unstick` in earnest: one cluster, and then all the others.

use std::collections::BTreeMap;
use std::slice;

use anyhow::{Context, Result};
use downshift_lab::{Cluster, Outcome, Request};

use super::table::{Table, Unit};
use super::{Bench, reads};
use crate::fleet;

impl Bench<'_> {
    pub(super) fn clearing(&mut self, stuck: &[Cluster]) -> Result<()> {
        let (first, others) = stuck.split_first().context("no cluster is stuck")?;
        let title = self.estate.title(stuck.len());
        fleet::pace(self.scene, 1);

        let (outcome, requests) = self.unstick(&format!("{}/{}", first.namespace, first.name));
        let write = requests.iter().filter(|it| it.is_write());
        let write = write.map(|it| it.received).min();
        let delay = write.context("`unstick` wrote nothing")?;
        let delay = delay.duration_since(outcome.started).as_secs_f64();
        let is_foreign = |it: &&Request| reads::is_foreign(it, slice::from_ref(first));
        let foreign = requests.iter().filter(is_foreign).count() as f64;
        let mut table = Table::new(&format!("`unstick ONE` among {title}"), &["downshift"]);
        table.row("Time to its first write", Unit::Seconds, &[delay], None);
        let seconds = outcome.wall_time.as_secs_f64();
        table.row("Time", Unit::Seconds, &[seconds], None);
        table.row("Requests", Unit::Count, &[requests.len() as f64], None);
        let what = "Reads of other control planes";
        table.row(what, Unit::Count, &[foreign], Some(0.));
        self.print(&table);
        reads::show(requests.iter().filter(is_foreign));

        let (outcome, requests) = self.unstick("--all --yes");
        let title = format!("`unstick --all` on the other {}", others.len());
        let mut table = Table::new(&title, &["downshift"]);
        let seconds = outcome.wall_time.as_secs_f64();
        table.row("Time", Unit::Seconds, &[seconds], None);
        let each = |count: usize| [count as f64 / others.len() as f64];
        let what = "API requests a cluster";
        table.row(what, Unit::Mean, &each(requests.len()), Some(50.));
        for (what, count) in by_verb_and_kind(&requests) {
            table.row(&format!("Of those, {what}"), Unit::Mean, &each(count), None);
        }
        self.print(&table);

        self.estate.say("auditing");
        let report = self.downshift().audit(&outcome, &self.estate.stuck);
        fleet::require_cleared(&outcome, &report).inspect_err(|_| eprint!("{report}"))
    }

    fn unstick(&self, whom: &str) -> (Outcome, Vec<Request>) {
        self.estate.say(&format!("running `unstick {whom}`"));
        let line = format!("unstick {whom} --azure-creds {{creds}}");
        let outcome = self.downshift().run(&line);
        outcome.assert_code(0);
        let mut requests = self.scene.requests();
        requests.retain(|it| it.received >= outcome.started);
        (outcome, requests)
    }
}

/// The most frequent first. Those that are rarer than one in a hundred are put together by verb.
fn by_verb_and_kind(requests: &[Request]) -> Vec<(String, usize)> {
    let mut exact = BTreeMap::new();
    for request in requests {
        let kind = match (request.resource.as_str(), request.subresource.as_str()) {
            ("", _) => "discovery".to_owned(),
            (resource, "") => resource.to_owned(),
            (resource, part) => format!("{resource}/{part}"),
        };
        *exact.entry((&request.verb, kind)).or_insert(0) += 1;
    }
    let mut rows = BTreeMap::new();
    for ((verb, kind), count) in exact {
        let is_rare = count * 100 < requests.len();
        let kind = if is_rare { "other kinds" } else { &kind };
        *rows.entry(format!("{verb} {kind}")).or_insert(0) += count;
    }
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    rows
}
