//! The report as one page, which loads nothing and runs no script.

use std::collections::BTreeMap;

use downshift_azure::sweep;
use downshift_core::diagnosis::{self, Cause};
use downshift_core::text::{age, printable};
use jiff::{SignedDuration, Timestamp};
use minijinja::{Environment, UndefinedBehavior, Value, context};

use super::directory::json_name;
use super::totals::Counts;
use super::{Clusters, Item, Phase, PhaseName, Report, Status};
use crate::engine::Prospect;
use crate::engine::{Ending, Outcome, Preview};
use crate::exit::Exit;
use crate::sweeping::Limits;

/// Rows in one table. The JSON has them all.
const ROWS: usize = 1000;
const TICKS: i32 = 4;

/// The template escapes markup; this keeps control characters from reordering what is shown.
fn shown(text: impl ToString) -> String {
    printable(&text.to_string()).into_owned()
}

fn each<T>(items: impl IntoIterator<Item = T>, value: impl FnMut(T) -> Value) -> Value {
    items.into_iter().map(value).collect()
}

fn duration(took: SignedDuration) -> String {
    match took.as_secs() {
        ..10 => format!("{:.1}s", took.as_secs_f64().max(0.0)),
        _ => age(took),
    }
}

fn percent(part: f64, whole: f64) -> String {
    format!("{:.2}", (100.0 * part / whole.max(0.001)).clamp(0.0, 100.0))
}

fn tone(exit: Exit) -> &'static str {
    match exit {
        Exit::Done => "good",
        Exit::Leaked => "warn",
        Exit::Failed | Exit::BadInput => "bad",
    }
}

impl Report {
    /// A stretch of the timeline, which spans the run.
    fn bar(&self, from: Timestamp, to: Timestamp, class: &str, title: &str) -> Value {
        let share = |part: SignedDuration| percent(part.as_secs_f64(), self.took().as_secs_f64());
        context! {
            left => share(from.duration_since(self.started)),
            width => share(to.duration_since(from)),
            class => class.to_owned(),
            title => format!("{title}: {}", duration(to.duration_since(from))),
        }
    }

    fn lane(&self, outcome: &Outcome) -> Value {
        let ends = (outcome.phases.iter().skip(1).map(|next| next.at)).chain([outcome.ended]);
        let stages = outcome.phases.iter().zip(ends).map(|(start, end)| {
            let class = match start.phase {
                diagnosis::Phase::AsExpected | diagnosis::Phase::WaitingForNodePoolDeletion => {
                    "machines"
                }
                diagnosis::Phase::WaitingForNamespaceDeletion => "namespace",
                diagnosis::Phase::DeletionCompleted => "cloud",
                _ => "plane",
            };
            self.bar(start.at, end, class, start.phase.as_str())
        });
        let whole = self.bar(outcome.started, outcome.ended, "idle", "In all");
        context! {
            name => shown(&outcome.cluster),
            bars => [whole].into_iter().chain(stages).collect::<Value>(),
            result => outcome.result.words(),
            tone => tone(Exit::from(outcome.result)),
            took => duration(outcome.ended.duration_since(outcome.started)),
        }
    }

    fn phase(&self, phase: &Phase) -> Value {
        let is_clusters = phase.name == PhaseName::Clusters;
        let outcomes = if is_clusters {
            self.clusters.outcomes()
        } else {
            &[]
        };
        let exit = phase.exit().max(Exit::of(outcomes));
        let skipped = matches!(phase.ending, sweep::Ending::Skipped { .. });
        let tone = if skipped { "idle" } else { tone(exit) };
        let ran = outcomes.iter().filter(|it| it.result != Ending::Skipped);
        let budget = SignedDuration::try_from_secs_f64(phase.budget_seconds).unwrap_or_default();
        context! {
            name => phase.name.words(),
            summary => shown(if is_clusters { self.tally(phase) } else { phase.summary() }),
            tone, skipped, is_clusters,
            took => duration(phase.took()),
            budget => if budget < Limits::NO_BUDGET { age(budget) } else { String::new() },
            used => percent(phase.took().as_secs_f64(), phase.budget_seconds),
            bar => self.bar(phase.started, phase.ended, tone, phase.name.words()),
            lanes => each(ran, |outcome| self.lane(outcome)),
            tables => Status::ALL.into_iter().filter_map(|it| table(phase, it)).collect::<Value>(),
        }
    }
}

impl Report {
    fn tally(&self, phase: &Phase) -> String {
        let counts = self
            .totals()
            .clusters
            .into_iter()
            .map(|(words, n)| format!("{n} {words}"));
        match Vec::from_iter(counts.chain(phase.failure())).join(", ") {
            tally if tally.is_empty() => "nothing to do".to_owned(),
            tally => tally,
        }
    }

    /// What an approver or an auditor must not miss, each with its tone.
    fn remarks(&self) -> Vec<(&'static str, String)> {
        let barriers = self.foresight.barriers.iter();
        let barriers = barriers.map(|it| {
            (
                "bad",
                format!("{:?}: {}: {}", it.kind, it.subject, it.detail),
            )
        });
        let unchecked = self
            .foresight
            .unchecked
            .iter()
            .map(|it| ("idle", format!("Not checked: {it}")));
        let appeared = self.appeared.iter().flatten();
        let appeared =
            appeared.map(|it| ("warn", format!("Not in the plan: {} {}", it.noun, it.id)));
        let doomed = self
            .planned()
            .into_iter()
            .filter(|it| it.is_data && it.fate == Prospect::Delete);
        let doomed = doomed.map(|it| ("warn", format!("Would delete data: {}", it.id)));
        let of_clusters = self
            .clusters
            .outcomes()
            .iter()
            .flat_map(|it| &it.data_deleted_with_groups);
        let of_sweeps = self
            .items()
            .filter(|it| it.outcome == Status::Deleted)
            .flat_map(|it| &it.data);
        let data = of_clusters
            .chain(of_sweeps)
            .map(|it| ("warn", format!("Deleted data with its group: {it}")));
        barriers
            .chain(unchecked)
            .chain(appeared)
            .chain(doomed)
            .chain(data)
            .collect()
    }
}

/// The commonest first, each with one cluster's words as an example.
fn causes(all: &Clusters) -> Value {
    let ran = all.outcomes().iter().map(|it| (&it.cluster, &it.causes));
    let planned = all.previews().iter().map(|it| (&it.cluster, &it.causes));
    let mut by_code = BTreeMap::<_, (&Cause, Vec<_>)>::new();
    for (cluster, causes) in ran.chain(planned) {
        for cause in causes {
            let (_, clusters) = by_code
                .entry(cause.code.to_string())
                .or_insert((cause, Vec::new()));
            if clusters.last() != Some(&cluster) {
                clusters.push(cluster);
            }
        }
    }
    let mut causes = Vec::from_iter(by_code);
    causes.sort_by_key(|(_, (_, clusters))| std::cmp::Reverse(clusters.len()));
    each(causes, |(code, (cause, clusters))| {
        context! {
            code,
            count => clusters.len(),
            example => shown(clusters[0]),
            detail => shown(&cause.detail),
        }
    })
}

fn table(phase: &Phase, outcome: Status) -> Option<Value> {
    let row = |item: &Item| {
        let took = item.started.zip(item.ended);
        context! {
            name => shown(&item.name),
            id => shown(&item.resource),
            cluster => shown(item.cluster.as_deref().unwrap_or_default()),
            code => item.code.clone().unwrap_or_default(),
            reason => shown(&item.reason),
            took => took.map(|(from, to)| duration(to.duration_since(from))).unwrap_or_default(),
        }
    };
    let count = phase.with(outcome).count();
    (count > 0).then(|| {
        context! {
            title => outcome.words(),
            tone => match outcome {
                Status::Left => "bad",
                Status::Kept => "idle",
                _ => "good",
            },
            open => outcome == Status::Left || count <= 12,
            count,
            more => count.saturating_sub(ROWS),
            rows => each(phase.with(outcome).take(ROWS), row),
        }
    })
}

fn cluster(outcome: &Outcome) -> Value {
    let mut lines = Vec::new();
    for cause in &outcome.causes {
        lines.push(format!("{}: {}", cause.code, cause.detail));
    }
    for stripped in &outcome.third_party_finalizers {
        let (finalizer, object) = (&stripped.finalizer, &stripped.object);
        lines.push(format!("Removed a third party's {finalizer} from {object}"));
    }
    for leak in &outcome.left {
        lines.push(format!("Left {}: {}", leak.resource, leak.reason));
    }
    for kept in &outcome.kept {
        lines.push(format!("Kept {}: {}", kept.resource, kept.reason));
    }
    lines.extend(outcome.deleted.iter().map(|id| format!("Deleted {id}")));
    let contents = outcome.deleted_with_groups.iter();
    lines.extend(contents.map(|id| format!("Deleted with its group {id}")));
    let skipped = outcome.result == Ending::Skipped;
    let counts = format!(
        "rung {}, {} deleted, {} kept, {} left",
        outcome.rung,
        outcome.deleted.len() + outcome.deleted_with_groups.len(),
        outcome.kept.len(),
        outcome.left.len()
    );
    context! {
        name => shown(&outcome.cluster),
        result => outcome.result.words(),
        tone => if skipped { "idle" } else { tone(Exit::from(outcome.result)) },
        detail => shown(if outcome.detail.is_empty() { &counts } else { &outcome.detail }),
        open => Exit::from(outcome.result) != Exit::Done,
        more => lines.len().saturating_sub(ROWS),
        lines => each(lines.iter().take(ROWS), |line| shown(line).into()),
    }
}

fn plan(report: &Report, preview: &Preview) -> Value {
    let steps = (preview.steps.iter()).map(|step| format!("{}: {}", step.rung, step.summary));
    let resources = preview.resources.iter();
    let resources = resources.map(|it| format!("{:?} {}: {}", it.fate, it.id, it.reason));
    let lines = Vec::from_iter(steps.chain(resources));
    let (tone, detail) = match (&preview.skipped, &preview.stops_at) {
        (Some(why), _) => ("idle", why.as_str()),
        (_, Some(why)) => ("warn", why.as_str()),
        _ => ("good", ""),
    };
    context! {
        name => shown(&preview.cluster),
        result => report.prospect_of(preview),
        tone,
        detail => shown(detail),
        open => false,
        more => lines.len().saturating_sub(ROWS),
        lines => each(lines.iter().take(ROWS), |line| shown(line).into()),
    }
}

pub(super) fn page(report: &Report) -> Result<String, minijinja::Error> {
    let mut outcomes = Vec::from_iter(report.clusters.outcomes());
    outcomes.sort_by_key(|outcome| std::cmp::Reverse(Exit::from(outcome.result)));
    let plans = report.clusters.previews().iter().map(|it| plan(report, it));
    let (totals, remarks) = (report.totals(), report.remarks());
    let row = |noun: &str, counts: Counts| {
        context! { noun => shown(noun), counts => each(counts, Value::from) }
    };
    let time = |at: Timestamp| at.strftime("%F %T UTC").to_string();
    let page = context! {
        version => env!("CARGO_PKG_VERSION"),
        dry_run => report.dry_run,
        verdict => report.verdict(),
        tone => tone(report.exit_code),
        exit_code => u8::from(report.exit_code),
        started => time(report.started),
        command => report.command.words(),
        json => json_name(report.command),
        cutoff => report.cutoff.map(time).unwrap_or_default(),
        columns => each(totals.columns, Value::from),
        totals => each(&totals.by_type, |(noun, counts)| row(noun, *counts)),
        total => row("Total", totals.sum()),
        remarks => each(remarks.iter().take(ROWS), |(tone, words)| context! { tone => *tone, words => shown(words) }),
        more_remarks => remarks.len().saturating_sub(ROWS),
        took => duration(report.took()),
        ticks => each(0..=TICKS, |tick| duration(report.took() * tick / TICKS).into()),
        phases => each(&report.phases, |phase| report.phase(phase)),
        causes => causes(&report.clusters),
        clusters => outcomes.into_iter().map(cluster).chain(plans).collect::<Value>(),
    };
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    // The name's ending turns escaping on.
    templates.render_named_str("page.html", include_str!("page.html"), page)
}
