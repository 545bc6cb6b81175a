//! The AWS adapter of downshift.
