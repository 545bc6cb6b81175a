//! The audit of the product's writes above the HostedClusters.

use super::kinds::KINDS;
use super::objects::{HOSTED_CLEANUP, PRE_DELETE};
use super::{Hub, Managed};
use crate::kube::{Kind, Object};
use crate::{Finding, Outcome, Product, Promise, Report, Request, Scene};

fn findings(write: &Request, targets: &[&Managed]) -> Vec<Finding> {
    let pins = match &*write.verb {
        "delete" => &write.body["preconditions"],
        _ => &write.body["metadata"],
    };
    let is_targets = |it: &&Managed| write.name.contains(&it.id) || write.namespace == it.id;
    let kept = write.body.finalizers();
    let keeps_the_rest = |gone| kept.len() == 1 && kept[0] != gone;
    let is_a_remedy = match (&*write.verb, &*write.resource) {
        ("patch", plural) if plural == Kind::ADD_ON.plural => keeps_the_rest(PRE_DELETE),
        ("patch", plural) if plural == Kind::KLUSTERLET.plural => keeps_the_rest(HOSTED_CLEANUP),
        ("patch", plural) => plural == Kind::WORK.plural,
        ("delete", plural) => plural == Kind::WORK.plural && write.name.starts_with("addon-"),
        _ => false,
    };
    let is_pinned = !pins.text("/uid").is_empty() && !pins.text("/resourceVersion").is_empty();
    // The audit log has no body for a request that RBAC refused.
    let is_unseen = write.code == 403 && write.body.is_null();
    let checks = [
        (
            targets.iter().any(is_targets),
            Promise::NoBystander,
            "is outside the targets",
        ),
        (
            is_pinned || is_unseen,
            Promise::GuardedWrites,
            "lacks a UID or a resourceVersion",
        ),
        (
            is_a_remedy || is_unseen,
            Promise::NothingStranded,
            "is none of the safe remedies",
        ),
    ];
    let finding = |(_, promise, why)| Finding {
        promise,
        detail: format!("{} {} {why}", write.verb, write.uri),
    };
    checks.into_iter().filter(|it| !it.0).map(finding).collect()
}

impl Hub {
    /// The writes of the scene's users to the hub's kinds.
    pub fn writes(scene: &Scene) -> Vec<Request> {
        let mut requests = scene.requests();
        requests.retain(|it| it.is_write() && KINDS.iter().any(|kind| kind.group == it.group));
        requests
    }

    /// Like [`Product::audit`], to which any write to the hub's kinds is outside the targets.
    pub fn audit(product: &Product, outcome: &Outcome, targets: &[&Managed]) -> Report {
        let mut report = product.audit(outcome, targets.iter().map(|it| &it.cluster));
        let is_above = |it: &Finding| {
            let path = |kind: &Kind| format!("/apis/{}/", kind.group);
            it.promise == Promise::NoBystander
                && KINDS.iter().any(|kind| it.detail.contains(&path(kind)))
        };
        report.findings.retain(|it| !is_above(it));
        for write in Self::writes(product.scene) {
            report.findings.extend(findings(&write, targets));
        }
        report
    }
}
