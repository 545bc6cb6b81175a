//! What the groups hold that bears on deleting them: protected resources, DNS zones, identities, data, and
//! addresses that a `*.apps` record points at.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use downshift_core::azure::sweep::{Keep, Owner, Record};
use downshift_core::azure::{self, ArmId, types};
use downshift_core::cloud;
use downshift_core::resource::CloudId;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Settings;
use crate::arm::Sought;
use crate::facts::guest::is_data;
use crate::facts::{read_addresses, signs_in_as};
use crate::{Arm, ArmError, ArmResource, Lookup};

/// One list of a whole subscription can take many requests.
const TRUSTED_FOR: Duration = Duration::from_mins(1);

/// A wildcard record, and its zone.
pub(super) type Wildcard = (ArmId, Record);

#[derive(Default)]
pub(super) struct Contents {
    read_at: Option<Instant>,
    by_group: HashMap<ArmId, Vec<ArmResource>>,
    /// Of everything else too.
    ids: HashMap<ArmId, Vec<CloudId>>,
    /// Those of the zones that the user or a cluster names, once a group with an address is doomed.
    wildcards: Option<Result<Vec<Wildcard>, ArmError>>,
}

impl Contents {
    pub fn is_stale(&self) -> bool {
        self.read_at.is_none_or(|at| at.elapsed() >= TRUSTED_FOR)
    }

    pub async fn read(arm: &Arm, subscription: &str) -> Result<Self, String> {
        let ids = Mutex::new(HashMap::<_, Vec<_>>::new());
        let matters = |it: &ArmResource| {
            (ids.lock().entry(it.id.group_id()).or_default()).push(it.id.clone().into());
            it.protection().is_some()
                || is_data(it)
                || it.id.is_a(types::PUBLIC_ZONE)
                || it.id.is_a(types::PUBLIC_IP)
                || it.id.is_a(types::IDENTITY)
        };
        let listed = async {
            let mut listed = arm.list_subscription(subscription, matters).await?;
            // Only their provider's own list has their client ids.
            if listed.iter().any(|it| it.id.is_a(types::IDENTITY)) {
                listed.extend(arm.list_of_type(subscription, types::IDENTITY).await?);
            }
            Ok::<_, ArmError>(listed)
        };
        let listed = listed.await;
        let mut by_group = HashMap::<_, Vec<_>>::new();
        for found in listed.map_err(|error| format!("cannot list what the groups hold: {error}"))? {
            by_group.entry(found.id.group_id()).or_default().push(found);
        }
        Ok(Self {
            read_at: Some(Instant::now()),
            by_group,
            ids: ids.into_inner(),
            wildcards: None,
        })
    }

    fn of(&self, group: &ArmId) -> impl Iterator<Item = &ArmResource> {
        self.by_group.get(group).into_iter().flatten()
    }

    fn addresses(&self, group: &ArmId) -> Vec<&ArmId> {
        let ids = self.of(group).map(|it| &it.id);
        ids.filter(|id| id.is_a(types::PUBLIC_IP)).collect()
    }

    pub fn ids(&self, group: &ArmId) -> &[CloudId] {
        self.ids.get(group).map_or(&[], Vec::as_slice)
    }

    /// What goes with a group.
    pub fn listed(&self, group: &ArmId) -> cloud::Contents {
        let data = self.of(group).filter(|it| is_data(it));
        cloud::Contents {
            all: self.ids(group).to_vec(),
            data: data.map(|it| it.id.clone().into()).collect(),
        }
    }

    pub fn obstacle(&self, group: &ArmId, clusters: &[Owner]) -> Option<Keep> {
        let is_needed = |zone: &ArmId| {
            let mut domains = clusters.iter().flat_map(|cluster| &cluster.domains);
            zone.is_a(types::PUBLIC_ZONE) && domains.any(|it| azure::serves(zone.name(), it))
        };
        self.of(group).find_map(|held| match held.protection() {
            Some(_) => Some(Keep::HoldsProtected {
                resource: held.id.name().to_owned(),
            }),
            None if held.id.is_a(types::IDENTITY) => {
                let uses =
                    |it: &&Owner| it.site.as_ref().is_some_and(|site| signs_in_as(site, held));
                clusters.iter().find(uses).map(|user| Keep::UsedByCluster {
                    cluster: format!("{}/{}", user.namespace, user.name),
                })
            }
            None => is_needed(&held.id).then_some(Keep::HoldsDnsZone),
        })
    }

    /// Reads the wildcard records, if any of `groups` holds an address.
    pub async fn read_wildcards(
        &mut self,
        arm: &Arm,
        settings: &Settings,
        clusters: &[Owner],
        groups: &[ArmResource],
    ) {
        if self.wildcards.is_some() || groups.iter().all(|it| self.addresses(&it.id).is_empty()) {
            return;
        }
        let stated = clusters
            .iter()
            .flat_map(|it| &it.site)
            .flat_map(|site| &site.zones);
        let is_ours = |zone: &&ArmId| {
            zone.is_a(types::PUBLIC_ZONE)
                && zone
                    .subscription()
                    .eq_ignore_ascii_case(&settings.subscription)
        };
        let in_dns_group = (settings.dns_zone_group.iter())
            .flat_map(|group| self.of(group))
            .map(|it| &it.id);
        let zones = stated.chain(in_dns_group).filter(is_ours);
        let zones = BTreeSet::from_iter(zones.chain(&settings.zones));
        let read = async {
            let mut wildcards = Vec::new();
            for zone in zones {
                let records = arm.list_record_sets(zone).await?.into_iter().flatten();
                let records = records.filter(|it| !it.addresses.is_empty());
                wildcards.extend(records.map(|record| (zone.clone(), record)));
            }
            Ok(wildcards)
        };
        self.wildcards = Some(read.await);
    }

    /// The wildcard records that would be left pointing at nothing but freed addresses.
    pub async fn pointing_into(&self, arm: &Arm, group: &ArmId) -> Result<Vec<Wildcard>, ArmError> {
        let ids = self.addresses(group);
        let wildcards = match &self.wildcards {
            Some(read) if !ids.is_empty() => read.as_ref().map_err(Clone::clone)?.as_slice(),
            _ => &[],
        };
        let mut held = Vec::new();
        for id in ids.into_iter().filter(|_| !wildcards.is_empty()) {
            held.extend(read_addresses(arm, id).await?);
        }
        let dangles = |(_, record): &&Wildcard| record.addresses.iter().all(|it| held.contains(it));
        Ok(wildcards.iter().filter(dangles).cloned().collect())
    }
}

/// What only further requests can tell about a group.
pub(super) async fn inspect(arm: &Arm, group: &ArmResource) -> Option<Keep> {
    if let Some(owner) = &group.managed_by {
        let is_gone = match owner.parse() {
            Ok(id) => matches!(
                arm.get(&id).await,
                Ok(Lookup::NotFound | Lookup::GroupNotFound)
            ),
            Err(_) => false,
        };
        if !is_gone {
            return Some(Keep::Managed {
                owner: owner.clone(),
            });
        }
    }
    let locks = async {
        arm.require_sight(&group.id, Sought::All).await?;
        arm.list_locks(&group.id).await
    };
    match locks.await {
        Ok(locks) => Some(Keep::Locked {
            lock: locks?.pop()?.name,
        }),
        Err(error) => Some(Keep::Unverified {
            error: error.to_string(),
        }),
    }
}
