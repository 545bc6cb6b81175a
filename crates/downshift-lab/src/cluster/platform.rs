//! What differs between platforms, and the objects of all but Azure.
//!
//! A path with no repository is in openshift/hypershift.

use serde_json::{Value, json};

use super::manifests::{Manifests, now, owned_by};
use super::{AssetKind, Machine, PRIVATE_ROUTER};
use crate::kube::Kind;
use crate::names::*;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Platform {
    #[default]
    Azure,
    Aws,
    Gcp,
    OpenStack,
    KubeVirt,
    Agent,
    PowerVs,
    /// It has no Cluster API objects.
    None,
}

impl Platform {
    /// As `spec.platform.type` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Azure => "Azure",
            Self::Aws => "AWS",
            Self::Gcp => "GCP",
            Self::OpenStack => "OpenStack",
            Self::KubeVirt => "KubeVirt",
            Self::Agent => "Agent",
            Self::PowerVs => "PowerVS",
            Self::None => "None",
        }
    }

    /// The provider's cluster and machine kinds, and its machines' finalizer: the constant in each
    /// provider's api/*/*machine_types.go, under vendor/sigs.k8s.io/. Agent's is in
    /// openshift/cluster-api-provider-agent controllers/agentmachine_controller.go.
    #[rustfmt::skip]
    fn provider(self) -> (Kind, Kind, &'static str) {
        match self {
            Self::Azure | Self::None => (Kind::AZURE_CLUSTER, Kind::AZURE_MACHINE, AZURE_MACHINE_FINALIZER),
            Self::Aws => (Kind::AWS_CLUSTER, Kind::AWS_MACHINE, "awsmachine.infrastructure.cluster.x-k8s.io"),
            Self::Gcp => (Kind::GCP_CLUSTER, Kind::GCP_MACHINE, "gcpmachine.infrastructure.cluster.x-k8s.io"),
            Self::OpenStack => (Kind::OPENSTACK_CLUSTER, Kind::OPENSTACK_MACHINE, "openstackmachine.infrastructure.cluster.x-k8s.io"),
            Self::KubeVirt => (Kind::KUBEVIRT_CLUSTER, Kind::KUBEVIRT_MACHINE, "kubevirtmachine.infrastructure.cluster.x-k8s.io"),
            Self::Agent => (Kind::AGENT_CLUSTER, Kind::AGENT_MACHINE, "agentmachine.agent-install.openshift.io/deprovision"),
            Self::PowerVs => (Kind::POWERVS_CLUSTER, Kind::POWERVS_MACHINE, "ibmpowervsmachine.infrastructure.cluster.x-k8s.io"),
        }
    }

    pub fn cluster_kind(self) -> Kind {
        self.provider().0
    }

    pub fn machine_kind(self) -> Kind {
        self.provider().1
    }

    pub fn machine_finalizer(self) -> &'static str {
        self.provider().2
    }

    /// The kind behind private access, with the control-plane operator's finalizer and the operator's:
    /// control-plane-operator/controllers/{awsprivatelink,gcpprivateserviceconnect}/ and
    /// hypershift-operator/controllers/platform/{aws,gcp}/.
    pub(crate) fn endpoint(self) -> Option<(Kind, &'static str, &'static str)> {
        match self {
            Self::Aws => Some((
                Kind::AWS_ENDPOINT_SERVICE,
                AWS_ENDPOINT_FINALIZER,
                AWS_SERVICE_FINALIZER,
            )),
            Self::Gcp => Some((
                Kind::GCP_PRIVATE_SERVICE_CONNECT,
                GCP_ENDPOINT_FINALIZER,
                GCP_SERVICE_FINALIZER,
            )),
            _ => None,
        }
    }
}

impl Manifests<'_> {
    fn typed(&self, settings: Option<Value>) -> Value {
        let name = self.layout.spec.platform.name();
        let mut platform = json!({"type": name});
        if let Some(settings) = settings {
            platform[name.to_lowercase()] = settings;
        }
        platform
    }

    /// A HostedCluster's `spec.platform`: api/hypershift/v1beta1/.
    pub fn other_platform(&self) -> Value {
        let spec = &self.layout.spec;
        let secret = json!({"name": "credentials"});
        self.typed(match spec.platform {
            Platform::Aws => Some(self.aws_platform()),
            Platform::KubeVirt if spec.external_kubevirt => Some(json!({"credentials": {
                "infraNamespace": "guests", "infraKubeConfigSecret": {"name": "infra", "key": "kubeconfig"},
            }})),
            Platform::Agent => Some(json!({"agentNamespace": "agents"})),
            Platform::PowerVs => Some(json!({
                "accountID": "account", "cisInstanceCRN": "crn:v1", "region": "us-south", "zone": "us-south",
                "resourceGroup": "default", "serviceInstanceID": "instance", "subnet": {"name": "nodes"},
                "vpc": {"name": "vpc", "region": "us-south"},
                "imageRegistryOperatorCloudCreds": secret, "ingressOperatorCloudCreds": secret, "kubeCloudControllerCreds": secret,
                "nodePoolManagementCreds": secret, "storageOperatorCloudCreds": secret,
            })),
            _ => None,
        })
    }

    pub fn other_pool_platform(&self) -> Value {
        let aws = json!({"instanceType": "m5.large", "subnet": {"id": self.layout.aws.subnet}});
        self.typed((self.layout.spec.platform == Platform::Aws).then_some(aws))
    }

    pub fn other_provider_cluster(&self, cluster: &Value) -> Value {
        let mut metadata = self.adopted_metadata(&self.layout.name, &[]);
        metadata["ownerReferences"] = owned_by(cluster);
        let spec = match self.layout.spec.platform {
            // `reconcileAWSCluster` in hypershift-operator/controllers/hostedcluster/internal/platform/aws/aws.go.
            Platform::Aws => {
                metadata["annotations"]["cluster.x-k8s.io/managed-by"] = json!("external");
                json!({"region": self.layout.aws.region, "network": {"vpc": {"id": self.layout.aws.vpc}}})
            }
            Platform::Gcp => json!({"project": "project", "region": "us-east1"}),
            Platform::OpenStack => {
                json!({"identityRef": {"type": "Secret", "name": "credentials", "cloudName": "openstack"}})
            }
            _ => json!({}),
        };
        json!({"metadata": metadata, "spec": spec})
    }

    pub fn other_provider_machine(&self, machine: &Machine, owner: &Value) -> Value {
        let platform = self.layout.spec.platform;
        let mut spec = match platform {
            Platform::Aws | Platform::Gcp => json!({"instanceType": "m5.large"}),
            Platform::OpenStack => {
                json!({"flavor": "large", "image": {"filter": {"name": "rhcos"}}})
            }
            _ => json!({}),
        };
        if let Some(provider_id) = &machine.provider_id {
            spec["providerID"] = json!(provider_id);
        }
        json!({"metadata": self.machine_metadata(machine, platform.machine_finalizer(), owner), "spec": spec})
    }

    /// The VirtualMachines and the object behind private access, none of which has an owner here.
    pub fn unowned(&self) -> Vec<(Kind, Value)> {
        let layout = self.layout;
        let machines = layout
            .assets
            .iter()
            .filter(|asset| asset.kind == AssetKind::VirtualMachine);
        // kubernetes-sigs/cluster-api-provider-kubevirt: pkg/kubevirt/utils.go.
        let machine = |name| {
            json!({"spec": {}, "metadata": {
                "namespace": layout.control_plane_namespace, "name": name,
                "labels": {CLUSTER_NAME_LABEL: layout.infra_id, "cluster.x-k8s.io/role": "worker", "kubevirt.io/vm": name, "name": name},
            }})
        };
        let machines = machines.map(|asset| (Kind::VIRTUAL_MACHINE, machine(&asset.id)));
        machines.chain(self.endpoint()).collect()
    }

    fn endpoint(&self) -> Option<(Kind, Value)> {
        let layout = self.layout;
        let (kind, customers, operators) = layout
            .spec
            .platform
            .endpoint()
            .filter(|_| layout.spec.private_link)?;
        let ids = |finalizer| {
            let behind = layout
                .assets
                .iter()
                .filter(|asset| asset.is_behind(finalizer, PRIVATE_ROUTER));
            behind.map(|asset| asset.id.as_str()).collect::<Vec<_>>()
        };
        let (customer, service) = (ids(customers), ids(operators).concat());
        let (spec, status) = match layout.spec.platform {
            // control-plane-operator/controllers/awsprivatelink/awsprivatelink_controller.go.
            Platform::Aws => (
                json!({"networkLoadBalancerName": layout.balancer_name(), "resourceTags": self.resource_tags()}),
                json!({
                    "endpointID": customer.last(), "securityGroupID": customer.first(),
                    "endpointServiceName": format!("com.amazonaws.vpce.{}.{service}", layout.aws.region),
                    "dnsNames": layout.aws.local_names, "dnsZoneID": layout.aws.local_zone,
                }),
            ),
            // control-plane-operator/controllers/gcpprivateserviceconnect/psc_endpoint_controller.go and
            // hypershift-operator/controllers/platform/gcp/privateserviceconnect_controller.go.
            _ => (
                json!({"consumerAcceptList": ["project"], "loadBalancerIP": "10.1.0.1"}),
                json!({"endpointIP": customer.first(), "serviceAttachmentURI": service}),
            ),
        };
        let metadata = self.cluster_metadata(PRIVATE_ROUTER, &[operators, customers]);
        Some((
            kind,
            json!({"metadata": metadata, "spec": spec, "status": status}),
        ))
    }

    /// The status of an AWS cluster whose guest API server is up. The control plane's comes from
    /// control-plane-operator/controllers/healthcheck/aws.go and `reconcileDefaultSecurityGroup`. The operator
    /// copies it and adds the OIDC check: hypershift-operator/controllers/hostedcluster/hostedcluster_controller.go.
    pub fn valid_credentials(&self, object: &mut Value) {
        if self.layout.spec.platform != Platform::Aws {
            return;
        }
        let mut conditions = object["status"]["conditions"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        let holds = |kind, message| json!({"type": kind, "status": "True", "reason": "AsExpected", "message": message, "lastTransitionTime": now()});
        conditions.push(holds(IDENTITY_CONDITION, "All is well"));
        if object["metadata"]["namespace"] == self.layout.namespace {
            conditions.push(holds(
                "ValidOIDCConfiguration",
                "OIDC configuration is valid",
            ));
        }
        object["status"]["conditions"] = json!(conditions);
        let group = self
            .layout
            .assets
            .iter()
            .find(|asset| asset.is_default_group());
        object["status"]["platform"] =
            json!({"aws": {"defaultWorkerSecurityGroupID": group.map(|it| &it.id)}});
    }
}
