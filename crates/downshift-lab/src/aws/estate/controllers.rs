//! What the control plane's controllers make: nodes, their group, and private link.

use serde_json::json;

use super::plan::Tags;
use super::{AwsKind, AwsPurpose, Seeder};
use crate::aws::Account;
use crate::cluster::{Asset, AssetKind, Layout, PRIVATE_ROUTER};
use crate::names::*;

/// kubernetes-sigs/cluster-api-provider-aws: `CreateInstance` in pkg/cloud/services/ec2/instances.go,
/// with the keys of api/v1beta2/tags.go.
pub(super) fn machine_tags(layout: &Layout, machine: &str) -> Tags {
    let provider = "sigs.k8s.io/cluster-api-provider-aws";
    let qualified = format!("{}/{machine}", layout.control_plane_namespace);
    (Tags::owned_by(&layout.infra_id).named(machine))
        .and("MachineName", qualified)
        .and(format!("{provider}/cluster/{}", layout.infra_id), "owned")
        .and(format!("{provider}/role"), "node")
}

impl Layout {
    /// The private router's. kubernetes/cloud-provider: `DefaultLoadBalancerName` in cloud.go.
    pub(crate) fn balancer_name(&self) -> String {
        format!("a{}", self.cluster_id.simple())[..32].to_owned()
    }
}

impl Seeder<'_> {
    /// Returns the first machine's instance.
    pub(super) fn nodes(&mut self) -> Option<String> {
        // `createAWSDefaultSecurityGroup` in
        // control-plane-operator/controllers/hostedcontrolplane/hostedcontrolplane_controller.go.
        self.plan.begin(Account::Customer, AwsPurpose::Operated);
        let name = self.name("default-sg");
        let tags = self.controller_tags().named(&name);
        let group = (self.plan).group(&self.aws.vpc, &name, "default worker security group", &tags);
        if self.spec.estate.is_some() {
            self.plan.rule(&group, &group, Some(10250), "");
            self.plan.rule(&group, "10.0.0.0/16", Some(22), "");
        }
        self.aws.node_group = group;

        let layout = self.layout;
        let mut instances = Vec::new();
        for machine in &layout.machines {
            self.plan.guard = Some((
                layout.spec.platform.machine_finalizer(),
                machine.name.clone(),
            ));
            let tags = machine_tags(layout, &machine.name).with(&self.additional);
            instances.push(self.node(&tags));
        }
        if layout.spec.karpenter {
            self.karpenter();
        }
        instances.into_iter().next()
    }

    fn node(&mut self, tags: &Tags) -> String {
        let more = json!({
            "part_tags": tags.0, "profile": self.aws.worker_profile,
            "public": self.is(super::Estate::Ci),
        });
        (self.plan).instance(&self.aws.subnet, &[&self.aws.node_group], tags, more)
    }

    /// aws/karpenter-provider-aws: `GetTags` in pkg/utils/utils.go, `InstanceProfileName` and
    /// `InstanceProfileTags` in pkg/apis/v1/ec2nodeclass.go, and `LaunchTemplateName`.
    fn karpenter(&mut self) {
        let infra_id = &self.layout.infra_id;
        self.plan.guard = Some((KARPENTER_FINALIZER, self.layout.name.clone()));
        let tags = (self.controller_tags())
            .and("karpenter.k8s.aws/ec2nodeclass", "default")
            .and("eks:eks-cluster-name", infra_id);
        if self.spec.estate.is_some() {
            let (template, profile) = self.layout.cluster_id.as_u64_pair();
            let profile = format!("{infra_id}_{profile}");
            let step = json!({"name": profile, "role": self.aws.worker_role});
            let profile_tags = tags.and("topology.kubernetes.io/region", &self.aws.region);
            self.plan.add(AwsKind::Profile, &profile_tags, step);
            let step = json!({"name": format!("karpenter.k8s.aws/{template}"), "profile": profile});
            self.plan.add(AwsKind::LaunchTemplate, &tags, step);
        }
        if !self.spec.is_orphan {
            self.node(&tags.and("karpenter.sh/nodepool", "default"));
        }
    }

    /// control-plane-operator/controllers/awsprivatelink/awsprivatelink_controller.go, which in a shared
    /// VPC acts as the owner's roles. Returns the endpoint's host name.
    pub(super) fn private_link(&mut self) -> Option<String> {
        if !self.layout.spec.private_link {
            return None;
        }
        let service = self.endpoint_service();
        let (tags, region) = (self.controller_tags(), self.aws.region.clone());
        (self.plan).begin(self.network_account(), AwsPurpose::Operated);
        self.plan.guard = Some((AWS_ENDPOINT_FINALIZER, PRIVATE_ROUTER.into()));
        let name = self.name(&format!("vpce-{PRIVATE_ROUTER}"));
        let group = (self.plan).group(
            &self.aws.vpc,
            &name,
            "VPC endpoint security group",
            &tags.named(&name),
        );
        let host = format!(
            "{}.{service}.{region}.vpce.amazonaws.com",
            &self.hex("endpoint")[..8]
        );
        let step = json!({
            "vpc": self.aws.vpc, "service": format!("com.amazonaws.vpce.{region}.{service}"), "host": host,
            "tables": [], "subnets": [self.aws.subnet], "groups": [group],
        });
        let tags = tags.and("AWSEndpointService", PRIVATE_ROUTER);
        let host = format!("{}-{host}", self.plan.add(AwsKind::Endpoint, &tags, step));

        // `recordsForService`: the router has `api` too where the API server is published by a route.
        self.plan.account = self.zone_account();
        let by_route = self.layout.spec.publishes_api_by_route();
        for stem in by_route.then_some("api").into_iter().chain(["*.apps"]) {
            let name = format!("{stem}.{}.hypershift.local", self.layout.name);
            (self.plan).record(&self.aws.local_zone, &name, "CNAME", &host);
            self.aws.local_names.push(name);
        }
        Some(host)
    }

    /// It has the management cluster's tag too: hypershift-operator/controllers/platform/aws/controller.go.
    fn endpoint_service(&mut self) -> String {
        self.plan.begin(Account::Management, AwsPurpose::Foreign);
        let (_, subnet) = self.plan.bare_network();
        let (name, management) = (self.layout.balancer_name(), Tags::owned_by("management"));
        let balancer = (self.plan).network_balancer(&name, &subnet, None, &management);
        self.plan.purpose = AwsPurpose::Operated;
        self.plan.guard = Some((AWS_SERVICE_FINALIZER, PRIVATE_ROUTER.into()));
        let tags = self.controller_tags().with(&management);
        let step = json!({"balancer": balancer});
        self.plan.add(AwsKind::EndpointService, &tags, step)
    }
}

/// The assets are what a cluster has in EC2 on its controllers' account, as on other platforms.
pub(super) fn fill_in_assets(layout: &mut Layout) {
    let mut assets = Vec::new();
    for resource in &layout.aws.resources {
        let kind = match (resource.purpose, resource.kind) {
            (AwsPurpose::Operated, AwsKind::Instance) => AssetKind::Instance,
            (AwsPurpose::Operated, AwsKind::Endpoint) => AssetKind::VpcEndpoint,
            (AwsPurpose::Operated, AwsKind::SecurityGroup) => AssetKind::SecurityGroup,
            (AwsPurpose::Operated, AwsKind::EndpointService) => AssetKind::EndpointService,
            (AwsPurpose::Network, _) if layout.spec.aws.estate.is_none() => {
                AssetKind::InfrastructureGroup
            }
            _ => continue,
        };
        assets.push(Asset {
            guard: resource.guard.clone(),
            ..Asset::new(kind, &resource.id)
        });
    }
    let finalizer = layout.spec.platform.machine_finalizer();
    for machine in &mut layout.machines {
        let instance = (assets.iter()).find(|it| it.is_behind(finalizer, &machine.name));
        // kubernetes-sigs/cluster-api-provider-aws: pkg/cloud/scope/providerid.go.
        if let (Some(provider_id), Some(instance)) = (&mut machine.provider_id, instance) {
            *provider_id = format!("aws:///{}a/{}", layout.aws.region, instance.id);
        }
    }
    layout.assets = assets;
}
