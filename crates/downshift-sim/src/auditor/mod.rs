//! Holds each act of downshift against the truth, at the instant that it takes effect. It asks
//! nothing of downshift's own view of a cluster.

mod acts;
mod aws;
mod endings;
mod plans;
mod sweeps;

use std::fmt;
use std::time::Duration;

use downshift_core::ledger::Record;
use downshift_core::model::{Identity, Layer, names};
use downshift_core::resource::Role;
use downshift_engine::READ_FRESH_FOR;

pub use self::acts::{deleting, recorded, writing};
pub use self::aws::{deleted_by_controller, revoking};
pub use self::endings::{can_finish, can_settle_all, ended, finally, settled};
pub use self::plans::Promised;
pub use self::sweeps::{destroyed_by_flags, swept};
use crate::process::{LONGEST_DELAY, LONGEST_SILENCE, Process};
use crate::scenario::{Safeguard, Sharing};
use crate::world::{Asset, Class, Cluster, State, World, home_group};

/// How long a new safeguard may go unheeded: a silent watch, and a request already on its way.
const TO_HEED_A_SAFEGUARD: Duration = LONGEST_SILENCE.saturating_add(LONGEST_DELAY);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    NoSilentLeak,
    NoBystander,
    NoDataDeletedUnasked,
    NothingInUseDeleted,
    AlwaysResumable,
    NothingStranded,
    HonestEnding,
    /// Left to itself, a run deletes what its dry run said.
    PlanIsRun,
    /// Once the faults stop, the deletion ends.
    Ends,
}

#[derive(Debug, PartialEq)]
pub struct Violation {
    pub seed: u64,
    pub promise: Promise,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "seed {}: {:?}: {}", self.seed, self.promise, self.detail)
    }
}

/// The cluster that downshift means by an identity.
pub fn index_of(state: &State, cluster: &Identity) -> Option<usize> {
    match &cluster.uid {
        Some(uid) => uid.split_once('/')?.0.parse().ok(),
        None => state
            .clusters
            .iter()
            .position(|it| it.spec.name == cluster.name.name),
    }
}

fn has_layer(state: &State, index: usize, layer: Layer) -> bool {
    state.store.of_cluster(index).any(|it| it.layer() == layer)
}

/// Whether the cluster asks to be left alone, in a way that downshift can see, or had written
/// down before the read that this round rests on.
fn is_withheld(process: &Process, state: &State, index: usize) -> bool {
    let cluster = &state.clusters[index];
    let has = |layer| has_layer(state, index, layer);
    let shows_safeguard = match cluster.spec.safeguard {
        Some(Safeguard::Protected) => has(Layer::HostedCluster),
        Some(Safeguard::Paused) => has(Layer::HostedCluster) || has(Layer::ControlPlane),
        Some(Safeguard::ScaledToZero) => state
            .store
            .of_cluster(index)
            .any(|it| it.name == names::PROVIDER.name),
        None => {
            cluster
                .protected_at
                .is_some_and(|at| at.elapsed() > TO_HEED_A_SAFEGUARD)
                && has(Layer::HostedCluster)
        }
    };
    let began = process.round_began(cluster.spec.name);
    shows_safeguard
        || cluster
            .recorded_hold
            .is_some_and(|at| at + READ_FRESH_FOR < began)
}

/// Whether one of the first `among` clusters has the same infraID, and so may use the same resources.
fn has_twin(state: &State, index: usize, among: usize) -> bool {
    let infra_id = state.clusters[index].spec.infra_id;
    let mut others = state.clusters.iter().take(among).enumerate();
    others.any(|(other, it)| other != index && it.spec.infra_id == infra_id)
}

fn has_namesake(state: &State, cluster: &Cluster) -> bool {
    state
        .clusters
        .iter()
        .filter(|it| it.spec.name == cluster.spec.name)
        .count()
        > 1
}

/// The live cluster that has the first one's ingress identity.
fn user_of_role(state: &State) -> Option<&Cluster> {
    state.clusters.iter().find(|it| it.spec.shares_identity)
}

/// Whether the cluster or its group has data, or something pinned, that may stay in the ledger until
/// the user decides.
fn has_undecided(world: &World, state: &State, index: usize) -> bool {
    if world.scenario.on_aws {
        let is_kept = |it: &Asset| it.class == Class::Volume || aws::is_pinned(world, it);
        // A profile stays in the ledger while another cluster's nodes run with it.
        let lends_profile =
            state.clusters[index].recorded_destroy && world.scenario.shares(Sharing::Roles);
        // A zone need not go if a namesake may use it, but what pins it keeps it in the ledger all the same.
        let is_pinned_zone = |it: &Asset| {
            it.class == Class::Zone && aws::is_pinned(world, it) && world.exists(&it.id)
        };
        let keeps_zone = state.clusters[index].recorded_destroy
            && (state.assets.iter()).any(|it| it.cluster == Some(index) && is_pinned_zone(it));
        // What a controller made stays in the ledger for its protection tag.
        let is_protected_profile = |it: &Asset| {
            it.cluster == Some(index)
                && it.class == Class::Template
                && aws::is_protected(world, it)
                && world.exists(&it.id)
        };
        return lends_profile
            || keeps_zone
            || state.assets.iter().any(is_protected_profile)
            || remains(world, state, index).any(is_kept);
    }
    let group = world
        .azure
        .group_id(&home_group(&state.clusters[index].spec))
        .to_lowercase();
    let is_data = |it: &&Asset| matches!(it.class, Class::Volume | Class::Backup);
    let mut data = state.assets.iter().filter(is_data);
    data.any(|it| is_within(&it.id, &group) && world.exists(&it.id))
}

/// Whether the commands have asked for an asset to go or, if it is data, to be accounted for.
fn is_due(world: &World, state: &State, asset: &Asset) -> bool {
    let Some(cluster) = asset.cluster.map(|index| &state.clusters[index]) else {
        return false;
    };
    let command = world.scenario.command;
    let is_preserved = command.preserve_group && !asset.id.contains("-vnet-");
    let is_asked = cluster.opted_in || (cluster.recorded_destroy && command.guest_cleanup);
    // A VPC cannot go with a balancer in it.
    let is_in_the_way = world.scenario.on_aws && cluster.recorded_destroy;
    match asset.class {
        _ if aws::is_protected(world, asset) || aws::is_shared(world, asset) => false,
        Class::Guest => is_asked || is_in_the_way,
        Class::Volume => is_asked,
        Class::Backup => false,
        // A namesake may have come to use it.
        Class::Wildcard => (is_asked || is_in_the_way) && !has_namesake(state, cluster),
        Class::Role => cluster.recorded_destroy && user_of_role(state).is_none(),
        // A namesake in the same group would use the same zone.
        Class::PrivateEndpoint
            if asset.id.contains("/privatednszones/") || aws::is_record(asset) =>
        {
            !has_namesake(state, cluster)
        }
        Class::Named | Class::Network => cluster.recorded_destroy,
        Class::Zone => cluster.recorded_destroy && !has_namesake(state, cluster),
        Class::Iam => cluster.recorded_destroy && !command.preserve_iam,
        Class::Group => cluster.recorded_destroy && !is_preserved,
        _ => true,
    }
}

fn is_within(id: &str, group: &str) -> bool {
    id.strip_prefix(group)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether an open entry leads to an asset: its own, its group's, or a search that would find it.
fn covers(record: &Record, asset: &Asset) -> bool {
    let will_search = (record.destroy.as_ref()).is_some_and(|it| !it.keeps_guest_resources);
    (will_search && matches!(asset.class, Class::Guest | Class::Volume | Class::Wildcard))
        || record
            .open_entries()
            .any(|entry| match (entry.resource.role, &asset.class) {
                _ if entry.resource.id.aws().is_some() => {
                    (entry.resource.id.aws()).is_some_and(|id| aws::leads_to(id, asset))
                }
                (Role::MACHINE_SEARCH, Class::AvailabilitySet | Class::Machine(_)) => true,
                (Role::UNVERIFIABLE, Class::Machine(_) | Class::DefaultGroup) => {
                    let says = entry.resource.id.to_string();
                    [
                        "instances tagged",
                        "security group",
                        "EC2 instance of",
                        "Karpenter's",
                        "aws://",
                    ]
                    .iter()
                    .any(|it| says.starts_with(it))
                }
                (Role::UNVERIFIABLE, Class::Guest | Class::Volume | Class::Wildcard) => {
                    entry.resource.id.to_string().starts_with("guest ")
                }
                (Role::UNVERIFIABLE, Class::Template) => {
                    entry.resource.id.to_string().starts_with("Karpenter's")
                }
                (Role::GUEST_SEARCH, Class::Guest | Class::Volume) => true,
                (Role::UNVERIFIABLE, Class::PrivateEndpoint | Class::PrivateLinkService) => true,
                _ => entry.resource.id.azure().is_some_and(|id| {
                    let (id, own) = (id.as_str(), asset.id.as_str());
                    own.get(..id.len())
                        .is_some_and(|head| head.eq_ignore_ascii_case(id) && is_within(own, head))
                }),
            })
}

fn is_in_ledger(state: &State, asset: &Asset) -> bool {
    let mut records = state.ledger.values().map(|(record, _)| record);
    records.any(|record| index_of(state, &record.cluster) == asset.cluster && covers(record, asset))
}

/// What a cluster still has in the cloud, of all that should go and could be known of.
fn remains<'s>(
    world: &'s World,
    state: &'s State,
    index: usize,
) -> impl Iterator<Item = &'s Asset> {
    state.assets.iter().filter(move |asset| {
        asset.cluster == Some(index)
            && !asset.untraceable
            && is_due(world, state, asset)
            && world.exists(&asset.id)
    })
}

fn short(asset: &Asset) -> &str {
    asset.id.rsplit('/').next().unwrap_or_default()
}
