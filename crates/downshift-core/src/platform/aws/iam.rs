//! The names that `create iam` gives. A name says where to look, and proves nothing.

use super::ownership::{Proof, keep, retain};
use super::{Attributes, AwsId, AwsKind};
use crate::model::Identity;

/// What follows `<infraID>-`.
const ROLES: [&str; 14] = [
    "openshift-ingress",
    "openshift-image-registry",
    "aws-ebs-csi-driver-controller",
    "cloud-controller",
    "node-pool",
    "control-plane-operator",
    "cloud-network-config-controller",
    "kms-provider",
    "karpenter",
    "shared-role",
    "worker-role",
    "worker-ROSA-Worker-Role",
    "shared-vpc-endpoint",
    "shared-vpc-route53",
];

/// The infraID from which the name of a role, a profile or a provider would be derived.
pub fn infra_id_in(kind: AwsKind, name: &str) -> Option<&str> {
    match kind {
        AwsKind::IamRole => ROLES
            .iter()
            .find_map(|it| name.strip_suffix(it)?.strip_suffix('-')),
        AwsKind::Profile => name.strip_suffix("-worker"),
        AwsKind::Provider => Some(name.rsplit_once('/')?.1),
        _ => None,
    }
}

pub fn is_karpenters_profile(infra_id: &str, name: &str) -> bool {
    let hash = name
        .strip_prefix(infra_id)
        .and_then(|it| it.strip_prefix('_'));
    hash.is_some_and(|it| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Whether the cluster's spec names this role or provider.
pub fn is_named_by(cluster: &Identity, id: &AwsId) -> bool {
    let Some((site, account)) = cluster.location.aws.as_ref().zip(id.account()) else {
        return false;
    };
    match id.kind() {
        AwsKind::IamRole => site.roles.contains(&format!("{account}/{}", id.name())),
        AwsKind::Provider => site.account == account && site.issuer.as_deref() == Some(id.name()),
        _ => false,
    }
}

/// Passes what is tagged for the cluster, and says why anything else stays.
pub fn require_tag(cluster: &Identity, id: &AwsId, it: &Attributes) -> Proof {
    let is_derived = infra_id_in(id.kind(), id.name()) == Some(&cluster.infra_id);
    match it.owners().next() {
        _ if it.owners().any(|owner| owner == cluster.infra_id) => Ok(()),
        Some(other) => keep(format!("it is tagged for {other}")),
        None if is_derived && is_named_by(cluster, id) => retain(
            "it has the name that `create iam` gives but not its tag; delete it by hand if it is unused",
        ),
        None => keep("it is not tagged as the cluster's, so it may be shared or the customer's"),
    }
}
