//! Entries that stand for resources whose ids nobody recorded. Each result is then proved on its own.

mod dns;
mod hostnames;
mod iam;
mod wildcards;

use downshift_core::aws::{self, AwsId, AwsKind, AwsSite};
use downshift_core::cloud::{GuestCleanup, Sighting};
use downshift_core::model::Identity;
use downshift_core::resource::{Resource, Role};
use futures::future::try_join_all;

pub(crate) use self::iam::karpenters_profiles;
use crate::AwsError;
use crate::ErrorKind;
use crate::adapter::{Inquiry, Step, stop};
use crate::place::Place;
use crate::port::{By, Found};

use AwsKind::*;

const CONTROLLERS: &[AwsKind] = &[Instance, VpcEndpoint, SecurityGroup];
pub(crate) const GUESTS: &[AwsKind] = &[ClassicBalancer, Balancer, TargetGroup, Volume, Snapshot];
const NETWORK: &[AwsKind] = &[
    Subnet,
    RouteTable,
    InternetGateway,
    NatGateway,
    Address,
    DhcpOptions,
    Interface,
];

pub(crate) type Parts = Vec<Resource>;

/// The buckets, in any region, that are named as the cluster's registry would be.
pub(crate) async fn registries(at: &Place, cluster: &Identity) -> Result<Vec<Found>, AwsError> {
    let prefix = format!("{}-image-registry", cluster.infra_id);
    at.list(Bucket, By::Name, &prefix).await
}

impl Inquiry<'_> {
    pub async fn search(&self) -> Step<Sighting> {
        if !self.site.holds(self.id) {
            return stop(Sighting::Refused(
                "it is outside the cluster's account and region".to_owned(),
            ));
        }
        let parts = match self.id.kind() {
            InstancesNamed => self.tagged_parts(&[Instance]).await?,
            TaggedInstances => self.tagged_parts(&[Instance, SecurityGroup]).await?,
            TaggedResources if self.is_at_home() => self.tagged_parts(CONTROLLERS).await?,
            TaggedResources => self.in_shared_vpc().await?,
            TaggedByGuest => self.made_by_guest().await?,
            TaggedByKarpenter => [
                self.tagged_parts(&[LaunchTemplate]).await?,
                self.karpenters_profiles().await?,
            ]
            .concat(),
            TaggedInfrastructure => Box::pin(self.infrastructure()).await?,
            TaggedBuckets => self.buckets().await?,
            TaggedIam => Box::pin(self.iam()).await?,
            IssuerDocuments => Box::pin(self.issuers_documents()).await?,
            TaggedZones => Box::pin(self.zones()).await?,
            WildcardRecords => Box::pin(self.wildcards()).await?,
            HostnameRecords => Box::pin(self.hostname_records()).await?,
            EndpointRecords | RecordBehind => Box::pin(self.endpoint_records()).await?,
            _ => return stop(Sighting::Unknown("downshift cannot check it".to_owned())),
        };
        if !parts.is_empty() {
            self.owner
                .contested()
                .map(Sighting::Refused)
                .map_or(Ok(()), stop)?;
            self.require_no_namesake(&self.at).await?;
            self.require_no_resident().await?;
        }
        let is_for_destroy = matches!(
            self.id.kind(),
            TaggedInfrastructure | TaggedZones | TaggedIam
        );
        if is_for_destroy && parts.iter().any(|it| !it.is_search()) {
            self.require_loan().await?;
        }
        Ok(Sighting::Listed(parts))
    }

    fn is_at_home(&self) -> bool {
        self.at.account == self.site.account
    }

    pub fn part(&self, at: &Place, kind: AwsKind, name: &str) -> Step<Resource> {
        match self.site.id_in(&at.account, kind, name) {
            Some(id) => Ok(self.resource.reveals(id, kind.role())),
            None => stop(Sighting::Unknown(format!(
                "AWS lists the malformed id {name:?}"
            ))),
        }
    }

    fn service(&self, id: AwsId) -> Resource {
        self.resource.reveals(id, EndpointService.role())
    }

    fn follow_ups(&self, searches: &[AwsKind]) -> Step<Parts> {
        searches
            .iter()
            .map(|kind| self.part(&self.at, *kind, &self.cluster.infra_id))
            .collect()
    }

    fn parts_of(&self, found: &[(AwsKind, Found)]) -> Step<Parts> {
        let part = |(kind, it): &(AwsKind, Found)| {
            let mut part = self
                .part(&self.at, *kind, &it.id)?
                .made_at(it.attributes.made);
            // Its id does not show that it is the network's, and so has another place in the order.
            if *kind == VpcEndpoint && !it.attributes.is_operators_endpoint() {
                part.role = Role::FOUND;
            }
            Ok(part)
        };
        found.iter().map(part).collect()
    }

    /// What has the cluster's tag, and is what this search is for.
    async fn tagged(&self, kinds: &[AwsKind]) -> Step<Vec<(AwsKind, Found)>> {
        // Afresh, and for the proofs and searches that follow to share.
        let list = |kind: &AwsKind| (self.aws).recently_tagged(&self.at, *kind, self.cluster, true);
        let lists = try_join_all(Vec::from_iter(kinds.iter().map(list))).await?;
        let all = (kinds.iter().zip(&lists))
            .flat_map(|(kind, list)| list.iter().map(|it| (*kind, it.clone())));
        Ok(all
            .filter(|(kind, it)| {
                self.at.owns(it)
                    && self.may_be_here(*kind, &it.id, &it.attributes)
                    && aws::is_wanted(self.cluster, self.id, *kind, &it.attributes)
            })
            .collect())
    }

    async fn tagged_parts(&self, kinds: &[AwsKind]) -> Step<Parts> {
        self.parts_of(&self.tagged(kinds).await?)
    }

    /// Instances are what gives away a restored cluster or a borrowed infraID, and they are not in the
    /// account that owns the VPC. So without the cluster's own account it only names what it finds.
    async fn in_shared_vpc(&self) -> Step<Parts> {
        let found = self.tagged(&[VpcEndpoint, SecurityGroup]).await?;
        match self.home().await {
            Ok(home) => self.require_no_namesake(&home).await?,
            Err(_) if found.is_empty() => {}
            Err(_) => {
                let names = Vec::from_iter(found.into_iter().map(|(_, it)| it.id)).join(", ");
                return stop(Sighting::Refused(format!(
                    "a tag proves too little in a shared VPC; to delete {names}, pass the cluster's --aws-creds and --vpc-owner-aws-creds"
                )));
            }
        }
        self.parts_of(&found)
    }

    async fn made_by_guest(&self) -> Step<Parts> {
        // What a clean-up that succeeded has left was meant to stay.
        if self.owner.consent().guest_cleanup == GuestCleanup::Succeeded {
            return Ok(Vec::new());
        }
        let found = self
            .tagged_parts(&[GUESTS, &[SecurityGroup]].concat())
            .await?;
        Ok([found, self.follow_ups(&[WildcardRecords, TaggedBuckets])?].concat())
    }

    async fn buckets(&self) -> Step<Parts> {
        let mut parts = Vec::new();
        for Found {
            id, mut attributes, ..
        } in registries(&self.at, self.cluster).await?
        {
            let region = attributes
                .values
                .pop()
                .unwrap_or_else(|| self.at.region.clone());
            let site = &AwsSite {
                region: region.clone(),
                ..self.site.clone()
            };
            let at = Place {
                region,
                ..self.at.clone()
            };
            let there = Inquiry { site, at, ..*self };
            let part = there.part(&there.at, Bucket, &id)?;
            let may_be_ours = match there.at.get(Bucket, &id).await {
                // An organisation often forbids other regions.
                Err(error) if error.kind() == ErrorKind::Denied && site != self.site => true,
                found => found?.is_some_and(|it| it.attributes.is_owned_by(self.cluster)),
            };
            parts.extend(may_be_ours.then_some(part));
        }
        Ok(parts)
    }

    /// All that has the cluster's tag in one account, and the untagged leftovers in its own VPC.
    async fn infrastructure(&self) -> Step<Parts> {
        let mut kinds = [&[Vpc, KeyPair], CONTROLLERS, NETWORK].concat();
        let mut searches = vec![TaggedZones];
        if self.is_at_home() {
            kinds.extend(GUESTS);
            searches.extend([TaggedBuckets, TaggedByKarpenter]);
            searches.extend((!self.spares_balancers().await?).then_some(WildcardRecords));
            let may_have_hostnames = !self.site.hostnames.is_empty() || self.has_lost_hostnames();
            searches.extend(may_have_hostnames.then_some(HostnameRecords));
        } else {
            kinds.push(Share);
        }
        let mut found = self.tagged(&kinds).await?;
        // Their zone may have to stay, and then does not take them along. An earlier run that had no
        // ledger may have deleted their endpoint.
        let may_follow_one =
            self.owner.consent().has_no_ledger && self.at.account == self.site.network_account;
        let has_records =
            may_follow_one || (found.iter()).any(|(_, it)| it.attributes.is_operators_endpoint());
        searches.extend(has_records.then_some(EndpointRecords));
        // An attached interface goes with its instance.
        found.retain(|(kind, it)| *kind != Interface || !it.attributes.is_taken);
        let own_vpcs = found
            .iter()
            .filter(|(kind, it)| *kind == Vpc && it.attributes.is_vpc_of(self.cluster));
        let own_vpcs = Vec::from_iter(own_vpcs.map(|(_, it)| it.id.clone()));
        for vpc in &own_vpcs {
            for kind in [RouteTable, Interface] {
                for it in self.at.list(kind, By::Vpc, vpc).await? {
                    if self.is_leftover(kind, &it.attributes).await? {
                        found.push((kind, it));
                    }
                }
            }
        }
        if own_vpcs.is_empty() && self.is_at_home() && !self.site.shares_a_vpc() {
            // So that the summary says why it stays.
            if let Some(vpc) = self
                .site
                .vpc
                .as_ref()
                .filter(|_| found.iter().all(|(kind, _)| *kind != Vpc))
            {
                found.extend(self.at.get(Vpc, vpc).await?.map(|it| (Vpc, it)));
            }
        }
        let mut parts = [self.parts_of(&found)?, self.follow_ups(&searches)?].concat();
        // It may be in an account that downshift was not given, where no tag would lead.
        let services =
            (found.iter()).filter_map(|(_, it)| it.attributes.operators_service(self.site));
        parts.extend(services.map(|id| self.service(id)));
        if self.is_at_home() {
            let management = self.aws.management_account(&self.site.region).await?;
            for service in management.tagged(EndpointService, self.cluster).await? {
                let part = self.part(&management, EndpointService, &service.id)?;
                parts.extend((!parts.contains(&part)).then_some(part));
            }
        }
        Ok(parts)
    }
}
