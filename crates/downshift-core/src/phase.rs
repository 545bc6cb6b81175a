//! The reasons of the `HostedClusterDeleting` condition.

use serde::Serialize;
use strum::IntoStaticStr;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, IntoStaticStr, Serialize)]
#[serde(into = "&'static str")]
pub enum Phase {
    AsExpected,
    WaitingForNodePoolDeletion,
    #[strum(serialize = "WaitingForCAPIClusterDeletion")]
    WaitingForCapiClusterDeletion,
    WaitingForEndpointServiceDeletion,
    WaitingForPrivateConnectDeletion,
    WaitingForControlPlaneDeletion,
    WaitingForNamespaceDeletion,
    DeletionCompleted,
}

impl Phase {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}
