//! Lists all that an account has with any cluster's tag, for a sweep.

use std::collections::HashSet;

use downshift_core::aws::sweep::{Criteria, Tagged};
use downshift_core::aws::{AwsKind, AwsSite, dns, iam, untagged};
use downshift_core::model::Identity;
use futures::{StreamExt, TryStreamExt, stream};

use crate::place::Place;
use crate::port::{By, Found};
use crate::{Aws, AwsError, Wanted};

use AwsKind::*;

/// A tag on any of these can keep the whole cluster.
pub(crate) const REGIONAL: [AwsKind; 17] = [
    Vpc,
    Subnet,
    RouteTable,
    Instance,
    VpcEndpoint,
    NatGateway,
    InternetGateway,
    Address,
    DhcpOptions,
    SecurityGroup,
    KeyPair,
    LaunchTemplate,
    Volume,
    Snapshot,
    ClassicBalancer,
    Balancer,
    TargetGroup,
];
pub(crate) const AT_ONCE: usize = 8;

fn tagged(
    kind: AwsKind,
    region: Option<&str>,
    Found { id, attributes, .. }: Found,
) -> Option<Tagged> {
    let it = Tagged {
        kind,
        id,
        region: region.map(str::to_owned),
        attributes,
    };
    let has_owner = it.attributes.owners().chain(it.made_for()).next().is_some();
    (has_owner || it.may_keep_its_cluster()).then_some(it)
}

impl Place {
    async fn list_region(self, kind: AwsKind) -> Result<Vec<Tagged>, AwsError> {
        let all = self.list(kind, By::Nothing, "").await;
        let all = all
            .map_err(|error| error.in_region(&self.region))?
            .into_iter()
            .filter(|it| self.owns(it));
        Ok(all
            .filter_map(|it| tagged(kind, Some(&self.region), it))
            .collect())
    }

    /// For a kind whose list has no tags. Each takes a call of its own, so those of clusters that
    /// exist are passed over.
    pub(crate) async fn list_by_name(
        &self,
        kind: AwsKind,
        exists: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<Vec<Tagged>, AwsError> {
        let region = (kind == Bucket).then_some(self.region.as_str());
        let mut all = self.list(kind, By::Nothing, "").await?;
        all.retain(|it| {
            let named = match kind {
                Bucket => it.id.split_once("-image-registry").map(|(it, _)| it),
                _ => iam::infra_id_in(kind, &it.id),
            };
            let is_protected = untagged::may_be_from_create(&it.attributes)
                && it.attributes.protection().is_some();
            (kind == Zone && is_protected)
                || it.attributes.owners().chain(named).any(|it| !exists(it))
        });
        let reads = Vec::from_iter(all.iter().map(|it| self.get(kind, &it.id)));
        let read: Vec<_> = stream::iter(reads)
            .buffer_unordered(AT_ONCE)
            .try_collect()
            .await?;
        Ok(read
            .into_iter()
            .filter_map(|it| tagged(kind, region, it?))
            .collect())
    }
}

impl Aws {
    /// The account that the credentials are for, with `region`.
    pub async fn own_site(&self, region: &str) -> Result<AwsSite, AwsError> {
        self.own_account(region).await?.site()
    }

    /// The names of the wildcard records in the public zones `domain` that point at a Service's
    /// balancer in one of `regions` which is not among `all`.
    pub async fn dangling_wildcards(
        &self,
        home: &AwsSite,
        domain: &str,
        regions: &[String],
        all: &[Tagged],
    ) -> Result<Vec<String>, AwsError> {
        let home = self.account(home, &home.account).await?;
        let balancers = all
            .iter()
            .filter(|it| matches!(it.kind, ClassicBalancer | Balancer));
        let balancers = HashSet::<&str>::from_iter(balancers.map(|it| it.attributes.name.as_str()));
        let mut names = Vec::new();
        for zone in home.list(Zone, By::Name, domain).await? {
            if !zone.attributes.is_taken || zone.attributes.name != domain {
                continue;
            }
            for Found { attributes: it, .. } in home.list(Record, By::Zone, &zone.id).await? {
                let target = regions
                    .iter()
                    .find_map(|region| dns::balancer_behind(&it, region));
                if it.name.starts_with("*.apps.")
                    && target
                        .is_some_and(|it| dns::is_services_balancer(it) && !balancers.contains(it))
                {
                    names.push(it.name);
                }
            }
        }
        Ok(names)
    }

    pub async fn regions(&self, home: &AwsSite) -> Result<Vec<String>, AwsError> {
        self.account(home, &home.account).await?.api.regions().await
    }

    /// An orphan that has no VPC in this account may have it, and more, in a shared VPC's owner's.
    /// Also returns what it has there.
    pub async fn with_network(
        &self,
        cluster: &Identity,
        parts: &[&Tagged],
        criteria: &Criteria<'_>,
    ) -> Result<(Identity, Vec<Tagged>), AwsError> {
        let mut cluster = cluster.clone();
        if let Some(site) = cluster.location.aws.clone().filter(|it| it.vpc.is_none()) {
            let has_owner = self.vpc_owners_account(&site.region).await?.is_some();
            if has_owner || parts.iter().any(|it| it.attributes.vpc.is_some()) {
                let wanted = match criteria.has_every_region {
                    true => Wanted::Network,
                    false => Wanted::NetworkInReach,
                };
                cluster = self.locate(cluster, &site.region, wanted).await?;
            } else if parts.iter().any(|it| it.kind == IamRole) {
                (self.require_unshared_iam(&cluster.infra_id, &site.region)).await?;
            }
        }
        let lent = self.tagged_in_shared_vpc(&cluster).await?;
        Ok((cluster, lent))
    }

    /// The cluster's network, if another account owns that.
    async fn tagged_in_shared_vpc(&self, cluster: &Identity) -> Result<Vec<Tagged>, AwsError> {
        let Some(site) = cluster.location.aws.as_ref().filter(|it| it.shares_a_vpc()) else {
            return Ok(Vec::new());
        };
        let (at, mut all) = (self.account(site, &site.network_account).await?, Vec::new());
        for kind in REGIONAL {
            let own = at
                .tagged(kind, cluster)
                .await?
                .into_iter()
                .filter(|it| at.owns(it));
            all.extend(own.filter_map(|it| tagged(kind, Some(&at.region), it)));
        }
        Ok(all)
    }

    /// Fails if any list does.
    pub async fn all_tagged(
        &self,
        home: &AwsSite,
        regions: &[String],
        exists: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<Vec<Tagged>, AwsError> {
        let home = self.account(home, &home.account).await?;
        let there = |region: &String| Place {
            region: region.clone(),
            ..home.clone()
        };
        let places = Vec::from_iter(regions.iter().map(there));
        let (mut regional, mut named) = (Vec::new(), Vec::new());
        named.extend([Zone, IamRole, Profile, Provider].map(|it| home.list_by_name(it, exists)));
        for there in &places {
            regional.extend(REGIONAL.map(|kind| there.clone().list_region(kind)));
            named.push(there.list_by_name(Bucket, exists));
        }
        // Each action has a quota of its own in each region.
        let regional = stream::iter(regional).buffer_unordered(2 * REGIONAL.len());
        let named = stream::iter(named).buffered(AT_ONCE);
        let (mut all, named) = tokio::try_join!(regional.try_concat(), named.try_concat())?;
        all.extend(named);
        Ok(all)
    }
}
