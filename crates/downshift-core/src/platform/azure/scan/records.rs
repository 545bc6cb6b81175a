//! The records that clusters write in public zones, and whether they point at anything.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use crate::azure::ArmId;
use crate::scan::{Dangling, Known, Target};

const WILDCARD: &str = "*.apps.";
/// What stands before a cluster's name in the records that external-dns writes for it.
const SERVICES: [&str; 4] = ["api-", "oauth-", "konnectivity-", "ignition-"];

/// What a scan keeps of a record set.
#[derive(Debug, Clone)]
pub struct Pointer {
    pub(super) id: ArmId,
    pub(super) zone: ArmId,
    /// Relative to the zone, in lower case. For an ownership record, the host that it describes.
    host: String,
    /// Addresses, a host name, or the id of an alias's resource, in lower case.
    targets: Vec<String>,
    /// The infraID that the ingress operator left on it.
    pub(super) writer: Option<String>,
    /// The control-plane namespace that external-dns names in an ownership record.
    namespace: Option<String>,
}

impl Pointer {
    /// `None` if nothing can be said of the record: it is no cluster's, and no alias.
    pub fn new(
        zone: &ArmId,
        record: &crate::azure::sweep::Record,
        targets: Vec<String>,
    ) -> Option<Self> {
        let pairs = record.text.iter().flat_map(|it| it.split(','));
        let namespace = pairs
            .filter_map(|it| it.trim_matches('"').strip_prefix("external-dns/resource="))
            .find_map(|it| it.split('/').nth(1));
        let mut host = record.name.to_lowercase();
        if namespace.is_some() {
            let mut untyped = ["a-", "aaaa-", "cname-"].into_iter();
            let untyped = untyped
                .find_map(|it| host.strip_prefix(it))
                .unwrap_or(&host);
            host = untyped.replacen("-external-dns", "", 1);
        }
        let fold = |it: &String| it.trim_end_matches('.').to_lowercase();
        let pointer = Self {
            id: zone.child(&record.record_type, &record.name).ok()?,
            zone: zone.clone(),
            host,
            targets: targets.iter().map(fold).collect(),
            writer: record.writer.clone(),
            namespace: namespace.map(str::to_lowercase),
        };
        let is_of_note = pointer.writer.is_some()
            || pointer.host.starts_with("*.apps")
            || pointer.service_of().is_some()
            || pointer.is_alias();
        (is_of_note && !record.is_protected).then_some(pointer)
    }

    fn service_of(&self) -> Option<&str> {
        SERVICES.iter().find_map(|it| self.host.strip_prefix(it))
    }

    /// The cluster's name, if it is the ingress's record.
    pub(super) fn ingress_of(&self) -> Option<&str> {
        self.host.strip_prefix(WILDCARD)
    }

    /// Whether it follows one of this subscription's public IPs.
    fn is_alias(&self) -> bool {
        let is_here = |id: ArmId| {
            id.is_a(crate::azure::types::PUBLIC_IP)
                && (id.subscription()).eq_ignore_ascii_case(self.zone.subscription())
        };
        self.targets.iter().any(|it| it.parse().is_ok_and(is_here))
    }

    fn full_name(&self) -> String {
        format!("{}.{}", self.host, self.zone.name().to_lowercase())
    }

    /// Whether the list of public IPs would have its target.
    fn is_public(&self) -> bool {
        self.targets.iter().all(|it| match it.parse() {
            Ok(IpAddr::V4(address)) => !address.is_private(),
            Ok(IpAddr::V6(address)) => !address.is_unique_local(),
            Err(_) => false,
        })
    }
}

pub(super) struct Records<'a> {
    /// Without those of clusters that exist.
    all: Vec<&'a Pointer>,
    by_writer: HashMap<&'a str, Vec<&'a Pointer>>,
    by_name: HashMap<&'a str, Vec<&'a Pointer>>,
    addresses: &'a HashMap<String, ArmId>,
    /// The names of the clusters that exist.
    taken: HashSet<&'a str>,
    /// The hosts that external-dns wrote for a control plane that does not.
    published: HashSet<String>,
}

impl<'a> Records<'a> {
    pub fn new(
        pointers: &'a [Pointer],
        addresses: &'a HashMap<String, ArmId>,
        known: &Known<'a>,
    ) -> Self {
        let domains = known.clusters().filter_map(|it| it.apps_domain());
        let mut live = HashSet::<_>::from_iter(domains.map(|it| format!("*.{it}")));
        let namespaces = known.clusters().map(|it| it.name.control_plane_namespace());
        let (namespaces, mut published) = (HashSet::<_>::from_iter(namespaces), HashSet::new());
        for pointer in pointers {
            match &pointer.namespace {
                Some(it) if namespaces.contains(it) => live.insert(pointer.full_name()),
                Some(_) => published.insert(pointer.full_name()),
                None => false,
            };
        }
        let is_live = |it: &&Pointer| {
            live.contains(&it.full_name()) || it.writer.as_ref().is_some_and(|it| known.has(it))
        };
        let all = Vec::from_iter(pointers.iter().filter(|it| !is_live(it)));
        let (mut by_writer, mut by_name) =
            (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for pointer in all.iter().copied() {
            if let Some(writer) = &pointer.writer {
                by_writer.entry(&**writer).or_default().push(pointer);
            }
            if let Some(name) = pointer.service_of().or(pointer.ingress_of()) {
                by_name.entry(name).or_default().push(pointer);
            }
        }
        Self {
            all,
            by_writer,
            by_name,
            addresses,
            taken: known.clusters().map(|it| &*it.name.name).collect(),
            published,
        }
    }

    pub fn written_by(&self, infra_id: &str) -> &[&'a Pointer] {
        self.by_writer.get(infra_id).map_or(&[], Vec::as_slice)
    }

    /// The public IP that a record points at.
    pub fn address_behind(&self, pointer: &Pointer) -> Option<&'a ArmId> {
        (pointer.targets.iter()).find_map(|it| self.addresses.get(it))
    }

    /// `destroy` spares every record that has the name of a cluster that exists.
    pub fn is_taken(&self, name: &str) -> bool {
        self.taken.contains(name)
    }

    /// What external-dns wrote for a cluster, and the namespace that its HostedCluster had. A name
    /// gets used again, so there is nothing if another cluster shows that it has had this one.
    pub fn published_for(&self, name: &str, infra_id: &str) -> Option<(&'a str, Vec<&'a Pointer>)> {
        let named = self.by_name.get(name).filter(|_| !self.is_taken(name))?;
        let is_anothers = |it: &&Pointer| it.writer.as_ref().is_some_and(|it| it != infra_id);
        let mut namespaces = named.iter().filter_map(|it| it.namespace.as_deref());
        let first = namespaces.next()?;
        let namespace = first.strip_suffix(&format!("-{}", name.replace('.', "-")))?;
        let is_published = |it: &&Pointer| self.published.contains(&it.full_name());
        (namespaces.all(|it| it == first) && !named.iter().any(is_anothers)).then(|| {
            (
                namespace,
                named.iter().copied().filter(is_published).collect(),
            )
        })
    }

    /// `claimed` are the records that are part of a finding.
    pub fn dangling(&self, claimed: &HashSet<&ArmId>) -> Vec<Dangling> {
        let judge = |it: &&Pointer| {
            let is_claimed = claimed.contains(&it.id);
            let (state, reason) = match () {
                _ if it.targets.is_empty() || self.address_behind(it).is_some() => return None,
                _ if it.is_alias() => (Target::Gone, "it is an alias of a public IP that has gone"),
                _ if is_claimed && it.writer.is_some() && it.is_public() => (
                    Target::Gone,
                    "its cluster ran in this subscription, where no public IP has that address",
                ),
                // The control plane's address is the management cluster's, wherever that is.
                _ if it.service_of().is_some()
                    && (is_claimed || !self.published.contains(&it.full_name())) =>
                {
                    return None;
                }
                _ => (
                    Target::Unverified,
                    "no HostedCluster has this record, and no public IP of this subscription is its target",
                ),
            };
            Some(Dangling {
                resource: it.id.clone().into(),
                name: it.full_name(),
                target: it.targets.join(" "),
                state,
                infra_id: it.writer.clone(),
                in_ledger: false,
                reason,
            })
        };
        self.all.iter().filter_map(judge).collect()
    }
}
