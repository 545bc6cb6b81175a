//! The credentials map as it is written, and every check on one entry. An error never quotes a
//! value that has not passed its check, since that may be a secret in the wrong place.

use std::path::{Path, PathBuf};

use downshift_azure::{Endpoints, guid};
use downshift_core::model::Platform;
use serde::Deserialize;
use serde_saphyr::Error;

use super::map::{Entry, ExternalId, Place, Source, Use, cloud_name};
use crate::args::kubernetes_name;

const PARTITIONS: [&str; 3] = ["aws", "aws-cn", "aws-us-gov"];
pub const ACCOUNT: &str = "{account}";

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    azure: Option<Vec<AzureEntry>>,
    aws: Option<Vec<AwsEntry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AzureEntry {
    name: String,
    subscriptions: Option<Vec<String>>,
    tenant: Option<String>,
    namespaces: Option<Vec<String>>,
    r#use: Option<Use>,
    cloud: Option<String>,
    credentials: Origin,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct AwsEntry {
    name: String,
    accounts: Vec<String>,
    namespaces: Option<Vec<String>>,
    r#use: Option<Use>,
    partition: Option<String>,
    role: Option<String>,
    external_id: Option<String>,
    external_id_from: Option<Origin>,
    credentials: Origin,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Origin {
    file: Option<PathBuf>,
    secret: Option<SecretKey>,
    process: Option<bool>,
    tenant_id: Option<String>,
    client_id: Option<String>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretKey {
    pub namespace: String,
    pub name: String,
    pub key: String,
}

/// `Err` is the end of a sentence about the map. Paths are relative to `directory`.
pub fn entries(bytes: &[u8], directory: &Path) -> Result<Vec<Entry>, String> {
    // Every entry may take its credentials from one anchor. The other limits still bound expansion.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
    };
    let file = serde_saphyr::from_reader_with_options::<_, Option<File>>(bytes, options);
    let file = file.map_err(|error| malformed(&error))?.unwrap_or_default();
    let label = |list: &str, at: usize, name: &str| match kubernetes_name(name) {
        Ok(name) => Ok(format!("has a bad entry {name}")),
        Err(why) => Err(format!(
            "has a bad name in entry {} of {list}: {why}",
            at + 1
        )),
    };
    let mut entries = Vec::new();
    for (at, it) in file.azure.into_iter().flatten().enumerate() {
        let label = label("azure", at, &it.name)?;
        entries.push(
            it.check(directory)
                .map_err(|why| format!("{label}: {why}"))?,
        );
    }
    for (at, it) in file.aws.into_iter().flatten().enumerate() {
        let label = label("aws", at, &it.name)?;
        entries.push(
            it.check(directory)
                .map_err(|why| format!("{label}: {why}"))?,
        );
    }
    Ok(entries)
}

/// The parser's own message quotes the file.
fn malformed(error: &Error) -> String {
    let named = |key: &str| {
        let is_word =
            key.len() <= 24 && key.bytes().all(|it| it.is_ascii_alphabetic() || it == b'_');
        if is_word {
            format!(" {key}")
        } else {
            String::new()
        }
    };
    let problem = match error.without_snippet() {
        Error::AliasError { error, .. } => return malformed(error),
        Error::SerdeUnknownField {
            field, expected, ..
        } => {
            format!(
                "has an unknown field{} (it may have {})",
                named(field),
                expected.join(", ")
            )
        }
        Error::SerdeUnknownVariant { expected, .. } => {
            format!("has a value that is none of {}", expected.join(", "))
        }
        Error::SerdeMissingField { field, .. } => format!("lacks the field {field}"),
        Error::DuplicateMappingKey { key, .. } => {
            format!(
                "repeats a field{}",
                key.as_deref().map(named).unwrap_or_default()
            )
        }
        Error::Unexpected { expected, .. } => match *expected {
            "sequence start" => "needs a list, as in [a, b],".to_owned(),
            "mapping start" => "needs fields, as in {key: value},".to_owned(),
            _ => "needs a single value".to_owned(),
        },
        Error::MultipleDocuments { .. } => "has a second YAML document".to_owned(),
        Error::Budget { .. } => "is nested too deeply, or has too many aliases,".to_owned(),
        _ => "is malformed (look for a tab, a missing value, or a * without quotes)".to_owned(),
    };
    match error.location() {
        Some(at) => format!("{problem} at line {}", at.line()),
        None => problem,
    }
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| otherwise.to_owned())
}

fn has_only(text: &str, punctuation: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    !text.is_empty() && text.chars().all(is_allowed)
}

/// STS would quote one that breaks its rules.
pub fn external_id(text: &str) -> Result<String, String> {
    let text = text.trim();
    require(
        (2..=1224).contains(&text.len()) && has_only(text, "_+=,.@:/-"),
        "an external id has 2 to 1224 letters, digits or _+=,.@:/-",
    )?;
    Ok(text.to_owned())
}

/// A list that is not empty, with each item as `check` reads it.
fn list<T>(
    field: &str,
    items: &[String],
    shape: &str,
    check: impl Fn(&str) -> Option<T>,
) -> Result<Vec<T>, String> {
    require(!items.is_empty(), &format!("{field} is empty"))?;
    let checked = |(at, item): (usize, &String)| {
        check(item.trim()).ok_or_else(|| format!("item {} of {field} is not {shape}", at + 1))
    };
    items.iter().enumerate().map(checked).collect()
}

/// There is no default, since leaving the list out by mistake would open an account to every owner.
fn namespaces(given: Option<Vec<String>>) -> Result<Vec<String>, String> {
    let given = given
        .ok_or(r#"it has no namespaces; list those whose clusters it serves, or ["*"] for all"#)?;
    let check = |it: &str| {
        let example = it
            .strip_suffix('*')
            .map_or(it.to_owned(), |it| format!("{it}x"));
        kubernetes_name(&example).is_ok().then(|| it.to_owned())
    };
    list(
        "namespaces",
        &given,
        "a namespace, or the start of one and a *",
        check,
    )
}

impl Origin {
    fn source(&self, directory: &Path) -> Result<Source, String> {
        match (&self.file, &self.secret, self.process) {
            (Some(file), None, None) => Ok(Source::File(directory.join(file))),
            (None, Some(secret), None) => {
                let are_names =
                    [&secret.namespace, &secret.name].map(|it| kubernetes_name(it).is_ok());
                require(
                    are_names == [true; 2] && has_only(&secret.key, "-._"),
                    "its secret's namespace, name or key is not a valid one",
                )?;
                Ok(Source::Secret(secret.clone()))
            }
            (None, None, Some(true)) => Ok(Source::Process),
            _ => Err("give exactly one of file, secret and `process: true`".to_owned()),
        }
    }

    fn for_aws(&self, directory: &Path) -> Result<Source, String> {
        let is_azures = self.tenant_id.is_some() || self.client_id.is_some();
        require(!is_azures, "tenantId and clientId are for Azure")?;
        self.source(directory)
    }
}

impl AzureEntry {
    fn check(self, directory: &Path) -> Result<Entry, String> {
        let one = |field: &str, text: &Option<String>| {
            let check = |it: &str| guid(it.trim()).ok_or_else(|| format!("{field} is not a GUID"));
            text.as_deref().map(check).transpose()
        };
        let places = match (&self.subscriptions, one("tenant", &self.tenant)?) {
            (Some(ids), None) => list("subscriptions", ids, "a GUID", |it| {
                guid(it).map(Place::Subscription)
            })?,
            (None, Some(tenant)) => vec![Place::Tenant(tenant)],
            _ => return Err("give either subscriptions or tenant".to_owned()),
        };
        let r#use = self.r#use.unwrap_or_default();
        require(
            r#use != Use::Management,
            "on Azure, the management cluster's subscription has `use: shared`",
        )?;
        let cloud = self.cloud.unwrap_or_default();
        Endpoints::resolve(&cloud, |name| std::env::var(name).ok()).map_err(|it| it.to_string())?;
        Ok(Entry {
            name: self.name,
            platform: Platform::Azure,
            places,
            namespaces: namespaces(self.namespaces)?,
            r#use,
            realm: cloud_name(&cloud),
            source: self.credentials.source(directory)?,
            tenant_id: one("tenantId", &self.credentials.tenant_id)?,
            client_id: one("clientId", &self.credentials.client_id)?,
            role: None,
            external_id: None,
        })
    }
}

impl AwsEntry {
    fn check(self, directory: &Path) -> Result<Entry, String> {
        let partition = self.partition.unwrap_or_else(|| PARTITIONS[0].to_owned());
        require(
            PARTITIONS.contains(&partition.as_str()),
            "partition is none of aws, aws-cn and aws-us-gov",
        )?;
        let place = |it: &str| match it {
            "*" => Some(Place::AnyAccount(partition.clone())),
            _ => (it.len() == 12 && it.bytes().all(|it| it.is_ascii_digit()))
                .then(|| Place::Account(it.to_owned())),
        };
        let places = list("accounts", &self.accounts, r#"12 digits or "*""#, place)?;
        let (r#use, is_one) = (
            self.r#use.unwrap_or_default(),
            matches!(places[..], [Place::Account(_)]),
        );
        require(
            is_one || r#use != Use::Management,
            "the management cluster has one account",
        )?;
        require(
            is_one || self.role.is_some(),
            "credentials are for one account; add a role to assume in each",
        )?;
        let is_role = |it: &String| {
            let filled = it.replace(ACCOUNT, "000000000000");
            filled.split('/').all(|part| has_only(part, "_+=,.@-"))
        };
        require(
            self.role.iter().all(is_role),
            "role is a name or PATH/NAME, in which {account} stands for the account; it is no ARN",
        )?;
        let external_id = match (self.external_id, self.external_id_from) {
            (None, None) => None,
            (Some(text), None) => Some(ExternalId::Given(external_id(&text)?)),
            (None, Some(origin)) if origin.process.is_none() => {
                Some(ExternalId::From(origin.for_aws(directory)?))
            }
            _ => {
                return Err(
                    "give either externalId, or externalIdFrom with a file or a secret".to_owned(),
                );
            }
        };
        require(
            external_id.is_none() || self.role.is_some(),
            "an external id needs a role",
        )?;
        Ok(Entry {
            name: self.name,
            platform: Platform::Aws,
            places,
            namespaces: namespaces(self.namespaces)?,
            r#use,
            realm: partition,
            source: self.credentials.for_aws(directory)?,
            tenant_id: None,
            client_id: None,
            role: self.role,
            external_id,
        })
    }
}
