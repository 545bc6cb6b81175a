//! What the lab puts in AWS, named and tagged as upstream's CLI, controllers and guests do it.
//!
//! A path with no repository is in openshift/hypershift.

mod account;
pub(super) mod backdoor;
mod controllers;
mod dns;
mod guest;
mod iam;
mod neighbours;
mod network;
mod plan;
mod resource;
mod spec;

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use self::account::Commons;
pub(crate) use self::account::Tenancy;
pub(crate) use self::backdoor::Condition;
pub use self::neighbours::{Intruder, Launch, LookAlikes};
use self::plan::{Plan, Tags};
pub(crate) use self::resource::ids;
pub use self::resource::{AwsKind, AwsPurpose, AwsResource};
pub(crate) use self::spec::AwsSpec;
pub use self::spec::{Estate, Shared};
use super::{AWS_REGION, Account, Moto};
use crate::cluster::Layout;

/// The management cluster's bucket of OIDC documents, in [`Account::Management`].
pub const OIDC_BUCKET: &str = "hypershift-oidc";

/// A cluster's names and ids in AWS. What it does not have is empty.
#[derive(Clone, Debug, Default)]
pub struct AwsLayout {
    pub region: String,
    pub base_domain: String,
    /// What comes before the base domain in its own domain.
    pub domain_prefix: String,
    pub public_zone: String,
    pub private_zone: String,
    pub local_zone: String,
    pub vpc: String,
    /// The nodes'.
    pub subnet: String,
    pub public_subnet: String,
    pub node_group: String,
    pub issuer_url: String,
    /// The OIDC provider's ARN.
    pub provider: String,
    /// ARNs, by the component's name, as in `node-pool`.
    pub roles: BTreeMap<&'static str, String>,
    pub worker_profile: String,
    pub worker_role: String,
    /// The host name of the guest's ingress balancer.
    pub router_host: String,
    /// What external-dns publishes, by the name of the HostedCluster's service.
    pub hostnames: BTreeMap<&'static str, String>,
    /// The local zone's records.
    pub local_names: Vec<String>,
    /// `spec.platform.aws.resourceTags`, which every controller passes on.
    pub resource_tags: BTreeMap<String, String>,
    /// All that was made for it, in that order.
    pub resources: Vec<AwsResource>,
}

impl AwsLayout {
    /// The id of its first resource of that kind and purpose.
    #[track_caller]
    pub fn id(&self, kind: AwsKind, purpose: AwsPurpose) -> &str {
        let mut resources = self.resources.iter();
        match resources.find(|it| (it.kind, it.purpose) == (kind, purpose)) {
            Some(resource) => &resource.id,
            None => panic!("the cluster has no {kind:?} for {purpose:?}"),
        }
    }

    /// Its private zone's name. `ZoneName` in cmd/infra/aws/create.go.
    pub fn domain(&self) -> String {
        match self.domain_prefix.as_str() {
            "" => self.base_domain.clone(),
            prefix => format!("{prefix}.{}", self.base_domain),
        }
    }

    pub fn wildcard(&self) -> String {
        format!("*.apps.{}", self.domain())
    }
}

/// Plans one cluster's resources. The ids in `aws` are placeholders until the plan is made.
struct Seeder<'a> {
    layout: &'a Layout,
    spec: &'a AwsSpec,
    commons: &'a Commons,
    plan: Plan,
    aws: AwsLayout,
    /// `--additional-tags`.
    additional: Tags,
}

impl Seeder<'_> {
    fn is(&self, estate: Estate) -> bool {
        self.spec.estate == Some(estate)
    }

    fn network_account(&self) -> Account {
        match self.is(Estate::SharedVpc) || self.is(Estate::SharedVpcOwnZones) {
            true => Account::NetworkOwner,
            false => Account::Customer,
        }
    }

    fn zone_account(&self) -> Account {
        match self.is(Estate::SharedVpc) {
            true => Account::NetworkOwner,
            false => Account::Customer,
        }
    }

    fn name(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.layout.infra_id)
    }

    /// `reconcileAWSResourceTags` in hypershift-operator/controllers/hostedcluster/hostedcluster_controller.go.
    fn controller_tags(&self) -> Tags {
        Tags::owned_by(&self.layout.infra_id).with(&self.additional)
    }

    /// For the tags that came with commit 50e6267c1e, after release-4.22.
    fn if_recent(&self, tags: Tags) -> Tags {
        match self.spec.is_before_tags {
            true => Tags::NONE,
            false => tags,
        }
    }

    /// The keys are in support/awsutil.
    fn identity_tags(&self) -> Tags {
        let tags = Tags::NONE
            .and("hypershift.openshift.io/infra-id", &self.layout.infra_id)
            .and("hypershift.openshift.io/cluster-name", &self.layout.name);
        self.if_recent(tags)
    }

    /// `CreateIAMOptions` in cmd/cluster/aws/create.go.
    fn iam_tags(&self) -> Tags {
        let source = self.if_recent(Tags::NONE.and("hypershift.openshift.io/source", "cli"));
        self.identity_tags().with(&self.additional).with(&source)
    }

    /// `ec2Tags` in cmd/infra/aws/ec2.go.
    fn infra_tags(&self) -> Tags {
        self.iam_tags().with(&self.controller_tags())
    }

    /// Thirty-two hex digits that stand for something random.
    fn hex(&self, of: &str) -> String {
        (uuid::Uuid::new_v5(&self.layout.cluster_id, of.as_bytes()).simple()).to_string()
    }
}

/// `Complete` in cmd/cluster/aws/create.go adds Red Hat's two along with ROSA's policies. The form
/// of the date is that of openshift/release's steps, which has no seconds.
fn additional_tags(spec: &AwsSpec, made: Timestamp) -> Tags {
    let red_hat = (Tags::NONE.and("red-hat-managed", "true")).and("red-hat-clustertype", "rosa");
    let expiry = (made + SignedDuration::from_hours(4)).strftime("%Y-%m-%dT%H:%M+00:00");
    let usual = match spec.estate {
        Some(Estate::Ci) => red_hat.and("expirationDate", expiry.to_string()),
        Some(Estate::Rosa) => red_hat,
        _ => Tags::NONE,
    };
    usual.with(&spec.tags)
}

/// Makes a cluster's resources, and fills in the layout's ids, assets and provider ids.
pub(crate) async fn seed(moto: &Moto, commons: &Commons, layout: &mut Layout) -> Result<()> {
    let (spec, age) = (&layout.spec.aws, layout.spec.lifetime());
    let region = spec.region.as_deref().unwrap_or(AWS_REGION);
    let mut seeder = Seeder {
        layout,
        spec,
        commons,
        plan: Plan::new(region),
        additional: additional_tags(spec, Timestamp::now() - age),
        aws: AwsLayout {
            region: region.to_owned(),
            base_domain: commons.base_domain.clone(),
            domain_prefix: (spec.domain_prefix.as_ref())
                .unwrap_or(&layout.name)
                .clone(),
            public_zone: commons.public_zone.clone(),
            ..AwsLayout::default()
        },
    };
    seeder.aws.resource_tags = seeder.controller_tags().0;
    seeder.network();
    seeder.zones();
    seeder.identity();
    let first_node = seeder.nodes();
    let endpoint_host = seeder.private_link();
    seeder.external_dns(endpoint_host.as_deref());
    if spec.estate.is_some() {
        seeder.guest(first_node.as_deref());
    }

    let Seeder { plan, mut aws, .. } = seeder;
    let made = plan.make(moto, age).await?;
    for id in [
        &mut aws.private_zone,
        &mut aws.local_zone,
        &mut aws.vpc,
        &mut aws.subnet,
        &mut aws.public_subnet,
        &mut aws.node_group,
    ] {
        *id = made.id(id);
    }
    aws.resources = made.0;
    if spec.without_vpc {
        let (gone, left): (Vec<_>, _) = (aws.resources.into_iter())
            .partition(|it| it.kind.is_in_vpc() && it.purpose != AwsPurpose::Foreign);
        moto.purge(&ids(&gone)).await?;
        aws.resources = left;
    }
    layout.aws = aws;
    controllers::fill_in_assets(layout);
    Ok(())
}
