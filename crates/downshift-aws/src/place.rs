//! One account and region, reached with credentials that STS has shown to be that account's. Every
//! other account would answer that there is no such resource.

use std::sync::Arc;

use downshift_core::aws::{self, AwsKind};
use downshift_core::model::Identity;

use crate::AwsError;
use crate::port::{Api, By, Found, Life};

#[derive(Clone)]
pub(crate) struct Place {
    pub api: Arc<dyn Api>,
    pub account: String,
    pub region: String,
}

/// Who has a network interface.
pub(crate) enum User {
    Nobody,
    /// One that is being deleted or has been. AWS takes minutes to remove a balancer's interfaces.
    Leaving,
    Live(AwsKind, Box<Found>),
    /// Another service's or account's, such as a database.
    Unknown,
}

impl Place {
    /// Without what has ended.
    pub async fn list(&self, kind: AwsKind, by: By, value: &str) -> Result<Vec<Found>, AwsError> {
        let mut all = self.api.describe(&self.region, kind, by, value).await?;
        all.retain(|it| it.life != Life::Ended);
        Ok(all)
    }

    pub async fn get(&self, kind: AwsKind, id: &str) -> Result<Option<Found>, AwsError> {
        Ok(self.list(kind, By::Id, id).await?.pop())
    }

    /// What has the cluster's tag.
    pub async fn tagged(&self, kind: AwsKind, cluster: &Identity) -> Result<Vec<Found>, AwsError> {
        // A balancer's tags take a call of their own, so only those in the cluster's VPC are asked for.
        let vpc = cluster.location.aws.as_ref().and_then(|it| it.vpc.as_ref());
        let mut all = match vpc.filter(|_| kind.service() == "elasticloadbalancing") {
            Some(vpc) => self.list(kind, By::Vpc, vpc).await?,
            None => self.list(kind, By::Tag, &aws::cluster_tag(cluster)).await?,
        };
        all.retain(|it| it.attributes.is_owned_by(cluster));
        Ok(all)
    }

    /// Whether it is this account's own, and not another's that a shared VPC shows.
    pub fn owns(&self, found: &Found) -> bool {
        (found.attributes.account.as_ref()).is_none_or(|it| *it == self.account)
    }

    pub async fn user_of(&self, interface: &Found) -> Result<User, AwsError> {
        use AwsKind::*;
        let it = &interface.attributes;
        let users = [Instance, ClassicBalancer, Balancer, NatGateway, VpcEndpoint];
        Ok(
            match it.links.iter().find(|(kind, _)| users.contains(kind)) {
                None if !it.is_taken => User::Nobody,
                Some((kind, id)) if self.owns(interface) => match self.get(*kind, id).await? {
                    Some(user) if user.life == Life::Present => User::Live(*kind, Box::new(user)),
                    _ => User::Leaving,
                },
                _ => User::Unknown,
            },
        )
    }
}

/// A few words for an interface that is in the way.
pub(crate) fn describe_user(interface: &Found, user: &User) -> String {
    match (user, interface.attributes.name.as_str()) {
        (User::Live(_, user), _) => format!("{} of {}", interface.id, user.id),
        (_, "") => interface.id.clone(),
        (_, description) => format!("{} ({description:.60})", interface.id),
    }
}
