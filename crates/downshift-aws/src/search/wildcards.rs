//! The search for the `*.apps` records of a cluster's ingress.

use downshift_core::aws::AwsKind::{Balancer, ClassicBalancer, Record};
use downshift_core::aws::dns;
use downshift_core::cloud::GuestCleanup;
use downshift_core::resource::Role;
use tokio::time::Instant;

use super::Parts;
use super::dns::records_for;
use crate::adapter::{Inquiry, Step};
use crate::place::Place;
use crate::port::Found;

impl Inquiry<'_> {
    async fn own_balancers(&self) -> Step<Vec<String>> {
        let mut names = Vec::new();
        for kind in [ClassicBalancer, Balancer] {
            let balancers = (self.aws).recently_tagged(&self.at, kind, self.cluster, false);
            names.extend(balancers.await?.iter().map(|it| it.attributes.name.clone()));
        }
        Ok(names)
    }

    fn target<'a>(&self, record: &'a Found) -> Option<&'a str> {
        dns::balancer_behind(&record.attributes, &self.site.region)
    }

    /// Flags may not give the cluster's domain. Its private zone is named after that.
    async fn wildcard_names(&self, zones: &[(Place, Found, bool)]) -> Step<Vec<String>> {
        let own = zones.iter().filter(|(.., is_own)| *is_own);
        let own = own.map(|(_, it, _)| &it.attributes.name);
        let own = own.filter(|it| !dns::is_under(it, dns::LOCAL_DOMAIN));
        let names = Vec::from_iter(own.map(|it| format!("*.apps.{it}")));
        let cluster = self.cluster;
        if !names.is_empty() || cluster.uid.is_some() || cluster.base_domain_prefix.is_some() {
            return Ok(names.into_iter().chain(dns::wildcard(cluster)).collect());
        }
        // That zone is another's or has gone, so its balancers have to tell.
        let (likely, ours) = (dns::likely_wildcards(cluster), self.own_balancers().await?);
        let is_its = |it: &Found| {
            it.attributes.name.starts_with("*.apps.")
                && (self.target(it)).is_some_and(|it| ours.iter().any(|own| own == it))
        };
        let mut pointing = Vec::new();
        for (at, zone, _) in zones.iter().filter(|_| !ours.is_empty()) {
            if zone.attributes.is_taken && zone.attributes.name == cluster.base_domain {
                let has_one = |all: &[Found]| all.iter().any(is_its);
                let all = records_for(at, zone, Instant::now(), has_one).await?;
                pointing.extend(all.into_iter().filter(is_its).map(|it| it.attributes.name));
            }
        }
        // The ingress writes one. Any other is somebody's second name for it.
        let is_likely = pointing.is_empty() || pointing.iter().any(|it| likely.contains(it));
        Ok(if is_likely { likely } else { pointing })
    }

    pub async fn wildcards(&self) -> Step<Parts> {
        let (began, mut zones) = (Instant::now(), Vec::new());
        for (at, zone) in self.all_zones().await? {
            let is_own = self.has_zone(&at, &zone.id, &zone.attributes).await?;
            if is_own || self.site.zones.is_empty() || self.site.zones.contains(&zone.id) {
                zones.push((at, zone, is_own));
            }
        }
        let names = self.wildcard_names(&zones).await?;
        zones.retain(|(_, it, _)| {
            (names.iter()).any(|name| dns::is_under(name, &it.attributes.name))
        });
        let is_wanted = |it: &Found| names.contains(&it.attributes.name);
        let is_clean = self.owner.consent().guest_cleanup == GuestCleanup::Succeeded;
        let mut records = Vec::new();
        for (at, zone, is_own) in &zones {
            let is_complete = |all: &[Found]| all.iter().any(is_wanted);
            // It was read ahead, and only a guest that has cleaned up will have changed it since.
            let sighted = (at.api.records_sighted(&zone.id))
                .filter(|all| *is_own && !is_clean && is_complete(all));
            let mut all = match sighted {
                Some(all) => all,
                None => records_for(at, zone, began, is_complete).await?,
            };
            all.retain(is_wanted);
            records.extend(all.into_iter().map(|it| (at, zone, *is_own, it)));
        }
        if records.is_empty() {
            return Ok(Vec::new());
        }

        let mut ours = self.own_balancers().await?;
        // With its balancers gone, its own zone still says which one it had, since the ingress writes
        // both records alike. Any other record could point at a live balancer in another account.
        if ours.is_empty() {
            let telling = records.iter().filter(|(_, _, is_own, _)| *is_own);
            for name in Vec::from_iter(telling.filter_map(|(.., it)| self.target(it))) {
                if dns::is_services_balancer(name) && self.balancer_named(name).await?.is_none() {
                    ours.push(name.to_owned());
                }
            }
        }
        let mut parts = Vec::new();
        for (at, zone, is_own, record) in &records {
            match self
                .target(record)
                .filter(|it| ours.iter().any(|own| own == it))
            {
                Some(name) => {
                    let mut part = self.proved_by(at, record, ClassicBalancer, name)?;
                    if !is_own && self.owner.consent().has_no_ledger {
                        part.role = Role::UNRECORDED_WILDCARD;
                    }
                    parts.push(part);
                }
                None if *is_own
                    || zone.attributes.is_taken
                    || self.site.zones.contains(&zone.id) =>
                {
                    parts.push(self.part(at, Record, &record.id)?);
                }
                // In a private zone that nothing ties to the cluster, it is a namesake's.
                None => {}
            }
        }
        Ok(parts)
    }
}
