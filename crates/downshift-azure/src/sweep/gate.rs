//! Keeps a deletion that has waited, for a quota or a retry, from leaving on old evidence.

use std::time::Duration;

use downshift_core::azure::ArmId;
use downshift_core::sweep::Owner;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::Instant;

use super::OrphanedRole;

/// How long a deletion may wait before it is checked again, and how old that check's evidence may be.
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

/// The last list of the clusters, which deletions that have waited share.
pub(super) struct Roster(Mutex<(Instant, Option<Vec<Owner>>)>);

impl Roster {
    /// For deletions that have just been decided.
    pub fn new() -> Self {
        Self(Mutex::new((Instant::now(), None)))
    }

    /// Whether the clusters, listed again if that is due, still leave a resource `free`.
    pub async fn still_free(
        &self,
        clusters: impl Future<Output = Result<Vec<Owner>, String>>,
        free: impl Fn(&[Owner]) -> bool,
    ) -> bool {
        let asked = Instant::now();
        let mut last = self.0.lock().await;
        if last.0 + FRESH_FOR <= asked {
            let listed = Instant::now();
            let Ok(clusters) = clusters.await else {
                return false;
            };
            *last = (listed, Some(clusters));
        }
        last.1.as_deref().is_none_or(free)
    }
}
