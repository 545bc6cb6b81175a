//! Which private link services go. They lie in the management cluster's group, so deleting a
//! cluster's own groups leaves them behind.

use jiff::Timestamp;

use super::ties::Ties;
use super::{GroupRules, Keep, Owner};
use crate::azure::ArmId;

/// A private link service that HyperShift made.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LinkService {
    pub id: ArmId,
    /// The name in its ownership tag, in lower case.
    pub cluster: String,
    pub created: Option<Timestamp>,
}

/// Each candidate, with why it stays. A candidate's cluster is one whose main group would be one.
/// `groups` are all that survive.
pub fn plan_services(
    rules: &GroupRules<'_>,
    services: Vec<LinkService>,
    groups: &[&str],
    clusters: &[Owner],
) -> Vec<(LinkService, Option<Keep>)> {
    let cluster_ties = Ties::of_clusters(rules.patterns, clusters);
    let group_ties = Ties::new(rules.patterns, groups.iter().map(|it| (*it, it)));
    let keep = |service: &LinkService| {
        let name = &service.cluster;
        if let Some(owner) = clusters.iter().find(|c| c.name.eq_ignore_ascii_case(name)) {
            return Some(owner.keeps());
        }
        if let Some(reason) = cluster_ties.keep(name) {
            return Some(reason);
        }
        let prefix = format!("{name}-");
        let own = groups
            .iter()
            .find(|group| group.to_lowercase().starts_with(&prefix));
        if let Some(group) = own.or_else(|| group_ties.of(name).next()) {
            let group = group.to_string();
            return Some(Keep::SharesKeyWithGroup { group });
        }
        let home = service.id.group_name();
        if rules
            .keep
            .iter()
            .any(|kept| kept.eq_ignore_ascii_case(home))
        {
            return Some(Keep::KeepListed);
        }
        Keep::by_age(service.created, rules.cutoff)
    };
    let is_candidate = |service: &LinkService| {
        let name = &service.cluster;
        rules.patterns.matches_group(&format!("{name}-{name}"))
    };
    (services.into_iter().filter(is_candidate))
        .map(|service| {
            let reason = keep(&service);
            (service, reason)
        })
        .collect()
}
