//! The reasons of the `HostedClusterDeleting` condition.

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum Phase {
    AsExpected,
    WaitingForNodePoolDeletion,
    #[serde(rename = "WaitingForCAPIClusterDeletion")]
    WaitingForCapiClusterDeletion,
    WaitingForEndpointServiceDeletion,
    WaitingForPrivateConnectDeletion,
    WaitingForControlPlaneDeletion,
    WaitingForNamespaceDeletion,
    DeletionCompleted,
}

impl Phase {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::AsExpected => "AsExpected",
            Self::WaitingForNodePoolDeletion => "WaitingForNodePoolDeletion",
            Self::WaitingForCapiClusterDeletion => "WaitingForCAPIClusterDeletion",
            Self::WaitingForEndpointServiceDeletion => "WaitingForEndpointServiceDeletion",
            Self::WaitingForPrivateConnectDeletion => "WaitingForPrivateConnectDeletion",
            Self::WaitingForControlPlaneDeletion => "WaitingForControlPlaneDeletion",
            Self::WaitingForNamespaceDeletion => "WaitingForNamespaceDeletion",
            Self::DeletionCompleted => "DeletionCompleted",
        }
    }
}
