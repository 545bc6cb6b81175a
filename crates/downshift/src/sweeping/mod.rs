//! What `deprovision` and `leaks settle` share: the phases that work on cloud resources, not on clusters.

pub mod estate;
pub mod ledger;
mod limits;
mod sweeper;

pub use estate::Estate;
pub use limits::Limits;
pub use sweeper::Sweeper;

use crate::report::Item;
use crate::ui;

/// One line of progress about a cloud resource.
pub fn note(item: &Item) {
    ui::note_timed(format_args!("{} {}", item.outcome.words(), item.line()));
}
