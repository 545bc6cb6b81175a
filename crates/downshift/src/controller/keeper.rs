//! Keeps the ledger whole: writes deleted records again, and keeps the copy outside its namespace.
//! Keeps its history short.

use std::time::Duration;

use downshift_kube::{KubeError, LedgerCopy};
use jiff::Timestamp;
use tokio::time::sleep;

use super::{TICK, Term};

const RETRY: Duration = Duration::from_secs(2);
const PRUNE_EVERY: Duration = Duration::from_mins(10);

pub async fn prune(term: Term) {
    let for_ever = async {
        loop {
            (term
                .controller
                .engine
                .ledger
                .prune_history(Timestamp::now()))
            .await;
            sleep(PRUNE_EVERY).await;
        }
    };
    term.stop.run_until_cancelled(for_ever).await;
}

pub async fn run(term: Term) {
    let (engine, losses) = (&term.controller.engine, &term.controller.losses);
    let copy = LedgerCopy::new(&engine.kube, engine.ledger.namespace());
    let mut complaint = None;
    loop {
        let is_last = term.stop.is_cancelled();
        // In this order, or the copy would lose what the ledger has.
        let (failure, rewrote) = match losses.make_good(None).await {
            Ok(()) => (copy.save().await.err(), true),
            Err(error) => (Some(error), false),
        };
        if let Some(error) = failure.as_ref().filter(|_| failure != complaint) {
            let what = match rewrote {
                true => "cannot keep the ledger's copy, so deleting its namespace would lose it",
                false => "cannot write a deleted record again; will go on trying",
            };
            tracing::warn!(%error, "{what}");
        }
        if is_last {
            return;
        }
        let can_rest = rewrote && matches!(failure, None | Some(KubeError::Forbidden(_)));
        complaint = failure;
        let next = async {
            sleep(if can_rest { TICK } else { RETRY }).await;
            if can_rest {
                losses.changed().await;
            }
        };
        term.stop.run_until_cancelled(next).await;
    }
}
