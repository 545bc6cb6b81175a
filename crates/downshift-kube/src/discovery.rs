//! Discovery: asks the API server where each kind is served.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use downshift_core::model::{KINDS, Kind, Layer};
use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;

use crate::catalog::Location;
use crate::client::ask;
use crate::{Kube, KubeError};

const PARALLEL_REQUESTS: usize = 8;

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
        for group in ask(self.client.list_api_groups()).await?.groups {
            if wanted(&group.name) {
                let versions = group.versions.into_iter();
                served.extend(versions.map(|it| (group.name.clone(), it.version)));
            }
            groups.insert(group.name);
        }
        let read = |(group, version): (String, String)| async move {
            let path = format!("{group}/{version}");
            let resources = match group.as_str() {
                "" => ask(self.client.list_core_api_resources(&version)).await,
                _ => ask(self.client.list_api_group_resources(&path)).await,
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
            _ if failed.contains_key(&*kind.group) => true,
            Some(new) => new.versions == old.versions,
            // A starting API server leaves groups out. Forgetting a cluster's kind would make its
            // objects look deleted; kept, it fails to list, which is a gap.
            None => kind.layer != Layer::Other || !wanted(&kind.group),
        });
        for (kind, location) in found {
            known.locations.entry(kind).or_insert(Arc::new(location));
        }
        known.failed_groups.retain(|group, _| !wanted(group));
        known.failed_groups.extend(failed);
        known.groups = groups;
        Ok(())
    }
}
