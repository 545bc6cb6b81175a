//! When a wait on a cloud is given up.
//!
//! Every limit follows from the grace period. Only time without progress counts, and whoever has used
//! a limit up gets a sixth of it from then on, so that the steps of a command do not each sit it out.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use downshift_core::plan::Policy;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};

const AFTER_LAPSE: u32 = 6;
/// A cloud that is only slow gets its full time again after this.
const LAPSE_KEPT_FOR: Duration = Duration::from_mins(5);
/// No attempt is begun with less time than this left.
const SHORTEST_ATTEMPT: Duration = Duration::from_secs(1);
/// A list of fewer pages is never too slow: it may have waited for a quota.
const MANY_PAGES: u32 = 100;
const MOST_PAGES: u32 = 2_000;

/// A process has one command line, and its clients are made in many places.
static OF_COMMAND: Mutex<Grace> = Mutex::new(Grace(Policy::PLAIN.grace.unsigned_abs()));

/// `--cluster-grace-period`.
#[derive(Debug, Clone, Copy)]
pub struct Grace(pub Duration);

impl Grace {
    const LEAST: Duration = Duration::from_secs(30);

    pub fn of_command() -> Self {
        *OF_COMMAND.lock()
    }

    pub fn set_for_command(self) {
        *OF_COMMAND.lock() = self;
    }

    fn for_answer(self) -> Duration {
        self.0.clamp(Self::LEAST, Duration::from_mins(2))
    }

    fn for_progress(self) -> Duration {
        self.0.clamp(Self::LEAST, Duration::from_mins(40)) * 3
    }
}

/// Remembers which parts of a cloud have kept a request or a list waiting in vain.
#[derive(Default)]
pub struct Patience(Mutex<HashMap<String, Instant>>);

impl Patience {
    /// Those of one `scope` are expected to fail together.
    pub fn request(&self, scope: String, grace: Grace) -> Allowance<'_> {
        Allowance {
            patience: self,
            scope,
            full: grace.for_answer(),
            spent: Duration::ZERO,
            waiting_since: None,
        }
    }

    pub fn list(&self, scope: String, grace: Grace) -> Pages<'_> {
        Pages {
            patience: self,
            scope,
            full: grace.for_progress(),
            began: Instant::now(),
            read: 0,
        }
    }

    fn limit(&self, scope: &str, full: Duration) -> Duration {
        match self.0.lock().get(scope) {
            Some(lapsed) if lapsed.elapsed() < LAPSE_KEPT_FOR => full / AFTER_LAPSE,
            _ => full,
        }
    }

    fn lapse(&self, scope: &str) {
        self.0.lock().insert(scope.to_owned(), Instant::now());
    }
}

/// The time that one request may wait on the cloud, over all its attempts. Our own pacing is free.
pub struct Allowance<'p> {
    patience: &'p Patience,
    scope: String,
    full: Duration,
    spent: Duration,
    waiting_since: Option<Instant>,
}

impl Allowance<'_> {
    pub fn limit(&self) -> Duration {
        self.patience.limit(&self.scope, self.full)
    }

    fn left(&self) -> Duration {
        self.limit().saturating_sub(self.spent)
    }

    fn stop_clock(&mut self) {
        self.spent += (self.waiting_since.take()).map_or(Duration::ZERO, |it| it.elapsed());
    }

    /// `None` if the time ran out first.
    pub async fn spend<T>(&mut self, wait: impl Future<Output = T>) -> Option<T> {
        self.waiting_since = Some(Instant::now());
        let done = timeout(self.left(), wait).await.ok();
        self.stop_clock();
        done
    }

    /// Returns false, at once, if no time would be left for another attempt.
    pub async fn pause(&mut self, pause: Duration) -> bool {
        pause + SHORTEST_ATTEMPT <= self.left() && self.spend(sleep(pause)).await.is_some()
    }

    /// The cloud has said something other than to try again.
    pub fn answered(&mut self) {
        self.spent = Duration::ZERO;
        self.patience.0.lock().remove(&self.scope);
    }
}

/// Here, because a caller with a deadline of its own may drop the request first.
impl Drop for Allowance<'_> {
    fn drop(&mut self) {
        self.stop_clock();
        if self.spent >= self.full / 2 {
            self.patience.lapse(&self.scope);
        }
    }
}

/// Ends a list that would not end by itself.
pub struct Pages<'p> {
    patience: &'p Patience,
    scope: String,
    full: Duration,
    began: Instant,
    read: u32,
}

impl Pages<'_> {
    /// Counts a page that links to another.
    pub fn may_go_on(&mut self) -> bool {
        self.read += 1;
        let is_late = self.began.elapsed() >= self.patience.limit(&self.scope, self.full);
        let is_endless = self.read >= MOST_PAGES || (self.read >= MANY_PAGES && is_late);
        if is_endless {
            self.patience.lapse(&self.scope);
        }
        !is_endless
    }
}

/// When work that shares quotas last made progress. While any of it does, the rest may only be queueing.
#[derive(Default)]
pub struct Pulse(Mutex<Option<Instant>>);

impl Pulse {
    /// For what happens only so often. A poll or a retry is no progress.
    pub fn beat(&self) {
        *self.0.lock() = Some(Instant::now());
    }

    /// Ends once there has been no beat for `length`, counted from now at the earliest.
    async fn quiet_for(&self, length: Duration) {
        let mut since = Instant::now();
        loop {
            sleep_until(since + length).await;
            match *self.0.lock() {
                Some(beat) if beat > since => since = beat,
                _ => return,
            }
        }
    }
}

/// Gives up on the cloud work of one cluster, or one group, when nothing moves.
pub struct Vigil {
    full: Duration,
    has_lapsed: AtomicBool,
}

/// Says nothing of the resource: the cloud may yet finish what it was asked.
#[derive(Debug, PartialEq, Eq)]
pub struct Stalled(Duration);

impl fmt::Display for Stalled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.as_secs();
        write!(f, "gave up after {seconds} s without progress in the cloud")
    }
}

impl Vigil {
    pub fn new(grace: Grace) -> Self {
        Self {
            full: grace.for_progress(),
            has_lapsed: AtomicBool::new(false),
        }
    }

    /// Does `work`, or drops it. A large deletion shows its progress only by having fewer
    /// `parts_left`, which are counted when nothing else has moved for a while.
    pub async fn keep<T, C: Future<Output = Option<usize>>>(
        &self,
        pulse: &Pulse,
        work: impl Future<Output = T>,
        parts_left: impl Fn() -> C,
    ) -> Result<T, Stalled> {
        let limit = match self.has_lapsed.load(Ordering::Relaxed) {
            true => self.full / AFTER_LAPSE,
            false => self.full,
        };
        let count = async {
            let mut fewest = None;
            loop {
                pulse.quiet_for(limit / 4).await;
                let left = Box::pin(parts_left()).await;
                if left.zip(fewest).is_some_and(|(now, before)| now < before) {
                    pulse.beat();
                }
                fewest = left.into_iter().chain(fewest).min();
            }
        };
        tokio::select! {
            biased;
            done = work => return Ok(done),
            () = count => {}
            () = pulse.quiet_for(limit) => {}
        }
        self.has_lapsed.store(true, Ordering::Relaxed);
        Err(Stalled(limit))
    }
}

#[cfg(test)]
mod tests;
