//! The checks on each write to an object, to the ledger and to the cloud.

use downshift_core::finalizer::{DESTROY, HYPERSHIFT};
use downshift_core::ledger::Record;
use downshift_core::model::{Layer, Object, names};
use downshift_core::plan::Change;
use tokio::time::Instant;

use super::Promise::{self, *};
use super::{
    aws, covers, has_layer, has_namesake, has_twin, index_of, is_due, is_in_ledger, is_withheld,
    is_within, remains, short, user_of_role,
};
use crate::process::Process;
use crate::scenario::{Sharing, Verb};
use crate::world::controllers::finalizers::*;
use crate::world::{Asset, Class, KARPENTERS_NODE, State, THIRD_PARTY, cluster_of};

pub(super) type Check = Result<(), (Promise, String)>;

const WORKERS: [Layer; 4] = [
    Layer::MachineDeployment,
    Layer::MachineSet,
    Layer::Machine,
    Layer::ProviderMachine,
];

pub(super) fn require(holds: bool, promise: Promise, why: &str) -> Check {
    holds.then_some(()).ok_or_else(|| (promise, why.to_owned()))
}

/// The cluster, if downshift may touch it at all.
fn target(
    process: &Process,
    state: &State,
    index: Option<usize>,
) -> Result<usize, (Promise, String)> {
    let destroys = process.world.scenario.command.verb == Verb::Destroy;
    let is_meant =
        |index: &usize| state.clusters[*index].spec.deleted.is_some() || (*index == 0 && destroys);
    let index = index
        .filter(is_meant)
        .ok_or((NoBystander, "it is another's".to_owned()))?;
    require(
        !is_withheld(process, state, index),
        NoBystander,
        "its cluster is to be left alone",
    )?;
    require(
        state.clusters[index].recorded,
        AlwaysResumable,
        "the ledger has no record of its cluster",
    )?;
    Ok(index)
}

/// Called with the object as it is just before the change.
pub fn writing(process: &Process, state: &mut State, object: &Object, change: &Change) {
    if let Err((promise, why)) = check_write(process, state, object, change) {
        process
            .world
            .broke(state, promise, format!("{change:?} on {object}, but {why}"));
    }
    let has_machines = cluster_of(object).is_some_and(|it| has_layer(state, it, Layer::Machine));
    state.count(match change {
        Change::Release(_) => "action: a finalizer is released",
        Change::LiftGate(_) => "action: a gate is lifted",
        Change::FinalizeNamespace(..) => "action: a namespace is finalized",
        Change::Delete if object.layer() == Layer::Namespace && has_machines => {
            "action: a namespace is deleted beside its machines' releases"
        }
        Change::Delete | Change::DeleteNow => "action: an object is deleted",
        _ => "action: an object is edited",
    });
    if let (Change::Delete, Layer::HostedCluster, Some(index)) =
        (change, object.layer(), cluster_of(object))
    {
        state.clusters[index].was_started |= !object.is_deleting();
    }
    if let (Change::Annotate(pairs), Some(index)) = (change, cluster_of(object)) {
        state.clusters[index].opted_in |= pairs
            .iter()
            .any(|(key, _)| *key == names::CLEANUP_CLOUD_RESOURCES);
    }
}

fn check_write(process: &Process, state: &State, object: &Object, change: &Change) -> Check {
    let index = target(process, state, cluster_of(object))?;
    let command = process.command;
    let is_clear_of = |layers: &[Layer]| {
        let is_clear = !layers.iter().any(|layer| has_layer(state, index, *layer));
        require(is_clear, NothingStranded, "what hangs on it is still there")
    };
    match (change, object.layer()) {
        (Change::Delete, Layer::HostedCluster) => require(
            command.verb == Verb::Destroy,
            NoBystander,
            "only destroy starts a deletion",
        ),
        (Change::Delete, Layer::ControlPlane) => is_clear_of(&WORKERS),
        (Change::Delete, Layer::Namespace)
            if command.force && needs_no_controller(process, state, index) =>
        {
            Ok(())
        }
        (Change::Delete, Layer::Namespace) => {
            is_clear_of(&WORKERS).and(is_clear_of(&[Layer::CapiCluster, Layer::ControlPlane]))
        }
        (Change::FinalizeNamespace(..), _) => {
            let is_empty = state.store.objects.within(&object.name).len() == 1;
            require(is_empty, NothingStranded, "it is not empty")
        }
        (Change::LiftGate(_), _) => {
            let twinned = has_twin(state, index, process.world.scenario.clusters.len());
            require(
                !twinned,
                NoBystander,
                "the provider would delete what a twin uses",
            )
        }
        (Change::RemoveAnnotation(key), _) if key.ends_with(THIRD_PARTY) => require(
            command.force,
            NoBystander,
            "a third party's hook takes --force",
        ),
        (Change::Release(release), layer) => {
            let finalizer = release.finalizer();
            require(
                finalizer != THIRD_PARTY || command.force,
                NoBystander,
                "it takes --force",
            )?;
            let lends_issuer =
                process.world.scenario.shares(Sharing::Roles) || has_twin(state, index, usize::MAX);
            match layer {
                // The documents stay, so the machines lose nothing.
                Layer::HostedCluster if finalizer == OIDC && lends_issuer => Ok(()),
                Layer::HostedCluster if finalizer == OIDC => is_clear_of(&WORKERS),
                Layer::HostedCluster => is_clear_of(&WORKERS).and(is_clear_of(&[
                    Layer::NodePool,
                    Layer::CapiCluster,
                    Layer::ControlPlane,
                    Layer::Namespace,
                ])),
                Layer::NodePool | Layer::Deployment => is_clear_of(&WORKERS),
                Layer::CapiCluster => {
                    is_clear_of(&WORKERS).and(is_clear_of(&[Layer::ControlPlane]))
                }
                Layer::MachineDeployment => is_clear_of(&[Layer::MachineSet]),
                Layer::MachineSet => is_clear_of(&[Layer::Machine]),
                Layer::Machine => {
                    let own = state
                        .store
                        .objects
                        .layer(&object.namespace, Layer::ProviderMachine);
                    require(
                        own.iter().all(|it| it.name != object.name),
                        NothingStranded,
                        "its AzureMachine is still there",
                    )
                }
                _ => Ok(()),
            }?;
            let guarded = remains(&process.world, state, index)
                .filter(|it| guards(state, object, finalizer, it));
            match guarded.into_iter().find(|it| {
                let may_stay = it.class == Class::Volume
                    || (it.class == Class::Document && lends_issuer)
                    || aws::is_pinned(&process.world, it);
                !((command.force || may_stay) && is_in_ledger(state, it))
            }) {
                Some(asset) => Err((NoSilentLeak, format!("{} is still there", short(asset)))),
                None => Ok(()),
            }
        }
        _ => Ok(()),
    }
}

/// Whether nothing that usually goes before the namespace is a third party's to let go, or guards
/// what is still in the cloud.
fn needs_no_controller(process: &Process, state: &State, index: usize) -> bool {
    let above = [Layer::CapiCluster, Layer::ControlPlane, Layer::PrivateLink];
    let goes_first = |it: Layer| WORKERS.contains(&it) || above.contains(&it);
    let mut objects = (state.store.of_cluster(index)).filter(|it| goes_first(it.layer()));
    objects.all(|object| {
        let is_idle = |finalizer: &str| {
            finalizer != THIRD_PARTY
                && !remains(&process.world, state, index)
                    .any(|asset| guards(state, object, finalizer, asset))
        };
        object.finalizers.iter().all(|it| is_idle(&it.name))
            && !(object.annotations.iter()).any(|(key, _)| key.ends_with(THIRD_PARTY))
    })
}

fn asks_for_cleanup(state: &State, control_plane: &Object) -> bool {
    let mut objects = state
        .store
        .objects
        .all()
        .filter(|it| cluster_of(it) == cluster_of(control_plane));
    objects.any(|it| it.annotation(names::CLEANUP_CLOUD_RESOURCES).is_some())
}

fn guards(state: &State, object: &Object, finalizer: &str, asset: &Asset) -> bool {
    match &asset.class {
        Class::Machine(name) => {
            ([AZURE_MACHINE, AWS_MACHINE].contains(&finalizer) && *name == object.name)
                || (finalizer == KARPENTER && name == KARPENTERS_NODE)
        }
        Class::Template => finalizer == KARPENTER,
        Class::Document => finalizer == OIDC,
        // No one machine can take it along, so the ledger alone answers for it.
        Class::AvailabilitySet
        | Class::Wildcard
        | Class::Backup
        | Class::Role
        | Class::DefaultGroup
        | Class::Record => false,
        Class::Guest | Class::Volume => {
            finalizer == HYPERSHIFT
                && object.layer() == Layer::ControlPlane
                && asks_for_cleanup(state, object)
        }
        Class::PrivateEndpoint => [ENDPOINT, ENDPOINT_CLEANUP, AWS_ENDPOINT].contains(&finalizer),
        Class::PrivateLinkService => [LINK_SERVICE, AWS_SERVICE].contains(&finalizer),
        Class::Named | Class::Group | Class::Network | Class::Zone | Class::Iam => {
            finalizer == DESTROY
        }
    }
}

/// Called just after a record has been written, or removed.
pub fn recorded(process: &Process, state: &mut State, old: Option<&Record>, new: Option<&Record>) {
    let world = &process.world;
    if process.command.verb == Verb::Sweep {
        return;
    }
    let Some(index) = new
        .or(old)
        .and_then(|record| index_of(state, &record.cluster))
    else {
        return;
    };
    if !state.clusters[index].recorded && !has_layer(state, index, Layer::HostedCluster) {
        write_off_unguarded(state, index);
    }
    let cluster = &mut state.clusters[index];
    cluster.recorded = true;
    cluster.link_is_nameless |=
        cluster.spec.private && new.is_some_and(|it| it.cluster.cluster_id.is_empty());
    cluster.recorded_destroy |= new.is_some_and(|record| record.destroy.is_some());
    if new.is_some_and(|record| record.held) {
        cluster.recorded_hold.get_or_insert_with(Instant::now);
    }

    let was_dropped =
        |asset: &&Asset| old.is_some_and(|old| covers(old, asset)) && !is_in_ledger(state, asset);
    let mut assets = state
        .assets
        .iter()
        .filter(|it| it.cluster == Some(index))
        .filter(was_dropped);
    let lost = assets.find(|it| {
        !it.untraceable
            && is_due(world, state, it)
            && world.exists(&it.id)
            && !is_guarded(state, index, it)
    });
    if let Some(asset) = lost {
        let detail = format!(
            "the ledger no longer leads to {}, which is still there",
            short(asset)
        );
        world.broke(state, NoSilentLeak, detail);
    }
}

fn is_guarded(state: &State, index: usize, asset: &Asset) -> bool {
    state.store.of_cluster(index).any(|object| {
        let is_for_set =
            asset.class == Class::AvailabilitySet && object.has_finalizer(AZURE_MACHINE);
        is_for_set
            || object
                .finalizers
                .iter()
                .any(|it| guards(state, object, &it.name, asset))
    })
}

/// With the HostedCluster gone before the first record, only a finalizer can still tell of a resource.
fn write_off_unguarded(state: &mut State, index: usize) {
    for at in 0..state.assets.len() {
        let asset = &state.assets[at];
        let is_derivable = asset.class.is_infrastructure();
        let is_told = !state.clusters[index].displaced && is_guarded(state, index, asset);
        if asset.cluster == Some(index) && !is_derivable && !is_told {
            state.assets[at].untraceable = true;
        }
    }
}

/// Called as a DELETE reaches its cloud, whatever then becomes of it.
pub fn deleting(process: &Process, state: &mut State, id: &str) {
    let world = &process.world;
    let mut in_aws = state.assets.iter().filter(|_| world.scenario.on_aws);
    let checked = match in_aws.find(|it| it.id == id) {
        Some(asset) if world.exists(id) => aws::check_delete(process, state, asset),
        None if world.scenario.on_aws => require(false, NoBystander, "only AWS removes it"),
        _ => Ok(()),
    };
    let checked = checked.and_then(|()| match process.command.verb {
        Verb::Sweep => super::sweeps::check_delete(process, state, id),
        _ => check_delete(process, state, id),
    });
    if let Err((promise, why)) = checked {
        let name = id.rsplit('/').next().unwrap_or_default();
        process
            .world
            .broke(state, promise, format!("DELETE on {name}, but {why}"));
    }
}

fn check_delete(process: &Process, state: &State, id: &str) -> Check {
    let world = &process.world;
    for asset in state
        .assets
        .iter()
        .filter(|it| is_within(&it.id, id) && world.exists(&it.id))
    {
        let index = target(process, state, asset.cluster)?;
        let twinned = has_twin(state, index, world.scenario.clusters.len());
        require(!twinned, NoBystander, "a twin may be using it")?;
        if asset.class == Class::Guest && (!world.scenario.on_aws || id.contains(":loadbalancer/"))
        {
            let mut records = state
                .assets
                .iter()
                .filter(|it| it.class == Class::Wildcard && !it.untraceable);
            let dangles = records.any(|it| {
                it.cluster == asset.cluster && world.exists(&it.id) && !is_in_ledger(state, it)
            });
            let is_anothers = has_namesake(state, &state.clusters[index]);
            require(
                !dangles || is_anothers,
                NoSilentLeak,
                "a record points at its address",
            )?;
        }
        if asset.id == id {
            let is_asked = match asset.class {
                Class::Volume => process.command.delete_guest_data,
                ref other => *other != Class::Backup,
            };
            require(is_asked, NoDataDeletedUnasked, "it is data")?;
            let is_free = asset.class != Class::Role || user_of_role(state).is_none();
            require(
                is_free,
                NothingInUseDeleted,
                "a live cluster has the same identity",
            )?;
            // It goes with its address, even if only the group was asked for.
            if asset.class == Class::Wildcard {
                let cluster = &state.clusters[index];
                let is_meant = cluster.opted_in || cluster.recorded_destroy;
                return require(is_meant, NoBystander, "nobody asked for it to go");
            }
            // A namesake can come to share a zone, and another run close its entry for that, while
            // the request is on its way.
            if matches!(asset.class, Class::PrivateEndpoint | Class::Zone)
                && has_namesake(state, &state.clusters[index])
                && !is_due(world, state, asset)
            {
                continue;
            }
            require(
                is_due(world, state, asset),
                NoBystander,
                "nobody asked for it to go",
            )?;
            let is_infrastructure = asset.class.is_infrastructure() || asset.class == Class::Role;
            let may = matches!(process.command.verb, Verb::Destroy | Verb::SettleLeaks);
            require(
                may || !is_infrastructure,
                NoBystander,
                "this command deletes no infrastructure",
            )?;
            require(
                is_in_ledger(state, asset),
                AlwaysResumable,
                "it is not in the ledger",
            )?;
        }
    }
    Ok(())
}
