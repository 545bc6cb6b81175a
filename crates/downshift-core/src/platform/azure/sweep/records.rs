//! Which DNS records go.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::IpAddr;

use super::ties::Ties;
use super::{Keep, Owner, Patterns, by_infra_id};
use crate::azure::ArmId;

/// What stands before a cluster's name in the records that external-dns writes for it.
const SERVICE_PREFIXES: [&str; 4] = ["api-", "oauth-", "konnectivity-", "ignition-"];
const INGRESS_PREFIX: &str = "*.apps.";
const TXT_PREFIXES: [&str; 3] = ["a-", "aaaa-", "cname-"];
const TXT_SUFFIX: &str = "-external-dns";

/// The infraID that the ingress operator puts among the keys of a record's metadata, in lower case.
pub fn writer_in<'k>(keys: impl IntoIterator<Item = &'k String>) -> Option<String> {
    let mut keys = keys.into_iter().map(|key| key.to_lowercase());
    keys.find_map(|key| Some(key.strip_prefix("kubernetes.io_cluster.")?.to_owned()))
}

/// A DNS record set.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Record {
    /// Relative to the zone; `@` is the apex.
    pub name: String,
    /// In upper case, such as `CNAME`.
    pub record_type: String,
    pub etag: Option<String>,
    /// The values of a TXT record set.
    pub text: Vec<String>,
    /// Kept only for a wildcard.
    pub addresses: Vec<IpAddr>,
    /// See [`writer_in`].
    pub writer: Option<String>,
    pub is_protected: bool,
}

/// The records of one host name, with their external-dns ownership records. They go or stay together.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Host {
    /// In lower case.
    name: String,
    /// Addresses first: if a run stops half way, what is left still says whose it was.
    pub records: Vec<Record>,
    /// The control-plane namespaces that its ownership records name.
    namespaces: Vec<String>,
    /// Set for a lone record of a kind that is never deleted.
    untouchable: Option<Keep>,
}

impl Record {
    fn is_address(&self) -> bool {
        matches!(self.record_type.as_str(), "A" | "AAAA" | "CNAME")
    }

    fn labels(&self) -> impl Iterator<Item = &str> {
        let pairs = self.text.iter().flat_map(|value| value.split(','));
        pairs.map(|pair| pair.trim_matches(['"', ' ']))
    }

    /// For an ownership record, the host that it describes, read without and with a type prefix.
    fn described_hosts(&self) -> Option<(String, Option<String>)> {
        let name = self.name.to_lowercase();
        let (label, rest) = name.split_at(name.find('.').unwrap_or(name.len()));
        let is_ownership = self.record_type == "TXT"
            && (label.ends_with(TXT_SUFFIX) || self.labels().any(|l| l == "heritage=external-dns"));
        is_ownership.then(|| {
            let plain = format!("{}{rest}", label.strip_suffix(TXT_SUFFIX).unwrap_or(label));
            let typed = TXT_PREFIXES
                .iter()
                .find_map(|prefix| plain.strip_prefix(prefix));
            let typed = typed.map(str::to_owned);
            (plain, typed)
        })
    }

    fn namespaces(&self) -> impl Iterator<Item = String> {
        let resources = self
            .labels()
            .filter_map(|it| it.strip_prefix("external-dns/resource="));
        resources.filter_map(|it| Some(it.split('/').nth(1)?.to_lowercase()))
    }
}

/// Sorts a zone's records by the host that they belong to.
pub fn hosts(records: Vec<Record>) -> Vec<Host> {
    let mut lone = Vec::new();
    let mut by_name = BTreeMap::<String, Host>::new();
    let (addresses, others): (Vec<_>, Vec<_>) = records
        .into_iter()
        .partition(|record| record.is_address() && record.name != "@");
    for record in addresses {
        let host = by_name.entry(record.name.to_lowercase()).or_default();
        host.records.push(record);
    }
    for record in others {
        let is_structure = record.name == "@" || matches!(&*record.record_type, "SOA" | "NS");
        match record.described_hosts().filter(|_| !is_structure) {
            Some((plain, typed)) => {
                // `a-x-external-dns` may describe `a-x` or `x`. It protects both.
                let owner = typed.clone().filter(|_| !by_name.contains_key(&plain));
                if let (None, Some(other)) = (&owner, typed.and_then(|name| by_name.get_mut(&name)))
                {
                    other.namespaces.extend(record.namespaces());
                }
                let host = by_name.entry(owner.unwrap_or(plain)).or_default();
                host.namespaces.extend(record.namespaces());
                host.records.push(record);
            }
            None => lone.push(Host {
                name: record.name.to_lowercase(),
                records: vec![record],
                namespaces: Vec::new(),
                untouchable: Some(if is_structure {
                    Keep::ZoneStructure
                } else {
                    Keep::NotAClusterRecord
                }),
            }),
        }
    }
    by_name
        .into_iter()
        .map(|(name, host)| Host { name, ..host })
        .chain(lone)
        .collect()
}

impl Host {
    pub fn is_candidate(&self, patterns: &Patterns) -> bool {
        patterns.has_key(&self.name)
    }

    /// Whether this is exactly one of the names derived from the cluster's.
    pub fn is_derived_from(&self, cluster: &Owner) -> bool {
        let is = |prefix: &str, name: &str| {
            self.name
                .strip_prefix(prefix)
                .is_some_and(|rest| rest.eq_ignore_ascii_case(name))
        };
        SERVICE_PREFIXES
            .iter()
            .any(|prefix| is(prefix, &cluster.name))
            || is(INGRESS_PREFIX, cluster.dns_name())
    }

    fn writers(&self) -> impl Iterator<Item = &String> {
        self.records.iter().filter_map(|it| it.writer.as_ref())
    }

    /// Groups that would keep this host, as far as their names can be told. Lists can be short, so
    /// each that is not listed must be proved absent.
    pub fn likely_groups(&self, patterns: &Patterns) -> Vec<String> {
        let main = self.cluster_names().next().map(|it| format!("{it}-{it}"));
        patterns.management_groups(&self.name).chain(main).collect()
    }

    /// The cluster that it is named after: each leading run of labels, since the zone may be a
    /// parent of the cluster's domain.
    fn cluster_names(&self) -> impl Iterator<Item = &str> {
        let mut prefixes = SERVICE_PREFIXES.iter().chain([&INGRESS_PREFIX]);
        let rest = prefixes.find_map(|prefix| self.name.strip_prefix(prefix));
        rest.into_iter().flat_map(|rest| {
            rest.match_indices('.')
                .map(|(at, _)| &rest[..at])
                .chain([rest])
        })
    }
}

/// Everything that can keep a record, indexed.
pub struct RecordOwners<'a> {
    patterns: &'a Patterns,
    by_name: HashMap<String, &'a Owner>,
    by_infra_id: HashMap<String, &'a Owner>,
    namespaces: HashSet<String>,
    cluster_ties: Ties<'a, &'a Owner>,
    group_ties: Ties<'a, &'a str>,
}

impl<'a> RecordOwners<'a> {
    /// `groups` are all that survive, whatever their name or state.
    pub fn new(
        patterns: &'a Patterns,
        clusters: &'a [Owner],
        groups: impl IntoIterator<Item = &'a ArmId>,
    ) -> Self {
        let groups = groups.into_iter().map(ArmId::group_name);
        let named =
            |c: &'a Owner| [c.name.as_str(), c.dns_name()].map(|name| (name.to_lowercase(), c));
        Self {
            patterns,
            by_name: clusters.iter().flat_map(named).collect(),
            by_infra_id: by_infra_id(clusters),
            namespaces: clusters
                .iter()
                .map(|c| c.control_plane_namespace.to_lowercase())
                .collect(),
            cluster_ties: Ties::of_clusters(patterns, clusters),
            group_ties: Ties::new(patterns, groups.map(|name| (name, name))),
        }
    }

    /// Why a candidate stays; `None` if it is an orphan.
    pub fn keep(&self, host: &Host) -> Option<Keep> {
        let tie = || self.cluster_ties.keep(&host.name);
        if let Some(reason) = self.claim(host).or_else(tie) {
            return Some(reason);
        }
        if let Some(group) = self.group_ties.of(&host.name).next().map(str::to_owned) {
            return Some(Keep::SharesKeyWithGroup { group });
        }
        // Ten hex digits turn up in anyone's names, so the preset's key alone is not enough.
        let is_a_clusters = host.cluster_names().next().is_some()
            || !host.records.iter().all(Record::is_address)
            || self.patterns.has_own_key(&host.name);
        (!is_a_clusters).then_some(Keep::NotAClusterRecord)
    }

    /// Why a host derived from `destroyed` stays. A name is unique only within a namespace, so an
    /// ownership record that names any other control plane keeps it, seen by us or not.
    pub fn keep_after(&self, destroyed: &Owner, host: &Host) -> Option<Keep> {
        self.claim(host).or_else(|| {
            let is_foreign =
                |name: &&String| !name.eq_ignore_ascii_case(&destroyed.control_plane_namespace);
            if let Some(namespace) = host.namespaces.iter().find(is_foreign).cloned() {
                return Some(Keep::ClaimedByNamespace { namespace });
            }
            let is_other = |id: &&String| !id.eq_ignore_ascii_case(&destroyed.infra_id);
            if let Some(infra_id) = host.writers().find(is_other).cloned() {
                return Some(Keep::WrittenByCluster { infra_id });
            }
            // A wildcard that was made by hand has no metadata, but its full name is the cluster's domain.
            let is_shown = match host.name.starts_with(INGRESS_PREFIX) {
                true => host.writers().next().is_some() || !destroyed.domains.is_empty(),
                false => !host.namespaces.is_empty(),
            };
            (!is_shown).then_some(Keep::NoOwnershipRecord)
        })
    }

    /// Whether a cluster has come to own a host that was found free.
    pub fn is_claimed(&self, host: &Host) -> bool {
        self.claim(host).is_some() || self.cluster_ties.of(&host.name).next().is_some()
    }

    fn claim(&self, host: &Host) -> Option<Keep> {
        if let Some(reason) = &host.untouchable {
            return Some(reason.clone());
        }
        if host.records.iter().any(|record| record.is_protected) {
            return Some(Keep::Protected);
        }
        let named = host.cluster_names().find_map(|name| self.by_name.get(name));
        let writer = || host.writers().find_map(|id| self.by_infra_id.get(id));
        if let Some(cluster) = named.or_else(writer) {
            return Some(cluster.keeps());
        }
        let is_a_clusters = |name: &&String| self.namespaces.contains(*name);
        let namespace = host.namespaces.iter().find(is_a_clusters)?.clone();
        Some(Keep::ClaimedByNamespace { namespace })
    }
}
