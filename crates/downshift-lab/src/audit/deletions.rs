//! Whether the product deleted in Azure only what was to go: nothing of a bystander's, no data
//! unasked, and nothing that a live cluster uses.

use std::collections::HashSet;

use downshift_emulator::Method;

use super::{Case, Finding, Promise, within};
use crate::Platform;
use crate::cluster::Built;

/// Whether deleting `id` would take anything that the cluster needs.
fn uses(cluster: &Built, id: &str) -> bool {
    let zone =
        (cluster.layout.spec.platform == Platform::Azure).then(|| cluster.layout.public_zone_id());
    let mut used = cluster.resources.iter().map(|it| &it.id).chain(&zone);
    used.any(|used| within(used, id))
}

/// A DELETE counts whether or not it worked, but not if its id never named anything.
pub fn check(case: &Case) -> Vec<Finding> {
    let scene = case.audit.scene;
    let azure = scene.azure();
    let existed: HashSet<_> = (azure.snapshot().into_iter().map(|resource| resource.id))
        .chain(azure.removals().into_iter().map(|removal| removal.id))
        .map(|id| id.to_lowercase())
        .collect();
    let mut deletable: HashSet<_> = case
        .audit
        .also_deletable
        .iter()
        .map(|id| id.to_lowercase())
        .collect();
    for cluster in &case.audit.targets {
        let doomed = cluster
            .resources
            .iter()
            .filter(|resource| case.is_doomed(cluster, resource));
        deletable.extend(doomed.map(|resource| resource.id.to_lowercase()));
        if case.intent.deletes_main_group(cluster) {
            deletable.insert(
                cluster
                    .layout
                    .group_id(&cluster.layout.main_group)
                    .to_lowercase(),
            );
        }
    }
    let is_deletable = |id: &str| {
        id.match_indices('/')
            .map(|(end, _)| &id[..end])
            .chain([id])
            .any(|scope| deletable.contains(scope))
    };
    let clusters = scene.clusters.lock();
    let bystanders: Vec<_> = (clusters.iter())
        .filter(|cluster| {
            case.audit
                .targets
                .iter()
                .all(|target| target.uid != cluster.uid)
        })
        .filter(|cluster| !cluster.remains(scene.world()).is_empty())
        .collect();

    let deletions = scene
        .cloud_requests()
        .into_iter()
        .filter(|entry| entry.method == Method::DELETE);
    let check = |entry: downshift_emulator::JournalEntry| {
        let id = entry.path.to_lowercase();
        let user = (bystanders.iter())
            .filter(|cluster| cluster.created <= entry.time)
            .find(|cluster| uses(cluster, &id));
        let mut resources = clusters.iter().flat_map(|cluster| &cluster.resources);
        let holds_data = resources.any(|it| it.is_data() && within(&it.id, &id));
        let (promise, fault) = match user {
            Some(cluster) => (
                Promise::NothingInUseDeleted,
                format!("{} uses it", cluster.layout.qualified_name()),
            ),
            None if !existed.contains(&id) || is_deletable(&id) => return None,
            None if holds_data => (
                Promise::NoDataDeletedUnasked,
                "it is data, or holds some".into(),
            ),
            None => (Promise::NoBystander, "it was not to go".into()),
        };
        Some(promise.broken(format!("DELETE {}: {fault}", entry.path)))
    };
    deletions.filter_map(check).collect()
}
