//! The Route 53 records that point at load balancers, and whether those are there.

use std::collections::{HashMap, HashSet};

use super::Listing;
use crate::aws::sweep::Tagged;
use crate::aws::{Attributes, AwsId, AwsKind, dns};
use crate::resource::CloudId;
use crate::scan::{Dangling, Known, Target};

/// What a scan keeps of a record that points at a load balancer.
#[derive(Debug, Clone)]
pub struct Pointer {
    /// `ZONE/TYPE/NAME`.
    pub(super) id: String,
    pub(super) name: String,
    is_public: bool,
    target: String,
    /// Its region and its name.
    balancer: (String, String),
}

impl Pointer {
    /// `None` unless its target is a load balancer in one of `regions`.
    pub fn new(id: String, it: &Attributes, is_public: bool, regions: &[String]) -> Option<Self> {
        let behind =
            |region: &String| Some((region.clone(), dns::balancer_behind(it, region)?.to_owned()));
        Some(Self {
            balancer: regions.iter().find_map(behind)?,
            target: it.values.concat(),
            name: it.name.clone(),
            is_public,
            id,
        })
    }

    pub(super) fn resource(&self, listing: &Listing) -> CloudId {
        listing.id(AwsKind::Record, &self.id, Some(&self.balancer.0))
    }

    fn zone(&self) -> &str {
        AwsId::zone_in(&self.id)
    }
}

pub(super) struct Records<'a> {
    listing: &'a Listing,
    /// The wildcards, by their name.
    wildcards: HashMap<&'a str, Vec<&'a Pointer>>,
    by_balancer: HashMap<&'a str, Vec<&'a Pointer>>,
    /// The names of the records of clusters that exist.
    live: HashSet<String>,
}

impl<'a> Records<'a> {
    pub fn new(listing: &'a Listing, known: &Known) -> Self {
        let mut live = HashSet::new();
        for cluster in known.clusters() {
            live.extend(dns::wildcard(cluster));
            live.extend((cluster.location.aws.iter()).flat_map(|it| it.hostnames.clone()));
        }
        let mut records = Self {
            listing,
            wildcards: HashMap::new(),
            by_balancer: HashMap::new(),
            live,
        };
        for it in &listing.records {
            if it.name.starts_with("*.apps.") && !records.live.contains(&it.name) {
                records.wildcards.entry(&it.name).or_default().push(it);
                (records.by_balancer.entry(&it.balancer.1).or_default()).push(it);
            }
        }
        records
    }

    pub fn has_wildcard(&self, domain: &str) -> bool {
        let name = format!("*.apps.{domain}");
        self.wildcards.contains_key(&*name) || self.live.contains(&name)
    }

    /// A cluster's public wildcards: those that point at one of its balancers or, since the ingress
    /// writes both alike, at the same as the wildcard in its own private zone.
    pub fn of(&self, parts: &[&Tagged]) -> Vec<&'a Pointer> {
        let mut balancers = Vec::new();
        for part in parts {
            match part.kind {
                AwsKind::ClassicBalancer | AwsKind::Balancer => {
                    balancers.push(&*part.attributes.name);
                }
                AwsKind::Zone => {
                    let named = self
                        .wildcards
                        .get(&*format!("*.apps.{}", part.attributes.name));
                    let own = named
                        .into_iter()
                        .flatten()
                        .filter(|it| it.zone() == part.id);
                    let gone = own.filter(|it| !self.listing.balancers.contains(&it.balancer));
                    balancers.extend(gone.map(|it| &*it.balancer.1));
                }
                _ => {}
            }
        }
        balancers.sort_unstable();
        balancers.dedup();
        let all = balancers.iter().filter_map(|it| self.by_balancer.get(*it));
        all.flatten().copied().filter(|it| it.is_public).collect()
    }

    /// `claimed` has the infraID of each record that is part of a finding.
    pub fn dangling(&self, claimed: &HashMap<&str, &str>) -> Vec<Dangling> {
        let dangles = |it: &&Pointer| {
            it.is_public
                && !self.live.contains(&it.name)
                && !self.listing.balancers.contains(&it.balancer)
        };
        let describe = |it: &Pointer| {
            let owner = claimed.get(&*it.id);
            let (state, reason) = match owner {
                Some(_) => (
                    Target::Gone,
                    "its cluster ran in this account, which has no such load balancer",
                ),
                None => (
                    Target::Unverified,
                    "no HostedCluster has this record, and this account has no such load balancer",
                ),
            };
            Dangling {
                resource: it.resource(self.listing),
                name: it.name.clone(),
                target: it.target.clone(),
                state,
                infra_id: owner.map(|infra_id| (*infra_id).to_owned()),
                in_ledger: false,
                reason,
            }
        };
        self.listing
            .records
            .iter()
            .filter(dangles)
            .map(describe)
            .collect()
    }
}
