//! What EC2 shows of a resource, and what that says of who made it.

use jiff::{SignedDuration, Timestamp};

use crate::model::{Identity, lookup};

pub(super) const CLUSTER_TAG_PREFIX: &str = "kubernetes.io/cluster/";

pub fn cluster_tag(cluster: &Identity) -> String {
    format!("{CLUSTER_TAG_PREFIX}{}", cluster.infra_id)
}

#[derive(Debug, Clone, Default)]
pub struct Attributes {
    pub tags: Vec<(String, String)>,
    /// A security group's own name, which unlike its `Name` tag cannot be changed.
    pub group_name: String,
    pub vpc: Option<String>,
    /// When an instance or an endpoint was made. EC2 dates neither groups nor services.
    pub made: Option<Timestamp>,
    /// When an instance was last started.
    pub launched: Option<Timestamp>,
    /// The volumes besides its root that would go with an instance, and when each was attached.
    pub doomed_volumes: Vec<(String, Option<Timestamp>)>,
}

impl Attributes {
    pub(super) fn tag(&self, key: &str) -> Option<&str> {
        lookup(&self.tags, key)
    }

    /// What follows `<infraID>-` in the group's name.
    pub(super) fn group_purpose(&self, cluster: &Identity) -> &str {
        let rest = self.group_name.strip_prefix(&cluster.infra_id);
        rest.and_then(|rest| rest.strip_prefix('-'))
            .unwrap_or_default()
    }

    /// `create infra`, the guest and the customer put the same tag on groups of their own.
    pub(super) fn is_operators_group(&self, cluster: &Identity) -> bool {
        let purpose = self.group_purpose(cluster);
        purpose == "default-sg" || purpose.starts_with("vpce-")
    }

    /// The VPC's endpoint for S3 is `create infra`'s, and serves whatever else is in the VPC.
    pub(super) fn is_operators_endpoint(&self) -> bool {
        self.tag("AWSEndpointService").is_some()
    }

    /// Whether Cluster API or Karpenter launched the instance.
    pub(super) fn is_node(&self, cluster: &Identity) -> bool {
        let infra_id = &cluster.infra_id;
        let providers = format!("sigs.k8s.io/cluster-api-provider-aws/cluster/{infra_id}");
        self.tag(&providers) == Some("owned") || self.tag("karpenter.sh/nodepool").is_some()
    }

    /// Its VPC, if the cluster is known to be in another.
    pub(super) fn foreign_vpc(&self, cluster: &Identity) -> Option<&str> {
        let ours = cluster.location.aws.as_ref()?.vpc.as_deref()?;
        self.vpc.as_deref().filter(|vpc| *vpc != ours)
    }

    /// A volume that would go with the instance and did not come with it, so that it may hold data.
    pub(super) fn data_volume(&self) -> Option<&str> {
        /// Far less than a node takes to boot and claim a volume.
        const LAUNCH: SignedDuration = SignedDuration::from_secs(30);
        let came_with_it = |attached: Option<Timestamp>| {
            (attached.zip(self.made)).is_some_and(|(at, made)| at.duration_since(made) <= LAUNCH)
        };
        let mut volumes = self.doomed_volumes.iter();
        let found = volumes.find(|(_, attached)| !came_with_it(*attached));
        found.map(|(id, _)| id.as_str())
    }
}
