//! A cluster's AWS resources, tagged as `hypershift create` and the controllers tag them.
//!
//! A path with no repository is in openshift/hypershift.

use anyhow::Result;

use super::{AWS_REGION, Account, Moto};
use crate::cluster::{Asset, AssetKind, Layout, PRIVATE_ROUTER};
use crate::names::*;

pub(super) struct Seeder<'a> {
    pub moto: &'a Moto,
    pub infra_id: String,
}

pub(super) type Tags = Vec<(String, String)>;

/// kubernetes-sigs/cluster-api-provider-aws: `CreateInstance` in pkg/cloud/services/ec2/instances.go,
/// with the keys of api/v1beta2/tags.go.
pub(super) fn machine_tags(layout: &Layout, machine: &str) -> Tags {
    let provider = "sigs.k8s.io/cluster-api-provider-aws";
    vec![
        ("Name".into(), machine.into()),
        (
            "MachineName".into(),
            format!("{}/{machine}", layout.control_plane_namespace),
        ),
        (
            format!("{provider}/cluster/{}", layout.infra_id),
            "owned".into(),
        ),
        (format!("{provider}/role"), "node".into()),
    ]
}

/// aws/karpenter-provider-aws: `GetTags` in pkg/utils/utils.go.
fn karpenter_tags(layout: &Layout) -> Tags {
    vec![
        ("karpenter.sh/nodepool".into(), "default".into()),
        ("karpenter.k8s.aws/ec2nodeclass".into(), "default".into()),
        ("eks:eks-cluster-name".into(), layout.infra_id.clone()),
    ]
}

/// Fills in the layout's assets and provider ids.
pub async fn seed(moto: &Moto, layout: &mut Layout) -> Result<()> {
    let infra_id = layout.infra_id.clone();
    let seeder = Seeder {
        moto,
        infra_id: infra_id.clone(),
    };
    let (vpc, subnet) = seeder.network(Account::Customer).await?;
    layout.aws_network = (vpc.clone(), subnet.clone());
    // cmd/infra/aws/ec2_sg.go in release-4.14. Later releases make groups only for a proxy or a bastion.
    let worker_group = seeder.group(&vpc, "worker-sg").await?;
    // `createAWSDefaultSecurityGroup` in
    // control-plane-operator/controllers/hostedcontrolplane/hostedcontrolplane_controller.go.
    let default_group = seeder.group(&vpc, "default-sg").await?;
    layout.assets = vec![
        Asset::new(AssetKind::InfrastructureGroup, &worker_group),
        Asset::new(AssetKind::SecurityGroup, &default_group),
    ];

    let launch = async |tags| seeder.instance(&subnet, Some(&default_group), tags).await;
    for index in 0..layout.machines.len() {
        let id = launch(machine_tags(layout, &layout.machines[index].name)).await?;
        let machine = &mut layout.machines[index];
        // kubernetes-sigs/cluster-api-provider-aws: pkg/cloud/scope/providerid.go.
        if let Some(provider_id) = &mut machine.provider_id {
            *provider_id = format!("aws:///{AWS_REGION}a/{id}");
        }
        let finalizer = layout.spec.platform.machine_finalizer();
        layout
            .assets
            .push(Asset::new(AssetKind::Instance, &id).behind(finalizer, &machine.name));
    }
    if layout.spec.karpenter {
        let id = launch(karpenter_tags(layout)).await?;
        layout
            .assets
            .push(Asset::new(AssetKind::Instance, &id).behind(KARPENTER_FINALIZER, &layout.name));
    }
    if layout.spec.private_link {
        let service = seeder.endpoint_service(&layout.balancer_name()).await?;
        // The group's name and the endpoint's tag:
        // control-plane-operator/controllers/awsprivatelink/awsprivatelink_controller.go.
        let group = seeder
            .group(&vpc, &format!("vpce-{PRIVATE_ROUTER}"))
            .await?;
        let name = format!("com.amazonaws.vpce.{AWS_REGION}.{service}");
        let parameters = [
            ("VpcId", &*vpc),
            ("VpcEndpointType", "Interface"),
            ("ServiceName", &name),
            ("SubnetId.1", &subnet),
            ("SecurityGroupId.1", &group),
        ];
        let tags = [("AWSEndpointService", PRIVATE_ROUTER)];
        let endpoint = seeder
            .create(
                "CreateVpcEndpoint",
                "vpc-endpoint",
                &parameters,
                &tags,
                "vpcEndpointId",
            )
            .await?;
        layout.assets.extend(
            [
                (AssetKind::VpcEndpoint, endpoint, AWS_ENDPOINT_FINALIZER),
                (AssetKind::SecurityGroup, group, AWS_ENDPOINT_FINALIZER),
                (AssetKind::EndpointService, service, AWS_SERVICE_FINALIZER),
            ]
            .map(|(kind, id, finalizer)| Asset::new(kind, &id).behind(finalizer, PRIVATE_ROUTER)),
        );
    }
    Ok(())
}

impl Layout {
    /// The private router's. kubernetes/cloud-provider: `DefaultLoadBalancerName` in cloud.go.
    pub(crate) fn balancer_name(&self) -> String {
        format!("a{}", self.cluster_id.simple())[..32].to_owned()
    }
}

impl Seeder<'_> {
    pub async fn instance(&self, subnet: &str, group: Option<&str>, tags: Tags) -> Result<String> {
        let mut parameters = vec![
            ("ImageId", "ami-12345678"),
            ("MinCount", "1"),
            ("MaxCount", "1"),
            ("SubnetId", subnet),
        ];
        parameters.extend(group.map(|group| ("SecurityGroupId.1", group)));
        let tags: Vec<_> = tags.iter().map(|(key, value)| (&**key, &**value)).collect();
        self.create("RunInstances", "instance", &parameters, &tags, "instanceId")
            .await
    }

    /// Creates a resource with `tags` and the cluster's, which reaches every controller through
    /// `reconcileAWSResourceTags` in hypershift-operator/controllers/hostedcluster/hostedcluster_controller.go.
    async fn create(
        &self,
        action: &str,
        resource_type: &str,
        parameters: &[(&str, &str)],
        tags: &[(&str, &str)],
        result: &str,
    ) -> Result<String> {
        let cluster_tag = format!("kubernetes.io/cluster/{}", self.infra_id);
        let mut tagging = vec![("TagSpecification.1.ResourceType".to_owned(), resource_type)];
        for (n, (key, value)) in (1..).zip(tags.iter().copied().chain([(&*cluster_tag, "owned")])) {
            tagging.push((format!("TagSpecification.1.Tag.{n}.Key"), key));
            tagging.push((format!("TagSpecification.1.Tag.{n}.Value"), value));
        }
        let tagging = tagging.iter().map(|(name, value)| (name.as_str(), *value));
        let all: Vec<_> = parameters.iter().copied().chain(tagging).collect();
        let account = match resource_type {
            "vpc-endpoint-service" => Account::Management,
            _ => Account::Customer,
        };
        self.moto.call(account, action, &all, result).await
    }

    /// A VPC and its subnet.
    pub async fn network(&self, account: Account) -> Result<(String, String)> {
        let block = ("CidrBlock", "10.0.0.0/16");
        let vpc = self
            .moto
            .call(account, "CreateVpc", &[block], "vpcId")
            .await?;
        let parameters = [block, ("VpcId", &vpc)];
        let subnet = self
            .moto
            .call(account, "CreateSubnet", &parameters, "subnetId")
            .await?;
        Ok((vpc, subnet))
    }

    async fn group(&self, vpc: &str, suffix: &str) -> Result<String> {
        let name = format!("{}-{suffix}", self.infra_id);
        let parameters = [
            ("VpcId", vpc),
            ("GroupName", &name),
            ("GroupDescription", suffix),
        ];
        self.create(
            "CreateSecurityGroup",
            "security-group",
            &parameters,
            &[("Name", &name)],
            "groupId",
        )
        .await
    }

    /// It has the management cluster's tag too: hypershift-operator/controllers/platform/aws/controller.go.
    async fn endpoint_service(&self, balancer: &str) -> Result<String> {
        let (_, subnet) = self.network(Account::Management).await?;
        let parameters = [
            ("Name", balancer),
            ("Type", "network"),
            ("Subnets.member.1", &subnet),
        ];
        let arn = self
            .moto
            .call(
                Account::Management,
                "CreateLoadBalancer",
                &parameters,
                "LoadBalancerArn",
            )
            .await?;
        self.create(
            "CreateVpcEndpointServiceConfiguration",
            "vpc-endpoint-service",
            &[("NetworkLoadBalancerArn.1", &arn)],
            &[("kubernetes.io/cluster/management", "owned")],
            "serviceId",
        )
        .await
    }
}
