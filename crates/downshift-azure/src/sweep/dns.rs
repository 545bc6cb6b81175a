//! Deletes DNS records: those of dead clusters in general, or those of one destroyed cluster.
//!
//! Records are always read before their owners. A cluster created in between then has no record in
//! our list, or has rewritten it and so changed its etag.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use downshift_audit::Cause;
use downshift_core::approval::{Approval, Reach};
use downshift_core::azure::ArmId;
use downshift_core::azure::sweep::{Host, Keep, Owner, Patterns, Record, RecordOwners, hosts};
use downshift_core::cloud::Recheck;
use downshift_core::graph::Place;
use downshift_core::model::ClusterName;
use downshift_core::resource::CloudId;
use downshift_schedule::Scheduler;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::time::{Instant, sleep_until};

use super::report::Log;
use super::roster::Roster;
use super::survey::Survey;
use super::{Fleet, Item, Outcome, Phase, Progress, Stop, Sweep};
use crate::{Arm, ErrorKind};

/// A zone allows this many deletions a minute. Working in such rounds lets the owners be read just
/// before each, instead of before a wait for the quota.
const RECORDS_PER_ROUND: usize = 200;
const ROUND_PAUSE: Duration = Duration::from_secs(58);
const PARALLEL_RECORDS: usize = 32;

pub(super) const ORPHANED: &str = "its name has a cluster's key, which no HostedCluster or resource group shares, and no HostedCluster claims it";
const DESTROYED: &str =
    "it is named after the destroyed cluster, and no other HostedCluster claims it";

/// Lists every HostedCluster afresh.
pub type Clusters<'a> = &'a (dyn Fn() -> BoxFuture<'a, Result<Vec<Owner>, String>> + Sync);

struct Zone<'a> {
    id: &'a ArmId,
    hosts: VecDeque<Host>,
}

pub(super) async fn sweep<F: Fleet>(sweep: &mut Sweep<'_, F>, log: &Log<'_>) -> Result<(), String> {
    let Sweep {
        arm,
        settings,
        surveyor,
        fleet,
    } = sweep;
    let patterns = &settings.patterns;
    let (mut zones, unread) =
        read_zones(arm, &settings.zones, |host| host.is_candidate(patterns)).await;
    let mut survey = surveyor.survey().await?;
    spare_owned(&mut zones, patterns, &survey, log);
    if let Some(approval) = &settings.approval {
        spare_unapproved(&mut zones, approval, log);
    }
    for_each_record(&zones, |item| log.queue(item));

    let mut next_round = Instant::now();
    while zones.iter().any(|zone| !zone.hosts.is_empty()) {
        let mut round: Vec<_> = zones.iter_mut().map(Zone::take_round).collect();
        let hosts = round.iter().flat_map(|zone| &zone.hosts);
        let likely_groups = hosts
            .flat_map(|host| host.likely_groups(patterns))
            .collect();
        surveyor.confirm_absent(&survey, likely_groups).await?;
        if settings.dry_run {
            // The first round's reads have tested the list; a full zone's would take many minutes.
            zones.append(&mut round);
            for_each_record(&zones, |item| log.settle(item, Outcome::WouldDelete));
            break;
        }
        sleep_until(next_round).await;
        if surveyor.is_stale(&survey) {
            survey = surveyor.survey().await?;
        }
        spare_owned(&mut round, patterns, &survey, log);
        let clusters = || fleet.clusters().boxed();
        let deleted = delete_hosts(arm, round, &clusters, patterns, log);
        if let Some(first_done) = Cause::default().on(ORPHANED).scope(deleted).await {
            next_round = first_done + ROUND_PAUSE;
        }
    }
    unread
}

/// Removes the records named exactly after a cluster that has been destroyed, but for `spared`.
///
/// They stay if a cluster of this name is still listed. A dry run ignores `destroyed` itself.
pub async fn remove_cluster_records(
    arm: &Arm,
    zones: &[ArmId],
    destroyed: &Owner,
    spared: &[ArmId],
    list_clusters: Clusters<'_>,
    reach: Reach<'_>,
    stop: &Stop,
) -> Phase {
    let dry_run = matches!(reach, Reach::DryRun);
    let notify = |_: Progress<'_>| {};
    let log = Log::new(&notify);
    if zones.is_empty() {
        return log.skip("no --dns-zone was given");
    }
    let work = async {
        let (mut zones, unread) =
            read_zones(arm, zones, |host| host.is_derived_from(destroyed)).await;
        for Zone { id, hosts } in &mut zones {
            let is_spared = |it: &Record| {
                id.child(&it.record_type, &it.name)
                    .is_ok_and(|id| spared.contains(&id))
            };
            hosts.retain(|host| !host.records.iter().any(is_spared));
        }
        let mut clusters = (list_clusters().await)
            .map_err(|error| format!("cannot list the HostedClusters: {error}"))?;
        clusters.retain(|cluster| !(dry_run && cluster.is_same_cluster(destroyed)));
        let no_patterns = Patterns::default();
        let owners = RecordOwners::new(&no_patterns, &clusters, []);
        spare(&mut zones, &log, |_, host| {
            owners.keep_after(destroyed, host)
        });
        if let Reach::Within(approval) = reach {
            spare_unapproved(&mut zones, approval, &log);
        }
        if dry_run {
            for_each_record(&zones, |item| log.settle(item, Outcome::WouldDelete));
        } else {
            for_each_record(&zones, |item| log.queue(item));
            let name = ClusterName::new(&destroyed.namespace, &destroyed.name);
            let cause = Cause::in_cluster(&name, &destroyed.infra_id).on(DESTROYED);
            cause
                .scope(delete_hosts(arm, zones, list_clusters, &no_patterns, &log))
                .await;
        }
        unread
    };
    let ending = stop.run(work).await;
    log.finish(ending)
}

impl Zone<'_> {
    fn take_round(&mut self) -> Self {
        let mut records = 0;
        let fitting = self.hosts.iter().take_while(|host| {
            records += host.records.len();
            records <= RECORDS_PER_ROUND
        });
        let count = fitting.count().max(1).min(self.hosts.len());
        Self {
            id: self.id,
            hosts: self.hosts.drain(..count).collect(),
        }
    }
}

/// The zones that could be read, and the error if one could not. One zone does not hold up another.
async fn read_zones<'a>(
    arm: &Arm,
    ids: &'a [ArmId],
    is_candidate: impl Fn(&Host) -> bool,
) -> (Vec<Zone<'a>>, Result<(), String>) {
    let (mut zones, mut errors) = (Vec::new(), Vec::new());
    for id in BTreeSet::from_iter(ids) {
        match arm.list_record_sets(id).await {
            Ok(Some(records)) => {
                let hosts = hosts(records).into_iter().filter(&is_candidate).collect();
                zones.push(Zone { id, hosts });
            }
            Ok(None) => errors.push(format!("zone {} does not exist", id.name())),
            Err(error) => errors.push(format!("cannot list zone {}: {error}", id.name())),
        }
    }
    let unread = errors.is_empty().then_some(());
    (zones, unread.ok_or_else(|| errors.join("; ")))
}

fn spare_owned(zones: &mut [Zone<'_>], patterns: &Patterns, survey: &Survey, log: &Log<'_>) {
    let owners = RecordOwners::new(patterns, &survey.clusters, survey.groups.keys());
    spare(zones, log, |_, host| owners.keep(host));
}

/// A host's records go together, so that none is left without its ownership record.
fn spare_unapproved(zones: &mut [Zone<'_>], approval: &Approval, log: &Log<'_>) {
    spare(zones, log, |zone, host| {
        let mut ids = (host.records.iter()).map(|it| CloudId::parse(&Item::record(zone, it).id));
        let why = ids.find_map(|id| approval.objection(&id, &[]))?;
        Some(Keep::NotInPlan { why })
    });
}

fn spare(zones: &mut [Zone<'_>], log: &Log<'_>, keep: impl Fn(&ArmId, &Host) -> Option<Keep>) {
    for zone in zones {
        zone.hosts.retain(|host| {
            let Some(reason) = keep(zone.id, host) else {
                return true;
            };
            for record in &host.records {
                log.settle(Item::record(zone.id, record), reason.clone().into());
            }
            false
        });
    }
}

fn for_each_record(zones: &[Zone<'_>], visit: impl Fn(Item)) {
    for zone in zones {
        for record in zone.hosts.iter().flat_map(|host| &host.records) {
            visit(Item::record(zone.id, record));
        }
    }
}

/// Returns when the first record was done, which is about when the zone's minute began.
async fn delete_hosts(
    arm: &Arm,
    zones: Vec<Zone<'_>>,
    clusters: Clusters<'_>,
    patterns: &Patterns,
    log: &Log<'_>,
) -> Option<Instant> {
    let (roster, mut scheduler) = (&Roster::new(), Scheduler::new(PARALLEL_RECORDS));
    let hosts = zones
        .iter()
        .flat_map(|zone| zone.hosts.iter().map(move |host| (zone.id, host)));
    for (number, (zone, host)) in hosts.enumerate() {
        for (turn, record) in host.records.iter().enumerate() {
            let after = Vec::from_iter((0..turn).map(|earlier| (number, earlier)));
            scheduler.graph.add(
                (zone, host, record),
                Place {
                    classes: vec![(number, turn)],
                    after,
                },
            );
        }
    }
    let mut first_done = None;
    // An ownership record stays with an address that did not go.
    let start = |(zone, host, record), blocker: Option<Outcome>| {
        async move {
            let is_free = |now: &[Owner]| !RecordOwners::new(patterns, now, []).is_claimed(host);
            let recheck = || {
                roster
                    .still_free(async { clusters().await }, is_free)
                    .boxed()
            };
            let outcome = match blocker {
                Some(outcome) => outcome,
                None => {
                    log.start(Item::record(zone, record));
                    delete_record(arm, zone, record, &recheck).await
                }
            };
            log.settle(Item::record(zone, record), outcome.clone());
            outcome
        }
        .boxed()
    };
    while let Some((place, outcome)) = scheduler.next(&start).await {
        first_done.get_or_insert_with(Instant::now);
        if outcome != Outcome::Deleted {
            scheduler.graph.block(&place.classes, &outcome);
        }
        scheduler.graph.finish(&place.classes);
    }
    first_done
}

pub(super) async fn delete_record(
    arm: &Arm,
    zone: &ArmId,
    record: &Record,
    recheck: Recheck<'_>,
) -> Outcome {
    let id = match zone.child(&record.record_type, &record.name) {
        Ok(id) => id,
        Err(error) => return Outcome::left(error),
    };
    let Some(etag) = record.etag.as_deref().filter(|etag| !etag.is_empty()) else {
        return Outcome::left("Azure gave no etag, so it cannot be deleted safely");
    };
    match arm.delete_and_confirm(&id, Some(etag), recheck).await {
        Ok(()) => Outcome::Deleted,
        Err(error) if error.kind() == ErrorKind::Changed => Keep::Rewritten.into(),
        Err(error) => Outcome::left(error),
    }
}
