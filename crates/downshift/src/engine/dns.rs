//! A destroyed cluster's public DNS records.

use std::time::Duration;

use downshift_azure::sweep::{self, Ending, Outcome, Phase, Stop};
use downshift_core::azure::ArmId;
use downshift_core::model::Identity;
use downshift_core::sweep::Owner;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Engine;

/// Listing a full zone takes two minutes of its quota.
const TIME_LIMIT: Duration = Duration::from_mins(20);

fn as_owner(cluster: &Identity) -> Owner {
    let site = cluster.azure.as_ref();
    let used = site
        .into_iter()
        .flat_map(|site| site.network.iter().chain([&site.group]));
    Owner {
        namespace: cluster.name.namespace.clone(),
        name: cluster.name.name.clone(),
        infra_id: cluster.infra_id.clone(),
        control_plane_namespace: cluster.name.control_plane_namespace(),
        dns_prefix: cluster.base_domain_prefix.clone(),
        subscription: site.map(|site| site.group.subscription().to_owned()),
        groups: used.map(ArmId::group_id).collect(),
        deleting: false,
    }
}

impl Engine {
    /// `Err` says why some record is not known to be gone.
    pub(super) async fn remove_dns_records(
        &self,
        cluster: &Identity,
        zones: &[ArmId],
        dry_run: bool,
    ) -> Result<Phase, String> {
        let cloud = cluster.azure.as_ref().map_or("", |site| &site.cloud);
        let azure = self.clouds.azure(cloud).map_err(|why| why.to_string())?;
        let everyone = async {
            let objects = self
                .kube
                .hosted_clusters(None)
                .await
                .map_err(|error| error.to_string())?;
            Ok(objects
                .iter()
                .filter_map(|object| object.identity())
                .map(as_owner)
                .collect())
        };
        let stop = Stop {
            deadline: Instant::now() + TIME_LIMIT,
            cancel: CancellationToken::new(),
        };
        let phase = sweep::remove_cluster_records(
            azure.arm(),
            zones,
            &as_owner(cluster),
            everyone,
            dry_run,
            &stop,
        )
        .await;
        if phase.succeeded() {
            return Ok(phase);
        }
        let left = phase.items.iter().find_map(|item| match &item.outcome {
            Outcome::Left { error } => Some(format!("{}: {error}", item.name)),
            _ => None,
        });
        let why = match phase.ending {
            Ending::FailedClosed { why } => why,
            _ => left.unwrap_or_else(|| "it took too long".to_owned()),
        };
        Err(format!("its DNS records are not all gone: {why}"))
    }
}
