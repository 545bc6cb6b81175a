//! An explanation for people: the root cause first, and the command to run last.

use std::collections::HashSet;

use downshift_core::diagnosis::{Cause, CauseCode, Link, Phase, State};
use downshift_core::plan::{Action, Rung};
use downshift_core::text::{count, cut};

use jiff::Timestamp;

use super::outlook::Outlook;
use super::{Explanation, leaves, next_command, tree};
use crate::commands::reading::{Reports, state_span};
use crate::ui::{Text, span};

/// The JSON has all of it.
const LONGEST_QUOTE: usize = 500;

/// Completes a suggested command, for a cluster in the given context.
type FillIn<'f> = &'f dyn Fn(&str, Option<&String>) -> String;

pub fn page(result: &Reports<Explanation>, is_dated_dump: bool, fill_in: FillIn) -> Text {
    let (mut page, explanations) = (Text::default(), result.clusters);
    let (idle, shown): (Vec<_>, Vec<_>) = explanations.iter().partition(|it| {
        let is_live = it.report.diagnosis.state == State::Live;
        is_live && it.chain.is_empty() && it.sees_deletions && explanations.len() > 1
    });
    for (index, explanation) in shown.iter().enumerate() {
        if index > 0 {
            page.line("");
            page.spans([span("─".repeat(page.width().min(80))).dim()]);
        }
        cluster(&mut page, explanation, result.as_of, is_dated_dump, fill_in);
    }
    if shown.is_empty() {
        page.line(match idle.len() {
            0 => "No HostedCluster was found.".to_owned(),
            live => format!("All {live} clusters are live: nothing is being deleted."),
        });
        for gap in &result.gaps {
            page.labelled(span("Gap").dim(), gap);
        }
    }
    page
}

fn cluster(
    page: &mut Text,
    it: &Explanation,
    now: Timestamp,
    is_dated_dump: bool,
    fill_in: FillIn,
) {
    let diagnosis = &it.report.diagnosis;
    headline(page, it);
    if diagnosis.phase != Phase::AsExpected {
        let mut facts = vec![diagnosis.phase.as_str().to_owned()];
        let time = it.report.time_deleting(now);
        facts.extend(time.map(|time| format!("deleting for {time}")));
        if it.report.leftover {
            facts.push("its HostedCluster is gone".to_owned());
        }
        facts.extend(is_dated_dump.then(|| format!("as of {now:.0}")));
        page.paragraph([], "", &facts.join(", "));
    }
    // The HostedCluster's phase has not begun.
    if diagnosis.phase == Phase::AsExpected
        && !it.report.above.is_empty()
        && !diagnosis.causes.is_empty()
    {
        page.paragraph([], "", &format!("{}.", diagnosis.message));
    }
    let chain = Link::graft(&it.report.above, &it.chain);
    if !chain.is_empty() {
        page.line("");
        tree::draw(page, &chain, now);
        page.line("");
    }

    let quote = |text| cut(text, LONGEST_QUOTE);
    let mut told = HashSet::new();
    for (index, cause) in diagnosis.causes.iter().enumerate() {
        if index > 0 {
            let prose = format!("{}: {}.", cause.code, sentence(cause));
            page.labelled(span("Also").red(), &prose);
        }
        let is_quoted = |words: &&String| cause.quotes.iter().any(|it| it.text.contains(*words));
        if let Some(evidence) = cause.evidence.as_ref().filter(|it| !is_quoted(it)) {
            page.labelled(span("Evidence").bold(), &quote(evidence));
        }
        for it in cause.quotes.iter().filter(|it| told.insert(&it.text)) {
            let time = it.time.map(|it| format!(", {it:.0}")).unwrap_or_default();
            let doubt = if it.is_stale {
                "; may be out of date"
            } else {
                ""
            };
            let prose = format!(
                "{} ({}, {}{time}{doubt})",
                quote(&it.text),
                it.object,
                it.source
            );
            page.labelled(span("Evidence").bold(), &prose);
        }
    }
    let fill_in = |command: &str| fill_in(command, it.report.context.as_ref());
    for warning in &diagnosis.warnings {
        let next_step = next_command::fill_in_prose(&warning.next_step, &fill_in);
        let prose = format!("{}. {next_step}.", quote(&warning.detail));
        page.labelled(span("Warning").yellow(), &prose);
    }
    for gap in &diagnosis.gaps {
        page.labelled(span("Gap").dim(), gap);
    }
    match diagnosis.causes.first().zip(it.outlook.as_ref()) {
        Some((cause, outlook)) => next_step(page, cause, outlook, &fill_in),
        None if diagnosis.state == State::Unknown => page.labelled(
            span("Next").bold(),
            "Cannot tell whether it is stuck: the damaged part may hold the cause. Save the objects again.",
        ),
        None if chain.is_empty() => {}
        None if !diagnosis.gaps.is_empty() => page.labelled(
            span("Next").bold(),
            "Cannot tell whether it is stuck: nothing in view is at fault, but see the gaps. Run \
             explain with the right to list everything, or on the output of `hypershift dump cluster`.",
        ),
        None => page.labelled(
            span("Next").bold(),
            "Wait: nothing in view is at fault or has stalled.",
        ),
    }
}

fn sentence(cause: &Cause) -> String {
    let detail = cut(&cause.detail, LONGEST_QUOTE);
    let detail = detail.trim_end_matches('.');
    // A Deployment is named as the culprit; any other object is one of those that are blocked.
    match cause.blocks - 1 {
        others if others == 0 || !detail.contains(&cause.object.to_string()) => detail.to_owned(),
        others => format!("{detail} (and {} alike)", count(others, "other")),
    }
}

fn headline(page: &mut Text, it: &Explanation) {
    let diagnosis = &it.report.diagnosis;
    let cause = diagnosis.causes.first();
    let verdict = match (diagnosis.state, cause) {
        (State::Stuck, _) => "is stuck",
        (State::Deleting, _) => "is deleting",
        (State::Unknown, _) => "cannot be judged",
        (State::Live, Some(_)) => "is live, with a stuck NodePool",
        (State::Live, None) if !it.sees_deletions => "seems live",
        (State::Live, None) => "is live",
    };
    let message = cut(&diagnosis.message, LONGEST_QUOTE);
    let prose = match (cause, diagnosis.state) {
        (Some(cause), _) => format!("({}): {}.", cause.code, sentence(cause)),
        (None, State::Unknown) => "from damaged input.".to_owned(),
        (None, State::Live) if it.chain.is_empty() => match it.sees_deletions {
            true => "and is not being deleted.".to_owned(),
            false => "but its HostedCluster or its NodePools are not in view.".to_owned(),
        },
        (None, State::Live) => "and a NodePool of it is being deleted.".to_owned(),
        (None, _) if diagnosis.gaps.is_empty() => format!("and no cause holds it. {message}."),
        (None, _) => format!("and no cause is in view. {message}."),
    };
    let state = state_span(diagnosis.state, verdict);
    let context = it.report.context.as_ref().map(|it| format!(" in {it}"));
    let lead = [
        span(&it.report.name).bold(),
        span(context.unwrap_or_default() + " "),
        state,
        span(" "),
    ];
    page.paragraph(lead, "", &prose);
}

fn next_step(page: &mut Text, cause: &Cause, outlook: &Outlook, fill_in: &dyn Fn(&str) -> String) {
    let command = cause.command.as_deref().unwrap_or_default();
    let is_unstick = command.starts_with("downshift unstick");
    if cause.code != CauseCode::Held
        && let Some(why) = &outlook.refusal
    {
        page.labelled(span("Rung").bold(), &format!("None, because {why}."));
    }
    if let Some(step) = outlook.step.as_ref().filter(|_| is_unstick) {
        let summary = match step.action {
            Some(Action::Settle(_)) => "delete in the cloud, confirm, then release the finalizer",
            _ => step.summary.trim_start_matches("wait "),
        };
        page.labelled(span("Rung").bold(), &format!("{}: {summary}.", step.rung));
        // The headline has said why waiting will not do.
        for (rung, why) in &step.passed_over {
            if *rung != Rung::Wait {
                page.labelled(span(""), &format!("Not {rung}: {why}."));
            }
        }
    }
    let ending = if command.is_empty() { '.' } else { ':' };
    let advice = next_command::fill_in_prose(cause.advice(), fill_in);
    page.labelled(span("Next").bold(), &format!("{advice}{ending}"));
    let show = |page: &mut Text, command| {
        page.spans([span(" ".repeat(9)), span(fill_in(command)).green().bold()])
    };
    if !command.is_empty() {
        show(page, command);
    }
    // Every cause of a held cluster has the hold's next step.
    if cause.next_step.contains("--override-hold") {
        page.labelled(span("Beware").red().bold(), &leaves::by_override(outlook));
    } else if is_unstick && !outlook.is_above {
        let prose = leaves::by_unstick(cause, outlook, cause.is_forced());
        page.labelled(span("Leaves").bold(), &prose);
    }
    if let Some(command) = &cause.fetch {
        page.labelled(
            span("More").bold(),
            "To get what is missing, for explain --from or to read:",
        );
        show(page, command);
    }
}
