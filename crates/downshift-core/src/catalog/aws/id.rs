//! Where a cluster lives in AWS, and the ARNs of its resources.

use derive_more::Display;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::catalog::Role;
use crate::catalog::json::some_text;

/// A region ends up in a host name and a name in a filter, where `*` would match anything.
fn is_plain(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !text.is_empty() && text.chars().all(is_allowed)
}

fn is_account(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Where a cluster lives in AWS, by its HostedCluster's word.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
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
}

impl AwsSite {
    /// A HostedCluster names no account, but its controllers act in that of their roles. `None` if
    /// the roles disagree.
    pub fn new(region: &str, roles: &[&str], shared_vpc_role: Option<&str>) -> Option<Self> {
        let home = Self::home_of(roles.first()?)?;
        let network = shared_vpc_role.map_or(Some(home), Self::home_of)?;
        let agree = roles.iter().all(|role| Self::home_of(role) == Some(home));
        (agree && is_plain(region)).then(|| Self {
            partition: home.0.to_owned(),
            region: region.to_owned(),
            account: home.1.to_owned(),
            network_account: network.1.to_owned(),
            vpc: None,
            default_group: None,
            private: false,
        })
    }

    pub(in crate::catalog) fn read(aws: &Value, status: &Value) -> Option<Self> {
        // These two launch the instances, and make the endpoints and the security groups.
        let roles = ["nodePoolManagementARN", "controlPlaneOperatorARN"];
        let roles = roles.map(|role| aws["rolesRef"][role].as_str().unwrap_or_default());
        let shared_vpc_role = aws["sharedVPC"]["rolesRef"]["controlPlaneARN"].as_str();
        Some(Self {
            vpc: some_text(&aws["cloudProviderConfig"]["vpc"]),
            default_group: some_text(&status["defaultWorkerSecurityGroupID"]),
            private: matches!(
                aws["endpointAccess"].as_str(),
                Some("Private" | "PublicAndPrivate")
            ),
            ..Self::new(aws["region"].as_str()?, &roles, shared_vpc_role)?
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

    pub fn id(&self, kind: AwsKind, name: &str) -> Option<AwsId> {
        AwsId::new(&self.partition, &self.region, &self.account, kind, name)
    }

    pub(crate) fn network_id(&self, kind: AwsKind, name: &str) -> Option<AwsId> {
        let account = &self.network_account;
        AwsId::new(&self.partition, &self.region, account, kind, name)
    }

    /// From a name such as `com.amazonaws.vpce.us-east-1.vpce-svc-0123`, which has no account in it.
    pub(crate) fn service_id(&self, service_name: &str) -> Option<AwsId> {
        let (_, rest) = service_name.split_once("amazonaws.vpce.")?;
        let (region, name) = rest.split_once('.')?;
        AwsId::new(&self.partition, region, "", AwsKind::EndpointService, name)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AwsKind {
    Instance,
    VpcEndpoint,
    SecurityGroup,
    EndpointService,
    /// A search for all that the cluster's controllers made.
    TaggedResources,
    /// A search for its instances and their default security group.
    TaggedInstances,
    /// A search for the instance of a machine that records no id.
    InstancesNamed,
    /// Whether a Route 53 record was left, as the resource that goes before it shows. Its name is
    /// that resource's id, a dot and the record.
    DnsRecord,
}

impl AwsKind {
    /// With its word in an ARN, what its ids begin with, and its role.
    #[rustfmt::skip]
    const TABLE: [(Self, &'static str, &'static str, Role); 8] = [
        (Self::Instance, "instance", "i-", Role::INSTANCE),
        (Self::VpcEndpoint, "vpc-endpoint", "vpce-", Role::VPC_ENDPOINT),
        (Self::SecurityGroup, "security-group", "sg-", Role::SECURITY_GROUP),
        (Self::EndpointService, "vpc-endpoint-service", "vpce-svc-", Role::ENDPOINT_SERVICE),
        (Self::TaggedResources, "tagged-resources", "", Role::MACHINE_SEARCH),
        (Self::TaggedInstances, "tagged-instances", "", Role::INSTANCE_SEARCH),
        (Self::InstancesNamed, "instances-named", "", Role::NAME_SEARCH),
        (Self::DnsRecord, "dns-record-behind", "", Role::NAME_SEARCH),
    ];

    fn row(self) -> (Self, &'static str, &'static str, Role) {
        Self::TABLE[self as usize]
    }

    /// Its word in an ARN.
    pub fn word(self) -> &'static str {
        self.row().1
    }

    pub fn role(self) -> Role {
        self.row().3
    }
}

/// An EC2 ARN, or a search written like one. An endpoint service's has no account.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, Deserialize)]
#[display("arn:{partition}:ec2:{region}:{account}:{}/{name}", kind.word())]
#[serde(try_from = "String", into = "String")]
pub struct AwsId {
    partition: Box<str>,
    region: Box<str>,
    account: Box<str>,
    kind: AwsKind,
    name: Box<str>,
}

impl AwsId {
    fn new(
        partition: &str,
        region: &str,
        account: &str,
        kind: AwsKind,
        name: &str,
    ) -> Option<Self> {
        let has_account = match kind {
            AwsKind::EndpointService => account.is_empty(),
            _ => is_account(account),
        };
        let is_label = |label| is_plain(label) || (kind == AwsKind::DnsRecord && label == "*");
        let is_named = name.starts_with(kind.row().2) && name.split('.').all(is_label);
        (has_account && is_named && is_plain(partition) && is_plain(region)).then(|| Self {
            partition: partition.into(),
            region: region.into(),
            account: account.into(),
            kind,
            name: name.into(),
        })
    }

    pub fn parse(arn: &str) -> Option<Self> {
        let ["arn", partition, "ec2", region, account, resource] =
            arn.split(':').collect_array()?
        else {
            return None;
        };
        let (word, name) = resource.split_once('/')?;
        let (kind, ..) = AwsKind::TABLE.into_iter().find(|row| row.1 == word)?;
        Self::new(partition, region, account, kind, name)
    }

    pub fn region(&self) -> &str {
        &self.region
    }

    /// `None` for the management account, which no object names.
    pub fn account(&self) -> Option<&str> {
        Some(&*self.account).filter(|account| !account.is_empty())
    }

    pub fn kind(&self) -> AwsKind {
        self.kind
    }

    /// Such as `i-0123`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The two parts of an [`AwsKind::DnsRecord`].
    pub fn witness_and_record(&self) -> Option<(Self, &str)> {
        let parts = self.name.split_once('.');
        let (name, record) = parts.filter(|_| self.kind == AwsKind::DnsRecord)?;
        let witness = [AwsKind::SecurityGroup, AwsKind::VpcEndpoint]
            .into_iter()
            .find_map(|kind| Self::new(&self.partition, &self.region, &self.account, kind, name));
        Some((witness?, record))
    }
}

impl From<AwsId> for String {
    fn from(id: AwsId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for AwsId {
    type Error = &'static str;

    fn try_from(arn: String) -> Result<Self, Self::Error> {
        Self::parse(&arn).ok_or("not the ARN of an EC2 resource")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resource::CloudId;

    const ROLE: &str = "arn:aws-us-gov:iam::111111111111:role/path/node-pool";
    const OTHER: &str = "arn:aws-us-gov:iam::222222222222:role/endpoints";

    #[test]
    fn every_kind_of_id_comes_back_from_the_ledger_as_it_went_in() {
        let site = AwsSite::new("us-gov-west-1", &[ROLE], None).unwrap();
        for (kind, _, prefix, role) in AwsKind::TABLE {
            let id = match kind {
                AwsKind::EndpointService => {
                    site.service_id("com.amazonaws.vpce.us-gov-east-1.vpce-svc-01")
                }
                _ => site.id(kind, &format!("{prefix}01")),
            };
            let id = CloudId::from(id.unwrap());
            let json = serde_json::to_string(&id).unwrap();
            assert_eq!(serde_json::from_str::<CloudId>(&json).unwrap(), id);
            assert_eq!(kind.role(), role);
        }
    }

    #[test]
    fn the_account_is_that_of_the_roles_and_only_if_they_agree() {
        let site = AwsSite::new("us-east-1", &[ROLE, ROLE], Some(OTHER)).unwrap();
        assert_eq!(
            (&*site.account, &*site.network_account),
            ("111111111111", "222222222222")
        );
        for roles in [&[ROLE, OTHER][..], &[ROLE, ""], &["node-pool"], &[]] {
            assert_eq!(AwsSite::new("us-east-1", roles, None), None, "{roles:?}");
        }
    }

    #[test]
    fn a_dns_record_keeps_its_wildcard_and_its_witness_has_none() {
        let site = AwsSite::new("us-east-1", &[ROLE], Some(OTHER)).unwrap();
        let id = |name| site.network_id(AwsKind::DnsRecord, name).unwrap();
        let group = site.network_id(AwsKind::SecurityGroup, "sg-1").unwrap();
        let stored = AwsId::parse(&id("sg-1.*.apps.demo.local").to_string()).unwrap();
        assert_eq!(
            stored.witness_and_record(),
            Some((group, "*.apps.demo.local"))
        );
        assert_eq!(id("*.apps.demo.local").witness_and_record(), None);
    }

    #[test]
    fn no_field_can_name_a_host_or_widen_a_filter() {
        assert_eq!(AwsSite::new("example.com/", &[ROLE], None), None);
        let site = AwsSite::new("us-east-1", &[ROLE], None).unwrap();
        assert_eq!(site.service_id("com.amazonaws.vpce.x/y.vpce-svc-1"), None);
        for name in ["*", "demo?", "", "a,b"] {
            assert_eq!(site.id(AwsKind::TaggedResources, name), None, "{name}");
        }
        assert_eq!(site.id(AwsKind::Instance, "sg-1"), None);
    }
}
