//! Searches of Route 53.

use downshift_core::aws::{Attributes, AwsId, AwsKind, dns, untagged};
use downshift_core::resource::Resource;
use tokio::time::Instant;

use super::Parts;
use crate::adapter::{Inquiry, Step};
use crate::place::Place;
use crate::port::{By, Found};

use AwsKind::{Record, Zone};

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
    pub(super) async fn all_zones(&self) -> Step<Vec<(Place, Found)>> {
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

    /// Those with its tag or its names and, so that the summary says why they stay, the others that serve its VPC.
    pub(super) async fn zones(&self) -> Step<Parts> {
        let mut private = self.at.list(Zone, By::Nothing, "").await?;
        private.retain(|it| !it.attributes.is_taken);
        let is_ownerless = |it: &Found| it.attributes.owners().next().is_none();
        let serving = match private.iter().any(is_ownerless) {
            true => self.zones_serving_vpc().await?,
            false => Vec::new(),
        };
        private.retain(|Found { id, attributes, .. }| {
            attributes.is_owned_by(self.cluster)
                || self.site.zones.contains(id)
                || serving.contains(id)
                || (untagged::may_be_from_create(attributes)
                    && untagged::has_derived_name(self.cluster, attributes))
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

    /// The endpoint services that the cluster's own local zone names, if `zone` is that. A record
    /// has the service in its target, and may outlast the endpoint.
    pub async fn services_named_in(
        &self,
        at: &Place,
        id: &str,
        zone: &Attributes,
    ) -> Step<Vec<AwsId>> {
        let mut services = Vec::new();
        let may_name_one = !zone.is_empty && dns::cluster_of_zone(zone).is_some();
        if !may_name_one || !self.has_zone(at, id, zone).await? {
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
            // Flags and tags need not say what the cluster was called.
            let it = &zone.attributes;
            let is_own = self.cluster.uid.is_none()
                && dns::cluster_of_zone(it).is_some()
                && self.has_zone(&at, &zone.id, it).await?;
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
