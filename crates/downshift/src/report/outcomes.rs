//! What became of each cluster, as text.

use std::collections::BTreeMap;

use downshift_core::diagnosis::CauseCode;
use downshift_core::resource::CloudId;
use downshift_core::text::{age, count};

use super::plan_text::{grouped, list_data};
use crate::engine::{Ending, Leak, Outcome};
use crate::ui::Text;

const HEADER: [&str; 7] = [
    "CLUSTER", "RESULT", "CAUSE", "RUNG", "DELETED", "OPEN", "TOOK",
];
/// The ledger has the rest.
const LEAKS_SHOWN: usize = 12;

pub(super) fn list_leaks(text: &mut Text, leaks: &[Leak]) {
    for leak in leaks.iter().take(LEAKS_SHOWN) {
        let (state, resource, reason) = (leak.state, &leak.resource, &leak.reason);
        text.line(format_args!("    {state:?}: {resource} ({reason})"));
    }
    if leaks.len() > LEAKS_SHOWN {
        text.line(format_args!("    and {} more", leaks.len() - LEAKS_SHOWN));
    }
}

fn row(outcome: &Outcome) -> Vec<String> {
    let ran = outcome.result != Ending::Skipped;
    let if_ran = |cell: String| if ran { cell } else { "-".to_owned() };
    let cause = outcome.causes.first();
    vec![
        outcome.cluster.to_string(),
        outcome.result.words().to_owned(),
        cause.map_or_else(|| "-".to_owned(), |cause| cause.code.to_string()),
        if_ran(outcome.rung.to_string()),
        if_ran(outcome.deleted.len().to_string()),
        if_ran(outcome.left.len().to_string()),
        if_ran(age(outcome.ended.duration_since(outcome.started))),
    ]
}

/// What several clusters keep for one reason, such as a fleet's OIDC provider, and how many do.
type KeptByMany<'o> = BTreeMap<(&'o CloudId, &'o String), usize>;

fn kept_by_many(outcomes: &[Outcome]) -> KeptByMany<'_> {
    let mut counts = KeptByMany::new();
    for kept in outcomes.iter().flat_map(|it| &it.kept) {
        *counts.entry((&kept.resource, &kept.reason)).or_default() += 1;
    }
    counts.retain(|_, clusters| *clusters > 1);
    counts
}

fn remarks(text: &mut Text, outcome: &Outcome, shared: &KeptByMany) {
    let mut kept = Vec::from_iter(&outcome.kept);
    kept.retain(|it| !shared.contains_key(&(&it.resource, &it.reason)));
    if outcome.detail.is_empty()
        && kept.is_empty()
        && outcome.above.is_empty()
        && outcome.data_deleted_with_groups.is_empty()
        && outcome.third_party_finalizers.is_empty()
    {
        return;
    }
    text.line("");
    let (cluster, words) = (&outcome.cluster, outcome.result.words());
    let verb = match outcome.result {
        Ending::Failed => "has",
        _ => "is",
    };
    match outcome.detail.as_str() {
        "" => text.line(format_args!("{cluster} {verb} {words}")),
        detail => text.line(format_args!("{cluster} {verb} {words}: {detail}")),
    }
    for stripped in &outcome.third_party_finalizers {
        text.line(format_args!(
            "  Removed a third party's {} from {}",
            stripped.finalizer, stripped.object
        ));
    }
    for step in outcome.above.iter().filter(|it| it.third_party.is_none()) {
        text.line(format_args!("  {}: {}", step.rung, step.explained()));
    }
    let data = Vec::from_iter(&outcome.data_deleted_with_groups);
    list_data(text, "Deleted data with its group", &data);
    for (reason, all) in grouped(kept, |it| &it.reason) {
        match all.as_slice() {
            [one] => text.line(format_args!("  Kept {}: {reason}", one.resource)),
            _ => {
                text.line(format_args!("  Kept these, as {reason}:"));
                (all.iter()).for_each(|it| text.line(format_args!("    {}", it.resource)));
            }
        }
    }
    let refused = (outcome.causes.first()).filter(|it| it.code == CauseCode::WriteRefused);
    match (outcome.result, refused.or(outcome.causes.last())) {
        (Ending::Blocked | Ending::Failed, Some(cause)) if refused.is_some() => {
            text.line(format_args!("  {}: {}", cause.code, cause.detail));
            text.line(format_args!("  {}", cause.next_step));
        }
        (Ending::Leaked, _) => list_leaks(text, &outcome.left),
        (Ending::Blocked, Some(cause)) => {
            text.line(format_args!("  {}: {}", cause.code, cause.detail))
        }
        _ => {}
    }
}

pub(super) fn text(outcomes: &[Outcome]) -> Text {
    let mut text = Text::default();
    if outcomes.is_empty() {
        text.line("No cluster needs anything done.");
        return text;
    }
    text.table(&HEADER, outcomes.iter().map(row));
    let (mut tally, shared) = (BTreeMap::<_, usize>::new(), kept_by_many(outcomes));
    for outcome in outcomes {
        remarks(&mut text, outcome, &shared);
        *tally.entry(outcome.result).or_default() += 1;
    }
    if !shared.is_empty() {
        text.line("");
    }
    for ((resource, reason), clusters) in shared {
        text.line(format_args!(
            "{clusters} clusters kept {resource}: {reason}"
        ));
    }
    let counts = tally.iter().map(|(it, n)| format!("{n} {}", it.words()));
    let counts = Vec::from_iter(counts).join(", ");
    let total = count(outcomes.len(), "cluster");
    text.line("");
    text.line(format_args!("{total}: {counts}."));
    text
}
