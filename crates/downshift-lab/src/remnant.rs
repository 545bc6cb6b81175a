//! A deleting HostedCluster with only the objects that a test gives it.
//!
//! It has no pods and nothing in a cloud, so it costs a few writes, and any kind can be what its
//! deletion waits for. The objects are valid only under the lab's minimal CRDs, and the auditor
//! does not know them. Take the operator down first.

use serde_json::{Value, json};

use crate::cluster::workloads;
use crate::names::*;
use crate::{Kind, Platform, Ref, Scene};

pub struct Remnant<'a> {
    scene: &'a Scene,
    pub hosted_cluster: Ref,
    /// The control plane's namespace.
    pub home: Ref,
}

impl Kind {
    /// kubernetes-sigs/cluster-api-provider-ibmcloud. Not served until `Lab::install_kinds`.
    pub const POWERVS_IMAGE: Self = Self {
        kind: "IBMPowerVSImage",
        plural: "ibmpowervsimages",
        ..Self::POWERVS_MACHINE
    };
    /// kubevirt/kubevirt. Not served until `Lab::install_kinds`.
    pub const VIRTUAL_MACHINE_INSTANCE: Self = Self {
        kind: "VirtualMachineInstance",
        plural: "virtualmachineinstances",
        ..Self::VIRTUAL_MACHINE
    };
}

impl Scene {
    /// It is live until its HostedCluster is deleted. Its namespace is annotated to be kept.
    #[track_caller]
    pub fn remnant(&self, name: &str, platform: Platform) -> Remnant<'_> {
        let home = Ref::namespace(control_plane_namespace(self.namespace(), name));
        let labels = json!({"hypershift.openshift.io/hosted-control-plane": "true"});
        let namespace = json!({"metadata": {"name": home.name, "labels": labels}});
        let hosted_cluster = json!({
            "metadata": {
                "namespace": self.namespace(), "name": name, "finalizers": [HYPERSHIFT_FINALIZER],
                "annotations": {KEEP_NAMESPACE_ANNOTATION: "true"},
            },
            "spec": {"infraID": name, "platform": {"type": platform.name()}},
        });
        let api = &self.world().api;
        self.must(api.create(Kind::NAMESPACE, namespace));
        self.must(api.create(Kind::HOSTED_CLUSTER, hosted_cluster));
        Remnant {
            scene: self,
            hosted_cluster: Ref::new(Kind::HOSTED_CLUSTER, self.namespace(), name),
            home,
        }
    }
}

impl Remnant<'_> {
    /// An object of this kind with the cluster's name, which is also its infraID.
    #[track_caller]
    pub fn add(&self, kind: Kind, finalizers: &[&str]) -> Ref {
        self.add_named(kind, &self.hosted_cluster.name, finalizers)
    }

    #[track_caller]
    pub fn add_named(&self, kind: Kind, name: &str, finalizers: &[&str]) -> Ref {
        let cluster = &self.hosted_cluster;
        let namespace = match kind {
            Kind::NODE_POOL => &cluster.namespace,
            _ => &self.home.name,
        };
        let metadata = json!({
            "namespace": namespace, "name": name, "finalizers": finalizers,
            "labels": {CLUSTER_NAME_LABEL: cluster.name},
            "annotations": {CLUSTER_ANNOTATION: format!("{}/{}", cluster.namespace, cluster.name)},
        });
        let object: Value = match kind {
            Kind::DEPLOYMENT => workloads::deployment(metadata, name),
            _ => json!({"metadata": metadata, "spec": {"clusterName": cluster.name}}),
        };
        let created = self.scene.world().api.create(kind, object);
        Ref::of(kind, &self.scene.must(created))
    }
}
