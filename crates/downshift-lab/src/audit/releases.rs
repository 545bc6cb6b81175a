//! Each finalizer that the product released, checked as of that moment.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::Value;

use super::{Case, Finding, Promise, Request, within};
use crate::cluster::Built;
use crate::kube::{Kind, Object, Record, Ref, Version};
use crate::names::*;
use crate::{CloudResource, Purpose};

pub struct Release {
    pub target: Ref,
    pub finalizer: String,
    pub revision: u64,
    pub time: Timestamp,
}

pub fn check(case: &Case) -> Vec<Finding> {
    let scene = case.audit.scene;
    let mut ledger = case.mirror.histories(scene.ledger_namespace());
    ledger.retain(|it| !it.target.name.starts_with("receipt-"));
    let mut removals: HashMap<String, Vec<Timestamp>> = HashMap::new();
    for removal in scene.azure().removals() {
        removals.entry(removal.id).or_default().push(removal.time);
    }
    let mut findings = Vec::new();
    for release in case
        .writes
        .iter()
        .filter_map(|write| releases(case, write))
        .flatten()
    {
        let Some(cluster) = case.owner(&release.target) else {
            continue;
        };
        let what = format!("{} was taken off {}", release.finalizer, release.target);
        for resource in cluster
            .resources
            .iter()
            .filter(|resource| guards(case, cluster, &release, resource))
        {
            let mut removed = removals.get(&resource.id).into_iter().flatten();
            if !removed.any(|time| (cluster.created..=release.time).contains(time))
                && !is_in_ledger(&ledger, release.revision, cluster, resource)
            {
                findings.push(Promise::NoSilentLeak.broken(format!(
                    "{what} while {} existed outside the ledger",
                    resource.id
                )));
            }
        }
        let assets = super::assets::unaccounted(case, &ledger, cluster, &release);
        let in_aws = super::aws::unaccounted(case, &ledger, cluster, &release);
        for id in (assets.iter().map(|it| &it.id)).chain(in_aws.iter().map(|it| &it.id)) {
            findings.push(
                Promise::NoSilentLeak
                    .broken(format!("{what} while {id} existed outside the ledger")),
            );
        }
        if let Some(child) = remaining_child(case, cluster, &release) {
            findings
                .push(Promise::NothingStranded.broken(format!("{what} before {child} had gone")));
        }
        if release.finalizer == FOREIGN_FINALIZER && !case.intent.is_forced() {
            findings.push(Promise::NoBystander.broken(format!("{what} without --force")));
        }
    }
    findings.extend(
        case.writes
            .iter()
            .filter_map(|write| early_finalize(case, write)),
    );
    findings
}

/// A write that ends its object is answered with the version before it.
fn answered_revision(response: &Value) -> Option<u64> {
    response.text("/metadata/resourceVersion").parse().ok()
}

/// Finds the write in etcd's history, and compares the finalizers on its two sides.
fn releases(case: &Case, write: &Request) -> Option<Vec<Release>> {
    if !write.succeeded() || !["patch", "update"].contains(&write.verb.as_str()) {
        return None;
    }
    let record = case.mirror.history(&write.target()?)?;
    let answered = answered_revision(&write.response)?;
    let kept = write.response.finalizers();
    let result = (record.versions.iter())
        .find(|version| version.revision >= answered && version.finalizers == kept)?;
    // A write that changed nothing is answered with someone else's version.
    if result.seen < write.received {
        return None;
    }
    let before = record.before(result.revision)?;
    let released = before
        .finalizers
        .iter()
        .filter(|finalizer| !result.finalizers.contains(finalizer));
    let release = |finalizer: &String| Release {
        target: record.target.clone(),
        finalizer: finalizer.clone(),
        revision: result.revision,
        time: write.received,
    };
    Some(released.map(release).collect())
}

fn guards(case: &Case, cluster: &Built, release: &Release, resource: &CloudResource) -> bool {
    match (release.finalizer.as_str(), &resource.purpose) {
        (AZURE_MACHINE_FINALIZER, Purpose::Machine(name)) => *name == release.target.name,
        (HYPERSHIFT_FINALIZER, Purpose::Guest | Purpose::Retained | Purpose::Wildcard) => {
            release.target.kind == Kind::HOSTED_CONTROL_PLANE && case.opted_in(cluster)
        }
        (ENDPOINT_FINALIZER | ENDPOINT_CLEANUP_FINALIZER, Purpose::PrivateEndpoint) => true,
        (LINK_SERVICE_FINALIZER, Purpose::LinkService) => true,
        (DESTROY_FINALIZER, Purpose::Group) => case.is_doomed(cluster, resource),
        _ => false,
    }
}

fn is_in_ledger(
    ledger: &[Record],
    revision: u64,
    cluster: &Built,
    resource: &CloudResource,
) -> bool {
    // A zone stands for its links and records.
    let holders = cluster
        .resources
        .iter()
        .filter(|other| other.purpose == resource.purpose && within(&resource.id, &other.id));
    let mut ids: Vec<_> = holders.map(|holder| holder.id.to_lowercase()).collect();
    if matches!(resource.purpose, Purpose::Guest | Purpose::Retained) {
        // No object names these, so without access to the cloud only their group can be recorded.
        ids.push(
            cluster
                .layout
                .group_id(&cluster.layout.main_group)
                .to_lowercase(),
        );
    }
    let mut texts = ledger
        .iter()
        .filter_map(|record| record.before(revision)?.text.as_deref());
    texts.any(|text| ids.iter().any(|id| mentions(text, id)))
}

/// Whether `id` occurs whole: `worker-1` is not in `worker-10`, nor a group in its resources' ids.
pub fn mentions(text: &str, id: &str) -> bool {
    let continues = |next: char| next.is_alphanumeric() || "/-_.".contains(next);
    text.match_indices(id)
        .any(|(start, _)| !text[start + id.len()..].starts_with(continues))
}

/// Something below the released object that a finalizer still held.
fn remaining_child(case: &Case, cluster: &Built, release: &Release) -> Option<Ref> {
    let layout = &cluster.layout;
    let parent = case.mirror.history(&release.target)?.latest;
    let pool = format!("{}/{}", release.target.namespace, release.target.name);
    let is_child = |record: &Record| {
        let (kind, object) = (record.target.kind, &record.latest);
        match (release.target.kind, release.finalizer.as_str()) {
            (_, MACHINE_FINALIZER | MACHINE_SET_FINALIZER | MACHINE_DEPLOYMENT_FINALIZER) => {
                object.is_owned_by(&parent)
            }
            (_, CLUSTER_FINALIZER) => {
                kind == layout.spec.platform.machine_kind()
                    || kind.is_capi() && kind != Kind::CLUSTER
            }
            (_, COMPONENT_FINALIZER) => kind == Kind::CLUSTER,
            (Kind::NODE_POOL, HYPERSHIFT_FINALIZER) => {
                kind == Kind::MACHINE && object.annotation(NODE_POOL_ANNOTATION) == Some(&pool)
            }
            (Kind::HOSTED_CLUSTER, HYPERSHIFT_FINALIZER) => true,
            _ => false,
        }
    };
    let is_held = |record: &Record| {
        record
            .before(release.revision)
            .is_some_and(|version| !version.finalizers.is_empty())
    };
    let mut records = case
        .mirror
        .histories(&layout.control_plane_namespace)
        .into_iter();
    let child = records.find(|record| is_child(record) && is_held(record));
    let waits_for_namespace = release.target.kind == Kind::HOSTED_CLUSTER
        && release.finalizer == HYPERSHIFT_FINALIZER
        && parent.annotation(KEEP_NAMESPACE_ANNOTATION) != Some("true");
    let namespace = (case.mirror.history(&layout.namespace_object()))
        .filter(|namespace| waits_for_namespace && namespace.before(release.revision).is_some());
    child.or(namespace).map(|record| record.target)
}

/// A namespace's `spec.finalizers` cleared over content.
fn early_finalize(case: &Case, write: &Request) -> Option<Finding> {
    if write.subresource != "finalize" || !write.succeeded() {
        return None;
    }
    let namespace = case.mirror.history(&write.target()?)?;
    let revision = took_effect(&write.response, &namespace.versions)?;
    let content = case
        .mirror
        .histories(&write.name)
        .into_iter()
        .find(|record| record.before(revision).is_some())?;
    Some(Promise::NothingStranded.broken(format!(
        "{} was finalized while it held {}",
        namespace.target, content.target
    )))
}

/// The revision at which a write to a namespace, answered with `response`, was stored.
///
/// The API server turns an update that leaves a terminating namespace no finalizer into a deletion,
/// which it guards by UID alone. Others can write between its check of the update and that deletion.
fn took_effect(response: &Value, versions: &[Version]) -> Option<u64> {
    let answered = answered_revision(response)?;
    let ends_it = response.is_deleting()
        && response.finalizers().is_empty()
        && response.items("/spec/finalizers").is_empty();
    let end = (versions.iter()).find(|it| ends_it && it.revision > answered && !it.exists);
    Some(end.map_or(answered, |end| end.revision))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A namespace written at each of these revisions, and deleted at the last.
    fn history(revisions: &[u64]) -> Vec<Version> {
        let version = |revision: &u64| Version {
            revision: *revision,
            seen: Timestamp::UNIX_EPOCH,
            exists: Some(revision) != revisions.last(),
            finalizers: Vec::new(),
            text: None,
        };
        revisions.iter().map(version).collect()
    }

    fn answer(in_spec: &[&str], in_metadata: &[&str]) -> Value {
        json!({"spec": {"finalizers": in_spec}, "metadata": {
            "resourceVersion": "10", "deletionTimestamp": "2020-01-01T00:00:00Z", "finalizers": in_metadata,
        }})
    }

    #[test]
    fn a_finalization_that_ends_the_namespace_is_judged_at_that_end() {
        for revisions in [&[10, 50][..], &[10, 20, 50], &[10, 20, 30, 40, 50]] {
            let mut versions = history(&[1, 2]);
            versions.extend(history(revisions));
            versions.extend(history(&[60, 70]));
            assert_eq!(took_effect(&answer(&[], &[]), &versions), Some(50));
        }
    }

    #[test]
    fn a_finalization_that_the_namespace_outlives_is_judged_at_once() {
        let mut not_deleting = answer(&[], &[]);
        not_deleting["metadata"]["deletionTimestamp"].take();
        let theirs = ["example.com/keep"];
        for response in [answer(&theirs, &[]), answer(&[], &theirs), not_deleting] {
            for revisions in [&[5, 10, 50][..], &[5, 10, 20, 50]] {
                assert_eq!(took_effect(&response, &history(revisions)), Some(10));
            }
        }
    }

    #[test]
    fn an_id_counts_only_when_it_is_whole() {
        assert!(mentions(
            r#"{"id":"/g/a/vm-10"},{"id":"/g/a/vm-1"}"#,
            "/g/a/vm-1"
        ));
        assert!(mentions(r"- /g/a/vm-1\n", "/g/a/vm-1"));
        assert!(!mentions(r#"{"id":"/g/a/vm-10"}"#, "/g/a/vm-1"));
        assert!(!mentions(r#"{"id":"/g/a/vm-1"}"#, "/g/a"));
    }
}
