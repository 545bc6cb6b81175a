//! What a guest's own controllers make in Azure.

use downshift_emulator::{Record, Resource};

use super::Purpose;
use super::resources::Seeder;

const SNAPSHOTS: &str = "Microsoft.Compute/snapshots";

/// The metadata by which an ingress marks its record: openshift/cluster-ingress-operator
/// `pkg/dns/azure/dns.go`.
pub(crate) fn wildcard(zone: &str, name: &str, infra_id: &str, address: &str) -> Resource {
    Resource::record(zone, &format!("*.apps.{name}"), Record::A(address))
        .tag(format!("kubernetes.io_cluster.{infra_id}"), "owned")
}

/// No tag names the cluster or the reclaim policy: kubernetes-sigs/azuredisk-csi-driver
/// `pkg/azuredisk/azure_managedDiskController.go` and `pkg/azureconstants/azure_constants.go`.
fn as_volume(resource: Resource, volume: &str, claim: &str) -> Resource {
    resource
        .tag("k8s-azure-created-by", "kubernetes-azure-dd")
        .tag("kubernetes.io-created-for-pv-name", volume)
        .tag("kubernetes.io-created-for-pvc-name", claim)
        .tag("kubernetes.io-created-for-pvc-namespace", "default")
}

impl Seeder<'_> {
    pub fn guest(&mut self) {
        let spec = &self.layout.spec;
        if spec.guest_resources || spec.dns_records {
            self.router();
        }
        if spec.guest_resources {
            self.volume(Purpose::Guest, "unattached");
            self.registry();
        }
        if spec.retained_volume && !spec.csi_volume {
            self.volume(Purpose::Retained, "retained");
        }
        if spec.backup {
            self.backup();
            self.file_share();
        }
    }

    pub fn attached_volume(&mut self) -> String {
        match self.layout.spec.retained_volume {
            true => self.volume(Purpose::Retained, "retained"),
            false => self.volume(Purpose::Guest, "attached"),
        }
    }

    fn volume_name(&self, claim: &str) -> String {
        format!(
            "pvc-{}",
            uuid::Uuid::new_v5(&self.layout.cluster_id, claim.as_bytes())
        )
    }

    fn volume(&mut self, purpose: Purpose, claim: &str) -> String {
        let name = self.volume_name(claim);
        let disk = Resource::disk(&self.layout.main_group, &name);
        self.add(purpose, as_volume(disk, &name, claim))
    }

    /// It has its disk's tags and Velero's, with `-` for `/`: vmware-tanzu/velero-plugin-for-microsoft-azure
    /// `velero-plugin-for-microsoft-azure/volume_snapshotter.go`.
    fn backup(&mut self) {
        let volume = self.volume_name("retained");
        let name = format!("{volume}-{}", self.layout.cluster_id);
        let snapshot = Resource::generic(&self.layout.main_group, SNAPSHOTS, &name);
        let snapshot = as_volume(snapshot, &volume, "retained").tag("velero.io-backup", "nightly");
        self.add(Purpose::Backup, snapshot);
    }

    /// `EnsureStorageAccount` in kubernetes-sigs/cloud-provider-azure
    /// `pkg/provider/storage/azure_storageaccount.go`.
    fn file_share(&mut self) {
        let name = format!("f{}", &self.layout.cluster_id.simple().to_string()[..22]);
        let account = Resource::storage_account(&self.layout.main_group, &name);
        self.add(
            Purpose::Retained,
            account.tag("k8s-azure-created-by", "azure"),
        );
    }

    /// Its tag has a dot: openshift/cluster-image-registry-operator `pkg/storage/azure/azure.go`.
    fn registry(&mut self) {
        let layout = self.layout;
        let name = format!(
            "imageregistry{}",
            &layout.cluster_id.simple().to_string()[..11]
        );
        let account = Resource::storage_account(&layout.main_group, &name).tag(
            format!("kubernetes.io_cluster.{}", layout.infra_id),
            "owned",
        );
        self.add(Purpose::Guest, account);
    }

    /// The tags are in kubernetes-sigs/cloud-provider-azure `pkg/consts/consts.go`.
    fn router(&mut self) {
        let layout = self.layout;
        let address = layout.router_address();
        let public_ip = Resource::with_id(layout.router_address_id())
            .property("ipAddress", address.as_str())
            .tag("k8s-azure-service", "openshift-ingress/router-default")
            .tag("k8s-azure-cluster-name", &layout.infra_id);
        self.add(Purpose::Guest, public_ip);
        if layout.spec.dns_records {
            let record = wildcard(
                &layout.public_zone_id(),
                &layout.name,
                &layout.infra_id,
                &address,
            );
            self.add(Purpose::Wildcard, record);
        }
    }
}
