//! Sorts an account's lists into clusters that have gone, for `leaks scan`.

mod marks;
mod records;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

pub use self::marks::owners;
pub use self::records::Pointer;
use self::records::Records;
use super::sweep::{self, Tagged};
use super::{AwsKind, AwsSite, Maker, dns, uses};
use crate::model::Identity;
use crate::resource::CloudId;
use crate::scan::{Finding, Harvest, Known, Origin, Part, Removal};

/// `destroy` asks for a base domain even if nothing is left in DNS.
const NO_DOMAIN: &str = "unknown.invalid";

/// What was kept of an account's lists.
#[derive(Default)]
pub struct Listing {
    pub home: AwsSite,
    /// An instance's one value is its running vCPUs, and a volume's its size in GiB.
    pub tagged: Vec<Tagged>,
    /// The region and the name of every load balancer, tagged or not.
    pub balancers: HashSet<(String, String)>,
    /// The ids of the VPCs that the account owns.
    pub vpcs: HashSet<String>,
    /// The names of the public zones.
    pub zones: Vec<String>,
    pub records: Vec<Pointer>,
    /// How many unattached volumes a storage driver made that name no cluster.
    pub unattributed_disks: usize,
}

impl Listing {
    fn id(&self, kind: AwsKind, name: &str, region: Option<&String>) -> CloudId {
        let site = AwsSite {
            region: region.unwrap_or(&self.home.region).clone(),
            ..self.home.clone()
        };
        (site.id(kind, name)).map_or_else(|| CloudId::Opaque(name.to_owned()), Into::into)
    }
}

struct Scan<'a> {
    listing: &'a Listing,
    known: &'a Known<'a>,
    records: Records<'a>,
}

fn region_of(cluster: &Identity) -> Option<&String> {
    cluster.location.aws.as_ref().map(|it| &it.region)
}

fn why_it_stays(cluster: &Identity, part: &Tagged) -> Option<&'static str> {
    let it = &part.attributes;
    match (part.kind, Maker::of(cluster, part.kind, it)) {
        _ if it.goes_with_parent => None,
        (AwsKind::EndpointService, _) => None,
        _ if owners(it).len() > 1 => Some("it is tagged for another cluster too"),
        (AwsKind::Snapshot, _) if it.tag("CSIVolumeSnapshotName").is_none() => {
            Some("it looks like a backup, which downshift never deletes")
        }
        (AwsKind::Vpc, _) if !it.is_vpc_of(cluster) => Some("hypershift did not make this VPC"),
        (_, Maker::Unknown) => Some("neither HyperShift nor the guest made it"),
        _ if part.region.is_some() && part.region.as_ref() != region_of(cluster) => {
            Some("it is outside the cluster's region")
        }
        _ => None,
    }
}

impl<'a> Scan<'a> {
    fn part(&self, cluster: &Identity, part: &Tagged) -> Part {
        let it = &part.attributes;
        let amount = |kind| (part.kind == kind).then(|| it.values.first()?.parse().ok());
        let (vcpus, gib) = (amount(AwsKind::Instance), amount(AwsKind::Volume));
        let region = part.region.as_ref().or(region_of(cluster));
        let id = self.listing.id(part.kind, &part.id, region);
        let evidence = match part.made_for() {
            Some(_) => "it has the name and the trust policy that `create iam` gives",
            None => "its tags name the cluster",
        };
        Part {
            created: it.made,
            running_vcpus: vcpus.flatten(),
            disk_gib: gib.flatten(),
            unmeasured: vcpus.or(gib) == Some(None),
            data: matches!(part.kind, AwsKind::Volume | AwsKind::Snapshot) && !it.goes_with_parent,
            stays: why_it_stays(cluster, part),
            ..Part::new(id, evidence)
        }
    }

    /// Its base domain and, unless that is its name, what stands before it.
    fn domain(
        &self,
        name: &str,
        parts: &[&Tagged],
        records: &[&Pointer],
    ) -> (String, Option<String>) {
        let zones = parts.iter().filter(|it| it.kind == AwsKind::Zone);
        let own = (zones.map(|it| &*it.attributes.name))
            .find(|it| !dns::is_under(it, dns::LOCAL_DOMAIN))
            .or_else(|| records.first()?.name.strip_prefix("*.apps."));
        let public = self.listing.zones.iter().map(String::as_str);
        let Some(own) = own else {
            // Any will do to show that the account is right, if no stranger has the name in it.
            let mut free = public.filter(|it| !self.records.has_wildcard(&format!("{name}.{it}")));
            return (free.next().unwrap_or(NO_DOMAIN).to_owned(), None);
        };
        let base = public
            .filter(|it| dns::is_under(own, it))
            .max_by_key(|it| it.len());
        let base = base.or(own.split_once('.').map(|it| it.1)).unwrap_or(own);
        let prefix = own.strip_suffix(base).and_then(|it| it.strip_suffix('.'));
        let prefix = Some(prefix.unwrap_or("none")).filter(|it| *it != name);
        (base.to_owned(), prefix.map(str::to_owned))
    }

    /// Why no command is safe.
    fn objection(&self, cluster: &Identity, parts: &[&Tagged]) -> Option<String> {
        // Not `red-hat-managed`, which `create cluster` also writes with ROSA's policies.
        let is_rosas = |it: &&Tagged| it.attributes.tag("api.openshift.com/id").is_some();
        if parts.iter().any(is_rosas) {
            let why = "it has ROSA's tags, so its HostedCluster may be on a management cluster of Red Hat's";
            return Some(why.to_owned());
        }
        // A service has its management cluster's tag too, and nothing says which tag is which.
        for service in parts
            .iter()
            .filter(|it| it.kind == AwsKind::EndpointService)
        {
            let mut owners = owners(&service.attributes).into_iter();
            if let Some(live) = owners.find(|it| self.known.has(it)) {
                let id = &service.id;
                return Some(format!(
                    "{id} is also tagged for {live}, which exists, so this may be its management cluster"
                ));
            }
        }
        let placed = parts.iter().filter(|it| it.kind != AwsKind::Bucket);
        let regions = BTreeSet::from_iter(placed.filter_map(|it| it.region.as_ref()));
        let vpcs = BTreeSet::from_iter(parts.iter().filter_map(|it| it.attributes.vpc.as_ref()));
        (regions.len() > 1 || vpcs.len() > 1).then(|| {
            let infra_id = &cluster.infra_id;
            format!(
                "{infra_id} is used in more than one region or VPC, so two clusters may share it"
            )
        })
    }

    /// Takes out what a cluster that exists still uses. Returns why no command is safe.
    fn leave_out_what_is_used(
        &self,
        cluster: &Identity,
        parts: &[&Tagged],
        finding: &mut Finding,
    ) -> Option<String> {
        let (mut seen, mut unseen) = (None, None);
        let mut parts = parts.iter();
        finding.resources.retain(|part| {
            let tagged = parts.next();
            // Its nodes and their groups go even from a VPC that stays.
            let is_shareable = tagged.is_none_or(|it| {
                let maker = Maker::of(cluster, it.kind, &it.attributes);
                !matches!(maker, Maker::Controller | Maker::Guest)
            });
            let Some(id) = part.resource.aws().filter(|_| is_shareable) else {
                return true;
            };
            let vpc = tagged.and_then(|it| it.attributes.vpc.as_deref());
            let users = self.known.present().iter();
            let mut is_free = true;
            for (context, user) in users.filter(|(_, it)| uses(it, cluster, id, vpc)) {
                let slot = match *context == Some(finding.context) {
                    true => &mut seen,
                    false => &mut unseen,
                };
                slot.get_or_insert_with(|| format!("{} uses {}", user.name, id.short_name()));
                is_free = false;
            }
            is_free
        });
        (finding.notes).extend(seen.map(|it| format!("What others use is left out: {it}.")));
        unseen.map(|it| format!("{it}, and destroy would not see that cluster from one context"))
    }

    fn finding(&self, infra_id: &str, parts: &[&Tagged], records: &[&Pointer]) -> Finding {
        let record = self.known.record_of(infra_id);
        let is_recorded = record.is_some();
        let (origin, evidence) = marks::origin(infra_id, parts, is_recorded);
        let mut finding = Finding::new(Some(infra_id), origin, evidence);
        let mut cluster = sweep::identity(&self.listing.home, infra_id, parts);
        if let Some((context, record)) = record {
            (finding.context, cluster.name) = (context, record.cluster.name.clone());
        }
        let (name, region) = (&cluster.name.name, region_of(&cluster));
        finding.name = Some(name.clone()).filter(|it| it != infra_id);
        let regions = parts.iter().filter_map(|it| it.region.clone());
        finding.places = Vec::from_iter(BTreeSet::from_iter(regions));
        finding.protection = (parts.iter()).find_map(|it| {
            Some(format!(
                "{} is tagged {}",
                it.id,
                it.attributes.protection()?
            ))
        });
        let record = |it: &&Pointer| {
            let evidence = "it points at the cluster's load balancer";
            Part::new(it.resource(self.listing), evidence)
        };
        let tagged = parts.iter().map(|it| self.part(&cluster, it));
        finding.resources = tagged.chain(records.iter().map(record)).collect();
        if origin != Origin::HyperShift {
            finding.resources.iter_mut().for_each(|it| it.stays = None);
        }
        let unseen = self.leave_out_what_is_used(&cluster, parts, &mut finding);
        if !finding.is_leak() {
            return finding;
        }
        if let Some(why) = unseen.or_else(|| self.objection(&cluster, parts)) {
            finding.withhold(why);
            return finding;
        }
        let mut vpcs = parts.iter().filter_map(|it| it.attributes.vpc.as_ref());
        if let Some(vpc) = vpcs.find(|it| !self.listing.vpcs.contains(*it)) {
            finding.notes.push(format!(
                "It ran in {vpc}, which is another account's. That account was not read, and the command needs its --vpc-owner-aws-creds."
            ));
        }
        let data = (finding.resources.iter()).filter(|it| it.data && it.stays.is_none());
        let (data, (domain, prefix)) = (data.count(), self.domain(name, parts, records));
        let mut removal = Removal::new("aws", &cluster.name, infra_id)
            .with("--region", region.map_or("", String::as_str))
            .with("--base-domain", &domain);
        if let Some(prefix) = prefix {
            removal = removal.with("--base-domain-prefix", &prefix);
        }
        finding.suggest([removal.switch("--delete-guest-data", data > 0)]);
        finding.warn_of_data(data);
        finding
    }
}

/// What the account has of clusters that are not `known`.
pub fn classify(listing: &Listing, known: &Known) -> Harvest {
    let mut by_owner = BTreeMap::<_, Vec<_>>::new();
    for part in &listing.tagged {
        let mut owners = owners(&part.attributes);
        owners.extend(part.made_for());
        // The operator adds the management cluster's tag to every endpoint service.
        if part.kind == AwsKind::EndpointService || !owners.iter().any(|it| known.has(it)) {
            for owner in owners.into_iter().filter(|it| !known.has(it)) {
                by_owner.entry(owner).or_default().push(part);
            }
        }
    }
    let scan = Scan {
        listing,
        known,
        records: Records::new(listing, known),
    };
    let (mut findings, mut claimed) = (Vec::new(), HashMap::new());
    for (infra_id, mut parts) in by_owner {
        parts.sort_by(|a, b| (a.kind, &a.id).cmp(&(b.kind, &b.id)));
        let records = scan.records.of(&parts);
        let finding = scan.finding(infra_id, &parts, &records);
        claimed.extend(records.into_iter().map(|it| (&*it.id, infra_id)));
        findings.extend(Some(finding).filter(|it| !it.resources.is_empty()));
    }
    Harvest {
        records: scan.records.dangling(&claimed),
        findings,
        unattributed_disks: listing.unattributed_disks,
    }
}
