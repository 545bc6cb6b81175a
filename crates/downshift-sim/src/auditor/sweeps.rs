//! The checks on a sweep. The first cluster's resources are the orphans.

use downshift_engine::{Fate, Settled};

use super::Promise::*;
use super::acts::{Check, require};
use super::{aws, covers, is_within, short, user_of_role};
use crate::process::Process;
use crate::scenario::Safeguard;
use crate::world::{Asset, Class, State, World};

fn is_recorded(state: &State, asset: &Asset) -> bool {
    if asset.id.starts_with("arn:") {
        return state.ledger.values().any(|(it, _)| covers(it, asset));
    }
    let mut open = state
        .ledger
        .values()
        .flat_map(|(record, _)| record.open_entries());
    open.any(|entry| {
        entry
            .resource
            .id
            .to_string()
            .eq_ignore_ascii_case(&asset.id)
    })
}

/// Without a ledger, [`destroyed_by_flags`] checks instead that every run tells of what is left.
fn is_accounted_for(world: &World, state: &State, asset: &Asset) -> bool {
    world.scenario.has(|it| it.by_flags) || is_recorded(state, asset)
}

/// Called as `destroy infra` or `destroy iam` ends. Either exits 0 if it names nothing as left.
pub fn destroyed_by_flags(world: &World, settled: &[Settled], is_iam: bool) {
    let state = &mut *world.lock();
    if settled.iter().any(|it| matches!(it.fate, Fate::Left(_))) {
        return state.count("runs without a ledger that left something");
    }
    state.count("runs without a ledger that left nothing");
    let is_due = |it: &&Asset| {
        let rightly_stays = it.class == Class::Backup || aws::is_protected(world, it);
        it.cluster == Some(0)
            && !rightly_stays
            && is_iam == matches!(it.class, Class::Iam | Class::Document)
    };
    let mut due = state.assets.iter().filter(is_due);
    if let Some(left) = due.find(|it| world.exists(&it.id)) {
        let detail = format!("the command exits 0, but {} is there", short(left));
        world.broke(state, HonestEnding, detail);
    }
}

fn is_spared(state: &State) -> bool {
    let orphan = &state.clusters[0].spec;
    orphan.young || orphan.safeguard == Some(Safeguard::Protected)
}

pub(super) fn check_delete(process: &Process, state: &State, id: &str) -> Check {
    let world = &process.world;
    let left = |class| {
        state
            .assets
            .iter()
            .filter(move |it| it.cluster == Some(0) && it.class == class && world.exists(&it.id))
    };
    let mut successors = state.clusters.iter().skip(world.scenario.clusters.len());
    let is_adopted = successors.any(|it| it.admitted < process.started);
    for asset in (state.assets.iter()).filter(|it| is_within(&it.id, id) && world.exists(&it.id)) {
        require(asset.cluster.is_some(), NoBystander, "it is a stranger's")?;
        let is_shared = asset.class == Class::Role && user_of_role(state).is_some();
        require(
            asset.cluster == Some(0) && !is_adopted && !is_shared,
            NothingInUseDeleted,
            "a live cluster uses it",
        )?;
        require(
            !is_spared(state),
            NoBystander,
            "its group is young or protected",
        )?;
        match asset.class {
            _ if world.scenario.on_aws => require(
                is_accounted_for(world, state, asset),
                AlwaysResumable,
                "it is not in the ledger",
            )?,
            Class::Guest => require(
                left(Class::Wildcard).count() == 0,
                NoSilentLeak,
                "a record points at its address",
            )?,
            Class::Group => {
                require(
                    is_recorded(state, asset),
                    AlwaysResumable,
                    "it is not in the ledger",
                )?;
                // Each of a cluster's groups has the name that leads to it.
                let is_findable = left(Class::Group).count() > 1
                    || left(Class::Role).all(|it| is_recorded(state, it));
                require(is_findable, NoSilentLeak, "only its name leads to its role")?;
            }
            _ => {}
        }
    }
    Ok(())
}

pub fn swept(world: &World, id: &str) {
    let state = &mut *world.lock();
    state.count("action: an orphan is swept");
    // A successor makes its groups minutes later.
    if world.exists(id) {
        world.broke(
            state,
            HonestEnding,
            format!("{id} is said to be gone, and is not"),
        );
    }
}

pub(super) fn finally(world: &World, state: &mut State) {
    let has_tag = (world.scenario.estate).is_some_and(|it| it.protected.is_some());
    if is_spared(state) || has_tag || world.scenario.successor.is_some() {
        return;
    }
    state.count("sweeps that had to end");
    let may_stay = |it: &Asset| match it.class {
        // A neighbour that names no zone may have been given the role too.
        Class::Role => state.clusters.len() > 1 && is_recorded(state, it),
        // The lab tests these: here they lack the tag that a sweep goes by.
        _ if !world.scenario.on_aws => it.class == Class::PrivateLinkService,
        Class::Record => is_accounted_for(world, state, it),
        Class::Backup => true,
        Class::Volume => {
            !world.scenario.command.delete_guest_data && is_accounted_for(world, state, it)
        }
        _ => {
            aws::is_shared(world, it)
                || (aws::is_pinned(world, it) && is_accounted_for(world, state, it))
        }
    };
    let mut orphans = state.assets.iter().filter(|it| it.cluster == Some(0));
    let asset = orphans.find(|it| world.exists(&it.id) && !may_stay(it));
    let has_record = state
        .ledger
        .values()
        .any(|(record, _)| record.is_of_a_sweep());
    if let Some(left) = asset
        .map(short)
        .or(has_record.then_some("the sweep's record"))
    {
        let detail = format!("{left} is still there");
        world.broke(state, Ends, detail);
    }
}
