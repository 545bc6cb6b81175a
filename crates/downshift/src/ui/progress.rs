//! Progress on stderr: a live line for each cluster on a terminal, plain lines elsewhere.

mod folding;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use downshift_core::model::{ClusterName, Identity};
use downshift_core::plan::Rung;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;

use self::folding::Folding;
use super::{note, note_timed, readable};
use crate::engine::{Event, Reporter};

const REDRAW: Duration = Duration::from_millis(250);
/// Between two lines of a large cluster's counts.
const RECOUNT: Duration = Duration::from_secs(5);

type Foldings = Mutex<BTreeMap<ClusterName, Folding>>;

pub struct Progress {
    live: Option<Live>,
    foldings: Arc<Foldings>,
}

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
        let live = (!screen.is_hidden()).then(|| {
            let template = "{spinner} {pos} of {len} clusters ended, {elapsed}";
            let total = screen.add(bar(clusters, template));
            total.enable_steady_tick(REDRAW);
            Live {
                screen,
                total,
                lines: Mutex::default(),
            }
        });
        let foldings = Arc::default();
        if live.is_none() {
            tokio::spawn(recount(Arc::downgrade(&foldings)));
        }
        Self { live, foldings }
    }
}

/// By the clock, since a burst of deletions may be followed by minutes of silence.
async fn recount(foldings: Weak<Foldings>) {
    loop {
        tokio::time::sleep(RECOUNT).await;
        let Some(foldings) = foldings.upgrade() else {
            return;
        };
        for (name, folding) in foldings.lock().iter_mut() {
            if let Some(news) = folding.news() {
                note_timed(format_args!("{name}: {news}"));
            }
        }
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

impl Progress {
    /// A line that stays.
    fn log(&self, name: &ClusterName, words: &str) {
        match &self.live {
            Some(live) => (live.screen).suspend(|| note(format_args!("{name}: {words}"))),
            None => note_timed(format_args!("{name}: {words}")),
        }
    }
}

impl Live {
    fn show(&self, name: &ClusterName, words: String) {
        let mut lines = self.lines.lock();
        let line = lines.entry(name.clone()).or_insert_with(|| {
            self.screen
                .add(bar(0, "  {prefix:.bold}  {wide_msg}").with_prefix(readable(name)))
        });
        line.set_message(readable(words));
    }

    fn end(&self, name: &ClusterName) {
        if let Some(line) = self.lines.lock().remove(name) {
            self.screen.remove(&line);
        }
        self.total.inc(1);
    }
}

impl Reporter for Progress {
    fn report(&self, cluster: &Identity, event: Event) {
        let (name, mut foldings) = (&cluster.name, self.foldings.lock());
        if let Event::Ended(_) = event {
            self.live.iter().for_each(|live| live.end(name));
            if let Some(totals) = foldings.remove(name).and_then(|it| it.totals()) {
                self.log(name, &totals);
            }
            return self.log(name, &words(&event));
        }
        let folding = foldings.entry(name.clone()).or_default();
        let is_theirs = matches!(event, Event::Acted(step) if step.third_party.is_some());
        match (&self.live, folding.folds(&event)) {
            (None, true) => {}
            (Some(live), true) => (folding.news().into_iter()).for_each(|it| live.show(name, it)),
            (Some(live), false) if !is_theirs => live.show(name, words(&event)),
            (_, false) => self.log(name, &words(&event)),
        }
    }
}
