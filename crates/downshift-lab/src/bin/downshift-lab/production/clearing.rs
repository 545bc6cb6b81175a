//! Deleting in earnest: `unstick` on one cluster and then on all the others, and `deprovision`.

use std::slice;

use anyhow::{Context, Result};
use downshift_lab::{Cluster, Outcome, Request};

use super::table::{Table, Unit};
use super::{Args, Bench, reads};
use crate::bench::by_verb_and_kind;
use crate::fleet;

impl Bench<'_> {
    pub(super) fn clearing(&mut self, stuck: &[Cluster]) -> Result<()> {
        let (first, others) = stuck.split_first().context("no cluster is stuck")?;
        let title = self.estate.title(stuck.len());
        fleet::pace(self.scene, 1);

        let (outcome, requests) = self.run_line(&unstick(&first.qualified_name()));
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

        let title = format!("`unstick --all` on the other {}", others.len());
        self.clear(&title, &unstick("--all --yes"), others.len())
    }

    pub(super) fn deprovisioning(&mut self) -> Result<()> {
        let Args {
            clusters, stuck, ..
        } = *self.args;
        self.estate.add_stuck(stuck - 1);
        self.estate.add_thin(clusters - stuck);
        self.scene.restart_controller_manager();
        let title = format!("`deprovision azure` among {}", self.estate.title(stuck));
        // Only the stuck ones are that old.
        let line = fleet::deprovision().replace("--ttl 4h", "--ttl 45m");
        self.clear(&title, &line, stuck)
    }

    fn clear(&mut self, title: &str, line: &str, clusters: usize) -> Result<()> {
        let (outcome, requests) = self.run_line(line);
        let mut table = Table::new(title, &["downshift"]);
        let seconds = outcome.wall_time.as_secs_f64();
        table.row("Time", Unit::Seconds, &[seconds], None);
        let each = |count: usize| [count as f64 / clusters as f64];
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

    fn run_line(&self, line: &str) -> (Outcome, Vec<Request>) {
        self.estate.say(&format!("running `{line}`"));
        let outcome = self.downshift().run(line);
        outcome.assert_code(0);
        let mut requests = self.scene.requests();
        requests.retain(|it| it.received >= outcome.started);
        (outcome, requests)
    }
}

fn unstick(whom: &str) -> String {
    format!("unstick {whom} --azure-creds {{creds}}")
}
