//! Zones and records, in as few calls as will do: an account gets five a second.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_route53::types::{
    Change, ChangeAction, ChangeBatch, HostedZone, ResourceRecordSet, RrType, TagResourceType,
};
use downshift_core::aws::{Attributes, AwsId, AwsKind};
use downshift_core::cloud::Recheck;
use downshift_schedule::Rank;
use downshift_schedule::Recent;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, timeout};

use super::quota::{Call, Service};
use super::sighted::Sighted;
use super::{Answer, Departures, Failures, Sdk, if_found, not_a_resource, present, text, token};
use crate::AwsError;
use crate::port::{By, Found};

/// More would share a call for their tags, and would make the first one's proof stale.
pub const ZONES_AT_ONCE: usize = 6;
/// How long a zone's proof waits for others to share that call, while the quota is busy anyway.
pub const ZONES_GATHER_FOR: Duration = Duration::from_secs(1);
/// For each page of zones. Networks wait for these, and IAM lies idle until some have gone.
const CHANGES_GATHER_FOR: Duration = Duration::from_secs(3);
/// The time of two requests, and a little more.
pub const IS_QUIET_AFTER: Duration = Duration::from_millis(450);
/// How long a change in a private zone lets other requests go first.
const CHANGE_YIELDS_FOR: Duration = Duration::from_secs(10);
/// Longer than a cluster waits to read ahead.
const LISTING_NOTED_FOR: Duration = Duration::from_hours(1);
const ZONES_IN_A_PAGE: usize = 100;
const TAGGED_AT_ONCE: usize = 10;
/// A batch holds 1,000 values or 32,000 characters, and a record can have many.
const CHANGES_AT_ONCE: usize = 100;

type Tags = HashMap<String, Vec<(String, String)>>;

pub struct Memory {
    /// By zone. A deletion must repeat its record exactly, so one that has changed since is safe.
    records: Recent<String, Arc<[ResourceRecordSet]>>,
    sighted: Sighted,
    /// Only to choose which zones to ask about. A proof reads the tags again.
    tags: Mutex<Tags>,
    /// When each zone's records were last asked for.
    listed: Mutex<HashMap<String, Instant>>,
    changes: Departures<ResourceRecordSet>,
    /// By zone, which refuses a change while it is busy with the last.
    changers: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

impl Memory {
    pub fn new(lifetime: Duration) -> Self {
        Self {
            records: Recent::new(lifetime),
            sighted: Sighted::default(),
            tags: Mutex::default(),
            listed: Mutex::default(),
            changes: Departures::default(),
            changers: Mutex::default(),
        }
    }

    /// About how many requests the list of zones takes.
    pub fn pages_of_zones(&self) -> u32 {
        u32::try_from(self.tags.lock().len() / ZONES_IN_A_PAGE + 1).unwrap_or(u32::MAX)
    }

    /// Only a private zone's tags are read.
    fn is_private(&self, zone: &str) -> bool {
        self.tags.lock().contains_key(zone)
    }

    pub fn was_listed(&self, zone: &str) -> bool {
        self.listed.lock().contains_key(zone)
    }

    fn note_listed(&self, zone: &str) {
        let mut listed = self.listed.lock();
        listed.retain(|_, at| at.elapsed() < LISTING_NOTED_FOR);
        listed.insert(zone.to_owned(), Instant::now());
    }

    pub fn records_sighted(&self, zone: &str) -> Option<Vec<Found>> {
        let records = self.sighted.list_with(zone, |_| true)?;
        Some(records.iter().map(|it| record(zone, it)).collect())
    }

    pub fn forget_records(&self, zone: &str) {
        self.records.forget_one(&zone.to_owned());
        self.sighted.forget(zone);
    }

    async fn turn_to_change(&self, zone: &str) -> OwnedMutexGuard<()> {
        let changer = {
            let mut changers = self.changers.lock();
            changers.retain(|_, it| Arc::strong_count(it) > 1);
            Arc::clone(changers.entry(zone.to_owned()).or_default())
        };
        changer.lock_owned().await
    }
}

fn call(action: &'static str) -> Call<'static> {
    Service::Route53.call("", action)
}

fn domain(name: &str) -> String {
    name.trim_end_matches('.')
        .replace("\\052", "*")
        .to_lowercase()
}

fn zone_id(id: &str) -> &str {
    id.rsplit('/').next().unwrap_or(id)
}

fn zone(it: &HostedZone) -> Found {
    /// Any other number is somebody's counter.
    const SINCE_2020: i64 = 1_577_836_800;
    // HyperShift's command line makes the time of creation the caller's reference.
    let made = it
        .caller_reference()
        .parse()
        .ok()
        .filter(|it| *it > SINCE_2020);
    let attributes = Attributes {
        name: domain(it.name()),
        made: made.and_then(|it| Timestamp::from_second(it).ok()),
        is_taken: !it.config().is_some_and(|it| it.private_zone()),
        // Its SOA and NS.
        is_empty: it.resource_record_set_count() == Some(2),
        ..Attributes::default()
    };
    present(zone_id(it.id()), attributes)
}

/// A zone is tagged by a second call, so a new one without tags may get them yet.
fn has_its_tags(zone: &Attributes) -> bool {
    let is_old = |made| Timestamp::now().duration_since(made) > SignedDuration::from_mins(10);
    !zone.is_taken && (!zone.tags.is_empty() || zone.made.is_some_and(is_old))
}

fn record_id(zone: &str, it: &ResourceRecordSet) -> String {
    format!("{zone}/{}/{}", it.r#type().as_str(), domain(it.name()))
}

/// None for one of a weighted or failover set, which no controller of a cluster writes.
fn values(it: &ResourceRecordSet) -> Vec<String> {
    let alias = it.alias_target().map(|it| it.dns_name());
    let all = it
        .resource_records()
        .iter()
        .map(|it| it.value())
        .chain(alias);
    let spell = |value: &str| match it.r#type() {
        RrType::Txt => value.to_owned(),
        _ => domain(value),
    };
    all.filter(|_| it.set_identifier().is_none())
        .map(spell)
        .collect()
}

fn record(zone: &str, it: &ResourceRecordSet) -> Found {
    let attributes = Attributes {
        name: domain(it.name()),
        values: values(it),
        ..Attributes::default()
    };
    present(record_id(zone, it), attributes)
}

fn removal(records: Vec<ResourceRecordSet>) -> Option<ChangeBatch> {
    let change = |it| {
        Change::builder()
            .action(ChangeAction::Delete)
            .resource_record_set(it)
            .build()
            .ok()
    };
    ChangeBatch::builder()
        .set_changes(records.into_iter().map(change).collect())
        .build()
        .ok()
}

impl Sdk {
    pub(super) async fn describe_zones(&self, region: &str, by: By, values: &[String]) -> Answer {
        let (session, route53) = (&self.session, &self.session.route53);
        let mut zones = Vec::new();
        match (by, values) {
            (By::Id, ids) => {
                for id in ids {
                    let answer = session.read(call("GetHostedZone"), || {
                        route53.get_hosted_zone().id(id).send()
                    });
                    let Some(it) = if_found(answer.await)? else {
                        continue;
                    };
                    let mut found = zone(it.hosted_zone().ok_or_else(not_a_resource)?);
                    for vpc in it.vpcs() {
                        found
                            .attributes
                            .links
                            .push((AwsKind::Vpc, text(vpc.vpc_id())));
                        found
                            .attributes
                            .values
                            .push(text(vpc.vpc_region().map(|it| it.as_str())));
                    }
                    zones.push(found);
                }
                // A proof is dated by its last read, which must not fall far behind its first.
                let tagged = Box::pin(self.add_tags(zones, Tags::new()));
                Rank::current().urgent().scope(tagged).await
            }
            (By::Vpc, [vpc]) => {
                let request = || {
                    route53
                        .list_hosted_zones_by_vpc()
                        .vpc_id(vpc)
                        .vpc_region(region.into())
                };
                let request = |next| request().set_next_token(next).send();
                session
                    .pages(call("ListHostedZonesByVPC"), request, |page| {
                        let zones = page.hosted_zone_summaries().iter().map(|it| {
                            let vpc = Some(vpc.clone());
                            present(
                                zone_id(it.hosted_zone_id()),
                                Attributes {
                                    vpc,
                                    ..Attributes::default()
                                },
                            )
                        });
                        (zones.collect(), token(page.next_token()))
                    })
                    .await
            }
            _ => {
                let request = |next| route53.list_hosted_zones().set_marker(next).send();
                zones = session
                    .pages(call("ListHostedZones"), request, |page| {
                        (
                            page.hosted_zones().iter().map(zone).collect(),
                            token(page.next_marker()),
                        )
                    })
                    .await?;
                let known = self.dns.tags.lock().clone();
                let zones = Box::pin(self.add_tags(zones, known)).await?;
                let settled = zones.iter().filter(|it| has_its_tags(&it.attributes));
                *self.dns.tags.lock() = settled
                    .map(|it| (it.id.clone(), it.attributes.tags.clone()))
                    .collect();
                Ok(zones)
            }
        }
    }

    /// Only of private zones. One that has gone meanwhile is left out.
    async fn add_tags(&self, mut zones: Vec<Found>, mut known: Tags) -> Answer {
        let unknown = zones
            .iter()
            .filter(|it| !it.attributes.is_taken && !known.contains_key(&it.id));
        let unknown = Vec::from_iter(unknown.map(|it| it.id.clone()));
        let mut chunks = Vec::from_iter(unknown.chunks(TAGGED_AT_ONCE));
        while let Some(ids) = chunks.pop() {
            let request = || {
                self.session
                    .route53
                    .list_tags_for_resources()
                    .resource_type(TagResourceType::Hostedzone)
            };
            let request = || request().set_resource_ids(Some(ids.to_vec())).send();
            let Some(answer) = if_found(
                self.session
                    .read(call("ListTagsForResources"), request)
                    .await,
            )?
            else {
                chunks.extend(ids.chunks(1).filter(|_| ids.len() > 1));
                continue;
            };
            known.extend(ids.iter().map(|id| (id.clone(), Vec::new())));
            for it in answer.resource_tag_sets() {
                let pairs = it
                    .tags()
                    .iter()
                    .map(|tag| (text(tag.key()), text(tag.value())));
                known.insert(
                    zone_id(it.resource_id().unwrap_or_default()).to_owned(),
                    pairs.collect(),
                );
            }
        }
        zones.retain(|it| it.attributes.is_taken || known.contains_key(&it.id));
        for zone in &mut zones {
            zone.attributes.tags = known.remove(&zone.id).unwrap_or_default();
        }
        Ok(zones)
    }

    async fn list_records(&self, zone: &str) -> Answer<Vec<ResourceRecordSet>> {
        let request = |next: Option<(String, Option<RrType>, Option<String>)>| {
            let request = self
                .session
                .route53
                .list_resource_record_sets()
                .hosted_zone_id(zone);
            match next {
                Some((name, kind, member)) => request
                    .start_record_name(name)
                    .set_start_record_type(kind)
                    .set_start_record_identifier(member)
                    .send(),
                None => request.send(),
            }
        };
        self.session
            .pages(call("ListResourceRecordSets"), request, |page| {
                let next = page.next_record_name.filter(|_| page.is_truncated);
                (
                    page.resource_record_sets,
                    next.map(|name| (name, page.next_record_type, page.next_record_identifier)),
                )
            })
            .await
    }

    /// None if the zone has gone.
    async fn fresh_records(&self, zone: &str) -> Answer<Arc<[ResourceRecordSet]>> {
        self.dns.note_listed(zone);
        let listed = if_found(Box::pin(self.list_records(zone)).await)?;
        let records = Arc::from(listed.unwrap_or_default());
        if self.dns.is_private(zone) {
            self.dns.sighted.note(zone, &records);
        }
        Ok(records)
    }

    async fn records(&self, zone: &str) -> Answer<Arc<[ResourceRecordSet]>> {
        let list = self.fresh_records(zone);
        self.dns.records.get(zone.to_owned(), list).await
    }

    /// A list that has the record `id` if it exists, and may be older if it has it.
    async fn records_for(&self, zone: &str, id: &str) -> Answer<Arc<[ResourceRecordSet]>> {
        match self
            .dns
            .sighted
            .list_with(zone, |it| record_id(zone, it) == id)
        {
            Some(records) => Ok(records),
            None => self.records(zone).await,
        }
    }

    pub(super) async fn describe_records_since(&self, zone: &str, since: Instant) -> Answer {
        let list = self.fresh_records(zone);
        let all = self.dns.records.get_since(zone.to_owned(), since, list);
        Ok(all.await?.iter().map(|it| record(zone, it)).collect())
    }

    pub(super) async fn describe_records(&self, by: By, value: &str) -> Answer {
        let zone = AwsId::zone_in(value);
        let all = match by {
            By::Id => self.records_for(zone, value).await?,
            _ => self.records(zone).await?,
        };
        Ok(all
            .iter()
            .map(|it| record(zone, it))
            .filter(|it| by.selects(value, it))
            .collect())
    }

    pub(super) async fn delete_in_route53(
        &self,
        id: &AwsId,
        etag: Option<&str>,
        recheck: Recheck<'_>,
    ) -> Answer<()> {
        let zone = id.zone().ok_or_else(not_a_resource)?;
        if id.kind() == AwsKind::Zone {
            let answer = Box::pin(self.delete_zone(zone, recheck)).await;
            self.dns.forget_records(zone);
            return answer;
        }
        let is_as_proved = |it: &&ResourceRecordSet| {
            record_id(zone, it) == id.name() && Some(&*values(it).concat()) == etag
        };
        let records = self.records_for(zone, id.name()).await?;
        let record = records.iter().find(is_as_proved).cloned();
        let (record, call) = (
            record.ok_or_else(AwsError::changed)?,
            call("ChangeResourceRecordSets"),
        );
        let send = |records, aims| async move {
            let _alone = self.dns.turn_to_change(zone).await;
            let request = self
                .session
                .route53
                .change_resource_record_sets()
                .hosted_zone_id(zone);
            let request = || request.set_change_batch(removal(records)).send();
            let answer = self
                .session
                .send_logged(call, aims, request, |_| Failures::default())
                .await;
            self.dns.sighted.forget(zone);
            answer.inspect_err(|_| self.dns.forget_records(zone))?;
            Ok(Failures::default())
        };
        let (departures, item) = ((&self.dns.changes, zone), (id.name(), record));
        let admit = || self.admit_change(zone, call);
        self.delete_together(departures, (call, admit), item, recheck, send)
            .await
    }

    /// While the quota is busy, a zone that clusters share gathers their changes, and then goes first.
    async fn admit_change(&self, zone: &str, call: Call<'_>) {
        if self.dns.is_private(zone) {
            let at_the_back = Rank::last().scope(self.session.admit(call));
            if timeout(CHANGE_YIELDS_FOR, at_the_back).await.is_ok() {
                return;
            }
        } else {
            let most = CHANGES_GATHER_FOR.saturating_mul(self.dns.pages_of_zones());
            let quiet = self.session.quiet(call.service, IS_QUIET_AFTER);
            timeout(most, quiet).await.ok();
        }
        self.session.admit(call).await;
    }

    /// Most zones are empty by now, so it asks what is in one only if it must.
    async fn delete_zone(&self, zone: &str, recheck: Recheck<'_>) -> Answer<()> {
        let (session, route53) = (&self.session, &self.session.route53);
        let delete = || {
            session.write(call("DeleteHostedZone"), recheck, || {
                route53.delete_hosted_zone().id(zone).send()
            })
        };
        match delete().await {
            Err(error) if error.is("HostedZoneNotEmpty") => {}
            answer => return answer.map(drop),
        }
        let mut records = self.list_records(zone).await?;
        let apex = records
            .iter()
            .find(|it| it.r#type == RrType::Soa)
            .map(|it| it.name.clone());
        records.retain(|it| {
            !matches!(it.r#type, RrType::Soa | RrType::Ns) || Some(&it.name) != apex.as_ref()
        });
        for chunk in records.chunks(CHANGES_AT_ONCE) {
            let request = route53.change_resource_record_sets().hosted_zone_id(zone);
            let request = || request.set_change_batch(removal(chunk.to_vec())).send();
            let part = Vec::from_iter(chunk.iter().map(|it| record_id(zone, it))).join(", ");
            session
                .write_part(call("ChangeResourceRecordSets"), &part, recheck, request)
                .await?;
        }
        delete().await.map(drop)
    }
}
