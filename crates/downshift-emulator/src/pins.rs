//! The providers' reasons for refusing to delete something that is in use.
//!
//! The codes that are also an [`ArmError`](crate::ArmError) have their sources there. The messages
//! are the emulator's own.

use crate::id::key;
use crate::world::{Stored, World};
use crate::{Kind, Reply};

impl World {
    pub(crate) fn check_pins(&self, stored: &Stored) -> Result<(), Reply> {
        use Kind::*;
        let own_key = key(&stored.spec.id);
        let user = || self.users(&own_key).next();
        let (holder, status, code) = match stored.spec.kind {
            // The set's code: MicrosoftDocs/SupportArticles-docs
            // `support/azure/virtual-machines/windows/error-messages.md`. No source for its status.
            Disk | AvailabilitySet => (user(), 409, "OperationNotAllowed"),
            Nic => (user(), 400, "NicInUse"),
            // Reported, with its status, in microsoft/AzureTRE#4355.
            PublicIp => (user(), 400, "PublicIPAddressCannotBeDeleted"),
            // Reported in pulumi/pulumi-azure-native#3051. No source for its status.
            Nsg => (user(), 400, "InUseNetworkSecurityGroupCannotBeDeleted"),
            Subnet => (user(), 400, "InUseSubnetCannotBeDeleted"),
            Vnet => (
                self.children(&own_key, Subnet)
                    .find_map(|subnet| self.users(&key(&subnet.spec.id)).next()),
                400,
                "InUseSubnetCannotBeDeleted",
            ),
            // This and the next: MicrosoftDocs/SupportArticles-docs, which gives 400 for both.
            // `cannot-delete-load-balancer-private-link-service.md` in
            // `support/azure/azure-kubernetes/create-upgrade-delete/`.
            LoadBalancer => (
                self.users(&own_key)
                    .find(|user| user.spec.kind == PrivateLinkService),
                400,
                "CannotDeleteLoadBalancerWithPrivateLinkService",
            ),
            PrivateLinkService => (
                self.children(&own_key, EndpointConnection).next(),
                400,
                "PrivateLinkServiceWithPrivateEndpointConnectionsCannotBeDeleted",
            ),
            PrivateDnsZone => (
                self.children(&own_key, VnetLink).next(),
                409,
                "CannotDeleteResource",
            ),
            // The rule: MicrosoftDocs/azure-docs `articles/dns/dns-zones-records.md`. No source for
            // the code or the status.
            Record if own_key.ends_with("/soa/@") || own_key.ends_with("/ns/@") => {
                return Err(Reply::bare_error(
                    400,
                    "BadRequest",
                    "The SOA and NS record sets at the apex cannot be deleted.",
                ));
            }
            _ => return Ok(()),
        };
        holder.map_or(Ok(()), |holder| {
            Err(Reply::error(
                status,
                code,
                &format!(
                    "{} is in use by {} and cannot be deleted.",
                    stored.spec.id, holder.spec.id
                ),
            ))
        })
    }
}
