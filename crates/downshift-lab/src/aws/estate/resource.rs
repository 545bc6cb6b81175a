//! The truth about a resource that the lab made in AWS.

use serde::Serialize;

use crate::aws::Account;

/// Each is made by the function of its name in `lab_moto/`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AwsKind {
    Vpc,
    DhcpOptions,
    InternetGateway,
    Subnet,
    Address,
    NatGateway,
    RouteTable,
    SecurityGroup,
    /// An ingress rule of a security group.
    Rule,
    Endpoint,
    EndpointService,
    Interface,
    Instance,
    KeyPair,
    LaunchTemplate,
    Volume,
    Snapshot,
    ClassicBalancer,
    NetworkBalancer,
    TargetGroup,
    Zone,
    Record,
    Bucket,
    /// With all its versions.
    Object,
    Provider,
    /// With its policies.
    Role,
    Profile,
    Share,
}

impl AwsKind {
    /// Whether a VPC can go only with it or after it.
    pub(super) fn is_in_vpc(self) -> bool {
        use AwsKind::*;
        let of_network = [Vpc, InternetGateway, Subnet, NatGateway, RouteTable, Share];
        let of_workloads = [SecurityGroup, Rule, Endpoint, Interface, Instance];
        let of_balancers = [ClassicBalancer, NetworkBalancer, TargetGroup];
        of_network.contains(&self) || of_workloads.contains(&self) || of_balancers.contains(&self)
    }
}

/// Who made it and why, which decides when it has to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AwsPurpose {
    /// A controller made it for the cluster: nodes, their group, private link, Karpenter's templates.
    Operated,
    /// The operator's OIDC documents.
    Documents,
    /// The guest's balancers, wildcard records and registry.
    Guest,
    /// A volume or a snapshot of the guest's.
    Data,
    /// Data that the guest's clean-up does not delete.
    Retained,
    /// From `create infra`, but for the zones.
    Network,
    /// The private zone and the local zone.
    Zone,
    Bastion,
    /// What a node left behind.
    Loose,
    /// From `create iam`.
    Iam,
    ExternalDns,
    /// Made by a managed service, which also deletes it.
    Service,
    /// The customer's, the management cluster's or a stranger's.
    Foreign,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AwsResource {
    pub kind: AwsKind,
    pub purpose: AwsPurpose,
    pub account: Account,
    /// What its API calls it: an id, a name or an ARN. A record's is `ZONE/TYPE/NAME` and an
    /// object's is `BUCKET/KEY`.
    pub id: String,
    /// Its name or its `Name` tag, if it has either.
    pub name: String,
    /// A rule's group, a record's zone, an object's bucket, or the VPC of a table or a group that
    /// can go with it.
    pub parent: Option<String>,
    /// A role's: the names of the inline ones, and the ARNs of the attached ones.
    pub policies: Vec<String>,
    /// Other ids by which a request can name it or its parts.
    pub(crate) aliases: Vec<String>,
    /// The finalizer that guards it, and the name of the object that has it.
    pub(crate) guard: Option<(&'static str, String)>,
}

impl AwsResource {
    pub fn is_data(&self) -> bool {
        matches!(self.purpose, AwsPurpose::Data | AwsPurpose::Retained)
    }

    pub(crate) fn is_behind(&self, finalizer: &str, object: &str) -> bool {
        matches!(&self.guard, Some((f, o)) if *f == finalizer && o == object)
    }
}

pub(crate) fn ids<'a>(resources: impl IntoIterator<Item = &'a AwsResource>) -> Vec<&'a str> {
    resources.into_iter().map(|it| it.id.as_str()).collect()
}
