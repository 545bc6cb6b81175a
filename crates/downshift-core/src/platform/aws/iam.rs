//! The names that `create iam` gives. A name says where to look, and proves nothing.

use super::{AwsId, AwsKind};
use crate::model::Identity;

/// The components' roles by what follows `<infraID>-`, with the service accounts that each trusts.
#[rustfmt::skip]
pub(super) const SERVICE_ACCOUNTS: [(&str, &str); 10] = [
    ("openshift-ingress", "openshift-ingress-operator:ingress-operator"),
    ("openshift-image-registry", "openshift-image-registry:cluster-image-registry-operator"),
    ("openshift-image-registry", "openshift-image-registry:registry"),
    ("aws-ebs-csi-driver-controller", "openshift-cluster-csi-drivers:aws-ebs-csi-driver-controller-sa"),
    ("cloud-controller", "kube-system:kube-controller-manager"),
    ("node-pool", "kube-system:capa-controller-manager"),
    ("control-plane-operator", "kube-system:control-plane-operator"),
    ("cloud-network-config-controller", "openshift-cloud-network-config-controller:cloud-network-config-controller"),
    ("kms-provider", "kube-system:kms-provider"),
    ("karpenter", "kube-system:karpenter"),
];
/// It stands for all of those.
pub(super) const SHARED_ROLE: &str = "shared-role";
const WORKERS: [&str; 2] = ["worker-role", "worker-ROSA-Worker-Role"];
const LENT: [&str; 2] = ["shared-vpc-endpoint", "shared-vpc-route53"];

/// The infraID and the purpose from which a role's name would be derived.
pub(super) fn split_role(name: &str) -> Option<(&str, &'static str)> {
    let components = SERVICE_ACCOUNTS.iter().map(|it| it.0);
    let mut purposes = components.chain([SHARED_ROLE]).chain(WORKERS).chain(LENT);
    purposes.find_map(|it| Some((name.strip_suffix(it)?.strip_suffix('-')?, it)))
}

/// Whether it is named as the role in the workers' profile.
pub fn is_workers(role: &str) -> bool {
    split_role(role).is_some_and(|(_, it)| WORKERS.contains(&it))
}

/// Whether it is named as a role through which a shared VPC is used.
pub fn is_lent(role: &str) -> bool {
    split_role(role).is_some_and(|(_, it)| LENT.contains(&it))
}

/// The infraID from which the name of a role, a profile or a provider would be derived.
pub fn infra_id_in(kind: AwsKind, name: &str) -> Option<&str> {
    match kind {
        AwsKind::IamRole => Some(split_role(name)?.0),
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
