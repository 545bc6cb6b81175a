//! The model, diagnosis and planner of downshift.
//!
//! Nothing here does I/O, is async or reads the clock: time is an argument.

pub mod azure;
