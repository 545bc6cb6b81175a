//! The kinds of AWS resource, and of search, and how each is written in an ARN.

use crate::catalog::Role;

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident = $service:literal $word:literal $prefix:literal $role:ident;)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum AwsKind { $($(#[$doc])* $kind),* }

        impl AwsKind {
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            const fn row(self) -> (&'static str, &'static str, &'static str, Role) {
                match self { $(Self::$kind => ($service, $word, $prefix, Role::$role)),* }
            }
        }
    };
}

// Each has its service, its word in an ARN, what its ids begin with, and its role in the ledger.
kinds! {
    Instance = "ec2" "instance" "i-" INSTANCE;
    VpcEndpoint = "ec2" "vpc-endpoint" "vpce-" VPC_ENDPOINT;
    SecurityGroup = "ec2" "security-group" "sg-" SECURITY_GROUP;
    EndpointService = "ec2" "vpc-endpoint-service" "vpce-svc-" ENDPOINT_SERVICE;
    Vpc = "ec2" "vpc" "vpc-" FOUND;
    Subnet = "ec2" "subnet" "subnet-" FOUND;
    RouteTable = "ec2" "route-table" "rtb-" FOUND;
    InternetGateway = "ec2" "internet-gateway" "igw-" FOUND;
    NatGateway = "ec2" "natgateway" "nat-" FOUND;
    Address = "ec2" "elastic-ip" "eipalloc-" FOUND;
    DhcpOptions = "ec2" "dhcp-options" "dopt-" FOUND;
    Interface = "ec2" "network-interface" "eni-" FOUND;
    KeyPair = "ec2" "key-pair" "key-" FOUND;
    LaunchTemplate = "ec2" "launch-template" "lt-" FOUND;
    Volume = "ec2" "volume" "vol-" FOUND;
    Snapshot = "ec2" "snapshot" "snap-" FOUND;
    ClassicBalancer = "elasticloadbalancing" "loadbalancer" "" FOUND;
    /// Named `TYPE/NAME/ID`.
    Balancer = "elasticloadbalancing" "loadbalancer" "" FOUND;
    TargetGroup = "elasticloadbalancing" "targetgroup" "" FOUND;
    Zone = "route53" "hostedzone" "" FOUND;
    /// Named `ZONE/TYPE/NAME`.
    Record = "route53" "record" "" FOUND;
    Bucket = "s3" "bucket" "" FOUND;
    /// An OIDC document, named `BUCKET/KEY`.
    Document = "s3" "object" "" FOUND;
    IamRole = "iam" "role" "" FOUND;
    Profile = "iam" "instance-profile" "" FOUND;
    Provider = "iam" "oidc-provider" "" FOUND;
    Share = "ram" "resource-share" "" FOUND;

    /// A search for all that the cluster's controllers made in EC2.
    TaggedResources = "ec2" "tagged-resources" "" MACHINE_SEARCH;
    /// A search for its instances and their default security group.
    TaggedInstances = "ec2" "tagged-instances" "" INSTANCE_SEARCH;
    /// A search for the instance of a machine that records no id.
    InstancesNamed = "ec2" "instances-named" "" NAME_SEARCH;
    TaggedByGuest = "ec2" "tagged-by-guest" "" GUEST_SEARCH;
    TaggedByKarpenter = "ec2" "tagged-by-karpenter" "" NAME_SEARCH;
    TaggedInfrastructure = "ec2" "tagged-infrastructure" "" NAME_SEARCH;
    TaggedIam = "ec2" "tagged-iam" "" NAME_SEARCH;
    TaggedZones = "ec2" "tagged-zones" "" NAME_SEARCH;
    TaggedBuckets = "ec2" "tagged-buckets" "" NAME_SEARCH;
    WildcardRecords = "ec2" "wildcard-records" "" NAME_SEARCH;
    /// A search for what external-dns wrote for the control plane.
    HostnameRecords = "ec2" "hostname-records" "" NAME_SEARCH;
    /// A search for the OIDC documents that the operator was to delete.
    IssuerDocuments = "ec2" "issuer-documents" "" NAME_SEARCH;
    /// A search for the records of a private cluster's VPC endpoints.
    EndpointRecords = "ec2" "endpoint-records" "" NAME_SEARCH;
    /// The same in a version 1 ledger, which has one for each record, named `GROUP.RECORD`.
    RecordBehind = "ec2" "dns-record-behind" "" NAME_SEARCH;
}

impl AwsKind {
    pub fn service(self) -> &'static str {
        self.row().0
    }

    /// Its word in an ARN.
    pub const fn word(self) -> &'static str {
        self.row().1
    }

    pub(super) fn prefix(self) -> &'static str {
        self.row().2
    }

    pub fn role(self) -> Role {
        self.row().3
    }

    /// Whether it is in the management cluster's account, which no object names.
    pub fn is_managements(self) -> bool {
        matches!(self, Self::EndpointService | Self::Document)
    }
}
