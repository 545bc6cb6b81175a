//! Kubernetes objects as plain JSON: their kinds, the API server, and etcd beneath it.

mod api;
mod etcd;
mod kind;
mod mirror;
mod object;

pub use api::{Api, Refusal};
pub use etcd::Etcd;
pub use kind::{CapiVersion, Kind, Ref};
pub use mirror::{Mirror, Record, Version};
pub use object::Object;
pub(crate) use object::parse;
