//! The fleet: copies of one cluster of production shape, as it was when live and once stuck.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use downshift_lab::{Cluster, ClusterSpec, Incident, Kind, Object, Request, Scene, Snapshot};
use serde_json::Value;

use super::reads;

const STUCK_FOR: Duration = Duration::from_mins(50);
/// The kinds of which a thinned control plane lacks objects.
pub const THINNED: [Kind; 6] = [
    Kind::POD,
    Kind::DEPLOYMENT,
    Kind::REPLICA_SET,
    Kind::STATEFUL_SET,
    Kind::SECRET,
    Kind::CONFIG_MAP,
];

pub struct Estate<'a> {
    scene: &'a Scene,
    started: Instant,
    whole: Snapshot,
    thin: Snapshot,
    gated: Snapshot,
    named: usize,
    /// Every stuck cluster that has had a cloud, gone or not.
    pub stuck: Vec<Cluster>,
    /// The names of the copies that have no cloud.
    pub inert: Vec<String>,
    thin_namespaces: BTreeSet<String>,
}

impl<'a> Estate<'a> {
    /// It starts with one stuck cluster.
    pub fn new(scene: &'a Scene, machines: usize) -> Self {
        let started = Instant::now();
        eprintln!("lab: creating a control plane of production shape");
        let specimen = scene.create(ClusterSpec::new("specimen").production());
        let whole = specimen.snapshot().with_machines(machines);
        specimen.suffer(Incident::VaultDeleted);
        specimen.delete();
        specimen.let_pass(STUCK_FOR);
        Self {
            scene,
            started,
            thin: whole.thinned(),
            whole,
            gated: specimen.snapshot(),
            named: 0,
            stuck: vec![specimen],
            inert: Vec::new(),
            thin_namespaces: BTreeSet::new(),
        }
    }

    pub fn say(&self, step: &str) {
        eprintln!("lab: {:3} s: {step}", self.started.elapsed().as_secs());
    }

    /// Prints what a whole cluster has, and what a thinned one keeps.
    pub fn describe(&self) {
        println!("| A live cluster's objects, as JSON | Whole | Thinned |\n|---|--:|--:|");
        let custom = [
            Kind::HOSTED_CLUSTER,
            Kind::HOSTED_CONTROL_PLANE,
            Kind::NODE_POOL,
            Kind::MACHINE,
            Kind::AZURE_MACHINE,
        ];
        for kind in custom.into_iter().chain(THINNED) {
            let [whole, thin] = [&self.whole, &self.thin].map(|it| {
                let bytes: usize = it.all_of(kind).map(|it| it.to_string().len()).sum();
                format!("{}; {} KB", it.all_of(kind).count(), bytes / 1000)
            });
            println!("| {} | {whole} | {thin} |", kind.kind);
        }
        println!("\nThe clusters are copies of one, so they compress better than real ones.\n");
    }

    /// Such as "500 clusters (27 stuck, 473 thinned)".
    pub fn title(&self, stuck: usize) -> String {
        let alive = self.stuck.iter().filter(|it| !it.is_gone()).count();
        let (all, thin) = (alive + self.inert.len(), self.thin_namespaces.len());
        format!("{all} clusters ({stuck} stuck, {thin} thinned)")
    }

    fn names(&mut self, count: usize, what: &str) -> Vec<String> {
        if count > 0 {
            self.say(&format!("adding {count} {what} clusters"));
        }
        let first = self.named;
        self.named += count;
        Vec::from_iter((first..self.named).map(|index| format!("{what}-{index:04}")))
    }

    /// Whole ones, each with its cloud. This leaves the controller manager stopped.
    pub fn add_stuck(&mut self, count: usize) -> Vec<Cluster> {
        let specs = self.names(count, "stuck").into_iter().map(|name| {
            let spec = ClusterSpec::new(name).production().age(STUCK_FOR);
            (&self.gated, spec.incident(Incident::VaultDeleted))
        });
        self.scene.stop_controller_manager();
        let added = self.scene.restore_all(specs);
        self.stuck.extend(added.iter().cloned());
        added
    }

    /// Whole ones that are only to be looked at.
    pub fn add_inert_stuck(&mut self, count: usize) {
        let names = self.names(count, "stuck");
        self.scene.copy(&self.gated, &names);
        self.inert.extend(names);
    }

    pub fn add_whole(&mut self, count: usize) -> Vec<String> {
        let names = self.names(count, "whole");
        self.scene.copy(&self.whole, &names);
        self.inert.extend(names.iter().cloned());
        names
    }

    pub fn add_thin(&mut self, count: usize) {
        let names = self.names(count, "thinned");
        self.scene.copy(&self.thin, &names);
        let homes = Vec::from_iter(names.iter().map(|name| self.home_of(name)));
        self.thin_namespaces.extend(homes);
        self.inert.extend(names);
    }

    pub fn home_of(&self, name: &str) -> String {
        downshift_lab::names::control_plane_namespace(self.scene.namespace(), name)
    }

    /// How many objects these requests would have brought from each thinned control plane, were it
    /// whole. They are replayed on the whole one named `model`.
    pub fn left_out(&self, requests: &[Request], model: &str) -> usize {
        let home = self.home_of(model);
        let reaches = |it: &&Request| {
            reads::is_read(it)
                && (it.namespace.is_empty() || self.thin_namespaces.contains(&it.namespace))
        };
        let asked = requests.iter().filter(reaches).filter_map(|request| {
            let kind = reads::kind(request).filter(|it| THINNED.contains(it))?;
            Some((kind, reads::selectors(request)))
        });
        let mut missing = BTreeSet::new();
        for (kind, selectors) in BTreeSet::from_iter(asked) {
            let group = match kind.group {
                "" => "api".to_owned(),
                group => format!("apis/{group}"),
            };
            let path = format!("/{group}/v1/namespaces/{home}/{}?{selectors}", kind.plural);
            let answer = self.scene.administrator().arg(path).run("get --raw");
            let is_kept = |it: &Value| self.thin.all_of(kind).any(|own| own.name() == it.name());
            let list = answer.assert_code(0).json();
            let lacking = list.items("/items").iter().filter(|it| !is_kept(it));
            missing.extend(lacking.map(|it| (kind, it.name().to_owned())));
        }
        missing.len()
    }
}
