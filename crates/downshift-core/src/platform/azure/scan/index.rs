//! A subscription's items, for finding them by name, and the names that `create cluster` derives.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::marks::{Item, Mark, Type, short_id};
use crate::azure::ArmId;
use crate::model::Identity;
use crate::scan::{Known, is_generated};

/// A cluster that exists, with the context in which a `destroy` would see it.
pub(super) type User<'a> = (Option<usize>, &'a Identity);

pub(super) struct Index<'a> {
    /// In the order of [`key`].
    items: &'a [Item],
    /// Disks, by the short id of their VM.
    attached: HashMap<&'a str, Vec<&'a Item>>,
    /// By each group that their specs refer to.
    users: HashMap<ArmId, Vec<User<'a>>>,
    partly_read: &'a HashSet<Box<str>>,
}

pub(super) fn key(item: &Item) -> (&str, Type, &str) {
    (&item.group, item.kind, &item.name)
}

/// What points to one infraID.
#[derive(Default)]
pub(super) struct Lead<'a> {
    pub tagged: Vec<&'a Item>,
    pub name: Option<&'a str>,
    /// The groups in which something has a name derived from the cluster's.
    pub groups: BTreeSet<&'a str>,
}

/// Each way to read `NAME-REST`.
fn splits(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let all = text.match_indices('-');
    all.map(|(at, _)| (&text[..at], &text[at + 1..]))
        .filter(|(name, rest)| !name.is_empty() && !rest.is_empty())
}

impl<'a> Index<'a> {
    pub fn new(items: &'a [Item], partly_read: &'a HashSet<Box<str>>, known: &Known<'a>) -> Self {
        let (mut attached, mut users) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for disk in items.iter().filter(|it| it.kind == Type::Disk) {
            if let Some(vm) = &disk.managed_by {
                attached.entry(&**vm).or_default().push(disk);
            }
        }
        for user in known.present() {
            let sites = user.1.location.azure.iter();
            let used = sites.flat_map(|it| it.network.iter().chain(&it.zones).chain([&it.group]));
            for group in BTreeSet::from_iter(used.map(ArmId::group_id)) {
                users.entry(group).or_default().push(*user);
            }
        }
        Self {
            items,
            attached,
            users,
            partly_read,
        }
    }

    fn range<K: Ord>(&self, wanted: K, of: impl Fn(&'a Item) -> K) -> &'a [Item] {
        let items = self.items;
        // Unlike `partition_point`, this lends each item for long enough to borrow a key from it.
        let at = |is_before: &dyn Fn(K) -> bool| {
            let order = |it: &'a Item| match is_before(of(it)) {
                true => std::cmp::Ordering::Less,
                false => std::cmp::Ordering::Greater,
            };
            items.binary_search_by(order).unwrap_or_else(|at| at)
        };
        &items[at(&|it| it < wanted)..at(&|it| it <= wanted)]
    }

    /// The group itself, if it was listed, and all that it holds.
    pub fn within(&self, group: &str) -> &'a [Item] {
        self.range(group, |it| &*it.group)
    }

    pub fn is_partly_read(&self, group: &str) -> bool {
        self.partly_read.contains(group)
    }

    pub fn of_type(&self, group: &str, kind: Type) -> &'a [Item] {
        self.range((group, kind), |it| (&*it.group, it.kind))
    }

    pub fn group(&self, name: &str) -> Option<&'a Item> {
        self.of_type(name, Type::Group).first()
    }

    /// `create cluster` tags nothing, so whatever has a cluster's tag is not its work.
    pub fn untagged(&self, group: &str, kind: Type, name: &str) -> Option<&'a Item> {
        let items = self.of_type(group, kind);
        let at = items.binary_search_by(|it| (*it.name).cmp(name)).ok()?;
        Some(&items[at]).filter(|it| it.mark == Mark::None)
    }

    pub fn disks_of(&self, vm: &Item) -> &[&'a Item] {
        let disks = self.attached.get(&*short_id(vm.id.as_str()));
        disks.map_or(&[], Vec::as_slice)
    }

    /// The clusters that would lose something with `item`.
    pub fn users_of(&self, item: &Item) -> impl Iterator<Item = User<'a>> {
        let near = self.users.get(&item.id.group_id()).into_iter().flatten();
        let needs = |(_, it): &User| (it.location.azure.iter()).any(|it| it.depends_on(&item.id));
        near.copied().filter(needs)
    }

    /// The private zones in `group` that have the cluster's name.
    pub fn zones_of(&self, group: &str, name: &str) -> impl Iterator<Item = &'a Item> {
        self.of_type(group, Type::Zone).iter().filter(move |zone| {
            let rest = zone.name.strip_prefix(name).unwrap_or_default();
            rest.starts_with('.') || rest.starts_with("-azurecluster.")
        })
    }

    /// The load balancer and the address that both have the infraID for a name.
    pub fn front(&self, group: &str, infra_id: &str) -> Option<[&'a Item; 2]> {
        let [balancer, address] =
            [Type::Balancer, Type::Address].map(|kind| self.untagged(group, kind, infra_id));
        Some([balancer?, address?])
    }

    /// The name and the infraID from which an item's name derives. `rg-prod` has the same form, so
    /// something else must agree. `is_tagged` asks about the item's own group.
    fn derivation(
        &self,
        item: &'a Item,
        is_tagged: impl Fn(&str) -> bool,
    ) -> Option<(&'a str, &'a str)> {
        let has_zone = |name| self.zones_of(&item.group, name).next().is_some();
        let agrees = |&(name, infra_id): &(&'a str, &'a str)| {
            is_generated(name, infra_id) || (is_tagged(infra_id) && has_zone(name))
        };
        let in_network = |text: &'a str, infix: &str| {
            let is_at_home = |(name, id): &(_, _)| *item.group == format!("{name}-{infix}-{id}");
            splits(text).find(|it| is_at_home(it) || agrees(it))
        };
        match item.kind {
            _ if item.mark != Mark::None => None,
            Type::Group => splits(&item.name)
                .flat_map(|(name, rest)| {
                    let ids = ["", "vnet-", "nsg-"].map(|infix| rest.strip_prefix(infix));
                    ids.into_iter().flatten().map(move |id| (name, id))
                })
                .find(agrees),
            Type::Vnet => in_network(&item.name, "vnet"),
            Type::Nsg => in_network(item.name.strip_suffix("-nsg")?, "nsg"),
            Type::Balancer => {
                self.front(&item.group, &item.name)?;
                let zones = self.of_type(&item.group, Type::Zone).iter();
                let names = zones.filter_map(|it| it.name.split('.').next());
                (names.map(|name| (name, &*item.name)))
                    .find(|(name, id)| name != id && is_generated(name, id))
            }
            _ => None,
        }
    }

    /// By infraID, or by the node resource group of an AKS cluster.
    pub fn leads(&self) -> BTreeMap<&'a str, Lead<'a>> {
        let mut leads = BTreeMap::<_, Lead>::new();
        for group in self.items.chunk_by(|a, b| a.group == b.group) {
            let aks = group.first().filter(|it| it.mark == Mark::Aks);
            for item in group.iter().filter(|it| it.mark != Mark::LinkService) {
                if let Some(owner) = aks.unwrap_or(item).infra_id() {
                    leads.entry(owner).or_default().tagged.push(item);
                }
            }
        }
        let owners = self
            .items
            .iter()
            .filter_map(|it| Some((&*it.group, it.infra_id()?)));
        let owners = HashSet::<_>::from_iter(owners);
        for item in self.items {
            let is_tagged = |id: &str| owners.contains(&(&*item.group, id));
            if let Some((name, infra_id)) = self.derivation(item, is_tagged) {
                let lead = leads.entry(infra_id).or_default();
                if *lead.name.get_or_insert(name) == name {
                    lead.groups.insert(&item.group);
                }
            }
        }
        leads
    }
}
