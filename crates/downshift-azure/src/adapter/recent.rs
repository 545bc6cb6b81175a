//! Answers that many proofs ask for at once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use downshift_core::azure::ArmId;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::ArmError;

/// A cluster's resources are checked in bursts, and each asks about the same group.
const TRUSTED_FOR: Duration = Duration::from_secs(2);

type Answer<T> = Arc<OnceCell<(Instant, T)>>;

/// Those who ask together share one request, and its answer serves for a moment longer.
#[derive(Debug)]
pub(super) struct Recent<T>(Mutex<HashMap<ArmId, Answer<T>>>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Recent<T> {
    pub async fn get(
        &self,
        id: &ArmId,
        read: impl Future<Output = Result<T, ArmError>>,
    ) -> Result<T, ArmError> {
        let answer = {
            let mut known = self.0.lock();
            known.retain(|_, answer| match answer.get() {
                Some((at, _)) => at.elapsed() < TRUSTED_FOR,
                None => Arc::strong_count(answer) > 1,
            });
            known.entry(id.clone()).or_default().clone()
        };
        let timed = || async { read.await.map(|value| (Instant::now(), value)) };
        Ok(answer.get_or_try_init(timed).await?.1.clone())
    }
}
