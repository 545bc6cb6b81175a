//! The ARNs of a cluster's resources.

use derive_more::Display;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::AwsKind;

/// A region ends up in a host name and a name in a filter, where `*` would match anything.
pub(super) fn is_plain(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !text.is_empty() && text.chars().all(is_allowed)
}

pub(super) fn is_account(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_name_of(kind: AwsKind, name: &str) -> bool {
    let is_label = |label| is_plain(label) || (kind == AwsKind::RecordBehind && label == "*");
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.+=,@*".contains(c);
    let is_segment = |it: &str| !["", ".", ".."].contains(&it) && it.chars().all(is_allowed);
    let segments = name.split('/').count();
    match kind {
        _ if kind.service() == "ec2" => {
            name.starts_with(kind.prefix()) && name.split('.').all(is_label)
        }
        _ if !name.split('/').all(is_segment) => false,
        AwsKind::Balancer | AwsKind::Record => segments == 3,
        AwsKind::TargetGroup => segments == 2,
        AwsKind::Document => segments > 1,
        AwsKind::Provider => true,
        _ => segments == 1,
    }
}

/// An ARN, or a search written like one. Unlike AWS's own, that of a zone, a record or a bucket
/// names the region and the account. What is in the management account has none.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, Deserialize)]
#[display("arn:{partition}:{}:{region}:{account}:{}/{name}", kind.service(), kind.word())]
#[serde(try_from = "String", into = "String")]
pub struct AwsId {
    partition: Box<str>,
    region: Box<str>,
    account: Box<str>,
    kind: AwsKind,
    name: Box<str>,
}

impl AwsId {
    /// Leaves out the region or the account, for a kind that has none.
    pub(super) fn new(
        partition: &str,
        region: &str,
        account: &str,
        kind: AwsKind,
        name: &str,
    ) -> Option<Self> {
        let region = Some(region).filter(|_| kind.service() != "iam");
        let account = Some(account).filter(|_| !kind.is_managements());
        let is_placed =
            is_plain(partition) && region.is_none_or(is_plain) && account.is_none_or(is_account);
        (is_placed && is_name_of(kind, name)).then(|| Self {
            partition: partition.into(),
            region: region.unwrap_or_default().into(),
            account: account.unwrap_or_default().into(),
            kind,
            name: name.into(),
        })
    }

    pub fn parse(arn: &str) -> Option<Self> {
        let ["arn", partition, service, region, account, resource] =
            arn.split(':').collect_array()?
        else {
            return None;
        };
        let (word, name) = resource.split_once('/')?;
        let kinds = AwsKind::ALL.iter();
        let mut kinds = kinds.filter(|it| it.service() == service && it.word() == word);
        let id = kinds.find_map(|kind| Self::new(partition, region, account, *kind, name))?;
        ((&*id.region, &*id.account) == (region, account)).then_some(id)
    }

    pub fn partition(&self) -> &str {
        &self.partition
    }

    /// `None` in IAM.
    pub fn region(&self) -> Option<&str> {
        Some(&*self.region).filter(|region| !region.is_empty())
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

    /// The id of the zone that it is, or is in.
    pub fn zone(&self) -> Option<&str> {
        matches!(self.kind, AwsKind::Zone | AwsKind::Record).then(|| Self::zone_in(&self.name))
    }

    /// The same, by the name of a zone or a record.
    pub fn zone_in(name: &str) -> &str {
        name.split_once('/').map_or(name, |(zone, _)| zone)
    }

    /// The part of its name that a person knows it by.
    pub fn short_name(&self) -> &str {
        let part = match self.kind {
            AwsKind::Balancer => self.name.split('/').nth(1),
            AwsKind::TargetGroup => self.name.split('/').next(),
            AwsKind::Record => self.name.split('/').nth(2),
            AwsKind::RecordBehind => self.name.split_once('.').map(|(_, record)| record),
            _ => None,
        };
        part.unwrap_or(&self.name)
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
        Self::parse(&arn).ok_or("not the ARN of a resource that downshift knows")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::aws::AwsSite;
    use crate::resource::{CloudId, Resource};

    const ROLE: &str = "arn:aws-us-gov:iam::111111111111:role/path/node-pool";
    const OTHER: &str = "arn:aws-us-gov:iam::222222222222:role/endpoints";

    #[test]
    fn every_kind_of_id_has_a_row_and_comes_back_from_the_ledger_as_it_went_in() {
        let site = AwsSite::new("us-gov-west-1", &[ROLE], None).unwrap();
        for &kind in AwsKind::ALL {
            let names = ["01", "Z1/a", "Z1/A/*.apps.x"].map(|it| format!("{}{it}", kind.prefix()));
            let id = names.iter().find_map(|name| site.id(kind, name)).unwrap();
            let resource = Resource::new(id, kind.role(), "", None);
            let json = serde_json::to_string(&resource).unwrap();
            assert_eq!(serde_json::from_str::<Resource>(&json).unwrap(), resource);
            assert_eq!(resource.id.aws().unwrap().kind(), kind);
            assert!(resource.kind().roles.contains(&kind.role()), "{kind:?}");
        }
    }

    #[test]
    fn a_version_1_question_about_a_record_keeps_its_wildcard() {
        let stored = "\"arn:aws:ec2:us-east-1:111111111111:dns-record-behind/sg-1.*.apps.x.local\"";
        let id: CloudId = serde_json::from_str(stored).unwrap();
        assert_eq!(id.aws().unwrap().kind(), AwsKind::RecordBehind);
        assert_eq!(id.name(), "*.apps.x.local");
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
    fn no_field_can_name_a_host_or_widen_a_filter() {
        assert_eq!(AwsSite::new("example.com/", &[ROLE], None), None);
        let site = AwsSite::new("us-east-1", &[ROLE], None).unwrap();
        assert_eq!(site.service_id("com.amazonaws.vpce.x/y.vpce-svc-1"), None);
        for name in ["*", "demo?", "", "a,b"] {
            assert_eq!(site.id(AwsKind::TaggedResources, name), None, "{name}");
        }
        assert_eq!(site.id(AwsKind::Instance, "sg-1"), None);
        assert_eq!(site.id(AwsKind::Document, "bucket/../other/jwks"), None);
    }
}
