//! The Kubernetes adapter of downshift: objects in, guarded writes out. It knows nothing of clouds.

mod access;
mod catalog;
mod chores;
mod client;
pub mod dump;
mod error;
mod fleet;
mod lease;
mod ledger;
mod publish;
mod read;
mod selector;
mod write;

pub use access::Permission;
pub use client::{Kube, Target};
pub use error::KubeError;
pub use fleet::{Fleet, Listener};
pub use lease::{Holder, Lease};
pub use ledger::{Ledger, Listing, Page};
pub use publish::{Authorship, Notice, condition_message};
pub use selector::{BadSelector, LabelSelector};
pub use write::Written;
