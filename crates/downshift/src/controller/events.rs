//! Kubernetes Events, queued so that nothing waits for them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use downshift_core::diagnosis::Phase;
use downshift_core::ledger::record_key;
use downshift_core::model::Identity;
use downshift_kube::{Notice, Written};
use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::mpsc;

use super::Controller;
use super::retry::Retries;

const QUEUE: usize = 4096;
const PARALLEL_POSTS: usize = 4;
/// Some two minutes in all, which outlasts an API server's restart.
const ATTEMPTS: usize = 12;
const RETRY: Retries = Retries::new(Duration::from_millis(500), Duration::from_secs(15));

/// With how long the deletion took, if this is its last Event.
type Letter = (Notice, Option<SignedDuration>);

#[derive(Clone)]
pub struct Events {
    controller: Arc<Controller>,
    queue: mpsc::Sender<Letter>,
}

fn notice(cluster: &Identity, is_warning: bool, reason: &str, message: &str) -> Notice {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    let (at, serial) = (Timestamp::now(), SERIAL.fetch_add(1, Ordering::Relaxed));
    Notice {
        cluster: cluster.clone(),
        is_warning,
        reason: reason.to_owned(),
        message: message.to_owned(),
        at,
        key: format!("{:x}.{serial}", at.as_nanosecond()),
    }
}

impl Events {
    /// With the task that delivers them, which ends once every `Events` has been dropped and the queue
    /// is empty.
    pub fn new(controller: Arc<Controller>) -> (Self, impl Future<Output = ()>) {
        let (queue, mut outbox) = mpsc::channel(QUEUE);
        let sender = controller.clone();
        let delivery = async move {
            stream::poll_fn(|context| outbox.poll_recv(context))
                .for_each_concurrent(PARALLEL_POSTS, |letter| deliver(&sender, letter))
                .await;
        };
        (Self { controller, queue }, delivery)
    }

    pub fn normal(&self, cluster: &Identity, reason: &str, message: &str) {
        tracing::info!(cluster = %cluster.name, reason, "{message}");
        self.post((notice(cluster, false, reason, message), None));
    }

    pub fn warning(&self, cluster: &Identity, reason: &str, message: &str) {
        tracing::warn!(cluster = %cluster.name, reason, "{message}");
        self.post((notice(cluster, true, reason, message), None));
    }

    /// Announces and counts a finished deletion. Its Event has a fixed name, so of all the tasks,
    /// leaders and shards that may notice it, one does.
    pub fn completed(&self, cluster: &Identity, message: &str, began: Timestamp) {
        let notice = Notice {
            key: record_key(cluster).simple().to_string(),
            ..notice(cluster, false, Phase::DeletionCompleted.as_str(), message)
        };
        let took = notice.at.duration_since(began);
        self.post((notice, Some(took)));
    }

    fn post(&self, letter: Letter) {
        if let Err(refused) = self.queue.try_send(letter) {
            account_for(&self.controller, &refused.into_inner(), "dropped");
        }
    }
}

async fn deliver(controller: &Controller, letter: Letter) {
    let (notice, mut backoff) = (&letter.0, RETRY);
    for attempt in 1..=ATTEMPTS {
        match controller.engine.kube.post_event(notice).await {
            Ok(Written::Applied) => return account_for(controller, &letter, "ok"),
            Ok(Written::Stale | Written::Unconfirmed) => return,
            Err(error) if error.is_transient() && attempt < ATTEMPTS => {
                tokio::time::sleep(backoff.extend()).await;
            }
            Err(error) => {
                tracing::warn!(cluster = %notice.cluster.name, %error, "cannot post an Event");
                return account_for(controller, &letter, "failed");
            }
        }
    }
}

fn account_for(controller: &Controller, (notice, took): &Letter, outcome: &'static str) {
    controller.metrics.count_write("event", outcome);
    if let Some(took) = *took {
        let cluster = &notice.cluster;
        tracing::info!(cluster = %cluster.name, reason = notice.reason, "{}", notice.message);
        controller.metrics.count_deletion(cluster.platform, took);
    }
}
