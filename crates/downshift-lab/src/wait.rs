//! Polling with a deadline.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// Long enough for a loaded machine. Nothing waits this long unless it is about to fail.
pub const PATIENCE: Duration = Duration::from_secs(180);

pub async fn eventually(
    what: &str,
    every: Duration,
    mut done: impl AsyncFnMut() -> bool,
) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while !done().await {
        ensure!(Instant::now() < deadline, "waited {PATIENCE:?} for {what}");
        tokio::time::sleep(every).await;
    }
    Ok(())
}

/// For conditions that cost nothing to test.
pub async fn until(what: &str, done: impl Fn() -> bool) -> Result<()> {
    eventually(what, Duration::from_millis(25), async || done()).await
}

/// Polls until `done`, and panics after three minutes.
#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !done() {
        assert!(Instant::now() < deadline, "waited {PATIENCE:?} for {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}
