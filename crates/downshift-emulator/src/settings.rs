//! What a test can tune in one subscription.

use std::time::Duration;

use crate::{Kind, Quotas};

/// Changed with [`Subscription::configure`](crate::Subscription::configure), at any time.
#[derive(Clone, Debug)]
pub struct Settings {
    /// All zero by default: a deletion still answers 202, and has ended by the first poll.
    pub latency: Latency,
    /// `Retry-After` seconds while a resource is being deleted. Absent by default.
    pub retry_after: Option<u32>,
    /// `Retry-After` seconds while a group is being deleted. Azure's 15 by default.
    /// Recorded in Azure/azure-service-operator
    /// `v2/internal/controllers/recordings/Test_Compute_Disk_CRUD.yaml`.
    pub group_retry_after: Option<u32>,
    /// The most entries on a page of any list; 1,000 by default. Record sets come 100 to a
    /// page unless `$top` asks for more.
    pub page_size: usize,
    /// Azure's by default; `None` switches throttling off.
    pub quotas: Option<Quotas>,
    /// Token audiences accepted besides the emulator's own URL; the public cloud's by default.
    /// ARM lists them in the error that hashicorp/go-azure-helpers#51 reports.
    pub audiences: Vec<String>,
    /// The `state` that the subscription reports.
    pub state: String,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            latency: Latency::default(),
            retry_after: None,
            group_retry_after: Some(15),
            page_size: 1000,
            quotas: Some(Quotas::default()),
            audiences: vec![
                "https://management.core.windows.net/".into(),
                "https://management.azure.com/".into(),
            ],
            state: "Enabled".into(),
        }
    }
}

/// How long things take.
#[derive(Clone, Copy, Debug, Default)]
pub struct Latency {
    /// Passes before each request is looked at.
    pub request: Duration,
    pub vm: Duration,
    pub disk: Duration,
    /// Deleting a NIC, or any other resource whose deletion is long-running.
    pub network: Duration,
    /// Deleting a group, whatever it holds. Its contents go at the end.
    pub group: Duration,
}

impl Latency {
    pub(crate) fn of_deleting(&self, kind: Kind) -> Duration {
        match kind {
            Kind::Group => self.group,
            Kind::Vm => self.vm,
            Kind::Disk => self.disk,
            _ => self.network,
        }
    }
}
