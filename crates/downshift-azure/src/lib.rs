//! The Azure adapter of downshift.

mod arm;
mod setup;

pub use arm::{
    Arm, ArmError, ArmResource, CallCount, ErrorKind, Lock, Lookup, RecordSet, RoleAssignment,
};
pub use setup::{AuthMethod, Credentials, Endpoints, SetupError};
