//! Keeps requests within their quotas, so that we do not lock out whoever shares them.
//!
//! A request takes from all its quotas at one instant, just before it is sent. Taking them one by
//! one would let requests bunch up behind the last, and would lose allowance on cancellation.
//! `governor` cannot do that, has no sliding window, and cannot be closed by a `Retry-After`.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::{Line, Rank};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Limit {
    /// A token bucket: its size, and how many tokens come back in a period.
    Bucket(u32, u32, Duration),
    /// So many requests in any stretch of this length.
    Window(u32, Duration),
    /// Nothing is published, but a `Retry-After` still applies.
    Unknown,
}

/// Requests with equal quotas share one allowance.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Quota {
    pub scope: String,
    pub limit: Limit,
}

/// A cloud counts a request when it arrives, which is not when it left, so leave some room.
const BURST_SHARE: f64 = 0.95;
const PERIOD_STRETCH: f64 = 1.02;
/// Two clocks never run quite alike.
const DRIFT: f64 = 1.001;

pub struct Limiter {
    stretch: f64,
    meters: Mutex<HashMap<Quota, Meter>>,
    /// One queue for each quota that requests name first.
    queues: Mutex<HashMap<Quota, Arc<Line>>>,
}

impl Default for Limiter {
    fn default() -> Self {
        Self {
            stretch: PERIOD_STRETCH,
            meters: Mutex::default(),
            queues: Mutex::default(),
        }
    }
}

struct Meter {
    stretch: f64,
    closed_until: Instant,
    /// When the allowance is whole again.
    rested_at: Instant,
    /// For a window: when each recent request stops counting.
    expiries: VecDeque<Instant>,
}

impl Meter {
    fn new(now: Instant, stretch: f64) -> Self {
        Self {
            stretch,
            closed_until: now,
            rested_at: now,
            expiries: VecDeque::new(),
        }
    }

    fn wait(&self, limit: Limit, now: Instant) -> Duration {
        let for_allowance = match limit {
            Limit::Bucket(size, refill, period) => {
                let spare = (f64::from(size) * BURST_SHARE).floor() - 1.0;
                let debt = self.rested_at - now;
                debt.saturating_sub((period / refill).mul_f64(self.stretch * spare))
            }
            Limit::Window(size, _) => match self.expiries.front() {
                Some(oldest) if self.expiries.len() >= size as usize => *oldest - now,
                _ => Duration::ZERO,
            },
            Limit::Unknown => Duration::ZERO,
        };
        for_allowance.max(self.closed_until - now)
    }

    fn take(&mut self, limit: Limit, now: Instant) {
        match limit {
            Limit::Bucket(_, refill, period) => {
                self.rested_at = self.rested_at.max(now) + (period / refill).mul_f64(self.stretch);
            }
            Limit::Window(_, period) => {
                while self
                    .expiries
                    .pop_front_if(|expiry| *expiry <= now)
                    .is_some()
                {}
                self.rested_at = now + period.mul_f64(PERIOD_STRETCH);
                self.expiries.push_back(self.rested_at);
            }
            Limit::Unknown => {}
        }
    }
}

impl Limiter {
    /// For buckets that are declared smaller than they are. The rest of the burst absorbs late
    /// arrivals, which do not add up, so these refill at their whole rate.
    pub fn at_full_rate() -> Self {
        Self {
            stretch: DRIFT,
            ..Self::default()
        }
    }

    /// Waits until the request may go. Fails at once, with the wait, if that ends after `deadline`.
    /// It goes in order of arrival, since a deadline leaves no time to be overtaken.
    pub async fn admit(&self, quotas: &[Quota], deadline: Instant) -> Result<(), Duration> {
        self.queue(quotas, Rank::last(), Some(deadline)).await
    }

    /// Waits until the request may go, after those that outrank [`Rank::current`].
    pub async fn admit_by_rank(&self, quotas: &[Quota]) {
        self.queue(quotas, Rank::current(), None).await.ok();
    }

    async fn queue(
        &self,
        quotas: &[Quota],
        rank: Rank,
        deadline: Option<Instant>,
    ) -> Result<(), Duration> {
        let Some((first, others)) = quotas.split_first() else {
            return Ok(());
        };
        let line = || Arc::new(Line::new(1));
        let queue = Arc::clone(self.queues.lock().entry(first.clone()).or_insert_with(line));
        loop {
            self.wait(quotas, deadline)?;
            // A slow quota, such as one zone's, is waited for outside the queue.
            pause(self.wait(others, deadline)?).await;
            let turn = queue.enter(rank).await;
            pause(self.wait([first], deadline)?).await;
            if !turn.is_outranked() && self.try_take(quotas) {
                return Ok(());
            }
        }
    }

    /// How much of its burst a quota has, from 1 down to 0 if a request would have to wait.
    pub fn share_left(&self, quota: &Quota) -> f64 {
        let is_queued = (self.queues.lock().get(quota)).is_some_and(|it| it.is_full());
        let (meters, now) = (self.meters.lock(), Instant::now());
        match (meters.get(quota), quota.limit) {
            _ if is_queued || !longest_wait(&meters, [quota], now).is_zero() => 0.,
            (Some(meter), Limit::Bucket(size, refill, period)) => {
                1. - (meter.rested_at - now).div_duration_f64(period / refill * size)
            }
            _ => 1.,
        }
    }

    /// Lets a batch gather, the longer the less is left of a burst. Otherwise its first members
    /// would spend the burst one by one, and the crowd behind them would wait for the refill.
    pub async fn spare_burst(&self, quotas: &[Quota]) {
        let gathering = |quota: &Quota| match quota.limit {
            Limit::Bucket(_, refill, period) => {
                let spent = (1. - self.share_left(quota)).clamp(0., 1.);
                (period / refill).mul_f64(spent / 2.)
            }
            _ => Duration::ZERO,
        };
        pause(quotas.iter().map(gathering).max().unwrap_or_default()).await;
    }

    /// Obeys a `Retry-After` for every request that shares the quota.
    pub fn close(&self, quota: &Quota, pause: Duration) {
        let now = Instant::now();
        let mut meters = self.meters.lock();
        let meter = meters
            .entry(quota.clone())
            .or_insert(Meter::new(now, self.stretch));
        meter.closed_until = meter.closed_until.max(now + pause);
    }

    /// How much longer a `Retry-After` keeps any of these closed.
    pub fn closed_for(&self, quotas: &[Quota]) -> Duration {
        let (meters, now) = (self.meters.lock(), Instant::now());
        let left = |quota| Some(meters.get(quota)?.closed_until - now);
        quotas.iter().filter_map(left).max().unwrap_or_default()
    }

    fn wait<'a>(
        &self,
        quotas: impl IntoIterator<Item = &'a Quota>,
        deadline: Option<Instant>,
    ) -> Result<Duration, Duration> {
        let now = Instant::now();
        let wait = longest_wait(&self.meters.lock(), quotas, now);
        match deadline.is_some_and(|it| now + wait > it) {
            true => Err(wait),
            false => Ok(wait),
        }
    }

    fn try_take(&self, quotas: &[Quota]) -> bool {
        let now = Instant::now();
        let mut meters = self.meters.lock();
        if !longest_wait(&meters, quotas, now).is_zero() {
            return false;
        }
        // Each VM has meters of its own, and a controller outlives any number of VMs.
        if meters.len() == meters.capacity() {
            meters.retain(|_, meter| meter.rested_at.max(meter.closed_until) > now);
        }
        for quota in quotas {
            let meter = meters
                .entry(quota.clone())
                .or_insert(Meter::new(now, self.stretch));
            meter.take(quota.limit, now);
        }
        true
    }
}

async fn pause(wait: Duration) {
    if !wait.is_zero() {
        sleep(wait).await;
    }
}

fn longest_wait<'a>(
    meters: &HashMap<Quota, Meter>,
    quotas: impl IntoIterator<Item = &'a Quota>,
    now: Instant,
) -> Duration {
    quotas
        .into_iter()
        .filter_map(|quota| Some(meters.get(quota)?.wait(quota.limit, now)))
        .max()
        .unwrap_or_default()
}
