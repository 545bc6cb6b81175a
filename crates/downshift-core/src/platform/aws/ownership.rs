//! Whose a resource is, by what AWS shows of it.

use super::attributes::CLUSTER_TAG_PREFIX;
use super::{Attributes, AwsId, AwsKind, cluster_tag};
use crate::cloud::{Owner, Sighting};
use crate::model::Identity;
use crate::resource::{CloudId, Resource};

/// Whether a search is for this resource, which has the cluster's tag.
pub fn is_wanted(
    cluster: &Identity,
    search: &AwsId,
    kind: AwsKind,
    attributes: &Attributes,
) -> bool {
    use AwsKind::*;
    match (search.kind(), kind) {
        (InstancesNamed, Instance) => attributes.tag("Name") == Some(search.name()),
        (TaggedInstances | TaggedResources, Instance) => true,
        (TaggedInstances, SecurityGroup) => attributes.group_purpose(cluster) == "default-sg",
        (TaggedResources, SecurityGroup) => attributes.is_operators_group(cluster),
        (TaggedResources, VpcEndpoint) => attributes.is_operators_endpoint(),
        _ => false,
    }
}

fn refuse(why: impl Into<String>) -> Result<(), Box<Sighting>> {
    Err(Box::new(Sighting::Refused(why.into())))
}

fn keep(why: impl Into<String>) -> Result<(), Box<Sighting>> {
    Err(Box::new(Sighting::Kept(why.into())))
}

/// The part of the proof that the resource itself gives.
pub fn prove(
    owner: &Owner,
    resource: &Resource,
    attributes: &Attributes,
) -> Result<(), Box<Sighting>> {
    let cluster = owner.cluster();
    let place = cluster.location.aws.as_ref().zip(resource.id.aws());
    let Some((site, id)) = place.filter(|(site, id)| {
        id.account().is_none_or(|account| {
            id.region() == site.region
                && [&*site.account, &*site.network_account].contains(&account)
        })
    }) else {
        return refuse("it is outside the cluster's account and region");
    };
    let ours = cluster_tag(cluster);
    if attributes.tag(&ours) != Some("owned") {
        return refuse(format!("it is not tagged {ours}=owned"));
    }
    if let Some(vpc) = attributes.foreign_vpc(cluster) {
        let why = format!("it is in {vpc}, which is not the cluster's VPC");
        // With only the tag to link them it is a namesake's. If an object names it, it may be a leak.
        let search = resource.found_through.as_ref().and_then(CloudId::aws);
        return match search.map(AwsId::kind) {
            Some(AwsKind::TaggedResources | AwsKind::TaggedInstances) => keep(why),
            _ => refuse(why),
        };
    }
    if let Some(tag) = crate::protection::tag_on(|key| attributes.tag(key)) {
        return refuse(format!("it is tagged {tag}"));
    }
    let is_another_user = |(key, value): &&(String, String)| {
        // The operator adds the management cluster's tag to every service.
        let is_expected = id.kind() == AwsKind::EndpointService && value == "owned";
        key.starts_with(CLUSTER_TAG_PREFIX) && *key != ours && !is_expected
    };
    if let Some((key, value)) = attributes.tags.iter().find(is_another_user) {
        return refuse(format!("it is also tagged {key}={value}"));
    }
    match id.kind() {
        AwsKind::Instance => prove_instance(owner, attributes),
        AwsKind::VpcEndpoint if !attributes.is_operators_endpoint() => {
            refuse("it lacks control-plane-operator's tag AWSEndpointService")
        }
        AwsKind::SecurityGroup if !attributes.is_operators_group(cluster) => refuse(format!(
            "control-plane-operator makes no group named {}",
            attributes.group_name
        )),
        // The operator makes this group once, so another of the name is a successor's.
        AwsKind::SecurityGroup if attributes.group_purpose(cluster) == "default-sg" => {
            match site.default_group.as_ref().filter(|own| *own != id.name()) {
                Some(own) => refuse(format!("the cluster's own default group was {own}")),
                None => Ok(()),
            }
        }
        _ => Ok(()),
    }
}

fn prove_instance(owner: &Owner, attributes: &Attributes) -> Result<(), Box<Sighting>> {
    let cluster = owner.cluster();
    let name = attributes.tag("Name").unwrap_or_default();
    if name == format!("{}-bastion", cluster.infra_id) {
        return keep("it is a bastion, which `hypershift destroy bastion aws` removes");
    }
    if name.ends_with(&format!("{}-http-proxy", cluster.infra_id)) {
        let why = "it is the proxy that `create infra` made, which `hypershift destroy infra aws` removes";
        return keep(why);
    }
    if !attributes.is_node(cluster) {
        return refuse("neither Cluster API nor Karpenter launched it");
    }
    match attributes.data_volume() {
        Some(volume) if !owner.consent().guest_data => refuse(format!(
            "volume {volume} was attached to it later and would go with it; turn off that volume's DeleteOnTermination, or pass --delete-guest-data"
        )),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests;
