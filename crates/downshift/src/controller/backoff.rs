//! Waits that double after each failure.

use std::time::Duration;

use tokio::time::Instant;

#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    last: Option<(Instant, Duration)>,
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self {
            first,
            longest,
            last: None,
        }
    }

    pub fn is_over(&self) -> bool {
        self.last.is_none_or(|(at, wait)| at.elapsed() >= wait)
    }

    /// Starts a wait, and returns its length.
    pub fn extend(&mut self) -> Duration {
        let wait = self.last.map_or(self.first, |(_, wait)| wait * 2);
        self.last.insert((Instant::now(), wait.min(self.longest))).1
    }

    /// Cuts the present wait back to the shortest.
    pub fn shorten(&mut self) {
        self.last = self.last.map(|(at, _)| (at, self.first));
    }

    pub fn reset(&mut self) {
        self.last = None;
    }
}
