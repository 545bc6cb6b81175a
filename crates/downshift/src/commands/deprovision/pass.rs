//! The parts of a pass over the phases that are the same on every cloud.

use std::collections::HashSet;

use downshift_core::ledger::Record;
use downshift_core::model::{Identity, Inventory, Layer};
use downshift_core::text::count;
use downshift_core::view::View;
use jiff::Timestamp;

use crate::args::Scope;
use crate::engine::{self, Outcome, Preview};
use crate::exit::Exit;
use crate::report::{Clusters, Command, Phase, PhaseName, Report, Status};

/// The stale HostedClusters, and the destroys that were cut short after theirs had gone.
pub fn stale(
    inventory: &Inventory,
    records: &[Record],
    scope: &Scope,
    cutoff: Timestamp,
) -> Vec<Identity> {
    let clusters = inventory
        .all_of(Layer::HostedCluster)
        .filter_map(|object| object.identity())
        .filter(|cluster| scope.includes(&cluster.name));
    let old = clusters.filter(|cluster| cluster.created.is_some_and(|created| created < cutoff));
    let unfinished = records.iter().filter(|record| {
        // The ledger's phase tells of a restored one.
        (record.destroy.is_some() && !record.restored)
            && scope.includes_record(record)
            && View::new(inventory, &record.cluster).is_gone()
    });
    old.chain(unfinished.map(|record| &record.cluster))
        .cloned()
        .collect()
}

/// The clusters that a real run would see to their end.
pub fn would_destroy<'a, 'p>(
    stale: &'a [Identity],
    previews: &'p [Preview],
) -> impl Iterator<Item = (&'a Identity, &'p Preview)> {
    let finished = (previews.iter()).filter(|it| it.skipped.is_none() && it.stops_at.is_none());
    finished.filter_map(|preview| {
        let is_it = |it: &&Identity| it.name == preview.cluster && it.infra_id == preview.infra_id;
        Some((stale.iter().find(is_it)?, preview))
    })
}

/// `phases` are in the order in which they ran.
pub fn report(dry_run: bool, mut clusters: Clusters, phases: Vec<Phase>) -> Report {
    let mut in_ledger = HashSet::new();
    for settled in phases.iter().filter(|it| it.name == PhaseName::Ledger) {
        in_ledger.extend(settled.ids(&[Status::Left, Status::Deleted, Status::Absent]));
        if let Clusters::Ran(outcomes) = &mut clusters {
            credit(outcomes, settled);
        }
    }
    let exit = exit_of(&clusters, &phases, &in_ledger);
    Report::new(Command::Deprovision, dry_run, exit, clusters, phases)
}

/// What a cluster leaked, or left for another, in the first phase may have been settled since.
fn credit(outcomes: &mut [Outcome], settled: &Phase) {
    let deleted = settled.ids(&[Status::Deleted]);
    let closed = settled.ids(&[Status::Deleted, Status::Absent, Status::Kept]);
    for outcome in outcomes {
        for kept in outcome.kept.clone() {
            if deleted.contains(&kept.resource.to_string().to_lowercase()) {
                outcome.credit(&kept.resource);
            }
        }
        if outcome.result != engine::Ending::Leaked {
            continue;
        }
        (outcome.left).retain(|leak| !closed.contains(&leak.resource.to_string().to_lowercase()));
        // Settling can bring more to light.
        let name = Some(outcome.cluster.to_string());
        let open = settled.with(Status::Left).filter(|it| it.cluster == name);
        match open.count().max(outcome.left.len()) {
            0 => (outcome.result, outcome.detail) = (engine::Ending::Gone, String::new()),
            left => outcome.detail = format!("{} in the ledger", count(left, "cloud resource")),
        }
    }
}

/// What is left counts as a leak only if the ledger has it, and otherwise as a failure.
fn exit_of(clusters: &Clusters, phases: &[Phase], in_ledger: &HashSet<String>) -> Exit {
    let of_phase = |phase: &Phase| match phase.exit() {
        Exit::Leaked if matches!(clusters, Clusters::Planned(_)) => Exit::Done,
        Exit::Leaked if phase.name == PhaseName::Ledger => Exit::Leaked,
        // The ledger's phase has the last word on these.
        Exit::Leaked if phase.ids(&[Status::Left]).is_subset(in_ledger) => Exit::Done,
        Exit::Leaked => Exit::Failed,
        exit => exit,
    };
    let of_clusters = Exit::of(clusters.outcomes());
    phases.iter().map(of_phase).fold(of_clusters, Exit::max)
}
