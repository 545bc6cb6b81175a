//! Keeps a deletion that has waited, for a quota or a retry, from leaving on old evidence.

use std::time::Duration;

use downshift_core::azure::ArmId;
use downshift_core::sweep::Owner;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::OrphanedRole;

/// How long a deletion may wait before it is checked again, and how old that judgement's evidence may be.
pub(super) const FRESH_FOR: Duration = Duration::from_secs(2);

/// Whether a group, or one of the roles that go before it, is still to go. Dropping it says no.
pub(super) struct Question {
    pub group: ArmId,
    pub role: Option<OrphanedRole>,
    pub answer: oneshot::Sender<bool>,
}

/// How the tasks that delete one group reach the loop that holds the evidence.
#[derive(Clone)]
pub(super) struct Gate {
    pub group: ArmId,
    pub launched: Instant,
    pub questions: mpsc::UnboundedSender<Question>,
}

impl Gate {
    pub fn is_open<'a>(&'a self, role: Option<&'a OrphanedRole>) -> BoxFuture<'a, bool> {
        let ask = async move {
            let (answer, answered) = oneshot::channel();
            let (group, role) = (self.group.clone(), role.cloned());
            let question = Question {
                group,
                role,
                answer,
            };
            self.questions.send(question).is_ok() && answered.await.unwrap_or(false)
        };
        async move { self.launched.elapsed() < FRESH_FOR || ask.await }.boxed()
    }
}

/// For a deletion that was checked at `since`: whether `clusters`, listed again, still leave it `free`.
pub(super) async fn still_free(
    since: Instant,
    clusters: impl Future<Output = Result<Vec<Owner>, String>>,
    free: impl Fn(&[Owner]) -> bool,
) -> bool {
    since.elapsed() < FRESH_FOR || clusters.await.is_ok_and(|clusters| free(&clusters))
}
