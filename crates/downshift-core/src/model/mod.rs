//! The slim model: the few fields of each object that deletion depends on.

mod identity;
mod inventory;
mod kind;
pub mod names;
mod object;
mod parse;

pub use identity::{AzureSite, ClusterName, Identity, Platform};
pub use inventory::{Coverage, Inventory, Scan};
pub use kind::{KINDS, Kind, Layer};
pub use object::{
    AzureMachineSpec, BootCache, ClusterSpec, Condition, DeploymentSpec, Finalizer, MachineSpec,
    Object, ObjectRef, OwnerRef, PodState, PrivateLinkSpec, Spec,
};
