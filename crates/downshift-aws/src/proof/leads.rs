//! Without a ledger a second run has only what is left to go by. So the last thing that leads to a
//! resource stays until that resource is known to have gone.

use downshift_core::aws::{Attributes, AwsId, AwsKind, dns, untagged};
use downshift_core::cloud::Sighting;
use downshift_core::resource::{Resource, Role};
use tokio::time::Instant;

use crate::adapter::{Inquiry, Step, Stop, stop};
use crate::port::{By, Found};

enum Whereabouts {
    Gone,
    There,
    /// It would be in the management cluster's account.
    OutOfReach,
}

impl Inquiry<'_> {
    pub(super) async fn require_no_loose_end(&self, it: &Attributes) -> Step {
        if !self.owner.consent().has_no_ledger {
            return Ok(());
        }
        let name = self.id.name();
        let ends = match self.id.kind() {
            AwsKind::VpcEndpoint => return self.require_recorded_service(it).await,
            AwsKind::Vpc => return self.require_no_untagged_zone().await,
            AwsKind::Record => Vec::from_iter(dns::service_behind(it, self.site)),
            AwsKind::Zone => {
                self.require_name_known(it).await?;
                self.services_named_in(&self.at, name, it).await?
            }
            AwsKind::Provider => self.site.documents(name).into_iter().flatten().collect(),
            _ => Vec::new(),
        };
        for end in ends {
            match self.whereabouts(&end).await? {
                Whereabouts::Gone => {}
                Whereabouts::There => self.goes_after(end)?,
                Whereabouts::OutOfReach => return only_lead_to(&end),
            }
        }
        Ok(())
    }

    /// Only the VPC shows whose such a zone is.
    async fn require_no_untagged_zone(&self) -> Step {
        let mut alike = Vec::new();
        for account in Vec::from_iter(self.site.accounts()) {
            let at = self.aws.account(self.site, account).await?;
            let mut zones = at.list(AwsKind::Zone, By::Nothing, "").await?;
            zones.retain(|it| untagged::may_be_from_create(&it.attributes));
            let id = |it: &Found| self.site.id_in(account, AwsKind::Zone, &it.id);
            alike.extend(zones.iter().filter_map(id));
        }
        if !alike.is_empty() {
            let serving = self.zones_serving_vpc().await?;
            alike.retain(|it| serving.iter().any(|id| id == it.name()));
        }
        for id in alike {
            let resource = self.resource.reveals(id.clone(), id.kind().role());
            let zone = self.about(&resource, &id).await?;
            let seen = match Box::pin(zone.look()).await {
                Err(Stop::Seen(seen)) => *seen,
                seen => seen?,
            };
            match seen {
                Sighting::Ours(_) | Sighting::Attached(_) => self.goes_after(id)?,
                Sighting::NotFound | Sighting::Kept(_) | Sighting::Protected(_) => {}
                _ => {
                    let why = format!("only it shows whose zone {} is, which stays", id.name());
                    return stop(Sighting::Retained(why));
                }
            }
        }
        Ok(())
    }

    async fn about<'a>(&'a self, resource: &'a Resource, id: &'a AwsId) -> Step<Inquiry<'a>> {
        let at = self.aws.enter(self.site, id).await?;
        Ok(Inquiry {
            resource,
            at,
            id,
            ..*self
        })
    }

    async fn whereabouts(&self, id: &AwsId) -> Step<Whereabouts> {
        let resource = self.resource.reveals(id.clone(), id.kind().role());
        let there = self.about(&resource, id).await?;
        match Box::pin(there.read()).await {
            Ok(_) => Ok(Whereabouts::There),
            Err(Stop::Seen(seen)) => Ok(match *seen {
                Sighting::NotFound => Whereabouts::Gone,
                Sighting::Going => Whereabouts::There,
                _ => Whereabouts::OutOfReach,
            }),
            Err(failed) => Err(failed),
        }
    }

    /// An endpoint would keep the whole VPC, so its record leads to its service in its place.
    async fn require_recorded_service(&self, endpoint: &Attributes) -> Step {
        let Some(service) = endpoint.operators_service(self.site) else {
            return Ok(());
        };
        if !matches!(self.whereabouts(&service).await?, Whereabouts::OutOfReach) {
            return Ok(());
        }
        for account in Vec::from_iter(self.site.accounts()) {
            let at = self.aws.account(self.site, account).await?;
            for zone in at.list(AwsKind::Zone, By::Nothing, "").await? {
                let named = self.services_named_in(&at, &zone.id, &zone.attributes);
                if named.await?.contains(&service) {
                    return Ok(());
                }
            }
        }
        only_lead_to(&service)
    }

    /// Unless flags say what the cluster was called, only a zone's name leads to the public records
    /// that stay for the user to check.
    async fn require_name_known(&self, zone: &Attributes) -> Step {
        let (left, flags) = match dns::cluster_of_zone(zone) {
            Some(name) if dns::likely_names(self.cluster).contains(&name) => return Ok(()),
            Some(name) => (self.published_as(&[name]).await?, "--name"),
            None => (
                self.unproved_wildcards(zone).await?,
                "--name or --base-domain-prefix",
            ),
        };
        left.first().map_or(Ok(()), |record| {
            let name = &record.attributes.name;
            stop(Sighting::Retained(format!(
                "only its name leads to {name}, which stays; see to that, or pass {flags}"
            )))
        })
    }

    /// The public ones of the zone's name that point at a balancer which has gone. One that the
    /// search proved has been deleted by now, except in a plan.
    async fn unproved_wildcards(&self, zone: &Attributes) -> Step<Vec<Found>> {
        let (name, began) = (format!("*.apps.{}", zone.name), Instant::now());
        if dns::likely_wildcards(self.cluster).contains(&name) {
            return Ok(Vec::new());
        }
        let (home, mut left) = (self.home().await?, Vec::new());
        for public in home.list(AwsKind::Zone, By::Nothing, "").await? {
            if public.attributes.is_taken && dns::is_under(&name, &public.attributes.name) {
                let records = home.api.records_since(&public.id, began).await?.into_iter();
                left.extend(records.filter(|it| it.attributes.name == name));
            }
        }
        if self.owner.consent().is_plan && !left.is_empty() {
            let search = Inquiry { at: home, ..*self };
            let mut proved = Box::pin(search.wildcards()).await?;
            proved.retain(|it| it.role == Role::UNRECORDED_WILDCARD);
            let proved =
                Vec::from_iter(proved.iter().filter_map(|it| it.id.aws()).map(AwsId::name));
            left.retain(|it| !proved.contains(&it.id.as_str()));
        }
        let mut unproved = Vec::new();
        for record in left {
            if let Some(balancer) = dns::balancer_behind(&record.attributes, &self.site.region)
                && self.balancer_named(balancer).await?.is_none()
            {
                unproved.push(record);
            }
        }
        Ok(unproved)
    }
}

fn only_lead_to(id: &AwsId) -> Step {
    stop(Sighting::Retained(format!(
        "only it leads to {}, which was not checked; pass --aws-management-account, or check that and delete this by hand",
        id.name()
    )))
}
