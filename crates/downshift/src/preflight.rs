//! Checks that come before the first deletion, so that a mistake does not show halfway.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use downshift_azure::{SetupError, sweep};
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
        let namespace = clouds.map.as_ref().map(|_| cluster.acts_for().to_owned());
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

/// Asks one question for each key, all at once. `None` for one that takes longer than `patience`.
pub async fn once_each<K: Ord, A>(
    questions: impl IntoIterator<Item = (K, impl Future<Output = A>)>,
    patience: Duration,
) -> BTreeMap<K, Option<A>> {
    let (keys, asked): (Vec<_>, Vec<_>) = BTreeMap::from_iter(questions).into_iter().unzip();
    let answers = join_all(asked.into_iter().map(|it| timeout(patience, it))).await;
    let answers = answers.into_iter().map(|it| it.ok());
    keys.into_iter().zip(answers).collect()
}

/// Refuses a `--dns-zone-rg-name` that is missing in a subscription of `clusters`, and found in none.
pub async fn check_dns_group<'c>(
    engine: &Engine,
    name: &str,
    clusters: impl IntoIterator<Item = &'c Identity>,
) -> Result<()> {
    let (clouds, mut checks) = (&engine.clouds, BTreeMap::new());
    for cluster in clusters {
        if let (Ok(azure), Some(site)) = (clouds.azure_of(cluster), &cluster.location.azure)
            && let Ok(group) = ArmId::group(site.group.subscription(), name)
            // An earlier run may have deleted one of the cluster's own.
            && !site.lives_in(&group)
        {
            // One namespace's identity may be refused where another's is not.
            let asker = clouds.map.as_ref().map(|_| cluster.acts_for());
            let key = (group.clone(), asker);
            let check = async move { sweep::check_dns_group(azure.arm(), &group).await };
            checks.insert(key, check);
        }
    }
    let answers = match checks.len() {
        0 | 1 => join_all(checks.into_values()).await,
        _ => Vec::from_iter(once_each(checks, PATIENCE).await.into_values().flatten()),
    };
    for why in missing_groups(answers)? {
        ui::note(format_args!("warning: {why}"));
    }
    Ok(())
}

/// What to warn of. A subscription that does not say is no sign that the name is right.
fn missing_groups(answers: Vec<Result<bool, SetupError>>) -> Result<BTreeSet<String>> {
    let is_found = answers.iter().any(|it| matches!(it, Ok(true)));
    let mut missing = answers.into_iter().filter_map(|it| it.err());
    match is_found {
        true => Ok(missing.map(|it| it.to_string()).collect()),
        false => (missing.next()).map_or(Ok(BTreeSet::new()), |why| Err(why.into())),
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn a_question_that_hangs_costs_no_other_its_answer_and_none_is_asked_twice() {
        let asked = &Cell::new(0);
        let ask = |key| async move {
            asked.set(asked.get() + 1);
            if key == "hangs" {
                std::future::pending::<()>().await;
            }
        };
        let questions = ["hangs", "well", "well"].map(|key| (key, ask(key)));
        let answers = once_each(questions, Duration::ZERO).await;
        assert_eq!(answers, [("hangs", None), ("well", Some(()))].into());
        assert_eq!(asked.get(), 2);
    }

    #[test]
    fn only_a_subscription_that_has_the_group_outweighs_one_that_lacks_it() {
        let missing = || Err(sweep::zone_id("s", "malformed").unwrap_err());
        let warnings = |answers| missing_groups(answers).ok().map(|it| it.len());
        assert_eq!(warnings(vec![Ok(false), missing()]), None);
        assert_eq!(warnings(vec![missing(), Ok(true), missing()]), Some(1));
        assert_eq!(warnings(vec![Ok(false)]), Some(0));
    }
}
