//! A VPC and its parts. Deleting a gateway or a route cuts off whatever else is in the VPC, and AWS
//! would allow it, so each part is proved with the whole.

use downshift_core::aws::{Attributes, AwsKind};
use downshift_core::cloud::{GuestCleanup, Sighting};
use downshift_core::model::Identity;

use crate::adapter::{Inquiry, Step, stop};
use crate::place::{Place, User, describe_user};
use crate::port::{By, Found};

/// An instance or a balancer of the cluster's, and its account.
type Tenant = (Place, AwsKind, String);

impl Inquiry<'_> {
    /// The VPC that `create infra` made for the cluster, if that is `vpc`.
    pub(crate) async fn own_vpc(&self, at: &Place, vpc: Option<&String>) -> Step<Option<Found>> {
        let tagged = self
            .aws
            .recently_tagged(at, AwsKind::Vpc, self.cluster, false)
            .await?;
        let is_it = |own: &&Found| {
            own.attributes.is_vpc_of(self.cluster)
                && at.owns(own)
                && vpc.is_none_or(|it| *it == own.id)
        };
        Ok(tagged.iter().find(is_it).cloned())
    }

    /// With `--destroy-cloud-resources=false` a balancer goes only because its VPC has to.
    pub(crate) async fn spares_balancers(&self) -> Step<bool> {
        if self.owner.consent().guest_cleanup != GuestCleanup::NotAsked {
            return Ok(false);
        }
        let network = self.network().await?;
        Ok(self
            .own_vpc(&network, self.site.vpc.as_ref())
            .await?
            .is_none())
    }

    fn require_unprotected(&self, Found { id, attributes, .. }: &Found) -> Step {
        let names = [Some(id.as_str()), attributes.tag("Name")];
        let is_kept = self
            .aws
            .0
            .kept_vpcs
            .lock()
            .iter()
            .any(|it| names.contains(&Some(it)));
        match attributes.protection() {
            Some(tag) => stop(Sighting::Protected(format!("{id} is tagged {tag}"))),
            None if is_kept => stop(Sighting::Protected(format!(
                "{id} is on the list of VPCs to keep"
            ))),
            None => Ok(()),
        }
    }

    /// That nobody else relies on the cluster's own VPC, if `vpc` is that. Returns what the cluster
    /// itself still has in it.
    pub(super) async fn require_unshared_vpc(
        &self,
        at: &Place,
        vpc: Option<&String>,
    ) -> Step<Option<Tenant>> {
        let Some(own) = self.own_vpc(at, vpc).await? else {
            return Ok(None);
        };
        self.require_unprotected(&own)?;
        self.require_no_neighbour(Some(&own.id))?;
        // Only a vacant VPC is remembered.
        let read = async {
            match Box::pin(self.last_tenant(at, &own.id)).await {
                Ok(None) => Ok(()),
                occupied => Err(occupied),
            }
        };
        let key = (own.id.clone(), self.cluster.infra_id.clone());
        self.aws
            .0
            .vacant_vpcs
            .get(key, read)
            .await
            .err()
            .unwrap_or(Ok(None))
    }

    /// For a part that lies in no VPC, and so may have outlived the cluster's own.
    pub(super) async fn serves_a_customer(&self, part: &Attributes, vpc: &str) -> Step<bool> {
        if part.is_from_create(self.cluster) {
            return Ok(false);
        }
        let found = self.network().await?.get(AwsKind::Vpc, vpc).await?;
        Ok(found.is_some_and(|it| !it.attributes.is_vpc_of(self.cluster)))
    }

    pub(super) async fn prove_network(&self, it: &Attributes) -> Step {
        // An address or DHCP options lie in no VPC, and serve the cluster's.
        let vpc = it.vpc.as_ref().or(self.site.vpc.as_ref());
        let Some(own) = self.own_vpc(&self.at, vpc).await? else {
            return match vpc {
                Some(vpc) if it.vpc.is_some() || self.serves_a_customer(it, vpc).await? => {
                    stop(Sighting::Kept(format!(
                        "{vpc} was not made for the cluster, so it is the customer's"
                    )))
                }
                _ => Ok(()),
            };
        };
        // AWS itself refuses to delete these while they are in use, and they serve nothing else.
        if matches!(self.id.kind(), AwsKind::SecurityGroup | AwsKind::Interface) {
            return self.require_unprotected(&own);
        }
        if let Some((at, kind, id)) = self.require_unshared_vpc(&self.at, vpc).await? {
            self.waits_for(&at, kind, &id)?;
        }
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

    fn lodgers(&self, vpc: &str) -> impl Iterator<Item = &Identity> {
        let neighbours = self.owner.neighbours().iter().map(AsRef::as_ref);
        neighbours.filter(move |it: &&Identity| {
            it.location
                .aws
                .as_ref()
                .is_some_and(|site| site.vpc.as_deref() == Some(vpc))
        })
    }

    /// Something of the cluster's that still needs the network. A stranger's ends the inquiry.
    async fn last_tenant(&self, network: &Place, vpc: &str) -> Step<Option<Tenant>> {
        let (home, mut own_user) = (self.home().await?, None);
        for interface in network.list(AwsKind::Interface, By::Vpc, vpc).await? {
            let at = if network.owns(&interface) {
                network
            } else {
                &home
            };
            match at.user_of(&interface).await? {
                User::Nobody | User::Leaving => {}
                User::Live(kind, user) if user.attributes.is_owned_by(self.cluster) => {
                    if !matches!(kind, AwsKind::NatGateway | AwsKind::VpcEndpoint) {
                        own_user = Some((at.clone(), kind, user.id));
                    }
                }
                // A HostedCluster's spec says what it uses here, and a stranger has no such way.
                User::Live(_, user)
                    if self.lodgers(vpc).any(|it| user.attributes.is_owned_by(it)) => {}
                user => {
                    let name = describe_user(&interface, &user);
                    return stop(Sighting::Refused(format!(
                        "{vpc} is still used by {name}, which is not the cluster's"
                    )));
                }
            }
        }
        Ok(own_user)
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
