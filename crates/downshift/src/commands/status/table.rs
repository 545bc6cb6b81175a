//! The fleet as a table, and what its clusters have in common.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use downshift_core::diagnosis::{CauseCode, Phase, State};
use downshift_core::text::count;
use jiff::Timestamp;

use super::{Args, Style};
use crate::commands::reading::{Columns, Report, Row, none, state_span};
use crate::ui::{Text, span};

const TITLES: [&str; 6] = ["STATE", "PHASE", "DELETING", "CAUSE", "PLATFORM", "INFRAID"];
/// How many of them are shown without `-o wide`.
const USUAL: usize = 4;
const MOST_NAMED: usize = 5;

pub struct Table {
    columns: Columns,
    is_wide: bool,
}

impl Table {
    pub fn new(args: &Args) -> Self {
        let (is_wide, read) = (args.style() == Style::Wide, &args.read);
        let mut columns = match is_wide {
            true => Columns::new(&TITLES, &[]),
            false => Columns::new(&TITLES[..USUAL], &["PHASE"]),
        };
        columns.shows_context = args.has_several_contexts();
        columns.shows_namespace = is_wide || read.scope.namespace.is_none();
        Self { columns, is_wide }
    }

    /// Makes room at once for any state, phase and cause to come.
    pub fn roomy(mut self) -> Self {
        let phase = self.phase(Phase::WaitingForEndpointServiceDeletion);
        let cause = CauseCode::ProviderCannotAuthenticate.to_string();
        for (title, longest) in [("STATE", "Deleting"), ("PHASE", phase), ("CAUSE", &cause)] {
            self.columns.reserve(title, longest);
        }
        self
    }

    /// Unless there is room for all of it, only what the deletion waits for.
    fn phase(&self, phase: Phase) -> &'static str {
        let whole = phase.as_str();
        let short = whole.trim_start_matches("WaitingFor");
        match self.is_wide {
            true => whole,
            false => short
                .trim_start_matches("Deletion")
                .trim_end_matches("Deletion"),
        }
    }

    pub fn add(&mut self, page: &mut Text, rows: Vec<Row>) {
        let limit = if self.is_wide {
            usize::MAX
        } else {
            page.width()
        };
        self.columns.add(page, limit, rows);
    }

    pub fn row(&self, report: &Report, now: Timestamp) -> Row {
        let diagnosis = &report.diagnosis;
        let phase = Some(diagnosis.phase).filter(|phase| *phase != Phase::AsExpected);
        let infra_id = Some(&report.infra_id).filter(|it| !it.is_empty());
        Row {
            context: report.context.clone(),
            cluster: report.name.clone(),
            cells: vec![
                state_span(diagnosis.state, format_args!("{:?}", diagnosis.state)),
                phase.map_or_else(none, |phase| span(self.phase(phase))),
                report.time_deleting(now).map_or_else(none, span),
                (diagnosis.causes.first()).map_or_else(none, |cause| span(cause.code)),
                span(report.platform),
                infra_id.map_or_else(none, span),
            ],
        }
    }

    /// For a cluster that is no longer listed. It may only have left the selection, or the view.
    pub fn last_row(&self, last_seen: &Report, is_gone: bool, now: Timestamp) -> Row {
        let mut row = self.row(last_seen, now);
        row.cells[..USUAL].fill_with(none);
        row.cells[0] = match is_gone {
            true => span("Gone").green(),
            false => span("Unknown").yellow(),
        };
        row
    }
}

/// How many clusters are in each state, and for what cause.
pub fn tally(args: &Args, reports: &[&Report]) -> String {
    let part = |state: State| {
        let members = || {
            reports
                .iter()
                .copied()
                .filter(|it| it.diagnosis.state == state)
        };
        let causes = grouped(members(), root_cause);
        let causes = causes
            .iter()
            .map(|(code, all)| format!("{} {code}", all.len()));
        let causes = match Vec::from_iter(causes).join(", ") {
            all if all.is_empty() => all,
            all => format!(" ({all})"),
        };
        let total = members().count();
        (total > 0).then(|| format!("{total} {state:?}{causes}"))
    };
    let states = [State::Stuck, State::Deleting, State::Unknown, State::Live];
    let parts = Vec::from_iter(states.into_iter().filter_map(part));
    match reports.len() {
        0 if args.stuck => "No stuck cluster was found.".to_owned(),
        0 => "No HostedCluster was found.".to_owned(),
        total => format!("{}: {}.", count(total, "cluster"), parts.join(", ")),
    }
}

fn root_cause(report: &Report) -> Option<CauseCode> {
    report.diagnosis.causes.first().map(|cause| cause.code)
}

fn names(reports: &[&Report]) -> String {
    let named = reports.iter().take(MOST_NAMED);
    let named = Vec::from_iter(named.map(|report| report.name.name.as_str())).join(", ");
    match reports.len().saturating_sub(MOST_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// The largest group first.
fn grouped<'r, K: Ord, I: IntoIterator<Item = K>>(
    reports: impl IntoIterator<Item = &'r Report>,
    keys: impl Fn(&'r Report) -> I,
) -> Vec<(K, Vec<&'r Report>)> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for report in reports {
        for key in keys(report) {
            groups.entry(key).or_default().push(report);
        }
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, members)| Reverse(members.len()));
    groups
}

pub fn sum_up(page: &mut Text, args: &Args, reports: &[Report], gaps: &[String]) {
    let causes = grouped(reports, root_cause);
    let warnings = grouped(reports, |report| {
        let is_going = report.diagnosis.state != State::Live;
        let warnings = report.diagnosis.warnings.iter().filter(move |_| is_going);
        warnings.map(|warning| warning.code)
    });
    let leftovers: Vec<_> = reports.iter().filter(|report| report.leftover).collect();
    let has_remarks =
        !(causes.is_empty() && warnings.is_empty() && leftovers.is_empty() && gaps.is_empty());
    if has_remarks && !reports.is_empty() {
        page.line("");
    }
    for (code, members) in &causes {
        let details = members.iter().filter_map(|it| it.diagnosis.causes.first());
        let mut details = details.map(|cause| cause.detail.as_str());
        let detail = details.next().unwrap_or_default();
        let example = match details.all(|other| other == detail) {
            true => String::new(),
            false => format!("In {}: ", members[0].name.name),
        };
        let who = format!("{}: {}", count(members.len(), "cluster"), names(members));
        page.paragraph([span(code).red().bold(), span(", ")], "  ", &who);
        page.paragraph([span("  ")], "  ", &format!("{example}{detail}."));
    }
    if !leftovers.is_empty() {
        let names = names(&leftovers);
        let prose = format!("The HostedCluster is gone, and objects remain: {names}");
        page.labelled(span("Leftover").yellow(), &prose);
    }
    for (code, members) in &warnings {
        let prose = format!("{code}: {}", names(members));
        page.labelled(span("Warning").yellow(), &prose);
    }
    for gap in gaps {
        page.labelled(span("Gap").dim(), gap);
    }
    // One cluster's row says it all.
    let is_counted = args.read.name.is_none() || reports.len() != 1;
    if (is_counted || !causes.is_empty()) && (has_remarks || !reports.is_empty()) {
        page.line("");
    }
    if is_counted {
        page.paragraph([], "  ", &tally(args, &Vec::from_iter(reports)));
    }
    if !causes.is_empty() {
        page.line("For the chain of blockers and the next step: downshift explain NAME");
    }
}
