//! When downshift's requests may go: its one scheduler, rate limiter and cache.

mod limiter;
mod recent;
mod scheduler;

pub use limiter::{Limit, Limiter, Quota};
pub use recent::Recent;
pub use scheduler::Scheduler;
