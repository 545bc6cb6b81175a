//! Deletes the private link services of dead clusters, once their groups have gone.
//!
//! A service's tags name its cluster, so a later run finds it again without the ledger.

use downshift_audit::Cause;
use downshift_core::azure::sweep::{Keep, LinkService, plan_services};
use downshift_core::azure::{ArmId, types};
use downshift_core::cloud::Recheck;
use downshift_core::graph::Place;
use downshift_schedule::Scheduler;
use futures::FutureExt;

use super::report::Log;
use super::roster::Roster;
use super::survey::Survey;
use super::{Fleet, Item, Outcome, Sweep};
use crate::{Arm, ArmError, ArmResource, ErrorKind, Lookup};

/// The groups are listed again between rounds, once that is due.
const SERVICES_PER_ROUND: usize = 16;
const KIND_TAG: &str = "hypershift.openshift.io_resource-type";
const CLUSTER_TAG: &str = "kubernetes.io_cluster_";
pub(super) const ORPHANED: &str = "the private link service is tagged for a cluster that matches a group pattern and has no HostedCluster or group left, is older than the TTL, and has no live connection";

fn describe(found: &ArmResource) -> Option<LinkService> {
    let mut owners = (found.tags.iter())
        .filter(|(_, value)| *value == "owned")
        .filter_map(|(key, _)| Some(key.to_lowercase().strip_prefix(CLUSTER_TAG)?.to_owned()));
    let cluster = owners.next().filter(|_| owners.next().is_none())?;
    let is_hypershifts = found.id.is_a(types::PRIVATE_LINK_SERVICE)
        && found.tag(KIND_TAG) == Some("private-link-service");
    is_hypershifts.then(|| LinkService {
        id: found.id.clone(),
        cluster,
        created: found.created,
    })
}

pub(super) async fn sweep<F: Fleet>(sweep: &mut Sweep<'_, F>, log: &Log<'_>) -> Result<(), String> {
    let (arm, settings) = (sweep.arm, sweep.settings);
    // Read before their owners, as records are.
    let listed = arm
        .list_subscription(&settings.subscription, |it| {
            it.id.is_a(types::PRIVATE_LINK_SERVICE)
        })
        .await
        .map_err(|error| format!("cannot list the private link services: {error}"))?;
    let services = Vec::from_iter(listed.iter().filter_map(describe));
    if services.is_empty() {
        return Ok(());
    }
    let (fleet, dns_groups) = (sweep.fleet, settings.dns_groups());
    let rules = &settings.rules(&dns_groups);
    let mut survey = sweep.surveyor.survey().await?;
    for round in services.chunks(SERVICES_PER_ROUND) {
        if sweep.surveyor.is_stale(&survey) {
            survey = sweep.surveyor.survey().await?;
        }
        let (survey, roster) = (&survey, &Roster::new());
        let groups = &Vec::from_iter(survey.groups.keys().map(ArmId::group_name));
        let mut doomed = Vec::new();
        for (service, reason) in plan_services(rules, round.to_vec(), groups, &survey.clusters) {
            match reason.or_else(|| settings.unapproved(&service.id.clone().into(), &[])) {
                Some(reason) => log.settle(Item::resource(&service.id), reason.into()),
                None => doomed.push(service),
            }
        }
        let likely = (doomed.iter()).flat_map(|it| settings.patterns.likely_groups(&it.cluster));
        let likely_groups = likely.collect();
        sweep.surveyor.confirm_absent(survey, likely_groups).await?;
        let mut scheduler = Scheduler::new(SERVICES_PER_ROUND);
        for service in doomed {
            log.queue(Item::resource(&service.id));
            scheduler.graph.add(service, Place::<()>::default());
        }
        let delete = |service: LinkService| async move {
            let is_free = |clusters: &[_]| {
                let plan = plan_services(rules, vec![service.clone()], groups, clusters);
                plan.iter().all(|(_, reason)| reason.is_none())
            };
            let recheck = || roster.still_free(fleet.clusters(), is_free).boxed();
            let cause = Cause {
                cluster: service.cluster.clone(),
                ..Cause::default()
            };
            let removed = remove(arm, &service, survey, settings.dry_run, log, &recheck);
            let removed = cause.on(ORPHANED).scope(removed).await;
            let outcome = removed.unwrap_or_else(|error| match (error.kind(), error.to_string()) {
                (ErrorKind::Changed, _) => Keep::Rewritten.into(),
                (ErrorKind::Locked, lock) => Keep::Locked { lock }.into(),
                (_, error) => Outcome::Left { error },
            });
            log.settle(Item::resource(&service.id), outcome);
        };
        scheduler.run(|service| delete(service).boxed()).await;
    }
    Ok(())
}

async fn remove(
    arm: &Arm,
    service: &LinkService,
    survey: &Survey,
    dry_run: bool,
    log: &Log<'_>,
    recheck: Recheck<'_>,
) -> Result<Outcome, ArmError> {
    let id = &service.id;
    let Lookup::Found(home) = arm.get(&id.group_id()).await? else {
        return Ok(Outcome::Deleted);
    };
    let is_protected =
        |found: Lookup| matches!(found, Lookup::Found(it) if it.protection().is_some());
    if home.protection().is_some() || is_protected(arm.get(id).await?) {
        return Ok(Keep::Protected.into());
    }
    let connections = arm.list_children(id, "privateEndpointConnections").await?;
    let connections = connections.unwrap_or_default();
    if let Some(live) = connections.iter().find(|it| is_live(it, survey, dry_run)) {
        let connection = live.id.name().to_owned();
        return Ok(Keep::Connected { connection }.into());
    }
    if dry_run {
        return Ok(Outcome::WouldDelete);
    }
    log.start(Item::resource(id));
    for connection in connections.iter().filter(|it| it.id.is_within(id)) {
        arm.delete(&connection.id, connection.etag.as_deref(), recheck)
            .await?;
    }
    if let Lookup::Found(found) = arm.get(id).await? {
        if describe(&found).is_none_or(|now| now.cluster != service.cluster) {
            return Ok(Keep::Rewritten.into());
        }
        arm.delete_and_confirm(id, found.etag.as_deref(), recheck)
            .await?;
    }
    Ok(Outcome::Deleted)
}

/// A connection outlives its endpoint, as `Disconnected`. A dry run has deleted no endpoint, so it
/// looks past those in the groups that would be gone.
fn is_live(connection: &ArmResource, survey: &Survey, dry_run: bool) -> bool {
    let status = &connection.properties["privateLinkServiceConnectionState"]["status"];
    let endpoint = connection.properties["privateEndpoint"]["id"].as_str();
    let would_be_gone = endpoint
        .and_then(|id| id.parse::<ArmId>().ok())
        .is_some_and(|id| {
            id.subscription()
                .eq_ignore_ascii_case(connection.id.subscription())
                && !survey.groups.contains_key(&id.group_id())
        });
    status != "Disconnected" && !(dry_run && would_be_gone)
}
