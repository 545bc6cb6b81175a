//! Confirms a fleet's deletions in Route 53 and IAM with one list of each kind. Their quotas set
//! its pace, and reading each one back would make it take half as long again.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use downshift_core::aws::{AwsId, AwsKind, AwsSite};
use downshift_core::backoff::Backoff;
use tokio::time::{Instant, sleep};

use crate::place::Place;
use crate::port::{Accepted, By};
use crate::{Aws, AwsError};

/// IAM's reads can be a few seconds behind.
const CATCHING_UP: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(4));
const REREADS: u32 = 3;

/// While it lasts, an account's deletions in Route 53 and IAM count on AWS's word.
pub struct Deferral(Place);

/// The deletions that were taken on AWS's word.
pub struct Unconfirmed(pub(crate) Place, pub(crate) Vec<Accepted>);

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
    pub fn ids(&self) -> impl ExactSizeIterator<Item = &AwsId> {
        self.1.iter().map(|it| &it.id)
    }

    /// Drops each that a read shows to have gone. If it ends well, the rest are still there.
    pub async fn confirm(&mut self) -> Result<(), AwsError> {
        self.confirm_by_lists().await?;
        let Self(at, open) = self;
        for reread in 0..REREADS {
            if open.is_empty() {
                break;
            }
            sleep(CATCHING_UP.after(reread)).await;
            let since = Instant::now();
            for id in Vec::from_iter(open.iter().map(|it| it.id.clone())) {
                let read = match zone_of(&id) {
                    Some(zone) => at.api.records_since(zone, since).await?,
                    None => at.list(id.kind(), By::Id, id.name()).await?,
                };
                open.retain(|it| it.id != id || read.iter().any(|found| it.survives_as(found)));
            }
        }
        Ok(())
    }

    async fn confirm_by_lists(&mut self) -> Result<(), AwsError> {
        let Self(at, open) = self;
        let names = async |kind, by, value: &str| {
            let all = at.list(kind, by, value).await?.into_iter();
            Ok::<_, AwsError>(HashSet::<String>::from_iter(all.map(|it| it.id)))
        };
        // A record cannot outlive its zone.
        if open.iter().any(|it| zone_of(&it.id).is_some()) {
            let zones = names(AwsKind::Zone, By::Nothing, "").await?;
            open.retain(|it| zone_of(&it.id).is_none_or(|zone| zones.contains(zone)));
        }
        let list_of = |it: &Accepted| (it.id.kind(), zone_of(&it.id).map(str::to_owned));
        for list in BTreeSet::from_iter(open.iter().map(list_of)) {
            let listed = match &list {
                (kind, Some(zone)) => names(*kind, By::Zone, zone).await?,
                (kind, None) => names(*kind, By::Nothing, "").await?,
            };
            open.retain(|it| list_of(it) != list || listed.contains(it.id.name()));
        }
        Ok(())
    }
}

fn zone_of(id: &AwsId) -> Option<&str> {
    let (zone, _) = id.name().split_once('/')?;
    (id.kind() == AwsKind::Record).then_some(zone)
}
