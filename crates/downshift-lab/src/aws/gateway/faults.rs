//! Ways in which all of AWS can go wrong for a scene.

use super::AwsCall;
use super::errors::Refusal;
use crate::aws::AwsService;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AwsFault {
    /// The session has expired. It is the only fault that affects STS.
    Expired,
    /// Every action is denied.
    Denied,
    /// Every write is denied.
    ReadOnly,
    Throttled,
    /// EC2 has not heard of any instance yet.
    Lagging,
    /// A network interface still holds every security group.
    GroupsInUse,
    /// Each page of a list has one item. AWS may give fewer than were asked for.
    ShortPages,
    /// `DryRun` is left to moto, which carries many such requests out.
    IgnoresDryRun,
}

impl AwsFault {
    pub(super) fn refusal(self, call: &AwsCall) -> Option<Refusal> {
        let only = |action, code| (call.action == action).then_some(Refusal::Other(400, code));
        match self {
            Self::Expired => Some(Refusal::Expired),
            _ if call.service == AwsService::Sts => None,
            Self::ShortPages | Self::IgnoresDryRun => None,
            Self::Denied => Some(Refusal::Denied),
            Self::ReadOnly => (call.is_write() || call.is_dry_run).then_some(Refusal::Denied),
            Self::Throttled => Some(Refusal::Throttled),
            Self::Lagging => only("DescribeInstances", "InvalidInstanceID.NotFound"),
            Self::GroupsInUse => only("DeleteSecurityGroup", "DependencyViolation"),
        }
    }
}
