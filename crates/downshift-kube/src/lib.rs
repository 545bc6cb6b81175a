//! The Kubernetes adapter of downshift: objects in, guarded writes out. It knows nothing of clouds.

mod access;
mod api;
mod catalog;
mod client;
mod contain;
pub mod dump;
mod error;
mod fleet;
mod kubeconfig;
mod lease;
mod ledger;
mod leftovers;
mod mirror;
mod publish;
mod read;
mod reread;
mod scan;
mod selector;
mod settings;
mod source;
mod transport;
mod write;

pub use access::Permission;
pub use api::{Answer, ApiServer};
pub use client::{Kube, Target, client_in_pod, client_of};
pub use error::KubeError;
pub use fleet::Fleet;
pub use lease::{Holder, Lease};
pub use ledger::{Ledger, LedgerCopy, Listing, Losses, Page, Shelf, Stored};
pub use mirror::{Listener, Mirror};
pub use publish::{Authorship, Notice, condition_message};
pub use reread::Earlier;
pub use selector::{BadSelector, LabelSelector};
pub use source::Source;
pub use write::Written;
