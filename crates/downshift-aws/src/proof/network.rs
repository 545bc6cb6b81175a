//! A VPC and its parts. Deleting a gateway or a route cuts off whatever else is in the VPC, and AWS
//! would allow it, so each part is proved with the whole.

use downshift_core::aws::{Attributes, AwsKind};
use downshift_core::cloud::Sighting;

use crate::adapter::{Inquiry, Step, stop};
use crate::place::{User, describe_user};
use crate::port::{By, Found};

impl Inquiry<'_> {
    pub(super) async fn prove_network(&self, it: &Attributes) -> Step {
        let tagged = self
            .aws
            .recently_tagged(&self.at, AwsKind::Vpc, self.cluster, false)
            .await?;
        // An address or DHCP options lie in no VPC, and serve the cluster's.
        let vpc = it.vpc.as_ref().or(self.site.vpc.as_ref());
        let own = tagged.iter().find(|own| {
            own.attributes.is_vpc_of(self.cluster)
                && self.at.owns(own)
                && vpc.is_none_or(|it| *it == own.id)
        });
        let Some(Found {
            id: vpc,
            attributes,
            ..
        }) = own
        else {
            let customers = |vpc| {
                stop(Sighting::Kept(format!(
                    "{vpc} was not made for the cluster, so it is the customer's"
                )))
            };
            return it.vpc.as_ref().map_or(Ok(()), customers);
        };
        if let Some(tag) = attributes.protection() {
            return stop(Sighting::Protected(format!("{vpc} is tagged {tag}")));
        }
        // AWS itself refuses to delete these while they are in use, and they serve nothing else.
        if matches!(self.id.kind(), AwsKind::SecurityGroup | AwsKind::Interface) {
            return Ok(());
        }
        self.require_no_neighbour(Some(vpc))?;
        let key = (vpc.clone(), self.cluster.infra_id.clone());
        self.aws
            .0
            .vacant_vpcs
            .get(key, Box::pin(self.require_vacant(vpc)))
            .await?;
        for subnet in it.linked(AwsKind::Subnet) {
            match self.at.get(AwsKind::Subnet, subnet).await? {
                Some(it)
                    if it.attributes.is_owned_by(self.cluster)
                        && it.attributes.protection().is_none() =>
                {
                    self.waits_for(&self.at, AwsKind::Subnet, subnet)?;
                }
                Some(_) => return stop(Sighting::Retained(format!("{subnet} uses it, and stays"))),
                None => {}
            }
        }
        Ok(())
    }

    /// That nothing in the VPC needs the network any more.
    async fn require_vacant(&self, vpc: &str) -> Step {
        let (home, mut own_user) = (self.home().await?, None);
        for interface in self.at.list(AwsKind::Interface, By::Vpc, vpc).await? {
            let at = if self.at.owns(&interface) {
                &self.at
            } else {
                &home
            };
            match at.user_of(&interface).await? {
                User::Nobody | User::Leaving => {}
                User::Live(kind, user) if user.attributes.is_owned_by(self.cluster) => {
                    if !matches!(kind, AwsKind::NatGateway | AwsKind::VpcEndpoint) {
                        own_user = Some((at, kind, user.id));
                    }
                }
                user => {
                    let name = describe_user(&interface, &user);
                    return stop(Sighting::Retained(format!(
                        "{vpc} is still used by {name}, which is not the cluster's"
                    )));
                }
            }
        }
        own_user.map_or(Ok(()), |(at, kind, id)| self.waits_for(at, kind, &id))
    }

    /// Two things in the cluster's own VPC have no tag. One is its first route table, which `create infra`
    /// leaves empty. The other is an interface that a node left behind in the cluster's security groups.
    pub(super) async fn prove_untagged(&self, it: &Attributes) -> Step {
        let is_in_own_vpc = it.vpc.is_some() && it.foreign_vpc(self.cluster).is_none();
        let is_leftover = is_in_own_vpc
            && self.owner.consent().infrastructure
            && self.is_leftover(self.id.kind(), it).await?;
        if !is_leftover {
            return stop(Sighting::Retained(
                "it has no tag, and nothing else shows it to be the cluster's".to_owned(),
            ));
        }
        self.require_no_namesake(&self.home().await?).await?;
        self.prove_network(it).await
    }

    pub async fn is_leftover(&self, kind: AwsKind, it: &Attributes) -> Step<bool> {
        if !it.tags.is_empty() || it.is_taken || it.goes_with_parent {
            return Ok(false);
        } else if kind == AwsKind::RouteTable {
            return Ok(it.links.is_empty());
        }
        let own = self
            .aws
            .recently_tagged(&self.at, AwsKind::SecurityGroup, self.cluster, false)
            .await?;
        let mut groups = it.linked(AwsKind::SecurityGroup).peekable();
        Ok(groups.peek().is_some() && groups.all(|group| own.iter().any(|it| it.id == group)))
    }
}
