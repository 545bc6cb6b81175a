//! What can be known of a cluster's Azure resources without asking Azure.

mod id;

pub use id::{ArmId, BadArmId};
