//! The controller, run with the ServiceAccount of `deploy/`.

use std::thread::sleep;
use std::time::Duration;

use downshift_lab::{Kind, Object, Ref, Request, Running, Signal, wait_until};
use jiff::Timestamp;

use super::Bench;
use super::meter::Memory;
use super::table::{Table, Unit};

const DELETING: &str = "HostedClusterDeleting";
const BLOCKED: &str = "HostedClusterDeletionBlocked";

impl Bench<'_> {
    pub(super) fn controller_on_stuck(&mut self) {
        let (scene, stuck) = (self.scene, &self.estate.stuck);
        let title = format!("The controller with {} stuck clusters", stuck.len());
        let mut table = Table::new(&title, &["downshift"]);

        // Without credentials they stay stuck.
        let controller = self.start_controller("");
        for cluster in stuck {
            scene.wait_for(&cluster.hosted_cluster(), |it| {
                it.condition(BLOCKED)["status"] == "True"
            });
        }
        self.idle(&mut table, &controller);
        memory(&mut table, "Peak memory", &controller, 45.);
        stop(controller);

        let controller = self.start_controller("--azure-creds {creds}");
        stuck.iter().for_each(|cluster| cluster.wait_until_gone());
        wait_until("an empty ledger", || {
            let ledger = scene.list(Kind::CONFIG_MAP, scene.ledger_namespace());
            (ledger.iter()).all(|it| it.label("downshift/ledger").is_none())
        });
        memory(&mut table, "Peak memory, finishing them", &controller, 45.);
        stop(controller);
        scene.audit(stuck).assert_clean();
        self.print(&table);
    }

    pub(super) fn controller_on_fleet(&mut self, doomed: &[String]) {
        let scene = self.scene;
        let title = format!("The controller with {}", self.estate.title(self.args.stuck));
        let mut table = Table::new(&title, &["downshift"]);
        let object = |kind, name: &str| Ref::new(kind, scene.namespace(), name);

        let started = Timestamp::now();
        let controller = self.start_controller("");
        for name in &self.estate.inert {
            let cluster = object(Kind::HOSTED_CLUSTER, name);
            scene.time(|| {}, &cluster, |it| !it.condition(DELETING).is_null());
        }
        self.idle(&mut table, &controller);
        memory(&mut table, "Peak memory", &controller, 100.);

        let step = format!("deleting {} clusters", doomed.len());
        self.estate.say(&step);
        let mut delays = Vec::new();
        for name in doomed {
            let cluster = object(Kind::HOSTED_CLUSTER, name);
            let pool = object(Kind::NODE_POOL, &format!("{name}-workers"));
            scene.strip_finalizers(&pool);
            for (target, phase) in [
                (&cluster, "WaitingForNodePoolDeletion"),
                (&pool, "WaitingForCAPIClusterDeletion"),
            ] {
                let delete = || scene.delete(target);
                delays.push(scene.time(delete, &cluster, |it| {
                    it.condition(DELETING)["reason"] == phase
                }));
            }
        }
        delays.sort();
        let percentile = |p: usize| delays[(delays.len() * p).div_ceil(100) - 1].as_secs_f64();
        let what = format!(
            "From a change to its published phase, p99 of {}",
            delays.len()
        );
        table.row(
            &what,
            Unit::Milliseconds,
            &[percentile(99) * 1e3],
            Some(1e3),
        );
        table.row(
            "The median",
            Unit::Milliseconds,
            &[percentile(50) * 1e3],
            None,
        );
        let what = format!("Peak memory, with {} more deleting", doomed.len());
        memory(&mut table, &what, &controller, 100.);
        stop(controller);

        let left_out = self
            .estate
            .left_out(&self.requests_since(started), &doomed[0]);
        let what = "Objects that it would read from a thinned control plane, were that whole";
        table.row(what, Unit::Count, &[left_out as f64], Some(0.));
        self.print(&table);
    }

    fn start_controller(&self, flags: &str) -> Running {
        let line = format!("controller {flags}");
        self.estate.say(&format!("running `{}`", line.trim()));
        self.downshift().kubeconfig(&self.account).spawn(&line)
    }

    fn requests_since(&self, start: Timestamp) -> Vec<Request> {
        let mut requests = self.scene.requests();
        requests.retain(|it| it.received >= start);
        requests
    }

    fn idle(&self, table: &mut Table, controller: &Running) {
        self.estate.say("counting idle writes");
        // The last Events and ledger records follow the conditions.
        sleep(Duration::from_secs(3));
        let (start, cpu) = (Timestamp::now(), controller.cpu_time());
        sleep(Duration::from_secs(self.args.idle));
        let (end, cpu) = (Timestamp::now(), controller.cpu_time() - cpu);
        let mut requests = self.requests_since(start);
        requests.retain(|it| it.received < end);
        let writes = (requests.iter()).filter(|it| it.is_write() && it.resource != "leases");
        let what = format!("Writes but the Lease's in {} idle seconds", self.args.idle);
        table.row(&what, Unit::Count, &[writes.count() as f64], Some(0.));
        let all = requests.len() as f64;
        table.row("All requests meanwhile", Unit::Count, &[all], None);
        let cpu = cpu.as_secs_f64();
        table.row("CPU time meanwhile", Unit::Seconds, &[cpu], None);
    }
}

fn memory(table: &mut Table, what: &str, controller: &Running, target: f64) {
    let Memory { peak, anonymous } = Memory::of_running(controller.id());
    table.row(what, Unit::Mebibytes, &[peak], Some(target));
    table.row("Of that, anonymous", Unit::Mebibytes, &[anonymous], None);
}

fn stop(controller: Running) {
    controller.signal(Signal::TERM);
    controller.wait().assert_code(0);
}
