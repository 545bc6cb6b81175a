//! What shows, group by group, that a cluster was HyperShift's.
//!
//! A company's naming scheme can give several of the derived names at once, so together they are one
//! sign. A tenant can tag what it makes in any group, so a tag is a sign only in the group that has it.

use std::collections::BTreeMap;

use super::cluster::{Cluster, Tie};
use super::index::Index;
use super::marks::{Item, Mark, Type};
use crate::scan::{is_generated, stem};

/// Any one sign could be chance.
pub(super) const ENOUGH: usize = 2;

#[derive(Default)]
pub(super) struct Signs {
    pub words: Vec<String>,
    /// Whether one is a name derived from the cluster's name, and not from its infraID alone.
    pub shows_name: bool,
}

impl<'a> Cluster<'a> {
    /// What has a derived name in `group`, and whether the cluster's name is part of it.
    fn names_in(&self, index: &Index<'a>, group: &'a str) -> Vec<(String, bool)> {
        let named = |it: &Item| {
            (
                format!("{} has the name that hypershift gives", it.label()),
                true,
            )
        };
        let own = index.group(group).filter(|it| it.mark == Mark::None);
        let own = own.filter(|_| self.derived.iter().any(|it| it == group));
        let by_name = |kinds: &'static [Type]| {
            let mut members = self.members_in(group);
            members.find(|(it, tie)| *tie == Tie::Name && kinds.contains(&it.kind))
        };
        // Anyone may name a network after its group.
        let network = by_name(&[Type::Vnet, Type::Nsg]).filter(|_| !self.is_main(group));
        let mut names = Vec::from_iter(network.map(|(it, _)| it).into_iter().chain(own).map(named));
        if index.front(group, self.infra_id).is_some() {
            let words = "an untagged load balancer and public IP are both named after the infraID";
            names.push((words.to_owned(), false));
            let zone = by_name(&[Type::Zone]).filter(|_| self.name != Some(self.infra_id));
            names.extend(zone.map(|(it, _)| named(it)));
        }
        names
    }

    fn tags_in(&self, group: &'a str) -> Vec<String> {
        let with = |mark| {
            let tagged = self.members_in(group).filter(|(_, tie)| *tie == Tie::Tag);
            tagged.map(|(it, _)| it).filter(move |it| it.mark == mark)
        };
        // A Service or a StorageClass can put Cluster API's tag on an address or a disk.
        let is_machines = |it: &&Item| matches!(it.kind, Type::Vm | Type::Nic | Type::Set);
        let mut words = Vec::new();
        if let Some(worker) = with(Mark::Worker).find(is_machines) {
            words.push(format!(
                "{} has Cluster API's ownership tag",
                worker.label()
            ));
        }
        if let Some(item) = with(Mark::OpenShiftGuest).next() {
            words.push(format!("an OpenShift cluster tagged {}", item.label()));
        }
        // Cluster API's own templates name machines after the cluster in the tag.
        let is_pools = |it: &Item| {
            matches!(it.kind, Type::Vm | Type::Nic) && !it.name.starts_with(self.infra_id)
        };
        if stem(self.infra_id).is_some() && with(Mark::Worker).any(is_pools) {
            let sign = "the infraID has hypershift's form, and the machines are not named after it";
            words.push(sign.to_owned());
        }
        words
    }

    pub(super) fn signs(
        &self,
        index: &Index<'a>,
        places: impl Iterator<Item = &'a str>,
    ) -> BTreeMap<&'a str, Signs> {
        let names = Vec::from_iter(places.map(|it| (it, self.names_in(index, it))));
        // `shop-stage` has the form too, so it counts only if several names repeat it.
        let is_random = |name| name != self.infra_id && is_generated(name, self.infra_id);
        let is_repeated = self.name.is_some_and(is_random)
            && names.iter().map(|(_, it)| it.len()).sum::<usize>() >= 2;
        let of_group = |(group, names): (&'a str, Vec<(String, bool)>)| {
            let shows_name = names.iter().any(|(_, shows)| *shows);
            let mut words = Vec::from_iter(names.into_iter().next().map(|(words, _)| words));
            if is_repeated && !words.is_empty() {
                let sign = "several names have an infraID of the form that hypershift generates";
                words.push(sign.to_owned());
            }
            words.extend(self.tags_in(group));
            (group, Signs { words, shows_name })
        };
        names.into_iter().map(of_group).collect()
    }
}
