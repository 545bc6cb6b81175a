//! Asks AWS to delete what was proved, and deals with what is in the way.
//!
//! EC2 never gives an id to a second resource, but it has no preconditions either, so each attempt
//! waits first and then checks its proof.

use std::time::Duration;

use downshift_core::aws::{AwsId, AwsKind, AwsSite};
use downshift_core::backoff::Backoff;
use downshift_core::cloud::{Ownership, Recheck, Removal};
use tokio::time::{Instant, sleep};

use crate::locate::global_region;
use crate::place::{Place, User, describe_user};
use crate::port::{By, Found, Life};
use crate::{Aws, AwsError, ErrorKind};

const RETRY: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(16));
const RETRIES: u32 = 4;
/// A balancer's interfaces outlive it by minutes, and now and then for good.
const INTERFACES_LINGER: Duration = Duration::from_mins(15);
const POLL: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(10));
const NAMED: usize = 5;

/// What keeps a resource from being deleted.
#[derive(Default)]
pub(crate) struct Obstacles {
    lasting: Vec<String>,
    leaving: Vec<String>,
    /// The cluster's own security groups that have a rule which names it.
    own_groups: Vec<String>,
}

impl Obstacles {
    pub async fn of(aws: &Aws, at: &Place, id: &AwsId) -> Result<Self, AwsError> {
        use AwsKind::*;
        let (kind, mut obstacles) = (id.kind(), Self::default());
        if kind == DhcpOptions {
            let mut vpcs = at.list(Vpc, By::Nothing, "").await?;
            vpcs.retain(|it| it.attributes.linked(kind).any(|it| it == id.name()));
            obstacles.lasting.extend(vpcs.into_iter().map(|it| it.id));
        }
        if kind == EndpointService {
            for Found {
                id,
                life,
                attributes,
            } in at.list(VpcEndpoint, By::Service, id.name()).await?
            {
                let name = format!("{id} of account {}", attributes.account.unwrap_or_default());
                match life {
                    Life::Going => obstacles.leaving.push(name),
                    _ => obstacles.lasting.push(name),
                }
            }
        }
        if ![
            RouteTable,
            SecurityGroup,
            Subnet,
            InternetGateway,
            Address,
            Vpc,
            TargetGroup,
        ]
        .contains(&kind)
        {
            return Ok(obstacles);
        }
        let Some(Found { attributes: it, .. }) = at.get(kind, id.name()).await? else {
            return Ok(obstacles);
        };
        if kind == RouteTable {
            obstacles
                .lasting
                .extend(it.links.into_iter().map(|(_, id)| id));
            return Ok(obstacles);
        } else if kind == TargetGroup {
            for balancer in it.linked(Balancer) {
                let live = at.get(Balancer, balancer).await?;
                (obstacles.lasting).extend(live.map(|it| format!("load balancer {}", it.id)));
            }
            return Ok(obstacles);
        }
        let vpc = it.vpc.as_deref().unwrap_or_default();
        let interfaces = match it.linked(Interface).next() {
            Some(interface) => at.list(Interface, By::Id, interface).await?,
            None if vpc.is_empty() => Vec::new(),
            None => at.list(Interface, By::Vpc, vpc).await?,
        };
        let names_it = |other: &Found| other.attributes.linked(kind).any(|it| it == id.name());
        for interface in interfaces {
            let pins = match kind {
                SecurityGroup | Subnet => names_it(&interface),
                InternetGateway => interface.attributes.linked(Address).next().is_some(),
                _ => true,
            };
            if pins {
                let user = aws
                    .holder_of(at, &interface)
                    .await
                    .user_of(&interface)
                    .await?;
                let list = match user {
                    User::Leaving => &mut obstacles.leaving,
                    _ => &mut obstacles.lasting,
                };
                list.push(describe_user(&interface, &user));
            }
        }
        if kind == SecurityGroup {
            for group in at.list(SecurityGroup, By::Vpc, vpc).await? {
                let other = &group.attributes;
                let is_own = other.protection().is_none()
                    && other.owners().next().is_some()
                    && other
                        .owners()
                        .all(|owner| it.owners().any(|it| it == owner));
                match (group.id != id.name() && names_it(&group), is_own) {
                    (true, true) => obstacles.own_groups.push(group.id),
                    (true, false) => obstacles.lasting.push(format!("a rule of {}", group.id)),
                    (false, _) => {}
                }
            }
        }
        for part in [
            Subnet,
            SecurityGroup,
            RouteTable,
            VpcEndpoint,
            InternetGateway,
        ]
        .into_iter()
        .filter(|_| kind == Vpc)
        {
            let parts = at.list(part, By::Vpc, vpc).await?.into_iter();
            obstacles.lasting.extend(
                parts
                    .filter(|it| !it.attributes.goes_with_parent)
                    .map(|it| it.id),
            );
        }
        Ok(obstacles)
    }

    /// Waits for what is leaving, unless something else will stay anyway. Also says whether it waited.
    async fn outlast(
        aws: &Aws,
        at: &Place,
        id: &AwsId,
        deadline: Instant,
    ) -> Result<(Self, bool), AwsError> {
        let mut polls = 0;
        loop {
            let obstacles = Self::of(aws, at, id).await?;
            if obstacles.leaving.is_empty()
                || !obstacles.lasting.is_empty()
                || Instant::now() >= deadline
            {
                return Ok((obstacles, polls > 0));
            }
            sleep(POLL.after(polls / 2)).await;
            polls += 1;
        }
    }

    pub fn names(&self) -> Option<String> {
        let all = Vec::from_iter(self.lasting.iter().chain(&self.leaving).map(String::as_str));
        match all.split_at(all.len().min(NAMED)) {
            ([], _) => None,
            (named, []) => Some(named.join(", ")),
            (named, more) => Some(format!("{} and {} more", named.join(", "), more.len())),
        }
    }
}

impl Aws {
    /// Signs in anew, since the credentials can change between two attempts.
    pub(crate) async fn place_of(&self, id: &AwsId) -> Result<Place, AwsError> {
        let site = AwsSite {
            region: id
                .region()
                .unwrap_or(global_region(id.partition()))
                .to_owned(),
            account: id.account().unwrap_or_default().to_owned(),
            ..AwsSite::default()
        };
        self.enter(&site, id).await
    }

    /// In a shared VPC, only the account that has an interface can say what it serves.
    async fn holder_of(&self, at: &Place, interface: &Found) -> Place {
        let site = AwsSite {
            region: at.region.clone(),
            ..AwsSite::default()
        };
        match &interface.attributes.account {
            Some(other) if *other != at.account => self.account(&site, other).await.ok(),
            _ => None,
        }
        .unwrap_or_else(|| at.clone())
    }

    pub(crate) async fn remove(&self, proof: &Ownership, recheck: Recheck<'_>) -> Removal {
        let Some(id) = proof.resource().id.aws() else {
            return Removal::Failed("it is not an AWS resource".to_owned());
        };
        let (deadline, mut attempts) = (Instant::now() + INTERFACES_LINGER, 0);
        loop {
            let attempt = async { self.place_of(id).await?.api.delete(proof, recheck).await };
            let error = match attempt.await {
                Ok(removal) => return removal,
                Err(error) => error,
            };
            let mut pause = RETRY.after(attempts);
            match error.kind() {
                ErrorKind::NotFound | ErrorKind::Changed => return Removal::Changed,
                // Without the right to look, the refusal itself is all that there is to say.
                ErrorKind::InUse => {
                    match Box::pin(self.clear_the_way(proof, id, recheck, deadline)).await {
                        Ok(Way::Cleared) => pause = Duration::ZERO,
                        // The second try is for what another hand was just about to delete.
                        Ok(Way::Blocked(names)) if attempts > 0 => {
                            return Removal::Failed(format!(
                                "it is still in use by {names} ({})",
                                error.code()
                            ));
                        }
                        _ => {}
                    }
                }
                _ => {}
            }
            if !error.kind().may_pass() || attempts == RETRIES {
                return Removal::Failed(error.to_string());
            }
            sleep(pause).await;
            attempts += 1;
        }
    }

    async fn clear_the_way(
        &self,
        proof: &Ownership,
        id: &AwsId,
        recheck: Recheck<'_>,
        deadline: Instant,
    ) -> Result<Way, AwsError> {
        let at = self.place_of(id).await?;
        let (obstacles, waited) = Obstacles::outlast(self, &at, id, deadline).await?;
        if let Some(names) = obstacles.names() {
            return Ok(Way::Blocked(names));
        }
        // Only now, so that no rule is taken from under a group that then stays.
        for holder in &obstacles.own_groups {
            at.api.revoke(proof, holder, recheck).await?;
        }
        Ok(match waited || !obstacles.own_groups.is_empty() {
            true => Way::Cleared,
            false => Way::Unexplained,
        })
    }
}

enum Way {
    Cleared,
    Blocked(String),
    Unexplained,
}
