//! What looks like a cluster's, or lies in its way, and is someone else's.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::account::YEAR;
use super::controllers::machine_tags;
use super::guest::registry_name;
use super::iam::{trusting, trusting_tokens};
use super::plan::{Plan, Tags};
use super::{AwsKind, AwsPurpose, AwsResource, Estate};
use crate::aws::Account;
use crate::{Cluster, ClusterSpec, Scene};

const MONTH: Duration = Duration::from_hours(30 * 24);

/// All of it has to outlive the cluster, and the auditor checks that it does.
pub struct LookAlikes {
    /// A live cluster whose name and infraID extend the cluster's.
    pub neighbour: Cluster,
    /// A private zone that serves the cluster's VPC and another.
    pub company_zone: String,
    /// All but the neighbour's.
    pub resources: Vec<AwsResource>,
}

/// Something that keeps a cluster's network, or a part of it, from going.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intruder {
    /// A node's interface that outlived it, with its tags and its group. It goes with the cluster.
    LooseInterface,
    /// An untagged interface of the customer's in the nodes' subnet.
    ForeignInterface,
    /// An untagged security group of the customer's.
    ForeignGroup,
    /// The same, with a rule that admits the nodes' group.
    ForeignRule,
    /// Another account's endpoint of a private cluster's endpoint service.
    ForeignEndpoint,
}

/// An instance that has a cluster's tag and is none of its machines.
#[derive(Clone, Copy, Debug)]
pub enum Launch {
    /// The customer's own, in the cluster's subnet.
    ByHand,
    /// A worker of a cluster with the same name and infraID, in another VPC.
    InAnotherVpc,
}

impl Scene {
    /// Surrounds a cluster with all that upstream's teardown, or a careless one, would take too.
    #[track_caller]
    pub fn look_alikes(&self, cluster: &Cluster) -> LookAlikes {
        let (aws, infra_id) = (&cluster.aws, &cluster.infra_id);
        let neighbour = ClusterSpec::new(format!("{}-2", cluster.name))
            .infra_id(format!("{infra_id}-2"))
            .estate(Estate::Public);
        let neighbour = self.create(neighbour.region(&aws.region).machines(1).dns_records());

        let mut plan = Plan::new(&aws.region);
        let vpc = aws.resources.iter().find(|it| it.id == aws.vpc);
        plan.account = vpc.map_or(Account::Customer, |it| it.account);
        let (office, _) = plan.bare_network();
        let domain = format!("corp.{}", aws.base_domain);
        let company_zone = plan.zone(&domain, &[&office, &aws.vpc], "corp", &Tags::NONE);
        plan.record(&company_zone, &format!("git.{domain}"), "A", "10.9.0.1");
        let delegated = format!("labs.{domain}");
        plan.record(&company_zone, &delegated, "NS", "ns.example.test.");

        plan.account = Account::Customer;
        let twin = plan.zone(&aws.base_domain, &[], "second-zone", &Tags::NONE);
        plan.alias(&twin, &aws.wildcard(), &neighbour.aws.router_host);
        namesakes(&mut plan, cluster, &neighbour);
        let suffix = &cluster.cluster_id.simple().to_string()[..5];
        standalone(&mut plan, &format!("ci-op-{suffix}"), &aws.base_domain);
        eks(&mut plan, &format!("eks-{suffix}"));

        let made = self.must(self.make_strangers(plan, MONTH));
        LookAlikes {
            neighbour,
            company_zone: made.id(&company_zone),
            resources: made.0,
        }
    }

    /// Someone points the cluster's wildcard in its own public zone at their balancer. Returns the
    /// record's id.
    #[track_caller]
    pub fn take_over_wildcard(&self, cluster: &Cluster) -> String {
        let aws = &cluster.aws;
        self.make_one(cluster, |plan| {
            let (vpc, subnet) = plan.bare_network();
            let name = format!("a{}", &uuid::Uuid::new_v4().simple().to_string()[..31]);
            let (service, tags) = ("ingress/nginx", Tags::owned_by("successor"));
            let (_, host) = plan.classic_balancer(&name, service, (&vpc, &subnet), &tags);
            plan.alias(&aws.public_zone, &aws.wildcard(), &host)
        })
    }

    /// Someone adds `host` to the cluster's private zone, with which it is to go. Returns the record's id.
    #[track_caller]
    pub fn add_private_record(
        &self,
        cluster: &Cluster,
        host: &str,
        kind: &str,
        value: &str,
    ) -> String {
        let (aws, name) = (&cluster.aws, format!("{host}.{}", cluster.aws.domain()));
        let id = self.make_one(cluster, |plan| {
            plan.purpose = AwsPurpose::Zone;
            plan.record(&aws.private_zone, &name, kind, value)
        });
        let mut owners = self.tenancy.owners.lock();
        owners.insert(id.clone(), cluster.built.uid.clone());
        id
    }

    /// A cluster of the same name and namespace on another management cluster has the API's hostname.
    /// Returns the ids of the records that say so.
    #[track_caller]
    pub fn publish_elsewhere(&self, cluster: &Cluster) -> Vec<String> {
        let owners = cluster.left_in_aws().into_iter().map(|it| it.id.clone());
        let owners = owners.filter(|id| id.contains("api-") && id.contains("-external-dns."));
        let value = format!(
            "\"heritage=external-dns,external-dns/owner=elsewhere,external-dns/resource=route/{}/kube-apiserver\"",
            cluster.control_plane_namespace
        );
        let rewrite = |id: String| {
            self.remove_in_aws(&id);
            let parts = Vec::from_iter(id.split('/'));
            self.make_one(cluster, |plan| {
                plan.record(parts[0], parts[2], "TXT", &value)
            })
        };
        owners.map(rewrite).collect()
    }

    /// Returns its id.
    #[track_caller]
    pub fn intrude(&self, cluster: &Cluster, intruder: Intruder) -> String {
        let aws = &cluster.aws;
        let interface = |groups: &[&str], description| json!({"subnet": aws.subnet, "groups": groups, "description": description});
        let id = self.make_one(cluster, |plan| match intruder {
            Intruder::LooseInterface => {
                plan.purpose = AwsPurpose::Loose;
                let step = interface(&[&aws.node_group], "");
                plan.add(AwsKind::Interface, &machine_tags(cluster, "gone"), step)
            }
            Intruder::ForeignInterface => {
                let name = format!("database-{}", uuid::Uuid::new_v4());
                let group = plan.group(&aws.vpc, &name, "database", &Tags::NONE);
                let step = interface(&[&group], "RDSNetworkInterface");
                plan.add(AwsKind::Interface, &Tags::NONE, step)
            }
            Intruder::ForeignGroup | Intruder::ForeignRule => {
                let name = format!("office-{}", uuid::Uuid::new_v4());
                let group = plan.group(&aws.vpc, &name, "office", &Tags::NONE);
                let source = match intruder {
                    Intruder::ForeignRule => &aws.node_group,
                    _ => "192.0.2.0/24",
                };
                plan.rule(&group, source, Some(22), "");
                group
            }
            Intruder::ForeignEndpoint => {
                plan.account = Account::Stranger;
                let (vpc, subnet) = plan.bare_network();
                let service = aws.id(AwsKind::EndpointService, AwsPurpose::Operated);
                let step = json!({
                    "vpc": vpc, "service": format!("com.amazonaws.vpce.{}.{service}", aws.region),
                    "host": "stranger.test", "tables": [], "subnets": [subnet], "groups": [],
                });
                plan.add(AwsKind::Endpoint, &Tags::NONE, step)
            }
        });
        if intruder == Intruder::LooseInterface {
            let mut owners = self.tenancy.owners.lock();
            owners.insert(id.clone(), cluster.built.uid.clone());
        }
        id
    }

    /// Returns the instance's id.
    #[track_caller]
    pub fn launch_in_aws(&self, cluster: &Cluster, launch: Launch) -> String {
        self.make_one(cluster, |plan| {
            let (subnet, tags) = match launch {
                Launch::ByHand => (
                    cluster.aws.subnet.clone(),
                    Tags::owned_by(&cluster.infra_id),
                ),
                Launch::InAnotherVpc => (plan.bare_network().1, machine_tags(cluster, "namesake")),
            };
            plan.instance(&subnet, &[], &tags, json!({}))
        })
    }

    #[track_caller]
    fn make_one(&self, beside: &Cluster, add: impl FnOnce(&mut Plan) -> String) -> String {
        let mut plan = Plan::new(&beside.aws.region);
        let id = add(&mut plan);
        self.must(self.make_strangers(plan, Duration::ZERO)).id(&id)
    }
}

/// What has a name that the cluster's would have, or that starts or ends like one.
fn namesakes(plan: &mut Plan, cluster: &Cluster, neighbour: &Cluster) {
    let infra_id = &cluster.infra_id;
    let issuer = format!("https://oidc.example.test/{infra_id}");
    plan.provider(&issuer, &Tags::NONE);
    let theirs = Tags::NONE.and("hypershift.openshift.io/infra-id", &neighbour.infra_id);
    let unused = ["kms-provider", "shared-role", "karpenter", "node-pool"]
        .map(|suffix| format!("{infra_id}-{suffix}"))
        .into_iter()
        .filter(|name| cluster.aws.resources.iter().all(|it| it.id != *name));
    for (name, tags) in unused.zip([Tags::NONE, theirs]) {
        let trust = trusting_tokens(&issuer, &["default:app"]);
        plan.role(&name, trust, (std::slice::from_ref(&name), &[]), &tags);
    }
    for (name, tags) in [
        (format!("{infra_id}-image-registry-backup"), Tags::NONE),
        (
            registry_name(infra_id, &cluster.aws.region, 'z'),
            Tags::owned_by(&neighbour.infra_id),
        ),
    ] {
        let bucket = plan.bucket(&name, false, &tags);
        plan.object(&bucket, "keep", &[Some("precious")]);
    }
}

/// A cluster of openshift/installer's, whose CI also sets `expirationDate`. No source but memory for
/// the names here and in [`eks`].
fn standalone(plan: &mut Plan, infra_id: &str, base_domain: &str) {
    let expired = (Timestamp::now() - YEAR).strftime("%Y-%m-%dT%H:%M+00:00");
    let tags = Tags::owned_by(infra_id).and("expirationDate", expired.to_string());
    let named = |suffix: &str| tags.named(format!("{infra_id}-{suffix}"));
    let zone = plan.zone_name();
    let (vpc, subnet) = tagged_network(plan, &named("vpc"), &named(&format!("public-{zone}")));
    plan.add(AwsKind::InternetGateway, &named("igw"), json!({"vpc": vpc}));
    plan.add(AwsKind::Address, &named(&format!("eip-{zone}")), json!({}));
    plan.instance(&subnet, &[], &named("master-0"), json!({}));
    let domain = format!("{infra_id}.{base_domain}");
    plan.zone(&domain, &[&vpc], infra_id, &named("int"));
    let trust = trusting(json!({"Service": "ec2.amazonaws.com"}));
    let (role, policy) = (
        format!("{infra_id}-worker-role"),
        format!("{infra_id}-worker-policy"),
    );
    plan.role(&role, trust, (&[policy], &[]), &named("worker-role"));
    let registry = registry_name(infra_id, &plan.region, 'q');
    plan.bucket(&registry, false, &named("image-registry"));
}

/// Scaled to zero, so that no instance says that it lives.
fn eks(plan: &mut Plan, name: &str) {
    let tags = Tags::owned_by(name);
    let (vpc, subnet) = tagged_network(plan, &tags.named(format!("{name}-vpc")), &tags);
    let group = format!("eks-cluster-sg-{name}-1234567");
    let group_tags = tags.named(&group).and("aws:eks:cluster-name", name);
    plan.group(&vpc, &group, "EKS created security group", &group_tags);
    let balancer = format!("a{}", &uuid::Uuid::new_v4().simple().to_string()[..31]);
    plan.classic_balancer(&balancer, "default/web", (&vpc, &subnet), &tags);
}

/// Its S3 endpoint gives it an age.
fn tagged_network(plan: &mut Plan, vpc_tags: &Tags, tags: &Tags) -> (String, String) {
    let vpc = plan.vpc(vpc_tags);
    let subnet = plan.subnet(&vpc, "10.0.0.0/20", tags);
    let service = format!("com.amazonaws.{}.s3", plan.region);
    let step = json!({"vpc": vpc, "service": service, "tables": [], "subnets": [], "groups": []});
    plan.add(AwsKind::Endpoint, vpc_tags, step);
    (vpc, subnet)
}
