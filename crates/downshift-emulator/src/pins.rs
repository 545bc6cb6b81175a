//! The providers' reasons for refusing to delete something that is in use.

use crate::id::key;
use crate::world::{Stored, World};
use crate::{Kind, Reply};

impl World {
    pub(crate) fn check_pins(&self, stored: &Stored) -> Result<(), Reply> {
        use Kind::*;
        let own_key = key(&stored.spec.id);
        let user = || self.users(&own_key).next();
        let (holder, status, code) = match stored.spec.kind {
            Disk | AvailabilitySet => (user(), 409, "OperationNotAllowed"),
            Nic => (user(), 400, "NicInUse"),
            PublicIp => (user(), 400, "PublicIPAddressCannotBeDeleted"),
            Nsg => (user(), 400, "InUseNetworkSecurityGroupCannotBeDeleted"),
            Subnet => (user(), 400, "InUseSubnetCannotBeDeleted"),
            Vnet => (
                self.children(&own_key, Subnet)
                    .find_map(|subnet| self.users(&key(&subnet.spec.id)).next()),
                400,
                "InUseSubnetCannotBeDeleted",
            ),
            LoadBalancer => (
                self.users(&own_key)
                    .find(|user| user.spec.kind == PrivateLinkService),
                400,
                "CannotDeleteLoadBalancerWithPrivateLinkService",
            ),
            PrivateLinkService => (
                self.children(&own_key, EndpointConnection).next(),
                409,
                "PrivateLinkServiceWithPrivateEndpointConnectionsCannotBeDeleted",
            ),
            PrivateDnsZone => (
                self.children(&own_key, VnetLink).next(),
                409,
                "CannotDeleteResource",
            ),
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
