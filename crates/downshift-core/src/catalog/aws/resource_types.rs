//! AWS's resource types.

use super::AwsKind::{self, *};
use crate::catalog::After::Any;
use crate::catalog::{After, Class, Due, Pins, ResourceType as Type, Role};

/// The finalizer with which the operator guards a cluster's OIDC documents.
pub const OIDC_DISCOVERY: &str = "hypershift.io/aws-oidc-discovery";

impl Role {
    /// Stands for the cluster's EC2 instances and their default security group.
    pub const INSTANCE_SEARCH: Self = Self("InstanceSearch");
    /// Any other search in AWS. Its id says for what.
    pub const NAME_SEARCH: Self = Self("NameSearch");
    pub const INSTANCE: Self = Self("Instance");
    pub const VPC_ENDPOINT: Self = Self("VpcEndpoint");
    pub const SECURITY_GROUP: Self = Self("SecurityGroup");
    pub const ENDPOINT_SERVICE: Self = Self("EndpointService");
    /// A public `*.apps` record whose proof no ledger keeps.
    pub const UNRECORDED_WILDCARD: Self = Self("UnrecordedWildcard");
    /// Any other resource in AWS. Its id says of what type.
    pub const FOUND: Self = Self("Found");
}

const NAME_SEARCH: &[Role] = &[Role::NAME_SEARCH];

/// A security group serves all of a cluster's instances, so they are all retried together.
const fn row(label: &'static str, roles: &'static [Role], after: &'static [After]) -> Type {
    Type {
        after,
        retried_with: Some(""),
        takes_minutes: true,
        ..Type::new(label, roles)
    }
}

const fn search(label: &'static str, roles: &'static [Role], kind: AwsKind, due: Due) -> Type {
    Type {
        class: Class::Search,
        cloud_type: Some(kind.word()),
        due,
        ..row(label, roles, &[])
    }
}

/// A search that another one starts, so that a refusal by one service spoils no other's answer.
const fn follow_up(label: &'static str, kind: AwsKind, due: Due) -> Type {
    Type {
        after: FIRST_SEARCHES,
        ..search(label, NAME_SEARCH, kind, due)
    }
}

static FIRST_SEARCHES: &[After] = &[Any(&GUEST), Any(&INFRASTRUCTURE)];

/// One that stays keeps those after it from being tried, and so IAM, which is after them all.
const fn found(label: &'static str, kind: AwsKind, after: &'static [After]) -> Type {
    Type {
        cloud_type: Some(kind.word()),
        pins: Pins::IfPresentOrUnknown,
        ..row(label, &[Role::FOUND], after)
    }
}

const fn guests(label: &'static str, kind: AwsKind, after: &'static [After]) -> Type {
    Type {
        due: Due::GuestGone,
        is_guests: true,
        ..found(label, kind, after)
    }
}

const fn shareable(label: &'static str, kind: AwsKind, after: &'static [After]) -> Type {
    Type {
        is_shareable: true,
        ..found(label, kind, after)
    }
}

const fn pinning(row: Type) -> Type {
    Type {
        pins: Pins::IfPresentOrUnknown,
        ..row
    }
}

const GUESTS: &str =
    "it has the cluster's tag and the guest's marks, and no node of the cluster is left";
const NETWORK: &str = "it has the cluster's tag, and is part of a network that was made for the cluster and that nobody else uses";
const POINTS_AT_OURS: &str = "it points at the cluster's load balancer or at a VPC endpoint that has gone, or external-dns wrote it for this control plane";
const UNUSED_IAM: &str = "it has the cluster's infraID as a tag, or the name and form that `create iam` gave before 4.23, and nothing else uses it";

resource_types! {
    TAGGED = search("any instance, endpoint or security group left with the cluster's tag", &[Role::MACHINE_SEARCH], TaggedResources, Due::ServicesGone);
    INSTANCES = search("any other instance with the cluster's tag", &[Role::INSTANCE_SEARCH], TaggedInstances, Due::AutoscaledMachinesGone);
    NAMED = search("any instance named {}", NAME_SEARCH, InstancesNamed, Due::Unguarded);
    GUEST = search("what the guest made", &[Role::GUEST_SEARCH], TaggedByGuest, Due::GuestGone);
    INFRASTRUCTURE = pinning(search("the network of {}", NAME_SEARCH, TaggedInfrastructure, Due::Unguarded));
    IAM = search("the IAM of {}", NAME_SEARCH, TaggedIam, Due::Unguarded);
    ENDPOINT_RECORDS = search("the DNS records of its VPC endpoints", NAME_SEARCH, EndpointRecords, Due::Unguarded);
    RECORD_BEHIND = search("the DNS record {}, if it was left", NAME_SEARCH, RecordBehind, Due::Unguarded);
    DOCUMENTS = search("its OIDC documents, if they were left", NAME_SEARCH, IssuerDocuments, Due::Unpublished(OIDC_DISCOVERY));
    KARPENTER = follow_up("Karpenter's launch templates and profiles", TaggedByKarpenter, Due::AutoscaledMachinesGone);
    // Once the balancer and the private zone have gone, nothing proves the public record.
    WILDCARDS = pinning(follow_up("its *.apps records", WildcardRecords, Due::GuestGone));
    BUCKETS = follow_up("its image registry's bucket", TaggedBuckets, Due::GuestGone);
    HOSTNAMES = follow_up("its control plane's DNS records", HostnameRecords, Due::Unguarded);
    ZONES = pinning(follow_up("its private zones", TaggedZones, Due::Unguarded));

    INSTANCE = Type { pins: Pins::IfPresent, is_shareable: true, ..row("instance {}", &[Role::INSTANCE], &[Any(&TAGGED), Any(&INSTANCES), Any(&NAMED), Any(&GUEST), Any(&INFRASTRUCTURE)]) }
        .on("it has the cluster's tag, is in no other VPC, and is a node, bastion or proxy of the cluster");
    ENDPOINT = Type { pins: Pins::IfPresent, is_shareable: true, ..row("VPC endpoint {}", &[Role::VPC_ENDPOINT], &[Any(&TAGGED), Any(&INFRASTRUCTURE)]) }
        .on("it has the cluster's tag, is in no other VPC, and was made for its private link");
    SERVICE = row("endpoint service {}", &[Role::ENDPOINT_SERVICE], &[Any(&ENDPOINT), Any(&LEFT_ENDPOINT)])
        .on("it has the cluster's tag, and no other cluster shows signs of the same infraID");
    TEMPLATE = Type { due: Due::AutoscaledMachinesGone, ..found("launch template {}", LaunchTemplate, &[Any(&KARPENTER), Any(&INSTANCE)]) }
        .on("it has the cluster's tag and Karpenter's marks, and no node of the cluster is left");
    KEY_PAIR = found("key pair {}", KeyPair, &[Any(&INSTANCE)])
        .on("it has the cluster's tag, and no node of the cluster is left");

    // A second run could prove it only by the balancer or the private record, so those wait for it.
    UNRECORDED_WILDCARD = Type { roles: &[Role::UNRECORDED_WILDCARD], ..shareable("DNS record {}", Record, &[Any(&INSTANCE), Any(&WILDCARDS)]) }
        .on(POINTS_AT_OURS);
    // The search for wildcards goes by the balancers that they point at.
    BALANCER = guests("load balancer {}", Balancer, &[Any(&UNRECORDED_WILDCARD)])
        .on(GUESTS);
    TARGET_GROUP = guests("target group {}", TargetGroup, &[Any(&BALANCER)])
        .on(GUESTS);
    VOLUME = guests("volume {}", Volume, &[Any(&INSTANCE)])
        .on("it has the cluster's tag, and is attached to no instance");
    SNAPSHOT = guests("snapshot {}", Snapshot, &[Any(&INSTANCE)])
        .on("it has the cluster's tag and the storage driver's, and no backup tool's");
    BUCKET = guests("bucket {}", Bucket, &[Any(&INSTANCE), Any(&BUCKETS)])
        .on("it has the cluster's tag and the name of its image registry's bucket");
    // An endpoint's record is the last thing to name its service.
    RECORD = Type { pins: Pins::Never, ..shareable("DNS record {}", Record, &[Any(&BALANCER), Any(&SERVICE), Any(&HOSTNAMES), Any(&ENDPOINT_RECORDS), Any(&RECORD_BEHIND)]) }
        .on(POINTS_AT_OURS);
    ZONE = shareable("private zone {}", Zone, &[Any(&RECORD), Any(&ZONES)])
        .on("it is private, serves no other VPC or HostedCluster, and has the cluster's tag, or the form that `create infra` gave before 4.23 and only the cluster's records");

    // A private link's that only a destroy found may still serve a node that stays.
    LEFT_ENDPOINT = row("", &[], &[Any(&BALANCER)]);
    // The VPC's own, such as S3's, serves all that is in it. No record points at it.
    NETWORK_ENDPOINT = Type { pins: Pins::Never, ..shareable("VPC endpoint {}", VpcEndpoint, &[Any(&BALANCER)]) }
        .on(NETWORK);
    INTERFACE = Type { pins: Pins::Never, ..found("network interface {}", Interface, &[Any(&INSTANCE)]) }
        .on("it has the cluster's tag, or is unattached in the cluster's VPC and in only its security groups");
    GROUP = Type { is_shareable: true, ..row("security group {}", &[Role::SECURITY_GROUP], &[Any(&ENDPOINT), Any(&LEFT_ENDPOINT), Any(&NETWORK_ENDPOINT), Any(&INTERFACE)]) }
        .on("it has the cluster's tag, and has a name that HyperShift or the guest gives or is in a VPC that was made for the cluster");
    NAT = shareable("NAT gateway {}", NatGateway, &[Any(&BALANCER)])
        .on(NETWORK);
    ADDRESS = shareable("elastic IP {}", Address, &[Any(&NAT)])
        .on(NETWORK);
    GATEWAY = shareable("internet gateway {}", InternetGateway, &[Any(&NAT)])
        .on(NETWORK);
    SHARE = shareable("resource share {}", Share, &[Any(&GROUP)])
        .on(NETWORK);
    SUBNET = shareable("subnet {}", Subnet, &[Any(&NAT), Any(&SHARE)])
        .on(NETWORK);
    ROUTE_TABLE = shareable("route table {}", RouteTable, &[Any(&SUBNET)])
        .on("it has the cluster's tag or is empty, in a VPC that was made for the cluster and that nobody else uses");
    VPC = shareable("VPC {}", Vpc, &[Any(&ROUTE_TABLE), Any(&GATEWAY), Any(&TARGET_GROUP)])
        .on("it has the cluster's tag, was made for the cluster, and nobody else uses it");
    DHCP = shareable("DHCP options {}", DhcpOptions, &[Any(&VPC)])
        .on(NETWORK);
    // Without a HostedCluster, only the VPC shows whose an untagged zone is.
    LEADING_VPC = pinning(row("", &[], &[Any(&VPC), Any(&ZONE)]));
    LEADING_DHCP = pinning(row("", &[], &[Any(&LEADING_VPC)]));

    // It guards the control plane, so it cannot wait for the network.
    KARPENTERS_PROFILE = pinning(row("", &[], &[Any(&TEMPLATE)]));
    PROFILE = shareable("instance profile {}", Profile, &[
        Any(&IAM), Any(&DHCP), Any(&LEADING_DHCP), Any(&ADDRESS), Any(&ZONE), Any(&BUCKET), Any(&VOLUME), Any(&SNAPSHOT), Any(&KARPENTERS_PROFILE), Any(&KEY_PAIR),
    ])
        .on(UNUSED_IAM);
    // If it has no tag, the components' roles show whose it is.
    WORKERS_ROLE = pinning(row("", &[], &[Any(&PROFILE)]));
    ROLE = shareable("role {}", IamRole, &[Any(&WORKERS_ROLE)])
        .on(UNUSED_IAM);
    // While the cluster's roles say that it had a shared VPC, these show whose.
    LENT_ROLE = pinning(row("", &[], &[Any(&ROLE)]));
    // One that the operator was to delete guards the HostedCluster, and does not wait for the network.
    OPERATORS_DOCUMENT = row("", &[], &[Any(&DOCUMENTS), Any(&INSTANCE)]);
    // The provider is all that leads to its documents, and every role that trusts it needs it.
    DOCUMENT = Type { due: Due::Unpublished(OIDC_DISCOVERY), ..shareable("OIDC document {}", Document, &[Any(&LENT_ROLE)]) }
        .on("it lies under the cluster's infraID, is not newer than the cluster's end, and no other HostedCluster uses it");
    PROVIDER = shareable("OIDC provider {}", Provider, &[Any(&DOCUMENT)])
        .on(UNUSED_IAM);
}
