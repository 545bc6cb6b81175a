//! The model, diagnosis and planner of downshift.
//!
//! Nothing here does I/O, is async or reads the clock: time is an argument.

pub mod aws;
pub mod azure;
pub mod cloud;
pub mod diagnosis;
pub mod finalizer;
pub mod guarded;
pub mod hold;
pub mod ledger;
pub mod model;
mod orphans;
pub mod plan;
pub mod proof;
pub mod protection;
pub mod resource;
pub mod sweep;
pub mod text;
pub mod view;
