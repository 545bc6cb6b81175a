//! A destroyed cluster's public DNS records.

use std::collections::BTreeSet;
use std::slice;
use std::time::Duration;

use downshift_core::approval::Reach;
use downshift_core::azure::sweep::Owner;
use downshift_core::cloud::{DnsRecord, ListClusters};
use downshift_core::model::Identity;
use downshift_core::resource::{CloudId, Resource, Role};
use futures::FutureExt;
use futures::future::join_all;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::Arm;
use crate::sweep::{self, Ending, Item, Outcome, Phase, Stop};

/// Listing a full zone takes two minutes of its quota.
const TIME_LIMIT: Duration = Duration::from_mins(20);

fn failure(phase: &Phase) -> String {
    let left = phase.items.iter().find_map(|item| match &item.outcome {
        Outcome::Left { error } => Some(format!("{}: {error}", item.name)),
        _ => None,
    });
    match &phase.ending {
        Ending::FailedClosed { why } => why.clone(),
        _ => left.unwrap_or_else(|| "it took too long".to_owned()),
    }
}

pub(super) async fn remove_records(
    arm: &Arm,
    cluster: &Identity,
    zones: &[CloudId],
    entries: &[Resource],
    others: ListClusters<'_>,
    reach: Reach<'_>,
) -> Result<Vec<DnsRecord>, String> {
    let zones = BTreeSet::from_iter(zones.iter().filter_map(CloudId::azure));
    // These are decided by where they point, which says more than their name.
    let wildcards = entries.iter().filter(|it| it.role == Role::WILDCARD);
    let spared = &Vec::from_iter(wildcards.filter_map(|it| it.id.azure().cloned()));
    let stop = &Stop {
        deadline: Instant::now() + TIME_LIMIT,
        cancel: CancellationToken::new(),
    };
    let phases = zones.into_iter().map(|zone| async move {
        let (owner, zone) = (Owner::in_zone(cluster, zone), slice::from_ref(zone));
        let everyone = || async { Ok(others().await?.iter().map(Owner::of).collect()) }.boxed();
        sweep::remove_cluster_records(arm, zone, &owner, spared, &everyone, reach, stop).await
    });
    let phases = join_all(Vec::from_iter(phases)).await;
    if let Some(why) = phases.iter().find(|phase| !phase.succeeded()).map(failure) {
        return Err(format!("its DNS records are not all gone: {why}"));
    }
    let describe = |item: Item| DnsRecord {
        id: CloudId::parse(&item.id),
        name: item.name,
        kept: match item.outcome {
            Outcome::Kept { reason } => Some(reason.to_string()),
            _ => None,
        },
    };
    Ok(phases
        .into_iter()
        .flat_map(|it| it.items)
        .map(describe)
        .collect())
}
