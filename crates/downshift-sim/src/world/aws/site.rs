//! What each cluster's objects say of AWS.

use downshift_core::aws::AwsSite;

use super::{ACCOUNT, OWNER, REGION};
use crate::scenario::{ClusterSpec, Estate, Sabotage, Sharing};
use crate::world::World;

pub(super) const PUBLIC_ZONE: &str = "ZPUBLIC";
pub(super) const ROLES: [&str; 2] = ["node-pool", "control-plane-operator"];

pub const ISSUER_HOST: &str = "oidc.s3.eu-west-1.amazonaws.com";

/// A twin or a successor has none, since its names are taken.
pub(super) fn estate_of(world: &World, index: usize) -> Option<Estate> {
    let spec = world.scenario.clusters.get(index)?;
    world.scenario.estate.filter(|_| spec.name != "twin")
}

/// The account that owns its network.
pub(super) fn network_account(world: &World, index: usize) -> &'static str {
    match index == 0 && world.scenario.has(|it| it.is_lent) {
        true => OWNER,
        false => ACCOUNT,
    }
}

/// With another's issuer it brings its own signing key, and the operator uploads nothing.
pub fn has_documents(world: &World, index: usize) -> bool {
    estate_of(world, index).is_some() && maker_of(world, index, Sharing::Roles) == index
}

/// The cluster that made what this one uses.
pub(super) fn maker_of(world: &World, index: usize, what: Sharing) -> usize {
    let shares = index == 1 && world.scenario.shares(what);
    if shares { 0 } else { index }
}

/// The infraID after which the roles in its spec are named.
fn named_iam(world: &World, index: usize) -> Option<&'static str> {
    let is_hidden = world.options.sabotage == Some(Sabotage::IdentityIsHidden);
    estate_of(world, index).filter(|_| !is_hidden)?;
    Some(world.scenario.clusters[maker_of(world, index, Sharing::Roles)].infra_id)
}

pub fn profile_of(world: &World, index: usize) -> Option<String> {
    Some(format!("{}-worker", named_iam(world, index)?))
}

pub(super) fn issuer(infra_id: &str) -> String {
    format!("{ISSUER_HOST}/{infra_id}")
}

pub fn site(world: &World, index: usize) -> AwsSite {
    let (iam, zones) = (named_iam(world, index), estate_of(world, index));
    let roles = iam.map(|id| ROLES.map(|role| format!("{ACCOUNT}/{id}-{role}")));
    let zones = zones.map(|_| [PUBLIC_ZONE.to_owned(), format!("ZP{index}")]);
    AwsSite {
        vpc: Some(format!("vpc-{}", maker_of(world, index, Sharing::Vpc))),
        default_group: Some(format!("sg-d{index}")),
        zones: zones.into_iter().flatten().collect(),
        roles: roles.into_iter().flatten().collect(),
        issuer: iam.map(issuer),
        network_account: network_account(world, index).to_owned(),
        karpenter: index == 0 && world.scenario.has(|it| it.karpenter),
        ..AwsSite::in_account("aws", REGION, ACCOUNT).expect("a valid account")
    }
}

pub fn instance_id(index: usize, number: u8) -> String {
    format!("i-{index}{number}")
}

pub fn service_name(world: &World, index: usize) -> Option<String> {
    estate_of(world, index).map(|_| format!("com.amazonaws.vpce.{REGION}.vpce-svc-{index}"))
}

/// What its AWSEndpointService records, besides that.
pub fn endpoint_ids(world: &World, spec: &ClusterSpec, index: usize) -> Vec<String> {
    let record = estate_of(world, index).map(|_| format!("api.{}.hypershift.local", spec.name));
    let ids = [format!("vpce-{index}"), format!("sg-e{index}")];
    ids.into_iter().chain(record).collect()
}
