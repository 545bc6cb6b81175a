//! HyperShift's, CAPI's and CAPZ's objects, valid under the real CRDs.
//!
//! A path with no repository is in openshift/hypershift. "The operator" is
//! `hypershift-operator/controllers/hostedcluster/hostedcluster_controller.go`. Hosts, images and
//! sizes are made up.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::layout::{DNS_ZONE, LOCATION, Machine, SERVICES_DOMAIN, machine_set_name};
use super::{Identity, Layout, Platform};
use crate::kube::{CapiVersion, Kind, Object};
use crate::names::*;

pub struct Manifests<'a> {
    pub layout: &'a Layout,
    pub capi: CapiVersion,
}

pub fn now() -> String {
    format!("{:.0}", Timestamp::now())
}

pub fn owned_by(owner: &Value) -> Value {
    json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner.name(), "uid": owner.uid()}])
}

/// Types and reason: `api/hypershift/v1beta1/{hostedcluster,nodepool}_conditions.go`. The operator
/// gives `ReconciliationSucceeded` a reason of its own, and real messages are not all empty.
fn holds(kinds: &[&str]) -> Vec<Value> {
    let condition = |kind| json!({"type": kind, "status": "True", "reason": "AsExpected", "message": "", "lastTransitionTime": now()});
    kinds.iter().map(condition).collect()
}

impl Manifests<'_> {
    fn release_image(&self) -> &'static str {
        self.layout.spec.control_plane_release().image()
    }

    /// `ControlPlaneNamespaceLabelKey` in the operator.
    pub fn namespace(&self) -> Value {
        json!({"metadata": {
            "name": self.layout.control_plane_namespace,
            "labels": {"hypershift.openshift.io/hosted-control-plane": "true"},
        }})
    }

    /// The networks are the defaults in `api/hypershift/v1beta1/hostedcluster_types.go`.
    pub fn hosted_cluster(&self) -> Value {
        let layout = self.layout;
        let mut spec = self.control_plane_spec();
        spec["release"] = json!({"image": self.release_image()});
        spec["networking"] = json!({
            "networkType": "OVNKubernetes",
            "clusterNetwork": [{"cidr": "10.132.0.0/14"}], "serviceNetwork": [{"cidr": "172.31.0.0/16"}],
        });
        let mut object = json!({
            "metadata": {
                "namespace": layout.namespace, "name": layout.name, "finalizers": [HYPERSHIFT_FINALIZER],
                "labels": layout.spec.labels, "annotations": layout.spec.annotations,
            },
            "spec": spec,
            "status": {"conditions": holds(&["Available", "ReconciliationSucceeded"])},
        });
        if self.has_documents() {
            object["metadata"]["finalizers"] = json!([HYPERSHIFT_FINALIZER, OIDC_FINALIZER]);
        }
        self.valid_credentials(&mut object);
        object
    }

    /// `reconcileHostedControlPlane` and `reconcileHostedControlPlaneAnnotations` in the operator.
    pub fn hosted_control_plane(&self, cluster: &Value) -> Value {
        let mut metadata = self.adopted_metadata(&self.layout.name, &[HYPERSHIFT_FINALIZER]);
        if !cluster.is_null() {
            metadata["ownerReferences"] = owned_by(cluster);
        }
        if self.layout.spec.karpenter {
            metadata["finalizers"] = json!([HYPERSHIFT_FINALIZER, KARPENTER_FINALIZER]);
        }
        if self.layout.spec.private_link && self.layout.spec.platform == Platform::Azure {
            metadata["finalizers"] = json!([HYPERSHIFT_FINALIZER, ENDPOINT_CLEANUP_FINALIZER]);
        }
        if let Some(opt_in) = self.layout.spec.annotations.get(CLEANUP_ANNOTATION) {
            metadata["annotations"][CLEANUP_ANNOTATION] = json!(opt_in);
        }
        let mut spec = self.control_plane_spec();
        spec["releaseImage"] = json!(self.release_image());
        spec["sshKey"] = json!({"name": ""});
        let mut object = json!({"metadata": metadata, "spec": spec});
        self.valid_credentials(&mut object);
        object
    }

    /// What the HostedCluster and the HostedControlPlane have in common.
    /// Fields: `api/hypershift/v1beta1/{hostedcluster_types,azure}.go`. The services are a public
    /// cluster's: `GetIngressServicePublishingStrategyMapping` in `cmd/cluster/core/create.go`.
    fn control_plane_spec(&self) -> Value {
        let layout = self.layout;
        let mut azure = json!({
            "cloud": "AzurePublicCloud", "location": LOCATION, "resourceGroup": layout.main_group,
            "subscriptionID": layout.subscription_id, "tenantID": layout.tenant_id,
            "vnetID": layout.vnet_id(), "subnetID": layout.subnet_id(), "securityGroupID": layout.nsg_id(),
            "azureAuthenticationConfig": self.authentication(),
        });
        if layout.spec.private_link {
            azure["topology"] = json!("Private");
            azure["private"] = json!({"type": "PrivateLink", "privateLink": {"additionalAllowedSubscriptions": [layout.subscription_id]}});
        }
        let platform = match layout.spec.platform {
            Platform::Azure => json!({"type": "Azure", "azure": azure}),
            _ => self.other_platform(),
        };
        let service =
            |name, by| json!({"service": name, "servicePublishingStrategy": {"type": by}});
        let mut spec = json!({
            "infraID": layout.infra_id, "clusterID": layout.cluster_id.to_string(),
            "issuerURL": format!("https://oidc.invalid/{}", layout.infra_id),
            "dns": {"baseDomain": DNS_ZONE}, "pullSecret": {"name": format!("{}-pull-secret", layout.name)},
            "etcd": {"managementType": "Managed", "managed": {"storage": {"type": "PersistentVolume"}}},
            "platform": platform,
            "services": [
                service("APIServer", "LoadBalancer"), service("OAuthServer", "Route"),
                service("Konnectivity", "Route"), service("Ignition", "Route"),
            ],
        });
        if layout.spec.platform == Platform::Aws {
            self.add_aws_settings(&mut spec);
        }
        // openshift/hypershift `cmd/cluster/azure/create.go`.
        if layout.spec.platform == Platform::Azure {
            spec["dns"]["publicZoneID"] = json!(layout.public_zone_id());
            spec["dns"]["privateZoneID"] = json!(layout.private_zone_id());
            if layout.spec.private_link {
                let hostname = format!("oauth-{}.{SERVICES_DOMAIN}", layout.name);
                spec["services"][1]["servicePublishingStrategy"]["route"] =
                    json!({"hostname": hostname});
            }
        }
        spec
    }

    /// Fields: `api/hypershift/v1beta1/azure.go`. The components are named in
    /// `support/config/constants.go`, and those with `WI` in `cmd/infra/azure/rbac.go`.
    fn authentication(&self) -> Value {
        let managed = self.layout.spec.identity == Identity::Managed;
        let mut identities = json!({});
        for (field, component) in [
            ("cloudProvider", "cloud-provider"),
            ("controlPlaneOperator", "cpo"),
            ("disk", "azure-disk"),
            ("file", "azure-file"),
            ("imageRegistry", "ciro"),
            ("ingress", "ingress"),
            ("network", "cncc"),
            ("nodePoolManagement", "capz"),
        ] {
            identities[field] = json!({"clientID": self.layout.client_id(component)});
            if managed {
                identities[field]["credentialsSecretName"] = json!(component);
                identities[field]["objectEncoding"] = json!("utf-8");
            }
        }
        if !managed {
            return json!({"azureAuthenticationConfigType": "WorkloadIdentities", "workloadIdentities": identities});
        }
        identities["managedIdentitiesKeyVault"] =
            json!({"name": "identities", "tenantID": self.layout.tenant_id});
        json!({"azureAuthenticationConfigType": "ManagedIdentities", "managedIdentities": {
            "controlPlane": identities,
            "dataPlane": {
                "diskMSIClientID": self.layout.client_id("azure-diskWI"),
                "fileMSIClientID": self.layout.client_id("azure-fileWI"),
                "imageRegistryMSIClientID": self.layout.client_id("ciroWI"),
            },
        }})
    }

    /// Secrets that `hypershift create` makes beside the HostedCluster:
    /// `cmd/cluster/core/create.go`. Here only `destroy` deletes them. Real ones also get the
    /// HostedCluster as their owner, from `reconcileCLISecrets` in the operator.
    pub fn cli_secret(&self, suffix: &str) -> Value {
        json!({
            "metadata": {
                "namespace": self.layout.namespace, "name": format!("{}-{suffix}", self.layout.name),
                "labels": {INFRA_LABEL: self.layout.infra_id},
            },
            "stringData": {"key": "not a real secret"},
        })
    }

    /// Fields: `api/hypershift/v1beta1/{nodepool_types,azure}.go`. The owner is set in
    /// `hypershift-operator/controllers/nodepool/nodepool_controller.go`.
    pub fn node_pool(&self, pool: &str, hosted_cluster: &Value) -> Value {
        let layout = self.layout;
        let mut azure = json!({
            "vmSize": "Standard_D4s_v5", "subnetID": layout.subnet_id(), "osDisk": {"sizeGiB": 120},
            "image": {"type": "ImageID", "imageID": layout.compute_id("images", "rhcos")},
        });
        if !layout.spec.availability_set {
            azure["availabilityZone"] = json!("1");
        }
        let platform = match layout.spec.platform {
            Platform::Azure => json!({"type": "Azure", "azure": azure}),
            _ => self.other_pool_platform(),
        };
        json!({
            "metadata": {
                "namespace": layout.namespace, "name": pool,
                "finalizers": [HYPERSHIFT_FINALIZER], "ownerReferences": owned_by(hosted_cluster),
            },
            "spec": {
                "clusterName": layout.name, "replicas": layout.spec.machines, "release": {"image": self.release_image()},
                "management": {"upgradeType": "Replace"}, "platform": platform,
            },
            "status": {"replicas": layout.spec.machines, "conditions": holds(&["Ready"])},
        })
    }

    pub fn cluster_metadata(&self, name: &str, finalizers: &[&str]) -> Value {
        json!({
            "namespace": self.layout.control_plane_namespace, "name": name, "finalizers": finalizers,
            "annotations": {CLUSTER_ANNOTATION: self.layout.qualified_name()},
        })
    }

    /// kubernetes-sigs/cluster-api `core/reconcilers/cluster/cluster_controller_phases.go` labels
    /// the control plane and the provider's cluster.
    pub fn adopted_metadata(&self, name: &str, finalizers: &[&str]) -> Value {
        let mut metadata = self.cluster_metadata(name, finalizers);
        metadata["labels"] = json!({CLUSTER_NAME_LABEL: self.layout.infra_id});
        metadata
    }

    /// The annotation is set in `hypershift-operator/controllers/nodepool/capi.go`, and the labels
    /// in kubernetes-sigs/cluster-api `core/reconcilers/{machinedeployment,machineset}/`.
    fn pool_metadata(&self, pool: &str, name: &str, finalizer: &str, owner: &Value) -> Value {
        json!({
            "namespace": self.layout.control_plane_namespace, "name": name,
            "finalizers": [finalizer], "ownerReferences": owned_by(owner),
            "labels": {CLUSTER_NAME_LABEL: self.layout.infra_id, DEPLOYMENT_NAME_LABEL: pool},
            "annotations": {NODE_POOL_ANNOTATION: format!("{}/{pool}", self.layout.namespace)},
        })
    }

    /// In v1beta2 a `ContractVersionedObjectReference`: kubernetes-sigs/cluster-api
    /// `api/core/v1beta2/common_types.go`.
    fn reference(&self, kind: Kind, name: &str) -> Value {
        match self.capi {
            CapiVersion::V1beta1 => json!({
                "apiVersion": kind.api_version(self.capi), "kind": kind.kind,
                "namespace": self.layout.control_plane_namespace, "name": name,
            }),
            CapiVersion::V1beta2 => {
                json!({"apiGroup": kind.group, "kind": kind.kind, "name": name})
            }
        }
    }

    /// `reconcileCAPICluster` in the operator. It is named in
    /// `hypershift-operator/controllers/manifests/controlplaneoperator/manifests.go`.
    pub fn capi_cluster(&self) -> Value {
        json!({
            "metadata": self.cluster_metadata(&self.layout.infra_id, &[CLUSTER_FINALIZER]),
            "spec": {
                "controlPlaneRef": self.reference(Kind::HOSTED_CONTROL_PLANE, &self.layout.name),
                "infrastructureRef": self.reference(self.layout.spec.platform.cluster_kind(), &self.layout.name),
            },
        })
    }

    /// This and the next:
    /// `hypershift-operator/controllers/hostedcluster/internal/platform/azure/azure.go`.
    pub fn azure_cluster(&self, cluster: &Value) -> Value {
        let layout = self.layout;
        let mut metadata = self.adopted_metadata(&layout.name, &[]);
        metadata["ownerReferences"] = owned_by(cluster);
        metadata["annotations"]["cluster.x-k8s.io/managed-by"] = json!("external");
        json!({"metadata": metadata, "spec": {
            "location": LOCATION, "resourceGroup": layout.main_group, "subscriptionID": layout.subscription_id,
            "identityRef": {"kind": "AzureClusterIdentity", "name": layout.name},
        }})
    }

    pub fn azure_cluster_identity(&self) -> Value {
        let kind = match self.layout.spec.identity {
            Identity::Managed => "UserAssignedIdentityCredential",
            Identity::Workload => "WorkloadIdentity",
        };
        json!({
            "metadata": self.cluster_metadata(&self.layout.name, &[]),
            "spec": {"type": kind, "clientID": self.layout.client_id("capz"), "tenantID": self.layout.tenant_id},
        })
    }

    pub fn machine_deployment(&self, pool: &str, cluster: &Value) -> Value {
        let metadata = self.pool_metadata(pool, pool, MACHINE_DEPLOYMENT_FINALIZER, cluster);
        json!({"metadata": metadata, "spec": self.replica_spec(pool)})
    }

    pub fn machine_set(&self, pool: &str, deployment: &Value) -> Value {
        let metadata = self.pool_metadata(
            pool,
            &machine_set_name(pool),
            MACHINE_SET_FINALIZER,
            deployment,
        );
        json!({"metadata": metadata, "spec": self.replica_spec(pool)})
    }

    /// `reconcileMachineDeployment` in `hypershift-operator/controllers/nodepool/capi.go`. The
    /// names of the template and the bootstrap Secret are made up.
    fn replica_spec(&self, pool: &str) -> Value {
        let labels = json!({CLUSTER_NAME_LABEL: self.layout.infra_id, DEPLOYMENT_NAME_LABEL: pool});
        let kind = self.layout.spec.platform.machine_kind();
        let mut template = self.machine_spec(kind, pool);
        template["infrastructureRef"]["kind"] = json!(format!("{}Template", kind.kind));
        json!({
            "clusterName": self.layout.infra_id, "replicas": self.layout.spec.machines,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": template},
        })
    }

    fn machine_spec(&self, infrastructure: Kind, name: &str) -> Value {
        let mut spec = json!({
            "clusterName": self.layout.infra_id, "bootstrap": {"dataSecretName": "user-data"},
            "infrastructureRef": self.reference(infrastructure, name),
        });
        if !self.layout.spec.availability_set {
            spec["failureDomain"] = json!("1");
        }
        spec
    }

    pub fn machine_metadata(&self, machine: &Machine, finalizer: &str, owner: &Value) -> Value {
        let mut metadata = self.pool_metadata(&machine.pool, &machine.name, finalizer, owner);
        metadata["labels"][SET_NAME_LABEL] = json!(machine_set_name(&machine.pool));
        metadata
    }

    /// The phases: kubernetes-sigs/cluster-api `api/core/v1beta2/machine_phase_types.go`.
    pub fn machine(&self, machine: &Machine, set: &Value) -> Value {
        let mut object = json!({
            "metadata": self.machine_metadata(machine, MACHINE_FINALIZER, set),
            "spec": self.machine_spec(self.layout.spec.platform.machine_kind(), &machine.name),
            "status": {"phase": "Provisioning"},
        });
        if let Some(provider_id) = &machine.provider_id {
            object["spec"]["providerID"] = json!(provider_id);
            object["status"] = json!({"phase": "Running", "nodeRef": {"name": machine.name}});
        }
        object
    }

    /// The spec follows `hypershift-operator/controllers/nodepool/azure.go`, which never asks for a
    /// public IP. The conditions and the state: kubernetes-sigs/cluster-api-provider-azure
    /// `api/v1beta1/{consts,types}.go`.
    pub fn azure_machine(&self, machine: &Machine, owner: &Value) -> Value {
        let mut object = json!({
            "metadata": self.machine_metadata(machine, AZURE_MACHINE_FINALIZER, owner),
            "spec": {
                "vmSize": "Standard_D4s_v5", "identity": "None",
                "osDisk": {"osType": "Linux", "cachingType": "None"},
                "networkInterfaces": [{"subnetName": "default"}],
            },
        });
        if machine.public_ip.is_some() {
            object["spec"]["allocatePublicIP"] = json!(true);
        }
        if !self.layout.spec.availability_set {
            object["spec"]["failureDomain"] = json!("1");
        }
        if let Some(provider_id) = &machine.provider_id {
            object["spec"]["providerID"] = json!(provider_id);
            let conditions = ["Ready", "VMRunning", "DisksReady", "NetworkInterfacesReady"]
                .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": now()}));
            object["status"] =
                json!({"ready": true, "vmState": "Succeeded", "conditions": conditions});
        }
        object
    }

    /// The spec is the guest's side: openshift/hypershift
    /// `control-plane-operator/controllers/azureprivatelinkservice/observer.go`.
    /// The status is written in `controller.go` beside it and in
    /// `hypershift-operator/controllers/platform/azure/controller.go`. No source for the alias's
    /// form.
    pub fn private_link(&self, control_plane: &Value) -> Value {
        let layout = self.layout;
        let name = layout.private_link_object().name;
        let mut metadata =
            self.cluster_metadata(&name, &[LINK_SERVICE_FINALIZER, ENDPOINT_FINALIZER]);
        metadata["ownerReferences"] = owned_by(control_plane);
        json!({
            "metadata": metadata,
            "spec": {
                "subscriptionID": layout.subscription_id, "resourceGroupName": layout.main_group, "location": LOCATION,
                "guestVNetID": layout.vnet_id(), "guestSubnetID": layout.subnet_id(), "baseDomain": SERVICES_DOMAIN,
            },
            "status": {
                "privateLinkServiceID": layout.link_service_id(),
                "privateLinkServiceAlias": format!("pls.{}.{LOCATION}.azure.privatelinkservice", layout.cluster_id),
                "privateEndpointID": layout.private_endpoint_id(),
                "privateDNSZoneID": layout.local_zone_id(),
                "dnsZoneName": format!("{}.hypershift.local", layout.name),
                "baseDomainDNSZoneID": layout.base_domain_zone_id(),
            },
        })
    }
}
