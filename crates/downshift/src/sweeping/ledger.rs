//! The phase that settles the ledger.

use downshift_azure::sweep::Ending;
use downshift_core::ledger::Record;
use futures::future::join_all;
use jiff::Timestamp;

use super::{Estate, Limits, note};
use crate::engine::{Engine, Settling};
use crate::report::{Item, Phase, PhaseName, Status};

/// Settles the leaks of the records that `is_wanted` accepts, all at once.
pub async fn settle(
    engine: &Engine,
    estate: &Estate,
    is_wanted: impl Fn(&Record) -> bool,
    dry_run: bool,
    limits: &Limits,
) -> Phase {
    let started = Timestamp::now();
    let work = limits.run(async |stop| {
        let read = async {
            let listing = engine.ledger.list().await;
            let listing = listing.map_err(|error| format!("cannot read the ledger: {error}"))?;
            let elsewhere = estate.elsewhere().await;
            let elsewhere =
                elsewhere.map_err(|why| format!("cannot list the HostedClusters: {why}"));
            Ok::<_, String>((listing, elsewhere?))
        };
        let (listing, rivals) = match stop.run_until_cancelled(read).await {
            Some(Ok(read)) => read,
            unread => return (Vec::new(), unread.and_then(Result::err)),
        };
        let how = &Settling {
            dry_run,
            rivals: &rivals,
            stop,
        };
        // A spent record is discarded once its cluster's last object has gone.
        let has_work = |it: &Record| it.open_entries().next().is_some() || it.is_spent();
        let open = (listing.records.iter())
            .filter(|it| !it.is_withheld() && is_wanted(it) && has_work(it));
        let settled = join_all(open.map(|record| async move {
            let settled = engine.settle_record(record, how).await.into_iter();
            let items = Vec::from_iter(settled.map(|it| Item::settled(Some(&record.cluster), it)));
            let deleted = items.iter().filter(|item| item.outcome == Status::Deleted);
            deleted.for_each(note);
            items
        }));
        let items = settled.await.into_iter().flatten().collect();
        (items, listing.unreadable.into_iter().next())
    });
    let ((items, failure), ending) = work.await;
    let ending = failure.map_or(ending, |why| Ending::FailedClosed { why });
    Phase {
        items,
        ..Phase::since(started, PhaseName::Ledger, limits.budget, ending)
    }
}
