//! One infraID's resources, and what they show of its origin.

use std::collections::{BTreeMap, BTreeSet};

use super::index::{Index, Lead, User, key};
use super::marks::{Item, Mark, Type};
use crate::azure::ArmId;
use crate::scan::{Origin, stem};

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
    /// The names of its main, VNet and NSG groups, if its own is known.
    pub derived: Vec<String>,
    /// The groups that hold its machines, its load balancer or what its guest made.
    pub homes: BTreeSet<&'a str>,
    /// The groups that go whole.
    pub own_groups: BTreeSet<&'a str>,
    /// What was made for it and still serves a cluster that exists.
    pub in_use: Vec<(&'a ArmId, User<'a>)>,
    /// A group of its network that `destroy` would delete with another cluster's resource in it.
    pub obstacle: Option<&'a Item>,
    /// Independent signs of HyperShift. Any one could be chance.
    signs: Vec<String>,
    /// Whether one of them is a name that only `create cluster` derives.
    is_named: bool,
}

impl<'a> Cluster<'a> {
    pub fn gather(index: &Index<'a>, infra_id: &'a str, lead: &Lead<'a>) -> Self {
        let names = |name| ["", "-vnet", "-nsg"].map(|infix| format!("{name}{infix}-{infra_id}"));
        let derived = Vec::from_iter(lead.name.into_iter().flat_map(names));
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
            own_groups: BTreeSet::new(),
            in_use: Vec::new(),
            obstacle: None,
            signs: Vec::new(),
            is_named: false,
        };
        for item in &lead.tagged {
            cluster.add(item, Tie::Tag);
        }
        for item in lead.tagged.iter().filter(|it| it.mark == Mark::Worker) {
            cluster.add_disks(index, item);
        }
        for group in groups.iter().filter(|it| it.mark == Mark::None) {
            cluster.named_sign(group);
        }
        cluster.add_network(index, &places);
        for group in groups {
            cluster.add_group(index, group);
        }
        cluster.note_tags(&lead.tagged);
        cluster.leave_out_what_is_used(index);
        cluster
    }

    fn add(&mut self, item: &'a Item, tie: Tie) {
        self.members.entry(key(item)).or_insert((item, tie));
    }

    fn named_sign(&mut self, item: &Item) {
        self.is_named = true;
        let label = item.label();
        (self.signs).push(format!("{label} has the name that hypershift gives"));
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
        let (mut network, mut front) = (None, None);
        for group in places {
            let found =
                (named.iter()).filter_map(|(kind, name)| index.untagged(group, *kind, name));
            let zones = Vec::from_iter(self.name.iter().flat_map(|it| index.zones_of(group, it)));
            // Anyone may name a network after its group.
            let is_main = self.derived.first().is_some_and(|it| it == group);
            for item in found.chain(zones.iter().copied()) {
                self.add(item, Tie::Name);
                if matches!(item.kind, Type::Vnet | Type::Nsg) && !is_main {
                    network.get_or_insert(item);
                }
            }
            if index.front(group, infra_id).is_some() {
                front.get_or_insert(zones.first().copied());
            }
        }
        if let Some(item) = network {
            self.named_sign(item);
        }
        if let Some(zone) = front {
            let sign = "an untagged load balancer and public IP are both named after the infraID";
            self.signs.push(sign.to_owned());
            if let Some(zone) = zone.filter(|_| self.name != Some(infra_id)) {
                self.named_sign(zone);
            }
        }
    }

    fn add_group(&mut self, index: &Index<'a>, group: &'a Item) {
        let contents = index.within(&group.group);
        let is_anothers = |it: &&Item| {
            it.mark == Mark::LinkService || it.infra_id().is_some_and(|it| it != self.infra_id)
        };
        let anothers = contents.iter().find(is_anothers);
        let is_main = self.derived.first().is_some_and(|it| **it == *group.name);
        let is_member = |it: &Item| self.members.contains_key(&key(it));
        // `create cluster` puts the VNet in the main group if that is the customer's.
        let is_supplied = || {
            let is_stranger = |it: &Item| it.mark == Mark::None && !is_member(it);
            (contents.iter()).any(|it| it.kind == Type::Vnet && is_member(it))
                && contents.iter().skip(1).any(is_stranger)
        };
        let users = Vec::from_iter(index.users_of(group));
        if is_main && (anothers.is_some() || !users.is_empty() || is_supplied()) {
            return;
        }
        if !users.is_empty() {
            self.members.retain(|_, (it, _)| it.group != group.group);
            (self.in_use).extend(users.into_iter().map(|user| (&group.id, user)));
        } else if anothers.is_some() {
            self.obstacle = anothers;
        } else {
            self.own_groups.insert(&group.group);
            self.add(group, Tie::Name);
            for item in contents {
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

    fn note_tags(&mut self, tagged: &[&'a Item]) {
        let with = |mark| tagged.iter().filter(move |it| it.mark == mark);
        if let Some(worker) = with(Mark::Worker).min_by_key(|it| it.kind) {
            let label = worker.label();
            (self.signs).push(format!("{label} has Cluster API's ownership tag"));
        }
        if let Some(item) = with(Mark::OpenShiftGuest).next() {
            let label = item.label();
            (self.signs).push(format!("an OpenShift cluster tagged {label}"));
        }
        // Cluster API's own templates name machines after the cluster in the tag.
        let is_pools = |it: &&Item| {
            matches!(it.kind, Type::Vm | Type::Nic) && !it.name.starts_with(self.infra_id)
        };
        if stem(self.infra_id).is_some() && with(Mark::Worker).any(is_pools) {
            let sign = "the infraID has hypershift's form, and the machines are not named after it";
            self.signs.push(sign.to_owned());
        }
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
        let mut evidence = self.signs.clone();
        let is_hosted = is_recorded || evidence.len() >= 2;
        if is_recorded {
            evidence.insert(
                0,
                "the ledger has a HostedCluster of this infraID".to_owned(),
            );
        }
        match foreign {
            Some((_, sign)) if is_hosted && (is_recorded || self.is_named) => {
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
