//! A zone is proved by its mark and its VPCs. A record has no tags, so it is proved by what it points at.

use downshift_core::aws::{self, Attributes, AwsKind, AwsSite, dns};
use downshift_core::cloud::Sighting;
use downshift_core::model::Identity;
use downshift_core::resource::CloudId;

use crate::adapter::{Inquiry, Step, stop};
use crate::port::By;

fn keep(why: impl Into<String>) -> Step {
    stop(Sighting::Kept(why.into()))
}

impl Inquiry<'_> {
    pub(super) async fn prove_zone(&self, it: &Attributes) -> Step {
        self.require_no_neighbour(None)?;
        // `create infra` takes any private zone of the right name, and a spec names no local zone.
        let has_account = |other: &Identity| {
            other
                .location
                .aws
                .iter()
                .flat_map(AwsSite::accounts)
                .any(|it| it == self.at.account)
        };
        let mut neighbours = self.owner.neighbours().iter();
        if let Some(other) =
            neighbours.find(|other| has_account(other) && it.name == dns::local_zone(other))
        {
            return stop(Sighting::InUse(format!(
                "HostedCluster {} uses it",
                other.name
            )));
        }
        let network = self.network().await?;
        for (vpc, region) in it.linked(AwsKind::Vpc).zip(&it.values) {
            let is_ours = match &self.site.vpc {
                Some(own) => own == vpc,
                // Route 53 goes on listing a VPC that has been deleted.
                None if it.values.len() > 1 || *region != self.site.region => false,
                None => network
                    .get(AwsKind::Vpc, vpc)
                    .await?
                    .is_none_or(|it| it.attributes.is_owned_by(self.cluster)),
            };
            if !is_ours {
                return stop(Sighting::Retained(format!(
                    "{} also serves {vpc} in {region}",
                    it.name
                )));
            }
        }
        self.require_unshared_vpc(&network, self.site.vpc.as_ref())
            .await?;
        let Some(vpc) = &self.site.vpc else {
            return Ok(());
        };
        // The service makes the zones of a ROSA cluster, in the customer's VPC, and removes them.
        let made_by_cli = it.is_from_create(self.cluster)
            || self.own_vpc(&network, Some(vpc)).await?.is_some()
            || network.get(AwsKind::Vpc, vpc).await?.is_none();
        if made_by_cli {
            Ok(())
        } else {
            keep("`create infra` did not make it")
        }
    }

    pub(super) async fn prove_record(&self, it: &Attributes) -> Step {
        if let Some(name) = self.neighbour_using(None) {
            return keep(format!("HostedCluster {name} uses the same name"));
        }
        let is_hosts =
            |host: &&String| **host == it.name || dns::is_owner_record_of(&it.name, host);
        if let Some(hostname) = self.site.hostnames.iter().find(is_hosts) {
            self.prove_hostname(hostname).await?;
        } else if let Some(endpoint) = dns::endpoint_behind(it, &self.site.region)
            && self.is_in_local_zone(it).await?
        {
            return self.prove_endpoints(&endpoint).await;
        } else if it.name.starts_with("*.") {
            self.prove_wildcard(it).await?;
        } else if self.has_lost_hostnames() && self.witness(AwsKind::HostnameRecords).is_some() {
            let why = "external-dns wrote it for a control plane of this name, and no HostedCluster says which hostnames were its own; check it, and delete it by hand";
            return stop(Sighting::Retained(why.to_owned()));
        } else {
            return keep("no controller of the cluster wrote it");
        }
        self.require_no_namesake(&self.home().await?).await?;
        self.require_no_nodes().await
    }

    /// By the cluster's name or, since only a HostedCluster is sure to give that, by the zone's own proof.
    async fn is_in_local_zone(&self, record: &Attributes) -> Step<bool> {
        if dns::is_under(&record.name, &dns::local_zone(self.cluster)) {
            return Ok(true);
        } else if self.cluster.uid.is_some() || !dns::is_under(&record.name, dns::LOCAL_DOMAIN) {
            return Ok(false);
        }
        let zones = self.at.list(AwsKind::Zone, By::Nothing, "").await?;
        match zones.iter().find(|it| Some(&*it.id) == self.id.zone()) {
            Some(zone) => self.has_zone(&self.at, &zone.id, &zone.attributes).await,
            None => Ok(false),
        }
    }

    /// What the search saw to prove the record, which may have been deleted since.
    fn witness(&self, kind: AwsKind) -> Option<&str> {
        let id = self
            .resource
            .found_through
            .as_ref()
            .and_then(CloudId::aws)?;
        (id.kind() == kind).then(|| id.name())
    }

    async fn prove_hostname(&self, hostname: &str) -> Step {
        let zone = self.id.zone().unwrap_or_default();
        let mut owners = self.at.list(AwsKind::Record, By::Zone, zone).await?;
        owners.retain(|it| dns::is_owner_record_of(&it.attributes.name, hostname));
        let all =
            |holds: &dyn Fn(&Attributes) -> bool| owners.iter().all(|it| holds(&it.attributes));
        let doubt = if owners.is_empty() && self.witness(AwsKind::Record).is_none() {
            "no TXT record is left to say whose it is"
        } else if !all(&|it| dns::names_control_plane(it, self.cluster)) {
            return keep("external-dns did not write it for this control plane");
        } else if !all(&|it| dns::is_written_here(it, self.owner)) {
            "its owner id is not that of this management cluster's external-dns, so it may be a namesake's"
        } else if self.owner.may_have_successor() {
            "a later cluster of the same name would have the same record"
        } else {
            return Ok(());
        };
        stop(Sighting::Retained(format!(
            "{doubt}; check and delete it by hand"
        )))
    }

    /// It goes after its endpoint, so a copy of the cluster that still has one keeps its record.
    async fn prove_endpoints(&self, endpoint: &str) -> Step {
        let network = self.network().await?;
        match network.get(AwsKind::VpcEndpoint, endpoint).await? {
            Some(it) if it.attributes.is_owned_by(self.cluster) => {
                self.waits_for(&network, AwsKind::VpcEndpoint, endpoint)
            }
            Some(_) => keep(format!(
                "it points at {endpoint}, which is not the cluster's"
            )),
            None => Ok(()),
        }
    }

    async fn prove_wildcard(&self, it: &Attributes) -> Step {
        aws::guests_may_go(self.owner)?;
        let Some(name) = dns::balancer_behind(it, &self.site.region) else {
            return keep("it does not point at a load balancer in the cluster's region");
        };
        if self.witness(AwsKind::ClassicBalancer) == Some(name) {
            return Ok(());
        }
        match self.balancer_named(name).await? {
            Some(it) if it.is_owned_by(self.cluster) => Ok(()),
            Some(_) => keep(format!(
                "it points at load balancer {name}, which is not the cluster's"
            )),
            None => stop(Sighting::Retained(format!(
                "it points at load balancer {name}, which has gone or is in another account; check and delete it by hand"
            ))),
        }
    }

    pub async fn balancer_named(&self, name: &str) -> Step<Option<Attributes>> {
        let home = self.home().await?;
        for kind in [AwsKind::ClassicBalancer, AwsKind::Balancer] {
            let mut alike = home
                .list(kind, By::Name, name)
                .await?
                .into_iter()
                .map(|it| it.attributes);
            if let found @ Some(_) = alike.find(|it| it.name == name) {
                return Ok(found);
            }
        }
        Ok(None)
    }
}
