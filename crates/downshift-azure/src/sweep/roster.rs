//! Keeps a deletion that has waited, for a quota or a retry, from leaving on old evidence.

use std::sync::Arc;
use std::time::Duration;

use downshift_core::azure::sweep::Owner;
use downshift_schedule::Recent;
use tokio::time::Instant;

/// How long a deletion may wait before it is checked again, and how old that check's evidence may be.
pub(super) const FRESH_FOR: Duration = Duration::from_secs(2);

/// The last list of the clusters, which deletions that have waited share.
pub(super) struct Roster {
    decided: Instant,
    clusters: Recent<(), Arc<[Owner]>>,
}

impl Roster {
    /// For deletions that have just been decided.
    pub fn new() -> Self {
        Self {
            decided: Instant::now(),
            clusters: Recent::from_request(FRESH_FOR),
        }
    }

    /// Whether the clusters, listed again if that is due, still leave a resource `free`.
    pub async fn still_free(
        &self,
        clusters: impl Future<Output = Result<Vec<Owner>, String>>,
        free: impl Fn(&[Owner]) -> bool,
    ) -> bool {
        let listed = self
            .clusters
            .get((), async { clusters.await.map(Arc::from) });
        self.decided.elapsed() < FRESH_FOR || listed.await.is_ok_and(|it| free(&it))
    }
}
