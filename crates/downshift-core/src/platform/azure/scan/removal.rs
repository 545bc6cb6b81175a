//! The flags that make `destroy cluster azure` delete a finding, and nothing else.

use std::collections::{BTreeSet, HashSet};

use super::Scan;
use super::cluster::Cluster;
use super::marks::{Mark, Type};
use crate::aws::NO_NAMESPACE;
use crate::azure::{ArmId, serves, types};
use crate::model::{ClusterName, Identity};
use crate::scan::{Finding, Origin, Part, Removal, is_name};
use crate::text::count;

/// What a cluster's records add to its command.
#[derive(Default)]
pub(super) struct Dns<'a> {
    /// Its HostedCluster's, which `destroy` compares with external-dns's ownership records.
    namespace: Option<&'a str>,
    zones: BTreeSet<&'a ArmId>,
}

fn unseen(user: &Identity, id: &ArmId) -> String {
    let (user, id) = (&user.name, id.name());
    format!("{user} uses {id}, and destroy would not see that cluster from one context")
}

impl<'a> Scan<'a> {
    pub(super) fn add_records(
        &self,
        cluster: &Cluster<'a>,
        finding: &mut Finding,
        claimed: &mut HashSet<&'a ArmId>,
    ) -> Dns<'a> {
        let (infra_id, mut dns) = (cluster.infra_id, Dns::default());
        let name = cluster.name.unwrap_or(infra_id);
        let mut records = Vec::new();
        for record in self.records.written_by(infra_id) {
            let is_own = |id: &ArmId| cluster.members.values().any(|(it, _)| it.id == *id);
            let stays = match self.records.address_behind(record) {
                Some(address) if !is_own(address) => Some("it points at someone else's public IP"),
                // `destroy` deletes it before the address.
                Some(_) => None,
                None if record.ingress_of() != Some(name) || self.records.is_taken(name) => {
                    Some("its name does not prove it to be this cluster's; delete it by hand")
                }
                None => None,
            };
            records.push((*record, "the cluster's ingress wrote it", stays));
        }
        let recorded = self.known.record_of(infra_id);
        let is_right = |(namespace, _): &(&str, _)| {
            finding.origin == Origin::HyperShift
                && is_name(namespace)
                && recorded.is_none_or(|(_, it)| it.cluster.name.namespace == *namespace)
        };
        let published = self.records.published_for(name, infra_id);
        if let Some((namespace, published)) = published.filter(is_right) {
            let evidence = "external-dns wrote it for a control plane of the cluster's name";
            let free = published.into_iter().filter(|it| !claimed.contains(&it.id));
            records.extend(free.map(|it| (it, evidence, None)));
            dns.namespace = Some(namespace);
        }
        // `--dns-zone` would take a record that was moved, too.
        let is_moved = |zone: &ArmId| {
            (records.iter()).any(|(it, _, stays)| {
                it.zone == *zone && stays.is_some() && self.records.address_behind(it).is_some()
            })
        };
        for (record, evidence, stays) in &records {
            let shares_zone = is_moved(&record.zone).then_some(
                "its zone has a record of the cluster's that was moved; delete it by hand",
            );
            let stays = stays.or(shares_zone);
            dns.zones.extend(stays.is_none().then_some(&record.zone));
            claimed.insert(&record.id);
            finding.resources.push(Part {
                stays: stays.filter(|_| finding.origin == Origin::HyperShift),
                ..Part::new(record.id.clone(), evidence)
            });
        }
        dns
    }

    /// The group on which its ingress had a role. A wrong guess deletes nothing, since the
    /// assignment is named by a hash of the infraID and the group.
    fn dns_group(&self, cluster: &Cluster<'a>, dns: &Dns<'a>, context: usize) -> Option<&'a str> {
        let serves_it = |zone: &&ArmId| {
            let mut items = cluster.members.values();
            items.any(|(it, _)| it.kind == Type::Zone && serves(zone.name(), &it.name))
        };
        let zones = &self.listing.zones;
        let zone = (dns.zones.first().copied())
            .or_else(|| {
                zones
                    .iter()
                    .filter(serves_it)
                    .max_by_key(|it| it.name().len())
            })
            .or(zones.first())?;
        let group = self.index.group(&zone.group_name().to_lowercase())?;
        // Clusters share that assignment, and `destroy` asks only those of its own context.
        let mut users = self.index.users_of(group);
        (users.all(|(seen_in, _)| seen_in == Some(context))).then(|| group.id.name())
    }

    /// Why a command that is aimed at `home` is not safe.
    fn objection_to_home(
        &self,
        cluster: &Cluster<'a>,
        home: &str,
        context: usize,
    ) -> Option<String> {
        let group = self.index.group(&home.to_lowercase())?;
        // They may share its volumes, which name no cluster, and its role assignments.
        let users = Vec::from_iter(self.index.users_of(group));
        if let Some((_, user)) = users.iter().find(|(seen_in, _)| *seen_in != Some(context)) {
            return Some(unseen(user, &group.id));
        }
        // Unless it sees a neighbour there, `destroy` takes these for the cluster's.
        let stranger = cluster.mixed.get(&*group.group)?;
        let mut contents = self.index.within(&group.group).iter();
        let nameless =
            contents.find(|it| it.mark == Mark::Anonymous && !it.is_backup && !cluster.has(it))?;
        Some(format!(
            "{} also holds {stranger}, and destroy would take {} for this cluster's though it names none",
            group.label(),
            nameless.label()
        ))
    }

    /// Why the groups that `destroy` deletes by their name may not go.
    fn objection_to_groups(&self, cluster: &Cluster<'a>, context: usize) -> Option<String> {
        if let Some((group, stranger)) = cluster.mixed.iter().find(|(it, _)| !cluster.is_main(it)) {
            let group = self.spelling(group);
            return Some(format!(
                "destroy would delete group {group}, which holds {stranger}, and nothing shows that to be this cluster's"
            ));
        }
        if let Some(group) = cluster.own_groups.first().filter(|_| !cluster.is_name_sure) {
            let group = self.spelling(group);
            return Some(format!(
                "destroy would delete group {group}, which only its name ties to this cluster"
            ));
        }
        // No list says which identity has which client ID.
        let mut others =
            (cluster.own_groups.iter()).flat_map(|it| self.index.of_type(it, Type::Other));
        let identity = others.find(|it| it.id.is_a(types::IDENTITY))?;
        let mut clusters = self.known.present().iter();
        let (_, user) = clusters
            .find(|(seen_in, it)| *seen_in != Some(context) && it.location.azure.is_some())?;
        Some(format!(
            "{} may sign in as {}, which would go with its group, and destroy would not see that cluster from one context",
            user.name,
            identity.id.name()
        ))
    }

    /// Why no command is safe.
    fn objection(&self, cluster: &Cluster<'a>, homes: &[&str], context: usize) -> Option<String> {
        let groups = cluster.homes.iter().chain(&cluster.own_groups);
        let mut groups = groups.filter_map(|it| self.index.group(it));
        if let Some((group, manager)) = groups.find_map(|it| Some((it, it.managed_by.as_ref()?))) {
            return Some(format!("{} is managed by {manager}", group.label()));
        }
        if homes.is_empty() {
            return Some(
                "none of its groups shows by itself that the cluster lived there".to_owned(),
            );
        }
        let mut uses = cluster.in_use.iter();
        (uses.find(|(_, (seen_in, _))| *seen_in != Some(context)))
            .map(|(id, (_, user))| unseen(user, id))
            .or_else(|| self.objection_to_groups(cluster, context))
            .or_else(|| (homes.iter()).find_map(|it| self.objection_to_home(cluster, it, context)))
    }

    pub(super) fn suggest(&self, cluster: &Cluster<'a>, dns: &Dns<'a>, finding: &mut Finding) {
        let (infra_id, record) = (cluster.infra_id, self.known.record_of(cluster.infra_id));
        finding.context = record.map_or(0, |(context, _)| context);
        let main = &*cluster.derived[0];
        // The record says where the cluster lived, and `destroy` accepts no other group.
        let homes = match record.and_then(|(_, it)| it.cluster.location.azure.as_ref()) {
            Some(site) => vec![site.group.name()],
            None if cluster.homes.is_empty() => vec![main],
            None => Vec::from_iter(cluster.proven.iter().map(|it| self.spelling(it))),
        };
        if let Some(why) = self.objection(cluster, &homes, finding.context) {
            return finding.withhold(why);
        }
        if let Some((id, (_, user))) = cluster.in_use.first() {
            let (id, user) = (id.name(), &user.name);
            (finding.notes).push(format!(
                "{id} is left out, since HostedCluster {user} uses it."
            ));
        }
        // A namespace that nobody has keeps `destroy` away from a later cluster of the same name.
        let name = match record {
            Some((_, record)) => record.cluster.name.clone(),
            None => ClusterName::new(
                dns.namespace.unwrap_or(NO_NAMESPACE),
                cluster.name.unwrap_or(infra_id),
            ),
        };
        let dns_group = self.dns_group(cluster, dns, finding.context);
        if dns_group.is_none() {
            let note = "Its ingress's role assignment on the DNS group, if it has one, stays.";
            finding.notes.push(note.to_owned());
        }
        let (mut removals, mut by_consent) = (Vec::new(), 0);
        for home in homes {
            let folded = home.to_lowercase();
            let goes_whole = folded == main
                && (cluster.own_groups.contains(&*folded) || self.index.within(&folded).is_empty());
            let mut removal = Removal::new("azure", &name, infra_id);
            if !goes_whole {
                let data = self.note_shared_group(cluster, home, finding);
                by_consent += data;
                removal = (removal.with("--resource-group-name", home))
                    .switch("--preserve-resource-group", true)
                    .switch("--delete-guest-data", data > 0);
            }
            removal = removal.with("--dns-zone-rg-name", dns_group.unwrap_or(home));
            for zone in &dns.zones {
                let group = self.index.group(&zone.group_name().to_lowercase());
                let group = group.map_or(zone.group_name(), |it| it.id.name());
                removal = removal.with("--dns-zone", &format!("{group}/{}", zone.name()));
            }
            removals.push(removal);
        }
        finding.suggest(removals);
        finding.warn_of_data(by_consent);
    }

    /// Returns how many resources with data the command is to delete there.
    fn note_shared_group(&self, cluster: &Cluster<'a>, home: &str, finding: &mut Finding) -> usize {
        let folded = home.to_lowercase();
        finding.notes.push(match cluster.mixed.get(&*folded) {
            Some(stranger) => format!(
                "Group {home} holds {stranger}, which may not be this cluster's, so it stays, with all else that it holds."
            ),
            None => format!(
                "Group {home} is not this cluster's alone, so it stays, with all else that it holds."
            ),
        });
        let storage = [Type::Disk, Type::Storage, Type::Address];
        let nameless = (storage
            .iter()
            .flat_map(|it| self.index.of_type(&folded, *it)))
        .filter(|it| it.mark == Mark::Anonymous && it.managed_by.is_none());
        let nameless = nameless.count();
        if nameless > 0 {
            finding.notes.push(format!(
                "It holds {} that some guest made, with no cluster's name. destroy puts such resources in the ledger for you to judge, and exits 3.",
                count(nameless, "resource")
            ));
        }
        let members = cluster.members.values();
        (members.filter(|(it, _)| *it.group == folded && it.is_data && !it.is_backup)).count()
    }
}
