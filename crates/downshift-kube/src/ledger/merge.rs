//! Puts a lost record back. A run may have begun a new one in its place.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use downshift_core::ledger::Record;

use super::{Page, Shelf};
use crate::KubeError;

/// Whether `record` lacks nothing that mattered in `lost`.
pub(super) fn makes_up_for(record: &Record, lost: &Record) -> bool {
    let known: HashSet<_> = record.entries.iter().map(|it| &it.resource.id).collect();
    (lost.entries.iter()).all(|entry| known.contains(&entry.resource.id))
        && record.held >= lost.held
        && record.handed_over >= lost.handed_over
        && record.protected >= lost.protected
        && record.destroy.is_some() >= lost.destroy.is_some()
}

/// The lost record saw more of the cluster, and the new one has the later word on its own entries.
pub(super) fn absorb(record: &mut Record, lost: &Record) {
    if makes_up_for(record, lost) {
        return;
    }
    let new = std::mem::replace(record, lost.clone());
    let ids = lost.entries.iter().map(|it| &it.resource.id);
    let places: HashMap<_, _> = ids.zip(0..).collect();
    for entry in new.entries {
        let at: Option<usize> = places.get(&entry.resource.id).copied();
        match at.and_then(|at| record.entries.get_mut(at)) {
            Some(old) => old.resource = std::mem::replace(old, entry).resource,
            None => record.entries.push(entry),
        }
    }
    if new.held && !record.held {
        (record.held, record.hold) = (true, new.hold);
    }
    record.concluded &= new.concluded;
    record.protected |= new.protected;
    record.destroy = new.destroy.or(record.destroy.take());
    if record.handed_over || new.handed_over {
        record.hand_over();
    }
}

pub(super) async fn put_back(shelf: Arc<dyn Shelf>, lost: &Record) -> Result<(), KubeError> {
    let page = Page::on(shelf, &lost.cluster);
    page.update(lost, |it| absorb(it, lost)).await.map(drop)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn record(held: bool, entries: &[(&str, &str)]) -> Record {
        let entry = |(vm, state): &(&str, &str)| {
            let id =
                "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachines";
            json!({"id": format!("{id}/{vm}"), "role": "Vm", "holder": "m", "state": state})
        };
        let record = json!({
            "formatVersion": 1, "deletingSince": "2026-01-01T00:00:00Z", "held": held,
            "cluster": {"namespace": "n", "name": "c", "infraID": "c-1", "platform": "Azure"},
            "entries": Vec::from_iter(entries.iter().map(entry)),
        });
        Record::decode(&record.to_string()).unwrap()
    }

    #[test]
    fn a_handover_survives_whichever_record_had_it() {
        let mut handed = record(false, &[("a", "Present")]);
        handed.hand_over();
        let other = record(true, &[("b", "Present")]);
        for (mut new, lost) in [(handed.clone(), other.clone()), (other, handed)] {
            absorb(&mut new, &lost);
            assert!(new.handed_over && new.open_entries().next().is_none());
        }
    }

    #[test]
    fn a_record_begun_after_the_loss_gains_the_lost_entries_and_hold_and_keeps_its_own() {
        let lost = record(true, &[("a", "Present"), ("b", "Present")]);
        let mut new = record(false, &[("b", "Closed"), ("c", "Unverified")]);
        assert!(!makes_up_for(&new, &lost));
        absorb(&mut new, &lost);
        let all = [("a", "Present"), ("b", "Closed"), ("c", "Unverified")];
        assert_eq!(new, record(true, &all));
        assert!(makes_up_for(&new, &lost));
    }
}
