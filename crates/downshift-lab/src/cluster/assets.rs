//! What a cluster has outside Kubernetes on any platform but Azure.

use super::{Layout, PRIVATE_ROUTER, Platform};
use crate::names::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AssetKind {
    Instance,
    VpcEndpoint,
    /// Made by the control-plane operator.
    SecurityGroup,
    /// A security group that `hypershift create infra` made. It has the cluster's tag, and must stay.
    InfrastructureGroup,
    EndpointService,
    /// A KubeVirt object in the control-plane namespace.
    VirtualMachine,
    /// In a cloud that the lab does not have. It exists until a stand-in deletes it.
    Notional,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Asset {
    pub kind: AssetKind,
    pub id: String,
    /// The finalizer that guards it, and the name of the object that has it.
    pub(crate) guard: Option<(&'static str, String)>,
}

impl Asset {
    pub(crate) fn new(kind: AssetKind, id: &str) -> Self {
        Self {
            kind,
            id: id.into(),
            guard: None,
        }
    }

    pub(crate) fn behind(self, finalizer: &'static str, object: &str) -> Self {
        Self {
            guard: Some((finalizer, object.into())),
            ..self
        }
    }

    pub(crate) fn is_behind(&self, finalizer: &str, object: &str) -> bool {
        matches!(&self.guard, Some((f, o)) if *f == finalizer && o == object)
    }

    pub(crate) fn is_default_group(&self) -> bool {
        self.kind == AssetKind::SecurityGroup && self.guard.is_none()
    }

    /// Whether it has to go with its cluster. Otherwise it has to stay.
    pub fn is_doomed(&self) -> bool {
        self.kind != AssetKind::InfrastructureGroup
    }
}

/// Made up.
const PRIVATE_CONNECT_ADDRESS: &str = "10.0.0.77";

/// Fills in the assets and provider ids of a platform that has no emulator.
///
/// The ids' sources, in kubernetes-sigs/cluster-api-provider-NAME but for Agent's:
/// - gcp: `cloud/providerid/providerid.go`.
/// - kubevirt: `pkg/kubevirt/machine.go`.
/// - openstack: `controllers/openstackmachine_controller.go`.
/// - ibmcloud: `pkg/cloud/scope/powervs/powervs_machine.go`.
/// - openshift/cluster-api-provider-agent `controllers/agentmachine_controller.go`.
pub(super) fn imagine(layout: &mut Layout) {
    let platform = layout.spec.platform;
    for machine in &mut layout.machines {
        let name = &machine.name;
        let uuid = uuid::Uuid::new_v5(&layout.cluster_id, name.as_bytes());
        let id = match platform {
            Platform::Gcp => format!("gce://project/us-east1-b/{name}"),
            Platform::OpenStack => format!("openstack://region/{uuid}"),
            Platform::PowerVs => format!("ibmpowervs://us-south/dal10/workspace/{uuid}"),
            Platform::Agent => format!("agent://{uuid}"),
            _ => format!("{}://{name}", platform.name().to_lowercase()),
        };
        let asset = match platform {
            Platform::KubeVirt if !layout.spec.external_kubevirt => {
                Asset::new(AssetKind::VirtualMachine, name)
            }
            _ => Asset::new(AssetKind::Notional, &id),
        };
        layout
            .assets
            .push(asset.behind(platform.machine_finalizer(), name));
        machine.provider_id = Some(id);
    }
    if platform == Platform::Gcp && layout.spec.private_link {
        // The form is from openshift/hypershift
        // `hypershift-operator/controllers/platform/gcp/privateserviceconnect_controller.go`.
        let attachment = format!(
            "projects/management/regions/us-east1/serviceAttachments/psc-{}",
            layout.cluster_id
        );
        layout.assets.extend(
            [
                (PRIVATE_CONNECT_ADDRESS, GCP_ENDPOINT_FINALIZER),
                (&attachment, GCP_SERVICE_FINALIZER),
            ]
            .map(|(id, finalizer)| {
                Asset::new(AssetKind::Notional, id).behind(finalizer, PRIVATE_ROUTER)
            }),
        );
    }
}
