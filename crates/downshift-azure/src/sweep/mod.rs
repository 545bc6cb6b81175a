//! Sweeps orphaned resource groups and DNS records.
//!
//! `downshift_core::sweep` decides; this gathers the evidence and acts on it. Evidence that is
//! missing or not credible ends a phase with nothing more deleted.

mod contents;
mod dns;
mod groups;
mod report;
mod roles;
mod roster;
mod services;
mod survey;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use downshift_core::approval::Approval;
use downshift_core::azure::sweep::{GroupRules, Keep, Owner, Patterns};
use downshift_core::azure::{ArmId, AzureSite, BadArmId, types};
use downshift_core::model::{ClusterName, Identity, Platform};
use downshift_core::resource::{CloudId, INFRASTRUCTURE, Resource, Role};
use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

pub use self::dns::remove_cluster_records;
use self::report::Log;
pub use self::report::{Ending, Item, ItemKind, Outcome, Phase, Progress};
pub use self::roles::OrphanedRole;
use self::survey::Surveyor;
use crate::{Arm, Lookup, SetupError};

#[derive(Debug, Clone)]
pub struct Settings {
    pub subscription: String,
    pub patterns: Patterns,
    /// Only groups created before this go.
    pub cutoff: Timestamp,
    pub keep_groups: Vec<String>,
    /// If set, nothing but these groups may go.
    pub only_groups: Option<BTreeSet<ArmId>>,
    /// Where each cluster's ingress was given a role.
    pub dns_zone_group: Option<ArmId>,
    pub zones: Vec<ArmId>,
    pub allow_no_clusters: bool,
    pub dry_run: bool,
    /// If set, nothing that it lacks may go.
    pub approval: Option<Arc<Approval>>,
    /// Clusters and groups are read again before a deletion starts on older evidence than this.
    pub recheck_after: Duration,
}

impl Settings {
    pub fn new(subscription: &str, patterns: Patterns, cutoff: Timestamp) -> Self {
        Self {
            subscription: subscription.into(),
            patterns,
            cutoff,
            keep_groups: Vec::new(),
            only_groups: None,
            dns_zone_group: None,
            zones: Vec::new(),
            allow_no_clusters: false,
            dry_run: false,
            approval: None,
            recheck_after: Duration::from_secs(10),
        }
    }

    pub fn zone_ids(&self) -> Vec<CloudId> {
        self.zones.iter().cloned().map(Into::into).collect()
    }

    /// Why a saved plan does not let `id` go with these contents.
    fn unapproved(&self, id: &CloudId, contents: &[CloudId]) -> Option<Keep> {
        let why = self.approval.as_ref()?.objection(id, contents)?;
        Some(Keep::NotInPlan { why })
    }

    fn rules<'a>(&'a self, dns_groups: &'a [ArmId]) -> GroupRules<'a> {
        GroupRules {
            patterns: &self.patterns,
            cutoff: self.cutoff,
            keep: &self.keep_groups,
            dns_groups,
        }
    }

    fn dns_groups(&self) -> Vec<ArmId> {
        self.zones
            .iter()
            .chain(&self.dns_zone_group)
            .map(ArmId::group_id)
            .collect()
    }
}

/// A group that is about to be deleted, and the role assignments that go before it.
#[derive(Debug, Clone)]
pub struct Intent {
    pub group: ArmId,
    pub roles: Vec<ArmId>,
}

impl Intent {
    /// Its entries in the ledger.
    pub fn resources(&self) -> Vec<Resource> {
        let group = Resource::new(self.group.clone(), Role::SWEPT_GROUP, INFRASTRUCTURE, None);
        let roles = self
            .roles
            .iter()
            .map(|it| group.reveals(it.clone(), Role::ROLE_ASSIGNMENT));
        [group.clone()].into_iter().chain(roles).collect()
    }
}

/// Stands for a sweep where a cluster has its namespace.
pub const NAMESPACE: &str = "downshift-sweep";

/// In whose name a subscription's sweeps keep their record. It has no infraID, so no proof of
/// ownership can be made in it.
pub fn identity(cloud: &str, subscription: &str) -> Result<Identity, BadArmId> {
    let subscription = subscription.to_lowercase();
    let site = AzureSite {
        cloud: cloud.to_owned(),
        ..AzureSite::in_group(ArmId::group(&subscription, NAMESPACE)?)
    };
    Ok(Identity {
        platform: Platform::Azure,
        location: site.into(),
        ..Identity::named(ClusterName::new(NAMESPACE, &subscription))
    })
}

/// What a sweep needs from outside Azure. Errors are one line for the user.
pub trait Fleet: Sync {
    /// Every HostedCluster of every namespace and context, read now. A partial answer is an error.
    fn clusters(&self) -> impl Future<Output = Result<Vec<Owner>, String>> + Send;

    /// Puts groups and role assignments into the ledger. None is deleted unless this succeeds.
    fn record_intent(&self, intents: &[Intent]) -> impl Future<Output = Result<(), String>> + Send;

    /// Takes them out again: each is confirmed gone, or was spared after all.
    fn close_intent(&self, ids: &[ArmId]) -> impl Future<Output = Result<(), String>> + Send;

    /// Records that a role stays for the clusters that use it, so that it can go with the last.
    fn leave_for_others(
        &self,
        role: &OrphanedRole,
        why: &str,
    ) -> impl Future<Output = Result<(), String>> + Send;

    fn progress(&self, progress: Progress<'_>);
}

/// When a phase gives up. Deletions that Azure has accepted carry on without us.
#[derive(Debug, Clone)]
pub struct Stop {
    pub deadline: Instant,
    pub cancel: CancellationToken,
}

impl Stop {
    async fn run(&self, work: impl Future<Output = Result<(), String>>) -> Ending {
        if Instant::now() >= self.deadline {
            return Ending::OutOfTime;
        }
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Ending::Cancelled,
            () = sleep_until(self.deadline) => Ending::OutOfTime,
            result = work => match result {
                Ok(()) => Ending::Finished,
                Err(why) => Ending::FailedClosed { why },
            },
        }
    }
}

/// One run's sweeps: [`Sweep::prepare`] before anything is deleted, then groups, then DNS.
pub struct Sweep<'a, F> {
    arm: &'a Arm,
    settings: &'a Settings,
    fleet: &'a F,
    surveyor: Surveyor<'a, F>,
}

impl<'a, F: Fleet> Sweep<'a, F> {
    /// Checks the zones, and notes the clusters while they are all still there. Only bad input is
    /// an error; any other trouble fails the phases later and leaves the rest of the run alone.
    pub async fn prepare(
        arm: &'a Arm,
        settings: &'a Settings,
        fleet: &'a F,
    ) -> Result<Self, SetupError> {
        check_zones(arm, &settings.zones).await?;
        let mut surveyor = Surveyor::new(arm, settings, fleet);
        if settings.patterns.sweeps_groups() || settings.patterns.sweeps_records() {
            surveyor.take_roll().await;
        }
        Ok(Self {
            arm,
            settings,
            fleet,
            surveyor,
        })
    }

    /// Lets a dry run look past the clusters and groups that an earlier phase would have deleted.
    /// A real run ignores this.
    pub fn assume_destroyed(&mut self, clusters: &[Owner], groups: &[ArmId]) {
        self.surveyor.assume_gone(clusters, groups);
    }

    /// The groups, and then the private link services that their clusters left elsewhere.
    pub async fn groups(&mut self, stop: &Stop) -> Phase {
        let fleet = self.fleet;
        let notify = |progress: Progress<'_>| fleet.progress(progress);
        let log = Log::new(&notify);
        if !self.settings.patterns.sweeps_groups() {
            return log.skip("no --group-pattern or --preset was given");
        }
        let work = async {
            groups::sweep(self, &log).await?;
            match self.settings.only_groups {
                None => services::sweep(self, &log).await,
                Some(_) => Ok(()),
            }
        };
        let ending = stop.run(work).await;
        log.finish(ending)
    }

    pub async fn dns(&mut self, stop: &Stop) -> Phase {
        let fleet = self.fleet;
        let notify = |progress: Progress<'_>| fleet.progress(progress);
        let log = Log::new(&notify);
        if self.settings.zones.is_empty() {
            return log.skip("no --dns-zone was given");
        }
        if !self.settings.patterns.sweeps_records() {
            return log.skip("no --key-pattern or --preset was given");
        }
        let ending = stop.run(dns::sweep(self, &log)).await;
        log.finish(ending)
    }
}

/// Reads a `--dns-zone GROUP/ZONE`.
pub fn zone_id(subscription: &str, text: &str) -> Result<ArmId, SetupError> {
    let parse = || {
        let (group, zone) = text.split_once('/')?;
        let zone = zone.strip_suffix('.').unwrap_or(zone);
        ArmId::group(subscription, group)
            .ok()?
            .resource(types::PUBLIC_ZONE, zone)
            .ok()
    };
    parse().ok_or_else(|| {
        SetupError::new(
            format!("--dns-zone {text:?} is malformed"),
            "write it as GROUP/ZONE",
        )
    })
}

/// Refuses a zone that is proved not to exist. One that cannot be read fails its own sweep later.
pub async fn check_zones(arm: &Arm, zones: &[ArmId]) -> Result<(), SetupError> {
    for zone in zones {
        if let Ok(Lookup::NotFound | Lookup::GroupNotFound) = arm.get(zone).await {
            return Err(SetupError::new(
                format!(
                    "there is no DNS zone {} in group {} of subscription {}",
                    zone.name(),
                    zone.group_name(),
                    zone.subscription()
                ),
                "correct --dns-zone",
            ));
        }
    }
    Ok(())
}

/// Refuses a `--dns-zone-rg-name` that is proved not to exist: no role is found on such a group.
/// Returns whether it is proved to exist.
pub async fn check_dns_group(arm: &Arm, group: &ArmId) -> Result<bool, SetupError> {
    match arm.get(group).await {
        Ok(Lookup::GroupNotFound) => Err(SetupError::new(
            format!(
                "there is no resource group {} in subscription {}",
                group.name(),
                group.subscription()
            ),
            "correct --dns-zone-rg-name",
        )),
        answer => Ok(matches!(answer, Ok(Lookup::Found(_)))),
    }
}
