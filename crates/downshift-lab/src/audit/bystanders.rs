//! Whether the product kept to its targets, and guarded each write.

use std::collections::HashSet;

use downshift_emulator::Method;
use serde_json::Value;

use super::{Case, Finding, Promise, Request, within};
use crate::cluster::Built;
use crate::kube::{Kind, Object, Ref};
use crate::names::INFRA_LABEL;

pub fn judge(case: &Case) -> Vec<Finding> {
    let mut findings = Vec::new();
    for write in &case.writes {
        let what = format!(
            "{} {} (answered {})",
            write.verb,
            write.uri.split('?').next().unwrap_or_default(),
            write.code
        );
        if !case.may_write(write) {
            findings.push(Promise::NoBystander.broken(format!("{what} is outside the targets")));
        }
        if write.succeeded() && !is_guarded(write) {
            findings.push(
                Promise::GuardedWrites.broken(format!("{what} names no UID or resourceVersion")),
            );
        }
    }
    findings.extend(stray_deletions(case));
    findings
}

impl Case<'_> {
    /// The target cluster that an object belongs to.
    pub fn owner(&self, target: &Ref) -> Option<&Built> {
        let latest = self
            .mirror
            .history(target)
            .map(|record| record.latest)
            .unwrap_or_default();
        self.audit
            .targets
            .iter()
            .map(AsRef::as_ref)
            .find(|Built { layout, .. }| match target.kind {
                _ if target.namespace == layout.control_plane_namespace => true,
                Kind::NAMESPACE => target.name == layout.control_plane_namespace,
                Kind::CLUSTER_ROLE | Kind::CLUSTER_ROLE_BINDING => {
                    latest.label("hypershift.openshift.io/owner.namespace")
                        == Some(&layout.namespace)
                        && latest.label("hypershift.openshift.io/owner.name") == Some(&layout.name)
                }
                _ if target.namespace != layout.namespace => false,
                Kind::HOSTED_CLUSTER => target.name == layout.name,
                Kind::NODE_POOL => latest["spec"]["clusterName"] == layout.name,
                Kind::SECRET => latest.label(INFRA_LABEL) == Some(&layout.infra_id),
                _ => false,
            })
    }

    fn may_write(&self, write: &Request) -> bool {
        let ledger = self.audit.scene.ledger_namespace();
        let targets = &self.audit.targets;
        if write.namespace == ledger || write.target() == Some(Ref::namespace(ledger)) {
            return true;
        }
        let inside = targets
            .iter()
            .filter(|it| it.layout.control_plane_namespace == write.namespace);
        if let Some(cluster) = inside.max_by_key(|cluster| cluster.created) {
            return !self.hit_successor(cluster, write);
        }
        let subject = if write.resource == "events" {
            event_subject(&write.body)
        } else {
            write.target()
        };
        subject
            .and_then(|subject| self.owner(&subject))
            .is_some_and(|cluster| !self.hit_successor(cluster, write))
    }

    /// Whether the write landed on a later cluster with the target's name.
    fn hit_successor(&self, cluster: &Built, write: &Request) -> bool {
        let same_name = |other: &Built| other.layout.name == cluster.layout.name;
        let is_target = |other: &Built| {
            self.audit
                .targets
                .iter()
                .any(|target| target.uid == other.uid)
        };
        let clusters = self.audit.scene.clusters.lock();
        let current = clusters
            .iter()
            .rfind(|other| same_name(other) && other.created <= write.received);
        write.succeeded() && current.is_some_and(|current| !is_target(current))
    }
}

fn event_subject(event: &Value) -> Option<Ref> {
    let subject = event.get("regarding").or(event.get("involvedObject"))?;
    Some(Ref::new(
        Kind::named(subject.text("/kind"))?,
        subject.text("/namespace"),
        subject.text("/name"),
    ))
}

fn is_guarded(write: &Request) -> bool {
    let pins = |object: &Value| {
        ["/uid", "/resourceVersion"]
            .iter()
            .any(|field| !object.text(field).is_empty())
    };
    let is_pin = |operation: &Value| match operation.text("/path") {
        "/metadata/uid" => operation["op"] == "test",
        "/metadata/resourceVersion" => operation["op"] != "remove",
        _ => false,
    };
    match write.verb.as_str() {
        _ if write.verb == "create" || write.code == 201 => true,
        "delete" => pins(&write.body["preconditions"]),
        "deletecollection" => false,
        _ => pins(&write.body["metadata"]) || write.body.items("").iter().any(is_pin),
    }
}

/// A DELETE counts whether or not it worked, but not if its id never named anything.
fn stray_deletions(case: &Case) -> Vec<Finding> {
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
    let judge = |entry: downshift_emulator::JournalEntry| {
        let id = entry.path.to_lowercase();
        let user = (bystanders.iter())
            .filter(|cluster| cluster.created <= entry.time)
            .find(|cluster| {
                cluster
                    .resources
                    .iter()
                    .any(|resource| within(&resource.id, &id))
            });
        let fault = match user {
            Some(cluster) => format!("{} uses it", cluster.layout.qualified_name()),
            None if existed.contains(&id) && !is_deletable(&id) => "it was not to go".into(),
            None => return None,
        };
        Some(Promise::NoBystander.broken(format!("DELETE {}: {fault}", entry.path)))
    };
    deletions.filter_map(judge).collect()
}
