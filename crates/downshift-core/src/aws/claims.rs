//! The resources that a cluster's objects name. Each is a claim until AWS has shown its tags.

use super::{AwsId, AwsKind, AwsSite};
use crate::finalizer::Guard;
use crate::model::{Identity, Object, Spec};
use crate::resource::{CloudId, Resource, Role};

pub(crate) fn search(cluster: &Identity, kind: AwsKind) -> Option<AwsId> {
    cluster.aws.as_ref()?.id(kind, &cluster.infra_id)
}

/// The search for its endpoints in the account that owns its VPC, if that is another one.
pub fn shared_vpc_search(cluster: &Identity) -> Option<AwsId> {
    let site = cluster.aws.as_ref()?;
    site.network_id(AwsKind::TaggedResources, &cluster.infra_id)
        .filter(|_| site.network_account != site.account)
}

/// For each DNS name among an endpoint's `parts`, the question whether it outlived the finalizer.
/// Unlike the name itself, that entry closes in a healthy deletion.
fn dns_questions(site: &AwsSite, parts: &[(CloudId, Role)]) -> Vec<(CloudId, Role)> {
    let witness = [Role::SecurityGroup, Role::VpcEndpoint]
        .into_iter()
        .find_map(|last| parts.iter().find(|(_, role)| *role == last)?.0.aws());
    let names = parts.iter().filter(|(_, role)| *role == Role::Unverifiable);
    let question = |(name, _): &(CloudId, Role)| {
        let kind = AwsKind::DnsRecord;
        let id = site.network_id(kind, &format!("{}.{name}", witness?.name()))?;
        Some((id.into(), kind.role()))
    };
    names.filter_map(question).collect()
}

/// What a finalizer of an AWSMachine or an AWSEndpointService guards. An id that cannot be read,
/// and a DNS name, stay as they are written and cannot be verified.
pub(crate) fn claimed(cluster: &Identity, object: &Object, guard: Guard) -> Vec<(CloudId, Role)> {
    let recorded = match &object.spec {
        Spec::Provider { cloud_ids } => cloud_ids.as_slice(),
        _ => &[],
    };
    let site = cluster.aws.as_ref();
    let part = |text: &str, id: Option<AwsId>| match id {
        Some(id) => (id.clone().into(), id.kind().role()),
        None => (CloudId::opaque(text), Role::Unverifiable),
    };
    // The provider writes the id only after the launch, and until then finds the instance by name.
    if guard == Guard::AwsInstance && recorded.is_empty() {
        let id = site.and_then(|site| site.id(AwsKind::InstancesNamed, &object.name));
        let what = format!(
            "EC2 instance of {} {}/{}",
            object.kind, object.namespace, object.name
        );
        return vec![part(&what, id)];
    }
    if guard == Guard::AwsEndpointService && !recorded.iter().any(|id| id.contains("vpce-svc-")) {
        let what = format!(
            "VPC endpoint service of {} {}/{}",
            object.kind, object.namespace, object.name
        );
        return vec![part(&what, None)];
    }
    let is_guarded = |text: &&String| {
        guard == Guard::AwsInstance
            || text.contains("vpce-svc-") == (guard == Guard::AwsEndpointService)
    };
    let read = |text: &str| match guard {
        Guard::AwsInstance => site?.id(
            AwsKind::Instance,
            text.strip_prefix("aws://")?.rsplit('/').next()?,
        ),
        Guard::AwsEndpointService => site?.service_id(text),
        _ => [AwsKind::VpcEndpoint, AwsKind::SecurityGroup]
            .into_iter()
            .find_map(|kind| site?.network_id(kind, text)),
    };
    let guarded = recorded.iter().filter(is_guarded);
    let mut parts: Vec<_> = guarded.map(|text| part(text, read(text))).collect();
    if let Some(site) = site {
        parts.extend(dns_questions(site, &parts));
    }
    parts
}

/// The records that a private cluster's AWSEndpointServices name, for when none was seen.
pub(crate) fn unseen_records(cluster: &Identity) -> Option<Resource> {
    let name = &cluster.name.name;
    cluster.aws.as_ref()?.private.then(|| Resource {
        id: CloudId::Opaque(format!(
            "DNS records in the private zone {name}.hypershift.local"
        )),
        role: Role::Unverifiable,
        holder: format!("HostedCluster {name}"),
        since: cluster.created,
        found_through: None,
    })
}

/// Whether `object` says that its controller deleted the resource. Nothing on an AWSEndpointService
/// says as much: its finalizers go the same way when they are stripped.
pub(crate) fn reported_deleted(object: &Object, resource: &Resource) -> bool {
    // AWS lets the default group go only once no instance is in it.
    if resource.role == Role::InstanceSearch {
        return object
            .condition_is("AWSDefaultSecurityGroupDeleted", true)
            .is_some();
    }
    let report = object.condition_is("InstanceReady", false);
    object.kind.name == "AWSMachine"
        && resource.holder == object.to_string()
        && report.is_some_and(|it| ["Deleted", "InstanceTerminated"].contains(&&*it.reason))
}
