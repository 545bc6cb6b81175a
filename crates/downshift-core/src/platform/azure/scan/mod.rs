//! Sorts a subscription's lists into clusters that have gone, for `leaks scan`.

mod cluster;
mod index;
mod marks;
mod records;
mod removal;
mod signs;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};

use self::cluster::{Cluster, Tie};
use self::index::Index;
pub use self::marks::{Item, Sieve, short_id};
use self::marks::{Mark, Type};
pub use self::records::Pointer;
use self::records::Records;
use super::{ArmId, is_own_service_name};
use crate::scan::{Finding, Harvest, Known, Origin, Part, is_generated};

/// What was kept of a subscription's lists. The maps' keys are in lower case.
#[derive(Debug, Default)]
pub struct Listing {
    pub items: Vec<Item>,
    /// The groups with a resource that could not be made an item.
    pub partly_read: HashSet<Box<str>>,
    /// By each VM's [`short_id`], if its size and its state are known. Zero unless it runs.
    pub running_vcpus: HashMap<Box<str>, u64>,
    /// By each disk's.
    pub disk_gib: HashMap<Box<str>, u64>,
    /// Public IPs, by their address, their host name and their id.
    pub addresses: HashMap<String, ArmId>,
    pub zones: Vec<ArmId>,
    pub records: Vec<Pointer>,
}

struct Scan<'a> {
    listing: &'a Listing,
    known: &'a Known<'a>,
    index: Index<'a>,
    records: Records<'a>,
}

/// Why `destroy` leaves a resource in a group that stays.
fn why_it_stays(item: &Item, tie: Tie) -> Option<&'static str> {
    use Type::*;
    match (tie, item.mark, item.kind) {
        _ if item.is_backup => Some("it looks like a backup, which downshift never deletes"),
        (_, _, Group) => Some("it holds more than the cluster's resources"),
        (Tie::Name, _, Zone) if item.name.ends_with(".hypershift.local") => Some(
            "only the HostedCluster could prove it; delete it and the cluster's private endpoints first",
        ),
        (Tie::Tag, Mark::Worker, Vm | Nic | Disk | Address | Set)
        | (Tie::Tag, Mark::Guest | Mark::OpenShiftGuest, Address | Balancer | Disk | Storage)
        | (Tie::Tag, _, Nested) => None,
        (Tie::Tag, ..) => Some("destroy deletes no such resource in a group that stays"),
        _ => None,
    }
}

impl<'a> Scan<'a> {
    fn part(&self, item: &Item, evidence: &'static str) -> Part {
        let size = |kind, sizes: &HashMap<Box<str>, u64>| {
            (item.kind == kind).then(|| sizes.get(&short_id(item.id.as_str())).copied())
        };
        let vcpus = size(Type::Vm, &self.listing.running_vcpus);
        let gib = size(Type::Disk, &self.listing.disk_gib);
        Part {
            created: item.created,
            running_vcpus: vcpus.flatten(),
            disk_gib: gib.flatten(),
            unmeasured: vcpus.or(gib) == Some(None),
            data: item.is_data,
            ..Part::new(item.id.clone(), evidence)
        }
    }

    /// As the list of groups spells it. Other lists change its case, and role assignments are named
    /// by a hash of it.
    fn spelling(&self, group: &'a str) -> &'a str {
        self.index.group(group).map_or(group, |it| it.id.name())
    }

    fn finding(&self, cluster: &Cluster<'a>) -> Finding {
        let record = self.known.record_of(cluster.infra_id);
        let (origin, evidence) = cluster.origin(record.is_some());
        let mut finding = Finding::new(Some(cluster.infra_id), origin, evidence);
        let items = || cluster.members.values().map(|(item, _)| *item);
        let places = BTreeSet::from_iter(items().map(|it| &*it.group));
        let groups = places.iter().filter_map(|it| self.index.group(it));
        finding.protection = (groups.chain(items()))
            .find_map(|it| Some(format!("{} is tagged {}", it.label(), it.protection?)));
        finding.places = Vec::from_iter(places.iter().map(|it| self.spelling(it).to_owned()));
        finding.name = cluster.name.map(str::to_owned);
        let part = |&(item, tie): &(&Item, Tie)| Part {
            stays: match &*item.group {
                group if origin != Origin::HyperShift || cluster.own_groups.contains(group) => None,
                group if cluster.homes.contains(group) && !cluster.proven.contains(group) => {
                    Some("too little in its group shows that the cluster lived there")
                }
                _ => why_it_stays(item, tie),
            },
            ..self.part(item, tie.words())
        };
        finding.resources = cluster.members.values().map(part).collect();
        finding
    }

    /// A service is in the management cluster's group, and has the cluster's name and clusterID.
    fn add_link_services(&self, findings: &mut Vec<Finding>) {
        let is_left = |it: &&Item| {
            it.mark == Mark::LinkService
                && !(self.known.clusters()).any(|cluster| is_own_service_name(cluster, &it.name))
        };
        for service in self.listing.items.iter().filter(is_left) {
            let name = Some(service.owner.to_string());
            let namesakes = (findings.iter().enumerate())
                .filter(|(_, it)| it.name == name && it.origin == Origin::HyperShift);
            let at = match Vec::from_iter(namesakes.map(|(at, _)| at))[..] {
                [only] => only,
                _ => {
                    let sign = format!("{} has HyperShift's tags", service.label());
                    findings.push(Finding {
                        name,
                        protection: (service.protection)
                            .map(|tag| format!("{} is tagged {tag}", service.label())),
                        ..Finding::new(None, Origin::HyperShift, vec![sign])
                    });
                    findings.len() - 1
                }
            };
            let (finding, place) = (&mut findings[at], self.spelling(&service.group).to_owned());
            if !finding.places.contains(&place) {
                finding.places.push(place);
            }
            finding.resources.push(Part {
                stays: Some("only the HostedCluster's clusterID could prove it; delete it by hand"),
                ..self.part(
                    service,
                    "it has the cluster's name, and no HostedCluster its clusterID",
                )
            });
        }
    }
}

/// What the subscription has of clusters that are not `known`.
pub fn classify(mut listing: Listing, known: &Known) -> Harvest {
    (listing.items).sort_unstable_by(|a, b| index::key(a).cmp(&index::key(b)));
    listing.items.dedup_by(|a, b| a.id == b.id);
    let scan = Scan {
        listing: &listing,
        known,
        index: Index::new(&listing.items, &listing.partly_read, known),
        records: Records::new(&listing.records, &listing.addresses, known),
    };
    let (mut findings, mut claimed) = (Vec::new(), HashSet::new());
    let loose = listing.items.iter().filter(|it| it.is_loose_volume());
    let mut loose = HashSet::<_>::from_iter(loose.map(index::key));
    for (infra_id, mut lead) in scan.index.leads() {
        if known.has(infra_id) {
            continue;
        }
        let mut wildcards = scan.records.written_by(infra_id).iter();
        let in_dns =
            wildcards.find_map(|it| it.ingress_of().filter(|it| is_generated(it, infra_id)));
        let recorded = known.record_of(infra_id).map(|(_, it)| &it.cluster);
        lead.name = (recorded.map(|it| &*it.name.name)).or(lead.name).or(in_dns);
        let cluster = Cluster::gather(&scan.index, infra_id, &lead, recorded);
        for member in cluster.members.keys() {
            loose.remove(member);
        }
        if cluster.members.is_empty() {
            continue;
        }
        let mut finding = scan.finding(&cluster);
        let dns = scan.add_records(&cluster, &mut finding, &mut claimed);
        if finding.is_leak() {
            scan.suggest(&cluster, &dns, &mut finding);
        }
        finding.resources.shrink_to_fit();
        findings.push(finding);
    }
    scan.add_link_services(&mut findings);
    Harvest {
        records: scan.records.dangling(&claimed),
        findings,
        unattributed_disks: loose.len(),
    }
}
