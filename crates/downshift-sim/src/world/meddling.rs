//! What people, and the operator's timer, do to the first cluster while downshift works on it.

use std::time::Duration;

use downshift_core::model::{Layer, Object, names};
use tokio::time::{Instant, sleep};

use super::controllers::Pass;
use super::{Class, World, assets, build};
use crate::scenario::{ClusterSpec, Meddling};

const OPERATOR_ORPHANS_AFTER: Duration = Duration::from_mins(10);
/// A new cluster's control plane must come up before it makes a machine.
const FIRST_MACHINE_AFTER: Duration = Duration::from_mins(3);

/// Waits until `attempt` succeeds, trying after each change, for as long as there are faults.
async fn once_possible(world: &World, mut attempt: impl FnMut(&mut Pass) -> bool) -> bool {
    while !world.is_calm() {
        if attempt(&mut Pass {
            world,
            state: &mut world.lock(),
            index: 0,
            now: world.now(),
        }) {
            return true;
        }
        // The ledger's writes are no events.
        world
            .change_or(Instant::now() + Duration::from_secs(2))
            .await;
    }
    false
}

pub async fn meddle(world: &World, after: Duration, what: Meddling) {
    sleep(after).await;
    let (attempt, name): (fn(&mut Pass) -> bool, _) = match what {
        Meddling::OrphanMachines => (orphan, "fault: the operator orphans machines"),
        Meddling::StripHostedCluster => {
            (strip_cluster, "fault: a HostedCluster is stripped by hand")
        }
        Meddling::Protect => (protect, "fault: a cluster is protected half-way"),
    };
    if once_possible(world, attempt).await {
        world.happened(&mut world.lock(), name);
    }
}

/// Upstream waits ten minutes, and for a failure that it can see. Once there is a record, or there
/// are credentials to search with, downshift must not depend on that.
fn orphan(pass: &mut Pass) -> bool {
    let machines = pass.owing(Layer::ProviderMachine, pass.world.machine_finalizer());
    let as_upstream = |machine: &std::sync::Arc<Object>| {
        let is_overdue = |since| since + OPERATOR_ORPHANS_AFTER <= pass.now;
        machine.condition("Ready").is_some() && machine.deleting_since.is_some_and(is_overdue)
    };
    let may = pass.state.clusters[0].recorded
        || (pass.world.scenario.command.credentials && !pass.spec().young)
        || (pass.spec().managed_identity && machines.iter().all(as_upstream));
    let release = |machine: &&_| {
        pass.state
            .store
            .release(machine, pass.world.machine_finalizer())
    };
    may && machines.iter().map(AsRef::as_ref).filter(release).count() > 0
}

fn strip_cluster(pass: &mut Pass) -> bool {
    let cluster = pass
        .first(Layer::HostedCluster)
        .filter(|it| it.is_deleting());
    let is_stripped =
        cluster.is_some_and(|it| pass.state.store.update(&it, |it| it.finalizers.clear()));
    // Without credentials, their finalizer's going is all that there is to go by.
    let documents = pass
        .state
        .assets
        .iter_mut()
        .filter(|it| it.class == Class::Document && it.cluster == Some(0));
    documents
        .for_each(|it| it.untraceable |= is_stripped && !pass.world.scenario.command.credentials);
    is_stripped
}

fn protect(pass: &mut Pass) -> bool {
    let cluster = pass
        .first(Layer::HostedCluster)
        .filter(|_| pass.spec().safeguard.is_none());
    cluster.is_some_and(|cluster| {
        pass.state.clusters[0].protected_at = Some(Instant::now());
        let protection = (names::PROTECT.to_owned(), "true".to_owned());
        pass.state
            .store
            .update(&cluster, |it| it.annotations.push(protection))
    })
}

/// Creates a cluster under the first one's name, once that is free.
pub async fn succeed(world: &World, spec: &ClusterSpec) {
    if !once_possible(world, |pass| pass.first(Layer::HostedCluster).is_none()).await {
        return;
    }
    sleep(world.pause(1_500)).await;
    let index = {
        let state = &mut *world.lock();
        world.happened(state, "fault: a cluster is re-created under the same name");
        let index = build::admit(world, state, spec, world.now());
        if state.store.of_cluster(0).next().is_some() {
            state.clusters[0].displaced = true;
            return;
        }
        build::raise_control_plane(world, state, index, world.now());
        index
    };
    sleep(FIRST_MACHINE_AFTER).await;
    assets::make(world, &mut world.lock(), index, world.now());
}
