//! The model, diagnosis and planner of downshift.
//!
//! Nothing here does I/O or reads the clock: time is an argument. Only `catalog` and `platform` name
//! a cloud. The first says how each platform's things are written, and the second has its rules.

pub mod above;
pub mod advice;
pub mod approval;
pub mod backoff;
mod bookkeeping;
mod catalog;
pub mod cloud;
pub mod diagnosis;
pub mod evidence;
pub mod finalizer;
pub mod foresight;
pub mod graph;
pub mod hold;
pub mod ledger;
pub mod model;
mod parse;
mod phase;
pub mod plan;
pub mod platform;
pub mod protection;
pub mod resource;
pub mod scan;
pub mod text;
pub mod view;
mod warning;

pub use platform::{aws, azure};
