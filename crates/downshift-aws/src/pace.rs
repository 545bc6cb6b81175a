//! Keeps within EC2's request limits: a token bucket for each action, account and region.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// The burst and the time between requests: four fifths of AWS's defaults, which the cluster's
/// neighbours share.
fn limit(action: &str) -> (u32, Duration) {
    match action {
        "DeleteVpcEndpoints" => (3, Duration::from_secs(100) / 24),
        "DeleteVpcEndpointServiceConfigurations" => (8, Duration::from_secs(10) / 8),
        _ if action.starts_with("Describe") => (80, Duration::from_secs(1) / 16),
        _ => (40, Duration::from_secs(1) / 4),
    }
}

/// When each action's bucket will be full again.
#[derive(Default)]
pub(crate) struct Pace(Mutex<HashMap<&'static str, Instant>>);

impl Pace {
    /// Takes a token, and returns how long to wait before using it.
    pub fn reserve(&self, action: &'static str, now: Instant) -> Duration {
        let (burst, interval) = limit(action);
        let mut buckets = self.0.lock();
        let full_at = buckets.entry(action).or_insert(now);
        *full_at = now.max(*full_at) + interval;
        (*full_at - now).saturating_sub(interval * burst)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endpoints_and_their_services_have_far_smaller_buckets() {
        let (pace, now) = (Pace::default(), Instant::now());
        for (action, size, refill) in [
            ("DeleteVpcEndpoints", 4.0, 0.3),
            ("DeleteVpcEndpointServiceConfigurations", 10.0, 1.0),
        ] {
            for sent in 1..=50 {
                let wait = pace.reserve(action, now).as_secs_f64();
                assert!(f64::from(sent) <= size + refill * wait, "{action} {sent}");
            }
        }
    }

    #[test]
    fn five_hundred_machines_never_empty_the_accounts_buckets() {
        let (pace, start) = (Pace::default(), Instant::now());
        // A rest fills a bucket only to its brim.
        for now in [start, start + Duration::from_hours(1)] {
            for (action, size, refill) in [
                ("DescribeInstances", 100.0, 20.0),
                ("TerminateInstances", 50.0, 5.0),
            ] {
                for sent in 1..=500 {
                    let wait = pace.reserve(action, now).as_secs_f64();
                    assert!(f64::from(sent) <= size + refill * wait, "{action} {sent}");
                    assert!(sent > 40 || wait == 0.0, "{action} {sent}");
                }
            }
        }
    }
}
