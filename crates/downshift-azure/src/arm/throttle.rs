//! Which quota a 429 is about, and how long each kind stays closed.

use std::collections::HashMap;
use std::time::Duration;

use downshift_schedule::{Limit, Quota};
use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use tokio::time::Instant;

use super::ArmError;
use super::quota::{Quotas, Verb};
use super::transport::Request;

/// A metric's label, so nothing that Azure sends becomes one.
const KINDS: [&str; 7] = [
    "subscription_reads",
    "subscription_deletes",
    "compute",
    "network",
    "dns",
    "storage",
    "other",
];

/// The least that an answer says is left of Resource Manager's own quotas.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Remaining(Option<u32>);

impl Remaining {
    pub fn of(headers: &HeaderMap) -> Self {
        let counts = headers.iter().filter_map(|(name, count)| {
            let quota = name.as_str().strip_prefix("x-ms-ratelimit-remaining-")?;
            // The providers' counters end otherwise, as `resource` and `resource-requests` do.
            let is_own = matches!(quota.rsplit('-').next()?, "reads" | "writes" | "deletes");
            count.to_str().ok()?.parse().ok().filter(|_| is_own)
        });
        Self(counts.min())
    }
}

/// The provider and the type that serve a request, in lower case.
fn served_by(request: &Request<'_>) -> (String, String) {
    let path = request.url.path().to_lowercase();
    let served = path.rsplit_once("/providers/").unwrap_or_default().1;
    let mut segments = served.split('/').map(str::to_owned);
    let provider = segments.next().unwrap_or_default();
    (provider, segments.next().unwrap_or_default())
}

impl Quotas {
    /// Gives a request about a group or a subscription a quota of its own, so that a provider's 429
    /// on a list closes no more than such lists.
    pub(super) fn with_provider_in(mut self, request: &Request<'_>) -> Self {
        if self.provider.is_none() {
            let (subscription, verb) = (request.subscription, request.verb);
            let quota = Quota {
                scope: format!("{subscription} {:?} {verb:?}", served_by(request)).to_lowercase(),
                limit: Limit::Unknown,
            };
            self.all.push(self.provider.insert(quota).clone());
        }
        self
    }

    /// The quota that a 429 is about, and its kind. The counters outrank the code, because Azure
    /// also says `SubscriptionRequestsThrottled` of a limit on one operation.
    pub(super) fn named_by(
        &self,
        error: &ArmError,
        request: &Request<'_>,
    ) -> (&'static str, &Quota) {
        let is_gateways = match error.remaining {
            Remaining(Some(left)) => left == 0,
            Remaining(None) => matches!(
                error.code(),
                "SubscriptionRequestsThrottled" | "TenantRequestsThrottled"
            ),
        };
        let Some(quota) = self.provider.as_ref().filter(|_| !is_gateways) else {
            return match request.verb {
                Verb::Delete => ("subscription_deletes", &self.all[0]),
                _ => ("subscription_reads", &self.all[0]),
            };
        };
        let (provider, resource_type) = served_by(request);
        let kind = match provider.as_str() {
            "microsoft.compute" => "compute",
            "microsoft.network" if resource_type.contains("dns") => "dns",
            "microsoft.network" => "network",
            "microsoft.storage" => "storage",
            _ => "other",
        };
        (kind, quota)
    }
}

/// When the last closed quota of each kind opens.
#[derive(Default)]
pub(super) struct Throttles(Mutex<HashMap<&'static str, Instant>>);

impl Throttles {
    pub fn note(&self, kind: &'static str, pause: Duration) {
        let (mut all, until) = (self.0.lock(), Instant::now() + pause);
        let latest = all.entry(kind).or_insert(until);
        *latest = until.max(*latest);
    }

    pub fn left(&self) -> Vec<(&'static str, Duration)> {
        let (all, now) = (self.0.lock(), Instant::now());
        let left = |kind| (kind, all.get(kind).map_or(Duration::ZERO, |it| *it - now));
        KINDS.map(left).into()
    }
}
