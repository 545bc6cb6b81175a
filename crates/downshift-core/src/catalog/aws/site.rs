//! Where a cluster lives in AWS.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::id::{is_account, is_plain};
use super::{AwsId, AwsKind};
use crate::catalog::json::{argument, items, some_text};

/// By its HostedCluster's word.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AwsSite {
    pub partition: String,
    pub region: String,
    pub account: String,
    /// Holds its VPC endpoints: the owner of a shared VPC, or else `account`.
    pub network_account: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vpc: Option<String>,
    /// The id of its workers' default security group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_group: Option<String>,
    /// Whether its nodes reach the control plane through VPC endpoints.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub private: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub karpenter: bool,
    /// The ids of the hosted zones that it names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub zones: Vec<String>,
    /// The roles that it names, each as `ACCOUNT/NAME`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<String>,
    /// Its OIDC issuer without the scheme, which is how IAM names a provider.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
    /// The control plane's own, for which external-dns writes records.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hostnames: Vec<String>,
    /// If it is not the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ingress_domain: Option<String>,
    /// The `expirationDate` with which its resources are tagged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<String>,
}

fn domain(value: &Value) -> Option<String> {
    Some(some_text(value)?.trim_end_matches('.').to_lowercase())
}

impl AwsSite {
    /// A HostedCluster names no account, but its controllers act in that of their roles. `None` if
    /// the roles disagree.
    pub fn new(region: &str, roles: &[&str], shared_vpc_role: Option<&str>) -> Option<Self> {
        let home = Self::home_of(roles.first()?)?;
        let network = shared_vpc_role.map_or(Some(home), Self::home_of)?;
        let agree = roles.iter().all(|role| Self::home_of(role) == Some(home));
        let site = Self::in_account(home.0, region, home.1).filter(|_| agree)?;
        Some(Self {
            network_account: network.1.to_owned(),
            ..site
        })
    }

    /// One of which no more is known.
    pub fn in_account(partition: &str, region: &str, account: &str) -> Option<Self> {
        (is_plain(partition) && is_plain(region) && is_account(account)).then(|| Self {
            partition: partition.to_owned(),
            region: region.to_owned(),
            account: account.to_owned(),
            network_account: account.to_owned(),
            ..Self::default()
        })
    }

    pub(in crate::catalog) fn read(spec: &Value, status: &Value) -> Option<Self> {
        let aws = &spec["platform"]["aws"];
        let (own, shared) = (&aws["rolesRef"], &aws["sharedVPC"]);
        // These two launch the instances, and make the endpoints and the security groups.
        let acting = ["nodePoolManagementARN", "controlPlaneOperatorARN"];
        let acting = acting.map(|role| own[role].as_str().unwrap_or_default());
        let shared_vpc_role = shared["rolesRef"]["controlPlaneARN"].as_str();
        let site = Self::new(aws["region"].as_str()?, &acting, shared_vpc_role)?;

        let karpenter = &spec["autoNode"]["provisionerConfig"]["karpenter"];
        let kms = &spec["secretEncryption"]["kms"]["aws"]["auth"];
        let roles = [own, &shared["rolesRef"], &karpenter["aws"], kms].into_iter();
        let roles = roles
            .filter_map(Value::as_object)
            .flat_map(|it| it.values());
        let role = |arn: &str| {
            Some(format!(
                "{}/{}",
                Self::home_of(arn)?.1,
                arn.rsplit('/').next()?
            ))
        };
        let dns = &spec["dns"];
        let zones = [
            &dns["publicZoneID"],
            &dns["privateZoneID"],
            &shared["localZoneID"],
        ];
        let strategies = items(&spec["services"])
            .iter()
            .map(|it| &it["servicePublishingStrategy"]);
        let hostnames =
            strategies.flat_map(|it| [&it["route"]["hostname"], &it["loadBalancer"]["hostname"]]);
        let expiry = items(&aws["resourceTags"])
            .iter()
            .find(|it| it["key"] == "expirationDate");
        let issuer = spec["issuerURL"]
            .as_str()
            .and_then(|it| it.strip_prefix("https://"));
        Some(Self {
            vpc: some_text(&aws["cloudProviderConfig"]["vpc"]),
            default_group: some_text(&status["platform"]["aws"]["defaultWorkerSecurityGroupID"]),
            private: matches!(
                aws["endpointAccess"].as_str(),
                Some("Private" | "PublicAndPrivate")
            ),
            karpenter: karpenter.is_object(),
            zones: zones.into_iter().filter_map(some_text).collect(),
            roles: roles
                .filter_map(|it| role(it.as_str()?))
                .sorted()
                .dedup()
                .collect(),
            issuer: issuer.map(|it| it.trim_end_matches('/').to_owned()),
            hostnames: hostnames.filter_map(domain).collect(),
            ingress_domain: domain(&spec["configuration"]["ingress"]["domain"]),
            expires: expiry.and_then(|it| some_text(&it["value"])),
            ..site
        })
    }

    /// The partition and the account in a role's ARN.
    pub fn home_of(role: &str) -> Option<(&str, &str)> {
        let ["arn", partition, "iam", "", account, name] = role.splitn(6, ':').collect_array()?
        else {
            return None;
        };
        let is_role = is_plain(partition) && is_account(account) && name.starts_with("role/");
        is_role.then_some((partition, account))
    }

    pub fn shares_a_vpc(&self) -> bool {
        self.network_account != self.account
    }

    /// Its own, and then that of a shared VPC's owner.
    pub fn accounts(&self) -> impl Iterator<Item = &str> {
        [&*self.account, &*self.network_account].into_iter().dedup()
    }

    pub fn id(&self, kind: AwsKind, name: &str) -> Option<AwsId> {
        self.id_in(&self.account, kind, name)
    }

    pub fn id_in(&self, account: &str, kind: AwsKind, name: &str) -> Option<AwsId> {
        AwsId::new(&self.partition, &self.region, account, kind, name)
    }

    pub(crate) fn network_id(&self, kind: AwsKind, name: &str) -> Option<AwsId> {
        self.id_in(&self.network_account, kind, name)
    }

    /// Whether `id` is in one of its accounts and in its region, as far as it has either.
    pub fn holds(&self, id: &AwsId) -> bool {
        id.account().is_none_or(|account| {
            id.region().is_none_or(|it| it == self.region) && self.accounts().contains(account)
        })
    }

    /// From a name such as `com.amazonaws.vpce.us-east-1.vpce-svc-0123`, which has no account in it.
    pub fn service_id(&self, service_name: &str) -> Option<AwsId> {
        let (_, rest) = service_name.split_once("amazonaws.vpce.")?;
        let (region, name) = rest.split_once('.')?;
        AwsId::new(&self.partition, region, "", AwsKind::EndpointService, name)
    }

    /// The two OIDC documents of `issuer`, if it is `BUCKET.s3.REGION.amazonaws.com/PREFIX`.
    pub fn documents(&self, issuer: &str) -> Option<[AwsId; 2]> {
        let (host, prefix) = issuer.split_once('/')?;
        let (bucket, region) = host.strip_suffix(".amazonaws.com")?.rsplit_once(".s3.")?;
        let id = |key| {
            let name = format!("{bucket}/{prefix}/{key}");
            AwsId::new(&self.partition, region, "", AwsKind::Document, &name)
        };
        Some([
            id(".well-known/openid-configuration")?,
            id("openid/v1/jwks")?,
        ])
    }
}

/// The host of the bucket to which the operator uploads OIDC documents, by its pod's spec.
pub(in crate::catalog) fn operators_bucket(pod_spec: &Value) -> Option<String> {
    let flag = |name| argument(pod_spec, &format!("--oidc-storage-provider-s3-{name}="));
    Some(format!(
        "{}.s3.{}.amazonaws.com",
        flag("bucket-name")?,
        flag("region")?
    ))
}
