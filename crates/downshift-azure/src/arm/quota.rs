//! Azure's published quotas, and which of them a request counts against.

use std::time::Duration;

use downshift_core::azure::ArmId;
use downshift_schedule::{Limit, Quota};

use super::versions::VM;

const NETWORK: &str = "microsoft.network";
const STORAGE: &str = "microsoft.storage";
const DNS: &str = "dnszones";
const PRIVATE_DNS: &str = "privatednszones";
const LINKS: &str = "virtualnetworklinks";

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const FIVE_MINUTES: Duration = Duration::from_secs(300);
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Verb {
    Get,
    List,
    /// Reading the status of an operation.
    Poll,
    Delete,
}

pub(super) struct Quotas {
    /// The first is Resource Manager's own, which every request passes.
    pub all: Vec<Quota>,
    /// The one to close when the provider throttles us.
    pub provider: Option<Quota>,
}

impl Quotas {
    pub fn of(subscription: &str, subject: Option<&ArmId>, verb: Verb, hourly: bool) -> Self {
        use Limit::{Bucket, Unknown, Window};
        use Verb::{Delete, Get, List, Poll};

        let quota = |scope: &str, verb: Verb, limit| Quota {
            scope: format!("{subscription} {scope} {verb:?}").to_lowercase(),
            limit,
        };
        let (access, bucket, per_hour) = match verb {
            Delete => (Delete, Bucket(200, 10, SECOND), 15_000),
            Get | List | Poll => (Get, Bucket(250, 25, SECOND), 12_000),
        };
        let mut all = vec![quota("", access, bucket)];
        if hourly {
            all.push(quota("", access, Window(per_hour, HOUR)));
        }
        let provider = subject.filter(|id| !id.is_group()).map(|id| {
            let resource_type = id.resource_type();
            let types: Vec<_> = resource_type.split('/').collect();
            let zone = id.segments().take(8).collect::<Vec<_>>().join("/");
            match (types.as_slice(), verb) {
                _ if resource_type == VM => {
                    let (shared, own) = match verb {
                        Delete => (500, 4),
                        Get => (8_000, 12),
                        List => (300, 12),
                        Poll => (5_000, 15),
                    };
                    // A bucket holds three minutes' tokens, and gains each minute's all at once.
                    // Ours fill evenly, so they stay one minute behind.
                    let bucket = |refill| Bucket(2 * refill, refill, MINUTE);
                    all.push(quota(id.as_str(), verb, bucket(own)));
                    quota(VM, verb, bucket(shared))
                }
                ([NETWORK, DNS], Get) => quota(&zone, verb, Window(1_000, MINUTE)),
                ([NETWORK, DNS, ..], Get | Poll) => quota(&zone, verb, Window(2_000, MINUTE)),
                ([NETWORK, DNS, ..], List) => quota(&zone, verb, Window(60, MINUTE)),
                ([NETWORK, DNS, ..], Delete) => quota(&zone, verb, Window(200, MINUTE)),
                ([NETWORK, PRIVATE_DNS], Delete) => quota(&resource_type, verb, Window(40, MINUTE)),
                ([NETWORK, PRIVATE_DNS, child], Delete) => {
                    let links = *child == LINKS;
                    quota(&format!("{zone} {links}"), verb, Window(60, MINUTE))
                }
                ([NETWORK, PRIVATE_DNS, LINKS], Get) | ([NETWORK, PRIVATE_DNS], List) => {
                    quota(&zone, access, Window(100, MINUTE))
                }
                ([NETWORK, PRIVATE_DNS, ..], Get) => quota(&zone, access, Window(200, MINUTE)),
                ([NETWORK, ..], Delete) => quota(NETWORK, access, Window(1_000, FIVE_MINUTES)),
                ([NETWORK, ..], _) => quota(NETWORK, access, Window(10_000, FIVE_MINUTES)),
                ([STORAGE, ..], Delete) => quota(STORAGE, access, Window(1_200, HOUR)),
                ([STORAGE, ..], _) => quota(STORAGE, access, Window(800, FIVE_MINUTES)),
                _ => quota(&resource_type, access, Unknown),
            }
        });
        all.extend(provider.clone());
        Self { all, provider }
    }
}

#[cfg(test)]
mod tests;
