//! The ingress's `*.apps` record. Left pointing at an address that was freed, it hands the cluster's
//! routes to whoever gets that address next.

use std::net::IpAddr;

use downshift_core::azure::{self, ArmId, sweep, types};
use downshift_core::cloud::{Absence, GuestCleanup, Owner, Sighting};
use downshift_core::model::Identity;
use downshift_core::protection;
use downshift_core::resource::{CloudId, Resource};
use tokio::time::sleep;

use super::Azure;
use crate::facts::guest::{GuestTags, guest_tags, is_internal_load_balancer, serves_router};
use crate::facts::{addresses_of, read_addresses};
use crate::{ArmError, ArmResource, ErrorKind, Lookup};

/// A record has metadata in place of tags.
pub(super) fn protection_of(record: &ArmResource) -> Option<&'static str> {
    protection::tag_on(|key| record.properties["metadata"][key].as_str())
}

impl Azure {
    /// The records that must go before `doomed`, which is an address, a load balancer or a group.
    pub(super) async fn records_pointing_at(
        &self,
        owner: &Owner,
        doomed: &ArmId,
    ) -> Result<Vec<Resource>, ArmError> {
        let cluster = owner.cluster();
        let is_home = cluster
            .location
            .azure
            .as_ref()
            .is_some_and(|it| it.group == *doomed);
        let holds_addresses =
            is_home || doomed.is_a(types::PUBLIC_IP) || is_internal_load_balancer(cluster, doomed);
        if !holds_addresses {
            return Ok(Vec::new());
        }
        let addresses = self.guest_addresses(cluster, doomed).await?;
        let unstated = match addresses.is_empty() || azure::names_public_zone(cluster) {
            true => Vec::new(),
            false => self.public_zones(doomed.subscription()).await?,
        };
        let mut records = Vec::new();
        for (address, is_routers) in addresses {
            let of = |cluster: &Identity| azure::wildcards(cluster, Some(address));
            let stated = of(cluster).into_iter().map(|it| (it, is_routers));
            let supposed = unstated
                .iter()
                .flat_map(|zone| of(&azure::with_zone(cluster, zone)));
            for (record, is_noted) in Vec::from_iter(stated.chain(supposed.map(|it| (it, false)))) {
                // The router's address is noted in any case: it shows later that a record was moved.
                if is_noted || self.points_at(&record, address).await {
                    records.retain(|known: &Resource| known.id != record.id);
                    records.push(record);
                }
            }
        }
        Ok(records)
    }

    /// Where to look for a cluster whose zone is unknown, as when only flags or an old record tell of it.
    async fn public_zones(&self, subscription: &str) -> Result<Vec<ArmId>, ArmError> {
        match self
            .arm
            .list_of_type(subscription, types::PUBLIC_ZONE)
            .await
        {
            Ok(zones) => Ok(zones.into_iter().map(|it| it.id).collect()),
            Err(error) if error.kind() == ErrorKind::Forbidden => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    /// A record that cannot be read is taken to.
    async fn points_at(&self, record: &Resource, address: IpAddr) -> bool {
        let Some(id) = record.id.azure() else {
            return false;
        };
        let held = read_addresses(&self.arm, id).await;
        held.map_or(true, |held| held.contains(&address))
    }

    /// The addresses of the guest's Services within `scope`, each with whether it is the router's.
    /// Those come first.
    async fn guest_addresses(
        &self,
        cluster: &Identity,
        scope: &ArmId,
    ) -> Result<Vec<(IpAddr, bool)>, ArmError> {
        let is_guests = |found: &ArmResource| {
            (found.id.is_a(types::PUBLIC_IP) && guest_tags(cluster, found) != GuestTags::None)
                || is_internal_load_balancer(cluster, &found.id)
        };
        let ids = match scope.is_group() {
            true => {
                let listed = self.contents(scope).await?.unwrap_or_default();
                Vec::from_iter(
                    listed
                        .iter()
                        .filter(|it| is_guests(it))
                        .map(|it| it.id.clone()),
                )
            }
            false => vec![scope.clone()],
        };
        let mut addresses = Vec::new();
        for id in ids {
            let mut lookup = self.arm.get(&id).await?;
            // It was seen a moment ago, and a young resource can be denied once.
            if !matches!(lookup, Lookup::Found(_)) {
                sleep(Absence::SECOND_READ_AFTER.unsigned_abs()).await;
                lookup = self.arm.get(&id).await?;
            }
            if let Lookup::Found(found) = lookup
                && is_guests(&found)
            {
                let held = addresses_of(&found).into_iter();
                addresses.extend(held.map(|address| (address, serves_router(&found))));
            }
        }
        addresses.sort_by_key(|(_, is_routers)| !is_routers);
        Ok(addresses)
    }

    pub(super) async fn inspect_wildcard(
        &self,
        owner: &Owner,
        resource: &Resource,
        id: &ArmId,
    ) -> Result<Sighting, ArmError> {
        let cluster = owner.cluster();
        let noted = resource.found_through.as_ref();
        let noted: Option<IpAddr> = noted.and_then(|it| it.to_string().parse().ok());
        let mut derived = azure::wildcards(cluster, noted);
        let zone = id.segments().nth(7).unwrap_or_default();
        if let (Ok(zone), Some(_)) = (id.group_id().resource(types::PUBLIC_ZONE, zone), noted)
            && !azure::names_public_zone(cluster)
        {
            derived.extend(azure::wildcards(&azure::with_zone(cluster, &zone), noted));
        }
        let Some(site) = (cluster.location.azure.as_ref())
            .filter(|_| derived.iter().any(|it| it.id == resource.id))
        else {
            return Ok(Sighting::Refused(
                "its name is not derived from the cluster's".to_owned(),
            ));
        };
        let is_clean = owner.consent().guest_cleanup == GuestCleanup::Succeeded;
        let found = match self.arm.get(id).await {
            Ok(Lookup::Found(found)) => found,
            Ok(_) => return Ok(Sighting::NotFound),
            Err(error) if is_clean && error.kind() == ErrorKind::Forbidden => {
                let why = "its zone may not be read, and the guest reported that it deleted it";
                return Ok(Sighting::Kept(why.to_owned()));
            }
            Err(error) => return Err(error),
        };
        if let Some(tag) = protection_of(&found) {
            return Ok(Sighting::Protected(format!("it is tagged {tag}")));
        }
        let metadata = &found.properties["metadata"];
        let keys = metadata
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, _)| key);
        let writer = sweep::writer_in(keys);
        if let Some(other) = writer
            .as_ref()
            .filter(|it| !it.eq_ignore_ascii_case(&cluster.infra_id))
        {
            return Ok(Sighting::Kept(format!(
                "the ingress of cluster {other} wrote it"
            )));
        }
        let held = addresses_of(&found);
        let ours = match noted {
            Some(address) => vec![address],
            None => {
                let found = self.guest_addresses(cluster, &site.group).await?;
                found.into_iter().map(|(address, _)| address).collect()
            }
        };
        let namesake = (owner.neighbours().iter())
            .find(|it| it.apps_domain().is_some() && it.apps_domain() == cluster.apps_domain());
        let points_at_ours = !held.is_empty() && held.iter().all(|it| ours.contains(it));
        // With no address left to compare, only the user can say that its name is enough.
        let is_asked = ours.is_empty() && writer.is_some() && owner.consent().named_zone;
        let shown = Vec::from_iter(held.iter().map(ToString::to_string)).join(", ");
        Ok(match namesake {
            // Its address may have been freed, and given to the namesake.
            Some(other) if !(points_at_ours && writer.is_some()) => {
                Sighting::Kept(format!("HostedCluster {} has the same domain", other.name))
            }
            _ if points_at_ours || is_asked => {
                let seen = Resource {
                    found_through: held
                        .first()
                        .filter(|_| points_at_ours)
                        .map(|it| CloudId::Opaque(it.to_string())),
                    ..resource.clone()
                };
                Sighting::ours(found.etag, vec![seen])
            }
            _ => Sighting::Retained(format!(
                "it points at {shown}, which is not known to be the cluster's; unless you moved it there, \
                 delete it before someone else gets that address, then run `downshift leaks settle`"
            )),
        })
    }
}
