//! The resources that a cluster's objects name. Each is a claim until AWS has shown its tags.

use super::{AwsId, AwsKind, AwsSite};
use crate::finalizer::Claims;
use crate::model::{Identity, Object};
use crate::platform::guarded::described;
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
        None => (CloudId::opaque(text), Role::UNVERIFIABLE),
    }
}

pub(super) fn instance(view: &View, machine: &Object) -> Claims {
    let id = |kind, name: &str| view.cluster.location.aws.as_ref()?.id(kind, name);
    let read = |text: &str| {
        id(
            AwsKind::Instance,
            text.strip_prefix("aws://")?.rsplit('/').next()?,
        )
    };
    // The provider writes the id only after the launch, and until then finds the instance by name.
    match (
        machine.cloud_ids(),
        id(AwsKind::InstancesNamed, &machine.name),
    ) {
        ([], None) => described(machine, "EC2 instance"),
        ([], by_name) => vec![claim("", by_name)],
        (ids, by_name) => {
            // The id can be edited, and without the HostedCluster no search by tag makes up for that.
            let by_name = by_name
                .filter(|_| view.is_gone())
                .map(|id| claim("", Some(id)));
            ids.iter()
                .map(|text| claim(text, read(text)))
                .chain(by_name)
                .collect()
        }
    }
}

fn is_service(id: &&String) -> bool {
    id.contains("vpce-svc-")
}

/// A VPC endpoint, its security group and its DNS records.
pub(super) fn endpoint(view: &View, object: &Object) -> Claims {
    let site = view.cluster.location.aws.as_ref();
    let read = |text: &str| {
        let kinds = [AwsKind::VpcEndpoint, AwsKind::SecurityGroup];
        kinds
            .into_iter()
            .find_map(|kind| site?.network_id(kind, text))
    };
    let ids = object.cloud_ids().iter().filter(|id| !is_service(id));
    let mut parts = Vec::from_iter(ids.map(|text| claim(text, read(text))));
    parts.extend(
        site.map(|site| dns_questions(site, &parts))
            .unwrap_or_default(),
    );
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

/// A resource that the HostedCluster alone leads to.
pub(super) fn of_cluster(cluster: &Identity, id: impl Into<CloudId>, role: Role) -> Resource {
    Resource::new(
        id,
        role,
        format!("HostedCluster {}", cluster.name.name),
        cluster.created,
    )
}

/// A search for all of the cluster's instances.
pub fn instance_search(cluster: &Identity) -> Option<Resource> {
    let id = search(cluster, AwsKind::TaggedInstances)?;
    Some(of_cluster(cluster, id, Role::INSTANCE_SEARCH))
}

/// The records that a private cluster's AWSEndpointServices name, for when none was seen.
pub(super) fn unseen_records(cluster: &Identity) -> Option<Resource> {
    let what = format!(
        "DNS records in the private zone {}.hypershift.local",
        cluster.name.name
    );
    let is_private = cluster.location.aws.as_ref()?.private;
    is_private.then(|| of_cluster(cluster, CloudId::Opaque(what), Role::UNVERIFIABLE))
}

/// Whether `object` says that its controller deleted the resource. Nothing on an AWSEndpointService
/// says as much: its finalizers go the same way when they are stripped.
pub(crate) fn reported_deleted(object: &Object, resource: &Resource) -> bool {
    // AWS lets the default group go only once no instance is in it.
    if resource.role == Role::INSTANCE_SEARCH {
        return object
            .condition_is("AWSDefaultSecurityGroupDeleted", true)
            .is_some();
    }
    let report = object.condition_is("InstanceReady", false);
    object.kind.name == "AWSMachine"
        && resource.holder == object.to_string()
        && report.is_some_and(|it| ["Deleted", "InstanceTerminated"].contains(&&*it.reason))
}
