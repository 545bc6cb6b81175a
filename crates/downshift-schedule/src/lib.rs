//! When downshift's requests may go: its one scheduler, rate limiter and cache, and its time limits.

mod limiter;
mod patience;
mod rank;
mod recent;
mod scheduler;
mod window;

pub use limiter::{Limit, Limiter, Quota};
pub use patience::{Allowance, Grace, Pages, Patience, Pulse, Stalled, Vigil};
pub use rank::{Line, Rank, Turn};
pub use recent::Recent;
pub use scheduler::Scheduler;
pub use window::{Seat, Window};
