//! Which requests a read saves, and that it sees what they would have shown. The loop as a whole is
//! tested in downshift-sim.

use std::collections::BTreeSet;
use std::sync::Arc;

use downshift_core::model::{Coverage, KINDS, Layer, Object};
use downshift_kube::{Source, Written};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::advance;

use super::*;

const HOME: &str = "clusters-demo";
const INSIDE: [&str; 3] = ["Cluster", "Machine", "AzureMachine"];

fn object(kind: &str, name: &str, is_deleting: bool) -> Object {
    let kind = KINDS.iter().find(|known| known.name == kind).unwrap();
    let namespace = match kind.layer {
        Layer::Namespace => "",
        Layer::HostedCluster | Layer::NodePool => "clusters",
        _ => HOME,
    };
    let object = json!({
        "metadata": {
            "namespace": namespace, "name": name, "uid": format!("{kind}/{name}"), "resourceVersion": "1",
            "deletionTimestamp": is_deleting.then_some("2026-01-01T00:00:00Z"), "finalizers": ["a/b"],
            "annotations": { names::CLUSTER: "clusters/demo" },
        },
        "spec": { "infraID": "demo-x7", "clusterName": "demo", "platform": { "type": "Azure" } },
    });
    Object::of_kind(kind.clone(), &object).unwrap()
}

fn edited(object: Object) -> Object {
    Object {
        resource_version: "2".to_owned(),
        ..object
    }
}

/// An API server that can only be read, and watches that show a change only when told to.
struct Bench {
    served: Inventory,
    watched: Inventory,
    asked: Mutex<BTreeSet<String>>,
    cluster: Identity,
    reading: Reading,
    depth: Depth,
    destroys: bool,
}

impl Bench {
    /// Has been read once.
    async fn new(is_deleting: bool) -> Self {
        let mut served = Inventory::default();
        for kind in &KINDS {
            served.set_coverage(kind.clone(), Coverage::Complete);
        }
        served.insert(object("Namespace", HOME, false));
        for kind in ["HostedCluster", "NodePool"].iter().chain(&INSIDE) {
            served.insert(object(kind, "demo", is_deleting));
        }
        let mut bench = Self {
            watched: served.clone(),
            served,
            asked: Mutex::default(),
            cluster: object("HostedCluster", "demo", false)
                .identity()
                .unwrap()
                .clone(),
            reading: Reading::default(),
            depth: Depth::Changes,
            destroys: false,
        };
        bench.read().await;
        bench
    }

    fn show(&mut self, object: Object) {
        self.served.insert(object.clone());
        self.watched.insert(object);
    }

    /// What was read, and the kinds that were asked for.
    async fn read(&mut self) -> (Inventory, Vec<String>) {
        let mut reading = std::mem::take(&mut self.reading);
        let read = reading.refresh(
            self,
            &self.watched,
            &self.cluster,
            self.depth,
            self.destroys,
        );
        let read = read.await.unwrap();
        self.reading = reading;
        (
            read,
            Vec::from_iter(std::mem::take(&mut *self.asked.lock())),
        )
    }

    async fn asks(&mut self) -> Vec<String> {
        self.read().await.1
    }

    async fn machines(&mut self) -> usize {
        self.read()
            .await
            .0
            .layer(HOME, Layer::ProviderMachine)
            .len()
    }
}

impl ApiServer for Bench {
    async fn look_up(
        &self,
        kind: &Kind,
        home: &str,
        name: &str,
    ) -> Result<Option<Object>, KubeError> {
        self.asked.lock().insert(kind.to_string());
        let home = if home.is_empty() { name } else { home };
        Ok(self
            .served
            .get(kind, home, name)
            .map(|it| Object::clone(it)))
    }

    async fn list_all(&self, source: &Source, home: &str) -> Result<Vec<Object>, KubeError> {
        self.asked.lock().insert(source.kind.to_string());
        let fed = self
            .served
            .within(home)
            .iter()
            .filter(|it| source.feeds(it));
        Ok(fed.map(|it| Object::clone(it)).collect())
    }

    async fn scan(&self, _: &mut Inventory, _: &str) {}

    async fn all_hosted_clusters(&self) -> Result<Vec<Object>, KubeError> {
        unreachable!()
    }

    async fn write(&self, _: &Object, _: &Change) -> Result<Written, KubeError> {
        unreachable!()
    }

    async fn recreate_control_plane_namespace(&self, _: &str) -> Result<Written, KubeError> {
        unreachable!()
    }

    async fn delete_cli_secrets(&self, _: &Identity) -> Result<(), KubeError> {
        unreachable!()
    }

    async fn delete_operator_leftovers(
        &self,
        _: &Identity,
        _: &[Arc<Object>],
    ) -> Result<(), KubeError> {
        unreachable!()
    }
}

#[tokio::test(start_paused = true)]
async fn one_read_serves_for_a_moment_and_the_watches_bring_it_up_to_date() {
    let mut bench = Bench::new(true).await;
    bench.show(edited(object("NodePool", "demo", true)));
    bench.show(edited(object("Cluster", "demo", true)));
    for inventory in [&mut bench.served, &mut bench.watched] {
        inventory.remove(&object("AzureMachine", "demo", true));
    }
    let (read, asked) = bench.read().await;
    assert_eq!((read.all().count(), asked.len()), (5, 0));
    assert_eq!(
        read.layer(HOME, Layer::CapiCluster)[0].resource_version,
        "2"
    );

    advance(READ_FRESH_FOR).await;
    assert_eq!(bench.asks().await, ["HostedCluster"]);
    bench.show(object("AzureMachine", "late", true));
    assert_eq!(bench.asks().await, ["AzureMachine", "HostedCluster"]);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_is_behind_the_last_read_or_is_failing_is_not_believed() {
    let mut bench = Bench::new(true).await;
    bench.served.insert(object("AzureMachine", "unseen", true));
    bench.served.insert(edited(object("Machine", "demo", true)));
    bench.reading = Reading::default();
    bench.read().await;
    for _ in 0..2 {
        let (read, asked) = bench.read().await;
        assert_eq!(asked, ["AzureMachine", "HostedCluster", "Machine"]);
        assert_eq!(read.layer(HOME, Layer::ProviderMachine).len(), 2);
    }
    bench.watched = bench.served.clone();
    assert_eq!(bench.asks().await, [""; 0]);

    let failing = Coverage::Partial("refused".to_owned());
    bench.watched.set_coverage(Kind::MACHINE, failing);
    assert_eq!(bench.asks().await, ["HostedCluster", "Machine"]);
}

#[tokio::test]
async fn nor_is_one_that_has_missed_our_own_write() {
    let mut bench = Bench::new(true).await;
    let released = object("AzureMachine", "demo", true);
    bench.served.remove(&released);
    bench
        .reading
        .note(&Action::Write(Arc::new(released), Change::Delete));
    assert!(bench.reading.awaits_echo(&bench.watched));
    assert!(!bench.reading.awaits_echo(&bench.served));
    assert_eq!((bench.machines().await, bench.machines().await), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn the_signs_of_a_hold_are_asked_for_past_a_stalled_watch() {
    let mut bench = Bench::new(true).await;
    bench.show(object("HostedControlPlane", "demo", false));
    bench.show(object("Deployment", names::PROVIDER.name, false));
    bench.read().await;
    bench.depth = Depth::Holds;
    let holds = ["Deployment", "HostedCluster", "Machine"];
    assert_eq!(bench.asks().await, holds);
    assert_eq!(bench.asks().await, [""; 0]);
    advance(READ_FRESH_FOR).await;
    assert_eq!(bench.asks().await, holds);

    // Then the control plane's copy of a pause counts.
    for inventory in [&mut bench.served, &mut bench.watched] {
        inventory.remove(&object("HostedCluster", "demo", true));
    }
    bench.show(edited(object("Namespace", HOME, true)));
    bench.depth = Depth::Record;
    bench.read().await;
    advance(READ_FRESH_FOR).await;
    assert_eq!(bench.asks().await, [""; 0]);
    bench.depth = Depth::Holds;
    advance(READ_FRESH_FOR).await;
    assert!(
        bench
            .asks()
            .await
            .contains(&"HostedControlPlane".to_owned())
    );
}

#[test]
fn no_deletion_in_the_cloud_leaves_a_hold_to_the_watches() {
    let step = Step {
        rung: Rung::Finish,
        object: object("HostedCluster", "demo", true).reference(),
        summary: String::new(),
        passed_over: Vec::new(),
        third_party: None,
        blocked: false,
        dead_end: None,
        is_shortcut: false,
        action: Some(Action::Settle(Vec::new())),
    };
    for machines_are_gone in [false, true] {
        assert_eq!(Depth::of(&step, machines_are_gone), Depth::Holds);
    }
}

#[tokio::test(start_paused = true)]
async fn the_lists_that_a_command_began_with_serve_as_a_read_of_all_but_the_hosted_cluster() {
    for (is_deleting, has_gap, is_enough) in [
        (true, false, true),
        (false, false, false),
        (true, true, false),
    ] {
        let mut bench = Bench::new(is_deleting).await;
        let mut lists = FirstLists {
            began: Instant::now(),
            inventory: bench.watched.clone(),
        };
        if has_gap {
            let failed = Coverage::Partial("refused".to_owned());
            lists.inventory.set_coverage(Kind::MACHINE, failed);
        }
        bench.reading = Reading::after(&lists, &bench.cluster);
        bench.depth = Depth::Holds;
        assert_eq!(bench.asks().await == ["HostedCluster"], is_enough);
    }
}

#[tokio::test(start_paused = true)]
async fn stalled_watches_hide_neither_a_lifted_holds_return_nor_a_pause_nor_a_new_namespace() {
    let mut bench = Bench::new(true).await;
    bench.show(object("HostedControlPlane", "demo", false));
    bench.show(object("Deployment", names::PROVIDER.name, false));
    bench.depth = Depth::Holds;
    bench.read().await;
    // A doubt that another run has settled confirms no later lifting.
    let doubts = [true, false, true].map(|it| bench.reading.doubts_lifting(it, true));
    assert_eq!(doubts, [true, false, true]);
    assert!(bench.asks().await.contains(&"Deployment".to_owned()));
    assert!(!bench.reading.doubts_lifting(true, true));

    advance(READ_FRESH_FOR).await;
    bench.served.remove(&object("HostedCluster", "demo", true));
    assert!(
        bench
            .asks()
            .await
            .contains(&"HostedControlPlane".to_owned())
    );

    let namespace = object("Namespace", HOME, false);
    for is_ours in [true, false] {
        for inventory in [&mut bench.served, &mut bench.watched] {
            inventory.remove(&namespace);
        }
        bench.read().await;
        bench.served.insert(namespace.clone());
        match is_ours {
            true => (bench.reading).note(&Action::RecreateNamespace(HOME.to_owned())),
            false => advance(READ_FRESH_FOR).await,
        }
        assert_eq!(bench.read().await.0.layer(HOME, Layer::Namespace).len(), 1);
    }
}

#[tokio::test]
async fn everything_is_listed_while_something_could_still_make_a_machine() {
    let mut bench = Bench::new(true).await;
    bench.show(object("MachineSet", "busy", false));
    bench.read().await;
    bench.served.insert(object("AzureMachine", "new", false));
    assert_eq!(bench.machines().await, 2);
    assert!(!bench.asks().await.contains(&"Deployment".to_owned()));

    let mut bench = Bench::new(true).await;
    let again = Object {
        uid: "again".to_owned(),
        ..object("Namespace", HOME, false)
    };
    bench.show(again);
    bench.served.insert(object("AzureMachine", "new", false));
    assert_eq!(bench.machines().await, 2);
}

#[tokio::test]
async fn what_a_namespace_held_is_looked_for_once_it_has_gone() {
    let mut bench = Bench::new(true).await;
    for inventory in [&mut bench.served, &mut bench.watched] {
        inventory.remove(&object("Namespace", HOME, true));
    }
    let asked = ["AzureMachine", "Cluster", "HostedCluster", "Machine"];
    assert_eq!(bench.asks().await, asked);
}

#[tokio::test(start_paused = true)]
async fn a_destroy_reads_only_the_holds_of_a_live_cluster_and_all_of_it_once_it_is_not() {
    let annotated = || edited(object("HostedCluster", "demo", false));
    let replaced = Object {
        uid: "new".to_owned(),
        ..annotated()
    };
    let deleted = edited(object("HostedCluster", "demo", true));
    for (now, machines) in [
        (Some(annotated()), 1),
        (Some(replaced), 2),
        (Some(deleted), 2),
        (None, 2),
    ] {
        let mut bench = Bench::new(false).await;
        (bench.destroys, bench.depth) = (true, Depth::Holds);
        bench.served.remove(&annotated());
        now.iter()
            .for_each(|it| drop(bench.served.insert(it.clone())));
        bench.served.insert(object("AzureMachine", "unseen", false));
        let (read, asked) = bench.read().await;
        let top = read.hosted_cluster(&bench.cluster.name);
        assert_eq!(top.map(Arc::as_ref), now.as_ref());
        assert_eq!(read.layer(HOME, Layer::ProviderMachine).len(), machines);
        assert!(asked.contains(&"Deployment".to_owned()) && asked.contains(&"NodePool".to_owned()));
    }
}

#[tokio::test]
async fn the_watches_speak_for_the_ledger_only_of_objects_known_to_be_the_clusters() {
    let mut bench = Bench::new(true).await;
    let mut is_current_with = |infra_id: &str| {
        let mut machine = object("AzureMachine", "unread", false);
        let label = (names::CAPI_CLUSTER_NAME.to_owned(), infra_id.to_owned());
        machine.labels.push(label);
        bench.watched.insert(machine);
        (bench.reading).is_current_for(&View::new(&bench.watched, &bench.cluster))
    };
    assert!(is_current_with("demo-x7") && !is_current_with("demo-new"));
}

#[tokio::test]
async fn a_scan_does_not_count_once_the_name_has_passed_on() {
    let mut bench = Bench::new(true).await;
    let (mut read, name) = (bench.read().await.0, bench.cluster.name.clone());
    assert!(add_scan(&bench, &mut read, &name).await.is_ok());
    bench.served.insert(Object {
        uid: "new".to_owned(),
        ..object("HostedCluster", "demo", false)
    });
    assert!(add_scan(&bench, &mut read, &name).await.is_err());
}
