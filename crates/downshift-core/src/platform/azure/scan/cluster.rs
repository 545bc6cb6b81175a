//! One infraID's resources, and what they show of its origin.

use std::collections::{BTreeMap, BTreeSet};

use super::index::{Index, Lead, User, key};
use super::marks::{Item, Mark, Type};
use super::signs::{ENOUGH, Signs};
use crate::azure::{ArmId, types};
use crate::model::Identity;
use crate::scan::{Origin, is_generated};

/// What the control-plane operator calls a private cluster's endpoints.
const ENDPOINTS: [&str; 2] = ["private-router-pe", "oauth-openshift-pe"];

/// What makes a resource the cluster's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Tie {
    Tag,
    Name,
    OsDisk,
    Volume,
    InOwnGroup,
}

impl Tie {
    pub fn words(self) -> &'static str {
        match self {
            Self::Tag => "its tags name the cluster",
            Self::Name => "its name is derived from the cluster's",
            Self::OsDisk => "it is the disk of one of the cluster's machines",
            Self::Volume => "it is a volume on one of the cluster's VMs",
            Self::InOwnGroup => "it is in a group that was made for the cluster",
        }
    }
}

pub(super) struct Cluster<'a> {
    pub infra_id: &'a str,
    pub name: Option<&'a str>,
    pub members: BTreeMap<(&'a str, Type, &'a str), (&'a Item, Tie)>,
    /// The names of its main, VNet and NSG groups, as `destroy` will derive them.
    pub derived: [String; 3],
    /// The groups that hold its machines, its load balancer or what its guest made.
    pub homes: BTreeSet<&'a str>,
    /// Those of them with enough signs of their own, or that the ledger names.
    pub proven: BTreeSet<&'a str>,
    /// The groups that go whole.
    pub own_groups: BTreeSet<&'a str>,
    /// What was made for it and still serves a cluster that exists.
    pub in_use: Vec<(&'a ArmId, User<'a>)>,
    /// The groups of a derived name that may not go whole, each with what it holds besides.
    pub mixed: BTreeMap<&'a str, String>,
    /// Whether more than the name of a network ties its name to its infraID.
    pub is_name_sure: bool,
    /// Those of the group that has the most.
    signs: Signs,
}

impl<'a> Cluster<'a> {
    pub fn gather(
        index: &Index<'a>,
        infra_id: &'a str,
        lead: &Lead<'a>,
        recorded: Option<&Identity>,
    ) -> Self {
        let name = lead.name.unwrap_or(infra_id);
        let derived = ["", "-vnet", "-nsg"].map(|infix| format!("{name}{infix}-{infra_id}"));
        let tagged = lead.tagged.iter().map(|it| &*it.group);
        let mut places = BTreeSet::from_iter(tagged.chain(lead.groups.iter().copied()));
        let groups = Vec::from_iter(derived.iter().filter_map(|it| index.group(it)));
        places.extend(groups.iter().map(|it| &*it.group));
        let mut cluster = Self {
            infra_id,
            name: lead.name,
            members: BTreeMap::new(),
            homes: (places.iter().copied())
                .filter(|it| derived.iter().skip(1).all(|network| network != it))
                .collect(),
            derived,
            proven: BTreeSet::new(),
            own_groups: BTreeSet::new(),
            in_use: Vec::new(),
            mixed: BTreeMap::new(),
            is_name_sure: recorded.is_some() || is_generated(name, infra_id),
            signs: Signs::default(),
        };
        for item in &lead.tagged {
            cluster.add(item, Tie::Tag);
        }
        for item in lead.tagged.iter().filter(|it| it.mark == Mark::Worker) {
            cluster.add_disks(index, item);
        }
        cluster.add_network(index, &places);
        let site = recorded.and_then(|it| it.location.azure.as_ref());
        for (group, signs) in cluster.signs(index, places.into_iter()) {
            let is_proven = match site {
                Some(site) => site.group.name().eq_ignore_ascii_case(group),
                None => signs.words.len() >= ENOUGH,
            };
            if is_proven && cluster.homes.contains(group) {
                cluster.proven.insert(group);
                cluster.is_name_sure |= signs.shows_name;
            }
            if signs.words.len() > cluster.signs.words.len() {
                cluster.signs = signs;
            }
        }
        for group in groups {
            cluster.add_group(index, group);
        }
        cluster.leave_out_what_is_used(index);
        cluster
    }

    pub fn is_main(&self, group: &str) -> bool {
        self.derived[0] == group
    }

    pub fn has(&self, item: &'a Item) -> bool {
        self.members.contains_key(&key(item))
    }

    pub fn members_in(&self, group: &'a str) -> impl Iterator<Item = (&'a Item, Tie)> {
        let rest = self.members.range((group, Type::Group, "")..);
        rest.map(|(_, it)| *it)
            .take_while(move |(it, _)| *it.group == *group)
    }

    fn add(&mut self, item: &'a Item, tie: Tie) {
        self.members.entry(key(item)).or_insert((item, tie));
    }

    /// Cluster API does not tag disks. One that has lost its VM is named after the NIC.
    fn add_disks(&mut self, index: &Index<'a>, machine: &'a Item) {
        let vm = match machine.kind {
            Type::Vm => Some(&*machine.name),
            Type::Nic => machine.name.strip_suffix("-nic"),
            _ => None,
        };
        let named =
            vm.and_then(|it| index.untagged(&machine.group, Type::Disk, &format!("{it}_osdisk")));
        if let Some(disk) = named {
            self.add(disk, Tie::OsDisk);
        }
        let attached = index
            .disks_of(machine)
            .iter()
            .filter(|_| machine.kind == Type::Vm);
        for volume in attached.filter(|it| it.mark == Mark::Anonymous) {
            self.add(volume, Tie::Volume);
        }
    }

    fn add_network(&mut self, index: &Index<'a>, places: &BTreeSet<&'a str>) {
        let infra_id = self.infra_id;
        let mut named = vec![
            (Type::Balancer, infra_id.to_owned()),
            (Type::Balancer, format!("{infra_id}-internal")),
            (Type::Address, infra_id.to_owned()),
        ];
        if let Some(name) = self.name {
            named.push((Type::Vnet, format!("{name}-{infra_id}")));
            named.push((Type::Nsg, format!("{name}-{infra_id}-nsg")));
        }
        for group in places {
            let found =
                (named.iter()).filter_map(|(kind, name)| index.untagged(group, *kind, name));
            let zones = self
                .name
                .into_iter()
                .flat_map(|it| index.zones_of(group, it));
            for item in found.chain(zones) {
                self.add(item, Tie::Name);
            }
        }
    }

    /// Whether a cluster makes such a thing in its main group, with no tag that names it.
    fn is_usual(&self, item: &Item, contents: &[Item]) -> bool {
        let is_vm = |vm: &str| {
            let (group, name) = vm.split_once('/').unwrap_or_default();
            let mut members = self.members.keys();
            members.any(|it| *it == (group, Type::Vm, name))
        };
        let is_link =
            |it: &Item| it.name.ends_with("-basedomain-vnet-link") && it.id.is_within(&item.id);
        match (item.mark, item.kind) {
            (Mark::Anonymous, _) => item.managed_by.as_deref().is_none_or(is_vm),
            (Mark::None, Type::Zone) => contents.iter().any(is_link),
            (Mark::None, Type::Nic) => {
                (item.name.split_once(".nic.")).is_some_and(|(it, _)| ENDPOINTS.contains(&it))
            }
            (Mark::None, _) if item.id.is_a(types::PRIVATE_ENDPOINT) => {
                ENDPOINTS.contains(&&*item.name)
            }
            // `create iam` names them NAME-COMPONENT-INFRAID.
            (Mark::None, _) if item.id.is_a(types::IDENTITY) => {
                let rest = item.name.strip_prefix(self.name.unwrap_or(self.infra_id));
                let component = rest.and_then(|it| it.strip_suffix(self.infra_id));
                component.is_some_and(|it| it.starts_with('-') && it.ends_with('-'))
            }
            _ => false,
        }
    }

    /// Something in the group that is not accounted for as the cluster's.
    fn stranger_in(&self, index: &Index<'a>, group: &'a Item) -> Option<String> {
        if index.is_partly_read(&group.group) {
            return Some("a resource whose id downshift cannot handle".to_owned());
        }
        let contents = index.within(&group.group);
        let has_lived_here =
            self.is_main(&group.group) && self.members_in(&group.group).next().is_some();
        let is_accounted = |item: &'a Item| match item.kind {
            _ if item.mark == Mark::LinkService || item.is_backup => false,
            _ if item.infra_id().is_some_and(|it| it != self.infra_id) => false,
            Type::Group => true,
            // Its parent is judged.
            Type::Nested => (contents.iter()).any(|it| {
                !matches!(it.kind, Type::Group | Type::Nested) && item.id.is_within(&it.id)
            }),
            // A database may have the cluster's tag, but no cluster makes one.
            Type::Other if item.mark != Mark::None => false,
            _ => self.has(item) || (has_lived_here && self.is_usual(item, contents)),
        };
        contents
            .iter()
            .find(|it| !is_accounted(it))
            .map(Item::label)
    }

    fn add_group(&mut self, index: &Index<'a>, group: &'a Item) {
        let (name, users) = (&*group.group, Vec::from_iter(index.users_of(group)));
        if !users.is_empty() {
            // The cluster's own resources still go from its main group.
            if !self.is_main(name) {
                self.members.retain(|_, (it, _)| it.group != group.group);
            }
            (self.in_use).extend(users.into_iter().map(|user| (&group.id, user)));
        } else if let Some(stranger) = self.stranger_in(index, group) {
            self.mixed.insert(name, stranger);
            if group.mark == Mark::None {
                self.add(group, Tie::Name);
            }
        } else {
            if !self.is_main(name) || self.proven.contains(name) {
                self.own_groups.insert(name);
            }
            self.add(group, Tie::Name);
            for item in index.within(name) {
                self.add(item, Tie::InOwnGroup);
            }
        }
    }

    fn leave_out_what_is_used(&mut self, index: &Index<'a>) {
        self.members.retain(|_, (item, tie)| {
            let before = self.in_use.len();
            if *tie == Tie::Name {
                let item: &'a Item = item;
                (self.in_use).extend(index.users_of(item).map(|user| (&item.id, user)));
            }
            self.in_use.len() == before
        });
    }

    pub fn origin(&self, is_recorded: bool) -> (Origin, Vec<String>) {
        let foreign = [
            (Mark::Aks, Origin::Aks, "belongs to an AKS cluster"),
            (
                Mark::Installer,
                Origin::StandaloneOpenShift,
                "has the OpenShift installer's tag",
            ),
            (
                Mark::ClusterApi,
                Origin::ClusterApi,
                "is part of a control plane or a network that Cluster API made",
            ),
        ];
        let foreign = foreign.into_iter().find_map(|(mark, origin, words)| {
            let (item, _) = self.members.values().find(|(it, _)| it.mark == mark)?;
            Some((origin, format!("{} {words}", item.label())))
        });
        let mut evidence = self.signs.words.clone();
        let is_hosted = is_recorded || evidence.len() >= ENOUGH;
        if is_recorded {
            evidence.insert(
                0,
                "the ledger has a HostedCluster of this infraID".to_owned(),
            );
        }
        match foreign {
            Some((_, sign)) if is_hosted && (is_recorded || self.signs.shows_name) => {
                evidence.push(format!("but {sign}"));
                (Origin::Undetermined, evidence)
            }
            Some((origin, sign)) => (origin, vec![sign]),
            None if is_hosted => (Origin::HyperShift, evidence),
            None => {
                evidence.push("nothing else tells it from a cluster of another kind".to_owned());
                (Origin::Undetermined, evidence)
            }
        }
    }
}
