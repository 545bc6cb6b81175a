//! Evidence that another cluster, or another copy of this one, has the same tag.
//!
//! One such resource spoils the tag for everything, which is how security groups and endpoint services are
//! covered although EC2 does not say when they were made.

use itertools::Itertools;

use super::{Attributes, AwsKind};
use crate::cloud::{Owner, Sighting};
use crate::model::Identity;

/// Stands for the namespace of a cluster that is known only by its tags.
pub const NO_NAMESPACE: &str = "downshift-swept";

impl Identity {
    /// Whether nothing says in which namespace its HostedCluster was.
    pub fn has_no_namespace(&self) -> bool {
        self.uid.is_none() && self.name.namespace == NO_NAMESPACE
    }
}

/// What shows an instance with the cluster's tag to be of no hosted cluster at all.
pub(super) fn other_kind_of_cluster(
    cluster: &Identity,
    attributes: &Attributes,
) -> Option<&'static str> {
    let installers = format!("{}-master-", cluster.infra_id);
    if attributes
        .tag("Name")
        .is_some_and(|name| name.starts_with(&installers))
        || attributes.tag("sigs.k8s.io/cluster-api-provider-aws/role") == Some("control-plane")
    {
        return Some("a control-plane node, which no hosted cluster has");
    }
    attributes
        .tag("aws:eks:cluster-name")
        .and(Some("a node of an EKS cluster"))
}

/// What shows that an instance or an endpoint with the cluster's tag is of some other cluster.
/// Whoever creates a HostedCluster chooses its infraID, and could choose the management cluster's.
fn evidence_of_another_cluster(cluster: &Identity, attributes: &Attributes) -> Option<String> {
    if cluster.was_gone_by(attributes.launched.max(attributes.made)) {
        return Some("newer than the cluster's end, as after a restore".to_owned());
    }
    if let Some(evidence) = other_kind_of_cluster(cluster, attributes) {
        return Some(evidence.to_owned());
    }
    let (namespace, _) = attributes.tag("MachineName")?.split_once('/')?;
    (!cluster.has_no_namespace() && namespace != cluster.name.control_plane_namespace())
        .then(|| format!("a machine of namespace {namespace}"))
}

/// Why nothing with the cluster's tag may be deleted, given the instances and endpoints that have it.
/// `in_its_vpc` is false for the management account, where the cluster has no VPC to go by.
pub fn objection<'a>(
    owner: &Owner,
    tagged: impl IntoIterator<Item = (AwsKind, &'a str, &'a Attributes)>,
    in_its_vpc: bool,
) -> Option<Sighting> {
    let cluster = owner.cluster();
    let mut tagged: Vec<_> = tagged.into_iter().collect();
    tagged.retain(|(.., attributes)| !in_its_vpc || attributes.foreign_vpc(cluster).is_none());
    let refuse = |why| Sighting::Refused(format!("another cluster has the same infraID: {why}"));
    for (_, id, attributes) in &tagged {
        if let Some(evidence) = evidence_of_another_cluster(cluster, attributes) {
            return Some(refuse(format!("{id} is {evidence}")));
        }
    }
    // A bastion and `create infra`'s endpoint can rightly be older than the HostedCluster.
    tagged.retain(|(kind, _, attributes)| match kind {
        AwsKind::Instance => attributes.is_node(cluster),
        _ => attributes.is_operators_endpoint(),
    });
    // Only if the cluster's VPC is unknown.
    let vpcs = tagged.iter().filter_map(|(.., it)| it.vpc.as_ref());
    if let Some((first, second)) = vpcs.dedup().next_tuple() {
        let why = format!("its tag is used in {first} and in {second}");
        return Some(refuse(why));
    }
    tagged.into_iter().find_map(|(kind, id, attributes)| {
        let held = owner.inherited(id, attributes.made)?;
        Some(match kind {
            AwsKind::Instance => held,
            _ => Sighting::Inherited(format!("VPC endpoint {id} is older than the HostedCluster")),
        })
    })
}

#[cfg(test)]
mod tests;
