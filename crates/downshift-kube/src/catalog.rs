//! Discovery: where each kind is served.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use downshift_core::model::{KINDS, Kind, Layer};
use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use kube::core::Request;
use parking_lot::RwLock;
use url::form_urlencoded::byte_serialize;

use crate::client::timed;
use crate::{Kube, KubeError};

const PARALLEL_REQUESTS: usize = 8;

#[derive(Debug)]
pub(crate) struct Location {
    pub kind: Kind,
    pub plural: String,
    pub namespaced: bool,
    pub deletable: bool,
    /// The preferred one first.
    versions: Vec<String>,
    /// The version that last worked. While the conversion webhook is down only the stored one does.
    working: AtomicUsize,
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
pub(crate) struct Catalog(RwLock<Known>);

#[derive(Default)]
struct Known {
    locations: HashMap<Kind, Arc<Location>>,
    failed_groups: HashMap<String, KubeError>,
    /// Those that the last discovery named, whether or not they were then read.
    groups: HashSet<String>,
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

impl Kube {
    /// Looks up the groups of the kinds that deletion involves.
    pub(crate) async fn discover(&self) -> Result<(), KubeError> {
        self.discover_groups(|group| KINDS.iter().any(|kind| kind.group == group))
            .await
    }

    pub(crate) async fn discover_if_unknown(&self, kind: &Kind) -> Result<(), KubeError> {
        if matches!(self.catalog.locate(kind), Ok(Some(_))) {
            return Ok(());
        }
        let is_starting = self.is_unready().await;
        self.discover_groups(|group| group == kind.group).await?;
        match self.catalog.locate(kind)? {
            None if is_starting => Err(KubeError::Transient(format!(
                "the API server is not ready, and does not serve {kind} yet"
            ))),
            _ => Ok(()),
        }
    }

    pub(crate) async fn discover_groups(
        &self,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<(), KubeError> {
        let mut served = vec![(String::new(), "v1".to_owned())];
        let mut groups = HashSet::from([String::new()]);
        for group in timed(self.client.list_api_groups()).await?.groups {
            groups.insert(group.name.clone());
            if wanted(&group.name) {
                served.extend(
                    group
                        .versions
                        .into_iter()
                        .map(|v| (group.name.clone(), v.version)),
                );
            }
        }
        let read = |(group, version): (String, String)| async move {
            let resources = match group.as_str() {
                "" => timed(self.client.list_core_api_resources(&version)).await,
                _ => {
                    timed(
                        self.client
                            .list_api_group_resources(&format!("{group}/{version}")),
                    )
                    .await
                }
            };
            (group, version, resources.map(|list| list.resources))
        };
        let answers: Vec<_> = stream::iter(served)
            .map(read)
            .buffered(PARALLEL_REQUESTS)
            .collect()
            .await;

        let (mut found, mut failed) = (HashMap::<Kind, Location>::new(), HashMap::new());
        for (group, version, resources) in answers {
            let resources = resources.unwrap_or_else(|error| {
                failed.insert(group.clone(), error);
                Vec::new()
            });
            let can = |resource: &APIResource, verb| resource.verbs.iter().any(|has| has == verb);
            for resource in resources
                .iter()
                .filter(|r| !r.name.contains('/') && can(r, "list"))
            {
                let location = found
                    .entry(Kind::new(&group, &resource.kind))
                    .or_insert_with_key(|kind| Location {
                        kind: kind.clone(),
                        plural: resource.name.clone(),
                        namespaced: resource.namespaced,
                        deletable: can(resource, "delete"),
                        versions: Vec::new(),
                        working: AtomicUsize::new(0),
                    });
                location.versions.push(version.clone());
            }
        }

        let mut known = self.catalog.0.write();
        known.locations.retain(|kind, old| match found.get(kind) {
            Some(new) => new.versions == old.versions || failed.contains_key(&*kind.group),
            // A starting API server leaves groups out. Forgetting a cluster's kind would make its
            // objects look deleted; kept, it fails to list, which is a gap.
            None => {
                kind.layer != Layer::Other
                    || !wanted(&kind.group)
                    || failed.contains_key(&*kind.group)
            }
        });
        for (kind, location) in found {
            known
                .locations
                .entry(kind)
                .or_insert_with(|| Arc::new(location));
        }
        known.failed_groups.retain(|group, _| !wanted(group));
        known.failed_groups.extend(failed);
        known.groups = groups;
        Ok(())
    }
}
