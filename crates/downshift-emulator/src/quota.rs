//! Throttling, by ARM and by each provider.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use crate::route::{Call, Route};
use crate::world::World;
use crate::{ArmError, Kind, Method, Reply, id};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

/// One limit. A refused request uses none of it.
#[derive(Clone, Copy, Debug)]
pub enum Quota {
    /// Starts full, and gains `refill` tokens evenly over each `per`.
    Bucket {
        size: u32,
        refill: u32,
        per: Duration,
    },
    /// At most `limit` requests in any stretch of `per`.
    Window { limit: u32, per: Duration },
}

/// The default is what the public cloud documents.
#[derive(Clone, Debug)]
pub struct Quotas {
    /// ARM's, per principal. All principals together get 15 times as much.
    /// These and Network's: Microsoft's
    /// `azure-resource-manager/management/request-limits-and-throttling`.
    pub arm_reads: Quota,
    pub arm_deletes: Quota,
    pub arm_writes: Quota,
    /// Compute's, per VM.
    /// These and the next four: MicrosoftDocs/azure-compute-docs
    /// `articles/virtual-machines/compute-throttling-limits.md`.
    pub vm_gets: Quota,
    pub vm_deletes: Quota,
    pub vm_polls: Quota,
    /// Compute's, per subscription.
    pub compute_gets: Quota,
    pub compute_lists: Quota,
    pub compute_deletes: Quota,
    pub compute_polls: Quota,
    /// Undocumented: these are the limits that Compute's headers imply.
    /// Recorded in Azure/azure-service-operator
    /// `v2/internal/controllers/recordings/Test_Compute_Disk_CRUD.yaml`.
    pub disk_gets: Quota,
    pub disk_deletes: Quota,
    pub disk_polls: Quota,
    pub network_reads: Quota,
    pub network_deletes: Quota,
    /// Public record sets, per zone.
    /// These and the rest: MicrosoftDocs/azure-docs `includes/dns-limits.md`.
    pub dns_gets: Quota,
    pub dns_lists: Quota,
    pub dns_deletes: Quota,
    /// Per subscription.
    pub private_zone_deletes: Quota,
    /// Per zone.
    pub private_link_deletes: Quota,
    pub private_record_deletes: Quota,
}

impl Default for Quotas {
    fn default() -> Self {
        let bucket = |size, refill, per| Quota::Bucket { size, refill, per };
        let window = |limit, minutes: u32| Quota::Window {
            limit,
            per: MINUTE * minutes,
        };
        Quotas {
            arm_reads: bucket(250, 25, SECOND),
            arm_deletes: bucket(200, 10, SECOND),
            arm_writes: bucket(200, 10, SECOND),
            vm_gets: bucket(36, 12, MINUTE),
            vm_deletes: bucket(12, 4, MINUTE),
            vm_polls: bucket(45, 15, MINUTE),
            compute_gets: bucket(24_000, 8_000, MINUTE),
            compute_lists: bucket(900, 300, MINUTE),
            compute_deletes: bucket(1_500, 500, MINUTE),
            compute_polls: bucket(15_000, 5_000, MINUTE),
            disk_gets: window(15_000, 3),
            disk_deletes: window(3_000, 3),
            disk_polls: window(50_000, 3),
            network_reads: window(10_000, 5),
            network_deletes: window(1_000, 5),
            dns_gets: window(2_000, 1),
            dns_lists: window(60, 1),
            dns_deletes: window(200, 1),
            private_zone_deletes: window(40, 1),
            private_link_deletes: window(60, 1),
            private_record_deletes: window(60, 1),
        }
    }
}

impl Quota {
    fn times(self, factor: u32) -> Quota {
        match self {
            Quota::Bucket { size, refill, per } => Quota::Bucket {
                size: size.saturating_mul(factor),
                refill: refill.saturating_mul(factor),
                per,
            },
            Quota::Window { limit, per } => Quota::Window {
                limit: limit.saturating_mul(factor),
                per,
            },
        }
    }
}

/// By limiter, and by whom or what it counts for.
pub(crate) type Meters = HashMap<(&'static str, String), Meter>;

pub(crate) struct Meter {
    spent: f64,
    updated: Instant,
    recent: VecDeque<Instant>,
}

impl Meter {
    /// What would remain after one more request, or the seconds until there is room for it.
    fn room(&mut self, quota: Quota, now: Instant) -> Result<u32, u32> {
        let whole_seconds = |seconds: f64| (seconds.ceil() as u32).max(1);
        match quota {
            Quota::Bucket { size, refill, per } => {
                let rate = f64::from(refill) / per.as_secs_f64();
                self.spent = (self.spent - (now - self.updated).as_secs_f64() * rate).max(0.0);
                self.updated = now;
                self.recent.clear();
                let left = f64::from(size) - self.spent - 1.0;
                if left >= 0.0 {
                    Ok(left as u32)
                } else {
                    Err(whole_seconds(-left / rate))
                }
            }
            Quota::Window { limit, per } => {
                while self
                    .recent
                    .pop_front_if(|sent| now - *sent >= per)
                    .is_some()
                {}
                self.spent = 0.0;
                let wait = self
                    .recent
                    .front()
                    .map_or(per, |oldest| per - (now - *oldest));
                limit
                    .checked_sub(self.recent.len() as u32 + 1)
                    .ok_or(whole_seconds(wait.as_secs_f64()))
            }
        }
    }
}

/// The headers are in the page on ARM's limits, but for the `global-` ones, which are recorded.
/// Compute's names for the disks' limits are recorded too; those for the VMs' have no source.
#[derive(Clone, Copy)]
enum Limiter {
    Arm,
    Compute,
    Provider,
    /// A provider's count of lists, which has a header of its own.
    Collection,
}

type Limit<'a> = (Limiter, &'static str, &'a str, Quota);

impl World {
    /// Charges the request, and returns the headers that say what remains.
    pub(crate) fn charge(&mut self, call: &Call) -> Result<Vec<(String, String)>, Reply> {
        let Some(quotas) = &self.settings.quotas else {
            return Ok(Vec::new());
        };
        let polled = self.operations.by_id.get(id::name(&call.request.key));
        let (target, kind) = match polled {
            Some(deletion) => (deletion.key.as_str(), deletion.kind),
            None => (call.request.key.as_str(), Kind::of(&call.request.key)),
        };
        let limits = limits(quotas, call, target, kind);
        let now = Instant::now();
        let mut headers = Vec::new();
        for &(limiter, name, subject, quota) in &limits {
            let meter = self
                .meters
                .entry((name, subject.into()))
                .or_insert_with(|| Meter {
                    spent: 0.0,
                    updated: now,
                    recent: VecDeque::new(),
                });
            let room = meter.room(quota, now);
            let left = room.unwrap_or(0);
            headers.push(match limiter {
                Limiter::Arm => (
                    format!("x-ms-ratelimit-remaining-subscription-{name}"),
                    left.to_string(),
                ),
                Limiter::Compute => (
                    "x-ms-ratelimit-remaining-resource".into(),
                    format!("Microsoft.Compute/{name};{left}"),
                ),
                Limiter::Provider => (
                    "x-ms-ratelimit-remaining-subscription-resource-requests".into(),
                    left.to_string(),
                ),
                Limiter::Collection => (
                    "x-ms-ratelimit-remaining-subscription-resource-entities-read".into(),
                    left.to_string(),
                ),
            });
            if let Err(seconds) = room {
                let error = match limiter {
                    Limiter::Arm => ArmError::SubscriptionRequestsThrottled(seconds),
                    Limiter::Compute => ArmError::ComputeThrottled(seconds),
                    Limiter::Provider | Limiter::Collection => {
                        ArmError::ResourceRequestsThrottled(seconds)
                    }
                };
                let mut reply = error.reply(&call.request.path);
                reply.headers.extend(headers);
                return Err(reply);
            }
        }
        for (_, name, subject, _) in limits {
            if let Some(meter) = self.meters.get_mut(&(name, subject.into())) {
                meter.spent += 1.0;
                meter.recent.push_back(now);
            }
        }
        Ok(headers)
    }
}

/// For a poll, `target` and `kind` are those of what is being deleted.
fn limits<'a>(quotas: &Quotas, call: &'a Call, target: &'a str, kind: Kind) -> Vec<Limit<'a>> {
    use Limiter::*;
    let deletes = call.request.method == Method::DELETE;
    let (own, global, quota) = match call.request.is_read() {
        true => ("reads", "global-reads", quotas.arm_reads),
        false if deletes => ("deletes", "global-deletes", quotas.arm_deletes),
        false => ("writes", "global-writes", quotas.arm_writes),
    };
    let mut limits = vec![
        (Arm, own, call.caller.client_id(), quota),
        (Arm, global, "", quota.times(15)),
    ];
    let (lists, polls) = (
        call.route == Route::List,
        matches!(call.route, Route::Poll { .. }),
    );
    let zone = id::top_level(target).unwrap_or(target);
    match kind {
        Kind::Vm if lists => limits.push((
            Compute,
            "HighCostGetSubscriptionMaximum",
            "",
            quotas.compute_lists,
        )),
        Kind::Vm if polls => limits.extend([
            (Compute, "GetOperationResource", target, quotas.vm_polls),
            (
                Compute,
                "GetOperationSubscriptionMaximum",
                "",
                quotas.compute_polls,
            ),
        ]),
        Kind::Vm if deletes => limits.extend([
            (Compute, "DeleteVMResource", target, quotas.vm_deletes),
            (
                Compute,
                "DeleteVMSubscriptionMaximum",
                "",
                quotas.compute_deletes,
            ),
        ]),
        Kind::Vm => limits.extend([
            (Compute, "LowCostGetResource", target, quotas.vm_gets),
            (
                Compute,
                "LowCostGetSubscriptionMaximum",
                "",
                quotas.compute_gets,
            ),
        ]),
        Kind::Disk if polls => limits.push((Compute, "GetOperation3Min", "", quotas.disk_polls)),
        Kind::Disk if deletes => limits.push((Compute, "DeleteDisks3Min", "", quotas.disk_deletes)),
        Kind::Disk => limits.push((Compute, "LowCostGet3Min", "", quotas.disk_gets)),
        Kind::Record if lists => limits.extend([
            (Provider, "record lists", zone, quotas.dns_lists),
            (Collection, "record pages", zone, quotas.dns_lists),
        ]),
        Kind::Record if deletes => {
            limits.push((Provider, "record deletes", zone, quotas.dns_deletes))
        }
        Kind::Record => limits.push((Provider, "record gets", zone, quotas.dns_gets)),
        Kind::PrivateDnsZone if deletes => limits.push((
            Provider,
            "private zone deletes",
            "",
            quotas.private_zone_deletes,
        )),
        Kind::VnetLink if deletes => {
            limits.push((Provider, "link deletes", zone, quotas.private_link_deletes))
        }
        Kind::PrivateRecord if deletes => limits.push((
            Provider,
            "private record deletes",
            zone,
            quotas.private_record_deletes,
        )),
        _ if kind.is_network() && deletes => {
            limits.push((Provider, "network deletes", "", quotas.network_deletes))
        }
        _ if kind.is_network() => {
            limits.push((Provider, "network reads", "", quotas.network_reads))
        }
        _ => {}
    }
    limits
}
