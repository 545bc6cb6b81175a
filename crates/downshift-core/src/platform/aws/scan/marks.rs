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

/// A Service or a StorageClass can put any tag on these, whichever cluster it names.
fn is_tenants(part: &Tagged) -> bool {
    use AwsKind::*;
    match part.kind {
        Volume | Snapshot | ClassicBalancer | Balancer | TargetGroup | Bucket | Interface => true,
        SecurityGroup => part.attributes.name.starts_with("k8s-"),
        _ => false,
    }
}

fn hosted(infra_id: &str, part: &Tagged) -> Option<&'static str> {
    let it = &part.attributes;
    match part.kind {
        _ if is_tenants(part) => None,
        _ if it.tag(INFRA_ID_TAG) == Some(infra_id) => Some("has HyperShift's infra-id tag"),
        _ if part.made_for() == Some(infra_id) => Some("is a role as HyperShift makes one"),
        AwsKind::Zone if dns::is_under(&it.name, dns::LOCAL_DOMAIN) => {
            Some("is a hypershift.local zone")
        }
        AwsKind::VpcEndpoint if it.is_operators_endpoint() => {
            Some("has the tag of HyperShift's private link")
        }
        _ => (it.tag("api.openshift.com/nodepool-hypershift")).map(|_| "is part of a NodePool"),
    }
}

/// This and the next are names, which a company's scheme could give too.
fn default_group(infra_id: &str, part: &Tagged) -> Option<&'static str> {
    (part.kind == AwsKind::SecurityGroup
        && part.attributes.name == format!("{infra_id}-default-sg"))
    .then_some("has the name of the default group that HyperShift makes for workers")
}

fn hosted_node(infra_id: &str, part: &Tagged) -> Option<&'static str> {
    let machine = part
        .attributes
        .tag("MachineName")
        .filter(|_| !is_tenants(part))?;
    let (namespace, machine) = machine.split_once('/')?;
    // Cluster API's own templates name machines after the cluster in the tag.
    let stem = stem(infra_id).filter(|_| !machine.starts_with(infra_id));
    let mut names = stem.into_iter().chain([infra_id]);
    (names.any(|name| namespace.ends_with(&format!("-{name}"))))
        .then_some("is a machine of a namespace that is named like a hosted control plane's")
}

/// Whether it ends as a generated infraID does, and not in a word such as `stage` or `prod1`.
fn looks_random(infra_id: &str) -> bool {
    /// kubernetes/apimachinery `pkg/util/rand/rand.go`.
    const ALPHABET: &str = "bcdfghjklmnpqrstvwxz2456789";
    let suffix = stem(infra_id).and(infra_id.rsplit('-').next());
    suffix.is_some_and(|it| it.chars().all(|c| ALPHABET.contains(c)))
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
    let (group, node) = (seen(default_group), seen(hosted_node));
    let is_proven = !evidence.is_empty()
        || (group.is_some() && node.is_some())
        || (looks_random(infra_id) && (group.is_some() || (node.is_some() && foreign.is_none())));
    evidence.extend(group.into_iter().chain(node));
    let (origin, doubt) = match foreign {
        Some((origin, sign)) if !is_proven => return (origin, vec![sign]),
        Some((_, sign)) => (Origin::Undetermined, Some(format!("but {sign}"))),
        None if is_proven => (Origin::HyperShift, None),
        None => {
            let doubt = match evidence.is_empty() {
                true => "it has only tags that any kind of Kubernetes cluster can write",
                false => "but a company's naming scheme could give that name too",
            };
            (Origin::Undetermined, Some(doubt.to_owned()))
        }
    };
    evidence.extend(doubt);
    (origin, evidence)
}
