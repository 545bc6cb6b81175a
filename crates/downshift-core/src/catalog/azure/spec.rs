//! What Azure's provider objects say.

use serde_json::Value;

use crate::catalog::json::{items, some_text};

#[derive(Debug, Clone, PartialEq)]
pub struct AzureMachineSpec {
    pub provider_id: Option<String>,
    pub windows: bool,
    pub network_interfaces: usize,
    pub data_disk_suffixes: Vec<String>,
    pub public_ip: bool,
    pub operation_in_flight: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct PrivateLinkSpec {
    pub service_id: Option<String>,
    /// The management cluster's load balancer, whose group the service shares.
    pub load_balancer_id: Option<String>,
    /// The name of the private zone for the cluster's `api-` and `oauth-` records.
    pub base_domain: Option<String>,
}

impl AzureMachineSpec {
    pub(in crate::catalog) fn read(spec: &Value, status: &Value) -> Self {
        let data_disks = items(&spec["dataDisks"]).iter();
        Self {
            provider_id: some_text(&spec["providerID"]),
            windows: spec["osDisk"]["osType"] == "Windows",
            network_interfaces: items(&spec["networkInterfaces"]).len(),
            data_disk_suffixes: data_disks
                .filter_map(|disk| some_text(&disk["nameSuffix"]))
                .collect(),
            public_ip: spec["allocatePublicIP"] == true,
            operation_in_flight: !items(&status["longRunningOperationStates"]).is_empty(),
        }
    }
}
