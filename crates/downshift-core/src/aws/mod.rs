//! What can be known of a cluster's AWS resources without asking AWS, and what proves them its own.

mod attributes;
mod claims;
mod id;
mod namesakes;
mod ownership;

pub use attributes::{Attributes, cluster_tag};
pub use claims::shared_vpc_search;
pub(crate) use claims::{claimed, reported_deleted, search, unseen_records};
pub use id::{AwsId, AwsKind, AwsSite};
pub use namesakes::objection;
pub use ownership::{is_wanted, prove};

use std::sync::Arc;

use crate::model::{Identity, Inventory, Layer, Object, Spec};
use crate::resource::{Resource, Role};

/// Lower goes first: a security group cannot go while anything uses it, nor a service while an
/// endpoint is connected to it.
pub fn teardown_order(resource: &Resource) -> u8 {
    match resource.id.aws().map(AwsId::kind) {
        Some(AwsKind::Instance | AwsKind::VpcEndpoint) => 1,
        Some(AwsKind::SecurityGroup) => 2,
        Some(AwsKind::EndpointService) => 3,
        Some(_) => 0,
        None => u8::MAX,
    }
}

/// Another cluster's pool that names a security group. AWS protects the group only while the pool
/// has an instance.
pub fn borrower<'a>(
    inventory: &'a Inventory,
    cluster: &Identity,
    group: &str,
) -> Option<&'a Arc<Object>> {
    let name = &cluster.name;
    inventory.all_of(Layer::NodePool).find(|pool| {
        matches!(&pool.spec, Spec::NodePool { cluster_name, security_groups, .. }
            if (&pool.namespace, cluster_name) != (&name.namespace, &name.name)
                && security_groups.iter().any(|it| it == group))
    })
}

/// A search for all of the cluster's instances.
pub fn instance_search(cluster: &Identity) -> Option<Resource> {
    Some(Resource {
        id: search(cluster, AwsKind::TaggedInstances)?.into(),
        role: Role::InstanceSearch,
        holder: format!("HostedCluster {}", cluster.name.name),
        since: cluster.created,
        found_through: None,
    })
}
