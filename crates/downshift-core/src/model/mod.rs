//! The slim model: the few fields of each object that deletion depends on.

mod identity;
mod index;
mod inventory;
pub mod names;
mod object;
mod shared_list;

pub use identity::{ClusterName, Identity};
pub(crate) use inventory::named;
pub use inventory::{Coverage, Inventory, Scan};
pub(crate) use object::lookup;
pub use object::{
    ClusterSpec, Condition, DeploymentSpec, Finalizer, MachineSpec, Object, OwnerRef, PodState,
    Spec,
};

pub use self::shared_list::SharedList;
pub use crate::catalog::{
    KINDS, Kind, Layer, Location, ObjectRef, Platform, PoolSpec, ProviderSpec,
};
