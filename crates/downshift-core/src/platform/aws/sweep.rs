//! Which of the infraIDs in an account belong to HyperShift clusters that have expired and gone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use derive_more::Display;
use jiff::Timestamp;

use super::attributes::INFRA_ID_TAG;
use super::namesakes::{NO_NAMESPACE, other_kind_of_cluster};
use super::{Attributes, AwsKind, AwsSite, dns, iam, untagged};
use crate::model::{ClusterName, Identity, Platform};

/// One resource of an account that names a cluster. Zones and IAM have no region.
pub struct Tagged {
    pub kind: AwsKind,
    pub id: String,
    pub region: Option<String>,
    pub attributes: Attributes,
}

impl Tagged {
    /// The infraID of a role that has no cluster's tag, if its form gives one.
    pub fn made_for(&self) -> Option<&str> {
        let is_untagged = self.attributes.owners().next().is_none();
        untagged::made_for(self.kind, &self.attributes).filter(|_| is_untagged)
    }

    /// Whether it names no cluster, and has a tag that would keep the one that it is part of.
    pub fn may_keep_its_cluster(&self) -> bool {
        let it = &self.attributes;
        let may_be_part = iam::infra_id_in(self.kind, &self.id).is_some()
            || (self.kind == AwsKind::Zone && untagged::may_be_from_create(it));
        may_be_part
            && it.owners().chain(self.made_for()).next().is_none()
            && (it.protection().is_some() || it.tag("expirationDate").is_some())
    }

    /// A registry's bucket may be in another region than the cluster's nodes.
    fn clusters_region(&self) -> Option<&String> {
        self.region
            .as_ref()
            .filter(|_| self.kind != AwsKind::Bucket)
    }
}

pub struct Criteria<'a> {
    /// All of an orphan must have been made before this.
    pub made_before: Timestamp,
    pub expired_before: Timestamp,
    pub spared_vpcs: &'a [String],
    pub has_every_region: bool,
}

/// Why something that has no HostedCluster is not swept.
#[derive(Debug, Clone, PartialEq, Eq, Display, strum::IntoStaticStr)]
pub enum Keep {
    #[display("HostedCluster {_0} has its infraID")]
    InUse(ClusterName),
    #[display("nothing shows that HyperShift made it")]
    NotHyperShift,
    #[display("{_0}")]
    Protected(String),
    #[display("it has no expirationDate tag")]
    NoExpiry,
    #[display("its expirationDate, {_0:?}, has not passed or is not a date")]
    NotExpired(String),
    #[display("nothing that is left of it has a creation time")]
    NoAge,
    #[display("part of it was made at {_0:.0}, which is too recent")]
    TooYoung(Timestamp),
    #[display("its infraID is used in more than one region or VPC")]
    Ambiguous,
    #[display("only zones or IAM were found, and with --region not every region was read")]
    Unplaced,
}

/// Whether an `expirationDate` tag, which CI writes without seconds, lies before `moment`.
pub fn has_expired(tag: &str, moment: Timestamp) -> bool {
    tag.trim()
        .parse::<Timestamp>()
        .is_ok_and(|date| date < moment)
}

pub fn by_infra_id(all: &[Tagged]) -> BTreeMap<&str, Vec<&Tagged>> {
    let mut clusters = BTreeMap::<_, Vec<_>>::new();
    for it in all {
        for infra_id in BTreeSet::from_iter(it.attributes.owners().chain(it.made_for())) {
            clusters.entry(infra_id).or_default().push(it);
        }
    }
    let vpcs = all.iter().filter(|it| it.kind == AwsKind::Vpc);
    let owners = BTreeMap::from_iter(vpcs.map(|it| (it.id.as_str(), &it.attributes)));
    for it in all.iter().filter(|it| it.may_keep_its_cluster()) {
        let served = (it.attributes.linked(AwsKind::Vpc)).filter_map(|id| owners.get(id));
        let named = iam::infra_id_in(it.kind, &it.id);
        for infra_id in served.flat_map(|vpc| vpc.owners().next()).chain(named) {
            clusters.entry(infra_id).and_modify(|parts| parts.push(it));
        }
    }
    clusters
}

/// The cluster that `parts` were made for. `home` gives the account, and the region if none of them does.
pub fn identity(home: &AwsSite, infra_id: &str, parts: &[&Tagged]) -> Identity {
    let tag = |key| parts.iter().find_map(|it| it.attributes.tag(key));
    let zones = parts.iter().filter(|it| it.kind == AwsKind::Zone);
    let region = (parts.iter().find_map(|it| it.clusters_region()))
        .or_else(|| zones.clone().find_map(|it| it.attributes.values.first()))
        .or_else(|| parts.iter().find_map(|it| it.region.as_ref()));
    let mut local = zones.filter_map(|it| dns::cluster_of_zone(&it.attributes));
    let name = tag("hypershift.openshift.io/cluster-name");
    let name = name.or_else(|| local.next());
    let site = AwsSite {
        region: region.unwrap_or(&home.region).clone(),
        vpc: parts
            .iter()
            .find(|it| it.kind == AwsKind::Vpc)
            .map(|it| it.id.clone()),
        ..home.clone()
    };
    Identity {
        infra_id: infra_id.to_owned(),
        platform: Platform::Aws,
        location: site.into(),
        ..Identity::named(ClusterName::new(NO_NAMESPACE, name.unwrap_or(infra_id)))
    }
}

/// `Ok` if `cluster`, of which `parts` were found, is an orphan to delete.
pub fn assess(
    cluster: &Identity,
    parts: &[&Tagged],
    everyone: &[Arc<Identity>],
    criteria: &Criteria,
) -> Result<(), Keep> {
    let infra_id = cluster.infra_id.as_str();
    if let Some(user) = everyone
        .iter()
        .find(|it| it.infra_id.eq_ignore_ascii_case(infra_id))
    {
        return Err(Keep::InUse(user.name.clone()));
    }
    let attributes = || parts.iter().map(|it| &it.attributes);
    // Standalone OpenShift and EKS use the same cluster tag, but none of these marks.
    let is_marked = |it: &&Tagged| {
        it.attributes.tag(INFRA_ID_TAG) == Some(infra_id)
            || it.made_for() == Some(infra_id)
            || (it.kind == AwsKind::Zone && dns::is_under(&it.attributes.name, dns::LOCAL_DOMAIN))
    };
    if !parts.iter().any(is_marked)
        || attributes().any(|it| other_kind_of_cluster(cluster, it).is_some())
    {
        return Err(Keep::NotHyperShift);
    }
    for Tagged {
        kind,
        id,
        attributes,
        ..
    } in parts
    {
        let is_spared =
            |name: &&str| *kind == AwsKind::Vpc && criteria.spared_vpcs.iter().any(|it| it == name);
        if let Some(tag) = attributes.protection() {
            return Err(Keep::Protected(format!("{id} is tagged {tag}")));
        } else if let Some(name) = [attributes.tag("Name"), Some(id)]
            .into_iter()
            .flatten()
            .find(is_spared)
        {
            return Err(Keep::Protected(format!(
                "{name} is on the list of VPCs to keep"
            )));
        }
    }
    let mut expiries = attributes()
        .filter_map(|it| it.tag("expirationDate"))
        .peekable();
    expiries.peek().ok_or(Keep::NoExpiry)?;
    if let Some(tag) = expiries.find(|it| !has_expired(it, criteria.expired_before)) {
        return Err(Keep::NotExpired(tag.to_owned()));
    }
    let newest = attributes().filter_map(|it| it.made.max(it.launched)).max();
    let newest = newest.ok_or(Keep::NoAge)?;
    if newest >= criteria.made_before {
        return Err(Keep::TooYoung(newest));
    }
    let regions = BTreeSet::from_iter(parts.iter().filter_map(|it| it.clusters_region()));
    let vpcs = BTreeSet::from_iter(attributes().filter_map(|it| it.vpc.as_ref()));
    match (regions.len(), vpcs.len()) {
        (2.., _) | (_, 2..) => Err(Keep::Ambiguous),
        (0, _) if !criteria.has_every_region => Err(Keep::Unplaced),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests;
