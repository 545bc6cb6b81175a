//! The account that owns a shared VPC. A cluster's owner names it, and chooses the infraID too, so the
//! tag there could be that of a cluster which lives in that account.

use downshift_core::aws::{Attributes, AwsKind, Maker, iam, trust};
use downshift_core::cloud::Sighting;

use crate::adapter::{Inquiry, Step, stop};
use crate::port::{By, Found};

impl Inquiry<'_> {
    pub fn is_in_vpc_owners_account(&self) -> bool {
        self.id.account().is_some_and(|it| it != self.site.account)
    }

    /// Whether it may be where the inquiry is. In the owner's account HyperShift makes the network with
    /// its proxy, bastion, share and endpoints, the zones, and two roles.
    pub fn may_be_here(&self, kind: AwsKind, name: &str, it: &Attributes) -> bool {
        use AwsKind::*;
        match (kind, Maker::of(self.cluster, kind, it)) {
            _ if !self.is_in_vpc_owners_account() => true,
            (IamRole, _) => self.is_lent_role(name),
            (_, Maker::Network | Maker::Proxy) | (Zone | Record | Address, _) => true,
            (Instance | SecurityGroup | KeyPair, Maker::CommandLine) => true,
            (VpcEndpoint | SecurityGroup, maker) => maker == Maker::Controller,
            _ => false,
        }
    }

    fn is_lent_role(&self, name: &str) -> bool {
        iam::is_lent(name)
            && iam::infra_id_in(AwsKind::IamRole, name) == Some(&self.cluster.infra_id)
    }

    /// That the owner lent its network to the cluster's account, which no spec can bring about: that
    /// account sees the owner's subnets, or a role of the infraID trusts it. A destroy removes both,
    /// so a search that has passed once need not again.
    pub async fn require_loan(&self) -> Step {
        // Only an object dates a cluster. A flag is the word of whoever has both accounts.
        let is_from_flags = self.cluster.uid.is_none() && self.cluster.created.is_none();
        if !self.is_in_vpc_owners_account() || is_from_flags || self.owner.consent().has_found {
            return Ok(());
        }
        let home = self.home().await?;
        let is_lent = |it: &Found| it.attributes.account.as_ref() == Some(&self.at.account);
        if let Some(vpc) = &self.site.vpc
            && (home.list(AwsKind::Subnet, By::Vpc, vpc).await?.iter()).any(is_lent)
        {
            return Ok(());
        }
        let lends = |role: &Found| {
            self.is_lent_role(&role.id)
                && (role.attributes.values.iter()).any(|it| trust::admits(it, &home.account))
        };
        let roles = self.at.list(AwsKind::IamRole, By::Nothing, "").await?;
        match roles.iter().any(lends) {
            true => Ok(()),
            false => stop(Sighting::Refused(format!(
                "no shared subnet or role shows that account {} lent its network to the cluster; if it did, run `downshift destroy infra aws`",
                self.at.account
            ))),
        }
    }

    /// A cluster's nodes run in its own account, so any in the owner's are another cluster's.
    pub async fn require_no_resident(&self) -> Step {
        if !self.is_in_vpc_owners_account() {
            return Ok(());
        }
        let (at, kind) = (&self.at, AwsKind::Instance);
        let instances = (self.aws.recently_tagged(at, kind, self.cluster, false)).await?;
        let is_node = instances.iter().filter(|it| at.owns(it)).any(|it| {
            let maker = Maker::of(self.cluster, kind, &it.attributes);
            !matches!(maker, Maker::Proxy | Maker::CommandLine)
        });
        match is_node {
            true => stop(Sighting::Refused(format!(
                "another cluster has the same infraID: it has instances in account {}, which should only own the VPC",
                at.account
            ))),
            false => Ok(()),
        }
    }
}
