//! Waits that double after each failure.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

#[derive(Debug, Clone, Copy)]
pub struct Backoff(ExponentialBuilder);

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        let delays = ExponentialBuilder::new().without_max_times();
        Self(delays.with_min_delay(first).with_max_delay(longest))
    }

    /// The wait after so many earlier ones.
    pub fn after(self, waits: u32) -> Duration {
        const DOUBLINGS: u32 = 32;
        let wait = self.0.build().nth(waits.min(DOUBLINGS) as usize);
        wait.unwrap_or_default()
    }
}
