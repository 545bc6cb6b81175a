//! Ties each object above to its cluster. Few of the ties are owner references.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::layers::Home;
use super::names::{self, KLUSTERLET_PREFIX};
use super::part::{Detail, work_in};
use super::recreation::{instance_label, tracked_by};
use super::{Layers, Part, Tier};
use crate::model::{self, ClusterName, Identity, Inventory, Object, ObjectRef};
use crate::view;

/// More clusters than this under one key are a mistake in the input, and tying each would be quadratic.
const MOST_CLAIMANTS: usize = 16;

/// What is above one cluster.
#[derive(Debug, Clone, Default)]
pub struct Stack {
    parts: BTreeMap<ObjectRef, Arc<Part>>,
    /// The names that its ManagedCluster could have.
    pub keys: BTreeSet<String>,
    /// The parts that apply the HostedCluster.
    pub(super) owners: BTreeSet<ObjectRef>,
    /// Another cluster that the same ManagedCluster could stand for.
    pub(super) rival: Option<ClusterName>,
    pub(super) home: Option<Home>,
    /// The works that an AppliedManifestWork names, whichever cluster that was tied to.
    pub(super) applied: BTreeSet<ObjectRef>,
    /// Works and applied works, by the work's name.
    works: HashMap<(Tier, String), ObjectRef>,
}

impl Stack {
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub fn parts(&self) -> impl Iterator<Item = &Arc<Part>> {
        self.parts.values()
    }

    pub(super) fn get(&self, id: &ObjectRef) -> Option<&Arc<Part>> {
        self.parts.get(id)
    }

    pub(super) fn find(&self, tier: Tier, namespace: &str, name: &str) -> Option<&Arc<Part>> {
        self.get(&ObjectRef::named(tier.names().1, namespace, name))
    }

    pub(super) fn of(&self, tier: Tier) -> impl Iterator<Item = &Arc<Part>> {
        let onwards = self.parts.range(ObjectRef::named(tier.names().1, "", "")..);
        let parts = onwards.map(|(_, part)| part);
        parts.take_while(move |it| it.tier == tier)
    }

    pub(super) fn managed_cluster(&self) -> Option<&Arc<Part>> {
        self.of(Tier::ManagedCluster).next()
    }

    pub(super) fn named_work(&self, tier: Tier, name: &str) -> Option<&Arc<Part>> {
        self.get(self.works.get(&(tier, name.to_owned()))?)
    }

    pub(super) fn work_of(&self, applied: &Part) -> Option<&Arc<Part>> {
        let work = self.named_work(Tier::Work, &applied.work);
        work.filter(|it| it.applier.as_ref() != Some(&applied.id.name) && !applied.delivers_works())
    }

    pub(super) fn applier_of(&self, part: &Part) -> Option<&Arc<Part>> {
        self.find(Tier::AppliedWork, "", part.applier.as_ref()?)
    }

    /// Whether a work is for the guest's own agent, and not for the management cluster's.
    pub(super) fn is_in_guest(&self, part: &Part) -> bool {
        part.tier == Tier::Work && self.keys.contains(&part.id.namespace)
    }

    fn add(&mut self, part: &Arc<Part>) {
        if !part.work.is_empty() && !part.delivers_works() && !self.is_in_guest(part) {
            (self.works).insert((part.tier, part.work.clone()), part.id.clone());
        }
        self.parts.insert(part.id.clone(), part.clone());
    }

    /// Whether SREs could know the cluster by `word`, going by what is above it.
    pub fn answers_to(&self, word: &str) -> bool {
        let names_it = |it: &Arc<Part>| {
            let own = (it.tier != Tier::AddOn).then_some(&it.id.name);
            let mut names = it.keys.iter().chain(&it.alias).chain(own);
            names.any(|it| it.eq_ignore_ascii_case(word))
                || it.is_for_namespaces() && it.namespaces().any(|it| it == word)
        };
        self.parts().any(names_it)
    }
}

#[derive(Debug, Default)]
pub struct Stacks {
    stacks: BTreeMap<ClusterName, Stack>,
    /// The clusters that nothing else tells of. A namespace that is not known is empty.
    pub leftovers: Vec<Identity>,
    none: Stack,
}

impl Stacks {
    /// `remembered` are clusters that may have gone, each with the [keys](Stack::keys) that it had.
    pub fn new(
        layers: &Layers,
        inventory: &Inventory,
        remembered: &[(&Identity, &BTreeSet<String>)],
    ) -> Self {
        if layers.is_empty() {
            return Self::default();
        }
        let mut sorter = Sorter {
            layers,
            inventory,
            home: layers.home(),
            found: Self::default(),
            claims: HashMap::new(),
            strangers: HashSet::new(),
        };
        for cluster in view::clusters(inventory) {
            sorter.enrol(&cluster, &BTreeSet::new());
        }
        for (cluster, keys) in remembered {
            let present = inventory.hosted_cluster(&cluster.name);
            if present.is_none_or(|it| Some(&it.uid) == cluster.uid.as_ref()) {
                sorter.enrol(cluster, keys);
            }
        }
        let works = || layers.of(Tier::Work).chain(layers.of(Tier::AppliedWork));
        works().for_each(|it| sorter.tie_owner(it));
        works().for_each(|it| sorter.name_by_namespaces(it));
        for part in Tier::LISTED.into_iter().flat_map(|it| layers.of(it)) {
            match part.tier {
                Tier::Application => sorter.tie_application(part),
                _ => sorter.tie(part),
            }
        }
        sorter.found.note_applied(layers);
        sorter.found
    }

    fn note_applied(&mut self, layers: &Layers) {
        let mut by_work = HashMap::<_, Vec<_>>::new();
        for applied in layers.of(Tier::AppliedWork) {
            (by_work.entry(&applied.work).or_default()).push(&applied.id.name);
        }
        let is_applied = |work: &&Arc<Part>| {
            let mut applied = by_work.get(&work.work).into_iter().flatten();
            applied.any(|it| work.applier.as_ref() != Some(*it))
        };
        for stack in self.stacks.values_mut() {
            let works = stack.of(Tier::Work).filter(is_applied);
            stack.applied = works.map(|it| it.id.clone()).collect();
        }
    }

    pub fn of(&self, cluster: &ClusterName) -> &Stack {
        self.stacks.get(cluster).unwrap_or(&self.none)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Clue {
    Key(String),
    /// By the work's name.
    OwningWork(String),
    Work(String),
    Applier(String),
    Application(String),
}

struct Sorter<'a> {
    layers: &'a Layers,
    inventory: &'a Inventory,
    home: Option<Home>,
    found: Stacks,
    claims: HashMap<Clue, Vec<ClusterName>>,
    /// ManagedClusters that are no cluster of ours, whatever their name.
    strangers: HashSet<&'a str>,
}

fn keys_of(cluster: &Identity, object: Option<&Object>) -> Vec<String> {
    let ClusterName { namespace, name } = &cluster.name;
    let annotated = object.and_then(|it| it.annotation(model::names::MANAGED_CLUSTER_NAME));
    let keys = [
        annotated.filter(|it| !it.is_empty()).or(Some(name)),
        object.and_then(|it| it.label(names::SERVICE_ID)),
        (namespace.rsplit('-').next()).filter(|it| names::is_service_id(it)),
        Some(&cluster.infra_id),
    ];
    let keys = keys.into_iter().flatten().filter(|it| !it.is_empty());
    keys.map(str::to_owned).collect()
}

impl<'a> Sorter<'a> {
    fn stack(&mut self, cluster: &ClusterName) -> &mut Stack {
        let new = || Stack {
            home: self.home.clone(),
            ..Stack::default()
        };
        self.found.stacks.entry(cluster.clone()).or_insert_with(new)
    }

    fn claim(&mut self, clue: Clue, cluster: &ClusterName) {
        if let Clue::Key(key) = &clue {
            self.stack(cluster).keys.insert(key.clone());
        }
        let claimants = self.claims.entry(clue).or_default();
        if claimants.len() < MOST_CLAIMANTS && !claimants.contains(cluster) {
            claimants.push(cluster.clone());
        }
    }

    fn claimants(&self, clues: impl IntoIterator<Item = Clue>) -> BTreeSet<ClusterName> {
        let claimed = clues.into_iter().filter_map(|it| self.claims.get(&it));
        claimed.flatten().cloned().collect()
    }

    fn enrol(&mut self, cluster: &Identity, keys: &BTreeSet<String>) {
        let name = &cluster.name;
        let object = self.inventory.hosted_cluster(name).map(AsRef::as_ref);
        for key in keys_of(cluster, object)
            .into_iter()
            .chain(keys.iter().cloned())
        {
            self.claim(Clue::Key(key), name);
        }
        let Some(object) = object else { return };
        for owner in object.owners.iter() {
            if owner.kind == "AppliedManifestWork" {
                self.claim(Clue::OwningWork(work_in(&owner.name).to_owned()), name);
            }
        }
        if let Some(application) = tracked_by(object) {
            self.claim(Clue::Application(application.to_owned()), name);
        }
    }

    /// Whether it is known to be for another of the hub's hosting clusters.
    fn is_elsewhere(&self, part: &Part) -> bool {
        let home = self.home.as_ref().filter(|it| it.is_shown);
        let places = home.zip(part.hosting.as_ref());
        !self.layers.is_dump() && places.is_some_and(|(home, place)| home.name != *place)
    }

    /// Whether the cluster of a part would be here, if it existed.
    fn is_here(&self, part: &Part) -> bool {
        let home = self.home.as_ref().map(|it| &it.name);
        self.layers.is_dump()
            || !part.tier.is_on_hub()
            || home.is_some() && home == part.hosting.as_ref()
    }

    fn discover(&mut self, name: &ClusterName, part: &Part) {
        if !self.found.stacks.contains_key(name) {
            self.found.leftovers.push(Identity::named(name.clone()));
            self.stack(name);
            if !name.namespace.is_empty() {
                self.enrol(&Identity::named(name.clone()), &BTreeSet::new());
            }
        }
        self.learn_keys(name, part);
    }

    fn learn_keys(&mut self, name: &ClusterName, part: &Part) {
        for key in &part.keys {
            self.claim(Clue::Key(key.clone()), name);
        }
    }

    /// A work that applies a HostedCluster gives its name, and its id for the other works.
    fn tie_owner(&mut self, work: &Arc<Part>) {
        if self.is_elsewhere(work) || work.delivers_works() {
            return;
        }
        let mut owned = self.claimants([Clue::OwningWork(work.work.clone())]);
        let is_known = |it: &ClusterName| self.found.stacks.contains_key(it) || self.is_here(work);
        owned.extend(work.clusters().filter(is_known));
        let is_alone = owned.len() == 1;
        for name in owned.iter().take(MOST_CLAIMANTS) {
            if is_alone || !self.found.stacks.contains_key(name) {
                self.discover(name, work);
            }
            self.claim(Clue::OwningWork(work.work.clone()), name);
            let stack = self.stack(name);
            stack.add(work);
            stack.owners.insert(work.id.clone());
        }
    }

    /// A service's namespaces are `NAMESPACE` and `NAMESPACE-NAME`.
    fn name_by_namespaces(&mut self, work: &Part) {
        let is_new = self.claimants(Self::clues(work)).is_empty();
        if !work.is_for_namespaces() || !is_new || !self.is_here(work) {
            return;
        }
        let shortest = work.namespaces().min_by_key(|it| it.len());
        let name = work.namespaces().find_map(|it| {
            let name = it.strip_prefix(shortest?)?.strip_prefix('-')?;
            Some(ClusterName::new(shortest?, name))
        });
        if let Some(name) = name {
            self.discover(&name, work);
            self.claim(Clue::Work(work.work.clone()), &name);
        }
    }

    fn clues(part: &Part) -> Vec<Clue> {
        let mut clues = Vec::from_iter(part.keys.iter().cloned().map(Clue::Key));
        if !part.work.is_empty() {
            let work = || part.work.clone();
            clues.extend([Clue::OwningWork(work()), Clue::Work(work())]);
        }
        if part.tier == Tier::AppliedWork {
            clues.push(Clue::Applier(part.id.name.clone()));
            let works = part.targets.iter();
            let works = works.filter_map(|it| it.name_if("ManifestWork"));
            clues.extend(works.map(|it| Clue::Work(it.to_owned())));
        }
        clues
    }

    fn tie(&mut self, part: &'a Arc<Part>) {
        let is_another_kind = matches!(
            part.detail,
            Detail::ManagedCluster { is_the_hub, is_standalone } if is_the_hub || is_standalone
        );
        if part.tier == Tier::ManagedCluster && (is_another_kind || self.is_elsewhere(part)) {
            self.strangers.insert(&part.id.name);
            return;
        }
        let namespace = &part.id.namespace;
        let is_home = self.home.as_ref().is_some_and(|it| it.name == *namespace);
        let is_strangers = self.strangers.contains(&**namespace);
        if part.tier == Tier::Work && !is_home && !is_strangers && !part.is_hosted {
            let guests = self.claimants([Clue::Key(namespace.clone())]);
            if !guests.is_empty() {
                return self.share(part, guests);
            }
        }
        if self.is_elsewhere(part) || part.tier == Tier::AddOn && is_strangers {
            return;
        }
        let mut clusters = self.claimants(Self::clues(part));
        let is_telling = (part.is_hosted || part.is_hypershifts) && self.is_here(part);
        let unnumbered = part.work.strip_suffix(names::NAMESPACES_WORK);
        let key = part.keys.first().map(String::as_str).or(unnumbered);
        if let Some(key) = key.filter(|_| clusters.is_empty() && is_telling) {
            let name = ClusterName::new("", key);
            self.discover(&name, part);
            clusters.insert(name);
        }
        for name in &clusters {
            if part.tier == Tier::ManagedCluster {
                self.learn_keys(name, part);
            }
            if part.tier == Tier::Work {
                self.claim(Clue::Work(part.work.clone()), name);
            }
            if let Some(applier) = &part.applier {
                self.claim(Clue::Applier(applier.clone()), name);
            }
        }
        self.share(part, clusters);
    }

    /// HostedClusters of one name in two namespaces have one ManagedCluster's name. A deletion
    /// above is then shown on those that are deleting, and nothing is done for any.
    fn share(&mut self, part: &Arc<Part>, clusters: BTreeSet<ClusterName>) {
        let inventory = self.inventory;
        let keep = |all: BTreeSet<ClusterName>, is_likelier: fn(&Object) -> bool| {
            let is_kept = |it: &&ClusterName| {
                let object = inventory.hosted_cluster(it);
                object.is_some_and(|it| is_likelier(it))
            };
            let likelier = BTreeSet::from_iter(all.iter().filter(is_kept).cloned());
            if likelier.is_empty() { all } else { likelier }
        };
        let rivals = keep(clusters, |_| true);
        for name in keep(rivals.clone(), Object::is_deleting) {
            let stack = self.stack(&name);
            stack.add(part);
            let rival = rivals.iter().find(|it| **it != name);
            stack.rival = stack.rival.take().or(rival.cloned());
        }
    }

    /// Argo CD may deploy the same names to several clusters, so a listing alone counts only for its own.
    fn tie_application(&mut self, part: &Arc<Part>) {
        let ObjectRef {
            namespace, name, ..
        } = &part.id;
        let names = [name.clone(), format!("{namespace}_{name}")];
        let is_local = matches!(part.detail, Detail::Application { is_local: true, .. });
        let is_here = self.layers.is_dump() || is_local && self.layers.hub.is_none();
        let is_its = |cluster: &ClusterName| match self.inventory.hosted_cluster(cluster) {
            Some(object) if tracked_by(object).is_some() => false,
            Some(object) => {
                is_here || instance_label(object).is_some_and(|it| names.iter().any(|n| n == it))
            }
            None => is_here,
        };
        let mut owned = BTreeSet::from_iter(part.clusters().filter(is_its));
        owned.extend(self.claimants(names.clone().map(Clue::Application)));
        for name in owned {
            self.discover(&name, part);
            let stack = self.stack(&name);
            stack.add(part);
            stack.owners.insert(part.id.clone());
        }
    }
}

/// The namespace of a hosted cluster's agents, and of its add-ons' hooks.
pub(super) fn agents_namespace(key: &str) -> String {
    format!("{KLUSTERLET_PREFIX}{key}")
}
