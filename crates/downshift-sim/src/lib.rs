//! A deterministic simulation of downshift's loop under faults.
//!
//! The planner, the engine, the ledger's pages, the sweeps and both adapters are the real ones. They
//! run on one thread and a paused clock, against the Azure emulator, and a management cluster and
//! AWS accounts in memory. One seed decides the clusters, the commands, every fault and every delay.

// To prove that a run, with the AWS SDK deep inside it, may be spawned.
#![recursion_limit = "256"]

mod auditor;
mod process;
mod scenario;
// Under a name by which `.ci/run` can tell them from other crates' tests.
#[cfg(test)]
#[path = "tests/mod.rs"]
mod simulation;
mod story;
mod world;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};

pub use auditor::{Promise, Violation};
pub use scenario::{Sabotage, Scenario};

/// A run that finds this many failing seeds has made its point.
const ENOUGH_FAILURES: usize = 200;

#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    /// Keeps a line for everything that happens.
    pub trace: bool,
    pub sabotage: Option<Sabotage>,
    /// Takes away the faults and everyone else, and holds the first run against a dry run.
    pub plans: bool,
    /// Amends what the seed drew, to aim at one kind of trouble.
    pub focus: Option<fn(&mut Scenario)>,
}

/// How often each fault, action and ending occurred.
pub type Tally = BTreeMap<&'static str, u64>;

#[derive(Debug, Default, PartialEq)]
pub struct Report {
    pub seeds: u64,
    pub violations: Vec<Violation>,
    pub tally: Tally,
    pub trace: Vec<String>,
}

impl Report {
    fn absorb(&mut self, other: Self) {
        self.seeds += other.seeds;
        self.violations.extend(other.violations);
        self.trace.extend(other.trace);
        for (what, count) in other.tally {
            *self.tally.entry(what).or_default() += count;
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.trace
            .iter()
            .try_for_each(|line| writeln!(f, "{line}"))?;
        for (what, count) in &self.tally {
            writeln!(f, "{count:>12}  {what}")?;
        }
        self.violations
            .iter()
            .try_for_each(|it| writeln!(f, "{it}"))?;
        write!(
            f,
            "{} seeds, {} violations",
            self.seeds,
            self.violations.len()
        )
    }
}

/// Plays one seed. It reports the first violation of each promise.
pub fn simulate(seed: u64, options: Options) -> Report {
    let play = || {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build();
        (runtime.expect("a runtime without I/O")).block_on(story::play(seed, options))
    };
    catch_unwind(AssertUnwindSafe(play)).unwrap_or_else(|_| Report {
        seeds: 1,
        violations: vec![Violation {
            seed,
            promise: Promise::Ends,
            detail: "something panicked".to_owned(),
        }],
        ..Report::default()
    })
}

/// Plays a range of seeds on `threads` threads.
pub fn simulate_all(seeds: Range<u64>, options: Options, threads: usize) -> Report {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let mut report = Report::default();
        while report.violations.len() < ENOUGH_FAILURES {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if !seeds.contains(&seed) {
                break;
            }
            report.absorb(simulate(seed, options));
        }
        report
    };
    let mut all = Report::default();
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        for worker in workers {
            all.absorb(worker.join().expect("a seed's panic is caught"));
        }
    });
    all.violations.sort_by_key(|violation| violation.seed);
    all
}
