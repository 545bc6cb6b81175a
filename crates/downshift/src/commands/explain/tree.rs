//! Draws the chain: as a table where that fits, else with each finalizer under its object.

use downshift_core::diagnosis::{CloudState, Debt, Link};
use downshift_core::text::{age, count, cut};
use jiff::Timestamp;

use super::outlook::tally;
use crate::ui::{Span, Text, span};

const GUTTER: usize = 2;
const LONGEST_REASON: usize = 200;

/// A link with its place in the drawing.
struct Placed<'a> {
    link: &'a Link,
    /// What goes before its name, and before the lines under that.
    branch: String,
    margin: String,
    title: Span,
    age: Span,
}

fn place<'a>(links: &'a [Link], above: Option<&str>, now: Timestamp, placed: &mut Vec<Placed<'a>>) {
    for (index, link) in links.iter().enumerate() {
        let (branch, trunk) = match (above, index + 1 == links.len()) {
            (None, _) => (String::new(), String::new()),
            (Some(above), true) => (format!("{above}└ "), format!("{above}  ")),
            (Some(above), false) => (format!("{above}├ "), format!("{above}│ ")),
        };
        let stem = if link.children.is_empty() { " " } else { "│" };
        let since = link.deleting_since;
        placed.push(Placed {
            link,
            branch,
            margin: format!("{trunk}{stem} "),
            title: title(link),
            age: since.map_or_else(|| span("no"), |since| span(age(now.duration_since(since)))),
        });
        place(&link.children, Some(&trunk), now, placed);
    }
}

fn title(link: &Link) -> Span {
    let (kind, is_cause) = (&link.state.kind, !link.state.causes.is_empty());
    let title = span(match link.names.as_slice() {
        [name] => format!("{kind} {name}"),
        names if is_cause => format!("{}, same cause", count(names.len(), kind)),
        names => count(names.len(), kind),
    });
    if is_cause { title.bold() } else { title }
}

fn owed_by(debt: &Debt) -> Span {
    let text = span(match &debt.health {
        Some(health) => format!("{}: {health}", debt.owed_by),
        None => debt.owed_by.clone(),
    });
    if debt.is_down { text.red() } else { text }
}

pub fn draw(page: &mut Text, chain: &[Link], now: Timestamp) {
    let mut placed = Vec::new();
    place(chain, None, now, &mut placed);
    let header = ["OBJECT", "DELETING", "FINALIZER", "OWED BY"].map(|title| span(title).dim());
    let rows: Vec<_> = placed.iter().map(rows).collect();
    let mut widths = header.each_ref().map(Span::width);
    for (branch, cells) in rows.iter().flatten() {
        for (index, cell) in cells.iter().enumerate() {
            let indent = if index == 0 { branch.width() } else { 0 };
            widths[index] = widths[index].max(indent + cell.width());
        }
    }
    let fits = widths.iter().sum::<usize>() + GUTTER * (widths.len() - 1) <= page.width();
    let table_line = |page: &mut Text, (branch, cells): (Span, [Span; 4])| {
        let mut widths = widths;
        widths[0] -= branch.width();
        let cells = cells.into_iter().zip(widths);
        let cells = cells.flat_map(|(cell, width)| cell.padded(width + GUTTER));
        page.spans([branch].into_iter().chain(cells));
    };
    if fits {
        table_line(page, (span(""), header));
    }
    for (placed, rows) in placed.iter().zip(rows) {
        if fits {
            rows.into_iter().for_each(|row| table_line(page, row));
        } else {
            stacked(page, placed);
        }
        notes(page, placed);
    }
}

/// One row for each finalizer, of which the first names the object.
fn rows(placed: &Placed) -> Vec<(Span, [Span; 4])> {
    let debts = placed.link.state.finalizers.iter();
    let mut debts = debts.map(|debt| (span(&debt.name), owed_by(debt)));
    let (name, by) = debts.next().unwrap_or_else(|| (span("-"), span("")));
    let first = [placed.title.clone(), placed.age.clone(), name, by];
    let further =
        debts.map(|(name, by)| (span(&placed.margin).dim(), [span(""), span(""), name, by]));
    [(span(&placed.branch).dim(), first)]
        .into_iter()
        .chain(further)
        .collect()
}

fn stacked(page: &mut Text, placed: &Placed) {
    let state = &placed.link.state;
    let heading = |remark: Span| {
        let branch = span(&placed.branch).dim();
        [branch, placed.title.clone(), span("  "), remark.dim()]
    };
    // An object that only waits its turn with a running controller gets one line, so that the
    // chain stays on one screen.
    if let [debt] = state.finalizers.as_slice()
        && debt.health.is_some()
        && !debt.is_down
        && state.waits.is_empty()
        && state.causes.is_empty()
    {
        let line = heading(span(&debt.name));
        if line.iter().map(Span::width).sum::<usize>() <= page.width() {
            return page.spans(line);
        }
    }
    page.spans(heading(match placed.link.deleting_since {
        Some(_) => placed.age.clone(),
        None => span("not deleting"),
    }));
    for debt in &state.finalizers {
        let margin = span(&placed.margin).dim();
        page.spans([margin, span(&debt.name).dim(), span("  "), owed_by(debt)]);
    }
}

fn notes(page: &mut Text, placed: &Placed) {
    let link = placed.link;
    let mut note = |label: Span, prose: &str| {
        let lead = [span(&placed.margin).dim(), label, span(" ")];
        page.paragraph(lead, &format!("{}  ", placed.margin), prose);
    };
    for wait in &link.state.waits {
        note(span("waits").yellow(), wait);
    }
    for (state, word) in [
        (CloudState::Present, "present"),
        (CloudState::Unknown, "unknown"),
        (CloudState::Absent, "absent"),
    ] {
        let answers = || link.cloud.iter().filter(|answer| answer.state == state);
        let what = tally(answers().map(|answer| &answer.resource));
        let reason = answers().find_map(|answer| answer.reason.as_deref());
        let reason = reason.map(|why| format!(" ({})", cut(why, LONGEST_REASON)));
        if !what.is_empty() {
            let prose = format!("{what}{}", reason.unwrap_or_default());
            note(span(format_args!("{word} in the cloud:")).yellow(), &prose);
        }
    }
    for code in &link.state.causes {
        note(span(format_args!("^ {code}")).red().bold(), "");
    }
}
