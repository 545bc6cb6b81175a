//! AWS's limits on requests, as token buckets.
//!
//! Sources: "Request throttling" in the EC2 developer guide and in the load balancing user guide,
//! and "Quotas" in the Route 53 developer guide.

use std::collections::HashMap;
use std::time::Instant;

use super::AwsCall;
use super::policy::matches;
use crate::aws::AwsService::{Ec2, Elb, ElbV2, Iam, Route53, S3};
use crate::aws::{Account, AwsService};

/// A bucket for each account, and for each region unless the service is global.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AwsQuota {
    pub service: AwsService,
    /// `*` stands for any text.
    pub actions: &'static [&'static str],
    /// Whether each action has a bucket of its own. An action has only the first such quota that
    /// names it, and every shared one.
    pub per_action: bool,
    pub burst: f64,
    pub per_second: f64,
}

const fn each(
    service: AwsService,
    actions: &'static [&'static str],
    burst: f64,
    per_second: f64,
) -> AwsQuota {
    AwsQuota {
        service,
        actions,
        per_action: true,
        burst,
        per_second,
    }
}

const fn shared(
    service: AwsService,
    actions: &'static [&'static str],
    burst: f64,
    per_second: f64,
) -> AwsQuota {
    AwsQuota {
        per_action: false,
        ..each(service, actions, burst, per_second)
    }
}

#[rustfmt::skip]
pub const AWS_QUOTAS: &[AwsQuota] = &[
    each(Ec2, &["Describe*", "Get*"], 100., 20.),
    each(Ec2, &["DeleteVpcEndpoints"], 4., 0.3),
    each(Ec2, &["DeleteNatGateway", "DeleteVpcEndpointServiceConfigurations", "RejectVpcEndpointConnections"], 10., 1.),
    each(Ec2, &["TerminateInstances", "DeleteVolume", "DeleteSnapshot", "DeleteNetworkInterface"], 100., 5.),
    each(Ec2, &["*"], 50., 5.),
    shared(Elb, &["*"], 40., 10.),
    shared(Elb, &["Delete*"], 20., 3.),
    shared(ElbV2, &["*"], 40., 10.),
    shared(ElbV2, &["Delete*"], 20., 3.),
    shared(Route53, &["*"], 5., 5.),
    // AWS publishes no figure for IAM. This one is the lab's.
    shared(Iam, &["*"], 40., 20.),
    // AWS counts for each prefix, which is laxer.
    shared(S3, &["Delete*"], 3500., 3500.),
];

impl AwsQuota {
    /// Those of `quotas` that a request must have a token from, with their places in it.
    pub fn governing<'a>(
        quotas: &'a [Self],
        service: AwsService,
        action: &str,
    ) -> Vec<(usize, &'a Self)> {
        let mut found: Vec<_> = quotas.iter().enumerate().collect();
        let mut has_own = false;
        found.retain(|(_, it)| {
            let applies = it.service == service && it.actions.iter().any(|it| matches(it, action));
            applies && !(it.per_action && std::mem::replace(&mut has_own, true))
        });
        found
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Scope {
    quota: usize,
    account: Option<Account>,
    region: Option<String>,
    action: Option<String>,
}

pub(super) struct Buckets {
    quotas: Vec<AwsQuota>,
    /// The tokens that were left, and when.
    levels: HashMap<Scope, (f64, Instant)>,
}

impl Buckets {
    pub fn new(quotas: &[AwsQuota]) -> Self {
        Self {
            quotas: quotas.to_vec(),
            levels: HashMap::new(),
        }
    }

    /// Takes a token from each of the call's buckets, or from none.
    pub fn admit(&mut self, call: &AwsCall) -> bool {
        let now = Instant::now();
        let mut left = Vec::new();
        for (index, quota) in AwsQuota::governing(&self.quotas, call.service, &call.action) {
            let scope = Scope {
                quota: index,
                account: call.account,
                region: (!call.service.is_global()).then(|| call.region.clone()),
                action: quota.per_action.then(|| call.action.clone()),
            };
            let (tokens, then) = self
                .levels
                .get(&scope)
                .copied()
                .unwrap_or((quota.burst, now));
            let tokens = (tokens + (now - then).as_secs_f64() * quota.per_second).min(quota.burst);
            if tokens < 1. {
                return false;
            }
            left.push((scope, (tokens - 1., now)));
        }
        self.levels.extend(left);
        true
    }
}
