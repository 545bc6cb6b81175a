//! One cluster's turn in openshift/release `core-services/ipi-deprovision/aws.sh`.
//!
//! It makes the requests of openshift/hypershift `cmd/infra/aws/{destroy,destroy_iam}.go` in their
//! order, but takes the ids from the lab and not from the lists. Unlike upstream it deletes a
//! bucket's old versions, or it would never end.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::aws::AwsService::{Ec2, Elb, ElbV2, Iam, Ram, Route53, S3};
use crate::aws::{Account, AwsKind, AwsPurpose, AwsRequest, AwsResource, AwsService, ids};
use crate::kube::{Kind, Object, Ref};
use crate::wait::PATIENCE;
use crate::{Cluster, Scene};

const PASS_INTERVAL: Duration = Duration::from_secs(5);
const SHORT_PAUSE: Duration = Duration::from_millis(200);
/// The script's first two tiers, for a deletion that is two hours old.
const STRIPPED: [Kind; 6] = [
    Kind::AWS_MACHINE,
    Kind::MACHINE,
    Kind::MACHINE_SET,
    Kind::MACHINE_DEPLOYMENT,
    Kind::CLUSTER,
    Kind::HOSTED_CONTROL_PLANE,
];

/// Each kind with its list, in the order of a pass. The kinds of a stage wait for the stage before.
#[rustfmt::skip]
const STAGES: [&[(AwsKind, AwsService, &str)]; 4] = [
    &[
        (AwsKind::Instance, Ec2, "DescribeInstances"),
        (AwsKind::InternetGateway, Ec2, "DescribeInternetGateways"),
        (AwsKind::Record, Route53, "/2013-04-01/hostedzone"),
        (AwsKind::Bucket, S3, "/"),
        (AwsKind::ClassicBalancer, Elb, "DescribeLoadBalancers"),
        (AwsKind::NetworkBalancer, ElbV2, "DescribeLoadBalancers"),
        (AwsKind::TargetGroup, ElbV2, "DescribeTargetGroups"),
        (AwsKind::Rule, Ec2, "DescribeSecurityGroups"),
        (AwsKind::Share, Ram, ""),
        (AwsKind::Endpoint, Ec2, "DescribeVpcEndpoints"),
        (AwsKind::Zone, Route53, "/2013-04-01/hostedzone"),
        (AwsKind::RouteTable, Ec2, "DescribeRouteTables"),
        (AwsKind::NatGateway, Ec2, "DescribeNatGateways"),
    ],
    &[(AwsKind::SecurityGroup, Ec2, "DescribeSecurityGroups"), (AwsKind::Subnet, Ec2, "DescribeSubnets")],
    &[(AwsKind::Vpc, Ec2, "DescribeVpcs")],
    &[(AwsKind::Address, Ec2, "DescribeAddresses"), (AwsKind::DhcpOptions, Ec2, "DescribeDhcpOptions")],
];

impl Scene {
    /// Deletes the cluster, waits for `grace`, strips what is left, and destroys its infrastructure
    /// and its IAM. Returns whether the wait was in vain.
    #[track_caller]
    pub fn prune_as_upstream(&self, cluster: &Cluster, grace: Duration) -> bool {
        self.must(async {
            self.start_destroy(cluster).await?;
            let is_stuck = !self.await_teardown(cluster, grace).await?;
            for kind in STRIPPED.into_iter().filter(|_| is_stuck) {
                let api = &self.world().api;
                for object in api.list(kind, &cluster.control_plane_namespace).await? {
                    if !object.finalizers().is_empty() {
                        self.set_finalizers(&Ref::of(kind, &object), &[]).await?;
                    }
                }
            }
            let job = Job::new(self, cluster);
            job.infrastructure(PASS_INTERVAL).await?;
            job.iam().await?;
            self.set_finalizers(&cluster.hosted_cluster(), &[]).await?;
            Ok(is_stuck)
        })
    }

    /// `hypershift destroy infra aws`, through the scene's gateway, and with less rest between passes.
    #[track_caller]
    pub fn destroy_infra_as_upstream(&self, cluster: &Cluster) {
        self.must(Job::new(self, cluster).infrastructure(SHORT_PAUSE));
    }

    /// `hypershift destroy iam aws`, which starts with the provider.
    #[track_caller]
    pub fn destroy_iam_as_upstream(&self, cluster: &Cluster) {
        self.must(Job::new(self, cluster).iam());
    }
}

struct Job<'a> {
    scene: &'a Scene,
    cluster: &'a Cluster,
}

impl<'a> Job<'a> {
    fn new(scene: &'a Scene, cluster: &'a Cluster) -> Self {
        Self { scene, cluster }
    }

    /// Returns the answer, whatever it says, once it is not a throttle.
    async fn send(&self, account: Account, request: AwsRequest) -> Result<String> {
        let request = request.region(&self.cluster.aws.region);
        loop {
            let (_, body) = self
                .scene
                .aws()
                .send(&account.access_key(), &request)
                .await?;
            if !body.contains("Throttling") && !body.contains("RequestLimitExceeded") {
                return Ok(body);
            }
            tokio::time::sleep(SHORT_PAUSE).await;
        }
    }

    async fn left(&self, wanted: impl Fn(&AwsResource) -> bool) -> Result<Vec<&'a AwsResource>> {
        let is_sought = |it: &&AwsResource| {
            use AwsPurpose::*;
            !matches!(it.purpose, Foreign | ExternalDns | Documents) && wanted(it)
        };
        let mut left: Vec<_> = (self.cluster.aws.resources.iter().filter(is_sought)).collect();
        let conditions = self.scene.world().moto.inspect(&ids(left.clone())).await?;
        left.retain(|it| conditions[&*it.id].exists);
        Ok(left)
    }

    async fn infrastructure(&self, rest: Duration) -> Result<()> {
        let started = Instant::now();
        loop {
            let in_the_way = self.pass().await?;
            if in_the_way.is_empty() {
                return Ok(());
            }
            ensure!(started.elapsed() < PATIENCE, "{in_the_way:?} will not go");
            tokio::time::sleep(rest).await;
        }
    }

    /// Returns what ended it early.
    async fn pass(&self) -> Result<Vec<&'a str>> {
        for stage in STAGES {
            let mut refused = Vec::new();
            for &(kind, service, list) in stage {
                let list = match service {
                    Ram => None,
                    Route53 | S3 => Some(AwsRequest::rest(service, "GET", list, "")),
                    _ => Some(AwsRequest::query(service, list, &[])),
                };
                if let Some(list) = list {
                    self.send(Account::Customer, list).await?;
                }
                // The default group and the main table go with the VPC, and a zone's records with it.
                let is_apart = |it: &AwsResource| match it.kind {
                    AwsKind::SecurityGroup => it.parent.is_none(),
                    AwsKind::RouteTable => it.parent.is_none() || it.name.is_empty(),
                    AwsKind::Record => it.parent.as_ref() == Some(&self.cluster.aws.public_zone),
                    _ => true,
                };
                let wanted = |it: &AwsResource| it.kind == kind && is_apart(it);
                for resource in self.left(wanted).await? {
                    self.delete(resource).await?;
                }
                refused.extend(ids(self.left(wanted).await?));
            }
            if !refused.is_empty() {
                return Ok(refused);
            }
        }
        Ok(Vec::new())
    }

    async fn query(&self, it: &AwsResource, action: &str, with: &[(&str, &str)]) -> Result<()> {
        let service = match it.kind {
            AwsKind::ClassicBalancer => Elb,
            AwsKind::NetworkBalancer | AwsKind::TargetGroup => ElbV2,
            AwsKind::Provider | AwsKind::Role | AwsKind::Profile => Iam,
            _ => Ec2,
        };
        let request = AwsRequest::query(service, action, with);
        self.send(it.account, request).await.map(drop)
    }

    async fn delete(&self, it: &AwsResource) -> Result<()> {
        let (id, parent) = (it.id.as_str(), it.parent.as_deref().unwrap_or_default());
        let (action, parameter) = match it.kind {
            AwsKind::Record => return self.empty_zone(it.account, parent, &it.name).await,
            AwsKind::Zone => {
                self.empty_zone(it.account, id, "").await?;
                let path = format!("/2013-04-01/hostedzone/{id}");
                let request = AwsRequest::rest(Route53, "DELETE", &path, "");
                return self.send(it.account, request).await.map(drop);
            }
            AwsKind::Bucket => return self.delete_bucket(it).await,
            AwsKind::Share => {
                let path = format!("/deleteresourceshare?resourceShareArn={id}");
                let request = AwsRequest::rest(Ram, "DELETE", &path, "");
                return self.send(it.account, request).await.map(drop);
            }
            AwsKind::Rule => {
                let with = [("GroupId", parent), ("SecurityGroupRuleId.1", id)];
                return self.query(it, "RevokeSecurityGroupIngress", &with).await;
            }
            AwsKind::InternetGateway => {
                let with = [("InternetGatewayId", id), ("VpcId", &self.cluster.aws.vpc)];
                self.query(it, "DetachInternetGateway", &with).await?;
                ("DeleteInternetGateway", "InternetGatewayId")
            }
            AwsKind::RouteTable => {
                for association in it.aliases.iter().filter(|_| it.parent.is_none()) {
                    let with = [("AssociationId", association.as_str())];
                    self.query(it, "DisassociateRouteTable", &with).await?;
                }
                ("DeleteRouteTable", "RouteTableId")
            }
            AwsKind::Instance => ("TerminateInstances", "InstanceId.1"),
            AwsKind::ClassicBalancer => ("DeleteLoadBalancer", "LoadBalancerName"),
            AwsKind::NetworkBalancer => ("DeleteLoadBalancer", "LoadBalancerArn"),
            AwsKind::TargetGroup => ("DeleteTargetGroup", "TargetGroupArn"),
            AwsKind::Endpoint => ("DeleteVpcEndpoints", "VpcEndpointId.1"),
            AwsKind::NatGateway => ("DeleteNatGateway", "NatGatewayId"),
            AwsKind::SecurityGroup => ("DeleteSecurityGroup", "GroupId"),
            AwsKind::Subnet => ("DeleteSubnet", "SubnetId"),
            AwsKind::Vpc => ("DeleteVpc", "VpcId"),
            AwsKind::Address => ("ReleaseAddress", "AllocationId"),
            AwsKind::DhcpOptions => ("DeleteDhcpOptions", "DhcpOptionsId"),
            _ => return Ok(()),
        };
        self.query(it, action, &[(parameter, id)]).await
    }

    /// Deletes the zone's records whose names end in `name`, each as it was listed.
    async fn empty_zone(&self, account: Account, zone: &str, name: &str) -> Result<()> {
        let path = format!("/2013-04-01/hostedzone/{zone}/rrset");
        let listed = (self.send(account, AwsRequest::rest(Route53, "GET", &path, ""))).await?;
        let ending = format!("{}.</Name>", name.trim_start_matches('*'));
        let is_doomed = |record: &&str| {
            record.contains(&ending) && !record.contains(">SOA<") && !record.contains(">NS<")
        };
        let changes: String = (sections(&listed, "ResourceRecordSet").iter().copied())
            .filter(is_doomed)
            .map(|it| {
                format!("<Change><Action>DELETE</Action><ResourceRecordSet>{it}</ResourceRecordSet></Change>")
            })
            .collect();
        if !changes.is_empty() {
            let body = format!(
                "<ChangeResourceRecordSetsRequest><ChangeBatch><Changes>{changes}</Changes></ChangeBatch></ChangeResourceRecordSetsRequest>"
            );
            (self.send(account, AwsRequest::rest(Route53, "POST", &path, body))).await?;
        }
        Ok(())
    }

    async fn delete_bucket(&self, bucket: &AwsResource) -> Result<()> {
        let send = async |method, query: &str, body: String| {
            let request = AwsRequest::rest(S3, method, &format!("/{}{query}", bucket.id), body);
            self.send(bucket.account, request).await
        };
        let listed = send("GET", "?versions", String::new()).await?;
        let objects: String = (["Version", "DeleteMarker"].iter())
            .flat_map(|name| sections(&listed, name))
            .map(|it| {
                let [key, version] = ["Key", "VersionId"].map(|name| sections(it, name).concat());
                format!("<Object><Key>{key}</Key><VersionId>{version}</VersionId></Object>")
            })
            .collect();
        send("POST", "?delete", format!("<Delete>{objects}</Delete>")).await?;
        send("DELETE", "", String::new()).await.map(drop)
    }

    async fn iam(&self) -> Result<()> {
        let all = self.left(|it| it.purpose == AwsPurpose::Iam).await?;
        let of_kind = |kind| all.iter().filter(move |it| it.kind == kind);
        for provider in of_kind(AwsKind::Provider) {
            (self.query(provider, "ListOpenIDConnectProviders", &[])).await?;
            let with = [("OpenIDConnectProviderArn", &*provider.id)];
            (self.query(provider, "DeleteOpenIDConnectProvider", &with)).await?;
        }
        for profile in of_kind(AwsKind::Profile) {
            let name = ("InstanceProfileName", &*profile.id);
            self.query(profile, "GetInstanceProfile", &[name]).await?;
            let with = [name, ("RoleName", &self.cluster.aws.worker_role)];
            (self.query(profile, "RemoveRoleFromInstanceProfile", &with)).await?;
            (self.query(profile, "DeleteInstanceProfile", &[name])).await?;
        }
        for role in of_kind(AwsKind::Role) {
            let name = ("RoleName", &*role.id);
            for read in ["GetRole", "ListAttachedRolePolicies", "ListRolePolicies"] {
                self.query(role, read, &[name]).await?;
            }
            for policy in &role.policies {
                let (action, parameter) = match policy.starts_with("arn:") {
                    true => ("DetachRolePolicy", "PolicyArn"),
                    false => ("DeleteRolePolicy", "PolicyName"),
                };
                (self.query(role, action, &[name, (parameter, policy)])).await?;
            }
            self.query(role, "DeleteRole", &[name]).await?;
        }
        Ok(())
    }
}

/// The contents of each element of this name.
fn sections<'x>(xml: &'x str, name: &str) -> Vec<&'x str> {
    let (open, close) = (format!("<{name}>"), format!("</{name}>"));
    let content = |rest: &'x str| Some(rest.split_once(&close)?.0);
    xml.split(&open).skip(1).filter_map(content).collect()
}
