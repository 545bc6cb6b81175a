//! A cluster at some point of its deletion, with what a run knows and may do.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::objects::*;
use crate::azure::{self};
use crate::cloud::{Absence, Findings, Owner, Verdict};
use crate::diagnosis::Clock;
use crate::finalizer::DESTROY;
use crate::ledger::{DestroyIntent, Receipt, Record};
use crate::model::{Coverage, Identity, Inventory, KINDS, Object, Scan, names};
use crate::plan::*;
use crate::platform::{Teardown, all_guarded};
use crate::resource::{Resource, Role};
use crate::view::View;

pub const GRACE: i64 = 600;
pub const STALL: i64 = 120;
pub const DAY: i64 = 86_400;
pub const WORKERS: [&str; 4] = ["MachineDeployment", "MachineSet", "Machine", "AzureMachine"];

/// Resources, by their labels.
pub const PARTS: [&str; 3] = ["VM m", "disk m_OSDisk", "NIC m-nic"];
pub const GROUP: &str = "group demo-demo-x7k2p";
pub const NETWORK_GROUPS: [&str; 2] = ["group demo-vnet-demo-x7k2p", "group demo-nsg-demo-x7k2p"];
pub const SEARCH: &str = "any other machine with the cluster's tag";

pub const DELETES_MACHINE: &str = "Finish: delete VM m, disk m_OSDisk, NIC m-nic";
pub const AWAITS_PROVIDER: &str = "Wait: wait for capi-provider to release AzureMachine m";

pub fn absent() -> Verdict {
    Verdict::Absent(Absence::assumed())
}

pub fn unknown() -> Verdict {
    Verdict::Unknown("403".into())
}

#[derive(Debug, Clone)]
pub struct World {
    pub objects: Vec<Value>,
    pub policy: Policy,
    /// Before it takes in what the objects guard now.
    pub record: Record,
    pub findings: Findings,
    pub has_credentials: bool,
    pub seconds_deleting: i64,
    pub scan: Option<Scan>,
    pub tasks_done: BTreeSet<CleanupTask>,
    /// A kind that could not be listed.
    pub forbidden: Option<&'static str>,
}

fn identity(objects: &[Value]) -> Identity {
    let hosted_cluster = Object::from_json(&objects[0]).unwrap();
    hosted_cluster.identity().unwrap().clone()
}

/// A healthy cluster under a plain `unstick`, which has found the cluster's group.
pub fn live() -> World {
    let objects = cluster("demo");
    let world = World {
        policy: Policy::PLAIN,
        record: Record::open(identity(&objects), DELETED.parse().unwrap()),
        findings: Findings::default(),
        has_credentials: true,
        seconds_deleting: 5,
        scan: None,
        tasks_done: BTreeSet::new(),
        forbidden: None,
        objects,
    };
    world.inspected(GROUP, Verdict::Deletable)
}

/// Only its NodePool is being deleted.
pub fn shrinking() -> World {
    live().deleting(&["NodePool"]).deleting(&WORKERS)
}

/// A healthy deletion that has reached the AzureMachine.
pub fn at_machine() -> World {
    shrinking().deleting(&["HostedCluster", "Cluster"])
}

/// The same, with a dead guest API and so a gated provider.
pub fn deadlocked() -> World {
    at_machine().down(names::PROVIDER).down(names::GUEST_API)
}

pub fn at_control_plane() -> World {
    let world = at_machine().without(&WORKERS).without(&["NodePool"]);
    let world = world.tried(&[SEARCH], Verdict::Searched);
    world.deleting(&["HostedControlPlane"])
}

pub fn at_namespace() -> World {
    let inside = [
        "Cluster",
        "AzureCluster",
        "HostedControlPlane",
        "Deployment",
    ];
    at_control_plane().without(&inside).deleting(&["Namespace"])
}

pub fn at_hosted_cluster() -> World {
    at_namespace().without(&["Namespace"])
}

pub fn at_destroy_finalizer() -> World {
    at_hosted_cluster().held_by("HostedCluster", &[DESTROY])
}

pub fn gone() -> World {
    at_hosted_cluster().without(&["HostedCluster"])
}

/// What the cluster looks like. An object is named by its kind, or else by its name.
impl World {
    pub fn but(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// `path` is keys with spaces between them.
    pub fn set(mut self, which: &str, path: &str, value: Value) -> Self {
        let is_meant = |o: &&mut Value| o["kind"] == which || o["metadata"]["name"] == which;
        let mut meant = self.objects.iter_mut().filter(is_meant).peekable();
        assert!(meant.peek().is_some(), "there is no {which}");
        for object in meant {
            *path.split(' ').fold(object, |at, key| &mut at[key]) = value.clone();
        }
        self
    }

    pub fn annotated(self, which: &str, key: &str, value: &str) -> Self {
        self.set(which, &format!("metadata annotations {key}"), json!(value))
    }

    pub fn held_by(self, which: &str, finalizers: &[&str]) -> Self {
        self.set(which, "metadata finalizers", json!(finalizers))
    }

    pub fn reporting(self, which: &str, kind: &str, status: bool, words: &str) -> Self {
        let condition =
            json!({ "type": kind, "status": status, "reason": words, "message": words });
        self.set(which, "status conditions", json!([condition]))
    }

    pub fn deleting(self, kinds: &[&str]) -> Self {
        let delete =
            |world: Self, kind| world.set(kind, "metadata deletionTimestamp", json!(DELETED));
        kinds.iter().copied().fold(self, delete)
    }

    pub fn not_deleting(self, which: &str) -> Self {
        self.set(which, "metadata deletionTimestamp", Value::Null)
    }

    pub fn without(mut self, kinds: &[&str]) -> Self {
        self.objects
            .retain(|o| kinds.iter().all(|kind| o["kind"] != *kind));
        self
    }

    /// Adds an object named `x` to the control-plane namespace.
    pub fn containing(mut self, kind: &str, finalizer: &str) -> Self {
        self.objects
            .push(object(kind, HOME, "x", finalizer, json!({})));
        self
    }

    pub fn with_second_machine(mut self) -> Self {
        self.objects.extend(machine(HOME, "n"));
        self.deleting(&["n"])
    }

    pub fn down(self, workload: names::Workload) -> Self {
        self.set(workload.name, "status", json!({}))
    }

    pub fn scaled_to_zero(self, workload: names::Workload) -> Self {
        self.set(workload.name, "spec replicas", json!(0))
    }

    pub fn with_managed_identity(self) -> Self {
        let path = "spec platform azure azureAuthenticationConfig managedIdentities";
        self.set("HostedCluster", path, json!({}))
    }

    /// Cluster API has not yet passed the Machine's deletion on, for this reason.
    pub fn at_node_step(self, reason: &str) -> Self {
        let world = self.not_deleting("AzureMachine");
        world.reporting("Machine", "Deleting", true, reason)
    }

    pub fn kept_for_inspection(self) -> Self {
        self.annotated("HostedCluster", names::DESTROY_GRACE_PERIOD, "1h")
            .reporting("HostedCluster", "HostedClusterDestroyed", true, "")
    }

    pub fn on_aws(self) -> Self {
        let role = "arn:aws:iam::111111111111:role/r";
        let roles = json!({ "nodePoolManagementARN": role, "controlPlaneOperatorARN": role });
        let aws = json!({ "type": "AWS", "aws": { "region": "us-east-1", "rolesRef": roles } });
        let mut world = self.set("HostedCluster", "spec platform", aws);
        world.record.cluster = identity(&world.objects);
        world
    }
}

/// What the run may do, and what it knows.
impl World {
    pub fn after(self, seconds: i64) -> Self {
        self.but(|world| world.seconds_deleting = seconds)
    }

    pub fn up_to(self, ceiling: Rung) -> Self {
        self.but(|world| world.policy.ceiling = ceiling)
    }

    /// `--force`, just as the grace period ends.
    pub fn forced(self) -> Self {
        self.up_to(Rung::Force).after(GRACE)
    }

    pub fn without_credentials(self) -> Self {
        self.but(|world| world.has_credentials = false)
    }

    pub fn overriding_hold(self) -> Self {
        self.but(|world| world.policy.override_hold = true)
    }

    pub fn counted(self) -> Self {
        self.but(|world| world.scan = Some(Scan::Complete))
    }

    pub fn having_done(self, task: CleanupTask) -> Self {
        self.but(|world| world.tasks_done.extend([task]))
    }

    /// The ledger says that a destroy set out to delete the three groups.
    pub fn doomed(mut self) -> Self {
        let owner = Owner::new(&self.record.cluster, []);
        let groups = owner
            .cluster()
            .rules()
            .infrastructure(&owner, &Teardown::default());
        self.record
            .set_out_to_destroy(groups, DestroyIntent::default());
        self
    }

    pub fn destroying(self) -> Self {
        self.destroying_with(false, true).doomed()
    }

    pub fn destroying_with(mut self, guest_cleanup: bool, finalizer: bool) -> Self {
        self.policy.destroy = Some(Destroy {
            guest_cleanup,
            finalizer,
        });
        self
    }

    /// The ledger has seen the cluster as it is now.
    pub fn recorded(mut self) -> Self {
        self.record = self.with(|situation| situation.receipt.unwrap().record().clone());
        self
    }

    pub fn inspected(mut self, label: &str, verdict: Verdict) -> Self {
        self.findings.inspected(self.resource(label).id, verdict);
        self
    }

    pub fn tried(mut self, labels: &[&str], verdict: Verdict) -> Self {
        for label in labels {
            let id = self.resource(label).id;
            self.findings.tried(id, verdict.clone(), self.now());
        }
        self
    }

    pub fn knowing_nothing(self) -> Self {
        self.but(|world| world.findings = Findings::default())
    }

    pub fn guarded(&self) -> Vec<Resource> {
        self.with(|situation| all_guarded(situation.view))
    }

    pub fn resource(&self, label: &str) -> Resource {
        let has_label = |resource: &Resource| resource.label() == label;
        let recorded = self
            .record
            .entries
            .iter()
            .map(|entry| entry.resource.clone());
        let mut known = recorded.chain(self.record.cluster.rules().home(&self.record.cluster));
        known.find(has_label).unwrap_or_else(|| {
            let search = azure::search_entry(&self.record.cluster, Role::MACHINE_SEARCH);
            self.guarded()
                .into_iter()
                .chain(search)
                .find(has_label)
                .expect(label)
        })
    }

    pub fn now(&self) -> Timestamp {
        DELETED.parse::<Timestamp>().unwrap() + SignedDuration::from_secs(self.seconds_deleting)
    }
}

/// The planner's answer.
impl World {
    pub fn with<T>(&self, look: impl FnOnce(&Situation) -> T) -> T {
        let mut inventory = BYSTANDER.clone();
        for kind in &KINDS {
            let coverage = match self.forbidden == Some(&kind.name) {
                true => Coverage::Partial("forbidden".into()),
                false => Coverage::Complete,
            };
            inventory.set_coverage(kind.clone(), coverage);
        }
        for object in &self.objects {
            inventory.insert(Object::from_json(object).unwrap());
        }
        if let Some(scan) = &self.scan {
            inventory.set_scan(HOME, scan.clone());
        }
        let (view, now) = (View::new(&inventory, &self.record.cluster), self.now());
        let mut record = self.record.clone();
        record.observe(&view, self.has_credentials, now);
        look(&Situation {
            view: &view,
            policy: &self.policy,
            clock: Clock {
                now,
                stall_after: SignedDuration::from_secs(STALL),
                watch: None,
            },
            receipt: Some(&Receipt::assumed(record)),
            findings: &self.findings,
            no_cloud: (!self.has_credentials).then_some("no credentials"),
            tasks_done: &self.tasks_done,
        })
    }

    pub fn refusal(&self) -> Option<Refusal> {
        self.with(|situation| planned(situation).err())
    }

    #[track_caller]
    pub fn plans(&self, expected: &[&str]) {
        assert_eq!(lines(&self.with(planned).unwrap()), expected);
    }

    /// The plan's first step.
    #[track_caller]
    pub fn step(&self) -> Step {
        match self.with(planned) {
            Ok(Plan::Steps(mut steps)) => steps.remove(0),
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    pub fn change(&self) -> Change {
        match self.step().action {
            Some(Action::Write(_, change)) => change,
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    pub fn passes_over(&self, rung: Rung, why: &str) {
        let step = self.step();
        assert!(
            (step.passed_over.iter()).any(|it| it.0 == rung && it.1.contains(why)),
            "{step:#?}"
        );
    }
}

/// Every world has a second cluster, whose name begins with the first's.
static BYSTANDER: LazyLock<Inventory> = LazyLock::new(|| {
    let mut inventory = Inventory::default();
    for object in cluster("demo2") {
        inventory.insert(Object::from_json(&object).unwrap());
    }
    inventory
});

pub fn planned(situation: &Situation) -> Result<Plan, Refusal> {
    let record = situation.receipt.map(Receipt::record);
    match refusal(
        situation.view,
        situation.policy,
        record,
        situation.clock.now,
    ) {
        Some(refusal) => Err(refusal),
        None => Ok(plan(situation)),
    }
}

pub fn line(step: &Step) -> String {
    match step.blocked {
        true => format!("Blocked: {}", step.explained()),
        false => format!("{}: {}", step.rung, step.summary),
    }
}

pub fn lines(plan: &Plan) -> Vec<String> {
    match plan {
        Plan::Steps(steps) => steps.iter().map(line).collect(),
        Plan::Done => vec!["Done".to_owned()],
        Plan::Halt(why) => vec![format!("Halt: {why}")],
    }
}
