//! Which resource groups go, and in what order.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use super::ties::Ties;
use super::{Keep, Owner, Patterns, by_infra_id};
use crate::azure::ArmId;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Group {
    pub id: ArmId,
    pub created: Option<Timestamp>,
    /// A reason to keep it that only Azure can tell: a tag, a lock, a managing resource.
    pub obstacle: Option<Keep>,
}

#[derive(Debug, Clone)]
pub struct GroupRules<'a> {
    pub patterns: &'a Patterns,
    /// Only groups created before this go.
    pub cutoff: Timestamp,
    pub keep: &'a [String],
    pub dns_groups: &'a [ArmId],
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Delete {
        /// Groups of this plan that must be confirmed gone first.
        after: BTreeSet<ArmId>,
        /// Groups that are not in the list and would keep this one. Lists can be short, so each
        /// must be proved absent.
        unless_present: BTreeSet<String>,
    },
    Keep(Keep),
}

impl Keep {
    pub(super) fn by_age(created: Option<Timestamp>, cutoff: Timestamp) -> Option<Self> {
        match created {
            Some(created) if created < cutoff => None,
            Some(created) => Some(Self::TooYoung { created }),
            None => Some(Self::UnknownAge),
        }
    }

    /// Why a group stays when one that had to go before it does.
    pub fn behind(survivor: &ArmId) -> Self {
        let group = survivor.group_name().to_owned();
        if is_management(&group) {
            Self::ManagementGroupSurvives { group }
        } else {
            Self::NeededByGroup { group }
        }
    }
}

/// A verdict for each group that matches a pattern. `groups` are all those of one subscription.
pub fn plan_groups(
    rules: &GroupRules<'_>,
    groups: &[Group],
    clusters: &[Owner],
) -> BTreeMap<ArmId, Verdict> {
    let names = Vec::from_iter(groups.iter().map(|it| it.id.group_name().to_lowercase()));
    let numbered = || names.iter().map(String::as_str).zip(0..);
    let index: HashMap<_, _> = numbered().collect();
    let users = Users::new(rules.patterns, clusters);
    let management = numbered().filter(|(name, _)| is_management(name));
    let management = Ties::new(rules.patterns, management);

    let mut plan = BTreeMap::new();
    // For each doomed group, those whose survival would keep it.
    let mut doomed = BTreeMap::<usize, BTreeSet<usize>>::new();
    for (at, (group, name)) in groups.iter().zip(&names).enumerate() {
        if !rules.patterns.matches_group(name) {
            continue;
        }
        let verdict = match reason_to_keep(rules, group, name, &users) {
            Some(reason) => Verdict::Keep(reason),
            None => {
                let kin = predecessors(name);
                let listed = kin.iter().filter_map(|name| index.get(name.as_str()));
                let mut after: BTreeSet<_> = listed.copied().collect();
                let managers: BTreeSet<_> = management.of(name).collect();
                doomed.insert(at, &after | &managers);
                // A guest is dead only once its management cluster is; the latter's own groups
                // keep each other, but must not wait for each other.
                if !is_management(name) {
                    after.extend(managers);
                }
                Verdict::Delete {
                    after: after.into_iter().map(|at| groups[at].id.clone()).collect(),
                    unless_present: (kin.into_iter())
                        .chain(rules.patterns.management_groups(name))
                        .filter(|name| !index.contains_key(name.as_str()))
                        .collect(),
                }
            }
        };
        plan.insert(group.id.clone(), verdict);
    }

    loop {
        let survivor =
            |keepers: &BTreeSet<usize>| keepers.iter().copied().find(|at| !doomed.contains_key(at));
        let spared: Vec<_> = doomed
            .iter()
            .filter_map(|(at, keepers)| Some((*at, survivor(keepers)?)))
            .collect();
        if spared.is_empty() {
            return plan;
        }
        for (at, survivor) in spared {
            doomed.remove(&at);
            let reason = Keep::behind(&groups[survivor].id);
            plan.insert(groups[at].id.clone(), Verdict::Keep(reason));
        }
    }
}

fn reason_to_keep(
    rules: &GroupRules<'_>,
    group: &Group,
    name: &str,
    users: &Users<'_>,
) -> Option<Keep> {
    if rules.keep.iter().any(|kept| kept.to_lowercase() == name) {
        return Some(Keep::KeepListed);
    }
    if rules.dns_groups.contains(&group.id) {
        return Some(Keep::HoldsDnsZone);
    }
    users
        .claim(name)
        .or_else(|| group.obstacle.clone())
        .or(Keep::by_age(group.created, rules.cutoff))
}

/// The clusters, indexed by what ties a group to them. Subscriptions are not compared: a spec that
/// names the wrong one is no evidence that a group is unused.
struct Users<'a> {
    by_group: HashMap<String, &'a Owner>,
    by_infra_id: HashMap<String, &'a Owner>,
    ties: Ties<'a, &'a Owner>,
}

impl<'a> Users<'a> {
    fn new(patterns: &'a Patterns, clusters: &'a [Owner]) -> Self {
        let referred = |cluster: &'a Owner| {
            cluster
                .groups
                .iter()
                .map(move |id| (id.group_name().to_lowercase(), cluster))
        };
        Self {
            by_group: clusters.iter().flat_map(referred).collect(),
            by_infra_id: by_infra_id(clusters),
            ties: Ties::of_clusters(patterns, clusters),
        }
    }

    fn claim(&self, name: &str) -> Option<Keep> {
        let derived = || Group::infra_ids(name).find_map(|infra_id| self.by_infra_id.get(infra_id));
        let user = self.by_group.get(name).or_else(derived);
        user.map(|it| it.keeps()).or_else(|| self.ties.keep(name))
    }
}

impl Group {
    /// Each infraID that a group of this name could derive from: derived names end in `-{infraID}`.
    pub fn infra_ids(name: &str) -> impl Iterator<Item = &str> {
        let tails = name.match_indices('-').map(|(at, _)| &name[at + 1..]);
        [name]
            .into_iter()
            .chain(tails)
            .filter(|tail| !tail.is_empty())
    }
}

fn is_management(name: &str) -> bool {
    name.split('-')
        .any(|word| word.eq_ignore_ascii_case("mgmt"))
}

/// The same cluster's groups that go first: NICs pin the subnet, and the subnet pins the NSG.
fn predecessors(name: &str) -> Vec<String> {
    let words: Vec<_> = name.split('-').collect();
    let mut names = Vec::new();
    for (at, word) in words.iter().enumerate().skip(1) {
        let with = |middle: &[&str]| [&words[..at], middle, &words[at + 1..]].concat().join("-");
        match *word {
            "vnet" => names.push(with(&[])),
            "nsg" => names.extend([with(&[]), with(&["vnet"])]),
            _ => {}
        }
    }
    names
}
