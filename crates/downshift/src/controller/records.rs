//! Reads the ledger now and then: other shards, and people with the CLI, write to it too.

use std::sync::Arc;
use std::time::Duration;

use downshift_core::ledger::Record;
use downshift_core::view::View;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::{Controller, TICK};

const INTERVAL: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(5);

/// Sends the shard's records, and again soon after each ring of `changed`.
pub async fn follow(
    controller: Arc<Controller>,
    records: watch::Sender<Vec<Record>>,
    changed: Arc<Notify>,
) {
    let mut unreadable = Vec::new();
    loop {
        let mut listing = match controller.engine.ledger.list().await {
            Ok(listing) => listing,
            Err(error) => {
                tracing::warn!(%error, "cannot read the ledger; will try again");
                sleep(RETRY).await;
                continue;
            }
        };
        for why in &listing.unreadable {
            if !unreadable.contains(why) {
                tracing::warn!("{why}");
            }
        }
        unreadable = listing.unreadable;
        let shard = &controller.settings.shard;
        (listing.records).retain(|record| shard.reaches(&record.cluster.name.namespace));
        count_leaks(&controller, &listing.records, unreadable.len());
        records.send_replace(listing.records);
        sleep(TICK).await;
        let _ = timeout(INTERVAL, changed.notified()).await;
    }
}

fn count_leaks(controller: &Controller, records: &[Record], unreadable: usize) {
    let mut states = Vec::new();
    for record in records {
        let inventory = controller.engine.fleet.inventory();
        let view = View::new(&inventory, &record.cluster);
        // An object that cannot be listed may still guard its resources.
        if view.gaps().next().is_none() {
            states.extend(record.leaks(&view).iter().map(|entry| entry.state));
        }
    }
    controller.metrics.set_ledger(states, unreadable);
}
