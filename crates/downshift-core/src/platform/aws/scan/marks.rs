//! What a cluster's tags and names show of its kind. All kinds share `kubernetes.io/cluster/ID`.
//!
//! The marks are those of kubernetes-sigs/cluster-api-provider-aws `api/v1beta2/tags.go`,
//! openshift/installer `pkg/asset/manifests/dns.go` and `pkg/asset/machines/aws/`, and the tags
//! that EKS and eksctl put on nodes, security groups and VPCs.

use std::collections::BTreeSet;

use crate::aws::attributes::INFRA_ID_TAG;
use crate::aws::sweep::Tagged;
use crate::aws::{Attributes, AwsKind, dns};
use crate::scan::{Origin, stem};

const PROVIDER: &str = "sigs.k8s.io/cluster-api-provider-aws/cluster/";
const PROVIDER_ROLE: &str = "sigs.k8s.io/cluster-api-provider-aws/role";
/// Not `eks:eks-cluster-name`, which Karpenter writes in a hosted cluster too.
const EKS: [&str; 3] = [
    "aws:eks:cluster-name",
    "eks:cluster-name",
    "alpha.eksctl.io/cluster-name",
];

/// The clusters that a resource's tags say it was made for.
pub fn owners(it: &Attributes) -> BTreeSet<&str> {
    let owned = it.tags.iter().filter(|(_, value)| value == "owned");
    let providers = owned.filter_map(|(key, _)| key.strip_prefix(PROVIDER));
    let mut owners = BTreeSet::from_iter(it.owners().chain(providers));
    if owners.is_empty() {
        owners.extend(EKS.iter().find_map(|key| it.tag(key)));
    }
    owners.remove("");
    owners
}

fn hosted(infra_id: &str, part: &Tagged) -> Option<&'static str> {
    let it = &part.attributes;
    match part.kind {
        _ if it.tag(INFRA_ID_TAG) == Some(infra_id) => Some("has HyperShift's infra-id tag"),
        AwsKind::Zone if dns::is_under(&it.name, dns::LOCAL_DOMAIN) => {
            Some("is a hypershift.local zone")
        }
        AwsKind::SecurityGroup if it.name == format!("{infra_id}-default-sg") => {
            Some("is the default group that HyperShift makes for workers")
        }
        AwsKind::VpcEndpoint if it.is_operators_endpoint() => {
            Some("has the tag of HyperShift's private link")
        }
        _ => (it.tag("api.openshift.com/nodepool-hypershift")).map(|_| "is part of a NodePool"),
    }
}

/// Weaker than the rest, since any Cluster API cluster may have a namespace of such a name.
fn hosted_node(infra_id: &str, part: &Tagged) -> Option<&'static str> {
    let (namespace, _) = part.attributes.tag("MachineName")?.split_once('/')?;
    let mut names = stem(infra_id).into_iter().chain([infra_id]);
    (names.any(|name| namespace.ends_with(&format!("-{name}"))))
        .then_some("is a machine of a namespace that is named like a hosted control plane's")
}

fn eks(_: &str, part: &Tagged) -> Option<&'static str> {
    (EKS.iter().find_map(|key| part.attributes.tag(key))).map(|_| "has the tag of an EKS cluster")
}

fn installed(infra_id: &str, part: &Tagged) -> Option<&'static str> {
    let it = &part.attributes;
    let purpose = |name: &str| name.strip_prefix(infra_id).map(str::to_owned);
    let is_installers = match part.kind {
        AwsKind::Instance => purpose(it.tag("Name")?)?.starts_with("-master-"),
        AwsKind::Zone => purpose(it.tag("Name")?)? == "-int",
        AwsKind::Balancer => matches!(&*purpose(&it.name)?, "-int" | "-ext"),
        _ => false,
    };
    is_installers.then_some("has a name that the OpenShift installer gives")
}

fn cluster_api(infra_id: &str, part: &Tagged) -> Option<&'static str> {
    use AwsKind::*;
    let it = &part.attributes;
    let is_network = matches!(
        part.kind,
        Vpc | Subnet | SecurityGroup | NatGateway | InternetGateway | ClassicBalancer | Balancer
    );
    let is_its = is_network && it.tag(&format!("{PROVIDER}{infra_id}")) == Some("owned");
    (is_its || it.tag(PROVIDER_ROLE) == Some("control-plane"))
        .then_some("is part of a control plane or a network that Cluster API made")
}

pub(super) fn origin(
    infra_id: &str,
    parts: &[&Tagged],
    is_recorded: bool,
) -> (Origin, Vec<String>) {
    type Sign = fn(&str, &Tagged) -> Option<&'static str>;
    let seen = |sign: Sign| {
        (parts.iter()).find_map(|it| Some(format!("{} {}", it.id, sign(infra_id, it)?)))
    };
    // The installer uses Cluster API, and Cluster API can make an EKS cluster.
    let foreign: [(Origin, Sign); 3] = [
        (Origin::Eks, eks),
        (Origin::StandaloneOpenShift, installed),
        (Origin::ClusterApi, cluster_api),
    ];
    let foreign = (foreign.into_iter()).find_map(|(origin, sign)| Some((origin, seen(sign)?)));
    let recorded = is_recorded.then(|| "the ledger has a HostedCluster of this infraID".to_owned());
    let mut evidence = Vec::from_iter(recorded.into_iter().chain(seen(hosted)));
    match foreign {
        Some((origin, sign)) if evidence.is_empty() => return (origin, vec![sign]),
        Some((_, sign)) => {
            evidence.push(format!("but {sign}"));
            return (Origin::Undetermined, evidence);
        }
        None => evidence.extend(seen(hosted_node)),
    }
    match evidence.is_empty() {
        true => {
            let doubt = "it has only the tags that every kind of Kubernetes cluster writes";
            (Origin::Undetermined, vec![doubt.to_owned()])
        }
        false => (Origin::HyperShift, evidence),
    }
}
