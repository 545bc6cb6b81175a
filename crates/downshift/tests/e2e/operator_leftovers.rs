//! What the operator keeps outside a control plane, when many clusters go together.

use std::sync::Arc;

use downshift_core::model::{Kind, Object};
use downshift_lab::{Ref, Scene};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::connect;

const RBAC: &str = "rbac.authorization.k8s.io";

#[test]
fn a_fleet_shares_its_lists_and_each_cluster_loses_only_its_own() {
    let (scene, runtime) = (Scene::new(), Runtime::new().unwrap());
    let namespace = scene.namespace();
    let cluster = |number| {
        let metadata = json!({"namespace": namespace, "name": format!("c{number}"), "uid": format!("u{number}")});
        Arc::new(Object::of_kind(Kind::HOSTED_CLUSTER, &json!({"metadata": metadata})).unwrap())
    };
    let company = Vec::from_iter((0..8).map(cluster));
    let bind = |name: String, labels: Value| {
        scene.apply(json!({
            "apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRoleBinding",
            "metadata": {"name": name, "labels": labels},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "none"},
        }));
        Ref::new(downshift_lab::Kind::CLUSTER_ROLE_BINDING, "", name)
    };
    let bindings = ["c0", "c1", "c2", "c10"].map(|name| {
        let owner = json!({"hypershift.openshift.io/owner.namespace": namespace, "hypershift.openshift.io/owner.name": name});
        [
            bind(format!("hypershift-cluster-api-{namespace}-{name}"), json!({})),
            bind(format!("{namespace}-{name}-labelled"), owner),
        ]
    });

    let kube = connect(&runtime, &scene.kubeconfig());
    for cluster in &company[..2] {
        let deleted = kube.delete_operator_leftovers(cluster.identity().unwrap(), &company);
        runtime.block_on(deleted).unwrap();
    }
    let remain = bindings.map(|pair| pair.map(|it| scene.exists(&it)));
    assert_eq!(remain, [[false; 2], [false; 2], [true; 2], [true; 2]]);
    let mut reads = scene.requests();
    reads.retain(|it| it.resource == "clusterrolebindings" && !it.is_write());
    assert_eq!(reads.len(), 1);
}
