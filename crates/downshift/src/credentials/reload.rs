//! Keeps a controller's map current. It polls, because a kubelet swaps links that a watch on a file
//! would miss, and because `get` is the only right that it has on the Secrets.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use downshift_kube::Kube;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::map::{Entry, Map, Source};
use crate::clouds::Clouds;

const EVERY: Duration = Duration::from_secs(3);
/// For each Secret, so that many of them cost the API server two requests a second.
const PER_SECRET: Duration = Duration::from_millis(500);

fn pause(map: &Map) -> Duration {
    let sources = map.entries.iter().flat_map(Entry::sources);
    let secrets = sources.filter_map(|it| match it {
        Source::Secret(it) => Some((&it.namespace, &it.name)),
        _ => None,
    });
    let count = u32::try_from(BTreeSet::from_iter(secrets).len()).unwrap_or(u32::MAX);
    EVERY.max(PER_SECRET * count)
}

/// Never ends, unless there is no map.
pub async fn follow(clouds: Arc<Clouds>, kube: Kube) {
    let Some(keyring) = &clouds.map else {
        return;
    };
    let (mut told, mut refused) = (BTreeSet::new(), None);
    loop {
        let problems = keyring.problems();
        for why in problems.difference(&told) {
            tracing::warn!("{why}");
        }
        told = problems;
        let (last, reader) = (keyring.ring().map.clone(), keyring.clone());
        sleep(pause(&last)).await;

        let read = spawn_blocking(move || reader.read_map()).await;
        let read = read.unwrap_or_else(|died| Err(died.to_string()));
        let was_refused = std::mem::replace(&mut refused, read.as_ref().err().cloned());
        if let Some(why) = refused.as_ref().filter(|_| refused != was_refused) {
            tracing::warn!(why, "keeping the last good credentials map");
        }
        let is_mended = was_refused.is_some() && refused.is_none();
        if keyring.adopt(read.unwrap_or(last), &kube).await || is_mended {
            #[cfg(feature = "aws")]
            keyring.end_old_sessions(&clouds.aws);
            let entries = keyring.ring().map.entries.len();
            tracing::info!(entries, "reloaded the credentials");
        }
    }
}
