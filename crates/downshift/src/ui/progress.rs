//! Progress on stderr: a live line for each cluster on a terminal, plain lines elsewhere.

use std::collections::HashMap;
use std::time::Duration;

use downshift_core::model::{ClusterName, Identity};
use downshift_core::plan::Rung;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;

use super::{note, note_timed, readable};
use crate::engine::{Event, Reporter};

const REDRAW: Duration = Duration::from_millis(250);

pub struct Progress(Option<Live>);

struct Live {
    screen: MultiProgress,
    total: ProgressBar,
    lines: Mutex<HashMap<ClusterName, ProgressBar>>,
}

fn bar(length: usize, template: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
    ProgressBar::new(length as u64)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear)
}

impl Progress {
    pub fn new(clusters: usize) -> Self {
        let screen = MultiProgress::new();
        Self((!screen.is_hidden()).then(|| {
            let template = "{spinner} {pos} of {len} clusters ended, {elapsed}";
            let total = screen.add(bar(clusters, template));
            total.enable_steady_tick(REDRAW);
            Live {
                screen,
                total,
                lines: Mutex::default(),
            }
        }))
    }
}

fn words(event: &Event) -> String {
    match event {
        Event::Phase(message) | Event::Waiting(message) => message.to_string(),
        Event::Acted(step) => match step.passed_over.first() {
            Some((_, why)) if step.rung != Rung::Force => {
                format!("{}: {} ({why})", step.rung, step.summary)
            }
            _ => format!("{}: {}", step.rung, step.explained()),
        },
        Event::Deleted(resource) => format!("{} is gone", resource.label()),
        Event::Trouble(why) => format!("will try again: {why}"),
        Event::Ended(outcome) if outcome.detail.is_empty() => outcome.result.words().to_owned(),
        Event::Ended(outcome) => format!("{}: {}", outcome.result.words(), outcome.detail),
    }
}

impl Reporter for Progress {
    fn report(&self, cluster: &Identity, event: Event) {
        let (name, words) = (&cluster.name, words(&event));
        let Some(live) = &self.0 else {
            return note_timed(format_args!("{name}: {words}"));
        };
        let mut lines = live.lines.lock();
        if let Event::Ended(_) = event {
            if let Some(line) = lines.remove(name) {
                live.screen.remove(&line);
            }
            live.total.inc(1);
            live.screen
                .suspend(|| note(format_args!("{name}: {words}")));
            return;
        }
        let line = lines.entry(name.clone()).or_insert_with(|| {
            live.screen
                .add(bar(0, "  {prefix:.bold}  {wide_msg}").with_prefix(readable(name)))
        });
        line.set_message(readable(words));
    }
}
