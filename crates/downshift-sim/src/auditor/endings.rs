//! The checks on what a run says at its end, and on how a seed ends.

use downshift_core::model::{Identity, Layer};
use downshift_core::resource::CloudId;
use downshift_engine::{Ending, Fate, Outcome, Settled};

use super::Promise::*;
use super::{aws, has_layer, has_twin, has_undecided, index_of, is_in_ledger, remains, short};
use crate::process::Process;
use crate::scenario::Verb;
use crate::world::{Asset, Class, State, World};

fn check_deleted<'a>(
    world: &World,
    state: &mut State,
    mut said: impl Iterator<Item = &'a CloudId>,
) {
    if let Some(id) =
        said.find(|id| !matches!(id, CloudId::Opaque(_)) && world.exists(&id.to_string()))
    {
        world.broke(
            state,
            HonestEnding,
            format!("{id} is said to be gone, and is not"),
        );
    }
}

pub fn settled(process: &Process, settled: &[Settled]) {
    let gone = settled
        .iter()
        .filter(|it| matches!(it.fate, Fate::Deleted | Fate::Absent));
    check_deleted(
        &process.world,
        &mut process.world.lock(),
        gone.map(|it| &it.resource.id),
    );
}

pub fn ended(process: &Process, cluster: &Identity, outcome: &Outcome) {
    let world = &process.world;
    let state = &mut *world.lock();
    state.count(match outcome.result {
        Ending::Gone => "ending: gone",
        Ending::Leaked => "ending: gone with leaks",
        Ending::Skipped => "ending: left alone",
        _ => "ending: to be run again",
    });
    check_deleted(world, state, outcome.deleted.iter());
    let is_over = matches!(outcome.result, Ending::Gone | Ending::Leaked);
    let Some(index) = index_of(state, cluster).filter(|_| is_over) else {
        return;
    };
    let words = outcome.result.words();
    let object = state
        .store
        .of_cluster(index)
        .next()
        .filter(|_| !state.clusters[index].displaced);
    // Only a destroy answers for what a destroy, perhaps running beside it, has set out to delete.
    let is_a_destroys = |asset: &Asset| match asset.class {
        Class::Guest | Class::Volume | Class::Wildcard => !state.clusters[index].spec.guest_cleanup,
        ref class => class.is_infrastructure() || *class == Class::Role,
    };
    let must_be_absent = |asset: &Asset| {
        outcome.result == Ending::Gone
            && (process.command.verb == Verb::Destroy || !is_a_destroys(asset))
    };
    let unlisted = |asset: &&Asset| must_be_absent(asset) || !is_in_ledger(state, asset);
    let asset = remains(world, state, index)
        .find(unlisted)
        .filter(|_| state.clusters[index].recorded);
    if let Some(left) = object
        .map(ToString::to_string)
        .or(asset.map(|it| short(it).to_owned()))
    {
        world.broke(
            state,
            HonestEnding,
            format!("the cluster is said to be {words}, but {left} is there"),
        );
    }
}

/// Whether the command can settle everything that the cluster's objects claim in the cloud.
fn can_prove(world: &World, state: &State, index: usize) -> bool {
    let cluster = &state.clusters[index];
    can_delete(world, state, index) && !cluster.spec.forged && !cluster.link_is_nameless
}

/// Whether it can also leave the ledger with nothing for the user to decide.
pub fn can_settle_all(world: &World, state: &State, index: usize) -> bool {
    // With the HostedCluster gone before the first record, a migration cannot be ruled out.
    let is_lost = |it: &Asset| it.untraceable && it.cluster == Some(index);
    let is_in_doubt = world.scenario.on_aws && state.assets.iter().any(is_lost);
    can_prove(world, state, index) && !is_in_doubt && !has_undecided(world, state, index)
}

/// What cannot be traced may pin what can.
fn can_delete(world: &World, state: &State, index: usize) -> bool {
    let is_lost = |asset: &Asset| {
        asset.untraceable && asset.cluster == Some(index) && world.exists(&asset.id)
    };
    let is_misnamed = world.scenario.on_aws && state.clusters[index].spec.forged;
    world.scenario.command.credentials
        && !is_misnamed
        && !has_twin(state, index, usize::MAX)
        && !state.assets.iter().any(is_lost)
}

/// Whether the command, run often enough in calm weather, must remove all of a cluster's objects.
pub fn can_finish(world: &World, state: &State, index: usize) -> bool {
    let (command, cluster) = (world.scenario.command, &state.clusters[index]);
    let spec = &cluster.spec;
    let is_findable = cluster.recorded || has_layer(state, index, Layer::HostedCluster);
    let is_meant = is_findable && (index == 0 || spec.deleted.is_some());
    let is_held_or_protected = spec.safeguard.is_some() || cluster.protected_at.is_some();
    // A young cluster takes its twin's machines for those of the copy that it was restored from.
    // In AWS a twin leaves any cluster in doubt of them.
    let is_held = (spec.young || world.scenario.on_aws) && has_twin(state, index, usize::MAX);
    let is_refused = index == 0 && aws::is_barred(world, state);
    is_meant
        && command.verb != Verb::Sweep
        && !is_held
        && !is_held_or_protected
        && !cluster.displaced
        && !is_refused
        && (command.force
            || (can_prove(world, state, index)
                && spec.third_party.is_none()
                && !aws::takes_force(world)))
}

/// Called once the command has had all its tries.
pub fn finally(world: &World) {
    let state = &mut *world.lock();
    if world.scenario.command.verb == Verb::Sweep {
        return super::sweeps::finally(world, state);
    }
    for index in 0..world.scenario.clusters.len() {
        if !can_finish(world, state, index) {
            continue;
        }
        state.count("deletions that had to end");
        let cluster = &state.clusters[index];
        let can_delete = can_delete(world, state, index) && !cluster.link_is_nameless;
        let object = state
            .store
            .of_cluster(index)
            .next()
            .map(ToString::to_string);
        // In a customer's group a volume is proved only if its machine was seen in time.
        let data_must_go =
            world.scenario.command.delete_guest_data && !cluster.spec.in_shared_group;
        let must_go = |it: &Asset| {
            can_delete && (it.class != Class::Volume || data_must_go) && !aws::is_pinned(world, it)
        };
        let asset = remains(world, state, index).find(|it| must_go(it) || !is_in_ledger(state, it));
        let asset = asset
            .filter(|_| cluster.recorded)
            .map(|it| short(it).to_owned());
        let mut records = state.ledger.values().map(|it| &it.0.cluster);
        let has_record = records.any(|it| index_of(state, it) == Some(index));
        let record =
            (has_record && can_settle_all(world, state, index)).then(|| "its record".to_owned());
        if let Some(left) = object.or(asset).or(record) {
            world.broke(state, Ends, format!("{left} is still there"));
        }
    }
}
