//! The model, diagnosis and planner of downshift.
//!
//! Nothing here does I/O, is async or reads the clock: time is an argument.

pub mod azure;
pub mod finalizer;
pub mod model;
pub mod proof;
pub mod resource;
pub mod sweep;
pub mod text;
