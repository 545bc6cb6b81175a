//! Keeps the ledger whole: writes deleted records again, and keeps the copy outside its namespace.
//! Keeps its history short.

use std::time::Duration;

use downshift_kube::{Copied, KubeError, LedgerCopy};
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::{TICK, Term};

const RETRY: Duration = Duration::from_secs(2);
const PRUNE_EVERY: Duration = Duration::from_mins(10);
/// Packing thousands of held records takes seconds. Deleted records wait this long too.
const LONGEST_REST: Duration = Duration::from_secs(10);
const NO_COPY: &str = "cannot keep the ledger's copy, so deleting its namespace would lose it";

pub async fn prune(term: Term) {
    let register = &term.controller.register;
    let for_ever = async {
        register.listen().await;
        loop {
            if let Err(why) = register.prune_history(Timestamp::now()).await {
                tracing::warn!("cannot remove all the old receipts: {why}");
            }
            sleep(PRUNE_EVERY).await;
        }
    };
    term.stop.run_until_cancelled(for_ever).await;
}

pub async fn run(term: Term) {
    let (engine, register) = (&term.controller.engine, &term.controller.register);
    let copy = LedgerCopy::new(&engine.kube, engine.ledger.namespace());
    let mut changes = term.stop.run_until_cancelled(register.listen()).await;
    let mut last = Ok(Copied::Whole);
    loop {
        let (is_last, began) = (term.stop.is_cancelled(), Instant::now());
        // In this order, or the copy would lose what the ledger has.
        let (saved, rewrote) = match register.make_good(None).await {
            // The watch will not show the last writes in time.
            Ok(()) if is_last => (copy.save(None).await, true),
            Ok(()) => (copy.save(register.all_for_the_copy()).await, true),
            Err(error) => (Err(error), false),
        };
        match &saved {
            _ if saved == last => {}
            Ok(Copied::Whole) => {}
            Ok(Copied::Incomplete) => tracing::warn!("{}", Copied::INCOMPLETE),
            Err(error) if rewrote => tracing::warn!(%error, "{NO_COPY}"),
            Err(error) => {
                tracing::warn!(%error, "cannot write a deleted record again; will go on trying");
            }
        }
        let Some(changes) = changes.as_mut().filter(|_| !is_last) else {
            return;
        };
        let can_rest = rewrote && matches!(saved, Ok(_) | Err(KubeError::Forbidden(_)));
        let pause = match saved {
            Ok(Copied::Incomplete) => (began.elapsed() * 5).clamp(TICK, LONGEST_REST),
            _ if can_rest => TICK,
            _ => RETRY,
        };
        last = saved;
        let next = async {
            sleep(pause).await;
            if can_rest {
                let _ = changes.changed().await;
            }
        };
        term.stop.run_until_cancelled(next).await;
    }
}
