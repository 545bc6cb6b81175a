//! What AWS shows of a resource, and what that says of who made it.

use jiff::{SignedDuration, Timestamp};

use super::{AwsId, AwsKind, AwsSite};
use crate::model::{Identity, lookup};

pub(super) const CLUSTER_TAG_PREFIX: &str = "kubernetes.io/cluster/";
/// Only HyperShift's command line sets it. On IAM it stands in for the cluster's tag.
pub(super) const INFRA_ID_TAG: &str = "hypershift.openshift.io/infra-id";

pub fn cluster_tag(cluster: &Identity) -> String {
    format!("{CLUSTER_TAG_PREFIX}{}", cluster.infra_id)
}

#[derive(Debug, Clone, Default)]
pub struct Attributes {
    pub tags: Vec<(String, String)>,
    /// The name that it was made with, which unlike a `Name` tag cannot be changed.
    pub name: String,
    pub vpc: Option<String>,
    /// When it was made, for the kinds that AWS dates.
    pub made: Option<Timestamp>,
    /// When an instance was last started.
    pub launched: Option<Timestamp>,
    /// The volumes besides its root that would go with an instance, and when each was attached.
    pub doomed_volumes: Vec<(String, Option<Timestamp>)>,
    /// What it is attached to, lies in or refers to.
    pub links: Vec<(AwsKind, String)>,
    /// A record's values, a role's trust policy, a profile's role, a provider's thumbprints, a document's etag, the region of each of a
    /// zone's VPCs or of a listed bucket, an endpoint's service, an instance's running vCPUs, or a volume's GiB.
    pub values: Vec<String>,
    /// The account that it belongs to, for what a shared VPC shows in another.
    pub account: Option<String>,
    /// Whether it goes with its VPC or its instance, and cannot be deleted by itself.
    pub goes_with_parent: bool,
    /// Whether it plainly serves others: an interface that is attached or AWS's own, a route table
    /// with routes, or a public zone.
    pub is_taken: bool,
    /// Whether a zone has only the two records that it cannot be without.
    pub is_empty: bool,
}

impl Attributes {
    pub fn tag(&self, key: &str) -> Option<&str> {
        lookup(&self.tags, key)
    }

    pub fn linked(&self, kind: AwsKind) -> impl Iterator<Item = &str> {
        let links = self.links.iter().filter(move |(it, _)| *it == kind);
        links.map(|(_, id)| id.as_str())
    }

    /// The infraIDs that its tags say it was made for.
    pub fn owners(&self) -> impl Iterator<Item = &str> {
        self.tags
            .iter()
            .filter_map(|(key, value)| match key.as_str() {
                INFRA_ID_TAG => Some(value.as_str()),
                key => key
                    .strip_prefix(CLUSTER_TAG_PREFIX)
                    .filter(|_| value == "owned"),
            })
    }

    pub fn is_owned_by(&self, cluster: &Identity) -> bool {
        self.tag(&cluster_tag(cluster)) == Some("owned")
    }

    pub fn protection(&self) -> Option<&'static str> {
        crate::protection::tag_on(|key| self.tag(key))
    }

    /// Whether it has the tag that HyperShift's command line adds. An older one did not.
    pub fn is_from_create(&self, cluster: &Identity) -> bool {
        self.tag(INFRA_ID_TAG) == Some(&cluster.infra_id)
    }

    /// Whether `create infra` made this VPC for the cluster. A customer may tag their own VPC too.
    pub fn is_vpc_of(&self, cluster: &Identity) -> bool {
        let infra_id = cluster.infra_id.as_str();
        self.is_owned_by(cluster)
            && (self.is_from_create(cluster)
                || self.tag("Name") == Some(&format!("{infra_id}-vpc")))
    }

    /// What follows `<infraID>-` in its name.
    pub(super) fn purpose(&self, cluster: &Identity) -> &str {
        let rest = self.name.strip_prefix(&cluster.infra_id);
        rest.and_then(|rest| rest.strip_prefix('-'))
            .unwrap_or_default()
    }

    /// The VPC's endpoint for S3 is `create infra`'s, and serves whatever else is in the VPC.
    pub fn is_operators_endpoint(&self) -> bool {
        self.tag("AWSEndpointService").is_some()
    }

    /// The service behind it, if it is such an endpoint.
    pub fn operators_service(&self, site: &AwsSite) -> Option<AwsId> {
        site.service_id(
            self.values
                .first()
                .filter(|_| self.is_operators_endpoint())?,
        )
    }

    /// Whether Cluster API or Karpenter launched the instance.
    pub fn is_node(&self, cluster: &Identity) -> bool {
        let infra_id = &cluster.infra_id;
        let providers = format!("sigs.k8s.io/cluster-api-provider-aws/cluster/{infra_id}");
        self.tag(&providers) == Some("owned") || self.tag("karpenter.sh/nodepool").is_some()
    }

    /// Its VPC, if the cluster is known to be in another.
    pub fn foreign_vpc(&self, cluster: &Identity) -> Option<&str> {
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
