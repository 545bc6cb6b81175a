//! Checks that come before the first deletion, so that a mistake does not show halfway.

use std::collections::{BTreeSet, HashSet};

use downshift_azure::sweep;
use downshift_core::azure::ArmId;
use downshift_core::model::{Identity, Kind, Layer};
use downshift_kube::Permission;

use crate::engine::{Engine, Job};
use crate::exit::{Failure, Result};

fn permissions(verbs: &[&'static str], kind: &Kind, namespace: &str) -> Vec<Permission> {
    let permission = |&verb| Permission {
        verb,
        kind: kind.clone(),
        namespace: namespace.to_owned(),
    };
    verbs.iter().map(permission).collect()
}

pub fn for_the_ledger(engine: &Engine) -> Vec<Permission> {
    let (kind, namespace) = (Kind::new("", "ConfigMap"), engine.ledger.namespace());
    permissions(&["create", "update", "delete"], &kind, namespace)
}

/// The writes that docs/permissions.md calls the Ledger, the Ladder and Destroying.
pub fn for_jobs(engine: &Engine, jobs: &[Job]) -> BTreeSet<Permission> {
    let mut needed = BTreeSet::new();
    for job in jobs {
        needed.extend(for_the_ledger(engine));
        let home = &job.cluster.name.namespace;
        for kind in Kind::of_platform(job.cluster.platform) {
            needed.extend(match kind.layer {
                Layer::HostedCluster => permissions(&["patch"], kind, home),
                Layer::NodePool => permissions(&["patch", "delete"], kind, home),
                Layer::Pod => Vec::new(),
                Layer::Namespace => permissions(&["delete"], kind, ""),
                Layer::Deployment => permissions(&["patch"], kind, ""),
                _ => permissions(&["patch", "delete"], kind, ""),
            });
        }
        if job.policy.destroy.is_some() {
            let secret = Kind::new("", "Secret");
            needed.extend(permissions(&["delete"], &Kind::HOSTED_CLUSTER, home));
            needed.extend(permissions(&["list", "delete"], &secret, home));
        }
    }
    needed
}

/// For `--keep-cloud-resources`, which deletes the HostedCluster and no Secret.
pub fn for_handover(engine: &Engine, job: &Job) -> BTreeSet<Permission> {
    let (mut ladder, name) = (job.clone(), &job.cluster.name);
    ladder.policy.destroy = None;
    let mut needed = for_jobs(engine, &[ladder]);
    needed.extend(permissions(
        &["delete"],
        &Kind::HOSTED_CLUSTER,
        &name.namespace,
    ));
    needed.extend(permissions(
        &["delete"],
        &Kind::POD,
        &name.control_plane_namespace(),
    ));
    needed
}

/// Refuses credentials that can never work, and says whether any cluster's cloud can be asked.
pub async fn check_credentials<'c>(
    engine: &Engine,
    clusters: impl IntoIterator<Item = &'c Identity>,
) -> Result<bool> {
    let mut checked = HashSet::new();
    for cluster in clusters {
        let site =
            (cluster.location.azure.as_ref()).map(|site| (&site.cloud, site.group.subscription()));
        if let Ok(cloud) = engine.clouds.of(cluster)
            && checked.insert((cluster.platform, site))
        {
            let accepted = cloud.check_credentials(cluster).await;
            accepted.map_err(Failure::bad_input)?;
        }
    }
    Ok(!checked.is_empty())
}

/// Refuses a `--dns-zone-rg-name` that does not exist in the subscription of one of `clusters`.
pub async fn check_dns_group<'c>(
    engine: &Engine,
    name: &str,
    clusters: impl IntoIterator<Item = &'c Identity>,
) -> Result<()> {
    let mut checked = HashSet::new();
    for cluster in clusters {
        if let (Ok(azure), Some(site)) = (engine.clouds.azure_of(cluster), &cluster.location.azure)
            && let Ok(group) = ArmId::group(site.group.subscription(), name)
            // An earlier run may have deleted one of the cluster's own.
            && !site.lives_in(&group)
            && checked.insert(group.clone())
        {
            sweep::check_dns_group(azure.arm(), &group).await?;
        }
    }
    Ok(())
}
