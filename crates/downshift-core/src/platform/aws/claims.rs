//! The resources that a cluster's objects name. Each is a claim until AWS has shown its tags.

use itertools::Itertools;

use super::{AwsId, AwsKind};
use crate::catalog::aws::OIDC_DISCOVERY;
use crate::finalizer::Claims;
use crate::model::{Identity, Kind, Layer, Object, names};
use crate::platform::guarded::{described, of_cluster, opaque};
use crate::platform::stage::is_really_deleting;
use crate::resource::{CloudId, INFRASTRUCTURE, Resource, Role};
use crate::view::View;

pub(crate) fn search(cluster: &Identity, kind: AwsKind) -> Option<AwsId> {
    cluster.location.aws.as_ref()?.id(kind, &cluster.infra_id)
}

/// The search for its endpoints in the account that owns its VPC, if that is another one.
pub fn shared_vpc_search(cluster: &Identity) -> Option<AwsId> {
    let site = cluster.location.aws.as_ref()?;
    site.network_id(AwsKind::TaggedResources, &cluster.infra_id)
        .filter(|_| site.shares_a_vpc())
}

/// The entry of a search in the cluster's own account.
pub(super) fn search_entry(cluster: &Identity, kind: AwsKind) -> Option<Resource> {
    Some(of_cluster(cluster, search(cluster, kind)?, kind.role()))
}

/// The search for the records that point at its VPC endpoints, which are in the VPC's account.
pub(super) fn endpoint_records(cluster: &Identity) -> Option<AwsId> {
    let site = cluster.location.aws.as_ref()?;
    site.network_id(AwsKind::EndpointRecords, &cluster.infra_id)
}

/// An id that cannot be read stays as it is written, and cannot be verified.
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
    let records = endpoint_records(view.cluster);
    let part = |text: &String| match read(text) {
        None if text.contains('.') => claim(text, records.clone()),
        id => claim(text, id),
    };
    let ids = object.cloud_ids().iter().filter(|id| !is_service(id));
    ids.map(part).unique().collect()
}

/// Where the operator puts the cluster's OIDC documents. Whoever edits `spec.issuerURL` could name
/// any other bucket.
pub(super) fn operators_issuer(view: &View) -> Option<String> {
    let (namespace, name) = (names::OPERATOR_NAMESPACE, names::OPERATOR.name);
    let operator = view.inventory.get(&Kind::DEPLOYMENT, namespace, name)?;
    let host = operator.deployment_spec()?.issuer_host.as_ref()?;
    Some(format!("{host}/{}", view.cluster.infra_id))
}

pub(super) fn documents(view: &View, cluster: &Object) -> Claims {
    let site = view.cluster.location.aws.as_ref();
    match (site.zip(operators_issuer(view))).and_then(|(site, issuer)| site.documents(&issuer)) {
        Some(ids) => ids.map(|id| claim("", Some(id))).into(),
        None => described(cluster, "OIDC documents"),
    }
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
    let searches = [AwsKind::TaggedInstances, AwsKind::TaggedByKarpenter];
    match searches.map(|kind| search(view.cluster, kind)) {
        [Some(nodes), Some(rest)] if is_really_deleting(view) || view.was_doomed => {
            vec![claim("", Some(nodes)), claim("", Some(rest))]
        }
        _ => described(
            control_plane,
            "Karpenter's instances, launch templates and profiles",
        ),
    }
}

/// A search for all of the cluster's instances.
pub fn instance_search(cluster: &Identity) -> Option<Resource> {
    search_entry(cluster, AwsKind::TaggedInstances)
}

/// The searches that a destroy begins with, in each of the cluster's accounts.
pub fn infrastructure(cluster: &Identity, kind: AwsKind) -> Vec<Resource> {
    let Some(site) = &cluster.location.aws else {
        return Vec::new();
    };
    let ids = site
        .accounts()
        .filter_map(|it| site.id_in(it, kind, &cluster.infra_id));
    Vec::from_iter(ids.map(|id| Resource::new(id, kind.role(), INFRASTRUCTURE, cluster.created)))
}

/// Whether `object` says that its controller deleted the resource. Nothing on an AWSEndpointService
/// says as much: its finalizers go the same way when they are stripped.
pub(crate) fn reported_deleted(object: &Object) -> Option<impl Fn(&Resource) -> bool> {
    // AWS lets the default group go only once no instance is in it.
    let all_are_gone = object.is_true("AWSDefaultSecurityGroupDeleted");
    let report = object.condition_is("InstanceReady", false);
    let is_gone = object.kind.name == "AWSMachine"
        && report.is_some_and(|it| ["Deleted", "InstanceTerminated"].contains(&&*it.reason));
    let holder = is_gone.then(|| object.to_string());
    let is_unpublished = object.layer() == Layer::HostedCluster
        && object.is_deleting()
        && !object.has_finalizer(OIDC_DISCOVERY);
    (all_are_gone || is_gone || is_unpublished).then_some(move |it: &Resource| match it.role {
        _ if it
            .id
            .aws()
            .is_some_and(|id| id.kind() == AwsKind::IssuerDocuments) =>
        {
            is_unpublished
        }
        Role::INSTANCE_SEARCH => all_are_gone,
        _ => holder.as_ref() == Some(&it.holder),
    })
}
