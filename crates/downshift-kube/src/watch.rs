//! One watch request, read to its end.

use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::api::WatchEvent;

use crate::KubeError;

pub(crate) const WATCH_SECONDS: u32 = 240;
/// A watch that outlives its own timeout is on a dead connection.
const DEADLINE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 30);
pub(crate) const TOO_OLD: u16 = 410;

/// Gives `take_in` each object and whether it has gone; it returns the object's resourceVersion.
/// `resume` is left where the next watch carries on, or empty if the API server has forgotten that.
pub(crate) async fn read_events<T>(
    events: impl Stream<Item = kube::Result<WatchEvent<T>>>,
    resume: &mut String,
    take_in: impl Fn(T, bool) -> Option<String>,
) -> Result<(), KubeError> {
    let mut events = std::pin::pin!(events.take_until(tokio::time::sleep(DEADLINE)));
    while let Some(event) = events.next().await {
        let reached = match event? {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => take_in(object, false),
            WatchEvent::Deleted(object) => take_in(object, true),
            WatchEvent::Bookmark(bookmark) => Some(bookmark.metadata.resource_version),
            WatchEvent::Error(status) => {
                if status.code == TOO_OLD {
                    resume.clear();
                }
                return Err(KubeError::from_status(status.code, status.message));
            }
        };
        if let Some(version) = reached {
            *resume = version;
        }
    }
    Ok(())
}
