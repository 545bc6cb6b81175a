//! The cloud resources behind each finalizer.

use crate::azure;
use crate::finalizer::{self, Guard, Row};
use crate::model::{Layer, Object, Platform, Spec};
use crate::resource::{CloudId, Resource, Role};
use crate::view::View;

/// What releasing this finalizer could leak. Where that cannot be worked out, the answer is one
/// unverifiable resource, never an empty list.
pub fn guarded_by(view: &View, object: &Object, row: &Row) -> Vec<Resource> {
    let cluster = view.cluster;
    let unverifiable = |what: &str| {
        let ids = match &object.spec {
            Spec::Provider { cloud_ids } if !cloud_ids.is_empty() => cloud_ids.clone(),
            _ => vec![format!(
                "{what} of {} {}/{}",
                object.kind, object.namespace, object.name
            )],
        };
        ids.into_iter()
            .map(|id| (CloudId::Opaque(id), Role::Unverifiable))
            .collect()
    };
    let in_azure = |parts: Option<Vec<(azure::ArmId, Role)>>, what| match parts {
        Some(parts) => parts
            .into_iter()
            .map(|(id, role)| (id.into(), role))
            .collect(),
        None => unverifiable(what),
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
            let service = azure::private_link_service(cluster, &object.name, spec);
            in_azure(
                service.map(|id| vec![(id, Role::PrivateLinkService)]),
                "private link service",
            )
        }
        (Guard::AzureMachine | Guard::AzurePrivateLinkService, _) => unverifiable("resources"),
        (Guard::AzurePrivateEndpoints, _) => {
            in_azure(azure::private_endpoints(cluster), "private endpoints")
        }
        (Guard::GuestResources, _) => {
            let has_cloud = !matches!(cluster.platform, Platform::None | Platform::Agent);
            if !has_cloud || !view.opted_in_to_guest_cleanup() {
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

/// A search for machines whose objects went before anyone recorded them.
pub(crate) fn machine_search(view: &View) -> Option<Resource> {
    Some(Resource {
        id: azure::search(view.cluster, Role::MachineSearch)?.into(),
        role: Role::MachineSearch,
        holder: format!("HostedCluster {}", view.cluster.name.name),
        since: view.cluster.created,
        found_through: None,
    })
}
