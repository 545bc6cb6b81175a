//! The Kubernetes adapter of downshift.
