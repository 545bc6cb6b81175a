//! Who made a resource that has the cluster's tag. Many put that tag on, and each has its own rule.

use super::{Attributes, AwsKind};
use crate::model::Identity;
use crate::protection::Deleter;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Maker {
    /// Cluster API, Karpenter or an operator. It goes with every deletion.
    Controller,
    /// The guest's cloud controller or registry. It goes if the cluster opted in, or is destroyed.
    Guest,
    /// The guest's storage driver. It is data.
    StorageDriver,
    /// `create bastion`, or `create infra` or `create iam` apart from the network. Only a destroy takes it.
    CommandLine,
    /// `create infra`, as the way out of its VPC. It stays while others are in that.
    Proxy,
    /// It is part of a VPC, and goes only with one that `create infra` made.
    Network,
    Unknown,
}

impl Maker {
    pub fn of(cluster: &Identity, kind: AwsKind, it: &Attributes) -> Self {
        use AwsKind::*;
        let (infra_id, purpose) = (&cluster.infra_id, it.purpose(cluster));
        let name = it.tag("Name").unwrap_or_default();
        let is_karpenters = || {
            let mut keys = it.tags.iter().map(|(key, _)| key);
            keys.any(|key| key.starts_with("karpenter.k8s.aws/") || key == "karpenter.sh/nodepool")
        };
        match kind {
            Instance if name == format!("{infra_id}-bastion") => Self::CommandLine,
            Instance if name.ends_with(&format!("{infra_id}-http-proxy")) => Self::Proxy,
            Instance if it.is_node(cluster) => Self::Controller,
            VpcEndpoint if it.is_operators_endpoint() => Self::Controller,
            EndpointService => Self::Controller,
            SecurityGroup => match purpose {
                _ if purpose == "default-sg" || purpose.starts_with("vpce-") => Self::Controller,
                "bastion-sg" | "worker-sg" => Self::CommandLine,
                "proxy-sg" => Self::Proxy,
                _ if it.name.starts_with("k8s-") => Self::Guest,
                _ => Self::Network,
            },
            LaunchTemplate if it.name.starts_with("karpenter.k8s.aws/") || is_karpenters() => {
                Self::Controller
            }
            Profile if super::iam::is_karpenters_profile(infra_id, &it.name) => Self::Controller,
            ClassicBalancer | Balancer if it.tag("kubernetes.io/service-name").is_some() => {
                Self::Guest
            }
            TargetGroup if it.name.starts_with("k8s-") => Self::Guest,
            Bucket if purpose.starts_with("image-registry") => Self::Guest,
            Volume | Snapshot => Self::StorageDriver,
            KeyPair | Zone | IamRole | Profile | Provider => Self::CommandLine,
            // An address cannot be had back, and customers tag their own for a Service.
            Address if !name.starts_with(&format!("{infra_id}-eip-")) => Self::Unknown,
            // Nor does AWS refuse to delete a share that others rely on.
            Share if it.name != format!("{infra_id}-share") => Self::Unknown,
            Vpc | Subnet | RouteTable | InternetGateway | NatGateway | Address | DhcpOptions
            | VpcEndpoint | Interface | Share => Self::Network,
            _ => Self::Unknown,
        }
    }
}

/// Who, besides downshift, would ask AWS to delete a resource that has the cluster's tag.
pub fn deleter(cluster: &Identity, kind: AwsKind, it: &Attributes) -> Option<Deleter> {
    match (kind, Maker::of(cluster, kind, it)) {
        _ if it.foreign_vpc(cluster).is_some() => None,
        _ if it.goes_with_parent => None,
        (AwsKind::Instance, Maker::Controller) => Some(Deleter::Provider),
        (AwsKind::Snapshot, _) if it.tag("CSIVolumeSnapshotName").is_none() => None,
        (_, Maker::Controller) => Some(Deleter::Operators),
        (_, Maker::Guest | Maker::StorageDriver) => Some(Deleter::GuestCleanup),
        _ => None,
    }
}
