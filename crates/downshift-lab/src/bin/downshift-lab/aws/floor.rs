//! The least time in which anything could clear a fleet, given the gateway's delays and quotas.
//!
//! Each resource needs a proof, its deletes and a confirmation. Where one list or batch can serve
//! many, it counts once for the whole fleet. Kubernetes is taken to cost nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use downshift_lab::AwsService::{Ec2, Elb, ElbV2, Iam, Route53, S3};
use downshift_lab::{AwsDelays, AwsKind, AwsQuota, AwsResource, AwsService};

/// Requests that must follow one another: a list, the instances or balancers, a list that finds
/// them gone, the groups, the subnets, the VPC, its confirmation, a policy, a role, and a list.
const LONGEST_CHAIN: u32 = 10;

/// The least number of requests, by action. A share of a page or a batch is a fraction.
#[derive(Default)]
pub struct Work(BTreeMap<(AwsService, &'static str), f64>);

pub struct Floor {
    pub time: Duration,
    /// What sets it.
    pub limit: String,
}

impl Work {
    pub fn of(doomed: &[&AwsResource]) -> Self {
        let mut work = Self::default();
        for resource in doomed {
            let is_inside = |other: &&&AwsResource| other.parent.as_ref() == Some(&resource.id);
            let is_holder = |other: &&&AwsResource| resource.parent.as_ref() == Some(&other.id);
            match resource.kind {
                AwsKind::Zone => work.zone(doomed.iter().any(|it| is_inside(&it))),
                // In a zone that stays, a page holds 300 and a batch 1,000.
                AwsKind::Record if !doomed.iter().any(|it| is_holder(&it)) => {
                    work.list(Route53, "ListResourceRecordSets", 300);
                    work.batch(Route53, "ChangeResourceRecordSets", 1000);
                }
                _ => work.other(resource),
            }
        }
        work
    }

    fn batch(&mut self, service: AwsService, action: &'static str, size: u32) {
        *self.0.entry((service, action)).or_default() += 1. / f64::from(size);
    }

    fn each(&mut self, service: AwsService, actions: &[&'static str]) {
        for action in actions {
            self.batch(service, action, 1);
        }
    }

    /// Once for the proof and once for the confirmation.
    fn list(&mut self, service: AwsService, action: &'static str, page: u32) {
        self.batch(service, action, page / 2);
    }

    /// Only `GetHostedZone` shows that no other VPC uses it. The list shows whether it has records.
    fn zone(&mut self, has_records: bool) {
        self.list(Route53, "ListHostedZones", 100);
        self.batch(Route53, "ListTagsForResources", 10);
        self.each(Route53, &["GetHostedZone", "DeleteHostedZone"]);
        if has_records {
            let emptying = ["ListResourceRecordSets", "ChangeResourceRecordSets"];
            self.each(Route53, &emptying);
        }
    }

    fn ec2(&mut self, list: &'static str, deletes: &[&'static str]) {
        self.list(Ec2, list, 1000);
        self.each(Ec2, deletes);
    }

    fn balancing(&mut self, service: AwsService, list: &'static str, delete: &'static str) {
        self.list(service, list, 400);
        self.batch(service, "DescribeTags", 20);
        self.each(service, &[delete]);
    }

    fn other(&mut self, it: &AwsResource) {
        match it.kind {
            // The default group and the main table go with the VPC. The first table has no name.
            AwsKind::SecurityGroup if it.parent.is_some() => {}
            AwsKind::RouteTable if it.parent.is_some() && !it.name.is_empty() => {}
            AwsKind::Instance => {
                self.ec2("DescribeInstances", &[]);
                self.batch(Ec2, "TerminateInstances", 1000);
            }
            AwsKind::Endpoint => {
                self.ec2("DescribeVpcEndpoints", &[]);
                self.batch(Ec2, "DeleteVpcEndpoints", 25);
            }
            AwsKind::InternetGateway => self.ec2(
                "DescribeInternetGateways",
                &["DetachInternetGateway", "DeleteInternetGateway"],
            ),
            AwsKind::Vpc => self.ec2("DescribeVpcs", &["DeleteVpc"]),
            AwsKind::DhcpOptions => self.ec2("DescribeDhcpOptions", &["DeleteDhcpOptions"]),
            AwsKind::Subnet => self.ec2("DescribeSubnets", &["DeleteSubnet"]),
            AwsKind::Address => self.ec2("DescribeAddresses", &["ReleaseAddress"]),
            AwsKind::NatGateway => self.ec2("DescribeNatGateways", &["DeleteNatGateway"]),
            AwsKind::RouteTable => self.ec2("DescribeRouteTables", &["DeleteRouteTable"]),
            AwsKind::SecurityGroup => self.ec2("DescribeSecurityGroups", &["DeleteSecurityGroup"]),
            AwsKind::ClassicBalancer => {
                self.balancing(Elb, "DescribeLoadBalancers", "DeleteLoadBalancer");
            }
            AwsKind::NetworkBalancer => {
                self.balancing(ElbV2, "DescribeLoadBalancers", "DeleteLoadBalancer");
            }
            AwsKind::TargetGroup => {
                self.balancing(ElbV2, "DescribeTargetGroups", "DeleteTargetGroup");
            }
            AwsKind::Bucket => {
                self.list(S3, "ListBuckets", 10_000);
                self.each(S3, &["GetBucketTagging", "ListObjectVersions"]);
                self.each(S3, &["DeleteObjects", "DeleteBucket"]);
            }
            // IAM's lists have no tags, so they serve only to confirm.
            AwsKind::Role => {
                self.batch(Iam, "ListRoles", 1000);
                self.each(Iam, &["GetRole", "DeleteRole"]);
                self.each(Iam, &["ListRolePolicies", "ListAttachedRolePolicies"]);
                for policy in &it.policies {
                    match policy.starts_with("arn:") {
                        true => self.each(Iam, &["DetachRolePolicy"]),
                        false => self.each(Iam, &["DeleteRolePolicy"]),
                    }
                }
            }
            AwsKind::Profile => {
                self.batch(Iam, "ListInstanceProfiles", 1000);
                self.each(Iam, &["GetInstanceProfile", "DeleteInstanceProfile"]);
                self.each(Iam, &["RemoveRoleFromInstanceProfile"]);
            }
            AwsKind::Provider => {
                self.batch(Iam, "ListOpenIDConnectProviders", 1000);
                self.each(Iam, &["GetOpenIDConnectProvider"]);
                self.each(Iam, &["DeleteOpenIDConnectProvider"]);
            }
            // The rest goes with what holds it, or the benchmark's fleet has none.
            _ => {}
        }
    }

    pub fn requests(&self) -> impl Iterator<Item = (AwsService, &'static str, usize)> {
        // Sums of fractions can come out a hair above a whole number.
        let whole = |count: f64| (count - 1e-6).ceil() as usize;
        (self.0.iter()).map(move |(&(service, action), &count)| (service, action, whole(count)))
    }

    pub fn floor(&self, delays: AwsDelays, quotas: &[AwsQuota]) -> Floor {
        let mut waits = vec![delays.instance, delays.balancer_interfaces, delays.endpoint];
        if self.0.contains_key(&(Ec2, "DeleteNatGateway")) {
            waits.push(delays.nat_gateway);
        }
        let mut floor = Floor {
            time: waits.into_iter().max().unwrap_or_default() + delays.latency * LONGEST_CHAIN,
            limit: "the delays".to_owned(),
        };
        let mut tokens: BTreeMap<(usize, &str), usize> = BTreeMap::new();
        for (service, action, count) in self.requests() {
            for (index, quota) in AwsQuota::governing(quotas, service, action) {
                let bucket = if quota.per_action { action } else { "requests" };
                *tokens.entry((index, bucket)).or_default() += count;
            }
        }
        for ((index, bucket), count) in tokens {
            let quota = &quotas[index];
            let seconds = (count as f64 - quota.burst).max(0.) / quota.per_second;
            let time = Duration::from_secs_f64(seconds) + delays.latency;
            if time > floor.time {
                let (service, rate) = (quota.service, quota.per_second);
                let limit = format!("{count} {service:?} {bucket} at {rate} a second");
                floor = Floor { time, limit };
            }
        }
        floor
    }
}
