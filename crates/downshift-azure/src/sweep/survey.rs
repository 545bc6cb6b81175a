//! Reads the clusters and groups that exist, and refuses a reading that cannot be trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use downshift_core::azure::ArmId;
use downshift_core::azure::sweep::Owner;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::{Fleet, Settings};
use crate::{Arm, ArmResource, ErrorKind, Lookup};

pub(super) const PARALLEL_READS: usize = 16;
/// A group created a moment ago may honestly be missing from one list.
const LIST_ATTEMPTS: u32 = 2;
const LIST_PAUSE: Duration = Duration::from_secs(1);
const NO_SUCH_GROUP: &str = "downshift-probe-for-a-group-that-does-not-exist";

pub(super) struct Survey {
    pub clusters: Vec<Owner>,
    pub groups: BTreeMap<ArmId, ArmResource>,
    pub taken: Instant,
}

pub(super) struct Surveyor<'a, F> {
    arm: &'a Arm,
    settings: &'a Settings,
    fleet: &'a F,
    /// Why no reading of this run can be trusted.
    objection: Option<String>,
    reads_whole_subscription: bool,
    /// Groups heard of and not since proved absent, with their creation times.
    known: BTreeMap<ArmId, Option<Timestamp>>,
    /// Groups proved absent. Lists lag, so the time tells a stale entry from a new group.
    gone: BTreeMap<ArmId, Option<Timestamp>>,
    assumed_clusters: Vec<Owner>,
    assumed_groups: BTreeSet<ArmId>,
    /// Groups that the next survey takes to exist, listed or not.
    presumed: Vec<ArmResource>,
}

impl<'a, F: Fleet> Surveyor<'a, F> {
    pub fn new(arm: &'a Arm, settings: &'a Settings, fleet: &'a F) -> Self {
        Self {
            arm,
            settings,
            fleet,
            objection: None,
            reads_whole_subscription: false,
            known: BTreeMap::new(),
            gone: BTreeMap::new(),
            assumed_clusters: Vec::new(),
            assumed_groups: BTreeSet::new(),
            presumed: Vec::new(),
        }
    }

    /// With the wrong kubeconfig everything looks orphaned, so at least one cluster must be ours.
    pub async fn take_roll(&mut self) {
        if self.settings.allow_no_clusters {
            return;
        }
        let subscription = &self.settings.subscription;
        self.objection = match self.clusters().await {
            Ok(clusters) if clusters.iter().any(|cluster| cluster.is_in(subscription)) => None,
            Ok(_) => Some(format!(
                "no HostedCluster uses subscription {subscription}, so everything looks orphaned; \
                 check the kubeconfig, or pass --allow-no-clusters"
            )),
            Err(why) => Some(why),
        };
    }

    pub fn assume_gone(&mut self, clusters: &[Owner], groups: &[ArmId]) {
        if self.settings.dry_run {
            self.assumed_clusters.extend_from_slice(clusters);
            self.assumed_groups.extend(groups.iter().cloned());
        }
    }

    /// For groups that we are deleting. Each is read when its deletion ends, and reading it here
    /// too would hold up every other deletion.
    pub fn presume_present(&mut self, groups: impl IntoIterator<Item = ArmResource>) {
        self.presumed = groups.into_iter().collect();
    }

    pub fn proved_gone(&mut self, group: &ArmId, created: Option<Timestamp>) {
        self.known.remove(group);
        self.gone.entry(group.clone()).or_insert(created);
    }

    pub fn is_stale(&self, survey: &Survey) -> bool {
        survey.taken.elapsed() >= self.settings.recheck_after
    }

    pub async fn survey(&mut self) -> Result<Survey, String> {
        let presumed = std::mem::take(&mut self.presumed);
        if let Some(objection) = &self.objection {
            return Err(objection.clone());
        }
        if !self.reads_whole_subscription {
            self.check_reach().await?;
            self.reads_whole_subscription = true;
            // A list that is short by chance shows up against an earlier one.
            self.list().await?;
        }
        let mut clusters = self.clusters().await?;
        let mut groups = self.credible_groups(&clusters, &presumed).await?;
        // Each stands for one cluster: another context may hold its double.
        for assumed in &self.assumed_clusters {
            if let Some(at) = clusters.iter().position(|it| it.is_same_cluster(assumed)) {
                clusters.remove(at);
            }
        }
        groups.retain(|id, _| !self.assumed_groups.contains(id));
        Ok(Survey {
            clusters,
            groups,
            taken: Instant::now(),
        })
    }

    /// Proves that groups missing from the list are really absent.
    pub async fn confirm_absent(
        &mut self,
        survey: &Survey,
        names: Vec<String>,
    ) -> Result<(), String> {
        let unproved = self.ids(&names).filter(|id| {
            !(survey.groups.contains_key(id)
                || self.gone.contains_key(id)
                || self.assumed_groups.contains(id))
        });
        match self.look_up(unproved.collect()).await?.first() {
            Some(hidden) => Err(not_credible(&hidden.id)),
            None => Ok(()),
        }
    }

    async fn clusters(&self) -> Result<Vec<Owner>, String> {
        let listed = self.fleet.clusters().await;
        listed.map_err(|error| format!("cannot list the HostedClusters: {error}"))
    }

    /// Lists hold only what the caller may read. Only a role on the whole subscription is told that
    /// a group does not exist; any other gets a 403.
    async fn check_reach(&self) -> Result<(), String> {
        let subscription = &self.settings.subscription;
        let probe = ArmId::group(subscription, NO_SUCH_GROUP).map_err(|error| error.to_string())?;
        match self.arm.get(&probe).await {
            Ok(Lookup::GroupNotFound) => Ok(()),
            Ok(_) => Err(format!(
                "a group named {NO_SUCH_GROUP} hides what we may read; delete it"
            )),
            Err(error) if error.kind() == ErrorKind::Forbidden => Err(format!(
                "these credentials cannot read all of subscription {subscription}, so a live \
                 cluster's groups may be hidden; give them a role on the subscription"
            )),
            Err(error) => Err(format!("cannot read subscription {subscription}: {error}")),
        }
    }

    async fn credible_groups(
        &mut self,
        clusters: &[Owner],
        presumed: &[ArmResource],
    ) -> Result<BTreeMap<ArmId, ArmResource>, String> {
        let settings = self.settings;
        let mut expected: BTreeSet<_> =
            (clusters.iter().flat_map(|cluster| cluster.groups.clone()))
                .chain(settings.dns_groups())
                .chain(self.ids(&settings.keep_groups))
                .filter(|id| {
                    id.subscription()
                        .eq_ignore_ascii_case(&settings.subscription)
                })
                .collect();
        expected.extend(self.known.keys().cloned());
        let mut attempts = 0;
        loop {
            attempts += 1;
            let mut groups = self.list().await?;
            for group in presumed {
                groups
                    .entry(group.id.clone())
                    .or_insert_with(|| group.clone());
            }
            let missing = expected
                .iter()
                .filter(|id| !groups.contains_key(id))
                .cloned();
            let unlisted = self.look_up(missing.collect()).await?;
            // One that is on its way out may leave the list first. It still counts as surviving.
            match unlisted.iter().find(|group| !group.is_deleting()) {
                Some(hidden) if attempts == LIST_ATTEMPTS => return Err(not_credible(&hidden.id)),
                Some(_) => sleep(LIST_PAUSE).await,
                None => {
                    for mut group in unlisted {
                        group.created = self.known.get(&group.id).copied().flatten();
                        groups.insert(group.id.clone(), group);
                    }
                    return Ok(groups);
                }
            }
        }
    }

    async fn list(&mut self) -> Result<BTreeMap<ArmId, ArmResource>, String> {
        let listed = self.arm.list_groups(&self.settings.subscription).await;
        let mut groups = BTreeMap::new();
        for group in listed.map_err(|error| format!("cannot list the resource groups: {error}"))? {
            let is_stale_entry =
                group.created.is_some() && self.gone.get(&group.id) == Some(&group.created);
            if !is_stale_entry {
                self.gone.remove(&group.id);
                self.known.insert(group.id.clone(), group.created);
                groups.insert(group.id.clone(), group);
            }
        }
        Ok(groups)
    }

    /// Those of the groups that exist.
    async fn look_up(&mut self, ids: BTreeSet<ArmId>) -> Result<Vec<ArmResource>, String> {
        let arm = self.arm;
        let answers: Vec<_> = stream::iter(ids)
            .map(|id| async move {
                match arm.get(&id).await {
                    Ok(lookup) => Ok((id, lookup)),
                    Err(error) => Err(format!(
                        "cannot tell whether group {} exists: {error}",
                        id.name()
                    )),
                }
            })
            .buffer_unordered(PARALLEL_READS)
            .try_collect()
            .await?;
        let mut found = Vec::new();
        for (id, lookup) in answers {
            match lookup {
                Lookup::Found(group) => {
                    // From now on, every list must have it.
                    self.known.entry(id).or_default();
                    found.push(group);
                }
                Lookup::NotFound | Lookup::GroupNotFound => {
                    self.proved_gone(&id, self.known.get(&id).copied().flatten())
                }
            }
        }
        Ok(found)
    }

    /// Azure answers 400 to a name that no group can have, so those are left out.
    fn ids(&self, names: &[String]) -> impl Iterator<Item = ArmId> {
        let is_allowed = |c: char| c.is_alphanumeric() || "-_.()".contains(c);
        names
            .iter()
            .filter(move |name| name.chars().count() <= 90 && name.chars().all(is_allowed))
            .filter_map(|name| ArmId::group(&self.settings.subscription, name).ok())
    }
}

fn not_credible(hidden: &ArmId) -> String {
    format!(
        "Azure's list of resource groups is not credible: it lacks {}, which exists; run again later",
        hidden.name()
    )
}
