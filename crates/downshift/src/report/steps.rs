//! The clusters of a plan: one line for those that are alike, or each with its steps.

use std::collections::BTreeSet;

use downshift_core::plan::{Action, Rung, Step};
use downshift_core::text::count;

use super::outcomes::list_leaks;
use super::plan_text::{grouped, some_of};
use crate::engine::Preview;
use crate::ui::{Text, span};

/// Of steps in the cloud that follow one another. Each names what it deletes.
const MOST_UNFOLDED: usize = 4;

/// The same thing done to siblings.
fn alike(a: &Step, b: &Step) -> bool {
    let in_general = |step: &Step| match step.action {
        Some(Action::Settle(_)) => (step.rung, step.object.kind.clone()),
        _ => (step.rung, step.summary.replace(&step.object.name, "")),
    };
    in_general(a) == in_general(b)
}

fn steps(text: &mut Text, steps: &[Step], is_verbose: bool) {
    let mut explained: &[(Rung, String)] = &[];
    for like in steps.chunk_by(alike) {
        let shown = match like[0].action {
            Some(Action::Settle(_)) if is_verbose || like.len() <= MOST_UNFOLDED => like,
            _ => &like[..1],
        };
        let more = match like.len() - shown.len() {
            0 => String::new(),
            more => format!(", and {more} like it"),
        };
        for step in shown {
            text.line(format_args!(
                "  {:<7} {}{more}",
                step.rung.to_string(),
                step.summary
            ));
            if !step.passed_over.is_empty() && step.passed_over != explained {
                for (rung, why) in &step.passed_over {
                    text.line(format_args!("            not {rung}: {why}"));
                }
                explained = &step.passed_over;
            }
        }
    }
}

fn whole(text: &mut Text, preview: &Preview, is_verbose: bool) {
    let cluster = &preview.cluster;
    match preview.causes.first() {
        Some(cause) => text.line(format_args!("{cluster} ({})", cause.code)),
        None => text.line(cluster),
    }
    steps(text, &preview.steps, is_verbose);
    if let Some(why) = &preview.stops_at {
        text.line(format_args!("  It would stop here: {why}"));
    }
    if let Some(kept) = &preview.kept {
        text.line("  All of its cloud resources would stay, for the other copy: its network and groups, and these.");
        let most = if is_verbose { 0 } else { 12 };
        for kept in kept.iter().take(most) {
            text.line(format_args!("    {}", kept.resource));
        }
        if !is_verbose && kept.len() > most {
            text.line(format_args!(
                "    and {} more; -v lists them all",
                kept.len() - most
            ));
        }
    } else if preview.is_only_above {
        if preview.steps.iter().any(|it| it.rung == Rung::Force) {
            text.line("  If its owner then deletes the HostedCluster, the run goes on to finish that deletion.");
        }
    } else if preview.left_by_force.is_empty() {
        text.line("  Nothing would be left in the ledger, even by --force.");
    } else {
        text.line("  These would be left in the ledger, even by --force:");
        list_leaks(text, &preview.left_by_force);
    }
}

/// `words` with no trace of which cluster they are about.
fn in_general(preview: &Preview, words: &str) -> String {
    let own = [&preview.infra_id, &preview.cluster.name];
    let words = (own.iter().filter(|it| !it.is_empty()))
        .fold(words.to_owned(), |words, it| words.replace(*it, ""));
    words.replace(|c: char| c.is_ascii_digit(), "")
}

/// The same for two clusters that have the same cause, and would get the same remedies.
fn gist(preview: &Preview) -> impl Ord + use<> {
    let acts = preview.steps.iter().filter(|it| it.action.is_some());
    let blocked = preview.steps.iter().find(|it| it.blocked);
    let stop = (preview.stops_at.as_ref()).map(|why| match blocked {
        Some(step) => step.object.kind.clone(),
        None => in_general(preview, why),
    });
    (
        preview.skipped.as_ref().map(|why| in_general(preview, why)),
        preview.causes.first().map(|it| it.code),
        BTreeSet::from_iter(acts.map(|it| it.rung)),
        stop,
    )
}

fn in_brief(text: &mut Text, alike: &[&Preview]) {
    let [first, others @ ..] = alike else { return };
    let names = some_of(alike.iter().map(|it| &it.cluster), 2);
    let example = match others {
        [] => String::new(),
        _ => format!("in {}, ", first.cluster.name),
    };
    if let Some(why) = &first.skipped {
        return text.paragraph(
            [],
            "  ",
            &format!("{names} would be left alone: {example}{why}"),
        );
    }
    let cause = first
        .causes
        .first()
        .map_or("not stuck".to_owned(), |it| it.code.to_string());
    let lead = span(format_args!("{}, {cause}: ", count(alike.len(), "cluster"))).bold();
    text.paragraph([lead], "  ", &names);
    let acts = (first.steps.iter())
        .filter(|it| !matches!(it.action, None | Some(Action::Inspect(_) | Action::Scan)));
    // Of the strongest remedy's steps, the first in the cloud says the most, or else the first.
    let prose = match (
        &first.stops_at,
        acts.rev()
            .max_by_key(|it| (it.rung, matches!(it.action, Some(Action::Settle(_))))),
    ) {
        (Some(why), _) => format!("It would stop: {example}{why}"),
        (None, Some(step)) => format!("{}: {example}{}", step.rung, step.summary),
        (None, None) => "Wait: its controllers finish by themselves".to_owned(),
    };
    text.paragraph([span("  ")], "    ", &prose);
}

pub(super) fn text(previews: &[Preview], is_verbose: bool) -> Text {
    let mut text = Text::default();
    let (skipped, meant): (Vec<_>, Vec<_>) = previews.iter().partition(|it| it.skipped.is_some());
    if is_verbose || meant.len() == 1 {
        for preview in meant {
            let mut own = Text::default();
            whole(&mut own, preview, is_verbose);
            text.section(own);
        }
    } else {
        (grouped(meant, |it| gist(it)).iter()).for_each(|(_, alike)| in_brief(&mut text, alike));
    }
    match is_verbose {
        true => skipped.iter().for_each(|it| in_brief(&mut text, &[it])),
        false => (grouped(skipped, |it| gist(it)).iter())
            .for_each(|(_, alike)| in_brief(&mut text, alike)),
    }
    text
}
