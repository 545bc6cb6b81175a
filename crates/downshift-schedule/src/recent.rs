//! Answers that many ask for at once. `moka` cannot follow Tokio's clock, which the simulation pauses.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

type Slot<V> = Arc<tokio::sync::Mutex<Option<Known<V>>>>;

#[derive(Debug)]
struct Known<V> {
    sent: Instant,
    expires: Instant,
    answer: V,
}

/// Those who ask together share one request, and its answer serves for a moment longer.
#[derive(Debug)]
pub struct Recent<K, V> {
    slots: Mutex<HashMap<K, Slot<V>>>,
    lifetime: Duration,
    counts_from_request: bool,
}

impl<K: Eq + Hash, V: Clone> Recent<K, V> {
    pub fn new(lifetime: Duration) -> Self {
        Self {
            slots: Mutex::default(),
            lifetime,
            counts_from_request: false,
        }
    }

    /// For an answer that must not predate anyone's question by more than `lifetime`, however slow it is.
    pub fn from_request(lifetime: Duration) -> Self {
        Self {
            counts_from_request: true,
            ..Self::new(lifetime)
        }
    }

    /// An error is not kept.
    pub async fn get<E>(&self, key: K, read: impl Future<Output = Result<V, E>>) -> Result<V, E> {
        self.get_unless(key, |_| false, read).await
    }

    /// The same, from a request that was made at `since` or later.
    pub async fn get_since<E>(
        &self,
        key: K,
        since: Instant,
        read: impl Future<Output = Result<V, E>>,
    ) -> Result<V, E> {
        self.get_unless(key, |it| it.sent < since, read).await
    }

    async fn get_unless<E>(
        &self,
        key: K,
        is_too_old: impl Fn(&Known<V>) -> bool,
        read: impl Future<Output = Result<V, E>>,
    ) -> Result<V, E> {
        let asked = Instant::now();
        let serves = |known: &Known<V>| known.expires > asked;
        let slot = {
            let mut slots = self.slots.lock();
            slots.retain(|_, slot| {
                Arc::strong_count(slot) > 1 || slot.try_lock().is_ok_and(|it| it.iter().any(serves))
            });
            slots.entry(key).or_default().clone()
        };
        let mut known = slot.lock().await;
        if let Some(known) = known.as_ref().filter(|it| serves(it) && !is_too_old(it)) {
            return Ok(known.answer.clone());
        }
        let sent = Instant::now();
        let answer = read.await?;
        let since = if self.counts_from_request {
            sent
        } else {
            Instant::now()
        };
        let expires = since + self.lifetime;
        let known = known.insert(Known {
            sent,
            expires,
            answer,
        });
        Ok(known.answer.clone())
    }

    /// Removes the answer. One that is on its way is waited for.
    pub async fn take(&self, key: &K) -> Option<V> {
        let slot = self.slots.lock().remove(key)?;
        let known = slot.lock().await.take()?;
        (known.expires > Instant::now()).then_some(known.answer)
    }

    /// Edits the answer, which gets no younger by it. One that is on its way is waited for.
    pub async fn amend(&self, key: &K, edit: impl FnOnce(&V) -> V) {
        let slot = self.slots.lock().get(key).cloned();
        if let Some(slot) = slot
            && let Some(Known { answer, .. }) = &mut *slot.lock().await
        {
            *answer = edit(answer);
        }
    }

    pub fn forget_one(&self, key: &K) {
        self.slots.lock().remove(key);
    }

    pub fn forget(&self) {
        self.slots.lock().clear();
    }
}
