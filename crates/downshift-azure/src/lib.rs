//! The Azure adapter of downshift.
