//! What the controller owes one cluster, if anything.

use downshift_core::hold::{Held, HoldKind};
use downshift_core::ledger::Record;
use downshift_core::resource::Role;
use downshift_core::view::View;
use jiff::Timestamp;

use crate::restore;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Duty {
    /// Run the loop.
    Climb,
    /// Write in the ledger that it is held, before the evidence goes with its objects.
    RememberHold(Held),
    /// Say that the ledger holds it, though the evidence has gone.
    TellOfHold(Held),
    /// It is live, and the hold that the ledger has of it was lifted.
    ForgetHold,
    /// It is protected: keep what the ledger already has of it from becoming leaks.
    Shield,
    /// Nothing, and what is under way must stop.
    HandsOff,
}

/// The record with no more entries than its duty depends on. They are most of its memory.
pub fn outline(mut record: Record) -> Record {
    let mut has_open = false;
    record.entries.retain(|entry| {
        let is_first_open = entry.is_open() && !std::mem::replace(&mut has_open, true);
        is_first_open || entry.resource.role == Role::SWEPT_GROUP
    });
    record.entries.shrink_to_fit();
    record
}

pub fn duty(view: &View, record: Option<&Record>, now: Timestamp) -> Duty {
    let is_ours = record.is_some_and(|it| !it.has_no_cluster() && !it.is_withheld());
    if (view.hosted_cluster.is_none() && !is_ours) || restore::is_under_way(view, record) {
        return Duty::HandsOff;
    }
    // A hold is forgotten by an edit and then a removal. The duty lasts through both, or its attempt
    // would be stopped between them.
    let tells_of_a_hold = |it: &Record| it.held || (it.is_spent() && !it.is_withheld());
    let was_lifted = record.is_some_and(tells_of_a_hold) && view.gaps().next().is_none();
    let recorded = record.and_then(|it| it.standing_hold(view));
    match view.held_by(&view.holds(now)) {
        // That is a way to run a cluster, and no step in moving one.
        Some(held) if view.is_live() && held.note.kind == HoldKind::Unmanaged => Duty::HandsOff,
        Some(held) => Duty::RememberHold(held),
        None if view.is_live() && was_lifted && recorded.is_none() => Duty::ForgetHold,
        None if view.is_live() => Duty::HandsOff,
        None if view.is_protected() => Duty::Shield,
        None => recorded.map_or(Duty::Climb, Duty::TellOfHold),
    }
}

#[cfg(test)]
mod tests {
    use downshift_core::model::{Coverage, Identity, Inventory, KINDS, Object, names};
    use serde_json::{Value, json};

    use super::*;

    const DELETED: &str = "2026-01-02T00:00:00Z";

    fn hosted_cluster() -> Value {
        json!({
            "apiVersion": "hypershift.openshift.io/v1beta1", "kind": "HostedCluster",
            "metadata": {"namespace": "clusters", "name": "demo", "uid": "1", "deletionTimestamp": DELETED},
        })
    }

    fn namespace(deleted: Option<&str>) -> Value {
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {
            "name": "clusters-demo", "labels": {names::CONTROL_PLANE_NAMESPACE: "true"}, "deletionTimestamp": deleted,
        }})
    }

    fn deployment(name: &str, replicas: u8) -> Value {
        let metadata = json!({"namespace": "clusters-demo", "name": name});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"replicas": replicas}})
    }

    fn control_plane(created: &str) -> Value {
        json!({
            "apiVersion": "hypershift.openshift.io/v1beta1", "kind": "HostedControlPlane",
            "metadata": {"namespace": "clusters-demo", "name": "demo", "creationTimestamp": created},
        })
    }

    /// `held` is what its record says, if it has one.
    fn check(objects: &[Value], held: Option<bool>) -> Duty {
        let parse = |object| Object::from_json(object).unwrap();
        let mut inventory = Inventory::default();
        for kind in &KINDS {
            inventory.set_coverage(kind.clone(), Coverage::Complete);
        }
        for object in objects {
            inventory.insert(parse(object));
        }
        let whole = hosted_cluster();
        let cluster: Identity = parse(&whole).identity().unwrap().clone();
        let since = DELETED.parse().unwrap();
        let record = held.map(|held| {
            let mut record = Record::open(cluster.clone(), since);
            record.held = held;
            record
        });
        duty(&View::new(&inventory, &cluster), record.as_ref(), since)
    }

    #[test]
    fn leftovers_are_climbed_only_with_a_record_that_is_newer_than_they() {
        let old = [namespace(None), control_plane("2026-01-01T00:00:00Z")];
        let restored = [namespace(None), control_plane("2026-01-03T00:00:00Z")];
        assert_eq!(check(&old, Some(false)), Duty::Climb);
        assert_eq!(check(&old, None), Duty::HandsOff);
        assert_eq!(check(&old, Some(true)), Duty::HandsOff);
        assert_eq!(check(&restored, Some(false)), Duty::HandsOff);
        assert_eq!(check(&[], Some(true)), Duty::HandsOff);
    }

    #[test]
    fn a_live_clusters_hold_is_being_forgotten_until_its_record_has_gone() {
        let mut live = hosted_cluster();
        live["metadata"]["deletionTimestamp"] = Value::Null;
        let objects = [live, namespace(None)];
        assert_eq!(check(&objects, Some(false)), Duty::ForgetHold);
        assert_eq!(check(&objects, None), Duty::HandsOff);
    }

    #[test]
    fn a_hold_ends_when_it_is_lifted_and_not_when_its_sign_is_swept_away() {
        let with = |namespace, operator: Option<u8>| {
            let operator = operator.map(|replicas| deployment("control-plane-operator", replicas));
            let others = ["capi-provider", "cluster-api"].map(|name| deployment(name, 1));
            let objects = [hosted_cluster(), namespace].into_iter();
            check(
                &Vec::from_iter(objects.chain(others).chain(operator)),
                Some(true),
            )
        };
        let stopped = with(namespace(None), Some(0));
        assert!(matches!(stopped, Duty::RememberHold(_)));
        assert_eq!(with(namespace(None), Some(1)), Duty::Climb);
        for deleted in [None, Some(DELETED)] {
            assert!(matches!(
                with(namespace(deleted), None),
                Duty::TellOfHold(_)
            ));
        }
    }

    #[test]
    fn an_outline_says_as_its_record_does_whether_it_is_spent_or_a_sweeps() {
        let (open, closed) = (("Vm", "Present"), ("Vm", "Closed"));
        let swept = ("SweptGroup", "Closed");
        for entries in [
            [closed, closed],
            [closed, open],
            [open, open],
            [closed, swept],
        ] {
            let entries = entries.map(
                |(role, state)| json!({"id": "a", "role": role, "holder": "m", "state": state}),
            );
            let record = json!({
                "formatVersion": 1, "deletingSince": DELETED, "entries": entries,
                "cluster": {"namespace": "n", "name": "c", "infraID": "c-1", "platform": "Azure"},
            });
            let whole = Record::decode(&record.to_string()).unwrap();
            let facts = |it: &Record| (it.is_spent(), it.has_no_cluster());
            let short = outline(whole.clone());
            assert!(facts(&short) == facts(&whole) && short.entries.len() < 2);
        }
    }
}
