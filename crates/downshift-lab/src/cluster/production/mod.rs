//! A control plane of production shape: its components, their Secrets and their ConfigMaps.
//!
//! The names, counts and sizes are in `components.yaml`, with their sources. The contents are filler.

mod pod;
pub(super) mod status;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Layout;
use super::build::create_all;
use super::manifests::owned_by;
use super::workloads::{self, PROVIDER_SECRETS};
use crate::kube::{Api, Kind, Mirror, Object};
use crate::names::*;

/// The components whose pods decide which stand-ins run. Every shape has them.
const ESSENTIAL: [&str; 4] = [GUEST_API, CLUSTER_API, CONTROL_PLANE_OPERATOR, PROVIDER];
const STATEFUL: &str = "etcd";
/// The fixtures have no keys. This is about a 2,048-bit RSA key or its certificate, as PEM.
const PEM_BYTES: usize = 1_500;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Shape {
    components: Vec<Component>,
    secrets: Vec<String>,
    config_maps: BTreeMap<String, usize>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Component {
    name: String,
    app: Option<String>,
    replicas: usize,
    bytes: usize,
    volumes: usize,
    mounts: usize,
    env: usize,
    containers: Vec<String>,
    init: Vec<String>,
    secrets: Vec<String>,
    config_maps: Vec<String>,
}

static SHAPE: LazyLock<Shape> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("components.yaml")).expect("components.yaml is valid")
});

/// Gives the Deployment of an essential component its real size, if the cluster has that shape.
pub(super) fn sized(layout: &Layout, mut deployment: Value) -> Value {
    let mut components = SHAPE.components.iter();
    if layout.spec.production
        && let Some(component) = components.find(|it| it.name == deployment.name())
    {
        pod::enlarge(layout, component, &mut deployment);
    }
    deployment
}

/// Creates all that the control-plane operator would, but for the guest API server's Deployment.
pub(super) async fn create(api: &Api, layout: &Layout, control_plane: &Value) -> Result<()> {
    let metadata = |name: &str| {
        json!({
            "namespace": layout.control_plane_namespace, "name": name,
            "ownerReferences": owned_by(control_plane),
        })
    };
    let components = &SHAPE.components;
    let pem = filler(PEM_BYTES);
    let mut secrets: BTreeSet<_> = components.iter().flat_map(|it| &it.secrets).collect();
    secrets.extend(&SHAPE.secrets);
    secrets.retain(|name| !PROVIDER_SECRETS.contains(&name.as_str()));
    let secrets = secrets.into_iter().map(|name| {
        let data = json!({"ca.crt": pem, "tls.crt": pem, "tls.key": pem});
        let secret = json!({"metadata": metadata(name), "stringData": data});
        (Kind::SECRET, secret)
    });
    let mut maps: BTreeSet<_> = components.iter().flat_map(|it| &it.config_maps).collect();
    maps.extend(SHAPE.config_maps.keys());
    let maps = maps.into_iter().map(|name| {
        let data = filler(*SHAPE.config_maps.get(name).unwrap_or(&PEM_BYTES));
        let map = json!({"metadata": metadata(name), "data": {"config": data}});
        (Kind::CONFIG_MAP, map)
    });
    create_all(api, secrets.chain(maps)).await?;

    let mut deployments = Vec::new();
    for component in components {
        if ESSENTIAL.contains(&component.name.as_str()) {
            continue;
        }
        let app = component.app.as_ref().unwrap_or(&component.name);
        let mut workload = workloads::deployment(metadata(&component.name), app);
        pod::enlarge(layout, component, &mut workload);
        if component.name == STATEFUL {
            create_stateful_set(api, component, workload).await?;
        } else {
            deployments.push((Kind::DEPLOYMENT, workload));
        }
    }
    create_all(api, deployments).await
}

/// With its pods: the lab's controller manager runs no StatefulSet controller.
async fn create_stateful_set(api: &Api, component: &Component, mut set: Value) -> Result<()> {
    let replicas = component.replicas;
    set["status"] =
        json!({"replicas": replicas, "readyReplicas": replicas, "availableReplicas": replicas});
    let set = api.create(Kind::STATEFUL_SET, set).await?;
    let pods = (0..replicas).map(|index| {
        let mut pod = set["spec"]["template"].clone();
        pod["metadata"]["namespace"] = json!(set.namespace());
        pod["metadata"]["name"] = json!(format!("{}-{index}", set.name()));
        pod["metadata"]["ownerReferences"] = owned_by(&set);
        (Kind::POD, pod)
    });
    create_all(api, pods).await
}

/// Whether every Deployment has all its replicas.
pub(super) fn is_available(mirror: &Mirror, layout: &Layout) -> bool {
    let deployments = mirror.list(Kind::DEPLOYMENT, &layout.control_plane_namespace);
    (deployments.iter()).all(|it| it["status"]["availableReplicas"] == it["spec"]["replicas"])
}

/// Whether an object of a control-plane namespace belongs to no essential component, or is data.
pub(super) fn is_bulk(kind: Kind, object: &Value) -> bool {
    match kind {
        Kind::SECRET | Kind::CONFIG_MAP => true,
        Kind::DEPLOYMENT | Kind::STATEFUL_SET | Kind::REPLICA_SET | Kind::POD => {
            !ESSENTIAL.contains(&object.label(COMPONENT_LABEL).unwrap_or(object.name()))
        }
        _ => false,
    }
}

/// Hex digits that compress no better than a hash or a key does.
fn filler(bytes: usize) -> String {
    let mut text = String::new();
    while text.len() < bytes {
        text += &uuid::Uuid::new_v4().simple().to_string();
    }
    text.truncate(bytes);
    text
}
