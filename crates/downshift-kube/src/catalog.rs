//! Where each kind is served.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use downshift_core::model::Kind;
use kube::core::Request;
use parking_lot::RwLock;
use url::form_urlencoded::byte_serialize;

use crate::KubeError;

#[derive(Debug)]
pub(crate) struct Location {
    pub kind: Kind,
    pub plural: String,
    pub namespaced: bool,
    pub deletable: bool,
    /// The preferred one first.
    pub versions: Vec<String>,
    /// The version that last worked. While the conversion webhook is down only the stored one does.
    pub working: AtomicUsize,
}

impl Location {
    /// Every version with its index, the one that last worked first.
    pub fn versions(&self) -> impl Iterator<Item = (usize, &String)> {
        let working = self.working.load(Ordering::Relaxed);
        let round = self.versions.iter().enumerate().cycle();
        round.skip(working).take(self.versions.len())
    }

    pub fn worked(&self, index: usize) {
        self.working.store(index, Ordering::Relaxed);
    }

    pub fn version(&self) -> &str {
        self.versions().next().map_or("", |(_, version)| version)
    }

    /// An empty namespace means all of them.
    pub fn at(&self, version: &str, namespace: &str) -> Request {
        let root = match &*self.kind.group {
            "" => "/api".to_owned(),
            group => format!("/apis/{group}"),
        };
        let namespace: String = byte_serialize(namespace.as_bytes()).collect();
        let scope = match self.namespaced && !namespace.is_empty() {
            true => format!("namespaces/{namespace}/"),
            false => String::new(),
        };
        Request::new(format!("{root}/{version}/{scope}{}", self.plural))
    }

    pub fn within(&self, namespace: &str) -> Request {
        self.at(self.version(), namespace)
    }
}

#[derive(Default)]
pub(crate) struct Catalog(pub RwLock<Known>);

#[derive(Default)]
pub(crate) struct Known {
    pub locations: HashMap<Kind, Arc<Location>>,
    pub failed_groups: HashMap<String, KubeError>,
    /// Those that the last discovery named, whether or not they were then read.
    pub groups: HashSet<String>,
}

impl Catalog {
    /// `None` if the kind is not installed, which is not an error.
    pub fn locate(&self, kind: &Kind) -> Result<Option<Arc<Location>>, KubeError> {
        let known = self.0.read();
        let location = known.locations.get(kind).cloned();
        match known.failed_groups.get(&*kind.group) {
            Some(error) if location.is_none() => Err(error.clone()),
            _ => Ok(location),
        }
    }

    pub fn require(&self, kind: &Kind) -> Result<Arc<Location>, KubeError> {
        self.locate(kind)?
            .ok_or_else(|| KubeError::NotFound(format!("{kind} is not served")))
    }

    pub fn has_group(&self, group: &str) -> bool {
        self.0.read().groups.contains(group)
    }

    pub fn all(&self) -> (Vec<Arc<Location>>, Vec<String>) {
        let known = self.0.read();
        let locations = known.locations.values().cloned().collect();
        let describe = |(group, error)| format!("{group}: {error}");
        let failures = known.failed_groups.iter().map(describe).collect();
        (locations, failures)
    }
}
