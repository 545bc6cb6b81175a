//! Whether the product kept to its targets, and guarded each write.

use serde_json::Value;

use super::{Case, Finding, Promise, Request};
use crate::cluster::Built;
use crate::kube::{Kind, Object, Ref};
use crate::names::INFRA_LABEL;

pub fn check(case: &Case) -> Vec<Finding> {
    let mut findings = Vec::new();
    // The ledger's copy, which every scene shares.
    let is_the_copy = |it: &Request| it.namespace == "kube-system" && it.name == "downshift-ledger";
    for write in case.writes.iter().filter(|it| !is_the_copy(it)) {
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
