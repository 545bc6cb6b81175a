//! `hypershift create iam aws`, and the operator's OIDC documents.
//!
//! Names and trust policies are from cmd/infra/aws/iam.go. The permissions are cut to one action.

use serde_json::{Value, json};

use super::plan::{Plan, Tags};
use super::{AwsKind, AwsPurpose, Estate, OIDC_BUCKET, Seeder, Shared};
use crate::aws::{AWS_REGION, Account};
use crate::names::OIDC_FINALIZER;

/// Each with its service accounts and its ROSA policy.
#[rustfmt::skip]
const COMPONENTS: [(&str, &str, &str); 9] = [
    ("openshift-ingress", "openshift-ingress-operator:ingress-operator", "ROSAIngressOperatorPolicy"),
    ("openshift-image-registry", "openshift-image-registry:cluster-image-registry-operator openshift-image-registry:registry", "ROSAImageRegistryOperatorPolicy"),
    ("aws-ebs-csi-driver-controller", "openshift-cluster-csi-drivers:aws-ebs-csi-driver-controller-sa", "ROSAAmazonEBSCSIDriverOperatorPolicy"),
    ("cloud-controller", "kube-system:kube-controller-manager", "ROSAKubeControllerPolicy"),
    ("node-pool", "kube-system:capa-controller-manager", "ROSANodePoolManagementPolicy"),
    ("control-plane-operator", "kube-system:control-plane-operator", "ROSAControlPlaneOperatorPolicy"),
    ("cloud-network-config-controller", "openshift-cloud-network-config-controller:cloud-network-config-controller", "ROSACloudNetworkConfigOperatorPolicy"),
    ("kms-provider", "kube-system:kms-provider", "ROSAKMSProviderPolicy"),
    ("karpenter", "kube-system:karpenter", ""),
];
/// The two that assume a shared VPC's roles.
const ASSUMERS: [&str; 2] = ["openshift-ingress", "control-plane-operator"];

/// `oidcDiscoveryURL` in cmd/infra/aws/create_iam.go.
pub(super) fn issuer(path: &str) -> String {
    format!("https://{OIDC_BUCKET}.s3.{AWS_REGION}.amazonaws.com/{path}")
}

pub(super) fn provider_arn(issuer: &str) -> String {
    let name = issuer.trim_start_matches("https://");
    let account = Account::Customer.id();
    format!("arn:aws:iam::{account}:oidc-provider/{name}")
}

fn policy(statement: Value) -> Value {
    json!({"Version": "2012-10-17", "Statement": [statement]})
}

pub(super) fn trusting(principal: Value) -> Value {
    policy(json!({"Effect": "Allow", "Principal": principal, "Action": "sts:AssumeRole"}))
}

pub(super) fn trusting_tokens(issuer: &str, accounts: &[&str]) -> Value {
    let subject = |account| json!(format!("system:serviceaccount:{account}"));
    let accounts = Vec::from_iter(accounts.iter().flat_map(|it| it.split(' ')));
    let subjects = match accounts.as_slice() {
        [only] => subject(only),
        _ => accounts.iter().map(subject).collect(),
    };
    let claim = format!("{}:sub", issuer.trim_start_matches("https://"));
    policy(json!({
        "Effect": "Allow", "Principal": {"Federated": provider_arn(issuer)},
        "Action": "sts:AssumeRoleWithWebIdentity", "Condition": {"StringEquals": {claim: subjects}},
    }))
}

impl Plan {
    pub fn provider(&mut self, url: &str, tags: &Tags) -> String {
        let step = json!({"url": url, "thumbprint": "A9D53002E97E00E043244F3D170D6F4C414104FD"});
        self.add(AwsKind::Provider, tags, step)
    }

    /// `inline` and `managed` are the names of its policies.
    pub fn role(
        &mut self,
        name: &str,
        trust: Value,
        (inline, managed): (&[String], &[&str]),
        tags: &Tags,
    ) -> String {
        let document = |name: &String| {
            let action = match name.ends_with("-assume") {
                true => "sts:AssumeRole",
                false => "ec2:DescribeInstances",
            };
            let statement = json!({"Effect": "Allow", "Action": action, "Resource": "*"});
            (name.clone(), policy(statement))
        };
        let policies = Value::Object(inline.iter().map(document).collect());
        let step = json!({"name": name, "trust": trust, "policies": policies, "managed": managed});
        self.add(AwsKind::Role, tags, step)
    }

    /// `oidcDocumentGenerators` in hypershift-operator/controllers/hostedcluster/hostedcluster_controller.go.
    pub fn documents(&mut self, path: &str) {
        let configuration = json!({"issuer": issuer(path)}).to_string();
        let key = format!("{path}/.well-known/openid-configuration");
        self.object(OIDC_BUCKET, &key, &[Some(&configuration)]);
        let key = format!("{path}/openid/v1/jwks");
        self.object(OIDC_BUCKET, &key, &[Some(r#"{"keys": []}"#)]);
    }
}

impl Seeder<'_> {
    pub(super) fn identity(&mut self) {
        let spec = self.spec;
        let lender = spec.lender(Shared::Roles);
        let borrowed = match lender.or(spec.lender(Shared::Provider)) {
            Some(lender) => Some(lender.issuer_url.clone()),
            None => self.is(Estate::Ci).then(|| self.commons.issuer_url()),
        };
        let infra_id = &self.layout.infra_id;
        let is_customers = self.is(Estate::Rosa);
        self.aws.issuer_url = match &borrowed {
            Some(url) => url.clone(),
            None if is_customers => format!("https://oidc.example.test/{}", self.hex("issuer")),
            None => issuer(infra_id),
        };
        // With an issuer that is not its own, a cluster brings its signing key and gets no documents.
        if borrowed.is_none() && !is_customers && !spec.is_orphan {
            self.plan.begin(Account::Management, AwsPurpose::Documents);
            self.plan.guard = Some((OIDC_FINALIZER, self.layout.name.clone()));
            self.plan.documents(infra_id);
        }
        if spec.estate.is_none() {
            let arn = |name| (name, Account::Customer.role(&self.name(name)));
            self.aws.roles = COMPONENTS.map(|(name, ..)| arn(name)).into();
            return;
        }

        let (purpose, tags) = match is_customers {
            true => (
                AwsPurpose::Foreign,
                Tags::NONE.and("red-hat-managed", "true"),
            ),
            false => (AwsPurpose::Iam, self.iam_tags()),
        };
        self.plan.begin(Account::Customer, purpose);
        self.aws.provider = provider_arn(&self.aws.issuer_url);
        if borrowed.is_none() {
            self.plan.provider(&self.aws.issuer_url, &tags);
        }
        if let Some(lender) = lender {
            self.aws.roles.clone_from(&lender.roles);
            self.aws.worker_profile.clone_from(&lender.worker_profile);
            self.aws.worker_role.clone_from(&lender.worker_role);
            return;
        }
        self.component_roles(&tags);
        self.worker(&tags);
        if self.network_account() == Account::NetworkOwner {
            self.shared_vpc_roles(&tags);
        }
    }

    /// A ROSA customer chooses a prefix, and here it is not the infraID.
    fn role_name(&self, suffix: &str) -> String {
        match self.is(Estate::Rosa) {
            true => format!("acme{}-{suffix}", &self.hex("prefix")[..6]),
            false => self.name(suffix),
        }
    }

    fn component_roles(&mut self, tags: &Tags) {
        let mut components = COMPONENTS.to_vec();
        components.retain(|it| match it.0 {
            "kms-provider" => self.spec.kms,
            "karpenter" => self.layout.spec.karpenter,
            _ => true,
        });
        if self.is(Estate::Ci) {
            // `CreateSharedOIDCRole`, and the inline policy that `CreateOIDCResources` adds.
            let name = self.name("shared-role");
            let accounts: Vec<_> = components.iter().map(|it| it.1).collect();
            let (unmanaged, managed): (Vec<&(_, _, &str)>, Vec<_>) =
                components.iter().partition(|it| it.2.is_empty());
            let managed: Vec<_> = managed.iter().map(|it| it.2).collect();
            let unmanaged = unmanaged.iter().map(|it| format!("{name}-{}", it.0));
            let inline: Vec<_> = unmanaged.chain([name.clone()]).collect();
            let trust = trusting_tokens(&self.aws.issuer_url, &accounts);
            self.plan.role(&name, trust, (&inline, &managed), tags);
            let arn = Account::Customer.role(&name);
            self.aws.roles = components.iter().map(|it| (it.0, arn.clone())).collect();
            return;
        }
        for (component, account, rosa_policy) in components {
            let name = self.role_name(component);
            let (mut inline, managed) = match self.is(Estate::Rosa) && !rosa_policy.is_empty() {
                true => (vec![], vec![rosa_policy]),
                false => (vec![name.clone()], vec![]),
            };
            if self.network_account() == Account::NetworkOwner && ASSUMERS.contains(&component) {
                inline.push(format!("{name}-assume"));
            }
            let trust = trusting_tokens(&self.aws.issuer_url, &[account]);
            self.plan.role(&name, trust, (&inline, &managed), tags);
            (self.aws.roles).insert(component, Account::Customer.role(&name));
        }
    }

    /// `CreateWorkerInstanceProfile`.
    fn worker(&mut self, tags: &Tags) {
        let profile = self.role_name("worker");
        let (role, inline, managed) = match self.is(Estate::Ci) || self.is(Estate::Rosa) {
            true => (
                format!("{profile}-ROSA-Worker-Role"),
                vec![],
                vec!["ROSAWorkerInstancePolicy"],
            ),
            false => (
                format!("{profile}-role"),
                vec![format!("{profile}-policy")],
                vec![],
            ),
        };
        let trust = trusting(json!({"Service": "ec2.amazonaws.com"}));
        self.plan.role(&role, trust, (&inline, &managed), tags);
        let step = json!({"name": profile, "role": role});
        self.plan.add(AwsKind::Profile, tags, step);
        (self.aws.worker_profile, self.aws.worker_role) = (profile, role);
    }

    fn shared_vpc_roles(&mut self, tags: &Tags) {
        let [ingress, operator] = ASSUMERS.map(|component| self.aws.roles[component].clone());
        for (suffix, account, trusted) in [
            (
                "shared-vpc-route53",
                self.zone_account(),
                json!([ingress, operator]),
            ),
            (
                "shared-vpc-endpoint",
                Account::NetworkOwner,
                json!(operator),
            ),
        ] {
            self.plan.begin(account, AwsPurpose::Iam);
            let (name, trust) = (self.name(suffix), trusting(json!({"AWS": trusted})));
            (self.plan).role(&name, trust, (std::slice::from_ref(&name), &[]), tags);
            self.aws.roles.insert(suffix, account.role(&name));
        }
    }
}
