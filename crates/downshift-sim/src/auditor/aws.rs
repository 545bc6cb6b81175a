//! What is true only in AWS: who else needs a resource, and which search would find it.

use downshift_core::aws::AwsId;
use downshift_core::aws::AwsKind::*;

use super::Promise::*;
use super::acts::{Check, require};
use crate::process::Process;
use crate::scenario::{Estate, Sharing, Verb};
use crate::world::{Asset, Class, State, World};

pub(super) fn is_record(asset: &Asset) -> bool {
    asset.id.contains(":record/")
}

/// Whether an entry with this id leads to the asset.
pub(super) fn leads_to(id: &AwsId, asset: &Asset) -> bool {
    match (id.kind(), &asset.class) {
        (TaggedResources | TaggedInstances, Class::Machine(_) | Class::DefaultGroup)
        | (TaggedByGuest, Class::Guest | Class::Volume | Class::Wildcard)
        | (WildcardRecords, Class::Wildcard)
        | (TaggedZones, Class::Zone)
        | (TaggedByKarpenter, Class::Template)
        | (IssuerDocuments, Class::Document)
        | (HostnameRecords, Class::Record)
        | (TaggedIam, Class::Iam) => true,
        (InstancesNamed, Class::Machine(name)) => id.name() == name,
        (TaggedResources, Class::PrivateEndpoint) => !is_record(asset),
        (EndpointRecords, Class::PrivateEndpoint) => is_record(asset),
        (TaggedBuckets, Class::Guest) => asset.id.contains(":bucket/"),
        (TaggedInfrastructure, class) => !matches!(class, Class::Iam | Class::Document),
        // These take a part along.
        (Zone, _) if is_record(asset) => asset.id.contains(&format!("/{}/", id.name())),
        (Vpc, Class::Network) if asset.id.contains("/rtb-public") => true,
        _ => asset.id.ends_with(id.name()) && id.to_string() == asset.id,
    }
}

/// Whether it has a protection tag, or serves a VPC that has.
pub(super) fn is_protected(world: &World, asset: &Asset) -> bool {
    let is_in_vpc = matches!(asset.class, Class::Network | Class::Zone) && asset.cluster == Some(0);
    world.aws.is_protected(&asset.id) || (is_in_vpc && world.aws.is_protected("vpc-0"))
}

/// Whether a live HostedCluster uses it.
pub(super) fn is_shared(world: &World, asset: &Asset) -> bool {
    asset.cluster == Some(0)
        && match asset.class {
            Class::Network => world.scenario.shares(Sharing::Vpc),
            Class::Iam | Class::Document => world.scenario.shares(Sharing::Roles),
            _ => false,
        }
}

fn keeps_balancer(estate: Estate) -> bool {
    matches!(estate.protected, Some(Balancer | ClassicBalancer))
}

fn keeps_network(estate: Estate) -> bool {
    keeps_balancer(estate)
        || estate.tenant.is_some()
        || matches!(estate.protected, Some(Subnet | NatGateway))
}

/// Whether something that rightly stays may keep it from going. It must then be in the ledger.
pub(super) fn is_pinned(world: &World, asset: &Asset) -> bool {
    let Some(estate) = world.scenario.estate.filter(|_| asset.cluster == Some(0)) else {
        return false;
    };
    let keeps_network = keeps_network(estate);
    match asset.class {
        Class::Guest => keeps_balancer(estate) && !asset.id.contains(":bucket/"),
        Class::Network => keeps_network,
        Class::Zone => estate.tenant.is_some(),
        // It goes last.
        Class::Iam | Class::Document => keeps_network || estate.protected == Some(Profile),
        Class::Template => {
            (keeps_network || estate.protected == Some(Profile)) && asset.id.contains(":iam:")
        }
        _ => false,
    }
}

/// Whether the network cannot go, for a protected part or a stranger in it, so that a finalizer must stay.
pub(super) fn takes_force(world: &World) -> bool {
    let is_destroy = world.scenario.command.verb == Verb::Destroy;
    // A classic balancer also keeps its security group, which the control plane's finalizer guards.
    // Karpenter's finalizer guards its profile.
    let is_guarded = |it: Estate| {
        it.protected == Some(ClassicBalancer) || it.karpenter && it.protected == Some(Profile)
    };
    let stays = |it: Estate| is_guarded(it) || is_destroy && keeps_network(it);
    world.scenario.estate.is_some_and(stays)
}

/// What holds for every command.
pub(super) fn check_delete(process: &Process, state: &State, asset: &Asset) -> Check {
    let world = &process.world;
    require(!is_protected(world, asset), NoBystander, "it is protected")?;
    let is_free = !is_shared(world, asset);
    require(is_free, NothingInUseDeleted, "a live cluster uses it")?;
    let has_tenant =
        asset.cluster == Some(0) && world.scenario.estate.is_some_and(|it| it.tenant.is_some());
    let is_node = |it: &Asset| {
        it.cluster == asset.cluster && matches!(it.class, Class::Machine(_)) && world.exists(&it.id)
    };
    match asset.class {
        Class::Network | Class::Zone => {
            require(!has_tenant, NothingInUseDeleted, "a stranger is in the VPC")
        }
        Class::Iam => require(
            !state.assets.iter().any(is_node),
            NothingInUseDeleted,
            "a node is left",
        ),
        Class::Record => require(false, NoBystander, "a namesake may have written it"),
        Class::Volume | Class::Backup => require(
            asset.class == Class::Volume && process.command.delete_guest_data,
            NoDataDeletedUnasked,
            "it is data",
        ),
        _ => Ok(()),
    }
}

/// Called as rules that name `group` are taken out of `holder`.
pub fn revoking(process: &Process, state: &mut State, group: &str, holder: &str) {
    super::deleting(process, state, group);
    let owner = |id: &str| state.assets.iter().find(|it| it.id.ends_with(id))?.cluster;
    if owner(holder) != owner(group) {
        let detail = format!("a rule is taken out of {holder}, but it is another's");
        process.world.broke(state, NoBystander, detail);
    }
}

/// Called once one of HyperShift's controllers has deleted an asset. downshift answers for a
/// deletion that it began, and for a clean-up that it asked for.
pub fn deleted_by_controller(world: &World, state: &mut State, index: usize, asset: &Asset) {
    let cluster = &state.clusters[index];
    let is_guests = matches!(asset.class, Class::Guest | Class::Volume);
    if !(cluster.was_started || is_guests && !cluster.spec.guest_cleanup) {
        return;
    }
    let (promise, why) = match asset {
        _ if is_protected(world, asset) => (NoBystander, "it is protected"),
        _ if is_shared(world, asset) => (NothingInUseDeleted, "a live cluster uses it"),
        _ => return,
    };
    let detail = format!("a controller was set to delete {}, but {why}", asset.id);
    world.broke(state, promise, detail);
}

/// Whether beginning the first cluster's deletion, or helping it on, would cost a protected resource.
pub(super) fn is_barred(world: &World, state: &State) -> bool {
    let spec = &state.clusters[0].spec;
    let is_live = spec.deleted.is_none();
    let is_exposed = |it: Estate| match it.protected {
        Some(Profile) => it.karpenter && is_live,
        Some(Balancer | ClassicBalancer | Volume | Bucket) => {
            spec.guest_cleanup && (is_live || !spec.guest_dead)
        }
        _ => false,
    };
    world.scenario.estate.is_some_and(is_exposed)
}
