//! The resources that a cluster's objects name. Each is a claim until AWS has shown its tags.

use super::{AwsId, AwsKind, AwsSite};
use crate::finalizer::Claims;
use crate::model::{Identity, Object};
use crate::platform::guarded::{described, of_cluster, opaque};
use crate::platform::stage::is_really_deleting;
use crate::resource::{CloudId, Resource, Role};
use crate::view::View;

pub(crate) fn search(cluster: &Identity, kind: AwsKind) -> Option<AwsId> {
    cluster.location.aws.as_ref()?.id(kind, &cluster.infra_id)
}

/// The search for its endpoints in the account that owns its VPC, if that is another one.
pub fn shared_vpc_search(cluster: &Identity) -> Option<AwsId> {
    let site = cluster.location.aws.as_ref()?;
    site.network_id(AwsKind::TaggedResources, &cluster.infra_id)
        .filter(|_| site.network_account != site.account)
}

/// For each DNS name among an endpoint's `parts`, the question whether it outlived the finalizer.
/// Unlike the name itself, that entry closes in a healthy deletion.
fn dns_questions(site: &AwsSite, parts: &[(CloudId, Role)]) -> Vec<(CloudId, Role)> {
    let witness = [Role::SECURITY_GROUP, Role::VPC_ENDPOINT]
        .into_iter()
        .find_map(|last| parts.iter().find(|(_, role)| *role == last)?.0.aws());
    let names = parts.iter().filter(|(_, role)| *role == Role::UNVERIFIABLE);
    let question = |(name, _): &(CloudId, Role)| {
        let kind = AwsKind::DnsRecord;
        let id = site.network_id(kind, &format!("{}.{name}", witness?.name()))?;
        Some((id.into(), kind.role()))
    };
    names.filter_map(question).collect()
}

/// An id that cannot be read, and a DNS name, stay as they are written and cannot be verified.
fn claim(text: &str, id: Option<AwsId>) -> (CloudId, Role) {
    match id {
        Some(id) => (id.clone().into(), id.kind().role()),
        None => opaque(text),
    }
}

pub(super) fn instance(view: &View, machine: &Object) -> Claims {
    let id = |kind, name: &str| view.cluster.location.aws.as_ref()?.id(kind, name);
    let read = |text: &str| {
        let name = text.strip_prefix("aws://")?.rsplit('/').next()?;
        id(AwsKind::Instance, name)
    };
    let ids = machine.cloud_ids();
    let mut claims = Vec::from_iter(ids.iter().map(|text| claim(text, read(text))));
    match id(AwsKind::InstancesNamed, &machine.name) {
        None if ids.is_empty() => return described(machine, "EC2 instance"),
        // The provider writes the id only after the launch, and until then finds the instance by name.
        // The id can be edited, and without the HostedCluster no search by tag makes up for that.
        Some(by_name) if ids.is_empty() || view.is_gone() => claims.push(claim("", Some(by_name))),
        _ => {}
    }
    claims
}

fn is_service(id: &&String) -> bool {
    id.contains("vpce-svc-")
}

/// A VPC endpoint, its security group and its DNS records.
pub(super) fn endpoint(view: &View, object: &Object) -> Claims {
    let site = view.cluster.location.aws.as_ref();
    let read = |text: &str| {
        let mut kinds = [AwsKind::VpcEndpoint, AwsKind::SecurityGroup].into_iter();
        kinds.find_map(|kind| site?.network_id(kind, text))
    };
    let ids = object.cloud_ids().iter().filter(|id| !is_service(id));
    let mut parts = Vec::from_iter(ids.map(|text| claim(text, read(text))));
    if let Some(site) = site {
        parts.extend(dns_questions(site, &parts));
    }
    parts
}

pub(super) fn endpoint_service(view: &View, object: &Object) -> Claims {
    let site = view.cluster.location.aws.as_ref();
    match object.cloud_ids().iter().find(is_service) {
        Some(text) => vec![claim(text, site.and_then(|it| it.service_id(text)))],
        None => described(object, "VPC endpoint service"),
    }
}

pub(super) fn all_instances(view: &View) -> Claims {
    let search = instance_search(view.cluster).filter(|_| is_really_deleting(view));
    Vec::from_iter(search.map(|it| (it.id, it.role)))
}

pub(super) fn karpenter_instances(view: &View, control_plane: &Object) -> Claims {
    match all_instances(view) {
        none if none.is_empty() => described(control_plane, "Karpenter's instances"),
        search => search,
    }
}

/// A search for all of the cluster's instances.
pub fn instance_search(cluster: &Identity) -> Option<Resource> {
    let id = search(cluster, AwsKind::TaggedInstances)?;
    Some(of_cluster(cluster, id, Role::INSTANCE_SEARCH))
}

/// The records that a private cluster's AWSEndpointServices name, for when none was seen.
pub(super) fn unseen_records(cluster: &Identity) -> Option<Resource> {
    let name = &cluster.name.name;
    let what = format!("DNS records in the private zone {name}.hypershift.local");
    let is_private = cluster.location.aws.as_ref()?.private;
    is_private.then(|| of_cluster(cluster, CloudId::Opaque(what), Role::UNVERIFIABLE))
}

/// Whether `object` says that its controller deleted the resource. Nothing on an AWSEndpointService
/// says as much: its finalizers go the same way when they are stripped.
pub(crate) fn reported_deleted(object: &Object, resource: &Resource) -> bool {
    // AWS lets the default group go only once no instance is in it.
    if resource.role == Role::INSTANCE_SEARCH {
        return object.is_true("AWSDefaultSecurityGroupDeleted");
    }
    let report = object.condition_is("InstanceReady", false);
    object.kind.name == "AWSMachine"
        && resource.holder == object.to_string()
        && report.is_some_and(|it| ["Deleted", "InstanceTerminated"].contains(&&*it.reason))
}
