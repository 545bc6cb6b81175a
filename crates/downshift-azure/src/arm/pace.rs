//! How long deletions have taken, so that scarce reads are not spent on polls that come too early.

use std::collections::HashMap;
use std::time::Duration;

use downshift_core::azure::ArmId;
use parking_lot::Mutex;

/// Like things can take very unlike times, so none is left alone for longer.
const LONGEST_UNWATCHED: Duration = Duration::from_secs(60);

/// The ages of deletions at their polls.
#[derive(Default, Clone, Copy)]
struct Seen {
    last_running: Duration,
    first_ended: Option<Duration>,
}

/// By type of resource.
#[derive(Default)]
pub(super) struct Pace(Mutex<HashMap<String, Seen>>);

impl Pace {
    pub fn note_running(&self, id: &ArmId, age: Duration) {
        let mut all = self.0.lock();
        let seen = all.entry(id.resource_type()).or_default();
        seen.last_running = seen.last_running.max(age);
    }

    pub fn note_ended(&self, id: &ArmId, age: Duration) {
        let mut all = self.0.lock();
        let seen = all.entry(id.resource_type()).or_default();
        seen.first_ended = Some(seen.first_ended.map_or(age, |it| it.min(age)));
    }

    /// Whether others of its type were still running at this age, and none was seen to have ended.
    /// Polls are `pause` apart, so ages within half of that are the same.
    pub fn is_too_early(&self, id: &ArmId, age: Duration, pause: Duration) -> bool {
        let seen = self.0.lock().get(&id.resource_type()).copied();
        seen.is_some_and(|seen| {
            age < LONGEST_UNWATCHED.min(seen.last_running + pause / 2)
                && seen.first_ended.is_some_and(|it| age + pause / 2 < it)
        })
    }
}
