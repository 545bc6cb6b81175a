//! A destroyed cluster's public DNS records.

use std::collections::BTreeSet;
use std::slice;
use std::time::Duration;

use downshift_azure::sweep::{self, Ending, Item, Outcome, Phase, Stop};
use downshift_core::ledger::Record;
use downshift_core::model::Identity;
use downshift_core::resource::Role;
use downshift_core::sweep::Owner;
use downshift_kube::{ApiServer, KubeError};
use futures::future::join_all;
use futures::{FutureExt, TryFutureExt};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::Engine;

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

impl<K: ApiServer> Engine<K> {
    /// Every HostedCluster, and the others that were migrated away.
    async fn record_owners(&self, cluster: &Identity) -> Result<Vec<Owner>, KubeError> {
        let objects = self.kube.all_hosted_clusters().await?;
        let migrated = self.ledger.held_clusters().await?;
        let present = objects.iter().filter_map(|object| object.identity());
        let others = migrated.iter().filter(|other| !other.is(cluster));
        Ok(present.chain(others).map(Owner::of).collect())
    }

    /// `Err` says why some record is not known to be gone.
    pub(crate) async fn remove_dns_records(
        &self,
        cluster: &Identity,
        record: &Record,
        dry_run: bool,
    ) -> Result<Vec<Item>, String> {
        let zones = record.destroy.iter().flat_map(|intent| &intent.dns_zones);
        // These are judged by where they point, which says more than their name.
        let entries = record.entries.iter().map(|entry| &entry.resource);
        let wildcards = entries.filter(|it| it.role == Role::Wildcard);
        let spared = &Vec::from_iter(wildcards.filter_map(|it| it.id.azure().cloned()));
        let cloud = cluster.azure.as_ref().map_or("", |site| &site.cloud);
        let azure = self.clouds.azure(cloud).map_err(|why| why.to_string())?;
        let stop = Stop {
            deadline: Instant::now() + TIME_LIMIT,
            cancel: CancellationToken::new(),
        };
        let (arm, stop) = (azure.arm(), &stop);
        let phases = BTreeSet::from_iter(zones)
            .into_iter()
            .map(|zone| async move {
                let (owner, zone) = (Owner::in_zone(cluster, zone), slice::from_ref(zone));
                let everyone = || {
                    self.record_owners(cluster)
                        .map_err(|why| why.to_string())
                        .boxed()
                };
                sweep::remove_cluster_records(arm, zone, &owner, spared, &everyone, dry_run, stop)
                    .await
            });
        let phases = join_all(Vec::from_iter(phases)).await;
        match phases.iter().find(|phase| !phase.succeeded()).map(failure) {
            Some(why) => Err(format!("its DNS records are not all gone: {why}")),
            None => Ok(phases.into_iter().flat_map(|phase| phase.items).collect()),
        }
    }
}
