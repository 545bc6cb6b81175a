//! What one entry of a list says about whose it is.
//!
//! The tags are those of kubernetes-sigs/cluster-api-provider-azure `api/v1beta1/tags.go`,
//! openshift/installer `pkg/asset/machines/azure/azuremachines.go` and `pkg/infrastructure/azure/`,
//! kubernetes-sigs/cloud-provider-azure `pkg/consts/consts.go`, and AKS's node resource groups.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;

use crate::azure::{ArmId, types};
use crate::protection;
use crate::scan::Known;

const PROVIDER: &str = "sigs.k8s.io_cluster-api-provider-azure_cluster_";
const PROVIDER_ROLE: &str = "sigs.k8s.io_cluster-api-provider-azure_role";
/// Only OpenShift writes it with a dot.
const OPENSHIFT: &str = "kubernetes.io_cluster.";
const KUBERNETES: &str = "kubernetes.io_cluster_";
const AKS_CLUSTERS: &str = "/providers/microsoft.containerservice/managedclusters/";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Type {
    Group,
    Vm,
    Nic,
    Disk,
    Set,
    Address,
    Balancer,
    Vnet,
    Nsg,
    Zone,
    Storage,
    LinkService,
    /// Such as a VM's extension. It goes with its parent.
    Nested,
    Other,
}

impl Type {
    fn of(id: &ArmId) -> Self {
        const TOP_LEVEL_SEGMENTS: usize = 8;
        let known = [
            (types::VM, Self::Vm),
            (types::NIC, Self::Nic),
            (types::DISK, Self::Disk),
            (types::AVAILABILITY_SET, Self::Set),
            (types::PUBLIC_IP, Self::Address),
            (types::LOAD_BALANCER, Self::Balancer),
            (types::VNET, Self::Vnet),
            (types::SECURITY_GROUP, Self::Nsg),
            (types::PRIVATE_ZONE, Self::Zone),
            (types::SNAPSHOT, Self::Storage),
            (types::STORAGE_ACCOUNT, Self::Storage),
            (types::PRIVATE_LINK_SERVICE, Self::LinkService),
        ];
        match known.into_iter().find(|(name, _)| id.is_a(name)) {
            _ if id.is_group() => Self::Group,
            Some((_, kind)) => kind,
            None if id.segments().count() > TOP_LEVEL_SEGMENTS => Self::Nested,
            None => Self::Other,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mark {
    None,
    /// Part of a worker that Cluster API made, for HyperShift or anyone else.
    Worker,
    /// An OpenShift cluster's own controllers made it, hosted or not.
    OpenShiftGuest,
    /// Any Kubernetes cluster's could have.
    Guest,
    /// The same, and it does not say which cluster's.
    Anonymous,
    /// Its tag has the cluster's name, and not its infraID.
    LinkService,
    Installer,
    /// Cluster API made a control plane or a network, which it never does for HyperShift.
    ClusterApi,
    Aks,
}

/// What a scan keeps of a group or a resource.
#[derive(Debug, Clone)]
pub struct Item {
    pub(super) id: ArmId,
    /// This and the next three are in lower case.
    pub(super) group: Box<str>,
    pub(super) name: Box<str>,
    /// The cluster that its mark names.
    pub(super) owner: Box<str>,
    /// For a disk, the [`short_id`] of its VM.
    pub(super) managed_by: Option<Box<str>>,
    pub(super) kind: Type,
    pub(super) mark: Mark,
    pub(super) protection: Option<&'static str>,
    pub created: Option<Timestamp>,
    pub is_data: bool,
    pub is_backup: bool,
}

/// A short key for a top-level resource among those of its type, by the text of its id.
pub fn short_id(id: &str) -> Box<str> {
    let (group, name) = (id.split('/').nth(4), id.rsplit('/').next());
    let key = format!("{}/{}", group.unwrap_or_default(), name.unwrap_or_default());
    key.to_lowercase().into()
}

/// Thins out the resources of clusters that exist, which are no leaks and may be most of a list.
#[derive(Default)]
pub struct Sieve {
    marked: HashSet<Box<str>>,
}

impl Sieve {
    /// One stays in each group, to show that the group is not a gone cluster's alone.
    pub fn keeps(&mut self, item: &Item, known: &Known) -> bool {
        let is_live = item.kind != Type::Group && item.infra_id().is_some_and(|it| known.has(it));
        !is_live || self.marked.insert(item.group.clone())
    }
}

struct Tags(Vec<(String, String)>);

impl Tags {
    fn get(&self, key: &str) -> Option<&str> {
        let (_, value) = self.0.iter().find(|it| it.0.eq_ignore_ascii_case(key))?;
        Some(value.as_str()).filter(|it| !it.is_empty())
    }

    fn owner(&self, prefix: &str) -> Option<&str> {
        let mut owned = self.0.iter().filter(|(_, value)| value == "owned");
        owned.find_map(|(key, _)| key.strip_prefix(prefix).filter(|it| !it.is_empty()))
    }

    fn of_address(&self) -> Option<(Mark, &str)> {
        let old = self.get("kubernetes-cluster-name");
        // Removing the Service's tag is how a user takes an address over.
        let service = (self.get("k8s-azure-service")).or(old.and(self.get("service")))?;
        let cluster = self.get("k8s-azure-cluster-name").or(old);
        let cluster = cluster.or(self.owner(OPENSHIFT)).or(self.owner(KUBERNETES));
        Some(match cluster {
            Some(it) if service.contains("openshift-ingress/") => (Mark::OpenShiftGuest, it),
            Some(it) => (Mark::Guest, it),
            None => (Mark::Anonymous, ""),
        })
    }

    fn mark(&self, kind: Type) -> Option<(Mark, &str)> {
        use Type::*;
        let resource_type = self.get("hypershift.openshift.io_resource-type");
        if kind == LinkService && resource_type == Some("private-link-service") {
            return Some((Mark::LinkService, self.owner(KUBERNETES)?));
        }
        // A hosted cluster's registry and ingress write this tag too, but never on these.
        if let (Group | Vm | Vnet, Some(owner)) = (kind, self.owner(OPENSHIFT)) {
            return Some((Mark::Installer, owner));
        }
        if let Some(owner) = self.owner(PROVIDER) {
            let is_control_plane = self.get(PROVIDER_ROLE) == Some("control-plane");
            return match is_control_plane || matches!(kind, Group | Vnet | Nsg | Balancer) {
                true => Some((Mark::ClusterApi, owner)),
                false => Some((Mark::Worker, owner)),
            };
        }
        match kind {
            Address => self.of_address(),
            Group => None,
            _ => (self.owner(OPENSHIFT).map(|it| (Mark::OpenShiftGuest, it)))
                .or(self.owner(KUBERNETES).map(|it| (Mark::Guest, it)))
                .or((self.get("k8s-azure-created-by")).map(|_| (Mark::Anonymous, ""))),
        }
    }
}

impl Item {
    pub fn new(id: ArmId, tags: &BTreeMap<String, String>, managed_by: Option<&str>) -> Self {
        let fold = |(key, value): (&String, &String)| (key.to_lowercase(), value.clone());
        let (tags, kind) = (Tags(tags.iter().map(fold).collect()), Type::of(&id));
        let (group, managed_by) = (id.group_name(), managed_by.map(str::to_lowercase));
        let is_aks = tags
            .0
            .iter()
            .any(|(key, _)| key.starts_with("aks-managed-"))
            || (managed_by.as_ref()).is_some_and(|it| it.contains(AKS_CLUSTERS));
        let (mark, owner) = match tags.mark(kind) {
            Some(service @ (Mark::LinkService, _)) => service,
            _ if is_aks && kind == Type::Group => (Mark::Aks, group),
            mark => mark.unwrap_or((Mark::None, "")),
        };
        let any_value = |key: &str| {
            let found = tags.0.iter().find(|it| it.0.eq_ignore_ascii_case(key));
            found.map(|(_, value)| value.as_str())
        };
        Self {
            group: group.to_lowercase().into(),
            name: id.name().to_lowercase().into(),
            owner: owner.to_lowercase().into(),
            managed_by: managed_by.map(|it| match kind {
                Type::Disk => short_id(&it),
                _ => it.into(),
            }),
            protection: protection::tag_on(any_value),
            kind,
            mark,
            created: None,
            is_data: false,
            is_backup: false,
            id,
        }
    }

    /// The infraID that its tags name.
    pub(super) fn infra_id(&self) -> Option<&str> {
        Some(&*self.owner).filter(|it| !it.is_empty() && self.mark != Mark::LinkService)
    }

    /// Whether it is a volume that no VM holds, and whose tags name no cluster.
    pub(super) fn is_loose_volume(&self) -> bool {
        (self.kind, self.mark) == (Type::Disk, Mark::Anonymous) && self.managed_by.is_none()
    }

    pub(super) fn label(&self) -> String {
        let noun = crate::resource::CloudId::from(self.id.clone()).noun();
        format!("{noun} {}", self.id.name())
    }
}
