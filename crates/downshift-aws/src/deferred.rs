//! Confirms a fleet's deletions in Route 53 and IAM with one list of each kind. Their quotas set
//! its pace, and reading each one back would make it take half as long again.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use downshift_core::aws::{AwsId, AwsKind, AwsSite};
use downshift_core::backoff::Backoff;
use tokio::time::{Instant, sleep};

use crate::place::Place;
use crate::port::By;
use crate::{Aws, AwsError};

/// IAM's reads can be a few seconds behind.
const CATCHING_UP: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(4));
const REREADS: u32 = 3;

/// While it lasts, an account's deletions in Route 53 and IAM count on AWS's word.
pub struct Deferral(Place);

/// The deletions that were taken on AWS's word.
pub struct Unconfirmed(Place, Vec<AwsId>);

impl Aws {
    pub async fn defer_confirmations(&self, home: &AwsSite) -> Result<Deferral, AwsError> {
        let at = self.account(home, &home.account).await?;
        at.api.defer_read_back();
        Ok(Deferral(at))
    }
}

impl Deferral {
    pub fn end(self) -> Unconfirmed {
        let deleted = self.0.api.end_deferral();
        Unconfirmed(self.0, deleted)
    }
}

impl Unconfirmed {
    /// Those that are still there.
    pub async fn survivors(self) -> Result<Vec<AwsId>, AwsError> {
        let Self(at, deleted) = self;
        let mut left = still_listed(&at, deleted).await?;
        for reread in 0..REREADS {
            if left.is_empty() {
                break;
            }
            sleep(CATCHING_UP.after(reread)).await;
            let (since, mut still) = (Instant::now(), Vec::new());
            for id in left {
                let read = match zone_of(&id) {
                    Some(zone) => at.api.records_since(zone, since).await?,
                    None => at.list(id.kind(), By::Id, id.name()).await?,
                };
                still.extend(read.iter().any(|it| it.id == id.name()).then_some(id));
            }
            left = still;
        }
        Ok(left)
    }
}

fn zone_of(id: &AwsId) -> Option<&str> {
    let (zone, _) = id.name().split_once('/')?;
    (id.kind() == AwsKind::Record).then_some(zone)
}

async fn still_listed(at: &Place, mut deleted: Vec<AwsId>) -> Result<Vec<AwsId>, AwsError> {
    let names = async |kind, by, value: &str| {
        let all = at.list(kind, by, value).await?;
        Ok::<_, AwsError>(HashSet::<String>::from_iter(
            all.into_iter().map(|it| it.id),
        ))
    };
    // A record cannot outlive its zone.
    if deleted.iter().any(|id| zone_of(id).is_some()) {
        let zones = names(AwsKind::Zone, By::Nothing, "").await?;
        deleted.retain(|id| zone_of(id).is_none_or(|it| zones.contains(it)));
    }
    let mut by_list = BTreeMap::<_, Vec<_>>::new();
    for id in &deleted {
        let list = (id.kind(), zone_of(id));
        by_list.entry(list).or_default().push(id);
    }
    let mut left = Vec::new();
    for ((kind, zone), ids) in by_list {
        let by = zone.map_or(By::Nothing, |_| By::Zone);
        let listed = names(kind, by, zone.unwrap_or_default()).await?;
        left.extend(
            ids.into_iter()
                .filter(|it| listed.contains(it.name()))
                .cloned(),
        );
    }
    Ok(left)
}
