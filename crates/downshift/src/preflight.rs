//! Checks that come before the first deletion, so that a mistake does not show halfway.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use downshift_azure::sweep;
use downshift_core::azure::ArmId;
use downshift_core::model::{Identity, Kind, Layer};
use downshift_kube::Permission;
use futures::future::join_all;
use tokio::time::timeout;

use crate::batch::Chosen;
use crate::engine::{Engine, Job};
use crate::exit::{Failure, Result};
use crate::ui;

/// How long many clusters wait for one subscription's answer. No answer is no refusal.
const PATIENCE: Duration = Duration::from_secs(10);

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

/// Refuses credentials that can never work, for clusters that the user has named.
pub async fn check_credentials<'c>(
    engine: &Engine,
    clusters: impl IntoIterator<Item = &'c Identity>,
) -> Result<()> {
    let clusters = Vec::from_iter(clusters);
    refusals(engine, &clusters, Chosen::ByName).await.map(drop)
}

/// For each cluster, why its cloud refuses the credentials, if it does. That is bad input if the
/// cluster was named, or if the run's one identity works for none of them.
pub async fn refusals(
    engine: &Engine,
    clusters: &[&Identity],
    chosen: Chosen,
) -> Result<Vec<Option<String>>> {
    let clouds = &engine.clouds;
    let key = |cluster: &Identity| {
        let site = cluster.location.azure.as_ref();
        let site = site.map(|it| (it.cloud.clone(), it.group.subscription().to_owned()));
        let namespace = clouds.map.as_ref().map(|_| cluster.name.namespace.clone());
        (cluster.platform, site, namespace)
    };
    let samples = HashMap::<_, _>::from_iter(clusters.iter().map(|&it| (key(it), it)));
    let ask = async |cluster: &Identity| {
        let cloud = clouds.of(cluster).ok()?;
        match chosen {
            Chosen::ByName => cloud.check_credentials(cluster).await.err(),
            Chosen::InBulk => timeout(PATIENCE, cloud.check_credentials(cluster))
                .await
                .ok()?
                .err(),
        }
    };
    let answers = join_all(samples.values().map(|it| ask(it))).await;
    let answers = HashMap::<_, _>::from_iter(samples.keys().zip(answers));
    let refusals = Vec::from_iter(clusters.iter().map(|it| answers[&key(it)].clone()));

    let each = || clusters.iter().zip(&refusals);
    let is_stopped = |(cluster, refusal): (&&Identity, &Option<String>)| {
        refusal.is_some() || clouds.of(cluster).is_err_and(|it| it.is_mistake())
    };
    if let Some(why) = refusals.iter().flatten().next()
        && (chosen == Chosen::ByName || (clouds.map.is_none() && each().all(is_stopped)))
    {
        return Err(Failure::bad_input(why));
    }
    for (cluster, why) in each().filter_map(|(it, why)| Some((it, why.as_ref()?))) {
        ui::note(format_args!("warning: {}: {why}", cluster.name));
    }
    Ok(refusals)
}

/// Refuses a `--dns-zone-rg-name` that exists in the subscription of none of `clusters`.
pub async fn check_dns_group<'c>(
    engine: &Engine,
    name: &str,
    clusters: impl IntoIterator<Item = &'c Identity>,
) -> Result<()> {
    let (mut checked, mut checks) = (HashSet::new(), Vec::new());
    for cluster in clusters {
        if let (Ok(azure), Some(site)) = (engine.clouds.azure_of(cluster), &cluster.location.azure)
            && let Ok(group) = ArmId::group(site.group.subscription(), name)
            // An earlier run may have deleted one of the cluster's own.
            && !site.lives_in(&group)
            && checked.insert(group.clone())
        {
            checks.push(async move { sweep::check_dns_group(azure.arm(), &group).await });
        }
    }
    let answers = match checks.len() {
        0 | 1 => join_all(checks).await,
        _ => timeout(PATIENCE, join_all(checks))
            .await
            .unwrap_or_default(),
    };
    let asked = answers.len();
    let mut missing = Vec::from_iter(answers.into_iter().filter_map(|it| it.err()));
    if missing.len() == asked && asked > 0 {
        return Err(missing.swap_remove(0).into());
    }
    for why in missing {
        ui::note(format_args!("warning: {why}"));
    }
    Ok(())
}
