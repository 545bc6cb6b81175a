//! Bounds the requests in flight, and with them the connections, each of which costs 50 KiB or more.

use std::pin::pin;
use std::time::Duration;

use http::Method;
use http::request::Parts;
use tokio::sync::Semaphore;
use tokio::time::timeout;

const WIDTH: usize = 24;
/// A slower request gives up its place, or one kind with a dead webhook would hold up all the others.
const LONGEST_HOLD: Duration = Duration::from_secs(1);
const LEASES: &str = "/apis/coordination.k8s.io/";

/// Writes have their own, so that a condition is not published behind a fleet's reads.
pub(crate) struct Lanes {
    reads: Semaphore,
    writes: Semaphore,
}

impl Default for Lanes {
    fn default() -> Self {
        Self {
            reads: Semaphore::new(WIDTH),
            writes: Semaphore::new(WIDTH),
        }
    }
}

impl Lanes {
    /// Awaits `exchange` in its turn. A Lease never waits.
    pub async fn carry<T>(&self, request: &Parts, exchange: impl Future<Output = T>) -> T {
        let mut exchange = pin!(exchange);
        let lane = match request.method {
            _ if request.uri.path().starts_with(LEASES) => return exchange.await,
            Method::GET => &self.reads,
            _ => &self.writes,
        };
        let place = lane.acquire().await;
        if let Ok(answer) = timeout(LONGEST_HOLD, &mut exchange).await {
            return answer;
        }
        drop(place);
        exchange.await
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use http::Request;
    use tokio::time::{Instant, sleep};

    use super::*;

    /// How long `last` waits behind a full lane of reads that each take `each`.
    async fn wait(each: Duration, last: http::request::Builder) -> Duration {
        let (lanes, began) = (Lanes::default(), Instant::now());
        let head = |request: http::request::Builder| request.body(()).unwrap().into_parts().0;
        let (read, last) = (head(Request::get("/api/v1/pods")), head(last));
        let reads = join_all((0..WIDTH).map(|_| lanes.carry(&read, sleep(each))));
        let last = lanes.carry(&last, async { began.elapsed() });
        futures::join!(reads, last).1
    }

    #[tokio::test(start_paused = true)]
    async fn a_read_waits_for_a_place_but_not_behind_a_hung_kind_and_nothing_else_waits_for_reads()
    {
        let (quick, hung) = (Duration::from_millis(20), Duration::from_secs(30));
        assert_eq!(wait(quick, Request::get("/api")).await, quick);
        assert_eq!(wait(hung, Request::get("/api")).await, LONGEST_HOLD);
        assert_eq!(wait(hung, Request::patch("/api")).await, Duration::ZERO);
        assert_eq!(wait(hung, Request::get(LEASES)).await, Duration::ZERO);
    }
}
