//! Resource providers and their API versions.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::id::{self, TYPES, key};
use crate::message::Request;
use crate::world::World;
use crate::{Kind, Reply};

/// Newest first, as ARM lists them; a preview leads for the providers that are made up here.
/// Those of Compute, Network, DNS, groups and role assignments are what the Go SDK in
/// openshift/hypershift `vendor/` sends. The rest have no source.
pub(crate) fn api_versions(full_type: &str) -> &'static [&'static str] {
    let full_type = key(full_type);
    match full_type.split('/').collect::<Vec<_>>()[..] {
        ["microsoft.resources", ..] => &["2021-04-01"],
        ["microsoft.authorization", "locks"] => &["2020-05-01"],
        ["microsoft.authorization", ..] => &["2022-04-01"],
        ["microsoft.compute", "disks" | "snapshots"] => &["2023-10-02"],
        ["microsoft.compute", ..] => &["2024-03-01"],
        ["microsoft.network", "dnszones", ..] => &["2018-05-01"],
        ["microsoft.network", "privatednszones", ..] => &["2024-06-01"],
        ["microsoft.network", ..] => &["2023-11-01"],
        ["microsoft.storage", ..] => &["2023-05-01", "2023-01-01"],
        ["microsoft.managedidentity", ..] => &["2023-07-31-preview", "2023-01-31"],
        ["microsoft.keyvault", ..] => &["2024-04-01-preview", "2023-07-01"],
        _ => &["2024-02-02-preview", "2023-03-03"],
    }
}

/// Any dated version will do for the types that the emulator models. For the others a client
/// has to ask the provider, as it would have to in Azure.
/// `NoRegisteredProviderFound` is in the [list of common errors](crate::ArmError). No source was
/// found for the other two codes.
pub(crate) fn check_api_version(request: &Request, names_a_resource: bool) -> Result<(), Reply> {
    let refuse = |code, message: &str| Err(Reply::gateway_error(400, code, message));
    let Some(version) = request.parameter("api-version") else {
        return refuse(
            "MissingApiVersionParameter",
            "The api-version query parameter is required for all requests.",
        );
    };
    if version
        .trim_end_matches("-preview")
        .parse::<jiff::civil::Date>()
        .is_err()
    {
        return refuse(
            "InvalidApiVersionParameter",
            &format!("The api-version '{version}' is invalid."),
        );
    }
    let full_type = id::type_of(&request.path);
    let supported = api_versions(&full_type);
    if names_a_resource
        && Kind::of(&request.key) == Kind::Other
        && !supported.contains(&version.as_str())
    {
        let message = format!(
            "API version '{version}' is not registered for type '{full_type}'. The supported api-versions are '{}'.",
            supported.join(", ")
        );
        return refuse("NoRegisteredProviderFound", &message);
    }
    Ok(())
}

impl World {
    /// A provider offers the modelled types, and any other that has been seeded.
    /// `InvalidResourceNamespace` is in the list of common errors.
    pub(crate) fn provider(&self, namespace: &str) -> Result<Reply, Reply> {
        let seeded = self
            .resources
            .values()
            .chain(self.deleted.values())
            .filter(|stored| stored.spec.kind == Kind::Other)
            .map(|stored| id::type_of(&stored.spec.id));
        let known: BTreeSet<String> = TYPES
            .iter()
            .map(|(_, name)| (*name).to_owned())
            .chain(seeded)
            .collect();
        let types: Vec<Value> = known
            .iter()
            .filter_map(|full_type| {
                let (_, name) = full_type
                    .split_once('/')
                    .filter(|(own, _)| own.eq_ignore_ascii_case(namespace))?;
                Some(json!({"resourceType": name, "apiVersions": api_versions(full_type)}))
            })
            .collect();
        if types.is_empty() {
            return Err(Reply::gateway_error(
                404,
                "InvalidResourceNamespace",
                &format!("The resource namespace '{namespace}' is invalid."),
            ));
        }
        Ok(Reply::json(
            200,
            &json!({
                "id": format!("{}/providers/{namespace}", self.scope),
                "namespace": namespace,
                "registrationState": "Registered",
                "resourceTypes": types,
            }),
        ))
    }
}
