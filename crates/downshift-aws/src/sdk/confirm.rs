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
use super::{Answer, LIST_TRUSTED_FOR, Sdk};
use crate::port::{Api, By, Found};

/// Short at first, since a fleet has little else to do until its first clusters move on. In the end
/// it only makes the lists that are due anyway.
const BETWEEN_ROUNDS: Backoff = Backoff::new(Duration::from_secs(4), LIST_TRUSTED_FOR);
/// So many are cheaper to read one by one than with a list, which may have many pages.
const FEW: usize = 2;
/// IAM's reads can be this far behind.
const IAM_CATCHES_UP: Duration = Duration::from_secs(2);

/// Gathers one service's deletions for a round of reads.
#[derive(Default)]
pub struct Rounds {
    waiting: Batches<(), (), Option<Instant>>,
    /// When the last round began, and how many in a row the quota has been too busy for.
    last: Mutex<Option<(Instant, u32)>>,
}

impl Rounds {
    async fn until_due(&self, lull: impl Future<Output = ()>) {
        let now = Instant::now();
        let last = (*self.last.lock()).filter(|(began, _)| now < *began + 2 * LIST_TRUSTED_FOR);
        let (began, busy) = last.unwrap_or((now, 0));
        let is_busy = timeout_at(began + BETWEEN_ROUNDS.after(busy), lull).await;
        let busy = busy.saturating_add(is_busy.is_err().into());
        *self.last.lock() = Some((Instant::now(), busy));
    }

    /// Waits for the next round, which a `lull` brings forward. Returns when it began, if it has enough for a list.
    async fn join<L: Future<Output = ()>>(&self, lull: impl Fn() -> L) -> Option<Instant> {
        let count = |all: Vec<()>| std::future::ready((all.len() > FEW).then(Instant::now));
        let due = || self.until_due(lull());
        self.waiting.join((), (), usize::MAX, due, count).await
    }
}

#[derive(Default)]
pub struct Memory {
    route53: Rounds,
    iam: Rounds,
}

impl Sdk {
    pub(super) async fn confirm(&self, id: &AwsId) -> Answer<bool> {
        let (deleted, kind) = (Instant::now(), id.kind());
        let (service, rounds) = match id.zone() {
            Some(_) => (Service::Route53, &self.confirmations.route53),
            None => (Service::Iam, &self.confirmations.iam),
        };
        let shared = rounds.join(|| self.session.lull(service)).await;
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
        if is_shown && service == Service::Iam {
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

    #[tokio::test(start_paused = true)]
    async fn a_busy_quota_gets_ever_fewer_rounds_until_it_has_rested() {
        let (rounds, began) = (&Rounds::default(), Instant::now());
        let confirmed_at = |second: u64| async move {
            sleep(Duration::from_secs(second) + Duration::from_millis(second.min(1))).await;
            let is_shared = rounds.join(pending).await.is_some();
            (began.elapsed().as_secs(), is_shared)
        };
        let mut times = join_all((0..80).chain([500]).map(confirmed_at)).await;
        times.dedup();
        let listed = [4, 12, 28, 58, 88].map(|it| (it, true));
        assert_eq!(times, [&listed[..], &[(504, false)]].concat());
    }

    #[tokio::test(start_paused = true)]
    async fn in_a_lull_nothing_waits() {
        let began = Instant::now();
        assert_eq!(Rounds::default().join(|| ready(())).await, None);
        assert_eq!(began.elapsed(), Duration::ZERO);
    }
}
