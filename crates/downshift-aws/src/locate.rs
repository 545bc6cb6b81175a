//! Makes sure, before a destroy changes anything, that it is looking in the right place. The wrong
//! account or region would look as if there were nothing to delete.

use std::collections::BTreeSet;

use downshift_core::aws::{Attributes, AwsKind, AwsSite, dns, iam, untagged};
use downshift_core::model::{Identity, Platform};
use futures::future::join_all;

use crate::place::Place;
use crate::port::{By, Found};
use crate::{Aws, AwsError, ErrorKind};

/// A cluster in another's VPC has only groups or subnets to show for it.
const NETWORK: &[AwsKind] = &[AwsKind::Vpc, AwsKind::SecurityGroup, AwsKind::Subnet];
/// These outlive a VPC.
const LOOSE: &[AwsKind] = {
    use AwsKind::*;
    &[
        Address,
        DhcpOptions,
        InternetGateway,
        Volume,
        Snapshot,
        KeyPair,
        LaunchTemplate,
    ]
};

/// What a destroy is to remove.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    Network,
    /// The same, on the user's word that it is in no region which the credentials may not read.
    NetworkInReach,
    /// It is global, so the region only says where to look for what still needs it. A cluster that
    /// runs has zones, which name its region even if that may not be read.
    IamOnly,
}

pub(crate) fn partition_of(region: &str) -> &'static str {
    match region {
        _ if region.starts_with("cn-") => "aws-cn",
        _ if region.starts_with("us-gov-") => "aws-us-gov",
        _ => "aws",
    }
}

/// A region through which to sign in, for what has none.
pub(crate) fn global_region(partition: &str) -> &'static str {
    match partition {
        "aws-cn" => "cn-north-1",
        "aws-us-gov" => "us-gov-west-1",
        _ => "us-east-1",
    }
}

fn mistake<T>(detail: String) -> Result<T, AwsError> {
    Err(AwsError::new(ErrorKind::WrongAccount, detail))
}

impl Place {
    pub(crate) fn site(&self) -> Result<AwsSite, AwsError> {
        let Self {
            account, region, ..
        } = self;
        let site = AwsSite::in_account(partition_of(region), region, account);
        site.map_or_else(
            || {
                mistake(format!(
                    "{region:?} is not a region, or {account:?} not an account"
                ))
            },
            Ok,
        )
    }

    async fn has_any(&self, kinds: &[AwsKind], cluster: &Identity) -> Result<bool, AwsError> {
        for kind in kinds {
            if !self.tagged(*kind, cluster).await?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The regions of the VPCs that its zones serve. Route 53 names them even once they have gone.
    async fn regions_served(&self, cluster: &Identity) -> Result<Vec<String>, AwsError> {
        let mut regions = Vec::new();
        for zone in self.list(AwsKind::Zone, By::Nothing, "").await? {
            if zone.attributes.is_owned_by(cluster) {
                let whole = self.get(AwsKind::Zone, &zone.id).await?;
                regions.extend(whole.into_iter().flat_map(|it| it.attributes.values));
            }
        }
        Ok(regions)
    }

    /// One of `denied` that an untagged zone serves, which may be a namesake's.
    async fn hidden_region(
        &self,
        is_meant: impl Fn(&Attributes) -> bool,
        denied: &BTreeSet<String>,
    ) -> Result<Option<String>, AwsError> {
        for Found { id, attributes, .. } in self.list(AwsKind::Zone, By::Nothing, "").await? {
            if untagged::may_be_from_create(&attributes)
                && is_meant(&attributes)
                && let Some(whole) = self.get(AwsKind::Zone, &id).await?
                && let Some(region) = whole
                    .attributes
                    .values
                    .iter()
                    .find(|it| denied.contains(*it))
            {
                return Ok(Some(region.clone()));
            }
        }
        Ok(None)
    }

    /// Whether a command line made its roles that tagged neither them nor its zones.
    async fn has_untagged_roles(&self, cluster: &Identity) -> Result<bool, AwsError> {
        let kind = AwsKind::IamRole;
        let is_its =
            |it: &&Found| untagged::made_for(kind, &it.attributes) == Some(&cluster.infra_id);
        let Some(role) = self
            .list(kind, By::Nothing, "")
            .await?
            .iter()
            .find(is_its)
            .cloned()
        else {
            return Ok(false);
        };
        let role = self.get(kind, &role.id).await?;
        Ok(role.is_some_and(|it| !it.attributes.is_from_create(cluster)))
    }

    /// Another region that has any of `kinds`. Those that may not be read are added to `denied`.
    async fn other_region_with(
        &self,
        kinds: &[AwsKind],
        cluster: &Identity,
        denied: &mut BTreeSet<String>,
    ) -> Result<Option<String>, AwsError> {
        let mut regions = self.api.regions().await?;
        regions.retain(|it| *it != self.region);
        let ask = |region| async {
            let there = Self {
                region,
                ..self.clone()
            };
            (there.has_any(kinds, cluster).await, there.region)
        };
        for (answer, region) in join_all(regions.into_iter().map(ask)).await {
            match answer {
                Ok(false) => {}
                Ok(true) => return Ok(Some(region)),
                Err(error) if error.kind() == ErrorKind::Denied => drop(denied.insert(region)),
                Err(error) => return Err(error.in_region(&region)),
            }
        }
        Ok(None)
    }

    /// What outlives the network, and so is all that an interrupted destroy may have left.
    async fn has_remains_of(&self, cluster: &Identity) -> Result<bool, AwsError> {
        use AwsKind::*;
        let infra_id = cluster.infra_id.as_str();
        for kind in [IamRole, Profile, Provider, Zone] {
            let is_ours = |it: &Found| {
                iam::infra_id_in(kind, &it.id) == Some(infra_id)
                    || it.attributes.is_owned_by(cluster)
            };
            if self.list(kind, By::Nothing, "").await?.iter().any(is_ours) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Every account in which a cluster was created has the public zone of its base domain.
    async fn require_remains_or_zone(&self, cluster: &Identity) -> Result<(), AwsError> {
        let (infra_id, domain, account) = (&cluster.infra_id, &cluster.base_domain, &self.account);
        let zones = self.list(AwsKind::Zone, By::Nothing, "").await?;
        let is_base = |it: &Found| it.attributes.is_taken && it.attributes.name == *domain;
        if zones.iter().any(is_base) || self.has_remains_of(cluster).await? {
            return Ok(());
        }
        mistake(match domain.as_str() {
            "" => format!(
                "AWS account {account} has nothing of {infra_id}, so it is not the cluster's or all has gone; check the credentials and --infra-id, or pass --base-domain, whose public zone shows that the account is right"
            ),
            _ => format!(
                "AWS account {account} has nothing of {infra_id} and no public zone {domain}, so it is not the cluster's; check the credentials, --infra-id and --base-domain"
            ),
        })
    }
}

/// Where a cluster's traces point, seen from the region that was named.
enum Bearings {
    Here,
    In(String),
    /// Not in any region that may be read.
    Nowhere {
        denied: BTreeSet<String>,
    },
}

/// `places` are the cluster's accounts, in the region that was named.
async fn bearings(places: &[&Place], cluster: &Identity) -> Result<Bearings, AwsError> {
    let (mut served, mut denied) = (Vec::new(), BTreeSet::new());
    for at in places {
        if at.has_any(NETWORK, cluster).await? {
            return Ok(Bearings::Here);
        }
    }
    for at in places {
        served.extend(at.regions_served(cluster).await?);
    }
    let mut is_here = places.iter().any(|at| served.contains(&at.region));
    if let Some(other) = served.pop().filter(|_| !is_here) {
        return Ok(Bearings::In(other));
    }
    for at in places {
        is_here = is_here || at.has_any(LOOSE, cluster).await?;
    }
    // A snapshot may be a copy, and a zone may be reused, so a network elsewhere counts for more.
    let kinds = [NETWORK, if is_here { &[] } else { LOOSE }].concat();
    for at in places {
        if let Some(other) = at.other_region_with(&kinds, cluster, &mut denied).await? {
            return Ok(Bearings::In(other));
        }
    }
    let is_named = |zone: &Attributes| untagged::has_derived_name(cluster, zone);
    for at in places.iter().filter(|_| !is_here && !denied.is_empty()) {
        if let Some(other) = at.hidden_region(is_named, &denied).await? {
            return Ok(Bearings::In(other));
        }
    }
    Ok(match is_here {
        true => Bearings::Here,
        false => Bearings::Nowhere { denied },
    })
}

impl Aws {
    /// That there are working credentials for each of the cluster's accounts.
    pub async fn require_accounts(&self, cluster: &Identity) -> Result<(), AwsError> {
        if let Some(site) = &cluster.location.aws {
            self.account(site, &site.account).await?;
            self.account(site, &site.network_account).await?;
            self.management_account(&site.region).await?;
        }
        Ok(())
    }

    /// Once its subnets have gone, only the right to assume the owner's roles shows that a cluster had a
    /// shared VPC. `create iam` grants it in no other case.
    pub(crate) async fn require_unshared_iam(
        &self,
        infra_id: &str,
        region: &str,
    ) -> Result<(), AwsError> {
        let home = self.own_account(region).await?;
        for role in ["control-plane-operator", "shared-role"].map(|it| format!("{infra_id}-{it}")) {
            if home
                .api
                .inline_policies(&role)
                .await?
                .contains(&format!("{role}-assume"))
            {
                return mistake(format!(
                    "role {role} was made for a shared VPC, whose owner's account has more of {infra_id}; pass its --vpc-owner-aws-creds"
                ));
            }
        }
        Ok(())
    }

    /// Finds out where a cluster lives of which only flags tell.
    pub async fn locate(
        &self,
        mut cluster: Identity,
        region: &str,
        wanted: Wanted,
    ) -> Result<Identity, AwsError> {
        let (mut home, owners) = (
            self.own_account(region).await?,
            self.vpc_owners_account(region).await?,
        );
        let infra_id = cluster.infra_id.clone();
        (cluster.platform, cluster.location) = (Platform::Aws, Default::default());
        // A cluster that has subnets of its own shares no VPC, whatever credentials were given.
        let has_subnets = home
            .tagged(AwsKind::Subnet, &cluster)
            .await?
            .iter()
            .any(|it| home.owns(it));
        let mut network = owners
            .filter(|_| !has_subnets)
            .unwrap_or_else(|| home.clone());
        let places = match network.account == home.account {
            true => &[&home][..],
            false => &[&home, &network],
        };
        match bearings(places, &cluster).await? {
            Bearings::Here => {}
            Bearings::In(other) if wanted != Wanted::IamOnly => {
                return mistake(format!(
                    "{infra_id} is in region {other}, not {region}; pass --region {other}"
                ));
            }
            Bearings::In(other) => (home.region, network.region) = (other.clone(), other),
            Bearings::Nowhere { denied } if wanted == Wanted::Network && !denied.is_empty() => {
                return mistake(format!(
                    "nothing of {infra_id} is in {region}, and the credentials may not read {}; check --region, and give `destroy` --skip-denied-regions if the cluster cannot be there",
                    Vec::from_iter(denied).join(", ")
                ));
            }
            // An infraID need not contain the name that its zones have.
            Bearings::Nowhere { denied }
                if wanted == Wanted::IamOnly
                    && !denied.is_empty()
                    && home.has_untagged_roles(&cluster).await? =>
            {
                let is_local = |zone: &Attributes| dns::cluster_of_zone(zone).is_some();
                for at in places {
                    if let Some(hidden) = at.hidden_region(is_local, &denied).await? {
                        return mistake(format!(
                            "{infra_id} may still run in {hidden}, which has a cluster with untagged zones; pass credentials that may read that region"
                        ));
                    }
                }
            }
            Bearings::Nowhere { .. } => {}
        }
        if !home.has_any(&[NETWORK, LOOSE].concat(), &cluster).await? {
            home.require_remains_or_zone(&cluster).await?;
        }
        let mut vpcs = network.tagged(AwsKind::Vpc, &cluster).await?;
        for kind in [AwsKind::Subnet, AwsKind::SecurityGroup] {
            vpcs.extend(home.tagged(kind, &cluster).await?);
        }
        // The VPC in which a shared VPC's zones began is in the cluster's account, and has no subnets.
        let mut vpcs = Vec::from_iter(vpcs.into_iter().filter_map(|it| it.attributes.vpc));
        vpcs.sort();
        vpcs.dedup();
        if let [first, second, ..] = vpcs.as_slice() {
            return mistake(format!(
                "{first} and {second} both have the tag of {infra_id}, so two clusters may share it; take the tag off the one that is to stay"
            ));
        }
        if let Some(vpc) = vpcs.first()
            && !network
                .get(AwsKind::Vpc, vpc)
                .await?
                .is_some_and(|it| network.owns(&it))
        {
            let account = &network.account;
            return mistake(format!(
                "{infra_id} runs in {vpc}, which account {account} does not own; pass its owner's --vpc-owner-aws-creds"
            ));
        }
        if vpcs.is_empty()
            && (network.account == home.account || !network.has_remains_of(&cluster).await?)
        {
            self.require_unshared_iam(&infra_id, region).await?;
        }
        let site = AwsSite {
            network_account: network.account,
            vpc: vpcs.pop(),
            ..home.site()?
        };
        cluster.location = site.into();
        self.require_accounts(&cluster).await?;
        Ok(cluster)
    }

    /// One of the cluster's nodes, if any still runs.
    pub async fn running_node(&self, cluster: &Identity) -> Result<Option<String>, AwsError> {
        let Some(site) = &cluster.location.aws else {
            return Ok(None);
        };
        let instances = self
            .account(site, &site.account)
            .await?
            .tagged(AwsKind::Instance, cluster)
            .await?;
        Ok(instances
            .into_iter()
            .find(|it| it.attributes.is_node(cluster))
            .map(|it| it.id))
    }
}
