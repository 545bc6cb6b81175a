//! What bounds a phase.

use std::sync::Arc;

use downshift_azure::sweep::{Ending, Stop};
use downshift_core::approval::Approval;
use jiff::SignedDuration;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use crate::ui;

/// How long each phase may take, and the signal that ends them all.
pub struct Limits {
    pub budget: SignedDuration,
    pub signal: CancellationToken,
    /// With `--plan`: all that may be deleted.
    pub approval: Option<Arc<Approval>>,
}

impl Limits {
    pub const NO_BUDGET: SignedDuration = SignedDuration::from_hours(365 * 24);

    /// For a phase that starts now.
    pub(super) fn stop(&self) -> Stop {
        Stop {
            deadline: Instant::now() + self.budget.unsigned_abs(),
            cancel: self.signal.clone(),
        }
    }

    /// Runs a phase that winds itself up when its token fires.
    pub async fn run<T>(&self, work: impl AsyncFnOnce(&CancellationToken) -> T) -> (T, Ending) {
        let stop = self.signal.child_token();
        let mut work = std::pin::pin!(work(&stop));
        match timeout(self.budget.unsigned_abs(), &mut work).await {
            Ok(result) if stop.is_cancelled() => (result, Ending::Cancelled),
            Ok(result) => (result, Ending::Finished),
            Err(_) => {
                ui::note(format_args!(
                    "the budget of {:#} is spent; stopping",
                    self.budget
                ));
                stop.cancel();
                (work.await, Ending::OutOfTime)
            }
        }
    }
}
