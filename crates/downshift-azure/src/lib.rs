//! The Azure adapter of downshift.

mod arm;
mod setup;
pub mod sweep;

pub use arm::{Arm, ArmError, ArmResource, CallCount, ErrorKind, Lock, Lookup, RoleAssignment};
pub use setup::{AuthMethod, Credentials, Endpoints, SetupError};
