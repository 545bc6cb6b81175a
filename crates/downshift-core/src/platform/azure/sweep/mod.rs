//! Which resource groups and DNS records have lost their cluster.
//!
//! A name only makes something a candidate. Any doubt about its owner keeps it, with a reason.

mod groups;
mod keep;
mod patterns;
mod records;
mod services;
#[cfg(test)]
mod tests;
mod ties;

use std::collections::HashMap;

pub use groups::{Group, GroupRules, Verdict, plan_groups};
pub use keep::Keep;
pub use patterns::{BadPattern, Patterns, Preset};
pub use records::{Host, Record, RecordOwners, hosts, writer_in};
pub use services::{LinkService, plan_services};

use crate::azure::{self, ArmId, AzureSite};
use crate::model::Identity;

/// A HostedCluster, as far as a sweep cares. One that is being deleted protects as much as any
/// other: it may be a migrated cluster's old copy, and its controllers still need its groups.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Owner {
    pub namespace: String,
    pub name: String,
    pub infra_id: String,
    pub control_plane_namespace: String,
    /// `spec.dns.baseDomainPrefix`, if it is set.
    pub dns_prefix: Option<String>,
    /// `None` on another platform.
    pub subscription: Option<String>,
    /// The groups that its spec refers to: its own, its network's and its zones'.
    pub groups: Vec<ArmId>,
    /// Its domains, whose zones it needs even where its spec names none.
    pub domains: Vec<String>,
    pub site: Option<AzureSite>,
    pub deleting: bool,
}

fn by_infra_id(clusters: &[Owner]) -> HashMap<String, &Owner> {
    HashMap::from_iter(clusters.iter().map(|it| (it.infra_id.to_lowercase(), it)))
}

impl Owner {
    pub fn of(cluster: &Identity) -> Self {
        let site = cluster.location.azure.as_ref();
        let used = (site.into_iter())
            .flat_map(|site| site.network.iter().chain(&site.zones).chain([&site.group]));
        Self {
            namespace: cluster.name.namespace.clone(),
            name: cluster.name.name.clone(),
            infra_id: cluster.infra_id.clone(),
            control_plane_namespace: cluster.name.control_plane_namespace(),
            dns_prefix: cluster.base_domain_prefix.clone(),
            subscription: site.map(|site| site.group.subscription().to_owned()),
            groups: used.map(ArmId::group_id).collect(),
            domains: azure::domains(cluster),
            site: site.cloned(),
            ..Self::default()
        }
    }

    /// As one zone names it. `*.apps.NAME` counts only under
    /// the cluster's base domain. Elsewhere the prefix is empty, and matches no record.
    pub fn in_zone(cluster: &Identity, zone: &ArmId) -> Self {
        let owner = Self::of(cluster);
        let base_domain = cluster.base_domain.trim_end_matches('.');
        if base_domain.is_empty() || owner.dns_name().is_empty() {
            return owner;
        }
        let domain = format!("{}.{base_domain}", owner.dns_name()).to_lowercase();
        let relative = domain.strip_suffix(&format!(".{}", zone.name().to_lowercase()));
        Self {
            dns_prefix: Some(relative.unwrap_or_default().to_owned()),
            ..owner
        }
    }

    pub fn is_same_cluster(&self, other: &Self) -> bool {
        (&self.namespace, &self.name, &self.infra_id)
            == (&other.namespace, &other.name, &other.infra_id)
    }

    pub fn is_in(&self, subscription: &str) -> bool {
        let own = self.subscription.as_deref();
        own.is_some_and(|own| own.eq_ignore_ascii_case(subscription))
    }

    pub fn label(&self) -> String {
        let state = if self.deleting { " (deleting)" } else { "" };
        format!("{}/{}{state}", self.namespace, self.name)
    }

    /// Why what it uses stays.
    fn keeps(&self) -> Keep {
        let cluster = self.label();
        Keep::UsedByCluster { cluster }
    }

    fn dns_name(&self) -> &str {
        self.dns_prefix.as_deref().unwrap_or(&self.name)
    }

    /// The names in which its key may stand.
    fn names(&self) -> [&str; 3] {
        [&self.name, &self.infra_id, self.dns_name()]
    }
}
