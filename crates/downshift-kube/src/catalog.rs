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
    pub fn versions(&self) -> Vec<(usize, &str)> {
        let mut versions: Vec<_> = self
            .versions
            .iter()
            .map(String::as_str)
            .enumerate()
            .collect();
        versions.rotate_left(
            self.working
                .load(Ordering::Relaxed)
                .min(self.versions.len()),
        );
        versions
    }

    pub fn worked(&self, index: usize) {
        self.working.store(index, Ordering::Relaxed);
    }

    pub fn version(&self) -> &str {
        self.versions
            .get(self.working.load(Ordering::Relaxed))
            .map_or("", String::as_str)
    }

    /// An empty namespace means all of them.
    pub fn at(&self, version: &str, namespace: &str) -> Request {
        let root = match &*self.kind.group {
            "" => "/api".to_owned(),
            group => format!("/apis/{group}"),
        };
        let scope = match namespace {
            _ if !self.namespaced => String::new(),
            "" => String::new(),
            _ => format!(
                "namespaces/{}/",
                byte_serialize(namespace.as_bytes()).collect::<String>()
            ),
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
        match (
            known.locations.get(kind),
            known.failed_groups.get(&*kind.group),
        ) {
            (None, Some(error)) => Err(error.clone()),
            (location, _) => Ok(location.cloned()),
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
        let failures = known
            .failed_groups
            .iter()
            .map(|(group, error)| format!("{group}: {error}"));
        (
            known.locations.values().cloned().collect(),
            failures.collect(),
        )
    }
}
