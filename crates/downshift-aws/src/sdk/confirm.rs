//! Confirms deletions in Route 53 and IAM. Their quotas set a fleet's pace, and reading each one
//! back would make it take half as long again. So while a quota is busy, deletions wait to share a list.

use std::sync::Arc;
use std::time::Duration;

use downshift_core::aws::{AwsId, AwsKind};
use downshift_core::backoff::Backoff;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::batch::Batches;
use super::quota::Service;
use super::{Answer, LIST_TRUSTED_FOR, Sdk, route53};
use crate::port::{Api, By, Found};

/// Deletions come in waves, and the first waits this long for the rest.
const WAVE: Duration = Duration::from_secs(2);
/// The least time between two rounds of one page. It grows with the square of the pages: the
/// list costs more, and a larger fleet has more to do meanwhile.
const FOR_ONE_PAGE: Duration = Duration::from_secs(4);
/// The first rounds come sooner, since IAM has nothing to do until some clusters have moved on.
const AT_FIRST: Backoff = Backoff::new(WAVE, LIST_TRUSTED_FOR);
/// So many are cheaper to read one by one than with a list, which may have many pages.
const FEW: usize = 2;
/// The time of two requests, and a little more.
const IAM_IS_QUIET: Duration = Duration::from_millis(120);
/// IAM's reads can be this far behind.
const IAM_CATCHES_UP: Duration = Duration::from_secs(2);

/// Gathers deletions for a round of reads.
#[derive(Default)]
struct Rounds {
    waiting: Batches<(), (), Option<Instant>>,
    /// When the last round began, and how many there have been in a row.
    last: Mutex<Option<(Instant, u32)>>,
}

#[derive(Clone, Copy)]
struct Pace {
    after_first_deletion: Duration,
    after_last_round: Duration,
}

impl Pace {
    /// For what only a cluster's end waits for.
    const IDLE: Self = Self {
        after_first_deletion: LIST_TRUSTED_FOR,
        after_last_round: Duration::ZERO,
    };

    fn prompt(pages: u32) -> Self {
        Self {
            after_first_deletion: WAVE,
            after_last_round: FOR_ONE_PAGE
                .saturating_mul(pages.saturating_pow(2))
                .min(LIST_TRUSTED_FOR),
        }
    }
}

impl Rounds {
    /// Waits for the next round, which a `lull` brings forward. Returns when it began, if it has enough for a list.
    async fn join<L: Future<Output = ()>>(
        &self,
        pace: Pace,
        lull: impl Fn() -> L,
    ) -> Option<Instant> {
        let until_due = || async {
            let now = Instant::now();
            let last = (*self.last.lock()).filter(|(began, _)| now < *began + 2 * LIST_TRUSTED_FOR);
            let (began, rounds) = last.unwrap_or((now, 0));
            let pause = AT_FIRST.after(rounds).min(pace.after_last_round);
            timeout_at((now + pace.after_first_deletion).max(began + pause), lull())
                .await
                .ok();
            *self.last.lock() = Some((Instant::now(), rounds.saturating_add(1)));
        };
        let count = |all: Vec<()>| std::future::ready((all.len() > FEW).then(Instant::now));
        self.waiting
            .join((), (), usize::MAX, until_due, count)
            .await
    }
}

#[derive(Default)]
pub struct Memory {
    records: Rounds,
    zones: Rounds,
    iam: Rounds,
}

impl Sdk {
    async fn next_round(&self, kind: AwsKind) -> Option<Instant> {
        let Memory {
            records,
            zones,
            iam,
        } = &self.confirmations;
        let (rounds, pace, service, gap) = match kind {
            // A cluster's network waits for these.
            AwsKind::Record => (
                records,
                Pace::prompt(self.dns.pages_of_zones()),
                Service::Route53,
                route53::IS_QUIET_AFTER,
            ),
            AwsKind::Zone => (zones, Pace::IDLE, Service::Route53, route53::IS_QUIET_AFTER),
            _ => (iam, Pace::IDLE, Service::Iam, IAM_IS_QUIET),
        };
        rounds.join(pace, || self.session.quiet(service, gap)).await
    }

    pub(super) async fn confirm(&self, id: &AwsId) -> Answer<bool> {
        let (deleted, kind) = (Instant::now(), id.kind());
        let shared = self.next_round(kind).await;
        let is_it = |it: &Found| it.id == id.name();
        let is_shown = match (id.zone().filter(|_| kind == AwsKind::Record), shared) {
            (Some(zone), Some(round)) if self.is_empty_since(zone, round).await => {
                self.dns.forget_records(zone);
                false
            }
            (Some(zone), _) => {
                let all = self.describe_records_since(zone, deleted).await;
                let all = all.inspect_err(|_| self.dns.forget_records(zone))?;
                all.iter().any(is_it)
            }
            (None, Some(_)) => self.list_since(kind, deleted).await?.iter().any(is_it),
            (None, None) => self.read_back(id).await?,
        };
        if is_shown && id.zone().is_none() {
            sleep_until(deleted + IAM_CATCHES_UP).await;
        }
        Ok(!is_shown)
    }

    async fn list_since(&self, kind: AwsKind, since: Instant) -> Answer<Arc<[Found]>> {
        let everything = [(By::Nothing, String::new())];
        let list = self.fetch("", kind, &everything);
        self.lists.get_since(kind, since, list).await
    }

    /// The list of zones counts their records, and so answers for every cluster's private zone at once.
    async fn is_empty_since(&self, zone: &str, since: Instant) -> bool {
        // A public zone is everybody's, and never empty.
        let is_public = |it: &Found| it.id == zone && it.attributes.is_taken;
        let known = self.describe("", AwsKind::Zone, By::Nothing, "").await;
        if known.is_ok_and(|all| all.iter().any(is_public)) {
            return false;
        }
        // The zone may have gone since, which it can only when empty.
        let has_none = |it: &Found| it.id != zone || it.attributes.is_empty;
        let zones = self.list_since(AwsKind::Zone, since).await;
        zones.is_ok_and(|all| all.iter().all(has_none))
    }

    /// Returns whether it is still shown.
    async fn read_back(&self, id: &AwsId) -> Answer<bool> {
        let found = self.describe("", id.kind(), By::Id, id.name()).await?;
        if found.is_empty() {
            // A sweep would ask for each that the last list still has.
            let is_left = |it: &&Found| it.id != id.name();
            let rest = |all: &Arc<[Found]>| all.iter().filter(is_left).cloned().collect();
            self.lists.amend(&id.kind(), rest).await;
        }
        Ok(!found.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;

    /// When the rounds are for deletions at these seconds, and whether each makes a list.
    async fn rounds(pace: Pace, seconds: impl Iterator<Item = u64>) -> Vec<(u64, bool)> {
        let (rounds, began) = (&Rounds::default(), Instant::now());
        let confirmed_at = |second: u64| async move {
            sleep(Duration::from_secs(second) + Duration::from_millis(second.min(1))).await;
            let is_shared = rounds.join(pace, pending).await.is_some();
            (began.elapsed().as_secs(), is_shared)
        };
        let mut times = join_all(seconds.map(confirmed_at)).await;
        times.dedup();
        times
    }

    #[tokio::test(start_paused = true)]
    async fn on_a_busy_quota_a_longer_list_is_made_less_often() {
        let small = rounds(Pace::prompt(1), (0..14).chain([100])).await;
        assert_eq!(
            small,
            [(2, false), (6, true), (10, true), (14, true), (102, false)]
        );
        let large = rounds(Pace::prompt(3), 0..60).await;
        assert_eq!(
            large,
            [(2, false), (6, true), (14, true), (30, true), (60, true)]
        );
        assert_eq!(rounds(Pace::IDLE, 0..10).await, [(30, true)]);
    }

    #[tokio::test(start_paused = true)]
    async fn in_a_lull_nothing_waits() {
        let began = Instant::now();
        assert_eq!(Rounds::default().join(Pace::IDLE, || ready(())).await, None);
        assert_eq!(began.elapsed(), Duration::ZERO);
    }
}
