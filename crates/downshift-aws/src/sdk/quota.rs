//! AWS's published request limits, with a little of each burst left to the account's other users.

use std::time::Duration;

use downshift_schedule::{Limit, Quota};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Service {
    Ec2,
    ClassicBalancing,
    Balancing,
    Route53,
    Iam,
    /// S3, RAM and STS, whose limits are unpublished or out of reach.
    Other(&'static str),
}

/// One action, in the region where it counts.
#[derive(Debug, Clone, Copy)]
pub struct Call<'a> {
    pub service: Service,
    pub region: &'a str,
    pub action: &'static str,
}

impl Service {
    pub fn call<'a>(self, region: &'a str, action: &'static str) -> Call<'a> {
        Call {
            service: self,
            region,
            action,
        }
    }
}

impl Call<'_> {
    /// The published limit, where its burst is too small for deletions that were admitted one by one
    /// and, after a slow recheck, leave together. Requests pass it as they leave.
    pub fn ceiling(self) -> Option<Quota> {
        (self.service == Service::Route53).then(|| Quota {
            scope: "Route53 ceiling".to_owned(),
            limit: Limit::Bucket(5, 5, Duration::from_secs(1)),
        })
    }

    pub fn quotas(self) -> Vec<Quota> {
        let Self {
            service,
            region,
            action,
        } = self;
        let quota = |what: &str, limit| Quota {
            scope: format!("{service:?} {region} {what}"),
            limit,
        };
        let each_second = |burst, rate| Limit::Bucket(burst, rate, Duration::from_secs(1));
        let is_read = action.starts_with("Describe");
        match service {
            Service::Ec2 => vec![quota(
                action,
                match action {
                    "DeleteVpcEndpoints" => Limit::Bucket(4, 3, Duration::from_secs(10)),
                    "DeleteNatGateway" | "DeleteVpcEndpointServiceConfigurations" => {
                        each_second(8, 1)
                    }
                    _ if is_read => each_second(85, 18),
                    _ => each_second(43, 5),
                },
            )],
            Service::ClassicBalancing | Service::Balancing => {
                let deletes = (!is_read).then(|| quota("deletes", each_second(16, 3)));
                // Requests queue for the first, where a deletion outranks the reads.
                let all = quota("all", each_second(34, 10));
                [all].into_iter().chain(deletes).collect()
            }
            Service::Route53 => vec![quota("all", each_second(3, 5))],
            // IAM publishes no limit. This pace is a guess, and a throttled request is tried again.
            Service::Iam => vec![quota("all", each_second(34, 20))],
            Service::Other(_) => vec![quota("all", Limit::Unknown)],
        }
    }
}
