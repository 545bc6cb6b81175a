//! Searches of Route 53.

use downshift_core::aws::{Attributes, AwsId, AwsKind, dns};
use downshift_core::cloud::GuestCleanup;
use downshift_core::resource::{Resource, Role};
use tokio::time::Instant;

use super::Parts;
use crate::adapter::{Inquiry, Step};
use crate::place::Place;
use crate::port::{By, Found};

use AwsKind::{Balancer, ClassicBalancer, Record, Zone};

/// A zone's records, for a search that `began` then. Clusters share lists, and one from before the
/// search may predate a record, so it is trusted only if it has what is looked for.
pub(super) async fn records_for(
    at: &Place,
    zone: &Found,
    began: Instant,
    is_complete: impl Fn(&[Found]) -> bool,
) -> Step<Vec<Found>> {
    let shared = at.list(Record, By::Zone, &zone.id).await?;
    Ok(match is_complete(&shared) {
        true => shared,
        false => at.api.records_since(&zone.id, began).await?,
    })
}

impl Inquiry<'_> {
    /// The zones of the cluster's accounts. One of the two may be out of reach, if the other has every
    /// zone that the cluster names.
    async fn all_zones(&self) -> Step<Vec<(Place, Found)>> {
        let (mut zones, mut unreached) = (Vec::new(), None);
        for account in Vec::from_iter(self.site.accounts()) {
            match self.aws.account(self.site, account).await {
                Ok(at) => zones.extend(
                    at.list(Zone, By::Nothing, "")
                        .await?
                        .into_iter()
                        .map(|it| (at.clone(), it)),
                ),
                Err(error) => unreached = Some(error),
            }
        }
        let has = |id: &String| zones.iter().any(|(_, it)| it.id == *id);
        let has_local = || {
            zones
                .iter()
                .any(|(_, it)| it.attributes.name == dns::local_zone(self.cluster))
        };
        let is_enough = match self.id.kind() {
            AwsKind::EndpointRecords | AwsKind::RecordBehind => has_local(),
            _ => !self.site.zones.is_empty() && self.site.zones.iter().all(has),
        };
        match unreached.filter(|_| !is_enough) {
            Some(error) => Err(error.into()),
            None => Ok(zones),
        }
    }

    /// A record, with the resource that shows it to be the cluster's, which may go before it does.
    pub(super) fn proved_by(
        &self,
        at: &Place,
        record: &Found,
        kind: AwsKind,
        witness: &str,
    ) -> Step<Resource> {
        Ok(Resource {
            found_through: Some(self.part(at, kind, witness)?.id),
            ..self.part(at, Record, &record.id)?
        })
    }

    /// Those with its tag and, so that the summary says why they stay, the others that serve its VPC.
    pub(super) async fn zones(&self) -> Step<Parts> {
        let mut private = self.at.list(Zone, By::Nothing, "").await?;
        private.retain(|it| !it.attributes.is_taken);
        let is_ownerless = |it: &Found| it.attributes.owners().next().is_none();
        let serving = match self
            .site
            .vpc
            .as_ref()
            .filter(|_| self.at.account == self.site.network_account)
        {
            Some(vpc) if private.iter().any(is_ownerless) => {
                match self.at.list(Zone, By::Vpc, vpc).await {
                    Err(_) if self.at.get(AwsKind::Vpc, vpc).await?.is_none() => Vec::new(),
                    serving => serving?,
                }
            }
            _ => Vec::new(),
        };
        private.retain(|it| {
            it.attributes.is_owned_by(self.cluster)
                || self.site.zones.contains(&it.id)
                || serving.iter().any(|zone| zone.id == it.id)
        });
        let mut parts = Vec::new();
        for Found { id, attributes, .. } in &private {
            parts.push(self.part(&self.at, Zone, id)?);
            // While there is a HostedCluster, its finalizers see to them.
            if self.cluster.uid.is_none() {
                let services = self.services_named_in(&self.at, id, attributes).await?;
                parts.extend(services.into_iter().map(|it| self.service(it)));
            }
        }
        Ok(parts)
    }

    pub async fn wildcards(&self) -> Step<Parts> {
        let (began, mut zones) = (Instant::now(), self.all_zones().await?);
        let is_own = |zone: &Found| zone.attributes.is_owned_by(self.cluster);
        // Its private zone is named after its domain, which flags may not give.
        let own = zones
            .iter()
            .filter(|(_, it)| is_own(it) && !dns::is_under(&it.attributes.name, dns::LOCAL_DOMAIN));
        let names = own.map(|(_, it)| format!("*.apps.{}", it.attributes.name));
        let names = Vec::from_iter(names.chain(dns::wildcard(self.cluster)));
        zones.retain(|(_, zone)| {
            let is_named = self.site.zones.contains(&zone.id)
                || (self.site.zones.is_empty() && zone.attributes.is_taken);
            (is_own(zone) || is_named)
                && names
                    .iter()
                    .any(|name| dns::is_under(name, &zone.attributes.name))
        });
        // It had room for every zone of the account.
        zones.shrink_to_fit();
        let is_wanted = |it: &Found| names.contains(&it.attributes.name);
        let is_clean = self.owner.consent().guest_cleanup == GuestCleanup::Succeeded;
        let mut records = Vec::new();
        for (at, zone) in &zones {
            let is_complete = |all: &[Found]| all.iter().any(is_wanted);
            // It was read ahead, and only a guest that has cleaned up will have changed it since.
            let sighted = (at.api.records_sighted(&zone.id))
                .filter(|all| is_own(zone) && !is_clean && is_complete(all));
            let mut all = match sighted {
                Some(all) => all,
                None => records_for(at, zone, began, is_complete).await?,
            };
            all.retain(is_wanted);
            records.extend(all.into_iter().map(|it| (at, is_own(zone), it)));
        }
        if records.is_empty() {
            return Ok(Vec::new());
        }
        let target =
            |it: &Found| dns::balancer_behind(&it.attributes, &self.site.region).map(str::to_owned);

        let mut ours = Vec::new();
        for kind in [ClassicBalancer, Balancer] {
            let balancers = (self.aws).recently_tagged(&self.at, kind, self.cluster, false);
            ours.extend(balancers.await?.iter().map(|it| it.attributes.name.clone()));
        }
        // With its balancers gone, its own zone still says which one it had, since the ingress writes
        // both records alike. Any other record could point at a live balancer in another account.
        if ours.is_empty() {
            let telling = records.iter().filter(|(_, is_own, _)| *is_own);
            for name in Vec::from_iter(telling.filter_map(|(.., it)| target(it))) {
                if dns::is_services_balancer(&name) && self.balancer_named(&name).await?.is_none() {
                    ours.push(name);
                }
            }
        }
        let part = |(at, is_own, record): &(&Place, bool, Found)| {
            let Some(name) = target(record).filter(|it| ours.contains(it)) else {
                return self.part(at, Record, &record.id);
            };
            let mut part = self.proved_by(at, record, ClassicBalancer, &name)?;
            if !is_own && self.owner.consent().has_no_ledger {
                part.role = Role::UNRECORDED_WILDCARD;
            }
            Ok(part)
        };
        records.iter().map(part).collect()
    }

    /// The endpoint services that the cluster's own local zone names, if `zone` is that. A record
    /// has the service in its target, and may outlast the endpoint.
    pub async fn services_named_in(
        &self,
        at: &Place,
        id: &str,
        zone: &Attributes,
    ) -> Step<Vec<AwsId>> {
        let mut services = Vec::new();
        if zone.is_empty || !zone.is_owned_by(self.cluster) || dns::cluster_of_zone(zone).is_none()
        {
            return Ok(services);
        }
        let network = self.network().await?;
        for Found { attributes: it, .. } in at.list(Record, By::Zone, id).await? {
            let endpoint = dns::endpoint_behind(&it, &self.site.region);
            if let Some((endpoint, service)) = endpoint.zip(dns::service_behind(&it, self.site))
                && !services.contains(&service)
                && (network.get(AwsKind::VpcEndpoint, &endpoint).await?)
                    .is_none_or(|it| it.attributes.is_owned_by(self.cluster))
            {
                services.push(service);
            }
        }
        Ok(services)
    }

    /// control-plane-operator takes the first zone of the right name, which need not be the cluster's own.
    pub(super) async fn endpoint_records(&self) -> Step<Parts> {
        let (name, mut parts) = (dns::local_zone(self.cluster), Vec::new());
        let began = Instant::now();
        for (at, zone) in self.all_zones().await? {
            // Flags need not say what the cluster was called.
            let it = &zone.attributes;
            let is_own = self.owner.consent().has_no_ledger
                && it.is_owned_by(self.cluster)
                && dns::cluster_of_zone(it).is_some();
            if it.name != name && !is_own {
                continue;
            }
            for record in at.api.records_since(&zone.id, began).await? {
                let Some(endpoint) = dns::endpoint_behind(&record.attributes, &self.site.region)
                else {
                    continue;
                };
                let is_ours = match self.at.get(AwsKind::VpcEndpoint, &endpoint).await? {
                    Some(it) => it.attributes.is_owned_by(self.cluster),
                    None => self.is_own_zone(&at, &zone).await?,
                };
                if is_ours {
                    parts.push(self.part(&at, Record, &record.id)?);
                }
            }
        }
        Ok(parts)
    }

    async fn is_own_zone(&self, at: &Place, zone: &Found) -> Step<bool> {
        if zone.attributes.is_owned_by(self.cluster) || self.site.zones.contains(&zone.id) {
            return Ok(true);
        }
        // It may be a namesake's whose endpoint is in another account, and so looks as if it had gone.
        if self.site.vpc.is_none()
            && (self.owner.consent().has_no_ledger || zone.attributes.owners().next().is_some())
        {
            return Ok(false);
        }
        let serves = |it: Found| {
            (self.site.vpc.as_deref())
                .is_none_or(|own| it.attributes.linked(AwsKind::Vpc).any(|it| it == own))
        };
        Ok(at.get(Zone, &zone.id).await?.is_some_and(serves))
    }
}
