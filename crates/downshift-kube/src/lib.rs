//! The Kubernetes adapter of downshift: objects in, guarded writes out. It knows nothing of clouds.

mod access;
mod catalog;
mod chores;
mod client;
pub mod dump;
mod error;
mod fleet;
mod ledger;
mod read;
mod write;

pub use access::Permission;
pub use client::{Kube, Target};
pub use error::KubeError;
pub use fleet::{Fleet, Listener};
pub use ledger::{Ledger, Listing, Page};
pub use write::Written;
