//! `status --watch`: prints a cluster again whenever its diagnosis changes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use downshift_core::above::Layers;
use downshift_core::diagnosis::{Clock, Watch};
use downshift_core::model::{ClusterName, Identity};
use downshift_core::view::View;
use downshift_kube::Upkeep;

use super::table::{self, Table};
use super::{Args, Style, StyleArgs};
use crate::commands::reading::{Choice, Live, Reading, Report, Reports};
use crate::exit::{Exit, Failure, Result};
use crate::ui::{self, Format, emit, span};

/// Time alone can make a cluster stuck.
const TICK: Duration = Duration::from_secs(2);
/// Lets the watches of all kinds catch up with each other, and bounds the work in a busy fleet.
const PAUSE: Duration = Duration::from_millis(300);
/// The layers above are listed, not watched: a watch would carry every work's Secrets at each change.
const RELIST: Duration = Duration::from_secs(15);

/// Whether a row is worth printing again. A controller's latest words do not make it so.
fn has_changed(old: &Report, new: &Report, format: Format) -> bool {
    let (old, new) = (&old.diagnosis, &new.diagnosis);
    let [old_causes, new_causes] =
        [old, new].map(|it| Vec::from_iter(it.causes.iter().map(|cause| cause.code)));
    let in_table =
        (old.state, old.phase, old_causes.first()) != (new.state, new.phase, new_causes.first());
    let in_full = old_causes != new_causes
        || (&old.message, &old.warnings, &old.gaps) != (&new.message, &new.warnings, &new.gaps);
    in_table || (in_full && format != Format::Text)
}

pub async fn run(status: &Args, choice: &Choice<'_, StyleArgs>) -> Result {
    let args = &status.read;
    let kube = args.kube.connect().await?;
    let hub = args.hub.connect(&args.kube, &kube).await?;
    let (mut layers, mut listed) = (hub.read().await, Instant::now());
    let live = Live::open(args, &kube, Upkeep::Watch).await;
    let listener = live.fleet.listen(None);
    let read = async |layers: &Layers| Reading {
        context: args.kube.context.first().cloned(),
        ..live.read(args, choice, layers).await
    };
    choice.resolve(&[read(&layers).await])?;

    let (style, format) = (status.style(), status.style().format());
    let mut table = Table::new(status).roomy();
    let mut before: BTreeMap<ClusterName, (Report, Watch, Identity)> = BTreeMap::new();
    let (mut told_gaps, mut told_tally, mut is_first) = (BTreeSet::new(), String::new(), true);
    loop {
        if listed.elapsed() >= RELIST {
            (layers, listed) = (hub.read().await, Instant::now());
        }
        let reading = read(&layers).await;
        let (mut current, mut rows, mut newcomers) = (BTreeMap::new(), Vec::new(), Vec::new());
        for cluster in choice.among(&reading) {
            let view = View::new(&reading.inventory, &cluster);
            let old = before.remove(&cluster.name);
            let mut watch = old
                .as_ref()
                .map_or_else(|| Watch::start(&view, reading.now), |old| old.1);
            watch.observe(&view, reading.now);
            let clock = Clock {
                watch: Some(watch),
                ..reading.clock(&args.stall)
            };
            let report = Report::new(&view, clock, &reading, &reading.evidence);
            // One that is stuck no longer gets a last row, which says so.
            match old.filter(|(old, ..)| status.shows(old)) {
                Some((old, ..)) if has_changed(&old, &report, format) => {
                    rows.push(table.row(&report, reading.now));
                }
                None if status.shows(&report) => {
                    rows.push(table.row(&report, reading.now));
                    newcomers.push(report.name.clone());
                }
                _ => {}
            }
            current.insert(report.name.clone(), (report, watch, cluster.clone()));
        }
        for (report, _, cluster) in before.values().filter(|it| status.shows(&it.0)) {
            let view = View::new(&reading.inventory, cluster);
            let is_gone = view.objects().next().is_none() && view.gaps().next().is_none();
            rows.push(table.last_row(report, is_gone, reading.now));
        }
        before = current;

        let (all, readings) = (
            before.values().map(|it| &it.0),
            std::slice::from_ref(&reading),
        );
        let gaps = super::gaps(status, all.clone(), readings);
        let new_gaps = Vec::from_iter(gaps.difference(&told_gaps).cloned());
        told_gaps = gaps;
        let reports = Vec::from_iter(all.filter(|report| status.shows(report)));
        let mut result = Reports::new(&reports, readings);
        if status.stuck {
            result.gaps = told_gaps.iter().cloned().collect();
        }
        let mut page = status.page();
        let text = match format {
            Format::Text if style == Style::Name => {
                newcomers.iter().for_each(|name| page.line(name));
                ui::warn_of(&new_gaps);
                page.into_string()
            }
            Format::Text => {
                table.add(&mut page, rows);
                for gap in &new_gaps {
                    page.labelled(span("Gap").dim(), gap);
                }
                let tally = table::tally(status, &reports);
                if args.name.is_none() && tally != told_tally {
                    page.paragraph([], "  ", &tally);
                    told_tally = tally;
                }
                page.into_string()
            }
            _ if rows.is_empty() && !is_first => String::new(),
            Format::Json => serde_json::to_string(&result).map_err(Failure::failed)? + "\n",
            Format::Yaml => {
                "---\n".to_owned() + &serde_saphyr::to_string(&result).map_err(Failure::failed)?
            }
        };
        if !emit(&text)? || (args.name.is_some() && before.is_empty()) {
            return Ok(Exit::Done);
        }
        is_first = false;
        let _ = tokio::time::timeout(TICK, listener.changed()).await;
        tokio::time::sleep(PAUSE).await;
    }
}
