//! The Kubernetes adapter of downshift.

pub mod dump;
