//! What a path inside a dump says about its file, before the file is opened.

use downshift_core::model::names::WORKLOADS;
use downshift_core::model::{KINDS, Kind, Layer};

/// Where one kind's objects are filed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shelf {
    /// Empty for Namespaces themselves.
    pub namespace: String,
    pub kind: &'static Kind,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Place {
    /// Cannot matter, and neither can anything below it.
    Ignored,
    /// A directory to look into.
    Directory,
    Timestamp,
    /// `hypershift-dump.tar.gz`: the entries beside it, once more.
    Archive,
    /// A namespace's logs, filed as only `hypershift dump` files them.
    Logs(String),
    /// One object of a kind that takes part in deletion.
    One(Shelf),
    /// Every object on the shelf.
    List(Shelf),
    /// Objects that matter only while a finalizer holds them.
    Bystanders,
    /// YAML or JSON outside the layout of `oc adm inspect`.
    Loose,
}

/// A path inside a dump, split where the layout of `oc adm inspect` begins.
pub struct DumpPath<'a> {
    parts: Vec<&'a str>,
    root_length: usize,
    is_directory: bool,
}

pub fn is_guest_tree(directory: &str) -> bool {
    directory.starts_with("hostedcluster-")
}

fn stem(file: &str) -> Option<&str> {
    let (stem, extension) = file.rsplit_once('.')?;
    let is = |known: &&str| extension.eq_ignore_ascii_case(known);
    ["yaml", "yml", "json"].iter().any(is).then_some(stem)
}

fn shelf(namespace: &str, group: &str, plural: &str) -> Option<Shelf> {
    let group = if group == "core" { "" } else { group };
    let singular = plural.strip_suffix('s')?;
    let is_it = |kind: &&Kind| kind.group == group && kind.name.eq_ignore_ascii_case(singular);
    Some(Shelf {
        namespace: namespace.to_owned(),
        kind: KINDS.iter().find(is_it)?,
    })
}

fn one(shelf: Option<Shelf>, name: &str) -> Place {
    let is_controller = || WORKLOADS.iter().any(|known| name.starts_with(known.name));
    shelf
        .filter(|shelf| {
            !matches!(shelf.kind.layer, Layer::Deployment | Layer::Pod) || is_controller()
        })
        .map_or(Place::Bystanders, Place::One)
}

impl<'a> DumpPath<'a> {
    pub fn new(path: &'a str, is_directory: bool) -> Self {
        let parts = path.split(['/', '\\']);
        let parts: Vec<_> = parts.filter(|part| !matches!(*part, "" | ".")).collect();
        let directories = parts.len().saturating_sub(usize::from(!is_directory));
        let start = parts[..directories]
            .iter()
            .position(|part| matches!(*part, "namespaces" | "cluster-scoped-resources"));
        Self {
            root_length: start.unwrap_or(directories),
            parts,
            is_directory,
        }
    }

    /// The directory that holds the layout. A must-gather has one for each of its images.
    pub fn root(&self) -> String {
        self.parts[..self.root_length].join("/")
    }

    /// Whether the topmost directory is named like a guest's tree. It may instead be what
    /// somebody called the whole dump.
    pub fn may_be_guest(&self) -> bool {
        self.root_length > 0 && is_guest_tree(self.parts[0])
    }

    pub fn place(&self) -> Place {
        let (root, inside) = self.parts.split_at(self.root_length);
        let is_another_cluster = root.contains(&"external-infra-clusters")
            || root.iter().skip(1).any(|part| is_guest_tree(part));
        // Archives made on macOS shadow each file with a binary `._file`.
        let is_litter = |part: &&str| part.starts_with("._") || *part == ".git";
        if is_another_cluster || self.parts.iter().any(is_litter) {
            return Place::Ignored;
        }
        match inside {
            ["namespaces", namespace, "core", "pods", "logs", ..] => {
                Place::Logs((*namespace).to_owned())
            }
            ["namespaces", _, "core" | "events.k8s.io", "events", ..] => Place::Ignored,
            ["namespaces", _, "pods", _, _, ..] if self.is_directory => Place::Ignored,
            ["cluster-scoped-resources", group, ..] if *group != "core" => Place::Ignored,
            _ if self.is_directory => Place::Directory,
            ["timestamp"] => Place::Timestamp,
            ["hypershift-dump.tar.gz" | "hypershift-dump.tar"] => Place::Archive,
            [directories @ .., file] => {
                stem(file).map_or(Place::Ignored, |stem| file_place(directories, stem))
            }
            [] => Place::Ignored,
        }
    }
}

fn file_place(directories: &[&str], stem: &str) -> Place {
    let namespaces = || shelf("", "core", "namespaces");
    match *directories {
        [] if stem.starts_with("aggregated-discovery-") => Place::Ignored,
        ["namespaces", namespace] if stem == namespace => one(namespaces(), stem),
        ["namespaces", _, "core" | "events.k8s.io"] if stem == "events" => Place::Ignored,
        ["namespaces", namespace, "pods", _] => one(shelf(namespace, "core", "pods"), stem),
        ["namespaces", _, "pods", _, ..] => Place::Ignored,
        ["namespaces", namespace, group] => {
            shelf(namespace, group, stem).map_or(Place::Bystanders, Place::List)
        }
        ["namespaces", namespace, group, plural] => one(shelf(namespace, group, plural), stem),
        ["cluster-scoped-resources", "core"] if stem == "namespaces" => {
            namespaces().map_or(Place::Ignored, Place::List)
        }
        ["cluster-scoped-resources", "core", "namespaces"] => one(namespaces(), stem),
        ["cluster-scoped-resources", ..] => Place::Ignored,
        _ => Place::Loose,
    }
}
