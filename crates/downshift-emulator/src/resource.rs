//! Descriptions of things to seed.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::id::{self, TYPES, guid};
use crate::{Kind, Principal, Role};

/// A group, resource, child, record set, assignment or lock, for
/// [`Subscription::add`](crate::Subscription::add). Constructors take a group's name, but the
/// full id of any other parent or scope.
#[derive(Clone, Debug)]
pub struct Resource {
    /// Without the subscription's prefix until it is added, unless built from a full id.
    pub(crate) id: String,
    pub(crate) kind: Kind,
    pub(crate) tags: BTreeMap<String, String>,
    pub(crate) managed_by: Option<String>,
    pub(crate) created: Option<Timestamp>,
    /// The ids that it refers to; for an assignment, principals' object ids.
    pub(crate) uses: Vec<String>,
    pub(crate) os_disk: Option<String>,
    pub(crate) role: Option<Role>,
    pub(crate) refuses_force: bool,
    pub(crate) is_deallocated: bool,
    pub(crate) properties: Map<String, Value>,
}

/// The content of a record set.
#[derive(Clone, Copy, Debug)]
pub enum Record<'a> {
    A(&'a str),
    Cname(&'a str),
    Txt(&'a str),
    Ns(&'a str),
    Soa,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockLevel {
    CanNotDelete,
    ReadOnly,
}

macro_rules! in_group {
    ($($constructor:ident => $kind:ident),* $(,)?) => {$(
        pub fn $constructor(group: &str, name: &str) -> Self {
            let full_type = TYPES.iter().find(|(kind, _)| *kind == Kind::$kind).map_or("", |(_, name)| name);
            Resource::generic(group, full_type, name)
        }
    )*};
}

impl Resource {
    /// Whatever this full id names.
    pub fn with_id(id: impl Into<String>) -> Self {
        let id = id.into();
        Resource {
            kind: Kind::of(&id),
            id,
            tags: BTreeMap::new(),
            managed_by: None,
            created: Some(Timestamp::now()),
            uses: Vec::new(),
            os_disk: None,
            role: None,
            refuses_force: false,
            is_deallocated: false,
            properties: Map::new(),
        }
    }

    pub fn group(name: &str) -> Self {
        Resource::with_id(format!("/resourceGroups/{name}"))
    }

    /// Any type, such as `Microsoft.KeyVault/vaults`.
    pub fn generic(group: &str, full_type: &str, name: &str) -> Self {
        Resource::with_id(format!(
            "/resourceGroups/{group}/providers/{full_type}/{name}"
        ))
    }

    in_group! {
        vm => Vm,
        disk => Disk,
        availability_set => AvailabilitySet,
        nic => Nic,
        public_ip => PublicIp,
        load_balancer => LoadBalancer,
        vnet => Vnet,
        nsg => Nsg,
        private_endpoint => PrivateEndpoint,
        private_link_service => PrivateLinkService,
        private_dns_zone => PrivateDnsZone,
        dns_zone => DnsZone,
        storage_account => StorageAccount,
    }

    pub fn subnet(vnet_id: &str, name: &str) -> Self {
        Resource::with_id(format!("{vnet_id}/subnets/{name}"))
    }

    pub fn vnet_link(private_zone_id: &str, name: &str) -> Self {
        Resource::with_id(format!("{private_zone_id}/virtualNetworkLinks/{name}"))
    }

    /// For a consumer elsewhere: an endpoint that [`uses`](Self::uses) a service gets its own.
    pub fn endpoint_connection(service_id: &str, name: &str) -> Self {
        Resource::with_id(format!("{service_id}/privateEndpointConnections/{name}"))
    }

    /// A record set in a public or private zone; `name` is relative, `@` for the apex.
    /// The fields: `{dns/armdns,privatedns/armprivatedns}/models_serde.go` in openshift/hypershift
    /// `vendor/github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/`.
    pub fn record(zone_id: &str, name: &str, record: Record<'_>) -> Self {
        let (record_type, field, private_field, value) = match record {
            Record::A(address) => (
                "A",
                "ARecords",
                "aRecords",
                json!([{"ipv4Address": address}]),
            ),
            Record::Cname(target) => (
                "CNAME",
                "CNAMERecord",
                "cnameRecord",
                json!({"cname": target}),
            ),
            Record::Txt(text) => (
                "TXT",
                "TXTRecords",
                "txtRecords",
                json!([{"value": [text]}]),
            ),
            Record::Ns(server) => ("NS", "NSRecords", "nsRecords", json!([{"nsdname": server}])),
            Record::Soa => (
                "SOA",
                "SOARecord",
                "soaRecord",
                json!({
                    "host": "ns1.dns.example.",
                    "email": "hostmaster.dns.example",
                    "serialNumber": 1,
                    "refreshTime": 3600,
                    "retryTime": 300,
                    "expireTime": 2419200,
                    "minimumTTL": 300,
                }),
            ),
        };
        let set = Resource::with_id(format!("{zone_id}/{record_type}/{name}"));
        match set.kind {
            Kind::PrivateRecord => set.property("ttl", 300).property(private_field, value),
            _ => set.property("TTL", 300).property(field, value),
        }
    }

    /// `name` is the assignment's UUID.
    pub fn role_assignment(scope: &str, name: &str, principal: &Principal, role: Role) -> Self {
        Resource {
            role: Some(role),
            ..Resource::extension(scope, "roleAssignments", name)
        }
        .uses(principal.object_id())
    }

    /// Forbids deleting anything in `scope`, whatever the caller's role.
    pub fn deny_assignment(scope: &str, except: &[&Principal]) -> Self {
        except.iter().fold(
            Resource::extension(scope, "denyAssignments", &guid()),
            |deny, principal| deny.uses(principal.object_id()),
        )
    }

    pub fn lock(scope: &str, name: &str, level: LockLevel) -> Self {
        Resource::extension(scope, "locks", name).property("level", format!("{level:?}"))
    }

    fn extension(scope: &str, collection: &str, name: &str) -> Self {
        Resource::with_id(format!(
            "{scope}/providers/Microsoft.Authorization/{collection}/{name}"
        ))
    }

    pub fn tag(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.tags.insert(name.into(), value.into());
        self
    }

    pub fn without_tag(mut self, name: &str) -> Self {
        self.tags.remove(name);
        self
    }

    /// A disk needs none: its `managedBy` follows the VM that uses it.
    pub fn managed_by(mut self, id: &str) -> Self {
        self.managed_by = Some(id.into());
        self
    }

    /// Now, by default. With `None`, no reply gives its age.
    pub fn created(mut self, time: impl Into<Option<Timestamp>>) -> Self {
        self.created = time.into();
        self
    }

    /// Created this long ago.
    pub fn aged(self, age: Duration) -> Self {
        self.created(Timestamp::now() - age)
    }

    /// Refers to another resource, which in most cases then refuses to be deleted.
    ///
    /// | This | uses |
    /// |---|---|
    /// | VM | NICs, data disks, an availability set |
    /// | NIC | a subnet, a public IP, an NSG, a load balancer (which it does not pin) |
    /// | Load balancer | public IPs, a subnet |
    /// | Subnet | an NSG |
    /// | Private endpoint | a subnet, a private link service |
    /// | Private link service | a subnet, a load balancer |
    /// | VNet link | a VNet (which it does not pin) |
    pub fn uses(mut self, id: &str) -> Self {
        self.uses.push(id.into());
        self
    }

    /// Drops a reference, as when a volume is detached.
    pub fn without(mut self, id: &str) -> Self {
        self.uses.retain(|used| !used.eq_ignore_ascii_case(id));
        self.os_disk.take_if(|disk| disk.eq_ignore_ascii_case(id));
        self
    }

    /// A VM's OS disk. Without one it has an ephemeral disk.
    pub fn os_disk(mut self, id: &str) -> Self {
        self.os_disk = Some(id.into());
        self.uses(id)
    }

    /// A VM that refuses `forceDeletion`.
    pub fn under_maintenance_control(mut self) -> Self {
        self.refuses_force = true;
        self
    }

    /// A VM that does not run.
    pub fn deallocated(mut self) -> Self {
        self.is_deallocated = true;
        self
    }

    /// Sets a field of `properties`, over whatever the emulator would put there.
    pub fn property(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.properties.insert(name.into(), value.into());
        self
    }

    pub(crate) fn name(&self) -> &str {
        id::name(&self.id)
    }

    pub(crate) fn used(&self, kind: Kind) -> impl Iterator<Item = &str> {
        self.uses
            .iter()
            .map(String::as_str)
            .filter(move |id| Kind::of(id) == kind)
    }
}
