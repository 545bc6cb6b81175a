//! The report as text.

use super::next::Typed;
use super::plan_text::list_data;
use super::{Phase, PhaseName, Report, Status, outcomes};
use crate::exit::Exit;
use crate::ui::{Text, span};

/// Of each of a phase's lists, shared out among the phases.
const SHOWN: usize = 12;

impl Phase {
    fn text(&self, most: usize) -> Text {
        let mut text = Text::default();
        text.line(format_args!("{}: {}.", self.name.words(), self.summary()));
        for (outcome, verb) in [
            (Status::WouldDelete, "Would delete"),
            (Status::Left, "Left"),
            (Status::Kept, "Kept"),
        ] {
            let mut items = self.with(outcome);
            for item in items.by_ref().take(most) {
                text.line(format_args!("  {verb} {}", item.line()));
            }
            match items.count() {
                0 => {}
                more => text.line(format_args!("  {verb} {more} more; -v lists them all")),
            }
        }
        let data = self.with(Status::Deleted).flat_map(|it| &it.data);
        list_data(
            &mut text,
            "Deleted data with its group",
            &Vec::from_iter(data),
        );
        text
    }
}

impl Report {
    fn appeared_text(&self, most: usize) -> Text {
        let mut text = Text::default();
        let Some(appeared) = &self.appeared else {
            return text;
        };
        text.line(match appeared.len() {
            0 => "Nothing has appeared since the plan was saved.",
            _ => "Appeared since the plan was saved, and so not deleted:",
        });
        for it in appeared.iter().take(most) {
            let of = it.cluster.as_ref().filter(|name| **name != it.id);
            let of = of.map(|name| format!(", of {name}")).unwrap_or_default();
            text.line(format_args!("  {} {}{of}", it.noun, it.id));
        }
        if let Some(more @ 1..) = appeared.len().checked_sub(most) {
            text.line(format_args!("  and {more} more; -v lists them all"));
        }
        text
    }

    /// All but the closing lines, so that it can serve as a plan to confirm.
    pub fn body(&self, is_verbose: bool) -> Text {
        let most = |usual| if is_verbose { usize::MAX } else { usual };
        let mut text = Text::default();
        if self.dry_run {
            text.append(self.plan_text(is_verbose));
        } else if self.command.first_phase() == PhaseName::Clusters {
            text.append(outcomes::text(self.clusters.outcomes()));
        }
        let mut phases = Text::default();
        let share = if self.dry_run {
            SHOWN / self.phases.len().max(1)
        } else {
            SHOWN
        };
        for phase in &self.phases {
            if phase.name != PhaseName::Clusters || phase.failure().is_some() {
                phases.append(phase.text(most(share)));
            }
        }
        text.section(phases);
        text.section(self.appeared_text(most(SHOWN)));
        text
    }

    pub fn text(&self, is_verbose: bool) -> Text {
        let (mut text, mut ending) = (self.body(is_verbose), Text::default());
        if self.dry_run {
            ending.line(self.verdict());
        } else {
            self.totals().text(&mut ending, ["Deleted", "Kept", "Left"]);
        }
        match self.next(&Typed::now()) {
            Some((remains, command)) => {
                ending.paragraph([], "", &format!("{remains}:"));
                ending.spans([span("  "), span(command).bold()]);
            }
            None => ending.line(self.verdict()),
        }
        text.section(ending);
        text
    }

    pub(super) fn verdict(&self) -> &'static str {
        let mut kept = self.phases.iter().flat_map(|it| it.with(Status::Kept));
        // A sweep's rule keeps what nothing proves to be an orphan, which may be one all the same.
        let has_unproved = kept.any(|it| it.code.is_some());
        let outcomes = self.clusters.outcomes();
        match (self.dry_run, self.exit_code) {
            (true, Exit::Done) => "This was a dry run: nothing was changed.",
            (true, _) => "This was a dry run: nothing was changed. It could not plan every phase.",
            (false, Exit::Done) if has_unproved => {
                "Done. What the sweeps kept is still there, and is listed with the reason."
            }
            (false, Exit::Done) if !self.spared.is_empty() => {
                "Done. unstick leaves the infrastructure."
            }
            (false, Exit::Done)
                if outcomes
                    .iter()
                    .any(|it| !it.kept.is_empty() || it.result != crate::engine::Ending::Gone)
                    || self.items().any(|it| it.outcome == Status::Kept) =>
            {
                "Done. What is still there is listed with the reason."
            }
            (false, Exit::Done) => "Done, and nothing is left behind.",
            (false, Exit::Leaked) => "Cloud resources remain, or could not be checked.",
            (false, _) => "Not finished. The next run carries on from here.",
        }
    }
}
