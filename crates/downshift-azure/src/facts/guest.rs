//! Reads the tags that a guest's controllers put on what they make.

use downshift_core::azure::{ArmId, types};
use downshift_core::model::Identity;

use super::has_any_provider_tag;
use crate::ArmResource;

pub const CSI_TAG: &str = "k8s-azure-created-by";
pub const SERVICE_TAG: &str = "k8s-azure-service";
pub const SERVICE_CLUSTER_TAG: &str = "k8s-azure-cluster-name";
const OLD_SERVICE_TAG: &str = "service";
const OLD_SERVICE_CLUSTER_TAG: &str = "kubernetes-cluster-name";
const CLUSTER_TAG: &str = "kubernetes.io_cluster";
/// The disk driver's snapshots have it. A backup tool's own have only the tags of their disk.
const SNAPSHOT_SOURCE_TAG: &str = "source_volume_id";
const SNAPSHOT_NAME_TAG: &str = "kubernetes.io-created-for-snapshot-name";
const BACKUP_WORDS: [&str; 4] = ["velero", "backup", "kasten", "k10-"];
const ROUTER: &str = "openshift-ingress/router-default";

/// Whose a resource is.
#[derive(Debug, PartialEq, Eq)]
pub enum GuestTags {
    Ours,
    /// Some guest's, and it does not say whose. The storage drivers never do.
    Anonymous,
    /// An address of this guest's whose Service tag was removed, which is how a user keeps one.
    TakenOver,
    None,
}

/// The Services that an address was made for.
fn services(found: &ArmResource) -> Option<&str> {
    // Anyone may tag something `service`.
    let old = || {
        found
            .tag(OLD_SERVICE_CLUSTER_TAG)
            .and(found.tag(OLD_SERVICE_TAG))
    };
    found
        .tag(SERVICE_TAG)
        .or_else(old)
        .filter(|it| !it.is_empty())
}

pub fn serves_router(found: &ArmResource) -> bool {
    services(found).is_some_and(|all| all.split(',').any(|it| it.trim() == ROUTER))
}

pub fn guest_tags(cluster: &Identity, found: &ArmResource) -> GuestTags {
    let is_address = found.id.is_a(types::PUBLIC_IP);
    let may_be_guests = is_address || is_storage(&found.id) || found.id.is_a(types::LOAD_BALANCER);
    if !may_be_guests || has_any_provider_tag(found) {
        return GuestTags::None;
    }
    let infra_id = &cluster.infra_id;
    let owned =
        |separator| found.tag(&format!("{CLUSTER_TAG}{separator}{infra_id}")) == Some("owned");
    let service_of = found
        .tag(SERVICE_CLUSTER_TAG)
        .or(found.tag(OLD_SERVICE_CLUSTER_TAG));
    if owned('_') || owned('.') || service_of.is_some_and(|it| it.eq_ignore_ascii_case(infra_id)) {
        return match is_address && services(found).is_none() {
            true => GuestTags::TakenOver,
            false => GuestTags::Ours,
        };
    }
    let is_cluster_tag = |key: &String| key.to_lowercase().starts_with(CLUSTER_TAG);
    let names_a_cluster = service_of.is_some() || found.tags.keys().any(is_cluster_tag);
    let maker = match is_address {
        true => services(found),
        false => found.tag(CSI_TAG),
    };
    match maker {
        Some(_) if !names_a_cluster => GuestTags::Anonymous,
        _ => GuestTags::None,
    }
}

/// The load balancers that the guest's cloud provider puts its Services on.
pub fn is_service_load_balancer(cluster: &Identity, id: &ArmId) -> bool {
    let is_named =
        |suffix| (id.name()).eq_ignore_ascii_case(&format!("{}{suffix}", cluster.infra_id));
    id.is_a(types::LOAD_BALANCER) && (is_named("") || is_named("-internal"))
}

/// The one of those that only the guest makes.
pub fn is_internal_load_balancer(cluster: &Identity, id: &ArmId) -> bool {
    is_service_load_balancer(cluster, id) && id.name().len() > cluster.infra_id.len()
}

fn is_storage(id: &ArmId) -> bool {
    let kinds = [types::DISK, types::SNAPSHOT, types::STORAGE_ACCOUNT];
    kinds.iter().any(|kind| id.is_a(kind))
}

/// Whether it is a volume, a snapshot or a storage account, other than an OS disk or a registry's.
pub fn is_data(found: &ArmResource) -> bool {
    let name = found.id.name().to_lowercase();
    let is_registry = || {
        let names_cluster = |key: &String| key.to_lowercase().starts_with(CLUSTER_TAG);
        found.id.is_a(types::STORAGE_ACCOUNT)
            && name.starts_with("imageregistry")
            && found.tags.keys().any(names_cluster)
    };
    let is_os_disk = || found.id.is_a(types::DISK) && name.ends_with("_osdisk");
    is_storage(&found.id) && (found.tag(CSI_TAG).is_some() || !(is_registry() || is_os_disk()))
}

/// Whether it is a snapshot that is, or may be, part of a backup.
pub fn is_backup(found: &ArmResource) -> bool {
    let names = found.tags.keys().map(String::as_str);
    let mut names = names
        .chain(found.tag(SNAPSHOT_NAME_TAG))
        .map(str::to_lowercase);
    found.id.is_a(types::SNAPSHOT)
        && (found.tag(SNAPSHOT_SOURCE_TAG).is_none()
            || names.any(|name| BACKUP_WORDS.iter().any(|word| name.contains(word))))
}
