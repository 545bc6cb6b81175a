//! Credentials, from HyperShift's `--azure-creds` file or the `AZURE_*` variables.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use azure_core::credentials::Secret;
use downshift_core::text::{is_content, secret_file};
use serde::Deserialize;

use super::{SetupError, filled};

const MAX_FILE_KIB: u64 = 64;
const FILE_SHAPE: &str =
    "give a YAML or JSON file with subscriptionId, tenantId, clientId and clientSecret";

/// Ambient identities are never picked up by chance: they act only when asked for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum AuthMethod {
    /// The credentials file if there is one, otherwise the `AZURE_*` variables.
    #[default]
    Auto,
    ManagedIdentity,
    AzureCli,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Credentials {
    pub(crate) identity: Identity,
    subscription: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Identity {
    ClientSecret {
        tenant: String,
        client: String,
        secret: Secret,
    },
    Workload {
        tenant: String,
        client: String,
        token_file: PathBuf,
    },
    Managed {
        client: Option<String>,
    },
    AzureCli {
        tenant: Option<String>,
    },
}

/// HyperShift matches these keys without regard to case, so files in use have both spellings.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct CredentialsFile {
    #[serde(
        alias = "subscriptionID",
        alias = "SubscriptionId",
        alias = "SubscriptionID"
    )]
    subscription_id: Option<String>,
    #[serde(alias = "tenantID", alias = "TenantId", alias = "TenantID")]
    tenant_id: Option<String>,
    #[serde(alias = "clientID", alias = "ClientId", alias = "ClientID")]
    client_id: Option<String>,
    #[serde(alias = "ClientSecret")]
    client_secret: Option<String>,
    /// As the OpenShift installer writes it.
    client_certificate: Option<String>,
}

impl Credentials {
    /// `None` means that the user gave no credentials at all.
    pub fn load(
        file: Option<&Path>,
        method: AuthMethod,
        env: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, SetupError> {
        let var = |name: &str| filled(env(name));
        let subscription = var("AZURE_SUBSCRIPTION_ID");
        let identity = match (method, file) {
            (AuthMethod::Auto, Some(path)) => return from_file(path, subscription).map(Some),
            (_, Some(path)) => {
                return Err(SetupError::new(
                    format!(
                        "both the credentials file {} and another way to sign in to Azure were given",
                        secret_file(path)
                    ),
                    "choose one",
                ));
            }
            (AuthMethod::Auto, None) => from_variables(var)?,
            (AuthMethod::ManagedIdentity, None) => Some(Identity::Managed {
                client: var("AZURE_CLIENT_ID"),
            }),
            (AuthMethod::AzureCli, None) => Some(Identity::AzureCli {
                tenant: var("AZURE_TENANT_ID"),
            }),
        };
        Ok(identity.map(|identity| Self {
            identity,
            subscription,
        }))
    }

    /// The file's subscription, otherwise `AZURE_SUBSCRIPTION_ID`.
    pub fn subscription(&self) -> Option<&str> {
        self.subscription.as_deref()
    }
}

/// `azure_identity` signs with a certificate only through OpenSSL, which downshift does not link.
fn only_a_certificate(holder: &str, secret: &str) -> SetupError {
    SetupError::new(
        format!(
            "{holder} a certificate and no secret, and downshift cannot sign in with a certificate"
        ),
        format!(
            "add {secret}, or sign in with `az login --service-principal` and use --azure-auth cli instead"
        ),
    )
}

fn from_file(path: &Path, fallback: Option<String>) -> Result<Credentials, SetupError> {
    let bad = |problem: String| {
        SetupError::new(
            format!("the Azure credentials file {} {problem}", secret_file(path)),
            FILE_SHAPE,
        )
    };
    let limit = MAX_FILE_KIB * 1024;
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|error| bad(format!("cannot be read: {error}")))?;
    if bytes.len() as u64 > limit {
        return Err(bad(format!("is larger than {MAX_FILE_KIB} KiB")));
    }
    // The parser's own message quotes the file, and so perhaps the secret.
    let file = serde_saphyr::from_reader::<_, Option<CredentialsFile>>(bytes.as_slice())
        .map_err(|error| match error.location() {
            Some(at) => bad(format!("is malformed at line {}", at.line())),
            None => bad("is malformed".into()),
        })?
        .unwrap_or_default();

    let secret = filled(file.client_secret);
    if secret.is_none() && filled(file.client_certificate).is_some() {
        let holder = format!("the Azure credentials file {} has", secret_file(path));
        return Err(only_a_certificate(&holder, "clientSecret"));
    }
    let values = [
        filled(file.subscription_id).or(fallback),
        filled(file.tenant_id),
        filled(file.client_id),
        secret,
    ];
    let keys = ["subscriptionId", "tenantId", "clientId", "clientSecret"];
    let [subscription, tenant, client, secret] =
        all_of(keys, values).map_err(|missing| bad(format!("has no {missing}")))?;
    Ok(Credentials {
        identity: Identity::ClientSecret {
            tenant,
            client,
            secret: secret.into(),
        },
        subscription: Some(subscription),
    })
}

fn from_variables(var: impl Fn(&str) -> Option<String>) -> Result<Option<Identity>, SetupError> {
    let secret = var("AZURE_CLIENT_SECRET");
    let has_secret = secret.is_some();
    let token_file = var("AZURE_FEDERATED_TOKEN_FILE").filter(|_| !has_secret);
    // The SDK would quote it as a path that it cannot read.
    let is_token = |path: &Path| is_content(path) && !path.exists();
    if token_file.as_deref().map(Path::new).is_some_and(is_token) {
        return Err(SetupError::new(
            "AZURE_FEDERATED_TOKEN_FILE seems to hold a token",
            "set it to the path of a file that holds the token",
        ));
    }
    let proof = secret.or(token_file);
    if proof.is_none() && var("AZURE_CLIENT_CERTIFICATE_PATH").is_some() {
        return Err(only_a_certificate(
            "the AZURE_* variables name",
            "AZURE_CLIENT_SECRET",
        ));
    }
    let values = [var("AZURE_TENANT_ID"), var("AZURE_CLIENT_ID"), proof];
    if values.iter().all(Option::is_none) {
        return Ok(None);
    }
    let names = [
        "AZURE_TENANT_ID",
        "AZURE_CLIENT_ID",
        "AZURE_CLIENT_SECRET or AZURE_FEDERATED_TOKEN_FILE",
    ];
    let [tenant, client, proof] = all_of(names, values).map_err(|missing| {
        SetupError::new(
            "the AZURE_* variables are incomplete",
            format!("set {missing}, or pass --azure-creds"),
        )
    })?;
    Ok(Some(if has_secret {
        Identity::ClientSecret {
            tenant,
            client,
            secret: proof.into(),
        }
    } else {
        Identity::Workload {
            tenant,
            client,
            token_file: proof.into(),
        }
    }))
}

/// Every value, or the names of those that are missing.
fn all_of<const N: usize>(
    names: [&str; N],
    values: [Option<String>; N],
) -> Result<[String; N], String> {
    let missing: Vec<_> = names
        .into_iter()
        .zip(&values)
        .filter_map(|(name, value)| value.is_none().then_some(name))
        .collect();
    if missing.is_empty() {
        Ok(values.map(Option::unwrap_or_default))
    } else {
        Err(missing.join(", "))
    }
}
