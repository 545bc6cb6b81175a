//! What a test asks for.
//!
//! It writes nothing itself: each shape has its source in the module that writes it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Incident, Platform};
use crate::Release;
use crate::aws::AwsSpec;

/// How a cluster's controllers get their Azure credentials.
/// openshift/hypershift
/// `hypershift-operator/controllers/hostedcluster/internal/platform/azure/azure.go`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Identity {
    /// From a Key Vault volume, as in ARO HCP. The operator orphans such a cluster's machines.
    Managed,
    /// From a token that the guest API server mints.
    #[default]
    Workload,
}

/// A healthy, live cluster with one pool of two machines, until told otherwise.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ClusterSpec {
    pub(super) name: String,
    pub(super) infra_id: Option<String>,
    pub(crate) platform: Platform,
    release: Option<Release>,
    pub(super) operator: Option<Release>,
    pub(crate) karpenter: bool,
    pub(super) external_kubevirt: bool,
    pub(super) identity: Identity,
    pub(super) production: bool,
    pub(super) pools: usize,
    pub(super) machines: usize,
    pub(super) availability_set: bool,
    pub(super) unprovisioned_machine: bool,
    pub(super) public_ips: bool,
    pub(crate) csi_volume: bool,
    pub(super) guest_resources: bool,
    pub(crate) retained_volume: bool,
    pub(crate) private_link: bool,
    pub(crate) dns_records: bool,
    pub(super) backup: bool,
    pub(super) ingress_identity: Option<String>,
    pub(super) customer_group: Option<String>,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) annotations: BTreeMap<String, String>,
    pub(super) age: Duration,
    pub(super) deleting_for: Option<Duration>,
    pub(super) incidents: Vec<Incident>,
    pub(crate) aws: AwsSpec,
}

impl ClusterSpec {
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            pools: 1,
            machines: 2,
            ..Self::default()
        }
    }

    /// The default is the name with a random suffix, which no other scene has.
    pub fn infra_id(self, infra_id: impl Into<String>) -> Self {
        Self {
            infra_id: Some(infra_id.into()),
            ..self
        }
    }

    /// The default is Azure.
    pub fn on(self, platform: Platform) -> Self {
        let machines = if platform == Platform::None {
            0
        } else {
            self.machines
        };
        Self {
            platform,
            machines,
            ..self
        }
    }

    /// Its control plane's release. The default is 4.22, or the operator's if that is older.
    pub fn release(self, release: Release) -> Self {
        Self {
            release: Some(release),
            ..self
        }
    }

    /// The operator treats this cluster as that release would. The CRDs stay the lab's.
    pub fn operator(self, release: Release) -> Self {
        Self {
            operator: Some(release),
            ..self
        }
    }

    pub(crate) fn operator_release(&self) -> Release {
        self.operator.unwrap_or_default()
    }

    pub(crate) fn control_plane_release(&self) -> Release {
        self.release
            .unwrap_or(self.operator_release().min(Release::V4_22))
    }

    /// How long ago it was created, which is no later than it was deleted.
    pub(crate) fn lifetime(&self) -> Duration {
        self.age.max(self.deleting_for.unwrap_or_default())
    }

    /// On AWS. The CLI does so for a cluster with external-dns, and the lab also for a private estate.
    pub(crate) fn publishes_api_by_route(&self) -> bool {
        self.dns_records || self.private_link && self.aws.estate.is_some()
    }

    /// On AWS, Karpenter has launched one instance, which no object here names.
    pub fn karpenter(self) -> Self {
        Self {
            karpenter: true,
            ..self
        }
    }

    /// KubeVirt's VirtualMachines run in another cluster.
    pub fn external_kubevirt(self) -> Self {
        Self {
            external_kubevirt: true,
            ..self
        }
    }

    pub fn identity(self, identity: Identity) -> Self {
        Self { identity, ..self }
    }

    /// A highly available control plane of 78 pods, and objects of real size. It takes seconds to create.
    pub fn production(self) -> Self {
        Self {
            production: true,
            ..self
        }
    }

    pub fn pools(self, pools: usize) -> Self {
        Self { pools, ..self }
    }

    /// In each pool.
    pub fn machines(self, machines: usize) -> Self {
        Self { machines, ..self }
    }

    /// Pools have no zone, so each has an availability set.
    pub fn availability_set(self) -> Self {
        Self {
            availability_set: true,
            ..self
        }
    }

    /// The first machine has no `providerID`, although its VM, disk and NIC exist.
    pub fn machine_without_provider_id(self) -> Self {
        Self {
            unprovisioned_machine: true,
            ..self
        }
    }

    /// Every machine has a public IP.
    pub fn public_ips(self) -> Self {
        Self {
            public_ips: true,
            ..self
        }
    }

    /// A guest volume is attached to the first machine.
    pub fn csi_volume(self) -> Self {
        Self {
            csi_volume: true,
            ..self
        }
    }

    /// A Service's public IP, an unattached volume and the registry's storage account.
    pub fn guest_resources(self) -> Self {
        Self {
            guest_resources: true,
            ..self
        }
    }

    /// The guest has a volume with the `Retain` policy, so its clean-up can only time out.
    pub fn retained_volume(self) -> Self {
        Self {
            retained_volume: true,
            ..self
        }
    }

    /// Velero has taken a snapshot of a volume, and the guest has an Azure Files share that it retains.
    pub fn backup_and_file_share(self) -> Self {
        Self {
            backup: true,
            retained_volume: true,
            ..self
        }
    }

    /// Its ingress has this identity, as do the other clusters that name it. They then share the one
    /// role assignment on the DNS group, which is named after the first.
    pub fn ingress_identity(self, name: impl Into<String>) -> Self {
        Self {
            ingress_identity: Some(name.into()),
            ..self
        }
    }

    /// Opts in to the deletion of guest resources.
    pub fn cleanup_opt_in(self) -> Self {
        self.annotation(crate::names::CLEANUP_ANNOTATION, "true")
    }

    /// Topology `Private`, with an AzurePrivateLinkService, AWSEndpointService or
    /// GCPPrivateServiceConnect named `private-router`.
    pub fn private_link(self) -> Self {
        Self {
            private_link: true,
            ..self
        }
    }

    /// external-dns and ingress records in [`DNS_ZONE`](crate::DNS_ZONE), and the router's address.
    /// On AWS, host names and external-dns's records for them.
    pub fn dns_records(self) -> Self {
        Self {
            dns_records: true,
            ..self
        }
    }

    /// Everything goes in this group, beside a storage account of the customer's. Clusters may share it.
    pub fn customer_group(self, group: impl Into<String>) -> Self {
        Self {
            customer_group: Some(group.into()),
            ..self
        }
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    pub fn annotation(mut self, key: &str, value: &str) -> Self {
        self.annotations.insert(key.into(), value.into());
        self
    }

    /// How long ago its objects, resource groups and AWS resources were created.
    pub fn age(self, age: Duration) -> Self {
        Self { age, ..self }
    }

    /// Incidents strike in this order, before the HostedCluster is deleted.
    pub fn incident(mut self, incident: Incident) -> Self {
        self.incidents.push(incident);
        self
    }

    /// The HostedCluster has just been deleted, and the stand-ins have reached their first wait.
    pub fn deleting(self) -> Self {
        self.deleting_for(Duration::ZERO)
    }

    /// Like [`deleting`](Self::deleting), this long ago.
    pub fn deleting_for(self, duration: Duration) -> Self {
        Self {
            deleting_for: Some(duration),
            ..self
        }
    }
}
