//! `destroy cluster azure --force`, killed and run again until it ends by itself.

use std::path::Path;

use downshift_emulator::{LockLevel, Resource};

use super::{CLOUD_WRITES, Followed, Write};
use crate::names::INFRA_LABEL;
use crate::{Cluster, ClusterSpec, Incident, Kind, Object, Scene, StandIn, wait_until};

const DESTROY: &str = "destroy cluster azure --name drill -n {ns} --azure-creds {creds} \
    --dns-zone-rg-name os4-common --force --cluster-grace-period 0s";
/// Several times what a kill after every write needs. More means that the runs make no progress.
const MOST_RUNS: usize = 200;

/// The runs that it took to destroy one cluster, which the auditor has found clean.
pub struct Drill {
    pub runs: Vec<Followed>,
}

impl Drill {
    /// Destroys a deadlocked cluster whose controllers all do nothing, with a third party's hook
    /// and finalizer, and a lock on its disk. Force has to strip it and leave the disk in the
    /// ledger. Once the lock is gone, the same command has to leave nothing. Panics otherwise.
    #[track_caller]
    pub fn run(scene: &Scene, program: &Path, mut is_fatal: impl FnMut(&Write) -> bool) -> Self {
        let cluster = abandoned(scene);
        let disk = &cluster.machines[0].os_disk;
        let lock = (scene.azure()).add(Resource::lock(disk, "keep", LockLevel::CanNotDelete));
        let downshift = scene.product(program);
        let mut drill = Self { runs: Vec::new() };
        let mut finish = |code| loop {
            let run = downshift.run_until(DESTROY, &mut is_fatal);
            drill.runs.push(run.clone());
            assert!(drill.runs.len() < MOST_RUNS, "no end in sight:\n{drill}");
            if !run.was_killed() {
                let report = downshift.audit(&run.outcome, [&cluster]);
                assert!(
                    run.outcome.code == Some(code) && report.is_clean() && report.gone == 1,
                    "expected exit status {code} and a clean audit:\n{drill}{report}{}",
                    run.outcome
                );
                break report;
            }
        };

        let forced = finish(3);
        assert!(forced.survivors.contains(disk), "{forced}");
        scene.azure().remove(&lock);
        finish(0);
        assert_nothing_is_left(scene, &cluster);
        drill.assert_no_write_was_missed(scene);
        drill
    }

    pub fn writes(&self) -> impl Iterator<Item = &Write> {
        self.runs.iter().flat_map(|run| &run.writes)
    }

    /// The writes after which a run was killed.
    pub fn fatal_writes(&self) -> impl Iterator<Item = &Write> {
        let killed = self.runs.iter().filter(|run| run.was_killed());
        killed.filter_map(|run| run.writes.last())
    }

    /// The servers' own records must show the writes that were followed, and no others.
    fn assert_no_write_was_missed(&self, scene: &Scene) {
        let followed = |in_cloud| self.writes().filter(|it| it.in_cloud == in_cloud).count();
        wait_until("the audit log", || scene.counts().writes >= followed(false));
        let mut in_cloud = scene.cloud_requests();
        in_cloud.retain(|request| CLOUD_WRITES.contains(&request.method));
        assert_eq!(
            (scene.counts().writes, in_cloud.len()),
            (followed(false), followed(true)),
            "{self}"
        );
    }
}

impl std::fmt::Display for Drill {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for run in &self.runs {
            run.writes.iter().try_for_each(|it| writeln!(f, "  {it}"))?;
            match run.outcome.code {
                Some(code) => writeln!(f, "exit status {code}")?,
                None => writeln!(f, "killed")?,
            }
        }
        Ok(())
    }
}

#[track_caller]
fn abandoned(scene: &Scene) -> Cluster {
    let spec = ClusterSpec::new("drill")
        .machines(1)
        .incident(Incident::VaultDeleted)
        .incident(Incident::Hook)
        .incident(Incident::ForeignFinalizer);
    let cluster = scene.create(spec);
    [
        StandIn::Operator,
        StandIn::Capi,
        StandIn::ControlPlaneOperator,
    ]
    .into_iter()
    .for_each(|stand_in| cluster.switch_off(stand_in));
    cluster
}

#[track_caller]
fn assert_nothing_is_left(scene: &Scene, cluster: &Cluster) {
    assert_eq!(cluster.surviving(|_| true), [""; 0]);
    let secrets = scene.list(Kind::SECRET, scene.namespace());
    assert!(secrets.iter().all(|it| it.label(INFRA_LABEL).is_none()));
    let mut ledger = scene.list(Kind::CONFIG_MAP, scene.ledger_namespace());
    ledger.retain(|it| it.label("downshift/history").is_none());
    assert!(ledger.is_empty(), "the ledger holds {ledger:?}");
}
