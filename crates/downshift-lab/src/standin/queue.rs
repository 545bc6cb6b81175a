//! Runs each piece of work in a task of its own, never twice at once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Next, Work, World, reconcile};
use crate::kube::Refusal;

#[derive(Default)]
pub(super) struct Queue(Mutex<HashMap<Work, Slot>>);

struct Slot {
    woken: bool,
    running: bool,
    alarm: Arc<Notify>,
}

impl Queue {
    /// Whether the caller has to start a task for it.
    pub fn wake(&self, work: &Work) -> bool {
        let mut slots = self.0.lock();
        if let Some(slot) = slots.get_mut(work) {
            slot.woken = true;
            slot.alarm.notify_one();
            return false;
        }
        slots.insert(
            work.clone(),
            Slot {
                woken: true,
                running: false,
                alarm: Arc::default(),
            },
        );
        true
    }

    pub fn is_busy(&self, relevant: impl Fn(&Work) -> bool) -> bool {
        self.0
            .lock()
            .iter()
            .any(|(work, slot)| (slot.woken || slot.running) && relevant(work))
    }

    pub async fn serve(&self, world: &World, work: Work) {
        let mut backoff = Duration::from_secs(1);
        loop {
            // A new alarm, because the old one may hold a call that this pass answers.
            let alarm = Arc::new(Notify::new());
            self.0.lock().insert(
                work.clone(),
                Slot {
                    woken: false,
                    running: true,
                    alarm: alarm.clone(),
                },
            );
            let next = reconcile(world, &work).await.unwrap_or_else(|error| {
                if error.downcast_ref().is_some_and(Refusal::is_invalid) {
                    // A fault of the lab's own, which would otherwise pass for a deadlock.
                    eprintln!("lab: a stand-in made an invalid request: {error:#}");
                }
                tracing::debug!("{work:?}: {error:#}");
                Next::BackOff
            });
            {
                let mut slots = self.0.lock();
                let Some(slot) = slots.get_mut(&work) else {
                    return;
                };
                slot.running = false;
                if matches!(next, Next::OnChange) && !slot.woken {
                    slots.remove(&work);
                    return;
                }
            }
            let delay = match next {
                Next::OnChange => Duration::ZERO,
                Next::After(delay) => delay,
                Next::BackOff => backoff,
            };
            let slept = tokio::time::timeout(delay, alarm.notified()).await.is_err();
            if slept && matches!(next, Next::BackOff) {
                backoff = (backoff * 2).min(Duration::from_secs(10));
            }
        }
    }
}
