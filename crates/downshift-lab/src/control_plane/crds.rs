//! The CRDs of a management cluster: minimal ones made here, or real ones from a directory.

use std::collections::btree_map::{BTreeMap, Entry};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::Release;
use crate::kube::{Api, CapiVersion, Kind, Object, Ref};
use crate::wait::eventually;

/// How the Cluster API kinds are served.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Capi {
    /// v1beta1 and v1beta2, storing v1beta2, as in a new installation.
    #[default]
    Both,
    /// As in the release branches up to 4.22.
    V1beta1Only,
    /// Both are served, but the conversion webhook is down, so only this one can be read.
    DeadWebhook { stored: CapiVersion },
}

impl Capi {
    pub(crate) fn stored(self) -> CapiVersion {
        match self {
            Self::Both => CapiVersion::V1beta2,
            Self::V1beta1Only => CapiVersion::V1beta1,
            Self::DeadWebhook { stored } => stored,
        }
    }
}

/// One CRD for every custom kind, taken from `real` where that has one.
pub fn definitions(
    real: Option<&Path>,
    capi: Capi,
    release: Release,
) -> Result<Vec<(Kind, Value)>> {
    let real = real.map(read_once).transpose()?.unwrap_or_default();
    let definition = |kind: Kind| {
        let found = real.iter().find(|crd| crd.name() == name(kind));
        let mut crd = found.cloned().unwrap_or_else(|| minimal(kind));
        if kind.is_capi() {
            serve(&mut crd, capi);
        }
        admit_previews(&mut crd);
        if kind == Kind::HOSTED_CLUSTER && !release.merges_conditions() {
            unkey_conditions(&mut crd);
        }
        (kind, crd)
    };
    Ok(Kind::CUSTOM.iter().copied().map(definition).collect())
}

/// Returns once each kind can be listed.
pub async fn install(api: &Api, crds: impl Iterator<Item = &(Kind, Value)>) -> Result<()> {
    try_join_all(crds.map(|(kind, crd)| async move {
        api.apply(&Ref::new(Kind::CRD, "", name(*kind)), crd)
            .await?;
        let what = format!("{} to be served", kind.plural);
        eventually(&what, Duration::from_millis(250), async || {
            api.list(*kind, "").await.is_ok()
        })
        .await
    }))
    .await?;
    Ok(())
}

fn name(kind: Kind) -> String {
    format!("{}.{}", kind.plural, kind.group)
}

/// Parsing takes seconds in a debug build, and a process may start many labs.
pub fn read_once(dir: &Path) -> Result<Vec<Value>> {
    static READ: Mutex<BTreeMap<PathBuf, Vec<Value>>> = Mutex::new(BTreeMap::new());
    Ok(match READ.lock().entry(dir.to_owned()) {
        Entry::Occupied(known) => known.get().clone(),
        Entry::Vacant(new) => new.insert(read_directory(dir)?).clone(),
    })
}

fn read_directory(dir: &Path) -> Result<Vec<Value>> {
    let mut crds = Vec::new();
    for entry in std::fs::read_dir(dir)
        .with_context(|| format!("cannot read CRDs from {}", dir.display()))?
    {
        let path = entry?.path();
        if path
            .extension()
            .is_some_and(|extension| extension == "yaml")
        {
            let crd = serde_saphyr::from_slice(&std::fs::read(&path)?);
            let mut crd =
                crd.with_context(|| format!("{} is not one YAML document", path.display()))?;
            drop_descriptions(&mut crd);
            crds.push(crd);
        }
    }
    ensure!(
        !crds.is_empty(),
        "{} has no .yaml file: correct or unset DOWNSHIFT_LAB_CRDS",
        dir.display()
    );
    Ok(crds)
}

/// They are most of a real CRD, and validate nothing. A property of that name is not a string.
fn drop_descriptions(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            fields.retain(|name, value| name != "description" || !value.is_string());
            fields.values_mut().for_each(drop_descriptions);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_descriptions),
        _ => {}
    }
}

/// HyperShift's default CRDs leave out the platforms that are still previews.
fn admit_previews(crd: &mut Value) {
    let pointer = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/platform/properties/type/enum";
    if let Some(Value::Array(platforms)) = crd.pointer_mut(pointer) {
        platforms.extend(["GCP", "OpenStack"].map(Value::from));
    }
}

/// As in `cmd/install/assets/hypershift-operator/hypershift.openshift.io_hostedclusters.yaml` of
/// openshift/hypershift, branch `release-4.14`.
fn unkey_conditions(crd: &mut Value) {
    let pointer = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/conditions";
    if let Some(Value::Object(list)) = crd.pointer_mut(pointer) {
        list.retain(|key, _| !key.starts_with("x-kubernetes-list-"));
    }
}

fn serve(crd: &mut Value, capi: Capi) {
    if let Some(versions) = crd["spec"]["versions"].as_array_mut() {
        versions.retain(|version| capi != Capi::V1beta1Only || version["name"] == "v1beta1");
        for version in versions {
            version["storage"] = json!(version["name"] == capi.stored().name());
        }
    }
    if matches!(capi, Capi::DeadWebhook { .. }) {
        // No such Service exists, so conversion fails without any connection being tried.
        crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": {
            "conversionReviewVersions": ["v1"],
            "clientConfig": {"service": {"namespace": "hypershift", "name": "operator", "path": "/convert"}},
        }});
    }
}

pub fn minimal(kind: Kind) -> Value {
    let versions = match kind {
        Kind::AGENT_CLUSTER | Kind::AGENT_MACHINE => vec!["v1alpha1", "v1beta1"],
        _ if kind.is_capi() => vec!["v1beta1", "v1beta2"],
        _ => vec![kind.version],
    };
    let version = |name: &&str| {
        json!({
            "name": name, "served": true, "storage": *name == kind.version,
            "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": {"type": "object", "properties": {
                "spec": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
                "status": status_schema(kind, name),
            }}},
        })
    };
    let short_names: &[&str] = match kind {
        Kind::HOSTED_CLUSTER => &["hc"],
        Kind::HOSTED_CONTROL_PLANE => &["hcp"],
        Kind::NODE_POOL => &["np"],
        _ => &[],
    };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": name(kind)},
        "spec": {
            "group": kind.group, "scope": "Namespaced",
            "names": {"kind": kind.kind, "plural": kind.plural, "shortNames": short_names},
            "versions": versions.iter().map(version).collect::<Vec<_>>(),
        },
    })
}

fn status_schema(kind: Kind, version: &str) -> Value {
    let mut schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let keyed_by_type = match kind {
        Kind::HOSTED_CLUSTER
        | Kind::HOSTED_CONTROL_PLANE
        | Kind::AZURE_PRIVATE_LINK_SERVICE
        | Kind::AWS_ENDPOINT_SERVICE
        | Kind::GCP_PRIVATE_SERVICE_CONNECT
        | Kind::ORC_IMAGE => true,
        _ => kind.is_capi() && version == "v1beta2",
    };
    if keyed_by_type {
        schema["properties"] = json!({"conditions": {
            "type": "array", "maxItems": 100,
            "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"],
            "items": {
                "type": "object",
                "required": ["type", "status", "reason", "message", "lastTransitionTime"],
                "properties": {
                    "type": {"type": "string", "maxLength": 316},
                    "status": {"type": "string", "enum": ["True", "False", "Unknown"]},
                    "reason": {"type": "string", "minLength": 1, "maxLength": 1024,
                               "pattern": "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$"},
                    "message": {"type": "string", "maxLength": 32768},
                    "lastTransitionTime": {"type": "string", "format": "date-time"},
                    "observedGeneration": {"type": "integer", "format": "int64", "minimum": 0},
                },
            },
        }});
    }
    schema
}
