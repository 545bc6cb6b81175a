//! What a guest's own controllers make in AWS.

use serde_json::json;

use super::plan::{Plan, Tags};
use super::{AwsKind, AwsPurpose, Seeder, Shared};
use crate::aws::Account;

impl Plan {
    pub fn network_balancer(
        &mut self,
        name: &str,
        subnet: &str,
        target_group: Option<&str>,
        tags: &Tags,
    ) -> String {
        let host = format!("{name}-0123456789abcdef.elb.{}.amazonaws.com", self.region);
        let step = json!({
            "name": name, "subnet": subnet, "scheme": "internal", "host": host, "target_group": target_group,
        });
        self.add(AwsKind::NetworkBalancer, tags, step)
    }

    /// With a group of its own. Returns that group and the balancer's host name.
    /// kubernetes/cloud-provider-aws: `buildELBSecurityGroupList` in pkg/providers/v1/aws.go.
    pub fn classic_balancer(
        &mut self,
        name: &str,
        service: &str,
        (vpc, subnet): (&str, &str),
        tags: &Tags,
    ) -> (String, String) {
        let description = format!("Security group for Kubernetes ELB {name} ({service})");
        let group = self.group(vpc, &format!("k8s-elb-{name}"), &description, tags);
        self.rule(&group, "0.0.0.0/0", Some(443), "");
        let host = format!("{name}-1234567890.{}.elb.amazonaws.com", self.region);
        let step = json!({
            "name": name, "subnet": subnet, "group": group, "scheme": "internet-facing", "host": host,
        });
        let tags = tags.and("kubernetes.io/service-name", service);
        self.add(AwsKind::ClassicBalancer, &tags, step);
        (group, host)
    }
}

/// `GenerateStorageName` in openshift/cluster-image-registry-operator pkg/storage/util/util.go,
/// which pads with random letters.
pub(super) fn registry_name(infra_id: &str, region: &str, letter: char) -> String {
    let padding = String::from(letter).repeat(62);
    let name = format!("{infra_id}-image-registry-{region}-{padding}");
    format!("{}{letter}", &name[..61])
}

impl Seeder<'_> {
    pub(super) fn guest(&mut self, first_node: Option<&str>) {
        self.router();
        self.plan.begin(Account::Customer, AwsPurpose::Guest);
        self.service();
        self.registry();
        let spec = &self.layout.spec;
        if !self.spec.without_data {
            self.plan.purpose = AwsPurpose::Data;
            let volume = self.volume("data", first_node.filter(|_| spec.csi_volume));
            self.snapshot(&volume);
        }
        if spec.retained_volume {
            self.plan.purpose = AwsPurpose::Retained;
            self.volume("retained", None);
        }
    }

    /// The records: `updateRecord` in openshift/cluster-ingress-operator pkg/dns/aws/dns.go.
    fn router(&mut self) {
        self.plan.begin(Account::Customer, AwsPurpose::Guest);
        let (name, tags) = (self.balancer("router"), self.controller_tags());
        let network = (&*self.aws.vpc, &*self.aws.public_subnet);
        let service = "openshift-ingress/router-default";
        let (group, host) = (self.plan).classic_balancer(&name, service, network, &tags);
        self.plan.rule(&self.aws.node_group, &group, None, "");
        // With a borrowed zone it has the lender's domain too, whose records are there already.
        if self.spec.lender(Shared::PrivateZone).is_none() {
            let wildcard = self.aws.wildcard();
            self.plan.alias(&self.aws.public_zone, &wildcard, &host);
            self.plan.account = self.zone_account();
            self.plan.alias(&self.aws.private_zone, &wildcard, &host);
        }
        self.aws.router_host = host;
    }

    fn balancer(&self, service: &str) -> String {
        format!("a{}", &self.hex(service)[..31])
    }

    /// kubernetes/cloud-provider-aws: `buildTargetGroupName` and `updateInstanceSecurityGroupsForNLB`
    /// in pkg/providers/v1/aws_loadbalancer.go.
    fn service(&mut self) {
        let tags = (self.controller_tags()).and("kubernetes.io/service-name", "shop/checkout");
        let name = format!("k8s-shop-checkout-{}", &self.hex("targets")[..10]);
        let step = json!({"name": name, "vpc": self.aws.vpc});
        let targets = self.plan.add(AwsKind::TargetGroup, &tags, step);
        let name = self.balancer("checkout");
        (self.plan).network_balancer(&name, &self.aws.subnet, Some(&targets), &tags);
        let note = format!("kubernetes.io/rule/nlb/client={name}");
        (self.plan).rule(&self.aws.node_group, "0.0.0.0/0", Some(30080), &note);
    }

    /// The operator leaves versioning off. Accounts' policies often turn it on.
    fn registry(&mut self) {
        let name = registry_name(&self.layout.infra_id, &self.aws.region, 'q');
        let tags = self.controller_tags().named(self.name("image-registry"));
        let bucket = self.plan.bucket(&name, true, &tags);
        for (key, versions) in [
            ("blobs/sha256/ab/ab12/data", &[Some("layer")][..]),
            ("repositories/shop/link", &[Some("old"), Some("new")]),
            ("repositories/pruned/link", &[Some("old"), None]),
        ] {
            let key = format!("docker/registry/v2/{key}");
            self.plan.object(&bucket, &key, versions);
        }
    }

    /// This and the next: kubernetes-sigs/aws-ebs-csi-driver pkg/driver/controller.go.
    fn volume(&mut self, claim: &str, instance: Option<&str>) -> String {
        let id = uuid::Uuid::new_v5(&self.layout.cluster_id, claim.as_bytes());
        let name = format!("pvc-{id}");
        let tags = (self.driver_tags(&name).and("CSIVolumeName", &name))
            .and("KubernetesCluster", &self.layout.infra_id)
            .and("kubernetes.io/created-for/pv/name", &name)
            .and("kubernetes.io/created-for/pvc/name", claim)
            .and("kubernetes.io/created-for/pvc/namespace", "shop");
        let step = json!({"zone": self.plan.zone_name(), "instance": instance});
        self.plan.add(AwsKind::Volume, &tags, step)
    }

    fn snapshot(&mut self, volume: &str) {
        let name = format!("snapshot-{}", self.layout.cluster_id);
        let tags = self.driver_tags(&name).and("CSIVolumeSnapshotName", name);
        let description = format!("Created by AWS EBS CSI driver for volume {volume}");
        let step = json!({"volume": volume, "description": description});
        self.plan.add(AwsKind::Snapshot, &tags, step);
    }

    fn driver_tags(&self, name: &str) -> Tags {
        (self.controller_tags())
            .named(self.name(&format!("dynamic-{name}")))
            .and("ebs.csi.aws.com/cluster", "true")
    }
}
