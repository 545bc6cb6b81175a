//! Azure: what can be known of a cluster's resources without asking.

mod dns;
mod infrastructure;
mod machine;
mod observe;
mod private_link;
mod roles;
pub mod scan;
pub mod sweep;

pub use dns::{domains, names_public_zone, serves, wildcards, with_zone};
pub use infrastructure::named_resources;
use jiff::Timestamp;
pub use private_link::{base_domain_dns, is_own_service_name, link_domain, private_dns};
pub use roles::{Grant, INGRESS, Use, ingress_assignments, role_assignment};

use super::guarded::{described, of_cluster};
use super::{Facts, Rules, Teardown};
pub use crate::catalog::azure::{
    ArmId, AzureMachineSpec, AzureSite, BadArmId, DerivedGroups, PrivateLinkSpec, types,
};
use crate::catalog::azure::{NSG_GROUP, VNET_GROUP};
use crate::cloud::Owner;
use crate::finalizer::Controller::{ControlPlaneOperator, Operator, Provider};
use crate::finalizer::Guard::{Ordering, Resources};
use crate::finalizer::{Claims, Row, entry};
use crate::ledger::Record;
use crate::model::{Identity, Layer, Object, ProviderSpec};
use crate::resource::{CloudId, Resource, ResourceType, Role};
use crate::text::count;
use crate::view::View;
use crate::warning::{Warning, WarningCode};

#[rustfmt::skip]
const FINALIZERS: &[Row] = &[
    entry("HostedControlPlane", "hypershift.openshift.io/azure-pls-endpoint-cleanup", ControlPlaneOperator, Resources(endpoints), 0).of_private_link(),
    entry("AzureMachine", "azuremachine.infrastructure.cluster.x-k8s.io", Provider, Resources(machine), 0),
    entry("AzureCluster", "azurecluster.infrastructure.cluster.x-k8s.io", Provider, Ordering, 0),
    entry("AzurePrivateLinkService", "hypershift.openshift.io/azure-private-link-service", ControlPlaneOperator, Resources(endpoints), 0).of_private_link(),
    entry("AzurePrivateLinkService", "hypershift.openshift.io/azure-pls-cleanup", Operator, Resources(service), 1).of_private_link(),
];

fn site_of(cluster: &Identity) -> Option<&AzureSite> {
    cluster.location.azure.as_ref()
}

/// The id of a resource in the cluster's own group.
fn in_home(cluster: &Identity, kind: &str, name: &str) -> Option<ArmId> {
    site_of(cluster)?.group.resource(kind, name).ok()
}

pub(super) struct Azure;

impl Rules for Azure {
    fn facts(&self) -> &Facts {
        &Facts {
            finalizers: FINALIZERS,
            credentials_flag: Some("--azure-creds"),
            destroyed_by: ("downshift", " --azure-creds FILE --dns-zone-rg-name GROUP"),
            ..Facts::PLAIN
        }
    }

    fn token_needs_guest(&self, cluster: &Identity) -> bool {
        self.credential_store(cluster).is_none()
    }

    fn credential_store(&self, cluster: &Identity) -> Option<&'static str> {
        site_of(cluster)?.managed_identity.then_some("Key Vault")
    }

    fn warnings(&self, view: &View, provider_is_failing: bool) -> Vec<Option<Warning>> {
        vec![failing_machines(view).filter(|_| provider_is_failing)]
    }

    fn guest_advice(&self, view: &View) -> Option<String> {
        Some(String::from(match view.opted_in_to_guest_cleanup() {
            true => {
                "Given --azure-creds, downshift unstick deletes the load balancers; it deletes the \
                 volumes only with --delete-guest-data"
            }
            false => "They go with the resource group, if that is deleted",
        }))
    }

    fn guest_makes(&self, _: &Identity) -> Vec<String> {
        Vec::new()
    }

    fn guest_searches(&self, cluster: &Identity) -> Vec<Resource> {
        let search = search_entry(cluster, Role::GUEST_SEARCH).into_iter();
        search.chain(wildcards(cluster, None)).collect()
    }

    fn stray_search(&self, cluster: &Identity) -> Option<Resource> {
        // Not in the cluster's group, whose absence would answer it.
        let anywhere =
            ArmId::group(site_of(cluster)?.group.subscription(), "downshift-any").ok()?;
        let id = anywhere.resource("downshift/strayVolumes", &cluster.infra_id);
        Some(of_cluster(cluster, id.ok()?, Role::STRAY_SEARCH))
    }

    fn guest_claims(&self, view: &View, control_plane: &Object) -> Claims {
        let search = search(view.cluster, Role::GUEST_SEARCH).map(|id| [(id, Role::GUEST_SEARCH)]);
        claims(search, control_plane, "guest load balancers and volumes")
    }

    fn observe(&self, record: &mut Record, view: &View, can_ask_cloud: bool, now: Timestamp) {
        observe::observe(record, view, can_ask_cloud, now);
    }

    fn take_word_of(&self, record: &mut Record, object: &Object) {
        observe::take_word_of(record, object);
    }

    fn home(&self, cluster: &Identity) -> Option<Resource> {
        let group = site_of(cluster)?.group.clone();
        Some(infrastructure::part(cluster, group, Role::DERIVED_GROUP))
    }

    fn infrastructure(&self, owner: &Owner, choices: &Teardown) -> Vec<Resource> {
        infrastructure::infrastructure(owner, choices)
    }

    fn stray_machines(&self, cluster: &Identity, infrastructure: &[Resource]) -> Option<Resource> {
        let group_stays = infrastructure.iter().any(|it| it.role == Role::NAMED);
        search_entry(cluster, Role::MACHINE_SEARCH).filter(|_| group_stays)
    }

    fn contents_of(&self, cluster: &Identity, group: &CloudId) -> Vec<Resource> {
        infrastructure::contents_of_home(cluster, group)
    }

    fn type_of(&self, cluster: &Identity, resource: &Resource) -> &'static ResourceType {
        let group = resource.id.azure().filter(|id| id.is_group());
        match group.and_then(|id| Some((id, DerivedGroups::of(cluster)?))) {
            Some((id, derived)) if *id == derived.vnet => &VNET_GROUP,
            Some((id, derived)) if *id == derived.nsg => &NSG_GROUP,
            _ => resource.kind(),
        }
    }

    fn may_use(&self, other: &Identity, maker: &Identity, resource: &Resource) -> bool {
        let grant = resource.id.azure().and_then(|id| Grant::of(maker, id));
        grant
            .zip(site_of(other))
            .is_some_and(|(grant, site)| grant.use_by(site) != Use::No)
    }

    fn maker_of(&self, sweep: &Identity, group: &CloudId, resource: &Resource) -> Option<Identity> {
        let role = resource
            .id
            .azure()
            .filter(|_| resource.role == Role::ROLE_ASSIGNMENT)?;
        let name = group.name().to_lowercase();
        let named = |infra_id: &str| Identity {
            infra_id: infra_id.to_owned(),
            ..sweep.clone()
        };
        sweep::Group::infra_ids(&name)
            .map(named)
            .find(|it| Grant::of(it, role).is_some())
    }
}

/// The `parts`, or if they cannot be told a description.
fn claims<Id: Into<CloudId>>(
    parts: Option<impl IntoIterator<Item = (Id, Role)>>,
    object: &Object,
    what: &str,
) -> Claims {
    match parts {
        Some(parts) => Vec::from_iter(parts.into_iter().map(|(id, role)| (id.into(), role))),
        None => described(object, what),
    }
}

fn machine(view: &View, object: &Object) -> Claims {
    let Some(ProviderSpec::AzureMachine(spec)) = object.provider_spec() else {
        return described(object, "resources");
    };
    let owner = view.owner_of(object, "Machine", Layer::Machine);
    let parts = machine::machine_resources(view.cluster, object, spec, owner.map(AsRef::as_ref));
    claims(parts, object, "VM")
}

/// Private endpoints, private DNS zones and their links.
fn endpoints(view: &View, object: &Object) -> Claims {
    let parts = private_link::private_endpoints(view);
    claims(parts, object, "private endpoints")
}

fn service(view: &View, object: &Object) -> Claims {
    let Some(ProviderSpec::AzurePrivateLink(spec)) = object.provider_spec() else {
        return described(object, "resources");
    };
    let service = private_link::private_link_service(view, &object.name, spec);
    let parts = service.map(|id| [(id, Role::PRIVATE_LINK_SERVICE)]);
    claims(parts, object, "private link service")
}

fn failing_machines(view: &View) -> Option<Warning> {
    let machines = view.layer(Layer::ProviderMachine);
    let is_managed = site_of(view.cluster)?.managed_identity;
    let first = machines.first();
    let first = first.filter(|_| is_managed && view.operator_in_charge())?;
    let detail = format!(
        "Ten minutes into their deletion the operator lets {} go without asking Azure",
        count(machines.len(), "failing AzureMachine")
    );
    let next_step = "Run downshift unstick before then, which records their resources";
    let warning = Warning::new(WarningCode::MachinesMayLeak, first, detail, next_step);
    Some(warning.with_ids(machines))
}

/// The id of a search of the cluster's group. It lies inside the group, so the group's absence
/// answers it.
fn search(cluster: &Identity, role: Role) -> Option<ArmId> {
    let kind = match role {
        Role::GUEST_SEARCH => "downshift/guestResources",
        _ => types::MACHINE_SEARCH,
    };
    in_home(cluster, kind, &cluster.infra_id)
}

/// A search for what the cluster's objects guarded before anyone recorded them.
pub(crate) fn search_entry(cluster: &Identity, role: Role) -> Option<Resource> {
    Some(of_cluster(cluster, search(cluster, role)?, role))
}

/// A volume that was seen on one of the cluster's VMs. It is one of the guest search's results, so
/// it holds up no machine.
pub fn attached_volume(cluster: &Identity, disk: ArmId) -> Option<Resource> {
    Some(Resource {
        id: disk.into(),
        role: Role::ATTACHED_VOLUME,
        holder: format!("HostedControlPlane {}", cluster.name.name),
        since: cluster.created,
        found_through: Some(search(cluster, Role::GUEST_SEARCH)?.into()),
    })
}
