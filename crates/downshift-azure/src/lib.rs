//! The Azure adapter of downshift.

mod adapter;
mod arm;
mod facts;
pub mod scan;
mod setup;
pub mod sweep;
mod tenants;
#[cfg(test)]
mod tests;
mod wording;

pub use adapter::{Azure, PrivateZones};
pub use arm::{
    Arm, ArmError, ArmResource, CallCount, ErrorKind, Lock, Lookup, RoleAssignment, Router, wire,
};
pub use setup::{AuthMethod, Credentials, Endpoints, SetupError};
pub use tenants::{Tenants, guid};
