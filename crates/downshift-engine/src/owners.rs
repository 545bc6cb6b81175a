//! Who else could claim a cluster's resources, and what may be done to them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use downshift_core::approval::{Approval, Reach};
use downshift_core::cloud::{Cloud, Consent, DnsRecord, Owner};
use downshift_core::ledger::{Entry, Record};
use downshift_core::model::{ClusterName, Identity, Inventory};
use downshift_core::resource::Resource;
use downshift_kube::{ApiServer, KubeError, Ledger};
use downshift_schedule::Recent;
use futures::FutureExt;
use futures::future::try_join_all;
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::Engine;
use crate::settle::{Reprieve, Surroundings, Turns};

/// The other HostedClusters are listed afresh for every proof of ownership; proofs made within this
/// time share one list.
pub(crate) const ROSTER_FRESH_FOR: Duration = Duration::from_secs(2);

pub(crate) async fn claimants(
    kube: &impl ApiServer,
    ledger: &Ledger,
) -> Result<Vec<Identity>, KubeError> {
    // The clusters come first: one that goes in between has its record by then.
    let objects = kube.all_hosted_clusters().await?;
    let present = objects.iter().filter_map(|it| it.identity().cloned());
    Ok(present.chain(ledger.held_clusters().await?).collect())
}

type Everyone = Arc<[Arc<Identity>]>;

pub(crate) struct Roster {
    recent: Recent<(), Everyone>,
    last: Mutex<Everyone>,
}

impl Default for Roster {
    fn default() -> Self {
        Self {
            recent: Recent::from_request(ROSTER_FRESH_FOR),
            last: Mutex::default(),
        }
    }
}

impl Roster {
    pub fn forget(&self) {
        self.recent.forget();
    }

    /// Each proof that waits keeps its list, so a new list reuses what has not changed since the last.
    fn share(&self, listed: Vec<Identity>) -> Everyone {
        let mut last = self.last.lock();
        let known = HashMap::<_, _>::from_iter(last.iter().map(|it| (&it.name, it)));
        let share = |it: Identity| match known.get(&it.name) {
            Some(same) if ***same == it => Arc::clone(same),
            _ => Arc::new(it),
        };
        let everyone = Everyone::from_iter(listed.into_iter().map(share));
        last.clone_from(&everyone);
        everyone
    }
}

impl<K: ApiServer> Engine<K> {
    /// Every HostedCluster, and those that a ledger knows to be held, in every context.
    pub(crate) async fn everyone(&self) -> Result<Everyone, KubeError> {
        let list = async {
            let mut everyone = claimants(&self.kube, &self.ledger).await?;
            let others = self.options.read().other_contexts.clone();
            let others = others.iter().map(|(kube, ledger)| claimants(kube, ledger));
            everyone.extend(try_join_all(Vec::from_iter(others)).await?.concat());
            Ok(self.roster.share(everyone))
        };
        self.roster.recent.get((), list).await
    }

    pub(crate) async fn owner(&self, cluster: &Identity) -> Result<Owner, KubeError> {
        let everyone = self.everyone().await?;
        Ok(Owner::new(cluster, everyone.iter().map(Arc::as_ref)))
    }

    /// All that one resource's proof rests on, as if the clusters that `has_left` picks were gone.
    pub(crate) async fn owner_without(
        &self,
        has_left: impl Fn(&Identity) -> bool,
        cluster: &Identity,
        record: &Record,
        consent: Consent,
        resource: &Resource,
    ) -> Result<Owner, KubeError> {
        let everyone = self.everyone().await?;
        let everyone = everyone.iter().filter(|it| !has_left(it));
        Ok(self.owner_among(everyone, cluster, record, consent, resource))
    }

    pub(crate) fn owner_among<'a>(
        &self,
        everyone: impl Iterator<Item = &'a Arc<Identity>>,
        cluster: &Identity,
        record: &Record,
        consent: Consent,
        resource: &Resource,
    ) -> Owner {
        let options = self.options.read();
        let owner = match resource.kind().is_shareable {
            true => Owner::among_all(cluster, everyone.cloned()),
            false => Owner::new(cluster, everyone.map(Arc::as_ref)),
        };
        let owner = owner.published_by(self.fleet.inventory().dns_owners());
        let asked = record.destroy.iter().flat_map(|intent| &intent.dns_zones);
        let mut zones = asked.chain(&options.dns_zones);
        let named_zone = zones.any(|zone| resource.id.is_within(zone));
        let is_its_find = |Entry { resource: it, .. }: &Entry| {
            it.found_through.as_ref() == Some(&resource.id) && !it.is_search()
        };
        owner.at(Self::now(self)).with(Consent {
            has_found: resource.is_search() && record.entries.iter().any(is_its_find),
            named_zone,
            guest_data: options.delete_guest_data,
            ..consent
        })
    }

    /// As if the clusters that `has_left` had gone, with their NodePools.
    pub(crate) fn reprieve_without(
        &self,
        has_left: impl Fn(&ClusterName) -> bool,
        cluster: &Identity,
        resource: &Resource,
    ) -> Option<Reprieve> {
        let is_named = |it: &String| {
            resource.id.is_group() && it.to_lowercase() == resource.id.name().to_lowercase()
        };
        let options = self.options.read();
        if options.kept_groups.iter().any(is_named) {
            return Some(Reprieve::Kept("--keep-group names it".to_owned()));
        }
        let has_unread = options.other_pools.len() < options.other_contexts.len();
        let elsewhere = options.other_pools.iter().map(|it| it.inventory());
        let unread = has_unread.then(|| Box::new(Inventory::default()));
        Reprieve::for_pools([self.fleet.inventory()], has_left, cluster, resource)
            .or_else(|| Reprieve::for_pools(elsewhere, |_| false, cluster, resource))
            .or_else(|| Reprieve::for_pools(unread, |_| false, cluster, resource))
    }

    pub(crate) async fn remove_dns_records(
        &self,
        cloud: &dyn Cloud,
        cluster: &Identity,
        record: &Record,
        reach: Reach<'_>,
    ) -> Result<Vec<DnsRecord>, String> {
        let list = || async {
            let objects = self.kube.all_hosted_clusters().await?;
            let present = objects.iter().filter_map(|it| it.identity().cloned());
            let mut held = self.ledger.held_clusters().await?;
            held.retain(|other| !other.is(cluster));
            Ok(present.chain(held).collect())
        };
        let others = || {
            list()
                .map(|it| it.map_err(|why: KubeError| why.to_string()))
                .boxed()
        };
        let zones = record.destroy.as_ref().map_or(&[][..], |it| &it.dns_zones);
        let entries = Vec::from_iter(record.entries.iter().map(|it| it.resource.clone()));
        (cloud.remove_dns_records(cluster, zones, &entries, &others, reach)).await
    }
}

impl<K: ApiServer> Surroundings for Engine<K> {
    const HAS_LEDGER: bool = true;

    fn now(&self) -> Timestamp {
        Self::now(self)
    }

    fn turns(&self) -> &Turns {
        &self.turns
    }

    async fn owner_of(
        &self,
        cluster: &Identity,
        record: &Record,
        consent: Consent,
        resource: &Resource,
    ) -> Result<Owner, KubeError> {
        (self.owner_without(|_| false, cluster, record, consent, resource)).await
    }

    fn reprieve(&self, cluster: &Identity, resource: &Resource) -> Option<Reprieve> {
        self.reprieve_without(|_| false, cluster, resource)
    }

    fn trusts_copy(&self) -> bool {
        self.options.read().trusts_copy
    }

    fn approval(&self) -> Option<&Approval> {
        self.approval.get().map(Arc::as_ref)
    }

    async fn leave(
        &self,
        maker: &Identity,
        resource: &Resource,
        why: &str,
    ) -> Result<(), KubeError> {
        self.leave_for_others(maker, &resource.id, resource.role, why)
            .await
    }
}
