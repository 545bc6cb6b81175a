//! A plan as text: the totals, what an approver must not miss, and then the clusters.

use std::collections::{BTreeMap, BTreeSet};

use downshift_core::resource::CloudId;
use downshift_core::text::count;

use super::totals::{Totals, by_noun, counted};
use super::{Report, steps};
use crate::engine::{Planned, Prospect};
use crate::ui::{Text, span};

/// Of groups or reasons that need no more than a glance.
const MOST_LINES: usize = 4;
/// Beyond this, data is named without its path.
const MOST_DATA_IDS: usize = 6;

/// The largest first.
pub(super) fn grouped<K: Ord, T>(
    all: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<(K, Vec<T>)> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for it in all {
        groups.entry(key(&it)).or_default().push(it);
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, members)| std::cmp::Reverse(members.len()));
    groups
}

/// Such as `a, b and 3 more`.
pub(super) fn some_of(names: impl ExactSizeIterator<Item = impl ToString>, most: usize) -> String {
    let more = names.len().saturating_sub(most);
    let named = Vec::from_iter(names.take(most).map(|it| it.to_string())).join(", ");
    match more {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

fn nouns(resources: &[&Planned]) -> String {
    by_noun(resources.iter().map(|it| it.noun.clone()))
}

fn indented(text: &mut Text, prose: &str) {
    text.paragraph([span("  ")], "    ", prose);
}

impl Totals {
    /// A line for each column that has anything.
    pub(super) fn text(&self, text: &mut Text, labels: [&str; 3]) {
        for (column, (label, sum)) in labels.into_iter().zip(self.sum()).enumerate() {
            let mut counts =
                Vec::from_iter(self.by_type.iter().map(|(noun, it)| (it[column], noun)));
            counts.retain(|(n, _)| *n > 0);
            counts.sort_by_key(|(n, _)| std::cmp::Reverse(*n));
            let parts = Vec::from_iter(counts.iter().map(|(n, noun)| counted(*n, noun)));
            if sum > 0 {
                let lead = span(format_args!("  {label:<10} {sum:>5}  ")).bold();
                text.paragraph([lead], &" ".repeat(20), &parts.join(", "));
            }
        }
    }
}

/// Names each piece of data, since nothing brings it back.
pub(super) fn list_data(text: &mut Text, lead: &str, data: &[&CloudId]) {
    if data.len() <= MOST_DATA_IDS {
        return (data.iter()).for_each(|id| text.line(format_args!("  {lead}: {id}")));
    }
    let names = Vec::from_iter(data.iter().map(|it| it.name())).join(", ");
    let nouns = by_noun(data.iter().map(|it| it.noun()));
    indented(text, &format!("{lead} ({nouns}): {names}"));
}

impl Report {
    fn barriers(&self, text: &mut Text) {
        for ((kind, detail), all) in grouped(&self.foresight.barriers, |it| (it.kind, &it.detail)) {
            let names = all
                .iter()
                .map(|it| CloudId::parse(&it.subject).name().to_owned());
            let prose = format!("{detail} (it bars {})", some_of(names, 2));
            text.paragraph(
                [span(format_args!("  {kind:?}: ")).red().bold()],
                "    ",
                &prose,
            );
        }
        for why in BTreeSet::from_iter(&self.foresight.unchecked) {
            indented(text, &format!("Not checked: {why}"));
        }
    }

    fn surprises(&self, text: &mut Text, doomed: &[&Planned]) {
        let data = |with_group: bool| {
            let data = doomed
                .iter()
                .filter(|it| it.is_data && it.with_group.is_some() == with_group);
            Vec::from_iter(data.map(|it| &it.id))
        };
        list_data(text, "Would delete data with its group", &data(true));
        list_data(text, "Would delete data", &data(false));

        let unproved = doomed
            .iter()
            .copied()
            .filter(|it| it.by_controller && !it.is_data);
        for (why, all) in grouped(unproved, |it| &it.reason) {
            let names = some_of(all.iter().map(|it| it.id.name()), 2);
            indented(text, &format!("Unproved, {} ({names}): {why}", nouns(&all)));
        }

        let foreign = doomed.iter().copied().filter(|it| it.in_customers_group);
        let group_of = |it: &&Planned| it.id.container().unwrap_or(it.id.clone());
        let groups = grouped(foreign, group_of);
        // A fleet's customers have much the same in each of their groups.
        let alike = grouped(&groups, |(group, held)| {
            (held.iter().any(|it| it.id == *group), nouns(held))
        });
        for ((is_whole, held), groups) in alike {
            let names = some_of(groups.iter().map(|(group, _)| group.name()), usize::MAX);
            indented(
                text,
                &match (is_whole, groups.len()) {
                    (true, _) => format!(
                        "Would delete a group whole that was not made for the cluster, {names}: {held}"
                    ),
                    (false, 1) => format!(
                        "Would delete in {names}, which is not the cluster's own group: {held}"
                    ),
                    (false, _) => format!(
                        "Would delete {held} in each of these groups, which are not the clusters' own: {names}"
                    ),
                },
            );
        }

        let steps = self.clusters.previews().iter().flat_map(|it| &it.steps);
        let stripping = steps.filter_map(|it| Some((it.third_party.as_ref()?, &it.object)));
        for (finalizer, objects) in grouped(stripping, |it| it.0) {
            let objects = some_of(objects.iter().map(|it| it.1), 2);
            indented(
                text,
                &format!("Would remove a third party's {finalizer} from {objects}"),
            );
        }
    }

    /// What the clusters' own plans leave. A phase lists its own.
    fn remains(text: &mut Text, staying: Vec<&Planned>) {
        let reasons = grouped(staying, |it| (it.fate, &it.reason));
        for ((fate, why), all) in reasons.iter().take(MOST_LINES) {
            let what = match all.as_slice() {
                [one] if matches!(one.id, CloudId::Opaque(_)) => one.id.to_string(),
                [one] => format!("{} {}", one.noun, one.id.name()),
                all => nouns(all),
            };
            let verb = if *fate == Prospect::Keep {
                "Keeps"
            } else {
                "Cannot verify"
            };
            indented(text, &format!("{verb} {what}: {why}"));
            let commands = BTreeSet::from_iter(all.iter().filter_map(|it| it.command.as_ref()));
            if let Some(command) = commands.first() {
                text.line(format_args!("    {command}"));
            }
            if commands.len() > 1 {
                text.line(format_args!(
                    "    and {} like it; -v lists them",
                    commands.len() - 1
                ));
            }
        }
        if let Some(rest) = reasons.get(MOST_LINES..).filter(|it| !it.is_empty()) {
            let rest = Vec::from_iter(rest.iter().flat_map(|(_, all)| all.iter().copied()));
            indented(text, &format!("Also leaves {}; -v says why", nouns(&rest)));
        }
    }

    fn every_resource(text: &mut Text, planned: &[Planned]) {
        let mut cluster = None;
        for it in planned {
            if cluster.replace(&it.cluster) != Some(&it.cluster) {
                text.line("");
                text.line(format_args!(
                    "Resources of {}",
                    it.cluster.as_deref().unwrap_or("no cluster")
                ));
            }
            let fate = format!("{:?}", it.fate);
            text.line(format_args!(
                "  {fate:<10} {} {}: {}",
                it.noun, it.id, it.reason
            ));
            (it.command.iter()).for_each(|command| text.line(format_args!("    {command}")));
        }
    }

    pub(super) fn plan_text(&self, is_verbose: bool) -> Text {
        let (mut text, totals, planned) = (Text::default(), self.totals(), self.planned());
        let clusters = totals
            .clusters
            .iter()
            .rev()
            .map(|(words, n)| format!("{} {words}", count(*n, "cluster")));
        let resources = count(totals.sum()[0], "cloud resource");
        let heading = clusters.chain([format!("{resources} to delete")]);
        text.spans([
            span("Plan: ").bold(),
            span(format_args!("{}.", Vec::from_iter(heading).join(", "))),
        ]);
        totals.text(&mut text, ["Delete", "Keep", "Unverified"]);

        let mut notes = Text::default();
        self.barriers(&mut notes);
        let (doomed, mut staying): (Vec<_>, Vec<_>) =
            planned.iter().partition(|it| it.fate == Prospect::Delete);
        self.surprises(&mut notes, &doomed);
        let previews = self.clusters.previews().iter();
        let own = BTreeSet::from_iter(previews.flat_map(|it| &it.resources).map(|it| &it.id));
        staying.retain(|it| own.contains(&it.id));
        Self::remains(&mut notes, staying);
        text.section(notes);

        text.section(steps::text(self.clusters.previews(), is_verbose));
        if is_verbose {
            Self::every_resource(&mut text, &planned);
        }
        text
    }
}
