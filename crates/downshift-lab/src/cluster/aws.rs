//! What an AWS cluster's objects say of its cloud resources.
//!
//! The fields are those that `ApplyPlatformSpecifics` sets, in openshift/hypershift
//! `cmd/cluster/aws/create.go`.

use serde_json::{Value, json};

use super::manifests::Manifests;
use crate::aws::Account;
use crate::names::OIDC_FINALIZER;

impl Manifests<'_> {
    pub fn resource_tags(&self) -> Value {
        let tags = self.layout.aws.resource_tags.iter();
        (tags.map(|(key, value)| json!({"key": key, "value": value}))).collect()
    }

    pub fn aws_platform(&self) -> Value {
        let aws = &self.layout.aws;
        let role = |name: &str| &aws.roles[name];
        let mut platform = json!({
            "region": aws.region,
            "endpointAccess": if self.layout.spec.private_link { "Private" } else { "Public" },
            "cloudProviderConfig": {"vpc": aws.vpc, "subnet": {"id": aws.subnet}, "zone": format!("{}a", aws.region)},
            "resourceTags": self.resource_tags(),
            "rolesRef": {
                "controlPlaneOperatorARN": role("control-plane-operator"), "nodePoolManagementARN": role("node-pool"),
                "imageRegistryARN": role("openshift-image-registry"), "ingressARN": role("openshift-ingress"),
                "kubeCloudControllerARN": role("cloud-controller"), "networkARN": role("cloud-network-config-controller"),
                "storageARN": role("aws-ebs-csi-driver-controller"),
            },
        });
        if let Some(endpoint_role) = aws.roles.get("shared-vpc-endpoint") {
            platform["sharedVPC"] = json!({
                "localZoneID": aws.local_zone,
                "rolesRef": {"controlPlaneARN": endpoint_role, "ingressARN": role("shared-vpc-route53")},
            });
            platform["additionalAllowedPrincipals"] = json!([endpoint_role]);
        }
        platform
    }

    /// Adds to the spec that the HostedCluster and the HostedControlPlane have in common.
    pub fn add_aws_settings(&self, spec: &mut Value) {
        let (layout, aws) = (self.layout, &self.layout.aws);
        spec["issuerURL"] = json!(aws.issuer_url);
        spec["dns"] = json!({"baseDomain": aws.base_domain, "publicZoneID": aws.public_zone});
        if !aws.private_zone.is_empty() {
            spec["dns"]["privateZoneID"] = json!(aws.private_zone);
        }
        if aws.domain_prefix != layout.name {
            spec["dns"]["baseDomainPrefix"] = json!(aws.domain_prefix);
        }
        if !self.has_documents() {
            let secret = format!("{}-sa-token-issuer-key", layout.name);
            spec["serviceAccountSigningKey"] = json!({"name": secret});
        }
        for service in spec["services"].as_array_mut().into_iter().flatten() {
            let hostname = service["service"]
                .as_str()
                .and_then(|it| aws.hostnames.get(it));
            let strategy = &mut service["servicePublishingStrategy"];
            if layout.spec.publishes_api_by_route() {
                strategy["type"] = json!("Route");
            }
            if let Some(hostname) = hostname {
                strategy["route"] = json!({"hostname": hostname});
            }
        }
        if layout.spec.aws.proxy {
            let address = "http://10.0.0.4:3128";
            spec["configuration"] = json!({"proxy": {"httpProxy": address, "httpsProxy": address}});
        }
        if let Some(role) = (aws.roles.get("kms-provider")).filter(|_| layout.spec.aws.kms) {
            let account = Account::Customer.id();
            let key = format!(
                "arn:aws:kms:{}:{account}:key/{}",
                aws.region, layout.cluster_id
            );
            spec["secretEncryption"] = json!({"type": "kms", "kms": {"provider": "AWS", "aws": {
                "region": aws.region, "activeKey": {"arn": key}, "auth": {"awsKms": role},
            }}});
        }
        if let Some(role) = (aws.roles.get("karpenter")).filter(|_| layout.spec.karpenter) {
            spec["autoNode"] = json!({"provisionerConfig": {
                "name": "Karpenter", "karpenter": {"platform": "AWS", "aws": {"roleARN": role}},
            }});
        }
    }

    pub fn has_documents(&self) -> bool {
        let mut resources = self.layout.aws.resources.iter();
        resources.any(|it| it.is_behind(OIDC_FINALIZER, &self.layout.name))
    }
}
