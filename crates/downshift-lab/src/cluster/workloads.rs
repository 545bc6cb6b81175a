//! The Deployments whose pods decide which stand-ins run.
//!
//! Sources are in openshift/hypershift. Images are made up.

use serde_json::{Value, json};

use super::manifests::{Manifests, owned_by};
use super::{Identity, Platform};
use crate::names::*;

/// The provider's pod cannot start without them.
/// `CAPIProviderDeploymentSpec` in
/// `hypershift-operator/controllers/hostedcluster/internal/platform/azure/azure.go`.
pub const PROVIDER_SECRETS: [&str; 2] = ["capi-webhooks-tls", "service-network-admin-kubeconfig"];

pub fn deployment(metadata: Value, name: &str) -> Value {
    let labels = json!({"app": app_label(name)});
    json!({"metadata": metadata, "spec": {
        "replicas": 1, "selector": {"matchLabels": labels},
        "template": {
            "metadata": {"labels": labels},
            "spec": {"containers": [{"name": "manager", "image": format!("registry.invalid/{name}")}]},
        },
    }})
}

fn utility(name: &str, arguments: &[&str]) -> Value {
    let command = [&["/usr/bin/control-plane-operator"], arguments].concat();
    json!({"name": name, "image": "registry.invalid/utilities", "imagePullPolicy": "IfNotPresent", "command": command})
}

/// `AvailabilityProber` in `support/podspec/containers.go`.
pub fn gate() -> Value {
    utility(
        GATE,
        &[GATE, "--target", "https://kube-apiserver:6443/readyz"],
    )
}

/// Its arguments are among those of `cmd/install/assets/hypershift_operator.go`.
pub fn operator() -> Value {
    let mut operator = deployment(
        json!({"namespace": OPERATOR_NAMESPACE, "name": OPERATOR}),
        OPERATOR,
    );
    operator["spec"]["template"]["spec"]["containers"][0]["args"] = json!([
        "run",
        format!(
            "--oidc-storage-provider-s3-bucket-name={}",
            crate::aws::OIDC_BUCKET
        ),
        format!(
            "--oidc-storage-provider-s3-region={}",
            crate::aws::AWS_REGION
        ),
    ]);
    operator
}

/// The pod of `ExternalDNSDeployment` in the same file.
pub fn external_dns() -> Value {
    let name = "external-dns";
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"namespace": OPERATOR_NAMESPACE, "name": name, "labels": {"name": name, "app": name}},
        "spec": {"containers": [{
            "name": name, "image": "registry.invalid/external-dns", "command": ["/external-dns"],
            "args": ["--source=service", "--source=openshift-route", "--registry=txt", "--txt-suffix=-external-dns", "--txt-owner-id=lab"],
        }]},
    })
}

impl Manifests<'_> {
    pub fn guest_api(&self, control_plane: &Value) -> Value {
        let namespace = &self.layout.control_plane_namespace;
        deployment(
            json!({"namespace": namespace, "name": GUEST_API, "ownerReferences": owned_by(control_plane)}),
            GUEST_API,
        )
    }

    fn component_finalizers(&self) -> &'static [&'static str] {
        if self
            .layout
            .spec
            .operator_release()
            .guards_capi_deployments()
        {
            &[COMPONENT_FINALIZER]
        } else {
            &[]
        }
    }

    pub fn cluster_api(&self) -> Value {
        deployment(
            self.cluster_metadata(CLUSTER_API, self.component_finalizers()),
            CLUSTER_API,
        )
    }

    pub fn control_plane_operator(&self) -> Value {
        let mut object = deployment(
            self.cluster_metadata(CONTROL_PLANE_OPERATOR, &[]),
            CONTROL_PLANE_OPERATOR,
        );
        self.add_credentials(&mut object, "cpo", Vec::new());
        object
    }

    pub fn provider(&self) -> Value {
        let mut object = deployment(
            self.cluster_metadata(PROVIDER, self.component_finalizers()),
            PROVIDER,
        );
        object["spec"]["template"]["metadata"]["labels"]["control-plane"] =
            json!(app_label(PROVIDER));
        object["spec"]["template"]["spec"]["initContainers"] = json!([gate()]);
        let volumes =
            PROVIDER_SECRETS.map(|name| json!({"name": name, "secret": {"secretName": name}}));
        self.add_credentials(&mut object, "nodepool-management", volumes.into());
        object
    }

    /// The volume's names are in `support/config/constants.go`. The minter is the Azure provider's;
    /// other components' can be an init container instead
    /// (`support/controlplane-component/token-minter-container.go`).
    fn add_credentials(&self, deployment: &mut Value, component: &str, mut volumes: Vec<Value>) {
        let certificate = format!("{component}-cert");
        let pod = &mut deployment["spec"]["template"]["spec"];
        match self.layout.spec.identity {
            _ if !matches!(
                self.layout.spec.platform,
                Platform::Azure | Platform::Aws | Platform::Gcp
            ) => {}
            Identity::Managed => {
                volumes.push(json!({"name": certificate, "csi": {
                    "driver": "secrets-store.csi.k8s.io", "readOnly": true,
                    "volumeAttributes": {"secretProviderClass": format!("managed-azure-{component}")},
                }}));
                pod["containers"][0]["volumeMounts"] =
                    json!([{"name": certificate, "mountPath": "/mnt/certs"}]);
            }
            Identity::Workload => {
                pod["containers"] = json!([
                    pod["containers"][0],
                    utility("cloud-token-minter", &["token-minter"])
                ]);
            }
        }
        pod["volumes"] = json!(volumes);
    }
}
