//! The cluster's AWS account, the management cluster's and a shared VPC's owner's, with the refusals and delays that AWS documents.

mod draft;
mod estate;
mod site;

use std::collections::BTreeMap;
use std::time::Duration;

use downshift_aws::port::{By, Found, Life};
use downshift_core::aws::Attributes;
use downshift_core::aws::AwsKind::{self, *};
use parking_lot::Mutex;
use tokio::time::Instant;

pub(super) use self::estate::{STRANGERS_INSTANCE, make};
pub(super) use self::site::{
    ISSUER_HOST, endpoint_ids, has_documents, instance_id, profile_of, service_name, site,
};

pub const ACCOUNT: &str = "111111111111";
pub const OWNER: &str = "444444444444";
pub const MANAGEMENT: &str = "222222222222";
pub const REGION: &str = "eu-west-1";
const SHARE: &str = "share-0";
const PROTECTION: &str = "hypershift.openshift.io/do-not-delete";
/// For so long the port may go on listing a zone, a bucket or IAM.
const LISTS_LAG: Duration = Duration::from_secs(30);

struct Item {
    account: &'static str,
    kind: AwsKind,
    attributes: Attributes,
    /// What AWS refuses to delete while this exists.
    pins: Vec<String>,
    /// What takes it along.
    parent: Option<String>,
    /// Set once it is being deleted.
    ends: Option<Instant>,
}

impl Item {
    fn exists(&self) -> bool {
        self.ends.is_none_or(|at| at > Instant::now())
    }

    fn end_by(&mut self, at: Instant) {
        self.ends = self.ends.into_iter().chain([at]).min();
    }

    /// Whether another account sees it. In a shared VPC the participant sees the VPC and its subnets,
    /// and the owner every interface. A service's owner sees its connections.
    fn shows_to(&self, account: &str, by: By, lent: Option<&Item>) -> bool {
        match (self.kind, account) {
            (Vpc | Subnet, ACCOUNT) => self.account == OWNER && lent.is_some_and(Self::exists),
            (Interface, OWNER) => self.attributes.vpc.as_deref() == Some("vpc-0") && lent.is_some(),
            (VpcEndpoint, MANAGEMENT) => by == By::Service,
            _ => false,
        }
    }

    /// `None` if AWS no longer shows it.
    fn life(&self, lags: bool) -> Option<Life> {
        match (self.ends, self.kind) {
            (None, _) => Some(Life::Present),
            (_, Interface) => self.exists().then_some(Life::Present),
            _ if self.exists() => Some(Life::Going),
            (_, Instance | VpcEndpoint | NatGateway) => Some(Life::Ended),
            (Some(at), _) => (lags && at.elapsed() < LISTS_LAG).then_some(Life::Present),
        }
    }
}

/// By id. The methods also take an ARN.
#[derive(Default)]
pub struct Accounts(Mutex<BTreeMap<String, Item>>);

fn id_in(arn: &str) -> &str {
    let parts = arn.split_once('/').filter(|_| arn.starts_with("arn:"));
    parts.map_or(arn, |(_, id)| id)
}

fn already_gone(kind: AwsKind) -> Result<(), &'static str> {
    Err(match kind {
        Instance | ClassicBalancer | Balancer | TargetGroup | Provider | Document => return Ok(()),
        NatGateway => "NatGatewayNotFound",
        Record => "InvalidChangeBatch",
        Zone => "NoSuchHostedZone",
        Bucket => "NoSuchBucket",
        Share => "UnknownResourceException",
        IamRole | Profile => "NoSuchEntity",
        _ => "InvalidID.NotFound",
    })
}

fn in_use(kind: AwsKind) -> &'static str {
    match kind {
        TargetGroup => "ResourceInUse",
        Address => "AuthFailure",
        Volume => "VolumeInUse",
        IamRole => "DeleteConflict",
        EndpointService => "ExistingVpcEndpointConnections",
        _ => "DependencyViolation",
    }
}

impl Accounts {
    pub fn exists(&self, id: &str) -> bool {
        self.0.lock().get(id_in(id)).is_some_and(Item::exists)
    }

    pub fn is_protected(&self, id: &str) -> bool {
        (self.0.lock().get(id_in(id))).is_some_and(|it| it.attributes.tag(PROTECTION).is_some())
    }

    pub fn describe(&self, account: &str, kind: AwsKind, by: By, value: &str) -> Vec<Found> {
        let items = self.0.lock();
        let is_summary =
            by != By::Id && matches!(kind, Zone | Bucket | IamRole | Profile | Provider);
        let found = |(id, item): (&String, &Item)| {
            let life = item.life(is_summary)?;
            let mut attributes = item.attributes.clone();
            // An attachment ends with what it is to. A zone goes on naming a VPC that has gone.
            if matches!(kind, Volume | Address | RouteTable | IamRole | TargetGroup) {
                (attributes.links).retain(|(_, id)| items.get(id).is_some_and(Item::exists));
            }
            if (kind, by) == (Zone, By::Vpc) && attributes.linked(Vpc).any(|it| it == value) {
                attributes.vpc = Some(value.to_owned());
            }
            if matches!(kind, Vpc | Subnet | Interface) || by == By::Service {
                attributes.account = Some(item.account.to_owned());
            }
            // Each account has tags of its own, and `create infra` repeats the subnets'.
            (attributes.tags).retain(|_| item.account == account || kind == Subnet);
            if is_summary {
                attributes.links.clear();
                attributes.tags.retain(|_| kind == Zone);
            }
            let id = id.clone();
            Some(Found {
                id,
                life,
                attributes,
            })
        };
        let is_shown =
            |it: &Item| it.account == account || it.shows_to(account, by, items.get(SHARE));
        let of_kind = (items.iter()).filter(|(_, it)| it.kind == kind && is_shown(it));
        (of_kind.filter_map(found))
            .filter(|it| by.selects(value, it))
            .collect()
    }

    pub fn is_in(&self, account: &str, id: &str) -> bool {
        (self.0.lock().get(id_in(id))).is_some_and(|it| it.account == account)
    }

    /// `Err` is AWS's code. As the port does, it first empties a zone or a bucket, and detaches.
    pub fn delete(&self, id: &str, takes: Duration) -> Result<(), &'static str> {
        let (mut items, id) = (self.0.lock(), id_in(id));
        let item = items.get(id).ok_or("InvalidID.NotFound")?;
        let kind = item.kind;
        if !item.exists() {
            return already_gone(kind);
        }
        let pins = |it: &Item| it.exists() && it.pins.iter().any(|it| it == id);
        if item.attributes.goes_with_parent || items.values().any(pins) {
            return Err(in_use(kind));
        }
        let now = Instant::now();
        let (ends, parts_end) = match kind {
            Instance | VpcEndpoint | NatGateway | Volume => (now + takes, now + takes),
            // Its interfaces linger for minutes, shortened like the other periods.
            ClassicBalancer | Balancer => (now, now + 5 * takes),
            _ => (now, now),
        };
        for (other, item) in items.iter_mut() {
            if other == id {
                item.end_by(ends);
            } else if item.parent.as_deref() == Some(id) {
                item.end_by(parts_end);
            }
        }
        Ok(())
    }

    /// Takes the rules that name `group` out of `holder`, or out of every group. For an endpoint
    /// service, that rejects its connections.
    pub fn revoke(&self, group: &str, holder: Option<&str>) {
        for (id, item) in self.0.lock().iter_mut() {
            let is_its = item.kind == SecurityGroup || id_in(group).starts_with("vpce-svc-");
            if is_its && holder.is_none_or(|it| it == id) {
                item.pins.retain(|it| it != id_in(group));
                item.attributes.links.retain(|(_, it)| it != id_in(group));
            }
        }
    }
}
