//! The account that owns a shared VPC. A cluster's owner names it, and chooses the infraID too, so the
//! tag there could be that of a cluster which lives in that account.

use downshift_core::aws::{Attributes, AwsKind, Maker};
use downshift_core::cloud::Sighting;

use crate::adapter::{Inquiry, Step, stop};

impl Inquiry<'_> {
    pub fn is_in_vpc_owners_account(&self) -> bool {
        self.id.account().is_some_and(|it| it != self.site.account)
    }

    /// Whether it may be where the inquiry is. In the owner's account HyperShift makes the network with
    /// its proxy, share and endpoints, the zones, and two roles.
    pub fn may_be_here(&self, kind: AwsKind, name: &str, it: &Attributes) -> bool {
        use AwsKind::*;
        match (kind, Maker::of(self.cluster, kind, it)) {
            _ if !self.is_in_vpc_owners_account() => true,
            (IamRole, _) => name.starts_with(&format!("{}-shared-vpc-", self.cluster.infra_id)),
            (_, Maker::Network | Maker::Proxy) | (Zone | Record | Address, _) => true,
            (VpcEndpoint | SecurityGroup, maker) => maker == Maker::Controller,
            _ => false,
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
