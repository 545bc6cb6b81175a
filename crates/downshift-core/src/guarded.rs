//! The cloud resources behind each finalizer.

use crate::aws::{self, AwsKind};
use crate::finalizer::{self, Guard, Row};
use crate::model::{Layer, Object, Platform, Spec};
use crate::orphans::guest;
use crate::resource::{CloudId, Resource, Role};
use crate::view::View;
use crate::{azure, orphans};

/// What releasing this finalizer could leak. Where that cannot be worked out, the answer is one
/// unverifiable resource, never an empty list.
pub fn guarded_by(view: &View, object: &Object, row: &Row) -> Vec<Resource> {
    let cluster = view.cluster;
    let unverifiable = |what: &str| {
        let ids = match &object.spec {
            Spec::Provider { cloud_ids } if !cloud_ids.is_empty() => cloud_ids.clone(),
            Spec::KubeVirt {
                provider_id: Some(id),
                ..
            } => vec![id.clone()],
            _ => vec![format!(
                "{what} of {} {}/{}",
                object.kind, object.namespace, object.name
            )],
        };
        ids.into_iter()
            .map(|id| (CloudId::opaque(&id), Role::Unverifiable))
            .collect()
    };
    let in_azure = |parts: Option<Vec<(azure::ArmId, Role)>>, what| match parts {
        Some(parts) => parts
            .into_iter()
            .map(|(id, role)| (id.into(), role))
            .collect(),
        None => unverifiable(what),
    };
    let instances = || {
        let search = aws::search(cluster, AwsKind::TaggedInstances)
            .filter(|_| orphans::is_really_deleting(view));
        search.map(|id| (id.into(), Role::InstanceSearch))
    };
    let parts: Vec<(CloudId, Role)> = match (row.guard, &object.spec) {
        (Guard::Ordering | Guard::Theirs | Guard::Infrastructure, _) => Vec::new(),
        (Guard::Unverifiable(what), _) => unverifiable(what),
        (Guard::AzureMachine, Spec::AzureMachine(spec)) => {
            let owner = object
                .owner("Machine")
                .and_then(|name| view.find(Layer::Machine, name));
            azure::machine_resources(cluster, object, spec, owner.map(AsRef::as_ref))
                .unwrap_or_else(|| unverifiable("VM"))
        }
        (Guard::AzurePrivateLinkService, Spec::AzurePrivateLink(spec)) => {
            let service = azure::private_link_service(view, &object.name, spec);
            in_azure(
                service.map(|id| vec![(id, Role::PrivateLinkService)]),
                "private link service",
            )
        }
        (Guard::AzureMachine | Guard::AzurePrivateLinkService, _) => unverifiable("resources"),
        (Guard::AzurePrivateEndpoints, _) => {
            in_azure(azure::private_endpoints(view), "private endpoints")
        }
        (Guard::AwsInstance | Guard::AwsEndpoint | Guard::AwsEndpointService, _) => {
            aws::claimed(cluster, object, row.guard)
        }
        (Guard::KarpenterInstances, _) => instances().map_or_else(
            || unverifiable("Karpenter's instances"),
            |search| vec![search],
        ),
        (Guard::GcpEndpoint | Guard::GcpServiceAttachment, _) => private_connect(object, row.guard),
        (Guard::VirtualMachine, _) if runs_machines_here(view, object) => {
            let id = CloudId::of_virtual_machine(&object.namespace, &object.name);
            vec![(id, Role::VirtualMachine)]
        }
        (Guard::VirtualMachine, _) => unverifiable("external VirtualMachine"),
        (Guard::BootCache, _) => Vec::from_iter(boot_cache(view, object)),
        (Guard::GuestResources, _) if cluster.platform != Platform::Azure => {
            if !guest::has_a_cloud(cluster) || !view.opted_in_to_guest_cleanup() {
                return Vec::new();
            }
            let guests = guest::resources(view).into_iter();
            let guests = guests.filter(|_| !guest::reports_clean(object));
            // The default security group is part of the same clean-up.
            (instances().into_iter())
                .chain(guests.map(|it| (it.id, it.role)))
                .collect()
        }
        (Guard::GuestResources, _) => {
            if !view.opted_in_to_guest_cleanup() {
                return Vec::new();
            }
            let search = azure::search(cluster, Role::GuestSearch);
            in_azure(
                search.map(|id| vec![(id, Role::GuestSearch)]),
                "guest load balancers and volumes",
            )
        }
    };
    let resource = |(id, role)| Resource {
        id,
        role,
        holder: object.to_string(),
        since: object.created,
        found_through: None,
    };
    parts.into_iter().map(resource).collect()
}

/// Whether the machine's VirtualMachine is beside it in the management cluster.
fn runs_machines_here(view: &View, machine: &Object) -> bool {
    let is_here = |object: &Object| {
        matches!(
            object.spec,
            Spec::KubeVirt {
                elsewhere: false,
                ..
            }
        )
    };
    let mut clusters = view.layer(Layer::ProviderCluster).iter();
    !view.cluster.external_infrastructure && is_here(machine) && clusters.all(|it| is_here(it))
}

/// A pool's cached boot image, unless that is about to go with the control plane's namespace.
fn boot_cache(view: &View, pool: &Object) -> Option<(CloudId, Role)> {
    let Spec::NodePool {
        boot_cache: Some(cache),
        ..
    } = &pool.spec
    else {
        return None;
    };
    let (name, home) = (&cache.name, &view.namespace_name);
    let what = match &cache.elsewhere {
        Some(namespace) => {
            let namespace = if namespace.is_empty() {
                home
            } else {
                namespace
            };
            format!("DataVolume {namespace}/{name} in the infrastructure cluster")
        }
        None if view.keeps_namespace || view.is_live() => format!("DataVolume {home}/{name}"),
        None => return None,
    };
    Some((CloudId::Opaque(what), Role::Unverifiable))
}

/// One of the two sides of a GCPPrivateServiceConnect.
fn private_connect(object: &Object, side: Guard) -> Vec<(CloudId, Role)> {
    let recorded = |is_attachment: bool| match &object.spec {
        Spec::Provider { cloud_ids } => cloud_ids
            .iter()
            .find(|id| id.contains('/') == is_attachment),
        _ => None,
    };
    let of = format!("of {} {}/{}", object.kind, object.namespace, object.name);
    let id = match (side, recorded(side == Guard::GcpServiceAttachment)) {
        (Guard::GcpServiceAttachment, Some(uri)) => uri.clone(),
        (Guard::GcpServiceAttachment, None) => format!("service attachment {of}"),
        (_, Some(address)) => format!("forwarding rule, DNS and address {address} {of}"),
        (_, None) => format!("forwarding rule, DNS and address {of}"),
    };
    vec![(CloudId::opaque(&id), Role::Unverifiable)]
}

/// What all the finalizers that are still in place guard.
pub fn all_guarded(view: &View) -> Vec<Resource> {
    let mut resources = Vec::new();
    for object in view.objects() {
        let rows = object
            .finalizers
            .iter()
            .filter_map(|f| finalizer::row(&object.kind, &f.name));
        resources.extend(rows.flat_map(|row| guarded_by(view, object, row)));
    }
    resources
}

/// A search for what the cluster's objects guarded before anyone recorded them.
pub(crate) fn search(view: &View, role: Role) -> Option<Resource> {
    Some(Resource {
        id: azure::search(view.cluster, role)?.into(),
        role,
        holder: format!("HostedCluster {}", view.cluster.name.name),
        since: view.cluster.created,
        found_through: None,
    })
}
