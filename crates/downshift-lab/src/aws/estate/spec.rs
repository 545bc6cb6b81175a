//! What a test asks for in AWS.

use super::plan::Tags;
use super::{AwsLayout, AwsPurpose};
use crate::{Cluster, ClusterSpec, Platform};

/// How a cluster's whole AWS estate was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Estate {
    /// By `hypershift create cluster aws`, with its defaults.
    Public,
    /// With `--endpoint-access Private`. The others take [`ClusterSpec::private_link`] for that.
    Private,
    /// With `--vpc-owner-aws-creds`, so the network and both private zones are the owner's.
    SharedVpc,
    /// The same, with `--private-zones-in-cluster-account`.
    SharedVpcOwnZones,
    /// With `--public-only`, `--shared-role`, ROSA's managed policies, the scene's shared OIDC
    /// provider, and an `expirationDate` four hours after its creation.
    Ci,
    /// A customer brought an untagged network, a provider and roles, and a service made the zones.
    Rosa,
}

/// What a cluster uses of another's in place of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shared {
    Vpc,
    /// With the provider that they trust.
    Roles,
    Provider,
    PrivateZone,
}

#[derive(Clone, Debug, Default)]
pub struct AwsSpec {
    /// A light cluster has none.
    pub estate: Option<Estate>,
    pub region: Option<String>,
    pub tags: Tags,
    pub bastion: bool,
    pub proxy: bool,
    pub proxy_is_endpoint: bool,
    pub kms: bool,
    pub is_before_tags: bool,
    pub domain_prefix: Option<String>,
    pub without_data: bool,
    pub is_orphan: bool,
    pub without_vpc: bool,
    pub borrowed: Vec<(Shared, AwsLayout)>,
}

impl AwsSpec {
    pub(super) fn lender(&self, wanted: Shared) -> Option<&AwsLayout> {
        let found = self.borrowed.iter().find(|(what, _)| *what == wanted);
        found.map(|(_, lender)| lender)
    }

    /// The ids of the other clusters' resources that it needs.
    pub(crate) fn uses(&self) -> Vec<&str> {
        let mut used = Vec::new();
        for (what, lender) in &self.borrowed {
            let resources = lender.resources.iter().filter(|it| match what {
                Shared::Vpc => it.purpose == AwsPurpose::Network,
                Shared::Roles => matches!(it.purpose, AwsPurpose::Iam | AwsPurpose::Documents),
                Shared::Provider => it.id == lender.provider || it.purpose == AwsPurpose::Documents,
                Shared::PrivateZone => it.id == lender.private_zone,
            });
            used.extend(super::ids(resources));
        }
        used
    }
}

/// For AWS.
impl ClusterSpec {
    /// On AWS, with all that the CLI and a guest make there. `on(Platform::Aws)` makes only what
    /// the cluster's objects name.
    pub fn estate(mut self, estate: Estate) -> Self {
        self.aws.estate = Some(estate);
        self.private_link |= estate == Estate::Private;
        self.on(Platform::Aws)
    }

    /// The default is [`AWS_REGION`](crate::AWS_REGION).
    pub fn region(mut self, region: &str) -> Self {
        self.aws.region = Some(region.to_owned());
        self
    }

    /// One of `--additional-tags`.
    pub fn resource_tag(mut self, key: &str, value: &str) -> Self {
        self.aws.tags = self.aws.tags.and(key, value);
        self
    }

    /// `hypershift create bastion aws` has been run.
    pub fn bastion(mut self) -> Self {
        self.aws.bastion = true;
        self
    }

    /// `--enable-proxy`: an instance in place of the NAT gateway.
    pub fn proxy(mut self) -> Self {
        self.aws.proxy = true;
        self
    }

    /// With `--proxy-vpc-endpoint-service-name` too, so the proxy is an interface endpoint.
    pub fn proxy_endpoint(mut self) -> Self {
        self.aws.proxy_is_endpoint = true;
        self.proxy()
    }

    /// `--kms-key-arn`, which adds a role.
    pub fn kms(mut self) -> Self {
        self.aws.kms = true;
        self
    }

    /// Made by the CLI of 4.22 or earlier, which sets no `hypershift.openshift.io/` tag, and none at all on a zone.
    pub fn from_older_cli(mut self) -> Self {
        self.aws.is_before_tags = true;
        self
    }

    /// `--base-domain-prefix`. An empty one stands for `none`: the private zone has the base domain.
    pub fn domain_prefix(mut self, prefix: &str) -> Self {
        self.aws.domain_prefix = Some(prefix.to_owned());
        self
    }

    /// The guest has no volume and no snapshot.
    pub fn without_guest_data(mut self) -> Self {
        self.aws.without_data = true;
        self
    }

    /// Only its estate is left: it has no Kubernetes object, no node and no OIDC document.
    pub fn orphaned(mut self) -> Self {
        self.aws.is_orphan = true;
        self.machines(0)
    }

    /// Like [`orphaned`](Self::orphaned), and its VPC has gone too, with all that was in it.
    pub fn orphaned_without_vpc(mut self) -> Self {
        self.aws.without_vpc = true;
        self.orphaned()
    }

    /// Both clusters need a whole estate.
    pub fn sharing(mut self, what: Shared, with: &Cluster) -> Self {
        self.aws.borrowed.push((what, with.aws.clone()));
        self
    }
}
