//! When the settling of a resource, or the survey of a cluster, may begin.

use std::sync::Arc;
use std::time::Duration;

use downshift_schedule::{Pulse, Rank, Window};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

use super::resolve::PROOF_FRESH_FOR;

/// About as many deletions as a cloud's quota lets through while a proof is fresh.
const PROOFS_AHEAD: usize = 16;
/// Longer than the clusters in the window keep each other waiting for a quota.
const SEAT_KEPT_FOR: Duration = Duration::from_secs(30);
/// Longer than a survey takes in a cloud that answers.
const SURVEY_KEPT_FOR: Duration = Duration::from_secs(5);

/// Ends when it is dropped, or after a while, so that a request which hangs holds up nobody.
pub type Turn = oneshot::Sender<()>;

pub struct Turns {
    proofs: Arc<Semaphore>,
    clusters: Window,
    surveys: Window,
    /// Of all who take these turns.
    pub pulse: Pulse,
}

impl Default for Turns {
    fn default() -> Self {
        Self {
            proofs: Arc::new(Semaphore::new(PROOFS_AHEAD)),
            clusters: Window::default(),
            surveys: Window::default(),
            pulse: Pulse::default(),
        }
    }
}

fn hold(place: impl Send + 'static, at_most: Duration) -> Turn {
    let (turn, ended) = oneshot::channel();
    tokio::spawn(async move {
        drop(timeout(at_most, ended).await);
        drop(place);
    });
    turn
}

impl Turns {
    /// Waits until few enough proofs are ahead, so that few go stale before their deletion leaves.
    pub async fn among_proofs(&self) -> Turn {
        hold(self.proofs.clone().acquire_owned().await, PROOF_FRESH_FOR)
    }

    /// Waits until fewer than `at_once` earlier clusters have something to prove or to search for.
    pub async fn among_clusters(&self, cluster: Rank, at_once: usize) -> Turn {
        hold(self.clusters.enter(cluster, at_once).await, SEAT_KEPT_FOR)
    }

    /// A survey is many requests at once, and a whole fleet's would set the run's peak of memory.
    pub async fn among_surveys(&self, cluster: Rank, at_once: usize) -> Turn {
        hold(self.surveys.enter(cluster, at_once).await, SURVEY_KEPT_FOR)
    }
}
