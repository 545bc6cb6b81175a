//! How each platform's things are written: its kinds, ids, specs and resource types. The ledger
//! stores these, so they are closed types, and everything else is built on them.

/// Declares a platform's rows, and `TYPES`, which lists them.
macro_rules! resource_types {
    ($($name:ident = $row:expr;)*) => {
        $(pub static $name: Type = $row;)*
        pub static TYPES: &[&Type] = &[$(&$name),*];
    };
}

pub mod aws;
pub mod azure;
mod id;
pub mod json;
mod kind;
pub mod links;
mod location;
mod noun;
mod platform;
mod resource_type;
mod shape;
mod spec;

pub use id::CloudId;
pub use kind::{KINDS, Kind, Layer};
pub use links::ObjectRef;
pub use location::Location;
pub use platform::Platform;
pub use resource_type::{After, Class, Due, Pins, ResourceType, Role};
use serde::Deserialize;
pub use spec::{PoolSpec, ProviderSpec};

/// The conditions of a HostedCluster or its control plane that one platform's rules read.
pub const CONDITIONS: [&str; 3] = [
    "AWSDefaultSecurityGroupDeleted",
    "ValidAWSIdentityProvider",
    "ValidOIDCConfiguration",
];

static UNVERIFIABLE: ResourceType = ResourceType::new("{}", &[Role::UNVERIFIABLE]);
static VIRTUAL_MACHINE: ResourceType = ResourceType::new("{}", &[Role::VIRTUAL_MACHINE]);

impl Role {
    /// KubeVirt's, in the management cluster.
    pub const VIRTUAL_MACHINE: Self = Self("VirtualMachine");
}

impl ResourceType {
    /// Of two rows that fit a resource, the first counts.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        let clouds = aws::TYPES.iter().chain(azure::TYPES).copied();
        clouds.chain([&VIRTUAL_MACHINE, &UNVERIFIABLE])
    }

    pub fn of(role: Role, id: &CloudId) -> &'static Self {
        let fits =
            |row: &&Self| row.roles.contains(&role) && row.cloud_type.is_none_or(|it| id.is_a(it));
        Self::all().find(fits).unwrap_or(&UNVERIFIABLE)
    }
}

impl<'de> Deserialize<'de> for Role {
    fn deserialize<D: serde::Deserializer<'de>>(stored: D) -> Result<Self, D::Error> {
        let name = String::deserialize(stored)?;
        let mut known = ResourceType::all().flat_map(|row| row.roles).copied();
        let unknown =
            || serde::de::Error::custom(format!("unknown role {name:?}; use a newer downshift"));
        known.find(|role| role.0 == name).ok_or_else(unknown)
    }
}
