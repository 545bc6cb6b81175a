//! Sorts the ledger's records by what the watches show of their clusters, and counts the leaks.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use downshift_core::ledger::EntryState;
use downshift_core::model::Identity;
use downshift_core::view::{self, View};
use downshift_kube::Filed;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use super::{Controller, TICK};

/// A record can come to hold leaks without changing.
const INTERVAL: Duration = Duration::from_secs(5);
/// How much longer than a pass the rest after it is, so that a large ledger takes no whole core.
const REST: u32 = 10;

#[derive(Default)]
pub struct Sorted {
    /// The shard's records of which some object remains.
    pub present: Vec<Arc<Filed>>,
    /// Those of which none does, unless they are held, protected or no cluster's.
    pub gone: Vec<Arc<Filed>>,
    /// Every held cluster, of any shard.
    pub held: Arc<[Arc<Identity>]>,
}

/// Whether nothing of the cluster is left in Kubernetes.
pub fn is_bare(view: &View) -> bool {
    view.objects().next().is_none()
}

pub async fn follow(controller: Arc<Controller>, sorted: watch::Sender<Sorted>) {
    let mut changes = controller.register.listen().await;
    let mut told = HashSet::new();
    loop {
        let started = Instant::now();
        let unreadable = HashSet::from_iter(controller.register.unreadable());
        for why in unreadable.difference(&told) {
            tracing::warn!("{why}");
        }
        told = unreadable;
        let sorter = controller.clone();
        if let Ok((records, leaks)) = spawn_blocking(move || sort(&sorter)).await {
            controller.metrics.set_ledger(leaks, told.len());
            sorted.send_replace(records);
        }
        sleep(TICK.max(started.elapsed() * REST)).await;
        let _ = timeout(INTERVAL, changes.changed()).await;
    }
}

/// With the state of each leak.
fn sort(controller: &Controller) -> (Sorted, Vec<EntryState>) {
    let mut records = controller.register.records();
    let held = records.iter().filter(|it| it.is_held);
    let mut sorted = Sorted {
        held: held.map(|it| it.cluster.clone()).collect(),
        ..Sorted::default()
    };
    records.retain(|it| (controller.settings.shard).reaches(&it.cluster.name.namespace));
    let mut leaks = Vec::new();
    for filed in records {
        let inventory = controller.engine.fleet.inventory();
        let view = View::new(&inventory, &filed.cluster);
        // An object that cannot be listed may still guard its resources.
        let (is_seen, is_bare) = (view.gaps().next().is_none(), is_bare(&view));
        if is_seen && !filed.is_withheld && filed.has_open_entries() {
            if is_bare && !filed.is_shared {
                leaks.extend(std::iter::repeat_n(EntryState::Present, filed.present));
                leaks.extend(std::iter::repeat_n(
                    EntryState::Unverified,
                    filed.unverified,
                ));
            } else if filed.is_shared {
                leaks.extend(leaks_of(&filed, &view));
            } else {
                // Unpacking a large record must not hold up the watches.
                let excerpt = view::excerpt(&inventory, &filed.cluster.name);
                drop(inventory);
                leaks.extend(leaks_of(&filed, &View::new(&excerpt, &filed.cluster)));
            }
        }
        if !is_bare {
            sorted.present.push(filed);
        } else if is_seen && !filed.is_withheld && !filed.has_no_cluster {
            sorted.gone.push(filed);
        }
    }
    (sorted, leaks)
}

fn leaks_of(filed: &Filed, view: &View) -> Vec<EntryState> {
    let record = filed.record();
    let leaks = record.iter().flat_map(|it| it.leaks(view));
    leaks.map(|entry| entry.state).collect()
}
