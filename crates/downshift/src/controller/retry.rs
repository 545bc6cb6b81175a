//! When something that failed is tried again.

use std::time::Duration;

use downshift_core::backoff::Backoff;
use tokio::time::Instant;

#[derive(Debug, Clone, Copy)]
pub struct Retries {
    backoff: Backoff,
    /// When the present wait began, and how many came before it.
    last: Option<(Instant, u32)>,
}

impl Retries {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self {
            backoff: Backoff::new(first, longest),
            last: None,
        }
    }

    pub fn is_over(&self) -> bool {
        (self.last).is_none_or(|(at, waits)| at.elapsed() >= self.backoff.after(waits))
    }

    /// Starts a wait, and returns its length.
    pub fn extend(&mut self) -> Duration {
        let waits = self.last.map_or(0, |(_, waits)| waits.saturating_add(1));
        self.last = Some((Instant::now(), waits));
        self.backoff.after(waits)
    }

    /// Cuts the present wait back to the shortest.
    pub fn shorten(&mut self) {
        self.last = self.last.map(|(at, _)| (at, 0));
    }

    pub fn reset(&mut self) {
        self.last = None;
    }
}
